"""A folder of plain copies of compressed files, so that their records can be read in any order.

A file in a store is first downloaded into the same folder, and then counts as a local one.
"""

import os
from contextlib import suppress
from functools import partial
from itertools import compress
from pathlib import Path
from threading import Event, Lock
from typing import BinaryIO

from nbfeed.findings import DataError, finding
from nbfeed.findings.text import Text
from nbfeed.findings.wording import quote_path
from nbfeed.records.codec import current_codec
from nbfeed.records.reading.blocks import read_blocks
from nbfeed.records.reading.copies import Listing, read_listing, write_copy
from nbfeed.records.reading.detect import compression_in, stream_of
from nbfeed.runtime.progress import ProgressCallback, no_progress, progress_bar
from nbfeed.runtime.threads import run_on_all_cores
from nbfeed.storage.cached import ATTEMPTS, cached, subfolder
from nbfeed.storage.files import ChangedError, File, StoreFile, map_files

_BLOCK_BYTES = 4 << 20
_RUN_AGAIN = "that copy has been removed, so run this again; if it recurs, check the disk"


class _StoppedError(Exception):
    """Another thread has failed, or was interrupted."""


class Cache:
    """A cache folder of uncompressed copies. `limit` is the maximum size of a record."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder, self._limit = folder, limit
        self._copies: dict[File, tuple[File, int]] = {}  # each with the checksum of its records

    def __contains__(self, file: File) -> bool:
        return file in self._copies

    def fill(self, files: list[File]) -> None:
        """Copy the compressed files that have no copy yet, on all cores."""
        stop, compressed = Event(), list(compress(files, map_files(compression_in, files)))
        lock, copied = Lock(), [0] * len(compressed)
        done, total = 0, sum(file.size for file in compressed)

        def copy(number: int) -> None:
            with suppress(_StoppedError):
                self.listing(compressed[number], partial(report, number))

        def report(number: int, position: int, _size: int | None) -> None:
            nonlocal done
            if stop.is_set():
                raise _StoppedError
            with lock:
                progress(done := done + position - copied[number], total)
            copied[number] = position

        with progress_bar(unit="B") as progress:
            run_on_all_cores(copy, len(compressed), stop=stop)

    def listing(self, file: File, progress: ProgressCallback = no_progress) -> Listing:
        """The listing of the file's copy, which is made now if it is missing or stale."""
        path, state = self._path_of(file), file.state()
        find = partial(self._read_listing, file, path, state)
        return cached(file.path, path, find, partial(self._write, file, state, progress))

    def open(self, file: File) -> BinaryIO:
        """The copy of a file that has been listed. If it is gone, it is made again."""
        if not isinstance(file, StoreFile) and not file.is_current:  # no request for each batch
            raise file.changed()
        for _ in range(ATTEMPTS):
            with suppress(ChangedError):
                return self._copies[file][0].open(buffering=0)
            self.listing(file)
        return self._copies[file][0].open(buffering=0)

    def damaged(self, file: File) -> DataError:
        """Remove the file's damaged copy, so that a retry works, and return the error to raise."""
        path, advice = self._path_of(file), _RUN_AGAIN
        try:
            path.unlink(missing_ok=True)
        except OSError:
            advice = Text("delete ", quote_path(path.parent), ", or choose another cache")
        copy = Text(
            "the copy of ", quote_path(file.path), " in the cache ", quote_path(self.folder)
        )
        return DataError([finding("bad-checksum", copy + " is damaged", advice)])

    def require_intact_download(self, file: File) -> None:
        """Raise if the download is damaged, so that the file in the store is not blamed."""
        if isinstance(file, StoreFile) and file.drop_damaged_download():
            raise self.damaged(file)

    def _path_of(self, file: File) -> Path:
        return subfolder(self.folder, file.path, str(self._limit)) / "copy"

    def _read_listing(self, file: File, path: Path, state: str) -> Listing | None:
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

    def _write(self, file: File, state: str, progress: ProgressCallback, copy: BinaryIO) -> None:
        with file.open() as opened:
            stream = stream_of(opened)
            items = read_blocks(stream, current_codec(), self._limit, "skip", _BLOCK_BYTES)
            write_copy(copy, state, stream, items, progress)
        if file.state() != state:
            raise file.changed()
