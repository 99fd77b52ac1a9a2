"""A file's uncompressed bytes, whatever its name says about its compression."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa
from isal import isal_zlib

from nbfeed.findings.wording import counted
from nbfeed.runtime.threads import in_order
from nbfeed.storage.remote.pages import PageReader

_InflateError: Any = isal_zlib.error  # its stub does not say that it is an exception

_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_INPUT_STEP = 1 << 16
_OUTPUT_STEP = 1 << 20


@dataclass(frozen=True)
class Flaw:
    """Something wrong with the compression, as against with the records inside it."""

    code: str
    problem: str
    loses_records: bool = True


class Stream:
    """Windows on the bytes. On a compressed file they may only move forward.

    `empty_member` is where the first empty gzip member starts that has data after it. Bytes past
    `until` are not fetched ahead of need.
    """

    def __init__(self, file: BinaryIO, compression: str | None, until: int | None = None) -> None:
        if until is not None and isinstance(file, PageReader):
            file.reads_ahead_until = until
        self._file = file
        position, self.size_on_disk = file.tell(), file.seek(0, os.SEEK_END)
        file.seek(position)
        self.compression = compression
        self.flaws: list[Flaw] = []
        self.empty_member: int | None = None
        self._held: list[bytes | memoryview] = []
        self._held_from = 0
        self._pieces = self._salvaging()

    @property
    def position_on_disk(self) -> int:
        return self._file.tell()

    def resume(self, file: BinaryIO, position_on_disk: int) -> None:
        """Go on with the same file, opened anew, so that none stays open between reads."""
        self._file = file
        file.seek(position_on_disk)

    def window(self, offset: int, size: int) -> bytes:
        """`size` bytes from `offset`, or fewer at the end. Memory follows real bytes only."""
        if self.compression is None:
            self._file.seek(min(offset, self.size_on_disk))
            return self._file.read(max(min(size, self.size_on_disk - offset), 0))
        parts, end = [], self._held_from
        held = iter(self._held)
        while end < offset + size and (piece := next(chain(held, self._pieces), None)) is not None:
            if end + len(piece) > offset:
                parts.append(memoryview(piece)[max(offset - end, 0) :])
            end += len(piece)
        beyond = []
        if parts and (excess := end - offset - size) > 0:
            parts[-1], beyond = parts[-1][:-excess], [parts[-1][-excess:]]
        # The window itself is held, and no copy, since the next one may start inside it.
        window = b"".join(parts)
        self._held, self._held_from = [window, *beyond, *held], min(offset, end)
        return window

    def windows_ahead(self, offset: int, size: int, overlap: int) -> Iterator[tuple[int, Any]]:
        """Windows on most of the rest of a plain file, each after its offset, read on threads."""

        def read(start: int) -> tuple[int, memoryview]:
            # Arrow's pool keeps freed pages for the next window, where malloc would fault them in.
            room = memoryview(pa.allocate_buffer(size + overlap)).cast("B")
            return start, room[: os.preadv(self._file.fileno(), [room], start)]

        # A store's pages are read ahead as it is.
        if self.compression or isinstance(self._file, PageReader) or not hasattr(os, "preadv"):
            return iter(())
        return in_order(read, range(offset, self.size_on_disk - size, size))

    def _salvaging(self) -> Iterator[bytes]:
        """A failing call to the library loses its output, so that stretch is redone bytewise."""
        delivered = 0
        try:
            for piece in self._inflate(self.size_on_disk):
                delivered += len(piece)
                yield piece
            return
        except _InflateError:
            careful_from = self._file.tell() - _INPUT_STEP
        self.flaws.clear()
        try:
            for piece in self._inflate(careful_from):
                yield piece[max(delivered, 0) :]
                delivered -= len(piece)
        except _InflateError:
            pass
        at = self._file.tell()
        problem = f"its {self.compression} stream is damaged near byte {at:,} of the file"
        if at < self.size_on_disk:
            problem += f", whose last {counted(self.size_on_disk - at, 'byte')} cannot be read"
        self.flaws.append(Flaw("bad-checksum", problem))

    def _inflate(self, careful_from: int) -> Iterator[bytes]:
        bits = _WINDOW_BITS[self.compression or ""]
        end, empty = self._file.seek(0), None
        while True:
            inflater, start, is_empty = isal_zlib.decompressobj(bits), end, True
            while not inflater.eof:
                data = inflater.unconsumed_tail or self._file.read(
                    min(max(careful_from - self._file.tell(), 1), _INPUT_STEP)
                )
                piece = inflater.decompress(data, _OUTPUT_STEP)
                if not data and not piece and not inflater.eof:
                    self.flaws.append(
                        Flaw("truncated-record", f"its {self.compression} stream has no end")
                    )
                    return
                if piece:
                    is_empty, self.empty_member = False, empty
                yield piece
            if is_empty and empty is None and self.compression == "gzip":
                empty = start
            end = self._file.seek(-len(inflater.unused_data), os.SEEK_CUR)
            if end >= self.size_on_disk:
                return
            if self.compression == "zlib":
                problem = f"more follows its zlib stream at byte {end:,}, which TensorFlow ignores"
                self.flaws.append(Flaw("not-tfrecord", problem, loses_records=False))
