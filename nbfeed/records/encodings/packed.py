"""Arrays as other programs pack them: the bytes of `Raw`, and TensorFlow Datasets' layouts."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from isal import isal_zlib

from nbfeed.columns import Array, Chunk
from nbfeed.columns.chunk import empty_values, gather_runs, starts_of
from nbfeed.findings.wording import counted, quote, size
from nbfeed.records.codec.wire import Kind, Lists, WireColumn
from nbfeed.records.encodings import lists, png
from nbfeed.records.encodings.arrays import (
    as_cells,
    as_stacks,
    byte_sizes,
    from_bytes,
    present_mask,
    require_sizes,
    single_values,
)
from nbfeed.records.encodings.common import (
    TF_DTYPES,
    ParseCode,
    SchemaMismatchError,
    Stored,
    TooLargeError,
    single_value_code,
    tf_dtype,
)
from nbfeed.records.encodings.png import decode_png
from nbfeed.records.encodings.raw import decode_raw
from nbfeed.schema.encodings import Packing
from nbfeed.schema.fields import Field
from nbfeed.schema.types import shape_text

_INTEGERS_SPEC = "tf.io.RaggedFeature(tf.int64)"


_MAX_INFLATION = 1032  # of a deflate stream
_NONE = np.zeros(0, np.int64)
_InflateError: Any = isal_zlib.error  # its stub does not say that it is an exception


def kind(field: Field) -> Kind:
    return lists.kind(field) if _packing_of(field).values == "list" else Kind.BYTES


def write(field: Field, chunk: Chunk) -> WireColumn:
    raise AssertionError("An export gives a packed column an encoding of its own first.")


def read(field: Field, stored: Stored) -> Chunk:
    packing, matching, rows = _packing_of(field), stored.matching, stored.block.rows
    if matching is not None and packing.values == "list" and field.dtype == "uint64":
        unwrapped = matching.values.astype(np.int64).view(np.uint64)
        matching = matching._replace(values=unwrapped)
    if packing.values == "list" and packing.levels < 2:
        return _one_list(field, stored._replace(matching=matching))
    counts = np.zeros(rows, np.int64)  # of the values in each row
    if matching is not None:
        counts[matching.rows] = np.diff(
            matching.offsets if matching.steps is None else matching.offsets[matching.steps]
        )
    if packing.values == "list":
        return _two_levels(field, stored, lists.elements(field, matching), counts)
    if matching is not None and not packing.levels:
        single_values(field, matching)
    owners = np.repeat(np.arange(rows), counts)
    values, shapes = _arrays(field, stored, owners)
    if not packing.levels:
        return as_cells(field, values, shapes, owners, rows)
    if packing.levels == 2:
        return _two_levels(field, stored, values, counts * field.type.width)
    at = np.unique(np.concatenate([_NONE, *(part.rows for part in stored.parts)]))
    if field.type.is_nested:
        offsets, present = starts_of(shapes.prod(1)), present_mask(field, at, rows)
        return Chunk(field.type, rows, values, offsets, present, starts_of(counts))
    return as_stacks(field, values, packing.shape, counts, at)


def _one_list(field: Field, stored: Stored) -> Chunk:
    column_type = field.type
    chunk = lists.read(field, stored)
    if column_type.has_shapes:  # its one open axis is not the first
        shapes = np.tile(np.array([length or 0 for length in column_type.shape]), (chunk.rows, 1))
        open_axis = column_type.shape.index(None)
        shapes[:, open_axis] = np.diff(chunk.bounds()) // max(column_type.width, 1)
        chunk.shapes = shapes * ~chunk.missing[:, None]
    return chunk


def _two_levels(field: Field, stored: Stored, values: Any, elements: Array) -> Chunk:
    """A chunk of lists of lists. `elements` is the number of elements in each row."""
    key, rows, width = _packing_of(field).lengths_key or "", stored.block.rows, field.type.width
    at, steps, lengths = _NONE, np.zeros(rows, np.int64), _NONE
    if (integers := stored.integers(key)) is not None:
        at, lengths = integers.rows, integers.values.astype(np.int64)
        steps[at] = np.diff(integers.offsets)
    # A length is cut to just past all that there is, so that no sum of them can overflow.
    lengths = np.where(lengths < 0, len(values) + 1, np.minimum(lengths, len(values) + 1))
    offsets, edges = starts_of(lengths * width), starts_of(steps)
    if (differs := np.diff(offsets[edges]) != elements).any():
        row = int(differs.argmax())
        problem = f"holds {counted(elements[row], 'value')}, which the lengths in {quote(key)}"
        raise SchemaMismatchError(field.name, f"{problem} do not add up to", row)
    return Chunk(field.type, rows, values, offsets, present_mask(field, at, rows), edges)


def _arrays(field: Field, stored: Stored, owners: Array) -> tuple[Array, Array]:
    """The elements and the shape of each value. `owners` are their rows."""
    packing, matching, dtype = _packing_of(field), stored.matching, field.type.numpy
    if matching is None or not len(owners):
        return empty_values(field.type), np.zeros((0, len(packing.axes)), np.int64)
    if packing.values == "png":
        values, shapes = png.arrays_of(field, matching, owners, len(packing.axes), stored.limit)
        if packing.levels:  # whose cells' shapes are made from the declared one
            step_field = Field(field.name, replace(packing, levels=0).cell_type(field.dtype))
            as_cells(step_field, values, shapes, np.arange(len(shapes)), len(shapes))
        return values, shapes
    shapes = _stated_shapes(field, stored, owners)
    needed = byte_sizes(field, shapes, owners, dtype.itemsize, stored.limit)
    data, sizes = matching.values, np.diff(matching.value_offsets)
    if packing.values == "zlib":
        data, sizes = _inflated(field, matching, owners, stored.limit)
    if None in packing.axes and packing.shape_key is None:
        lengths, rest = np.divmod(sizes, np.maximum(needed, 1))
        if (is_wrong := (rest > 0) | ((needed == 0) & (sizes > 0))).any():
            first = is_wrong.argmax()
            shape = [
                None if a is None else int(n)
                for a, n in zip(packing.axes, shapes[first], strict=True)
            ]
            problem = (
                f"holds {counted(sizes[first], 'byte')}, but {field.dtype} of shape "
                f"{shape_text(tuple(shape))} takes a multiple of {needed[first]:,}"
            )
            raise SchemaMismatchError(field.name, problem, owners[first])
        shapes[:, packing.axes.index(None)], needed = lengths, sizes
    require_sizes(field, shapes, needed, sizes, owners)
    return from_bytes(data, dtype, packing.is_big_endian), shapes


def _stated_shapes(field: Field, stored: Stored, owners: Array) -> Array:
    """Each value's declared shape, with 1 for an axis that follows from the byte count."""
    packing = _packing_of(field)
    if packing.shape_key is not None:
        return _integers(field, stored, packing.shape_key, owners, len(packing.axes))
    if math.prod(max(axis, 1) for axis in packing.shape if axis is not None) > stored.limit:
        problem = f"has the shape {packing.axes}, which is past the limit of {size(stored.limit)}"
        raise TooLargeError(field.name, problem, owners[0])
    shapes = np.ones((len(owners), len(packing.axes)), np.int64)
    for place, axis in enumerate(packing.axes):
        if isinstance(axis, str):
            shapes[:, place] = _integers(field, stored, axis, owners, 1)[:, 0]
        elif axis is not None:
            shapes[:, place] = axis
    return shapes


def _integers(field: Field, stored: Stored, key: str, owners: Array, count: int) -> Array:
    """The `count` integers that each of these rows has under another key."""
    counts, integers = np.zeros(stored.block.rows, np.int64), stored.integers(key)
    if integers is not None:
        counts[integers.rows] = np.diff(integers.offsets)
    if (is_wrong := counts[owners] != count).any() or integers is None:
        row = owners[is_wrong.argmax()]
        problem = (
            f"takes its shape from {quote(key)}, which holds {counted(counts[row], 'integer')}"
        )
        raise SchemaMismatchError(field.name, f"{problem} and not {count}", row)
    picked = gather_runs(starts_of(counts), owners)[1]
    return np.asarray(integers.values[picked].astype(np.int64).reshape(len(owners), count))


def _inflated(field: Field, matching: Lists, owners: Array, limit: int) -> tuple[Array, Array]:
    """The decompressed values, concatenated, and their sizes. `limit` applies per record."""
    parts, remaining, last = [], limit, -1
    for row, (start, stop) in zip(owners, pairwise(matching.value_offsets.tolist()), strict=True):
        if row != last:
            remaining, last = limit, row
        data = matching.values[start:stop].data
        try:
            if len(data) * _MAX_INFLATION > remaining and _inflates_past(data, remaining):
                raise TooLargeError(field.name, f"inflates past the limit of {size(limit)}", row)
            parts.append(isal_zlib.decompress(data))
        except _InflateError:
            problem = f"holds {counted(len(data), 'byte')} that are no whole zlib stream"
            raise SchemaMismatchError(field.name, problem, row) from None
        remaining -= len(parts[-1])
    return np.frombuffer(b"".join(parts), np.uint8), np.array([*map(len, parts)], np.int64)


def _inflates_past(data: Any, max_bytes: int) -> bool:
    """Whether `data` decompresses to more than `max_bytes`, measured in small steps."""
    stream, step = isal_zlib.decompressobj(), 1 << 12
    for start in range(0, len(data), step):
        if (max_bytes := max_bytes - len(stream.decompress(data[start : start + step]))) < 0:
            return True
    return False


def _packing_of(field: Field) -> Packing:
    assert isinstance(field.encoding, Packing)
    return field.encoding


def parse_code(field: Field) -> ParseCode:
    packing = _packing_of(field)
    if packing.values == "list" and packing.levels < 2:
        return lists.parse_code(field)
    others = tuple((key, _INTEGERS_SPEC) for key in packing.other_keys)
    if not packing.levels:
        return single_value_code(field, lambda cell: _array_code(field, cell))._replace(
            others=others
        )
    spec, value = "tf.io.RaggedFeature(tf.string)", f"example[{field.key!r}]"
    if packing.is_feature_list:
        value = f"sequences[{field.key!r}].values"
    if packing.values == "list":
        spec = f"tf.io.RaggedFeature({TF_DTYPES[lists.kind(field)]})"
        value = lists.cast(field, f"tf.reshape({value}, {[-1, *packing.shape]})")
    else:
        value = _stacked_code(field, value)
    if packing.levels == 2:
        value = f"tf.RaggedTensor.from_row_lengths({value}, example[{packing.lengths_key!r}])"
    return ParseCode(spec, value, others)


def _stacked_code(field: Field, values: str) -> str:
    packing = _packing_of(field)
    step_type = replace(packing, levels=0).cell_type(field.dtype)
    step = _array_code(replace(field, type=step_type), "step")
    form, options = (
        ("RaggedTensorSpec", ", ragged_rank=0") if step_type.ragged else ("TensorSpec", "")
    )
    signature = f"tf.{form}({list(step_type.shape)}, {tf_dtype(step_type)}{options})"
    return f"tf.map_fn(lambda step: {step}, {values}, fn_output_signature={signature})"


def _array_code(field: Field, cell: str) -> str:
    """The expression for one value's array, which has the field's shape."""
    packing, shape = _packing_of(field), list(field.shape)
    if packing.values == "png":
        return f"tf.ensure_shape({decode_png(field, cell)}, {shape})"
    if packing.values == "zlib":
        cell = f'tf.io.decode_compressed({cell}, "ZLIB")'
    flat = decode_raw(field, cell, packing.is_big_endian)
    if packing.shape_key is not None:
        return f"tf.ensure_shape(tf.reshape({flat}, example[{packing.shape_key!r}]), {shape})"
    # A sum is the one number of a key, whether that is parsed as a list or not.
    axes = [
        f"tf.reduce_sum(example[{axis!r}])"
        if isinstance(axis, str) and n is None
        else str(-1 if n is None else n)
        for axis, n in zip(packing.axes, shape, strict=True)
    ]
    return f"tf.reshape({flat}, [{', '.join(axes)}])"
