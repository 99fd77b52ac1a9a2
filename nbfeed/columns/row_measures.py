"""One number or label for each row of any column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.columns import Array, Chunk, ColumnData, Rows
from nbfeed.columns.data import row_count, sample_rows, sized_slices
from nbfeed.columns.files import FileData
from nbfeed.columns.to_frames import scalar_cells
from nbfeed.schema.types import ColumnType

_MAX_LABEL_BYTES = 256


@dataclass(frozen=True)
class Measure:
    """One value per row, as the Arrow array `values`, with null for missing and non-finite cells.

    `what` is `value` (times as their integers), `label`, or for larger cells their `mean`, `length`
    or `size`. `type` is the column's type, and `missing` counts its missing cells.
    """

    what: str
    values: Any
    type: ColumnType
    missing: int

    @property
    def numbers(self) -> Array:
        """The values that are not null, as a NumPy array."""
        return np.asarray(self.values.drop_null().to_numpy(zero_copy_only=False))

    def take(self, rows: Array) -> "Measure":
        """The measure of only these `rows`."""
        return replace(self, values=self.values.take(rows))


def all_or_sampled_rows(data: ColumnData, max_rows: int, max_bytes: int = 256 << 20) -> Rows:
    """All rows of `data`, or a fixed random sample if it is over `max_rows` or `max_bytes`."""
    limit = max(min(max_rows, max_bytes * data.length // max(data.nbytes, 1)), 1)
    return slice(0, data.length) if data.length <= limit else sample_rows(data.length, limit)


def measure(data: ColumnData, rows: Rows, what: str | None = None) -> Measure:
    """Measure the `rows` of `data`. By default, `what` is measured depends on its type."""
    what = what or _default_measure(data)
    if isinstance(data, FileData):
        sizes = pa.array(data.sizes[rows], mask=~data.present[rows])
        return Measure("size", sizes, data.type, sizes.null_count)
    parts = list(sized_slices([data], rows)) if row_count(rows) else [rows]
    values, missing = [], 0
    for chunk in map(data.chunk, parts):
        values.append(_measure_chunk(chunk, what))
        missing += int(np.count_nonzero(chunk.blank_rows()))
    return Measure(what, pa.concat_arrays(values), data.type, missing)


def has_a_mean(column_type: ColumnType) -> bool:
    """Whether cells of `column_type` are arrays of real numbers, all of one shape."""
    is_numeric = column_type.dtype != "null" and column_type.numpy.kind in "biuf"
    has_one_shape = bool(column_type.shape) and not column_type.ragged
    return is_numeric and has_one_shape and column_type.width > 0


def _default_measure(data: ColumnData) -> str:
    column_type = data.type
    if column_type.shape:
        return "mean" if has_a_mean(column_type) else "length"
    if column_type.dtype == "bytes" and np.max(data.row_bytes) > _MAX_LABEL_BYTES:
        return "size"
    is_categorical = column_type.categories is not None
    is_label = is_categorical or column_type.is_string or column_type.numpy.kind in "bc"
    return "label" if is_label else "value"


def _measure_chunk(chunk: Chunk, what: str) -> Any:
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
