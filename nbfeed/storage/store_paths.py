"""A path in an object store, with the `pathlib.Path` methods that nbfeed uses."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import total_ordering
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Literal, NamedTuple, TypeAlias

from nbfeed.findings.wording import quote_path
from nbfeed.storage.remote.listings import listings
from nbfeed.storage.remote.stores import Entry, Store
from nbfeed.storage.remote.transfers import Ranges, Upload

_MIN_READ_BYTES = 1 << 16
_MAGIC = re.compile(r"[*?[]")


class Status(NamedTuple):
    st_size: int


@total_ordering
@dataclass(frozen=True, repr=False)
class StorePath:
    """A path in an object store. `str` gives its URL, without credentials.

    It is no `os.PathLike`, so that nothing can mistake it for a local file.
    """

    store: Store
    key: str

    def __str__(self) -> str:
        return self.store.shown(self.key)

    def __repr__(self) -> str:
        return f"StorePath({str(self)!r})"

    def __lt__(self, other: object) -> bool:
        return str(self) < str(other)

    def __truediv__(self, name: str) -> "StorePath":
        # Not posixpath.join, which would drop the empty name between two slashes of a key.
        return StorePath(self.store, f"{self.key}/{name}" if self.key else name)

    def __rtruediv__(self, folder: Path) -> "StorePath":
        return self  # as for any absolute path

    @property
    def url(self) -> str:
        """The URL that opens this path again, with the same credentials or file system."""
        if self.store.user_filesystem is not None:
            return str(self)
        escaped = re.sub(r"%(?=[0-9a-fA-F]{2})", "%25", self.key)
        return self.store.shown(escaped) + self.store.url.options

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "StorePath":
        return StorePath(self.store, self.key.rpartition("/")[0])

    def with_name(self, name: str) -> "StorePath":
        return self.parent / name

    def absolute(self) -> "StorePath":
        return self

    def resolve(self) -> "StorePath":
        return self

    def exists(self) -> bool:
        return self._entry() is not None

    def is_file(self) -> bool:
        return (entry := self._entry()) is not None and entry.is_file()

    def is_dir(self) -> bool:
        return (entry := self._entry()) is not None and entry.is_dir()

    def stat(self) -> Status:
        if (entry := self._entry()) is None or entry.size is None:
            raise FileNotFoundError(f"{quote_path(self)} does not exist. Check the path.")
        return Status(entry.size)

    def entries(self) -> list[Entry]:
        """The folder's entries. A folder that does not exist is empty."""
        return listings().entries(self.store, self.key)

    def iterdir(self) -> Iterator["StorePath"]:
        return (self / entry.name for entry in self.entries())

    def list_tree(self) -> None:
        listings().list_tree(self.store, self.key)

    def matches(self) -> list["StorePath"]:
        """Expand this path as a glob, by the rules of `glob.glob(recursive=True)`."""
        if not _MAGIC.search(self.key):
            return []
        paths, parts = [StorePath(self.store, "")], self.key.split("/")
        for part in [*parts, "*"] if parts[-1] == "**" else parts:
            paths = [match for folder in paths for match in folder._matching(part)]
        return list(dict.fromkeys(paths))

    def open(self, mode: Literal["rb"]) -> BinaryIO:
        """Open for small reads, one request each. For large ones, use `File.at(path).open()`."""
        raw: Any = Ranges(self.store, self.key, self.stat().st_size)
        return io.BufferedReader(raw, _MIN_READ_BYTES)

    def read_bytes(self) -> bytes:
        return self.store.read_start(self.key)

    def touch(self) -> None:
        Upload(self.store, self.key).close()

    def unlink(self, missing_ok: Literal[True]) -> None:
        self.store.remove(self.key)

    def _entry(self) -> Entry | None:
        return listings().entry(self.store, self.key)

    def _matching(self, part: str) -> Iterator["StorePath"]:
        if not _MAGIC.search(part):
            yield self / part
            return
        if part == "**":
            self.list_tree()
            yield self
        for entry in self.entries():
            if entry.name.startswith(".") and not part.startswith("."):
                continue
            if part == "**":
                yield from (self / entry.name)._matching(part) if entry.is_dir() else ()
            elif fnmatchcase(entry.name, part):
                yield self / entry.name


AnyPath: TypeAlias = Path | StorePath


def in_code(path: AnyPath | str) -> str:
    """The path as it should appear in generated code, without credentials."""
    return path.url if isinstance(path, StorePath) else str(path)


def entries_of(folder: AnyPath) -> list[Entry] | list[os.DirEntry[str]]:
    """The entries of a local or remote folder. A folder that does not exist is empty."""
    if isinstance(folder, StorePath):
        return folder.entries()
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except (OSError, ValueError):
        if folder.is_dir():
            raise
        return []


def is_taken(path: AnyPath) -> bool:
    """Whether anything exists at `path`, including a broken link."""
    return path.exists() if isinstance(path, StorePath) else os.path.lexists(path)


def is_folder(path: AnyPath) -> bool:
    """As `is_dir`, but False for a name that the file system rejects."""
    return path.is_dir() if isinstance(path, StorePath) else os.path.isdir(path)


def is_same_file(first: AnyPath, other: AnyPath) -> bool:
    if isinstance(first, Path) and isinstance(other, Path):
        return os.path.exists(first) and os.path.exists(other) and first.samefile(other)
    return first == other


@contextmanager
def in_arrow(path: AnyPath) -> Iterator[tuple[Any, str]]:
    """Yield the pyarrow file system and the name for `path`.

    Errors about a file's format pass through, and I/O errors become the store's errors.
    """
    if isinstance(path, Path):
        yield None, path.absolute().as_posix()
        return
    try:
        yield path.store.in_arrow(path.key)
    except OSError:
        with path.store.request("read", path.key):
            raise
