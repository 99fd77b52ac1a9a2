"""The bins of a histogram chart: round edges, and the values that fall between them.

As in `numpy.histogram`, bin `i` holds `edges[i] <= value < edges[i + 1]`, and the last bin also
holds its upper edge. Times are given as their integers.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, count, pairwise
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.stats.histograms import Histogram

_ATTOSECONDS = {"W": 604800 * 10**18, "D": 86400 * 10**18, "h": 3600 * 10**18, "m": 60 * 10**18} | {
    unit: 1000**power for power, unit in enumerate(["as", "fs", "ps", "ns", "us", "ms", "s"])
}
_ROUND_SECONDS: list[Fraction | int] = [
    *(Fraction(digit, 10**power) for power in range(18, 0, -1) for digit in (1, 2, 5)),
    *(size * unit for unit in (1, 60) for size in (1, 2, 5, 10, 15, 30)),
    *(hours * 3600 for hours in (1, 2, 3, 6, 12)),
]


def bin_indices(values: Array, edges: Array) -> Array:
    """The bin of each of the `values`, of at most 256. Those outside the `edges` go to the ends."""
    indices = np.zeros(len(values), np.uint8)
    for edge in edges[1:-1]:  # For so few edges, this is much faster than a binary search.
        indices += values >= edge
    return indices


def estimate_bin_counts(histogram: Histogram, edges: Array) -> tuple[Array, Array]:
    """How many values of a `histogram` are in each bin, and a bound on each count's error.

    A bucket that straddles one of the `edges` is divided in proportion. Others give exact counts.
    """
    inner = edges[1:-1]
    first, stop = (ends.searchsorted(inner) for ends in (histogram.highs, histogram.lows))
    below = histogram.starts[first].astype(float)
    errors = histogram.starts[stop] - histogram.starts[first]
    for index in np.flatnonzero(errors):
        ends = histogram.lows[first[index]], inner[index], histogram.highs[first[index]]
        low, edge, high = (Fraction(end.item()) for end in ends)
        width = high - low if edges.dtype.kind == "f" else high - low + 1
        below[index] += errors[index] * float((edge - low) / width)
    errors = np.pad(errors, 1)
    return np.diff(below, prepend=0, append=histogram.count), errors[:-1] + errors[1:]


def bin_bounds(edges: Array, is_integer: bool, first: int, last: int) -> tuple[Any, Any, bool]:
    """The two ends of the bins from `first` to `last`, and whether the upper end is included.

    With `is_integer`, the bin between the `edges` 20 and 30 is given as 20 to 29.
    """
    if last == len(edges) - 2:
        return edges[first], edges[-1], True
    stop = edges[last + 1]
    return edges[first], stop - stop.dtype.type(1) if is_integer else stop, is_integer


def round_step(low: Fraction, high: Fraction, max_bins: int, dtype: np.dtype[Any]) -> Fraction:
    """The smallest round bin width for `dtype` that covers `low` to `high` in `max_bins` bins.

    For floats, `low` must be less than `high`.
    """
    if dtype.kind != "f":
        steps = _time_steps(dtype) if dtype.kind in "mM" else _decimal_steps(0)
        return next(step for step in steps if high // step - low // step < max_bins)
    width = (high - low) / max_bins
    steps = _decimal_steps(math.floor(math.log10(width.numerator) - math.log10(width.denominator)))
    return next(step for step in steps if math.ceil(high / step) - low // step <= max_bins)


def integer_edges(low: int, high: int, max_bins: int, dtype: np.dtype[Any]) -> list[int]:
    """Edges of at most `max_bins` bins from `low` to `high`, for an integer or time `dtype`.

    They are Python integers, which do not overflow and are never rounded through a float.
    """
    step = int(round_step(Fraction(low), Fraction(high), max_bins, dtype))
    return [low, *range((low // step + 1) * step, high + 1, step), high]


def float_edges(low: Any, high: Any, max_bins: int) -> Array:
    """Round edges of at most `max_bins` bins that cover the NumPy floats `low` to `high`.

    They have the dtype of `low`, so that comparing a column with an edge agrees with the bins.
    """
    if low == high:
        return np.array([low, high])
    start, stop = Fraction(str(low)), Fraction(str(high))
    step = round_step(start, stop, max_bins, low.dtype)
    limit = Fraction(float(np.finfo(low.dtype).max))
    multiples = (n * step for n in range(start // step, math.ceil(stop / step) + 1))
    edges = np.array([float(max(-limit, min(edge, limit))) for edge in multiples], low.dtype)
    return np.array([edges[0], *(b for a, b in pairwise(edges) if a != b)])


def seconds_per_tick(dtype: np.dtype[Any]) -> Fraction | None:
    """The length of the unit of a time `dtype`. None for months and years, which vary."""
    unit, multiple = np.datetime_data(dtype)
    return Fraction(_ATTOSECONDS[unit] * multiple, 10**18) if unit in _ATTOSECONDS else None


def _decimal_steps(first_power: int) -> Iterator[Fraction]:
    """1, 2, 5, 10, 20 and so on, times ten to the `first_power`."""
    return (digit * Fraction(10) ** power for power in count(first_power) for digit in (1, 2, 5))


def _time_steps(dtype: np.dtype[Any]) -> Iterator[Fraction]:
    """Round durations, in the dtype's unit."""
    if (tick := seconds_per_tick(dtype)) is None:
        return _decimal_steps(0)
    durations = chain(_ROUND_SECONDS, (days * 86400 for days in _decimal_steps(0)))
    return (ticks for seconds in durations if (ticks := seconds / tick).denominator == 1)
