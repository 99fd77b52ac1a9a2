"""A histogram of any number of values, in bounded memory.

Each distinct value is counted for as long as there is room. After that, values that agree in the
leading bits of their float64 share a bucket, and as few bits are dropped as possible. The buckets
thus depend only on the values, not on their order or partitions, which the usual quantile sketches
do not offer. The count up to the end of any bucket is exact.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nbfeed.columns import Array
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.data import slices
from nbfeed.records.codec import current_loops
from nbfeed.runtime.threads import in_order

_EXACT = -1
_JOB_BYTES, _TILE_BYTES = 3 << 20, 1 << 18


@dataclass(frozen=True, eq=False)
class Histogram:
    """Finite values in ascending buckets: `counts[i]` of them lie from `lows[i]` to `highs[i]`.

    Times are stored as integers. `missing` counts NaN and NaT, and `infinities` is a pair of
    counts, negative first. `sentinels` has exact counts of particular values, such as -999.
    """

    lows: Array
    highs: Array
    counts: Array
    missing: int = 0
    infinities: tuple[int, int] = (0, 0)
    sentinels: Mapping[int, int] = field(default_factory=dict)

    @cached_property
    def starts(self) -> Array:
        """The number of values before each bucket, and then the number in all."""
        return starts_of(self.counts)

    @cached_property
    def count(self) -> int:
        """The number of finite values."""
        return int(self.starts[-1])

    @property
    def total(self) -> int:
        """The number of values, including NaN and infinities."""
        return self.count + self.missing + sum(self.infinities)

    @cached_property
    def is_exact(self) -> bool:
        """Whether each bucket holds a single distinct value."""
        return bool(np.array_equal(self.lows, self.highs))

    def bucket_at(self, share: Any) -> Any:
        """The index of the first bucket at which the cumulative count reaches `share`."""
        # Rounding to six decimals keeps 0.07 * 100 from counting as more than 7.
        counts = np.ceil(np.rint(share * self.count * 1e6) / 1e6)
        return self.starts[1:].searchsorted(counts.astype(np.int64))

    def cut_at(self, share: float) -> Any:
        """The upper end of `bucket_at(share)`: at least that `share` of the values is up to it.

        Unlike a quantile it is never interpolated, so the count up to it is known exactly.
        """
        return self.highs[self.bucket_at(share)].item()

    def take(self, buckets: Array) -> "Histogram":
        """A histogram of only the `buckets` with these indices."""
        return Histogram(self.lows[buckets], self.highs[buckets], self.counts[buckets])

    def converted(self, *dtypes: np.dtype[Any]) -> "Histogram":
        """The histogram with its buckets' ends cast to each of `dtypes` in turn."""
        lows, highs = self.lows, self.highs
        if all(lows.dtype == highs.dtype == dtype for dtype in dtypes):
            return self
        with np.errstate(over="ignore"):
            for dtype in dtypes:
                lows, highs = lows.astype(dtype, copy=False), highs.astype(dtype, copy=False)
        return replace(self, lows=lows, highs=highs)


def bucket_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which a histogram stores values of `dtype`."""
    if dtype.kind == "f":
        return np.promote_types(dtype, np.float32)
    return dtype if dtype == np.uint64 else np.dtype(np.int64)


def common_dtype(first: np.dtype[Any], second: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which to compare two: of two floats the narrower, so that 0.1 equals 0.1."""
    if first.kind == second.kind:
        return first if first.itemsize <= second.itemsize else second
    return np.dtype(np.float64)


class ColumnValues(NamedTuple):
    """Some values of a matrix column, with their range if all are finite and none is a sentinel."""

    values: Array
    plain_range: tuple[float, float] | None = None


class HistogramAccumulator:
    """Builds a histogram of at most `max_buckets`, and counts each of the `sentinels` exactly."""

    def __init__(self, max_buckets: int, sentinels: Sequence[int] = ()) -> None:
        self._max_buckets, self._sentinel_values = max_buckets, sentinels
        self._buckets: tuple[Array, Array, Array] | None = None
        self._dropped_bits = _EXACT
        self._non_finite = np.zeros(3, np.int64)  # NaN, -inf and inf
        self._sentinels = Counter[int]()

    def add(self, values: Array) -> None:
        """Count a flat array of `values`: numbers, bools or times."""
        if values.dtype.kind in "mM":
            self._non_finite[0] += np.count_nonzero(is_nat := np.isnat(values))
            values = values[~is_nat].view(np.int64)
        elif values.dtype.kind == "f":
            values = values.astype(bucket_dtype(values.dtype), copy=False)
        values = np.sort(values, kind="stable" if values.itemsize == 1 else None)
        if values.dtype.kind == "f":
            values = self._finite(values)
        if not len(values):
            return
        if self._sentinel_values:
            self._count_sentinels(values)
        self._add_sorted(values, self._bucket_starts(values))

    @staticmethod
    def add_columns(
        accumulators: "Sequence[HistogramAccumulator]", grid: Array
    ) -> Iterator[ColumnValues]:
        """Count each column of `grid` in its accumulator, and yield it. They have one limit."""
        step = max(_JOB_BYTES // grid[:, 0].nbytes, 1)

        def prepare(columns: slice) -> tuple[Array, Iterator[tuple[float, float] | None]]:
            group, lines = accumulators[columns], transposed(grid[:, columns])
            has_floats = lines.dtype in (np.float32, np.float64)
            return lines, add_lines(group, np.sort(lines) if has_floats else lines)

        add_lines = HistogramAccumulator.add_lines
        for lines, ranges in in_order(prepare, slices(grid.shape[1], step)):
            yield from map(ColumnValues, lines, ranges)

    @staticmethod
    def add_lines(
        accumulators: "Sequence[HistogramAccumulator]", lines: Array
    ) -> Iterator[tuple[float, float] | None]:
        """Count each row of `lines`, which is sorted if float32 or float64, in its accumulator.

        The call does the part that needs no GIL. The iterator does the rest, and yields each row's
        `plain_range`. The accumulators have one limit.
        """
        cuts: Sequence[tuple[int, Array] | None] = [None] * len(lines)
        has_floats = len(lines) and lines.dtype in (np.float32, np.float64)
        if has_floats and np.isfinite(lines[:, [0, -1]]).all():
            dropped = [max(accumulator._dropped_bits, 0) for accumulator in accumulators]
            cuts = current_loops().bucket_starts(lines, dropped, accumulators[0]._max_buckets)
        return map(HistogramAccumulator._add_line, accumulators, lines, cuts)

    def _add_line(self, line: Array, cuts: tuple[int, Array] | None) -> tuple[float, float] | None:
        if cuts is None:
            self.add(line)
            return None
        self._dropped_bits = cuts[0] or self._dropped_bits
        self._add_sorted(line, cuts[1])
        return None if self._count_sentinels(line) else (line.item(0), line.item(-1))

    def merge(self, later: "HistogramAccumulator") -> None:
        """Add the counts of a `later` accumulator."""
        self._non_finite += later._non_finite
        self._sentinels += later._sentinels
        self._dropped_bits = max(self._dropped_bits, later._dropped_bits)
        if later._buckets is not None:
            self._add_buckets(*later._buckets)

    def result(self, dtype: np.dtype[Any]) -> Histogram:
        """The histogram so far, for a column of `dtype`."""
        lows, highs, counts = self._buckets or (np.zeros(0, np.int64),) * 3
        missing, below, above = self._non_finite.tolist()
        sentinels = dict(sorted((+self._sentinels).items()))
        histogram = Histogram(lows, highs, counts, missing, (below, above), sentinels)
        return histogram.converted(bucket_dtype(dtype))

    def _finite(self, values: Array) -> Array:
        """Count the NaN and infinities at the ends of sorted values, and return the rest."""
        start, end = values.searchsorted(np.array([-np.inf, np.inf], values.dtype), "right")
        stop = values.searchsorted(values.dtype.type(np.inf))
        self._non_finite += (len(values) - end, start, end - stop)
        return values[start:stop]

    def _count_sentinels(self, values: Array) -> bool:
        """Count the sentinels among sorted values, and return whether there were any."""
        minimum, maximum, has_any = values.item(0), values.item(-1), False
        in_range = [value for value in self._sentinel_values if minimum <= value <= maximum]
        wanted = np.array(in_range, values.dtype)
        for value, start in zip(in_range, values.searchsorted(wanted).tolist(), strict=True):
            if values.item(start) == value:
                stop = values.searchsorted(values[start], "right")
                self._sentinels[value] += int(stop) - start
                has_any = True
        return has_any

    def _add_sorted(self, values: Array, starts: Array) -> None:
        dtype, stops = bucket_dtype(values.dtype), np.concatenate([starts[1:], [len(values)]])
        lows, highs = (values.take(at).astype(dtype, copy=False) for at in (starts, stops - 1))
        if dtype.kind == "f" and lows[0] <= 0 <= highs[-1]:
            lows += 0.0  # This turns -0.0 into 0.0.
            highs += 0.0
        self._add_buckets(lows, highs, stops - starts)

    def _add_buckets(self, lows: Array, highs: Array, counts: Array) -> None:
        if self._buckets is not None:
            lows, highs, counts = map(
                np.concatenate, zip(self._buckets, (lows, highs, counts), strict=True)
            )
            order = np.argsort(lows, kind="stable")
            starts = self._bucket_starts(lows := lows[order])
            highs = np.maximum.reduceat(highs[order], starts)
            lows, counts = lows[starts], np.add.reduceat(counts[order], starts)
        self._buckets = lows, highs, counts

    def _bucket_starts(self, values: Array) -> Array:
        """The index at which each bucket starts in sorted values. Drops more bits if needed."""
        if self._dropped_bits == _EXACT:
            is_new = values[1:] != values[:-1]
            if np.count_nonzero(is_new) < self._max_buckets:
                return np.concatenate([[True], is_new]).nonzero()[0]
        floats = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
        ((self._dropped_bits, starts),) = current_loops().bucket_starts(
            floats[None], [max(self._dropped_bits, 0)], self._max_buckets
        )
        return starts


def transposed(grid: Array) -> Array:
    """A copy of `grid.T`, made from few rows at a time, so that those stay in the cache."""
    lines = np.empty(grid.shape[::-1], grid.dtype)
    for rows in slices(len(grid), max(_TILE_BYTES // grid[0].nbytes, 1)):
        lines[:, rows] = np.ascontiguousarray(grid[rows]).T
    return lines
