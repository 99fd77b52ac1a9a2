"""What is measured of a column's cells.

| Measure | Of |
|---|---|
| `values`, `categories` | single values, and cells' elements; a complex one by its magnitude |
| `length`, `second axis`, `mean` | lists and arrays; a mean needs one shape |
| a column's position | a feature matrix |
| `size` | bytes |
| `format`, `width`, `height`, `channels` | encoded images |
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.checks.tally import Hits
from nbfeed.columns import Array, Chunk, ColumnData
from nbfeed.columns.chunk import starts_of, string_parts
from nbfeed.columns.data import portions
from nbfeed.columns.files import FileData
from nbfeed.columns.row_measures import has_a_mean
from nbfeed.findings import SHOWN_ROWS
from nbfeed.imaging.cells import may_be_images
from nbfeed.imaging.headers import Header, file_header, header_of
from nbfeed.schema.types import ColumnType

Name = str | int

OF_IMAGES = ("format", "width", "height", "channels")
OF_CATEGORIES = ("categories", "format")
OF_CELLS = ("length", "second axis", "mean")
NAMES = ("values", "categories", *OF_CELLS, *OF_IMAGES, "size")

# Part of the file format: a profile that does not list one of these had none of it.
SENTINELS = (0, -1, -9, *(sign * (10**digits - 1) for digits in range(2, 8) for sign in (-1, 1)))

_BYTES_AT_ONCE = 4 << 20
_MATRIX_BYTES_AT_ONCE = 32 << 20  # each of its columns costs time in each portion


@dataclass(frozen=True)
class Measured:
    """One measure of some rows, from `first_row` on.

    Row `i` has `values[edges[i]:edges[i + 1]]` or, with no edges, just `values[i]`.
    """

    values: Any
    edges: Array | None
    first_row: int

    def hits(self, marked: Array) -> Hits:
        """The rows that hold any of the marked values."""
        if not marked.any():
            return Hits()
        if self.edges is None:
            rows = np.flatnonzero(marked)
        else:
            rows = np.flatnonzero(np.diff(self.edges))
            rows = rows[np.logical_or.reduceat(marked, self.edges[rows])]
        return Hits(len(rows), (rows[:SHOWN_ROWS] + self.first_row).tolist())

    def only(self, kept: Array) -> "Measured":
        edges = starts_of(kept) if self.edges is None else starts_of(kept)[self.edges]
        is_numpy = isinstance(self.values, np.ndarray)
        values = self.values[kept] if is_numpy else self.values.filter(kept)
        return Measured(values, edges, self.first_row)


def type_of(name: Name, held: ColumnType) -> ColumnType:
    """The type of a measure's own values, in a column of this type."""
    if isinstance(name, int) or name in ("values", "categories"):
        return ColumnType("float64") if held.numpy.kind == "c" else held
    return ColumnType({"mean": "float64", "format": "text"}.get(name, "int64"))


def has_a_second_axis(held: ColumnType) -> bool:
    return len(held.shape) > 1 and not held.is_nested


def measures(
    data: ColumnData, first_row: int, is_matrix: bool
) -> Iterator[tuple[Name | None, Measured]]:
    """Each measure, a few rows at a time. The one named None marks the rows that are missing."""
    if isinstance(data, FileData):
        yield from _of_files(data, first_row)
        return
    budget = _MATRIX_BYTES_AT_ONCE if is_matrix else _BYTES_AT_ONCE
    for rows in portions([data], slice(0, data.length), budget):
        assert isinstance(rows, slice)
        yield from _of_chunk(data.chunk(rows), first_row + rows.start, is_matrix)


def _of_chunk(
    chunk: Chunk, first_row: int, is_matrix: bool
) -> Iterator[tuple[Name | None, Measured]]:
    held, missing = chunk.type, chunk.missing
    if held.is_float and not held.shape:
        missing = missing | np.isnan(chunk.values)
    yield None, Measured(missing, None, first_row)
    if missing.all():
        return
    edges = starts_of(~missing) if missing.any() else None
    if not held.shape:
        values = chunk.values if edges is None else replace(chunk, present=~missing).real_values()
        elements = Measured(values, edges, first_row)
    else:
        yield "length", Measured(chunk.lengths()[~missing], edges, first_row)
        if has_a_second_axis(held):
            yield "second axis", Measured(chunk.cell_shapes()[~missing, 1], edges, first_row)
        sizes = np.diff(chunk.bounds()) * ~missing
        elements = Measured(chunk.real_values(), starts_of(sizes), first_row)
    if not len(elements.values):
        return
    if held.numpy.kind == "c":
        yield "values", replace(elements, values=np.abs(elements.values, dtype=np.float64))
    elif not held.is_string:
        yield "values", elements
    else:
        yield "categories", replace(elements, values=elements.values.view(pa.large_binary()))
    if held.dtype == "bytes":
        yield from _of_bytes(elements, held)
    if has_a_mean(held):
        grid = elements.values.reshape(-1, held.width)
        with np.errstate(all="ignore"):
            means = grid.mean(1, np.float64)
        yield "mean", Measured(means, edges, first_row)
        if is_matrix:
            for place, values in enumerate(np.ascontiguousarray(grid.T)):
                yield place, Measured(values, edges, first_row)


def _of_bytes(elements: Measured, held: ColumnType) -> Iterator[tuple[Name, Measured]]:
    cells = elements.values
    yield "size", replace(elements, values=np.diff(string_parts(cells)[0]))
    likely = np.flatnonzero(may_be_images(Chunk(held, len(cells), cells))).tolist()
    yield from _of_images(elements, {at: header_of(cells[at].as_py()) for at in likely})


def _of_files(data: FileData, first_row: int) -> Iterator[tuple[Name | None, Measured]]:
    """Only the start of each file is read."""
    yield None, Measured(~data.present, None, first_row)
    sizes = Measured(data.sizes, None, first_row).only(data.present)
    yield "size", sizes
    yield from _of_images(sizes, dict(enumerate(map(file_header, data.files.paths[data.present]))))


def _of_images(
    cells: Measured, headers: dict[int, Header | None]
) -> Iterator[tuple[Name, Measured]]:
    found = {at: header for at, header in headers.items() if header is not None}
    if not found:
        return
    is_image = np.zeros(len(cells.values), bool)
    is_image[list(found)] = True
    images = replace(cells, values=is_image).only(is_image)
    formats = [header.format.upper().encode() for header in found.values()]
    yield "format", replace(images, values=pa.array(formats, pa.large_binary()))
    for name in OF_IMAGES[1:]:
        yield name, replace(images, values=np.array([getattr(h, name) for h in found.values()]))
