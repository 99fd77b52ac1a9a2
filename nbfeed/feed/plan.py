"""Which source rows go into which batch.

The epochs are concatenated, each in its own order, and cut every `batch_size` rows. An epoch's
order depends on the seed and its number, so any batch can be worked out directly. A replica takes
one part of each batch, and a skipped feed starts at a later batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any
from zlib import crc32

import numpy as np

from nbfeed.columns import Array, Rows
from nbfeed.feed.orders import random_for, sorted_into_buckets, through_buffer
from nbfeed.findings.arguments import flag, whole_number

OPTIONS = ("batch_size", "num_epochs", "shuffle", "seed", "drop_remainder", "shuffle_buffer")

_MIN_ROWS_PER_RUN = 4096
_FILES, _BUCKETS, _DRAWS = 1, 2, 3  # an epoch's random streams: file order, buckets and maps


@dataclass(frozen=True, eq=False)
class Bucket:
    """The column to bucket by, and its length in each row of the source."""

    key: str
    lengths: Array


@dataclass(frozen=True, eq=False)
class Plan:
    """The rows of each batch of a feed.

    `source` holds the source positions of the feed's rows, in the order of an unshuffled epoch.
    `file_starts` has the first row of each file, for a shuffle buffer. Of the batches after the
    `skipped` ones, the plan has one in `every`.
    """

    source: range | Array
    batch_size: int
    num_epochs: int | None
    shuffle: bool
    seed: int
    drop_remainder: bool
    shuffle_buffer: int | None = None
    first_epoch: int = 0
    shards: tuple[tuple[int, int], ...] = ()  # the count and the index of each call of `shard`
    file_starts: tuple[int, ...] = (0,)
    bucket: Bucket | None = None
    replicas: int = 1
    replica: int = 0
    skipped: int = 0
    every: int = 1
    is_seed_random: bool = False
    _orders: dict[int, Array] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.batch_size < self.replicas:
            raise ValueError(
                f"A batch of {self.batch_size:,} cannot be cut into {self.replicas:,} replicas. "
                "Raise batch_size: it counts the rows of all replicas together."
            )

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached orders, which are large and can be worked out again."""
        return vars(self) | {"_orders": {}}

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in OPTIONS}

    @property
    def rows_per_batch(self) -> int:
        """The number of rows that this replica gets of a full batch."""
        start, stop = self._part(self.batch_size)
        return stop - start

    @property
    def unshared_rows(self) -> int:
        """The rows of a last batch that is left out, as it has too few for all replicas."""
        rest = len(self.source) * (self.num_epochs or 0) % self.batch_size
        return rest if rest < self.replicas and not self.drop_remainder else 0

    @property
    def batches(self) -> int | None:
        if (end := self._end) is None:
            return None
        return len(range(self.skipped, -(-end // self.batch_size), self.every))

    @property
    def total_rows(self) -> int | None:
        """The rows in all batches together, or None if there is no end."""
        if not (batches := self.batches):
            return batches
        start, stop = self.span(batches - 1)
        return (batches - 1) * self.rows_per_batch + stop - start

    def span(self, batch: int) -> tuple[int, int]:
        """Where a batch starts and stops in the concatenated epochs."""
        cut, end = (self.skipped + batch * self.every) * self.batch_size, self._end
        start, stop = self._part(
            self.batch_size if end is None else min(self.batch_size, end - cut)
        )
        return cut + start, cut + stop

    def rows(self, batch: int) -> Array:
        return self.between(*self.span(batch))

    def random_key(self, start: int) -> tuple[int, ...]:
        """The numbers that seed the batch at position `start` of the concatenated epochs."""
        epoch, offset = divmod(start, max(len(self.source), 1))
        return self.first_epoch + epoch, _DRAWS, offset, *chain.from_iterable(self.shards)

    def between(self, start: int, stop: int) -> Array:
        """Source row indices for positions start:stop of the concatenated epochs."""
        parts = [np.zeros(0, np.int64)]
        while start < stop:
            epoch, offset = divmod(start, len(self.source))
            end = min(offset + stop - start, len(self.source))
            parts.append(
                self._order(epoch)[offset:end] if self._is_reordered else np.arange(offset, end)
            )
            start += end - offset
        return self.positions(np.concatenate(parts, dtype=np.int64))

    def positions(self, row_indices: Array) -> Array:
        """The source positions of some of the feed's rows."""
        if isinstance(self.source, range):
            return np.asarray(row_indices * self.source.step + self.source.start)
        return np.asarray(self.source[row_indices])

    def source_positions(self) -> Array:
        """The source positions of all the feed's rows."""
        return self.positions(np.arange(len(self.source)))

    def runs(self, by_epoch: bool = False) -> Iterator[tuple[int, Rows]]:
        """The rows in runs, each with the epoch that it starts in. Short epochs may share one."""
        if self.batches == 0:
            return
        end, count, start = self._end, len(self.source), self.skipped * self.batch_size
        step = count * (1 if by_epoch else max(_MIN_ROWS_PER_RUN // count, 1))
        is_whole = isinstance(self.source, range) and self.source == range(count)
        while end is None or start < end:
            epoch, offset = divmod(start, count)
            stop = start - offset + step if end is None else min(start - offset + step, end)
            in_epoch = slice(offset, offset + stop - start)
            if self.replicas > 1 or self.every > 1:
                yield epoch, self.between(start, stop)[self._is_taken(start, stop)]
            elif is_whole and in_epoch.stop <= count:  # this needs no copy
                yield epoch, self._order(epoch)[in_epoch] if self._is_reordered else in_epoch
            else:
                yield epoch, self.between(start, stop)
            start = stop

    def file_ranks(self, epoch: int, positions: Array) -> Array:
        """For each row, its file's place in an epoch that goes through a shuffle buffer."""
        turns = np.arange(len(self.file_starts), dtype=np.uint32)
        if self.shuffle:
            random_for(self.seed, self.first_epoch + epoch, _FILES).shuffle(turns)
        return np.asarray(turns[np.searchsorted(self.file_starts, positions, "right") - 1])

    @cached_property
    def can_stream(self) -> bool:
        """Whether going forwards through each file meets every row not long before its turn."""
        is_rising = isinstance(self.source, range) or bool((np.diff(self.source) > 0).all())
        return is_rising and not (self.shuffle and self.shuffle_buffer is None)

    @cached_property
    def order_checksum(self) -> int:
        """A number that changes with the rows and with the kind of their order, but not the seed.

        It is the same for all shards, since one rank's checkpoint may serve them all.
        """
        rows = np.zeros(0) if self.shards else self.source
        order = self.shuffle, self.shuffle_buffer, self.bucket and self.bucket.key
        is_range = isinstance(rows, range)
        return crc32(
            repr(rows).encode() if is_range else np.array(rows, "<i8").data,
            crc32(repr(order).encode()),
        )

    @property
    def is_in_order(self) -> bool:
        """Whether each epoch only goes forwards through the source."""
        return not self._is_reordered and self.can_stream

    def epoch(self, number: int) -> "Plan":
        """One epoch's plan. A skip is used up epoch by epoch, as if each were batched alone."""
        plan = replace(self, num_epochs=1, first_epoch=self.first_epoch + number, skipped=0)
        return replace(plan, skipped=max(self.skipped - number * (plan.batches or 0), 0))

    def whole_epoch(self) -> "Plan":
        """The first epoch, with no batch skipped."""
        return replace(self.epoch(0), skipped=0)

    def from_epoch(self, number: int) -> "Plan":
        """The plan of a later pass, which begins with this epoch. Earlier ones use up the skip."""
        if not number:
            return self
        whole = replace(self, skipped=0, num_epochs=self.num_epochs or 1)
        skipped = self.skipped - number * (whole.batches or 0) // (self.num_epochs or 1)
        return replace(self, first_epoch=self.first_epoch + number, skipped=max(skipped, 0))

    def unshuffled(self) -> "Plan":
        """One epoch, with no shuffle and no dropped remainder."""
        return replace(self, num_epochs=1, shuffle=False, shuffle_buffer=None, drop_remainder=False)

    def all_batches(self) -> "Plan":
        """The plan with no batch skipped, and none cut into replicas."""
        return replace(self, replicas=1, replica=0, skipped=0)

    def once(self) -> "Plan":
        """Each row once, in source order."""
        return replace(self.unshuffled().all_batches(), bucket=None)

    def shard(self, count: int, index: int) -> "Plan":
        return replace(
            self, source=self.source[index::count], shards=(*self.shards, (count, index))
        )

    def select(self, row_indices: Array) -> "Plan":
        return replace(self, source=self.positions(row_indices))

    @property
    def _is_reordered(self) -> bool:
        return self.shuffle or self.bucket is not None

    @property
    def _end(self) -> int | None:
        """Where the last batch stops in the concatenated epochs, or None if there is no end."""
        if self.num_epochs is None:
            return None if len(self.source) else 0
        rows = len(self.source) * self.num_epochs
        return rows - (rows % self.batch_size if self.drop_remainder else self.unshared_rows)

    def _part(self, rows: int) -> tuple[int, int]:
        """Where this replica's part starts and stops, in a batch of so many rows."""
        each, extra = divmod(rows, self.replicas)
        start = self.replica * each + min(self.replica, extra)
        return start, start + each + (self.replica < extra)

    def _is_taken(self, start: int, stop: int) -> Array:
        """For positions start:stop of the concatenated epochs, whether this plan has each."""
        size, first = self.batch_size, start // self.batch_size
        cuts = np.arange(first, -(-stop // size))
        is_taken = np.zeros((len(cuts), min(size, stop - first * size)), bool)
        is_included = (cuts - self.skipped) % self.every == 0
        is_taken[is_included, slice(*self._part(size))] = True
        if self._end is not None and (rest := self._end - int(cuts[-1]) * size) < size:
            is_taken[-1] = False
            is_taken[-1, slice(*self._part(rest))] = is_included[-1]
        return is_taken.ravel()[start - first * size : stop - first * size]

    def _order(self, epoch: int) -> Array:
        if (order := self._orders.get(epoch)) is None:
            for kept in list(self._orders)[:-1]:  # a batch can straddle two epochs
                self._orders.pop(kept, None)
            order = self._orders[epoch] = self._new_order(epoch)
        return order

    def _new_order(self, epoch: int) -> Array:
        count, number = len(self.source), self.first_epoch + epoch
        order: Array = np.arange(count, dtype=np.uint32 if count < 2**32 else np.int64)
        if self.shuffle and self.shuffle_buffer is not None:
            turns = self.file_ranks(epoch, self.source_positions())
            order = order[np.argsort(turns, kind="stable")]
            order = through_buffer(order, self.shuffle_buffer, random_for(self.seed, number))
        elif self.shuffle:
            random_for(self.seed, number).shuffle(order)
        if self.bucket is None:
            return order
        lengths = self.bucket.lengths[self.source_positions()]
        random = random_for(self.seed, number, _BUCKETS) if self.shuffle else None
        return sorted_into_buckets(
            order, lengths, self.batch_size, -epoch * count % self.batch_size, random
        )


def make_plan(
    rows: int,
    *,
    batch_size: Any = 128,
    num_epochs: Any = 1,
    shuffle: Any = False,
    seed: Any = None,
    drop_remainder: Any = False,
    shuffle_buffer: Any = None,
) -> Plan:
    """Validate a feed's options. With no seed, one is drawn from the system."""
    if shuffle_buffer is not None and not flag("shuffle", shuffle):
        raise ValueError("shuffle_buffer is a way to shuffle. Pass shuffle=True too.")
    chosen_seed = int(np.random.SeedSequence().generate_state(1)[0]) if seed is None else seed
    return Plan(
        range(rows),
        whole_number("batch_size", batch_size, 1),
        None if num_epochs is None else whole_number("num_epochs", num_epochs, 0),
        flag("shuffle", shuffle),
        whole_number("seed", chosen_seed, 0),
        flag("drop_remainder", drop_remainder),
        None if shuffle_buffer is None else whole_number("shuffle_buffer", shuffle_buffer, 1),
        is_seed_random=seed is None,
    )
