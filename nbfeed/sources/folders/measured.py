"""Columns whose values depend on the images' headers, which are read as rows are asked for."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from nbfeed.columns import Array, Chunk, ColumnData, Rows
from nbfeed.columns.data import FileFacts, positions
from nbfeed.kinds.images.headers import file_headers
from nbfeed.schema.types import ColumnType


class Headers:
    """The files' formats and sizes. One that is no image has no format, and its stated size."""

    def __init__(self, files: FileFacts) -> None:
        assert files.stated_sizes is not None
        self.files, self._sizes = files, files.stated_sizes.copy()
        self._formats = np.full(len(files.paths), "", object)
        self._is_read = np.zeros(len(files.paths), bool)

    def formats(self, rows: Rows) -> Chunk:
        self._read(rows)
        values = pa.array(self._formats[rows], pa.large_string())
        return Chunk(ColumnType("text"), len(values), values)

    def sides(self, axis: int, rows: Rows) -> Chunk:
        """Widths for axis 0, and heights for axis 1."""
        self._read(rows)
        values = self._sizes[rows, axis].copy()
        return Chunk(ColumnType("int64"), len(values), values)

    def fractions(self, pixels: ColumnData, axis: int, rows: Rows) -> Chunk:
        chunk = pixels.chunk(rows)
        sides = np.repeat(self.sides(axis, rows).values, np.diff(chunk.bounds()))
        with np.errstate(over="ignore"):
            values = (chunk.values / np.where(sides, sides, np.nan)).astype(np.float32)
        return Chunk(ColumnType("float32", (None,)), chunk.rows, values, chunk.offsets)

    def _read(self, rows: Rows) -> None:
        unread = positions(rows)[~self._is_read[rows]]
        for row, header in zip(
            unread.tolist(), file_headers(self.files.paths[unread]), strict=True
        ):
            if header:
                self._sizes[row], self._formats[row] = (header.width, header.height), header.format
            self._is_read[row] = True


class MeasuredData(ColumnData):
    """A column whose chunks come from `make`. It is sized as `like` is, so as to read no file."""

    def __init__(self, files: FileFacts, make: Callable[[Rows], Chunk], like: ColumnData) -> None:
        self.files, self._make, self._like = files, make, like
        self.type, self.length, self.nbytes = make(slice(0, 0)).type, like.length, like.nbytes

    def chunk(self, rows: Rows) -> Chunk:
        return self._make(rows)

    def _measure(self, rows: slice) -> Array:
        return self._like.chunk(rows).sizes()
