"""TFRecord files: the first records at once, and then a pass through all of them."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nbfeed.columns import Table, collect
from nbfeed.engine.feed import Feed
from nbfeed.engine.pipeline import Pipeline
from nbfeed.engine.plan import make_plan
from nbfeed.findings import DataError, Finding
from nbfeed.findings.wording import counted, size
from nbfeed.records.index import Index
from nbfeed.records.load import load
from nbfeed.records.location import Location
from nbfeed.records.naming import shown_path
from nbfeed.records.parse_code import code_for
from nbfeed.records.reader import as_data, open_tfrecord
from nbfeed.records.scan import Options
from nbfeed.records.schema import Schema
from nbfeed.views.example import ExampleView, record_view
from nbfeed.views.grid import PAGE_ROWS, GridColumn
from nbfeed.views.jobs import PATIENCE_SECONDS, Job
from nbfeed.views.record_rows import RecordRows
from nbfeed.views.subject import Script, Subject, key_facts, options_of

_FIRST_RECORDS = 2 * PAGE_ROWS
_LARGEST_BATCHED_IN_THE_WIDGET = 512 << 20


@dataclass(frozen=True)
class _Contents:
    """`rows` is None where the files could not be read at all."""

    rows: RecordRows | None
    sample: Table
    findings: list[Finding]


class FileSubject(Subject):
    """`folder` is where the paths in messages and in code start."""

    study: Job[_Contents]
    noun = "record"

    def __init__(
        self, location: Location, folder: Path, limits: Options, options: dict[str, Any]
    ) -> None:
        self.location, self._folder = location, folder
        self._limits = replace(limits, on_error="report")
        self.options = options_of(make_plan(0, **options))
        self._bytes = sum(path.stat().st_size for path in location.paths)
        self._contents = self._read(self._limits, _FIRST_RECORDS)
        self._source: Pipeline | None = None
        self._counted_bytes = 0
        self._declared = self._contents.rows.schema if self._contents.rows else Schema(())
        self._stored_raw = frozenset(field.name for field in self._declared.fields if field.raw)
        self.table = self._contents.sample
        self.study = Job(self._read_all)
        self.study.progress = "Counting the records", 0

    @property
    def rows(self) -> int:
        return self._contents.rows.count if self._contents.rows else 0

    @property
    def sampled_from(self) -> int:
        return self.rows

    @property
    def is_current(self) -> bool:
        return self.location.is_current

    @property
    def is_small(self) -> bool:
        return self._bytes < 4 << 20

    def facts(self) -> list[str]:
        count = counted(self.rows, "record")
        files = [counted(len(self.location.paths), "file")] * (len(self.location.paths) > 1)
        keys = [fact for fact in key_facts(self.table) if fact != "no target"]
        return [
            count if self.study.result else f"the first {count}",
            *keys,
            *files,
            size(self._bytes),
        ]

    def findings(self) -> list[Finding]:
        prefix = repr(f"{self._folder}{os.sep}")[1:-1]
        return [
            replace(found, message=found.message.replace(prefix, ""))
            if self._folder.name
            else found
            for found in self._contents.findings
        ]

    def row_numbers(self, found: Finding) -> list[int]:
        if len(self.location.paths) > 1:  # they count within a file
            return []
        # A damaged record is not among those shown.
        return list(found.rows) if found.code in ("not-example", "kind-conflict") else []

    def grid(self) -> list[GridColumn]:
        return self._contents.rows.grid() if self._contents.rows else []

    def example(self, row: int) -> ExampleView:
        assert self._contents.rows is not None
        return record_view(row, self._contents.rows.record(row))

    def parse_code(self) -> str:
        rows = self._contents.rows
        if rows is None or not rows.schema:
            raise ValueError("There are no Examples here, so there is nothing to parse.")
        return code_for(self.location.paths, rows.schema, self._folder)

    def script(self) -> Script:
        paths = [str(shown_path(path, self._folder)) for path in self.location.paths]
        opened = f"nbfeed.open_tfrecord({paths[0] if len(paths) == 1 else paths!r})"
        if self._declared.bare_x:
            return Script(
                [f"features, target = {opened}.to_arrays()"], "features, target", self.options
            )
        y = self._declared.layout.y
        arguments = "table" if y is None else f"table, {y!r}"
        return Script([f"table = {opened}.to_arrow()"], arguments, self.options)

    def reach(self, row: int) -> None:
        if row >= self.rows:
            self.study.finishes_within(None)

    def source(self) -> Pipeline:
        if self._source is None and (held := self._plain_bytes()) > _LARGEST_BATCHED_IN_THE_WIDGET:
            raise ValueError(
                f"Batching here would load at least {size(held)} into memory. "
                "nbfeed.open_tfrecord(path).batches(n) streams the file instead."
            )
        return self._loaded()

    def feed(self) -> Feed | None:
        try:
            self._loaded()
        except DataError:
            return None
        return super().feed()

    def _plain_bytes(self) -> int:
        """A compressed file's size on disk says little, so a small one is first counted."""
        if self._bytes > _LARGEST_BATCHED_IN_THE_WIDGET:
            return self._bytes
        while not self.study.finishes_within(PATIENCE_SECONDS):
            if self._counted_bytes > _LARGEST_BATCHED_IN_THE_WIDGET:
                break
        return self._counted_bytes

    def _loaded(self) -> Pipeline:
        if self._source is None:
            table = collect(*as_data(open_tfrecord(self.location.paths)))
            self._source = Pipeline(table, make_plan(table.rows))
        return self._source

    def _read_all(self, job: Job[_Contents]) -> _Contents:
        def watch(done: int, index: Index) -> None:
            self._counted_bytes = index.bytes
            told = f"{counted(index.count, 'record')} in {size(done)} of {size(self._bytes)}"
            job.advance(f"Reading: {told}", done / max(self._bytes, 1))

        self._contents = self._read(replace(self._limits, watch=watch), None)
        self.table = self._contents.sample
        self.revision += 1
        return self._contents

    def _read(self, options: Options, nrows: int | None) -> _Contents:
        try:
            loaded = load(self.location, options, keep=False, nrows=nrows)
        except DataError as error:
            return _Contents(None, Table(()), list(error.findings))
        rows = RecordRows(self.location, loaded, options.max_keys)
        return _Contents(rows, rows.sample(), loaded.all_findings)
