"""Padding cells that vary beyond their first axis: arrays of any shapes, and lists of lists."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from nbfeed.columns import Array, Chunk, ColumnData
from nbfeed.columns.chunk import gather_runs
from nbfeed.findings.wording import quote, size
from nbfeed.schema.types import ColumnType, Shape, shape_text

_MAX_PADDING_BYTES = 1 << 30
_MAX_PADDING_SHARE = 0.8
_INDEX_BYTES = 8


def varying_within(data: ColumnData) -> ColumnData | None:
    """The column with a type, if its cells vary beyond their first axis."""
    typed = next((d for d in (data.as_arrays(), data.as_steps()) if d.fault is None), None)
    return typed if typed is not None and typed.type.varies_within else None


def masked_axes(column_type: ColumnType) -> Shape:
    """A cell's axes, up to the last that varies."""
    return column_type.shape[: len(column_type.shape) - column_type.shape[::-1].index(None)]


def refuse_excess_padding(key: str, shape: Sequence[int], itemsize: int, real: int) -> None:
    """Raises before one very long cell makes a huge batch. `real` counts the unpadded elements."""
    elements = math.prod(shape)
    padding = elements - real
    if padding * itemsize > _MAX_PADDING_BYTES and padding > elements * _MAX_PADDING_SHARE:
        raise ValueError(
            f"pad would fill {quote(key)} to the shape {shape_text(tuple(shape))}, which takes "
            f"{size(elements * itemsize)}, mostly for padding: a cell is far longer than the "
            "others. Cut such cells with max_length or in a map, filter them out, or lower "
            "batch_size."
        )


def fill(
    key: str, chunk: Chunk, value: Any, lengths: Array, width: int, spare: int
) -> tuple[Array, Array]:
    """The first `lengths` steps of each cell in an array of `width` steps, and where they are.

    `spare` is added to each inner axis that varies.
    """
    column_type, (offsets, steps), axes = chunk.type, chunk.as_steps(), masked_axes(chunk.type)
    refuse_excess_padding(key, (len(lengths), width), _INDEX_BYTES, int(lengths.sum()))
    is_step = np.arange(width) < lengths[:, None]
    offsets, picked = gather_runs(offsets, (steps[:-1, None] + np.arange(width))[is_step])
    # Each step's own axes, as far as they are masked.
    extents = np.zeros((*is_step.shape, len(axes) - 1), np.int64)
    if column_type.is_nested:
        extents[is_step] = np.diff(offsets)[:, None] // max(column_type.width, 1)
    else:
        extents[is_step] = np.repeat(chunk.cell_shapes()[:, 1 : len(axes)], lengths, 0)
    longest = extents.max((0, 1), initial=0)
    inner = [
        int(n) + spare if fixed is None else fixed
        for fixed, n in zip(axes[1:], longest, strict=True)
    ]
    rest = [length or 0 for length in column_type.shape[len(axes) :]]
    refuse_excess_padding(
        key, (*is_step.shape, *inner, *rest), column_type.numpy.itemsize, int(offsets[-1])
    )
    places = np.indices(inner, sparse=True)
    within = (
        place < extents[(..., axis, *[None] * len(inner))] for axis, place in enumerate(places)
    )
    mask = reduce(np.logical_and, within)
    values = chunk.values.take(picked)
    values = values.to_numpy(zero_copy_only=False) if column_type.is_string else values
    dense = np.empty((*mask.shape, *rest), column_type.numpy)
    dense.fill(value)
    dense[mask] = values.reshape(np.count_nonzero(mask), *rest)
    return dense, mask
