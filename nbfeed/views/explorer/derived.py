"""Extra columns to sort and filter pictures by: their class, and those that their kind derives."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa

from nbfeed.columns import Array, Chunk, Column, ColumnData, Rows, Table
from nbfeed.columns.data import positions, sized_slices
from nbfeed.columns.to_frames import scalar_cells
from nbfeed.kinds.kind import CellKind, DerivedColumn
from nbfeed.schema.fields import Field
from nbfeed.schema.keys import unused_key
from nbfeed.schema.types import ColumnType
from nbfeed.sources.source import RowSource
from nbfeed.views.grid import GridColumn, by_handle
from nbfeed.views.model import ShownRows


class _DerivedData(ColumnData):
    """A column that is computed on demand."""

    def __init__(self, column: DerivedColumn, length: int) -> None:
        self.type, self._cells = ColumnType(column.dtype, has_missing=True), column.cells
        self.length, self.row_bytes = length, column.row_bytes
        self.nbytes = column.row_bytes * length

    def chunk(self, rows: Rows) -> Chunk:
        is_text = self.type.is_string
        cells = pa.array(self._cells(positions(rows)), pa.large_string() if is_text else pa.int64())
        values = cells if is_text else cells.fill_null(0).to_numpy()
        return Chunk(self.type, len(cells), values, present=cells.is_valid().to_numpy(False))


class Derivation:
    """Derives columns from the first of `pictures`. The table `first` chooses which."""

    def __init__(self, first: Table, pictures: Mapping[str, CellKind]) -> None:
        self._first = first
        self._key, self._kind = next(iter(pictures.items()))

    def added_to(self, table: Table) -> Table:
        """The `table` with the derived columns appended."""
        columns = list((table := table.storable()).columns)
        for derived in self._columns(table):
            key = unused_key(derived.name, {column.key for column in columns})
            data = _DerivedData(derived, table.rows)
            columns.append(Column(Field(key, data.type), data))
        return table.with_columns(columns)

    def in_grid(
        self, derived: list[GridColumn], source: RowSource, shown: ShownRows
    ) -> list[GridColumn]:
        """The derived columns for the grid, which may have rows that the source lacks."""
        all_numbers = shown.numbers(np.arange(source.rows))
        take = lru_cache(1)(lambda rows: by_handle(self.added_to(source.take(np.array(rows, int)))))

        def read(handle: str, numbers: Array) -> Array:
            rows = np.searchsorted(all_numbers, numbers).clip(0, len(all_numbers) - 1)
            cells, is_in_source = np.full(len(numbers), None, object), all_numbers[rows] == numbers
            data = take(tuple(rows[is_in_source].tolist()))[handle].data
            cells[is_in_source] = scalar_cells(data.chunk(slice(0, data.length))).to_pylist()
            return cells

        return [
            replace(column, length=shown.count, read=partial(read, column.handle), is_derived=True)
            for column in derived
        ]

    def _columns(self, table: Table) -> Iterator[DerivedColumn]:
        for column in table.columns:
            if column.field.label_names and not column.type.shape:
                yield DerivedColumn("class", "text", 8, partial(_class_names, column))
        yield from self._kind.derived_columns(table, self._key, self._first)
        pictures = next(column.data for column in table.columns if column.key == self._key)
        if pictures.fault is None and len(shape := pictures.type.shape) > 1 and None in shape:
            row_bytes = max(pictures.nbytes // max(pictures.length, 1), 8)
            yield DerivedColumn("shape", "text", row_bytes, partial(_shapes, pictures))


def _shapes(arrays: ColumnData, rows: Array) -> list[str | None]:
    cells = (cell for part in sized_slices([arrays], rows) for cell in arrays.batch(part))
    # A sequence whose steps differ in length is a list, and has no shape.
    return [str(cell.shape) if isinstance(cell, np.ndarray) else None for cell in cells]


def _class_names(label: Column, rows: Array) -> list[str | None]:
    return [(label.field.class_names or {}).get(cell) for cell in label.data.batch(rows).tolist()]
