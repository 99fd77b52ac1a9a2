"""Sharing an epoch's batches out among ranks, so that all take the same number of steps.

Ranks take the batches in turn. Where those do not come out even, the last rows are cut anew.
"""

import sys
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.feed.passes import Passes
from nbfeed.feed.plan import Plan
from nbfeed.feed.spec import FeedSpec

Span = tuple[int, int]

_MIN_ROWS = 2  # batch normalisation cannot train on one row


@dataclass(frozen=True)
class SharedBatches:
    """The first `unchanged` batches of a plan's one epoch, and then the spans of rows in `tail`."""

    unchanged: int
    tail: tuple[Span, ...] = ()

    def __len__(self) -> int:
        return self.unchanged + len(self.tail)

    def span(self, number: int) -> Span | None:
        """The rows of a batch that was cut anew, or None for one of the plan's own."""
        return None if number < self.unchanged else self.tail[number - self.unchanged]


def shared_evenly(plan: Plan, ranks: int, *, must_be_even: bool = True) -> SharedBatches:
    """A multiple of `ranks` batches, the last of which may be smaller than the plan's.

    If there are fewer rows than such batches, the first rows come again, unless the steps need not
    be even.
    """
    batches = plan.batches or 0
    whole_rounds = batches - batches % ranks
    if whole_rounds == batches or plan.drop_remainder:
        return SharedBatches(whole_rounds)
    unchanged, stop = whole_rounds, plan.span(batches - 1)[1]
    if unchanged and stop - plan.span(unchanged)[0] < _MIN_ROWS * ranks:
        unchanged -= ranks
    start, parts = plan.span(unchanged)[0], whole_rounds + ranks - unchanged
    if stop - start < parts and not must_be_even:
        return SharedBatches(batches)
    rows = max(stop - start, parts)
    edges = [start - (-rows * part // parts) for part in range(parts + 1)]
    return SharedBatches(unchanged, tuple(pairwise(edges)))


def filled_up(plan: Plan, ranks: int) -> SharedBatches:
    """A multiple of `ranks` full batches. The last step is filled with the epoch's first rows."""
    size, rows = plan.batch_size, plan.total_rows or 0
    unchanged = rows // (size * ranks) * ranks
    if plan.drop_remainder or unchanged * size == rows:
        return SharedBatches(unchanged)
    start = plan.span(unchanged)[0]
    return SharedBatches(unchanged, tuple(pairwise(range(start, start + ranks * size + 1, size))))


def rows_in(plan: Plan, span: Span) -> Array:
    """The source rows of a span of one epoch. Beyond its end come its first rows again."""
    start, stop = span
    count = len(plan.source)
    if stop <= count:
        return plan.between(start, stop)
    repeated = np.resize(plan.between(0, min(stop - count, count)), stop - count)
    return np.concatenate([plan.between(start, count), repeated[max(start - count, 0) :]])


def refuse_second_sharing(plan: Plan, trainer: str) -> None:
    """Raises for a feed that is one rank's share already, since most rows would be lost."""
    if plan.replicas > 1:
        raise ValueError(
            f"This feed is a replica, and {trainer} shares its batches out among the ranks again, "
            "so most rows would be lost. Leave replica out."
        )
    if sharded := [(count, index) for count, index in plan.shards if count > 1]:
        count, index = sharded[0]
        raise ValueError(
            f"This feed is a shard, and {trainer} shares its batches out among the ranks again, so "
            "most rows would be lost. Leave shard out. If all ranks are meant to have these same "
            f"rows, choose them with select(slice({index}, None, {count}))."
        )


def depends_on_seed(spec: FeedSpec) -> bool:
    return spec.plan.shuffle or any(step.takes("rng", 1) for step in spec.steps)


def running_job() -> Any:
    """The module `torch.distributed` if this process is a rank of a job, or else None."""
    distributed = sys.modules.get("torch.distributed")
    is_running = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed if is_running else None


def agree_on_start(plan: Plan, passes: Passes) -> None:
    """Give all ranks the epoch, and any drawn seed, of the first rank to get here.

    One of them may have made a pass that the others have not, such as to compute statistics.
    """
    is_seed_open = plan.shuffle and plan.is_seed_random
    if (distributed := running_job()) is None:
        if is_seed_open and not passes.has_adopted_seed:
            raise ValueError(
                "This feed has drawn its own seed, so other ranks would shuffle differently, and "
                "rows would be repeated and lost. Pass a seed to Feed."
            )
        return
    # Ranks start their loaders in the same order. Unlike a broadcast, the store waits for none.
    store, kind = distributed.distributed_c10d._get_default_store(), f"nbfeed/{len(plan.source)}"
    key = f"{kind}/{store.add(f'{kind}/rank {distributed.get_rank()}', 1)}"
    agreed = store.compare_set(key, "", f"{passes.upcoming} {passes.seed_of(plan)}")
    epoch, seed = map(int, agreed.split())
    passes.move_to(epoch)
    if is_seed_open:
        passes.adopt_seed(seed)
