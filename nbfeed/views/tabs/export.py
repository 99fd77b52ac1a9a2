"""An export that runs behind the widget, and is read back once it is written."""

import threading
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from nbfeed.export.options import Settings, validate_options
from nbfeed.export.pieces import rows_to_store
from nbfeed.export.result import ExportResult, written
from nbfeed.export.write import export
from nbfeed.feed.pipeline import Pipeline
from nbfeed.findings import DataError
from nbfeed.findings.wording import counted, printable, quote_path
from nbfeed.records.reading.load import load
from nbfeed.records.reading.location import Location
from nbfeed.records.reading.scan import Options
from nbfeed.storage.names import data_names
from nbfeed.storage.staging import replaced_files
from nbfeed.views.code import ExportForm, export_inputs
from nbfeed.views.controls import Controls
from nbfeed.views.jobs import CELL_IS_RUNNING, PATIENCE_SECONDS, CancelledError, Job, error_text
from nbfeed.views.subjects.subject import Subject

_MOST_LISTED_FILES = 50
_SECONDS_OF_NO_VIEW = 3.0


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


class _CancelOffer:
    """The time in which a view shows Cancel. No file is replaced until the view knows it is over.

    A click can wait behind a running cell. But requests keep their order, so once a view has
    heard that the offer is over and asks again, no Cancel can still be on its way.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._is_over, self._replies_due = False, 0

    def reply(self) -> bool:
        """Whether a view may go on showing Cancel."""
        with self._changed:
            self._replies_due = max(self._replies_due - 1, 0) if self._is_over else 2
            self._changed.notify()
            return not self._is_over

    def end(self, job: Job[Any], waits: bool) -> None:
        unwatched = 0.0
        with self._changed:
            self._is_over = True
            while waits and self._replies_due and unwatched < _SECONDS_OF_NO_VIEW:
                self._changed.wait(PATIENCE_SECONDS)
                unwatched = 0 if CELL_IS_RUNNING.is_set() else unwatched + PATIENCE_SECONDS
        job.advance("Putting the files in place", 1)


class Exporter:
    """The running or last export, and what it was made from. `count` is of those begun."""

    def __init__(self, subject: Subject, controls: Controls, ignore: list[Any]) -> None:
        self._subject, self._controls, self._ignore = subject, controls, ignore
        self._job: Job[ExportStatus] | None = None
        self._form: ExportForm | None = None
        self._inputs: list[str] = []
        self._offer, self.count = _CancelOffer(), 0

    @property
    def is_running(self) -> bool:
        return self._job is not None and not self._job.is_over

    def status(self) -> ExportStatus:
        """As a reply to a view."""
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

    def pipeline(self, as_fed: bool) -> Pipeline:
        pipeline = self._controls.apply(self._subject.pipeline())
        return pipeline if as_fed else pipeline.once()

    def start(self, form: ExportForm) -> ExportStatus:
        if self.is_running:
            return self.status()
        subject = self._subject
        settings = validate_options(
            form.path,
            form.compression,
            form.shards,
            subject.encodings,
            form.overwrite,
            self._ignore,
        )
        pipeline = self.pipeline(form.as_fed)
        earlier = replaced_files(settings.path, data_names(settings.path.name, settings.shards))
        _refuse_to_replace(earlier, subject.paths)
        if earlier and not form.overwrite:
            text = f"This would replace or remove {counted(len(earlier), 'file')}:"
            files = [printable(str(path)) for path in earlier[:_MOST_LISTED_FILES]]
            files += [f"and {len(earlier) - len(files):,} more"] * (len(earlier) > len(files))
            return ExportStatus("exists", text, form=form, files=files)
        self._offer, self.count = _CancelOffer(), self.count + 1
        self._job = Job(partial(_export, settings, pipeline, subject.part, self._offer))
        self._form, self._inputs = form, export_inputs(subject, self._controls, form)
        self._job.finishes_within(PATIENCE_SECONDS)
        return self.status()

    def cancel(self) -> None:
        if self._job is not None:
            self._job.cancel()

    def standing_form(self) -> ExportForm | None:
        """The last export's, if it succeeded and would still write the same."""
        result = None if self._job is None else self._job.result
        if self._form is None or result is None or result.phase != "done":
            return None
        is_same = export_inputs(self._subject, self._controls, self._form) == self._inputs
        return self._form if is_same else None


def _refuse_to_replace(earlier: list[Path], inspected: list[Path]) -> None:
    shown = {path.resolve() for path in inspected}
    for path in earlier:
        if path.resolve() in shown:
            raise ValueError(
                f"That would replace {quote_path(path)}, which this view is showing. "
                "Export under another name."
            )


def _export(
    settings: Settings,
    pipeline: Pipeline,
    part: str | None,
    offer: _CancelOffer,
    job: Job[ExportStatus],
) -> ExportStatus:
    def report(done: int, total: int | None) -> None:
        # A map may change the number of rows, so the total is then only what went in.
        of = f"{'about ' * (pipeline.schema is None)}{counted(total or done, 'row')}"
        job.advance(f"Writing: {done:,} of {of}", done / (total or 1))

    rows = rows_to_store(pipeline, settings.encodings)
    result = export(rows, settings, report, partial(offer.end, job, settings.overwrite))
    warnings = [f"{f.code}: {f.message}" for f in result.findings if f.severity == "warning"]
    status = ExportStatus(
        "done",
        f"Wrote {written(result)}{f', from {part}' if part else ''}.",
        warnings=warnings[:20],
        parse_code=result.parse_code(),
        label_map=_label_map(result),
    )
    try:
        return replace(status, read_back=_read_back(result, job))
    except CancelledError:
        return replace(status, read_back="Cancel came too late, and stopped only the read-back.")
    except DataError as error:
        return ExportStatus("failed", f"{status.text} It does not read back:\n{error_text(error)}")


def _label_map(result: ExportResult) -> str | None:
    try:
        return result.label_map()
    except ValueError:  # no one column has class names
        return None


def _read_back(result: ExportResult, job: Job[ExportStatus]) -> str:
    location = Location([path.absolute() for path in result.paths], False)
    options = Options(
        max_record_bytes=2**31,
        watch=lambda done, _: job.advance("Reading it back", done / max(result.bytes, 1)),
    )
    loaded = load(location, options, keep=False)
    if loaded.findings:
        raise DataError(loaded.findings)
    return (
        f"Read back {counted(loaded.rows, 'record')}: every checksum holds, and all fit the schema."
    )
