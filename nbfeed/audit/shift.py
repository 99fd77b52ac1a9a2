"""Whether one column is distributed alike in two data sets. docs/pipelines.md gives the measure."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.audit.chance import UNLIKELY, binomial_tail
from nbfeed.checks.distribution import Measure
from nbfeed.columns import Array
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, joined, quote

_SMALLEST_SHIFT = 0.1


def _class_counts(train: Measure, other: Measure) -> tuple[Any, Array, Array]:
    """The classes of both, and how many rows each data set has of each."""
    pooled = pa.concat_arrays(
        [train.values.drop_null(), other.values.drop_null()]
    ).dictionary_encode()
    cut = len(train.values) - train.values.null_count
    codes, size = pooled.indices.to_numpy(), len(pooled.dictionary)
    return (
        pooled.dictionary,
        np.bincount(codes[:cut], minlength=size),
        np.bincount(codes[cut:], minlength=size),
    )


def check_unseen(key: str, train: Measure, other: Measure) -> Iterator[Finding]:
    classes, known, met = _class_counts(train, other)
    unseen = np.flatnonzero(known == 0)
    is_free_text = np.count_nonzero(known) > known.sum() / 2 and train.type.categories is None
    if not len(unseen) or not known.sum() or is_free_text:
        return
    unseen = unseen[np.argsort(-met[unseen], kind="stable")]
    share = met.sum() / (known.sum() + met.sum())
    lone = int(np.count_nonzero(known + met == 1))
    is_beyond_chance = (
        share ** met[unseen[0]] * len(classes) < UNLIKELY
        or binomial_tail(int(np.count_nonzero(met[unseen] == 1)), lone, share) < UNLIKELY / 10
    )
    shown = joined([quote(value) for value in classes.take(unseen[:4]).to_pylist()], 4, len(unseen))
    rows = np.flatnonzero(pc.is_in(other.values, classes.take(unseen)))
    yield finding(
        "unseen-categories",
        f"{quote(key)} has {counted(len(unseen), 'category', 'categories')} that the training data "
        f"lacks, in {counted(len(rows), 'row')}: {shown}",
        "look for a change of spelling; otherwise give the model a class for unknown values",
        keys=[key],
        count=len(rows),
        rows=rows,
        severity=None if is_beyond_chance else "info",
    )


def check_shift(key: str, train: Measure, other: Measure, columns: int) -> Iterator[Finding]:
    def is_real(distance: float, first: int, second: int) -> bool:
        # The Kolmogorov-Smirnov bound, shared out over the columns.
        noise = math.sqrt(math.log(2 * columns / UNLIKELY) / 2 * (1 / first + 1 / second))
        return distance > max(_SMALLEST_SHIFT, noise)

    totals = [len(side.values) for side in (train, other)]
    filled = [len(side.values) - side.values.null_count for side in (train, other)]
    if not all(totals):
        return
    missing = [1 - count / total for count, total in zip(filled, totals, strict=True)]
    if is_real(distance := abs(missing[0] - missing[1]), *totals):
        what, shares = "have no value", (missing[0], missing[1])
    elif all(filled):
        what, shares = (_widest_class if train.what == "label" else _widest_cut)(train, other)
        if not is_real(distance := abs(shares[0] - shares[1]), *filled):
            return
    else:
        return
    yield finding(
        "distribution-shift",
        f"{quote(key)} has shifted by {distance:.2f}: {shares[0]:.0%} of training rows {what}, "
        f"against {shares[1]:.0%} of the others",
        "check that both were sampled and prepared in the same way, and shuffle before splitting",
        keys=[key],
    )


def _widest_cut(train: Measure, other: Measure) -> tuple[str, tuple[float, float]]:
    sides = [np.sort(side.numbers) for side in (train, other)]
    cuts = np.unique(np.concatenate(sides))
    first, second = (np.searchsorted(side, cuts, "right") / len(side) for side in sides)
    at = int(np.abs(first - second).argmax())
    subject = "are" if train.what == "value" else f"have a {train.what} of"
    return f"{subject} at most {train.text(cuts[at], exact=False)}", (first[at], second[at])


def _widest_class(train: Measure, other: Measure) -> tuple[str, tuple[float, float]]:
    classes, known, met = _class_counts(train, other)
    # Commonest first, and ties at random: by first appearance they would favour one side.
    order = np.lexsort((np.random.default_rng(0).random(len(known)), -(known + met)))
    single = [counts[order] / counts.sum() for counts in (known, met)]
    first, second = (np.concatenate([shares, np.cumsum(shares)]) for shares in single)
    at = int(np.abs(first - second).round(9).argmax())
    if at < len(order):
        return f"are {quote(classes[int(order[at])].as_py())}", (first[at], second[at])
    return f"are in the {at - len(order) + 1:,} commonest classes", (first[at], second[at])
