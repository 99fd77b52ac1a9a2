"""TFRecord files: the first records at once, then a pass through all, and then their values."""

import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nbfeed.columns import Array, Table
from nbfeed.feed.outputs import own_rows
from nbfeed.feed.pipeline import Pipeline
from nbfeed.findings import DataError, Finding, Report
from nbfeed.findings.report import unread
from nbfeed.findings.wording import counted, size
from nbfeed.records.parse_code import code_for
from nbfeed.records.reading.data_set import Contents, DataSet
from nbfeed.records.reading.scan import Options
from nbfeed.schema.fields import Role
from nbfeed.sources.memory import names_columns
from nbfeed.sources.records import RecordSource
from nbfeed.storage.paths import shown_path
from nbfeed.storage.store_paths import in_code
from nbfeed.views.access import Access
from nbfeed.views.checker import Checker
from nbfeed.views.fixes import Offer
from nbfeed.views.grid import PAGE_ROWS, GridColumn
from nbfeed.views.jobs import Job
from nbfeed.views.recipe import Fix, Named, definitions
from nbfeed.views.record_grid import RecordGrid, mixed_handle, rows_of_other_kinds
from nbfeed.views.subjects.subject import (
    Script,
    Subject,
    choice_calls,
    chosen,
    sample_of,
)

_FIRST_RECORDS = 2 * PAGE_ROWS
_SECONDS_WORTH_WAITING = 3.0
_READING_OPTIONS = ("on_error", "max_record_bytes", "max_keys")
_OF_LOST_RECORDS = ("bad-checksum", "truncated-record", "over-limit")
_CAN_BE_SKIPPED = (*_OF_LOST_RECORDS, "not-example", "not-tfrecord")
_SKIP = Fix("Skip the damaged records", skips_damage=True)


@dataclass(frozen=True)
class _Shown:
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
        self._data, self._is_read = data.forgiving(watch=self._watch), threading.Event()
        self._start()
        self._read(data.forgiving(), _FIRST_RECORDS)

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
        report, prefix = self._shown.report, repr(f"{self._folder}{os.sep}")[1:-1]
        findings = [self._weighed(found) for found in report.findings]
        if self._folder.name:
            findings = [replace(f, message=f.message.replace(prefix, "")) for f in findings]
        return replace(report, findings=tuple(findings))

    def shown(self) -> Pipeline:
        source = self._shown.source
        return super().shown() if source is None else chosen(Pipeline.of(source), self.fixes)

    def numbers(self, positions: Array) -> Array:
        return positions if self._shown.grid is None else self._shown.grid.numbers(positions)

    def has_rows(self, found: Finding) -> bool:
        # Damaged records are not among those shown.
        return bool(found.rows and self._shown.source) and found.code not in _OF_LOST_RECORDS

    def rows_of(self, found: Finding, tables: Iterable[Table]) -> Array:
        find = rows_of_other_kinds if found.code == "kind-conflict" else super().rows_of
        return find(found, tables)

    def other_records(self, found: Finding) -> Array | None:
        grid = self._shown.grid
        return grid.others if grid and found.code == "not-example" else None

    def other_columns(self, found: Finding) -> list[str]:
        is_mixed = self._shown.grid is not None and found.code == "kind-conflict"
        return [mixed_handle(key) for key in found.keys if is_mixed]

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

    def reach(self, row: int) -> None:
        if row >= self.rows:
            self._is_read_within(None)

    def pipeline(self) -> Pipeline:
        raise ValueError("The viewer makes no batches. Open the file in a notebook for those.")

    def script(self) -> Script:
        raise ValueError("The viewer has no code but the parse code.")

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

    def _start(self) -> None:
        self.job = self.checker.job(self._work)
        self.job.progress = "Counting the records", 0

    def _work(self, job: Job[Any]) -> _Shown:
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

    def _watch(self, done: int, records: int) -> None:
        if not self._is_read.is_set():
            told = f"{counted(records, 'record')} in {size(done)} of {size(self.location.size)}"
            self.job.advance(f"Reading: {told}", done / max(self.location.size, 1))

    def _read(self, data: DataSet, nrows: int | None) -> None:
        try:
            contents = (
                data.contents()
                if nrows is None
                else Contents.of(data.load(keep=False, nrows=nrows))
            )
            # Whether y fits can be told only from all the records.
            source = RecordSource(data, self._y if nrows is None else None, contents)
            sample = sample_of(chosen(Pipeline.of(source), self.fixes))
            self.table = replace(sample, records=None)  # to spare memory
            self._shown = _Shown(source.review(Report()), source, RecordGrid(source))
        except DataError as error:
            self._show_nothing(unread(error.findings))

    def _show_nothing(self, report: Report) -> None:
        self.table, self._shown = Table.of((), {Role.FEATURE: "dict"}), _Shown(report)


class RecordsSubject(FileSubject):
    """Files in the widget, where their values are checked too, and they can be fed.

    `name` is what the user called them, if that was one path.
    """

    can_choose_rows = True

    def __init__(
        self, data: DataSet, y: Named, name: str | None, checker: Checker, access: Access
    ) -> None:
        self.checker, self.access = checker, access
        self._given_y, self._name, self.can_choose_target = y, name, names_columns(y.value)
        self._options = data.options
        self._fed = DataSet(data.location, data.options, data.columns, quiet=True)
        self._pipeline: Pipeline | None = None
        super().__init__(data, Path.cwd(), y.value)
        if y.value is not None and self.is_small:
            self.job.wait()  # so that a misspelt name raises, as it does for data

    @property
    def damage_fix(self) -> Fix | None:
        source = self._shown.source
        if not self.is_read or source is None or self._fed.options.on_error == "skip":
            return None
        is_damaged = any(found.code in _CAN_BE_SKIPPED for found in source.contents.findings)
        return _SKIP if is_damaged and source.rows else None

    def offers(self, found: Finding) -> list[Offer]:
        if found.code in _CAN_BE_SKIPPED and self.damage_fix is not None:
            return [Offer(_SKIP.label, lambda: _SKIP)]
        return super().offers(found)

    def pipeline(self) -> Pipeline:
        if not self._is_read_within(_SECONDS_WORTH_WAITING):
            raise ValueError("The files are still being read. This will show when that is done.")
        if self._pipeline is None:
            source = self._shown.source
            if (
                source is not None
                and Report(tuple(map(self._weighed, source.review(Report()).findings))).ok
            ):
                self._fed.learn_from(self._data)
            else:  # let the reader say, in its own words, why it stops
                self._fed.contents()
            self._pipeline = chosen(Pipeline.of(RecordSource(self._fed, self._y)), self.fixes)
        return self._pipeline

    def script(self) -> Script:
        paths = [in_code(shown_path(path, self._folder)) for path in self.location.paths]
        options = {name: getattr(self._fed.options, name) for name in _READING_OPTIONS}
        told = [f", {k}={v!r}" for k, v in options.items() if v != getattr(Options, k)]
        told += [f", columns={self._fed.columns!r}"] * (self._fed.columns is not None)
        if (cache := self._fed.options.cache) is not None:
            told.append(f", cache={str(shown_path(cache.folder, self._folder))!r}")
        told += filter(None, [self.access.option])
        named = self._name or (paths[0] if len(paths) == 1 else paths)
        is_plain = self._name and not told
        x = repr(named) if is_plain else f"nbfeed.open_tfrecord({named!r}{''.join(told)})"
        calls = choice_calls(self.shown(), self.fixes)
        if names_columns(self._y):
            return Script([], x if self._y is None else f"{x}, {self._y!r}", calls=calls)
        return Script(definitions([self._given_y]), f"{x}, {self._given_y.name}", calls=calls)

    def has_changed(self, is_thorough: bool) -> bool:
        return not self.location.is_current

    def facts(self) -> list[str]:
        fed = len(self.shown().plan.source)
        has_choices = any(fix.choice for fix in self.fixes)
        return super().facts() + [f"{fed:,} rows in this feed"] * has_choices

    def set_fixes(self, fixes: Sequence[Fix]) -> None:
        self.fixes, self._pipeline = tuple(fixes), None
        options = replace(self._options, on_error="skip") if self._skips else self._options
        if options != self._fed.options:
            self._fed = DataSet(self.location, options, self._fed.columns, quiet=True)
        self._check_again()

    def set_targets(self, y: str | tuple[str, ...] | None) -> None:
        if y is None and self._data.contents().schema.targets:
            raise ValueError("The files were exported with this target. Choose another instead.")
        self._y, self._pipeline = y, None
        self._check_again()

    @property
    def _skips(self) -> bool:
        return any(fix.skips_damage for fix in self.fixes)

    def _weighed(self, found: Finding) -> Finding:
        is_skipped = self._skips and found.code in _CAN_BE_SKIPPED
        return replace(found, severity="warning") if is_skipped else found

    def _check_again(self) -> None:
        self._is_read_within(None)
        self.job.cancel()
        self.job.finishes_within(None)
        self._read(self._data, None)
        self._start()
        self.revision += 1

    def _work(self, job: Job[Any]) -> _Shown:
        shown = self._shown if self._is_read.is_set() else super()._work(job)
        if shown.source is not None:
            rows = own_rows(self.shown()) if any(f.choice for f in self.fixes) else shown.source
            result = self.checker.of_rows(job, rows, self.encodings)
            self._shown, self.chain = replace(shown, report=result.report), result.chain
        return self._shown
