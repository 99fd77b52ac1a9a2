"""A feed as a dataset for a `DataLoader`. Importing this module imports torch."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from nbfeed.feed.adapters.tensors import Framework, to_tensors
from nbfeed.feed.pipeline import Pipeline

_MOST_WORKERS = 256
_TORCH = Framework("torch", lambda array: torch.from_numpy(array.copy()))


class TorchFeed(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Each pass is the feed's next epoch, and workers take its batches in turn."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        # Workers get copies of this object, so passes are counted in shared memory. With a
        # counter for each worker of each team size, they agree without a lock.
        self._passes = torch.zeros(_MOST_WORKERS + 1, _MOST_WORKERS, dtype=torch.int32)
        self._passes.share_memory_()
        if len(self):  # a column that cannot be fed is named now, not from inside a worker
            to_tensors(self._whole_epoch.batch(0), _TORCH)

    def __len__(self) -> int:
        return self._whole_epoch.plan.batches or 0

    @property
    def _whole_epoch(self) -> Pipeline:
        """A DataLoader warns of any pass that is longer than its dataset said."""
        return replace(self._pipeline, plan=replace(self._pipeline.plan.epoch(0), skipped=0))

    def __iter__(self) -> Iterator[Any]:
        worker = torch.utils.data.get_worker_info()
        team, place = (0, 0) if worker is None else (worker.num_workers, worker.id)
        epoch = self._pipeline.epoch(int(self._passes[team, place]))
        self._passes[team, place] += 1
        own = replace(epoch.plan, skipped=epoch.plan.skipped + place, every=max(team, 1))
        return (to_tensors(batch, _TORCH) for batch in replace(epoch, plan=own).batches())
