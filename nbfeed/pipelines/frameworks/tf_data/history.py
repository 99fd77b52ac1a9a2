"""The start of several epochs of a `tf.data.Dataset`, read from a copy of it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any

from nbfeed.columns import Array
from nbfeed.pipelines.frameworks.tf_data.elements import elements_of, first_elements
from nbfeed.pipelines.frameworks.tf_data.followed import Element, Followed, numbers_of
from nbfeed.pipelines.frameworks.tf_data.stages import ENDLESS, chains_of
from nbfeed.pipelines.tracing.history import (
    BATCHES_PER_LANE,
    EPOCHS,
    MAX_ROWS_PER_EPOCH,
    History,
    Stream,
    history_by_content,
    history_of,
)
from nbfeed.sources.batches import FlatBatch

_REORDERING_KINDS = "shuffle", "flatmap", "interleave", "random"


def history_of_dataset(
    dataset: Any, uncounted: Callable[[int], AbstractContextManager[None]]
) -> History:
    """`uncounted(epoch)` is entered for each pass."""
    followed, streams, notes = Followed(dataset), [], []
    count = max(MAX_ROWS_PER_EPOCH // followed.size + 1, BATCHES_PER_LANE)

    def copied(batches: int) -> Any:
        return followed.numbered(followed.source(batches), followed.tail, batches)

    with uncounted(0):
        (copy,) = first_elements(map(copied, [count]), 1)  # filling a cache may get stuck
    if (ends := _epoch_ends(followed)) is None:
        for epoch in range(EPOCHS):
            with uncounted(epoch), elements_of(copy) as elements:
                streams.append(Stream.read(epoch, "", _batches(followed, elements)))
    else:  # its seeds never start over, so its epochs must come from one pass
        with uncounted(0), elements_of(copy) as elements:
            batches, read = _batches(followed, elements), 0
            for epoch, end in enumerate(ends or [count]):
                streams.append(Stream.read(epoch, "", islice(batches, end - read)))
                if (read := read + len(streams[-1].batches)) < end:
                    break
        if len(streams) == EPOCHS:
            notes.append("The dataset has no end, so its batches are counted off into epochs.")
        else:
            notes.append("The dataset has no end, and no later epoch was reached.")
    kinds = [stage.kind for chain in chains_of(followed.head.dataset) for stage in chain]
    if followed.starts_batched or any(kind.endswith(_REORDERING_KINDS) for kind in kinds):
        history = history_by_content(streams)
    else:
        history = history_of(streams, [f"A row's number is its position in {followed.head}."])
    history.notes.extend(notes)
    return history


def _epoch_ends(followed: Followed) -> list[int] | None:
    """Of an endless dataset, the batches up to the end of each epoch, as far as that is known."""
    for place, stage in enumerate(followed.tail):
        if stage.kind == "repeat" and stage.number("count") == ENDLESS:
            count = int(stage.parents[0].dataset.cardinality())
            is_batched = any(earlier.kind == "batch" for earlier in followed.tail[:place])
            size = 1 if is_batched else followed.size
            return [-(-n * count // size) for n in range(1, EPOCHS + 1) if count >= size]
    return None


def _batches(followed: Followed, elements: Iterator[Element]) -> Iterator[tuple[Array, FlatBatch]]:
    while group := list(islice(elements, 1 if followed.makes_batches else followed.size)):
        yield numbers_of(group), followed.flat(group, are_batches=followed.makes_batches)
