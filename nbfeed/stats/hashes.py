"""Cells and rows as 64-bit numbers, which are equal where the values are, in any process."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from nbfeed.columns import Array, Chunk, ColumnData, Rows
from nbfeed.columns.chunk import starts_of, string_parts, strings_from
from nbfeed.columns.data import portions, row_count, slices
from nbfeed.columns.files import FileData
from nbfeed.imaging.headers import file_header, format_named

MISSING = np.uint64(0x9E3779B97F4A7C15)
_LONG_RUN = 4096

_CACHED_WORDS = 1 << 14


def cell_hashes(data: ColumnData, rows: Rows) -> Array:
    """NaN counts as missing. A single number is its own bits."""
    return _of_files(data.pick(rows)) if isinstance(data, FileData) else _of_cells(data, rows)


def _of_files(data: FileData) -> Array:
    """Images go by their content. Other files may be very large, and go by their paths."""
    paths = np.where(data.present, data.files.paths, "")
    hashes = mixed(np.array([path.encode(errors="surrogateescape") for path in paths], object))
    readable = np.flatnonzero(data.readable).tolist()
    if images := [at for at in readable if format_named(paths[at]) or file_header(paths[at])]:
        hashes[images] = _of_cells(data, np.array(images))
    return hashes


def _of_cells(data: ColumnData, rows: Rows) -> Array:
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
    if held.shape or held.numpy.kind == "c":
        edges = chunk.bounds() if chunk.offsets is None else chunk.offsets
        hashes = _of_numbers(edges * values.itemsize, values.view(np.uint8))
        if chunk.steps is not None:
            hashes = _of_numbers(chunk.steps * hashes.itemsize, hashes.view(np.uint8))
        for axis in () if chunk.shapes is None else chunk.shapes.T:
            hashes = mixed(hashes ^ axis.astype(np.uint64))
    elif values.dtype.kind == "f":
        wide = np.add(values, 0.0, dtype=np.float64)  # Adding zero turns -0.0 into 0.0.
        hashes = wide.view(np.uint64)
        hashes[np.isnan(wide)] = MISSING
    else:
        hashes = values.view(np.uint64) if values.itemsize == 8 else values.astype(np.uint64)
    return hashes if chunk.present is None else np.where(chunk.present, hashes, MISSING)


def _of_numbers(edges: Array, data: Array) -> Array:
    """Each run of bytes as a sum of its 64-bit words, scrambled and weighted by their places."""
    sizes, data = np.diff(edges), data[edges[0] : edges[-1]]
    counts = (sizes + 7) // 8
    if (padding := 8 * counts - sizes).any():
        is_data = np.repeat(np.resize([True, False], 2 * len(sizes)), np.c_[sizes, padding].ravel())
        data, given = np.zeros(len(is_data), np.uint8), data
        data[is_data] = given
    words, weights = data.view(np.uint64), _weights(int(counts.max(initial=0)))
    if len(weights) and counts.min() == len(weights):
        grid, step = words.reshape(len(sizes), -1), max(_CACHED_WORDS // len(weights), 1)
        parts = (_scrambled(grid[rows]) for rows in slices(len(grid), step))
        sums = np.concatenate([np.einsum("ij,j", part, weights) for part in parts])
    else:
        starts = starts_of(counts)
        terms = _scrambled(words) * weights[np.arange(len(words)) - np.repeat(starts[:-1], counts)]
        sums = np.diff(np.concatenate([np.zeros(1, np.uint64), terms.cumsum()])[starts])
    return mixed(sums + mixed(sizes.astype(np.uint64) + MISSING))


def _weights(count: int) -> Array:
    return mixed(np.arange(1, count + 1, dtype=np.uint64)) | np.uint64(1)


def _scrambled(words: Array) -> Array:
    """A product carries a difference only upwards, so high bits are first brought down."""
    result = words >> np.uint64(32)
    result ^= words
    result *= MISSING
    result ^= result >> np.uint64(29)
    return np.asarray(result)


def _of_runs(edges: Array, data: Array) -> Array:
    runs = strings_from("bytes", edges, data)
    if edges[-1] - edges[0] > _LONG_RUN * len(runs):  # too long to be worth a search for repeats
        return mixed(runs.to_numpy(zero_copy_only=False))
    runs = runs.dictionary_encode()
    return np.asarray(
        mixed(runs.dictionary.to_numpy(zero_copy_only=False))[runs.indices.to_numpy()]
    )
