"""The user's own loader, as one thing that lists its stages, draws batches and can be probed."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, islice
from typing import Any

from nbfeed.sources.batches import FlatBatch, Flattener, stack_rows

ROWS_PER_STEP = 128


class Pipeline:
    """Any iterable of batches. A subclass adds what one framework's objects can tell.

    Attributes
    ----------
    batch_size
        The rows in a full batch, if the pipeline declares them.
    gives_tensors
        Whether a torch model gets the batches as they are.
    shuffles
        Whether its stages show that each epoch is meant to have a new order.
    shuffle_buffer
        The rows that a shuffle mixes at a time, if those may be fewer than all.
    drop_option
        The option that leaves out a short last batch.
    is_unbatched
        Whether a pass has shown that it gives single rows.
    """

    batch_size: int | None = None
    gives_tensors = is_endless = is_unbatched = shuffles = False
    drop_option = "drop_remainder"
    shuffle_buffer: int | None = None

    def __init__(self, value: Any) -> None:
        self.value = value

    @classmethod
    def matches(cls, value: Any) -> bool:
        """Whether `value` is a pipeline of this kind, and not data in memory."""
        return isinstance(value, Iterable) and not isinstance(value, Mapping | str | bytes)

    @property
    def length(self) -> int | None:
        """The batches in an epoch, or None if the pipeline does not say."""
        try:
            return len(self.value)
        except (TypeError, NotImplementedError):
            return None

    @property
    def is_read_once(self) -> bool:
        return isinstance(self.value, Iterator)

    @property
    def shards(self) -> list[tuple[int, int]]:
        """The count and the index of each shard that it takes."""
        return []

    def open(self, epoch: int) -> AbstractContextManager[Iterator[Any]]:
        """Start a pass. `epoch` counts the passes of this check. On exit, its workers end."""
        return nullcontext(iter(self.value))

    def gives_rows(self, first: FlatBatch) -> bool:
        """Whether it gives single rows. A batch's arrays all have a row axis, of one length."""
        has_scalars = any(getattr(value, "shape", None) == () for value in first.others.values())
        lengths = set(map(len, first.arrays.values()))
        return has_scalars or len(lengths) != 1 or bool(first.others and len(first.arrays) < 2)

    def batches(self, elements: Iterator[Any]) -> Iterator[FlatBatch]:
        """The `elements` of a pass as flat batches. Single rows are grouped."""
        flatten = Flattener(self.batch_size)
        for element in islice(elements, 1):
            if not self.gives_rows(first := flatten(element)):
                yield from chain([first], map(flatten, elements))
                return
            self.is_unbatched = True
            rows = chain([element], elements)
            while group := list(islice(rows, ROWS_PER_STEP)):
                yield stack_rows(group)
