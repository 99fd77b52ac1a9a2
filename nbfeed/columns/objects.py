"""Finding the type of a column of Python objects."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import Array, Chunk, starts_of
from nbfeed.columns.data import ColumnData, Fault, slices
from nbfeed.columns.dense import ChunkData, DenseData, NullData
from nbfeed.columns.nesting import cell_shape, flatten
from nbfeed.columns.object_data import ArraysData, OpaqueData, StringData
from nbfeed.columns.scalars import (
    NoCommonTypeError,
    dense_numbers,
    family,
    require_utf8,
    shared_family,
)
from nbfeed.columns.times import dense_times
from nbfeed.columns.types import ColumnType
from nbfeed.findings import SHOWN_ROWS

_NEVER_MISSING = {str, bytes, int, bool, list, tuple, np.ndarray}


def from_objects(array: Array) -> ColumnData:
    """Find the type of an object array of any rank."""
    try:
        return _from_cells(array) if array.ndim == 1 else _from_grid(array)
    except NoCommonTypeError as error:
        rows = np.flatnonzero(error.marked)
        first = tuple(rows[:SHOWN_ROWS].tolist())
        return OpaqueData(array, Fault(error.code, error.problem, error.help, len(rows), first))


def from_fixed_strings(array: Array) -> ColumnData:
    """NumPy's own `U`, `S` and unstructured `V` arrays."""
    if array.dtype.kind == "U":
        for rows in slices(len(array), max((1 << 22) // max(array[:1].nbytes, 1), 1)):
            points = np.ascontiguousarray(array[rows], array.dtype.newbyteorder("=")).view("u4")
            if ((points >> 11) == (0xD800 >> 11)).any():  # surrogates, which UTF-8 cannot hold
                return from_objects(array.astype(object))
    return StringData(array, "text" if array.dtype.kind == "U" else "bytes")


def _from_grid(array: Array) -> ColumnData:
    kinds = set(map(type, array.flat))
    if kinds in ({str}, {bytes}) and (kinds == {bytes} or all(map(str.isascii, array.flat))):
        return StringData(array, family(kinds.pop()))
    try:
        return _from_lists(object_array(iter(array), len(array)), np.ones(len(array), bool))
    except NoCommonTypeError as error:
        if error.code == "mixed-types":
            error.help = "pass the DataFrame itself, not its .values: each column keeps its type"
        raise


def _from_cells(cells: Array) -> ColumnData:
    kinds = set(map(type, cells))
    present, values = np.ones(len(cells), bool), cells
    if not kinds <= _NEVER_MISSING and (missing := pd.isna(cells)).any():
        present, values = ~missing, cells[~missing]
        kinds = set(map(type, values))
        if not kinds and (is_nan := _is_nan(cells)).any():
            return DenseData(np.full(len(cells), np.nan), ~is_nan)
    if not kinds:
        return NullData(len(cells))
    try:
        shared = shared_family(values, kinds)
        if shared == "text":
            require_utf8(values)
        if shared in ("text", "bytes"):
            return StringData(cells, shared, None if values is cells else ~present)
        if shared == "numbers":
            return _scattered(cells, present, *dense_numbers(values, kinds))
        if shared != "lists":
            return _scattered(cells, present, *dense_times(values))
    except NoCommonTypeError as error:
        marked = np.zeros(len(cells), bool)
        marked[present] = error.marked
        error.marked = marked
        raise
    return _from_lists(cells, present)


def _is_nan(cells: Array) -> Array:
    return np.array([isinstance(cell, float | np.floating) and cell != cell for cell in cells])


def _scattered(cells: Array, present: Array, dense: Array, like: ColumnType) -> ColumnData:
    if present.all():
        return DenseData(dense, like=like)
    spread, missing = np.zeros(len(cells), dense.dtype), ~present
    spread[present] = dense
    if dense.dtype.kind == "f":
        spread[missing] = np.nan
        missing[~present] = ~_is_nan(cells[~present])  # among floats, NaN is a value
    return DenseData(spread, missing, like)


def _from_lists(cells: Array, present: Array) -> ColumnData:
    held = cells[present]
    if all(isinstance(cell, np.ndarray) and not np.ma.isMaskedArray(cell) for cell in held):
        dtypes = {cell.dtype for cell in held if cell.size} or {cell.dtype for cell in held[:1]}
        is_plain = len(dtypes) == 1 and (dtype := dtypes.pop()).kind in "biufmM"
        if is_plain and dtype.itemsize <= 8:
            shape = cell_shape([cell.shape for cell in held], present)
            if shape:
                return ArraysData(cells, ColumnType(dtype.name, shape, not present.all()), present)

    leaves: list[Any] = []
    shapes, counts = [], np.zeros(len(cells), np.int64)
    for row, cell in zip(np.flatnonzero(present), held, strict=True):
        before = len(leaves)
        shapes.append(flatten(cell, leaves))
        counts[row] = len(leaves) - before
    shape, offsets = cell_shape(shapes, present), starts_of(counts)
    try:
        elements = _elements(object_array(leaves, len(leaves)))
    except NoCommonTypeError as error:
        error.marked = np.diff(starts_of(error.marked)[offsets]) > 0
        raise
    has_missing = not present.all()
    if not shape:  # zero-dimensional arrays and tensors
        return _from_cells(object_array(_spread(leaves, present), len(cells)))
    container = "lists" if all(isinstance(cell, list) for cell in held) else None
    column_type = replace(elements.type, shape=shape, has_missing=has_missing, container=container)
    kept = offsets if has_missing or column_type.ragged else None
    return ChunkData(
        Chunk(column_type, len(cells), elements.values, kept, present if has_missing else None)
    )


def _spread(values: list[Any], present: Array) -> list[Any]:
    remaining = iter(values)
    return [next(remaining) if here else None for here in present]


def _elements(leaves: Array) -> Chunk:
    if len(leaves) == 0:
        return Chunk(ColumnType("float32"), 0, np.zeros(0, np.float32))
    data = _from_cells(leaves)
    if data.type.dtype == "null":
        data = DenseData(np.full(len(leaves), np.nan))
    whole = data.chunk(slice(0, len(leaves)))
    if whole.present is not None and not whole.type.is_float:
        raise NoCommonTypeError(
            "unsupported-type",
            f"has missing values inside its cells, which a list of {whole.type.dtype} cannot hold",
            "fill them or take them out; only floats have a NaN to stand for them",
            ~whole.present,
        )
    return whole
