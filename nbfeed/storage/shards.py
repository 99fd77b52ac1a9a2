"""Writing one shard.

Chunks are deflated separately, so that threads can share the work. Each ends on a byte boundary,
so together they still make one ordinary gzip or zlib stream.
"""

import os
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isal import isal_zlib

from nbfeed.schema.file import ShardEntry

_LEVEL = 2
_HEADERS = {"gzip": b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff", "zlib": b"\x78\x9c", None: b""}
_LAST_BLOCK = b"\x03\x00"
_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Packed:
    """Framed records, and the bytes that stand for them on disk."""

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


def write_shard(
    path: Path, name: str, compression: str | None, parts: Iterable[Packed]
) -> ShardEntry:
    rows = size = crc32 = 0
    adler32 = 1
    with path.open("wb") as file:
        file.write(_HEADERS[compression])
        for part in parts:
            rows, size = rows + part.rows, size + len(part.records)
            crc32 = isal_zlib.crc32_combine(crc32, part.crc32, len(part.records))
            if compression == "zlib":
                adler32 = isal_zlib.adler32(part.records, adler32)
            file.write(part.stored)
        if compression == "gzip":
            file.write(_LAST_BLOCK + struct.pack("<II", crc32, size % 2**32))
        elif compression == "zlib":
            file.write(_LAST_BLOCK + struct.pack(">I", adler32))
        file.flush()
        os.fsync(file.fileno())
    return ShardEntry(name, rows, path.stat().st_size, crc32, _head_crc32(path))


def resembles(entry: ShardEntry, path: Path) -> bool:
    """The quick test, for a reader that does not go through the whole file."""
    return path.stat().st_size == entry.bytes and _head_crc32(path) == entry.head_crc32


def _head_crc32(path: Path) -> int:
    with path.open("rb") as file:
        return isal_zlib.crc32(file.read(_HEAD_BYTES))
