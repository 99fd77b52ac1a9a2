"""Features that were stacked into one matrix, column by column.

Flat pixels and embeddings are matrices too, so a finding covers all the columns that share a fault.
"""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbfeed.accumulators.check import ColumnCheck, Context
from nbfeed.columns import Array, Column, ColumnData, Rows
from nbfeed.columns.data import within
from nbfeed.findings import Finding, Mark, finding
from nbfeed.findings.model import message_of
from nbfeed.findings.wording import joined, printable, quote
from nbfeed.kinds.tokens.keys import is_token_key
from nbfeed.schema.fields import Field, Schema
from nbfeed.schema.types import ColumnType

VISIBLE_SHARE_OF_RANGE = 1e-4

_WIDEST = 4096
_WIDEST_OF_BYTES = 32  # wider ones are pixels
_WIDEST_OF_COUNTS = 16  # wider ones may be tokens, which begin and end alike
_TOKENS = re.compile(r"(?i)(^|[_/])(ids|tokens?|mask)$")
_MASK_ENDINGS = "_mask", "_inner_mask"


def is_matrix(held: ColumnType) -> bool:
    if len(held.shape) != 1 or held.ragged or held.dtype == "null" or held.numpy.kind not in "biuf":
        return False
    return 2 <= held.width <= (_WIDEST_OF_BYTES if held.dtype == "uint8" else _WIDEST)


def is_number(held: ColumnType) -> bool:
    is_single = held.width == 1 and not held.ragged and held.dtype != "null"
    return is_single and held.numpy.kind in "iuf"


def is_sequence(key: str, keys: Container[str]) -> bool:
    """Whether its second axis counts steps, as after `Feed.pad` or a tokeniser."""
    return f"{key}_mask" in keys or _TOKENS.search(key) is not None


def is_mask(key: str, keys: Container[str]) -> bool:
    return any(key.endswith(end) and key.removesuffix(end) in keys for end in _MASK_ENDINGS)


def has_columns(key: str, schema: Schema) -> bool:
    is_of_steps = is_sequence(key, schema) or is_token_key(key, schema)
    return key in schema and is_matrix(schema[key].type) and not is_of_steps


def is_judged_as_numbers(key: str, schema: Schema) -> bool:
    return key in schema and (is_number(schema[key].type) or has_columns(key, schema))


def grids(data: ColumnData, part: Rows, rows: Rows) -> tuple[Array, Rows]:
    """The cells that `part` has, as a matrix, and their positions among `rows`."""
    chunk, rows = data.chunk(part), within(rows, part)
    if chunk.present is not None:
        rows = within(rows, np.flatnonzero(chunk.present))
    return chunk.real_values().reshape(-1, data.type.width), rows


def reduced(operation: np.ufunc, grid: Array) -> Array:
    """`operation.reduce` down each column, which NumPy does slowly for short rows."""
    rows, width = grid.shape
    fold = 512 // width
    if width > 1 and fold > 1 and rows > 4 * fold and grid.flags.c_contiguous:
        whole = rows - rows % fold
        folded = operation.reduce(grid[:whole].reshape(-1, fold * width)).reshape(fold, width)
        grid = np.concatenate([folded, grid[whole:]])
    return np.asarray(operation.reduce(grid))


def place(key: str, column: int | None) -> str:
    """`'age'`, or `features[:, 3]`."""
    return quote(key) if column is None else f"{printable(key[:80])}[:, {column}]"


def places(key: str, columns: Sequence[int]) -> str:
    return joined([place(key, column) for column in columns[:3]], 3, len(columns))


@dataclass
class MatrixAccumulator:
    """`stats` has a row for each of `_STATS`, and all of them merge by their maximum."""

    rows: int = 0
    stats: Array | None = None

    def update(self, column: Column, rows: Rows) -> None:
        if not is_matrix(column.type):
            return
        for _, chunk in column.data.chunks():
            if len(grid := chunk.real_values().reshape(-1, column.type.width)):
                self.merge(MatrixAccumulator(len(grid), _stats(grid)))

    def merge(self, later: "MatrixAccumulator", first_row: int = 0) -> None:
        self.rows += later.rows
        if self.stats is None:
            self.stats = later.stats
        elif later.stats is not None and later.stats.shape == self.stats.shape:
            self.stats = np.fmax(self.stats, later.stats)

    def located(self, finding: Finding) -> Finding:
        """A finding on the whole matrix, of a code in `_STATS`, with the columns at fault."""
        key, columns = finding.keys[0], np.flatnonzero(self._stat(finding.code)).tolist()
        if not columns:
            return finding
        message = message_of(finding) + f", in {places(key, columns)}"
        return replace(finding, message=message, _marks=tuple(Mark(key, n) for n in columns))

    def constant_findings(self, field: Field, rows: int) -> Iterator[Finding]:
        key, held = field.name, field.type
        may_be_tokens = not held.is_float and held.width > _WIDEST_OF_COUNTS
        if field.target or may_be_tokens or not 1 < self.rows == rows:
            return
        high = self._stat("high")
        is_odd = self._stat("missing-values") + self._stat("non-finite") > 0
        columns = np.flatnonzero((high == -self._stat("negated low")) & ~is_odd).tolist()
        if not 0 < len(columns) < held.width:  # all of them make the whole column constant
            return
        value: Any = held.numpy.type(high[columns[0]])
        told = f"is {quote(value)}" if len(columns) == 1 else "each have one value"
        yield finding(
            "constant-column",
            f"{places(key, columns)} {told} in every row",
            "a model learns nothing from such a column, so you can drop it with np.delete",
            keys=[key],
            count=rows,
            marks=[Mark(key, column) for column in columns],
        )

    def rounding_findings(self, key: str) -> Iterator[Finding]:
        """The range of the whole matrix can hide what float32 does to a narrow column."""
        high, low, error = self._stat("high"), -self._stat("negated low"), self._stat("error")
        with np.errstate(all="ignore"):
            spread = high - low
            is_spread = spread > np.maximum(np.abs(low), np.abs(high)) * 1e-14
            columns = np.flatnonzero(is_spread & (error > spread * VISIBLE_SHARE_OF_RANGE)).tolist()
        if columns and self.rows > 2:  # among many columns, two rows are often close by chance
            first = columns[0]
            yield finding(
                "lossy-float",
                f"float32 blurs {places(key, columns)}: {place(key, first)} moves by up to "
                f"{error[first]:.3g}, in a range of only {spread[first]:.3g}",
                "a model gets float32, so subtract each column's mean",
                keys=[key],
                count=len(columns),
                marks=[Mark(key, column) for column in columns],
            )

    def _stat(self, name: str) -> Array:
        return np.zeros(0) if self.stats is None else np.asarray(self.stats[_STATS.index(name)])


_STATS = ("high", "negated low", "error", "missing-values", "non-finite", "lossy-float")


def _stats(grid: Array) -> Array:
    stats = np.zeros((len(_STATS), grid.shape[1]))
    high, negated_low, error, has_nan, has_infinity, loses_whole = stats
    high[:], negated_low[:] = reduced(np.maximum, grid), reduced(np.minimum, grid)
    if not np.isfinite(stats[:2]).all():
        has_nan[:], has_infinity[:] = np.isnan(high), reduced(np.logical_or, np.isinf(grid))
        grid = np.where(np.isfinite(grid), grid, np.nan)
        high[:], negated_low[:] = reduced(np.fmax, grid), reduced(np.fmin, grid)
    negated_low *= -1
    if grid.dtype == np.float64:
        with np.errstate(all="ignore"):
            errors = np.abs(grid.astype(np.float32) - grid)
        error[:] = reduced(np.fmax, errors)
        if (error >= 1).any():
            loses_whole[:] = reduced(np.logical_or, (errors > 0) & (np.trunc(grid) == grid))
    return stats


class Matrices(ColumnCheck[MatrixAccumulator]):
    accumulator = MatrixAccumulator

    def findings(self, context: Context) -> Iterator[Finding]:
        for key, matrix in self.typed_items(context.schema):
            if has_columns(key, context.schema):
                yield from matrix.constant_findings(context.schema[key], context.rows)
