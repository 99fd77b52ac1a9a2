"""The check of data, or of the user's own pipeline."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns.libraries import is_dask, speaks_arrow
from nbfeed.findings import DataError, Report
from nbfeed.findings.catalogue import in_batches
from nbfeed.findings.report import unread
from nbfeed.findings.symptoms import symptoms_of, without
from nbfeed.models.network import Layout
from nbfeed.models.trace import random_state_kept
from nbfeed.pipelines.frameworks import pipeline_of
from nbfeed.pipelines.passes import Pass, default_steps
from nbfeed.pipelines.source import PipelineSource
from nbfeed.pipelines.values import CheckOptions, CheckResult, check_values
from nbfeed.schema.fields import Role
from nbfeed.sources.batches import FlatBatch
from nbfeed.sources.inputs import as_source
from nbfeed.sources.source import Source
from nbfeed.sources.tables.table_file import TableFile


def check_data(x: Any, y: Any, options: CheckOptions) -> CheckResult:
    """Check anything but a `Feed`. Data that cannot be opened is a finding."""
    if (pipeline := pipeline_of(x)) is not None:
        return check_pipeline(Pass(pipeline, options.steps or default_steps(pipeline)), y, options)
    try:
        source = as_source(x, y).skipping_errors()
    except DataError as error:
        return CheckResult(unread(error.findings))
    return check_values(source, options, Layout(is_frame=is_frame(source, x, y)))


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
    pipeline, source = first.pipeline, PipelineSource(first if batches is None else batches, y)
    layout = Layout(
        is_from_pipeline=True,
        are_tensors=pipeline.gives_tensors,
        has_single_row_batch=lambda: 1 in first.sizes and not pipeline.is_unbatched,
        drop_option=pipeline.drop_option,
    )
    with random_state_kept():
        result = check_values(source, options, layout)
        if first.error is not None and not first.sizes:
            return replace(result, report=unread(first.findings))
        findings, left_out = list(map(in_batches, result.report.findings)), result.report.left_out
        if not first.has_ended:  # it may have begun again, and then its rows repeat by design
            findings = without(findings, ["duplicate-rows"])
            left_out = tuple(dict.fromkeys((*left_out, "duplicate-rows", *first.left_out)))
        weak = source.mixing.findings(pipeline.shuffle_buffer, first.has_ended)
        if weak and (pipeline.shuffles or _is_reordered(first)):
            findings = [*without(findings, symptoms_of(weak)), *weak]
    return replace(result, report=Report((*first.findings, *findings), left_out))


def _is_reordered(first: Pass) -> bool:
    """Whether a second pass has another order. Changed features may only be augmented."""
    second = Pass(first.pipeline, len(first.sizes), epoch=1)
    if first.pipeline.is_read_once or not list(second):
        return False
    targets = [name for name in first.hashes.by_name if name[0] is Role.TARGET]
    old, new = first.hashes.of(), second.hashes.of()
    rows = min(len(old), len(new))
    is_moved = old[:rows] != new[:rows]
    are_relabelled = first.hashes.of(targets)[:rows] != second.hashes.of(targets)[:rows]
    return bool(are_relabelled.any() or np.isin(new[:rows][is_moved], old).any())
