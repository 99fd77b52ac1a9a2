"""The part of a `tf.data.Dataset` through which rows can be followed, by a number beside each."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.pipelines.frameworks.tf_data.copies import (
    ORDER_KINDS,
    call_on,
    copy_of,
    ordered,
    traced,
    unconverted,
)
from nbfeed.pipelines.frameworks.tf_data.stages import Stage, chains_of
from nbfeed.pipelines.tracing.walk import UNBATCHED_ROWS
from nbfeed.sources.batches import FlatBatch, Flattener, stack_rows

Element = tuple[Any, Any]  # row numbers and values


class Followed:
    """A dataset as a `head`, whose elements are numbered, and the `tail` of stages after it.

    The tail only maps, chooses or orders elements, and makes batches at most once. `size` is the
    number of the head's elements in a batch.
    """

    def __init__(self, dataset: Any) -> None:
        chain = chains_of(dataset)[0]
        start = len(chain) - 1
        while start and _can_follow(chain[start:]):
            start -= 1
        self.head, self.tail = chain[start], chain[start + 1 :]
        sizes = [stage.number("batch_size") or 1 for stage in self.tail if stage.kind == "batch"]
        self.makes_batches = bool(sizes)
        self.starts_batched = not sizes and _gives_batches(chain)
        self.size = sizes[0] if sizes else 1 if self.starts_batched else UNBATCHED_ROWS

    def source(self, batches: int) -> Any:
        """A copy of the head, from which that many batches can be made."""
        return copy_of(self.head, _elements_needed(self.tail, self._elements(batches)))

    def numbered(self, source: Any, stages: Sequence[Stage], batches: int) -> Any:
        """The source after these stages. Its first `batches` are as the dataset's would be."""
        dataset = source.enumerate()
        for stage in stages:
            if stage.kind == "map":
                dataset = dataset.map(_beside_numbers(traced(stage), keeps_numbers=True))
            elif stage.kind == "filter":
                dataset = dataset.filter(_beside_numbers(traced(stage), keeps_numbers=False))
            elif stage.kind == "batch":
                dataset = batched(stage, dataset)
            else:
                later = self.tail[self.tail.index(stage) + 1 :]
                dataset = ordered(stage, dataset, _elements_needed(later, self._elements(batches)))
        return dataset

    def flat(self, elements: Sequence[Element], *, are_batches: bool) -> FlatBatch:
        """The values of single rows, or of one batch."""
        if are_batches or self.starts_batched:
            return Flattener()(elements[0][1])
        return stack_rows([values for _, values in elements])

    def _elements(self, batches: int) -> int:
        return batches if self.makes_batches else batches * self.size


def numbers_of(elements: Sequence[Element]) -> Array:
    return np.concatenate([np.zeros(0, np.int64), *(np.ravel(numbers) for numbers, _ in elements)])


def batched(stage: Stage, dataset: Any) -> Any:
    """A numbered dataset in the batches that the stage makes."""
    size, drops = stage.number("batch_size"), bool(stage.number("drop_remainder"))
    shapes = getattr(stage.dataset, "_padded_shapes", None)
    if shapes is None:
        return dataset.batch(size, drops)
    zero = sys.modules["tensorflow"].constant(0, "int64")
    return dataset.padded_batch(size, ([], shapes), (zero, stage.dataset._padding_values), drops)


def _can_follow(stages: Sequence[Stage]) -> bool:
    kinds = [stage.kind for stage in stages]
    return kinds[0] in (*ORDER_KINDS, "map", "filter", "batch") and kinds.count("batch") <= 1


def _gives_batches(chain: Sequence[Stage]) -> bool:
    """Whether a stage has made batches, or all tensors have an open first axis, as batches do."""
    for stage in reversed(chain):
        if stage.kind in ("batch", "groupbywindow") or hasattr(stage.dataset, "uncounted_pass"):
            return True
        if stage.kind == "unbatch":
            return False
    specs = sys.modules["tensorflow"].nest.flatten(chain[-1].dataset.element_spec)
    ranks = [spec.shape.rank for spec in specs if spec.shape.rank and spec.shape[0] is None]
    return len(ranks) == len(specs) > 1 and max(ranks) > 1


def _elements_needed(later: Sequence[Stage], elements: int) -> int:
    """How many elements must go into these stages, so that the first `elements` come out."""
    for stage in reversed(later):
        if stage.kind in ("skip", "shuffle"):
            elements += max(stage.number("count") or stage.number("buffer_size") or 0, 0)
        elements *= stage.number("num_shards") or stage.number("batch_size") or 1
    return elements


def _beside_numbers(function: Callable[..., Any], *, keeps_numbers: bool) -> Any:
    def call(numbers: Any, element: Any) -> Any:
        result = call_on(function, element)
        return (numbers, result) if keeps_numbers else result

    return unconverted(call)
