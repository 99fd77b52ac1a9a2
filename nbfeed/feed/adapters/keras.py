"""A feed as a dataset for `model.fit`. Importing this module imports Keras."""

import sys
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from traceback import walk_stack
from typing import Any

import keras

from nbfeed.columns import Array
from nbfeed.feed.adapters.shapes import common_shape, varying_batches
from nbfeed.feed.adapters.tensors import Framework, to_tensors
from nbfeed.feed.pipeline import Pipeline
from nbfeed.feed.steps.batch import Batch

_MOST_JUMPS = 16


class KerasFeed(keras.utils.PyDataset):  # type: ignore[misc]
    """Each pass is the feed's next epoch, or its next `steps` batches across epochs."""

    def __init__(
        self, pipeline: Pipeline, steps: int | None, first_pass: int, **options: Any
    ) -> None:
        super().__init__(**options)
        plan = replace(pipeline.plan, num_epochs=None)
        if steps is None:
            plan = replace(pipeline.plan.epoch(first_pass), skipped=pipeline.plan.skipped)
        self._pipeline, self._steps = replace(pipeline, plan=plan), steps
        self._first = first_pass * (steps or 0)
        self._has_begun = self._is_in_epoch = False
        self._next_pass: int | None = first_pass + 1 if plan.skipped and steps is None else None
        self._is_spent = False
        self._served: set[int] = set()
        self._cursor = _Cursor()
        self._framework = _on_this_backend()
        if len(self):
            self[0]  # a column that cannot be fed is named now, not from inside a graph

    def __len__(self) -> int:
        batches = self._pipeline.plan.batches
        return (self._steps or 0) if batches is None else batches

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        # Keras fixes each axis on which the first two batches agree, and a PyDataset has no way
        # to declare its shapes. Only the caller tells that read from one whose values are used.
        if _is_called_from("get_tf_dataset"):
            return self._description
        if self._has_begun:
            self._served.add(index)
        return to_tensors(self._cursor.batch(self._pipeline, self._first + index), self._framework)

    def on_epoch_begin(self) -> None:
        if self._is_spent:
            raise ValueError(
                "A feed that skips batches is only the rest of one epoch, since Keras keeps a data "
                "set's length. Go on with the whole feed's "
                f"to_keras(initial_epoch={self._next_pass})."
            )
        self._has_begun = self._is_in_epoch = True

    def on_epoch_end(self) -> None:
        # Keras also calls this before the first epoch, and midway under fit's steps_per_epoch.
        # Workers start a new pass in every epoch, and in other processes serve from copies.
        has_workers = self.workers > 1 or (self.workers > 0 and self.use_multiprocessing)
        if _is_called_from("reset"):  # after a look at the first batch, to build the model
            self._served = set()
        elif self._is_in_epoch if has_workers else len(self._served) >= len(self):
            self._served = set()
            if self._next_pass is not None:
                self._is_spent = True
            elif self._steps is None:
                self._pipeline = self._pipeline.epoch(1)
            else:
                self._first += self._steps
        self._is_in_epoch = False

    @cached_property
    def _description(self) -> Any:
        """A batch in which each array of varying shape is a placeholder, with None on such axes."""

        def describe(first: Any, *others: Any) -> Any:
            shape = common_shape(first, *others)
            return (
                keras.KerasTensor(shape, keras.backend.standardize_dtype(first.dtype))
                if None in shape[1:]
                else first
            )

        batch = keras.tree.map_structure(
            describe, *varying_batches(self._pipeline, self._framework)
        )
        return batch if isinstance(batch, tuple | dict) else (batch,)


class _Cursor:
    """Batches by number, from files that can only be read forwards.

    It goes on iterating while the numbers come in order. Each jump may replay a file.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pipeline: Pipeline | None = None
        self._batches: Iterator[Batch] = iter(())
        self._next = self._jumps = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cursor, ()

    def batch(self, pipeline: Pipeline, number: int) -> Batch:
        if pipeline.source.has_random_access:
            return pipeline.batch(number)
        with self._lock:
            if pipeline is not self._pipeline or number != self._next:
                self._jumps = self._jumps + 1 if pipeline is self._pipeline and number else 0
                if self._jumps > _MOST_JUMPS:
                    raise ValueError(
                        "These compressed files can only be read forwards, but Keras asks for "
                        "batches out of order. Pass shuffle=False to fit, and use one worker; or "
                        "open them with cache=."
                    )
                plan = replace(pipeline.plan, skipped=pipeline.plan.skipped + number)
                self._pipeline, self._batches = pipeline, replace(pipeline, plan=plan).batches()
            self._next = number + 1
            return next(self._batches)


def _on_this_backend() -> Framework:
    if keras.backend.backend() == "tensorflow":
        return Framework("Keras", _with_text, text_parts=1)  # no loss takes a text target
    return Framework(f"Keras on {keras.backend.backend()}")


def _with_text(array: Array) -> Any:
    return keras.ops.convert_to_tensor(array, "string") if array.dtype == object else array


def _is_called_from(function: str) -> bool:
    callers = islice(walk_stack(sys._getframe(1)), 6)
    return any(frame.f_code.co_name == function for frame, _ in callers)
