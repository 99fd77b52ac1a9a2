"""Reading a file's uncompressed bytes, whether it is plain, gzip or zlib."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa
from isal import isal_zlib

from nbfeed.findings.wording import counted
from nbfeed.storage.remote.pages import PageReader

_InflateError: Any = isal_zlib.error  # its stub does not say that it is an exception

_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_INPUT_STEP = 1 << 16
_OUTPUT_STEP = 1 << 20


@dataclass(frozen=True)
class Flaw:
    """Damage to a compressed stream, as opposed to the records inside it."""

    code: str
    problem: str
    loses_records: bool = True


class Stream:
    """Reads byte ranges of the uncompressed data. In a compressed file they must move forward.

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
        self._buffered: list[bytes | memoryview] = []
        self._buffered_from = 0
        self._chunks = self._inflate_until_damage()

    @property
    def position_on_disk(self) -> int:
        return self._file.tell()

    def resume(self, file: BinaryIO, position_on_disk: int) -> None:
        """Continue with a newly opened handle, so that no file stays open between reads."""
        self._file = file
        file.seek(position_on_disk)

    def window(self, offset: int, size: int) -> bytes:
        """`size` bytes from `offset`, or fewer at the end. Only bytes that exist take memory."""
        if self.compression is None:
            self._file.seek(min(offset, self.size_on_disk))
            return self._file.read(max(min(size, self.size_on_disk - offset), 0))
        parts, end = [], self._buffered_from
        buffered = iter(self._buffered)
        while (
            end < offset + size and (chunk := next(chain(buffered, self._chunks), None)) is not None
        ):
            if end + len(chunk) > offset:
                parts.append(memoryview(chunk)[max(offset - end, 0) :])
            end += len(chunk)
        beyond = []
        if parts and (excess := end - offset - size) > 0:
            parts[-1], beyond = parts[-1][:-excess], [parts[-1][-excess:]]
        # The window is kept without a copy, since the next one may start inside it.
        window = b"".join(parts)
        self._buffered, self._buffered_from = [window, *beyond, *buffered], min(offset, end)
        return window

    @property
    def allows_threads(self) -> bool:
        """Whether `window_on_thread` works. A store's pages are read ahead without it."""
        is_local = not isinstance(self._file, PageReader)
        return is_local and not self.compression and hasattr(os, "preadv")

    def window_on_thread(self, offset: int, size: int) -> memoryview:
        """As `window`, but several threads may call it at once."""
        # Arrow's pool keeps freed pages for the next window, where malloc would fault them in.
        buffer = memoryview(pa.allocate_buffer(size)).cast("B")
        return buffer[: os.preadv(self._file.fileno(), [buffer], offset)]

    def _inflate_until_damage(self) -> Iterator[bytes]:
        """Decompress all that is intact. A failed call loses its output, so redo it bytewise."""
        delivered = 0
        try:
            for chunk in self._inflate(self.size_on_disk):
                delivered += len(chunk)
                yield chunk
            return
        except _InflateError:
            careful_from = self._file.tell() - _INPUT_STEP
        self.flaws.clear()
        try:
            for chunk in self._inflate(careful_from):
                yield chunk[max(delivered, 0) :]
                delivered -= len(chunk)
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
                chunk = inflater.decompress(data, _OUTPUT_STEP)
                if not data and not chunk and not inflater.eof:
                    self.flaws.append(
                        Flaw("truncated-record", f"its {self.compression} stream has no end")
                    )
                    return
                if chunk:
                    is_empty, self.empty_member = False, empty
                yield chunk
            if is_empty and empty is None and self.compression == "gzip":
                empty = start
            end = self._file.seek(-len(inflater.unused_data), os.SEEK_CUR)
            if end >= self.size_on_disk:
                return
            if self.compression == "zlib":
                problem = f"more follows its zlib stream at byte {end:,}, which TensorFlow ignores"
                self.flaws.append(Flaw("not-tfrecord", problem, loses_records=False))
