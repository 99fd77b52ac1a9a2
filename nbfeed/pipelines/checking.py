"""All that `check` does: the rows as a model will get them, and the model against those."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from nbfeed.checks.driver import check_source
from nbfeed.checks.suites import Watch, unwatched
from nbfeed.columns import Table
from nbfeed.columns.libraries import is_dask, is_instance, speaks_arrow
from nbfeed.feed.outputs import distinct_rows
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import DataError, Finding, Report, marks_of
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.report import unread
from nbfeed.findings.symptoms import symptoms_of, without
from nbfeed.findings.wording import counted
from nbfeed.models.chain import Chain
from nbfeed.models.check import ModelCheck
from nbfeed.models.network import Layout
from nbfeed.models.trace import random_state_kept
from nbfeed.pipelines.outputs.blame import blamed, check_fed
from nbfeed.pipelines.outputs.drawn import Batches, DrawnRows
from nbfeed.pipelines.outputs.fed import FedRows
from nbfeed.pipelines.rules import NO_RULES, Rules
from nbfeed.sources.batches import BatchStream
from nbfeed.sources.inputs import as_source
from nbfeed.sources.source import PartitionedSource, Source
from nbfeed.sources.tables.table_file import TableFile


@dataclass(frozen=True)
class CheckResult:
    """`chain` is there if a model was given."""

    report: Report
    chain: Chain | None = None


def check_feed(
    spec: FeedSpec,
    model: Any = None,
    loss: Any = None,
    *,
    steps: int | None = None,
    watch: Watch = unwatched,
    rules: Rules = NO_RULES,
) -> CheckResult:
    """One epoch of what comes out, or its first `steps` batches. `as_fed` is left to the caller."""
    plan = spec.plan
    layout = Layout(batch_size=plan.batch_size)
    numbers = range(steps) if steps and steps * plan.batch_size < len(plan.source) else None
    if not (len(plan.source) and (spec.steps or numbers)):
        return check_rows(distinct_rows(spec), model, loss, layout, watch, rules)
    rows = FedRows(spec, numbers)
    with_model = _WithModel(
        model, loss, lambda: replace(layout, is_partial=bool(rows.lacks)), rows.is_dense, watch
    )
    result = with_model.result(check_fed(rows, with_model.start, rules.checks(rows.is_dense)))
    report = result.report
    findings = map(rows.with_batch_numbers, blamed(rows, report.findings, numbers))
    undrawn = (
        [f"all after the first {counted(len(numbers), 'batch', 'batches')}"] if numbers else []
    )
    return replace(result, report=Report(tuple(findings), (*report.left_out, *undrawn)))


def check_data(
    x: Any,
    y: Any = None,
    model: Any = None,
    loss: Any = None,
    *,
    steps: int | None = None,
    rules: Rules = NO_RULES,
) -> CheckResult:
    """Anything but a `Feed`. Data that cannot be opened is a finding."""
    try:
        source = as_source(x, y, draws=True, steps=steps).skipping_errors()
    except DataError as error:
        return CheckResult(unread(error.findings))
    if isinstance(source, BatchStream):
        return check_drawn(x, y, source, source.batches(), model, loss, rules)
    return check_rows(source, model, loss, Layout(is_stacked(source, x, y)), rules=rules)


def check_rows(
    source: Source,
    model: Any,
    loss: Any,
    layout: Layout,
    watch: Watch = unwatched,
    rules: Rules = NO_RULES,
) -> CheckResult:
    with_model = _WithModel(model, loss, lambda: layout, lambda _: False, watch)
    report = check_source(source, with_model.start(), rules.checks())
    if isinstance(source, PartitionedSource) and with_model.model is not None:
        with suppress(DataError):  # which the report has told
            with_model.model.update_from(source)
    return with_model.result(report)


def random_state_kept_for(model: Any) -> AbstractContextManager[None]:
    """Only a model's check promises that, and keeping the state is not free."""
    return nullcontext() if model is None else random_state_kept()


def require_model_for(loss: Any, model: Any) -> None:
    if loss is not None and model is None:
        raise TypeError("A loss is checked against a model's output. Pass model too.")


def is_stacked(source: Source, x: Any, y: Any) -> bool:
    """Whether the data is a table, whose columns a model with one input gets as a matrix."""
    return isinstance(source, TableFile) or any(map(_is_frame, (x, y)))


def _is_frame(value: Any) -> bool:
    is_table = speaks_arrow(value) and (hasattr(value, "columns") or hasattr(value, "schema"))
    return isinstance(value, pd.DataFrame) or is_dask(value) or is_table


def check_drawn(
    spec: Any,
    y: Any,
    stream: BatchStream,
    batches: Batches,
    model: Any,
    loss: Any,
    rules: Rules,
) -> CheckResult:
    """The `batches` that `stream` draws, or has drawn, from a `Dataset` or a `DataLoader`."""
    rows = DrawnRows(batches, y)
    are_tensors = is_instance(spec, "torch.utils.data", "DataLoader")
    with_model = _WithModel(
        model,
        loss,
        lambda: Layout(False, True, are_tensors, rows.batch_size, bool(rows.lacks)),
        rows.is_dense,
    )
    report = check_source(rows, with_model.start(), rules.checks(rows.is_dense))
    if rows.is_read:
        with random_state_kept():
            again = BatchStream(spec, steps=stream.drawn, epoch=1).batches
            report = rows.with_order(stream.review(report), spec, again, stream.has_ended)
    return with_model.result(report)


class _WithModel:
    """The check of a model, if there is one, as it rides along with that of the rows."""

    def __init__(
        self,
        model: Any,
        loss: Any,
        layout: Callable[[], Layout],
        is_dense: Callable[[str], bool],
        watch: Watch = unwatched,
    ) -> None:
        self._given = model, loss, layout, is_dense
        self._watch = watch
        self.model: ModelCheck | None = None

    def start(self) -> Watch:
        self.model = None if self._given[0] is None else ModelCheck(*self._given)

        def watch(table: Table, done: int) -> Table:
            table = self._watch(table, done)
            if self.model is not None:
                batched = table.without_index().storable()
                self.model.update(batched)
                table = replace(batched, index=table.index)
            return table

        return watch

    def result(self, report: Report) -> CheckResult:
        if self.model is None:
            return CheckResult(report)
        own, chain = self.model.result()
        ignored = self.model.ignored_labels()
        errors = [finding for finding in own.findings if finding.severity == "error"]
        findings = without(report.findings, symptoms_of(errors))
        kept = [finding for finding in findings if not _is_explained(finding, errors, ignored)]
        return CheckResult(Report((*kept, *own.findings), report.left_out + own.left_out), chain)


def _is_explained(finding: Finding, errors: list[Finding], ignored: set[tuple[str, Any]]) -> bool:
    """Whether a finding's odd values are labels that the loss ignores, or the model's errors."""
    values = {(mark.key, value) for mark in marks_of(finding) for value in mark.values}
    rows = {
        r for e in errors if e.keys == finding.keys and definition_of(e).counts_rows for r in e.rows
    }
    return bool(values) and (values <= ignored or not rows.isdisjoint(finding.rows))
