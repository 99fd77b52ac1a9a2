"""A feed as a ready `DataLoader`. Importing this module imports torch.

Lightning and Accelerate both take a loader apart and build another from its dataset, its batch
sampler and its collate function. So those three hold all that matters.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import torch

from nbfeed.feed.adapters.batches import TensorBatches
from nbfeed.feed.adapters.ranks import rows_in
from nbfeed.feed.adapters.sampler import FeedSampler, Ticket
from nbfeed.feed.adapters.torch import TORCH
from nbfeed.feed.passes import Passes
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings.ignoring import Accepted

_SET_BY_THE_FEED = {
    "batch_size": "pass batch_size to Feed",
    "shuffle": "pass shuffle to Feed",
    "drop_last": "pass drop_remainder to Feed",
    "sampler": "choose rows with feed.select",
    "batch_sampler": "choose rows with feed.select",
    "dataset": "leave it out",
    "in_order": "leave it out, since resuming counts on the order",
}


def loader_of(
    spec: FeedSpec, passes: Passes, accepted: Accepted, options: dict[str, Any]
) -> "FeedLoader":
    for name, remedy in _SET_BY_THE_FEED.items():
        if name in options:
            raise TypeError(
                f"to_loader does not take {name}, as the feed makes the batches: {remedy}."
            )
    batches = TensorBatches(spec, TORCH, accepted)
    batches.try_next_batch(passes)
    sampler = FeedSampler(batches, passes)
    return FeedLoader(
        BatchDataset(sampler),
        batch_sampler=RowBatches(sampler, spec.plan.rows_per_batch, drop_last=False),
        **options | {"collate_fn": options.get("collate_fn") or _unchanged},
    )


class RowIndices(list[int]):
    """A batch's source rows, as trainers expect of a batch sampler, with its ticket."""

    ticket: Ticket


class RowBatches(torch.utils.data.BatchSampler):  # type: ignore[misc]
    """The batch sampler. Lightning makes it anew around its own distributed sampler."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        if isinstance(sampler, torch.utils.data.DistributedSampler):
            # Lightning's would repeat batches to even the ranks, in evaluation too.
            inner = sampler.dataset._sampler
            sampler = inner.for_rank(sampler.num_replicas, sampler.rank, sampler.shuffle)
        super().__init__(sampler, batch_size, drop_last)

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[RowIndices]:
        sharing = self.sampler.sharing
        is_dealt_by_caller = sharing.ranks > 1 and sharing.rank is None
        for ticket in self.sampler:
            plan = self.sampler.batches.epoch(ticket.seed, ticket.epoch).plan
            rows = RowIndices(rows_in(plan, ticket.span or plan.span(ticket.number)).tolist())
            if is_dealt_by_caller:  # Accelerate takes a short list for the end of the epoch
                rows += rows[-1:] * (self.batch_size - len(rows))
            rows.ticket = ticket
            yield rows

    def state_dict(self) -> dict[str, int]:
        return dict(self.sampler.state_dict())

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.sampler.load_state_dict(state)


class BatchDataset(torch.utils.data.Dataset):  # type: ignore[misc]
    """Makes the batch that a ticket names."""

    def __init__(self, sampler: FeedSampler) -> None:
        self._sampler, self._batches, self.passes = sampler, sampler.batches, sampler.passes

    def __len__(self) -> int:
        return self._batches.spec.plan.whole_epoch().total_rows or 0

    @property
    def total_dataset_length(self) -> int:
        """The length by which Accelerate drops the rows that fill the last step, or else 0."""
        if not self._sampler.sharing.fills_up:
            return 0
        return self._batches.spec.plan.epoch(self.passes.upcoming).total_rows or 0

    def set_epoch(self, epoch: int) -> None:
        """Accelerate calls this where it cannot reach the sampler, as after skip_first_batches."""
        self._sampler.set_epoch(epoch)

    @contextmanager
    def uncounted_pass(self, epoch: int) -> Iterator[None]:
        """A pass for a check, which moves neither the feed nor a position that was loaded."""
        saved = dict(self._sampler.__dict__)
        self._sampler.forget_position()
        try:
            with self.passes.uncounted(epoch):
                yield
        finally:
            self._sampler.__dict__.update(saved)

    def __getitem__(self, ticket: Any) -> Any:
        if not isinstance(ticket, Ticket):
            raise TypeError(
                "This dataset gives whole batches, and only to its own sampler. Use the loader "
                "that to_loader returned. Under Accelerate, leave split_batches off. For Hugging "
                "Face's Trainer, return self.accelerator.prepare(loader) from get_train_dataloader."
            )
        worker = torch.utils.data.get_worker_info()
        return self._batches.get(
            self._batches.epoch(ticket.seed, ticket.epoch),
            ticket.number,
            span=ticket.span,
            every=ticket.ranks * (1 if worker is None else worker.num_workers),
            in_worker=worker is not None,
        )

    def __getitems__(self, indices: list[Any]) -> Any:
        return self[getattr(indices, "ticket", indices[0] if len(indices) == 1 else None)]


class FeedLoader(torch.utils.data.DataLoader):  # type: ignore[misc]
    """A `DataLoader` whose passes are the feed's epochs, and whose position can be saved."""

    def __init__(self, dataset: BatchDataset, **options: Any) -> None:
        super().__init__(dataset, **options)
        self.__dict__["sampler"] = self.batch_sampler.sampler  # DataLoader forbids assigning it

    def __iter__(self) -> Iterator[Any]:
        # As a generator it starts late, so it sees a set_epoch that Lightning calls after iter.
        sampler = self.sampler
        epoch, step = sampler.begin_for_loader()
        first_step, is_finalizing = step, sys.is_finalizing  # at exit, the globals may be gone
        try:
            for batch in self._batches():
                sampler.position = epoch, (step := step + 1)
                yield batch
                if step == first_step + 1:
                    sampler.count(epoch)
        finally:
            if not is_finalizing():
                sampler.batches.stop_reading()
        sampler.count(epoch)
        sampler.position = None

    def _batches(self) -> Iterator[Any]:
        if self.num_workers or self.pin_memory or type(self.batch_sampler) is not RowBatches:
            return cast(Iterator[Any], super().__iter__())
        # DataLoader's own iterator would take longer than a small batch does.
        return map(self.collate_fn, map(self.dataset.__getitem__, self.sampler))

    def set_epoch(self, epoch: int) -> None:
        """Make `epoch` the next one. A loop need not call this."""
        self.sampler.set_epoch(epoch)

    def state_dict(self) -> dict[str, int]:
        """The position after the last batch that was taken, for `load_state_dict`."""
        if self.sampler.is_under_accelerate:
            raise ValueError(
                "Accelerate reads this loader ahead, so its position is not that of the training. "
                "Resume the prepared loader, with set_epoch and accelerator.skip_first_batches."
            )
        return dict(self.sampler.state_dict())

    def load_state_dict(self, state: dict[str, int]) -> None:
        """Make the next pass go on from the position in `state`, reading no row before it."""
        self.sampler.load_state_dict(state)


def _unchanged(batch: Any) -> Any:
    return batch
