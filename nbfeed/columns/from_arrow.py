"""Columns stored in Arrow arrays: pyarrow, Polars, DuckDB and Arrow-backed pandas."""

import base64
import math
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import Array, Chunk, Rows, starts_of, string_type
from nbfeed.columns.data import ColumnData, Fault, row_count, slices, within
from nbfeed.columns.dense import CategoryData, NullData
from nbfeed.columns.dictionaries import decoded, hides_nulls, unified, without_dictionaries
from nbfeed.columns.object_data import OpaqueData
from nbfeed.columns.objects import UntypedData, from_objects
from nbfeed.columns.readers import claim
from nbfeed.schema.types import ColumnType, Shape

_MAX_JOINED_BYTES = 1 << 30  # a larger column is measured chunk by chunk, since a join copies
_DECODED_ROWS = 1024
_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_LIST_VIEW_TYPES = (pa.ListViewType, pa.LargeListViewType)


class ArrowData(ColumnData):
    def __init__(self, column: Any, column_type: ColumnType) -> None:
        self._column, self.type = column, column_type
        self._starts = starts_of([len(part) for part in column.chunks])
        self.length, self.nbytes = len(column), arrow_bytes(column)

    def chunk(self, rows: Rows) -> Chunk:
        array = _take(self._column, self._starts, rows)
        present = None
        if self.type.has_missing:
            present = array.is_valid().to_numpy(zero_copy_only=False)
        offsets = None
        if self.type.ragged:
            offsets = starts_of(array.value_lengths().fill_null(0).to_numpy()) * self.type.width
        elif self.type.shape and self.type.has_missing:
            offsets = starts_of(present) * self.type.width
        count = len(array)
        while is_list(array.type):
            array = array.flatten()
        return Chunk(self.type, count, _elements(array, self.type), offsets, present)

    def _measure(self, rows: slice) -> Array:
        if _has_dictionary(self._column.type):  # whose values may take far more room once decoded
            parts = (within(rows, part) for part in slices(row_count(rows), _DECODED_ROWS))
            return np.concatenate([self.chunk(part).sizes() for part in parts])
        if self.nbytes <= _MAX_JOINED_BYTES:
            return self.chunk(rows).sizes()
        inner = self._starts[(self._starts > rows.start) & (self._starts < rows.stop)]
        edges = np.unique([rows.start, *inner, rows.stop]).tolist()
        return np.concatenate([self.chunk(slice(*run)).sizes() for run in pairwise(edges)])


class StructData(ColumnData):
    """Structs, which are dicts in batches. Each of their fields is stored as a column.

    `fields` has those columns, where more is known of them than Arrow's types say.
    """

    def __init__(self, column: Any, fields: list[ColumnData] | None = None) -> None:
        self._column, self._fields, self.type = column, fields, ColumnType("object")
        self._starts = starts_of([len(part) for part in column.chunks])
        self.length, self.nbytes = len(column), arrow_bytes(column)
        self.fault = _unsupported_fault(column, "give it at least one field")

    def chunk(self, rows: Rows) -> Chunk:
        cells = _take(self._column, self._starts, rows).to_pylist()
        return Chunk(self.type, len(cells), object_array(cells, len(cells)))

    @cached_property
    def storable(self) -> list[tuple[str, ColumnData]]:
        fields = self._fields or map(from_arrow, self._column.flatten())
        return [
            (f"/{field.name}{suffix}", part)
            for field, data in zip(self._column.type, fields, strict=True)
            for suffix, part in data.storable
        ] or [("", self)]


class StructListData(StructData):
    """Lists of structs, such as chats. Each field is stored as a column of lists."""

    @cached_property
    def storable(self) -> list[tuple[str, ColumnData]]:
        fields = list(self._column.type.value_type)
        parts: list[list[Any]] = [[] for _ in fields]
        for lists in self._column.chunks:
            offsets = starts_of(lists.value_lengths().fill_null(0).to_numpy())
            for chunks, values in zip(parts, lists.flatten().flatten(), strict=True):
                chunks.append(pa.LargeListArray.from_arrays(offsets, values, mask=lists.is_null()))
        return [
            (f"/{field.name}{suffix}", part)
            for field, chunks in zip(fields, parts, strict=True)
            for suffix, part in from_arrow(
                pa.chunked_array(chunks, pa.large_list(field.type))
            ).storable
        ] or [("", self)]


def as_chunked(value: Any) -> Any:
    """Any object that exports Arrow data, as a ChunkedArray."""
    if isinstance(value, pa.ChunkedArray):
        return value
    if isinstance(value, pa.Array) or not hasattr(value, "__arrow_c_stream__"):
        return pa.chunked_array([value if isinstance(value, pa.Array) else pa.array(value)])
    return pa.chunked_array(claim(value))


def from_arrow(array: Any) -> ColumnData:
    column = _in_logical_order(as_chunked(array))
    arrow_type = column.type
    is_tensor = isinstance(arrow_type, pa.FixedShapeTensorType)
    if isinstance(arrow_type, pa.BaseExtensionType):
        if not arrow_type.extension_name.startswith(("arrow.", "datasets.")):
            return _unsupported(column, "convert it to numbers or text")
        column = pa.chunked_array([part.storage for part in column.chunks], arrow_type.storage_type)
        if arrow_type.extension_name == "arrow.bool8":
            column = pc.not_equal(column, 0)
    if types.is_run_end_encoded(column.type):
        column = pc.run_end_decode(column)
    if (plain := _without_views(column.type)) != column.type:
        column = column.cast(plain)
    if types.is_dictionary(column.type):
        column = unified(column)
        if not types.is_dictionary(column.type):
            return from_arrow(column)
    if types.is_struct(column.type):
        return StructData(column)
    if is_list(column.type) and types.is_struct(column.type.value_type):
        return StructListData(column)
    if types.is_null(column.type):
        return NullData(len(column))
    data = _categories(column) if types.is_dictionary(column.type) else _typed(column)
    if is_tensor and data.fault is None:
        data.type = replace(data.type, shape=tuple(arrow_type.shape))
    if data.type.dtype not in ("object", "decimal"):
        layout = pa.schema([("", arrow_type if is_tensor else column.type)]).serialize()
        data.type = replace(data.type, container=f"arrow:{base64.b64encode(layout).decode()}")
    return data


def _in_logical_order(column: Any) -> Any:
    """Reorder tensors that have a permutation, whose axes are stored in another order."""
    arrow_type = column.type
    is_tensor = isinstance(arrow_type, pa.FixedShapeTensorType)
    axes = list(arrow_type.permutation or []) if is_tensor else []
    if axes == sorted(axes):
        return column
    order = np.arange(math.prod(arrow_type.shape)).reshape(arrow_type.shape).transpose(axes)
    wanted, parts = pa.fixed_shape_tensor(arrow_type.value_type, order.shape), []
    for part in column.chunks:
        starts = (part.storage.offset + np.arange(len(part))) * order.size
        values = part.storage.values.take((starts[:, None] + order.ravel()).ravel())
        lists = pa.FixedSizeListArray.from_arrays(values, order.size, mask=part.is_null())
        parts.append(wanted.wrap_array(lists))
    return pa.chunked_array(parts, wanted)


def arrow_bytes(data: Any) -> int:
    try:
        return int(data.nbytes)
    except pa.ArrowTypeError:
        # pyarrow 18 cannot measure view types. This figure overstates a slice, so it comes second.
        return int(data.get_total_buffer_size())


def _typed(column: Any) -> ColumnData:
    shape: Shape = ()
    level, is_regular = column, True
    while is_list(level.type):
        extremes = pc.min_max(pc.list_value_length(level)).as_py()
        length = extremes["min"] if extremes["min"] == extremes["max"] else None
        if types.is_fixed_size_list(level.type):
            length = level.type.list_size
        is_regular &= not shape or (bool(length) and level.null_count == 0)
        shape += (length,)
        level = pc.list_flatten(level)
    level = decoded(level) if hides_nulls(level) else level
    element = None if shape and types.is_time(level.type) else _element_type(level.type)
    if element is None and not types.is_null(level.type):
        if types.is_struct(level.type):
            return _unsupported(column, "give each field a column of lists of its own")
        return _unsupported(column, "cast it to numbers, text or bytes")
    if element is None or not is_regular or (shape and level.null_count and not element.is_float):
        # The path for Python lists finds the rows at fault.
        data = from_objects(object_array(column.to_pylist(), len(column)))
        are_numbers = types.is_integer(level.type) or types.is_floating(level.type)
        if isinstance(data, UntypedData) and element and are_numbers and not level.null_count:
            data.dtype = element.dtype
        return data
    return ArrowData(column, replace(element, shape=shape, has_missing=column.null_count > 0))


def _categories(column: Any) -> ColumnData:
    array = _joined(column)
    categories = from_arrow(array.dictionary)
    is_unique = (
        not categories.type.shape and categories.fault is None and not categories.type.has_missing
    )
    if not is_unique or len(array.dictionary.unique()) < len(array.dictionary):
        return from_arrow(array.dictionary_decode())
    codes = array.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    return CategoryData(codes, categories, array.type.ordered)


def _unsupported(column: Any, advice: str) -> ColumnData:
    cells = object_array(column.to_pylist(), len(column))
    return OpaqueData(cells, _unsupported_fault(column, advice))


def _unsupported_fault(column: Any, advice: str) -> Fault:
    problem = f"has the Arrow type {column.type}, which an Example cannot hold"
    return Fault("unsupported-type", problem, advice, len(column))


def _element_type(arrow_type: Any) -> ColumnType | None:
    if types.is_dictionary(arrow_type):
        return _element_type(arrow_type.value_type)
    if types.is_string(arrow_type) or types.is_large_string(arrow_type):
        return ColumnType("text")
    if types.is_decimal(arrow_type):
        return ColumnType("decimal")
    binary_tests = (types.is_binary, types.is_large_binary, types.is_fixed_size_binary)
    if any(test(arrow_type) for test in binary_tests):
        return ColumnType("bytes")
    if types.is_timestamp(arrow_type):
        return ColumnType(f"datetime64[{arrow_type.unit}]", zone=arrow_type.tz)
    if types.is_duration(arrow_type) or types.is_time(arrow_type):  # a clock time, from midnight
        return ColumnType(f"timedelta64[{arrow_type.unit}]")
    if types.is_date(arrow_type):
        return ColumnType("datetime64[D]")
    if any(test(arrow_type) for test in (types.is_boolean, types.is_integer, types.is_floating)):
        return ColumnType(np.dtype(arrow_type.to_pandas_dtype()).name)
    return None


def _elements(array: Any, column_type: ColumnType) -> Any:
    if types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if column_type.is_string:
        return array.cast(string_type(column_type.dtype))
    if types.is_time(array.type):
        counts = array.cast(f"int{array.type.bit_width}").cast(pa.int64())
        array = counts.cast(pa.duration(array.type.unit))
    if column_type.dtype == "decimal":
        # Arrow's direct cast is not correctly rounded; its parser of text is.
        array = array.cast(pa.string()).cast(pa.float64())
    elif array.null_count and column_type.numpy.kind in "biu":
        array = array.fill_null(False if column_type.dtype == "bool" else 0)
    return array.to_numpy(zero_copy_only=False).astype(column_type.numpy, copy=False)


def _take(column: Any, starts: Array, rows: Rows) -> Any:
    """The given rows as one array. `starts` are the first rows of the column's chunks."""
    if isinstance(rows, slice):
        part = column[rows]
        if part.num_chunks > 1:  # even a join with an empty chunk copies
            part = pa.chunked_array([chunk for chunk in part.chunks if len(chunk)], part.type)
        return _joined(part)
    # ChunkedArray.take joins all chunks first, which costs as much as the whole column.
    if column.num_chunks == 1:
        return column.chunk(0).take(rows)
    order = np.argsort(rows, kind="stable")
    sorted_rows = rows[order]
    cuts = np.searchsorted(sorted_rows, starts)
    parts = [
        column.chunk(part).take(sorted_rows[cuts[part] : cuts[part + 1]] - starts[part])
        for part in np.flatnonzero(np.diff(cuts)).tolist()
    ]
    return _joined(pa.chunked_array(parts, column.type)).take(np.argsort(order))


def _joined(column: Any) -> Any:
    if column.num_chunks == 1:
        return column.chunk(0)
    try:
        return pa.concat_arrays(column.chunks) if column.num_chunks else pa.array([], column.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.concat_arrays(list(map(without_dictionaries, column.chunks)))


def is_list(arrow_type: Any) -> bool:
    """Whether it is any of Arrow's list types, other than a map."""
    return isinstance(arrow_type, _LIST_TYPES + _LIST_VIEW_TYPES) and not types.is_map(arrow_type)


def _has_dictionary(arrow_type: Any) -> bool:
    if is_list(arrow_type):
        return _has_dictionary(arrow_type.value_type)
    return bool(types.is_dictionary(arrow_type))


def _without_views(arrow_type: Any) -> Any:
    """The same type with ordinary strings, since Arrow cannot take rows from string views."""
    if types.is_string_view(arrow_type):
        return pa.large_string()
    if types.is_binary_view(arrow_type):
        return pa.large_binary()
    if types.is_struct(arrow_type):
        return pa.struct([field.with_type(_without_views(field.type)) for field in arrow_type])
    if not (types.is_dictionary(arrow_type) or is_list(arrow_type)):
        return arrow_type
    inner = _without_views(arrow_type.value_type)
    if inner == arrow_type.value_type:
        return arrow_type
    if types.is_dictionary(arrow_type):
        return pa.dictionary(arrow_type.index_type, inner, arrow_type.ordered)
    if types.is_fixed_size_list(arrow_type):
        return pa.list_(inner, arrow_type.list_size)
    return pa.large_list(inner)
