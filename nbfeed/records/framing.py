"""A record's frame: its length, that length's checksum, the payload, and the payload's checksum."""

import struct
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

import google_crc32c

from nbfeed.columns import Array, Chunk
from nbfeed.columns.chunk import string_parts, strings_from
from nbfeed.schema.types import ColumnType

HEADER = struct.Struct("<QI")
CRC_SIZE = 4
FRAME_SIZE = HEADER.size + CRC_SIZE

_RECORDS = ColumnType("bytes")


def masked_crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


@lru_cache(1024)
def length_crc(length: int) -> int:
    return masked_crc(length.to_bytes(8, "little"))


def frame(payload: bytes) -> bytes:
    header = HEADER.pack(len(payload), length_crc(len(payload)))
    return b"".join([header, payload, masked_crc(payload).to_bytes(CRC_SIZE, "little")])


def payload_of(record: bytes) -> bytes:
    return record[HEADER.size : -CRC_SIZE]


def stated_length(data: bytes | memoryview, at: int = 0) -> int | None:
    """The payload length in the header at `at`, or None if no intact header is there."""
    if len(data) - at < HEADER.size:
        return None
    length, crc = HEADER.unpack_from(data, at)
    return length if crc == length_crc(length) else None


def payloads(data: bytes | memoryview, edges: Array) -> Iterator[bytes]:
    """The payloads of the records that lie between consecutive `edges`."""
    spans = pairwise(edges.tolist())
    return (bytes(data[start + HEADER.size : stop - CRC_SIZE]) for start, stop in spans)


def as_cells(data: Any, edges: Array) -> Chunk:
    """The framed records between consecutive `edges` as a column of bytes, without a copy."""
    return Chunk(_RECORDS, len(edges) - 1, strings_from("bytes", edges, data))


def end_to_end(records: Chunk) -> tuple[Array, Array]:
    """The concatenated bytes of framed records, and their edges. The reverse of `as_cells`."""
    edges, data = string_parts(records.values)
    return data[edges[0] : edges[-1]], edges - edges[0] if edges[0] else edges
