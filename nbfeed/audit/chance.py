"""Telling a fault from luck."""

import math

import numpy as np

from nbfeed.columns import Array

UNLIKELY = 1e-3


def binomial_tail(hits: int, trials: int, chance: float) -> float:
    """The probability of `hits` or more."""
    if hits <= trials * chance or chance >= 1:
        return 1.0  # not the exact figure, but far from unlikely either way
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


def overlap_is_real(first: Array, second: Array) -> bool:
    """Whether two sets of row codes share more rows than the data's own repeats explain.

    Take the rows that occur exactly twice in both together. A random split puts the two copies
    on different sides at a known rate, whereas a leak puts them there every time.
    """
    if not len(first) or not len(second):
        return False
    size = int(max(first.max(), second.max())) + 1
    here, there = (np.bincount(codes, minlength=size) for codes in (first, second))
    split_pairs = int(np.count_nonzero((here == 1) & (there == 1)))
    if split_pairs >= 2 and np.array_equal(here, there):
        return True
    share = len(first) / (len(first) + len(second))
    pairs = int(np.count_nonzero(here + there == 2))
    return binomial_tail(split_pairs, pairs, 2 * share * (1 - share)) < UNLIKELY
