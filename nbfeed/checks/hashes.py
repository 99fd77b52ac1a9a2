"""Cells and rows as 64-bit numbers, which are equal where the values are, in any process."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from nbfeed.columns import Array, Chunk, ColumnData, Rows
from nbfeed.columns.chunk import string_parts, strings_from
from nbfeed.columns.data import portions, row_count
from nbfeed.columns.files import FileData

MISSING = np.uint64(0x9E3779B97F4A7C15)


def cell_hashes(data: ColumnData, rows: Rows) -> Array:
    """Files go by their paths. NaN counts as missing. A single number is its own bits."""
    if isinstance(data, FileData):
        paths = np.where(data.present[rows], data.files.paths[rows], "")
        return mixed(np.array([path.encode(errors="surrogateescape") for path in paths], object))
    parts = [rows] if row_count(rows) <= 8 else portions([data], rows)
    return np.concatenate([_hashes(data.chunk(part)) for part in parts])


def row_hashes(columns: Iterable[ColumnData], rows: Rows, so_far: Array | None = None) -> Array:
    """`so_far` holds the hashes of other columns of the same rows."""
    hashes = np.zeros(row_count(rows), np.uint64) if so_far is None else so_far
    for data in columns:
        hashes = mixed(hashes ^ cell_hashes(data, rows))
    return hashes


def mixed(values: Array) -> Array:
    """Evenly spread hashes of bytes objects, or of 64-bit numbers, where no two collide."""
    return pd.util.hash_array(values, categorize=False)


def _hashes(chunk: Chunk) -> Array:
    held, values = chunk.type, chunk.values
    if held.is_string:
        values = _of_runs(*string_parts(values))
    if held.shape:
        edges = chunk.bounds() if chunk.offsets is None else chunk.offsets
        hashes = _of_runs(edges * values.itemsize, values.view(np.uint8))
        if chunk.steps is not None:
            hashes = _of_runs(chunk.steps * hashes.itemsize, hashes.view(np.uint8))
    elif values.dtype.kind == "f":
        wide = np.add(values, 0.0, dtype=np.float64)  # which makes -0.0 into 0.0
        hashes = wide.view(np.uint64)
        hashes[np.isnan(wide)] = MISSING
    else:
        hashes = values.view(np.uint64) if values.itemsize == 8 else values.astype(np.uint64)
    return hashes if chunk.present is None else np.where(chunk.present, hashes, MISSING)


def _of_runs(edges: Array, data: Array) -> Array:
    runs = strings_from("bytes", edges, data).dictionary_encode()
    return np.asarray(
        mixed(runs.dictionary.to_numpy(zero_copy_only=False))[runs.indices.to_numpy()]
    )
