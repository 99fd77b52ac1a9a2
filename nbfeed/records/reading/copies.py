"""The format of a compressed file's plain copy, which carries its own index.

Each intact record lies where it does in the uncompressed stream. After them come the edges of the
records, a description in JSON, and a footer with the sizes and the checksum of those two.
"""

import json
import os
import struct
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib

from nbfeed.columns import Array
from nbfeed.records.reading.blocks import Block, Damage
from nbfeed.runtime.progress import ProgressCallback
from nbfeed.storage.streams import Stream

_FOOTER = struct.Struct("<QQQI8s")
_MAGIC = b"nbfeed\x00\x01"
_EDGE = np.dtype("<u4")


@dataclass(frozen=True)
class Listing:
    """The blocks and damage of a file. For a copy, `state` is the original's fingerprint."""

    state: str
    crc32: int
    empty_member: int | None
    entries: list[Any]
    edges: Array

    def items(self) -> Iterator[Block | Damage]:
        """The items that `read_blocks` yielded, with no data in the blocks."""
        first = 0
        for entry in self.entries:
            if isinstance(entry, dict):
                yield Damage(**entry)
            else:
                offset, first_record, count = entry
                yield Block(b"", self.edges[first : (first := first + count)], offset, first_record)


def write_copy(
    file: BinaryIO,
    state: str,
    stream: Stream,
    items: Iterable[Block | Damage],
    progress: ProgressCallback,
) -> None:
    """Write a copy with its index, from the `items` that are being read from `stream`."""
    entries, edges, crc32 = list[Any](), bytearray(), 0
    for item in items:
        progress(stream.position_on_disk, stream.size_on_disk)
        if isinstance(item, Damage):
            entries.append(asdict(item))
            continue
        start = int(item.edges[0])
        records = memoryview(item.data)[start : item.edges[-1]]
        file.seek(item.offset + start)
        file.write(records)
        crc32 = isal_zlib.crc32(records, crc32)
        entries.append([item.offset + start, item.first_record, len(item.edges)])
        edges += (item.edges - start).astype(_EDGE).tobytes()
    index = edges + json.dumps([state, crc32, stream.empty_member, entries]).encode()
    footer = _FOOTER.pack(file.tell(), len(edges), len(index), isal_zlib.crc32(index), _MAGIC)
    file.writelines([index, footer])


def read_listing(file: BinaryIO) -> Listing | None:
    """A copy's listing, or None if the copy is truncated, damaged or in another format."""
    if (end := file.seek(0, os.SEEK_END) - _FOOTER.size) < 0:
        return None
    file.seek(end)
    start, edges, size, crc32, magic = _FOOTER.unpack(file.read(_FOOTER.size))
    if magic != _MAGIC or start + size != end:
        return None
    file.seek(start)
    if isal_zlib.crc32(index := file.read(size)) != crc32:
        return None
    try:
        state, crc32, empty_member, entries = json.loads(index[edges:])
    except ValueError:
        return None
    return Listing(state, crc32, empty_member, entries, np.frombuffer(index[:edges], _EDGE))
