"""The measures that a profile takes of a column's cells.

| Measure | Of |
|---|---|
| `values`, `categories` | single values, and cells' elements; a complex one by its magnitude |
| `length`, `second axis`, `mean` | lists and arrays; a mean needs one shape |
| a column's position | a feature matrix |
| `size` | bytes |
| those of a cell kind, such as an image's `width` | bytes of that kind |
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.accumulators.rows import MatchingRows
from nbfeed.columns import Array, Chunk, ColumnData
from nbfeed.columns.chunk import starts_of, string_parts
from nbfeed.columns.data import sized_slices, slices
from nbfeed.columns.files import FileData
from nbfeed.columns.row_measures import has_a_mean
from nbfeed.findings import SHOWN_ROWS
from nbfeed.kinds import KINDS
from nbfeed.kinds.kind import CellKind, Measure
from nbfeed.runtime.threads import in_order
from nbfeed.schema.types import ColumnType

Name = str | int  # a measure's name, or the index of a matrix column

KIND_MEASURES: dict[Name, Measure] = {m.name: m for kind in KINDS for m in kind.measures}
KIND_NOUNS: dict[Name, str] = {m.name: kind.noun for kind in KINDS for m in kind.measures}
CATEGORY_MEASURES = ("categories", *(m.name for m in KIND_MEASURES.values() if m.is_category))
CELL_MEASURES = ("length", "second axis", "mean")
NAMES = ("values", "categories", *CELL_MEASURES, *map(str, KIND_MEASURES), "size")
UNITS = {"size": "bytes", **{m.name: m.unit for m in KIND_MEASURES.values() if m.unit}}

# Part of the file format: a profile that does not list one of these had none of it.
SENTINELS = (0, -1, -9, *(sign * (10**digits - 1) for digits in range(2, 8) for sign in (-1, 1)))

MATRIX = "matrix"

_CHUNK_BYTES = 4 << 20
_MATRIX_CHUNK_BYTES = 32 << 20  # larger, since each matrix column costs time per chunk
MEMORY_CHUNK_BYTES = 128 << 20


@dataclass(frozen=True)
class MeasuredChunk:
    """The values of one measure for consecutive rows, starting at `first_row`.

    Row `i` has `values[edges[i]:edges[i + 1]]` or, with no edges, just `values[i]`.
    """

    values: Any
    edges: Array | None
    first_row: int

    def matching_rows(self, mask: Array) -> MatchingRows:
        """The rows that hold any value for which `mask` is true."""
        if not mask.any():
            return MatchingRows()
        if self.edges is None:
            rows = np.flatnonzero(mask)
        else:
            rows = np.flatnonzero(np.diff(self.edges))
            rows = rows[np.logical_or.reduceat(mask, self.edges[rows])]
        return MatchingRows(len(rows), (rows[:SHOWN_ROWS] + self.first_row).tolist())

    def filter(self, mask: Array) -> "MeasuredChunk":
        """The same rows, with only the values for which `mask` is true."""
        edges = starts_of(mask) if self.edges is None else starts_of(mask)[self.edges]
        is_numpy = isinstance(self.values, np.ndarray)
        values = self.values[mask] if is_numpy else self.values.filter(mask)
        return MeasuredChunk(values, edges, self.first_row)


def type_of(name: Name, column_type: ColumnType) -> ColumnType:
    """The type of the values of the measure `name`, for a column of `column_type`."""
    if isinstance(name, int) or name in ("values", "categories"):
        return ColumnType("float64") if column_type.numpy.kind == "c" else column_type
    if name in CATEGORY_MEASURES:
        return ColumnType("text")
    return ColumnType("float64" if name == "mean" else "int64")


def has_a_second_axis(column_type: ColumnType) -> bool:
    """Whether cells of `column_type` are arrays with at least two axes."""
    return len(column_type.shape) > 1 and not column_type.is_nested


def measures(
    data: ColumnData, first_row: int, is_matrix: bool, is_in_memory: bool = False
) -> Iterator[tuple[Name | None, MeasuredChunk]]:
    """Yield each measure of `data`, a chunk at a time, with rows counted from `first_row`.

    The name None goes with a mask of the missing rows. With `is_matrix`, the name `MATRIX` goes
    with all the cells as a grid, each column of which is a measure. Chunks of a matrix that
    `is_in_memory` are larger.
    """
    if isinstance(data, FileData):
        yield from _measure_files(data, first_row)
        return
    budget = _MATRIX_CHUNK_BYTES if is_matrix else _CHUNK_BYTES
    budget = MEMORY_CHUNK_BYTES if is_in_memory else budget
    for rows in sized_slices([data], slice(0, data.length), budget):
        assert isinstance(rows, slice)
        yield from _measure_chunk(data.chunk(rows), first_row + rows.start, is_matrix)


def _measure_chunk(
    chunk: Chunk, first_row: int, is_matrix: bool
) -> Iterator[tuple[Name | None, MeasuredChunk]]:
    column_type, missing = chunk.type, chunk.missing
    if column_type.is_float and not column_type.shape:
        missing = missing | np.isnan(chunk.values)
    yield None, MeasuredChunk(missing, None, first_row)
    if missing.all():
        return
    edges = starts_of(~missing) if missing.any() else None
    if not column_type.shape:
        values = chunk.values if edges is None else replace(chunk, present=~missing).real_values()
        elements = MeasuredChunk(values, edges, first_row)
    else:
        yield "length", MeasuredChunk(chunk.lengths()[~missing], edges, first_row)
        if has_a_second_axis(column_type):
            yield "second axis", MeasuredChunk(chunk.cell_shapes()[~missing, 1], edges, first_row)
        sizes = np.diff(chunk.bounds()) * ~missing
        elements = MeasuredChunk(chunk.real_values(), starts_of(sizes), first_row)
    if not len(elements.values):
        return
    if column_type.numpy.kind == "c":
        yield "values", replace(elements, values=np.abs(elements.values, dtype=np.float64))
    elif not column_type.is_string:
        yield "values", elements
    else:
        yield "categories", replace(elements, values=elements.values.view(pa.large_binary()))
    if column_type.dtype == "bytes":
        yield "size", replace(elements, values=np.diff(string_parts(elements.values)[0]))
        for kind in KINDS:
            yield from _kind_measures(kind, elements, kind.measure(elements.values))
    if has_a_mean(column_type):
        grid = elements.values.reshape(-1, column_type.width)
        yield "mean", MeasuredChunk(_row_means(grid), edges, first_row)
        if is_matrix:
            yield MATRIX, MeasuredChunk(grid, edges, first_row)


def _row_means(grid: Array) -> Array:
    def means(rows: slice) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(grid[rows].mean(1, np.float64))

    parts = slices(len(grid), max(_CHUNK_BYTES // grid[0].nbytes, 1))
    return np.concatenate(list(in_order(means, parts)))


def _measure_files(data: FileData, first_row: int) -> Iterator[tuple[Name | None, MeasuredChunk]]:
    """Measure the files' sizes and kinds, reading only the start of each."""
    yield None, MeasuredChunk(~data.present, None, first_row)
    sizes = MeasuredChunk(data.sizes, None, first_row).filter(data.present)
    yield "size", sizes
    for kind in KINDS:
        yield from _kind_measures(kind, sizes, kind.measure_files(data.files.paths[data.present]))


def _kind_measures(
    kind: CellKind, cells: MeasuredChunk, by_index: Mapping[int, Sequence[Any]]
) -> Iterator[tuple[Name, MeasuredChunk]]:
    """The measures that `kind` took of some of the `cells`, each as a chunk."""
    if not by_index:
        return
    is_measured = np.zeros(len(cells.values), bool)
    is_measured[list(by_index)] = True
    measured = replace(cells, values=is_measured).filter(is_measured)
    for measure, values in zip(kind.measures, zip(*by_index.values(), strict=True), strict=True):
        array = pa.array(values, pa.large_binary()) if measure.is_category else np.array(values)
        yield measure.name, replace(measured, values=array)
