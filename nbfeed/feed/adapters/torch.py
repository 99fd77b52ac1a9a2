"""A feed as a dataset for a `DataLoader`. Importing this module imports torch."""

from collections.abc import Iterator
from typing import Any

import torch

from nbfeed.feed.adapters.tensors import to_tensors
from nbfeed.feed.pipeline import Pipeline

_MOST_WORKERS = 256


class TorchFeed(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Each pass is the feed's next epoch, and workers take its batches in turn."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        # Workers get copies of this object, so passes are counted in shared memory. With a
        # counter for each worker of each team size, they agree without a lock.
        self._passes = torch.zeros(_MOST_WORKERS + 1, _MOST_WORKERS, dtype=torch.int32)
        self._passes.share_memory_()
        if len(self):
            _batch(pipeline.epoch(0), 0)  # a column that cannot be fed is named now

    def __len__(self) -> int:
        return self._pipeline.plan.epoch(0).batches or 0

    def __iter__(self) -> Iterator[Any]:
        worker = torch.utils.data.get_worker_info()
        team, place = (0, 0) if worker is None else (worker.num_workers, worker.id)
        epoch = self._pipeline.epoch(int(self._passes[team, place]))
        self._passes[team, place] += 1
        return (_batch(epoch, number) for number in range(place, len(self), max(team, 1)))


def _batch(pipeline: Pipeline, number: int) -> Any:
    return to_tensors(pipeline, number, "torch", lambda array: torch.from_numpy(array.copy()))
