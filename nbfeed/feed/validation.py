"""Validating the data and the arguments that a `Feed` is given."""

from collections.abc import Callable
from typing import Any

from nbfeed.checks.structure import EMPTY_INPUT
from nbfeed.checks.types import stops_batching
from nbfeed.feed.plan import Plan
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import Finding, warn
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import counted, quote


def batching_errors(spec: FeedSpec) -> list[Finding]:
    """The errors that stop batching. A target with no features may still be cut into windows."""
    table = spec.source.outline
    is_series = any(target.origin.label is not None for target in table.targets)
    return [f for f in stops_batching(table) if not (is_series and f.code == EMPTY_INPUT.name)]


def check_replicas(plan: Plan) -> None:
    """Warn or raise if replicas would lose rows. Any change of rows or options can cause that."""
    if plan.replicas == 1:
        return
    if rows := plan.unshared_rows or plan.epoch(0).unshared_rows:
        warn(
            f"A last batch of {counted(rows, 'row')} cannot be cut into {plan.replicas} replicas, "
            "so all leave it out. To accept that, pass drop_remainder=True."
        )
    if plan.shuffle and plan.is_seed_random:
        raise ValueError(
            "This feed has drawn its own seed, so replicas in other processes would shuffle "
            "differently, and rows would be repeated and lost. Pass the same seed to each Feed."
        )


def count_and_index(method: str, count: Any, index: Any) -> tuple[int, int]:
    count, index = whole_number("count", count, 1), whole_number("index", index, 0)
    if index >= count:
        raise ValueError(f"index must be below count, but got {method}({count}, {index}).")
    return count, index


def require_function(method: str, f: Any) -> Callable[..., Any]:
    if not callable(f):
        hint = " For a mask, use select." if method == "filter" else ""
        raise TypeError(f"{method} takes a function, but got {quote(f)}.{hint}")
    return f  # type: ignore[no-any-return]


def batch_number(k: int, batches: int | None) -> int:
    """The number from 0 of batch `k`, which may count from the end."""
    k = whole_number("k", k, None)
    if batches is None and k < 0:
        raise IndexError(f"There is no batch {k}: an endless feed has no end to count from.")
    if batches is not None and not -batches <= k < batches:
        raise IndexError(
            f"There is no batch {k}: the feed has {counted(batches, 'batch')}, numbered from 0."
        )
    return k if batches is None else k % batches
