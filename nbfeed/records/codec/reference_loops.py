"""The inner loops of checks and profiles in NumPy and Arrow. The kernel gives the same results."""

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns import Array
from nbfeed.columns.chunk import starts_of, strings_from
from nbfeed.columns.data import slices

MISSING = np.uint64(0x9E3779B97F4A7C15)
LANES, MAX_LABELS = 32, 4096

_CACHED_WORDS = 1 << 14


def mixed(values: Array) -> Array:
    """Evenly spread hashes of `values`: bytes objects, or 64-bit numbers, which never collide."""
    return pd.util.hash_array(values, categorize=False)


def number_bits(values: Array) -> Array:
    """Numbers as uint64. Floats give the bits of their float64, and NaN gives `MISSING`."""
    if values.dtype.kind != "f":
        return values.view(np.uint64) if values.itemsize == 8 else values.astype(np.uint64)
    wide = np.add(values, 0.0, dtype=np.float64)  # Adding zero turns -0.0 into 0.0.
    bits: Array = wide.view(np.uint64)
    bits[np.isnan(wide)] = MISSING
    return bits


def mix_into(hashes: Array, values: Array) -> None:
    """Mix one number of `values` into each of the `hashes`, in place."""
    hashes[:] = mixed(hashes ^ number_bits(values))


def weighted_sums(edges: Array, data: Array, weights: Array) -> Array:
    """For each range of bytes, the sum of its scrambled 64-bit words times their `weights`."""
    sizes, data = np.diff(edges), data[edges[0] : edges[-1]]
    counts = (sizes + 7) // 8
    if (padding := 8 * counts - sizes).any():
        is_data = np.repeat(np.resize([True, False], 2 * len(sizes)), np.c_[sizes, padding].ravel())
        data, unpadded = np.zeros(len(is_data), np.uint8), data
        data[is_data] = unpadded
    words = data.view(np.uint64)
    if len(words) and counts.min() == len(weights):
        grid = words.reshape(len(sizes), -1)
        parts = slices(len(grid), max(_CACHED_WORDS // len(weights), 1))
        return np.concatenate([np.einsum("ij,j", _scrambled(grid[p]), weights) for p in parts])
    starts = starts_of(counts)
    terms = _scrambled(words) * weights[np.arange(len(words)) - np.repeat(starts[:-1], counts)]
    return np.diff(np.concatenate([np.zeros(1, np.uint64), terms.cumsum()])[starts])


def factorize(edges: Array, data: Array) -> tuple[Array, Array, Array]:
    """Number distinct strings as they appear: the codes, and each code's first index and count."""
    return _numbered(strings_from("bytes", edges, data))


def factorize_labels(labels: Array) -> tuple[Array, Array, Array] | None:
    """As `factorize`, for integers. It is None unless all are from 0 to below `MAX_LABELS`."""
    are_small = labels.min(initial=0) >= 0 and int(labels.max(initial=0)) < MAX_LABELS
    return _numbered(pa.array(labels)) if are_small else None


def _numbered(values: pa.Array) -> tuple[Array, Array, Array]:
    codes = values.dictionary_encode().indices.to_numpy()
    highest = np.maximum.accumulate(codes)
    counts = np.bincount(codes)
    return codes, highest.searchsorted(np.arange(len(counts), dtype=codes.dtype)), counts


def lane_sums(values: Array, centre: float) -> Array:
    """Four rows: lows, highs, and sums of the deviations from `centre` and of their squares.

    There is at least one value. Value `i` counts for column `i % LANES`, which fixes the order of
    the sums. Only the lowest low and the highest high have a meaning, and only if no value is NaN.
    """
    sums = np.zeros((4, LANES))
    with np.errstate(all="ignore"):
        sums[0], sums[1] = values.min(), values.max()
        for part in slices(len(values), _CACHED_WORDS):
            size = part.stop - part.start
            grid = np.zeros((1 + -(-size // LANES), LANES))  # the first row carries the sums over
            np.subtract(values[part], centre, grid[1:].reshape(-1)[:size], dtype=np.float64)
            squares = grid * grid
            grid[0], squares[0] = sums[2:]
            sums[2:] = grid.sum(axis=0), squares.sum(axis=0)
    return sums


def bucket_starts(grid: Array, dropped: list[int], max_buckets: int) -> list[tuple[int, Array]]:
    """Cut each row of sorted float32 or float64 into at most `max_buckets`, of 2 or more.

    Values share a bucket if their float64 differ only in the last bits. For each row, the result
    has the fewest such bits, though at least those in `dropped`, and where each bucket starts.
    """
    results = []
    for values, bits in zip(grid, dropped, strict=True):
        words = np.add(values, 0.0, dtype=np.float64).view(np.uint64)
        changes = words[1:] ^ words[:-1]
        if np.count_nonzero(changes >= np.uint64(1 << bits)) >= max_buckets:
            bits = int(np.partition(changes, -max_buckets)[-max_buckets]).bit_length()
        results.append((bits, np.flatnonzero(np.r_[True, changes >= np.uint64(1 << bits)])))
    return results


def _scrambled(words: Array) -> Array:
    """Mix each word's bits. Multiplying moves changes only upwards, hence the shifts."""
    result = words >> np.uint64(32)
    result ^= words
    result *= MISSING
    result ^= result >> np.uint64(29)
    return np.asarray(result)
