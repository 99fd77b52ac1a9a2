"""Indexing and verifying the records of undamaged plain files, on several threads.

Each thread takes a byte range of a file, and starts at the first bytes that look like a header.
That is only a guess, so a file counts as surveyed only if each range starts where the one before
ends. Any other file is left to a sequential pass, which can say what is wrong.
"""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import BinaryIO, NamedTuple

import numpy as np
from isal import isal_zlib

from nbfeed.columns import Array
from nbfeed.records.codec import current_codec
from nbfeed.records.codec.wire import Stop
from nbfeed.records.framing import FRAME_SIZE, stated_length
from nbfeed.records.reading.blocks import first_header
from nbfeed.records.reading.copies import Listing
from nbfeed.runtime.progress import progress_bar
from nbfeed.runtime.threads import closed, in_order
from nbfeed.storage.files import File

_RANGE_BYTES = 2 << 20
_OVERLAP = 1 << 13
_MAX_FIRST_RECORD_BYTES = 1 << 16


class _Range(NamedTuple):
    """The records that start in one byte range. `edges` count from `offset`."""

    offset: int
    edges: Array
    crc32: int


def survey(files: list[File], limit: int) -> dict[File, Listing]:
    """The listing of each file that could be surveyed. `limit` is the maximum size of a record."""
    plain = [
        file for file in dict.fromkeys(files) if file.is_local and _starts_with_short_record(file)
    ]
    places = [(file, start) for file in plain for start in range(0, file.size, _RANGE_BYTES)]

    def reported_places() -> Iterator[tuple[File, int]]:
        done, total = 0, sum(file.size for file in plain)
        for file, start in places:
            yield file, start
            progress(done := done + min(_RANGE_BYTES, file.size - start), total)

    results = in_order(partial(_read_range, min(limit, 1 << 31)), reported_places())
    with progress_bar(unit="B") as progress, closed(results) as ranges:
        paired = groupby(zip(places, ranges, strict=True), lambda pair: pair[0][0])
        joined = {file: _joined(file, (result for _, result in pairs)) for file, pairs in paired}
    return {file: listing for file, listing in joined.items() if listing is not None}


def _starts_with_short_record(file: File) -> bool:
    """Only such files are surveyed, since finding a header among long records is slow."""
    length = stated_length(file.first_bytes())
    return length is not None and length <= _MAX_FIRST_RECORD_BYTES


def _read_range(limit: int, place: tuple[File, int]) -> _Range | None:
    """The records that start in one range of a file, or None if no intact one does."""
    file, start = place
    with file.open(buffering=0) as opened:
        data = _read(opened, start, _RANGE_BYTES + _OVERLAP)
        stop_at = min(len(data), _RANGE_BYTES)
        first = first_header(lambda at, size: data[at : at + size], 0, stop_at) if start else 0
        if first is None:
            return None
        records = memoryview(data)[first:]
        edges, stop = current_codec().scan(records, limit)
        edges = edges[: np.searchsorted(edges, _RANGE_BYTES - first) + 1]
        crc32 = isal_zlib.crc32(records[: (end := int(edges[-1]))])
        length = stated_length(data, first + end)
        if first + end < _RANGE_BYTES and stop == Stop.NEEDS_MORE and length is not None:
            last = _read(opened, start + first + end, min(FRAME_SIZE + length, file.size))
            if len(current_codec().scan(last, limit)[0]) == 2:
                edges, crc32 = np.append(edges, end + len(last)), isal_zlib.crc32(last, crc32)
    return _Range(start + first, edges.astype(np.uint32), crc32) if len(edges) > 1 else None


def _read(file: BinaryIO, start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)


def _joined(file: File, ranges: Iterator[_Range | None]) -> Listing | None:
    entries, edges, end, count, crc32 = list[list[int]](), bytearray(), 0, 0, 0
    for byte_range in filter(None, ranges):
        if byte_range.offset != end:
            return None
        size = int(byte_range.edges[-1])
        entries.append([end, count, len(byte_range.edges)])
        edges += byte_range.edges.data
        crc32 = isal_zlib.crc32_combine(crc32, byte_range.crc32, size)
        end, count = end + size, count + len(byte_range.edges) - 1
    if end != file.size:
        return None
    return Listing("", crc32, None, entries, np.frombuffer(edges, np.uint32))
