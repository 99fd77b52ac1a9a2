"""A feed as a dataset for a `DataLoader`. Importing this module imports torch."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from nbfeed.engine.tensors import to_tensors

_MOST_WORKERS = 256


class TorchFeed(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Each pass is the feed's next epoch, and workers take its batches in turn."""

    def __init__(self, epoch_of: Callable[[int], Any], target: str) -> None:
        self._epoch_of, self._target = epoch_of, target
        # Workers get copies of this object, so passes are counted in shared memory. With a
        # counter for each worker of each team size, they agree without a lock.
        self._passes = torch.zeros(_MOST_WORKERS + 1, _MOST_WORKERS, dtype=torch.int32)
        self._passes.share_memory_()
        if len(self):
            self._batch(epoch_of(0), 0)  # a column that cannot be fed is named now

    def __len__(self) -> int:
        return len(self._epoch_of(0))

    def __iter__(self) -> Iterator[Any]:
        worker = torch.utils.data.get_worker_info()
        team, place = (0, 0) if worker is None else (worker.num_workers, worker.id)
        feed = self._epoch_of(int(self._passes[team, place]))
        self._passes[team, place] += 1
        return (self._batch(feed, number) for number in range(place, len(feed), max(team, 1)))

    def _batch(self, feed: Any, number: int) -> Any:
        return to_tensors(
            feed.batch(number), "torch", self._target, lambda array: torch.from_numpy(array.copy())
        )
