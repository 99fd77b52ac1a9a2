"""A SequenceExample's feature list: each cell is a list of steps, and each step a list."""

import math

import numpy as np

from nbfeed.columns import Array, Chunk
from nbfeed.columns.chunk import starts_of
from nbfeed.findings.wording import counted
from nbfeed.records.codec.wire import WireColumn
from nbfeed.records.encodings import lists
from nbfeed.records.encodings.arrays import as_stacks, present_mask
from nbfeed.records.encodings.common import (
    TF_DTYPES,
    ParseCode,
    SchemaMismatchError,
    Stored,
    tf_dtype,
)
from nbfeed.schema.fields import Field
from nbfeed.schema.types import shape_text

kind = lists.kind


def write(field: Field, chunk: Chunk) -> WireColumn:
    step = chunk.type.shape[1:]
    flat = lists.write(field, Chunk(chunk.type, chunk.rows, chunk.real_values()))
    if None in step:
        offsets, steps = chunk.as_steps()
        return flat._replace(offsets=offsets, present=chunk.present, steps=steps)
    width = math.prod(length or 0 for length in step)
    return flat._replace(width=width, present=chunk.present, steps=starts_of(chunk.lengths()))


def read(field: Field, stored: Stored) -> Chunk:
    column_type, rows, values = (
        field.type,
        stored.block.rows,
        lists.elements(field, stored.matching),
    )
    at, counts, lengths = steps_of(stored)
    width = math.prod(length for length in column_type.shape[1:] if length is not None)
    is_wrong = lengths % width > 0 if column_type.is_nested and width else lengths != width
    if is_wrong.any():
        step = int(is_wrong.argmax())
        problem = f"has a step of {counted(lengths[step], 'value')}, not of the shape"
        row = np.searchsorted(np.cumsum(counts), step, "right")
        raise SchemaMismatchError(
            field.name, f"{problem} {shape_text(column_type.shape[1:])}", int(row)
        )
    if column_type.is_nested:
        present = present_mask(field, at, rows)
        return Chunk(column_type, rows, values, starts_of(lengths), present, starts_of(counts))
    return as_stacks(field, values, column_type.shape[1:], counts, at)


def steps_of(stored: Stored) -> tuple[Array, Array, Array]:
    """The rows that have the key, each row's number of steps, and each step's number of values."""
    rows, matching = stored.block.rows, stored.matching
    present, counts = np.zeros(rows, bool), np.zeros(rows, np.int64)
    for part in stored.parts:
        assert part.steps is not None
        present[part.rows], counts[part.rows] = True, np.diff(part.steps)
    if matching is not None and len(stored.parts) == 1:
        return matching.rows, counts, np.diff(matching.offsets)
    lengths = np.zeros(int(counts.sum()), np.int64)
    if matching is not None:
        has_values = np.zeros(rows, bool)
        has_values[matching.rows] = True
        lengths[np.repeat(has_values, counts)] = np.diff(matching.offsets)
    return np.flatnonzero(present), counts, lengths


def parse_code(field: Field) -> ParseCode:
    column_type, wire, value = field.type, TF_DTYPES[kind(field)], f"sequences[{field.key!r}]"
    if column_type.is_nested:
        inner = ", ".join(
            f"tf.io.RaggedFeature.UniformRowLength({n})" for n in column_type.shape[2:]
        )
        partitions = f", partitions=[{inner}]" if inner else ""
        spec = f"tf.io.RaggedFeature({wire}{partitions})"
        return ParseCode(spec, lists.cast(field, value))
    if not column_type.width:  # which FixedLenSequenceFeature does not take
        shape = ", ".join([f"{value}.nrows()", *map(str, column_type.shape[1:])])
        return ParseCode(
            f"tf.io.RaggedFeature({wire})", f"tf.zeros([{shape}], {tf_dtype(column_type)})"
        )
    optional = ", allow_missing=True" if column_type.has_missing else ""
    spec = f"tf.io.FixedLenSequenceFeature({list(column_type.shape[1:])}, {wire}{optional})"
    if not (column_type.ragged or column_type.has_missing):
        value = f"tf.ensure_shape({value}, {list(column_type.shape)})"
    return ParseCode(spec, lists.cast(field, value))
