"""The float64 columns that float32 would change by more than plain rounding.

An export stores these exactly, and an adapter refuses them. The rule is that of `check`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from nbfeed.accumulators.check import Check, Context
from nbfeed.checks.matrices import MatrixAccumulator, has_columns, is_matrix, reduced
from nbfeed.checks.values import (
    LARGEST_EXACT_INTEGER,
    VISIBLE_SHARE_OF_RANGE,
    ValueAccumulator,
    Values,
    loss_finding,
    matrix_losses,
)
from nbfeed.columns import Array, Column, Table
from nbfeed.findings import Finding

_RELATIVE_ERROR = 2.0**-24
_UNDERFLOW_ERROR = 2.0**-150  # half of float32's least step


@dataclass
class ValueRange:
    """The least and greatest value in each column of a matrix, to rule out a loss quickly."""

    low: Array | None = None
    high: Array | None = None

    def update(self, grid: Array) -> None:
        if not grid.size:
            return
        low, high = reduced(np.fmin, grid), reduced(np.fmax, grid)
        if np.isinf(low).any() or np.isinf(high).any():
            self.update(np.where(np.isinf(grid), np.nan, grid))
        elif self.low is None or self.high is None:
            self.low, self.high = low, high
        elif len(low) == len(self.low):
            self.low, self.high = np.fmin(self.low, low), np.fmax(self.high, high)
        else:  # the width varies, so there are no columns
            self.low = np.fmin.reduce(np.append(self.low, low), keepdims=True)
            self.high = np.fmax.reduce(np.append(self.high, high), keepdims=True)

    @property
    def varies(self) -> bool:
        return self.low is not None and bool(np.any(self.high != self.low))

    @property
    def may_be_lossy(self) -> bool:
        if self.low is None or self.high is None:
            return False
        with np.errstate(over="ignore"):
            size, spread = np.maximum(np.abs(self.low), np.abs(self.high)), self.high - self.low
        error = np.maximum(size.astype(np.float64) * _RELATIVE_ERROR, _UNDERFLOW_ERROR)
        is_narrow = (spread > 0) & (error > spread * VISIBLE_SHARE_OF_RANGE)
        return bool((is_narrow | (size > LARGEST_EXACT_INTEGER)).any())


class NarrowColumns(Check):
    """The columns of float64 matrices, whose loss the range of a whole matrix can hide."""

    def __init__(self) -> None:
        self._matrices: dict[str, MatrixAccumulator] = defaultdict(MatrixAccumulator)

    def update(self, table: Table) -> None:
        for column in table.columns:
            is_rounded = column.type.dtype == "float64" and not column.field.is_exact
            if is_rounded and has_columns(column.key, table.schema):
                self._matrices[column.key].update(column, table.positions)

    def merge(self, later: "NarrowColumns", first_row: int = 0) -> None:
        for key, matrix in later._matrices.items():
            self._matrices[key].merge(matrix)

    def losses(self, values: Iterable[tuple[str, ValueAccumulator]]) -> Iterator[Finding]:
        """At most one warning for each key in `values`: for all of it, or for matrix columns."""
        for key, column in values:
            if column.has_errors:
                continue
            if (loss := loss_finding(key, column)) is not None:
                yield loss
            elif key in self._matrices:
                yield from matrix_losses(key, self._matrices[key])


def export_losses(context: Context) -> list[Finding]:
    """A `lossy-float` warning for each lossy column that an export's checks have seen."""
    return list(context.check(NarrowColumns).losses(context.check(Values).items()))


def value_ranges(tables: Iterable[Table]) -> dict[str, ValueRange]:
    """The range of each float64 or decimal column. It stops if the first table has none."""
    ranges: dict[str, ValueRange] = defaultdict(ValueRange)
    for table in tables:
        for column in _wide_floats(table):
            width = column.type.width if is_matrix(column.type) else 1
            for _, chunk in column.data.chunks():
                ranges[column.key].update(chunk.real_values().reshape(-1, width))
        if not ranges and all(column.type.dtype != "null" for column in table.columns):
            break
    return ranges


def lossy_columns(
    scan: Callable[[], Iterable[Table]], ranges: dict[str, ValueRange] | None = None
) -> list[Finding]:
    """A `lossy-float` warning for each lossy column. It scans again if a range may be lossy."""
    ranges = value_ranges(scan()) if ranges is None else ranges
    values = {key: ValueAccumulator() for key, extent in ranges.items() if extent.may_be_lossy}
    narrow = NarrowColumns()
    for table in scan() if values else ():
        suspects = [column for column in _wide_floats(table) if column.key in values]
        for column in suspects:
            values[column.key].update(column, table.positions)
        kept = [*suspects, *(c for c in table.columns if c.key.endswith("_mask"))]
        narrow.update(table.with_columns(kept))
    return list(narrow.losses(values.items()))


def _wide_floats(table: Table) -> list[Column]:
    """The table's float64 and decimal columns, as they would be with no encoding."""
    return [
        column.changed(encoding=None) if column.field.encoding else column
        for column in table.storable().columns
        if column.type.dtype in ("float64", "decimal") and column.data.fault is None
    ]
