"""The interface between a container of values and everything that reads it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nbfeed.columns.batch import to_batch
from nbfeed.columns.chunk import Array, Chunk, Rows, string_parts
from nbfeed.schema.types import ColumnType

CHUNK_BYTES = 2 << 20


@dataclass(frozen=True)
class Fault:
    """Why a column has no type. `problem` continues a sentence that starts with its key.

    `rows` holds the first few rows at fault, and `all_rows` all of them, as indices in the column.
    """

    code: str
    problem: str
    help: str
    count: int = 0
    rows: tuple[int, ...] = ()
    all_rows: Array | None = field(default=None, compare=False, repr=False)
    has_rows: bool = True  # False for a single value, which has no row axis

    def among(self, rows: Rows) -> "Fault":
        """The same fault, for a column that is these rows of a larger one."""
        moved = within(rows, np.array(self.rows, np.int64))
        return replace(self, rows=tuple(positions(moved).tolist()), all_rows=None)


@dataclass(frozen=True, eq=False)
class FileFacts:
    """The file behind each row, and any width and height that an annotation states for it."""

    paths: Array
    stated_sizes: Array | None = None

    def take(self, rows: Rows) -> "FileFacts":
        sizes = self.stated_sizes
        return FileFacts(self.paths[rows], None if sizes is None else sizes[rows])

    @classmethod
    def joined(cls, parts: "Sequence[FileFacts | None]") -> "FileFacts | None":
        known = [part for part in parts if part is not None]
        if len(known) < len(parts):
            return None
        sizes = [part.stated_sizes for part in known if part.stated_sizes is not None]
        paths = np.concatenate([part.paths for part in known])
        return cls(paths, np.concatenate(sizes) if len(sizes) == len(known) else None)


class ColumnData(ABC):
    """One column's values, left in the user's container and converted a few rows at a time."""

    type: ColumnType
    length: int
    nbytes: int
    fault: Fault | None = None
    files: FileFacts | None = None  # where the values come from one file per row
    classes: tuple[tuple[int, str], ...] = ()  # for a struct's field, which has no Field yet

    @abstractmethod
    def chunk(self, rows: Rows) -> Chunk: ...

    def batch(self, rows: Rows) -> Array:
        """A fresh, writable array whose dtype depends on the column alone, never on these rows."""
        return to_batch(self.chunk(rows))

    def spare_array(self) -> Array | None:
        """All rows as `batch` gives them, if that needs no copy once the column is done with."""
        return None

    def pick(self, rows: Rows) -> "ColumnData":
        """A view of some rows, which keeps the whole column's type and fault."""
        return PickedData(self, rows)

    def subset(self, rows: Rows) -> "ColumnData":
        """Some rows as an independent column, without the faults of the other rows."""
        return self.pick(rows)

    @property
    def storable(self) -> "list[tuple[str, ColumnData]]":
        """The columns that checks and exports see in place of this one, as `(key suffix, data)`."""
        return [("", self)]

    def as_arrays(self) -> "ColumnData":
        """The same cells for an encoding that takes complex numbers, and arrays of any shapes."""
        return self

    def as_steps(self) -> "ColumnData":
        """The same cells for an encoding that takes lists of lists of any lengths."""
        return self

    @cached_property
    def row_bytes(self) -> int | Array:
        """Bytes per row: one bound for all rows, or an array if their sizes are uneven."""
        if not (self.type.is_string or self.type.ragged):
            return max(self.type.width * self.type.numpy.itemsize, 1)
        largest = total = 0
        for sizes in map(self._measure, slices(self.length, 1 << 16)):
            largest, total = max(largest, int(sizes.max())), total + int(sizes.sum())
        if largest <= max(64, 4 * total // max(self.length, 1)):
            return max(largest, 1)
        return np.concatenate([self._measure(rows) for rows in slices(self.length, 1 << 16)])

    def _measure(self, rows: slice) -> Array:
        return self.chunk(rows).sizes()

    def cell_length(self, row: int) -> int:
        """A cheap lower bound on one cell's number of elements, or on the bytes of its text."""
        cell = self.chunk(slice(row, row + 1))
        if cell.missing[0]:
            return 0
        if not self.type.is_string:
            return len(cell.values)
        offsets = string_parts(cell.values)[0]
        return int(offsets[-1] - offsets[0])

    def chunks(self) -> Iterator[tuple[Rows, Chunk]]:
        """`(rows, chunk)` for all rows, in chunks of bounded size."""
        return ((rows, self.chunk(rows)) for rows in sized_slices([self], slice(0, self.length)))


class PickedData(ColumnData):
    """Some rows of another column, in any order."""

    def __init__(self, whole: ColumnData, picked: Rows) -> None:
        self._whole, self._picked = whole, picked
        self.type, self.fault, self.length = whole.type, whole.fault, row_count(picked)
        self.nbytes = whole.nbytes * self.length // max(whole.length, 1)
        self.files, self.classes = whole.files and whole.files.take(picked), whole.classes

    def chunk(self, rows: Rows) -> Chunk:
        return self._whole.chunk(within(self._picked, rows))

    def batch(self, rows: Rows) -> Array:
        return self._whole.batch(within(self._picked, rows))

    def pick(self, rows: Rows) -> ColumnData:
        return self._whole.pick(within(self._picked, rows))

    def cell_length(self, row: int) -> int:
        return self._whole.cell_length(int(positions(within(self._picked, slice(row, row + 1)))[0]))

    @property
    def storable(self) -> list[tuple[str, ColumnData]]:
        return [(suffix, part.subset(self._picked)) for suffix, part in self._whole.storable]

    def as_arrays(self) -> ColumnData:
        return self._whole.as_arrays().pick(self._picked)

    def as_steps(self) -> ColumnData:
        return self._whole.as_steps().pick(self._picked)

    @cached_property
    def row_bytes(self) -> int | Array:
        sizes = self._whole.row_bytes
        return sizes if isinstance(sizes, int) else sizes[self._picked]


def within(outer: Rows, inner: Rows) -> Rows:
    """`outer[inner]`, where each is a slice or an array of row indices."""
    if not isinstance(outer, slice):
        return outer[inner]
    if isinstance(inner, slice):
        return slice(outer.start + inner.start, outer.start + inner.stop)
    return np.add(inner, outer.start, dtype=np.int64)


def slices(length: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def positions(rows: Rows) -> Array:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def block_bytes(columns: int, maximum: int = 30 << 20, minimum: int = 4 << 20) -> int:
    """The number of bytes to encode or decode at once, for a table with this many columns.

    Each column costs time in each block, however few its rows. So a wide table needs larger blocks,
    or its time would grow with the square of its width. The default limit is under 32 MiB, above
    which glibc takes fresh pages from the system for every block.
    """
    return min(max(columns << 15, minimum), maximum)


def sample_rows(length: int, maximum: int) -> Array:
    """A sorted random sample of at most `maximum` row indices, with a fixed seed."""
    return np.sort(np.random.default_rng(0).choice(length, min(maximum, length), replace=False))


def spread_rows(length: int, maximum: int) -> Array:
    """At most `maximum` evenly spaced row indices, from the first row to the last."""
    return np.linspace(0, length - 1, min(length, maximum)).astype(int)


def row_count(rows: Rows) -> int:
    return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)


def sized_slices(
    columns: Sequence[ColumnData], rows: Rows, budget: int = CHUNK_BYTES, overhead: int = 0
) -> Iterator[Rows]:
    """Split `rows` so that each part takes about `budget` bytes, and holds at least one row."""
    sizes = [data.row_bytes for data in columns]
    even = overhead + sum(size for size in sizes if isinstance(size, int))
    uneven = [size for size in sizes if not isinstance(size, int)]

    for step in slices(row_count(rows), max(budget // max(even, 8), 1)):
        part = within(rows, step)
        if not uneven:
            yield part
            continue
        ends = np.cumsum(even + sum(size[part] for size in uneven))
        start = 0
        while start < len(ends):
            used = ends[start - 1] if start else 0
            stop = max(int(np.searchsorted(ends, used + budget, "right")), start + 1)
            yield within(part, slice(start, stop))
            start = stop
