"""Whether hosts share the rows out: none twice, and about as many each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from nbfeed.audit.chance import overlap_is_real
from nbfeed.audit.sampling import HostRun
from nbfeed.checks.hashes import row_hashes
from nbfeed.columns import Array
from nbfeed.columns.batch import object_array
from nbfeed.feed.pipeline import Pipeline
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, joined
from nbfeed.sources.source import RowSource

_SHARD_ADVICE = (
    "give each host its own rows, before shuffling: with context = params['context'], "
    "call .shard(context.num_hosts, context.current_host)"
)
_FEWEST_ROWS_OF_AN_EPOCH = 8


@dataclass(frozen=True)
class Shares:
    """Each host's rows: source positions, or else numbers given to distinct contents."""

    rows: list[Array]
    by_position: bool


def shares_of(runs: Sequence[HostRun]) -> Shares:
    pipelines = [run.pipeline for run in runs if run.pipeline is not None and _keeps_its_rows(run)]
    if len(pipelines) == len(runs) and len({_fingerprint(p.source) for p in pipelines}) == 1:
        plans = [pipeline.plan for pipeline in pipelines]
        rows = [np.unique(plan.positions(np.arange(len(plan.source)))) for plan in plans]
        return Shares(rows, by_position=True)
    listed = [_first_epoch(run) for run in runs]
    codes = pd.factorize(np.concatenate(listed))[0]
    return Shares(np.split(codes, np.cumsum([len(rows) for rows in listed])[:-1]), False)


def _keeps_its_rows(run: HostRun) -> bool:
    """A map that drops rows may be doing the sharding."""
    assert run.pipeline is not None
    spans = map(run.pipeline.plan.span, range(len(run.sizes)))
    return [stop - start for start, stop in spans] == run.sizes


def _fingerprint(source: RowSource) -> tuple[int, bytes]:
    """Positions compare only within one source, and a host may have cut out its own."""
    sample = Pipeline.of(source).sample(2000, 16 << 20)
    typed = [data for data in sample.data if data.fault is None]
    return source.rows, row_hashes(typed, slice(0, sample.rows)).tobytes()


def _first_epoch(run: HostRun) -> Array:
    """The rows' digests, cut where the input plainly starts over."""
    flat = [digest for batch in run.row_digests for digest in batch]
    rows = object_array(flat, len(flat))
    if run.pipeline is not None:
        return rows[: len(run.pipeline.plan.source)] if _keeps_its_rows(run) else rows
    codes = pd.factorize(rows)[0]
    distinct = int(codes.max(initial=-1)) + 1
    if run.has_ended or distinct < _FEWEST_ROWS_OF_AN_EPOCH:
        return rows
    all_seen_by = int(codes.argmax()) + 1
    return rows[:all_seen_by] if all_seen_by <= 1.25 * distinct else rows


def hosts_with_same_contents(shares: Shares) -> list[int]:
    """Those that have more equal rows in common than the data's own repeats explain."""
    pairs = combinations(range(len(shares.rows)), 2)
    real = (pair for pair in pairs if overlap_is_real(*(shares.rows[host] for host in pair)))
    return sorted({host for pair in real for host in pair})


def check_overlap(shares: Shares) -> Iterator[Finding]:
    if shares.by_position:
        readers = np.bincount(np.concatenate(shares.rows))
        shared = np.flatnonzero(readers > 1)
        hosts = [host for host, rows in enumerate(shares.rows) if (readers[rows] > 1).any()]
    else:
        hosts = hosts_with_same_contents(shares)
        once = [np.flatnonzero(np.bincount(shares.rows[host]) == 1) for host in hosts]
        shared = np.flatnonzero(np.bincount(np.concatenate([np.zeros(0, int), *once])) > 1)
    if hosts:
        yield finding(
            "host-overlap",
            f"hosts {joined([str(host) for host in hosts])} read the same rows: "
            f"{'' if shares.by_position else 'at least '}"
            f"{counted(len(shared), 'row goes', 'rows go')} "
            "to more than one host",
            _SHARD_ADVICE,
            count=len(shared),
            rows=shared if shares.by_position else (),
        )


def check_balance(runs: Sequence[HostRun]) -> Iterator[Finding]:
    counts = [run.steps for run in runs]
    known = [count for count in counts if count is not None]
    # A host that was stopped early is only known to have had that many.
    at_least = [
        len(run.sizes) if run.pipeline is None else np.inf for run in runs if run.steps is None
    ]
    if known and max([*known, *at_least]) > min(known):
        told = [
            f"host {run.host} has "
            f"{f'{len(run.sizes):,} or more' if count is None else f'{count:,}'}"
            for run, count in zip(runs, counts, strict=True)
        ]
        yield finding(
            "host-imbalance",
            f"hosts have different numbers of batches: {joined(told)}",
            "synchronous training waits for the host that has run out; "
            "give each as many rows, or repeat the data and fix the number of steps",
        )
