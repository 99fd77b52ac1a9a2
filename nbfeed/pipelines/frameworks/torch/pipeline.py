"""A torch `DataLoader`, or a `Dataset` by itself, as a pipeline."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Any

import numpy as np

from nbfeed.columns.libraries import is_instance
from nbfeed.findings import Finding, Report
from nbfeed.pipelines.frameworks.torch import randomness, samplers
from nbfeed.pipelines.frameworks.torch.collate import transposed_batch
from nbfeed.pipelines.frameworks.torch.duplicates import worker_duplicates
from nbfeed.pipelines.frameworks.torch.history import history_of_loader
from nbfeed.pipelines.frameworks.torch.loader import (
    inner_datasets,
    is_a,
    is_shuffled_stream,
    new_loader,
    sampler_of,
    set_next_epoch,
    workers_ended,
)
from nbfeed.pipelines.frameworks.torch.splits import split_faults
from nbfeed.pipelines.frameworks.torch.walk import walk_of
from nbfeed.pipelines.pipeline import MIN_SHUFFLED_ROWS, Pipeline, Probe, calls_shuffle, name_of
from nbfeed.pipelines.probing import Probing
from nbfeed.pipelines.tracing.history import History
from nbfeed.pipelines.tracing.walk import UNBATCHED_ROWS, Walk
from nbfeed.runtime.threads import usable_cores
from nbfeed.sources.batches import FlatBatch

_RANDOM_SAMPLERS = "RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler"


class TorchPipeline(Pipeline):
    """Passes run on a copy of the loader, so the user's own persistent workers are not touched."""

    gives_tensors, how_to_shuffle = True, "with shuffle=True in the DataLoader"

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.loader = loader = getattr(value, "base_dataloader", value)  # as Accelerate wraps it
        self.sampler, self.is_iterable = sampler_of(loader), is_a(loader.dataset, "IterableDataset")
        self.is_of_feed = hasattr(loader.dataset, "uncounted_pass")
        self.shuffles = is_a(self.sampler, *_RANDOM_SAMPLERS) or (
            is_a(self.sampler, "DistributedSampler") and bool(self.sampler.shuffle)
        )
        is_default = name_of(loader.collate_fn) == "default_collate"
        if loader.batch_size and not is_default:
            is_sized = not self.is_iterable and hasattr(self.sampler, "__len__")
            self.batch_size = min(loader.batch_size, len(self.sampler) if is_sized else sys.maxsize)
        if not self.is_of_feed:  # a feed makes its own batches
            self.has_walk = True
            self.drop_option = "drop_last"
        if is_a(self.sampler, "DistributedSampler"):
            self.sampler_epoch = self.sampler.epoch
        elif is_shuffled_stream(loader.dataset):
            self.sampler_epoch = loader.dataset.epoch
        self.holds_tensors = is_a(inner_datasets(loader.dataset)[-1], "TensorDataset") and all(
            type(dataset).__module__.startswith("torch.")
            for dataset in inner_datasets(loader.dataset)
        )
        self.may_change_data = not loader.num_workers and not (is_default and self.holds_tensors)
        if is_default:
            self.error_advice = (
                "the default collate needs rows of one shape, with no None: resize or pad them, or "
                "pass a collate_fn. nbfeed.check(loader.dataset) names the rows that differ"
            )
        # Another collate function may sort the rows.
        self._keeps_order = is_default and loader.batch_sampler is not None
        self.shuffle_advice, self.slow_advice = self._shuffle_advice(), _slow_advice(loader)

    def _shuffle_advice(self) -> str:
        if hasattr(self.sampler, "set_epoch"):
            return samplers.SET_EPOCH_ADVICE
        if is_shuffled_stream(self.loader.dataset):
            return "call dataset.set_epoch(epoch) before each epoch"
        if is_a(self.sampler, *_RANDOM_SAMPLERS):
            return "seed torch or the loader's generator once, and not in each epoch"
        if self.is_iterable and self.loader.num_workers:
            return (
                "workers start from a new copy of the dataset in each epoch, so seed its shuffle "
                "in __iter__, with info.seed - info.id from get_worker_info()"
            )
        return Pipeline.shuffle_advice

    @classmethod
    def matches(cls, value: Any) -> bool:
        return is_a(value, "DataLoader")

    @property
    def length(self) -> int | None:
        return None if self.is_iterable and not self.is_of_feed else super().length

    @property
    def shards(self) -> list[tuple[int, int]]:
        sampler = self.sampler
        return [(sampler.num_replicas, sampler.rank)] if is_a(sampler, "DistributedSampler") else []

    @property
    def stages(self) -> list[str]:
        parts = [self.loader.dataset, self.loader.collate_fn]
        parts = parts if self.is_iterable else [self.sampler, *parts]
        return list(map(name_of, parts))

    @property
    def should_reshuffle(self) -> bool:
        if self.is_of_feed:
            return False
        parts = inner_datasets(self.loader.dataset) if self.is_iterable else [self.sampler]
        return self.shuffles or any(calls_shuffle(p) or is_shuffled_stream(p) for p in parts)

    @property
    def samples_rows_at_random(self) -> bool:
        is_by_row = self.shuffles and self.loader.batch_sampler is not None
        return is_by_row and len(self.sampler) >= MIN_SHUFFLED_ROWS

    @property
    def repeats_rows(self) -> bool:
        if self.is_iterable or self.is_of_feed:
            return False
        return bool(getattr(self.sampler, "replacement", False)) or samplers.repeats(self.loader)

    def parts(self) -> dict[str, Any]:
        names = "dataset", "sampler", "batch_sampler", "collate_fn", "generator"
        return {name: getattr(self.loader, name) for name in names}

    def probes(self) -> Mapping[str, Probe]:
        loader = self.loader
        if self.is_of_feed:
            return {}
        probes: dict[str, Probe] = {"transposed-batch": lambda p: transposed_batch(p, loader)}
        if not self.is_iterable:
            probes["unread-rows"] = lambda _: self.sampler_faults()
            if loader is self.value:  # Accelerate sets the epoch
                probes["same-order"] = lambda p: samplers.same_order(p, loader)
        elif loader.num_workers > 1:
            probes["worker-duplicates"] = lambda p: worker_duplicates(p, loader)
        return probes | {"repeated-randomness": self._repeated_randomness}

    def sampler_faults(self) -> Iterator[Finding]:
        return samplers.unread_rows(self.loader)

    def preflight(self) -> list[Finding]:
        if self.is_iterable or self.is_of_feed or self.loader.num_workers:
            return []
        with self.unchanged(), suppress(Exception):  # the pass will meet it, and report it
            return randomness.first_reading(self.loader)
        return []

    def compare(self, other: Pipeline) -> Report:
        if not isinstance(other, TorchPipeline):
            return Report()
        if any(side.is_iterable or side.is_of_feed for side in (self, other)):
            return Report()
        return split_faults(self.loader, other.loader)

    def is_augmented(self) -> bool:
        return not (self.is_iterable or self.is_of_feed) and randomness.is_random(self.loader)

    @cached_property
    def _copy(self) -> Any:
        loader = object.__new__(type(self.loader))
        # `next_iter_state` is a position that a StatefulDataLoader has loaded.
        private = {
            "_iterator": None,
            "in_order": True,
            "pin_memory": False,
            "next_iter_state": None,
        }
        vars(loader).update(vars(self.loader), **private)
        return loader

    @contextmanager
    def open(self, epoch: int) -> Iterator[Iterator[Any]]:
        loader = self._copy
        if epoch and not self.is_of_feed:
            set_next_epoch(self.sampler, *inner_datasets(loader.dataset), default=epoch)
        is_plain = type(loader).__module__.startswith("torch.") and not self.is_iterable
        if is_plain and self.has_walk:
            indices = [] if epoch or self.first_indices else self.first_indices
            name = "sampler" if self.loader.batch_sampler is None else "batch_sampler"
            vars(loader)[name] = samplers.Recorded(getattr(self.loader, name), indices)
        uncounted = getattr(loader.dataset, "uncounted_pass", nullcontext)
        try:
            with uncounted(epoch), workers_ended(loader) as begin_pass:
                yield begin_pass()
        finally:
            loader._iterator = None

    def gives_rows(self, first: FlatBatch) -> bool:
        if self.loader.batch_sampler is not None:
            return False
        is_by_row = self.holds_tensors and is_a(
            self.sampler, "SequentialSampler", *_RANDOM_SAMPLERS
        )
        return (is_by_row and self.sampler is self.loader.sampler) or super().gives_rows(first)

    def source_rows(self, sizes: Sequence[int]) -> Sequence[int] | None:
        if not self._keeps_order or list(map(len, self.first_indices[: len(sizes)])) != list(sizes):
            return None
        rows = [index for batch in self.first_indices for index in batch]
        return rows if rows and all(isinstance(row, int | np.integer) for row in rows) else None

    def walk(self, number: int, *, seeks_error: bool = False, indices: Sequence[Any] = ()) -> Walk:
        return walk_of(self.loader, number, seeks_error=seeks_error, checked=indices)

    @property
    def items_per_walk(self) -> int:
        return UNBATCHED_ROWS if self.loader.batch_sampler is None else 1

    @property
    def walk_count(self) -> int | None:
        return None if self.loader.batch_sampler is None else self.length

    def history(self, *, calls_set_epoch: bool = True) -> History:
        if self.is_of_feed:
            return super().history()
        return history_of_loader(self.loader, calls_set_epoch=calls_set_epoch)

    def _repeated_randomness(self, probing: Probing) -> Iterator[Finding]:
        return randomness.repeated_randomness(probing, self.loader)


class TorchDatasetPipeline(TorchPipeline):
    """A dataset with no loader, whose rows are read in order."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(new_loader(dataset, batch_size=None, collate_fn=_unchanged))

    def renewed(self) -> Pipeline:
        return type(self)(self.loader.dataset)

    @classmethod
    def matches(cls, value: Any) -> bool:
        return is_a(value, "Dataset") and not is_instance(value, "datasets", "IterableDataset")

    def gives_rows(self, first: FlatBatch) -> bool:
        ranks = {array.ndim for array in first.arrays.values()}  # a batch's labels have one axis
        is_batch = self.is_iterable and (self.is_of_feed or (1 in ranks and len(ranks) > 1))
        return not is_batch or super().gives_rows(first)


def _slow_advice(loader: Any) -> str:
    cheaper = "open fewer files for each row, and decode or resize once, beforehand"
    if not loader.num_workers:
        return f"pass num_workers, so that batches are made during the steps; or {cheaper}"
    remedies = []
    if loader.num_workers < usable_cores():
        remedies.append(f"raise num_workers above {loader.num_workers}")
    if not loader.persistent_workers:
        remedies.append("pass persistent_workers=True")
    return f"{', and '.join(remedies)}; or {cheaper}" if remedies else cheaper


def _unchanged(row: Any) -> Any:
    return row
