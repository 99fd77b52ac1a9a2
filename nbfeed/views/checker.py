"""A subject's checks, with the model if one was given, as the work of a job."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from nbfeed.checks.suites import Watch
from nbfeed.columns import Table
from nbfeed.export.chunks import as_stored
from nbfeed.export.exact_floats import resolved
from nbfeed.export.options import Encodings
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import Report
from nbfeed.models.network import Layout
from nbfeed.pipelines.checking import CheckResult, check_feed, check_rows, random_state_kept_for
from nbfeed.pipelines.outputs.order import has_small_buffer, refused_order, weak_buffer
from nbfeed.pipelines.rules import NO_RULES, Rules
from nbfeed.records.encodings.choice import if_it_fits
from nbfeed.runtime.jobs import Job
from nbfeed.sources.source import Source
from nbfeed.views.recipe import Named

Result = TypeVar("Result")

_MAX_BYTES_AT_ONCE = 256 << 20


@dataclass(frozen=True)
class Checker:
    """With `is_frame`, a model that takes one array gets the columns stacked, as in `check`."""

    model: Any = None
    loss: Any = None
    is_frame: bool = False
    rules: Rules = NO_RULES
    named_rules: Named | None = None  # what `code` calls them

    def job(self, work: Callable[[Job[Result]], Result]) -> Job[Result]:
        """With a model it runs on the caller's thread, so never beside the user's training."""
        job = Job(work, is_in_background=self.model is None)
        job.progress = "Checking every value", None
        return job

    def of_feed(self, job: Job[Any], spec: FeedSpec, encodings: Encodings) -> CheckResult:
        watch = _watch(job, len(spec.plan.source), encodings)
        with random_state_kept_for(self.model):
            return check_feed(spec, self.model, self.loss, watch=watch, rules=self.rules)

    def of_rows(self, job: Job[Any], source: Source, encodings: Encodings) -> CheckResult:
        watch = _watch(job, source.rows or 0, encodings)
        with random_state_kept_for(self.model):
            return check_rows(
                source, self.model, self.loss, Layout(self.is_frame), watch, self.rules
            )


class OrderCheck:
    """Whether a shuffle can be had, and mixes the classes. It follows the controls."""

    def __init__(self) -> None:
        self._checked: FeedSpec | None = None
        self._report = Report()

    def report(self, as_set: Callable[[], FeedSpec]) -> Report:
        try:
            spec = as_set()
        except ValueError:  # the tabs show this error
            return Report()
        if spec is not self._checked:
            is_quick = spec.source.is_in_memory or spec.source.nbytes < _MAX_BYTES_AT_ONCE
            if is_quick or not has_small_buffer(spec):
                self._report = Report((*refused_order(spec), *weak_buffer(spec)))
            else:
                self._report = Report((), ("weak-shuffle, which nbfeed.check finds",))
            self._checked = spec
        return self._report


def _watch(job: Job[Any], total: int, encodings: Encodings) -> Watch:
    """It gives the rows as an export would store them, and tells the job how far it has come."""
    progress = job.reporter("Checking every value")

    def watch(table: Table, done: int) -> Table:
        progress(done, total if table.rows < total else None)
        table = replace(table.without_index().storable(), index=table.index)
        columns = {column.key: column for column in (*table.index, *table.columns)}
        # A map may drop a column, or change its type.
        asked = resolved(encodings, table)
        fitting = {k: e for k, e in asked.items() if k in columns and if_it_fits(columns[k], e)}
        # Compressing every image would only slow the checks.
        lossless: Encodings = {k: "png" if e == "jpeg" else e for k, e in fitting.items()}
        stored = as_stored(table, lossless)
        if not table.index:
            return stored
        # The index stays apart, so that a model gets its features in the form that a batch has.
        index = tuple(column for column in stored.columns if column.field.is_index)
        batched = Table.of(stored.without_index().columns, table.schema.forms)
        return replace(batched, positions=table.positions, index=index)

    return watch
