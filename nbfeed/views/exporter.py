"""The Export tab's memory: the running or last export, and what it was made from."""

from typing import Any

from nbfeed.engine.pipeline import Pipeline
from nbfeed.export.options import validate_options
from nbfeed.views.code import export_inputs
from nbfeed.views.exporting import ExportForm, ExportStatus, export_job, status_of
from nbfeed.views.jobs import PATIENCE_SECONDS, Job
from nbfeed.views.subject import Subject


class Exporter:
    def __init__(self, subject: Subject, ignore: list[Any]) -> None:
        self._subject, self._ignore = subject, ignore
        self._job: Job[ExportStatus] | None = None
        self._form: ExportForm | None = None
        self._inputs: list[str] = []

    @property
    def status(self) -> ExportStatus:
        return status_of(self._job)

    def pipeline(self, as_fed: bool) -> Pipeline:
        pipeline = self._subject.pipeline()
        return pipeline if as_fed else pipeline.once()

    def start(self, form: ExportForm) -> None:
        if self.status.phase == "running":
            return
        encodings = dict.fromkeys(self._subject.raw, "raw")
        settings = validate_options(
            form.path, form.compression, form.shards, encodings, form.overwrite, self._ignore
        )
        self._job = export_job(settings, self.pipeline(form.as_fed))
        self._form, self._inputs = form, export_inputs(self._subject, form)
        self._job.finishes_within(PATIENCE_SECONDS)

    def cancel(self) -> None:
        if self._job is not None:
            self._job.cancel()

    def standing_form(self) -> ExportForm | None:
        """The last export's, if it succeeded and would still write the same."""
        if self._form is None or self.status.phase != "done":
            return None
        return self._form if export_inputs(self._subject, self._form) == self._inputs else None
