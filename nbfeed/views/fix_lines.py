"""Source text that changes the values of one column, in a form that suits its container.

`place` is how the text refers to the column, and `value` is the user's container for it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns import Column
from nbfeed.columns.libraries import is_polars_series
from nbfeed.findings import Location

_ARRAYS = (np.ndarray, np.memmap)


def fill_line(place: str, value: Any, column: Column) -> Callable[[str], str] | None:
    """A function from a literal to the line that fills with it, keeping the dtype."""
    if isinstance(value, pd.Series):
        if isinstance(getattr(value.dtype, "categories", value), pd.IntervalIndex):
            return None  # their labels are text, which is no category
        return lambda literal: f"{place} = {place}.fillna({literal})"
    if is_polars_series(value):
        fill_nan = ".fill_nan(None)" if column.type.is_float else ""
        return lambda literal: f"{place} = {place}{fill_nan}.fill_null({literal})"
    if isinstance(value, pa.Array | pa.ChunkedArray) and column.type.is_string:
        return lambda literal: f"{place} = {place}.cast('large_string').fill_null({literal})"
    if isinstance(value, pa.Array | pa.ChunkedArray) and column.type.has_missing:
        return lambda literal: f"{place} = {place}.fill_null({literal})"
    if type(value) in _ARRAYS and value.dtype.kind == "f":
        return lambda literal: f"{place} = np.where(np.isnan({place}), {literal}, {place})"
    if type(value) in (np.ndarray, list, tuple):
        return lambda literal: f"{place} = [{literal} if pd.isna(v) else v for v in {place}]"
    return None


def replace_line(place: str, value: Any, new: Mapping[Any, Any]) -> str | None:
    """The line that replaces values in a scalar column. None stands for a missing value."""
    if isinstance(value, pd.Series):
        if isinstance(value.dtype, pd.CategoricalDtype):
            return f"{place} = {place}.astype(object).replace({new!r}).astype('category')"
        if None not in new.values():
            return f"{place} = {place}.replace({new!r})"
        # NumPy's integers would become floats, and large ones be rounded.
        nullable = ".convert_dtypes()" if value.dtype.kind in "iu" else ""
        return f"{place} = {place}{nullable}.mask({place}.isin({list(new)!r}))"
    if is_polars_series(value):
        return f"{place} = {place}.replace({new!r})"
    if isinstance(value, pa.Array | pa.ChunkedArray):
        cells = f"[{new!r}.get(v, v) for v in {place}.to_pylist()]"
        return f"{place} = pa.array({cells}, {place}.type)"
    if type(value) in _ARRAYS and value.dtype.kind == "f":
        return f"{place} = np.where(np.isin({place}, {list(new)!r}), np.nan, {place})"
    if type(value) in (*_ARRAYS, list, tuple) and np.ndim(value[0]) == 0:
        return f"{place} = [{new!r}.get(v, v) for v in {place}]"
    return None


def mask_columns_line(place: str, value: Any, locations: Sequence[Location]) -> str | None:
    """The lines that turn the offending values in a matrix's columns into NaN."""
    if type(value) not in _ARRAYS:
        return None
    is_float = value.dtype.kind == "f"
    if not is_float and max(-int(value.min()), int(value.max())) > 2**53:
        return None  # floats would round them
    lines = [f"{place} = np.array({place}{'' if is_float else ', float'})"]
    for location in locations:
        rows = f"np.isin({place}[:, {location.column}], {list(location.values)!r})"
        lines.append(f"{place}[{rows}, {location.column}] = np.nan")
    return "\n".join(lines)


def drop_columns_line(place: str, value: Any, columns: Sequence[int]) -> str | None:
    """The line that drops `columns` from a matrix, unless none would be left."""
    if type(value) not in _ARRAYS or len(columns) == value.shape[1]:
        return None
    return f"{place} = np.delete({place}, {list(columns)!r}, axis=1)"
