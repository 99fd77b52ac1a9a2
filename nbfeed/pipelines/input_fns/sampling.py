"""Running an input function for one host, and keeping what the checks and the preview need."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns import Array
from nbfeed.estimator.hosts import Cluster, call_by_name
from nbfeed.feed.feed import Feed, spec_of
from nbfeed.findings import Finding
from nbfeed.findings.errors import explain
from nbfeed.findings.wording import joined
from nbfeed.pipelines.frameworks import pipeline_of
from nbfeed.pipelines.passes import Pass
from nbfeed.pipelines.pipeline import Pipeline, Probe
from nbfeed.pipelines.row_hashes import RowHashes
from nbfeed.schema.fields import Role
from nbfeed.sources.batches import FlatBatch, Flattener


@dataclass(frozen=True)
class ArraySpec:
    """One array of one batch, without its values."""

    dtype: str
    shape: tuple[int, ...]
    looks_padded: bool


class InputFunction(Pipeline):
    """What an input function returns on one host. It is called again for a second pass."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self._call, self.first_batch, self._has_ended = call, None, False
        self.failure: str | None = None
        try:
            result = call()
        except Exception as error:
            result, self.failure = [], f"raised {explain(error)} when it was called"
        if not _is_batches(result):
            kind = type(result).__name__
            result, self.failure = [], f"returned a {kind}, not an iterable of batches"
        super().__init__(result)
        self.spec = spec_of(result) if isinstance(result, Feed) else None
        self._inner = pipeline_of(result) or Pipeline(result)
        self.shuffle_advice = self._inner.shuffle_advice
        self.shuffles, self.shuffle_buffer = self._inner.shuffles, self._inner.shuffle_buffer

    @property
    def is_read_once(self) -> bool:
        """An unfinished iterator may draw on the user's own, so only a shuffle is worth more."""
        return self._inner.is_read_once and not (self._has_ended or self.should_reshuffle)

    @property
    def should_reshuffle(self) -> bool:
        return self._inner.should_reshuffle

    @property
    def repeats_rows(self) -> bool:
        return self._inner.repeats_rows

    def probes(self) -> Mapping[str, Probe]:
        return self._inner.probes()

    def preflight(self) -> list[Finding]:
        return self._inner.preflight()

    def parts(self) -> dict[str, Any]:
        return self._inner.parts()

    @property
    def shards(self) -> list[tuple[int, int]]:
        if self.spec is None:
            return self._inner.shards
        return [*self.spec.plan.shards, (self.spec.plan.replicas, self.spec.plan.replica)]

    def open(self, epoch: int) -> AbstractContextManager[Iterator[Any]]:
        if self.spec is not None:
            return nullcontext(batch.structured() for batch in self.spec.batches())
        is_used_up = epoch and self._inner.is_read_once
        return nullcontext(iter(self._call())) if is_used_up else self._inner.open(epoch)

    def batches(self, elements: Iterator[Any]) -> Iterator[FlatBatch]:
        """Single rows are not grouped, since they are a fault here."""
        for self.first_batch in islice(elements, 1):
            yield from map(Flattener(self._inner.batch_size), chain([self.first_batch], elements))
        self._has_ended = True


class HostRun(Pass):
    """One host's pass, with each batch's arrays and row hashes. Single rows have a size of 0."""

    looks_for_end = False

    def __init__(
        self,
        input_fn: Callable[..., Any],
        cluster: Cluster,
        host: int,
        steps: int,
        *,
        keeps_batches: bool,
    ) -> None:
        self.function = InputFunction(lambda: call_by_name(input_fn, cluster.arguments(host)))
        super().__init__(self.function, steps, keeps_batches=keeps_batches)
        self.host, self.spec = host, self.function.spec
        self.arrays: list[dict[str, ArraySpec]] = []
        self.row_hashes: list[Array] = []

    def __iter__(self) -> Iterator[FlatBatch]:
        for batch in super().__iter__():
            self.row_hashes.append(RowHashes([batch]).of())
            arrays = batch.arrays.items()
            self.arrays.append({k: _spec(a) for (role, k), a in arrays if role is not Role.WEIGHT})
            yield batch

    @property
    def failure(self) -> str | None:
        """What the input function did, if it gave no batches or raised."""
        if self.error is not None:
            return f"raised {explain(self.error)} at batch {len(self.sizes)}"
        return self.function.failure or (None if self.sizes else "gave no batches")

    @property
    def steps(self) -> int | None:
        """The number of batches in all, where it is known."""
        if self.spec is not None:
            return self.spec.plan.batches
        return len(self.sizes) if self.has_ended else None


def host_names(hosts: Sequence[int]) -> str:
    """`host 0`, or `hosts 0 and 2`."""
    return f"{'hosts' if len(hosts) > 1 else 'host'} {joined(list(map(str, hosts)))}"


def _is_batches(result: Any) -> bool:
    is_one_batch = isinstance(result, Mapping | np.ndarray | pd.DataFrame | str) or (
        isinstance(result, tuple) and len(result) == 2 and type(result[0]) is not tuple
    )
    return not is_one_batch and (isinstance(result, Iterable) or hasattr(result, "__getitem__"))


def _spec(array: Array) -> ArraySpec:
    looks_padded = False
    if array.ndim == 2 and array.dtype.kind == "f" and array.size:
        ends = array[:, -1]
        is_filler = np.isin(ends, (0, -1)) | np.isnan(ends)
        looks_padded = bool((is_filler & (array[:, 0] != ends)).any())
    return ArraySpec(array.dtype.name, array.shape, looks_padded)
