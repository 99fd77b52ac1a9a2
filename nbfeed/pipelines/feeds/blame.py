"""Which step of a feed brought a fault in.

The feed is checked again with fewer and fewer steps, until the fault is gone. That happens only
once something has been found, and for a long feed first on a few batches that hold the fault.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from nbfeed.accumulators.check import Check, Context, Settings
from nbfeed.accumulators.rows import MatchingRows
from nbfeed.checks.driver import check_source
from nbfeed.checks.rows import located_rows
from nbfeed.columns import Table
from nbfeed.findings import Finding, Report
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.model import at_stage, message_of
from nbfeed.findings.symptoms import without
from nbfeed.findings.text import Text
from nbfeed.pipelines.feeds.output import FeedOutput, step_name

_SAMPLED_ROWS, _SAMPLED_BYTES = 1 << 13, 4 << 20

Stage = Callable[[int], tuple[Sequence[Finding], bool]]


def with_steps_named(
    rows: FeedOutput, findings: Sequence[Finding], numbers: range | None, settings: Settings
) -> list[Finding]:
    """The findings, each with the step that introduced it. `numbers` are the batches checked."""
    spec, last = rows.spec, len(rows.spec.steps)
    of_source = {finding.code for finding in spec.source.review(Report()).findings}
    suspect = [
        finding for finding in without(findings, of_source) if definition_of(finding).blames_steps
    ]
    if not (suspect and last):
        return list(findings)
    of_ranges = [finding for finding in suspect if definition_of(finding).needs_model]
    whole = _stages(rows, numbers, of_ranges, {last: findings}, settings)
    sample = _sample(rows, suspect, numbers)
    stages = [whole] if sample is None else [_stages(rows, sample, of_ranges, {}, settings), whole]

    def with_step(finding: Finding) -> Finding:
        # A note gets no full pass, and no check of the last stage if it is in all before that.
        is_plain_note = finding.severity == "info" and not definition_of(finding).counts_rows
        if is_plain_note and all(_has(stages[0](at)[0], finding) for at in reversed(range(last))):
            return finding
        for stage in stages[:1] if finding.severity == "info" else stages:
            if (shown := next((f for f in stage(last)[0] if _is_same(f, finding)), None)) is None:
                continue
            if (cause := _cause(shown, stage, last)) is None:
                break
            at, is_all = cause
            how = "this" if is_all else "some of these"
            return replace(
                at_stage(finding, at),
                message=Text(message_of(finding), f"; {step_name(spec, at)} brought {how} in"),
            )
        return finding

    return [with_step(finding) if finding in suspect else finding for finding in findings]


def _is_same(first: Finding, second: Finding) -> bool:
    return (first.code, first.keys) == (second.code, second.keys)


def _has(findings: Sequence[Finding], finding: Finding) -> bool:
    return any(_is_same(f, finding) and definition_of(f).blames_steps for f in findings)


def _sample(rows: FeedOutput, findings: list[Finding], numbers: range | None) -> list[int] | None:
    source, size = rows.spec.source, rows.spec.plan.batch_size
    head = max(min(_SAMPLED_ROWS, source.rows_within(_SAMPLED_BYTES)) // size, 1)
    if len(numbers or range(rows.batch_count)) <= 2 * head or not source.has_random_access:
        return None
    return sorted(
        {*range(head), *rows.batches_with([r for finding in findings for r in finding.rows])}
    )


def _stages(
    rows: FeedOutput,
    numbers: Sequence[int] | None,
    of_ranges: list[Finding],
    known: dict[int, Sequence[Finding]],
    settings: Settings,
) -> Stage:
    @cache
    def stage(steps: int) -> tuple[Sequence[Finding], bool]:
        """The findings after that many steps, and whether they are in source rows."""
        if steps in known:
            return known[steps], not rows.by_batch
        fewer = FeedOutput(replace(rows.spec, steps=rows.spec.steps[:steps]), numbers)
        extra = [partial(_LocatedRows, finding) for finding in of_ranges]
        report = fewer.scanned_by(lambda: check_source(fewer, extra, settings=settings))
        return report.findings, not fewer.by_batch

    return stage


class _LocatedRows(Check):
    """Finds a model's finding again by its locations, with no model."""

    reads = "source"

    def __init__(self, finding: Finding) -> None:
        self._finding, self._rows = finding, MatchingRows()

    def update(self, table: Table) -> None:
        self._rows.add(located_rows(self._finding, table.storable()), table.positions)

    def findings(self, context: Context) -> Iterator[Finding]:
        if self._rows.count:
            yield replace(self._finding, count=self._rows.count, rows=tuple(self._rows.rows))


def _cause(finding: Finding, stage: Stage, last: int) -> tuple[int, bool] | None:
    """The last step that added to the fault, and whether there was none of it before."""
    trail = [finding]
    for at in reversed(range(last)):
        (earlier, has_source_rows), (later, keeps_source_rows) = stage(at), stage(at + 1)
        by_rows = definition_of(finding).counts_rows and has_source_rows and keeps_source_rows
        alike = [f for f in earlier if f.code == finding.code and definition_of(f).blames_steps]
        rows = {row for f in trail for row in f.rows}
        # A step may rename, stack or derive columns, and hand a fault on under another key.
        causes = [
            f
            for f in alike
            if any(_is_same(f, other) for other in trail)
            or (rows & set(f.rows) if by_rows else not any(_is_same(f, other) for other in later))
            or (
                by_rows and f.count > len(f.rows) and not any(_is_same(f, other) for other in later)
            )
        ]
        if not causes:
            return at, True
        if by_rows:
            before = {row for f in causes for row in f.rows}
            are_all_listed = all(f.count == len(f.rows) for f in causes)
            has_grown = max(f.count for f in trail) > sum(f.count for f in causes)
            if has_grown or (are_all_listed and not rows <= before):
                return at, are_all_listed and not rows & before and finding.count == len(
                    finding.rows
                )
        trail = causes
    return None
