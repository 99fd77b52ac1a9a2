"""Running an input function for one host, and keeping what the checks and the preview need."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns import Array
from nbfeed.estimator.hosts import Cluster, call_by_name
from nbfeed.feed.feed import Feed, spec_of
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings.errors import explain
from nbfeed.findings.wording import joined
from nbfeed.sources.leaves import Leaf, all_leaves, row_count_of, without_extras

KEPT_BYTES = 64 << 20


@dataclass(frozen=True)
class ArraySpec:
    """One array of one batch, without its values."""

    dtype: str
    shape: tuple[int, ...]
    is_target: bool
    looks_padded: bool


@dataclass
class HostRun:
    """`kept` holds the first batches, as many as fit a budget. `row_digests` covers them all."""

    host: int
    result: Any = None
    spec: FeedSpec | None = None
    first_batch: Any = None
    arrays: list[dict[str, ArraySpec]] = field(default_factory=list)
    sizes: list[int | None] = field(default_factory=list)
    row_digests: list[list[bytes]] = field(default_factory=list)
    kept: list[list[Leaf]] = field(default_factory=list)
    has_ended: bool = False
    failure: str | None = None

    @property
    def steps(self) -> int | None:
        """The number of batches in all, where it is known."""
        if self.spec is not None:
            return self.spec.plan.batches
        return len(self.sizes) if self.has_ended else None


def draw(
    run: HostRun, input_fn: Callable[..., Any], cluster: Cluster, steps: int, keep: bool = False
) -> Iterator[list[Leaf]]:
    """One host's batches, which `run` records as they pass. It never raises."""
    room, stage = KEPT_BYTES if keep else 0, "when it was called"
    try:
        result = run.result = call_by_name(input_fn, cluster.arguments(run.host))
        if (problem := _not_batches(result)) is not None:
            run.failure = problem
            return
        if isinstance(result, Feed):
            run.spec = spec_of(result)
            result = (batch.structured() for batch in run.spec.batches())
        stage = "at batch 0"
        for batch in islice(result, steps):
            found = all_leaves(batch)
            _record(run, batch, without_extras(found))
            if room > 0:
                run.kept.append(found)
                room -= sum(leaf.nbytes for leaf in found)
            stage = f"at batch {len(run.sizes)}"
            yield found
    except Exception as error:
        run.failure = f"raised {explain(error)} {stage}"
    run.has_ended = len(run.sizes) < steps
    if not run.sizes and run.failure is None:
        run.failure = "gave no batches"


def host_names(hosts: Sequence[int]) -> str:
    """`host 0`, or `hosts 0 and 2`."""
    return f"host{'s' * (len(hosts) > 1)} {joined(list(map(str, hosts)))}"


def _not_batches(result: Any) -> str | None:
    is_one_batch = isinstance(result, Mapping | np.ndarray | pd.DataFrame | str) or (
        isinstance(result, tuple) and len(result) == 2 and type(result[0]) is not tuple
    )
    if is_one_batch or not (isinstance(result, Iterable) or hasattr(result, "__getitem__")):
        return f"returned a {type(result).__name__}, not an iterable of batches"
    return None


def _record(run: HostRun, batch: Any, found: Sequence[Leaf]) -> None:
    if not run.sizes:
        run.first_batch = batch
    size = row_count_of(found)
    arrays = [leaf.array for leaf in sorted(found, key=lambda leaf: leaf.key)]
    by_row = [array for array in arrays if array.shape[:1] == (size,)]
    run.row_digests.append([_digest(array[row] for array in by_row) for row in range(size or 0)])
    run.arrays.append({leaf.key: _spec(leaf) for leaf in found})
    run.sizes.append(size)


def _spec(leaf: Leaf) -> ArraySpec:
    array = leaf.array
    looks_padded = False
    if array.ndim == 2 and array.dtype.kind == "f" and array.size:
        ends = array[:, -1]
        is_filler = np.isin(ends, (0, -1)) | np.isnan(ends)
        looks_padded = bool((is_filler & (array[:, 0] != ends)).any())
    return ArraySpec(array.dtype.name, array.shape, leaf.is_target, looks_padded)


def _digest(cells: Iterable[Any]) -> bytes:
    digest = hashlib.sha256()
    for cell in cells:
        if isinstance(cell, np.ndarray):
            cell = _unpadded(cell)
            cell = cell.tolist() if cell.dtype == np.dtype(object) else cell.tobytes()
        data = cell if isinstance(cell, bytes) else repr(cell).encode()
        digest.update(len(data).to_bytes(8))
        digest.update(data)
    return digest.digest()[:16]


def _unpadded(cell: Array) -> Array:
    """Without trailing zeros, so that a row is the same row in a batch padded further."""
    if cell.ndim != 1 or cell.dtype.kind not in "biuf":
        return cell
    filled = np.flatnonzero(cell)
    return cell[: filled[-1] + 1 if len(filled) else 0]
