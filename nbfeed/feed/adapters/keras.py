"""A feed as a dataset for `model.fit`. Importing this module imports Keras."""

import sys
from dataclasses import replace
from functools import cached_property
from itertools import islice
from traceback import walk_stack
from typing import Any

import keras

from nbfeed.feed.adapters.shapes import common_shape, varying_batches
from nbfeed.feed.adapters.tensors import to_tensors
from nbfeed.feed.pipeline import Pipeline


class KerasFeed(keras.utils.PyDataset):  # type: ignore[misc]
    """Each pass is the feed's next epoch, or its next `steps` batches across epochs."""

    def __init__(self, pipeline: Pipeline, steps: int | None = None) -> None:
        super().__init__()
        plan = pipeline.plan.epoch(0) if steps is None else replace(pipeline.plan, num_epochs=None)
        self._pipeline, self._steps, self._first = replace(pipeline, plan=plan), steps, 0
        self._has_begun = self._is_in_epoch = False
        self._served: set[int] = set()
        if len(self):
            self[0]  # a column that cannot be fed is named now, not from inside a graph

    def __len__(self) -> int:
        batches = self._pipeline.plan.batches
        return (self._steps or 0) if batches is None else batches

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        if _is_asked_for_shapes():
            return self._description
        if self._has_begun:
            self._served.add(index)
        return to_tensors(self._pipeline, self._first + index, "Keras")

    def on_epoch_begin(self) -> None:
        self._has_begun = self._is_in_epoch = True

    def on_epoch_end(self) -> None:
        # Keras also calls this before the first epoch, and midway under fit's steps_per_epoch.
        # Workers start a new pass in every epoch, and in other processes serve from copies.
        has_workers = self.workers > 1 or (self.workers > 0 and self.use_multiprocessing)
        if self._is_in_epoch if has_workers else len(self._served) >= len(self):
            self._served = set()
            if self._steps is None:
                self._pipeline = self._pipeline.epoch(1)
            else:
                self._first += self._steps
        self._is_in_epoch = False

    @cached_property
    def _description(self) -> Any:
        """A batch in which each array of varying shape is a placeholder, with None on such axes."""

        def describe(first: Any, *others: Any) -> Any:
            shape = common_shape(first, *others)
            return keras.KerasTensor(shape, first.dtype.name) if None in shape[1:] else first

        batch = keras.tree.map_structure(describe, *varying_batches(self._pipeline, "Keras"))
        return batch if isinstance(batch, tuple | dict) else (batch,)


def _is_asked_for_shapes() -> bool:
    """Whether Keras is reading a batch only to make a signature for TensorFlow.

    It fixes each axis on which the first two batches agree, and a `PyDataset` has no way to declare
    its shapes. Only the caller tells this read from one whose values are used.
    """
    callers = islice(walk_stack(sys._getframe(1)), 6)
    return any(frame.f_code.co_name == "get_tf_dataset" for frame, _ in callers)
