"""The inner loops of checks and profiles in the C kernel. `reference_loops` describes them."""

import secrets

import numpy as np

from nbfeed.columns import Array
from nbfeed.records._kernel import bucket_starts as _bucket_starts
from nbfeed.records._kernel import factorize as _factorize
from nbfeed.records._kernel import factorize_labels as _factorize_labels
from nbfeed.records._kernel import lane_sums as _lane_sums
from nbfeed.records._kernel import mix_into as _mix_into
from nbfeed.records._kernel import weighted_sums as _weighted_sums
from nbfeed.records.codec.reference_loops import LANES, MAX_LABELS, number_bits

_SEED = secrets.randbits(64)  # so that no column can hold strings chosen to collide
_SUMMED_FORMATS = {np.dtype(code): code for code in "fdqiB"}


def mix_into(hashes: Array, values: Array) -> None:
    if values.dtype in (np.float32, np.float64):
        _mix_into(hashes, np.ascontiguousarray(values), values.dtype.char)
    else:
        _mix_into(hashes, np.ascontiguousarray(number_bits(values)), "Q")


def weighted_sums(edges: Array, data: Array, weights: Array) -> Array:
    sums = np.empty(len(edges) - 1, np.uint64)
    _weighted_sums(
        np.require(edges, np.int64, ["C", "A"]), np.ascontiguousarray(data), weights, sums
    )
    return sums


def factorize(edges: Array, data: Array) -> tuple[Array, Array, Array]:
    codes, firsts, counts = (np.empty(len(edges) - 1, np.int64) for _ in range(3))
    size = _factorize(np.require(edges, np.int64, ["C", "A"]), data, codes, firsts, counts, _SEED)
    return codes, firsts[:size], counts[:size].copy()


def factorize_labels(labels: Array) -> tuple[Array, Array, Array] | None:
    codes, (firsts, counts) = np.empty(len(labels), np.int64), np.empty((2, MAX_LABELS), np.int64)
    size = _factorize_labels(np.ascontiguousarray(labels, np.int64), codes, firsts, counts)
    return None if size < 0 else (codes, firsts[:size], counts[:size].copy())


def lane_sums(values: Array, centre: float) -> Array:
    code, sums = _SUMMED_FORMATS.get(values.dtype, "d"), np.empty((4, LANES))
    is_ready = values.dtype == code and values.flags.c_contiguous and values.flags.aligned
    _lane_sums(values if is_ready else values.astype(code), code, centre, sums)
    return sums


def bucket_starts(grid: Array, dropped: list[int], max_buckets: int) -> list[tuple[int, Array]]:
    size = grid.shape[1]
    starts = np.empty((len(grid), min(max_buckets, size)), np.int64)
    state = np.array([(bits, 0) for bits in dropped], np.int64)
    grid = np.ascontiguousarray(grid)
    _bucket_starts(grid, grid.dtype == np.float64, size, starts.shape[1], state, starts)
    return [(bits, row[:count]) for row, (bits, count) in zip(starts, state.tolist(), strict=True)]
