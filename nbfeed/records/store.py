"""How each column type is stored in an Example."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from nbfeed.columns import Chunk
from nbfeed.columns.chunk import string_parts
from nbfeed.records.codec import Codec
from nbfeed.records.schema import kind_for
from nbfeed.records.wire import Kind, WireColumn


def to_wire(key: str, chunk: Chunk, raw: bool = False) -> WireColumn:
    """Values beyond int64 or float32 are the caller's to refuse; see `out-of-range`."""
    kind, values = kind_for(chunk.type, raw), chunk.values
    value_offsets, offsets, width = None, chunk.offsets, chunk.type.width
    if chunk.type.is_string:
        value_offsets, values = string_parts(values)
    elif kind == Kind.BYTES:
        value_offsets, offsets, width = chunk.bounds() * values.itemsize, None, 1
        values = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).view(np.uint8)
    elif kind == Kind.INT64:
        if chunk.type.is_time:
            values = values.view(np.int64)
        values = values.astype(
            np.uint8 if values.dtype.kind in "bu" and values.itemsize == 1 else np.int64, copy=False
        )
    else:
        kind = Kind.FLOAT
        with np.errstate(all="ignore"):
            values = values.astype(np.float32, copy=False)
    contiguous = np.ascontiguousarray(values)
    return WireColumn(key.encode(), kind, contiguous, value_offsets, offsets, width, chunk.present)


def encode_rows(codec: Codec, columns: Iterable[WireColumn], rows: int) -> Any:
    """Framed records. Keys go in UTF-8 order, so the same rows always give the same bytes."""
    return codec.encode(sorted(columns, key=lambda column: column.key), rows)
