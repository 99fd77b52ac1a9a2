"""The few dozen cuts of a distribution that a saved profile keeps."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nbfeed.profiles.numbers import Numbers

_TAIL = np.array([0, 0.0001, 0.001, 0.005, 0.01])
FINE = np.concatenate([_TAIL, np.arange(1, 50) / 50, 1 - _TAIL[::-1]])
COARSE = np.array([0, 0.01, *np.arange(1, 10) / 10, 0.99, 1])  # for the columns of a wide matrix


class Cut(NamedTuple):
    """Exactly `at_most` values are at or below `value`. Of those, `equal` are known to equal it."""

    value: Any
    at_most: int
    equal: int = 0


def shortened(numbers: Numbers, shares: Any, most_listed: int = 0) -> Numbers:
    """With one cut for each of these shares, unless its distinct values are as few."""
    size = len(numbers.counts)
    if not size or (size <= max(len(shares), most_listed) and numbers.is_exact):
        return numbers
    cuts = []
    for at in np.unique(numbers.place_of(shares)).tolist():
        value, count = numbers.highs[at], int(numbers.counts[at])
        # A common value is kept as it is, since a cut beside it would hide where its rows lie.
        is_common = numbers.lows[at] == value and count > max(numbers.count // 200, 1)
        if not is_common and 0 < at < size - 1:
            value = _shortest(value, numbers.lows[at + 1])
        cuts.append(Cut(value, int(numbers.starts[at + 1]), count * bool(is_common)))
    buckets = from_cuts(numbers.lows[0], cuts)
    return replace(numbers, lows=buckets.lows, highs=buckets.highs, counts=buckets.counts)


def from_cuts(least: Any, cuts: Sequence[Cut]) -> Numbers:
    """`least` and the cuts' values are NumPy scalars of one dtype."""
    buckets, low, done = [], least, 0
    for value, at_most, equal in cuts:
        if between := at_most - equal - done:
            buckets.append((low, _beside(value, -1) if equal else value, between))
        if equal:
            buckets.append((value, value, equal))
        if (done := at_most) < cuts[-1].at_most:
            low = _beside(value, 1)
    lows, highs, counts = zip(*buckets, strict=True)
    return Numbers(np.array(lows), np.array(highs), np.array(counts, np.int64))


def cuts_of(numbers: Numbers) -> Iterator[Cut]:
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


def _shortest(start: Any, stop: Any) -> Any:
    """A number of few digits from `start` to before `stop`. No value lies between the two."""
    kind, first, last = type(start), start.item(), stop.item()
    if not math.isfinite(last - first):
        return start
    digits = -math.floor(math.log10(last - first))
    middle = first + ((last - first) // 2 if isinstance(first, int) else (last - first) / 2)
    for number in (round(first, digits), round(middle, digits), round(middle, digits + 1)):
        if first <= number < last and start <= kind(number) < stop:
            return kind(number + 0)
    return start
