"""A feed as a dataset for `model.fit`. Importing this module imports Keras."""

from collections.abc import Callable, Sized
from typing import Any

import keras

from nbfeed.engine.tensors import to_tensors


class KerasFeed(keras.utils.PyDataset):  # type: ignore[misc]
    """Each Keras epoch is the feed's next epoch."""

    def __init__(self, epoch_of: Callable[[int], Any]) -> None:
        super().__init__()
        self._epoch_of, self._epoch = epoch_of, 0
        self._feed = epoch_of(0)
        if len(self):
            self[0]  # a column that cannot be fed is named now, not from inside a graph

    def __len__(self) -> int:
        feed: Sized = self._feed
        return len(feed)

    def __getitem__(self, index: int) -> Any:
        return to_tensors(self._feed.batch(index), "Keras")

    def on_epoch_end(self) -> None:
        self._epoch += 1
        self._feed = self._epoch_of(self._epoch)
