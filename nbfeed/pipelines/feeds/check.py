"""The check of what comes out of a feed."""

from dataclasses import replace

from nbfeed.feed.outputs import distinct_rows
from nbfeed.feed.plan import Plan
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings.wording import counted
from nbfeed.models.network import Layout
from nbfeed.pipelines.feeds.blame import with_steps_named
from nbfeed.pipelines.feeds.output import FeedOutput
from nbfeed.pipelines.values import CheckOptions, CheckResult, check_values


def check_feed(spec: FeedSpec, options: CheckOptions) -> CheckResult:
    """Check one epoch, or its first `options.steps` batches. For the order, see `with_order`."""
    plan, steps = spec.plan, options.steps
    layout = Layout(batch_size=plan.batch_size, has_single_row_batch=lambda: _has_single_row(plan))
    numbers = range(steps) if steps and steps * plan.batch_size < len(plan.source) else None
    in_source = replace(layout, first_batch_rows=_first_batch_rows(plan, options))
    if not (len(plan.source) and (spec.steps or numbers)):
        return check_values(distinct_rows(spec), options, in_source)
    output = FeedOutput(spec, numbers)
    result = output.scanned_by(
        lambda: check_values(output, options, layout if output.by_batch else in_source)
    )
    report = result.report
    blamed = with_steps_named(output, report.findings, numbers, options.settings)
    findings = map(output.with_batch_numbers, blamed)
    left_out = report.left_out
    if numbers:
        left_out += (f"all after the first {counted(len(numbers), 'batch', 'batches')}",)
    return replace(result, report=replace(report, findings=tuple(findings), left_out=left_out))


def _first_batch_rows(plan: Plan, options: CheckOptions) -> tuple[int, ...]:
    """The rows on which a model's first loss is taken, unless they are the first in the source."""
    is_reordered = plan.shuffle or plan.bucket is not None
    if options.model is None or not (is_reordered and len(plan.source)):
        return ()
    return tuple(plan.all_batches().between(0, min(plan.batch_size, len(plan.source))).tolist())


def _has_single_row(plan: Plan) -> bool:
    """Whether the last batch has one row. All batches of an endless feed are full."""
    start, stop = plan.span((plan.batches or 1) - 1)
    return stop - start == 1
