"""Records by number, in any order. Plain files are read where the records lie."""

import threading
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from nbfeed.columns import Array, Chunk
from nbfeed.records.codec import current_codec
from nbfeed.records.framing import as_cells
from nbfeed.records.reading.detect import stream_of
from nbfeed.records.reading.index import Index
from nbfeed.storage.files import File, joined_ranges
from nbfeed.storage.streams import Stream


class Fetcher:
    """Safe to share between threads, and after a fork, since no file stays open.

    A compressed file can only be read forwards. Once a reader goes back, its blocks are kept, if
    all of them take no more than `most_held` bytes.
    """

    def __init__(self, files: list[File], most_held: int) -> None:
        self._files, self._most_held, self._lock = files, most_held, threading.Lock()
        self._held: dict[int, tuple[bytes, Array]] = {}
        self._latest, self._has_gone_back = -1, False
        self._stream: tuple[int, Stream, int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Fetcher, (self._files, self._most_held)

    def records(self, index: Index, numbers: Array) -> Chunk:
        """In their frames, with both checksums verified."""
        ranked, order = np.unique(numbers.astype(np.int64, copy=False), return_inverse=True)
        spans = index.spans_of(ranked)
        files, parts = index.spans.file[spans], list[bytes]()
        for run in _runs(files):
            if index.spans.first_edge[spans[run.start]] < 0:
                parts += self._inflated(index, ranked[run], spans[run])
            else:
                file = self._files[files[run.start]]
                parts += file.read_ranges(*index.ranges(ranked[run], spans[run]))
        data = b"".join(parts)
        del parts  # before the records are copied again, into the order asked for
        edges, _ = current_codec().scan(data, len(data))
        if len(edges) <= len(ranked):
            raise self._files[files[len(edges) - 1]].changed()
        records = as_cells(data, edges)
        return records if np.array_equal(ranked, numbers) else records.take(order)

    def _inflated(self, index: Index, numbers: Array, spans: Array) -> Iterator[bytes]:
        for run in _runs(spans):
            span = int(spans[run.start])
            with self._lock:
                data, edges = self._held.get(span) or self._inflate(index, span)
            wanted = numbers[run] - index.spans.first[span]
            yield from (
                data[start:stop] for start, stop in joined_ranges(edges[wanted], edges[wanted + 1])
            )

    def _inflate(self, index: Index, wanted: int) -> tuple[bytes, Array]:
        spans, number = index.spans, int(index.spans.file[wanted])
        self._has_gone_back |= wanted < self._latest
        if self._has_gone_back and index.compressed_bytes <= self._most_held:
            first = int(np.searchsorted(spans.file, number))
            needed = [span for span in range(first, wanted + 1) if span not in self._held]
        else:  # the one before is kept too, for a page that lies across both
            needed = [wanted]
            self._held = {span: block for span, block in self._held.items() if span == wanted - 1}
        paused, self._stream = self._stream, None
        with self._files[number].open() as file:
            if paused is not None and paused[0] == number and self._latest < needed[0]:
                (stream := paused[1]).resume(file, paused[2])
            else:
                stream = stream_of(file)
            for span in needed:
                data = stream.window(int(spans.offset[span]), int(spans.size[span]))
                edges, _ = current_codec().scan(data, len(data))
                if len(edges) != spans.records[span] + 1:
                    raise self._files[number].changed()
                self._held[span] = data, edges
            self._stream, self._latest = (number, stream, stream.position_on_disk), wanted
        return self._held[wanted]


def _runs(values: Array) -> Iterator[slice]:
    """The stretches of equal values."""
    cuts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
    return (slice(start, stop) for start, stop in pairwise(cuts) if stop)
