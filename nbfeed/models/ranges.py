"""The pass over every row: each column's range, the rows beyond a model's bounds, and samples.

It holds no model, so it can go to Dask's partitions.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from nbfeed.accumulators.rows import MatchingRows
from nbfeed.checks.lists import lengths_of
from nbfeed.checks.rows import offending
from nbfeed.columns import Array, Chunk, Column, ColumnData, Rows, Table
from nbfeed.columns.data import positions, within
from nbfeed.findings import Mark
from nbfeed.models.trace import Arrays

_Extreme = tuple[str, str]  # a key, and a name such as "low" or "longest"

_MAX_EXTREME_COLUMNS = 8  # only their extremes are run through the model


def sample_of(table: Table, wanted: Iterable[int], size: int) -> Arrays:
    """A batch that starts with these rows, and is filled up from all over the table.

    Where batches were padded to different lengths, it holds only rows shaped as the first.
    What is missing or infinite becomes 0, since other findings tell of that.
    """
    first, is_alike = np.array(list(wanted), np.int64), np.ones(table.rows, bool)
    for data in table.data:
        if data.type.has_shapes:
            shapes = np.concatenate([chunk.cell_shapes() for _, chunk in data.chunks()])
            is_alike &= (shapes == shapes[first[0]]).all(1)
        elif data.type.ragged:
            lengths = lengths_of(data)
            is_alike &= lengths == lengths[first[0]]
    first, alike = first[is_alike[first]], np.flatnonzero(is_alike)
    spread = alike[np.linspace(0, len(alike) - 1, min(size, len(alike))).astype(int)]
    rows = np.resize(np.concatenate([first, spread]), size)
    return {column.key: _dense(column.data, rows) for column in table.columns}


def _dense(data: ColumnData, rows: Array) -> Array:
    held, chunk = data.type, data.chunk(rows)
    values = chunk.real_values()
    values = values.to_numpy(zero_copy_only=False) if held.is_string else values
    present = int(np.count_nonzero(~chunk.missing))
    first = chunk.cell_shapes()[0].tolist() if held.ragged else ()
    shape = [first[axis] if length is None else length for axis, length in enumerate(held.shape)]
    array = np.full((len(rows), *shape), "" if held.is_string else 0, held.numpy)
    array[~chunk.missing] = values.reshape(present, *shape)
    return np.nan_to_num(array, posinf=0, neginf=0) if held.is_float else array


def traced(values: Array, sample: Arrays, padded: Iterable[str]) -> tuple[list[Mark], bool]:
    """The columns that these values may come from, and whether all of them are accounted for.

    Each mark has as `instead` what the model adds to its column, which is most often 0.
    """
    rows = len(next(iter(sample.values())))
    if values.dtype.kind not in "biuf" or not values.size:
        return [], True
    numbers = {k: a for k, a in sample.items() if a.dtype.kind in "biuf" and a.size}
    views = [values] * (values.size % rows == 0) + [values.T] * (
        values.ndim == 2 and values.shape[1] == rows
    )
    is_the_same_for_all = False
    for view in views:
        grid = view.reshape(rows, -1).astype(np.float64)
        if whole := [m for key, array in numbers.items() for m in _as_a_whole(grid, key, array)]:
            return whole, True
        marks, is_complete = _by_column(grid, numbers, set(padded))
        if marks:
            return marks, is_complete
        is_the_same_for_all |= bool((grid == grid[0]).all())
    return [], is_the_same_for_all or _counts_up(values)


def _counts_up(values: Array) -> bool:
    """Whether they rise by 1 each time, as the positions of a sequence do."""
    return values.size > 1 and bool((np.diff(values.ravel().astype(np.int64)) == 1).all())


def _as_a_whole(grid: Array, key: str, array: Array) -> Iterator[Mark]:
    if array.size == grid.size:
        added = grid - array.reshape(grid.shape)
        if (added == added[0, 0]).all() and (not added[0, 0] or np.ptp(grid)):
            yield Mark(key, instead=float(added[0, 0]))


def _by_column(grid: Array, numbers: Arrays, padded: set[str]) -> tuple[list[Mark], bool]:
    known = defaultdict(list)
    for key, array in numbers.items():
        if array.ndim <= 2:
            for at, column in enumerate(array.reshape(len(grid), -1).T.astype(np.float64)):
                place = None if array.ndim == 1 or key in padded else at
                known[(column - column[0]).tobytes()].append((key, place, column[0]))
    marks, is_complete = [], True
    for column in grid.T:
        found = known.get((column - column[0]).tobytes(), [])
        if not np.ptp(column):  # a constant is in step with any other, so it must be equal
            found = [one for one in found if one[2] == column[0] and grid.shape[1] == 1]
        is_complete &= bool(found) or not np.ptp(column)
        marks += [Mark(key, place, instead=float(column[0] - first)) for key, place, first in found]
    return list(dict.fromkeys(marks)), is_complete


@dataclass
class Range:
    low: float = np.inf
    high: float = -np.inf
    is_whole: bool = True

    def add(self, values: Array) -> None:
        if values.dtype.kind == "f" and not (is_finite := np.isfinite(values)).all():
            values = values[is_finite]
        if len(values):
            is_whole = values.dtype.kind != "f" or (self.is_whole and (values % 1 == 0).all())
            self.merge(Range(float(values.min()), float(values.max()), bool(is_whole)))

    def merge(self, later: "Range") -> None:
        self.low, self.high = min(self.low, later.low), max(self.high, later.high)
        self.is_whole &= later.is_whole


@dataclass
class OutOfRange:
    """The rows that some marks of one key pick out, and a batch that starts with the first."""

    marks: list[Mark]
    hits: MatchingRows = field(default_factory=MatchingRows)
    values: Range = field(default_factory=Range)
    sample: Arrays | None = None


class RangeTally:
    """`bounds` has the marks of each limit that the model or the loss sets."""

    def __init__(self, bounds: list[list[Mark]], size: int) -> None:
        self.rows, self.beyond, self._size = 0, list(map(OutOfRange, bounds)), size
        self.ranges: dict[str, Range] = defaultdict(Range)
        self._extremes: dict[_Extreme, tuple[float, Arrays]] = {}

    @property
    def samples(self) -> list[Arrays]:
        """Batches with the extreme values, the shortest and longest lists, and the most labels."""
        return list({id(sample): sample for _, sample in self._extremes.values()}.values())

    def update(self, table: Table) -> "RangeTally":
        self.rows += table.rows
        sample = None
        if extremes := self._add_values(table):
            sample = sample_of(table, [row for _, row in extremes.values()], self._size)
            self._keep({name: (size, sample) for name, (size, _) in extremes.items()})
        for column in [column for column in table.columns if column.type.shape][
            :_MAX_EXTREME_COLUMNS
        ]:
            for name, sizes in _cell_measures(column).items():
                if sizes.max() > self._extremes.get((column.key, name), (-np.inf,))[0]:
                    # Where all rows measure the same, any batch will do.
                    shared = sample if sizes.min() == sizes.max() else None
                    kept = shared or sample_of(table, [int(sizes.argmax())], self._size)
                    self._keep({(column.key, name): (float(sizes.max()), kept)})
        return self

    def merge(self, later: "RangeTally") -> None:
        for key, seen in later.ranges.items():
            self.ranges[key].merge(seen)
        for ours, theirs in zip(self.beyond, later.beyond, strict=True):
            ours.hits.merge(theirs.hits, self.rows)
            ours.values.merge(theirs.values)
            ours.sample = ours.sample or theirs.sample
        self._keep(later._extremes)
        self.rows += later.rows

    def _add_values(self, table: Table) -> dict[_Extreme, tuple[float, int]]:
        """Returns the size and the row of each new extreme. A lower low has a greater size."""
        numbers = [c for c in (*table.targets, *table.features) if c.type.numpy.kind in "biuf"]
        extremes = {}
        for place, column in enumerate(numbers):
            key, seen = column.key, self.ranges[column.key]
            for part, chunk in column.data.chunks():
                low, high = seen.low, seen.high
                seen.add(chunk.real_values())
                if seen.low != low and place < _MAX_EXTREME_COLUMNS:
                    row = _first_row(chunk, chunk.values == seen.low, part)
                    extremes[key, "low"] = -seen.low, row
                if seen.high != high and place < _MAX_EXTREME_COLUMNS:
                    row = _first_row(chunk, chunk.values == seen.high, part)
                    extremes[key, "high"] = seen.high, row
                for beyond in self.beyond:
                    if beyond.marks[0].key == key:
                        self._add(beyond, chunk, part, table)
        return extremes

    def _keep(self, extremes: dict[_Extreme, tuple[float, Arrays]]) -> None:
        for name, extreme in extremes.items():
            if name not in self._extremes or extreme[0] > self._extremes[name][0]:
                self._extremes[name] = extreme

    def _add(self, beyond: OutOfRange, chunk: Chunk, part: Rows, table: Table) -> None:
        marked = offending(chunk, beyond.marks)
        if chunk.type.is_float:
            marked &= np.isfinite(chunk.values)
        if (rows := chunk.rows_with(marked)).any():
            if beyond.sample is None:
                beyond.sample = sample_of(table, [_first_row(chunk, marked, part)], self._size)
            beyond.hits.add(rows, within(table.positions, part))
            if chunk.present is not None and chunk.offsets is None:
                marked &= np.repeat(chunk.present, chunk.type.width)
            beyond.values.add(chunk.values[marked])


def _cell_measures(column: Column) -> dict[str, Array]:
    """Numbers for each row. The model is tried on the row with the greatest of each."""
    held, lengths = column.type, lengths_of(column.data)
    measures = {"longest": lengths, "shortest": -np.where(lengths < 0, np.inf, lengths)}
    if column.field.target and held.width and not held.ragged and held.numpy.kind in "biuf":
        measures["most labels"] = np.concatenate([_ones(c) for _, c in column.data.chunks()])
    return measures


def _ones(chunk: Chunk) -> Array:
    counts = np.zeros(chunk.rows, np.int64)
    counts[~chunk.missing] = (chunk.real_values().reshape(-1, chunk.type.width) == 1).sum(1)
    return counts


def _first_row(chunk: Chunk, marked: Array, part: Rows) -> int:
    return int(positions(within(part, np.array([chunk.rows_with(marked).argmax()])))[0])
