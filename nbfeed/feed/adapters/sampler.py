"""The sampler of `to_loader`, which says what batch comes next. Importing this imports torch.

A sampler runs in the main process, so the count of passes lives here. It names each batch by a
ticket, from which any worker can make that batch with no state of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from nbfeed.feed.adapters.batches import TensorBatches
from nbfeed.feed.adapters.callers import calling_object, is_called_from
from nbfeed.feed.adapters.positions import require_same_batches, restore_position, saved_position
from nbfeed.feed.adapters.ranks import (
    SharedBatches,
    Span,
    agree_on_start,
    depends_on_seed,
    filled_up,
    refuse_second_sharing,
    shared_evenly,
)
from nbfeed.feed.adapters.trainers import (
    LIGHTNING,
    is_under_accelerate,
    resumed_epoch_end,
    unloaded_state,
)
from nbfeed.feed.passes import Passes
from nbfeed.feed.plan import Plan
from nbfeed.findings.arguments import whole_number


class Ticket(NamedTuple):
    """Batch `number` of an epoch, or the rows of `span`. Its rank takes one batch in `ranks`."""

    seed: int
    epoch: int
    number: int
    ranks: int
    span: Span | None


@dataclass(frozen=True)
class Sharing:
    """How batches go to ranks. With no `rank`, the caller takes all tickets and deals them out."""

    ranks: int = 1
    rank: int | None = None
    must_be_even: bool = True
    fills_up: bool = False

    def batches(self, plan: Plan) -> SharedBatches:
        if self.fills_up:
            return filled_up(plan, self.ranks)
        return shared_evenly(plan, self.ranks, must_be_even=self.must_be_even)

    def numbers(self, batches: SharedBatches) -> range:
        if self.rank is None:
            return range(len(batches))
        return range(self.rank, len(batches), self.ranks)


class FeedSampler(torch.utils.data.Sampler):  # type: ignore[misc]
    """Yields a ticket for each batch. Each pass is the feed's next epoch."""

    def __init__(
        self, batches: TensorBatches, passes: Passes, sharing: Sharing | None = None
    ) -> None:
        self.batches, self.passes, self._sharing = batches, passes, sharing or Sharing()
        self.position: tuple[int, int] | None = None  # the epoch and the step, during a pass
        self._loaded: tuple[int, dict[str, int]] | None = None
        self._begun: Iterator[Ticket] | None = None
        self._knows_epoch = self._has_begun = self.is_under_accelerate = False
        self._lightning_epoch: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_begun": None}

    def for_rank(self, ranks: int, rank: int, is_training: bool) -> "FeedSampler":
        """The sampler of one of Lightning's ranks."""
        if ranks > 1:
            refuse_second_sharing(self._plan, "Lightning")
        sharing = Sharing(ranks, rank, must_be_even=is_training or self._plan.shuffle)
        sampler = FeedSampler(self.batches, self.passes, sharing)
        sampler._loaded = self._loaded
        return sampler

    @property
    def sharing(self) -> Sharing:
        """Accelerate deals out whatever a sampler yields, and shows that only by calling it."""
        dealer = calling_object("accelerate.", "BatchSamplerShard", "DataLoaderShard")
        while dealer is not None and not hasattr(dealer, "even_batches"):
            dealer = getattr(dealer, "batch_sampler", None)
        if dealer is None or dealer.num_processes == 1:
            return self._sharing
        refuse_second_sharing(self._plan, "Accelerate")
        # gather_for_metrics needs batches of one size, and removes the rows that fill them.
        is_evaluation = not self._plan.shuffle
        return Sharing(dealer.num_processes, fills_up=is_evaluation and dealer.even_batches)

    def __len__(self) -> int:
        """The steps of a whole epoch, also after resuming, since trainers count from its start."""
        sharing = self.sharing
        return len(sharing.numbers(sharing.batches(self._plan.whole_epoch())))

    def __iter__(self) -> Iterator[Ticket]:
        tickets, self._begun = self._begun, None
        if tickets is None:
            self.position = None
            tickets = self._counted_by_tickets()
        return tickets

    def set_epoch(self, epoch: int) -> None:
        """Make `epoch` the next one."""
        epoch = whole_number("epoch", epoch, 0)
        # A trainer's own count knows nothing of the feed's earlier passes, so it never goes back.
        if is_called_from(LIGHTNING, "_set_sampler_epoch"):
            epoch = self._epoch_for_lightning(epoch)
        elif is_called_from("accelerate.data_loader", "__iter__"):
            epoch = max(epoch, self.passes.upcoming)
        else:
            self._knows_epoch = True
        self.passes.move_to(epoch)
        if self.position is not None and self.position[0] != epoch:
            self.position = None

    def begin_for_loader(self) -> tuple[int, int]:
        """Begin a pass that the caller counts, as it sees what is used. Returns its position."""
        self._begun = self._begin()
        assert self.position is not None
        return self.position

    def count(self, epoch: int) -> None:
        self.passes.count(epoch)
        self._loaded = None

    def forget_position(self) -> None:
        self.position = self._loaded = None

    def state_dict(self) -> dict[str, int]:
        if self.position is None and self._loaded and self._loaded[0] == self.passes.upcoming:
            return dict(self._loaded[1])
        epoch, step = self.position or (self.passes.upcoming, 0)
        return saved_position(self._plan, self.passes, epoch, step, self._sharing.ranks)

    def load_state_dict(self, state: dict[str, int]) -> None:
        epoch, _ = restore_position(state, self._plan, self.passes, self._sharing.ranks)
        self._loaded, self.position, self._knows_epoch = (epoch, dict(state)), None, True

    @property
    def _plan(self) -> Plan:
        return self.batches.spec.plan

    def _epoch_for_lightning(self, epoch: int) -> int:
        previous, self._lightning_epoch = self._lightning_epoch, epoch
        if self._loaded is None and (state := unloaded_state(self)) is not None:
            self.load_state_dict(state)
        if self._loaded is not None and previous is None:
            saved_epoch, state = self._loaded
            return saved_epoch + (state["step"] > 0 and resumed_epoch_end() is not None)
        if previous not in (None, epoch) and self.position is not None:  # even after one batch
            self.count(self.position[0])
        return max(epoch, self.passes.upcoming)

    def _begin(self) -> Iterator[Ticket]:
        sharing = self.sharing
        self._refuse_blind_resuming()
        if sharing.ranks > 1 and not self._has_begun:
            agree_on_start(self._plan, self.passes)
        self._has_begun, self.is_under_accelerate = True, is_under_accelerate()
        epoch, seed, step = self.passes.begin(), self.passes.seed_of(self._plan), 0
        if self._loaded and self._loaded[0] == epoch and (step := self._loaded[1]["step"]):
            require_same_batches(self._loaded[1], self._plan, self.passes, self._sharing.ranks)
        self.position = epoch, step
        shared = sharing.batches(self.batches.epoch(seed, epoch).plan)
        numbers = sharing.numbers(shared)[step:]
        return (Ticket(seed, epoch, n, sharing.ranks, shared.span(n)) for n in numbers)

    def _counted_by_tickets(self) -> Iterator[Ticket]:
        """A pass under someone else's loader, which draws some batches ahead of their use."""
        tickets, sharing = self._begin(), self.sharing
        assert self.position is not None
        epoch, step = self.position
        first_step = (_prefetched_steps() + 1) * (sharing.ranks if sharing.rank is None else 1)
        for taken, ticket in enumerate(tickets, 1):
            self.position = epoch, step + taken
            if taken == first_step + 1:
                self.count(epoch)
            yield ticket
        self.count(epoch)
        self.position = None

    def _refuse_blind_resuming(self) -> None:
        """Accelerate resumes by passing over tickets, which must be those of the stopped run."""
        if self._has_begun or not depends_on_seed(self.batches.spec):
            return
        replay = calling_object("torchdata.", "_StatefulBaseDataLoaderIter")
        is_replayed = getattr(replay, "_sampler_iter_yielded", 0) > 0 and self._loaded is None
        if is_replayed and not self._knows_epoch:
            raise ValueError(
                "Accelerate's saved state holds the step, but not the epoch. Call "
                "loader.set_epoch(epoch) before the first pass."
            )
        is_skipped = getattr(calling_object("accelerate.", "SkipBatchSampler"), "skip_batches", 0)
        if (is_replayed or is_skipped) and self._plan.shuffle and self._plan.is_seed_random:
            raise ValueError(
                "This feed has drawn a new seed, so the batches that are skipped are not those "
                "that the stopped run took. Pass a seed to Feed, from the start of a run."
            )


def _prefetched_steps() -> int:
    loader = calling_object(("torch.", "torchdata."), "_BaseDataLoaderIter")
    by_workers = getattr(loader, "_num_workers", 0) * (getattr(loader, "_prefetch_factor", 0) or 0)
    return int(by_workers + is_under_accelerate())
