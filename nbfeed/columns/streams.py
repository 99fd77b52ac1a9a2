"""Data that arrives a piece at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from nbfeed.columns.from_arrow import arrow_bytes

PART_BYTES = 16 << 20

_MOST_JOINED_BATCHES = 4096


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__") and hasattr(type(value), "map_partitions")


def names_columns(y: Any) -> bool:
    """Whether `y` can be handed to each piece of a stream as it is."""
    return (
        y is None
        or isinstance(y, str)
        or (isinstance(y, tuple) and all(isinstance(key, str) for key in y))
    )


def arrow_parts(batches: Iterable[Any], schema: Any) -> Iterator[Any]:
    """Tables of about `PART_BYTES`, and at least one, so that the columns are always known."""
    held: list[Any] = []
    size, is_first = 0, True
    for batch in batches:
        held.append(batch)
        size += arrow_bytes(batch)
        if size >= PART_BYTES or len(held) == _MOST_JOINED_BATCHES:
            yield pa.Table.from_batches(held, schema)
            held, size, is_first = [], 0, False
    if held or is_first:
        yield pa.Table.from_batches(held, schema)
