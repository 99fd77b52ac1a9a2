"""Chunks back into Arrow arrays and pandas columns, in the container that they came from."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.columns.batch import object_array, to_batch
from nbfeed.columns.chunk import Array, Chunk, null_where, starts_of, string_type
from nbfeed.columns.intervals import intervals_of
from nbfeed.columns.table import Column, Table
from nbfeed.schema.fields import Role
from nbfeed.schema.types import ColumnType

_ARROW_UNITS = ("s", "ms", "us", "ns")

_arrow_type = cache(pa.from_numpy_dtype)


def to_arrow(chunks: Sequence[Chunk]) -> Any:
    """One Arrow column from at least one chunk."""
    column_type = chunks[0].type
    parts = [_arrow_part(chunk) for chunk in chunks]
    if column_type.categories is not None:
        categories = _arrow_elements(category_values(column_type), column_type, None).unique()
        parts = [
            pa.DictionaryArray.from_arrays(
                pc.index_in(part, categories), categories, ordered=column_type.ordered
            )
            for part in parts
        ]
    column = pa.chunked_array(parts)
    original = _original_arrow_type(column_type)
    if original is not None and pa.types.is_time(original) and column_type.categories is None:
        column = column.cast(pa.int64()).cast(f"int{original.bit_width}")
    if isinstance(original, pa.FixedShapeTensorType):
        flat = [chunk.typed(replace(chunk.type, shape=(chunk.type.width,))) for chunk in chunks]
        return pa.chunked_array([original.wrap_array(_arrow_part(chunk)) for chunk in flat])
    try:
        return column if original is None else column.cast(original)
    except pa.ArrowException:
        return column  # Arrow has no cast to some layouts. The values are the same.


def _container(column_type: ColumnType) -> tuple[str, str]:
    """`string:python` is the kind `string`, with the detail `python`."""
    kind, _, detail = (column_type.container or "").partition(":")
    return kind, detail


def _original_arrow_type(column_type: ColumnType) -> Any:
    kind, layout = _container(column_type)
    if kind != "arrow":
        return pa.time64("us") if column_type.is_clock else None
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(layout))).field(0).type


def to_pandas(chunks: Sequence[Chunk]) -> "pd.Series[Any]":
    """One pandas column from at least one chunk."""
    column_type = chunks[0].type
    kind, storage = _container(column_type)
    if column_type.categories is not None:
        return _categorical(chunks)
    if kind == "arrow":
        return pd.Series(pd.arrays.ArrowExtensionArray(to_arrow(chunks)))
    if kind == "interval" and column_type.dtype == "text":
        return intervals_of(to_arrow(chunks), storage)
    if column_type.is_clock:
        return pd.Series(to_arrow(chunks).to_pylist(), dtype=object)
    if column_type.shape:
        cells = [cell for chunk in chunks for cell in to_batch(chunk)]
        if kind == "lists":
            cells = [None if cell is None else cell.tolist() for cell in cells]
        return pd.Series(object_array(cells, len(cells)), dtype=object)
    if column_type.dtype == "text" and kind != "object":
        if kind == "string":
            dtype: Any = pd.StringDtype("python" if storage == "python" else "pyarrow")
            return pd.Series(dtype.__from_arrow__(to_arrow(chunks)))
        text: pd.Series[Any] = to_arrow(chunks).to_pandas()
        return text
    if kind == "masked" or (
        column_type.has_missing and column_type.numpy.kind in "biu" and not kind
    ):
        return pd.Series(_masked(chunks))

    values = np.concatenate([to_batch(chunk) for chunk in chunks])
    if column_type.dtype == "datetime64[D]":
        return pd.Series(values.astype(object), dtype=object)
    if column_type.is_time:
        values = _in_arrow_unit(values)
    series: pd.Series[Any] = pd.Series(values, dtype=values.dtype, copy=False)
    if column_type.zone:
        series = series.dt.tz_localize("UTC").dt.tz_convert(column_type.zone)
    if kind == "object" and column_type.dtype != "decimal":
        return series.astype(object).where(~_missing(chunks), None)
    return series


def to_frame(names: Iterable[str], columns: Iterable[Sequence[Chunk]], rows: int) -> pd.DataFrame:
    named = dict(zip(names, map(to_pandas, columns), strict=True))
    return pd.DataFrame(named, index=pd.RangeIndex(rows), copy=False)


def series_of(column: Column) -> "pd.Series[Any]":
    """A whole column in pandas. Cells that have no common type stay objects."""
    rows = slice(0, column.data.length)
    if column.data.fault is not None or column.type.dtype == "null":
        return pd.Series(object_array(column.data.batch(rows), rows.stop), dtype=object)
    return to_pandas([column.data.chunk(rows)])


def frame_of(columns: Iterable[Column], rows: int) -> pd.DataFrame:
    return pd.DataFrame({c.key: series_of(c) for c in columns}, index=pd.RangeIndex(rows))


def features_frame(
    table: Table, matrix_names: Sequence[str] | None = None, parts: Sequence[Sequence[Array]] = ()
) -> pd.DataFrame:
    """The table's features. One bare matrix gives a column for each of its columns.

    `parts` may hold the table's rows as batches of arrays, to save gathering plain numbers again.
    """
    if table.schema.forms[Role.FEATURE] == "array":
        data = table.features[0].data
        if len(data.type.shape) == 1 and (matrix := data.batch(slice(0, table.rows))).ndim == 2:
            labels = None if matrix_names is None else list(matrix_names)
            return pd.DataFrame(matrix, columns=labels, copy=False)
    types = {column.type for column in table.features}
    if parts and len(types) == 1 and _is_plain_numbers(shared := types.pop()):
        block = np.empty((len(table.features), table.rows), shared.numpy)  # pandas' own layout
        for place, values in enumerate(block):
            np.concatenate([arrays[place] for arrays in parts], out=values)
        return pd.DataFrame(block.T, columns=list(table.schema.features), copy=False)
    columns = {
        column.key: np.concatenate([arrays[place] for arrays in parts])
        if parts and _is_plain_numbers(column.type)
        else series_of(column)
        for place, column in enumerate(table.features)
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(table.rows), copy=False)


def _is_plain_numbers(column_type: ColumnType) -> bool:
    return column_type.numpy.kind in "biuf" and column_type == ColumnType(column_type.numpy.name)


def _missing(chunks: Sequence[Chunk]) -> Array:
    return np.concatenate([chunk.missing for chunk in chunks])


def _masked(chunks: Sequence[Chunk]) -> Any:
    values = np.concatenate([chunk.values for chunk in chunks])
    by_kind: dict[str, Any] = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}
    return by_kind.get(values.dtype.kind, pd.arrays.IntegerArray)(values, _missing(chunks))


def _categorical(chunks: Sequence[Chunk]) -> "pd.Series[Any]":
    column_type = chunks[0].type
    kind = _container(column_type)[0]
    container = None if kind == "arrow" else column_type.container
    plain = replace(column_type, categories=None, has_missing=False, container=container)
    values = category_values(column_type)
    listed = _arrow_elements(values, plain, None)
    categories = to_pandas([Chunk(plain, len(values), values)])
    first = ~categories.duplicated().to_numpy()  # rounding to float32 can merge categories
    elements = pa.chunked_array([_arrow_part(chunk) for chunk in chunks])
    codes = pc.index_in(elements, listed.filter(first)).fill_null(-1).to_numpy()
    index = pd.Index(categories[first], dtype=categories.dtype)
    return pd.Series(pd.Categorical.from_codes(codes, index, ordered=column_type.ordered))


def category_values(column_type: ColumnType) -> Any:
    if column_type.is_string:
        return pa.array(column_type.categories, string_type(column_type.dtype))
    if column_type.is_time:
        return np.array(column_type.categories, np.int64).view(column_type.numpy)
    return np.array(column_type.categories, column_type.numpy)


def _arrow_part(chunk: Chunk) -> Any:
    column_type = chunk.type
    if column_type.dtype == "null":
        return pa.nulls(chunk.rows)
    missing = None if chunk.present is None else ~chunk.present
    if not column_type.shape:
        return _arrow_elements(chunk.values, column_type, missing)
    array = _arrow_elements(chunk.values, column_type, None)
    mask = None if missing is None else pa.array(missing)
    if chunk.steps is not None and chunk.offsets is not None:
        for length in reversed(column_type.shape[2:]):
            array = pa.FixedSizeListArray.from_arrays(array, length)
        lists = pa.LargeListArray.from_arrays(chunk.offsets // column_type.width, array)
        return pa.LargeListArray.from_arrays(chunk.steps, lists, mask=mask)
    if (shapes := chunk.shapes) is not None:
        for axis in reversed(range(shapes.shape[1])):
            edges = starts_of(np.repeat(shapes[:, axis], shapes[:, :axis].prod(1)))
            array = pa.LargeListArray.from_arrays(edges, array, mask=None if axis else mask)
        return array
    first, *inner = column_type.shape
    if column_type.width == 0:
        cells = [None if cell is None else cell.tolist() for cell in to_batch(chunk)]
        return pa.array(
            cells, reduce(lambda inner_type, _: pa.list_(inner_type), column_type.shape, array.type)
        )
    for length in reversed(inner):
        array = pa.FixedSizeListArray.from_arrays(array, length)
    if first is not None and not column_type.has_missing:
        return pa.FixedSizeListArray.from_arrays(array, first)
    steps = starts_of(np.diff(chunk.bounds()) // (column_type.width // (first or 1)))
    return pa.LargeListArray.from_arrays(steps, array, mask=mask)


def _arrow_elements(values: Any, column_type: ColumnType, missing: Array | None) -> Any:
    if column_type.is_string:
        return values if missing is None else null_where(missing, values)
    if values.dtype.kind == "c":  # which Arrow does not have
        parts = [pa.array(values.real), pa.array(values.imag)]
        mask = None if missing is None else pa.array(missing)
        return pa.StructArray.from_arrays(parts, ["real", "imag"], mask=mask)
    if column_type.is_time and column_type.dtype != "datetime64[D]":
        values = _in_arrow_unit(values)
    if missing is None and values.dtype.kind in "iuf" and values.flags.c_contiguous:
        # Twice as quick as `pa.array`, and a wide file has thousands of short chunks.
        buffers = [None, pa.py_buffer(values)]
        return pa.Array.from_buffers(_arrow_type(values.dtype), len(values), buffers)
    array = pa.array(values, mask=missing)
    if column_type.zone:
        return array.cast(pa.timestamp(array.type.unit, column_type.zone))
    return array


def _in_arrow_unit(times: Array) -> Array:
    """Times in a unit that pandas and Arrow have, where NumPy has many more."""
    unit, count = np.datetime_data(times.dtype)
    if unit in ("ps", "fs", "as") or (times.dtype.kind == "m" and unit in ("Y", "M", "generic")):
        return times.view(np.int64)  # no unit of theirs holds these exactly
    if count == 1 and unit in _ARROW_UNITS:
        return times
    return times.astype(f"{times.dtype.kind}8[{unit if unit in _ARROW_UNITS else 's'}]")


def scalar_cells(chunk: Chunk) -> Any:
    """One Arrow value per row, null where it is missing or NaN. Times become integers."""
    missing = None if chunk.present is None else ~chunk.present
    if chunk.type.is_string:
        return _arrow_elements(chunk.values, chunk.type, missing)
    values = chunk.values.view(np.int64) if chunk.type.is_time else chunk.values
    if values.dtype.kind == "c":
        return pa.array(values.astype(str), mask=missing)
    if values.dtype.kind == "f":
        values = values.astype(np.promote_types(values.dtype, np.float32)) + 0.0  # -0.0 is 0.0
        missing = np.isnan(values) | (False if missing is None else missing)
    return pa.array(values, mask=missing)
