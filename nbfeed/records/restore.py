"""From decoded lists back to typed chunks: the reverse of `store`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.columns import Array, Chunk
from nbfeed.columns.chunk import empty_values, null_chunk, starts_of, strings_from
from nbfeed.columns.to_frames import category_values
from nbfeed.findings.wording import quote
from nbfeed.records.schema import Field, Schema
from nbfeed.records.wire import Decoded, Kind, Lists


class MisfitError(Exception):
    """The records are not what the schema says."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{quote(key)} {problem}")


def restore(decoded: Decoded, schema: Schema, whole: Schema | None = None) -> list[Chunk]:
    """A chunk for each field of `schema`. Any key outside `whole`, if given, is a misfit."""
    by_key = defaultdict(list)
    for lists in decoded.columns:
        by_key[lists.key, lists.steps is not None].append(lists)
    if whole is not None:
        for key, _ in by_key.keys() - {(field.key, field.is_sequence) for field in whole.fields}:
            raise MisfitError(key, "is in the data, but not in the schema")
    return [_column(f, by_key.get((f.key, f.is_sequence), []), decoded.rows) for f in schema.fields]


def no_rows(schema: Schema) -> list[Chunk]:
    return restore(Decoded(0, []), schema)


def _column(field: Field, parts: Sequence[Lists], rows: int) -> Chunk:
    column_type = field.type
    own = next((part for part in parts if part.kind == field.kind != Kind.NONE), None)
    if any(part.offsets[-1] for part in parts if part is not own):
        raise MisfitError(field.key, f"is not a {field.kind.field_name}")
    if column_type.dtype == "null":
        return null_chunk(column_type, rows)
    values = empty_values(column_type) if own is None else _values(field, own)
    if field.is_sequence:
        return _sequences(field, parts, values, rows)

    is_regular = own is not None and len(own.rows) == rows and own.width == column_type.width
    if is_regular and not (field.raw or column_type.ragged or column_type.has_missing):
        return Chunk(column_type, rows, values)

    present, lengths = np.zeros(rows, bool), np.zeros(rows, np.int64)
    if own is not None:
        counts = (
            np.diff(own.value_offsets) // values.itemsize if field.raw else np.diff(own.offsets)
        )
        if len(own.rows) == rows:
            present[:], lengths = True, counts
        else:
            lengths[own.rows] = counts
    for part in parts:
        if part.kind and not present.all():
            present[part.rows] = True
    if not column_type.shape:
        present = lengths > 0

    width, is_complete = column_type.width, bool(present.all())
    if column_type.ragged:
        fits = width == 1 or not (lengths % width).any()
    else:
        fits = bool(((lengths if is_complete else lengths[present]) == width).all())
    if not fits or not (is_complete or column_type.has_missing):
        raise MisfitError(field.key, f"does not have the shape {column_type.shape} in every record")
    marked = present if column_type.has_missing else None
    if column_type.ragged or (column_type.shape and column_type.has_missing):
        return Chunk(column_type, rows, values, starts_of(lengths), marked)
    return Chunk(
        column_type, rows, values if is_complete else _spread(values, present), None, marked
    )


def _spread(values: Any, present: Array) -> Any:
    if isinstance(values, np.ndarray):
        spread = np.zeros(len(present), values.dtype)
        spread[present] = values
        return spread
    return values.take(pa.array(np.cumsum(present) - 1, mask=~present))


def _values(field: Field, own: Lists) -> Any:
    values = _raw_values(field, own) if field.raw else _listed_values(field, own)
    if field.type.categories is not None and len(values):
        categories = category_values(field.type)
        known = (
            pc.is_in(values, categories) if field.type.is_string else np.isin(values, categories)
        )
        if not np.all(known):
            raise MisfitError(field.key, "has a value that is not among its categories")
    return values


def _raw_values(field: Field, own: Lists) -> Any:
    dtype = field.type.numpy
    if (np.diff(own.offsets) != 1).any() or (own.value_offsets % dtype.itemsize).any():
        raise MisfitError(field.key, f"is not one run of {dtype.name} values")
    return own.values.view(dtype.newbyteorder("<")).astype(dtype, copy=False)


def _listed_values(field: Field, own: Lists) -> Any:
    column_type, values = field.type, own.values
    if column_type.is_string:
        if column_type.dtype == "bytes" or values.max(initial=0) < 0x80:
            return strings_from(column_type.dtype, own.value_offsets, values)
        try:
            return strings_from("bytes", own.value_offsets, values).cast(pa.large_string())
        except pa.ArrowInvalid:
            raise MisfitError(field.key, "is not UTF-8 text") from None
    dtype = column_type.numpy
    if column_type.is_time:
        return values.astype(np.int64, copy=False).view(dtype)
    if dtype.kind in "biu" and not np.can_cast(values.dtype, dtype) and len(values):
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if int(values.min()) < low or int(values.max()) > high:
            raise MisfitError(field.key, f"has values beyond {dtype.name}")
    with np.errstate(all="ignore"):
        return values.astype(dtype, copy=False)


def _sequences(field: Field, parts: Sequence[Lists], values: Any, rows: int) -> Chunk:
    present, step_counts = np.zeros(rows, bool), np.zeros(rows, np.int64)
    for part in parts:
        assert part.steps is not None
        present[part.rows], step_counts[part.rows] = True, np.diff(part.steps)
    lengths = np.zeros(int(step_counts.sum()), np.int64)
    for part in parts:
        if part.offsets[-1]:
            has_values = np.zeros(rows, bool)
            has_values[part.rows] = True
            lengths[np.repeat(has_values, step_counts)] = np.diff(part.offsets)
    marked = present if field.type.has_missing else None
    return Chunk(field.type, rows, values, starts_of(lengths), marked, starts_of(step_counts))
