"""Whether the bulk of a column is alike on both sides. docs/profiles.md has the rule."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted
from nbfeed.profiles.comparing.pairs import Pair
from nbfeed.stats.chance import ks_threshold
from nbfeed.stats.counts import Counts, align_counts
from nbfeed.stats.histograms import Histogram

SMALLEST_SHIFT = 0.1

_UNITS = {"size": " bytes", "width": " pixels", "height": " pixels"}


@dataclass(frozen=True)
class Shift:
    """Each side's share of rows of which `what` is true.

    `distance` is how much of their difference is certain, and has no other finding to explain it.
    """

    what: str
    shares: tuple[float, float]
    distance: float
    unit: str = "rows"

    def is_real(self, sizes: tuple[float, float], tests: int) -> bool:
        return all(sizes) and self.distance > max(SMALLEST_SHIFT, ks_threshold(*sizes, tests))

    def finding(self, key: str, subject: str) -> Finding:
        ours, theirs = self.shares
        return finding(
            "distribution-shift",
            f"{subject} has shifted by {abs(ours - theirs):.2f}: {ours:.0%} of training "
            f"{self.unit} {self.what}, against {theirs:.0%} of the others",
            "check that both were sampled and prepared in the same way, and shuffle before "
            "splitting",
            keys=[key],
        )


def shift_of(pair: Pair, unseen_are_reported: bool = False) -> Shift | None:
    if not (pair.ours.count and pair.theirs.count):
        return None
    unit = "values" if pair.is_of_elements else "rows"
    if isinstance(pair.ours, Counts):
        return _widest_class(pair, unit, unseen_are_reported)
    cut, shares, distance = widest_cut(pair.ours, pair.theirs)
    if isinstance(pair.name, int) or pair.name == "values":
        what = f"are at most {pair.text(cut)}"
    elif pair.name == "channels":
        what = f"have at most {counted(int(cut), 'channel')}"
    else:
        what = f"have a {pair.name} of at most {pair.text(cut)}{_UNITS.get(pair.name, '')}"
    return Shift(what, shares, distance, unit)


def widest_cut(ours: Histogram, theirs: Histogram) -> tuple[float, tuple[float, float], float]:
    """Where the Kolmogorov-Smirnov distance is reached. Of a bucket, only its ends are trusted."""
    cut, more, fewer = _greatest_lead(ours, theirs)
    other_cut, other_more, other_fewer = _greatest_lead(theirs, ours)
    if more - fewer >= other_more - other_fewer:
        return cut, (more, fewer), max(more - fewer, 0)
    return other_cut, (other_fewer, other_more), max(other_more - other_fewer, 0)


def _greatest_lead(first: Histogram, second: Histogram) -> tuple[Any, float, float]:
    """A cut, the share of `first` that surely lies below it, and the share of `second` that may."""
    surely = first.starts[1:] / first.count
    maybe = second.starts[np.searchsorted(second.lows, first.highs, "right")] / second.count
    at = (surely - maybe).argmax()
    return first.highs[at], float(surely[at]), float(maybe[at])


def _widest_class(pair: Pair, unit: str, unseen_are_reported: bool) -> Shift | None:
    """Among single classes, and the first so many of the commonest."""
    ours, theirs = pair.ours, pair.theirs
    if not len(theirs.values):
        return None
    classes, known, met = align_counts(ours, theirs)
    margin = np.zeros(len(classes))
    if ours.unlisted:
        # The listed ones were picked for their high counts, which are partly luck.
        order = ours.most_common()
        margin = 2 * np.sqrt(known) / ours.count
        known[len(ours.values) :] = np.minimum(met * ours.count / theirs.count, ours.most_repeats)[
            len(ours.values) :
        ]
    else:
        # Commonest first, and ties at random: by first appearance they would favour one side.
        order = np.lexsort((np.random.default_rng(0).random(len(known)), -(known + met)))
    unseen_share = 0.0
    if (
        unseen_are_reported
    ):  # those rows have left the known classes, and that needs no second finding
        is_new = np.arange(len(classes)) >= len(ours.values)
        if ours.unlisted:
            is_new &= met * ours.count > 2 * ours.most_repeats * theirs.count
        unseen_share, order = met[is_new].sum() / theirs.count, order[~is_new[order]]
        known, met = known * ~is_new, met * ~is_new
    first, second, margin = (
        np.concatenate([shares, np.cumsum(shares[order])])
        for shares in (known / ours.count, met / theirs.count, margin)
    )
    distances = np.maximum(second - first, first - second - unseen_share - margin).round(9)
    at = int(distances.argmax())
    if at < len(classes):
        what = f"are {pair.text(classes[at].as_py())}"
    else:
        what = f"are in the {at - len(classes) + 1:,} commonest classes"
    return Shift(what, (first[at], second[at]), float(distances[at]), unit)
