"""Whether a column's distribution has shifted. docs/profiles.md has the rule."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted
from nbfeed.profiles.comparing.pairs import Pair
from nbfeed.profiles.measures import KIND_MEASURES, UNITS
from nbfeed.stats.chance import ks_threshold
from nbfeed.stats.counts import Counts, align_counts
from nbfeed.stats.histograms import Histogram

MIN_SHIFT = 0.1


@dataclass(frozen=True)
class Shift:
    """A difference in the two sides' `shares` of rows that fit `predicate`, like 'are at most 3'.

    `distance` is the part of that difference which is certain, and which no other finding explains.
    """

    predicate: str
    shares: tuple[float, float]
    distance: float
    unit: str = "rows"

    def is_real(self, sizes: tuple[float, float], tests: int) -> bool:
        """Whether the shift is large, and beyond chance for these sample `sizes` and `tests`."""
        return all(sizes) and self.distance > max(MIN_SHIFT, ks_threshold(*sizes, tests))

    def finding(self, key: str, display_name: str) -> Finding:
        """The finding for the column `key`, which the message calls `display_name`."""
        train, other = self.shares
        return finding(
            "distribution-shift",
            f"{display_name} has shifted by {abs(train - other):.2f}: {train:.0%} of training "
            f"{self.unit} {self.predicate}, against {other:.0%} of the others",
            "check that both were sampled and prepared in the same way. Keep a split by time or by "
            "group, where some shift is expected; sorted rows need a random one",
            keys=[key],
        )


def shift_of(pair: Pair, unseen_are_reported: bool = False) -> Shift | None:
    """The largest shift in `pair`, if both sides have values. It may leave out unseen classes."""
    if not (pair.train.count and pair.other.count):
        return None
    unit = "values" if pair.is_per_element else "rows"
    if isinstance(pair.train, Counts):
        return _category_shift(pair, unit, unseen_are_reported)
    cut, shares, distance = largest_gap(pair.train, pair.other)
    if isinstance(pair.name, int) or pair.name == "values":
        predicate = f"are at most {pair.text(cut)}"
    elif pair.name in KIND_MEASURES and (noun := KIND_MEASURES[pair.name].counts):
        predicate = f"have at most {counted(int(cut), noun)}"
    else:
        predicate = (
            f"have a {pair.name} of at most {pair.text(cut)} {UNITS.get(pair.name, '')}".strip()
        )
    return Shift(predicate, shares, distance, unit)


def largest_gap(train: Histogram, other: Histogram) -> tuple[float, tuple[float, float], float]:
    """The Kolmogorov-Smirnov distance: the value where it lies, both shares, and their gap.

    Only the exact counts at the ends of buckets are used, so the gap is never overstated.
    """
    cut, more, fewer = _largest_lead(train, other)
    other_cut, other_more, other_fewer = _largest_lead(other, train)
    if more - fewer >= other_more - other_fewer:
        return cut, (more, fewer), max(more - fewer, 0)
    return other_cut, (other_fewer, other_more), max(other_more - other_fewer, 0)


def _largest_lead(first: Histogram, second: Histogram) -> tuple[Any, float, float]:
    """The cut where `first` leads most, its least share up to there, and the most of `second`."""
    at_least = first.starts[1:] / first.count
    at_most = second.starts[np.searchsorted(second.lows, first.highs, "right")] / second.count
    index = (at_least - at_most).argmax()
    return first.highs[index], float(at_least[index]), float(at_most[index])


def _category_shift(pair: Pair, unit: str, unseen_are_reported: bool) -> Shift | None:
    """The largest shift in a single category, or in the k most common ones together."""
    train, other = pair.train, pair.other
    if not len(other.values):
        return None
    classes, train_counts, other_counts = align_counts(train, other)
    margin = np.zeros(len(classes))
    if train.unlisted:
        # The listed ones were picked for their high counts, which are partly luck.
        order = train.most_common()
        margin = 2 * np.sqrt(train_counts) / train.count
        estimates = np.minimum(other_counts * train.count / other.count, train.most_repeats)
        train_counts[len(train.values) :] = estimates[len(train.values) :]
    else:
        # Most common first, and ties at random: by first appearance they would favour one side.
        tie_breaks = np.random.default_rng(0).random(len(classes))
        order = np.lexsort((tie_breaks, -(train_counts + other_counts)))
    unseen_share = 0.0
    if unseen_are_reported:  # Rows that moved to unseen categories need no second finding.
        is_new = np.arange(len(classes)) >= len(train.values)
        if train.unlisted:
            is_new &= other_counts * train.count > 2 * train.most_repeats * other.count
        unseen_share, order = other_counts[is_new].sum() / other.count, order[~is_new[order]]
        train_counts, other_counts = np.where(is_new, 0, [train_counts, other_counts])
    first, second, margin = (
        np.concatenate([shares, np.cumsum(shares[order])])
        for shares in (train_counts / train.count, other_counts / other.count, margin)
    )
    distances = np.maximum(second - first, first - second - unseen_share - margin).round(9)
    index = int(distances.argmax())
    if index < len(classes):
        predicate = f"are {pair.text(classes[index].as_py())}"
    else:
        predicate = f"are in the {index - len(classes) + 1:,} commonest classes"
    return Shift(predicate, (first[index], second[index]), float(distances[index]), unit)
