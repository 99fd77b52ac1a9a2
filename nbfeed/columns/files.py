"""A column of file contents, read only when its rows are asked for."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import Array, Chunk, Rows
from nbfeed.columns.data import ColumnData, Fault, FileFacts, positions, within
from nbfeed.findings import SHOWN_ROWS, DataError, finding
from nbfeed.findings.text import Text
from nbfeed.findings.wording import at_row, counted, quote, quote_path
from nbfeed.schema.types import ColumnType
from nbfeed.storage.cells import cells_of, map_file_names, read_named, readable_size
from nbfeed.storage.remote.listings import cached_listings
from nbfeed.storage.remote.stores import StoreError
from nbfeed.storage.remote.urls import without_secrets
from nbfeed.storage.user_paths import is_path

_HELP = "correct the paths, or drop these rows; relative paths start from the working folder"


@dataclass(frozen=True, eq=False, repr=False)
class Files:
    """What `files` returns: paths that stand for their files' bytes."""

    paths: Array
    index: Any = None

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"nbfeed.files({counted(len(self), 'path')})"


def files(paths: Iterable[str | os.PathLike[str] | None], *, filesystem: Any = None) -> Files:
    """Make a column that holds the bytes of each file, read only when needed.

    Parameters
    ----------
    paths : iterable of str, Path, URL or None
        One path for each row. None is a missing value. Relative paths start from the working
        folder as it is now.
    filesystem : pyarrow or fsspec file system, optional
        The file system of the paths. It is not needed for URLs.

    Returns
    -------
    Files
        A column to put in a dict, as `x`.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("a.txt").write_bytes(b"hello")
    >>> nbfeed.Feed({"text": nbfeed.files(["a.txt"])}).batch(0)
    {'text': array([b'hello'], dtype=object)}
    """
    if isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable):
        shown = without_secrets(paths) if isinstance(paths, str) else paths
        raise TypeError(
            f"files takes one path for each row, but got {quote(shown)}. "
            "For a folder, pass sorted(Path(folder).glob('*.jpg'))."
        )
    checked = [_checked(path, row) for row, path in enumerate(paths)]
    cells = iter(cells_of((path for path in checked if path is not None), filesystem))
    names = [None if path is None else next(cells) for path in checked]
    index = paths.index if isinstance(paths, pd.Series) else None
    return Files(object_array(names, len(names)), index)


def _checked(path: Any, row: int) -> Any:
    if isinstance(path, bytes) or is_path(path):
        return path
    if pd.isna(path) is True:
        return None
    raise TypeError(
        f"files takes paths, but row {row} is {quote(path)}. Pass text or Path objects."
    )


class FileData(ColumnData):
    """A column of file contents.

    `problems` says why each file cannot be read, if it cannot, and `rows` where each path is in the
    input.
    """

    files: FileFacts

    def __init__(
        self,
        key: str,
        files: FileFacts,
        sizes: Array,
        problems: Array,
        rows: Rows,
        has_missing: bool,
    ) -> None:
        paths, self.files = files.paths, files
        self.sizes, self.present = sizes, ~pd.isna(paths)
        self._key, self._problems, self._rows = key, problems, rows
        self.type = ColumnType("bytes", has_missing=has_missing)
        self.length, self.nbytes = len(paths), int(sizes.sum())
        if len(unreadable := np.flatnonzero(problems)):
            path, reason = paths[unreadable[0]], problems[unreadable[0]]
            problem = f"names a file that cannot be read, {quote_path(path)} ({reason})"
            first = tuple(unreadable[:SHOWN_ROWS].tolist())
            self.fault = Fault("missing-file", problem, _HELP, len(unreadable), first, unreadable)

    @classmethod
    @cached_listings()
    def of(cls, column: Files, key: str, stated_sizes: Array | None = None) -> "FileData":
        present = ~pd.isna(column.paths)
        sizes, problems = np.zeros(len(column), np.int64), np.full(len(column), None, object)
        for row in np.flatnonzero(present).tolist():
            try:
                sizes[row] = readable_size(column.paths[row])
            except StoreError:
                raise
            except (OSError, ValueError) as error:
                problems[row] = _reason(error)
        files = FileFacts(column.paths, stated_sizes)
        return cls(key, files, sizes, problems, slice(0, len(column)), not present.all())

    def pick(self, rows: Rows) -> "FileData":
        kept = self.files.take(rows), self.sizes[rows], self._problems[rows]
        return FileData(self._key, *kept, within(self._rows, rows), self.type.has_missing)

    @property
    def readable(self) -> Array:
        return np.asarray(self.present & ~self._problems.astype(bool))

    def chunk(self, rows: Rows) -> Chunk:
        contents = pa.array(
            map_file_names(self._read, self.files.paths[rows], positions(rows)), pa.large_binary()
        )
        present = self.present[rows] if self.type.has_missing else None
        return Chunk(self.type, len(contents), contents, present=present)

    def cell_length(self, row: int) -> int:
        return int(self.sizes[row])

    def _measure(self, rows: slice) -> Array:
        return self.sizes[rows]

    def _read(self, path: str | None, row: int) -> bytes | None:
        if path is None:
            return None
        try:
            return read_named(path)
        except StoreError:
            raise
        except (OSError, ValueError) as error:
            message = f"{quote(self._key)} cannot read {quote_path(path)} ({_reason(error)})"
            row = int(positions(within(self._rows, slice(row, row + 1)))[0])
            problem = finding(
                "missing-file",
                Text(f"{message}, in ", at_row(row, in_source=True)),
                _HELP,
                keys=[self._key],
                count=1,
                rows=[row],
            )
            raise DataError([problem]) from None


def _reason(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "no such file or directory"
    return str(getattr(error, "strerror", None) or error).lower()
