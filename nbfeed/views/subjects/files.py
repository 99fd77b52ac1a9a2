"""TFRecord files: the first records at once, then a pass through all, and then their values."""

import os
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nbfeed.columns import Array, Table
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import DataError, Finding, Report
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.model import reworded
from nbfeed.findings.report import unread
from nbfeed.findings.text import FilePath, Part
from nbfeed.findings.wording import counted, quote, size
from nbfeed.records.parse_code import code_for
from nbfeed.records.reading.data_set import Contents, DataSet
from nbfeed.records.reading.unpacking import RequestedEncoding
from nbfeed.runtime.jobs import Job
from nbfeed.schema.fields import Role, Schema
from nbfeed.sources.records import RecordSource
from nbfeed.storage.paths import shown_path
from nbfeed.storage.store_paths import in_code
from nbfeed.views.grid import PAGE_ROWS, GridColumn, by_handle
from nbfeed.views.hidden_arrays import RawPreview, Reading, given_in, raw_preview, words_for
from nbfeed.views.record_grid import RecordGrid, mixed_handle, rows_of_other_kinds
from nbfeed.views.subjects.subject import (
    Script,
    Subject,
    chosen,
    sample_of,
)

_FIRST_RECORDS = 2 * PAGE_ROWS


@dataclass(frozen=True)
class Shown:
    """There is no `source` and no `grid` where the files could not be read at all."""

    report: Report
    source: RecordSource | None = None
    grid: RecordGrid | None = None


class FileSubject(Subject):
    """Only looks for damage, as the viewer does. `folder` is where the paths in messages start."""

    job: Job[Any]
    noun = "record"

    def __init__(self, data: DataSet, folder: Path, y: Any = None) -> None:
        self.location, self._folder, self._y = data.location, folder, y
        self._open(data)

    @property
    def rows(self) -> int:
        grid = self._shown.grid
        return 0 if grid is None else grid.rows

    @property
    def is_read(self) -> bool:
        return self._is_read.is_set()

    @property
    def is_small(self) -> bool:
        return self.location.size < 4 << 20

    def facts(self) -> list[str]:
        is_read, grid, paths = self.is_read, self._shown.grid, self.location.paths
        count = counted(self.rows, "record")
        told = [count if is_read else f"the first {count}"]
        if is_read and grid is not None:
            told += [f"{len(grid.too_large):,} too large to show"] * bool(len(grid.too_large))
            told += [f"{grid.lost} lost"] * bool(grid.lost)
        schema, mixed = self.table.schema, len(grid.mixed_keys) if grid else 0
        return [
            *told,
            counted(len(schema.features) + mixed, "feature"),
            *[counted(len(schema.targets), "target")] * bool(schema.targets),
            *[counted(len(paths), "file")] * (len(paths) > 1),
            size(self.location.size),
        ]

    def report(self) -> Report:
        report = self._shown.report
        findings = (reworded(self._weighed(found), self._in_folder) for found in report.findings)
        return replace(report, findings=tuple(findings))

    def shown(self) -> FeedSpec:
        source = self._shown.source
        return super().shown() if source is None else chosen(FeedSpec.of(source), self.fixes)

    def numbers(self, positions: Array) -> Array:
        return positions if self._shown.grid is None else self._shown.grid.numbers(positions)

    def has_rows(self, found: Finding) -> bool:
        # Damaged records are not among those shown.
        return bool(found.rows and self._shown.source) and not definition_of(found).loses_records

    def rows_of(self, found: Finding, tables: Iterable[Table]) -> Array:
        find = rows_of_other_kinds if self.other_columns(found) else super().rows_of
        return find(found, tables)

    def other_records(self, found: Finding) -> Array | None:
        grid = self._shown.grid
        return grid.others if grid and found.code == "not-example" else None

    def other_columns(self, found: Finding) -> list[str]:
        mixed = self._shown.grid.mixed_keys if self._shown.grid else []
        return [mixed_handle(key) for key in found.keys if key in mixed]

    def missing_before(self, rows: list[int]) -> list[tuple[int, str]]:
        grid = self._shown.grid
        return [] if grid is None else grid.missing_before(rows)

    def grid(self) -> list[GridColumn]:
        return [] if self._shown.grid is None else self._shown.grid.columns()

    def record(self, number: int) -> bytes:
        assert self._shown.grid is not None
        return self._shown.grid.record(number)

    def parse_code(self) -> str:
        self._is_read_within(None)  # the first records alone could give the wrong types
        source, grid = self._shown.source, self._shown.grid
        if source is None or grid is None or not (source.schema or grid.mixed_keys):
            raise ValueError("No Examples could be read here, so there is nothing to parse.")
        code = code_for(self.location.paths, source.schema, self._folder, grid.mixed_keys)
        if unread := len(grid.too_large):
            return f"# This may not fit {counted(unread, 'record')} too large to read here.\n{code}"
        return code

    def reading(self) -> Reading | None:
        declared, split = self.location.declared or Schema(()), self.location.split
        if split is not None:
            text = f"This is the split {quote(split)} of a TensorFlow Datasets folder."
            return Reading(text, self._call({}), False)
        found = given_in(self.table.schema)
        found = {key: given for key, given in found.items() if key not in given_in(declared)}
        return (
            Reading(f"This shows {words_for(found)}.", self._call(found), False) if found else None
        )

    def preview_raw(self, row: int, column: str, dtype: str, shape: str, start: int) -> RawPreview:
        key, grid = self.key_of_bytes(column), self._shown.grid
        assert grid is not None
        typed = dtype, shape, start
        return raw_preview(
            self._data, grid.number(row), key, *typed, lambda raw: self._call({key: raw})
        )

    def key_of_bytes(self, column: str) -> str:
        if (found := by_handle(self.table).get(column)) is None or found.type.dtype != "bytes":
            raise ValueError("That column no longer holds bytes.")
        return found.field.key

    def reach(self, row: int) -> None:
        if row >= self.rows:
            self._is_read_within(None)

    def spec(self) -> FeedSpec:
        raise ValueError("The viewer makes no batches. Open the file in a notebook for those.")

    def script(self) -> Script:
        raise ValueError("The viewer has no code but the parse code.")

    def _in_folder(self, part: Part) -> Part:
        if isinstance(part, FilePath) and self._folder.name:
            return FilePath(part.path.removeprefix(f"{self._folder}{os.sep}"))
        return part

    def _weighed(self, found: Finding) -> Finding:
        """The viewer's limits are its own, so a record that is over them is no fault."""
        if found.code != "over-limit":
            return found
        grid = self._shown.grid
        return replace(
            found,
            severity="warning" if grid and len(grid.too_large) else found.severity,
            help="the viewer neither shows nor verifies that much; open the file in a notebook",
        )

    def _call(self, encodings: Mapping[str, RequestedEncoding]) -> str:
        """The Python that opens the files, with these encodings too."""
        more = f", encodings={encodings!r}" * bool(encodings)
        return f"nbfeed.open_tfrecord({self._named()}{more})"

    def _named(self) -> str:
        """The arguments of `open_tfrecord` that say which files."""
        paths, split = self.location.paths, self.location.split
        if split is not None:
            return f"{in_code(shown_path(paths[0].parent, self._folder))!r}, split={split!r}"
        names = [in_code(shown_path(path, self._folder)) for path in paths]
        return repr(names[0] if len(names) == 1 else names)

    def _open(self, data: DataSet) -> None:
        self._data, self._is_read = (
            data.skipping_errors(progress=self._report_reading),
            threading.Event(),
        )
        self._start()
        self._read(data.skipping_errors(), _FIRST_RECORDS)

    def _start(self) -> None:
        self.job = self.checker.job(self._work)
        self.job.progress = "Counting the records", 0

    def _work(self, job: Job[Any]) -> Shown:
        try:
            self._read(self._data, None)
        except BaseException:
            self._show_nothing(Report())  # or the first records would pass for all
            raise
        finally:
            self._is_read.set()
            self.revision += 1
        return self._shown

    def _is_read_within(self, seconds: float | None) -> bool:
        self.job.start()
        return self._is_read.wait(seconds)

    def _report_reading(self, done: int, total: int | None) -> None:
        def records(done: int, total: int) -> str:
            return f"{done:,} of about {counted(total, 'record')}"

        if not self._is_read.is_set():
            self.job.reporter("Reading", records)(done, total)

    def _read(self, data: DataSet, nrows: int | None) -> None:
        try:
            contents = (
                data.contents()
                if nrows is None
                else Contents.of(data.load(keep=False, nrows=nrows))
            )
            # Whether y fits can be told only from all the records.
            source = RecordSource(data, self._y if nrows is None else None, contents)
            sample = sample_of(chosen(FeedSpec.of(source), self.fixes))
            self.table = replace(sample, records=None)  # to spare memory
            self._shown = Shown(source.review(Report()), source, RecordGrid(source))
        except DataError as error:
            self._show_nothing(unread(error.findings))

    def _show_nothing(self, report: Report) -> None:
        self.table, self._shown = Table.of((), {Role.FEATURE: "dict"}), Shown(report)
