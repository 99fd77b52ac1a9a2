"""Reading files whose names are the cells of a column, and so must be strings."""

import os
import stat
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from nbfeed.storage.remote.stores import in_parallel
from nbfeed.storage.store_paths import AnyPath, StorePath
from nbfeed.storage.user_paths import as_names

Result = TypeVar("Result")


class StoreName(str):
    """A URL without credentials, as a string that keeps its `StorePath` in `path`."""

    path: StorePath

    def __new__(cls, path: StorePath) -> "StoreName":
        name = super().__new__(cls, str(path))
        name.path = path
        return name

    def __reduce__(self) -> tuple[Any, ...]:
        return StoreName, (self.path,)


def cells_of(paths: Iterable[Any], filesystem: Any = None) -> list[str]:
    """The absolute paths or URLs of `paths`, as strings for a column."""
    folder = os.getcwd()
    return [
        os.path.join(folder, name) if isinstance(name, str) else StoreName(name)
        for name in as_names(paths, filesystem)
    ]


def cells_in(folder: AnyPath, names: Iterable[str]) -> list[str]:
    if isinstance(folder, StorePath):
        return [StoreName(folder / name) for name in names]
    return [os.path.join(folder, name) for name in names]


def readable_size(name: str) -> int:
    """The file's size. Raises `OSError` with the reason if it cannot be read."""
    if isinstance(name, StoreName):
        if not name.path.is_file():
            raise FileNotFoundError("no such file")
        return name.path.stat().st_size
    status = os.stat(name)
    if not stat.S_ISREG(status.st_mode):
        raise OSError("not a regular file")
    if not os.access(name, os.R_OK):
        raise OSError("permission denied")
    return status.st_size


def read_named(name: str, max_bytes: int | None = None) -> bytes:
    """The file's bytes, or only the first `max_bytes`."""
    if isinstance(name, StoreName):
        return name.path.store.read_start(name.path.key, max_bytes)
    size = readable_size(name)  # a pipe would never open
    with open(name, "rb", buffering=0) as file:
        return file.read(-1 if max_bytes is None or size <= max_bytes else max_bytes)


def map_file_names(
    work: Callable[..., Result], names: Iterable[Any], *more: Iterable[Any]
) -> list[Result]:
    """As `map`. Requests to a store go in parallel."""
    all_names = list(names)
    if any(isinstance(name, StoreName) for name in all_names):
        return in_parallel(lambda arguments: work(*arguments), zip(all_names, *more, strict=True))
    return list(map(work, all_names, *more))
