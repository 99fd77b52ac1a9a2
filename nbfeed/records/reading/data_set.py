"""A data set's files, with the schema and index that have been read from them so far."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from nbfeed.columns import Array, Chunk
from nbfeed.columns.chunk import starts_of
from nbfeed.findings import DataError, Finding, Report, finding, raise_any, warn
from nbfeed.findings.model import text_of
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, separated, size
from nbfeed.records.codec import current_codec
from nbfeed.records.codec.reference import to_message
from nbfeed.records.codec.wire import Decoded, TooManyKeysError
from nbfeed.records.encodings import Restorer
from nbfeed.records.encodings.common import SchemaMismatchError
from nbfeed.records.framing import as_cells, end_to_end, payload_of, payloads
from nbfeed.records.reading.blocks import Block
from nbfeed.records.reading.damage import Loss, Missing, describe
from nbfeed.records.reading.detect import compression_in
from nbfeed.records.reading.fetch import Fetcher, FetchJob
from nbfeed.records.reading.foreign import not_example
from nbfeed.records.reading.index import Index
from nbfeed.records.reading.load import Loaded, ScanOf, load
from nbfeed.records.reading.location import Location
from nbfeed.records.reading.scan import Options, Scan
from nbfeed.runtime.progress import ProgressCallback, no_progress
from nbfeed.runtime.threads import closed, in_order
from nbfeed.schema.fields import Schema
from nbfeed.storage.store_paths import AnyPath

Result = TypeVar("Result")

_SAMPLED_BYTES = 1 << 16
_BLOCK_OF_COMPRESSED_CELLS = 1 << 16


@dataclass(frozen=True)
class Contents:
    """The schema, row count and damage of a data set.

    `rows` counts the Examples, and `others` holds the numbers of all other records. `unread` is the
    loss to damage or limits, and `missing` and `too_large` locate it. If `declared` is set, all
    this comes from a schema file and is unverified, and `nbytes`, the uncompressed size, is an
    estimate.
    """

    schema: Schema
    rows: int
    nbytes: int
    findings: tuple[Finding, ...]
    declared: Schema | None = None
    others: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    unread: Loss = field(default_factory=Loss)
    missing: Mapping[int, Missing] = field(default_factory=dict)
    too_large: tuple[int, ...] = ()

    @property
    def is_verified(self) -> bool:
        return self.declared is None

    @cached_property
    def restore(self) -> Restorer:
        return Restorer(self.schema, self.declared)

    @classmethod
    def of(cls, loaded: Loaded) -> "Contents":
        findings, scan = tuple(loaded.all_findings), loaded.scan
        return cls(
            *(loaded.schema, loaded.rows, scan.index.bytes, findings),
            others=scan.others,
            unread=scan.damage.unread,
            missing=scan.damage.missing,
            too_large=tuple(scan.damage.too_large),
        )


class DataSet:
    """Reads the records of a `Location`. Each warning is issued once, or never if `quiet`."""

    def __init__(
        self, location: Location, options: Options, columns: list[str] | None, quiet: bool = False
    ) -> None:
        if location.has_compressed_cells:
            options = replace(options, min_block_bytes=_BLOCK_OF_COMPRESSED_CELLS)
        self.location, self.options, self.columns = location, options, columns
        self._is_quiet = quiet
        self._fetcher = Fetcher(location.files, options.max_held_bytes, options.cache)
        self._index = Index()
        self._contents: Contents | None = None
        self._warned: set[str] = set()

    @property
    def known_count(self) -> int | None:
        return self._index.count if self._index.is_complete else None

    def skipping_errors(self, **options: Any) -> "DataSet":
        """A quiet copy that skips damage, and lists it in its contents."""
        on_error: Any = "skip" if self.options.on_error == "skip" else "report"
        chosen = replace(self.options, on_error=on_error, **options)
        return DataSet(self.location, chosen, self.columns, quiet=True)

    def learn_from(self, other: "DataSet") -> None:
        """Take the contents and index of `other`, which has the same files, to save a pass."""
        self._contents, self._index = other.contents(), other.index()

    def contents(self) -> Contents:
        """The verified contents, which take one pass through all the records."""
        if self._contents is None or not self._contents.is_verified:
            return Contents.of(self.load(keep=False))
        return self._contents

    def expected_contents(self) -> Contents:
        """The schema file's contents if the first records fit it, or else the verified ones."""
        return self._known_contents() or self.contents()

    def contents_by(self, scan_of: ScanOf) -> Contents:
        """As `expected_contents`, but `scan_of` makes any pass, and no index is kept."""
        if (known := self._known_contents()) is not None:
            return known
        loaded = load(
            self.location, self.options, keep=False, columns=self.columns, scan_of=scan_of
        )
        self._raise_or_warn(loaded.scan, loaded.findings)
        return Contents.of(loaded)

    def _known_contents(self) -> Contents | None:
        location, written = self.location, self.location.declared_rows
        is_listed = not self.options.encodings and all(path in written for path in location.paths)
        if self._contents is None and is_listed and self.options.on_error == "raise":
            rows = sum(written[path] for path in location.paths)
            tried = max(rows * _SAMPLED_BYTES // max(location.size, _SAMPLED_BYTES), 1)
            first = load(location, self.options, keep=False, columns=self.columns, nrows=tried)
            if first.is_declared:
                self._raise_or_warn(first.scan, first.findings)
                nbytes = first.scan.index.bytes * rows // max(first.rows, 1)
                self._contents = Contents(
                    first.schema, rows, nbytes, tuple(first.findings), location.declared
                )
        return self._contents

    def records_per_file(self) -> list[int]:
        """The number of records in each file, from the schema file if that is trusted."""
        location = self.location
        if not self.expected_contents().is_verified:
            return [location.declared_rows[path] for path in location.paths]
        spans = self.index().spans
        return [int(n) for n in np.bincount(spans.file, spans.records, len(location.paths))]

    def load(self, *, keep: bool, nrows: int | None = None) -> Loaded:
        loaded = load(self.location, self.options, keep=keep, columns=self.columns, nrows=nrows)
        self._raise_or_warn(loaded.scan, loaded.findings)
        if nrows is None:
            self._contents = Contents.of(loaded)
            if self.options.cache is None or not loaded.scan.index.compressed_bytes:
                self._index = loaded.scan.index
        return loaded

    def load_under(self, contents: Contents) -> Loaded:
        """Load one part of a data set, with the types in the `contents` of the whole."""
        self._contents, scan = contents, Scan(self.location, self.options, indexes=False)
        blocks = list(
            scan.decoded(lambda decoded, _: (decoded.rows, self._restore(decoded, contents)))
        )
        self._end(scan)
        rows, parts = sum(count for count, _ in blocks), [chunks for _, chunks in blocks]
        return Loaded(contents.schema, rows, parts, scan, [], is_declared=not contents.is_verified)

    def verify(self) -> Report:
        try:
            loaded = load(self.location, replace(self.options, on_error="report"), keep=False)
        except DataError as error:
            return Report(error.findings)
        # Files of another proto are intact. Among Examples, such a record is a fault.
        is_other_proto = not loaded.rows and not self.location.declared_rows
        return Report(
            tuple(
                replace(f, severity="info") if is_other_proto and f.code == "not-example" else f
                for f in loaded.all_findings
            )
        )

    def index(self, needed: int | None = None) -> Index:
        """An index that covers record `needed`, or all records if that is None."""
        index = self._index
        if index.is_complete or (needed is not None and needed < index.count):
            return index
        scan = Scan(self.location, replace(self.options, progress=None))
        try:
            # Each walk starts over, so it goes well past the one before.
            for count in scan.counts(self._fetcher.maps, to_the_end=needed is None):
                if needed is not None and count > max(needed, 4 * index.count):
                    break
        except DataError:
            if needed is None or scan.index.count <= needed:
                raise
        self._end(scan)
        if scan.index.count >= self._index.count:  # another thread may have got further
            self._index = scan.index
        return scan.index

    @cached_property
    def has_random_access(self) -> bool:
        """Whether records can be had in any order, at a cost that does not grow with the files."""
        max_bytes = self.options.max_held_bytes
        return self.options.cache is not None or self._fetcher.fits_in_memory(self.index, max_bytes)

    def require_random_access(self) -> None:
        if not self.has_random_access:
            kind = "compressed" if all(f.is_local for f in self.location.files) else "remote"
            message = Text(
                self.location.label,
                f" cannot be read out of order: {kind} files must be held in memory for "
                f"that, and these hold more than {size(self.options.max_held_bytes)}",
            )
            advice = (
                "pass nbfeed.open_tfrecord(path, cache=folder), which keeps plain copies in that "
                "folder; or, for a partial shuffle that streams, pass shuffle_buffer"
            )
            raise DataError([finding("over-limit", message, advice)])
        self._fetcher.hold_remote_files()

    def mapped(self) -> AbstractContextManager[None]:
        """A block within which indexing and fetching are quicker, for a pass out of order."""
        return self._fetcher.mapped()

    def records(self, numbers: Array) -> Chunk:
        """The framed records with these numbers, whether or not they are Examples."""
        return self._fetcher.records(self._index_with(numbers), numbers)

    def fetch_jobs(self, numbers: Array, max_bytes: int) -> Iterator[FetchJob]:
        """As `records`, in slices of about `max_bytes` whose jobs can run on threads."""
        return self._fetcher.jobs(self._index_with(numbers), numbers, max_bytes)

    def _index_with(self, numbers: Array) -> Index:
        last = int(numbers.max()) if len(numbers) else -1
        if last >= (index := self.index(last)).count:
            raise self._stale(f"the files hold only {counted(index.count, 'record')}")
        return index

    def read_ahead(
        self, needed: Array, nearby: Array, progress: ProgressCallback = no_progress
    ) -> None:
        """If fetching `needed` takes a pass through the files, keep `nearby` from that pass."""
        if len(needed) and not (self.has_random_access or self._fetcher.has_kept(needed)):
            self._fetcher.keep(self.index(), nearby, progress)

    def decode(self, records: Chunk, contents: Contents) -> list[Chunk]:
        """A chunk for each field, from records that should all be Examples."""
        data, edges = end_to_end(records)
        try:
            decoded = current_codec().decode(data.data, edges, self.options.max_keys)
        except TooManyKeysError:
            raise self._stale("the records have other keys") from None
        if decoded.rejected:
            raise self._stale("some records are no Examples")
        return self._restore(decoded, contents)

    def scan(self, contents: Contents) -> Iterator[tuple[Chunk, list[Chunk]]]:
        """Each block's Examples in their frames, and a chunk for each field."""

        def work(decoded: Decoded, block: Block) -> tuple[Chunk, list[Chunk]]:
            records = as_cells(block.data, block.edges)
            if decoded.rejected:
                records = records.take(np.delete(np.arange(block.count), decoded.rejected))
            return records, self._restore(decoded, contents)

        scan, rows = Scan(self.location, self.options, indexes=False), 0
        with closed(scan.decoded(work, has_slow_caller=True)) as blocks:
            for records, chunks in blocks:
                if (rows := rows + records.rows) > contents.rows:
                    break
                yield records, chunks
            else:
                self._end(scan)
        if rows != contents.rows:
            raise self._stale(f"the files do not hold {counted(contents.rows, 'record')}")

    def forward_runs(self, numbers: Array) -> dict[int, Array] | None:
        """Group record numbers by file for `stream`, or return None if streaming is no gain.

        Streaming is chosen if the numbers go forwards through each file once, and building an index
        would be slow.
        """
        paths, is_trusted = self.location.paths, not self.expected_contents().is_verified
        is_turn = numbers[1:] <= numbers[:-1]
        if not is_trusted or is_turn.sum() >= len(paths) or len(set(paths)) < len(paths):
            return None
        if self.has_random_access or self._index.is_complete:
            return None
        starts, runs = starts_of(self.records_per_file()), {}
        for rising in np.split(numbers, np.flatnonzero(is_turn) + 1):
            cuts = np.searchsorted(rising, starts)
            for file in np.flatnonzero(np.diff(cuts)).tolist():
                if file in runs:
                    return None
                runs[file] = rising[cuts[file] : cuts[file + 1]] - starts[file]
        return runs

    def stream(
        self, runs: dict[int, Array], work: Callable[[slice, Chunk], Result]
    ) -> Iterator[Result]:
        """Yield `work(positions, records)` for each block of the `forward_runs`, on threads."""
        scan = Scan(self.location, replace(self.options, progress=None), indexes=False)
        paths = [self.location.paths[number] for number in runs]
        firsts = starts_of([*map(len, runs.values())])
        wanted = dict(zip(paths, zip(runs.values(), firsts.tolist(), strict=False), strict=True))

        def pick(item: tuple[AnyPath, Block]) -> tuple[slice, Result] | None:
            (numbers, first), block = wanted[item[0]], item[1]
            bounds = block.first_record, block.first_record + block.count
            start, stop = np.searchsorted(numbers, bounds).tolist()
            if start == stop:
                return None
            records = as_cells(block.data, block.edges).take(numbers[start:stop] - bounds[0])
            return (places := slice(first + start, first + stop)), work(places, records)

        yielded = 0
        with closed(in_order(pick, scan.blocks(runs), prefetches=True)) as picked:
            for places, result in filter(None, picked):
                if places.start != yielded:
                    break
                yielded = places.stop
                yield result
        if yielded != firsts[-1]:
            raise self._stale("a file holds fewer records than it lists")
        self._end(scan)

    def message(self, number: int) -> Any:
        """An Example or a SequenceExample."""
        index = self.index(number if number >= 0 else None)
        if not -index.count <= number < index.count:
            raise IndexError(f"There is no record {number} among {counted(index.count, 'record')}.")
        numbers = np.array([number % index.count])
        record = self.records(numbers).values[0].as_py()
        if (message := to_message(payload_of(record))) is None:
            raise DataError([self._no_example(index, numbers, record)])
        return message

    def messages(self) -> Iterator[Any]:
        self.index()
        scan = Scan(self.location, self.options, indexes=False)
        for path, block in scan.blocks():
            for at, payload in enumerate(payloads(block.data, block.edges)):
                if (message := to_message(payload)) is None:
                    scan.note(path, not_example(block, [at]))
                else:
                    yield message
        self._raise_or_warn(scan, [])

    def _no_example(self, index: Index, numbers: Array, record: bytes) -> Finding:
        spans, (span,) = index.spans, index.spans_of(numbers)
        before = self.records(np.arange(spans.first[span], numbers[0]))
        offset = int(spans.offset[span]) + len(end_to_end(before)[0])
        is_compressed = compression_in(self.location.files[spans.file[span]]) is not None
        place = offset, int(spans.first_in_file[span]) + before.rows, is_compressed
        block = Block(record, np.array([0, len(record)]), *place)
        return describe(self.location.paths[spans.file[span]], not_example(block, [0]))

    def _restore(self, decoded: Decoded, contents: Contents) -> list[Chunk]:
        try:
            return contents.restore(decoded, self.options.max_record_bytes)
        except SchemaMismatchError as error:
            raise self._stale(str(error)) from None

    def _end(self, scan: Scan) -> None:
        """Raise or warn about the mismatches that a finished pass has found."""
        is_whole = scan.index.is_complete and self.location.byte_range is None
        mismatches = self.location.mismatches(scan.digests if is_whole else {})
        is_trusted = self._contents is not None and not self._contents.is_verified
        if is_trusted and mismatches and all(f.severity != "error" for f in mismatches):
            raise self._stale("the files have changed since the export")
        if self._contents is None or is_trusted:
            self._raise_or_warn(scan, self.location.findings + mismatches)

    def _stale(self, reason: str) -> DataError:
        """The error for a mismatch that is found after rows were read under the schema file."""
        message = Text(self.location.label, " does not fit its schema file: ", reason)
        advice = "delete the schema file, and the types will come from the records; or export again"
        return DataError([finding("stale-schema", message, advice, severity="error")])

    def _raise_or_warn(self, scan: Scan, findings: list[Finding]) -> None:
        damage, on_error = scan.damage.findings, self.options.on_error
        if on_error == "raise":
            raise_any(findings)
        is_no_record_file = not scan.index.count and scan.damage.has_only_foreign_files
        if on_error == "skip" and is_no_record_file:
            raise DataError(damage)
        messages: list[str] = [text_of(problem) for problem in findings]
        if damage:
            lines = [f"Skipped {scan.damage.lost}.", *map(text_of, damage[:5])]
            messages.append(separated("\n", lines))
        for message in messages:
            if not self._is_quiet and message not in self._warned:
                self._warned.add(message)
                warn(message)
