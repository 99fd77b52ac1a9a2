"""Reading files, with a check that they have not changed since they were first seen."""

import hashlib
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar, cast

from isal import isal_zlib

from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import quote_path
from nbfeed.runtime.progress import progress_bar
from nbfeed.storage.cached import cached, subfolder
from nbfeed.storage.remote.pages import PAGE_BYTES, PageReader, Pages
from nbfeed.storage.remote.stores import StoreError, Version, in_parallel
from nbfeed.storage.store_paths import AnyPath, StorePath

Result = TypeVar("Result")

HEAD_BYTES = 1 << 16

_FIRST_BYTES = 512
_MAX_FILES_AHEAD = 8


@dataclass(frozen=True)
class File:
    """A file's path, with its size and identity when it was first seen."""

    path: AnyPath
    size: int
    identity: tuple[Hashable, Hashable]
    _known_head: list[tuple[bytes, int]] = field(
        default_factory=list, compare=False, repr=False, kw_only=True
    )

    @staticmethod
    def at(path: AnyPath, status: os.stat_result | None = None) -> "File":
        if isinstance(path, StorePath):
            return StoreFile.seen(path, Pages())
        status = status or path.stat()
        return File(path, status.st_size, (status.st_ino, status.st_mtime_ns))

    @property
    def is_local(self) -> bool:
        """Whether `open` returns a file on this machine, in which seeking is fast."""
        return True

    @property
    def is_current(self) -> bool:
        try:
            return self._has_status(os.stat(cast(Path, self.path)))
        except (FileNotFoundError, NotADirectoryError):
            return False

    def on_this_machine(self) -> "File":
        """The same file for a worker on another machine, whose mount may have other inodes."""
        here = File.at(self.path)
        states = [(file.size, file.identity[1]) for file in (here, self)]
        return here if states[0] == states[1] else self

    def open(
        self, buffering: int = -1, then: Iterable["File"] | None = None, is_brief: bool = False
    ) -> BinaryIO:
        """Open the file, or raise `ChangedError`.

        `then` lists the files that will be read next, for reading ahead. `is_brief` says that only
        a few bytes are needed, which is not worth a download into the cache.
        """
        try:
            opened = cast(Path, self.path).open("rb", buffering)
        except FileNotFoundError:
            raise self.changed() from None
        if not self._has_status(os.fstat(opened.fileno())):
            opened.close()
            raise self.changed()
        return opened

    def first_bytes(self) -> bytes:
        """The start of the file, enough to detect its format."""
        return self._head()[0]

    def head_crc32(self) -> int:
        return self._head()[1]

    def state(self) -> str:
        """A fingerprint of the content. It includes ctime, since programs can restore mtime."""
        with self.open() as opened:
            status, digest = os.fstat(opened.fileno()), hashlib.sha256(opened.read(HEAD_BYTES))
            opened.seek(max(self.size - HEAD_BYTES, 0))
            digest.update(opened.read(HEAD_BYTES))
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {digest.hexdigest()}"

    def changed(self) -> "ChangedError":
        message = f"{quote_path(self.path)} changed while it was being read"
        advice = "open it again once its writer is done"
        return ChangedError([finding("mixed-export", message, advice)])

    def _has_status(self, status: os.stat_result) -> bool:
        return (status.st_size, (status.st_ino, status.st_mtime_ns)) == (self.size, self.identity)

    def _head(self) -> tuple[bytes, int]:
        if not self._known_head:
            head = self._read_head()
            self._known_head.append((head[:_FIRST_BYTES], isal_zlib.crc32(head)))
        return self._known_head[0]

    def _read_head(self) -> bytes:
        with self.open(buffering=0) as opened:
            return opened.read(HEAD_BYTES)


@dataclass(frozen=True)
class StoreFile(File):
    """A file in an object store. With a `cache` folder, it is downloaded once and read there."""

    path: StorePath
    identity: tuple[StorePath, Version]
    pages: Pages = field(compare=False, repr=False)
    _download: Path | None = field(default=None, compare=False)

    @classmethod
    def seen(cls, path: StorePath, pages: Pages, cache: Path | None = None) -> "StoreFile":
        version = path.store.version(path.key)
        name = hashlib.sha256(f"{version.size} {version.tag}".encode()).hexdigest()[:24]
        download = cache and subfolder(cache, path, "download") / name
        return cls(path, version.size, (path, version), pages, download)

    @property
    def is_local(self) -> bool:
        return self._download is not None

    @property
    def is_current(self) -> bool:
        try:
            return self.path.store.version(self.path.key) == self.identity[1]
        except FileNotFoundError:
            return False

    def open(
        self, buffering: int = -1, then: Iterable[File] | None = None, is_brief: bool = False
    ) -> BinaryIO:
        find = partial(self._downloaded, buffering)
        if self._download is not None and not is_brief:
            return cached(self.path, self._download, find, partial(self._write, then or ()))
        return find() or cast(BinaryIO, self._reader(then))

    def on_this_machine(self) -> File:
        return self

    def state(self) -> str:
        return f"{self.size} {self.identity[1].tag}"

    def fetch(self, start: int, size: int) -> memoryview:
        """Read a byte range, and then verify that the object has not been replaced."""
        try:
            data = self.path.store.read(self.path.key, start, size)
        except FileNotFoundError:
            raise self.changed() from None
        except StoreError:
            with suppress(StoreError):
                self._require_current()
            raise
        self._require_current()
        return data

    def drop_damaged_download(self) -> bool:
        """Delete the cached download if it fails its checksum, and return whether it did."""
        if (download := self._download) is None:
            return False
        with suppress(OSError):
            with download.open("rb") as opened:
                crc32 = 0
                while data := opened.read(PAGE_BYTES):
                    crc32 = isal_zlib.crc32(data, crc32)
            if download.with_suffix(".crc32").read_bytes() != b"%d" % crc32:
                download.unlink()
                return True
        return False

    def _read_head(self) -> bytes:
        if opened := self._downloaded():
            with opened:
                return opened.read(HEAD_BYTES)
        return bytes(self.fetch(0, min(self.size, HEAD_BYTES)))

    def _require_current(self) -> None:
        if not self.is_current:
            raise self.changed() from None

    def _downloaded(self, buffering: int = -1) -> BinaryIO | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            if self._download is not None and self._download.stat().st_size == self.size:
                return self._download.open("rb", buffering)
        return None

    def _reader(self, then: Iterable[File] | None) -> PageReader:
        if then is None:
            return PageReader(self, self.pages)
        following = (file for file in then if isinstance(file, StoreFile))
        needed = (file for file in following if not (file._download and file._download.exists()))
        return PageReader(self, self.pages, needed)

    def _write(self, then: Iterable[File], copy: BinaryIO) -> None:
        assert self._download is not None
        crc32 = 0
        with self._reader(then) as reader:
            while data := reader.read_view():
                copy.write(data)
                crc32 = isal_zlib.crc32(data, crc32)
        self._download.with_suffix(".crc32").write_bytes(b"%d" % crc32)


class ChangedError(DataError):
    """A file changed while it was being read."""


def files_at(paths: Sequence[AnyPath], cache: Path | None = None) -> list[File]:
    """A `File` for each path. Files in stores share one page cache."""
    pages = Pages()
    remote = dict.fromkeys(path for path in paths if isinstance(path, StorePath))
    seen = in_parallel(lambda path: StoreFile.seen(path, pages, cache), remote)
    by_path: dict[AnyPath, File] = {file.path: file for file in seen}
    return [by_path.get(path) or File.at(path) for path in paths]


def map_files(work: Callable[[File], Result], files: Sequence[File]) -> list[Result]:
    """`map(work, files)`, in parallel if any file is in a store."""
    is_remote = any(isinstance(file, StoreFile) for file in files)
    return in_parallel(work, files) if is_remote else list(map(work, files))


def following(files: Sequence[File], number: int) -> Sequence[File]:
    return files[number + 1 : number + 1 + _MAX_FILES_AHEAD]


def release_pages(files: Iterable[File]) -> None:
    for pages in {file.pages for file in files if isinstance(file, StoreFile)}:
        pages.release()


def download(files: Sequence[File]) -> None:
    """Download the remote files that have a cache, one at a time with parallel requests."""
    to_download = [file for file in files if isinstance(file, StoreFile) and file.is_local]
    done, total = 0, sum(file.size for file in to_download)
    with progress_bar(unit="B") as progress:
        for number, file in enumerate(to_download):
            file.open(then=following(to_download, number)).close()
            progress(done := done + file.size, total)
    release_pages(files)
