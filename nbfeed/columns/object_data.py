"""Columns that stay in an object array: strings, one array a cell, or values of no one type."""

from operator import attrgetter

import numpy as np
import pyarrow as pa

from nbfeed.columns.chunk import Array, Chunk, Rows, rows_of, starts_of, string_type
from nbfeed.columns.data import ColumnData, Fault
from nbfeed.schema.types import ColumnType


class StringData(ColumnData):
    """Text or bytes in a NumPy array of any rank. An object array is copied."""

    def __init__(self, array: Array, dtype: str, missing: Array | None = None) -> None:
        # A later edit could put anything into an object array, whatever type was found here.
        self._array, self._missing = array.copy() if array.dtype == object else array, missing
        self.type = ColumnType(dtype, array.shape[1:], has_missing=missing is not None)
        self.length = len(array)
        sample = array[:: max(len(array) // 1000, 1)].flat[:1000]
        lengths = [len(cell) for cell in sample if isinstance(cell, (str, bytes))]
        string_bytes = (
            sum(lengths) * array.size // max(len(sample), 1) if array.dtype == object else 0
        )
        self.nbytes = array.nbytes + string_bytes

    def batch(self, rows: Rows) -> Array:
        cells = rows_of(self._array, rows).astype(object, copy=isinstance(rows, slice))
        if self._missing is not None:
            cells[self._missing[rows]] = None
        return cells

    def chunk(self, rows: Rows) -> Chunk:
        cells = self.batch(rows)
        present = None if self._missing is None else ~self._missing[rows]
        values = pa.array(cells.reshape(-1), string_type(self.type.dtype))
        return Chunk(self.type, len(cells), values, present=present)

    def cell_length(self, row: int) -> int:
        return sum(len(cell) for cell in self.batch(slice(row, row + 1)).flat if cell is not None)

    def _measure(self, rows: slice) -> Array:
        cells = self.batch(rows)
        if self._missing is not None:
            cells[self._missing[rows]] = ""
        lengths = np.fromiter(map(len, cells.flat), np.int64, cells.size) + 8
        return np.asarray(lengths.reshape(len(cells), self.type.width).sum(axis=1))


class ArraysData(ColumnData):
    """One NumPy array per cell. They are joined a few rows at a time, since they may be large."""

    def __init__(
        self, cells: Array, column_type: ColumnType, present: Array, shapes: Array | None
    ) -> None:
        self._cells, self._present, self.type, self._shapes = cells, present, column_type, shapes
        self._sizes = np.zeros(len(cells), np.int64)
        self._sizes[present] = np.fromiter(map(attrgetter("size"), cells[present]), np.int64)
        self.length = len(cells)
        self.nbytes = int(self._sizes.sum()) * column_type.numpy.itemsize

    def chunk(self, rows: Rows) -> Chunk:
        sizes, dtype = self._sizes[rows], self.type.numpy
        cells = [np.zeros(0, dtype), *self._cells[rows][sizes > 0].tolist()]
        offsets = starts_of(sizes) if self.type.ragged or self.type.has_missing else None
        present = self._present[rows] if self.type.has_missing else None
        values = np.ravel(np.concatenate(cells, axis=None, dtype=dtype))
        shapes = None if self._shapes is None else self._shapes[rows]
        return Chunk(self.type, len(sizes), values, offsets, present, None, shapes)

    def cell_length(self, row: int) -> int:
        return int(self._sizes[row])

    def _measure(self, rows: slice) -> Array:
        return self._sizes[rows] * self.type.numpy.itemsize


class OpaqueData(ColumnData):
    """Values with no common type. They can be shown and batched as they are, but not stored."""

    def __init__(self, array: Array, fault: Fault) -> None:
        self._array, self.fault = array, fault
        self.type = ColumnType("object", array.shape[1:])
        self.length, self.nbytes = len(array), array.nbytes

    def chunk(self, rows: Rows) -> Chunk:
        cells = self._array[rows]
        return Chunk(self.type, len(cells), cells.astype(object).reshape(-1))
