"""A torch `DataLoader`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from nbfeed.columns.libraries import is_instance
from nbfeed.pipelines.pipeline import Pipeline
from nbfeed.sources.batches import FlatBatch

_RANDOM_SAMPLERS = "RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler"


def is_a(value: Any, *class_names: str) -> bool:
    return any(is_instance(value, "torch.utils.data", name) for name in class_names)


class TorchPipeline(Pipeline):
    gives_tensors = True

    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        self.sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
        self.shuffles = is_a(self.sampler, *_RANDOM_SAMPLERS)
        self.batch_size = loader.batch_size
        if not hasattr(loader.dataset, "uncounted_pass"):  # a feed makes its own batches
            self.drop_option = "drop_last"

    @classmethod
    def matches(cls, value: Any) -> bool:
        return is_a(value, "DataLoader")

    @property
    def shards(self) -> list[tuple[int, int]]:
        sampler = self.sampler
        return [(sampler.num_replicas, sampler.rank)] if is_a(sampler, "DistributedSampler") else []

    @contextmanager
    def open(self, epoch: int) -> Iterator[Iterator[Any]]:
        with getattr(self.value.dataset, "uncounted_pass", nullcontext)(epoch):
            yield iter(self.value)

    def gives_rows(self, first: FlatBatch) -> bool:
        return self.value.batch_sampler is None and super().gives_rows(first)
