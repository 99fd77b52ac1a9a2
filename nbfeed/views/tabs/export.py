"""An export that runs behind the widget, and is read back once it is written."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from nbfeed.export.chunks import rows_to_store
from nbfeed.export.exact_floats import with_exact
from nbfeed.export.options import Encodings, Settings, validate_options
from nbfeed.export.result import ExportResult, summary_of
from nbfeed.export.write import export_together
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.splitting import split
from nbfeed.findings import DataError, accepted
from nbfeed.findings.wording import counted, printable, quote_path
from nbfeed.records.reading.load import load
from nbfeed.records.reading.location import Location
from nbfeed.records.reading.scan import Options
from nbfeed.runtime.jobs import PATIENCE_SECONDS, CancelledError, Job, error_text
from nbfeed.sources.split_folders import one_split
from nbfeed.storage.commit import replaced_files
from nbfeed.storage.names import data_names
from nbfeed.storage.remote.urls import without_secrets
from nbfeed.storage.store_paths import AnyPath
from nbfeed.storage.user_paths import as_path, beside
from nbfeed.views.code import ExportForm, export_inputs
from nbfeed.views.controls import Controls, from_field
from nbfeed.views.subjects.data import SourceSubject
from nbfeed.views.subjects.files import FileSubject
from nbfeed.views.subjects.subject import Subject
from nbfeed.views.tabs.cancel_offer import CancelOffer
from nbfeed.views.tabs.estimate import Estimate, estimate

_MAX_LISTED_FILES = 50

_Parts = tuple[list[tuple[AnyPath, FeedSpec]], list[str]]


@dataclass(frozen=True)
class ExportStatus:
    """In the phase "exists", `files` are the first of those that would go."""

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


class Exporter:
    """The running or last export, and what it was made from. `count` is of those begun."""

    def __init__(self, subject: Subject, controls: Controls, ignore: list[Any]) -> None:
        self._subject, self._controls, self._accepted = (
            subject,
            controls,
            accepted(ignore, subject.checker.rules.codes),
        )
        self._job: Job[ExportStatus] | None = None
        self._form: ExportForm | None = None
        self._inputs: list[str] = []
        self._offer, self.count = CancelOffer(), 0
        self._last_with_keys: AnyPath | None = None

    @property
    def is_running(self) -> bool:
        return self._job is not None and not self._job.is_over

    @property
    def was_given_keys(self) -> bool:
        return self._last_with_keys is not None

    def export_status(self) -> ExportStatus:
        if (job := self._job) is None:
            return ExportStatus("idle")
        if not job.is_over:
            text, share = job.progress
            status = ExportStatus("running", text or "Starting", share, self._offer.reply())
        elif isinstance(job.error, CancelledError):
            status = ExportStatus("cancelled", "Cancelled. Nothing was written.")
        elif job.error is not None:
            status = ExportStatus("failed", error_text(job.error))
        else:
            status = job.wait()
        return replace(status, form=self._form)

    def estimate(self, as_fed: bool) -> Estimate:
        spec, subject = self._spec(as_fed), self._subject
        return estimate(spec, self.stored_encodings(), _part_of(subject, spec))

    def stored_encodings(self) -> Encodings:
        """The chosen encodings, and those that an export adds to keep large floats exact."""
        subject = self._subject
        losses = [
            found
            for found in subject.report().findings
            if found.code == "lossy-float" and found.severity == "warning"
        ]
        return with_exact(subject.encodings, losses, self._accepted)

    def export(
        self,
        path: str,
        shards: str,
        compression: str,
        as_fed: bool,
        overwrite: bool,
        split: str = "",
        stratify: bool = False,
    ) -> ExportStatus:
        """The form's fields as they were typed. `split` is such as "80/20"."""
        count = None if (typed := from_field("shards", shards)) == 1 else typed
        parts = tuple(from_field("split", part) for part in split.split("/")[:3] if split)
        chosen = compression or None, as_fed, overwrite, parts, stratify and bool(parts)
        # The form goes back to the page and into `code`, so a URL's keys are kept apart from it.
        if (shown := without_secrets(path := path.strip())) != path:
            self._last_with_keys = as_path(path)
        return self._start(ExportForm(shown, count, *chosen))

    def _reached(self, name: str) -> Any:
        return beside(beside(name, self._last_with_keys), self._subject.access.path)

    def _spec(self, as_fed: bool) -> FeedSpec:
        fed = self._controls.apply(given := self._subject.spec())
        if as_fed:
            return fed
        # A given Feed keeps its own buckets, replica and skip, as it does in `code`.
        plan = replace(given.plan.unshuffled(), batch_size=fed.plan.batch_size, seed=fed.plan.seed)
        return replace(given, plan=plan)

    def _start(self, form: ExportForm) -> ExportStatus:
        if self.is_running:
            return self.export_status()
        subject = self._subject
        settings = validate_options(
            self._reached(form.path),
            form.compression,
            form.shards,
            subject.encodings,
            form.overwrite,
            (),
        )
        settings = replace(settings, accepted=self._accepted, rules=subject.checker.rules.checks())
        _refuse_several_splits(subject)
        spec = self._spec(form.as_fed)
        paths = [settings.path.with_name(as_path(path).name) for path in form.paths]
        paths = paths if form.split else [settings.path]
        exports = {path: data_names(path.name, settings.shards) for path in paths}
        earlier = replaced_files(settings.path, exports)
        _refuse_to_replace(earlier, subject.paths)
        if earlier and not form.overwrite:
            text = f"This would replace or remove {counted(len(earlier), 'file')}:"
            files = [printable(str(path)) for path in earlier[:_MAX_LISTED_FILES]]
            files += [f"and {len(earlier) - len(files):,} more"] * (len(earlier) > len(files))
            return ExportStatus("exists", text, form=form, files=files)
        self._offer, self.count = CancelOffer(), self.count + 1
        self._job = Job(
            partial(
                _export,
                settings,
                partial(_parts, spec, paths, form),
                _part_of(subject, spec),
                self._offer,
            )
        )
        self._form, self._inputs = form, export_inputs(subject, self._controls, form)
        self._job.finishes_within(PATIENCE_SECONDS)
        return self.export_status()

    def cancel_export(self) -> ExportStatus:
        if self._job is not None:
            self._job.cancel()
        return self.export_status()

    def standing_form(self) -> ExportForm | None:
        """The last export's form, if it succeeded and would still write the same."""
        result = None if self._job is None else self._job.result
        if self._form is None or result is None or result.phase != "done":
            return None
        is_same = export_inputs(self._subject, self._controls, self._form) == self._inputs
        return self._form if is_same else None


def _part_of(subject: Subject, spec: FeedSpec) -> str | None:
    """Words for the rows that an export has, where these are not all."""
    plan = spec.plan
    parts = [subject.part] if subject.part else []
    parts += [f"replica {plan.replica} alone, one of {plan.replicas:,}"] * (plan.replicas > 1)
    if plan.skipped:
        parts.append(f"all after {counted(plan.skipped, 'skipped batch', 'skipped batches')}")
    return "; ".join(parts) or None


def _parts(spec: FeedSpec, paths: list[AnyPath], form: ExportForm) -> _Parts:
    if not form.split:
        return [(paths[0], spec)], []
    fractions = [percent / 100 for percent in form.split]
    stratify = spec.source.schema.targets[0] if form.stratify else None
    parts, warnings = split(spec, fractions, stratify, None, None, 0)
    return list(zip(paths, parts, strict=True)), warnings


def _refuse_several_splits(subject: Subject) -> None:
    """A view may show a folder of splits, but its export would mix them."""
    if isinstance(subject, FileSubject):
        one_split(subject.location.folder)
    elif isinstance(subject, SourceSubject) and subject.named_path is not None:
        one_split(subject.named_path)


def _refuse_to_replace(earlier: list[AnyPath], inspected: list[AnyPath]) -> None:
    shown = {path.resolve() for path in inspected}
    for path in earlier:
        if path.resolve() in shown:
            raise ValueError(
                f"That would replace {quote_path(path)}, which this view is showing. "
                "Export under another name."
            )


def _export(
    settings: Settings,
    make_parts: Callable[[], _Parts],
    part: str | None,
    offer: CancelOffer,
    job: Job[ExportStatus],
) -> ExportStatus:
    parts, warnings = make_parts()

    def rows(done: int, total: int) -> str:
        # A map may change the number of rows, so the total is then only what went in.
        about = "about " if parts[0][1].schema is None else ""
        return f"{done:,} of {about}{counted(total, 'row')}"

    sources = [(path, rows_to_store(spec, settings.encodings)) for path, spec in parts]
    results = export_together(
        sources,
        settings,
        job.reporter("Writing", rows),
        partial(offer.end, job, settings.overwrite),
    )
    found = (f for result in results for f in result.findings if f.severity == "warning")
    warnings += dict.fromkeys(f"{one.code}: {one.message}" for one in found)
    status = ExportStatus(
        "done",
        "\n".join(f"Wrote {summary_of(one)}{f', from {part}' if part else ''}." for one in results),
        warnings=warnings[:20],
        parse_code=results[0].parse_code(),
        label_map=_label_map(results[0]),
    )
    try:
        return replace(status, read_back=_read_back(results, job))
    except CancelledError:
        return replace(status, read_back="Cancel came too late, and stopped only the read-back.")
    except DataError as error:
        return ExportStatus("failed", f"{status.text} It does not read back:\n{error_text(error)}")


def _label_map(result: ExportResult) -> str | None:
    try:
        return result.label_map()
    except ValueError:  # no one column has class names
        return None


def _read_back(results: list[ExportResult], job: Job[ExportStatus]) -> str:
    rows, progress = 0, job.reporter("Reading it back")
    for result in results:
        location = Location([path.absolute() for path in result.paths], False)
        loaded = load(location, Options(max_record_bytes=2**31, progress=progress), keep=False)
        if loaded.findings:
            raise DataError(loaded.findings)
        rows += loaded.rows
    return f"Read back {counted(rows, 'record')}: every checksum holds, and all fit the schema."
