"""The moments of a column that holds only finite numbers, from one pass that checks share.

Most columns are like that, and several checks can then skip them.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from nbfeed.columns import Array, ColumnData, Table
from nbfeed.records.codec import current_loops
from nbfeed.stats.moments import Moments

_known: dict[ColumnData, Moments | None] = {}


@contextmanager
def moments_shared(table: Table) -> Iterator[None]:
    """A block within which `finite_moments` knows the table. Later, its owner may change it."""
    try:
        _known.update({data: _measured(data) for data in table.data})
        yield
    finally:
        for data in table.data:
            _known.pop(data, None)


def finite_moments(data: ColumnData) -> Moments | None:
    """The column's moments if it is known to hold only finite numbers, with none missing."""
    return _known.get(data)


def _measured(data: ColumnData) -> Moments | None:
    if (
        data.fault
        or data.type.has_missing
        or data.type.is_string
        or data.type.numpy.kind not in "iuf"
    ):
        return None
    moments = Moments()
    for _, chunk in data.chunks():
        if len(chunk.values):
            if (part := _moments_of(chunk.values)) is None:
                return None
            moments.merge(part)
    return moments if moments.count else None


def _moments_of(values: Array) -> Moments | None:
    # Deviations are taken from a value near the mean, so that large numbers do not cancel.
    sample, count = values[:: len(values) // 32 + 1].tolist(), len(values)
    centre = float(sum(sample) / len(sample))
    lows, highs, totals, squares = current_loops().lane_sums(values, centre).tolist()
    low, high, total, square = min(lows), max(highs), sum(totals), sum(squares)
    is_rounded = values.dtype.kind != "f" and max(-low, high) >= 2**53
    if is_rounded or not math.isfinite(square):
        return None
    number, shift = values.dtype.type, total / count
    return Moments(
        count, number(low), number(high), centre + shift, max(square - total * shift, 0.0)
    )
