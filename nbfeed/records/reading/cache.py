"""A folder of plain copies of compressed files, so that their records can be read in any order.

Each file has a subfolder. A copy is written there under a name of its own and then renamed, so no
reader sees half of one. The subfolder's lock only spares other processes the same work.
"""

import errno
import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import BinaryIO

from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import quote_path
from nbfeed.records.codec import current_codec
from nbfeed.records.reading.blocks import Block, Damage, read_blocks
from nbfeed.records.reading.copies import Listing, read_listing, write_copy
from nbfeed.records.reading.detect import compression_of, stream_of
from nbfeed.storage.files import ChangedError, File
from nbfeed.storage.locks import locked
from nbfeed.threads import all_at_once

_ATTEMPTS = 5
_SAMPLED_BYTES = 1 << 16
_BLOCK_BYTES = 4 << 20
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _StoppedError(Exception):
    """Another thread has failed, or was interrupted."""


class Cache:
    """`limit` bounds a record."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder, self._limit = folder, limit
        self._copies: dict[File, tuple[File, int]] = {}  # each with the checksum of its records

    def __contains__(self, file: File) -> bool:
        return file in self._copies

    def fill(self, files: list[File]) -> None:
        """Copy those that are compressed and have no copy yet, on every core."""
        stop = Event()

        def copy(number: int) -> None:
            with files[number].open() as opened:
                is_compressed = compression_of(opened) is not None
            if is_compressed:
                with suppress(_StoppedError):
                    self.listing(files[number], stop)

        all_at_once(copy, len(files), stop=stop)

    def listing(self, file: File, stop: Event | None = None) -> Listing:
        """That of the file's copy, which is made now if it is missing or stale."""
        path, state = self._path_of(file), _state_of(file)
        try:
            for _ in range(_ATTEMPTS):
                if listing := self._found(file, path, state):
                    return listing
                with suppress(FileNotFoundError):  # the cache may be deleted at any moment
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with locked(path.parent) as is_alone:
                        if not self._found(file, path, state):
                            self._write(file, path, state, is_alone, stop)
            raise OSError(errno.ENOENT, "the copy keeps being removed or replaced")
        except OSError as error:
            advice = (
                "Free some space there, choose a larger folder, or pass shuffle_buffer, which "
                "needs no cache. A copy takes the file's uncompressed size."
                if error.errno in _FULL
                else "Choose a folder that you can write to."
            )
            message = (
                f"Cannot copy {quote_path(file.path)} into the cache {quote_path(self.folder)}: "
                f"{error.strerror}. {advice}"
            )
            raise OSError(error.errno, message) from None

    def open(self, file: File) -> BinaryIO:
        """The copy of a file that has been listed. If it is gone, it is made again."""
        if not file.is_current:
            raise file.changed()
        for _ in range(_ATTEMPTS):
            with suppress(ChangedError):
                return self._copies[file][0].open(buffering=0)
            self.listing(file)
        return self._copies[file][0].open(buffering=0)

    def damaged(self, file: File) -> DataError:
        """Removes the copy, so that the next attempt works."""
        path = self._path_of(file)
        advice = "that copy has been removed, so run this again; if it recurs, check the disk"
        try:
            path.unlink(missing_ok=True)
        except OSError:
            advice = f"delete {quote_path(path.parent)}, or choose another cache"
        message = (
            f"the copy of {quote_path(file.path)} in the cache {quote_path(self.folder)} is damaged"
        )
        return DataError([finding("bad-checksum", message, advice)])

    def _path_of(self, file: File) -> Path:
        digest = hashlib.sha256(b"%d %b" % (self._limit, os.fsencode(file.path.resolve())))
        return self.folder / f"{file.path.name[:40]}-{digest.hexdigest()[:24]}" / "copy"

    def _found(self, file: File, path: Path, state: str) -> Listing | None:
        try:
            with path.open("rb") as opened:
                copy, listing = File.at(path, os.fstat(opened.fileno())), read_listing(opened)
        except FileNotFoundError:
            return None
        if listing is None or listing.state != state:
            return None
        if file in self._copies and self._copies[file][1] != listing.crc32:
            raise file.changed()
        self._copies[file] = copy, listing.crc32
        return listing

    def _write(
        self, file: File, path: Path, state: str, is_alone: bool, stop: Event | None
    ) -> None:
        if is_alone:  # so any other part is that of a process that was killed
            for unused in (path, *path.parent.glob("*.part")):
                unused.unlink(missing_ok=True)
        part = path.with_name(f"{secrets.token_hex(8)}.part")
        try:
            with file.open() as opened, part.open("xb") as copy:
                stream = stream_of(opened)
                items = read_blocks(stream, current_codec(), self._limit, "skip", _BLOCK_BYTES)
                write_copy(copy, state, stream, _until(stop, items))
                copy.flush()
                os.fsync(copy.fileno())
            if _state_of(file) != state:
                raise file.changed()
            part.replace(path)
        finally:
            part.unlink(missing_ok=True)


def _state_of(file: File) -> str:
    """A program can restore a file's time of modification, but not its time of change."""
    with file.open() as opened:
        status, digest = os.fstat(opened.fileno()), hashlib.sha256(opened.read(_SAMPLED_BYTES))
        opened.seek(max(file.size - _SAMPLED_BYTES, 0))
        digest.update(opened.read(_SAMPLED_BYTES))
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {digest.hexdigest()}"


def _until(stop: Event | None, items: Iterator[Block | Damage]) -> Iterator[Block | Damage]:
    for item in items:
        if stop is not None and stop.is_set():
            raise _StoppedError
        yield item
