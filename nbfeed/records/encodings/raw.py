"""The `raw` encoding: a cell's little-endian bytes as one value, so that every bit is kept."""

from collections.abc import Sequence

import numpy as np

from nbfeed.columns import Chunk
from nbfeed.columns.chunk import empty_values
from nbfeed.records.codec.wire import Kind, Lists, WireColumn
from nbfeed.records.encodings.lists import MisfitError, ParseCode, in_categories, into_cells, shaped
from nbfeed.schema.fields import Field


def kind(field: Field) -> Kind:
    return Kind.BYTES


def write(field: Field, chunk: Chunk) -> WireColumn:
    values = chunk.values
    stored = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).view(np.uint8)
    edges = chunk.bounds() * values.itemsize
    return WireColumn(field.key.encode(), Kind.BYTES, stored, edges, None, 1, chunk.present)


def read(field: Field, own: Lists | None, parts: Sequence[Lists], rows: int) -> Chunk:
    dtype, lengths = field.type.numpy, np.zeros(rows, np.int64)
    if own is None:
        return into_cells(field, empty_values(field.type), lengths, parts)
    if (np.diff(own.offsets) != 1).any() or (own.value_offsets % dtype.itemsize).any():
        raise MisfitError(field.key, f"is not one run of {dtype.name} values")
    values = own.values.view(dtype.newbyteorder("<")).astype(dtype, copy=False)
    lengths[own.rows] = np.diff(own.value_offsets) // dtype.itemsize
    return into_cells(field, in_categories(field, values), lengths, parts)


def parse_code(field: Field) -> ParseCode:
    spec, value = "tf.io.FixedLenFeature([], tf.string)", f"example[{field.key!r}]"
    if field.type.has_missing:
        spec, value = "tf.io.RaggedFeature(tf.string)", f"tf.strings.reduce_join({value})"
    dtype = "int64" if field.type.is_time else field.type.numpy.name
    if dtype in ("uint32", "uint64"):  # which decode_raw does not offer
        value = f"tf.bitcast(tf.io.decode_raw({value}, tf.{dtype[1:]}), tf.{dtype})"
    else:
        value = f"tf.io.decode_raw({value}, tf.{dtype})"
    return ParseCode(spec, shaped(field, value))
