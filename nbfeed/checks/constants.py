"""Columns that hold one value in every row."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nbfeed.accumulators.check import Context
from nbfeed.accumulators.columns import ColumnCheck
from nbfeed.accumulators.rows import growing_runs
from nbfeed.checks.matrices import Matrices, MatrixAccumulator, has_columns, is_mask, places
from nbfeed.columns import Column, ColumnData, Rows
from nbfeed.findings import Finding, Location, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.codes import Remedy
from nbfeed.findings.wording import quote
from nbfeed.schema.fields import Field
from nbfeed.stats.hashes import cell_hashes

CONSTANT_COLUMN = define(
    "constant-column",
    "info",
    "A column has the same value in every row.",
    example=('check(rows | {"year": [2024] * 400})', "check(rows)"),
    remedies=(Remedy.DROP_COLUMNS,),
)

_MAX_INTEGER_WIDTH = 16  # wider matrices may be tokens, which begin and end alike


@dataclass
class _Constant:
    """Whether a column varies. `shown` is the first cell's text, or None if it is missing."""

    rows: int = 0
    varies: bool = False
    first: int = 0
    shown: str | None = None

    def update(self, column: Column, rows: Rows) -> None:
        data = column.data
        if self.varies or not data.length:
            return
        first = cell_hashes(data, slice(0, 1))[0]
        varies = any((cell_hashes(data, run) != first).any() for run in growing_runs(data))
        self.merge(_Constant(data.length, varies, int(first), None if varies else _shown(data)))

    def merge(self, later: "_Constant", first_row: int = 0) -> None:
        if not self.rows:
            self.first, self.shown = later.first, later.shown
        self.varies |= later.varies or (later.rows > 0 and later.first != self.first)
        self.rows += later.rows


def _shown(data: ColumnData) -> str | None:
    first = data.batch(slice(0, 1))[0]
    if first is None or (not data.type.shape and first != first):
        return None  # all missing, which `missing-values` reports
    is_content = isinstance(first, bytes) and not first.isascii()  # such as an image's
    return "the same" if data.type.shape or is_content else quote(first)


class ConstantColumns(ColumnCheck[_Constant]):
    accumulator = _Constant

    def findings(self, context: Context) -> Iterator[Finding]:
        for key, column in self.typed_items(context.schema):
            is_constant = column.rows > 1 and not column.varies and column.shown is not None
            if is_constant and not is_mask(key, context.schema):
                yield finding(
                    CONSTANT_COLUMN,
                    f"{quote(key)} is {column.shown} in every row",
                    "a model learns nothing from it, so you can drop it",
                    keys=[key],
                    count=column.rows,
                )
        for key, matrix in context.check(Matrices).typed_items(context.schema):
            if has_columns(key, context.schema) and 1 < matrix.rows == context.rows:
                yield from _matrix_findings(context.schema[key], matrix)


def _matrix_findings(field: Field, matrix: MatrixAccumulator) -> Iterator[Finding]:
    if field.target or (not field.type.is_float and field.type.width > _MAX_INTEGER_WIDTH):
        return
    high = matrix.stat("high")
    is_finite = matrix.stat("missing-values") + matrix.stat("non-finite") == 0
    columns = np.flatnonzero((high == -matrix.stat("negated low")) & is_finite).tolist()
    if 0 < len(columns) < field.type.width:  # all of them make the whole column constant
        value = field.type.numpy.type(high[columns[0]])
        problem = f"is {quote(value)}" if len(columns) == 1 else "each have one value"
        yield finding(
            CONSTANT_COLUMN,
            f"{places(field.name, columns)} {problem} in every row",
            "a model learns nothing from such a column, so you can drop it with np.delete",
            keys=[field.name],
            count=matrix.rows,
            locations=[Location(field.name, column) for column in columns],
        )
