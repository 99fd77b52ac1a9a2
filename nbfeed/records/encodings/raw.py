"""The `raw` encoding: a cell's little-endian bytes as one value, so that every bit is kept."""

import numpy as np

from nbfeed.columns import Array, Chunk
from nbfeed.columns.chunk import empty_values
from nbfeed.records.codec.wire import Kind, WireColumn
from nbfeed.records.encodings.arrays import from_bytes
from nbfeed.records.encodings.common import ParseCode, SchemaMismatchError, Stored, tf_dtype
from nbfeed.records.encodings.lists import in_categories, into_cells, shaped
from nbfeed.schema.fields import Field


def kind(field: Field) -> Kind:
    return Kind.BYTES


def write(field: Field, chunk: Chunk) -> WireColumn:
    return WireColumn(field.key.encode(), Kind.BYTES, *cell_bytes(chunk), None, 1, chunk.present)


def cell_bytes(chunk: Chunk) -> tuple[Array, Array]:
    """The little-endian bytes of all cells, and the edges between them."""
    values = chunk.values
    stored = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).view(np.uint8)
    return stored, chunk.bounds() * values.itemsize


def read(field: Field, stored: Stored) -> Chunk:
    dtype, lengths = field.type.numpy, np.zeros(stored.block.rows, np.int64)
    if (lists := stored.matching) is None:
        return into_cells(field, empty_values(field.type), lengths, stored.parts)
    if (np.diff(lists.offsets) != 1).any() or (lists.value_offsets % dtype.itemsize).any():
        raise SchemaMismatchError(field.key, f"is not one run of {dtype.name} values")
    values = in_categories(field, from_bytes(lists.values, dtype))
    lengths[lists.rows] = np.diff(lists.value_offsets) // dtype.itemsize
    return into_cells(field, values, lengths, stored.parts)


def parse_code(field: Field) -> ParseCode:
    spec, value = "tf.io.FixedLenFeature([], tf.string)", f"example[{field.key!r}]"
    if field.type.has_missing:
        spec, value = "tf.io.RaggedFeature(tf.string)", f"tf.strings.reduce_join({value})"
    return ParseCode(spec, shaped(field, decode_raw(field, value)))


def decode_raw(field: Field, value: str, is_big_endian: bool = False) -> str:
    dtype, order = tf_dtype(field.type), ", little_endian=False" if is_big_endian else ""
    if dtype in ("tf.uint32", "tf.uint64"):  # which decode_raw does not offer
        return f"tf.bitcast(tf.io.decode_raw({value}, tf.{dtype[4:]}{order}), {dtype})"
    return f"tf.io.decode_raw({value}, {dtype}{order})"
