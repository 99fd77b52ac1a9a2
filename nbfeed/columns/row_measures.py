"""One number or label for each row of any column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.columns import Array, Chunk, ColumnData, Rows
from nbfeed.columns.data import portions, row_count, sample_rows
from nbfeed.columns.files import FileData
from nbfeed.columns.to_frames import scalar_cells
from nbfeed.schema.types import ColumnType

_LONGEST_LABEL = 256


@dataclass(frozen=True)
class Measure:
    """`values` is an Arrow array, null where the cell is missing or not finite.

    `what` is `value` (times as their integers), `label`, or for larger cells their `mean`,
    `length` or `size`.
    """

    what: str
    values: Any
    type: ColumnType
    missing: int

    @property
    def numbers(self) -> Array:
        return np.asarray(self.values.drop_null().to_numpy(zero_copy_only=False))

    def take(self, rows: Array) -> "Measure":
        return replace(self, values=self.values.take(rows))


def spread_rows(data: ColumnData, most_rows: int, most_bytes: int = 256 << 20) -> Rows:
    """All rows or, past a limit, a fixed random sample of them."""
    most = max(min(most_rows, most_bytes * data.length // max(data.nbytes, 1)), 1)
    return slice(0, data.length) if data.length <= most else sample_rows(data.length, most)


def measure(data: ColumnData, rows: Rows, what: str | None = None) -> Measure:
    what = what or _what(data)
    if isinstance(data, FileData):
        sizes = pa.array(data.sizes[rows], mask=~data.present[rows])
        return Measure("size", sizes, data.type, sizes.null_count)
    parts = list(portions([data], rows)) if row_count(rows) else [rows]
    values, missing = [], 0
    for chunk in map(data.chunk, parts):
        values.append(_per_row(chunk, what))
        missing += int(np.count_nonzero(chunk.blank_rows()))
    return Measure(what, pa.concat_arrays(values), data.type, missing)


def has_a_mean(held: ColumnType) -> bool:
    """Whether its cells are arrays of real numbers, all of one shape."""
    is_numeric = held.dtype != "null" and held.numpy.kind in "biuf"
    return is_numeric and bool(held.shape) and not held.ragged and held.width > 0


def _what(data: ColumnData) -> str:
    held = data.type
    if held.shape:
        return "mean" if has_a_mean(held) else "length"
    if held.dtype == "bytes" and np.max(data.row_bytes) > _LONGEST_LABEL:
        return "size"
    is_label = held.is_string or held.categories is not None or held.numpy.kind in "bc"
    return "label" if is_label else "value"


def _per_row(chunk: Chunk, what: str) -> Any:
    missing = chunk.missing
    if what in ("value", "label"):
        if chunk.type.is_float:
            chunk = replace(chunk, present=~missing & np.isfinite(chunk.values))
        return scalar_cells(chunk)
    if what == "size":
        return pa.array(chunk.sizes() - 8, mask=missing)
    if what == "length":
        return pa.array(chunk.lengths() if chunk.type.shape else 1 - missing, mask=missing)
    means = np.full(chunk.rows, np.nan)
    with np.errstate(all="ignore"):
        means[~missing] = chunk.real_values().reshape(-1, chunk.type.width).mean(1, np.float64)
    return pa.array(means, mask=~np.isfinite(means))
