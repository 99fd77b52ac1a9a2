"""A column of file contents, read only when its rows are asked for."""

import os
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import Array, Chunk, Rows
from nbfeed.columns.data import ColumnData, Fault, positions
from nbfeed.columns.types import ColumnType
from nbfeed.findings import SHOWN_ROWS, DataError, finding
from nbfeed.findings.wording import counted, quote, quote_path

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


def files(paths: Iterable[str | os.PathLike[str] | None]) -> Files:
    """A column that holds the bytes of each file, read only when needed. None is missing.

    >>> x = {"image": nbfeed.files(sorted(Path("photos").glob("*.jpg")))}  # doctest: +SKIP
    """
    if isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable):
        raise TypeError(
            f"files takes one path for each row, but got {quote(paths)}. "
            "For a folder, pass sorted(Path(folder).glob('*.jpg'))."
        )
    listed = [_absolute(path, row) for row, path in enumerate(paths)]
    index = paths.index if isinstance(paths, pd.Series) else None
    return Files(object_array(listed, len(listed)), index)


def _absolute(path: Any, row: int) -> str | None:
    if isinstance(path, str | bytes | os.PathLike):
        return os.path.join(os.getcwd(), os.path.expanduser(os.fsdecode(path)))
    if pd.isna(path) is True:
        return None
    raise TypeError(
        f"files takes paths, but row {row} is {quote(path)}. Pass text or Path objects."
    )


class FileData(ColumnData):
    def __init__(self, column: Files, key: str) -> None:
        self.paths, self._key = column.paths, key
        self.present = ~pd.isna(column.paths)
        self.type = ColumnType("bytes", has_missing=not self.present.all())
        self.length = len(column)
        self.sizes = np.zeros(self.length, np.int64)
        unreadable: dict[int, str] = {}
        for row in np.flatnonzero(self.present).tolist():
            try:
                self.sizes[row] = _readable_size(self.paths[row])
            except (OSError, ValueError) as error:
                unreadable[row] = _reason(error)
        self.nbytes = int(self.sizes.sum())
        if unreadable:
            row, reason = next(iter(unreadable.items()))
            problem = f"names a file that cannot be read, {quote_path(self.paths[row])} ({reason})"
            first = tuple(unreadable)[:SHOWN_ROWS]
            self.fault = Fault("missing-file", problem, _HELP, len(unreadable), first)

    def chunk(self, rows: Rows) -> Chunk:
        contents = pa.array([self._read(row) for row in positions(rows)], pa.large_binary())
        present = self.present[rows] if self.type.has_missing else None
        return Chunk(self.type, len(contents), contents, present=present)

    def without_contents(self) -> Chunk:
        """All rows with their contents left out, for a caller that only counts missing cells."""
        return Chunk(self.type, self.length, pa.nulls(self.length), present=self.present)

    def batcher(self) -> Callable[[Array], Array]:
        return self.batch

    def _measure(self, rows: slice) -> Array:
        return self.sizes[rows]

    def _read(self, row: int) -> bytes | None:
        if (path := self.paths[row]) is None:
            return None
        try:
            _readable_size(path)
            with open(path, "rb") as file:
                return file.read()
        except (OSError, ValueError) as error:
            message = f"{quote(self._key)} cannot read {quote_path(path)} ({_reason(error)})"
            found = finding(
                "missing-file",
                f"{message}, in row {row}",
                _HELP,
                keys=[self._key],
                count=1,
                rows=[row],
            )
            raise DataError([found]) from None


def _readable_size(path: str) -> int:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError("not a regular file")
    if not os.access(path, os.R_OK):
        raise OSError("permission denied")
    return status.st_size


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).lower()
