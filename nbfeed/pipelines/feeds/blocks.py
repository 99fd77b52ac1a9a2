"""Many batches of a feed as one table, with their source rows and their columns' own types."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nbfeed.columns import Array, ColumnData, Rows, Table
from nbfeed.columns.chunk import concat
from nbfeed.columns.convert import to_data
from nbfeed.columns.data import FileFacts, positions, within
from nbfeed.columns.dense import ChunkData
from nbfeed.columns.files import FileData
from nbfeed.feed.steps.batch import Batch
from nbfeed.schema.types import ColumnType
from nbfeed.sources import blocks
from nbfeed.sources.batches import FlatBatch, Name
from nbfeed.sources.blocks import Block

Snapshots = dict[int, tuple[Array, bytes, Any]]

_MAX_STACKED_BATCHES = 4096
_DTYPE, _SHAPE = attrgetter("dtype"), attrgetter("shape")


def tracked_columns(table: Table) -> list[int]:
    """The places of the columns that hold more than a batch's array can say."""
    return [
        place
        for place, data in enumerate(table.data)
        if _is_lost_in_an_array(data.type) or isinstance(data, FileData)
    ]


def _is_lost_in_an_array(column_type: ColumnType) -> bool:
    """Whether a batch's array cannot tell this type, or only by a look at each of its objects."""
    if column_type.shape or column_type.dtype in ("bytes", "object"):
        return False
    has_labels = column_type.categories is not None or column_type.zone is not None
    return column_type.has_missing or has_labels or column_type.numpy.name != column_type.dtype


class PlainBatch(NamedTuple):
    """A batch of nothing but NumPy arrays. Batches of equal `layout` are flattened alike."""

    arrays: list[Array]
    layout: tuple[Any, ...]

    @classmethod
    def of(cls, batch: Batch) -> "PlainBatch | None":
        arrays: list[Array] = []
        keys: list[tuple[Any, ...] | None] = []
        for part in batch.value if type(batch.value) is tuple else (batch.value,):
            is_dict = type(part) is dict
            arrays += part.values() if is_dict else (part,)
            keys.append(tuple(part) if is_dict else None)
        if set(map(type, arrays)) != {np.ndarray}:
            return None
        return cls(arrays, (batch.rows, keys, [*map(_DTYPE, arrays)], [*map(_SHAPE, arrays)]))

    def is_flattened_to(self, flat: FlatBatch) -> bool:
        """Whether `flat` has all of its arrays, as they are."""
        arrays = flat.arrays.values()
        return self.layout[2:] == ([*map(_DTYPE, arrays)], [*map(_SHAPE, arrays)])


def snapshots(inputs: list[Array], tracked: list[int]) -> Snapshots:
    """The bytes of the `tracked` inputs, to tell later whether a step has changed them.

    The bytes of an object array are addresses. Its objects are kept, so that none is reused.
    """
    return {
        place: (array, array.tobytes(), array.tolist() if array.dtype.hasobject else None)
        for place in tracked
        for array in [inputs[place]]
    }


def _empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """As `np.empty`, from Arrow's pool, which keeps freed pages for the next block."""
    return np.ndarray(shape, dtype, pa.allocate_buffer(math.prod(shape) * dtype.itemsize))


@dataclass(slots=True)
class _Span:
    """Consecutive `rows` of a source table. Only its untouched columns are kept, by place."""

    positions: Rows
    data: dict[int, ColumnData]
    rows: slice


class FeedBlock(Block):
    """A block that knows its source rows, and which columns no step has changed.

    Keeping many batches alive is slow. So a column that is untouched is read from the source again,
    and numbers are copied into one array at once. Only other columns keep each batch's array.
    A batch with the block's `layout` needs no flattening, and can go straight to `add_alike`.
    """

    def __init__(self, first: FlatBatch, before: Snapshots, *, is_first: bool) -> None:
        super().__init__(first)
        if not is_first:  # A first block is smaller, so that progress shows soon.
            self._room = blocks.BLOCK_BYTES
        self.numbers: list[int] = []
        self.layout: tuple[Any, ...] | None = None
        self._spans: list[_Span] = []
        self._last_table: Table | None = None
        self._first = arrays = list(first.arrays.values())
        batches = self._room // max(sum(array.nbytes for array in arrays), 1) + 1
        self._rows, self._max_rows = 0, min(batches, _MAX_STACKED_BATCHES) * first.rows
        places = {id(array): place for place, (array, _, _) in before.items()}

        # Each column is in one of these three, under its index.
        self._untouched: dict[int, int] = {}
        self._stacks: dict[int, Array] = {}
        self._parts: dict[int, list[Array]] = {}
        for at, array in enumerate(arrays):
            if id(array) in places:
                self._untouched[at] = places[id(array)]
            elif array.dtype.kind in "biuf" and first.rows:
                self._stacks[at] = _empty((self._max_rows, *array.shape[1:]), array.dtype)
            else:
                self._parts[at] = []

    def add_output(self, flat: FlatBatch, number: int, batch: Batch, before: Snapshots) -> None:
        """Add `batch`, as flattened to `flat`. `before` has its inputs from before the steps."""
        arrays = list(flat.arrays.values())
        for at, stack in list(self._stacks.items()):
            if (arrays[at].dtype, arrays[at].shape[1:]) != (stack.dtype, stack.shape[1:]):
                self._unstack(at)
        self._bytes_per_row = 0  # so that it is measured again
        self.add_alike(arrays, number, batch, before)

    def add_alike(self, arrays: list[Array], number: int, batch: Batch, before: Snapshots) -> None:
        """Add a `batch` whose `arrays` are like those of the one before. They are copied."""
        size = len(arrays[0])
        for at, place in list(self._untouched.items()):
            array, contents, _ = before[place]
            if arrays[at] is not array or array.tobytes() != contents:
                place = self._untouched.pop(at)
                self._parts[at] = [span.data[place].batch(span.rows) for span in self._spans]
        if self._rows + size > self._max_rows:
            for at in list(self._stacks):
                self._unstack(at)
        added = slice(self._rows, self._rows + size)
        for at, stack in self._stacks.items():
            stack[added] = arrays[at]
        for at, parts in self._parts.items():
            parts.append(arrays[at].copy())
        for table, part in batch.source_batch.slices:
            last = self._spans[-1] if table is self._last_table else None
            if last is not None and last.rows.stop == part.start:
                last.rows = slice(last.rows.start, part.stop)
            else:
                data = {place: table.data[place] for place in self._untouched.values()}
                self._spans.append(_Span(table.positions, data, part))
                self._last_table = table
        if len(self.sizes) % 16 == 0 or not self._bytes_per_row:  # objects vary in size
            measured = FlatBatch(dict(zip(self.names, arrays, strict=True)))
            self._bytes_per_row = measured.nbytes // max(size, 1)
        self._rows, self._nbytes = added.stop, self._nbytes + size * self._bytes_per_row
        self.sizes.append(size)
        self.numbers.append(number)

    def positions(self) -> Array:
        return np.concatenate([positions(within(s.positions, s.rows)) for s in self._spans])

    def columns(self) -> Iterator[tuple[Name, tuple[Array, ...]]]:
        """Each key's arrays, or only the first if the key is among the `known_columns`."""
        for at, name in enumerate(self.names):
            yield name, tuple(self._parts.get(at, [self._first[at]]))

    def known_columns(self) -> dict[Name, ColumnData]:
        """The columns that need not be joined from the batches' arrays."""
        known = {self.names[at]: self._joined(place) for at, place in self._untouched.items()}
        for at, stack in self._stacks.items():
            known[self.names[at]] = to_data(stack[: self._rows], self.names[at][1])
        return known

    def _unstack(self, at: int) -> None:
        self._parts[at] = [self._stacks.pop(at)[: self._rows].copy()]

    def _joined(self, place: int) -> ColumnData:
        parts = [(span.data[place], span.rows) for span in self._spans]
        files = FileFacts.joined([data.files and data.files.take(rows) for data, rows in parts])
        return ChunkData(concat([data.chunk(rows) for data, rows in parts]), files)
