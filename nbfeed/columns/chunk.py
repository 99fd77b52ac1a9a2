"""Chunks: some rows of one column, in the flat layout that the rest of nbfeed reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nbfeed.schema.types import ColumnType

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = slice | Array


@dataclass(slots=True)
class Chunk:
    """The elements of `rows` cells, flat and row-major.

    `values` is a large Arrow array for text and bytes, and a NumPy array otherwise. Cell `i` is
    `values[offsets[i]:offsets[i + 1]]`. With no offsets, every cell takes `type.width` elements,
    missing ones too. For lists of lists, `steps` groups the lists that `offsets` bounds into rows.
    Where the type `has_shapes`, `shapes` has a row for each cell, of zeros for a missing one.
    """

    type: ColumnType
    rows: int
    values: Any
    offsets: Array | None = None
    present: Array | None = None
    steps: Array | None = None
    shapes: Array | None = None

    @property
    def missing(self) -> Array:
        """Which rows have no cell."""
        return np.zeros(self.rows, bool) if self.present is None else ~self.present

    def blank_rows(self) -> Array:
        """Which rows have no cell, or one that holds NaN or NaT."""
        if self.type.is_float or self.type.numpy.kind == "c":
            return np.asarray(self.missing | self.rows_with(np.isnan(self.values)))
        if self.type.is_time and self.type.shape:
            return np.asarray(self.missing | self.rows_with(np.isnat(self.values)))
        return self.missing

    def bounds(self) -> Array:
        """Where each row's elements start, and where the last row's end."""
        if self.offsets is None:
            return np.arange(self.rows + 1, dtype=np.int64) * self.type.width
        return self.offsets if self.steps is None else self.offsets[self.steps]

    def lengths(self) -> Array:
        """The length of each cell's first axis, or 0 for a missing cell."""
        if self.steps is not None:
            return np.diff(self.steps)
        if self.shapes is not None:
            return self.shapes[:, 0]
        if (fixed := self.type.shape[0]) is not None:
            return ~self.missing * np.int64(fixed)
        return np.diff(self.bounds()) // self.type.width

    def cell_shapes(self) -> Array:
        """The shape of each cell, as one row per cell. The column must hold arrays."""
        if self.shapes is not None:
            return self.shapes
        shape = np.array([length or 0 for length in self.type.shape], np.int64)
        shapes = ~self.missing[:, None] * shape
        if self.type.ragged:
            shapes[:, 0] = self.lengths()
        return np.asarray(shapes)

    def as_steps(self) -> tuple[Array, Array]:
        """`offsets` and `steps` for `real_values`, with a list for each step of the first axis."""
        if self.steps is not None and self.offsets is not None:
            return self.offsets, self.steps
        shapes = self.cell_shapes()
        return starts_of(np.repeat(shapes[:, 1:].prod(1), shapes[:, 0])), starts_of(shapes[:, 0])

    def rows_with(self, mask: Array) -> Array:
        """Which rows hold an element where `mask` is True. Missing rows hold none."""
        if self.offsets is None:
            has_match: Array = np.asarray(mask.reshape(self.rows, self.type.width).any(axis=1))
        else:
            has_match = np.diff(starts_of(mask)[self.bounds()]) > 0
        return has_match if self.present is None else has_match & self.present

    def real_values(self) -> Any:
        """The elements, without the placeholders of missing rows."""
        if self.present is None or self.offsets is not None:
            return self.values
        kept = np.repeat(self.present, self.type.width)
        return self.values.filter(kept) if self.type.is_string else self.values[kept]

    def sizes(self) -> Array:
        """The bytes that each row takes."""
        if self.type.is_string and not self.type.shape:
            return np.diff(string_parts(self.values)[0]) + 8
        if self.type.is_string:
            bounds = self.bounds()
            return np.asarray(np.diff(string_parts(self.values)[0][bounds] + 8 * bounds))
        return np.diff(self.bounds()) * int(self.values.itemsize)

    def take(self, rows: Rows) -> "Chunk":
        """A chunk of the given rows. For a slice, it shares its values with this chunk."""
        if isinstance(rows, slice):
            return self._slice(rows.start, min(rows.stop, self.rows))
        steps = offsets = None
        picked, width = rows, self.type.width
        if self.steps is not None:
            steps, picked = gather_runs(self.steps, picked)
        if self.offsets is not None:
            offsets, picked = gather_runs(self.offsets, picked)
            values = self.values.take(picked)
        elif width == 1:
            values = self.values.take(picked)
        elif self.type.is_string:
            indices = picked[:, None] * np.int64(width) + np.arange(width)
            values = self.values.take(indices.ravel())
        else:
            values = self.values.reshape(self.rows, width).take(picked, 0).ravel()
        present = None if self.present is None else self.present[rows]
        shapes = None if self.shapes is None else self.shapes[rows]
        return Chunk(self.type, len(rows), values, offsets, present, steps, shapes)

    def _slice(self, start: int, stop: int) -> "Chunk":
        if (start, stop) == (0, self.rows):
            return self
        present = None if self.present is None else self.present[start:stop]
        shapes = None if self.shapes is None else self.shapes[start:stop]
        rows, steps, offsets = stop - start, None, None
        if self.steps is not None:
            steps = self.steps[start : stop + 1] - self.steps[start]
            start, stop = self.steps[start], self.steps[stop]
        if self.offsets is not None:
            offsets = self.offsets[start : stop + 1] - self.offsets[start]
            start, stop = self.offsets[start], self.offsets[stop]
        else:
            start, stop = start * self.type.width, stop * self.type.width
        return Chunk(self.type, rows, self.values[start:stop], offsets, present, steps, shapes)

    def typed(self, column_type: ColumnType) -> "Chunk":
        return self if column_type is self.type else replace(self, type=column_type)

    def widened(self, wanted: ColumnType) -> "Chunk":
        """The same rows in the layout of the wider type `wanted`."""
        present = ~self.missing if wanted.has_missing else None
        has_no_values = self.type.dtype == "null" or self.type.dtype_is_placeholder
        values = empty_values(wanted) if has_no_values else self.values
        offsets = self.offsets
        if offsets is None and wanted.shape and (wanted.ragged or wanted.has_missing):
            offsets = starts_of(~self.missing * self.type.width)
            values = values if has_no_values else self.real_values()
        elif self.type.dtype == "null":
            blank = pa.nulls if wanted.is_string else np.zeros
            values = blank(self.rows, values.type if wanted.is_string else values.dtype)
        if not wanted.is_string:
            values = values.astype(wanted.numpy, copy=False)
        steps = shapes = None
        if wanted.is_nested or wanted.has_shapes:
            # No cells and a bare `[]` have fewer axes than the column.
            axes = (*self.type.shape, *[0] * (len(wanted.shape) - len(self.type.shape)))
            full = self.typed(replace(self.type, shape=axes))
            if wanted.is_nested:
                offsets, steps = full.as_steps()
            else:
                shapes = full.cell_shapes()
                shapes = np.where(self.missing[:, None], 0, _with_fixed_axes(shapes, wanted))
        return Chunk(wanted, self.rows, values, offsets, present, steps, shapes)

    def narrowed(self, wanted: ColumnType) -> "Chunk":
        """The reverse of `widened`, for a type that all its cells are known to have."""
        has_offsets = wanted.ragged or (bool(wanted.shape) and wanted.has_missing)
        return Chunk(
            wanted,
            self.rows,
            self.values.cast(string_type(wanted.dtype)) if wanted.is_string else self.values,
            self.offsets if has_offsets else None,
            self.present if wanted.has_missing else None,
            self.steps,
            self.shapes if wanted.has_shapes else None,
        )


def _with_fixed_axes(shapes: Array, column_type: ColumnType) -> Array:
    fixed = np.array([-1 if length is None else length for length in column_type.shape])
    return np.where(fixed < 0, shapes, fixed)


def null_chunk(column_type: ColumnType, rows: int) -> Chunk:
    """Rows of a column in which every cell is missing."""
    return Chunk(column_type, rows, np.zeros(rows, column_type.numpy), present=np.zeros(rows, bool))


def concat(chunks: Sequence[Chunk]) -> Chunk:
    """Concatenate one or more chunks, which have the same type and layout."""
    first = chunks[0]
    if len(chunks) == 1:
        return first

    def joined(name: str) -> Array | None:
        if getattr(first, name) is None:
            return None
        return starts_of(np.concatenate([np.diff(getattr(chunk, name)) for chunk in chunks]))

    join = pa.concat_arrays if first.type.is_string else np.concatenate
    present = None if first.present is None else ~np.concatenate([c.missing for c in chunks])
    values, rows = join([chunk.values for chunk in chunks]), sum(chunk.rows for chunk in chunks)
    shapes = None if first.shapes is None else np.concatenate([c.cell_shapes() for c in chunks])
    return Chunk(first.type, rows, values, joined("offsets"), present, joined("steps"), shapes)


def rows_of(array: Array, rows: Rows) -> Array:
    # `take` is the quickest gather, but first copies the whole of a strided array.
    if not isinstance(rows, slice) and array.flags.c_contiguous and array.flags.aligned:
        return array.take(rows, 0)
    return array[rows]


def starts_of(lengths: Any) -> Array:
    """Offsets from lengths: `[2, 0, 3]` gives `[0, 2, 2, 5]`."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def gather_runs(offsets: Array, picked: Array) -> tuple[Array, Array]:
    """The offsets and the element positions of the picked runs, laid end to end."""
    starts = offsets[picked]
    lengths = offsets[picked + 1] - starts
    gathered = starts_of(lengths)
    return gathered, np.repeat(starts - gathered[:-1], lengths) + np.arange(gathered[-1])


def string_type(dtype: str) -> Any:
    return pa.large_string() if dtype == "text" else pa.large_binary()


def string_parts(strings: Any) -> tuple[Array, Array]:
    """The offsets and the bytes of a large Arrow text or binary array, without a copy."""
    if len(strings) == 0:
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    _, offsets, data = strings.buffers()
    return (
        np.frombuffer(offsets, np.int64, len(strings) + 1, strings.offset * 8),
        np.frombuffer(data or b"", np.uint8),
    )


def strings_from(dtype: str, offsets: Array, data: Array) -> Any:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(string_type(dtype), len(offsets) - 1, buffers)


def null_where(mask: Any, values: Any) -> Any:
    """The Arrow `values`, with null where `mask` is True."""
    # Given a single null, pyarrow 18 turns the strings of a sliced array into zero bytes.
    return pc.if_else(mask, pa.nulls(len(values), values.type), values)


def empty_values(column_type: ColumnType) -> Any:
    if column_type.is_string:
        return pa.array([], string_type(column_type.dtype))
    return np.zeros(0, column_type.numpy)
