"""Writing the shards of an export into its hidden folder.

Chunks are deflated separately, so that threads can share the work. Each ends on a byte boundary,
so together they still make one ordinary gzip or zlib stream.
"""

import struct
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

from isal import isal_zlib

from nbfeed.schema.file import ShardEntry
from nbfeed.storage.files import HEAD_BYTES, File
from nbfeed.storage.remote.transfers import Uploads
from nbfeed.storage.store_paths import AnyPath, StorePath
from nbfeed.storage.workspaces import writing

_LEVEL = 2
_HEADERS = {"gzip": b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff", "zlib": b"\x78\x9c", None: b""}
_LAST_BLOCK = b"\x03\x00"


@dataclass(frozen=True)
class Packed:
    """A chunk of framed records, and its bytes as stored, which may be compressed."""

    rows: int
    records: Any
    crc32: int
    stored: Any


def pack(records: Any, rows: int, compression: str | None) -> Packed:
    stored = records
    if compression is not None:
        deflater = isal_zlib.compressobj(_LEVEL, isal_zlib.DEFLATED, -isal_zlib.MAX_WBITS)
        stored = deflater.compress(records) + deflater.flush(isal_zlib.Z_SYNC_FLUSH)
    return Packed(rows, records, isal_zlib.crc32(records), stored)


@dataclass(frozen=True)
class Shard:
    """A shard to write. `path` is in the hidden folder, and `name` is the name that it will get."""

    path: AnyPath
    name: str
    compression: str | None
    rows: int = 0


class Staged(NamedTuple):
    """A written shard, and its path in the hidden folder."""

    path: AnyPath
    entry: ShardEntry


class ShardWriter(ExitStack):
    """Writes chunks to `shards`, one shard after the other. Use it in a `with` block."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        super().__init__()
        self._shards, self._staged = shards, list[Staged]()
        is_remote = isinstance(shards[0].path, StorePath)
        self._uploads = self.enter_context(Uploads()) if is_remote else None
        self._open_file = self.enter_context(ExitStack())
        self._current: _ShardFile | None = None

    def write(self, number: int, chunk: Packed) -> None:
        """Add a chunk to shard `number`, which ends all earlier shards."""
        self._end_shards(number)
        self._current_file().add(chunk)

    def finish(self) -> list[Staged]:
        """End all shards, including any that got no chunk, and return them."""
        self._end_shards(len(self._shards))
        return self._staged

    def _current_file(self) -> "_ShardFile":
        if self._current is None:
            shard = self._shards[len(self._staged)]
            file = self._open_file.enter_context(writing(shard.path, self._uploads))
            self._current = _ShardFile(shard, file)
        return self._current

    def _end_shards(self, count: int) -> None:
        while len(self._staged) < count:
            self._staged.append(self._current_file().end())
            self._current = None
            self._open_file.close()


class _ShardFile:
    """An open shard, with the sizes and checksums of what has been written to it."""

    def __init__(self, shard: Shard, file: BinaryIO) -> None:
        self._shard, self._file = shard, file
        self._rows = self._plain_bytes = self._stored_bytes = self._crc32 = self._head_crc32 = 0
        self._adler32 = 1
        self._write(_HEADERS[shard.compression])

    def add(self, chunk: Packed) -> None:
        self._rows += chunk.rows
        self._plain_bytes += len(chunk.records)
        self._crc32 = isal_zlib.crc32_combine(self._crc32, chunk.crc32, len(chunk.records))
        if self._shard.compression == "zlib":
            self._adler32 = isal_zlib.adler32(chunk.records, self._adler32)
        self._write(chunk.stored)

    def end(self) -> Staged:
        if self._shard.compression == "gzip":
            self._write(_LAST_BLOCK + struct.pack("<II", self._crc32, self._plain_bytes % 2**32))
        elif self._shard.compression == "zlib":
            self._write(_LAST_BLOCK + struct.pack(">I", self._adler32))
        counts = self._rows, self._stored_bytes, self._crc32, self._head_crc32
        return Staged(self._shard.path, ShardEntry(self._shard.name, *counts))

    def _write(self, data: Any) -> None:
        head = memoryview(data)[: max(HEAD_BYTES - self._stored_bytes, 0)]
        self._head_crc32 = isal_zlib.crc32(head, self._head_crc32)
        self._stored_bytes += len(data)
        self._file.write(data)


def matches_size_and_head(entry: ShardEntry, file: File) -> bool:
    """Whether the file's size and first bytes match `entry`, without reading all of it."""
    return file.size == entry.bytes and file.head_crc32() == entry.head_crc32
