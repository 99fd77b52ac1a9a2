"""64-bit hashes of cells and rows. Equal values have equal hashes, in any process."""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

from nbfeed.columns import Array, Chunk, ColumnData, Rows
from nbfeed.columns.chunk import starts_of, string_parts, strings_from
from nbfeed.columns.data import row_count, sized_slices, slices
from nbfeed.columns.files import FileData
from nbfeed.kinds import KINDS

MISSING = np.uint64(0x9E3779B97F4A7C15)
_LONG_STRING_BYTES = 4096

_CACHED_WORDS = 1 << 14


def cell_hashes(data: ColumnData, rows: Rows) -> Array:
    """A hash of each cell of `data` at `rows`. NaN is missing, and a number is its own bits."""
    return _hash_files(data.pick(rows)) if isinstance(data, FileData) else _hash_cells(data, rows)


def _hash_files(data: FileData) -> Array:
    """Hash files of a known kind by content. Hash others, which may be very large, by path."""
    paths = np.where(data.present, data.files.paths, "")
    hashes = mixed(np.array([path.encode(errors="surrogateescape") for path in paths], object))
    readable = np.flatnonzero(data.readable).tolist()
    if known := [i for i in readable if any(kind.recognises_file(paths[i]) for kind in KINDS)]:
        hashes[known] = _hash_cells(data, np.array(known))
    return hashes


def _hash_cells(data: ColumnData, rows: Rows) -> Array:
    parts = [rows] if row_count(rows) <= 8 else sized_slices([data], rows)
    return np.concatenate([_hash_chunk(data.chunk(part)) for part in parts])


def row_hashes(columns: Iterable[ColumnData], rows: Rows, initial: Array | None = None) -> Array:
    """A hash of each of the `rows` over `columns`. `initial` has the hashes of earlier columns."""
    hashes = np.zeros(row_count(rows), np.uint64) if initial is None else initial
    for data in columns:
        hashes = mixed(hashes ^ cell_hashes(data, rows))
    return hashes


def array_hashes(array: Array) -> Array:
    """A hash of each row of a batch's array. Zeros that pad the end of a row make no difference."""
    if array.dtype.kind == "O":
        return mixed(np.array(list(map(_cell_bytes, array[:, None])), object))
    grid = np.ascontiguousarray(array).reshape(len(array), math.prod(array.shape[1:]))
    grid = grid.view(np.uint8)
    words = (np.pad(grid, [(0, 0), (0, -grid.shape[1] % 8)]) if grid.shape[1] % 8 else grid).view(
        np.uint64
    )
    return _weighted_sums(words)


def _cell_bytes(cells: Array) -> bytes:
    return b"".join(
        array_hashes(c.reshape(1, -1)).tobytes() if isinstance(c, np.ndarray) else repr(c).encode()
        for c in cells
    )


def _weighted_sums(words: Array) -> Array:
    weights, step = _weights(words.shape[1]), max(_CACHED_WORDS // max(words.shape[1], 1), 1)
    sums = [
        np.einsum("ij,j", _scrambled(words[rows]), weights) for rows in slices(len(words), step)
    ]
    return np.concatenate([np.zeros(0, np.uint64), *sums])


def mixed(values: Array) -> Array:
    """Evenly spread hashes of `values`: bytes objects, or 64-bit numbers, which never collide."""
    return pd.util.hash_array(values, categorize=False)


def _hash_chunk(chunk: Chunk) -> Array:
    column_type, values = chunk.type, chunk.values
    if column_type.is_string:
        values = _hash_strings(*string_parts(values))
    if column_type.shape or column_type.numpy.kind == "c":
        edges = chunk.bounds() if chunk.offsets is None else chunk.offsets
        hashes = _hash_byte_ranges(edges * values.itemsize, values.view(np.uint8))
        if chunk.steps is not None:
            hashes = _hash_byte_ranges(chunk.steps * hashes.itemsize, hashes.view(np.uint8))
        for axis in () if chunk.shapes is None else chunk.shapes.T:
            hashes = mixed(hashes ^ axis.astype(np.uint64))
    elif values.dtype.kind == "f":
        wide = np.add(values, 0.0, dtype=np.float64)  # Adding zero turns -0.0 into 0.0.
        hashes = wide.view(np.uint64)
        hashes[np.isnan(wide)] = MISSING
    else:
        hashes = values.view(np.uint64) if values.itemsize == 8 else values.astype(np.uint64)
    return hashes if chunk.present is None else np.where(chunk.present, hashes, MISSING)


def _hash_byte_ranges(edges: Array, data: Array) -> Array:
    """Hash each range of bytes as the sum of its 64-bit words, scrambled and weighted by index."""
    sizes, data = np.diff(edges), data[edges[0] : edges[-1]]
    counts = (sizes + 7) // 8
    if (padding := 8 * counts - sizes).any():
        is_data = np.repeat(np.resize([True, False], 2 * len(sizes)), np.c_[sizes, padding].ravel())
        data, unpadded = np.zeros(len(is_data), np.uint8), data
        data[is_data] = unpadded
    words, weights = data.view(np.uint64), _weights(int(counts.max(initial=0)))
    if len(weights) and counts.min() == len(weights):
        sums = _weighted_sums(words.reshape(len(sizes), -1))
    else:
        starts = starts_of(counts)
        terms = _scrambled(words) * weights[np.arange(len(words)) - np.repeat(starts[:-1], counts)]
        sums = np.diff(np.concatenate([np.zeros(1, np.uint64), terms.cumsum()])[starts])
    return mixed(sums + mixed(sizes.astype(np.uint64) + MISSING))


@lru_cache(16)
def _weights(count: int) -> Array:
    return mixed(np.arange(1, count + 1, dtype=np.uint64)) | np.uint64(1)


def _scrambled(words: Array) -> Array:
    """Mix each word's bits. Multiplying moves changes only upwards, hence the shifts."""
    result = words >> np.uint64(32)
    result ^= words
    result *= MISSING
    result ^= result >> np.uint64(29)
    return np.asarray(result)


def _hash_strings(edges: Array, data: Array) -> Array:
    strings = strings_from("bytes", edges, data)
    # Long strings are not worth a search for duplicates.
    if edges[-1] - edges[0] > _LONG_STRING_BYTES * len(strings):
        return mixed(strings.to_numpy(zero_copy_only=False))
    strings = strings.dictionary_encode()
    return np.asarray(
        mixed(strings.dictionary.to_numpy(zero_copy_only=False))[strings.indices.to_numpy()]
    )
