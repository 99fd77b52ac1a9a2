"""Columns whose cells each hold a file's bytes or name the file, as Hugging Face stores media."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import Array, Chunk, Rows, null_where, starts_of
from nbfeed.columns.data import ColumnData
from nbfeed.columns.files import FileData, files
from nbfeed.columns.from_arrow import from_arrow, is_list
from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import printable, quote, quote_path
from nbfeed.storage.cells import cells_of, read_named, readable_size
from nbfeed.storage.remote.urls import without_secrets

ReadUrl = Callable[[str], bytes]

_GUESSED_FILE_BYTES = 1 << 18


def media_paths(column: Any) -> list[str | None]:
    """For each `{bytes, path}` struct in a column or its lists, the path if it has no bytes."""
    contents, paths = _contents_and_paths(column)
    return list(null_where(contents.is_valid(), paths).to_pylist())


def from_media(column: Any, key: str, read_url: ReadUrl | None) -> ColumnData:
    """A column of bytes from `{bytes, path}` structs, or lists of them. Files are read lazily."""
    paths, (contents, _) = media_paths(column), _contents_and_paths(column)
    is_flat = not is_list(column.type)
    if is_flat and not any(paths):
        return from_arrow(contents)
    if is_flat and contents.null_count == len(contents) and not any(map(is_url, paths)):
        return FileData.of(files(paths), key)
    is_missing = contents.is_null().to_numpy() & np.array([not path for path in paths], bool)
    numbers = from_arrow(_numbered(column, pa.array(np.arange(len(paths)), mask=is_missing)))
    if numbers.fault is not None:
        return numbers
    return MediaData(key, numbers, from_arrow(contents), paths, read_url)


def is_url(path: str | None) -> bool:
    """Whether a cell's path is not that of a local file."""
    return path is not None and "://" in path


class MediaData(ColumnData):
    """Files that are partly embedded and partly named, or that come in lists.

    `numbers` has the column's shape, and holds each file's index in `contents` and `paths`.
    """

    def __init__(
        self,
        key: str,
        numbers: ColumnData,
        contents: ColumnData,
        paths: list[str | None],
        read_url: ReadUrl | None,
    ) -> None:
        self._key, self._numbers, self._contents, self._read_url = key, numbers, contents, read_url
        absolute = (path if not path or is_url(path) else cells_of([path])[0] for path in paths)
        self._paths = object_array(absolute, len(paths))
        embedded = np.broadcast_to(contents.row_bytes, len(paths))
        self._sizes = embedded + np.fromiter(map(_size, self._paths), np.int64, len(paths))
        self.type = replace(numbers.type, dtype="bytes", container=None, dtype_is_placeholder=False)
        self.length, self.nbytes = numbers.length, int(self._sizes.sum())

    def chunk(self, rows: Rows) -> Chunk:
        numbers = self._numbers.chunk(rows)
        is_real = _is_real(numbers)
        indices = numbers.values[is_real].astype(np.int64)
        embedded = self._contents.batch(indices)
        cells = np.full(len(is_real), None, object)
        cells[is_real] = object_array(map(self._read, embedded, self._paths[indices]), len(indices))
        return replace(numbers, type=self.type, values=pa.array(cells, pa.large_binary()))

    def cell_length(self, row: int) -> int:
        return 0  # a lower bound that reads no file

    def _measure(self, rows: slice) -> Array:
        numbers = self._numbers.chunk(rows)
        sizes = self._sizes[numbers.values.astype(np.int64)] * _is_real(numbers)
        return np.diff(starts_of(sizes)[numbers.bounds()])

    def _read(self, content: bytes | None, path: str) -> bytes:
        if content is not None:
            return content
        try:
            return self._read_url(path) if self._read_url and is_url(path) else read_named(path)
        except (OSError, ValueError) as error:
            reason = printable(getattr(error, "strerror", None) or type(error).__name__)
            name = quote_path(without_secrets(path))
            message = f"{quote(self._key)} cannot read {name} ({reason})"
            advice = "correct the path, or drop its row"
            raise DataError([finding("missing-file", message, advice, keys=[self._key])]) from None


def _is_real(numbers: Chunk) -> Array:
    """Which elements are files, and not placeholders under a missing cell."""
    if numbers.offsets is None:
        return np.repeat(~numbers.missing, numbers.type.width)
    return np.ones(len(numbers.values), bool)


def _size(path: str | None) -> int:
    if is_url(path):
        return _GUESSED_FILE_BYTES
    with suppress(OSError, ValueError):  # reading the file reports it
        return readable_size(path) if path else 0
    return 0


def _contents_and_paths(column: Any) -> tuple[Any, Any]:
    while is_list(column.type):
        column = pc.list_flatten(column)
    contents, paths = (pc.struct_field(column, name) for name in ("bytes", "path"))
    return contents.cast(pa.large_binary()), paths.cast(pa.large_string())


def _numbered(column: Any, numbers: Any) -> Any:
    """The column's lists, with `numbers` in place of their innermost elements."""
    if not is_list(column.type):
        return numbers
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    inner = _numbered(pc.list_flatten(column), numbers)
    mask = pa.array(column.is_null().to_numpy())
    return pa.LargeListArray.from_arrays(starts_of(lengths), inner, mask=mask)
