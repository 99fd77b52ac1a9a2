"""Running the checks as a background job, with the user's model and rules."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from nbfeed.columns import Table
from nbfeed.export.chunks import as_stored
from nbfeed.export.exact_floats import resolved
from nbfeed.export.options import Encodings
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import Report
from nbfeed.models.network import Layout
from nbfeed.pipelines.feeds.check import check_feed
from nbfeed.pipelines.feeds.order import has_small_buffer, refused_order, weak_buffer
from nbfeed.pipelines.values import CheckOptions, CheckResult, check_values
from nbfeed.records.encodings.choice import if_it_fits
from nbfeed.runtime.jobs import Job
from nbfeed.sources.source import Source
from nbfeed.views.controls import Controls
from nbfeed.views.recipe import Named

_MAX_BYTES_AT_ONCE = 256 << 20
_ACTIVITY = "Checking every value"


@dataclass
class Checks:
    """The job that checks an input. `early_report` has what is known before the job ends."""

    job: Job[CheckResult]
    early_report: Report
    is_quick: bool  # whether the first paint may as well wait for the job
    is_of_feed: bool = False  # whether the user passed a Feed, whose order counts too

    @classmethod
    def finished(cls, result: CheckResult, *, is_quick: bool) -> "Checks":
        job = Job(lambda _: result, is_in_background=False)
        job.start()
        return cls(job, result.report, is_quick)

    @property
    def result(self) -> CheckResult:
        return self.job.result or CheckResult(self.early_report)


@dataclass(frozen=True)
class Checker(CheckOptions):
    """The `model`, `loss` and `rules` that were passed to `inspect`."""

    is_frame: bool = False  # whether a model that takes one array gets the columns stacked
    named_rules: Named | None = None
    controls: Controls | None = None  # whose batches a feed's steps and a model get

    def job(self, work: Callable[[Job[Any]], CheckResult]) -> Job[CheckResult]:
        """A job for `work`. With a model it uses the caller's thread, never to overlap training."""
        job = Job(work, is_in_background=self.model is None)
        job.progress = _ACTIVITY, None
        return job

    def check_feed(self, job: Job[Any], spec: FeedSpec, encodings: Encodings) -> CheckResult:
        if self.controls is not None and (cuts := self.controls.batch_cuts):
            spec = replace(spec, plan=replace(spec.plan, **cuts))
        with self.random_state_kept():
            return check_feed(spec, self._for(job, encodings))

    def check_rows(self, job: Job[Any], source: Source, encodings: Encodings) -> CheckResult:
        return check_values(source, self._for(job, encodings), Layout(is_frame=self.is_frame))

    def _for(self, job: Job[Any], encodings: Encodings) -> CheckOptions:
        prepare = partial(_as_exported, encodings)
        return replace(self, progress=job.reporter(_ACTIVITY), prepare=prepare)


def order_report(spec: FeedSpec) -> Report:
    """Whether the feed's shuffle is possible, and mixes the classes."""
    is_quick = spec.source.is_in_memory or spec.source.nbytes < _MAX_BYTES_AT_ONCE
    if is_quick or not has_small_buffer(spec):
        return Report((*refused_order(spec), *weak_buffer(spec)))
    return Report((), ("weak-shuffle, which nbfeed.check finds",))


def _as_exported(encodings: Encodings, table: Table) -> Table:
    """The table as an export would store it."""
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
