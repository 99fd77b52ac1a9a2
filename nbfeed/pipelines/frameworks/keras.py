"""A Keras `PyDataset`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import count
from typing import Any

from nbfeed.columns.libraries import is_instance
from nbfeed.pipelines.pipeline import Pipeline
from nbfeed.sources.batches import FlatBatch


class KerasPipeline(Pipeline):
    """Its batches are read by index, with the hooks that `fit` calls between epochs."""

    shuffle_advice = "make the generator in __init__, and only draw from it in on_epoch_end"

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        self.is_endless = self.length is None

    @classmethod
    def matches(cls, value: Any) -> bool:
        return is_instance(value, "keras.utils", "PyDataset")

    @property
    def length(self) -> int | None:
        batches: int | None = self.value.num_batches
        return batches

    def parts(self) -> dict[str, Any]:
        return {"dataset": self.value}

    @contextmanager
    def open(self, epoch: int) -> Iterator[Iterator[Any]]:
        dataset, length = self.value, self.length
        with getattr(dataset, "uncounted_pass", nullcontext)(epoch):
            if not hasattr(dataset, "uncounted_pass"):
                if epoch:
                    dataset.on_epoch_end()
                dataset.on_epoch_begin()
            yield map(dataset.__getitem__, count() if length is None else range(length))

    def gives_rows(self, first: FlatBatch) -> bool:
        return False
