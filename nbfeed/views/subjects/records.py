"""TFRecord files in the widget."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.feed.outputs import distinct_rows
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import Finding, Report
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.codes import Remedy
from nbfeed.records.encodings.common import SchemaMismatchError
from nbfeed.records.reading.data_set import DataSet
from nbfeed.records.reading.scan import Options
from nbfeed.records.reading.unpacking import RequestedEncoding
from nbfeed.runtime.jobs import Job
from nbfeed.sources.memory import names_columns
from nbfeed.sources.records import RecordSource
from nbfeed.storage.paths import shown_path
from nbfeed.views.access import Access
from nbfeed.views.checker import Checker
from nbfeed.views.fixes import Offer
from nbfeed.views.grid import GridColumn
from nbfeed.views.hidden_arrays import (
    Reading,
    arrays_in,
    given_in,
    kind_text,
    recognised_in,
    words_for,
)
from nbfeed.views.recipe import Fix, Named, definitions
from nbfeed.views.subjects.files import FileSubject, Shown
from nbfeed.views.subjects.subject import (
    Script,
    choice_calls,
    chosen,
)

_SECONDS_WORTH_WAITING = 3.0
_READING_OPTIONS = ("on_error", "max_record_bytes", "max_keys")
_SKIP = Fix("Skip the damaged records", skips_damage=True)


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
        self._spec: FeedSpec | None = None
        super().__init__(data, Path.cwd(), y.value)
        given = data.options.encodings or {}
        self._given_encodings = given_in(self.table.schema) if given == "infer" else dict(given)
        if y.value is not None and self.is_small:
            self.job.wait()  # so that a misspelt name raises, as it does for data

    @property
    def damage_fix(self) -> Fix | None:
        source = self._shown.source
        if not self.is_read or source is None or self._fed.options.on_error == "skip":
            return None
        is_damaged = any(_can_be_skipped(found) for found in source.contents.findings)
        return _SKIP if is_damaged and source.rows else None

    def reading(self) -> Reading | None:
        if not (found := self._still_bytes):
            return None
        text = f"The table shows {words_for(found)}, but checks and batches get the bytes."
        return Reading(text, self._call(found), True)

    def reading_fix(self, encodings: Mapping[str, RequestedEncoding] | None = None) -> Fix:
        """By default, for what has been recognised."""
        if not (encodings := encodings or self._still_bytes):
            raise ValueError("Those keys are read as arrays already.")
        return Fix(f"Read {words_for(encodings)}", reading=tuple(encodings.items()))

    def grid(self) -> list[GridColumn]:
        found = self._still_bytes
        return [self._as_arrays(c, found[c.key]) if c.key in found else c for c in super().grid()]

    def offers(self, found: Finding) -> list[Offer]:
        if _can_be_skipped(found) and self.damage_fix is not None:
            return [Offer(_SKIP.label, lambda: _SKIP)]
        return super().offers(found)

    def spec(self) -> FeedSpec:
        if not self._is_read_within(_SECONDS_WORTH_WAITING):
            raise ValueError("The files are still being read. This will show when that is done.")
        if self._spec is None:
            source = self._shown.source
            if (
                source is not None
                and Report(tuple(map(self._weighed, source.review(Report()).findings))).ok
            ):
                self._fed.learn_from(self._data)
            else:  # let the reader say, in its own words, why it stops
                self._fed.contents()
            self._spec = chosen(FeedSpec.of(RecordSource(self._fed, self._y)), self.fixes)
        return self._spec

    def script(self) -> Script:
        call = self._call({})
        x = repr(self._name) if call == f"nbfeed.open_tfrecord({self._name!r})" else call
        calls = choice_calls(self.shown(), self.fixes)
        if names_columns(self._y):
            return Script([], x if self._y is None else f"{x}, {self._y!r}", calls=calls)
        return Script(definitions([self._given_y]), f"{x}, {self._given_y.name}", calls=calls)

    def has_changed(self, is_thorough: bool) -> bool:
        # In a store that is a request for each file, which is too much for each scroll.
        return (is_thorough or self.access.path is None) and not self.location.is_current

    def facts(self) -> list[str]:
        fed = len(self.shown().plan.source)
        has_choices = any(fix.choice for fix in self.fixes)
        return super().facts() + [f"{fed:,} rows in this feed"] * has_choices

    def set_fixes(self, fixes: Sequence[Fix]) -> None:
        self.fixes, self._spec = tuple(fixes), None
        options = replace(self._options, on_error="skip") if self._skips else self._options
        if read := dict(pair for fix in fixes for pair in fix.reading):
            options = replace(options, encodings=self._given_encodings | read)
        is_other_reading = options.encodings != self._fed.options.encodings
        if options != self._fed.options:
            self._fed = DataSet(self.location, options, self._fed.columns, quiet=True)
        if not is_other_reading:
            self._check_again()
            return
        self.job.cancel()
        self.job.finishes_within(None)
        self._open(
            DataSet(
                self.location, replace(options, on_error=self._options.on_error), self._fed.columns
            )
        )
        self.revision += 1

    def set_targets(self, y: str | tuple[str, ...] | None) -> None:
        if y is None and self._data.contents().schema.targets:
            raise ValueError("The files were exported with this target. Choose another instead.")
        self._y, self._spec = y, None
        self._check_again()

    @cached_property
    def _recognised(self) -> dict[str, RequestedEncoding]:
        return recognised_in(self._fed, self.table.schema)

    @property
    def _still_bytes(self) -> dict[str, RequestedEncoding]:
        """What has been recognised, and no fix reads so yet."""
        read = {key for fix in self.fixes for key, _ in fix.reading}
        return {key: given for key, given in self._recognised.items() if key not in read}

    def _as_arrays(self, column: GridColumn, given: RequestedEncoding) -> GridColumn:
        def read(rows: Array) -> Array:
            grid = self._shown.grid
            with suppress(
                SchemaMismatchError, ValueError
            ):  # only the first records are known to fit
                numbers = np.array([grid.number(row) for row in rows] if grid else [], np.int64)
                if len(cells := arrays_in(self._data, numbers, column.key, given)) == len(rows):
                    return cells
            return column.read(rows)

        return replace(column, type=f"bytes, shown as {kind_text(given)}", read=read)

    def _call(self, encodings: Mapping[str, RequestedEncoding]) -> str:
        options, columns = self._fed.options, self._fed.columns
        told = {name: getattr(options, name) for name in _READING_OPTIONS}
        told = {name: value for name, value in told.items() if value != getattr(Options, name)}
        if columns is not None:
            told["columns"] = columns
        if encodings or options.encodings:
            in_use = (
                options.encodings
                if isinstance(options.encodings, Mapping)
                else self._given_encodings
            )
            told["encodings"] = {**in_use, **encodings} if encodings else options.encodings
        if options.cache is not None:
            told["cache"] = str(shown_path(options.cache.folder, self._folder))
        more = "".join(f", {name}={value!r}" for name, value in told.items()) + self.access.option
        return f"nbfeed.open_tfrecord({repr(self._name) if self._name else self._named()}{more})"

    @property
    def _skips(self) -> bool:
        return any(fix.skips_damage for fix in self.fixes)

    def _weighed(self, found: Finding) -> Finding:
        is_skipped = self._skips and _can_be_skipped(found)
        return replace(found, severity="warning") if is_skipped else found

    def _check_again(self) -> None:
        self._is_read_within(None)
        self.job.cancel()
        self.job.finishes_within(None)
        self._read(self._data, None)
        self._start()
        self.revision += 1

    def _work(self, job: Job[Any]) -> Shown:
        shown = self._shown if self._is_read.is_set() else super()._work(job)
        if shown.source is not None:
            rows = (
                distinct_rows(self.shown()) if any(f.choice for f in self.fixes) else shown.source
            )
            result = self.checker.of_rows(job, rows, self.encodings)
            self._shown, self.chain = replace(shown, report=result.report), result.chain
        return self._shown


def _can_be_skipped(finding: Finding) -> bool:
    return Remedy.SKIP_DAMAGE in definition_of(finding).remedies
