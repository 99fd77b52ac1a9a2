"""Rows of numbers in a temporary file, grouped by the first byte of a hash.

Equal hashes share a bucket, so each bucket can be searched alone.
"""

import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from nbfeed.columns import Array
from nbfeed.columns.data import slices
from nbfeed.findings.errors import in_temporary_folder

BUCKETS = 256
ROWS_PER_RUN = 1 << 16  # so that a row's place in its run fits in 16 bits


class _Run(NamedTuple):
    """Rows that were written together at byte `offset`, as records of this `dtype`.

    `edges` has the row at which each bucket starts. Each column is stored minus its `bases` entry.
    """

    offset: int
    edges: Array
    dtype: np.dtype[Any]
    bases: tuple[int, ...]


class Buckets:
    """`width` columns of uint64, of which the first is the hash.

    Writing is the main cost, so each run stores a column in as few bytes as its range needs.
    """

    @in_temporary_folder("the hashes of the rows")
    def __init__(self, width: int) -> None:
        self._width, self._file = width, tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._runs: list[_Run] = []
        self._end, self._reading = 0, threading.Lock()
        self.sizes = np.zeros(BUCKETS, np.int64)
        weakref.finalize(self, self._file.close)

    @in_temporary_folder("the hashes of the rows")
    def add(self, hashes: Array, *others: Array) -> None:
        for rows in slices(len(hashes), ROWS_PER_RUN):
            order, edges = _by_bucket(hashes[rows])
            columns, bases = zip(
                (hashes[rows], 0), *(_narrowed(column[rows]) for column in others), strict=True
            )
            records = np.empty(len(order), [(f"f{n}", c.dtype) for n, c in enumerate(columns)])
            for number, column in enumerate(columns):
                records[f"f{number}"] = column.take(order)
            data = records.view(np.uint8)
            self._file.seek(self._end)
            while len(data):  # `tofile` would not say why it has failed
                data = data[self._file.write(data.data) :]
            self._runs.append(_Run(self._end, edges, records.dtype, bases))
            self._end += records.nbytes
            self.sizes += np.diff(edges)

    def __getitem__(self, bucket: int) -> Array:
        """The columns of one `bucket`, with the rows in the order in which they were added."""
        return self._read(self._runs, range(bucket, bucket + 1), self._width)

    def parts(self, bucket: int) -> Iterator[Array]:
        """The columns of one `bucket`, a run at a time."""
        parts = (self._read([run], range(bucket, bucket + 1), self._width) for run in self._runs)
        return (columns for columns in parts if columns.size)

    def __iter__(self) -> Iterator[Array]:
        """The columns of each bucket that is not empty."""
        return (self[bucket] for bucket in np.flatnonzero(self.sizes).tolist())

    def hashes_in(self, buckets: range) -> Array:
        """The hashes of consecutive `buckets`, in no particular order."""
        return np.asarray(self._read(self._runs, buckets, 1)[0])

    def _read(self, runs: Sequence[_Run], buckets: range, width: int) -> Array:
        """The first `width` columns of these `buckets`."""
        spans = [(run, run.edges.item(buckets.start), run.edges.item(buckets.stop)) for run in runs]
        grid = np.empty((width, sum(stop - start for _, start, stop in spans)), np.uint64)
        done = 0
        for dtype, group in groupby(spans, lambda span: span[0].dtype):
            alike = [span for span in group if span[1] < span[2]]
            records = self._records(alike, dtype)
            sizes = [stop - start for _, start, stop in alike]
            for number, column in enumerate(grid[:, done : (done := done + len(records))]):
                column[:] = records[f"f{number}"]
                if any(bases := [run.bases[number] for run, _, _ in alike]):
                    column += np.array(bases, np.uint64).repeat(sizes)
        return grid

    def _records(self, spans: list[tuple[_Run, int, int]], dtype: np.dtype[Any]) -> Array:
        records = np.empty(sum(stop - start for _, start, stop in spans), dtype)
        room = records.view(np.uint8).data
        with self._reading:
            for run, start, stop in spans:
                size = (stop - start) * dtype.itemsize
                self._file.seek(run.offset + start * dtype.itemsize)
                if self._file.readinto(room[:size]) != size:
                    raise OSError("The temporary file with the hashes of the rows was cut short.")
                room = room[size:]
        return records


def bucket_of(hashes: Array) -> Array:
    return np.asarray(hashes >> np.uint64(56))


def _by_bucket(hashes: Array) -> tuple[Array, Array]:
    """The stable order of a run by bucket, and where each bucket starts in that order."""
    keys = bucket_of(hashes).astype(np.uint32)
    keys <<= 16
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()  # which is several times as fast as `argsort`
    edges = keys.searchsorted(np.arange(BUCKETS + 1, dtype=np.uint32) << 16).astype(np.int32)
    keys &= ROWS_PER_RUN - 1
    return keys.astype(np.intp), edges


def _narrowed(column: Array) -> tuple[Array, int]:
    """The column minus its least value, in the smallest dtype that holds it; and that value."""
    low = column.min()
    return (column - low).astype(np.min_scalar_type(column.max() - low), copy=False), int(low)
