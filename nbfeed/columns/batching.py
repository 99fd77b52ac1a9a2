"""Cutting a run of tables into batches. Every batch that nbfeed iterates is made here."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nbfeed.columns.chunk import Array
from nbfeed.columns.data import slices
from nbfeed.columns.table import Table, concat_tables
from nbfeed.runtime.threads import closed

# Rows are converted several batches at a time, but few enough to stay in the processor's cache.
# Each column is gathered by itself, so a wider table can take more.
_LEAST_STRETCH_BYTES, _MOST_STRETCH_BYTES = 1 << 19, 4 << 20
_STRETCH_BYTES_A_COLUMN = 1 << 17
_MOST_BATCHES = 256


class SourceBatch(NamedTuple):
    """One array a field, and the rows of the tables that they were made from."""

    arrays: list[Array]
    pieces: list[tuple[Table, slice]]

    @classmethod
    def of(cls, table: Table, rows: slice) -> "SourceBatch":
        return cls([data.batch(rows) for data in table.data], [(table, rows)])

    def table(self) -> Table:
        return concat_tables([table.pick(rows) for table, rows in self.pieces])


def batches_of(tables: Iterable[Table], size: int) -> Iterator[SourceBatch]:
    """The tables share one schema. Batches run across them, so only the last can be short."""
    with closed(tables) as remaining:
        yield from _cut(remaining, size)


def _cut(tables: Iterable[Table], size: int) -> Iterator[SourceBatch]:
    held: list[SourceBatch] = []
    wanted = size
    for table in tables:
        start = 0
        if held:
            start = min(wanted, table.rows)
            held.append(SourceBatch.of(table, slice(0, start)))
            if wanted := wanted - start:
                continue
            yield _joined(held)
            held = []
        stop = table.rows - (table.rows - start) % size
        yield from _whole_batches(table, start, stop, size)
        if stop < table.rows:
            held, wanted = (
                [SourceBatch.of(table, slice(stop, table.rows))],
                size + stop - table.rows,
            )
    if held:
        yield _joined(held)


def _whole_batches(table: Table, start: int, stop: int, size: int) -> Iterator[SourceBatch]:
    most = min(len(table.data) * _STRETCH_BYTES_A_COLUMN, _MOST_STRETCH_BYTES)
    step = max(most, _LEAST_STRETCH_BYTES) * table.rows // max(table.nbytes, 1) // size
    for stretch in slices(stop - start, min(max(step, 1), _MOST_BATCHES) * size):
        first, count = start + stretch.start, stretch.stop - stretch.start
        arrays = (data.batch(slice(first, first + count)) for data in table.data)
        stacks = [array.reshape(count // size, size, *array.shape[1:]) for array in arrays]
        # Going through a stack makes its views sooner than slices would.
        for at, *parts in zip(range(first, first + count, size), *stacks, strict=False):
            yield SourceBatch(parts, [(table, slice(at, at + size))])


def _joined(parts: list[SourceBatch]) -> SourceBatch:
    if len(parts) == 1:
        return parts[0]
    columns = zip(*(part.arrays for part in parts), strict=True)
    pieces = [piece for part in parts for piece in part.pieces]
    return SourceBatch([np.concatenate(arrays) for arrays in columns], pieces)
