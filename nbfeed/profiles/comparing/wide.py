"""Wide matrices of floats, such as embeddings, that are in memory on both sides.

A report mentions only the columns that differ, and draws only the most shifted. So both sides of a
few columns are sorted at a time, and bounds on the sorted values rule out most columns. Only the
others get histograms and tests. The report is the same as if all had them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal, NamedTuple

import numpy as np

from nbfeed.columns import Array, ColumnData
from nbfeed.columns.data import slices
from nbfeed.columns.dense import DenseData
from nbfeed.profiles.columns import matrix_buckets
from nbfeed.profiles.comparing.report import MAX_MATRIX_CARDS
from nbfeed.profiles.comparing.shift import MIN_SHIFT, largest_gap
from nbfeed.profiles.measures import MEMORY_CHUNK_BYTES, SENTINELS, MeasuredChunk, Name
from nbfeed.profiles.suspects import Suspects
from nbfeed.profiles.tables import TableProfile
from nbfeed.runtime.threads import in_order
from nbfeed.stats.chance import UNLIKELY, fisher_tail
from nbfeed.stats.histograms import Histogram, HistogramAccumulator, transposed

_JOB_BYTES = 8 << 20
_MIN_JOBS = 32  # for long columns, so that the threads copy only a small part of the matrix
_CACHE_LINE = 64
_MAX_FEW_ROWS = 100


def is_wide(train: ColumnData, other: ColumnData) -> bool:
    """Whether two matrices of one width can be compared by `with_matrix_columns`."""

    def is_usable(data: ColumnData) -> bool:
        if data.fault is not None or data.type.has_missing or not data.length:
            return False
        if data.length * data.type.width * data.type.numpy.itemsize <= MEMORY_CHUNK_BYTES:
            return True
        first, again = (data.chunk(slice(0, 2)).values for _ in range(2))
        return isinstance(data, DenseData) and np.may_share_memory(first, again)  # needs no copy

    are_floats = train.type.dtype == other.type.dtype and train.type.dtype in ("float32", "float64")
    return (
        are_floats and train.type.width > MAX_MATRIX_CARDS and all(map(is_usable, (train, other)))
    )


def with_matrix_columns(
    train: TableProfile, other: TableProfile, key: str, sides: tuple[ColumnData, ColumnData]
) -> tuple[TableProfile, TableProfile]:
    """Both profiles, with those columns of the matrix `key` that a report may need."""
    if not all(key in side.columns and side.columns[key].measures for side in (train, other)):
        return train, other  # such as weights, which are not compared
    first, second = train.columns[key], other.columns[key]
    columns = _needed_columns(*sides)
    first = replace(first, measures={**first.measures, **{c.position: c.train for c in columns}})
    second = replace(second, measures={**second.measures, **{c.position: c.other for c in columns}})
    suspects: dict[Name, Suspects] = dict(second.suspects)
    for column in columns:
        if column.suspect_values is not None:
            suspects[column.position] = Suspects(first.expected(column.position))
            suspects[column.position].add(MeasuredChunk(column.suspect_values.copy(), None, 0))
    return (
        replace(train, columns={**train.columns, key: first}),
        replace(other, columns={**other.columns, key: replace(second, suspects=suspects)}),
    )


def _needed_columns(*sides: ColumnData) -> "list[_Column]":
    """The columns that shifted most, and all that may differ, in their order."""
    first, second = (
        data.chunk(slice(0, data.length)).values.reshape(data.length, -1) for data in sides
    )
    width = first.shape[1]
    # By chance alone, over twice as many columns as are drawn shift farther than this.
    scale = (1 / len(first) + 1 / len(second)) / 2
    usual_shift = math.sqrt(max(math.log(0.85 * width / MAX_MATRIX_CARDS), 0) * scale)
    for min_shift in (min(usual_shift, MIN_SHIFT / 2), 0):
        columns = list(_Screen(first, second, min_shift).columns())
        columns.sort(key=lambda column: (-column.shift, column.position))
        if len(columns) >= MAX_MATRIX_CARDS and columns[MAX_MATRIX_CARDS - 1].shift > min_shift:
            break
    kept = [
        column
        for rank, column in enumerate(columns)
        if rank < MAX_MATRIX_CARDS or column.suspect_values is not None or column.shift > MIN_SHIFT
    ]
    return sorted(kept, key=lambda column: column.position)


class _Column(NamedTuple):
    """One matrix column. `suspect_values` are the other side's, if they need the tests of rows."""

    position: int
    train: Histogram
    other: Histogram
    shift: float
    suspect_values: Array | None


@dataclass(frozen=True)
class _Screen:
    """Finds the columns that may have shifted by over `min_shift`, or may have suspect rows."""

    train: Array
    other: Array
    min_shift: float

    def columns(self) -> Iterator[_Column]:
        rows, width = max(len(self.train), len(self.other)), self.train.shape[1]
        least = min(_CACHE_LINE // self.train.itemsize, width // _MIN_JOBS)
        step = max(_JOB_BYTES // (rows * self.train.itemsize), least)
        for columns in in_order(self._block, slices(width, step)):
            yield from columns

    def _block(self, block: slice) -> Iterator[_Column]:
        train, other = (transposed(grid[:, block]) for grid in (self.train, self.other))
        train.sort()
        other.sort()
        max_buckets = matrix_buckets(self.train.shape[1])
        is_suspect = _may_have_suspects(train, other, max_buckets)
        has_shifted = _may_lead(train, other, self.min_shift)
        has_shifted |= _may_lead(other, train, self.min_shift)
        chosen = np.flatnonzero(is_suspect | has_shifted)
        sides = (_histograms(lines[chosen], max_buckets) for lines in (train, other))

        # Only the work above runs on a thread, since the rest holds the GIL.
        def column(index: int, first: Histogram, second: Histogram) -> _Column:
            shift = largest_gap(first, second)[2] if first.count and second.count else 0
            values = self.other[:, block.start + index] if is_suspect[index] else None
            return _Column(block.start + index, first, second, shift, values)

        return map(column, chosen.tolist(), *sides)


def _histograms(lines: Array, max_buckets: int) -> Iterator[Histogram]:
    accumulators = [HistogramAccumulator(max_buckets, SENTINELS) for _ in lines]
    added = HistogramAccumulator.add_lines(accumulators, lines)
    return (a.result(lines.dtype) for a, _ in zip(accumulators, added, strict=True))


def _may_lead(first: Array, second: Array, lead: float) -> Array:
    """For each sorted line, whether `first` may have `lead` more of its values up to some value."""
    rows = first.shape[1]
    step = max(int(lead * rows / 24), 1)
    ranks = np.arange(0, rows, step)
    # Below the next rank, `first` has at most this share, and `second` must have nearly as much.
    shares = np.minimum(ranks + step, rows) / rows
    needed = np.ceil((shares - lead) * second.shape[1] + 1e-3).astype(np.intp) - 1
    ranks, needed = ranks[needed >= 0], needed[needed >= 0]
    if needed[-1] >= second.shape[1]:
        return np.ones(len(first), bool)
    return np.asarray((second.take(needed, 1) > first.take(ranks, 1)).any(1))


def _may_have_suspects(train: Array, other: Array, max_buckets: int) -> Array:
    """For each sorted line, whether a test of suspect rows could report it, or even count it."""
    lines = train, other
    with np.errstate(all="ignore"):
        inner = _inner_range(train, max_buckets)
        probes = np.column_stack([*inner, np.tile(SENTINELS, (len(train), 1))]).astype(train.dtype)
        probes[:, 0] = np.nextafter(probes[:, 0], np.inf)  # in case it was rounded down
        (minimum, maximum), (other_min, other_max) = (side[:, [0, -1]].T for side in lines)
        reach = 5 * (maximum - minimum)  # A few rows beyond the distant fence are enough.
        is_plain = (minimum - reach < other_min) & (other_max < maximum + reach)
    is_plain &= np.isfinite(reach) & np.isfinite(inner).all(0)
    outside = np.zeros(len(train), np.int64)
    for side in lines:
        ranks = _ranks(side, probes)
        is_plain &= (_values_at(side, ranks[:, 2:]) != probes[:, 2:]).all(1)
        outside += ranks[:, 0] + side.shape[1] - ranks[:, 1]
    return np.asarray(~is_plain | (outside > _few_rows(train.shape[1], other.shape[1])))


def _inner_range(lines: Array, max_buckets: int) -> tuple[Array, Array]:
    """For each sorted line, a range within all of `fences_of` its histogram, without making that.

    A fence is built from cuts. Each lies at or above its quantile, and below the next bucket.
    """
    rows = lines.shape[1]
    zero = _ranks(lines, np.zeros((len(lines), 1), lines.dtype))
    nearest = np.abs(_values_at(lines, np.maximum(zero + np.array([-1, 0]), 0))).min(1)
    # Floats are evenly spaced in their bits, so this many lie between the values on each side of 0.
    low, high, least = (
        np.abs(ends, dtype=np.float64).view(np.int64)
        for ends in (lines[:, 0], lines[:, -1], nearest)
    )
    floats = (low - least).astype(float) + (high - least)
    floats_per_bucket = np.maximum(2 * floats / (max_buckets - 4), 1)[:, None]
    quantiles = lines[:, [min(math.ceil(share * rows), rows - 1) for share in (0.01, 0.5)]]
    ends = quantiles + floats_per_bucket * np.spacing(np.abs(quantiles, dtype=np.float64))
    ends[floats_per_bucket[:, 0] > 2**52] = np.inf  # such a bucket spans powers of two
    after = _values_at(lines, _ranks(lines, ends.astype(lines.dtype), "right"))
    most_first, most_middle = after.astype(np.float64).T
    least_middle, least_last = (
        lines[:, max(math.floor(share * rows) - 1, 0)].astype(np.float64) for share in (0.5, 0.99)
    )
    by_ratio, by_distance = most_first * (most_first / least_middle), 2 * most_first - least_middle
    return np.where(lines[:, 0] > 0, by_ratio, by_distance), 2 * least_last - most_middle


def _few_rows(train_rows: int, other_rows: int) -> int:
    """How many rows are too few to be beyond chance, even if all are on the other side."""

    def is_likely(count: int) -> bool:
        return fisher_tail(count, other_rows, 0, train_rows) > 1.1 * UNLIKELY

    return max(takewhile(is_likely, range(min(other_rows, _MAX_FEW_ROWS) + 1)))


def _ranks(lines: Array, values: Array, side: Literal["left", "right"] = "left") -> Array:
    """Where each row of `values` belongs in its sorted line."""
    return np.array([line.searchsorted(row, side) for line, row in zip(lines, values, strict=True)])


def _values_at(lines: Array, ranks: Array) -> Array:
    """Each line's values at its `ranks`, or its last one for a rank past its end."""
    return np.take_along_axis(lines, np.minimum(ranks, lines.shape[1] - 1), 1)
