"""From the user's `x` and `y` to a table."""

import difflib
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns.convert import to_data
from nbfeed.columns.files import Files
from nbfeed.columns.polars import is_beyond_arrow, is_polars_frame
from nbfeed.columns.streams import is_dask
from nbfeed.columns.table import Column, Table, unused_key
from nbfeed.findings.wording import names, quote


def collect(x: Any, y: Any = None) -> Table:
    """Type every column. Bad data does not raise here; the checks report it."""
    if isinstance(x, str | os.PathLike):
        raise TypeError(
            f"x is the path or text {quote(os.fspath(x))}, not data. Load it first, "
            "for instance with pd.read_csv or nbfeed.read_tfrecord."
        )
    if is_dask(x) or is_dask(y):
        raise TypeError(
            "Only check and write_tfrecord take a Dask DataFrame, as x. "
            "Here, pass rows that fit in memory, such as .head(10_000) or .compute()."
        )
    features, bare_x = _side(x, "features")
    if y is None:
        return Table(features, None, bare_x)
    if (wanted := _target_labels(y, features, bare_x)) is not None:
        return split_off(Table(features, None, bare_x), *wanted)
    targets, bare_y = _side(y, unused_key("target", {column.key for column in features}))
    if bare_x and _name(x) is None:
        key = unused_key("features", {column.key for column in targets})
        features = (replace(features[0], key=key, label=key),)
    return Table(features, targets, bare_x, bare_y)


def split_off(table: Table, keys: list[str], bare_y: bool) -> Table:
    """Make the named features the targets."""
    available = [column.key for column in table.features]
    for key in keys:
        if key not in available and table.bare_x and (fault := table.features[0].data.fault):
            raise ValueError(f"x {fault.problem}, so it has no column {quote(key)}: {fault.help}.")
        if key not in available:
            close = difflib.get_close_matches(key, available, 1)
            advice = f"Did you mean {quote(close[0])}?" if close else f"It has {names(available)}."
            raise ValueError(f"y names the column {quote(key)}, which is not in x. {advice}")
    targets = tuple(column for key in keys for column in table.features if column.key == key)
    rest = tuple(column for column in table.features if column.key not in keys)
    return Table(rest, targets, table.bare_x, bare_y, has_named_targets=True)


def labelled(value: Any) -> list[tuple[Any, Any]] | None:
    """The labels and columns of a table-like value, or None for a bare array."""
    if isinstance(value, pd.DataFrame | Mapping):
        return list(value.items())
    if isinstance(value, np.ndarray):
        fields = value.dtype.names
        return None if fields is None else [(name, value[name]) for name in fields]
    if isinstance(value, pd.Series | pa.Array | pa.ChunkedArray) or is_beyond_arrow(value):
        return None
    if is_polars_frame(value):  # column by column, since one may be beyond Arrow
        return [(column.name, column) for column in value.get_columns()]
    if hasattr(value, "__arrow_c_stream__"):
        if not isinstance(value, pa.Table):
            stream = pa.chunked_array(value)
            if not pa.types.is_struct(stream.type):
                return None
            value = pa.Table.from_arrays(stream.flatten(), [field.name for field in stream.type])
        return list(zip(value.column_names, value.columns, strict=True))
    return None


def key_of(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="surrogateescape")
    if isinstance(label, tuple):
        return str(tuple(part.item() if isinstance(part, np.generic) else part for part in label))
    return str(label)


def _side(value: Any, default_key: str) -> tuple[tuple[Column, ...], bool]:
    pairs = [] if value is None else labelled(value)
    if pairs is None:
        name = _name(value)
        return (_column(default_key if name is None else name, value),), True
    index = value.index if isinstance(value, pd.DataFrame) else None
    return tuple(_column(label, column, index) for label, column in pairs), False


def _column(label: Any, value: Any, index: Any = None) -> Column:
    if index is None and isinstance(value, pd.Series | pd.DataFrame | Files):
        index = value.index
    return Column(key_of(label), label, to_data(value, key_of(label)), index)


def _name(value: Any) -> Any:
    is_series = isinstance(value, pd.Series) or hasattr(value, "__arrow_c_stream__")
    name = getattr(value, "name", None) if is_series else None
    return None if isinstance(name, str) and not name else name


def _target_labels(
    y: Any, features: tuple[Column, ...], bare_x: bool
) -> tuple[list[str], bool] | None:
    """The keys that `y` names and whether it is a single one, or None where `y` is data."""
    if isinstance(y, str):
        return [str(y)], True
    if bare_x:
        return None
    keys = {column.key for column in features}
    if isinstance(y, int | np.integer | bytes | tuple) and key_of(y) in keys:
        return [key_of(y)], True
    if isinstance(y, tuple) and y:
        listed = [key_of(label) for label in y[: len(keys) + 1]]
        is_text = all(isinstance(label, str) for label in y)
        is_data = bool(features) and len(y) == features[0].data.length
        names_columns = set(listed) <= keys and len(set(listed)) == len(y)
        if names_columns or (is_text and (not is_data or not keys.isdisjoint(listed))):
            return [key_of(label) for label in y], False
    return None
