"""Chunks as the NumPy arrays that a model receives."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from nbfeed.columns.chunk import Array, Chunk

_MIN_STRINGS_TO_SHARE, _PROBED_STRINGS = 8192, 1024
_MAX_SHARED_BYTES = 64  # on average; longer strings take as long to hash as to make


def to_batch(chunk: Chunk) -> Array:
    """A fresh array, which shares nothing with the chunk."""
    column_type = chunk.type
    if column_type.dtype == "null":
        return np.full(chunk.rows, None, object)
    values = _string_objects(chunk.values) if column_type.is_string else np.array(chunk.values)

    if column_type.ragged or (column_type.shape and column_type.has_missing):
        batch = object_array(_cells(chunk, values), chunk.rows)
    elif column_type.has_missing and values.dtype.kind in "biu":
        batch = values.astype(object)
    else:
        batch = values.reshape(chunk.rows, *(length or 0 for length in column_type.shape))
    if chunk.present is not None and not chunk.present.all():
        batch[~chunk.present] = np.array(None, batch.dtype)  # None, NaN or NaT, by dtype
    return batch


def _string_objects(strings: Any) -> Array:
    """Arrow strings as Python objects. Where many are equal, each distinct one is made once."""
    if len(strings) >= _MIN_STRINGS_TO_SHARE and not strings.null_count:
        is_short = strings.nbytes <= _MAX_SHARED_BYTES * len(strings)
        if is_short and len(strings[:_PROBED_STRINGS].unique()) < _PROBED_STRINGS * 3 // 4:
            encoded = strings.dictionary_encode()
            distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
            return np.asarray(distinct.take(encoded.indices.to_numpy()))
    return np.asarray(strings.to_numpy(zero_copy_only=False, writable=True))


def object_array(cells: Iterable[Any], count: int) -> Array:
    """An object array of the cells. `np.array` would stack them, and strip NULs from bytes."""
    return np.fromiter(cells, object, count)


def loose_array(value: Any) -> Array:
    """As `np.array`, but strings stay objects, so that they keep their trailing NULs."""
    array = np.array(value)
    return np.array(value, object) if array.dtype.kind in "US" else array


def _cells(chunk: Chunk, values: Array) -> Iterable[Any]:
    if chunk.steps is not None and chunk.offsets is not None:
        flat = values.reshape(-1, *chunk.type.shape[2:]).tolist()
        edges = (chunk.offsets // chunk.type.width).tolist()
        lists = [flat[start:stop] for start, stop in pairwise(edges)]
        return (lists[start:stop] for start, stop in pairwise(chunk.steps.tolist()))
    shape = [-1 if length is None else length for length in chunk.type.shape]
    runs = (values[start:stop] for start, stop in pairwise(chunk.bounds().tolist()))
    if len(shape) == 1:
        return runs
    if chunk.shapes is not None:
        return map(np.ndarray.reshape, runs, chunk.shapes.tolist())
    return (
        None if is_missing else run.reshape(shape)
        for run, is_missing in zip(runs, chunk.missing, strict=True)
    )
