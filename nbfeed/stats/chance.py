"""Statistical tests that tell a fault from chance."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nbfeed.columns import Array

UNLIKELY = 1e-3


def binomial_tail(successes: int, trials: int, chance: float) -> float:
    """The probability of at least `successes` in `trials`, each of which has this `chance`."""
    if successes <= trials * chance or chance >= 1:
        return 1.0  # The exact figure is not needed, since it is far from unlikely.
    log_term = successes * math.log(chance) + (trials - successes) * math.log1p(-chance)
    ratios = ((trials - n) / (n + 1) * chance / (1 - chance) for n in range(successes, trials + 1))
    return _tail_sum(_log_choose(trials, successes) + log_term, ratios)


def fisher_tail(other_count: int, other_rows: int, train_count: int, train_rows: int) -> float:
    """Fisher's exact test, one-sided.

    The probability that a random split into `other_rows` and `train_rows` puts at least
    `other_count` of the `other_count + train_count` matching rows on the other side.
    """
    matches, rows = train_count + other_count, train_rows + other_rows
    if other_count * rows <= matches * other_rows:
        return 1.0  # The exact figure is not needed, since it is far from unlikely.
    log_ways = _log_choose(other_rows, other_count) + _log_choose(train_rows, train_count)
    ratios = (
        (other_rows - n) * (matches - n) / ((n + 1) * (train_rows - matches + n + 1))
        for n in range(other_count, min(matches, other_rows) + 1)
    )
    return _tail_sum(log_ways - _log_choose(rows, matches), ratios)


def _tail_sum(log_first: float, ratios: Iterable[float]) -> float:
    """The sum of falling terms, from the log of the first and the ratio of each to the next."""
    total, term = 0.0, math.exp(log_first)
    for ratio in ratios:
        total += term
        term *= ratio
        if term <= total * 1e-6:
            break
    return total


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)


def ks_threshold(first: float, second: float, tests: int) -> float:
    """The Kolmogorov-Smirnov bound for samples of `first` and `second` rows, among `tests`."""
    return math.sqrt(math.log(2 * tests / UNLIKELY) / 2 * (1 / first + 1 / second))


@dataclass
class Repeats:
    """Tests whether two sets of rows overlap more than the data's duplicates explain.

    Take the rows that occur exactly twice in both together. A random split puts the two copies on
    different sides at a known rate, whereas a leak puts them there every time.
    """

    split_pairs: int = 0
    pairs_on_one_side: int = 0
    single_rows: int = 0
    are_same_rows: bool = True

    def add(self, codes: Array, counts: Array, other_codes: Array, other_counts: Array) -> None:
        """Add each side's sorted, distinct row codes and their counts. Add each code only once."""
        is_shared, indices = find_sorted(codes, other_codes)
        shared, other_shared = counts[indices[is_shared]], other_counts[is_shared]
        self.split_pairs += int(np.count_nonzero(shared + other_shared == 2))
        for side, side_shared in ((counts, shared), (other_counts, other_shared)):
            self.pairs_on_one_side += int(np.sum(side == 2) - np.sum(side_shared == 2))
            self.single_rows += int(np.sum(side == 1) - np.sum(side_shared == 1))
        self.are_same_rows &= bool(is_shared.all()) and np.array_equal(counts, other_counts)

    def is_real(self, rows: int, other_rows: int) -> bool:
        """Whether the overlap is beyond chance, for sides of `rows` and `other_rows`."""
        if self.split_pairs >= 2 and self.are_same_rows:
            return True
        share = rows / max(rows + other_rows, 1)
        pairs = self.split_pairs + self.pairs_on_one_side
        return binomial_tail(self.split_pairs, pairs, 2 * share * (1 - share)) < UNLIKELY


def find_sorted(known: Array, codes: Array) -> tuple[Array, Array]:
    """A mask of the `codes` that are in the sorted array `known`, and their indices in it."""
    indices = np.minimum(np.searchsorted(known, codes), len(known) - 1)
    return known[indices] == codes if len(known) else np.zeros(len(codes), bool), indices


def overlap_is_real(first: Array, second: Array) -> bool:
    """Whether the row codes `first` and `second` overlap more than in a random split."""
    repeats = Repeats()
    repeats.add(*np.unique(first, return_counts=True), *np.unique(second, return_counts=True))
    return repeats.is_real(len(first), len(second))
