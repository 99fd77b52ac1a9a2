"""Building chunks from cells that state their own shapes, which must fit their field's."""

from typing import Any

import numpy as np

from nbfeed.columns import Array, Chunk
from nbfeed.columns.chunk import empty_values, starts_of
from nbfeed.findings.wording import counted, size
from nbfeed.records.codec.wire import Lists
from nbfeed.records.encodings.common import SchemaMismatchError, TooLargeError
from nbfeed.records.encodings.lists import in_categories, spread
from nbfeed.schema.fields import Field
from nbfeed.schema.types import Shape, shape_text


def single_values(field: Field, lists: Lists) -> Array:
    """The rows that have a value. Raises if any has more than one."""
    counts = np.diff(lists.offsets)
    if counts.max(initial=0) > 1:
        at = counts.argmax()
        raise SchemaMismatchError(
            field.name, f"holds {counted(counts[at], 'value')}, not one", lists.rows[at]
        )
    return np.asarray(lists.rows[counts > 0])


def byte_sizes(field: Field, shapes: Array, at: Array, itemsize: int, limit: int) -> Array:
    """The size in bytes of each shape, for the rows `at`. Raises if one exceeds `limit`."""
    if (is_negative := (shapes < 0).any(1)).any():
        first = is_negative.argmax()
        raise SchemaMismatchError(field.name, f"has the shape {_shape(shapes, first)}", at[first])
    # An empty array's other axes count too, since padding and lists give each of them room.
    spans = np.maximum(shapes, 1).prod(1, np.float64) * itemsize
    if (is_large := spans > min(limit, 1 << 62)).any():
        first = is_large.argmax()
        problem = f"has the shape {_shape(shapes, first)}, which is past the limit of {size(limit)}"
        raise TooLargeError(field.name, problem, at[first])
    return np.asarray(shapes.prod(1) * itemsize)


def require_sizes(field: Field, shapes: Array, needed: Array, sizes: Array, at: Array) -> None:
    if (differs := needed != sizes).any():
        first = differs.argmax()
        problem = (
            f"holds {counted(sizes[first], 'byte')}, but {field.dtype} of shape "
            f"{_shape(shapes, first)} takes {needed[first]:,}"
        )
        raise SchemaMismatchError(field.name, problem, at[first])


def from_bytes(data: Array, dtype: np.dtype[Any], is_big_endian: bool = False) -> Array:
    if dtype.kind == "b":  # any byte but 0 is true, and NumPy compares only 0 and 1 rightly
        return np.asarray(data != 0)
    return data.view(dtype.newbyteorder(">" if is_big_endian else "<")).astype(dtype, copy=False)


def present_mask(field: Field, at: Array, rows: int) -> Array | None:
    """The `present` mask of a chunk in which only the rows `at` have a cell."""
    present = np.zeros(rows, bool)
    present[at] = True
    if len(at) < rows and not field.type.has_missing:
        raise SchemaMismatchError(field.name, "has no value", int(present.argmin()))
    return present if field.type.has_missing else None


def as_cells(field: Field, values: Any, shapes: Array, at: Array, rows: int) -> Chunk:
    """A chunk in which the rows `at` hold arrays of `shapes`, concatenated in `values`."""
    column_type, present = field.type, present_mask(field, at, rows)
    fixed = np.array([-1 if length is None else length for length in column_type.shape], np.int64)
    is_wrong = shapes.shape[1] != len(fixed) or ((fixed >= 0) & (shapes != fixed)).any(1)
    if np.any(is_wrong):
        first = int(np.argmax(is_wrong))
        problem = f"has the shape {_shape(shapes, first)}, not {shape_text(column_type.shape)}"
        raise SchemaMismatchError(field.name, problem, at[first])
    values = in_categories(field, values)
    if not column_type.shape:
        is_complete = present is None or len(at) == rows
        return Chunk(
            column_type, rows, values if is_complete else spread(values, present), None, present
        )
    if not (column_type.ragged or column_type.has_missing):
        return Chunk(column_type, rows, values)
    all_shapes = np.zeros((rows, len(fixed)), np.int64)
    all_shapes[at] = shapes
    kept = all_shapes if column_type.has_shapes else None
    return Chunk(column_type, rows, values, starts_of(all_shapes.prod(1)), present, None, kept)


def as_stacks(field: Field, values: Any, step: Shape, counts: Array, at: Array) -> Chunk:
    """As `as_cells`, where each row has its count of steps, and all steps have one shape."""
    shapes = np.tile(np.array([0, *step], np.int64), (len(at), 1))
    shapes[:, 0] = counts[at]
    return as_cells(field, values, shapes, at, len(counts))


def no_cells(field: Field, rows: int) -> Chunk:
    shapes = np.zeros((0, len(field.shape)), np.int64)
    return as_cells(field, empty_values(field.type), shapes, np.zeros(0, np.int64), rows)


def _shape(shapes: Array, at: Any) -> tuple[int, ...]:
    return tuple(shapes[at].tolist())
