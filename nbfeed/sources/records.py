"""TFRecord files as a source of rows, read where they lie."""

import operator
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NoReturn, TypeVar

import numpy as np

from nbfeed.columns import Array, Chunk, Rows, Table
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.data import block_bytes, positions, row_count, within
from nbfeed.columns.dense import ChunkData, FreshData
from nbfeed.findings import DataError, Report, finding
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, names
from nbfeed.records.encodings import no_rows
from nbfeed.records.encodings.common import SchemaMismatchError
from nbfeed.records.reading.data_set import Contents, DataSet
from nbfeed.records.reading.scan import Scan
from nbfeed.runtime.threads import closed, in_order
from nbfeed.schema.fields import Schema
from nbfeed.sources.memory import with_targets
from nbfeed.sources.source import RowSource, Source
from nbfeed.storage.store_paths import AnyPath

Result = TypeVar("Result")

_MAX_FETCH_BYTES = 16 << 20
_CHECKED_BLOCK_BYTES = 8 << 20  # each block costs every check some time
_FIRST_LOOKUP, _MAX_LOOKUP = 1 << 8, 1 << 16
_LOOKUP_GROWTH = 16
_MAX_DENSE_STRIDE = 64
_MEASURED_ROWS = 4


class RecordSource(RowSource):
    """The Examples of a data set. With no `y`, the targets are those of its schema file.

    Nothing is read until something is asked for. `contents` stands in for the data set's own.
    """

    def __init__(self, data: DataSet, y: Any = None, contents: Contents | None = None) -> None:
        self.data, self._y, self._known_contents = data, y, contents

    @cached_property
    def contents(self) -> Contents:
        return self._known_contents or self.data.expected_contents()

    @property
    def rows(self) -> int:
        return self.contents.rows

    @property
    def nbytes(self) -> int:
        """An estimate, which allows for missing keys: they take room in a column."""
        return max(
            self.contents.nbytes,
            8 * self.rows * len(self.contents.schema),
            self._decompressed_bytes,
        )

    @cached_property
    def _decompressed_bytes(self) -> int:
        """The size of cells that are stored compressed, going by the first few."""
        if not self.data.location.has_compressed_cells:
            return 0
        first = self.data.skipping_errors(progress=None).load(keep=True, nrows=_MEASURED_ROWS)
        nbytes = sum(int(chunk.values.nbytes) for part in first.parts for chunk in part)
        return nbytes * self.rows // max(first.rows, 1)

    @cached_property
    def outline(self) -> Table:
        return self._table(None, no_rows(self.contents.schema), slice(0, 0))

    def take(self, rows: Rows) -> Table:
        return self._decoded(rows, self.data.records(self.numbers(positions(rows))))

    def scan(self, rows: Rows | None = None) -> Iterator[Table]:
        if not self.rows or (rows is not None and not row_count(rows)):
            yield replace(self.outline, records=ChunkData(self.data.records(np.zeros(0, int))))
        elif rows is None or (isinstance(rows, slice) and row_count(rows) == self.rows):
            first = 0
            with closed(self.data.scan(self.contents)) as blocks:
                for records, chunks in blocks:
                    yield self._table(records, chunks, slice(first, first := first + records.rows))
        elif (runs := self.data.forward_runs(positions(rows))) is not None:
            yield from self.data.stream(
                runs, lambda places, records: self._decoded(within(rows, places), records)
            )
        else:
            # The way to the next rows may be long, and only this thread can be interrupted on it.
            is_dense = row_count(rows) >= self.rows // _MAX_DENSE_STRIDE
            if is_dense and not isinstance(rows, slice) and (rows[1:] < rows[:-1]).any():
                self.data.index()
            prefetches = is_dense and self.data.known_count is not None
            yield from in_order(operator.call, self._jobs(rows), prefetches)

    def numbers(self, rows: Array) -> Array:
        """The record numbers of these rows, which differ if some records are no Examples."""
        if not len(others := self.contents.others):
            return rows
        return rows + np.searchsorted(others - np.arange(len(others)), rows, "right")

    @property
    def has_random_access(self) -> bool:
        return self.data.has_random_access

    @property
    def file_starts(self) -> tuple[int, ...]:
        starts = starts_of(self.data.records_per_file())[:-1]
        return tuple((starts - np.searchsorted(self.contents.others, starts)).tolist())

    @property
    def paths(self) -> list[AnyPath]:
        return list(self.data.location.paths)

    def prepare_for_any_order(self) -> None:
        self.data.require_random_access()
        self.data.index()

    def pass_in_any_order(self) -> AbstractContextManager[None]:
        return self.data.mapped()

    def with_targets(self, y: Any) -> "RecordSource":
        return self if y is None else RecordSource(self.data, y, self._known_contents)

    def skipping_errors(self) -> "RecordSource":
        data = self.data.skipping_errors()
        return RecordSource(data, self._y, data.contents())

    def review(self, report: Report) -> Report:
        problems = self.contents.findings
        if self.data.options.on_error == "skip":  # the user has said to go on without those
            problems = tuple(replace(problem, severity="warning") for problem in problems)
        has_no_columns = bool(problems) and not self.contents.schema
        explained = ("empty-input", "no-rows") if has_no_columns else ()
        kept = (problem for problem in report.findings if problem.code not in explained)
        return replace(report, findings=(*problems, *kept))

    def trusting_schema_file(self) -> "RecordSource":
        """The source for checks, which raises `_NeedsSurveyError` unless all is as exported."""
        options = replace(self.data.options, on_error="raise", min_block_bytes=_CHECKED_BLOCK_BYTES)
        strict = DataSet(self.data.location, options, self.data.columns, quiet=True)
        with _falling_back():
            contents = strict.contents_by(_refuse_pass)
        if contents.findings or not contents.rows:
            raise _NeedsSurveyError
        return _TrustingSource(strict, self._y, contents)

    def _jobs(self, rows: Rows) -> Iterator[Callable[[], Table]]:
        """Jobs that each read a few megabytes. The first is short, as it may index files."""
        start, step, count = 0, _FIRST_LOOKUP, row_count(rows)
        # Each file, like each column, costs time in each chunk.
        parts = max(len(self.contents.schema), len(self.data.location.files))
        max_bytes = block_bytes(parts, _MAX_FETCH_BYTES, 2 * self.data.options.min_block_bytes)
        while start < count:
            part = positions(within(rows, slice(start, min(start + step, count))))
            for places, fetch in self.data.fetch_jobs(self.numbers(part), max_bytes):
                yield partial(self._fetched, part[places], fetch)
            start, step = start + step, min(_LOOKUP_GROWTH * step, _MAX_LOOKUP)

    def _fetched(self, rows: Rows, fetch: Callable[[], Chunk]) -> Table:
        return self._decoded(rows, fetch())

    def _decoded(self, rows: Rows, records: Chunk) -> Table:
        return self._table(records, self.data.decode(records, self.contents), rows)

    def _table(self, records: Chunk | None, chunks: list[Chunk], rows: Rows) -> Table:
        schema, places = self._layout
        data = tuple(
            FreshData(chunks[place]) if isinstance(place, int) else place.pick(rows)
            for place in places
        )
        is_whole = self.data.columns is None and len(data) == len(chunks)
        return Table(schema, data, rows, ChunkData(records) if records and is_whole else None)

    @cached_property
    def _layout(self) -> tuple[Schema, list[Any]]:
        """The schema, and for each field its place among those stored, or else its data in `y`."""
        stored = self.contents.schema
        blank = tuple(map(ChunkData, no_rows(stored)))
        places = {id(data): place for place, data in enumerate(blank)}
        table = Table.of(Table(stored, blank, slice(0, 0)).columns, stored.forms)
        table = with_targets(table, self._y)
        in_y = [column for column in table.columns if id(column.data) not in places]
        if wrong := [column for column in in_y if column.data.length != self.rows]:
            message = Text(
                f"{names(column.key for column in wrong)} in y has "
                f"{counted(wrong[0].data.length, 'row')}, but ",
                self.data.location.label,
                f" has {self.rows:,}",
            )
            advice = "give y one row for each record, or name the target's key as a string"
            keys = [column.key for column in wrong]
            raise DataError(
                [finding("length-mismatch", message, advice, keys=keys, count=len(wrong))]
            )
        return table.schema, [places.get(id(data), data) for data in table.data]


class _NeedsSurveyError(Exception):
    """The files need a separate pass first, which finds their damage and their types."""


class _TrustingSource(RecordSource):
    """Files whose schema file is verified during the scan, along with every checksum."""

    def scan(self, rows: Rows | None = None) -> Iterator[Table]:
        assert rows is None, "a check reads all rows"
        location, options, restore = self.data.location, self.data.options, self.contents.restore
        scan, first = Scan(location, options, indexes=False), 0
        blocks = scan.decoded(
            lambda decoded, _: (decoded.rows, restore(decoded, options.max_record_bytes))
        )
        with _falling_back(), closed(blocks):
            for count, chunks in blocks:
                if first + count > self.rows:
                    raise _NeedsSurveyError
                yield self._table(None, chunks, slice(first, first := first + count))
        if first < self.rows or scan.warnings or location.mismatches(scan.digests):
            raise _NeedsSurveyError


def _refuse_pass(*_: object) -> NoReturn:
    raise _NeedsSurveyError


@contextmanager
def _falling_back() -> Iterator[None]:
    try:
        yield
    except (DataError, SchemaMismatchError):
        raise _NeedsSurveyError from None


def check_skipping_errors(source: Source, check: Callable[[Source], Result]) -> Result:
    """Call `check` on `source.skipping_errors()`, which takes a pass through TFRecord files.

    An intact export needs no such pass. So `check` is first tried on trust, and starts over at the
    first sign of damage or of a stale schema file.
    """
    if isinstance(source, RecordSource):
        with suppress(_NeedsSurveyError):
            return check(source.trusting_schema_file())
    return check(source.skipping_errors())
