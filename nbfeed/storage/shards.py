"""Writing one shard.

Chunks are deflated separately, so that threads can share the work. Each ends on a byte boundary,
so together they still make one ordinary gzip or zlib stream.
"""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from isal import isal_zlib

from nbfeed.schema.file import ShardEntry
from nbfeed.storage.files import HEAD_BYTES, File
from nbfeed.storage.remote.transfers import Uploads
from nbfeed.storage.store_paths import AnyPath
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


class Staged(NamedTuple):
    """A written shard, and its path in the hidden folder."""

    path: AnyPath
    entry: ShardEntry


def write_shard(
    path: AnyPath, name: str, compression: str | None, parts: Iterable[Packed], uploads: Uploads
) -> Staged:
    rows = size = crc32 = stored = head_crc32 = 0
    adler32 = 1
    with writing(path, uploads) as file:

        def write(data: Any) -> None:
            nonlocal stored, head_crc32
            if stored < HEAD_BYTES:
                head_crc32 = isal_zlib.crc32(memoryview(data)[: HEAD_BYTES - stored], head_crc32)
            stored += len(data)
            file.write(data)

        write(_HEADERS[compression])
        for part in parts:
            rows, size = rows + part.rows, size + len(part.records)
            crc32 = isal_zlib.crc32_combine(crc32, part.crc32, len(part.records))
            if compression == "zlib":
                adler32 = isal_zlib.adler32(part.records, adler32)
            write(part.stored)
        if compression == "gzip":
            write(_LAST_BLOCK + struct.pack("<II", crc32, size % 2**32))
        elif compression == "zlib":
            write(_LAST_BLOCK + struct.pack(">I", adler32))
    return Staged(path, ShardEntry(name, rows, stored, crc32, head_crc32))


def matches_size_and_head(entry: ShardEntry, file: File) -> bool:
    """Whether the file's size and first bytes match `entry`, without reading all of it."""
    return file.size == entry.bytes and file.head_crc32() == entry.head_crc32
