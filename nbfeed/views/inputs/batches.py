"""View models of a pipeline's batches, and of an input function's batches on each host.

Both run the user's code on the caller's thread, since it may depend on that thread's state.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from nbfeed.columns import Table
from nbfeed.estimator.hosts import Cluster
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import raise_any
from nbfeed.findings.wording import counted
from nbfeed.pipelines.checking import check_pipeline, with_dataset_indices
from nbfeed.pipelines.frameworks import opened
from nbfeed.pipelines.input_fns.check import check_cluster, check_input_fn
from nbfeed.pipelines.passes import STEPS_OF_AN_ENDLESS_PIPELINE, Pass
from nbfeed.pipelines.pipeline import Pipeline
from nbfeed.pipelines.values import CheckResult
from nbfeed.pipelines.watchdog import DEFAULT_TIMEOUT
from nbfeed.sources.blocks import BatchList
from nbfeed.sources.inputs import as_source
from nbfeed.sources.memory import with_targets
from nbfeed.sources.source import MemorySource
from nbfeed.views.checker import Checker, Checks
from nbfeed.views.inputs.data import feed_input, is_small
from nbfeed.views.model import (
    BuildModel,
    Edits,
    FeedSource,
    KeptBatches,
    ShownRows,
    ViewModel,
    column_facts,
)
from nbfeed.views.recipe import Named, Script, definitions

INPUT_FN_OPTIONS = dict(check_input_fn.__kwdefaults__ or {})


def pipeline_input(pipeline: Named, y: Any, checker: Checker) -> BuildModel:
    """The user's own pipeline. Its first batches are kept to be shown."""
    with opened(pipeline.value, checker.timeout or DEFAULT_TIMEOUT) as value:
        if not isinstance(value, Pipeline):  # Examples, which can be read only once
            return feed_input(FeedSpec.of(as_source(value, y).row_source()), [pipeline], checker)
        steps = checker.steps or STEPS_OF_AN_ENDLESS_PIPELINE
        first = Pass(value, steps, is_timed=True, keeps_batches=True)
        result = check_pipeline(first, y, checker)
    result = replace(result, report=with_dataset_indices(result.report, first))
    indices = value.source_rows(first.sizes)
    table, kept = BatchList(first.kept).load(), _kept(first)
    table = with_targets(table, y) if first.kept else table
    script = Script(definitions([pipeline]), pipeline.name, is_feed=True)

    def build(edits: Edits) -> ViewModel:
        model = _model(table, kept, result, script, edits, None)
        if indices is not None:
            model.rows = replace(model.rows, dataset_indices=np.array(indices[: table.rows]))
        return replace(model, pipeline=value)

    return build


def function_input(
    function: Named, params: Named, options: dict[str, Any], checker: Checker
) -> BuildModel:
    """An input function. It is run for every host, and one host's batches are shown."""
    cluster = {key: options.get(key, default) for key, default in INPUT_FN_OPTIONS.items()}
    others = {key: cluster.pop(key) for key in ("model_fn", "steps")}
    hosts = check_cluster(
        function.value,
        Cluster.of(params.value, **cluster),
        keep=True,
        rules=checker.rules,
        tokenizer=checker.tokenizer,
        **others,
    )
    result, count = CheckResult(hosts.report), len(hosts.runs)
    named = [function] if params.value is None else [function, params]
    arguments = [argument.name for argument in named]
    arguments += [f"{k}={_literal(v)}" for k, v in cluster.items() if v != INPUT_FN_OPTIONS[k]]

    def build(edits: Edits) -> ViewModel:
        run = hosts.runs[edits.host]
        call = f"nbfeed.call_input_fn({', '.join(arguments)}, host={edits.host})"
        # A seed that was chosen at random must be written out.
        seeded = run.spec.plan.options if run.spec and run.spec.plan.shuffle else None
        script = Script(definitions(named), call, is_feed=True, options=seeded)
        table = BatchList(run.kept).load()
        model = _model(table, _kept(run), result, script, edits, run.spec)
        facts = [counted(count, "host"), *model.rows.facts]
        part = f"host {edits.host} alone, one of {count:,} hosts" if count > 1 else None
        return replace(
            model,
            rows=replace(model.rows, facts=facts, can_show_findings=False),
            feed=replace(model.feed, part=part),
            host_count=count,
            host_rows=hosts.host_rows,
        )

    return build


def _kept(run: Pass) -> KeptBatches:
    is_complete = run.has_ended and len(run.kept) == len(run.sizes)
    return KeptBatches(run.kept, is_complete, run.sizes)


def _model(
    table: Table,
    kept: KeptBatches,
    result: CheckResult,
    script: Script,
    edits: Edits,
    spec: FeedSpec | None,
) -> ViewModel:
    """`table` has the `kept` batches end to end. `spec` is set if they come from a feed."""

    def feed_spec() -> FeedSpec:
        if spec is not None:
            return spec
        if not kept.batches:
            raise_any(result.report.findings)
        raise ValueError(
            "Only the first batches of this pipeline are kept here. "
            "To export a whole epoch, pass it to nbfeed.write_tfrecord."
        )

    sizes = [batch.rows for batch in kept.batches]
    facts = [
        f"{counted(table.rows, 'row')} from {counted(len(sizes), 'batch')}",
        *column_facts(table),
    ]
    return ViewModel(
        ShownRows(FeedSpec.of(MemorySource(table)), table, table.rows, facts, batch_sizes=sizes),
        Checks.finished(result, is_quick=is_small(table)),
        FeedSource(feed_spec, lambda: script, edits.encodings),
        kept=kept if spec is None else None,
    )


def _literal(value: Any) -> str:
    return repr(value.item() if hasattr(value, "item") else value)
