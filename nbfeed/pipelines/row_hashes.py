"""Hashes of a pipeline's rows, to recognise them in another epoch, worker or host."""

from collections.abc import Iterable, Sequence

import numpy as np

from nbfeed.columns import Array
from nbfeed.schema.fields import Role
from nbfeed.sources.batches import FlatBatch, Name
from nbfeed.stats.hashes import array_hashes, mixed

_MAX_CELLS = 8_000_000
_PENDING_BYTES, _PENDING_BATCHES = 1 << 20, 256


class RowHashes:
    """A hash of each cell of the features and targets. Beyond a limit, `is_complete` is False."""

    def __init__(self, batches: Iterable[FlatBatch] = ()) -> None:
        self.is_complete = True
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
                self._parts[name] += _hashes([arrays[name] for arrays in self._pending])
            else:
                del self._parts[name]
        self._pending, self._pending_bytes = [], 0


def _hashes(arrays: Sequence[Array]) -> list[Array]:
    are_alike = len(arrays) > 1 and len({(a.dtype, a.shape[1:]) for a in arrays}) == 1
    return list(map(array_hashes, [np.concatenate(arrays)] if are_alike else arrays))
