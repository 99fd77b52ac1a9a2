"""A feed as an iterable dataset for a `DataLoader`. Importing this module imports torch.

Workers get copies of the dataset, and may start late or never. So they count nothing: the process
that starts them hands them the epoch, and they report through shared memory that it has begun.
"""

import os
import weakref
from collections.abc import MutableSequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from multiprocessing.context import get_spawning_popen
from multiprocessing.sharedctypes import RawArray
from typing import Any, NamedTuple

import torch

from nbfeed.feed.adapters.batches import TensorBatches
from nbfeed.feed.adapters.callers import calling_object
from nbfeed.feed.adapters.positions import require_same_batches, restore_position, saved_position
from nbfeed.feed.adapters.tensors import Framework
from nbfeed.feed.adapters.trainers import (
    is_positioned,
    is_under_accelerate,
    iterable_problem,
    resumed_epoch_end,
)
from nbfeed.feed.passes import Passes
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings.ignoring import Accepted

TORCH = Framework("torch", torch.from_numpy, needs_copies=True)

_CLAIM_SLOTS = 256

_datasets: "weakref.WeakSet[TorchFeed]" = weakref.WeakSet()


class _TrainerState(NamedTuple):
    problem: str | None
    steps_of_finished_epoch: int | None


@dataclass
class _Handover:
    """What a worker gets from the process that starts it. `epoch` is that of its first pass."""

    passes: MutableSequence[int]
    claims: Any
    epoch: int
    trainer: _TrainerState
    passes_begun: int = 0


class TorchFeed(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Each pass is the feed's next epoch, and workers take its batches in turn."""

    def __init__(self, spec: FeedSpec, passes: Passes, accepted: Accepted) -> None:
        self.passes, self._batches = passes, TensorBatches(spec, TORCH, accepted)
        self._handover: _Handover | None = None
        self._batches.try_next_batch(passes)
        self._register()

    def __getstate__(self) -> dict[str, Any]:
        if get_spawning_popen() is None:
            return self.__dict__ | {"_handover": None}
        self.hand_over()
        return self.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._register()

    def __len__(self) -> int:
        """A whole epoch's batches, as a DataLoader warns of any pass that is longer than this."""
        return self._batches.spec.plan.whole_epoch().batches or 0

    def __iter__(self) -> "_Pass":
        worker = torch.utils.data.get_worker_info()
        if worker is None or (handover := self._handover) is None:
            this_pass = _Pass(self._batches, self.passes, worker, self._follow_trainer())
        else:
            passes = Passes(handover.passes)
            this_pass = _Pass(self._batches, passes, worker, handover.trainer, handover)
        fetcher = calling_object("torch.utils.data", "_IterableDatasetFetcher")
        if fetcher is not None and fetcher.dataset is self and fetcher.auto_collation:
            this_pass.problem = (
                "This dataset gives whole batches, and the DataLoader would batch them again. Use "
                "feed.to_loader(), or pass batch_size=None. For Hugging Face's Trainer, return "
                "self.accelerator.prepare(feed.to_loader()) from get_train_dataloader."
            )
        # Lightning hides an error from here behind another, but Accelerate reads on one rank only.
        if this_pass.problem is not None and is_under_accelerate():
            raise ValueError(this_pass.problem)
        return this_pass

    def uncounted_pass(self, epoch: int) -> AbstractContextManager[None]:
        """A pass for a check, which does not move the feed on."""
        return self.passes.uncounted(epoch)

    def hand_over(self) -> None:
        """Note what a worker that is about to start needs to know."""
        if torch.utils.data.get_worker_info() is None:
            trainer, shared, last = self._follow_trainer(), self.passes.share(), self._handover
            if last is not None and last.passes is shared:  # so it is not the parent process's
                claims = last.claims
            else:
                claims = RawArray("q", 2 * _CLAIM_SLOTS)
            self._handover = _Handover(shared, claims, self.passes.upcoming, trainer)

    def _follow_trainer(self) -> _TrainerState:
        """Take over the epoch of a Lightning run that resumes, and note what else it is doing."""
        plan, end = self._batches.spec.plan, resumed_epoch_end()
        if end is not None and not is_positioned(plan):
            self.passes.move_to(end.epochs)
        return _TrainerState(iterable_problem(plan), None if end is None else end.steps)

    def _register(self) -> None:
        _datasets.add(self)
        if self._handover is None:  # a pickler knows only the shared arrays made before it starts
            self.hand_over()


class _Pass:
    """One process's batches of one epoch. A `StatefulDataLoader` saves and loads its position."""

    def __init__(
        self,
        batches: TensorBatches,
        passes: Passes,
        worker: Any,
        trainer: _TrainerState,
        handover: _Handover | None = None,
    ) -> None:
        self.problem, self._finished_steps = trainer
        self._batches, self._passes, self._worker = batches.with_new_cursor(), passes, worker
        self._next: int = 0 if worker is None else worker.id
        self._every: int = 1 if worker is None else worker.num_workers
        self._handover, self._epoch = handover, None
        self._has_served = False
        if handover is not None:
            handover.passes_begun += 1
            self._epoch = handover.epoch if handover.passes_begun == 1 else None

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Any:
        if self.problem is not None:
            raise ValueError(self.problem)
        epoch = self._current_epoch()
        spec = self._batches.epoch(self._passes.seed_of(self._batches.spec.plan), epoch)
        is_over = self._next >= (batches := spec.plan.batches or 0)
        # Workers read ahead, so they cannot tell a look at the first batch from a pass. Nor can
        # anyone if it is the only batch, as a trainer that knows the length asks for no more.
        is_only_batch = batches == 1 and not spec.plan.skipped
        if self._has_served or is_over or is_only_batch or self._worker is not None:
            self._passes.count(epoch)
        if is_over:
            raise StopIteration
        number, self._next, self._has_served = self._next, self._next + self._every, True
        in_worker = self._worker is not None
        return self._batches.get(spec, number, every=self._every, in_worker=in_worker)

    def state_dict(self) -> dict[str, int]:
        plan = self._batches.spec.plan
        return saved_position(plan, self._passes, self._current_epoch(), self._next, self._every)

    def load_state_dict(self, state: dict[str, int]) -> None:
        plan = self._batches.spec.plan
        self._epoch, self._next = restore_position(state, plan, self._passes, self._every)
        self._passes.count(self._epoch)
        if self._finished_steps is None:
            require_same_batches(state, plan, self._passes, self._every)
        else:  # Lightning expects the next epoch, and the loader starts at the next worker
            self._epoch += 1
            self._next = (self._next - self._finished_steps) % self._every

    def _current_epoch(self) -> int:
        if self._epoch is None:
            is_persistent = self._handover is not None
            self._epoch = self._claimed_epoch() if is_persistent else self._passes.begin()
        return self._epoch

    def _claimed_epoch(self) -> int:
        """The epoch of a persistent worker's later pass. The first of its loader to ask sets it."""
        assert self._handover is not None
        claims, loader_seed = self._handover.claims, self._worker.seed - self._worker.id
        key = hash((loader_seed, self._handover.epoch, self._handover.passes_begun))
        slot = 2 * (key % _CLAIM_SLOTS)
        # A pass is counted only after its claim is written, so reading in this order needs no lock.
        epoch = self._passes.upcoming
        if claims[slot] != key:
            claims[slot + 1], claims[slot] = epoch, key
        return int(claims[slot + 1])


def _before_fork() -> None:
    for dataset in list(_datasets):
        dataset.hand_over()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
