"""An export that runs behind the widget, and is read back once it is written."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from nbfeed.export.options import Settings, validate_options
from nbfeed.export.pieces import rows_to_store
from nbfeed.export.result import ExportResult, written
from nbfeed.export.write import export
from nbfeed.feed.pipeline import Pipeline
from nbfeed.findings import DataError
from nbfeed.findings.wording import counted, printable
from nbfeed.records.reading.load import load
from nbfeed.records.reading.location import Location
from nbfeed.records.reading.scan import Options
from nbfeed.views.code import ExportForm, export_inputs
from nbfeed.views.controls import Controls
from nbfeed.views.jobs import PATIENCE_SECONDS, CancelledError, Job, error_text
from nbfeed.views.subjects.subject import Subject


@dataclass(frozen=True)
class ExportStatus:
    phase: Literal["idle", "running", "exists", "failed", "cancelled", "done"]
    text: str = ""
    share: float | None = None
    read_back: str | None = None
    warnings: list[str] = field(default_factory=list)
    parse_code: str | None = None


class Exporter:
    """The running or last export, and what it was made from."""

    def __init__(self, subject: Subject, controls: Controls, ignore: list[Any]) -> None:
        self._subject, self._controls, self._ignore = subject, controls, ignore
        self._job: Job[ExportStatus] | None = None
        self._form: ExportForm | None = None
        self._inputs: list[str] = []

    @property
    def status(self) -> ExportStatus:
        if (job := self._job) is None:
            return ExportStatus("idle")
        if not job.is_over:
            return ExportStatus("running", job.progress[0] or "Starting", job.progress[1])
        if isinstance(job.error, CancelledError):
            return ExportStatus("cancelled", "Cancelled. Nothing was written.")
        if job.error is not None:
            return ExportStatus("failed", error_text(job.error))
        return job.wait()

    def pipeline(self, as_fed: bool) -> Pipeline:
        pipeline = self._controls.apply(self._subject.pipeline())
        return pipeline if as_fed else pipeline.once()

    def start(self, form: ExportForm) -> None:
        if self.status.phase == "running":
            return
        encodings = self._subject.encodings
        settings = validate_options(
            form.path, form.compression, form.shards, encodings, form.overwrite, self._ignore
        )
        self._job = Job(partial(_export, settings, self.pipeline(form.as_fed)))
        self._form, self._inputs = form, export_inputs(self._subject, self._controls, form)
        self._job.finishes_within(PATIENCE_SECONDS)

    def cancel(self) -> None:
        if self._job is not None:
            self._job.cancel()

    def standing_form(self) -> ExportForm | None:
        """The last export's, if it succeeded and would still write the same."""
        if self._form is None or self.status.phase != "done":
            return None
        is_same = export_inputs(self._subject, self._controls, self._form) == self._inputs
        return self._form if is_same else None


def _export(settings: Settings, pipeline: Pipeline, job: Job[ExportStatus]) -> ExportStatus:
    def report(done: int, total: int | None) -> None:
        job.advance(f"Writing: {done:,} of {counted(total or done, 'row')}", done / (total or 1))

    try:
        result = export(rows_to_store(pipeline, settings.encodings), settings, report)
    except FileExistsError:
        if settings.overwrite:
            raise
        return ExportStatus("exists", f"{printable(str(settings.path))} already exists.")
    status = ExportStatus(
        "done",
        f"Wrote {written(result)}.",
        warnings=[f"{f.code}: {f.message}" for f in result.findings if f.severity == "warning"][
            :20
        ],
        parse_code=result.parse_code(),
    )
    try:
        return replace(status, read_back=_read_back(result, job))
    except CancelledError:
        return replace(status, read_back="The read-back check was cancelled.")
    except DataError as error:
        return ExportStatus("failed", f"{status.text} It does not read back:\n{error_text(error)}")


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
