"""Choosing the `ColumnData` class for one column's container."""

import io
from collections.abc import Collection, Iterator, Mapping, Set
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import Array
from nbfeed.columns.data import ColumnData, Fault
from nbfeed.columns.dense import CategoryData, DenseData
from nbfeed.columns.files import FileData, Files
from nbfeed.columns.from_arrow import from_arrow
from nbfeed.columns.intervals import interval_labels
from nbfeed.columns.libraries import is_beyond_arrow, is_instance, speaks_arrow
from nbfeed.columns.object_data import OpaqueData
from nbfeed.columns.objects import from_fixed_strings, from_objects
from nbfeed.columns.times import zone_name
from nbfeed.findings.wording import quote
from nbfeed.schema.types import ColumnType

_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
# Data that has yet to be loaded, known by a method of its type.
_LOADERS = {
    "to_arrays": "pass the records as x itself, or load them with .to_pandas()",
    "collect_schema": "run the query first, with .collect()",
    "as_numpy_iterator": "pass arrays; to check, profile or export a Dataset, pass it as x",
}


def to_data(value: Any, key: str) -> ColumnData:
    if isinstance(value, Files):
        return FileData.of(value, key)
    if isinstance(value, pd.DataFrame):
        return _from_frame(value)
    if isinstance(value, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return _from_pandas(value)
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return from_arrow(value)
    if isinstance(value, np.ndarray):
        return _from_numpy(value) if value.ndim else _without_rows(value[()])
    if isinstance(value, range) and max(abs(value.start), abs(value.stop)) < 2**53:
        return DenseData(np.arange(value.start, value.stop, value.step, dtype=np.int64))
    if hasattr(value, "toarray") and hasattr(value, "nnz"):
        return _refused(value.shape[0], "is a sparse matrix", "make it dense with .toarray()")
    if is_beyond_arrow(value):
        return from_objects(object_array(value.to_list(), len(value)))
    if speaks_arrow(value) and not hasattr(value, "columns"):
        return from_arrow(value)
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        try:
            return to_data(np.asarray(value), key)
        except (TypeError, ValueError, RuntimeError) as error:
            problem = f"is a {type(value).__name__} that gives no array ({quote(str(error))})"
            return _without_rows(value, problem, "convert it to a NumPy array first")
    if isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping | Set):
        return from_objects(object_array(value, len(value)))
    return _without_rows(value)


def _refused(length: int, problem: str, advice: str) -> ColumnData:
    cells = np.broadcast_to(np.array(None, object), length)
    return OpaqueData(cells, Fault("unsupported-type", problem, advice, length))


def _without_rows(value: Any, problem: str | None = None, advice: str | None = None) -> ColumnData:
    if isinstance(value, io.IOBase):
        advice = "pass the file's path, not the open file; or load it, as with pd.read_csv"
    elif is_instance(value, "torch.utils.data", "DataLoader"):
        advice = "pass arrays; to check, profile or export a DataLoader, pass it as x"
    elif isinstance(value, Iterator | Set):
        advice = "make it a list first, in the order of the rows"
    elif isinstance(value, Mapping):
        advice = (
            "give each of its entries one value for each row; for a dict of rows, use pd.DataFrame"
        )
    else:
        loaders = (text for name, text in _LOADERS.items() if hasattr(type(value), name))
        advice = advice or next(loaders, None)
    fault = Fault(
        "scalar-column",
        problem or f"is a single {type(value).__name__}, {quote(value)}, with no row axis",
        advice or "give it one value for each row, for instance with np.full(rows, value)",
        has_rows=False,
    )
    return OpaqueData(object_array([], 0), fault)


def _from_numpy(array: Array) -> ColumnData:
    if array.dtype.names is not None:  # one with fields is taken apart before it gets here
        return _refused(len(array), "is a structured array with no fields", "leave it out")
    if np.ma.is_masked(array):
        return _from_masked(array)
    array = np.asarray(array)
    if array.dtype.kind in "biufcmM":
        return DenseData(array)
    if array.dtype.kind in "US" or array.dtype.type is np.void:
        return from_fixed_strings(array)
    return from_objects(array.astype(object, copy=False))


def _from_masked(array: Any) -> ColumnData:
    mask = np.ma.getmaskarray(array).reshape(len(array), -1)
    whole_rows = np.asarray(mask.all(axis=1))
    if array.dtype.kind in "biufmM" and (mask.any(axis=1) == whole_rows).all():
        if array.dtype.kind in "mM" and array.ndim == 1:
            whole_rows |= np.isnat(array.data)
        return DenseData(np.asarray(array.data), whole_rows)
    if array.dtype.kind == "f":
        return DenseData(np.asarray(array.filled(np.nan)))
    return from_objects(object_array(array.tolist(), len(array)))


def _from_frame(frame: pd.DataFrame) -> ColumnData:
    """A DataFrame under one key is one two-dimensional column."""
    dtypes = set(frame.dtypes)
    is_uniform = len(dtypes) <= 1 and all(isinstance(dtype, np.dtype) for dtype in dtypes)
    return _from_numpy(frame.to_numpy() if is_uniform else frame.astype(object).to_numpy())


def _from_pandas(column: Any) -> ColumnData:
    if isinstance(column, pd.MultiIndex):
        column = column.to_flat_index()
    dtype, array = column.dtype, getattr(column, "array", column)
    if isinstance(dtype, pd.CategoricalDtype):
        categories = _from_pandas(dtype.categories)
        if categories.fault is None and not categories.type.shape:
            return CategoryData(array.codes, categories, bool(dtype.ordered))
    elif isinstance(dtype, pd.IntervalDtype):
        return _with_container(f"interval:{dtype}", from_arrow(interval_labels(array)))
    elif isinstance(dtype, pd.DatetimeTZDtype):
        instants = array.tz_convert(None).to_numpy()
        return DenseData(instants, like=ColumnType(instants.dtype.name, zone=zone_name(dtype.tz)))
    elif isinstance(dtype, pd.ArrowDtype):
        return from_arrow(array.__arrow_array__())
    elif isinstance(dtype, pd.StringDtype):
        return _from_pandas_text(array)
    elif isinstance(array, _MASKED):
        filled = array.to_numpy(dtype.numpy_dtype, na_value=0)
        return _with_container("masked", DenseData(filled, array.isna()))
    elif isinstance(dtype, np.dtype | pd.SparseDtype):
        data = _from_numpy(np.asarray(column))
        is_object_column = dtype == np.dtype(object) and not (data.type.shape or data.type.is_clock)
        return _with_container("object", data) if is_object_column else data
    return from_objects(np.asarray(array.astype(object)))


def _from_pandas_text(array: Any) -> ColumnData:
    container = f"string:{array.dtype.storage}" if array.dtype.na_value is pd.NA else "str"
    if array.dtype.storage != "python":
        return _with_container(container, from_arrow(array.__arrow_array__()))
    data = from_objects(np.asarray(array, object))
    if data.type.dtype != "text" and data.fault is None:  # every cell is missing
        data = from_arrow(pa.nulls(len(array), pa.large_string()))
    return _with_container(container, data)


def _with_container(container: str, data: ColumnData) -> ColumnData:
    data.type = replace(data.type, container=container)
    return data
