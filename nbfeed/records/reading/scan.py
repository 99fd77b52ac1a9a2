"""One pass through a data set's files, which yields blocks and logs all damage."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from isal import isal_zlib

from nbfeed.columns import Array
from nbfeed.findings import DataError, Finding, finding
from nbfeed.findings.advice import Argument
from nbfeed.findings.text import Text
from nbfeed.records.codec import current_codec
from nbfeed.records.codec.wire import Decoded, TooManyKeysError
from nbfeed.records.encodings.common import MAX_RECORD_BYTES
from nbfeed.records.reading.blocks import Block, Damage, read_blocks
from nbfeed.records.reading.cache import Cache
from nbfeed.records.reading.copies import Listing
from nbfeed.records.reading.damage import DamageLog, describe, empty_member
from nbfeed.records.reading.detect import compression_in, stream_of
from nbfeed.records.reading.foreign import not_example
from nbfeed.records.reading.index import Index
from nbfeed.records.reading.location import Digest, Location
from nbfeed.records.reading.maps import FileMaps
from nbfeed.records.reading.survey import survey
from nbfeed.records.reading.unpacking import ReadEncodings
from nbfeed.runtime.progress import ProgressCallback, progress_bar
from nbfeed.runtime.threads import closed, in_order
from nbfeed.storage.files import File, download, following, release_pages
from nbfeed.storage.store_paths import AnyPath
from nbfeed.storage.streams import Stream

Result = TypeVar("Result")


@dataclass(frozen=True)
class Options:
    """How to read. `progress` replaces the bar, and gets records read and an estimated total.

    `max_held_bytes` bounds the uncompressed bytes of compressed files that are held for random
    access. A smaller `min_block_bytes` trades speed for memory.
    """

    on_error: Literal["raise", "skip", "report"] = "raise"
    max_record_bytes: int = MAX_RECORD_BYTES
    max_keys: int = 100_000
    max_held_bytes: int = 512 << 20
    progress: ProgressCallback | None = None
    min_block_bytes: int = 4 << 20
    cache: Cache | None = None
    encodings: ReadEncodings = None


class _Item(NamedTuple):
    """A block with its file. `first` numbers its first record within the data set.

    `bytes_read` are those of all files so far, as they are on disk.
    """

    path: AnyPath
    digest: Digest
    block: Block
    first: int
    bytes_read: int


class Scan:
    """A single-use pass through the files. With `nrows`, it stops after that many records."""

    def __init__(
        self, location: Location, options: Options, nrows: int | None = None, indexes: bool = True
    ) -> None:
        self._location, self._options, self._nrows = location, options, nrows
        self._codec, self._size = current_codec(), location.size
        # A pass without an index streams its rows to a caller, which reports progress itself.
        self._has_bar = indexes and nrows is None and options.progress is None
        self._has_schema_file = any(export.schema is not None for export in location.exports)
        self._others = [np.zeros(0, np.int64)]
        self.damage = DamageLog()
        self.warnings: list[Finding] = []
        self.digests: dict[AnyPath, Digest] = {}
        self.index = Index(only_counts=not indexes)

    @property
    def others(self) -> Array:
        """The numbers of the decoded records that are no Examples."""
        return np.concatenate(self._others)

    def blocks(self, files: Iterable[int] | None = None) -> Iterator[tuple[AnyPath, Block]]:
        """The blocks of all files, or of the files with these numbers."""
        for item in self._items(files=files):
            item.digest.extend(*self._fingerprint(item.block))
            yield item.path, item.block

    def counts(self, maps: FileMaps | None, *, to_the_end: bool) -> Iterator[int]:
        """Fill the index without decoding, and yield its count after each block."""
        files, cache, surveyed = self._location.files, self._options.cache, {}
        if to_the_end:
            if cache is not None:
                download(files)
            surveyed = survey(files, self._options.max_record_bytes, maps)
            if cache is not None:
                cache.fill(files)

        def listing_of(file: File) -> Listing | None:
            if cache is not None and compression_in(file):
                return cache.listing(file)
            return surveyed.pop(file, None)

        with self._bar(to_the_end) as bar:
            for item in self._items(listing_of):
                if item.block.data:  # a listing has no data, and knows its checksum
                    item.digest.extend(*self._fingerprint(item.block))
                bar(item.bytes_read, self._size)
                yield self.index.count

    def decoded(
        self, work: Callable[[Decoded, Block], Result], *, has_slow_caller: bool = False
    ) -> Iterator[Result]:
        """`work` on each block's Examples, run on threads. It may also run on discarded blocks.

        With `has_slow_caller`, as for a training loop, the next file is begun ahead of need too.
        """

        def prepare(block: Block) -> tuple[tuple[int, int], list[int], Result]:
            try:
                decoded = self._codec.decode(block.data, block.edges, self._options.max_keys)
            except TooManyKeysError:
                raise self.too_many_keys() from None
            return self._fingerprint(block), decoded.rejected, work(decoded, block)

        def decode(item: _Item) -> tuple[_Item, tuple[int, int], list[int], Result]:
            fingerprint, rejected, result = item.block.prepared or prepare(item.block)
            return item, fingerprint, rejected, result

        def decode_all(items: Iterator[_Item]) -> Iterator[Any]:
            for is_ready, run in groupby(
                items, lambda item: bool(item.block.prepared) and not has_slow_caller
            ):
                mapped: Any = map if is_ready else partial(in_order, prefetches=prefetches)
                yield from mapped(decode, run)

        # A log of damage, and a progress callback, need all events in one order and on one thread.
        prefetches = self._options.on_error == "raise" and self._options.progress is None
        is_whole = self._nrows is None and self._location.byte_range is None
        with (
            self._bar() as bar,
            closed(self._items(prepare=prepare if is_whole else None)) as items,
            closed(decode_all(items)) as results,
        ):
            for item, fingerprint, rejected, result in results:
                item.digest.extend(*fingerprint)
                if rejected:
                    self.note(item.path, not_example(item.block, rejected))
                    self._others.append(np.array(rejected, np.int64) + item.first)
                bar(item.bytes_read, self._size)
                del item  # a block is large, and the caller may take its time
                yield result

    def too_many_keys(self) -> DataError:
        message = Text(
            self._location.label, f" has more than {self._options.max_keys:,} distinct keys"
        )
        advice = Text("if the file is really like that, raise ", Argument("max_keys"))
        return DataError([finding("over-limit", message, advice)])

    def note(self, path: AnyPath, damage: Damage) -> None:
        if self._options.on_error == "raise":
            raise DataError([describe(path, damage)])
        self.damage.add(path, damage)

    def _bar(self, is_wanted: bool = True) -> AbstractContextManager[ProgressCallback]:
        return progress_bar(None if self._has_bar and is_wanted else False, "B")

    def _items(
        self,
        listing_of: Callable[[File], Listing | None] = lambda _: None,
        files: Iterable[int] | None = None,
        prepare: Callable[[Block], Any] | None = None,
    ) -> Iterator[_Item]:
        """Each block with its file's digest, to which the caller adds the block's fingerprint."""
        numbers = list(range(len(self._location.files)) if files is None else files)
        selected, done = [self._location.files[number] for number in numbers], 0
        is_brief, byte_range = self._nrows is not None, self._location.byte_range
        for position, (number, file) in enumerate(zip(numbers, selected, strict=True)):
            then = None if is_brief or byte_range else following(selected, position)
            with ExitStack() as stack:
                source: Listing | Stream | None = listing_of(file)
                if source is None:
                    opened = stack.enter_context(file.open(then=then, is_brief=is_brief))
                    source = (
                        Stream(opened, None, byte_range.stop) if byte_range else stream_of(opened)
                    )
                digest = Digest()
                for block in self._blocks_of(file, source, digest, prepare):
                    bytes_read = done + _bytes_read(file, source, block)
                    first = self.index.count
                    self.index.add(number, block)
                    if self._options.progress is not None:
                        expected = -(-self.index.count * self._size // max(bytes_read, 1))
                        self._options.progress(self.index.count, expected)
                    yield _Item(file.path, digest, block, first, bytes_read)
                    if self._nrows is not None and self.index.count >= self._nrows:
                        return
            done += file.size
        self.index.is_complete = True
        release_pages(selected)

    def _blocks_of(
        self,
        file: File,
        source: Listing | Stream,
        digest: Digest,
        prepare: Callable[[Block], Any] | None,
    ) -> Iterator[Block]:
        options, path = self._options, file.path
        if isinstance(source, Listing):
            digest.crc32 = source.crc32
        items = source.items() if isinstance(source, Listing) else self._read(source, prepare)
        for item in items:
            if isinstance(item, Damage):
                if options.cache is not None and not digest.is_damaged:
                    options.cache.require_intact_download(file)
                digest.is_damaged = True
                self.note(path, item)
                self.damage.locate(self.index.count, path, item)
                continue
            if self._nrows is not None:
                item = replace(item, edges=item.edges[: self._nrows - self.index.count + 1])
            digest.rows += item.count
            yield item
        self.digests[path] = digest
        if (empty := source.empty_member) is not None:
            self.warnings.append(empty_member(path, empty))
        if digest.is_damaged:
            self.damage.count_exactly(path, digest.rows, self._location.declared_rows.get(path))

    def _read(
        self, stream: Stream, prepare: Callable[[Block], Any] | None
    ) -> Iterator[Block | Damage]:
        options, byte_range = self._options, self._location.byte_range
        # Damage before the range belongs to another part, and must not stop this one.
        passes_damage = byte_range is not None and byte_range.start and not byte_range.guesses
        walk = partial(
            read_blocks,
            stream,
            self._codec,
            options.max_record_bytes,
            "skip" if passes_damage else options.on_error,
            options.min_block_bytes,
            prepare,
        )
        return walk() if byte_range is None else byte_range.items(stream, walk)

    def _fingerprint(self, block: Block) -> tuple[int, int]:
        """The CRC-32 and the size of its records, where a schema file has one to compare."""
        records = memoryview(block.data)[block.edges[0] : block.edges[-1]]
        return (isal_zlib.crc32(records), len(records)) if self._has_schema_file else (0, 0)


def _bytes_read(file: File, source: Listing | Stream, block: Block) -> int:
    """How many of the file's bytes on disk lie before the end of this block."""
    if isinstance(source, Stream) and source.compression:
        return source.position_on_disk
    # Threads read a plain file without moving its position. A cached copy is longer than its file.
    return min(block.offset + int(block.edges[-1]), file.size)
