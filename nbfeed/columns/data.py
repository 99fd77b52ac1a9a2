"""The interface between a container of values and everything that reads it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nbfeed.columns.batch import to_batch
from nbfeed.columns.chunk import Array, Chunk, Rows
from nbfeed.columns.types import ColumnType

CHUNK_BYTES = 2 << 20

_LARGEST_CONVERTED_WHOLE = 128 << 20


@dataclass(frozen=True)
class Fault:
    """Why a column has no type. `problem` continues a sentence that starts with its key."""

    code: str
    problem: str
    help: str
    count: int = 0
    rows: tuple[int, ...] = ()

    def moved(self, first_row: int) -> "Fault":
        return replace(self, rows=tuple(first_row + row for row in self.rows))


class ColumnData(ABC):
    """One column's values, left in the user's container and converted a few rows at a time."""

    type: ColumnType
    length: int
    nbytes: int
    fault: Fault | None = None

    @abstractmethod
    def chunk(self, rows: Rows) -> Chunk: ...

    def batch(self, rows: Array) -> Array:
        return to_batch(self.chunk(rows))

    def batcher(self) -> Callable[[Array], Array]:
        """`batch`, for a caller that will go through all rows and can pay a cost up front."""
        if self.type.shape or self.nbytes + 64 * self.length > _LARGEST_CONVERTED_WHOLE:
            return self.batch
        return self._converted.take

    @cached_property
    def _converted(self) -> Array:
        return to_batch(self.chunk(slice(0, self.length)))

    @cached_property
    def row_bytes(self) -> int | Array:
        """Bytes a row: one bound for all rows, or a figure for each where they are uneven."""
        if not (self.type.is_string or self.type.ragged):
            return max(self.type.width * self.type.numpy.itemsize, 1)
        heaviest = total = 0
        for sizes in map(self._measure, slices(self.length, 1 << 16)):
            heaviest, total = max(heaviest, int(sizes.max())), total + int(sizes.sum())
        if heaviest <= max(64, 4 * total // max(self.length, 1)):
            return max(heaviest, 1)
        return np.concatenate([self._measure(rows) for rows in slices(self.length, 1 << 16)])

    def _measure(self, rows: slice) -> Array:
        return self.chunk(rows).sizes()

    def chunks(self) -> Iterator[tuple[int, Chunk]]:
        """All rows in pieces of bounded size, each with the position of its first row."""
        for rows in portions([self], slice(0, self.length)):
            assert isinstance(rows, slice)
            yield rows.start, self.chunk(rows)


def slices(length: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def positions(rows: Rows) -> Array:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def sample_rows(length: int, most: int) -> Array:
    """At most `most` positions in order, drawn at random and the same every time."""
    return np.sort(np.random.default_rng(0).choice(length, min(most, length), replace=False))


def row_count(rows: Rows) -> int:
    return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)


def portions(
    columns: Sequence[ColumnData], rows: Rows, budget: int = CHUNK_BYTES, overhead: int = 0
) -> Iterator[Rows]:
    """Split `rows` so that each part takes about `budget` bytes, and holds at least one row."""
    weights = [data.row_bytes for data in columns]
    even = overhead + sum(weight for weight in weights if isinstance(weight, int))
    uneven = [weight for weight in weights if not isinstance(weight, int)]

    def within(outer: Rows, inner: slice) -> Rows:
        if isinstance(outer, slice):
            return slice(outer.start + inner.start, outer.start + inner.stop)
        return outer[inner]

    for piece in slices(row_count(rows), max(budget // max(even, 8), 1)):
        part = within(rows, piece)
        if not uneven:
            yield part
            continue
        ends = np.cumsum(even + sum(weight[part] for weight in uneven))
        start = 0
        while start < len(ends):
            used = ends[start - 1] if start else 0
            stop = max(int(np.searchsorted(ends, used + budget, "right")), start + 1)
            yield within(part, slice(start, stop))
            start = stop
