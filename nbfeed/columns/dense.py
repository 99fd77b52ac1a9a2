"""Columns that need no conversion: NumPy arrays, chunks and categories."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.columns.chunk import Array, Chunk, Rows, null_chunk, rows_of, string_type
from nbfeed.columns.data import CHUNK_BYTES, ColumnData, Fault, FileFacts, row_count
from nbfeed.columns.libraries import current_view
from nbfeed.columns.scalars import COMPLEX_ADVICE
from nbfeed.schema.encodings import is_number
from nbfeed.schema.types import ColumnType


class DenseData(ColumnData):
    """An array of numbers, bools or times, of any rank. `missing` is a mask of rows."""

    def __init__(
        self, array: Array, missing: Array | None = None, like: ColumnType | None = None
    ) -> None:
        if missing is None and array.dtype.kind in "mM" and array.ndim == 1:
            missing = np.isnat(array)
        self._view = array
        self._missing = missing if missing is not None and missing.any() else None
        self.type = replace(
            like or ColumnType(array.dtype.name),
            shape=array.shape[1:],
            has_missing=self._missing is not None,
        )
        self._dtype = self.type.numpy
        self.length, self.nbytes = len(array), array.nbytes
        if array.dtype.kind == "c" or array.dtype.itemsize > 8:
            advice = COMPLEX_ADVICE if array.dtype.kind == "c" else None
            self.fault = Fault(
                "unsupported-type",
                f"is {array.dtype.name}, which an Example cannot hold",
                advice or "convert it with .astype('float64')",
                self.length,
            )

    @property
    def _array(self) -> Array:
        return current_view(self._view)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_view": self._array}

    def chunk(self, rows: Rows) -> Chunk:
        values = np.ascontiguousarray(rows_of(self._array, rows), self._dtype)
        present = None if self._missing is None else ~self._missing[rows]
        return Chunk(self.type, len(values), values.reshape(-1), present=present)

    def batch(self, rows: Rows) -> Array:
        if self._missing is not None:
            return super().batch(rows)
        return rows_of(self._array, rows).astype(self._dtype, "C", copy=isinstance(rows, slice))

    def as_arrays(self) -> ColumnData:
        if self.fault is None or not is_number(self._dtype):
            return self
        without_fault = copy.copy(self)
        without_fault.fault = None
        return without_fault

    def cell_length(self, row: int) -> int:
        return 0 if self._missing is not None and self._missing[row] else self.type.width


class ChunkData(ColumnData):
    """A column that is stored as one chunk."""

    def __init__(self, whole: Chunk, files: FileFacts | None = None) -> None:
        self._whole, self.files = whole, files
        self.type, self.length, self.nbytes = whole.type, whole.rows, whole.values.nbytes

    def chunk(self, rows: Rows) -> Chunk:
        return self._whole.take(rows).typed(self.type)

    def chunks(self) -> Iterator[tuple[Rows, Chunk]]:
        if self.nbytes > CHUNK_BYTES:
            return super().chunks()
        return iter([(rows := slice(0, self.length), self.chunk(rows))])


class FreshData(ChunkData):
    """A chunk that was just read, and whose memory belongs to no one else."""

    def spare_array(self) -> Array | None:
        values = self._whole.values
        if not isinstance(values, np.ndarray) or self.type.ragged or self.type.has_missing:
            return None
        if self.type.dtype == "null" or not values.flags.carray:
            return None
        return values.reshape(self.length, *(length or 0 for length in self.type.shape))


class NullData(ColumnData):
    """A column in which every cell is missing, so that it has no type."""

    def __init__(self, length: int) -> None:
        self.type, self.length, self.nbytes = ColumnType("null", has_missing=True), length, 0

    def chunk(self, rows: Rows) -> Chunk:
        return null_chunk(self.type, row_count(rows))


class CategoryData(ColumnData):
    """Codes into a column of categories, where a negative code is a missing cell."""

    def __init__(self, codes: Array, categories: ColumnData, ordered: bool) -> None:
        self._codes = codes
        self._categories = categories.chunk(slice(0, categories.length))
        values = self._categories.values
        if categories.type.is_string:
            labels = values.to_pylist()
        else:
            labels = (values.view(np.int64) if categories.type.is_time else values).tolist()
        self.type = replace(
            categories.type,
            has_missing=bool(len(codes) and codes.min() < 0),
            categories=tuple(labels),
            ordered=ordered,
        )
        self.length, self.nbytes = len(codes), codes.nbytes + categories.nbytes
        if categories.type.is_string:
            self.row_bytes = int(self._categories.sizes().max(initial=1))

    def chunk(self, rows: Rows) -> Chunk:
        codes = self._codes[rows]
        present = codes >= 0 if self.type.has_missing else None
        if self._categories.rows:
            values = self._categories.values.take(np.maximum(codes, 0))
        elif self.type.is_string:
            values = pa.nulls(len(codes), string_type(self.type.dtype))
        else:
            values = np.zeros(len(codes), self.type.numpy)
        return Chunk(self.type, len(codes), values, present=present)
