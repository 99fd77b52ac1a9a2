"""The `encodings` argument, and the schema that a table has under it."""

from collections.abc import Mapping
from typing import Any

from nbfeed.checks import errors_of, type_errors
from nbfeed.columns import Table
from nbfeed.columns.collect import key_of
from nbfeed.findings import DataError
from nbfeed.findings.wording import names, quote
from nbfeed.records.schema import Field, Schema


def raw_keys(encodings: Any) -> frozenset[str]:
    if encodings is None:
        return frozenset()
    if not isinstance(encodings, Mapping):
        raise TypeError(
            f"encodings must be a dict such as {{'image': 'raw'}}, not {quote(encodings)}."
        )
    for key, encoding in encodings.items():
        if encoding != "raw":
            raise ValueError(
                f"encodings gives {quote(encoding)} for {quote(key)}. The only encoding is 'raw'; "
                "leave a key out to store it as a list."
            )
    return frozenset(map(key_of, encodings))


def can_be_raw(dtype: str) -> bool:
    return dtype not in ("text", "bytes", "decimal")


def schema_of(table: Table, raw: frozenset[str]) -> Schema:
    types = {column.key: column.type for column in table.columns}
    for key in sorted(raw):
        if key not in types:
            raise ValueError(f"encodings names {quote(key)}, but the columns are {names(types)}.")
        if not can_be_raw(types[key].dtype):
            raise ValueError(
                f"{quote(key)} holds {types[key].dtype}, and 'raw' is for fixed-size numbers. "
                "Take it out of encodings; text and bytes are always stored exactly."
            )
    fields = tuple(
        Field(c.key, c.key, c.type, position >= len(table.features), c.key in raw)
        for position, c in enumerate(table.columns)
    )
    return Schema(fields, table.bare_x, table.bare_y)


def checked_schema(table: Table, raw: frozenset[str], first_row: int = 0) -> Schema:
    """The table's schema, or its errors, with those that a pass over its values would add."""
    if any(found.severity == "error" for found in type_errors(table)):
        raise DataError(errors_of(table, raw, first_row))
    return schema_of(table, raw)
