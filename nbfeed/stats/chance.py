"""Statistical tests that tell a fault from chance."""

import math
from dataclasses import dataclass

import numpy as np

from nbfeed.columns import Array

UNLIKELY = 1e-3


def binomial_tail(hits: int, trials: int, chance: float) -> float:
    """The probability of `hits` or more."""
    if hits <= trials * chance or chance >= 1:
        return 1.0  # The exact figure is not needed, since it is far from unlikely.
    term = math.exp(
        math.lgamma(trials + 1)
        - math.lgamma(hits + 1)
        - math.lgamma(trials - hits + 1)
        + hits * math.log(chance)
        + (trials - hits) * math.log1p(-chance)
    )
    total = 0.0
    for count in range(hits, trials + 1):
        total += term
        term *= (trials - count) / (count + 1) * chance / (1 - chance)
        if term <= total * 1e-6:
            break
    return total


def fisher_tail(theirs: int, their_rows: int, ours: int, our_rows: int) -> float:
    """The probability that a random split leaves `theirs` or more of the marked rows on that side.

    This is Fisher's exact test, on one side.
    """
    marked, rows = ours + theirs, our_rows + their_rows
    if theirs * rows <= marked * their_rows:
        return 1.0  # The exact figure is not needed, since it is far from unlikely.
    term = math.exp(
        _log_choose(their_rows, theirs) + _log_choose(our_rows, ours) - _log_choose(rows, marked)
    )
    total = 0.0
    for count in range(theirs, min(marked, their_rows) + 1):
        total += term
        left = marked - count
        term *= (their_rows - count) * left / ((count + 1) * (our_rows - left + 1))
        if term <= total * 1e-6:
            break
    return total


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)


def ks_threshold(first: float, second: float, tests: int) -> float:
    """The Kolmogorov-Smirnov bound for samples of these sizes, shared out over the tests."""
    return math.sqrt(math.log(2 * tests / UNLIKELY) / 2 * (1 / first + 1 / second))


@dataclass
class Repeats:
    """Whether two sets of row codes share more rows than the data's own repeats explain.

    Take the rows that occur exactly twice in both together. A random split puts the two copies
    on different sides at a known rate, whereas a leak puts them there every time.
    """

    split_pairs: int = 0
    pairs_on_one_side: int = 0
    are_same_rows: bool = True

    def add(self, ours: Array, here: Array, theirs: Array, there: Array) -> None:
        """Each side's distinct codes in order, and their counts. No code is in two calls."""
        is_shared, at = found_in(ours, theirs)
        shared_here, shared_there = here[at[is_shared]], there[is_shared]
        self.split_pairs += int(np.count_nonzero(shared_here + shared_there == 2))
        for counts, shared in ((here, shared_here), (there, shared_there)):
            self.pairs_on_one_side += int(np.sum(counts == 2) - np.sum(shared == 2))
        self.are_same_rows &= bool(is_shared.all()) and np.array_equal(here, there)

    def is_real(self, our_rows: int, their_rows: int) -> bool:
        if self.split_pairs >= 2 and self.are_same_rows:
            return True
        share = our_rows / max(our_rows + their_rows, 1)
        pairs = self.split_pairs + self.pairs_on_one_side
        return binomial_tail(self.split_pairs, pairs, 2 * share * (1 - share)) < UNLIKELY


def found_in(known: Array, codes: Array) -> tuple[Array, Array]:
    """Which of the codes are among the sorted `known` ones, and where."""
    at = np.minimum(np.searchsorted(known, codes), len(known) - 1)
    return known[at] == codes if len(known) else np.zeros(len(codes), bool), at


def overlap_is_real(first: Array, second: Array) -> bool:
    repeats = Repeats()
    repeats.add(*np.unique(first, return_counts=True), *np.unique(second, return_counts=True))
    return repeats.is_real(len(first), len(second))
