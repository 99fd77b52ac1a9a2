"""A feed as a dataset for `model.fit`. Importing this module imports Keras."""

from collections.abc import Callable, Sized
from typing import Any

import keras

from nbfeed.engine.tensors import to_tensors


class KerasFeed(keras.utils.PyDataset):  # type: ignore[misc]
    """Each Keras epoch is the feed's next epoch."""

    def __init__(self, epoch_of: Callable[[int], Any], target: str) -> None:
        super().__init__()
        self._epoch_of, self._target, self._epoch = epoch_of, target, 0
        self._feed, self._has_begun = epoch_of(0), False
        self._served: set[int] = set()
        if len(self):
            self[0]  # a column that cannot be fed is named now, not from inside a graph

    def __len__(self) -> int:
        feed: Sized = self._feed
        return len(feed)

    def __getitem__(self, index: int) -> Any:
        if self._has_begun:
            self._served.add(index)
        return to_tensors(self._feed.batch(index), "Keras", self._target)

    def on_epoch_begin(self) -> None:
        self._has_begun = True

    def on_epoch_end(self) -> None:
        # Keras also calls this before the first epoch, and midway under steps_per_epoch.
        if len(self._served) >= len(self):
            self._epoch += 1
            self._feed, self._served = self._epoch_of(self._epoch), set()
