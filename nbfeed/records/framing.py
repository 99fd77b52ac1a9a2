"""A record's frame: its length, that length's checksum, the payload, and the payload's checksum."""

import struct
from collections.abc import Iterator
from itertools import pairwise

import google_crc32c

from nbfeed.columns import Array

HEADER = struct.Struct("<QI")
CRC_SIZE = 4
FRAME_SIZE = HEADER.size + CRC_SIZE


def masked_crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def length_crc(length: int) -> int:
    return masked_crc(length.to_bytes(8, "little"))


def frame(payload: bytes) -> bytes:
    header = HEADER.pack(len(payload), length_crc(len(payload)))
    return b"".join([header, payload, masked_crc(payload).to_bytes(CRC_SIZE, "little")])


def payload_of(record: bytes) -> bytes:
    return record[HEADER.size : -CRC_SIZE]


def stated_length(data: bytes, at: int = 0) -> int | None:
    """The payload length in the header at `at`, if a whole and intact header is there."""
    if len(data) - at < HEADER.size:
        return None
    length, crc = HEADER.unpack_from(data, at)
    return length if crc == length_crc(length) else None


def payloads(data: bytes, edges: Array) -> Iterator[bytes]:
    """The payloads of the records that lie between consecutive `edges`."""
    spans = pairwise(edges.tolist())
    return (data[start + HEADER.size : stop - CRC_SIZE] for start, stop in spans)
