"""The values in the batches of an input function."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from nbfeed.checks.classes import as_fed
from nbfeed.checks.driver import check_source
from nbfeed.estimator.hosts import Cluster
from nbfeed.findings import Finding, Report
from nbfeed.findings.catalogue import definition_of, in_batches
from nbfeed.findings.model import message_of
from nbfeed.findings.symptoms import without
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted
from nbfeed.pipelines.checking import check_feed
from nbfeed.pipelines.input_fns.sampling import HostRun, draw, host_names
from nbfeed.pipelines.outputs.drawn import DrawnRows
from nbfeed.pipelines.outputs.order import with_order
from nbfeed.pipelines.rules import Rules
from nbfeed.sources.leaves import Leaf

# These codes come from the checks of the batches themselves.
_NOT_OF_VALUES = ("batch-drift", "empty-input", "input-fn-failed", "no-rows")
_SIGNS_OF_DRIFT = ("length-mismatch", "mixed-types", "shape-mismatch")


def run_host(
    input_fn: Callable[..., Any], cluster: Cluster, host: int, steps: int, keep: bool, rules: Rules
) -> tuple[HostRun, Report]:
    """The host's run, and the report on the values that it gave."""
    run = HostRun(host)
    batches = draw(run, input_fn, cluster, steps, keep)
    rows = DrawnRows(_new_batches(run, batches))
    report = check_source(rows, extra=rules.checks(rows.is_dense))
    for _ in batches:  # the run must record any batches that the check did not need
        pass
    if not run.sizes:
        return run, Report()
    is_training = cluster.mode == "train"
    if run.spec is not None:
        report = check_feed(run.spec, steps=steps, rules=rules).report
        return run, with_order(report, run.spec) if is_training else _in_any_order(report)
    if is_training:
        report = rows.with_order(
            report, run.result, lambda: draw(HostRun(host), input_fn, cluster, steps), run.has_ended
        )
    else:
        report = _in_any_order(report)
    if not run.has_ended or run.failure is not None:
        undrawn = f"all after the first {counted(len(run.sizes), 'batch', 'batches')}"
        report = replace(report, left_out=(*report.left_out, undrawn))
    return run, report


def _in_any_order(report: Report) -> Report:
    """Outside of training, rows that are sorted by class do no harm."""
    return replace(report, findings=tuple(as_fed(report.findings, True)))


def _new_batches(run: HostRun, batches: Iterator[list[Leaf]]) -> Iterator[list[Leaf]]:
    """The first epoch's batches, since later ones would make every value seem a repeated one.

    A `Feed` gives none here. It is checked as a feed, which can name source rows and steps.
    """
    seen: set[bytes] = set()
    for batch in batches:
        digests = run.row_digests[-1]
        if run.spec is not None or not run.sizes[-1]:
            return
        if seen.issuperset(digests):
            continue
        seen.update(digests)
        yield batch


def value_report(reports: Sequence[Report], earlier: Sequence[Finding]) -> Report:
    """Each fault once, from the first host that has it. `earlier` are the other checks' findings.

    Notes are dropped: that a column is constant in one host's first batches says little.
    """
    drift = {(code, key) for finding in earlier for key in finding.keys for code in _SIGNS_OF_DRIFT}
    alike: dict[Any, list[tuple[int, Finding]]] = defaultdict(list)
    for host, report in enumerate(reports):
        for finding in without(report.findings, _NOT_OF_VALUES):
            is_note = finding.severity == "info" and not definition_of(finding).holds_for_samples
            if not (is_note or drift.intersection((finding.code, key) for key in finding.keys)):
                alike[finding.code, finding.keys].append((host, finding))
    findings = []
    for (host, finding), *others in alike.values():
        finding = in_batches(finding)
        if len(reports) > 1:
            more = f" (and on {host_names([other for other, _ in others])})" if others else ""
            finding = replace(finding, message=Text(f"on host {host}{more}, ", message_of(finding)))
        findings.append(finding)
    left_out = dict.fromkeys(what for report in reports for what in report.left_out)
    return Report(tuple(findings), tuple(left_out))
