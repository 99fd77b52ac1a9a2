"""Float64 values that have been through float32, as those of an export have.

0.1 then differs from the 0.1 of the original data. Such a column is compared in float32.
"""

from dataclasses import replace

import numpy as np

from nbfeed.columns import Array, Chunk, Column, ColumnData, Rows, Table

_FIRST_VALUES, _SAMPLED_BYTES = 64, 1 << 16


def came_from_float32(values: Array) -> bool:
    """Whether float32 holds all the flat `values`, and some fraction uses its last digits."""
    if values.dtype != np.float64:
        return False
    with np.errstate(all="ignore"):
        for part in (values[:_FIRST_VALUES], values):  # most columns fail at once
            if not np.array_equal(narrow := part.astype(np.float32), part, equal_nan=True):
                return False
        is_fraction = narrow != np.rint(narrow)
    has_last_digits = narrow.view(np.uint32) & 0x1F != 0
    return bool((is_fraction & has_last_digits & np.isfinite(narrow)).any())


def keys_from_float32(table: Table) -> frozenset[str]:
    """The float64 columns whose first rows `came_from_float32`."""

    def first_values(data: ColumnData) -> Array:
        rows = max(_SAMPLED_BYTES * data.length // max(data.nbytes, 1), 1)
        return np.asarray(data.chunk(slice(0, min(rows, data.length))).real_values())

    floats = filter(_is_float64, table.columns)
    return frozenset(c.key for c in floats if came_from_float32(first_values(c.data)))


def rounded_to_float32(table: Table, keys: frozenset[str]) -> Table:
    """The `table`, with the float64 columns among `keys` rounded as an export rounds them."""
    if not keys:
        return table
    return table.with_columns(
        Column(c.field, _Rounded(c.data)) if c.key in keys and _is_float64(c) else c
        for c in table.columns
    )


def _is_float64(column: Column) -> bool:
    return column.data.fault is None and column.type.dtype == "float64"


class _Rounded(ColumnData):
    def __init__(self, data: ColumnData) -> None:
        self._data = data
        self.type, self.length, self.nbytes = data.type, data.length, data.nbytes

    def chunk(self, rows: Rows) -> Chunk:
        chunk = self._data.chunk(rows)
        with np.errstate(over="ignore"):
            return replace(chunk, values=chunk.values.astype(np.float32).astype(np.float64))
