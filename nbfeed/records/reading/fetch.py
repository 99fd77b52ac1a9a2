"""Fetching records by number, in any order. Plain files and cached copies are read in place."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import compress, pairwise, starmap
from typing import Any, BinaryIO

import numpy as np

from nbfeed.columns import Array, Chunk
from nbfeed.columns.chunk import starts_of
from nbfeed.findings import DataError
from nbfeed.records.codec import current_codec
from nbfeed.records.framing import as_cells
from nbfeed.records.reading.cache import Cache
from nbfeed.records.reading.detect import compression_in, stream_of
from nbfeed.records.reading.index import Index
from nbfeed.records.reading.maps import FileMaps
from nbfeed.runtime.progress import ProgressCallback, no_progress
from nbfeed.storage.files import File, StoreFile, map_files
from nbfeed.storage.remote.pages import PageReader
from nbfeed.storage.streams import Stream

FetchJob = tuple[slice, Callable[[], Chunk]]


class Fetcher:
    """Reads records by number. It keeps no file open, so threads and forks can share it.

    A compressed file can only be read forwards. Once a reader goes back, its blocks are kept, if
    all of them take no more than `max_held_bytes`. So are the pages of plain files in a store.
    """

    def __init__(self, files: list[File], max_held_bytes: int, cache: Cache | None) -> None:
        self._files, self._max_held_bytes, self._cache = files, max_held_bytes, cache
        self._locks: dict[int, threading.Lock] = {}
        self._blocks: dict[int, tuple[bytes, Array]] = {}
        self._latest, self._has_gone_back = -1, False
        self._stream: tuple[int, Stream, int] | None = None
        self._kept: tuple[Array, Chunk] | None = None
        self.maps: FileMaps | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Fetcher, (self._files, self._max_held_bytes, self._cache)

    @cached_property
    def _remote_files(self) -> list[StoreFile]:
        """The uncompressed files that are read from a store."""
        remote = [file for file in dict.fromkeys(self._files) if not file.is_local]
        paired = zip(remote, map_files(compression_in, remote), strict=True)
        return [
            file for file, compression in paired if isinstance(file, StoreFile) and not compression
        ]

    @cached_property
    def _remote_bytes(self) -> int:
        return sum(file.size for file in self._remote_files)

    def fits_in_memory(self, index: Callable[[], Index], max_bytes: int) -> bool:
        """Whether all remote and compressed data fits in `max_bytes`. This may take a pass."""
        if sum(file.size for file in set(self._files) if not file.is_local) > max_bytes:
            return False
        compressed = compress(self._files, map_files(compression_in, self._files))
        on_disk = sum(file.size for file in compressed)
        return not on_disk or (
            on_disk <= max_bytes and self._remote_bytes + index().compressed_bytes <= max_bytes
        )

    def hold_remote_files(self) -> None:
        """Pin the remote files' pages, so that one download serves the index and the records."""
        for file in self._remote_files:
            file.pages.pin(file)

    @contextmanager
    def mapped(self) -> Iterator[None]:
        """Read through memory maps within the block, if the files allow that.

        No map outlives the block, since on some file systems a mapped file cannot be removed.
        """
        self.maps = self.maps or FileMaps.of(self._files)
        try:
            yield
        finally:
            self.maps = None

    def has_kept(self, numbers: Array) -> bool:
        return (kept := self._kept) is not None and bool(np.isin(numbers, kept[0]).all())

    def keep(self, index: Index, numbers: Array, progress: ProgressCallback) -> None:
        """Read these records in one pass, and keep them in place of any kept earlier."""
        sorted_numbers, self._kept = np.unique(numbers), None
        self._kept = sorted_numbers, self.records(index, sorted_numbers, progress=progress)

    def records(
        self,
        index: Index,
        numbers: Array,
        is_scan: bool = False,
        progress: ProgressCallback = no_progress,
    ) -> Chunk:
        """The framed records with these numbers, with both checksums verified.

        A scan that goes forwards within each file may take the files in any order, and streams.
        """
        if (kept := self._kept) is not None and np.isin(numbers, kept[0]).all():
            return kept[1].take(np.searchsorted(kept[0], numbers))
        numbers = numbers.astype(np.int64, copy=False)
        order = np.argsort(numbers)
        spans = index.spans_of(sorted_numbers := numbers[order])
        is_plain = index.spans.first_edge[spans] >= 0
        if is_plain.all():
            return self._read(index, sorted_numbers, spans, order)
        records = np.empty(len(numbers), object)
        if is_plain.any():
            plain = self._read(
                index, sorted_numbers[is_plain], spans[is_plain], np.arange(is_plain.sum())
            )
            records[order[is_plain]] = plain.values.to_numpy(zero_copy_only=False)
        runs = [run for run in _runs(index.spans.file[spans]) if not is_plain[run.start]]
        streams = is_scan and all((np.diff(order[run]) == 1).all() for run in runs)
        for run in sorted(runs, key=lambda run: order[run.start]):
            inflated = self._inflated(index, sorted_numbers[run], spans[run], streams, progress)
            records[order[run]] = np.array(inflated, object)
        edges = starts_of(np.fromiter(map(len, records), np.int64, len(records)))
        return as_cells(b"".join(records.tolist()), edges)

    def jobs(self, index: Index, numbers: Array, max_bytes: int) -> Iterator[FetchJob]:
        """Slices of `numbers` of about `max_bytes`, each with a job that gives its records."""
        spans, maps = index.spans_of(numbers), self.maps
        read = partial(self.records, index, is_scan=True)
        if maps is not None:  # all are located here, since threads lose time on each call of NumPy
            starts, stops = index.ranges(numbers, spans)
            ranges = np.stack([index.spans.file.take(spans), starts, stops], 1)
            edges = starts_of(stops - starts)
            for part in _slices(edges, max_bytes):
                own_edges, fallback = (
                    edges[part.start : part.stop + 1],
                    partial(read, numbers[part]),
                )
                yield part, partial(_from_maps, maps, ranges[part], own_edges, fallback)
            return
        for part in _slices(starts_of((index.spans.size // index.spans.records)[spans]), max_bytes):
            job = partial(read, numbers[part])
            # Compressed files have to be read in turn, so their jobs come with the result.
            yield part, partial(next, iter([job()])) if index.compressed_bytes else job

    def _read(self, index: Index, sorted_numbers: Array, spans: Array, order: Array) -> Chunk:
        """Files are read from front to back, and each record lands in its place in `order`."""
        starts, stops = index.ranges(sorted_numbers, spans)
        sizes, files, codec = np.empty_like(starts), index.spans.file[spans], current_codec()
        sizes[order] = stops - starts
        edges = starts_of(sizes)
        data, ranges = np.empty(edges[-1], np.uint8), np.stack([starts, stops, edges[order]], 1)
        for run in _runs(files):
            with self._open(file := self._files[files[run.start]]) as opened:
                if isinstance(opened, PageReader):
                    opened.read_ranges(ranges[run], data, self._may_pin(index), codec.copy_ranges)
                elif not codec.read_ranges(opened, ranges[run], data):
                    raise self._corruption_error(file)
        scanned, _ = codec.scan(data.data, len(data))
        if not np.array_equal(scanned, edges):
            first_bad = np.argmin(np.isin(edges, scanned)) - 1
            raise self._corruption_error(self._files[files[np.argmax(order == first_bad)]])
        return as_cells(data, edges)

    def _open(self, file: File) -> BinaryIO:
        cache = self._cache
        return cache.open(file) if cache is not None and file in cache else file.open(buffering=0)

    def _corruption_error(self, file: File) -> DataError:
        if (cache := self._cache) is None:
            return file.changed()
        cache.require_intact_download(file)
        return cache.damaged(file) if file in cache else file.changed()

    def _may_pin(self, index: Index) -> bool:
        return self._remote_bytes + index.compressed_bytes <= self._max_held_bytes

    def _inflated(
        self, index: Index, numbers: Array, spans: Array, streams: bool, progress: ProgressCallback
    ) -> list[bytes]:
        records = []
        # A forked child needs a lock of its own, since a thread of its parent may have held one.
        lock = self._locks.setdefault(os.getpid(), threading.Lock())
        for run in _runs(spans):
            span = int(spans[run.start])
            progress(span, len(index.spans.first))
            with lock:
                data, edges = self._blocks.get(span) or self._inflate(index, span, streams)
            wanted = numbers[run] - index.spans.first[span]
            ranges = zip(edges[wanted].tolist(), edges[wanted + 1].tolist(), strict=True)
            records += [data[start:stop] for start, stop in ranges]
        return records

    def _inflate(self, index: Index, wanted: int, streams: bool) -> tuple[bytes, Array]:
        spans, number = index.spans, int(index.spans.file[wanted])
        self._has_gone_back |= wanted < self._latest and not streams
        if self._has_gone_back and index.compressed_bytes <= self._max_held_bytes:
            first = int(np.searchsorted(spans.file, number))
            needed = [span for span in range(first, wanted + 1) if span not in self._blocks]
        else:  # the one before is kept too, for a page that lies across both
            needed = [wanted]
            self._blocks = {
                span: block for span, block in self._blocks.items() if span == wanted - 1
            }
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
                self._blocks[span] = data, edges
            self._latest, self._stream = wanted, (number, stream, stream.position_on_disk)
        return self._blocks[wanted]


def _slices(edges: Array, max_bytes: int) -> Iterator[slice]:
    """Slices of about `max_bytes` among the records that lie between `edges`."""
    cuts = np.searchsorted(edges[:-1], np.arange(0, edges[-1], max_bytes)).tolist()
    return starmap(slice, pairwise(dict.fromkeys([*cuts, len(edges) - 1])))


def _from_maps(
    maps: FileMaps, ranges: Array, edges: Array, read_files: Callable[[], Chunk]
) -> Chunk:
    data = maps.read(ranges, int(edges[-1] - edges[0]), are_records=True)
    return read_files() if data is None else as_cells(data, edges - edges[0])


def _runs(values: Array) -> Iterator[slice]:
    """Slices for the runs of equal values."""
    cuts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
    return (slice(start, stop) for start, stop in pairwise(cuts) if stop)
