"""Pipelines in plain Python: generators, lists and other iterables of batches."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, islice
from typing import Any

from nbfeed.pipelines.pipeline import Pipeline
from nbfeed.pipelines.watchdog import TimedOut
from nbfeed.sources.batches import FlatBatch, Flattener, parts_of
from nbfeed.sources.examples import is_example
from nbfeed.sources.indexed import is_data, is_indexed


class IterablePipeline(Pipeline):
    """An iterable of batches or of rows, or an object that gives rows by index."""

    @classmethod
    def matches(cls, value: Any) -> bool:
        if isinstance(value, list):
            return bool(value) and _is_batch_with_targets(value[0])
        is_iterable = hasattr(type(value), "__iter__") or is_indexed(value)
        return is_iterable and not is_data(value)

    def as_data(self) -> Any:
        """An iterator of Examples is data."""
        if not self.is_read_once:
            return None
        try:
            first: list[Any] = self.watchdog.call(list, islice(self.value, 1))
        except (Exception, TimedOut) as error:
            self.value = _raising(error)
            return None
        self.value = chain(first, self.value)
        return self.value if first and is_example(first[0]) else None

    def open(self, epoch: int) -> AbstractContextManager[Iterator[Any]]:
        if not is_indexed(rows := self.value):
            return super().open(epoch)
        return nullcontext(map(rows.__getitem__, range(len(rows))))

    def gives_rows(self, first: FlatBatch) -> bool:
        return is_indexed(self.value) or super().gives_rows(first)

    def parts(self) -> dict[str, Any]:
        return {} if isinstance(self.value, list) else super().parts()


def _raising(error: BaseException) -> Iterator[Any]:
    yield from ()
    raise error


def _is_batch_with_targets(value: Any) -> bool:
    """Whether it is `(x, y)` with many rows, and could not be one cell of an array."""
    if len(parts_of(value)) < 2:
        return False
    batch = Flattener()(value)
    shapes = {array.shape for array in batch.arrays.values()}
    has_dict = "dict" in batch.forms.values()
    return not batch.others and len({s[0] for s in shapes}) == 1 and (len(shapes) > 1 or has_dict)
