"""The requests that nbfeed makes of a file system other than the local disk.

Nothing here retries or looks for credentials: both are the file system's business.
"""

import os
import pickle
import re
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from nbfeed.findings.wording import printable, quote_path
from nbfeed.storage.remote.copying import copy_loses_settings, with_long_timeout
from nbfeed.storage.remote.forks import in_flight
from nbfeed.storage.remote.urls import Url

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_REQUESTS = 16
_MAX_QUICK_COPY_BYTES = 32 << 20
_TIMED_OUT = re.compile(r"curlCode: 28|timeout|timed out", re.IGNORECASE)
_DENIED = re.compile(r"ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT|HTTP status 40[13]")
_ABSENT = re.compile(r"NO_SUCH_(BUCKET|KEY)")
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "updated", "created")


class StoreError(OSError):
    """A request has failed. That says nothing about the data, so it is never a finding."""


class DeniedError(StoreError, PermissionError):
    pass


class Entry(NamedTuple):
    """A name in a folder, with as much of `os.DirEntry` as is needed. A folder has no size."""

    name: str
    size: int | None

    def is_file(self) -> bool:
        return self.size is not None

    def is_dir(self) -> bool:
        return self.size is None


class Version(NamedTuple):
    """An object's size and tag. The tag is the ETag if any, since times count whole seconds."""

    size: int
    tag: str


@dataclass
class _Connection:
    """One process's connection to a store. `root` is the prefix of all keys."""

    arrow: Any
    fsspec: Any
    root: str
    request_lock: Any
    for_slow_copies: Any = None
    setup_lock: Any = field(default_factory=threading.Lock)


class Store:
    """A bucket or similar, on `user_filesystem`, or else the one that `url` names.

    It can be pickled, with its credentials, and connects anew in each process.
    """

    def __init__(self, url: Url, user_filesystem: Any = None, root: str = "") -> None:
        self.url, self.user_filesystem, self._root = url, user_filesystem, root
        self._connections: dict[int, _Connection] = {}
        self._token = secrets.token_hex(8)
        # Unpickling starts S3, but only this module ends it. A worker may otherwise crash at exit.
        import_module("pyarrow.fs")

    def __reduce__(self) -> tuple[Any, ...]:
        if self.user_filesystem is None:
            return _unpickled, (self.url, self._token)
        return Store, (self.url, self.user_filesystem, self._root)

    def __hash__(self) -> int:
        return hash(self.url.host)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Store) and self._place == other._place)

    @property
    def filesystem(self) -> Any:
        """The user's file system, if any, without pyarrow's wrapper."""
        return unwrapped(self.user_filesystem) or self.user_filesystem

    def shown(self, key: str) -> str:
        if not self.url.scheme:
            return self._root + key
        return f"{self.url.origin}/{key}" if key else self.url.origin

    def in_arrow(self, key: str) -> tuple[Any, str]:
        """The pyarrow file system, and the key's path in it."""
        connection = self._connection()
        return connection.arrow, (connection.root + key).rstrip("/") or connection.root

    def entry(self, key: str) -> Entry | None:
        with self.request("read", key) as (arrow, path):
            self._invalidate_cache(path)
            return _entry(key.rpartition("/")[2], arrow.get_file_info(path))

    def entries(self, key: str, is_deep: bool = False) -> list[Entry]:
        """A folder's entries, with names relative to it. `is_deep` includes subfolders."""
        from pyarrow.fs import FileSelector

        with self.request("list", key) as (arrow, path):
            self._invalidate_cache(path)
            infos = arrow.get_file_info(FileSelector(path, allow_not_found=True, recursive=is_deep))
        start = len(path.strip("/"))
        named = (_entry(info.path.strip("/")[start:].removeprefix("/"), info) for info in infos)
        return [entry for entry in named if entry and entry.name]

    def version(self, key: str) -> Version:
        with self.request("read", key) as (arrow, path):
            if (fsspec := self._connection().fsspec) is not None:
                self._invalidate_cache(path)
                info = fsspec.info(path)
                tag = next((info[name] for name in _VERSION_KEYS if info.get(name)), "")
                return Version(info["size"], str(tag))
            with arrow.open_input_file(path) as file:
                tag = file.metadata().get("ETag") or arrow.get_file_info(path).mtime_ns
                return Version(file.size(), str(tag or ""))

    def read(self, key: str, start: int, size: int) -> memoryview:
        """Read exactly `size` bytes from `start`, which must be within the file."""
        if not size:
            return memoryview(b"")
        with self.request("read", key) as (arrow, path):
            fsspec = self._connection().fsspec
            # fsspec's wrapper of a pyarrow file system cannot fetch a range that starts at 0.
            if fsspec is not None and not hasattr(getattr(fsspec, "fs", None), "type_name"):
                data = fsspec.cat_file(path, start=start, end=start + size)
            else:
                with arrow.open_input_file(path) as file:
                    file.seek(start)
                    data = file.read_buffer(size)
            _require_size(data, size)
        return memoryview(data).cast("B")

    def read_start(self, key: str, max_bytes: int | None = None) -> bytes:
        """Read a whole file of unknown size, or only its first `max_bytes`."""
        with self.request("read", key) as (arrow, path):
            # The readers of a file in fsspec's memory share its position, so it is not opened.
            if max_bytes is None and (fsspec := self._connection().fsspec) is not None:
                return bytes(fsspec.cat_file(path))
            with arrow.open_input_file(path) as file:
                size = file.size() if max_bytes is None else min(file.size(), max_bytes)
                _require_size(data := file.read(size), size)
        return bytes(data)

    def copy(self, source: str, target: str, size: int) -> bool:
        """Copy within the store. Returns False where the caller has to upload the bytes instead."""
        if copy_loses_settings(self.user_filesystem):
            return False
        # Only the user's own file system has their retry strategy, but it does not wait for long.
        waits = self.user_filesystem is None or size > _MAX_QUICK_COPY_BYTES
        try:
            with self.request("write", target) as (arrow, path), suppress(NotImplementedError):
                self._copier(arrow, waits)(self.in_arrow(source)[1], path)
                return True
        except StoreError as error:
            is_pyarrow = self.user_filesystem is not None and self._connection().fsspec is None
            if not (is_pyarrow and (waits or _TIMED_OUT.search(str(error)))):
                raise
        return False

    def remove(self, key: str) -> None:
        with suppress(FileNotFoundError), self.request("remove", key) as (arrow, path):
            fsspec = self._connection().fsspec  # whose `rm` would take the name for a glob
            (arrow.delete_file if fsspec is None else fsspec.rm_file)(path)

    def make_folder(self, key: str) -> None:
        with self.request("write", key) as (arrow, path):
            arrow.create_dir(path, recursive=False)

    def remove_folder(self, key: str) -> None:
        """Remove a folder that has no subfolders."""
        if (fsspec := self._connection().fsspec) is None:
            with suppress(FileNotFoundError), self.request("remove", key) as (arrow, path):
                arrow.delete_dir(path)
            return
        in_parallel(self.remove, [f"{key}/{entry.name}" for entry in self.entries(key)])
        with suppress(OSError), self.request("remove", key) as (_, path):
            fsspec.rmdir(path)

    @contextmanager
    def request(self, verb: str, key: str) -> Iterator[tuple[Any, str]]:
        """Yield `in_arrow(key)`, and turn any failure into an error that contains no secret."""
        with in_flight():
            place = self.in_arrow(key)
        try:
            with in_flight(), self._connection().request_lock:
                yield place
        except MemoryError:
            raise
        except Exception as error:  # fsspec passes on whatever its clients raise
            raise self._failure(verb, key, error) from None

    @property
    def _place(self) -> tuple[Any, ...]:
        filesystem = self.user_filesystem
        return self.url.origin, self.url.options, self._root, type(filesystem), filesystem

    def _copier(self, arrow: Any, waits: bool) -> Any:
        connection = self._connection()
        if connection.fsspec is not None:
            return connection.fsspec.cp_file
        with connection.setup_lock:
            if waits and connection.for_slow_copies is None:
                connection.for_slow_copies = with_long_timeout(
                    arrow, retries=self.user_filesystem is None
                )
        return (connection.for_slow_copies if waits else arrow).copy_file

    def _failure(self, verb: str, key: str, error: Exception) -> OSError:
        start, reason = f"Cannot {verb} {quote_path(self.shown(key))}", self._reason(error)
        if isinstance(error, FileNotFoundError) or _ABSENT.search(reason):
            absent = "its bucket or folder" if verb == "write" else "it"
            return FileNotFoundError(f"{start}: {absent} does not exist. Check the path.")
        if isinstance(error, PermissionError) or _DENIED.search(reason):
            return DeniedError(f"{start}: {reason}. Check the credentials, and what they allow.")
        return StoreError(f"{start}: {reason}. Check the connection to the store, and try again.")

    def _reason(self, error: Exception) -> str:
        reason = self.url.scrubbed(str(error)) or type(error).__name__
        return printable(" ".join(reason.split())[:400].rstrip("."))

    def _invalidate_cache(self, path: str) -> None:
        """fsspec keeps listings for ever, and so would miss what another process has written."""
        if (fsspec := self._connection().fsspec) is not None:
            fsspec.invalidate_cache(path)

    def _connection(self) -> _Connection:
        if (process := os.getpid()) not in self._connections:
            arrow, root = self.user_filesystem, self._root
            if arrow is None:
                arrow, root = self._from_url()
            elif process != _FIRST_PROCESS:
                # A forked child must not speak on its parent's sockets.
                with suppress(pickle.PicklingError, TypeError, AttributeError):
                    arrow = pickle.loads(pickle.dumps(arrow))
            fsspec = unwrapped(arrow)
            is_shared = fsspec is None or fsspec.async_impl  # FTP, for one, is not
            request_lock = nullcontext() if is_shared else threading.RLock()
            self._connections.setdefault(process, _Connection(arrow, fsspec, root, request_lock))
        return self._connections[process]

    def _from_url(self) -> tuple[Any, str]:
        from pyarrow.fs import FileSystem

        try:
            arrow, path = FileSystem.from_uri(self.url.with_secrets("x"))
            return arrow, path.removesuffix("x")
        except (OSError, ValueError, ImportError, NotImplementedError) as error:
            kind, reason = StoreError if isinstance(error, OSError) else ValueError, error
        # Out here, the library's error is not even kept as the context.
        raise kind(
            f"Cannot open {quote_path(self.url.origin)}: {self._reason(reason)}. pyarrow takes "
            "URLs such as s3://bucket/name and gs://bucket/name. For others, pass filesystem=."
        )


_FIRST_PROCESS = os.getpid()


@lru_cache(16)
def _unpickled(url: Url, token: str) -> Store:
    """A cached store, so that a worker connects and finds credentials once and not per task."""
    (store := Store(url))._token = token
    return store


def unwrapped(arrow: Any) -> Any:
    """The fsspec file system within a pyarrow one, or None."""
    return getattr(getattr(arrow, "handler", None), "fs", None)


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map` on threads, for I/O. After an error, no call starts and none is left running."""
    if len(all_items := list(items)) < 2:
        return list(map(work, all_items))
    pool = ThreadPoolExecutor(_MAX_REQUESTS, "nbfeed")
    try:
        return list(pool.map(work, all_items))
    finally:
        pool.shutdown(cancel_futures=True)


def _require_size(data: Any, size: int) -> None:
    if len(data) != size:
        raise OSError(f"{len(data):,} bytes came where {size:,} were asked for")


def _entry(name: str, info: Any) -> Entry | None:
    from pyarrow.fs import FileType

    if info.type == FileType.File:
        return Entry(name, info.size or 0)
    return Entry(name, None) if info.type == FileType.Directory else None
