"""The view model of TFRecord files in the widget, which checks their values and batches them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from nbfeed.feed.outputs import distinct_rows
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import Finding, Report
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.codes import Remedy
from nbfeed.pipelines.values import CheckResult
from nbfeed.records.reading.data_set import DataSet
from nbfeed.records.reading.scan import Options
from nbfeed.records.reading.unpacking import RequestedEncoding
from nbfeed.runtime.jobs import Job
from nbfeed.sources.memory import names_columns
from nbfeed.sources.records import RecordSource
from nbfeed.storage.disk import describing_files, stamp_of
from nbfeed.storage.paths import shown_path
from nbfeed.views.checker import Checker
from nbfeed.views.hidden_arrays import Reading, describe_encodings, encodings_of, recognise_arrays
from nbfeed.views.inputs.record_files import RecordReader
from nbfeed.views.model import Editing, Edits, FeedSource, RecordFiles, ShownRows, ViewModel
from nbfeed.views.recipe import SKIP_DAMAGE, Named, Offer, Script, StoreAccess, definitions

_MAX_WAIT_SECONDS = 3.0


class RecordsInput:
    """Builds view models of `data`. `name` is the path that the user passed, if there was one."""

    def __init__(
        self, data: DataSet, y: Named, name: str | None, checker: Checker, access: StoreAccess
    ) -> None:
        self._data, self._y, self._name = data, y, name
        self._checker, self._access = checker, access
        self._local_paths = [path for path in data.location.paths if isinstance(path, Path)]
        self._description_stamp = stamp_of(describing_files(self._local_paths))
        self._reader = RecordReader(data, Path.cwd())
        # The reader always skips damage. The feed's data set does so only if it is asked to.
        self._feed_data = DataSet(data.location, data.options, data.columns, quiet=True)
        schema, passed = self._reader.first_rows.table.schema, data.options.encodings or {}
        self._passed_encodings = encodings_of(schema) if passed == "infer" else dict(passed)
        self._recognised = recognise_arrays(self._feed_data, schema)

    def __call__(self, edits: Edits) -> ViewModel:
        if edits.targets is None and self._reader.data.contents().schema.targets:
            raise ValueError("The files were exported with this target. Choose another instead.")
        y = self._y.value if edits.targets is ... else edits.targets
        skips_damage = SKIP_DAMAGE in edits.fixes
        decoded = dict(pair for fix in edits.fixes for pair in fix.reading)
        as_bytes = {key: e for key, e in self._recognised.items() if key not in decoded}
        self._set_options(skips_damage, decoded)
        reader, feed_data = self._reader, self._feed_data

        def excuse_skipped(finding: Finding, _: ShownRows) -> Finding:
            is_skipped = skips_damage and _can_be_skipped(finding)
            return replace(finding, severity="warning") if is_skipped else finding

        def check_values(job: Job[Any], rows: ShownRows) -> CheckResult:
            source = distinct_rows(rows.spec) if edits.chooses_rows else rows.spec.source
            return self._checker.check_rows(job, source, edits.encodings)

        @cache
        def spec() -> FeedSpec:
            if not reader.wait_until_counted(_MAX_WAIT_SECONDS):
                raise ValueError(
                    "The files are still being read. This will show when that is done."
                )
            rows = model.rows
            findings = rows.records.source.review(Report()).findings if rows.records else ()
            if rows.records and Report(tuple(excuse_skipped(f, rows) for f in findings)).ok:
                feed_data.learn_from(reader.data)
            else:
                feed_data.contents()  # raises the reader's own error
            return edits.select_rows(FeedSpec.of(RecordSource(feed_data, y)))

        def script() -> Script:
            call, calls = self._open_call({}), edits.selection_calls(model.rows.spec)
            x = repr(self._name) if call == f"nbfeed.open_tfrecord({self._name!r})" else call
            if names_columns(y):
                return Script([], x if y is None else f"{x}, {y!r}", calls=calls)
            return Script(definitions([self._y]), f"{x}, {self._y.name}", calls=calls)

        def can_skip_damage() -> bool:
            records = model.rows.records if model.rows.is_counted else None
            if records is None or not records.source.rows or feed_data.options.on_error == "skip":
                return False
            return any(map(_can_be_skipped, records.source.contents.findings))

        def offers(finding: Finding) -> list[Offer]:
            return [Offer.of(SKIP_DAMAGE)] if _can_be_skipped(finding) and can_skip_damage() else []

        def reading() -> Reading | None:
            shown = describe_encodings(as_bytes)
            text = f"The table shows {shown}, but checks and batches get the bytes."
            return Reading(text, self._open_call(as_bytes), can_apply=True) if as_bytes else None

        model = reader.model(edits, y, self._checker, excuse_skipped, check_values, as_bytes)
        model.feed = FeedSource(spec, script, edits.encodings, self._data.location.folder)
        model.editing = Editing(
            can_choose_rows=True,
            can_choose_target=names_columns(self._y.value),
            offers=offers,
            can_skip_damage=can_skip_damage,
        )
        model.files = RecordFiles(
            reader.folder, self._open_call, reading, reader.wait_until_counted
        )
        model.has_changed = self._has_changed
        if edits == Edits() and y is not None and model.checks.is_quick:
            model.checks.job.wait()  # so that a misspelt target raises, as it does for data
        return model

    def _set_options(self, skips_damage: bool, decoded: dict[str, RequestedEncoding]) -> None:
        """Apply the fixes to the reading options. Other encodings need a new pass of the files."""
        data, options = self._data, self._data.options
        if decoded:
            options = replace(options, encodings=self._passed_encodings | decoded)
        if options.encodings != self._feed_data.options.encodings:
            self._reader.stop()
            self._reader = RecordReader(
                DataSet(data.location, options, data.columns), self._reader.folder
            )
        if skips_damage:
            options = replace(options, on_error="skip")
        if options != self._feed_data.options:
            self._feed_data = DataSet(data.location, options, data.columns, quiet=True)

    def _has_changed(self, is_thorough: bool) -> bool:
        if self._description_stamp != stamp_of(describing_files(self._local_paths)):
            return True
        # In a store this takes a request for each file, which is too much for each scroll.
        return (is_thorough or self._access.path is None) and not self._data.location.is_current

    def _open_call(self, more_encodings: Mapping[str, RequestedEncoding]) -> str:
        options, reader = self._feed_data.options, self._reader
        passed = {
            name: getattr(options, name)
            for name in ("on_error", "max_record_bytes", "max_keys")
            if getattr(options, name) != getattr(Options, name)
        }
        if self._data.columns is not None:
            passed["columns"] = self._data.columns
        encodings = options.encodings
        if more_encodings:
            in_use = encodings if isinstance(encodings, Mapping) else self._passed_encodings
            encodings = {**in_use, **more_encodings}
        if encodings:
            passed["encodings"] = encodings
        if options.cache is not None:
            passed["cache"] = str(shown_path(options.cache.folder, reader.folder))
        paths = repr(self._name) if self._name else reader.path_arguments()
        keywords = "".join(f", {name}={value!r}" for name, value in passed.items())
        return f"nbfeed.open_tfrecord({paths}{keywords}{self._access.option})"


def _can_be_skipped(finding: Finding) -> bool:
    return Remedy.SKIP_DAMAGE in definition_of(finding).remedies
