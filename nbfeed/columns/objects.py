"""Columns of Python objects: text, loose numbers, and cells that are lists or arrays."""

from collections import Counter
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import Array, Chunk, Rows, starts_of, string_type
from nbfeed.columns.dense import ChunkSource, DenseSource, NullSource
from nbfeed.columns.scalars import (
    NoCommonTypeError,
    family,
    require_utf8,
    shared_family,
    to_dense,
)
from nbfeed.columns.source import Fault, Source, slices
from nbfeed.columns.types import ColumnType, Shape, common_shape
from nbfeed.findings import SHOWN_ROWS

_NEVER_MISSING = {str, bytes, int, bool, list, tuple, np.ndarray}
_DEEPEST = 32


class StringSource(Source):
    """Text or bytes in a NumPy array of any rank."""

    def __init__(self, array: Array, dtype: str, missing: Array | None = None) -> None:
        self._array, self._missing = array, missing
        self.type = ColumnType(dtype, array.shape[1:], gaps=missing is not None)
        self.length = len(array)
        sample = array[:: max(len(array) // 1000, 1)].flat[:1000]
        lengths = [len(cell) for cell in sample if isinstance(cell, str | bytes)]
        held = sum(lengths) * array.size // max(len(sample), 1) if array.dtype == object else 0
        self.nbytes = array.nbytes + held

    def batch(self, rows: Rows) -> Array:
        cells = self._array[rows].astype(object)
        if self._missing is not None:
            cells[self._missing[rows]] = None
        return cells

    def chunk(self, rows: Rows) -> Chunk:
        cells = self.batch(rows)
        present = None if self._missing is None else ~self._missing[rows]
        values = pa.array(cells.reshape(-1), string_type(self.type.dtype))
        return Chunk(self.type, len(cells), values, present=present)

    def _measure(self, rows: slice) -> Array:
        cells = self.batch(rows)
        if self._missing is not None:
            cells[self._missing[rows]] = ""
        lengths = np.fromiter(map(len, cells.flat), np.int64, cells.size) + 8
        return np.asarray(lengths.reshape(len(cells), self.type.width).sum(axis=1))


class ArraysSource(Source):
    """One NumPy array a cell. They are joined a few rows at a time, since they may be large."""

    def __init__(self, cells: Array, column_type: ColumnType, present: Array) -> None:
        self._cells, self._present, self.type = cells, present, column_type
        self._sizes = np.zeros(len(cells), np.int64)
        self._sizes[present] = [cell.size for cell in cells[present]]
        self.length = len(cells)
        self.nbytes = int(self._sizes.sum()) * column_type.numpy.itemsize

    def chunk(self, rows: Rows) -> Chunk:
        sizes, dtype = self._sizes[rows], self.type.numpy
        flat = [np.zeros(0, dtype), *(cell.reshape(-1) for cell in self._cells[rows][sizes > 0])]
        offsets = starts_of(sizes) if self.type.ragged or self.type.gaps else None
        present = self._present[rows] if self.type.gaps else None
        return Chunk(self.type, len(sizes), np.concatenate(flat, dtype=dtype), offsets, present)

    def _measure(self, rows: slice) -> Array:
        return self._sizes[rows] * self.type.numpy.itemsize


class OpaqueSource(Source):
    """Values with no common type. They can be shown and batched as they are, but not stored."""

    def __init__(self, array: Array, fault: Fault) -> None:
        self._array, self.fault = array, fault
        self.type = ColumnType("object", array.shape[1:])
        self.length, self.nbytes = len(array), array.nbytes

    def chunk(self, rows: Rows) -> Chunk:
        cells = self._array[rows]
        return Chunk(self.type, len(cells), cells.astype(object).reshape(-1))


def from_objects(array: Array) -> Source:
    """Find the type of an object array of any rank."""
    try:
        return _from_cells(array) if array.ndim == 1 else _from_grid(array)
    except NoCommonTypeError as error:
        rows = np.flatnonzero(error.marked)
        first = tuple(rows[:SHOWN_ROWS].tolist())
        return OpaqueSource(array, Fault(error.code, error.problem, error.help, len(rows), first))


def from_fixed_strings(array: Array) -> Source:
    """NumPy's own `U`, `S` and unstructured `V` arrays."""
    if array.dtype.kind == "U":
        for rows in slices(len(array), max((1 << 22) // max(array[:1].nbytes, 1), 1)):
            points = np.ascontiguousarray(array[rows], array.dtype.newbyteorder("=")).view("u4")
            if ((points >> 11) == (0xD800 >> 11)).any():  # surrogates, which UTF-8 cannot hold
                return from_objects(array.astype(object))
    return StringSource(array, "text" if array.dtype.kind == "U" else "bytes")


def _from_grid(array: Array) -> Source:
    kinds = set(map(type, array.flat))
    if kinds in ({str}, {bytes}) and (kinds == {bytes} or all(map(str.isascii, array.flat))):
        return StringSource(array, family(kinds.pop()))
    try:
        return _from_lists(object_array(iter(array), len(array)), np.ones(len(array), bool))
    except NoCommonTypeError as error:
        if error.code == "mixed-types":
            error.help = "pass the DataFrame itself, not its .values: each column keeps its type"
        raise


def _from_cells(cells: Array) -> Source:
    kinds = set(map(type, cells))
    present, values = np.ones(len(cells), bool), cells
    if not kinds <= _NEVER_MISSING and (missing := pd.isna(cells)).any():
        present, values = ~missing, cells[~missing]
        kinds = set(map(type, values))
        if not kinds and (is_nan := _is_nan(cells)).any():
            return DenseSource(np.full(len(cells), np.nan), ~is_nan)
    if not kinds:
        return NullSource(len(cells))
    try:
        shared = shared_family(values, kinds)
        if shared == "text":
            require_utf8(values)
        if shared in ("text", "bytes"):
            return StringSource(cells, shared, None if values is cells else ~present)
        if shared != "lists":
            return _scattered(cells, present, *to_dense(values, kinds, shared))
    except NoCommonTypeError as error:
        marked = np.zeros(len(cells), bool)
        marked[present] = error.marked
        error.marked = marked
        raise
    return _from_lists(cells, present)


def _is_nan(cells: Array) -> Array:
    return np.array([isinstance(cell, float | np.floating) and cell != cell for cell in cells])


def _scattered(cells: Array, present: Array, dense: Array, like: ColumnType) -> Source:
    if present.all():
        return DenseSource(dense, like=like)
    spread, missing = np.zeros(len(cells), dense.dtype), ~present
    spread[present] = dense
    if dense.dtype.kind == "f":
        spread[missing] = np.nan
        missing[~present] = ~_is_nan(cells[~present])  # among floats, NaN is a value
    return DenseSource(spread, missing, like)


def _from_lists(cells: Array, present: Array) -> Source:
    held = cells[present]
    if all(isinstance(cell, np.ndarray) and not np.ma.isMaskedArray(cell) for cell in held):
        dtypes = {cell.dtype for cell in held if cell.size} or {cell.dtype for cell in held[:1]}
        is_plain = len(dtypes) == 1 and (dtype := dtypes.pop()).kind in "biufmM"
        if is_plain and dtype.itemsize <= 8:
            shape = _cell_shape([cell.shape for cell in held], present)
            if shape:
                return ArraysSource(
                    cells, ColumnType(dtype.name, shape, not present.all()), present
                )

    leaves: list[Any] = []
    shapes, counts = [], np.zeros(len(cells), np.int64)
    for row, cell in zip(np.flatnonzero(present), held, strict=True):
        before = len(leaves)
        shapes.append(flatten(cell, leaves))
        counts[row] = len(leaves) - before
    shape, offsets = _cell_shape(shapes, present), starts_of(counts)
    try:
        elements = _elements(object_array(leaves, len(leaves)))
    except NoCommonTypeError as error:
        error.marked = np.diff(starts_of(error.marked)[offsets]) > 0
        raise
    gaps = not present.all()
    if not shape:  # zero-dimensional arrays and tensors
        return _from_cells(object_array(_spread(leaves, present), len(cells)))
    container = "lists" if all(isinstance(cell, list) for cell in held) else None
    column_type = replace(elements.type, shape=shape, gaps=gaps, container=container)
    kept = offsets if gaps or column_type.ragged else None
    return ChunkSource(
        Chunk(column_type, len(cells), elements.values, kept, present if gaps else None)
    )


def _spread(values: list[Any], present: Array) -> list[Any]:
    remaining = iter(values)
    return [next(remaining) if here else None for here in present]


def _elements(leaves: Array) -> Chunk:
    if len(leaves) == 0:
        return Chunk(ColumnType("float32"), 0, np.zeros(0, np.float32))
    source = _from_cells(leaves)
    if source.type.dtype == "null":
        source = DenseSource(np.full(len(leaves), np.nan))
    whole = source.chunk(slice(0, len(leaves)))
    if whole.present is not None and not whole.type.is_float:
        raise NoCommonTypeError(
            "unsupported-type",
            f"has missing values inside its cells, which a list of {whole.type.dtype} cannot hold",
            "fill the gaps or take them out; only floats have a NaN to stand for them",
            ~whole.present,
        )
    return whole


def flatten(cell: Any, leaves: list[Any], depth: int = 0) -> Shape | None:
    """Append the cell's elements to `leaves`. Its shape is None unless it is a regular array."""
    if family(type(cell)) != "lists":
        leaves.append(cell)
        return ()
    if depth > _DEEPEST:
        return None
    if not isinstance(cell, list | tuple | range):
        array = np.asarray(cell)
        if np.ma.is_masked(cell):
            return flatten(cell.tolist(), leaves, depth + 1)
        if array.dtype == object:
            return flatten(array.tolist(), leaves, depth + 1)
        leaves.extend(array.flat)
        return array.shape
    if not any(family(kind) == "lists" for kind in set(map(type, cell))):
        leaves.extend(cell)
        return (len(cell),)
    inner = flatten(cell[0], leaves, depth + 1)
    if inner is None or any(flatten(part, leaves, depth + 1) != inner for part in cell[1:]):
        return None
    return (len(cell), *inner)


def _cell_shape(shapes: list[Any], present: Array) -> Shape:
    """The shape that covers all cells. A bare `[]` stands for no steps of any shape."""
    counts = Counter(shapes)
    telling = [shape for shape, _ in counts.most_common() if shape not in (None, (0,))]
    usual: Shape = telling[0] if telling else (0,)
    empty = (0, *usual[1:])
    merged = {
        shape: None if shape is None else common_shape(usual, empty if shape == (0,) else shape)
        for shape in counts
    }
    if None not in merged.values():
        return reduce(lambda a, b: a if b == usual or b is None else b, merged.values(), usual)
    marked = np.zeros(len(present), bool)
    marked[present] = [merged[shape] is None for shape in shapes]
    odd = next(shape for shape in shapes if merged[shape] is None)
    raise NoCommonTypeError(
        "shape-mismatch",
        "has cells whose inner lists differ in length"
        if odd is None
        else f"has cells of shape {odd} among cells of shape {usual}",
        "resize or pad the cells to one shape; only their first axis may vary",
        marked,
    )
