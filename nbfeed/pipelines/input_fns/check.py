"""`check_input_fn`: an input function, run as each host of a cluster would run it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from nbfeed.estimator.hosts import Cluster, call_by_name, require_function
from nbfeed.findings import Finding, Report, finding
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.errors import explain
from nbfeed.findings.wording import counted
from nbfeed.pipelines.input_fns.batches import check_batch_size, check_drift
from nbfeed.pipelines.input_fns.sampling import HostRun, host_names
from nbfeed.pipelines.input_fns.sharding import (
    HostRows,
    check_balance,
    check_coverage,
    check_overlap,
    rows_by_host,
)
from nbfeed.pipelines.input_fns.values import check_host, value_report
from nbfeed.pipelines.rules import NO_RULES, Rules
from nbfeed.pipelines.values import CheckOptions
from nbfeed.sources.batches import first_rows, split_batch


@dataclass(frozen=True)
class ClusterResult:
    """The runs of all hosts, and the findings on them."""

    runs: list[HostRun]
    host_rows: HostRows | None
    report: Report


def check_input_fn(
    input_fn: Callable[..., Any],
    params: Any = None,
    *,
    batch_size: int | None = None,
    num_hosts: int = 1,
    replicas_per_host: int = 1,
    mode: str = "train",
    model_fn: Callable[..., Any] | None = None,
    steps: int = 100,
) -> Report:
    """Run an input function on each host of a simulated cluster, and report its faults.

    The values in the batches that it gives are checked too, as by `check`.

    Parameters
    ----------
    input_fn : callable
        It is passed `params` and `mode` if it names them. It may return a `Feed`, a
        `tf.data.Dataset`, a torch `DataLoader` or any iterable of batches.
    params : dict or HParams, optional
        The function receives a copy, with `batch_size` set to this host's share and `context`
        added.
    batch_size : int, optional
        The global batch size, which must divide evenly over the hosts.
    num_hosts : int
        The hosts in the simulated cluster.
    replicas_per_host : int
        The replicas that each host feeds.
    mode : str
        Such as "train" or "eval".
    model_fn : callable, optional
        Called once, on one replica's share of the first batch, with those of `features`, `labels`,
        `mode` and `params` that it names.
    steps : int
        The maximum number of batches to read on each host.

    Returns
    -------
    Report

    Notes
    -----
    For feeds over one source, overlap between hosts is found exactly, by row position. Otherwise it
    is found by the content of the rows read, so raise `steps` if hosts shuffle a large data set
    differently. `unread-rows` relies on the shards that a `Feed`, a `Dataset` or a
    `DistributedSampler` declares, and cannot see a generator's slicing. Order is checked only in
    training mode.

    Examples
    --------
    >>> def input_fn(params):  # every host reads every row
    ...     return nbfeed.Feed(range(64), batch_size=params["batch_size"])
    >>> nbfeed.check_input_fn(input_fn, batch_size=16, num_hosts=2).findings[0].code
    'host-overlap'
    """
    cluster = Cluster.of(params, batch_size, num_hosts, replicas_per_host, mode)
    return check_cluster(input_fn, cluster, model_fn, steps).report


def check_cluster(
    input_fn: Callable[..., Any],
    cluster: Cluster,
    model_fn: Callable[..., Any] | None,
    steps: int,
    keep: bool = False,
    rules: Rules = NO_RULES,
    tokenizer: Any = None,
) -> ClusterResult:
    require_function("input_fn", input_fn)
    if model_fn is not None:
        require_function("model_fn", model_fn)
    steps = whole_number("steps", steps, 1)
    cluster.share(per_replica=True)  # refuses a size that the replicas cannot share
    runs, reports, options = [], [], CheckOptions(rules=rules, steps=steps, tokenizer=tokenizer)
    for host in range(cluster.num_hosts):
        runs.append(run := HostRun(input_fn, cluster, host, steps, keeps_batches=keep))
        reports.append(check_host(run, options, is_training=cluster.mode == "train"))
    findings = [*_failures(runs), *check_batch_size(runs, cluster.share())]
    findings += check_drift(runs)
    host_rows = None
    if all(run.failure is None for run in runs):
        host_rows = rows_by_host(runs)
        findings += [*check_overlap(host_rows), *check_coverage(runs), *check_balance(runs)]
    if model_fn is not None and runs[0].sizes:
        findings += _try_model(model_fn, cluster, runs[0])
    values = value_report(reports, findings)
    checked = (*values.checked, counted(len(runs), "host"))
    report = replace(values, findings=(*findings, *values.findings), checked=checked)
    return ClusterResult(runs, host_rows, report)


def _failures(runs: Sequence[HostRun]) -> Iterator[Finding]:
    hosts = defaultdict(list)
    for run in runs:
        if run.failure is not None:
            hosts[run.failure].append(run.host)
    for failure, listed in hosts.items():
        where = f"on {host_names(listed)}, " if len(runs) > 1 else ""
        yield finding(
            "input-fn-failed",
            f"{where}the input function {failure}",
            f"for the full traceback, iterate nbfeed.call_input_fn(..., host={listed[0]})"
            if failure.startswith("raised")
            else "return a Feed, a tf.data.Dataset, a DataLoader or a generator that has rows",
            count=len(listed),
        )


def _try_model(model_fn: Callable[..., Any], cluster: Cluster, run: HostRun) -> Iterator[Finding]:
    batch = run.function.first_batch
    if cluster.replicas_per_host > 1:
        batch = first_rows(batch, max(run.sizes[0] // cluster.replicas_per_host, 1))
    features, labels = split_batch(batch)
    offered = {"features": features, "labels": labels, **cluster.arguments(0, per_replica=True)}
    try:
        call_by_name(model_fn, offered)
    except Exception as error:
        yield finding(
            "model-fn-failed",
            f"the model function raised {explain(error)} on the first batch",
            "it may name features, labels, mode and params; its batch and params['batch_size'] "
            "are one replica's share",
        )
