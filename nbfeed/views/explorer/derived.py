"""Extra columns to sort and filter images by: class, file, width, height, format and boxes."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.columns import Array, Chunk, Column, ColumnData, Rows, Table
from nbfeed.columns.data import portions, positions
from nbfeed.columns.to_frames import scalar_cells
from nbfeed.kinds.images.boxes import boxes_of
from nbfeed.kinds.images.cells import companions_in
from nbfeed.kinds.images.headers import Header, file_headers, header_of
from nbfeed.kinds.images.keys import Companions
from nbfeed.schema.fields import Field
from nbfeed.schema.keys import unused_key
from nbfeed.schema.types import ColumnType
from nbfeed.sources.source import RowSource
from nbfeed.views.grid import GridColumn, by_handle
from nbfeed.views.subjects.subject import Subject

_HEADER_BYTES = 8192
_NUMBER, _TEXT = ColumnType("int64", has_missing=True), ColumnType("text", has_missing=True)


class DerivedData(ColumnData):
    """A column computed on demand. `row_bytes` is what a row costs to read, which bounds chunks."""

    def __init__(
        self, column_type: ColumnType, length: int, row_bytes: int, cells: Callable[[Array], Any]
    ) -> None:
        self.type, self.length, self._cells = column_type, length, cells
        self.row_bytes, self.nbytes = row_bytes, row_bytes * length

    def chunk(self, rows: Rows) -> Chunk:
        is_text = self.type.is_string
        cells = pa.array(self._cells(positions(rows)), pa.large_string() if is_text else pa.int64())
        values = cells if is_text else cells.fill_null(0).to_numpy()
        return Chunk(self.type, len(cells), values, present=cells.is_valid().to_numpy(False))


@dataclass(frozen=True)
class Derivation:
    """The columns to derive from the column `image`. It is chosen once, so all tables agree."""

    image: str
    companions: Companions

    @classmethod
    def of(cls, table: Table, image: str) -> "Derivation":
        """The derivation for the column `image` of `table`."""
        return cls(image, companions_in(table, image))

    def added_to(self, table: Table) -> Table:
        """The `table` with the derived columns appended."""
        columns = list((table := table.storable()).columns)
        for name, data in self._columns(table):
            key = unused_key(name, {column.key for column in columns})
            columns.append(Column(Field(key, data.type), data))
        return replace(Table.of(columns, table.schema.forms), positions=table.positions)

    def in_grid(
        self, derived: list[GridColumn], source: RowSource, subject: Subject
    ) -> list[GridColumn]:
        """The derived columns for the subject's grid, which may have rows that the source lacks."""
        all_numbers = subject.numbers(np.arange(source.rows))
        take = lru_cache(1)(lambda rows: by_handle(self.added_to(source.take(np.array(rows, int)))))

        def read(handle: str, numbers: Array) -> Array:
            rows = np.searchsorted(all_numbers, numbers).clip(0, len(all_numbers) - 1)
            cells, is_in_source = np.full(len(numbers), None, object), all_numbers[rows] == numbers
            data = take(tuple(rows[is_in_source].tolist()))[handle].data
            cells[is_in_source] = scalar_cells(data.chunk(slice(0, data.length))).to_pylist()
            return cells

        return [
            replace(column, length=subject.rows, read=partial(read, column.handle), is_derived=True)
            for column in derived
        ]

    def _columns(self, table: Table) -> Iterator[tuple[str, DerivedData]]:
        image = next(column.data for column in table.columns if column.key == self.image)
        files, bytes_per_image = image.files, max(image.nbytes // max(image.length, 1), 8)
        derived = partial(DerivedData, length=table.rows)
        for column in table.columns:
            if column.field.class_names and not column.type.shape:
                yield "class", derived(_TEXT, row_bytes=8, cells=partial(_class_names, column))
        if files is not None and not self.companions.names:
            paths = files.paths
            yield "file", derived(_TEXT, row_bytes=64, cells=lambda rows: _short_paths(paths[rows]))
        if image.type.dtype == "bytes" and not image.type.shape:
            header_field = partial(_header_fields, lru_cache(1)(partial(_headers, image)))
            row_bytes = bytes_per_image if files is None else _HEADER_BYTES
            for name, column_type in (("width", _NUMBER), ("height", _NUMBER), ("format", _TEXT)):
                cells = partial(header_field, name)
                yield name, derived(column_type, row_bytes=row_bytes, cells=cells)
        if self._box_counts(table, np.zeros(0, np.int64)) is not None:
            row_bytes = 64 if files is None else _HEADER_BYTES
            counts = partial(self._box_counts, table)
            yield "boxes", derived(_NUMBER, row_bytes=row_bytes, cells=counts)

    def _box_counts(self, table: Table, rows: Array) -> Array | None:
        boxes = boxes_of(table, self.image, rows, self.companions)
        return None if boxes is None else np.diff(boxes.offsets)


def _class_names(label: Column, rows: Array) -> list[str | None]:
    return [(label.field.class_names or {}).get(cell) for cell in label.data.batch(rows).tolist()]


def _short_paths(paths: Array) -> list[str | None]:
    """Each file's name and folder, which is often its class, as valid text for Arrow."""
    ends = (path and os.sep.join(path.split(os.sep)[-2:]) for path in paths)
    return [end and end.encode(errors="replace").decode() for end in ends]


def _header_fields(
    headers: Callable[[bytes], list[Header | None]], name: str, rows: Array
) -> list[Any]:
    return [header and getattr(header, name) for header in headers(rows.astype(np.int64).tobytes())]


def _headers(image: ColumnData, packed_rows: bytes) -> list[Header | None]:
    rows = np.frombuffer(packed_rows, np.int64)
    if image.files is not None:
        return file_headers(image.files.paths[rows])
    cells = (cell for part in portions([image], rows) for cell in image.batch(part))
    return [header_of(cell or b"") for cell in cells]
