"""The values in the batches of an input function."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from nbfeed.findings import Finding, Report
from nbfeed.findings.catalogue import definition_of, in_batches
from nbfeed.findings.model import message_of
from nbfeed.findings.symptoms import without
from nbfeed.findings.text import Text
from nbfeed.pipelines.checking import check_pipeline
from nbfeed.pipelines.feeds.check import check_feed
from nbfeed.pipelines.feeds.order import with_order
from nbfeed.pipelines.input_fns.sampling import HostRun, host_names
from nbfeed.pipelines.values import CheckOptions
from nbfeed.pipelines.watchdog import DEFAULT_TIMEOUT
from nbfeed.sources.batches import FlatBatch

# These codes come from the checks of the batches themselves.
_NOT_OF_VALUES = ("batch-drift", "empty-input", "input-fn-failed", "no-rows")
_SIGNS_OF_DRIFT = ("mixed-types", "shape-mismatch")
_OF_ORDER = ("same-order", "sorted-target", "weak-shuffle")


def check_host(run: HostRun, options: CheckOptions, *, is_training: bool) -> Report:
    """Draw the host's batches, and check their values."""
    if run.spec is None:
        with run.pipeline.guarded(DEFAULT_TIMEOUT):
            report = check_pipeline(run, None, options, _new_batches(run)).report
    else:
        run.drawn()  # a feed is checked by itself, so that findings name rows and steps
        report = check_feed(run.spec, options).report if run.sizes else Report()
    if not any(run.sizes):
        return Report()
    if not is_training:
        return _in_any_order(report)
    return report if run.spec is None else with_order(report, run.spec)


def _in_any_order(report: Report) -> Report:
    """Outside of training, rows that are sorted by class do no harm."""
    return replace(report, findings=tuple(without(report.findings, _OF_ORDER)))


def _new_batches(run: HostRun) -> Iterator[FlatBatch]:
    """The first epoch's batches, since later ones would make every value seem a repeated one."""
    seen: set[int] = set()
    for batch in run:
        if not seen.issuperset(hashes := run.row_hashes[-1].tolist()):
            seen.update(hashes)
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
    return replace(reports[0], findings=tuple(findings), left_out=tuple(left_out))
