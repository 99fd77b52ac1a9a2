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

MOST_LISTED = 1000
LONGEST_LISTED = 256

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
    is_short = pc.binary_length(counts.values).to_numpy() <= LONGEST_LISTED
    kept = np.flatnonzero(is_short & (not (is_private and is_near_unique(counts))))
    kept = kept[pc.sort_indices(counts.values.take(kept)).to_numpy()]
    kept = kept[np.sort(np.argsort(-counts.counts[kept], kind="stable")[:MOST_LISTED])]
    dropped = np.delete(counts.counts, kept)
    return Counts(
        counts.values.take(kept),
        counts.counts[kept],
        unlisted=counts.unlisted + int(dropped.sum()),
        most_repeats=int(dropped.max(initial=counts.most_repeats)),
    )


def shorten_histogram(numbers: Histogram, shares: Any, most_listed: int = 0) -> Histogram:
    """With one cut for each of these shares, unless its distinct values are as few."""
    size = len(numbers.counts)
    if not size or (size <= max(len(shares), most_listed) and numbers.is_exact):
        return numbers
    at = np.unique(numbers.bucket_at(shares))
    values, counts = numbers.highs[at], numbers.counts[at]
    # A common value is kept as it is, since a cut beside it would hide where its rows lie.
    is_common = (numbers.lows[at] == values) & (counts > max(numbers.count // 200, 1))
    is_rounded = ~is_common & (at > 0) & (at < size - 1)
    values[is_rounded] = _shortest(values[is_rounded], numbers.lows[at[is_rounded] + 1])
    cuts = list(map(Cut, values, numbers.starts[at + 1].tolist(), (counts * is_common).tolist()))
    buckets = from_cuts(numbers.lows[0], cuts)
    return replace(numbers, lows=buckets.lows, highs=buckets.highs, counts=buckets.counts)


def from_cuts(least: Any, cuts: Sequence[Cut]) -> Histogram:
    """`least` and the cuts' values are NumPy scalars of one dtype."""
    buckets, low, done = [], least, 0
    total = cuts[-1].at_most
    for value, at_most, equal in cuts:
        if between := at_most - equal - done:
            buckets.append((low, _beside(value, -1) if equal else value, between))
        if equal:
            buckets.append((value, value, equal))
        if (done := at_most) < total:
            low = _beside(value, 1)
    lows, highs, counts = zip(*buckets, strict=True)
    return Histogram(np.array(lows), np.array(highs), np.array(counts, np.int64))


def cuts_of(numbers: Histogram) -> Iterator[Cut]:
    """The reverse of `from_cuts`."""
    is_single = (numbers.lows == numbers.highs).tolist()
    for at, (value, count) in enumerate(zip(numbers.highs, numbers.counts.tolist(), strict=True)):
        is_implied = is_single[at + 1 : at + 2] == [True] and not is_single[at]
        if not (is_implied and _beside(value, 1) == numbers.lows[at + 1]):
            yield Cut(value, int(numbers.starts[at + 1]), count * is_single[at])


def _beside(value: Any, direction: int) -> Any:
    kind = type(value)
    if isinstance(value, np.floating):
        return np.nextafter(value, kind(direction * np.inf))
    return kind(int(value) + direction)


def _shortest(starts: Array, stops: Array) -> list[Any]:
    """A number of few digits from each start to before its stop. No value lies between the two."""
    kind, found = starts.dtype.type, list(starts.tolist())
    for at, (first, last) in enumerate(zip(starts.tolist(), stops.tolist(), strict=True)):
        if not math.isfinite(gap := last - first):
            continue
        digits = -math.floor(math.log10(gap))
        middle = first + (gap // 2 if isinstance(first, int) else gap / 2)
        for number in map(round, (first, middle, middle), (digits, digits, digits + 1)):
            if first <= number < last and kind(number) < stops[at]:
                found[at] = number + 0  # Adding zero turns -0.0 into 0.0.
                break
    return found
