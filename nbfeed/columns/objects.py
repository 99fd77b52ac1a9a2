"""Finding the type of a column of Python objects."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import Array, Chunk, Rows, starts_of
from nbfeed.columns.data import ColumnData, Fault, slices
from nbfeed.columns.dense import ChunkData, DenseData, NullData
from nbfeed.columns.images import ImageData
from nbfeed.columns.libraries import is_pillow_image
from nbfeed.columns.nesting import MAX_DEPTH, cell_shape, flatten, full_shapes
from nbfeed.columns.object_data import ArraysData, OpaqueData, StringData
from nbfeed.columns.scalars import (
    NoCommonTypeError,
    dense_complex,
    dense_numbers,
    family,
    require_utf8,
    shared_family,
)
from nbfeed.columns.times import dense_clock_times, dense_times
from nbfeed.findings import SHOWN_ROWS
from nbfeed.schema.encodings import is_number
from nbfeed.schema.keys import key_of
from nbfeed.schema.types import ColumnType

_NEVER_MISSING = {str, bytes, int, bool, list, tuple, np.ndarray}
_MAX_FIELDS = 1000  # dicts with more keys than this are lookup tables, not records


def from_objects(array: Array, any_axis_may_vary: bool = False) -> ColumnData:
    """Find the type of an object array of any rank. For `any_axis_may_vary`, see `as_arrays`."""
    try:
        return _from_cells(array, any_axis_may_vary) if array.ndim == 1 else _from_grid(array)
    except NoCommonTypeError as error:
        rows = np.flatnonzero(error.mask)
        first = tuple(rows[:SHOWN_ROWS].tolist())
        fault = Fault(error.code, error.problem, error.help, len(rows), first, rows)
    if array.ndim == 1:
        cells = array[~_is_missing(array)]
        if all(isinstance(cell, Mapping) for cell in cells):
            return DictData(array, fault)
        if all(map(is_pillow_image, cells)):
            return ImageData(array, fault, partial(from_objects, any_axis_may_vary=True))
        if all(map(_is_list_of_dicts, cells)):
            return DictListData(array, fault)
    return UntypedData(array, fault)


class UntypedData(OpaqueData):
    """Objects with no common type. `dtype` is the original dtype of their numbers, if known."""

    dtype: str | None = None

    def subset(self, rows: Rows) -> ColumnData:
        return self._in_original_dtype(from_objects(self._array[rows]))

    def as_arrays(self) -> ColumnData:
        return self._arrays

    def as_steps(self) -> ColumnData:
        return self._steps

    @cached_property
    def _arrays(self) -> ColumnData:
        return self._in_original_dtype(from_objects(self._array, any_axis_may_vary=True))

    @cached_property
    def _steps(self) -> ColumnData:
        if self._arrays.fault is None:
            return self._arrays
        cells = object_array(iter(self._array), self.length)
        present = ~_is_missing(cells)
        if any(family(type(c)) != "lists" or getattr(c, "ndim", 1) == 0 for c in cells[present]):
            return self
        counts = np.zeros(self.length, np.int64)
        counts[present] = [len(cell) for cell in cells[present]]
        listed = (step for cell in cells[present] for step in cell)
        steps = from_objects(object_array(listed, int(counts.sum())))
        if (fault := _fault_of_steps(steps, counts)) is not None:
            return OpaqueData(self._array, fault)
        if not steps.type.shape:
            return self
        flat, mask = steps.chunk(slice(0, steps.length)), None if present.all() else present
        column_type = ColumnType(
            steps.type.dtype,
            (None, None, *steps.type.shape[1:]),
            has_missing=mask is not None,
            zone=flat.type.zone,
            is_nested=True,
            dtype_is_placeholder=flat.type.dtype_is_placeholder,
        )
        chunk = Chunk(column_type, self.length, flat.values, flat.bounds(), mask, starts_of(counts))
        return self._in_original_dtype(ChunkData(chunk))

    def _in_original_dtype(self, data: ColumnData) -> ColumnData:
        if isinstance(data, UntypedData):
            data.dtype = self.dtype
        if self.dtype is None or not isinstance(data, ChunkData):
            return data
        chunk = data.chunk(slice(0, data.length))
        column_type = replace(data.type, dtype=self.dtype, dtype_is_placeholder=False)
        return ChunkData(replace(chunk, type=column_type, values=chunk.values.astype(self.dtype)))


def _fault_of_steps(steps: ColumnData, counts: Array) -> Fault | None:
    """The fault of the steps, if any, with its rows. `counts` gives the steps per row."""
    if (fault := steps.fault) is not None:
        code, problem, advice, indices = fault.code, fault.problem, fault.help, fault.all_rows
        if code == "shape-mismatch":
            problem, advice = "has steps that differ beyond their first axis", "pad the steps"
    elif steps.type.has_missing and steps.type.shape:
        code, problem, advice = "unsupported-type", "has missing steps", "make them empty lists"
        indices = np.flatnonzero(steps.chunk(slice(0, steps.length)).missing)
    else:
        return None
    rows = np.unique(np.repeat(np.arange(len(counts)), counts)[indices])
    return Fault(code, problem, advice, len(rows), tuple(rows[:SHOWN_ROWS].tolist()), rows)


class DictData(UntypedData):
    """Cells that are dicts. Each of their keys is stored as a column."""

    def batch(self, rows: Rows) -> Array:
        cells = self._array[rows]
        return object_array(map(_copied, cells), len(cells))

    @cached_property
    def storable(self) -> list[tuple[str, ColumnData]]:
        cells = [cell if isinstance(cell, Mapping) else {} for cell in self._array]
        labels = dict.fromkeys(label for cell in cells for label in cell)
        if not 0 < len(labels) <= _MAX_FIELDS or _is_too_deep(cells):
            return [("", self)]
        fields = (
            (key_of(label), object_array((cell.get(label) for cell in cells), len(cells)))
            for label in labels
        )
        return [
            (f"/{key}{suffix}", part)
            for key, values in fields
            for suffix, part in from_objects(values).storable
        ]


class DictListData(DictData):
    """Cells that are lists of dicts, such as chats. Each key is stored as a column of lists."""

    @cached_property
    def storable(self) -> list[tuple[str, ColumnData]]:
        cells = [list(cell) if _is_list_of_dicts(cell) else None for cell in self._array]
        entries = [entry for cell in cells for entry in cell or ()]
        labels = dict.fromkeys(label for entry in entries for label in entry)
        if not 0 < len(labels) <= _MAX_FIELDS or _is_too_deep(entries):
            return [("", self)]

        def lists_of(label: Any) -> Array:
            lists = (cell and [entry.get(label) for entry in cell] for cell in cells)
            return object_array(lists, len(cells))

        return [
            (f"/{key_of(label)}{suffix}", part)
            for label in labels
            for suffix, part in from_objects(lists_of(label)).storable
        ]


def _is_list_of_dicts(cell: Any) -> bool:
    is_list = isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim == 1)
    return is_list and all(isinstance(entry, Mapping) for entry in cell)


def _copied(cell: Any, depth: int = 0) -> Any:
    """A copy of nested dicts and lists, so that a map can change a batch as it likes."""
    if depth < MAX_DEPTH and isinstance(cell, dict):
        copied = copy.copy(cell)
        copied.update({label: _copied(value, depth + 1) for label, value in cell.items()})
        return copied
    if depth < MAX_DEPTH and type(cell) is list:
        return [_copied(value, depth + 1) for value in cell]
    if (
        depth < MAX_DEPTH
        and isinstance(cell, np.ndarray)
        and cell.dtype == object
        and cell.ndim == 1
    ):
        return object_array((_copied(value, depth + 1) for value in cell), len(cell))
    return cell


def _is_too_deep(cells: list[Any]) -> bool:
    """Whether dicts are nested beyond the limit, as when a dict contains itself."""
    for _ in range(MAX_DEPTH):
        values = (value for cell in cells for value in cell.values())
        entries = (e for value in values for e in (value if _is_list_of_dicts(value) else [value]))
        inner = (entry for entry in entries if isinstance(entry, Mapping))
        if not (cells := list({id(value): value for value in inner}.values())):
            return False
    return True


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


def _is_short_text(cells: Array) -> bool:
    """Whether all cells are short, valid text. The test joins them, which is fast but copies."""
    sample = cells[:: len(cells) // 64 + 1]
    if not len(cells) or not all(type(cell) is str and len(cell) < 256 for cell in sample):
        return False
    try:
        for rows in slices(len(cells), 1024):
            "".join(cells[rows].tolist()).encode()
    except (TypeError, UnicodeEncodeError):
        return False
    return True


def _from_cells(cells: Array, any_axis_may_vary: bool = False) -> ColumnData:
    if _is_short_text(cells):
        return StringData(cells, "text")
    kinds = set(map(type, cells))
    present, values = np.ones(len(cells), bool), cells
    if not kinds <= _NEVER_MISSING and (missing := _is_missing(cells)).any():
        present, values = ~missing, cells[~missing]
        kinds = set(map(type, values))
        if not kinds and (is_nan := _is_nan(cells)).any():
            return DenseData(np.full(len(cells), np.nan), ~is_nan)
    if not kinds:
        return NullData(len(cells))
    if any_axis_may_vary and (numbers := dense_complex(values, kinds)) is not None:
        return _scattered(cells, present, numbers, ColumnType(numbers.dtype.name)).as_arrays()
    try:
        shared = shared_family(values, kinds)
        if shared == "text":
            require_utf8(values)
        if bytearray in kinds:  # which could be changed through a batch
            cells = object_array(
                (bytes(c) if type(c) is bytearray else c for c in cells), len(cells)
            )
        if shared in ("text", "bytes"):
            return StringData(cells, shared, None if present.all() else ~present)
        if shared == "numbers":
            return _scattered(cells, present, *dense_numbers(values, kinds))
        if shared == "clock times":
            return _scattered(cells, present, *dense_clock_times(values))
        if shared != "lists":
            return _scattered(cells, present, *dense_times(values))
    except NoCommonTypeError as error:
        mask = np.zeros(len(cells), bool)
        mask[present] = error.mask
        error.mask = mask
        raise
    return _from_lists(cells, present, any_axis_may_vary)


def _is_missing(cells: Array) -> Array:
    try:
        return np.asarray(pd.isna(cells))
    except ArithmeticError:  # pandas compares a Decimal with itself, which a signalling NaN forbids
        quiet = (None if isinstance(cell, Decimal) and cell.is_nan() else cell for cell in cells)
        return np.asarray(pd.isna(object_array(quiet, len(cells))))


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


def _from_arrays(cells: Array, present: Array, any_axis_may_vary: bool) -> ColumnData | None:
    """The column, if all its cells are plain NumPy arrays of one dtype that can be stored."""
    arrays = cells[present].tolist()
    kinds = set(map(type, arrays))
    if not all(issubclass(k, np.ndarray) and not issubclass(k, np.ma.MaskedArray) for k in kinds):
        return None
    of_values = set(map(attrgetter("dtype"), filter(attrgetter("size"), arrays)))
    dtypes = of_values or {cell.dtype for cell in arrays[:1]}
    dtype = next(iter(dtypes)) if len(dtypes) == 1 else np.dtype(object)
    if not (dtype.kind in "mM" or (is_number(dtype) and (any_axis_may_vary or dtype.kind != "c"))):
        return None
    shapes = list(map(attrgetter("shape"), arrays))
    if not (shape := cell_shape(shapes, present, any_axis_may_vary)):
        return None
    column_type = ColumnType(
        dtype.name, shape, not present.all(), dtype_is_placeholder=not of_values
    )
    all_shapes = full_shapes(shapes, present, shape) if column_type.has_shapes else None
    return ArraysData(cells, column_type, present, all_shapes)


def _from_lists(cells: Array, present: Array, any_axis_may_vary: bool = False) -> ColumnData:
    if (arrays := _from_arrays(cells, present, any_axis_may_vary)) is not None:
        return arrays
    present_cells = cells[present]
    leaves: list[Any] = []
    shapes, counts = [], np.zeros(len(cells), np.int64)
    for row, cell in zip(np.flatnonzero(present), present_cells, strict=True):
        before = len(leaves)
        shapes.append(flatten(cell, leaves))
        counts[row] = len(leaves) - before
    shape, offsets = cell_shape(shapes, present, any_axis_may_vary), starts_of(counts)
    try:
        elements = _elements(object_array(leaves, len(leaves)), any_axis_may_vary)
    except NoCommonTypeError as error:
        error.mask = np.diff(starts_of(error.mask)[offsets]) > 0
        raise
    has_missing = not present.all()
    if not shape:  # zero-dimensional arrays and tensors
        scalars = np.full(len(cells), None)
        scalars[present] = object_array(leaves, len(leaves))
        return _from_cells(scalars, any_axis_may_vary)
    container = "lists" if all(isinstance(cell, list) for cell in present_cells) else None
    column_type = replace(elements.type, shape=shape, has_missing=has_missing, container=container)
    kept = offsets if has_missing or column_type.ragged else None
    all_shapes = full_shapes(shapes, present, shape) if column_type.has_shapes else None
    mask = present if has_missing else None
    return ChunkData(Chunk(column_type, len(cells), elements.values, kept, mask, None, all_shapes))


def _elements(leaves: Array, any_axis_may_vary: bool = False) -> Chunk:
    if len(leaves) == 0:
        return Chunk(ColumnType("float32", dtype_is_placeholder=True), 0, np.zeros(0, np.float32))
    data = _from_cells(leaves, any_axis_may_vary)
    if data.type.dtype == "null":
        data = DenseData(np.full(len(leaves), np.nan))
    if data.type.is_clock:
        problem, advice = "has lists of clock times", "store them as text, or as durations"
        raise NoCommonTypeError("unsupported-type", problem, advice, np.ones(len(leaves), bool))
    whole = data.chunk(slice(0, len(leaves)))
    if whole.present is not None and not whole.type.is_float:
        raise NoCommonTypeError(
            "unsupported-type",
            f"has missing values inside its cells, which a list of {whole.type.dtype} cannot hold",
            "fill them or take them out; only floats have a NaN to stand for them",
            ~whole.present,
        )
    return whole
