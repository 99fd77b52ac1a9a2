"""Reading TFRecord files for a view: the first records at once, and then all in the background."""

import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from nbfeed.columns import Table
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import DataError, Finding, Report
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.model import reworded
from nbfeed.findings.report import unread
from nbfeed.findings.text import FilePath, Part
from nbfeed.findings.wording import counted, quote, size
from nbfeed.pipelines.values import CheckResult
from nbfeed.records.reading.data_set import Contents, DataSet
from nbfeed.records.reading.unpacking import RequestedEncoding
from nbfeed.runtime.jobs import Job
from nbfeed.schema.fields import Role, Schema
from nbfeed.sources.records import RecordSource
from nbfeed.sources.source import MemorySource
from nbfeed.storage.paths import shown_path
from nbfeed.storage.store_paths import in_code
from nbfeed.views.checker import Checker, Checks
from nbfeed.views.grid import PAGE_ROWS
from nbfeed.views.hidden_arrays import Reading, describe_encodings, encodings_of
from nbfeed.views.model import (
    BuildModel,
    Edits,
    FeedSource,
    RecordFiles,
    ShownRows,
    ViewModel,
    sample_of,
)
from nbfeed.views.record_grid import RecordGrid

_FIRST_RECORDS = 2 * PAGE_ROWS
_MAX_QUICK_BYTES = 4 << 20


class RecordReader:
    """Counts the records of `data` once, for all the view models that are built from it."""

    def __init__(self, data: DataSet, folder: Path) -> None:
        self.data, self.folder = data.skipping_errors(progress=self._report_progress), folder
        self._is_counted = threading.Event()
        self._job: Job[CheckResult] | None = None
        self.first_rows, self._first_report = self._read(
            data.skipping_errors(), Edits(), None, _FIRST_RECORDS
        )

    def wait_until_counted(self, seconds: float | None) -> bool:
        assert self._job is not None
        self._job.start()
        return self._is_counted.wait(seconds)

    def stop(self) -> None:
        """Cancel the last model's job, and wait until it has left the files alone."""
        if self._job is not None:
            self._job.cancel()
            self._job.finishes_within(None)

    def model(
        self,
        edits: Edits,
        y: Any,
        checker: Checker,
        adjust: Callable[[Finding, ShownRows], Finding],
        check_values: Callable[[Job[Any], ShownRows], CheckResult] | None = None,
        arrays_as_bytes: Mapping[str, RequestedEncoding] | None = None,
    ) -> ViewModel:
        """A model whose job counts the records and then checks them. It has no feed yet."""

        def adjusted(report: Report, rows: ShownRows) -> Report:
            findings = (reworded(adjust(f, rows), self._relative) for f in report.findings)
            return replace(report, findings=tuple(findings))

        def show(rows: ShownRows, report: Report) -> None:
            model.rows = replace(rows, arrays_as_bytes=arrays_as_bytes or {})
            model.checks.early_report = adjusted(report, rows)

        def work(job: Job[Any]) -> CheckResult:
            try:
                if not self._is_counted.is_set():
                    show(*self._read(self.data, edits, y, None))
            except BaseException:  # or the first records would pass for all
                show(self._rows(None, edits, is_counted=True), Report())
                raise
            finally:
                self._is_counted.set()
            if check_values is None or model.rows.records is None:
                return CheckResult(model.checks.early_report)
            result = check_values(job, model.rows)
            return CheckResult(adjusted(result.report, model.rows), result.chain)

        known = self.first_rows, self._first_report
        if self._job is not None:
            self.wait_until_counted(None)
            self.stop()
            known = self._read(self.data, edits, y, None)
        self._job = checker.job(work)
        self._job.progress = "Counting the records", 0
        checks = Checks(self._job, Report(), is_quick=self.data.location.size < _MAX_QUICK_BYTES)
        model = ViewModel(known[0], checks, FeedSource(_no_feed, _no_feed, {}))
        show(*known)
        return model

    def path_arguments(self) -> str:
        """The arguments of `open_tfrecord` that name the files."""
        paths, split = self.data.location.paths, self.data.location.split
        if split is not None:
            return f"{in_code(shown_path(paths[0].parent, self.folder))!r}, split={split!r}"
        names = [in_code(shown_path(path, self.folder)) for path in paths]
        return repr(names[0] if len(names) == 1 else names)

    def _read(
        self, data: DataSet, edits: Edits, y: Any, nrows: int | None
    ) -> tuple[ShownRows, Report]:
        is_counted = nrows is None
        try:
            contents = (
                data.contents() if is_counted else Contents.of(data.load(keep=False, nrows=nrows))
            )
            source = RecordSource(data, y, contents)
            return self._rows(source, edits, is_counted=is_counted), source.review(Report())
        except DataError as error:
            return self._rows(None, edits, is_counted=is_counted), unread(error.findings)

    def _rows(self, source: RecordSource | None, edits: Edits, *, is_counted: bool) -> ShownRows:
        """The rows of `source`, which is None if the files cannot be read at all."""
        table, grid = Table.of((), {Role.FEATURE: "dict"}), None
        spec, location = FeedSpec.of(MemorySource(table)), self.data.location
        if source is not None:
            spec, grid = edits.select_rows(FeedSpec.of(source)), RecordGrid(source)
            table = replace(sample_of(spec), records=None)  # to spare memory
        count, mixed_keys = (grid.rows, grid.mixed_keys) if grid else (0, [])
        facts = [("" if is_counted else "the first ") + counted(count, "record")]
        if is_counted and grid and len(grid.too_large):
            facts.append(f"{len(grid.too_large):,} too large to show")
        if is_counted and grid and grid.lost:
            facts.append(f"{grid.lost} lost")
        facts.append(counted(len(table.schema.features) + len(mixed_keys), "feature"))
        if table.schema.targets:
            facts.append(counted(len(table.schema.targets), "target"))
        if len(location.paths) > 1:
            facts.append(counted(len(location.paths), "file"))
        facts.append(size(location.size))
        if edits.chooses_rows:
            facts.append(f"{len(spec.plan.source):,} rows in this feed")
        return ShownRows(
            spec, table, count, facts, is_counted, can_show_findings=grid is not None, records=grid
        )

    def _report_progress(self, done: int, total: int | None) -> None:
        def records(done: int, total: int) -> str:
            return f"{done:,} of about {counted(total, 'record')}"

        if self._job is not None and not self._is_counted.is_set():
            self._job.reporter("Reading", records)(done, total)

    def _relative(self, part: Part) -> Part:
        if isinstance(part, FilePath) and self.folder.name:
            return FilePath(part.path.removeprefix(f"{self.folder}{os.sep}"))
        return part


def viewer_input(data: DataSet, folder: Path) -> BuildModel:
    """Files in the viewer, which looks for damage but does not check values."""
    reader, location = RecordReader(data, folder), data.location

    def open_call(encodings: Mapping[str, RequestedEncoding]) -> str:
        option = f", encodings={encodings!r}" if encodings else ""
        return f"nbfeed.open_tfrecord({reader.path_arguments()}{option})"

    def reading() -> Reading | None:
        if location.split is not None:
            text = f"This is the split {quote(location.split)} of a TensorFlow Datasets folder."
            return Reading(text, open_call({}), can_apply=False)
        declared = encodings_of(location.declared or Schema(()))
        inferred = {
            k: e for k, e in encodings_of(model.rows.table.schema).items() if k not in declared
        }
        text = f"This shows {describe_encodings(inferred)}."
        return Reading(text, open_call(inferred), can_apply=False) if inferred else None

    model = reader.model(Edits(), None, Checker(), _excuse_viewer_limit)
    model.files = RecordFiles(folder, open_call, reading, reader.wait_until_counted)
    return lambda _: model


def _excuse_viewer_limit(finding: Finding, rows: ShownRows) -> Finding:
    """The viewer sets its own limits, so a record that exceeds them is not an error."""
    if not definition_of(finding).is_reader_limit:
        return finding
    return replace(
        finding,
        severity="warning" if rows.records and len(rows.records.too_large) else finding.severity,
        help="the viewer neither shows nor verifies that much; open the file in a notebook",
    )


def _no_feed() -> NoReturn:
    raise ValueError("The viewer makes no batches. Open the file in a notebook for those.")
