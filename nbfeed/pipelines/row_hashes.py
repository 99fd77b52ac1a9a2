"""Hashes of a pipeline's rows, to recognise them in another epoch, worker or host."""

from collections.abc import Iterable, Sequence

import numpy as np

from nbfeed.columns import Array
from nbfeed.schema.fields import Role
from nbfeed.sources.batches import FlatBatch, Name
from nbfeed.stats.hashes import array_hashes, mixed

_MAX_CELLS = 8_000_000
_COMPARED_ROWS, _MIN_DISTINCT_ROWS = 256, 8
_PENDING_BYTES, _PENDING_BATCHES = 1 << 20, 256


class RowHashes:
    """A hash of each cell of the features and targets. Beyond a limit, `is_complete` is False.

    `padded` has the keys whose cells have another shape in some batch.
    """

    def __init__(self, batches: Iterable[FlatBatch] = ()) -> None:
        self.is_complete = True
        self.padded: set[Name] = set()
        self._shapes: dict[Name, tuple[int, ...]] = {}
        self._parts: dict[Name, list[Array]] | None = None
        self._pending: list[dict[Name, Array]] = []
        self._pending_bytes = self._cells = 0
        for batch in batches:
            self.add(batch)

    def add(self, batch: FlatBatch) -> None:
        self.is_complete = self._cells < _MAX_CELLS
        if self.is_complete:
            rows = batch.rows
            self._cells += rows * len(batch.arrays)
            self._pending.append({n: a for n, a in batch.arrays.items() if len(a) == rows})
            self._pending_bytes += batch.nbytes
            if self._pending_bytes > _PENDING_BYTES or len(self._pending) == _PENDING_BATCHES:
                self._hash_pending()

    @property
    def by_name(self) -> dict[Name, Array]:
        """The hashes of each key that is in every batch."""
        self._hash_pending()
        self._parts = self._parts and {n: [np.concatenate(p)] for n, p in self._parts.items()}
        return {name: parts[0] for name, parts in (self._parts or {}).items()}

    def of(self, names: Iterable[Name] | None = None) -> Array:
        """One hash for each row, over these keys or else all."""
        columns = self.by_name
        hashes = np.zeros(max(map(len, columns.values()), default=0), np.uint64)
        for name in sorted(columns.keys() if names is None else columns.keys() & names):
            hashes = mixed(hashes ^ columns[name])
        return hashes

    def _hash_pending(self) -> None:
        """Hashing many batches at once is much faster."""
        if not self._pending:
            return
        if self._parts is None:
            self._parts = {name: [] for name in self._pending[0] if name[0] is not Role.WEIGHT}
        for name in list(self._parts):
            if all(name in arrays for arrays in self._pending):
                parts = [arrays[name] for arrays in self._pending]
                self._parts[name] += _hashes(parts)
                shape = self._shapes.setdefault(name, parts[0].shape[1:])
                if any(part.shape[1:] != shape for part in parts):
                    self.padded.add(name)
            else:
                del self._parts[name]
        self._pending, self._pending_bytes = [], 0


def is_same_order(first: RowHashes, second: RowHashes) -> bool:
    """Whether two passes begin with the same rows in the same order, even if they are augmented."""
    old, new = first.by_name, second.by_name
    rows = min(len(first.of()), len(second.of()), _COMPARED_ROWS)
    same = [n for n in old.keys() & new.keys() if np.array_equal(old[n][:rows], new[n][:rows])]
    if len(same) == len(old):
        return len(np.unique(first.of()[:rows])) >= _MIN_DISTINCT_ROWS
    for name in old.keys() & new.keys() - set(same):
        changed = new[name][:rows][old[name][:rows] != new[name][:rows]]
        if 2 * len(np.unique(changed)) > rows and np.isin(changed, old[name]).mean() > 0.1:
            return False  # they are other rows, and not the same ones augmented
    return any(looks_shuffled(old[name][:rows]) for name in same)


def looks_shuffled(labels: Array) -> bool:
    """Labels that come in runs or in turn may stay the same under a shuffle of the rows."""
    lags = range(1, len(labels) // 2)
    return len(labels) >= 32 and all(np.mean(labels[lag:] == labels[:-lag]) < 0.8 for lag in lags)


def _hashes(arrays: Sequence[Array]) -> list[Array]:
    are_alike = len(arrays) > 1 and len({(a.dtype, a.shape[1:]) for a in arrays}) == 1
    return list(map(array_hashes, [np.concatenate(arrays)] if are_alike else arrays))
