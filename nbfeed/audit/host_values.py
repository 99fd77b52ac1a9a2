"""The values in the batches of an input function."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from nbfeed.audit.checking import check_feed
from nbfeed.audit.outputs.drawn import DrawnRows
from nbfeed.audit.outputs.order import with_order
from nbfeed.audit.sampling import HostRun, draw
from nbfeed.checks.classes import as_fed
from nbfeed.checks.driver import check_source
from nbfeed.estimator.hosts import Cluster
from nbfeed.findings import Finding, Report
from nbfeed.findings.catalogue import ONLY_STOP_AN_EXPORT
from nbfeed.findings.wording import counted, joined
from nbfeed.sources.leaves import Leaf

# The checks of batches report these.
_NOT_OF_VALUES = ("batch-drift", "empty-input", "input-fn-failed", "no-rows")
_SIGNS_OF_DRIFT = ("length-mismatch", "mixed-types", "shape-mismatch")


def run_host(
    input_fn: Callable[..., Any], cluster: Cluster, host: int, steps: int, keep: bool
) -> tuple[HostRun, Report]:
    """The host's run, and the report on the values that it gave."""
    run = HostRun(host)
    batches = draw(run, input_fn, cluster, steps, keep)
    rows = DrawnRows(_new_batches(run, batches))
    report = check_source(rows)
    for _ in batches:  # whatever the check has had no use for
        pass
    if not run.sizes:
        return run, Report()
    is_training = cluster.mode == "train"
    if run.pipeline is not None:
        report = check_feed(run.pipeline, steps=steps).report
        if is_training:
            return run, with_order(report, run.pipeline)
        return run, replace(report, findings=tuple(as_fed(report.findings, True)))
    if is_training:
        report = rows.with_order(
            report, run.result, lambda: draw(HostRun(host), input_fn, cluster, steps), run.has_ended
        )
    else:
        report = replace(report, findings=tuple(as_fed(report.findings, True)))
    if not run.has_ended or run.failure is not None:
        undrawn = f"all after the first {counted(len(run.sizes), 'batch', 'batches')}"
        report = replace(report, left_out=(*report.left_out, undrawn))
    return run, report


def _new_batches(run: HostRun, batches: Iterator[list[Leaf]]) -> Iterator[list[Leaf]]:
    """Without those of later epochs, which would make any value seem a repeated one.

    A feed is judged by itself, for its source rows and its steps.
    """
    seen: set[bytes] = set()
    for batch in batches:
        digests = run.row_digests[-1]
        if run.pipeline is not None or not run.sizes[-1]:
            return
        if seen.issuperset(digests):
            continue
        seen.update(digests)
        yield batch


def value_report(reports: Sequence[Report], told: Sequence[Finding]) -> Report:
    """Each fault once, as the first host that has it tells it. `told` are the other findings.

    Notes are dropped: that a column is constant in one host's first batches says little.
    """
    drifting = {key for found in told for key in found.keys}
    alike: dict[Any, list[tuple[int, Finding]]] = defaultdict(list)
    for host, report in enumerate(reports):
        for found in report.findings:
            is_note = found.severity == "info" and found.code != "sorted-target"
            is_drift = found.code in _SIGNS_OF_DRIFT and drifting & set(found.keys)
            if not (found.code in _NOT_OF_VALUES or is_note or is_drift):
                alike[found.code, found.keys].append((host, found))
    findings = []
    for (host, found), *others in alike.values():
        if found.code in ONLY_STOP_AN_EXPORT:
            found = replace(found, severity="warning")
        if len(reports) > 1:
            hosts = joined([str(other) for other, _ in others])
            more = f" (and on host{'s' * (len(others) > 1)} {hosts})" * bool(others)
            found = replace(found, message=f"on host {host}{more}, {found.message}")
        findings.append(found)
    left_out = dict.fromkeys(what for report in reports for what in report.left_out)
    return Report(tuple(findings), tuple(left_out))
