"""A Keras `PyDataset`."""

import multiprocessing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from itertools import count
from typing import Any

import numpy as np

from nbfeed.columns.libraries import is_instance
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import printable
from nbfeed.pipelines.pipeline import Pipeline, Probe
from nbfeed.pipelines.probing import Probing
from nbfeed.pipelines.row_hashes import RowHashes
from nbfeed.pipelines.snapshot import Snapshot, global_generators, state_hash
from nbfeed.sources.batches import FlatBatch, Flattener

_DEFAULT_START = multiprocessing.get_all_start_methods()[0]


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

    def probes(self) -> Mapping[str, Probe]:
        has_processes = self.value.use_multiprocessing and self.value.workers > 1
        is_of_feed = hasattr(self.value, "uncounted_pass")  # which seeds each batch
        return (
            {"repeated-randomness": self._copied_draws} if has_processes and not is_of_feed else {}
        )

    def _copied_draws(self, probing: Probing) -> Iterator[Finding]:
        """Keras copies generators to its worker processes in each epoch, and seeds none of them."""
        if not probing.first.sizes:
            return
        probing.checked.append("random draws")
        # A new process seeds `random` anew. Only a fork copies the other global generators.
        is_forked = (multiprocessing.get_start_method(allow_none=True) or _DEFAULT_START) == "fork"
        globals_copied = {
            k: g for k, g in global_generators().items() if is_forked and k != "random"
        }
        generators = Snapshot(globals_copied | self.parts()).generators
        before = {path: state_hash(generator) for path, generator in generators.items()}
        first, second = (RowHashes([Flattener()(self.value[0])]).of() for _ in range(2))
        moved = [path for path in generators if state_hash(generators[path]) != before[path]]
        if moved and not np.array_equal(np.sort(first), np.sort(second)):
            yield finding(
                "repeated-randomness",
                f"{printable(moved[0])} gives the same draws in each of the {self.value.workers} "
                "worker processes, which Keras does not seed",
                "call np.random.default_rng() in __getitem__, or pass use_multiprocessing=False",
            )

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
