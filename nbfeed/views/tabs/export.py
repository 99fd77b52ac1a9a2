"""The Export tab: an export that runs in the background, and is read back once it is written."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nbfeed.export.chunks import rows_to_store
from nbfeed.export.options import Settings, validate_encodings, validate_options
from nbfeed.export.result import ExportResult, split_parse_code, summary_of
from nbfeed.export.write import export_together
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.splitting import split
from nbfeed.findings import DataError
from nbfeed.findings.wording import counted, joined, printable, quote_path
from nbfeed.records.encodings.choice import with_encoding
from nbfeed.records.reading.load import load
from nbfeed.records.reading.location import Location
from nbfeed.records.reading.scan import Options
from nbfeed.runtime.jobs import CELL_IS_RUNNING, PATIENCE_SECONDS, CancelledError, Job, error_text
from nbfeed.schema.encodings import written_for
from nbfeed.sources.split_folders import one_split
from nbfeed.storage.commit import replaced_files
from nbfeed.storage.names import data_names
from nbfeed.storage.remote.urls import without_secrets
from nbfeed.storage.store_paths import AnyPath
from nbfeed.storage.user_paths import as_path, beside
from nbfeed.views.code import ExportForm, code_of, export_inputs
from nbfeed.views.controls import parse_field
from nbfeed.views.fixes import encoding_fix
from nbfeed.views.grid import by_handle
from nbfeed.views.requests import request
from nbfeed.views.tabs.estimate import Estimate, estimate, sample_output, stored_encodings
from nbfeed.views.tabs.tab import State, Tab

_MAX_LISTED_FILES = 50
_MAX_UNWATCHED_SECONDS = 3.0

_Parts = tuple[list[FeedSpec], list[str]]  # the parts of a split, and its warnings


@dataclass(frozen=True)
class ExportStatus:
    """The state of the last export. In the phase "exists", `files` lists what it would replace."""

    phase: Literal["idle", "running", "exists", "failed", "cancelled", "done"]
    text: str = ""
    share: float | None = None
    can_cancel: bool = False
    form: ExportForm | None = None
    files: list[str] = field(default_factory=list)
    read_back: str | None = None
    warnings: list[str] = field(default_factory=list)
    parse_code: str | None = None
    label_map: str | None = None


class CancelWindow:
    """The time during which a view shows Cancel. No file is replaced until the view hides it.

    A click can wait behind a running cell. But requests keep their order, so once a view has
    heard that the window is closed and asks again, no Cancel can still be on its way.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self.is_closed, self._polls_due = False, 0

    def poll(self) -> bool:
        """Whether the view that asks may go on showing Cancel."""
        with self._changed:
            self._polls_due = max(self._polls_due - 1, 0) if self.is_closed else 2
            self._changed.notify()
            return not self.is_closed

    def close(self, job: Job[Any], *, waits_for_views: bool) -> None:
        unwatched = 0.0
        with self._changed:
            self.is_closed = True
            while waits_for_views and self._polls_due and unwatched < _MAX_UNWATCHED_SECONDS:
                self._changed.wait(PATIENCE_SECONDS)
                unwatched = 0 if CELL_IS_RUNNING.is_set() else unwatched + PATIENCE_SECONDS
        job.reporter("Putting the files in place")(1, 1)


class ExportTab(Tab):
    name = "Export"
    cancel_window: CancelWindow
    _form: ExportForm | None = None  # that of the last export
    _inputs: list[str] | None = None  # the lines of code that its content depends on
    _earlier_split: tuple[AnyPath, ...] = ()  # the files of the split that it replaced
    _asked_about: set[AnyPath] | None = None  # the files of an open question about overwriting
    _path_with_keys: AnyPath | None = None  # the last URL that was typed with credentials

    @request()
    def estimate(self, in_batch_order: bool) -> Estimate:
        spec = self._spec(in_batch_order)
        return estimate(spec, stored_encodings(self.session), self._part(spec))

    @request()
    def set_encoding(self, column: str, encoding: str | None) -> State:
        """Replace the fix that sets the column's encoding. Its default encoding needs no fix."""
        chosen = by_handle(sample_output(self.session.spec().once()).table)[column]
        valid = validate_encodings({chosen.key: encoding})[chosen.key]
        with_encoding(chosen, valid)  # raises if it does not fit
        fixes = [
            f for f in self.session.edits.fixes if not (f.encoding and f.encoding[0] == chosen.key)
        ]
        if valid != written_for(chosen.field.encoding, chosen.type):
            fixes.append(encoding_fix(chosen.key, valid))
        return self.edit(fixes=tuple(fixes))

    @request(verifies_data=True)
    def export(
        self,
        path: str,
        shards: str,
        compression: str,
        in_batch_order: bool,
        overwrite: bool,
        split: str = "",
        stratify: bool = False,
    ) -> ExportStatus:
        """Start an export, with the form's fields as they were typed. `split` is like "80/20"."""
        if self.session.is_exporting:
            return self.export_status()
        count = None if (typed := parse_field("shards", shards)) == 1 else typed
        percents = tuple(parse_field("split", part) for part in split.split("/")[:3] if split)
        # The form goes back to the page and into `code`, so it must not hold a URL's credentials.
        if (shown := without_secrets(path := path.strip())) != path:
            self._path_with_keys = as_path(path)
        stratify = stratify and bool(percents)
        if (preprocessed := self.session.model.feed.preprocessed) is not None:
            percents, stratify = preprocessed.percents, False
        return self._start(
            ExportForm(
                shown, count, compression or None, in_batch_order, overwrite, percents, stratify
            )
        )

    @request(needs_data=False)
    def export_status(self) -> ExportStatus:
        if (job := self.session.export_job) is None:
            return ExportStatus("idle")
        if not job.is_over:
            text, share = job.progress
            status = ExportStatus("running", text or "Starting", share, self.cancel_window.poll())
        elif isinstance(job.error, CancelledError):
            status = ExportStatus("cancelled", "Cancelled. Nothing was written.")
        elif job.error is not None:
            status = ExportStatus("failed", error_text(job.error))
        else:
            status = job.wait()
        return replace(status, form=self._form)

    @request(needs_data=False)
    def cancel_export(self) -> ExportStatus:
        if self.session.export_job is not None:
            self.session.export_job.cancel()
        return self.export_status()

    @request()
    def code(self) -> str:
        """Python for the feed, and for the last export if it succeeded and would write the same."""
        job, form = self.session.export_job, self._form
        is_done = job is not None and job.result is not None and job.result.phase == "done"
        is_current = is_done and form and export_inputs(self.session, form) == self._inputs
        if not (is_current and form):
            return code_of(self.session, None, self._path_with_keys is not None)
        gone = (
            path for path in self._earlier_split if isinstance(path, Path) and not path.exists()
        )
        removed = [str(Path(form.path).with_name(path.name)) for path in gone]
        return code_of(self.session, form, self._path_with_keys is not None, removed)

    def _spec(self, in_batch_order: bool) -> FeedSpec:
        return self.session.spec() if in_batch_order else self.session.single_pass()

    def _part(self, spec: FeedSpec) -> str | None:
        """A description of the exported rows, if they are not all of the input."""
        plan, parts = spec.plan, [self.session.model.feed.part]
        if plan.replicas > 1:
            parts.append(f"replica {plan.replica} alone, one of {plan.replicas:,}")
        if plan.skipped:
            parts.append(f"all after {counted(plan.skipped, 'skipped batch')}")
        return "; ".join(filter(None, parts)) or None

    def _filled_from_training_rows(self, form: ExportForm) -> _Parts:
        """The split's parts, with each fill made again from the first, so that no row leaks."""
        train = _parts(self._spec(form.in_batch_order), form)[0][0].plan.source_positions()
        fixes = tuple(fix.refilled(train) for fix in self.session.edits.fixes)
        self.session.edit(fixes=fixes)
        specs, warnings = _parts(self._spec(form.in_batch_order), form)
        if not np.array_equal(train, specs[0].plan.source_positions()):
            raise ValueError(
                "The split goes by a filled column, so the fill would leak held-out rows. "
                "Undo the fill, and drop those rows."
            )
        return specs, warnings

    def _start(self, form: ExportForm) -> ExportStatus:
        session, feed = self.session, self.session.model.feed
        target = beside(beside(form.path, self._path_with_keys), session.access.path)
        settings = validate_options(
            target, form.compression, form.shards, feed.encodings, form.overwrite, ()
        )
        settings = replace(
            settings, accepted=session.accepted, rules=session.checker.rules.checks()
        )
        if feed.path is not None:
            one_split(feed.path)  # a view may show a folder of splits, but an export would mix them
        spec, paths = self._spec(form.in_batch_order), [settings.path]
        _require_compression_as_named(settings)
        _require_rows_for_shards(spec, settings.shards or 1)
        if form.split:
            paths = [settings.path.with_name(as_path(path).name) for path in form.paths]
        names = {path: data_names(path.name, settings.shards) for path in paths}
        existing = replaced_files(settings.path, names)
        _refuse_to_replace(
            existing, spec.source.paths or list(filter(None, [feed.path, spec.source.table_path]))
        )
        # The files may be others than were asked about, as after a change of the kernel's folder.
        replaced, agreed = {path.resolve() for path in existing}, self._asked_about
        self._asked_about = None
        if existing and not (form.overwrite and (agreed is None or replaced <= agreed)):
            self._asked_about = replaced
            text = f"This would replace or remove {counted(len(existing), 'file')}:"
            files = [printable(str(path)) for path in existing[:_MAX_LISTED_FILES]]
            if len(existing) > len(files):
                files.append(f"and {len(existing) - len(files):,} more")
            return ExportStatus("exists", text, form=form, files=files)
        test = None if feed.preprocessed is None else feed.preprocessed.test
        parts: _Parts = [spec] if test is None else [spec, test], []
        if form.split and any(fix.refill for fix in session.edits.fixes):
            parts = self._filled_from_training_rows(form)
        self.cancel_window = CancelWindow()
        self._form, self._inputs = form, export_inputs(session, form)
        self._earlier_split = tuple(existing) if form.split else ()
        work = partial(_export, *parts, paths, form, settings, self._part(spec), self.cancel_window)
        session.export_job, session.export_count = Job(work), session.export_count + 1
        session.export_job.finishes_within(PATIENCE_SECONDS)
        return self.export_status()


def _require_compression_as_named(settings: Settings) -> None:
    if settings.path.name.lower().endswith(".gz") and settings.compression != "gzip":
        raise ValueError(
            f"The name {quote_path(settings.path.name)} says gzip, but the compression is "
            f"{settings.compression or 'none'}. Remove .gz from the name, or choose gzip."
        )


def _require_rows_for_shards(spec: FeedSpec, shards: int) -> None:
    if shards <= max(spec.plan.total_rows or 0, 1):
        return
    if shards > (rows := sample_output(spec).rows):  # a map may make more rows than it gets
        raise ValueError(
            f"{shards:,} shards are too many for {counted(rows, 'row')}, since some would be "
            "empty. Choose fewer."
        )


def _refuse_to_replace(existing: list[AnyPath], inspected: list[AnyPath]) -> None:
    shown = {path.resolve() for path in inspected}
    for path in existing:
        if path.resolve() in shown:
            raise ValueError(
                f"That would replace {quote_path(path)}, which this view is showing. "
                "Export under another name."
            )


def _parts(spec: FeedSpec, form: ExportForm) -> _Parts:
    stratify = spec.source.schema.targets[0] if form.stratify else None
    return split(spec, form.fractions, stratify, None, None, 0)


def _export(
    specs: list[FeedSpec],
    warnings: list[str],
    paths: list[AnyPath],
    form: ExportForm,
    settings: Settings,
    part: str | None,
    cancel_window: CancelWindow,
    job: Job[ExportStatus],
) -> ExportStatus:
    spec = specs[0]
    if len(specs) < len(paths):
        specs, warnings = _parts(spec, form)

    def rows(done: int, total: int) -> str:
        # A map may change the number of rows, so the total is then only what went in.
        return f"{done:,} of {'about ' if spec.schema is None else ''}{counted(total, 'row')}"

    sources = [(p, rows_to_store(s, settings.encodings)) for p, s in zip(paths, specs, strict=True)]
    before_commit = partial(cancel_window.close, job, waits_for_views=settings.overwrite)
    results = export_together(sources, settings, job.reporter("Writing", rows), before_commit)
    if form.split:
        parts = dict(zip(form.part_names, results, strict=True))
        warnings += _warnings_by_part(parts)
        if (parse_code := split_parse_code(parts)) is None:
            warnings.insert(0, "The parts' columns differ, so no one parse code can read them all.")
    else:
        warnings, parse_code = list(_warnings_of(results[0])), results[0].parse_code()
    status = ExportStatus(
        "done",
        "\n".join(f"Wrote {summary_of(r)}{f', from {part}' if part else ''}." for r in results),
        warnings=warnings[:20],
        parse_code=parse_code,
        label_map=_label_map(results[0]),
    )
    try:
        return replace(status, read_back=_read_back(results, job))
    except CancelledError:
        return replace(status, read_back="Cancel came too late, and stopped only the read-back.")
    except DataError as error:
        return ExportStatus("failed", f"{status.text} It does not read back:\n{error_text(error)}")


def _warnings_of(result: ExportResult) -> Iterator[str]:
    if not result.rows:
        yield "no rows were written"
    elif result.rows < len(result.paths):
        yield f"{len(result.paths) - result.rows:,} of the {len(result.paths):,} shards are empty"
    yield from (f"{f.code}: {f.message}" for f in result.findings if f.severity == "warning")


def _warnings_by_part(parts: dict[str, ExportResult]) -> list[str]:
    """Each warning once, after the names of the parts that it is about."""
    part_names = defaultdict[str, list[str]](list)
    for name, result in parts.items():
        for warning in _warnings_of(result):
            part_names[warning].append(name)
    return [f"In {joined(names)}: {warning}" for warning, names in part_names.items()]


def _label_map(result: ExportResult) -> str | None:
    try:
        return result.label_map()
    except ValueError:  # no single column has class names
        return None


def _read_back(results: list[ExportResult], job: Job[ExportStatus]) -> str:
    rows, progress = 0, job.reporter("Reading it back")
    for result in results:
        location = Location([path.absolute() for path in result.paths])
        loaded = load(location, Options(max_record_bytes=2**31, progress=progress), keep=False)
        if loaded.findings:
            raise DataError(loaded.findings)
        rows += loaded.rows
    return f"Read back {counted(rows, 'record')}: every checksum holds, and all fit the schema."
