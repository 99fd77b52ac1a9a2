"""Cutting a sequence of tables into batches. Every batch that nbfeed iterates is made here."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nbfeed.columns.chunk import Array
from nbfeed.columns.data import slices
from nbfeed.columns.table import Table, concat_tables
from nbfeed.runtime.threads import closed

# Rows are converted several batches at a time, but few enough to stay in the processor's cache.
# Each column is gathered by itself, so a wider table can take more.
_MIN_SLICE_BYTES, _MAX_SLICE_BYTES = 1 << 19, 4 << 20
_SLICE_BYTES_PER_COLUMN = 1 << 17
_MAX_BATCHES_PER_SLICE = 256


class SourceBatch(NamedTuple):
    """A batch as one array per field, with the table rows that it was made from."""

    arrays: list[Array]
    slices: list[tuple[Table, slice]]

    @classmethod
    def of(cls, table: Table, rows: slice) -> "SourceBatch":
        return cls([data.batch(rows) for data in table.data], [(table, rows)])

    def table(self) -> Table:
        return table_of_slices(self.slices)


def table_of_slices(slices: Iterable[tuple[Table, slice]]) -> Table:
    """These rows of these tables, as one. Rows that follow each other are taken in one slice."""
    runs: list[tuple[Table, slice]] = []
    for table, rows in slices:
        if runs and runs[-1][0] is table and runs[-1][1].stop == rows.start:
            rows = slice(runs.pop()[1].start, rows.stop)
        runs.append((table, rows))
    return concat_tables([table.pick(rows) for table, rows in runs])


def batches_of(
    tables: Iterable[Table], size: int, *, consumes: bool = False
) -> Iterator[SourceBatch]:
    """Batches of `size` rows from tables with one schema. Only the last batch can be short.

    With `consumes`, the batches may share the tables' memory, so only their `arrays` can be used.
    """
    with closed(tables) as remaining:
        yield from _cut(remaining, size, consumes)


def _cut(tables: Iterable[Table], size: int, consumes: bool) -> Iterator[SourceBatch]:
    pending: list[SourceBatch] = []
    lacking = size
    for table in tables:
        start = 0
        if pending:
            start = min(lacking, table.rows)
            pending.append(SourceBatch.of(table, slice(0, start)))
            if lacking := lacking - start:
                continue
            yield _joined(pending)
            pending = []
        stop = table.rows - (table.rows - start) % size
        yield from _whole_batches(table, start, stop, size, consumes)
        if stop < table.rows:
            pending = [SourceBatch.of(table, slice(stop, table.rows))]
            lacking = size + stop - table.rows
    if pending:
        yield _joined(pending)


def _whole_batches(
    table: Table, start: int, stop: int, size: int, consumes: bool
) -> Iterator[SourceBatch]:
    columns = [(data, data.spare_array() if consumes else None) for data in table.data]
    copied_bytes = table.nbytes - sum(data.nbytes for data, spare in columns if spare is not None)
    max_bytes = min(len(table.data) * _SLICE_BYTES_PER_COLUMN, _MAX_SLICE_BYTES)
    step = max(max_bytes, _MIN_SLICE_BYTES) * table.rows // max(copied_bytes, 1) // size
    for rows in slices(stop - start, min(max(step, 1), _MAX_BATCHES_PER_SLICE) * size):
        first, count = start + rows.start, rows.stop - rows.start
        taken = slice(first, first + count)
        arrays = (data.batch(taken) if spare is None else spare[taken] for data, spare in columns)
        stacks = [array.reshape(count // size, size, *array.shape[1:]) for array in arrays]
        # Iterating over a stack makes its views faster than slicing would.
        for row, *parts in zip(range(first, first + count, size), *stacks, strict=False):
            yield SourceBatch(parts, [(table, slice(row, row + size))])


def _joined(parts: list[SourceBatch]) -> SourceBatch:
    if len(parts) == 1:
        return parts[0]
    columns = zip(*(part.arrays for part in parts), strict=True)
    slices = [table_slice for part in parts for table_slice in part.slices]
    return SourceBatch([np.concatenate(arrays) for arrays in columns], slices)
