"""Features that only number the rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from nbfeed.accumulators.check import Context
from nbfeed.accumulators.columns import ColumnCheck
from nbfeed.accumulators.rows import growing_runs
from nbfeed.checks.matrices import grids, has_columns, is_matrix, is_number, place
from nbfeed.checks.misread import is_unnamed
from nbfeed.columns import Array, Column, Rows
from nbfeed.columns.data import positions, row_count
from nbfeed.findings import Finding, Location, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.codes import Remedy
from nbfeed.stats.hashes import cell_hashes

ID_COLUMN = define(
    "id-column",
    "info",
    "A feature only numbers the rows, or is named like an id and never repeats. This is not "
    "reported if it is the only feature.",
    example=('check(rows | {"size": rows["n"] % 7})', 'check({"size": rows["n"] % 7})'),
    remedies=(Remedy.DROP_COLUMNS,),
)

_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(idx|index|row_?(id|names?|number))$)|[a-z]I[Dd]$"
)
_MIN_ROWS = 20
_MIN_ROWS_FROM_ANY_START = 100
_MAX_REMEMBERED_ROWS = 1_000_000
YEARS = range(1002, 2101)


def is_named_like_id(key: str) -> bool:
    return _NAME.search(key) is not None or is_unnamed(key)


@dataclass
class _Counter:
    """Integers that may number the rows.

    They fill their range once each, in any order, if the sums of their powers are the range's.
    `shift` is their constant difference from their rows' positions, if there is one.
    """

    low: int
    high: int
    powers: Array
    shift: int | None

    @classmethod
    def of(cls, numbers: Array, rows: Rows) -> "_Counter":
        numbers = numbers.astype(np.int64)
        shifts = numbers - positions(rows)
        shift = int(shifts[0]) if (shifts == shifts[0]).all() else None
        return cls(int(numbers.min()), int(numbers.max()), _powers(numbers), shift)

    def joined(self, later: "_Counter", first_row: int) -> "_Counter":
        is_shifted = later.shift is not None and later.shift - first_row == self.shift
        low, high = min(self.low, later.low), max(self.high, later.high)
        return _Counter(low, high, self.powers + later.powers, self.shift if is_shifted else None)

    def is_row_number(self, rows: int) -> bool:
        start = self.low if self.shift is None else self.shift
        if start not in (0, 1) and (rows < _MIN_ROWS_FROM_ANY_START or self.high in YEARS):
            return False
        if self.shift is not None:
            return True
        if self.high - self.low + 1 != rows:
            return False
        steps = range(self.low, self.high + 1, 1 << 18)
        parts = (np.arange(start, min(start + steps.step, self.high + 1)) for start in steps)
        return np.array_equal(sum(map(_powers, parts)), self.powers)


def _powers(numbers: Array) -> Array:
    """The sums of the first three powers. They may overflow, but do so alike for equal sets."""
    squares = numbers * numbers
    return np.array([numbers.sum(), squares.sum(), np.dot(squares, numbers)])


@dataclass
class _Candidates:
    """Whether a column is an id. `counters` has its matrix columns that may number the rows.

    Under a name such as `user_id`, it is enough that none of its `hashes` repeats.
    `is_cut` says that none had, when they became too many to remember.
    """

    rows: int = 0
    counters: dict[int, _Counter] = field(default_factory=dict)
    hashes: list[Array] | None = field(default_factory=list)
    is_cut: bool = False

    def update(self, column: Column, rows: Rows) -> None:
        data, cell_type = column.data, column.type
        is_countable = (is_number(cell_type) or is_matrix(cell_type)) and cell_type.dtype != "bool"
        is_countable &= not column.field.target
        is_named = is_named_like_id(column.key)
        if column.field.target or not is_named or cell_type.shape or cell_type.is_time:
            self.hashes = None
        done = 0
        for run in growing_runs(data):
            may_number = is_countable and (self.counters or not self.rows)
            if not may_number and self.hashes is None:
                break
            part = _Candidates(row_count(run), hashes=None)
            if may_number and len((numbers := grids(data, run, rows))[0]) == part.rows:
                part.counters = self._counters(*numbers)
            if self.hashes is not None and (
                not cell_type.is_float or _are_whole(data.chunk(run).values)
            ):
                part.hashes = [cell_hashes(data, run)]
            self.merge(part)
            done += part.rows
        self.merge(_Candidates(data.length - done, hashes=None))

    def merge(self, later: "_Candidates", first_row: int = 0) -> None:
        if not later.rows:
            return
        earlier, self.counters = self.counters, {}
        for column, counter in later.counters.items():
            if not self.rows:
                shift = None if counter.shift is None else counter.shift - first_row
                self.counters[column] = replace(counter, shift=shift)
            elif column in earlier:
                self.counters[column] = earlier[column].joined(counter, first_row)
        self.rows += later.rows
        if self.hashes is None or later.hashes is None or self.rows > _MAX_REMEMBERED_ROWS:
            if self.hashes is not None and (later.is_cut or later.hashes is not None):
                self.is_cut = later.is_cut or _are_distinct([*self.hashes, *(later.hashes or ())])
            self.hashes = None
        else:
            self.hashes = [*self.hashes, *later.hashes] if _are_distinct(later.hashes) else None

    def ids(self, key: str, is_wide: bool) -> Iterator[Finding]:
        if self.rows < _MIN_ROWS:
            return
        columns = [n for n, counter in self.counters.items() if counter.is_row_number(self.rows)]
        if columns:
            counter, column = self.counters[columns[0]], columns[0] if is_wide else None
            message = f"{place(key, column)} numbers the rows, from {counter.low} to {counter.high}"
        elif self.hashes and _are_distinct(self.hashes):
            message = f"{place(key, None)} looks like an id: it is different in every row"
        else:
            return
        yield finding(
            ID_COLUMN,
            message,
            "drop it from x: a model can only memorise it, or learn the order of the rows",
            keys=[key],
            count=self.rows,
            locations=[Location(key, column) for column in columns] if is_wide else [Location(key)],
        )

    def _counters(self, grid: Array, rows: Rows) -> dict[int, _Counter]:
        columns = np.array(list(self.counters) if self.rows else range(grid.shape[1]), int)
        columns = columns[columns < grid.shape[1]]  # lists may be longer in one table than the next
        head = np.sort(grid[:1024, columns], axis=0)
        are_whole = (np.trunc(head) == head).all(axis=0) if grid.dtype.kind == "f" else True
        columns = columns[(head[1:] > head[:-1]).all(axis=0) & are_whole]
        return {
            n: _Counter.of(grid[:, n], rows) for n in columns.tolist() if _are_whole(grid[:, n])
        }


def _are_whole(values: Array) -> bool:
    if values.dtype.kind != "f":
        return True
    return bool(((np.trunc(values) == values) & (np.abs(values) < np.float64(2**53))).all())


def _are_distinct(hashes: list[Array]) -> bool:
    return bool(np.diff(np.sort(np.concatenate(hashes))).all())


class IdColumns(ColumnCheck[_Candidates]):
    accumulator = _Candidates

    def findings(self, context: Context) -> Iterator[Finding]:
        schema = context.schema
        has_several_features = sum(f.is_feature and not f.is_index for f in schema.fields) > 1
        for key, candidates in self.typed_items(schema):
            is_wide = has_columns(key, schema)
            if is_wide or (schema[key].shape in ((), (1,)) and has_several_features):
                yield from candidates.ids(key, is_wide)

    def left_out(self, context: Context) -> Iterator[str]:
        for key, candidates in self.typed_items(context.schema):
            if candidates.is_cut and not any(candidates.ids(key, is_wide=False)):
                yield f"{ID_COLUMN.name} for {place(key, None)}, which has over a million rows"
