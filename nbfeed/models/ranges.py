"""The pass over every row: each column's range, the rows outside a model's bounds, and samples.

It refers to no model, so it can be sent to Dask's workers.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from nbfeed.accumulators.rows import MatchingRows
from nbfeed.checks.lists import lengths_of
from nbfeed.checks.rows import offending
from nbfeed.checks.values import MISSING_VALUES, NON_FINITE
from nbfeed.columns import Array, Chunk, Column, ColumnData, Rows, Table
from nbfeed.columns.data import positions, spread_rows, within
from nbfeed.findings import Location
from nbfeed.models.trace import Arrays

_Extreme = tuple[str, str]  # a key, and a name such as "low" or "longest"

LARGE_VALUE = 1000

_MAX_EXTREME_COLUMNS = 8  # only their extremes are run through the model


def sample_of(table: Table, wanted: Iterable[int], size: int) -> Arrays:
    """A batch that starts with the `wanted` rows, and is filled up from all over the table.

    If batches were padded to different lengths, it has only rows with the first row's shape.
    Missing and infinite values become 0, since other findings report them.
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
    spread = alike[spread_rows(len(alike), size)]
    rows = np.resize(np.concatenate([first, spread]), size)
    return {column.key: _dense(column.data, rows) for column in table.columns}


def _dense(data: ColumnData, rows: Array) -> Array:
    column_type, chunk = data.type, data.chunk(rows)
    values = chunk.real_values()
    values = values.to_numpy(zero_copy_only=False) if column_type.is_string else values
    present = int(np.count_nonzero(~chunk.missing))
    first = chunk.cell_shapes()[0].tolist() if column_type.ragged else ()
    shape = [
        first[axis] if length is None else length for axis, length in enumerate(column_type.shape)
    ]
    array = np.full((len(rows), *shape), "" if column_type.is_string else 0, column_type.numpy)
    array[~chunk.missing] = values.reshape(present, *shape)
    return np.nan_to_num(array, posinf=0, neginf=0) if column_type.is_float else array


def source_columns(
    values: Array, sample: Arrays, padded: Iterable[str]
) -> tuple[list[Location], bool]:
    """The columns that the values may come from, and whether all values are accounted for.

    Each location's `instead` is the offset that the model adds to the column, which is usually 0.
    """
    rows = len(next(iter(sample.values())))
    if values.dtype.kind not in "biuf" or not values.size:
        return [], True
    numbers = {k: a for k, a in sample.items() if a.dtype.kind in "biuf" and a.size}
    views = [values] if values.size % rows == 0 else []
    if values.ndim == 2 and values.shape[1] == rows:  # time comes first, as in torch's RNNs
        views.append(values.T)
    is_the_same_for_all = False
    for view in views:
        grid = view.reshape(rows, -1).astype(np.float64)
        if whole := [
            m for key, array in numbers.items() for m in _as_whole_array(grid, key, array)
        ]:
            return list(dict.fromkeys(whole)), True
        locations, is_complete = _by_column(grid, numbers, set(padded))
        if locations:
            return locations, is_complete
        is_the_same_for_all |= bool((grid == grid[0]).all())
    return [], is_the_same_for_all or _counts_up(values)


def _counts_up(values: Array) -> bool:
    """Whether the values rise by 1 each time, as the positions of a sequence do."""
    return values.size > 1 and bool((np.diff(values.ravel().astype(np.int64)) == 1).all())


def _as_whole_array(grid: Array, key: str, array: Array) -> Iterator[Location]:
    if array.size == grid.size:
        offsets = grid - array.reshape(grid.shape)
        if (offsets == offsets[0, 0]).all() and (not offsets[0, 0] or np.ptp(grid)):
            yield Location(key, instead=float(offsets[0, 0]))

    if array.ndim == 2 and grid.shape[1] in (array.shape[1], array.shape[1] - 1):
        following = array[:, 1:]  # a language model is trained on each next token
        if following.shape[1] > 1 and (grid[:, : following.shape[1]] == following).all():
            yield Location(key, instead=0.0)


def _by_column(grid: Array, numbers: Arrays, padded: set[str]) -> tuple[list[Location], bool]:
    known = defaultdict(list)
    for key, array in numbers.items():
        if array.ndim <= 2:
            for at, column in enumerate(array.reshape(len(grid), -1).T.astype(np.float64)):
                place = None if array.ndim == 1 or key in padded else at
                known[(column - column[0]).tobytes()].append((key, place, column[0]))
    locations, is_complete = [], True
    for column in grid.T:
        matches = known.get((column - column[0]).tobytes(), [])
        if not np.ptp(column):  # any two constants differ by an offset, so require equality
            matches = [match for match in matches if match[2] == column[0] and grid.shape[1] == 1]
        is_complete &= bool(matches) or not np.ptp(column)
        locations += [
            Location(key, place, instead=float(column[0] - first)) for key, place, first in matches
        ]
    return list(dict.fromkeys(locations)), is_complete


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
    """The rows of one key that break a bound, and a batch that starts with the first."""

    locations: list[Location]
    matches: MatchingRows = field(default_factory=MatchingRows)
    values: Range = field(default_factory=Range)
    sample: Arrays | None = None


class RangeAccumulator:
    """Accumulates ranges and extreme rows. `bounds` has the locations of each bound to check.

    `non_finite` maps a key and the code for its NaN or infinity to a flat index in a cell with one.
    """

    def __init__(self, bounds: list[list[Location]], size: int) -> None:
        self.rows, self.outliers, self._batch_size = 0, list(map(OutOfRange, bounds)), size
        self.ranges: dict[str, Range] = defaultdict(Range)
        self.non_finite: dict[tuple[str, str], int] = {}
        self._extremes: dict[_Extreme, tuple[float, Arrays]] = {}

    @property
    def samples(self) -> list[Arrays]:
        """Batches with the extreme values, the shortest and longest lists, and the most labels."""
        return list({id(sample): sample for _, sample in self._extremes.values()}.values())

    def update(self, table: Table) -> "RangeAccumulator":
        self.rows += table.rows
        sample = None
        if extremes := self._add_values(table):
            sample = sample_of(table, [row for _, row in extremes.values()], self._batch_size)
            self._keep({name: (size, sample) for name, (size, _) in extremes.items()})
        arrays = [column for column in table.columns if column.type.shape]
        for column in arrays[:_MAX_EXTREME_COLUMNS]:
            for name, sizes in _cell_measures(column).items():
                if sizes.max() > self._extremes.get((column.key, name), (-np.inf,))[0]:
                    # Where all rows measure the same, any batch will do.
                    shared = sample if sizes.min() == sizes.max() else None
                    kept = shared or sample_of(table, [int(sizes.argmax())], self._batch_size)
                    self._keep({(column.key, name): (float(sizes.max()), kept)})
        return self

    def merge(self, later: "RangeAccumulator") -> None:
        for key, seen in later.ranges.items():
            self.ranges[key].merge(seen)
        for outliers, more in zip(self.outliers, later.outliers, strict=True):
            outliers.matches.merge(more.matches, self.rows)
            outliers.values.merge(more.values)
            outliers.sample = outliers.sample or more.sample
        self.non_finite = later.non_finite | self.non_finite
        self._keep(later._extremes)
        self.rows += later.rows

    def _add_values(self, table: Table) -> dict[_Extreme, tuple[float, int]]:
        """Add the values, and return the size and row of each new extreme. Lows are negated."""
        numbers = [c for c in (*table.targets, *table.features) if c.type.numpy.kind in "biuf"]
        extremes, largest = {}, self._extremes.get(("", "largest"), (0.0,))[0]
        for place, column in enumerate(numbers):
            key, seen = column.key, self.ranges[column.key]
            for part, chunk in column.data.chunks():
                if chunk.type.is_float:
                    self._add_non_finite(key, chunk)
                low, high = seen.low, seen.high
                seen.add(chunk.real_values())
                if seen.low != low and place < _MAX_EXTREME_COLUMNS:
                    row = _first_row(chunk, chunk.values == seen.low, part)
                    extremes[key, "low"] = -seen.low, row
                if seen.high != high and place < _MAX_EXTREME_COLUMNS:
                    row = _first_row(chunk, chunk.values == seen.high, part)
                    extremes[key, "high"] = seen.high, row
                end = max(seen.low, seen.high, key=abs)
                if (
                    not column.field.target
                    and max(largest, LARGE_VALUE) <= abs(end) < np.inf
                    and end not in (low, high)
                ):
                    largest = abs(end)
                    extremes["", "largest"] = largest, _first_row(chunk, chunk.values == end, part)
                for outliers in self.outliers:
                    if outliers.locations[0].key == key:
                        self._add(outliers, chunk, part, table)
        return extremes

    def _add_non_finite(self, key: str, chunk: Chunk) -> None:
        if chunk.missing.any():
            self.non_finite.setdefault((key, MISSING_VALUES.name), 0)
        if not np.isfinite(values := chunk.real_values()).all():
            for code, mask in ((MISSING_VALUES, np.isnan(values)), (NON_FINITE, np.isinf(values))):
                if mask.any():
                    index = 0 if chunk.type.ragged else int(mask.argmax()) % chunk.type.width
                    self.non_finite.setdefault((key, code.name), index)

    def _keep(self, extremes: dict[_Extreme, tuple[float, Arrays]]) -> None:
        for name, extreme in extremes.items():
            if name not in self._extremes or extreme[0] > self._extremes[name][0]:
                self._extremes[name] = extreme

    def _add(self, outliers: OutOfRange, chunk: Chunk, part: Rows, table: Table) -> None:
        mask = offending(chunk, outliers.locations)
        if chunk.type.is_float:
            mask &= np.isfinite(chunk.values)
        if (rows := chunk.rows_with(mask)).any():
            if outliers.sample is None:
                outliers.sample = sample_of(
                    table, [_first_row(chunk, mask, part)], self._batch_size
                )
            outliers.matches.add(rows, within(table.positions, part))
            if chunk.present is not None and chunk.offsets is None:
                mask &= np.repeat(chunk.present, chunk.type.width)
            outliers.values.add(chunk.values[mask])


def _cell_measures(column: Column) -> dict[str, Array]:
    """Measures of each row's cell. The model is run on the row that maximises each."""
    column_type, lengths = column.type, lengths_of(column.data)
    measures = {"longest": lengths, "shortest": -np.where(lengths < 0, np.inf, lengths)}
    if (
        column.field.target
        and column_type.width
        and not column_type.ragged
        and column_type.numpy.kind in "biuf"
    ):
        measures["most labels"] = np.concatenate([_ones(c) for _, c in column.data.chunks()])
    return measures


def _ones(chunk: Chunk) -> Array:
    counts = np.zeros(chunk.rows, np.int64)
    counts[~chunk.missing] = (chunk.real_values().reshape(-1, chunk.type.width) == 1).sum(1)
    return counts


def _first_row(chunk: Chunk, mask: Array, part: Rows) -> int:
    return int(positions(within(part, np.array([chunk.rows_with(mask).argmax()])))[0])
