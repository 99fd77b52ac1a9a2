"""Whether hosts share the rows out: none twice, none left over, and about as many each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice

import numpy as np
import pandas as pd

from nbfeed.columns import Array
from nbfeed.columns.data import positions
from nbfeed.feed.plan import Plan
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, joined
from nbfeed.pipelines.input_fns.sampling import HostRun, host_names
from nbfeed.sources.source import RowSource
from nbfeed.stats.chance import overlap_is_real
from nbfeed.stats.hashes import row_hashes

_SHARD_ADVICE = (
    "give each host its own rows, before shuffling: with context = params['context'], "
    "call .shard(context.num_hosts, context.current_host)"
)
_MIN_ROWS_OF_AN_EPOCH = 8


@dataclass(frozen=True)
class HostRows:
    """Each host's rows: source positions, or else numbers given to distinct contents."""

    rows: list[Array]
    by_position: bool
    source_rows: int = 0


def rows_by_host(runs: Sequence[HostRun]) -> HostRows:
    specs = [run.spec for run in runs if run.spec is not None and _keeps_its_rows(run)]
    if len(specs) == len(runs) and len({_fingerprint(p.source) for p in specs}) == 1:
        rows = [np.unique(_rows_of_an_epoch(spec.plan)) for spec in specs]
        return HostRows(rows, True, specs[0].source.rows)
    listed = [_first_epoch(run) for run in runs]
    codes = pd.factorize(np.concatenate(listed))[0]
    return HostRows(np.split(codes, np.cumsum([len(rows) for rows in listed])[:-1]), False)


def _rows_of_an_epoch(plan: Plan) -> Array:
    """A replica has its part of epoch 0. Repeated rows are left out, as any replica may get one."""
    if plan.replicas == 1:
        return plan.source_positions()
    runs = replace(plan, skipped=0).epoch(0).runs()
    rows = np.concatenate([np.zeros(0, np.int64), *(positions(rows) for _, rows in runs)])
    return np.asarray(rows[np.bincount(plan.source_positions())[rows] == 1])


def _keeps_its_rows(run: HostRun) -> bool:
    """A map that drops rows may be doing the sharding."""
    assert run.spec is not None
    spans = map(run.spec.plan.span, range(len(run.sizes)))
    return [stop - start for start, stop in spans] == run.sizes


def _fingerprint(source: RowSource) -> tuple[int, bytes]:
    """Positions compare only within one source, and a host may have cut out its own."""
    sample = FeedSpec.of(source).sample(2000, 16 << 20)
    typed = [data for data in sample.data if data.fault is None]
    return source.rows, row_hashes(typed, slice(0, sample.rows)).tobytes()


def _first_epoch(run: HostRun) -> Array:
    """The rows' hashes, cut where the input plainly starts over."""
    rows = run.hashes.of()
    if run.spec is not None:
        plan = run.spec.plan
        count = len(plan.source) if plan.replicas == 1 else plan.epoch(0).total_rows
        return rows[:count] if _keeps_its_rows(run) else rows
    codes = pd.factorize(rows)[0]
    distinct = int(codes.max(initial=-1)) + 1
    if run.has_ended or distinct < _MIN_ROWS_OF_AN_EPOCH:
        return rows
    all_seen_by = int(codes.argmax()) + 1
    return rows[:all_seen_by] if all_seen_by <= 1.25 * distinct else rows


def hosts_with_same_contents(host_rows: HostRows) -> list[int]:
    """The hosts that have more equal rows in common than repeats in the data explain."""
    pairs = combinations(range(len(host_rows.rows)), 2)
    real = (pair for pair in pairs if overlap_is_real(*(host_rows.rows[host] for host in pair)))
    return sorted({host for pair in real for host in pair})


def check_overlap(host_rows: HostRows) -> Iterator[Finding]:
    if host_rows.by_position:
        readers = np.bincount(np.concatenate(host_rows.rows))
        shared = np.flatnonzero(readers > 1)
        hosts = [host for host, rows in enumerate(host_rows.rows) if (readers[rows] > 1).any()]
    else:
        hosts = hosts_with_same_contents(host_rows)
        once = [np.flatnonzero(np.bincount(host_rows.rows[host]) == 1) for host in hosts]
        shared = np.flatnonzero(np.bincount(np.concatenate([np.zeros(0, int), *once])) > 1)
    if hosts:
        yield finding(
            "host-overlap",
            f"{host_names(hosts)} read the same rows: "
            f"{'' if host_rows.by_position else 'at least '}"
            f"{counted(len(shared), 'row goes', 'rows go')} "
            "to more than one host",
            _SHARD_ADVICE,
            count=len(shared),
            rows=shared if host_rows.by_position else (),
        )


def check_coverage(runs: Sequence[HostRun]) -> Iterator[Finding]:
    """Shards that no host reads. Only declared shards count, as rows may be left out on purpose.

    A shard that is the same on every host is such a choice, and does not divide the rows.
    """
    declared = [run.pipeline.shards for run in runs]
    if len({tuple(count for count, _ in shards) for shards in declared}) > 1:
        return
    for across_hosts in zip(*declared, strict=True):
        count, read = across_hosts[0][0], {index for _, index in across_hosts}
        if 1 < len(read) < count:
            unread = count - len(read)
            first = [str(n) for n in islice((n for n in range(count) if n not in read), 4)]
            yield finding(
                "unread-rows",
                f"the rows are cut into {count:,} shards, but the {len(runs)} hosts read only "
                f"{len(read)} of them: no host reads {'shards' if unread > 1 else 'shard'} "
                f"{joined(first, 4, unread)}, about {unread / count:.0%} of the rows",
                "cut them into one shard for each host: with context = params['context'], the "
                "count is context.num_hosts and the index is context.current_host",
                count=unread,
            )


def check_balance(runs: Sequence[HostRun]) -> Iterator[Finding]:
    counts = [run.steps for run in runs]
    known = [count for count in counts if count is not None]
    # A host that was stopped early is only known to have had that many.
    at_least = [len(run.sizes) if run.spec is None else np.inf for run in runs if run.steps is None]
    if known and max([*known, *at_least]) > min(known):
        listed = [
            f"host {run.host} has "
            f"{f'{len(run.sizes):,} or more' if count is None else f'{count:,}'}"
            for run, count in zip(runs, counts, strict=True)
        ]
        yield finding(
            "host-imbalance",
            f"hosts have different numbers of batches: {joined(listed)}",
            "synchronous training waits for the host that has run out; "
            "give each as many rows, or repeat the data and fix the number of steps",
        )
