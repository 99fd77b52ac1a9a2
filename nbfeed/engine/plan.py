"""Which source rows go into which batch.

Lay the epochs end to end, each in its own order, and cut that line every `batch_size` rows.
An epoch's order depends on `(seed, epoch)` alone, so any batch can be worked out directly.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nbfeed.columns import Array, Rows
from nbfeed.findings.arguments import flag, whole_number


@dataclass(frozen=True)
class Plan:
    source: range
    batch_size: int
    num_epochs: int | None
    shuffle: bool
    seed: int
    drop_remainder: bool
    first_epoch: int = 0
    _orders: dict[int, Array] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def total_rows(self) -> int | None:
        """The rows in all batches together, or None if there is no end."""
        if self.num_epochs is None:
            return None if self.source else 0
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
        return np.concatenate(parts, dtype=np.int64) * self.source.step + self.source.start

    def runs(self, start: int, stop: int, most: int = 1 << 18) -> Iterator[Rows]:
        """The same stretch in pieces. Consecutive rows come as a slice, which needs no copy."""
        for first in range(start, stop, most):
            count, offset = min(most, stop - first), first % len(self.source)
            if self.shuffle or self.source.step != 1 or offset + count > len(self.source):
                yield self.between(first, first + count)
            else:
                yield slice(self.source.start + offset, self.source.start + offset + count)

    def each_batch(self) -> Iterator[Array]:
        """`rows(0)`, `rows(1)` and so on, worked out many batches at a time."""
        step = max(8192 // self.batch_size, 1) * self.batch_size
        start, total = 0, self.total_rows
        while total is None or start < total:
            stretch = self.between(
                start, start + step if total is None else min(start + step, total)
            )
            for first in range(0, len(stretch), self.batch_size):
                yield stretch[first : first + self.batch_size]
            start += step

    def epoch(self, number: int) -> "Plan":
        return replace(self, num_epochs=1, first_epoch=self.first_epoch + number)

    def once(self) -> "Plan":
        """Each row once, in source order."""
        return replace(self, num_epochs=1, shuffle=False, drop_remainder=False)

    def shard(self, count: int, index: int) -> "Plan":
        return replace(self, source=self.source[index::count])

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
