"""A feed as a dataset for `model.fit`. Importing this module imports Keras."""

from typing import Any

import keras

from nbfeed.feed.adapters.tensors import to_tensors
from nbfeed.feed.pipeline import Pipeline


class KerasFeed(keras.utils.PyDataset):  # type: ignore[misc]
    """Each Keras epoch is the feed's next epoch."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__()
        self._pipeline, self._has_begun = pipeline.epoch(0), False
        self._served: set[int] = set()
        if len(self):
            self[0]  # a column that cannot be fed is named now, not from inside a graph

    def __len__(self) -> int:
        return self._pipeline.plan.batches or 0

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        if self._has_begun:
            self._served.add(index)
        return to_tensors(self._pipeline, index, "Keras")

    def on_epoch_begin(self) -> None:
        self._has_begun = True

    def on_epoch_end(self) -> None:
        # Keras also calls this before the first epoch, and midway under steps_per_epoch.
        if len(self._served) >= len(self):
            self._pipeline, self._served = self._pipeline.epoch(1), set()
