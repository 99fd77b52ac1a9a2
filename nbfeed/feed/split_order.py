"""The one order of a feed's rows, or of its groups, that all splits with one seed are cuts of.

Each row's place comes from a hash of the seed and its position, and each group's from its value.
So the order does not depend on the fractions, and new rows fall in between the old ones.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.columns import Array

_MAX_STRATUM_SIZE = 100
_MIN_STRATA = 10


@dataclass(frozen=True)
class Strata:
    """What to stratify by: each row's class number or, with no `labels`, its rank in a quantity."""

    values: Array
    labels: Any = None


def seeded_hashes(numbers: Array, seed: int) -> Array:
    """Evenly spread 64-bit hashes of 64-bit numbers, which differ from seed to seed."""
    salt = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    return np.asarray(pd.util.hash_array(pd.util.hash_array(numbers.view(np.uint64)) ^ salt))


def value_hashes(values: Any) -> Array:
    """A number for each Arrow value. It is the same for 7 and 7.0, as a gap makes floats of ids."""
    kind = values.type
    if pa.types.is_floating(kind):
        numbers = pc.fill_null(values.cast(pa.float64()), 0).to_numpy()
        is_whole = (np.trunc(numbers) == numbers) & (np.abs(numbers) < 2**63)
        whole = np.where(is_whole, numbers, 0).astype(np.int64)
        hashes = np.where(is_whole, whole, numbers.view(np.int64))
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        hashes = pc.fill_null(values.cast(pa.int64(), safe=False), 0).to_numpy()
    else:
        cells = pc.fill_null(values.cast(pa.large_binary()), b"").to_numpy(zero_copy_only=False)
        hashes = pd.util.hash_array(cells, categorize=False).view(np.int64)
    return np.where(values.is_null().to_numpy(False), np.iinfo(np.int64).min, hashes)


def order_of_units(hashes: Array, units: Array, strata: Strata | None) -> Array:
    """The units, which are rows or groups, in the order to cut. `units` has each row's unit.

    With strata, any run of the order has them in proportion.
    """
    order = stable_order(hashes)
    if strata is None:
        return order
    if strata.labels is None:
        stratum, weights = _ranges(strata.values, units)
    else:
        stratum, weights = _rarest_classes(strata, units)
    totals, counts = np.bincount(stratum, weights), np.bincount(stratum)
    # NumPy sorts small integers by radix, which is several times as fast.
    by_stratum = np.argsort(stratum.astype(np.min_scalar_type(len(totals)))[order], kind="stable")
    # With a unit for each row, all weights are 1.
    weights = weights if len(hashes) == len(units) else weights[order[by_stratum]]
    middles = np.cumsum(weights) - weights / 2 - np.repeat(np.cumsum(totals) - totals, counts)
    middles /= np.repeat(totals, counts)
    if strata.labels is not None:  # a class with one unit is of more use in training than in a test
        class_sizes = np.bincount(strata.values)[: len(counts)]
        middles[weights == np.repeat(class_sizes, counts)] = 0
    places = np.empty(len(hashes))
    places[by_stratum] = middles
    return np.asarray(order[stable_order(places)])


def stable_order(numbers: Array) -> Array:
    """`np.argsort(numbers, kind="stable")` for numbers without NaN, by NumPy's quicker sorts."""
    order = np.argsort(numbers)
    in_order = numbers[order]
    if (is_new := in_order[1:] != in_order[:-1]).all():
        return order
    run_starts = np.append(0, np.cumsum(is_new)) * len(order)
    return np.asarray(np.sort(run_starts + order) - run_starts)


def ranks_in(order: Array) -> Array:
    """The inverse of a permutation: for each index, its place in `order`."""
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks


def _ranges(ranks: Array, units: Array) -> tuple[Array, Array]:
    """Each unit's range of the quantity, by its mean rank, and its number of rows."""
    sizes = np.bincount(units)
    places = ranks_in(stable_order(np.bincount(units, ranks) / sizes))
    return places // max(min(_MAX_STRATUM_SIZE, len(sizes) // _MIN_STRATA), 1), sizes


def _rarest_classes(strata: Strata, units: Array) -> tuple[Array, Array]:
    """Each unit's rarest class, which is the hardest to share out, and its rows of that class."""
    classes, unit_count = strata.values, units.max() + 1
    if len(classes) == unit_count:  # each unit is one row
        return classes[ranks_in(units)], np.ones(unit_count, np.int64)
    by_rarity = np.lexsort((value_hashes(strata.labels), np.bincount(classes)))
    rarest = np.full(unit_count, len(by_rarity))
    np.minimum.at(rarest, units, np.argsort(by_rarity)[classes])
    stratum = by_rarity[rarest]
    return stratum, np.bincount(units, classes == stratum[units]).astype(np.int64)
