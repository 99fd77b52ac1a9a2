"""The check of data, or of the user's own pipeline."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from nbfeed.columns.libraries import is_dask, speaks_arrow
from nbfeed.findings import DataError, Finding, Report, finding
from nbfeed.findings.advice import Shuffle
from nbfeed.findings.catalogue import definition_of, in_batches
from nbfeed.findings.model import reworded
from nbfeed.findings.report import unread
from nbfeed.findings.symptoms import Symptom, symptoms_of, without
from nbfeed.findings.text import Part
from nbfeed.findings.wording import RowList, counted, names, quote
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
from nbfeed.sources.records import check_skipping_errors
from nbfeed.sources.source import Source
from nbfeed.sources.tables.table_file import TableFile


def check_data(x: Any, y: Any, options: CheckOptions) -> CheckResult:
    """Check anything but a `Feed`. Data that cannot be opened is a finding."""
    with opened(x, options.timeout or DEFAULT_TIMEOUT) as x:
        if isinstance(x, Pipeline):
            result = check_pipeline(first := _first_pass(x, options), y, options)
            return replace(result, report=with_dataset_indices(result.report, first))
        try:
            source = as_source(x, y)
            layout = Layout(is_frame=is_frame(source, x, y))
            return check_skipping_errors(source, lambda rows: check_values(rows, options, layout))
        except DataError as error:
            return CheckResult(unread(error.findings))


def _first_pass(pipeline: Pipeline, options: CheckOptions) -> Pass:
    """The pass whose values are checked. With `steps` and no `timeout`, it may take any time."""
    is_timed = options.steps is None or options.timeout is not None
    steps = options.steps or default_steps(pipeline)
    return Pass(pipeline, steps, is_timed=is_timed)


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
    if not first.sizes:
        return replace(result, report=unread(faults))
    if options.model is not None and pipeline.is_unbatched and pipeline.batch_advice:
        message = "the dataset gives single rows, so they were grouped into batches for the model"
        faults += (finding("model-input", message, pipeline.batch_advice, severity="info"),)
    report = _for_pipeline(result.report, first, source, probing)
    return replace(result, report=replace(report, findings=(*faults, *report.findings)))


def _for_pipeline(report: Report, first: Pass, source: PipelineSource, probing: Probing) -> Report:
    """The report on a pass's values, without what is normal in a pipeline or only a symptom."""
    pipeline, symptoms = first.pipeline, _symptoms(probing.findings)
    left_out, summary = [*report.left_out, *probing.left_out], report.summary
    if pipeline.is_unbatched:  # it has no batch size, so the shapes count all its rows
        rows = sum(first.sizes)
        summary = {k: e | {"shape": (rows, *e["shape"][1:])} for k, e in summary.items()}
    else:  # a batch that lists its rows, as for detection, is meant to
        listed = [key for key in summary if not source.is_dense(key)]
        symptoms |= {(code, key) for key in listed for code in ("shape-mismatch", "ragged")}
        if untyped := [key for key in listed if summary[key]["dtype"] == "object"]:
            left_out.append(
                f"the values of {names(untyped)}, whose rows have no one type and shape"
            )
    if not any(entry["role"] == "target" for entry in summary.values()):
        labels = [
            key for _, key in probing.targets if key in summary and not summary[key]["shape"][1:]
        ]
        left_out += [f"target-leak, which needs y={quote(key)}" for key in labels[:1]]
    findings = [
        reworded(in_batches(f), lambda p: pipeline.how_to_shuffle if isinstance(p, Shuffle) else p)
        for f in without(report.findings, symptoms)
        if not (f.keys and probing.garbled_keys.issuperset(f.keys))
    ]
    if not first.has_ended:  # it may have begun again, and then its rows repeat by design
        left_out += ["duplicate-rows", *first.left_out]
    has_duplicates = len(distinct := without(findings, ["duplicate-rows"])) < len(findings)
    if has_duplicates and (not first.has_ended or pipeline.repeats_rows):
        findings = distinct
    weak = source.mixing.findings(pipeline.shuffle_buffer, first.has_ended)
    if weak and (pipeline.shuffles or is_reordered(probing)):
        findings = [*without(findings, symptoms_of(weak)), *weak]
    batches_drawn = counted(len(first.sizes), "batch")
    values = "values of one epoch" if first.has_ended else f"values of the first {batches_drawn}"
    return replace(
        report,
        summary=summary,
        findings=tuple(findings),
        left_out=tuple(dict.fromkeys(left_out)),
        checked=(values, *probing.checked, *report.checked[1:]),
    )


def with_dataset_indices(report: Report, first: Pass) -> Report:
    """The report, with each row named by its index in the dataset, not its place in the pass."""
    indices, rows = first.pipeline.source_rows(first.sizes), sum(first.sizes)
    if indices is None:
        return report

    def moved(positions: Sequence[int]) -> tuple[int, ...]:
        return tuple(int(indices[row]) if row < rows else row for row in positions)

    def rewrite(part: Part) -> Part:
        return replace(part, rows=moved(part.rows)) if isinstance(part, RowList) else part

    findings = (replace(reworded(f, rewrite), rows=moved(f.rows)) for f in report.findings)
    return replace(report, findings=tuple(findings))


def _symptoms(causes: Sequence[Finding]) -> set[Symptom]:
    """What the probes' findings supersede. One with no keys is about whole rows."""
    of_rows = {
        code for cause in causes if not cause.keys for code in definition_of(cause).supersedes
    }
    return of_rows | symptoms_of(causes)
