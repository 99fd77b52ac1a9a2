"""A file's uncompressed bytes, whatever its name says about its compression."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from isal import isal_zlib

from nbfeed.records.framing import HEADER, stated_length
from nbfeed.records.signatures import looks_like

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


def compression_of(file: BinaryIO) -> str | None:
    file.seek(0)
    head = file.read(HEADER.size)
    # A plain file's first length can look like either magic number, so its checksum decides.
    if stated_length(head) is not None or len(head) < 2:
        return None
    if head[:2] == b"\x1f\x8b":
        return "gzip"
    if head[0] & 0x8F == 0x08 and int.from_bytes(head[:2]) % 31 == 0:
        file.seek(0)
        return None if looks_like(file.read(512)) and head[:2].isascii() else "zlib"
    return None


class Stream:
    """Windows on the bytes. On a compressed file they may only move forward."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size_on_disk = os.fstat(file.fileno()).st_size
        self.compression = compression_of(file)
        self.flaws: list[Flaw] = []
        self._held, self._held_from = b"", 0
        self._pieces = self._salvaging()

    @property
    def position_on_disk(self) -> int:
        return self._file.tell()

    def window(self, offset: int, size: int) -> bytes:
        """`size` bytes from `offset`, or fewer at the end. Memory follows real bytes only."""
        if self.compression is None:
            self._file.seek(min(offset, self.size_on_disk))
            return self._file.read(max(min(size, self.size_on_disk - offset), 0))
        end = self._held_from + len(self._held)
        parts = [memoryview(self._held)[offset - self._held_from :]]
        while end < offset + size and (piece := next(self._pieces, None)) is not None:
            if end + len(piece) > offset:
                parts.append(memoryview(piece)[max(offset - end, 0) :])
            end += len(piece)
        if len(parts) > 1 or offset >= end:
            self._held, self._held_from = b"".join(parts), min(offset, end)
        start = offset - self._held_from
        return self._held[start : start + size]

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
        where = f"near byte {self._file.tell():,} of the file"
        self.flaws.append(Flaw("bad-checksum", f"its {self.compression} stream is damaged {where}"))

    def _inflate(self, careful_from: int) -> Iterator[bytes]:
        file, bits = self._file, _WINDOW_BITS[self.compression or ""]
        file.seek(0)
        while True:
            inflater = isal_zlib.decompressobj(bits)
            while not inflater.eof:
                data = inflater.unconsumed_tail or file.read(
                    min(max(careful_from - file.tell(), 1), _INPUT_STEP)
                )
                piece = inflater.decompress(data, _OUTPUT_STEP)
                if not data and not piece and not inflater.eof:
                    self.flaws.append(
                        Flaw("truncated-record", f"its {self.compression} stream has no end")
                    )
                    return
                yield piece
            end = file.seek(-len(inflater.unused_data), os.SEEK_CUR)
            if end >= self.size_on_disk:
                return
            if self.compression == "zlib":
                problem = f"more follows its zlib stream at byte {end:,}, which TensorFlow ignores"
                self.flaws.append(Flaw("not-tfrecord", problem, loses_records=False))
