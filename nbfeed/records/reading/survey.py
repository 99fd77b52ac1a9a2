"""Indexing and verifying the records of undamaged plain files, on several threads.

Each thread takes a byte range of a file, and starts at the first bytes that look like a header.
That is only a guess, so a file counts as surveyed only if each range starts where the one before
ends. Any other file is left to a sequential pass, which can say what is wrong.
"""

from collections.abc import Iterator
from functools import partial
from io import BufferedIOBase
from itertools import accumulate, chain, groupby, pairwise
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from nbfeed.columns import Array
from nbfeed.records.codec import current_codec
from nbfeed.records.codec.wire import Stop
from nbfeed.records.framing import FRAME_SIZE, stated_length
from nbfeed.records.reading.copies import Listing
from nbfeed.records.reading.maps import FileMaps
from nbfeed.runtime.progress import progress_bar
from nbfeed.runtime.threads import closed, in_order
from nbfeed.storage.files import File

_RANGE_BYTES = 2 << 20
_OVERLAP = 1 << 13
_MAX_FIRST_RECORD_BYTES = 1 << 16


class _Place(NamedTuple):
    """A byte range to survey, with its overlap. `number` counts among the data set's files."""

    file: File
    number: int
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


class _Range(NamedTuple):
    """The records that start in one byte range. `edges` count from `offset`."""

    offset: int
    edges: Array
    crc32: int


def survey(files: list[File], limit: int, maps: FileMaps | None = None) -> dict[File, Listing]:
    """The listing of each file that could be surveyed. `limit` is the maximum size of a record.

    `maps` are those of `files`, if there are any.
    """
    numbers = {file: number for number, file in enumerate(files)}
    places = [
        _Place(file, number, start, min(start + _RANGE_BYTES + _OVERLAP, file.size))
        for file, number in numbers.items()
        if file.is_local and _starts_with_short_record(file)
        for start in range(0, file.size, _RANGE_BYTES)
    ]

    def reported_jobs() -> Iterator[list[_Place]]:
        """Small files share a job, since handing one to a thread costs more than reading them."""
        total, done, size, job = sum(place.size for place in places), 0, 0, []
        for place in places:
            job.append(place)
            if (size := size + place.size) >= _RANGE_BYTES // 2 or place is places[-1]:
                yield job
                progress(done := done + size, total)
                size, job = 0, []

    results = in_order(partial(_survey_places, min(limit, 1 << 31), maps), reported_jobs())
    with progress_bar(unit="B") as progress, closed(results) as by_job:
        paired = zip(places, chain.from_iterable(by_job), strict=True)
        joined = {
            files[number]: _joined(files[number], (result for _, result in pairs))
            for number, pairs in groupby(paired, lambda pair: pair[0].number)
        }
    return {file: listing for file, listing in joined.items() if listing is not None}


def _starts_with_short_record(file: File) -> bool:
    """Only such files are surveyed, since finding a header among long records is slow."""
    length = stated_length(file.first_bytes())
    return length is not None and length <= _MAX_FIRST_RECORD_BYTES


def _survey_places(limit: int, maps: FileMaps | None, places: list[_Place]) -> list[_Range | None]:
    edges = [0, *accumulate(place.size for place in places)]
    ranges = np.array([(place.number, place.start, place.stop) for place in places], np.int64)
    if maps is None or (data := maps.read(ranges, edges[-1])) is None:
        contents = (_read(place.file, place.start, place.size) for place in places)
    else:
        contents = (data[start:stop] for start, stop in pairwise(edges))
    return list(map(partial(_records_in, limit), places, contents))


def _records_in(limit: int, place: _Place, data: memoryview) -> _Range | None:
    """The records that start in one range of a file, or None if no intact one does."""
    file, start = place.file, place.start
    first = current_codec().next_header(data, 0) if start else 0
    if first is None or first >= _RANGE_BYTES:
        return None
    records = data[first:]
    edges, stop = current_codec().scan(records, limit)
    if len(data) > _RANGE_BYTES:
        edges = edges[: np.searchsorted(edges, _RANGE_BYTES - first) + 1]
    crc32 = isal_zlib.crc32(records[: (end := int(edges[-1]))])
    is_cut = first + end < min(len(data), _RANGE_BYTES) and stop == Stop.NEEDS_MORE
    if is_cut and (length := stated_length(data, first + end)) is not None:
        last = _read(file, start + first + end, min(FRAME_SIZE + length, file.size))
        if len(current_codec().scan(last, limit)[0]) == 2:
            edges, crc32 = np.append(edges, end + len(last)), isal_zlib.crc32(last, crc32)
    return _Range(start + first, edges.astype(np.uint32), crc32) if len(edges) > 1 else None


def _read(file: File, start: int, size: int) -> memoryview:
    data = memoryview(pa.allocate_buffer(size)).cast("B")
    with file.open() as opened:
        opened.seek(start)
        return data[: cast(BufferedIOBase, opened).readinto(data)]


def _joined(file: File, ranges: Iterator[_Range | None]) -> Listing | None:
    entries, edges, end, count, crc32 = list[list[int]](), bytearray(), 0, 0, 0
    for byte_range in filter(None, ranges):
        if byte_range.offset != end:
            return None
        size = int(byte_range.edges[-1])
        entries.append([end, count, len(byte_range.edges)])
        edges += byte_range.edges.data
        crc32 = isal_zlib.crc32_combine(crc32, byte_range.crc32, size) if end else byte_range.crc32
        end, count = end + size, count + len(byte_range.edges) - 1
    if end != file.size:
        return None
    return Listing("", crc32, None, entries, np.frombuffer(edges, np.uint32))
