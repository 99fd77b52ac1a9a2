"""Which source rows go into which batch.

Lay the epochs end to end, each in its own order, and cut that line every `batch_size` rows.
An epoch's order depends on `(seed, epoch)` alone, so any batch can be worked out directly.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nbfeed.columns import Array, Rows
from nbfeed.findings.arguments import flag, whole_number

_LEAST_ROWS_A_RUN = 4096


@dataclass(frozen=True, eq=False)
class Plan:
    """`source` holds the positions of the feed's own rows, in the order of an unshuffled epoch."""

    source: range | Array
    batch_size: int
    num_epochs: int | None
    shuffle: bool
    seed: int
    drop_remainder: bool
    first_epoch: int = 0
    shards: tuple[tuple[int, int], ...] = ()  # the count and the index of each call of `shard`
    _orders: dict[int, Array] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """Orders grow with the rows, and can be worked out again."""
        return vars(self) | {"_orders": {}}

    @property
    def total_rows(self) -> int | None:
        """The rows in all batches together, or None if there is no end."""
        if self.num_epochs is None:
            return None if len(self.source) else 0
        total = len(self.source) * self.num_epochs
        return total - total % self.batch_size if self.drop_remainder else total

    @property
    def batches(self) -> int | None:
        total = self.total_rows
        return None if total is None else -(-total // self.batch_size)

    def span(self, batch: int) -> tuple[int, int]:
        """Where a batch starts and stops along the line of epochs."""
        start, total = batch * self.batch_size, self.total_rows
        stop = start + self.batch_size
        return start, stop if total is None else min(stop, total)

    def rows(self, batch: int) -> Array:
        return self.between(*self.span(batch))

    def between(self, start: int, stop: int) -> Array:
        """The source positions of a stretch of the line."""
        parts = [np.zeros(0, np.int64)]
        while start < stop:
            epoch, offset = divmod(start, len(self.source))
            end = min(offset + stop - start, len(self.source))
            parts.append(self._order(epoch)[offset:end] if self.shuffle else np.arange(offset, end))
            start += end - offset
        return self.positions(np.concatenate(parts, dtype=np.int64))

    def positions(self, own: Array) -> Array:
        """The source positions of some of the feed's own rows."""
        if isinstance(self.source, range):
            return np.asarray(own * self.source.step + self.source.start)
        return np.asarray(self.source[own])

    def runs(self) -> Iterator[Rows]:
        """The whole line: an epoch at a time, or several where they are short."""
        total, count = self.total_rows, len(self.source)
        is_whole = isinstance(self.source, range) and self.source == range(count)
        start, step = 0, max(_LEAST_ROWS_A_RUN // max(count, 1), 1) * count
        while total is None or start < total:
            stop = start + step if total is None else min(start + step, total)
            if is_whole and stop - start <= count:  # which needs no copy
                yield (
                    self._order(start // count)[: stop - start]
                    if self.shuffle
                    else slice(0, stop - start)
                )
            else:
                yield self.between(start, stop)
            start = stop

    @cached_property
    def is_in_order(self) -> bool:
        """Whether each epoch only goes forwards through the source."""
        is_rising = isinstance(self.source, range) or bool((np.diff(self.source) > 0).all())
        return is_rising and not self.shuffle

    def epoch(self, number: int) -> "Plan":
        return replace(self, num_epochs=1, first_epoch=self.first_epoch + number)

    def once(self) -> "Plan":
        """Each row once, in source order."""
        return replace(self, num_epochs=1, shuffle=False, drop_remainder=False)

    def shard(self, count: int, index: int) -> "Plan":
        return replace(
            self, source=self.source[index::count], shards=(*self.shards, (count, index))
        )

    def select(self, own: Array) -> "Plan":
        return replace(self, source=self.positions(own))

    def _order(self, epoch: int) -> Array:
        if (order := self._orders.get(epoch)) is None:
            for kept in list(self._orders)[:-1]:  # a batch can straddle two epochs
                self._orders.pop(kept, None)
            count = len(self.source)
            order = np.arange(count, dtype=np.uint32 if count < 2**32 else np.int64)
            # RandomState's shuffle, unlike Generator's, is frozen across NumPy versions.
            bits = np.random.PCG64(
                np.random.SeedSequence(self.seed, spawn_key=[self.first_epoch + epoch])
            )
            np.random.RandomState(bits).shuffle(order)
            self._orders[epoch] = order
        return order


def make_plan(
    rows: int,
    *,
    batch_size: Any = 128,
    num_epochs: Any = 1,
    shuffle: Any = False,
    seed: Any = None,
    drop_remainder: Any = False,
) -> Plan:
    """Validate a feed's options. With no seed, one is drawn from the system."""
    drawn = int(np.random.SeedSequence().generate_state(1)[0]) if seed is None else seed
    return Plan(
        range(rows),
        whole_number("batch_size", batch_size, 1),
        None if num_epochs is None else whole_number("num_epochs", num_epochs, 0),
        flag("shuffle", shuffle),
        whole_number("seed", drawn, 0),
        flag("drop_remainder", drop_remainder),
    )
