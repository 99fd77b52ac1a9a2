"""A feed as an iterable dataset for a `DataLoader`. Importing this module imports torch.

Workers get copies of the dataset, and may start late or never. So they count nothing: the process
that starts them hands them the epoch, and they report through shared memory that it has begun.
"""

import os
import weakref
from collections.abc import MutableSequence
from dataclasses import dataclass
from multiprocessing.context import get_spawning_popen
from multiprocessing.sharedctypes import RawArray
from typing import Any

import torch

from nbfeed.feed.adapters.batches import TensorBatches
from nbfeed.feed.adapters.callers import calling_object
from nbfeed.feed.adapters.positions import require_same_batches, restore_position, saved_position
from nbfeed.feed.adapters.ranks import depends_on_seed
from nbfeed.feed.adapters.tensors import Framework
from nbfeed.feed.passes import Passes
from nbfeed.feed.pipeline import Pipeline
from nbfeed.findings.ignoring import Accepted

TORCH = Framework("torch", torch.from_numpy, needs_own_memory=True)

_LIGHTNING = "lightning.", "pytorch_lightning.", "lightning_fabric."
_CLAIM_SLOTS = 256

_datasets: "weakref.WeakSet[TorchFeed]" = weakref.WeakSet()


@dataclass
class _Handover:
    """What a worker gets from the process that starts it. `epoch` is that of its first pass."""

    passes: MutableSequence[int]
    claims: Any
    epoch: int
    problem: str | None
    passes_begun: int = 0


class TorchFeed(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Each pass is the feed's next epoch, and workers take its batches in turn."""

    def __init__(self, pipeline: Pipeline, passes: Passes, accepted: Accepted) -> None:
        self.passes, self._batches = passes, TensorBatches(pipeline, TORCH, accepted)
        self._handover: _Handover | None = None
        self._batches.try_first_batch(passes.seeded(pipeline).epoch(passes.upcoming))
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
        return self._batches.whole_epoch.plan.batches or 0

    def __iter__(self) -> "_Pass":
        worker, handover = torch.utils.data.get_worker_info(), self._handover
        if worker is None or handover is None:
            problem, this_pass = self._problem(), _Pass(self._batches, self.passes, worker)
        else:
            problem = handover.problem
            this_pass = _Pass(self._batches, Passes(handover.passes), worker, handover)
        fetcher = calling_object("torch.utils.data", "_IterableDatasetFetcher")
        if fetcher is not None and fetcher.dataset is self and fetcher.auto_collation:
            problem = (
                "This dataset gives whole batches, and the DataLoader would batch them again. Use "
                "feed.to_loader(), or pass batch_size=None. For Hugging Face's Trainer, return "
                "self.accelerator.prepare(feed.to_loader()) from get_train_dataloader."
            )
        if problem is not None:
            raise ValueError(problem)
        return this_pass

    def hand_over(self) -> None:
        """Note what a worker that is about to start needs to know."""
        if torch.utils.data.get_worker_info() is None:
            shared, last = self.passes.share(), self._handover
            is_own = last is not None and last.passes is shared  # and not the parent process's
            claims = last.claims if last and is_own else RawArray("q", 2 * _CLAIM_SLOTS)
            self._handover = _Handover(shared, claims, self.passes.upcoming, self._problem())

    def _register(self) -> None:
        _datasets.add(self)
        if self._handover is None:  # a pickler knows only the shared arrays made before it starts
            self.hand_over()

    def _problem(self) -> str | None:
        """Why the trainer that is reading this dataset would get wrong rows, if it would."""
        distributed, plan = torch.distributed, self._batches.pipeline.plan
        is_distributed = distributed.is_available() and distributed.is_initialized()
        has_ranks = is_distributed and distributed.get_world_size() > 1
        if has_ranks and calling_object("accelerate.", "DataLoaderAdapter") is not None:
            return (
                "Accelerate cuts an iterable dataset's batches up among the ranks, which loses or "
                "repeats rows. Prepare feed.to_loader() instead, of a feed that is no replica."
            )
        if calling_object(_LIGHTNING, "CombinedLoader", "_FabricDataLoader") is None:
            return None
        trainer = calling_object(_LIGHTNING, "Trainer")
        connector = getattr(trainer, "_accelerator_connector", None)
        is_whole = plan.replicas == 1 and not plan.shards
        if has_ranks and is_whole and getattr(connector, "use_distributed_sampler", True):
            return (
                "Lightning does not share an iterable dataset out, so each rank would get all "
                "rows. Use feed.to_loader()."
            )
        if trainer is not None and self._would_start_again(trainer):
            return (
                "Lightning is resuming from a checkpoint, which does not hold this dataset's "
                "position, so it would start again. Use feed.to_loader(), or a StatefulDataLoader."
            )
        return None

    def _would_start_again(self, trainer: Any) -> bool:
        pipeline = self._batches.pipeline
        if not (trainer.ckpt_path and trainer.training):
            return False
        if pipeline.plan.first_epoch or pipeline.plan.skipped:  # the user has set the position
            return False
        progress = trainer.fit_loop.epoch_loop.batch_progress
        is_midway = progress.current.ready > 0 and not progress.is_last_batch
        is_stateful = calling_object("torchdata.", "StatefulDataLoader") is not None
        return not is_stateful and (is_midway or depends_on_seed(pipeline))


class _Pass:
    """One process's batches of one epoch. A `StatefulDataLoader` saves and loads its position."""

    def __init__(
        self, batches: TensorBatches, passes: Passes, worker: Any, handover: _Handover | None = None
    ) -> None:
        self._batches, self._passes, self._worker = batches.with_own_cursor(), passes, worker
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
        epoch = self._own_epoch()
        pipeline = self._batches.epoch(self._passes.seed_of(self._batches.pipeline.plan), epoch)
        is_over = self._next >= (pipeline.plan.batches or 0)
        # Workers read ahead, so they cannot tell a look at the first batch from a pass.
        if self._has_served or is_over or self._worker is not None:
            self._passes.count(epoch)
        if is_over:
            raise StopIteration
        number, self._next, self._has_served = self._next, self._next + self._every, True
        in_worker = self._worker is not None
        return self._batches.get(pipeline, number, every=self._every, in_worker=in_worker)

    def state_dict(self) -> dict[str, int]:
        plan = self._batches.pipeline.plan
        return saved_position(plan, self._passes, self._own_epoch(), self._next, self._every)

    def load_state_dict(self, state: dict[str, int]) -> None:
        plan = self._batches.pipeline.plan
        self._epoch, self._next = restore_position(state, plan, self._passes, self._every)
        require_same_batches(state, plan, self._passes, self._every)
        self._passes.count(self._epoch)

    def _own_epoch(self) -> int:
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
