"""What a saved profile keeps of a distribution: the common categories, or a few dozen cuts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from nbfeed.columns import Array
from nbfeed.stats.counts import Counts
from nbfeed.stats.histograms import Histogram

MAX_LISTED = 1000
MAX_LISTED_BYTES = 256

_TAIL = np.array([0, 0.0001, 0.001, 0.005, 0.01])
FINE = np.concatenate([_TAIL, np.arange(1, 50) / 50, 1 - _TAIL[::-1]])
COARSE = np.array([0, 0.01, *np.arange(1, 10) / 10, 0.99, 1])  # for the columns of a wide matrix


class Cut(NamedTuple):
    """Exactly `at_most` values are at or below `value`. Of those, `equal` are known to equal it."""

    value: Any
    at_most: int
    equal: int = 0


def is_near_unique(counts: Counts) -> bool:
    """Whether `counts` look like names, ids or free text. A profile lists none of those."""
    if counts.unlisted:
        return not len(counts.values)
    return bool(np.count_nonzero(counts.counts) > counts.count / 2)


def shorten_counts(counts: Counts, is_private: bool) -> Counts:
    """The most common of `counts`, sorted by value. With `is_private`, none if near-unique."""
    is_short = pc.binary_length(counts.values).to_numpy() <= MAX_LISTED_BYTES
    kept = np.flatnonzero(is_short & (not (is_private and is_near_unique(counts))))
    kept = kept[pc.sort_indices(counts.values.take(kept)).to_numpy()]
    kept = kept[np.sort(np.argsort(-counts.counts[kept], kind="stable")[:MAX_LISTED])]
    dropped = np.delete(counts.counts, kept)
    return Counts(
        counts.values.take(kept),
        counts.counts[kept],
        unlisted=counts.unlisted + int(dropped.sum()),
        most_repeats=int(dropped.max(initial=counts.most_repeats)),
    )


def shorten_histogram(histogram: Histogram, shares: Any, max_listed: int = 0) -> Histogram:
    """Reduce `histogram` to a cut for each of `shares`, unless it has as few distinct values.

    An exact histogram of up to `max_listed` values is also kept whole.
    """
    size = len(histogram.counts)
    if not size or (size <= max(len(shares), max_listed) and histogram.is_exact):
        return histogram
    indices = np.unique(histogram.bucket_at(shares))
    values, counts = histogram.highs[indices], histogram.counts[indices]
    # A common value is kept as it is, since a cut beside it would hide where its rows lie.
    is_common = (histogram.lows[indices] == values) & (counts > max(histogram.count // 200, 1))
    is_rounded = ~is_common & (indices > 0) & (indices < size - 1)
    values[is_rounded] = _roundest(values[is_rounded], histogram.lows[indices[is_rounded] + 1])
    at_most, equal = histogram.starts[indices + 1], np.where(is_common, counts, 0)
    cuts = list(map(Cut, values, at_most.tolist(), equal.tolist()))
    buckets = from_cuts(histogram.lows[0], cuts)
    return replace(histogram, lows=buckets.lows, highs=buckets.highs, counts=buckets.counts)


def from_cuts(minimum: Any, cuts: Sequence[Cut]) -> Histogram:
    """The histogram that `cuts` describe. Their values and `minimum` are scalars of one dtype."""
    buckets, low, counted = [], minimum, 0
    total = cuts[-1].at_most
    for value, at_most, equal in cuts:
        if between := at_most - equal - counted:
            buckets.append((low, _adjacent(value, -1) if equal else value, between))
        if equal:
            buckets.append((value, value, equal))
        if (counted := at_most) < total:
            low = _adjacent(value, 1)
    lows, highs, counts = zip(*buckets, strict=True)
    return Histogram(np.array(lows), np.array(highs), np.array(counts, np.int64))


def cuts_of(histogram: Histogram) -> Iterator[Cut]:
    """The cuts that describe `histogram`. This is the inverse of `from_cuts`."""
    is_single = (histogram.lows == histogram.highs).tolist()
    counts = histogram.counts.tolist()
    for index, (value, count) in enumerate(zip(histogram.highs, counts, strict=True)):
        is_implied = is_single[index + 1 : index + 2] == [True] and not is_single[index]
        if not (is_implied and _adjacent(value, 1) == histogram.lows[index + 1]):
            yield Cut(value, int(histogram.starts[index + 1]), count if is_single[index] else 0)


def _adjacent(value: Any, direction: int) -> Any:
    """The next value that the dtype can represent, upwards (1) or downwards (-1)."""
    scalar_type = type(value)
    if isinstance(value, np.floating):
        return np.nextafter(value, scalar_type(direction * np.inf))
    return scalar_type(int(value) + direction)


def _roundest(starts: Array, stops: Array) -> list[Any]:
    """A number with few digits in each range from a start up to, but not including, its stop."""
    scalar_type, rounded = starts.dtype.type, list(starts.tolist())
    for index, (first, last) in enumerate(zip(starts.tolist(), stops.tolist(), strict=True)):
        if not math.isfinite(gap := last - first):
            continue
        digits = -math.floor(math.log10(gap))
        middle = first + (gap // 2 if isinstance(first, int) else gap / 2)
        for number in map(round, (first, middle, middle), (digits, digits, digits + 1)):
            if first <= number < last and scalar_type(number) < stops[index]:
                rounded[index] = number + 0  # Adding zero turns -0.0 into 0.0.
                break
    return rounded
