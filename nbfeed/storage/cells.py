"""Files whose names are the cells of a column, and so have to be text."""

import os
import stat
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from nbfeed.storage.given import as_names
from nbfeed.storage.remote.stores import in_parallel
from nbfeed.storage.store_paths import AnyPath, StorePath

Result = TypeVar("Result")


class StoreName(str):
    """The URL of `path`, without credentials."""

    path: StorePath

    def __new__(cls, path: StorePath) -> "StoreName":
        name = super().__new__(cls, str(path))
        name.path = path
        return name

    def __reduce__(self) -> tuple[Any, ...]:
        return StoreName, (self.path,)


def cells_of(paths: Iterable[Any], filesystem: Any = None) -> list[str]:
    """Absolute names."""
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
    """Raises `OSError` with the reason, unless it is a file that can be read."""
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


def read_named(name: str, most: int | None = None) -> bytes:
    """All its bytes, or the first `most`."""
    if isinstance(name, StoreName):
        return name.path.store.read_start(name.path.key, most)
    size = readable_size(name)  # a pipe would never open
    with open(name, "rb", buffering=0) as file:
        return file.read(-1 if most is None or size <= most else most)


def of_each_name(
    work: Callable[..., Result], names: Iterable[Any], *more: Iterable[Any]
) -> list[Result]:
    """As `map`. Requests to a store go in parallel."""
    listed = list(names)
    if any(isinstance(name, StoreName) for name in listed):
        return in_parallel(lambda given: work(*given), zip(listed, *more, strict=True))
    return list(map(work, listed, *more))
