"""64-bit hashes of cells and rows. Equal values have equal hashes, in any process."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa

from nbfeed.columns import Array, Chunk, ColumnData, Rows
from nbfeed.columns.chunk import string_parts, strings_from
from nbfeed.columns.data import row_count, sized_slices
from nbfeed.columns.files import FileData
from nbfeed.kinds import KINDS
from nbfeed.records.codec import current_loops
from nbfeed.records.codec.reference_loops import MISSING as MISSING
from nbfeed.records.codec.reference_loops import mixed as mixed
from nbfeed.records.codec.reference_loops import number_bits
from nbfeed.stats.counts import factorize_column

_LONG_STRING_BYTES = 4096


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
    return np.concatenate([_hash_chunk(chunk) for chunk in _chunks(data, rows)])


def _chunks(data: ColumnData, rows: Rows) -> Iterator[Chunk]:
    return map(data.chunk, [rows] if row_count(rows) <= 8 else sized_slices([data], rows))


def row_hashes(columns: Iterable[ColumnData], rows: Rows, initial: Array | None = None) -> Array:
    """A hash of each of the `rows` over `columns`. `initial` has the hashes of earlier columns."""
    hashes = np.zeros(row_count(rows), np.uint64) if initial is None else initial.copy()
    mix_into = current_loops().mix_into
    for data in columns:
        if isinstance(data, FileData):
            mix_into(hashes, cell_hashes(data, rows))
            continue
        is_whole = isinstance(rows, slice) and row_count(rows) == data.length
        if is_whole and (factorized := factorize_column(data)) is not None:
            counts, codes = factorized
            mix_into(hashes, _hash_each(counts.values).take(codes))
            continue
        start = 0
        for chunk in _chunks(data, rows):
            is_plain = chunk.type.is_float and not chunk.type.shape and chunk.present is None
            cells = chunk.values if is_plain else _hash_chunk(chunk)
            mix_into(hashes[start : (start := start + chunk.rows)], cells)
    return hashes


def array_hashes(array: Array) -> Array:
    """A hash of each row of a batch's array. Zeros that pad the end of a row make no difference."""
    if array.dtype.kind == "O":
        rows = array.reshape(len(array), math.prod(array.shape[1:]))
        return mixed(np.array(list(map(_cell_bytes, rows)), object))
    size = math.prod(array.shape[1:]) * array.itemsize
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return _weighted_sums(np.arange(len(array) + 1) * size, data, size)


def _cell_bytes(cells: Array) -> bytes:
    return b"".join(
        array_hashes(c.reshape(1, -1)).tobytes() if isinstance(c, np.ndarray) else repr(c).encode()
        for c in cells
    )


def _weighted_sums(edges: Array, data: Array, longest: int) -> Array:
    return current_loops().weighted_sums(edges, data, _weights((longest + 7) // 8))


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
    else:
        hashes = number_bits(values)
    return hashes if chunk.present is None else np.where(chunk.present, hashes, MISSING)


def _hash_byte_ranges(edges: Array, data: Array) -> Array:
    """Hash each range of bytes as the sum of its 64-bit words, scrambled and weighted by index."""
    sizes = np.diff(edges)
    sums = _weighted_sums(edges, data, int(sizes.max(initial=0)))
    return mixed(sums + mixed(sizes.astype(np.uint64) + MISSING))


@lru_cache(16)
def _weights(count: int) -> Array:
    return mixed(np.arange(1, count + 1, dtype=np.uint64)) | np.uint64(1)


def _hash_strings(edges: Array, data: Array) -> Array:
    strings = strings_from("bytes", edges, data)
    # Long strings are not worth a search for duplicates.
    if edges[-1] - edges[0] > _LONG_STRING_BYTES * len(strings):
        return _hash_each(strings)
    codes, firsts, _ = current_loops().factorize(edges, data)
    return _hash_each(strings.take(firsts)).take(codes)


def _hash_each(strings: pa.Array) -> Array:
    return mixed(strings.view(pa.large_binary()).to_numpy(zero_copy_only=False))
