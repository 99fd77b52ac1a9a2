"""From `x` and `y` in memory to a table."""

import difflib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns import Column, Table
from nbfeed.columns.convert import to_data
from nbfeed.columns.files import Files
from nbfeed.columns.from_arrow import as_chunked
from nbfeed.columns.libraries import is_beyond_arrow, is_polars_frame, speaks_arrow
from nbfeed.columns.nesting import MAX_DEPTH
from nbfeed.columns.table import Origin
from nbfeed.findings.advice import AbsentTarget
from nbfeed.findings.text import Text
from nbfeed.findings.wording import names, quote
from nbfeed.schema.fields import Field, Form, Role, Schema
from nbfeed.schema.keys import key_of, unused_key
from nbfeed.sources.pandas_index import levels_beside, with_named_index, without_saved_range

Known = Callable[[Any], Column | None]

_MAX_MODEL_INPUTS = 32


def collect(x: Any, y: Any = None, known: Known = lambda _: None) -> Table:
    """Type every column, but for those whose value is `known`. Bad data does not raise here."""
    x, index = without_saved_range(x)
    features, form = _side(x, Role.FEATURE, "features", known)
    return with_targets(with_named_index(Table.of(features, {Role.FEATURE: form}), index), y, known)


def with_targets(table: Table, y: Any, known: Known = lambda _: None) -> Table:
    """`y` is data, or names some of the table's columns or index levels.

    All the other columns are then features.
    """
    if y is None:
        return table
    if (weights := table.weights) is not None:
        named = target_names(y, table)
        if named is None or weights.key not in named[0]:
            return with_targets(table.with_weights(None), y, known).with_weights(weights)
    features = [column.changed(role=Role.FEATURE) for column in table.columns]
    if (named := target_names(y, table)) is not None:
        keys, form = named
        features += (level for level in table.index if level.key in keys)
        if not set(keys) <= set(_keys(table)):  # they may be fields of dict cells or structs
            table = replace(table.without_index().storable(), index=table.index)
            _require_keys(keys, table)
            return with_targets(table, y)
        index = tuple(level for level in table.index if level.key not in keys)
        targets = [c.changed(role=Role.TARGET) for key in keys for c in features if c.key == key]
        features = [column for column in features if column.key not in keys]
    else:
        targets, form = _side(y, Role.TARGET, unused_key("target", table.schema), known)
        index = levels_beside(table, y, targets)
    is_bare = [column.key for column in features] == [table.schema.bare_name(Role.FEATURE)]
    if is_bare and features[0].origin.label is None:  # a key of nbfeed's own choosing gives way
        key = unused_key(features[0].key, {column.key for column in targets})
        features = [features[0].changed(name=key)]
    forms: dict[Role, Form] = {Role.FEATURE: "array" if is_bare else "dict", Role.TARGET: form}
    return replace(Table.of(features + targets, forms), index=index)


def names_columns(y: Any) -> bool:
    """Whether `y` can be handed to each table of a stream as it is."""
    return (
        y is None
        or isinstance(y, str)
        or (isinstance(y, tuple) and all(isinstance(key, str) for key in y))
    )


def target_names(y: Any, table: Table) -> tuple[list[str], Form] | None:
    """The keys that `y` names and the form that they are to have, or None where `y` is data."""
    if isinstance(y, str):
        return [str(y)], "array"
    keys = _keys(table)
    if _is_one_array(table.schema) and not table.index:
        return None
    if isinstance(y, int | np.integer | bytes | tuple) and key_of(y) in keys:
        return [key_of(y)], "array"
    if isinstance(y, tuple) and y:
        listed = [key_of(label) for label in y[: len(keys) + 1]]
        is_text = all(isinstance(label, str) for label in y)
        is_data = bool(keys) and len(y) == table.data[0].length
        are_keys = [key in keys for key in listed]
        are_all_keys = all(are_keys) and len(set(listed)) == len(y)
        if are_all_keys or (is_text and (not is_data or any(are_keys))):
            return [key_of(label) for label in y], "dict"
    return None


def labelled(value: Any) -> list[tuple[Any, Any]] | None:
    """The labels and columns of a table-like value, or None for a bare array."""
    if isinstance(value, pd.DataFrame | Mapping):
        return list(value.items())
    if isinstance(value, list) and value and all(isinstance(row, Mapping) for row in value):
        return list(columns_of(value).items())
    if isinstance(value, np.ndarray):
        fields = value.dtype.names
        return None if fields is None else [(name, value[name]) for name in fields]
    if isinstance(value, pd.Series | pa.Array | pa.ChunkedArray) or is_beyond_arrow(value):
        return None
    if is_polars_frame(value):  # column by column, since one may be beyond Arrow
        return [(column.name, column) for column in value.get_columns()]
    if isinstance(value, pa.Table):
        return list(zip(value.column_names, value.columns, strict=True))
    if speaks_arrow(value) and pa.types.is_struct((rows := as_chunked(value)).type):
        return list(zip((field.name for field in rows.type), rows.flatten(), strict=True))
    return None


def columns_of(rows: Sequence[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    """The rows' values by label, with None where a row lacks one."""
    labels = dict.fromkeys(label for row in rows for label in row)
    return {label: [row.get(label) for row in rows] for label in labels}


def _keys(table: Table) -> Collection[str]:
    return {*table.schema, *(level.key for level in table.index)} if table.index else table.schema


def _is_one_array(schema: Schema) -> bool:
    return len(schema) == 1 and schema.forms[Role.FEATURE] == "array"


def _require_keys(keys: list[str], table: Table) -> None:
    if (key := next((key for key in keys if key not in _keys(table)), None)) is None:
        return
    if _is_one_array(table.schema) and (fault := table.data[0].fault):
        raise ValueError(
            Text(f"x {fault.problem}, so it has no column {quote(key)}: ", fault.help, ".")
        )
    close = difflib.get_close_matches(key, list(table.schema), 1)
    advice = f"Did you mean {quote(close[0])}?" if close else f"It has {names(table.schema)}."
    raise ValueError(Text(AbsentTarget(key), f". {advice}"))


def _side(value: Any, role: Role, default_key: str, known: Known) -> tuple[list[Column], Form]:
    """The columns of `x` or of `y`, and whether they form a dict or one array."""
    pairs = [] if value is None else labelled(value)
    if pairs is None:
        origin = Origin(label := _name(value), advice=_likely_meant(value, role))
        key = default_key if label is None else key_of(label)
        return [_column(key, value, role, origin, known)], "array"
    index = value.index if isinstance(value, pd.DataFrame) else None
    return [
        _column(key, column, role, Origin(label if key == key_of(label) else key, index), known)
        for label, entry in pairs
        for key, column in _flattened(key_of(label), entry)
    ], "dict"


def _flattened(key: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """A dict of columns, or a structured array, as keys such as `user/age`."""
    is_structured = isinstance(value, np.ndarray) and value.ndim and value.dtype.names
    holds_columns = isinstance(value, Mapping) and any(map(_has_rows, value.values()))
    if depth == MAX_DEPTH or not (is_structured or holds_columns):
        yield key, value
        return
    for label, column in labelled(value) or ():
        yield from _flattened(f"{key}/{key_of(label)}", column, depth + 1)


def _column(key: str, value: Any, role: Role, origin: Origin, known: Known) -> Column:
    if (column := known(value)) is not None:
        return column.changed(name=key, role=role)
    if origin.index is None and isinstance(value, pd.Series | pd.DataFrame | Files):
        origin = replace(origin, index=value.index)
    data = to_data(value, key)
    if origin.advice and data.fault:
        data.fault = replace(data.fault, help=Text(f"{origin.advice}; otherwise ", data.fault.help))
    return Column(Field(key, data.type, role), data, origin)


def _name(value: Any) -> Any:
    is_series = isinstance(value, pd.Series) or hasattr(value, "__arrow_c_stream__")
    name = getattr(value, "name", None) if is_series else None
    return None if isinstance(name, str) and not name else name


def _has_rows(value: Any) -> bool:
    is_single = isinstance(value, str | bytes) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Sized) and not is_single


def _likely_meant(value: Any, role: Role) -> str | None:
    """Advice for a few arrays in a list, which are rows here but inputs in other libraries."""
    if not isinstance(value, list | tuple) or not 2 <= len(value) <= _MAX_MODEL_INPUTS:
        return None
    first, side = value[0], "y" if role is Role.TARGET else "x"
    is_table = isinstance(first, pd.DataFrame | Mapping | pa.Table)
    if not is_table and getattr(first, "ndim", 0) == 0:
        return None
    pair = "if this is the pair (x, y), pass its parts as two arguments"
    could_be_pair = side == "x" and isinstance(value, tuple) and len(value) == 2
    if is_table or not all(_has_rows(part) and len(part) == len(first) for part in value):
        return pair if could_be_pair else None
    several = (
        f"if these are a model's several {'inputs' if side == 'x' else 'outputs'}, pass {side} as "
        "a dict, such as {'a': a, 'b': b}"
    )
    return f"{pair}; {several}" if could_be_pair else several
