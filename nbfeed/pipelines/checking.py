"""The check of data, or of the user's own pipeline."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from nbfeed.columns.libraries import is_dask, speaks_arrow
from nbfeed.findings import DataError, Finding, Report
from nbfeed.findings.catalogue import definition_of, in_batches
from nbfeed.findings.report import unread
from nbfeed.findings.symptoms import Symptom, symptoms_of, without
from nbfeed.findings.wording import counted
from nbfeed.models.network import Layout
from nbfeed.pipelines.epochs import EPOCH_PROBES, is_reordered
from nbfeed.pipelines.frameworks import opened
from nbfeed.pipelines.passes import Pass, UnsafeToDrawError, default_steps
from nbfeed.pipelines.pipeline import Pipeline
from nbfeed.pipelines.probing import Probing
from nbfeed.pipelines.source import PipelineSource
from nbfeed.pipelines.values import CheckOptions, CheckResult, check_values
from nbfeed.pipelines.watchdog import DEFAULT_TIMEOUT, TimedOut
from nbfeed.sources.batches import FlatBatch
from nbfeed.sources.inputs import as_source
from nbfeed.sources.source import Source
from nbfeed.sources.tables.table_file import TableFile


def check_data(x: Any, y: Any, options: CheckOptions) -> CheckResult:
    """Check anything but a `Feed`. Data that cannot be opened is a finding."""
    with opened(x, options.timeout or DEFAULT_TIMEOUT) as x:
        if isinstance(x, Pipeline):
            return check_pipeline(first_pass(x, options), y, options)
        try:
            source = as_source(x, y).skipping_errors()
        except DataError as error:
            return CheckResult(unread(error.findings))
        return check_values(source, options, Layout(is_frame=is_frame(source, x, y)))


def first_pass(pipeline: Pipeline, options: CheckOptions, *, keeps_batches: bool = False) -> Pass:
    """The pass whose values are checked. One of a length that the user chose may take any time."""
    is_timed = options.steps is None or options.timeout is not None
    steps = options.steps or default_steps(pipeline)
    return Pass(pipeline, steps, is_timed=is_timed, keeps_batches=keeps_batches)


def is_frame(source: Source, x: Any, y: Any) -> bool:
    """Whether the data is a table, whose columns a model with one input gets as a matrix."""
    return isinstance(source, TableFile) or any(map(_is_table, (x, y)))


def _is_table(value: Any) -> bool:
    is_arrow = speaks_arrow(value) and (hasattr(value, "columns") or hasattr(value, "schema"))
    return isinstance(value, pd.DataFrame) or is_dask(value) or is_arrow


def check_pipeline(
    first: Pass, y: Any, options: CheckOptions, batches: Iterable[FlatBatch] | None = None
) -> CheckResult:
    """Draw the pass `first`, and check its values, or only those of its `batches`."""
    pipeline, source = first.pipeline, PipelineSource(first, y, batches)
    layout = Layout(
        is_from_pipeline=True,
        are_tensors=pipeline.gives_tensors,
        has_single_row_batch=lambda: 1 in first.sizes and not pipeline.is_unbatched,
        drop_option=pipeline.drop_option,
    )
    result = check_values(source, options, layout)
    probing = Probing(first, y)
    if not isinstance(first.error, TimedOut | UnsafeToDrawError):
        probing.run(pipeline.probes())
        probing.run(EPOCH_PROBES)
    faults = (*first.findings, *probing.findings)
    if first.error is not None and not first.sizes:
        return replace(result, report=unread(faults))
    symptoms = _symptoms(probing.findings)
    if not pipeline.is_unbatched:  # a batch that lists its rows, as for detection, is meant so
        symptoms |= {
            ("shape-mismatch", key)
            for _, key in first.first_batch.arrays
            if not source.is_dense(key)
        }
    findings = without(map(in_batches, result.report.findings), symptoms)
    findings = [f for f in findings if not (f.keys and probing.garbled_keys.issuperset(f.keys))]
    left_out = [*result.report.left_out, *probing.left_out]
    if not first.has_ended:  # it may have begun again, and then its rows repeat by design
        left_out += ["duplicate-rows", *first.left_out]
    has_duplicates = len(distinct := without(findings, ["duplicate-rows"])) < len(findings)
    if has_duplicates and (not first.has_ended or pipeline.repeats_rows):
        findings = distinct
    weak = source.mixing.findings(pipeline.shuffle_buffer, first.has_ended)
    if weak and (pipeline.shuffles or is_reordered(probing)):
        findings = [*without(findings, symptoms_of(weak)), *weak]
    batches_drawn = counted(len(first.sizes), "batch", "batches")
    values = "values of one epoch" if first.has_ended else f"values of the first {batches_drawn}"
    summary = result.report.summary
    if pipeline.is_unbatched:  # it has no batch size, so the shapes count all its rows
        rows = sum(first.sizes)
        summary = {k: e | {"shape": (rows, *e["shape"][1:])} for k, e in summary.items()}
    report = replace(
        result.report,
        summary=summary,
        findings=(*faults, *findings),
        left_out=tuple(dict.fromkeys(left_out)),
        checked=(values, *probing.checked, *result.report.checked[1:]),
    )
    return replace(result, report=report)


def _symptoms(causes: Sequence[Finding]) -> set[Symptom]:
    """What the probes' findings supersede. One with no keys is about whole rows."""
    of_rows = {
        code for cause in causes if not cause.keys for code in definition_of(cause).supersedes
    }
    return of_rows | symptoms_of(causes)


def with_split_faults(report: Report, train: Pipeline, other: Pipeline, *, by_id: bool) -> Report:
    """A comparison, with what the pipelines' structure shows. That is exact, so it comes first."""
    faults = without(train.compare(other), ["split-overlap"] if by_id else [])
    by_values = without(report.findings, {fault.code for fault in faults})
    return replace(report, findings=(*faults, *by_values))
