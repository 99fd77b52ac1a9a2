"""Whether a feed's own order can be read, and mixes its classes."""

from dataclasses import replace

from nbfeed.checks.classes import judged_by_shuffle
from nbfeed.columns import Table
from nbfeed.columns.data import slices
from nbfeed.columns.table import concat_tables
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import DataError, Finding, Report
from nbfeed.pipelines.mixing import Mixing


def with_order(report: Report, spec: FeedSpec) -> Report:
    """Judges sorted classes by the feed's shuffle, and adds the faults of that shuffle."""
    findings = [*judged_by_shuffle(report.findings, spec.plan.shuffle), *weak_buffer(spec)]
    refused = [finding for finding in refused_order(spec) if finding not in findings]
    return replace(report, findings=(*refused, *findings))


def refused_order(spec: FeedSpec) -> list[Finding]:
    """The error of a shuffle that the files cannot give. The checks of values read forwards."""
    try:
        if not (spec.plan.can_stream or spec.source.has_random_access):
            spec.prepare()
    except DataError as error:  # the other checks report damage
        return [finding for finding in error.findings if finding.code == "over-limit"]
    return []


def has_small_buffer(spec: FeedSpec) -> bool:
    plan = spec.plan
    is_small = plan.shuffle_buffer is not None and plan.shuffle_buffer < len(plan.source)
    return is_small and bool(spec.source.schema.targets)


def weak_buffer(spec: FeedSpec) -> list[Finding]:
    """Any `weak-shuffle`, by the source's targets in the first epoch, which takes a pass."""
    if not has_small_buffer(spec):
        return []
    plan, mixing = spec.plan.all_batches().epoch(0), Mixing()
    try:
        tables = replace(spec, plan=plan).tables()
        parts = [Table.of(t.targets, t.schema.forms).storable() for t in tables]
    except DataError:  # the other checks report it
        return []
    if parts:
        table = concat_tables(parts)
        mixing.update(
            table, [rows.stop - rows.start for rows in slices(table.rows, plan.batch_size)]
        )
    advice = (
        f"leave shuffle_buffer out for a full shuffle, or raise it to {len(plan.source):,}; "
        "or export the rows in a random order"
    )
    return [replace(finding, help=advice) for finding in mixing.findings(plan.shuffle_buffer, True)]
