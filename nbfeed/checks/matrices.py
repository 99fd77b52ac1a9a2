"""Features that were stacked into one matrix, column by column.

Flat pixels and embeddings are matrices too, so a finding covers all the columns that share a fault.
"""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nbfeed.accumulators.columns import ColumnCheck
from nbfeed.columns import Array, Column, ColumnData, Rows
from nbfeed.columns.data import within
from nbfeed.findings import Finding, Location
from nbfeed.findings.model import message_of
from nbfeed.findings.wording import joined, printable, quote
from nbfeed.kinds import KINDS
from nbfeed.schema.fields import Schema
from nbfeed.schema.types import ColumnType

_MAX_WIDTH = 4096
_MAX_UINT8_WIDTH = 32  # wider ones are pixels
_TOKENS = re.compile(r"(?i)(^|[_/])(ids|tokens?|mask)$")
_MASK_SUFFIXES = "_mask", "_inner_mask"


def is_matrix(column_type: ColumnType) -> bool:
    """Whether the cells are vectors of numbers that may be stacked features."""
    if len(column_type.shape) != 1 or column_type.ragged or column_type.dtype == "null":
        return False
    max_width = _MAX_UINT8_WIDTH if column_type.dtype == "uint8" else _MAX_WIDTH
    return column_type.numpy.kind in "biuf" and 2 <= column_type.width <= max_width


def is_number(column_type: ColumnType) -> bool:
    is_single = column_type.width == 1 and not column_type.ragged and column_type.dtype != "null"
    return is_single and column_type.numpy.kind in "iuf"


def is_sequence(key: str, keys: Container[str]) -> bool:
    """Whether its second axis counts steps, as after `Feed.pad` or a tokeniser."""
    return f"{key}_mask" in keys or _TOKENS.search(key) is not None


def is_mask(key: str, keys: Container[str]) -> bool:
    return any(key.endswith(end) and key.removesuffix(end) in keys for end in _MASK_SUFFIXES)


def has_columns(key: str, schema: Schema) -> bool:
    is_of_steps = is_sequence(key, schema) or any(kind.is_sequence(key, schema) for kind in KINDS)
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
    """A column's name for a message: `'age'`, or `features[:, 3]` in a matrix."""
    return quote(key) if column is None else f"{printable(key[:80])}[:, {column}]"


def places(key: str, columns: Sequence[int]) -> str:
    return joined([place(key, column) for column in columns[:3]], 3, len(columns))


@dataclass
class MatrixAccumulator:
    """Statistics of each matrix column. `stats` has a row for each of `_STATS`."""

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
        key, columns = finding.keys[0], np.flatnonzero(self.stat(finding.code)).tolist()
        if not columns:
            return finding
        message = message_of(finding) + f", in {places(key, columns)}"
        return replace(
            finding, message=message, _locations=tuple(Location(key, n) for n in columns)
        )

    def stat(self, name: str) -> Array:
        """The statistic `name` of each column. It is empty if there were no rows."""
        return np.zeros(0) if self.stats is None else np.asarray(self.stats[_STATS.index(name)])


# All of them merge by their maximum.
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
    """Collects the statistics of matrix columns, for other checks to report on."""

    accumulator = MatrixAccumulator
