"""Cells as numbers, such that equal cells get equal numbers."""

import hashlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.columns import Array, Chunk, ColumnData, Rows
from nbfeed.columns.chunk import string_parts
from nbfeed.columns.data import portions
from nbfeed.columns.files import FileData

_LONGEST_KEPT_WHOLE = 128


def cell_codes(data: ColumnData, rows: Rows) -> Array:
    """A code from 0 up for each of `rows`, by first appearance. Missing cells share one code."""
    if isinstance(data, FileData):
        return factorised(data.paths[rows])
    encoded = comparable_cells([(data, rows)]).dictionary_encode(null_encoding="encode")
    return np.asarray(encoded.indices.to_numpy(), np.int64)


def comparable_cells(picks: Sequence[tuple[ColumnData, Rows]]) -> Any:
    """One Arrow value for each picked row of sources of one dtype: the cell, or its digest."""
    is_small = all(
        not data.type.shape and np.max(data.row_bytes, initial=0) <= _LONGEST_KEPT_WHOLE
        for data, _ in picks
    )
    chunks = (data.chunk(part) for data, rows in picks for part in portions([data], rows))
    parts = [scalar_cells(chunk) if is_small else digests(chunk) for chunk in chunks]
    return pa.concat_arrays(parts or [pa.array([], pa.binary())])


def factorised(values: Array) -> Array:
    return np.asarray(pd.factorize(values, use_na_sentinel=False)[0], np.int64)


def paired(first: Array, second: Array) -> Array:
    """Codes for the pairs of two columns' codes."""
    return factorised(first * (int(second.max(initial=0)) + 1) + second)


def scalar_cells(chunk: Chunk) -> Any:
    """One Arrow value a row, null where it is missing or NaN. Times are their integers."""
    missing = None if chunk.present is None else ~chunk.present
    if chunk.type.is_string:
        return chunk.values if missing is None else pc.if_else(missing, None, chunk.values)
    values = chunk.values.view(np.int64) if chunk.type.is_time else chunk.values
    if values.dtype.kind == "f":
        values = values.astype(np.promote_types(values.dtype, np.float32)) + 0.0  # -0.0 is 0.0
        missing = np.isnan(values) | (False if missing is None else missing)
    return pa.array(values, mask=missing)


def digests(chunk: Chunk) -> Any:
    """A SHA-256 of each cell, null where it is missing."""
    bounds, lengths = chunk.bounds(), None
    if chunk.type.is_string:
        offsets, data = string_parts(chunk.values)
        lengths, edges = np.diff(offsets), offsets[bounds]
    else:
        data, edges = chunk.values.view(np.uint8), bounds * chunk.values.itemsize
    hashed: list[bytes | None] = []
    for row, (start, stop) in enumerate(pairwise(edges.tolist())):
        digest = hashlib.sha256(data[start:stop].data)
        if lengths is not None:
            digest.update(lengths[bounds[row] : bounds[row + 1]].tobytes())
        if chunk.steps is not None and chunk.offsets is not None:
            inner = chunk.offsets[chunk.steps[row] : chunk.steps[row + 1] + 1]
            digest.update(np.diff(inner).tobytes())
        hashed.append(digest.digest() if chunk.present is None or chunk.present[row] else None)
    return pa.array(hashed, pa.binary())
