"""An export that runs behind the widget, and is read back once it is written."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from nbfeed.engine.pipeline import Pipeline
from nbfeed.export.options import Settings
from nbfeed.export.result import ExportResult, written
from nbfeed.export.write import export_feed
from nbfeed.findings import DataError
from nbfeed.findings.wording import counted, printable
from nbfeed.records.load import load
from nbfeed.records.location import Location
from nbfeed.records.scan import Options
from nbfeed.views.jobs import CancelledError, Job, error_text


@dataclass(frozen=True)
class ExportForm:
    path: str
    shards: int | None = None
    compression: str | None = "infer"
    as_fed: bool = False
    overwrite: bool = False


@dataclass(frozen=True)
class ExportStatus:
    phase: Literal["idle", "running", "exists", "failed", "cancelled", "done"]
    text: str = ""
    share: float | None = None
    read_back: str | None = None
    warnings: list[str] = field(default_factory=list)
    parse_code: str | None = None


def export_job(settings: Settings, pipeline: Pipeline) -> Job[ExportStatus]:
    return Job(partial(_export, settings, pipeline))


def status_of(job: Job[ExportStatus] | None) -> ExportStatus:
    if job is None:
        return ExportStatus("idle")
    if not job.is_over:
        return ExportStatus("running", job.progress[0] or "Starting", job.progress[1])
    if isinstance(job.error, CancelledError):
        return ExportStatus("cancelled", "Cancelled. Nothing was written.")
    if job.error is not None:
        return ExportStatus("failed", error_text(job.error))
    return job.wait()


def _export(settings: Settings, pipeline: Pipeline, job: Job[ExportStatus]) -> ExportStatus:
    def report(done: int, total: int | None) -> None:
        job.advance(f"Writing: {done:,} of {counted(total or done, 'row')}", done / (total or 1))

    try:
        result = export_feed(settings, pipeline, report)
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
