"""The `tensor` encoding: a cell as `tf.io.serialize_tensor` writes it, with its dtype and shape."""

import math
from functools import lru_cache
from itertools import pairwise, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf.message import DecodeError

from nbfeed.columns import Array, Chunk
from nbfeed.columns.chunk import string_parts, strings_from
from nbfeed.findings.wording import counted, size
from nbfeed.records.codec import current_codec
from nbfeed.records.codec.wire import Kind, Lists, WireColumn, varint
from nbfeed.records.encodings import raw
from nbfeed.records.encodings.arrays import (
    as_cells,
    byte_sizes,
    from_bytes,
    no_cells,
    require_sizes,
    single_values,
)
from nbfeed.records.encodings.common import (
    ParseCode,
    SchemaMismatchError,
    Stored,
    single_value_code,
    tf_dtype,
)
from nbfeed.records.encodings.lists import as_text
from nbfeed.records.messages import PlainTensor
from nbfeed.schema.encodings import MAX_AXES
from nbfeed.schema.fields import Field
from nbfeed.schema.types import ColumnType

# By TensorFlow's number: the dtype, and the list that may hold its elements in place of the
# content, with the type in which that list's numbers are the elements' bits.
_DTYPES = {
    1: ("float32", "float_val", "<u4"),
    2: ("float64", "double_val", "<u8"),
    3: ("int32", "int_val", "<i4"),
    4: ("uint8", "int_val", "u1"),
    5: ("int16", "int_val", "<i2"),
    6: ("int8", "int_val", "i1"),
    7: ("bytes", "string_val", "O"),
    8: ("complex64", "scomplex_val", "<u4"),
    9: ("int64", "int64_val", "<i8"),
    10: ("bool", "bool_val", "u1"),
    17: ("uint16", "int_val", "<u2"),
    18: ("complex128", "dcomplex_val", "<u8"),
    19: ("float16", "half_val", "<u2"),
    22: ("uint32", "uint32_val", "<u4"),
    23: ("uint64", "uint64_val", "<u8"),
}
_NUMBERS = {dtype: number for number, (dtype, _, _) in _DTYPES.items()}
_BFLOAT16 = 14
_MAX_REPEATED_BYTES = 256_000_000  # in one block of records
_BYTES_PER_STRING = 16  # its offset in Arrow, and its place in a list on the way there
_NOTHING = pa.scalar(b"", pa.large_binary())

kind = raw.kind


def write(field: Field, chunk: Chunk) -> WireColumn:
    column_type = chunk.type
    if column_type.is_string:
        cells = _string_tensors(chunk)
    else:
        start = _dtype_number(column_type), column_type.numpy.itemsize
        if column_type.ragged:
            shapes, codes = _distinct(chunk.cell_shapes())
            listed = [_header(*start, *shape) for shape in shapes.tolist()]
            headers = pa.array(listed, pa.large_binary()).take(codes)
        else:
            headers = pa.scalar(_header(*start, *column_type.shape), pa.large_binary())
        data, edges = raw.cell_bytes(chunk)
        cells = pc.binary_join_element_wise(headers, strings_from("bytes", edges, data), _NOTHING)
    edges, data = string_parts(cells)
    return WireColumn(field.key.encode(), Kind.BYTES, data, edges, None, 1, chunk.present)


def read(field: Field, stored: Stored) -> Chunk:
    column_type, lists, rows = field.type, stored.matching, stored.block.rows
    if lists is None or not len(at := single_values(field, lists)):
        return no_cells(field, rows)
    tensors = current_codec().read_tensors(lists.values, lists.value_offsets)
    if (
        tensors is not None
        and tensors.dtype_number == _dtype_number(column_type)
        and not column_type.is_string
    ):
        needed = byte_sizes(field, tensors.shapes, at, column_type.numpy.itemsize, stored.limit)
        if (needed == tensors.sizes).all():
            edges = np.stack([tensors.starts, tensors.starts + tensors.sizes], 1).ravel()
            runs = strings_from("bytes", edges, lists.values).take(np.arange(0, len(edges), 2))
            values = from_bytes(string_parts(runs)[1][: needed.sum()], column_type.numpy)
            return as_cells(field, values, tensors.shapes, at, rows)
    return as_cells(field, *_by_protobuf(field, lists, at, stored.limit), at, rows)


def parse_code(field: Field) -> ParseCode:
    dtype, shape = tf_dtype(field.type), list(field.shape)
    return single_value_code(
        field, lambda cell: f"tf.ensure_shape(tf.io.parse_tensor({cell}, {dtype}), {shape})"
    )


def widest_type(lists: Lists) -> ColumnType:
    """The widest type with the dtype and rank of the first tensor, of which there must be one."""
    row = lists.rows[(np.diff(lists.offsets) > 0).argmax()]
    if lists.kind != Kind.BYTES or lists.steps is not None:
        what = lists.kind.field_name if lists.steps is None else "feature list"
        raise SchemaMismatchError(lists.key, f"is a {what}, and not one value of bytes", row)
    first = _message(lists.key, lists.values[lists.value_offsets[0] : lists.value_offsets[1]], row)
    return ColumnType(_DTYPES[first.dtype][0], (None,) * len(first.shape.dim))


def _distinct(shapes: Array) -> tuple[Array, Array]:
    """The distinct rows of `shapes`, and the number of each row among them."""
    whole_rows = np.ascontiguousarray(shapes).view(f"V{shapes.shape[1] * shapes.itemsize}").ravel()
    _, firsts, codes = np.unique(whole_rows, return_index=True, return_inverse=True)
    return shapes[firsts], codes


def _dtype_number(column_type: ColumnType) -> int:
    if column_type.is_string:
        return _NUMBERS["bytes"]
    return _NUMBERS["int64" if column_type.is_time else column_type.numpy.name]


@lru_cache(1 << 12)
def _header(number: int, itemsize: int, *shape: int) -> bytes:
    """The serialised bytes of a tensor, up to its content."""
    message = PlainTensor(dtype=number, shape={"dim": [{"size": n} if n else {} for n in shape]})
    message.shape.SetInParent()
    total = itemsize * math.prod(shape)
    return bytes(message.SerializeToString() + (b"\x22" + varint(total) if total else b""))


def _string_tensors(chunk: Chunk) -> Any:
    strings = chunk.values.cast(pa.large_binary()).fill_null(b"").to_pylist()
    cells = zip(chunk.cell_shapes().tolist(), pairwise(chunk.bounds().tolist()), strict=True)
    tensors = [
        _header(_NUMBERS["bytes"], 0, *shape)
        + PlainTensor(string_val=strings[start:stop]).SerializeToString()
        for shape, (start, stop) in cells
    ]
    return pa.array(tensors, pa.large_binary())


def _message(key: str, data: Array, row: int) -> Any:
    try:
        message = PlainTensor.FromString(data.tobytes())
    except DecodeError:
        message = PlainTensor()
    if message.dtype == _BFLOAT16:
        raise SchemaMismatchError(key, "holds a tensor of bfloat16, which NumPy does not have", row)
    has_shape = message.HasField("shape") and not message.shape.unknown_rank
    if message.dtype not in _DTYPES or not has_shape or len(message.shape.dim) > MAX_AXES:
        problem = f"holds {counted(len(data), 'byte')} that are no serialised tensor"
        raise SchemaMismatchError(key, problem, row)
    return message


def _by_protobuf(field: Field, lists: Lists, at: Array, limit: int) -> tuple[Any, Array]:
    """The elements and shapes of tensors in any form that `tf.io.parse_tensor` takes."""
    column_type, number, shapes, messages = field.type, _dtype_number(field.type), [], []
    for row, (start, stop) in zip(at.tolist(), pairwise(lists.value_offsets.tolist()), strict=True):
        messages.append(message := _message(field.name, lists.values[start:stop], row))
        shapes.append(shape := tuple(axis.size for axis in message.shape.dim))
        if (message.dtype, len(shape)) != (number, len(column_type.shape)):
            problem = (
                f"holds a tensor of {_DTYPES[message.dtype][0]} and shape {shape}, among tensors "
                f"of {column_type.dtype} with {counted(len(column_type.shape), 'axis', 'axes')}"
            )
            raise SchemaMismatchError(field.name, problem, row)
    stacked = np.array(shapes, np.int64).reshape(len(at), len(column_type.shape))
    needed = byte_sizes(field, stacked, at, column_type.numpy.itemsize, limit)
    if column_type.is_string:
        return _strings(field, messages, stacked, at, limit), stacked
    contents = [_stored_bytes(message) for message in messages]
    sizes = np.array([len(data) for data in contents])
    # A short list repeats its last number, and an empty one stands for zeros.
    is_list = np.array([not message.content for message in messages])
    lacking = np.maximum(needed - sizes, 0) * is_list
    require_sizes(field, stacked, needed, sizes + lacking, at)
    _limit_repeats(field, "numbers", lacking, at, limit)
    itemsize = column_type.numpy.itemsize
    whole = (
        data + (data[-itemsize:] or bytes(itemsize)) * (count // itemsize)
        for data, count in zip(contents, lacking.tolist(), strict=True)
    )
    return from_bytes(np.frombuffer(bytearray().join(whole), np.uint8), column_type.numpy), stacked


def _strings(field: Field, messages: list[Any], shapes: Array, at: Array, limit: int) -> Any:
    """A short list repeats its last string, and an empty one stands for empty strings."""
    counts, needed = np.array([len(message.string_val) for message in messages]), shapes.prod(1)
    has_content = np.array([bool(message.content) for message in messages])
    if (differs := (counts > needed) | (has_content & (counts < needed))).any():
        first = differs.argmax()
        problem = f"holds {counted(counts[first], 'string')}, but has the shape"
        raise SchemaMismatchError(
            field.name, f"{problem} {tuple(shapes[first].tolist())}", at[first]
        )
    lacking, lasts = needed - counts, [m.string_val[-1] if m.string_val else b"" for m in messages]
    repeat_bytes = np.array([len(last) + _BYTES_PER_STRING for last in lasts], np.float64)
    _limit_repeats(field, "strings", lacking * repeat_bytes, at, limit)
    listed: list[bytes] = []
    for message, last, count in zip(messages, lasts, lacking.tolist(), strict=True):
        listed += message.string_val
        listed += repeat(last, count)
    strings = pa.array(listed, pa.large_binary())
    return as_text(field, strings) if field.dtype == "text" else strings


def _limit_repeats(field: Field, what: str, added_bytes: Array, at: Array, limit: int) -> None:
    """Raise if repeated values exceed the limit, since a few bytes can stand for gigabytes."""
    limit = min(limit, _MAX_REPEATED_BYTES)
    if (is_past := added_bytes.cumsum(dtype=np.float64) > limit).any():
        problem = f"repeats {what} to fill more than {size(limit)}"
        raise SchemaMismatchError(field.name, problem, at[is_past.argmax()])


def _stored_bytes(message: Any) -> bytes:
    _, name, bits = _DTYPES[message.dtype]
    if content := message.content:
        return bytes(content)
    numbers = np.array(getattr(message, name), np.uint64 if bits == "<u8" else np.int64)
    return numbers.astype(bits).tobytes()
