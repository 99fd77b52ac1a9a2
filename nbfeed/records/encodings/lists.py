"""The usual encoding: a cell's elements as one list of int64, float32 or bytes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.columns import Array, Chunk
from nbfeed.columns.chunk import empty_values, starts_of, string_parts, strings_from
from nbfeed.columns.to_frames import category_values
from nbfeed.findings.wording import counted
from nbfeed.records.codec.wire import Kind, Lists, WireColumn
from nbfeed.records.encodings.common import TF_DTYPES, ParseCode, SchemaMismatchError, Stored
from nbfeed.schema.fields import Field
from nbfeed.schema.types import shape_text


def kind(field: Field) -> Kind:
    if field.type.is_string:
        return Kind.BYTES
    return Kind.FLOAT if field.type.numpy.kind == "f" else Kind.INT64


def write(field: Field, chunk: Chunk) -> WireColumn:
    list_kind, values, value_offsets = kind(field), chunk.values, None
    if list_kind == Kind.BYTES:
        value_offsets, values = string_parts(values)
    elif list_kind == Kind.INT64:
        if chunk.type.is_time:
            values = values.view(np.int64)
        is_byte = values.dtype.kind in "bu" and values.itemsize == 1
        values = values.astype(np.uint8 if is_byte else np.int64, copy=False)
    elif values.dtype != np.float32:
        with np.errstate(all="ignore"):
            values = values.astype(np.float32)
    layout = chunk.offsets, chunk.type.width, chunk.present
    return WireColumn(
        field.key.encode(), list_kind, np.ascontiguousarray(values), value_offsets, *layout
    )


def read(field: Field, stored: Stored) -> Chunk:
    column_type, lists, rows = field.type, stored.matching, stored.block.rows
    values = elements(field, lists)
    is_regular = lists is not None and len(lists.rows) == rows and lists.width == column_type.width
    if is_regular and not (column_type.ragged or column_type.has_missing):
        return Chunk(column_type, rows, values)
    lengths = np.zeros(rows, np.int64)
    if lists is not None:
        lengths[lists.rows] = np.diff(lists.offsets)
    return into_cells(field, values, lengths, stored.parts)


def parse_code(field: Field) -> ParseCode:
    column_type, wire, value = field.type, TF_DTYPES[kind(field)], f"example[{field.key!r}]"
    if column_type.ragged or column_type.has_missing or column_type.width == 0:
        spec, value = f"tf.io.RaggedFeature({wire})", shaped(field, value)
    else:
        spec = f"tf.io.FixedLenFeature({list(column_type.shape)}, {wire})"
    return ParseCode(spec, cast(field, value))


def cast(field: Field, value: str) -> str:
    """The expression that gives parsed integers the field's dtype."""
    column_type = field.type
    is_narrow = column_type.numpy.kind in "biu" and column_type.dtype != "int64"
    return f"tf.cast({value}, tf.{column_type.numpy.name})" if is_narrow else value


def shaped(field: Field, flat: str) -> str:
    """The expression that gives flat values the field's shape."""
    shape = [-1 if length is None else length for length in field.shape]
    if field.type.has_missing and not field.type.ragged:
        return f"or_default({flat}, {shape})"
    return flat if shape == [-1] else f"tf.reshape({flat}, {shape})"


def into_cells(field: Field, values: Any, lengths: Array, parts: Sequence[Lists]) -> Chunk:
    """A chunk whose rows have `lengths` elements. An empty list of any kind counts as a cell."""
    column_type, rows = field.type, len(lengths)
    present = lengths > 0
    for part in parts:
        if column_type.shape and part.kind:
            present[part.rows] = True
    is_complete = bool(present.all())
    if column_type.ragged:
        is_wrong = (
            column_type.width != 1
            and (lengths % column_type.width if column_type.width else lengths) > 0
        )
    else:
        is_wrong = present & (lengths != column_type.width)
    if np.any(
        is_wrong := is_wrong if is_complete or column_type.has_missing else is_wrong | ~present
    ):
        row = int(np.argmax(is_wrong))
        problem = f"holds {counted(lengths[row], 'value')}, which do not have the shape"
        raise SchemaMismatchError(field.key, f"{problem} {shape_text(column_type.shape)}", row)
    mask = present if column_type.has_missing else None
    if column_type.ragged or (column_type.shape and column_type.has_missing):
        return Chunk(column_type, rows, values, starts_of(lengths), mask)
    return Chunk(column_type, rows, values if is_complete else spread(values, present), None, mask)


def elements(field: Field, lists: Lists | None) -> Any:
    return empty_values(field.type) if lists is None else in_categories(field, _typed(field, lists))


def in_categories(field: Field, values: Any) -> Any:
    if field.type.categories is not None and len(values):
        is_in = pc.is_in if field.type.is_string else np.isin
        if not np.all(is_in(values, category_values(field.type))):
            raise SchemaMismatchError(field.key, "has a value that is not among its categories")
    return values


def as_text(field: Field, strings: Any) -> Any:
    try:
        return strings.cast(pa.large_string())
    except pa.ArrowInvalid:
        raise SchemaMismatchError(field.key, "is not UTF-8 text") from None


def _typed(field: Field, lists: Lists) -> Any:
    column_type, values = field.type, lists.values
    if column_type.is_string:
        if column_type.dtype == "bytes" or values.max(initial=0) < 0x80:
            return strings_from(column_type.dtype, lists.value_offsets, values)
        return as_text(field, strings_from("bytes", lists.value_offsets, values))
    dtype = column_type.numpy
    if dtype == values.dtype:
        return values
    if column_type.is_time:
        return values.astype(np.int64, copy=False).view(dtype)
    if dtype.kind in "biu" and not np.can_cast(values.dtype, dtype) and len(values):
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if int(values.min()) < low or int(values.max()) > high:
            raise SchemaMismatchError(field.key, f"has values beyond {dtype.name}")
    with np.errstate(all="ignore"):
        return values.astype(dtype)


def spread(values: Any, present: Any) -> Any:
    if isinstance(values, np.ndarray):
        filled = np.zeros(len(present), values.dtype)
        filled[present] = values
        return filled
    return values.take(pa.array(np.cumsum(present) - 1, mask=~present))
