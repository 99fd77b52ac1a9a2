"""Sharing a feed's rows out among disjoint parts, and saying what could not be honoured."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns import Array
from nbfeed.feed.orders import random_for
from nbfeed.feed.pipeline import Pipeline
from nbfeed.feed.row_values import labels_of, ranks_of, type_of
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import counted, joined, quote

_MOST_PARTS = 1000
_MOST_GROUPS_PLACED_SINGLY = 5000
_ROWS_A_STRATUM = 100
_MOST_RARE_CLASSES = 50
_TOLERATED_SHARE = 0.05


def split(
    pipeline: Pipeline, fractions: Any, stratify: Any, group: Any, order_by: Any, seed: Any
) -> tuple[list[Pipeline], list[str]]:
    """The parts, and warnings. A row that the feed repeats goes to one part with all its copies."""
    shares, random = _shares(fractions), random_for(whole_number("seed", seed, 0))
    if stratify is not None and order_by is not None:
        raise ValueError(
            "order_by fixes each row's part, so stratify has no say. Pass one of them."
        )
    rows, copies = np.unique(pipeline.plan.own_positions(), return_counts=True)
    classes, labels = _classes(pipeline, rows, stratify)
    groups = None if group is None else ranks_of(pipeline, rows, "group", group) + 1
    if not len(rows):
        parts = rows
    elif order_by is not None:
        parts = _in_order(ranks_of(pipeline, rows, "order_by", order_by), groups, shares, order_by)
    elif groups is not None:
        parts = _by_group(groups, classes, shares, random)
    else:
        parts = _by_class(classes, shares, random)
    own = [np.repeat(rows[parts == n], copies[parts == n]) for n in range(len(shares))]
    together = [f"rows with one {quote(name)}" for name in (order_by, group) if name is not None]
    together += ["a row's copies"] * bool((copies > 1).any())
    cause = f"{joined(together)} stay together" if together else "there are too few rows"
    warnings = [
        *_size_warnings(np.repeat(parts, copies), shares, cause),
        *_class_warnings(parts, classes, labels, stratify),
    ]
    return [pipeline.with_rows(replace(pipeline.plan, source=one)) for one in own], warnings


def _shares(fractions: Any) -> Array:
    if isinstance(fractions, np.ndarray | pd.Series):
        fractions = fractions.tolist()
    is_listed = isinstance(fractions, Sequence) and not isinstance(fractions, str | bytes)
    if not is_listed or not all(isinstance(one, Real) for one in fractions):
        raise TypeError(f"split takes fractions such as [0.8, 0.2], but got {quote(fractions)}.")
    if len(fractions) > _MOST_PARTS:
        raise ValueError(f"split makes at most {_MOST_PARTS:,} parts, but got {len(fractions):,}.")
    shares = np.array(fractions, np.float64)
    if not (shares > 0).all() or not math.isclose(shares.sum(), 1, abs_tol=1e-6):
        raise ValueError(
            f"The fractions must each be above 0 and add up to 1, but {quote(shares.tolist())} "
            f"add up to {shares.sum():.6g}. Pass ones such as [0.8, 0.2]."
        )
    return np.asarray(shares / shares.sum())


def _classes(pipeline: Pipeline, rows: Array, stratify: Any) -> tuple[Array, list[Any]]:
    """Each row's class, and the classes' labels. A quantity gets ranges, which have no labels."""
    if stratify is None:
        return np.zeros(len(rows), np.int64), []
    values = labels_of(pipeline, rows, "stratify", stratify)
    numbers = values.drop_null().to_numpy(False) if pa.types.is_floating(values.type) else []
    held, distinct = type_of(pipeline, stratify), len(values.unique())
    # Whole numbers of which most are rare, such as prices, are no classes.
    is_quantity = held.numpy.kind in "iuf" and distinct > max(_MOST_RARE_CLASSES, len(rows) // 3)
    if np.any(np.trunc(numbers) != numbers) or held.is_time or is_quantity:
        ranks = np.argsort(np.argsort(values.to_numpy(False), kind="stable"))
        return ranks // max(min(_ROWS_A_STRATUM, len(rows) // 10), 1), []
    encoded = values.dictionary_encode(null_encoding="encode")
    return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist()


def _sizes(rows: int, shares: Array) -> Array:
    """Each part's number of rows, rounded by the largest remainder method."""
    sizes = np.floor(rows * shares + 1e-9).astype(np.int64)
    sizes[np.argsort(sizes - rows * shares, kind="stable")[: rows - sizes.sum()]] += 1
    return np.asarray(sizes)


def _interleaved(sizes: Array) -> Array:
    """A sequence of part numbers, in any stretch of which the parts are in proportion."""
    places = np.concatenate([(np.arange(size) + 0.5) / max(size, 1) for size in sizes])
    return np.repeat(np.arange(len(sizes)), sizes)[np.argsort(places, kind="stable")]


def _by_class(classes: Array, shares: Array, random: np.random.RandomState) -> Array:
    sizes, order = _sizes(len(classes), shares), random.permutation(len(classes))
    # A class of one row is of more use to learn from than to be tested on.
    largest, is_alone = int(sizes.argmax()), np.bincount(classes)[classes[order]] == 1
    is_placed = is_alone & (np.cumsum(is_alone) <= sizes[largest])
    sizes[largest] -= is_placed.sum()
    parts, order = np.full(len(classes), largest), order[~is_placed]
    parts[order[np.argsort(classes[order], kind="stable")]] = _interleaved(sizes)
    return parts


def _by_group(groups: Array, classes: Array, shares: Array, random: np.random.RandomState) -> Array:
    """Small groups are dealt out. Each large one then goes to the part that lacks its classes."""
    sizes, width = np.bincount(groups), int(classes.max()) + 1
    by_size = np.argsort(-sizes * random.uniform(0.5, 1.5, len(sizes)))
    single, dealt = np.split(by_size, [_MOST_GROUPS_PLACED_SINGLY])
    part_of, class_of = np.full(len(sizes), -1), np.zeros(len(sizes), np.int64)
    class_of[groups] = classes
    part_of[dealt[np.argsort(class_of[dealt], kind="stable")]] = _interleaved(
        _sizes(len(dealt), shares)
    )
    held, wanted = np.zeros((len(shares), width)), np.outer(shares, np.bincount(classes))
    is_dealt = part_of[groups] >= 0
    np.add.at(held, (part_of[groups[is_dealt]], classes[is_dealt]), 1)
    left = classes[~is_dealt]
    members: Any = pd.Series(left).groupby(groups[~is_dealt]).indices
    for one in single[sizes[single] > 0].tolist():
        own, counts = np.unique(left[members[one]], return_counts=True)
        part_of[one] = (counts * (held[:, own] + counts / 2) / wanted[:, own]).sum(axis=1).argmin()
        held[part_of[one], own] += counts
    return np.asarray(part_of[groups])


def _in_order(ranks: Array, groups: Array | None, shares: Array, name: Any) -> Array:
    if missing := int((ranks < 0).sum()):
        raise ValueError(
            f"order_by names {quote(name)}, which is missing in {counted(missing, 'row')}. "
            "Fill those, or filter them out first."
        )
    # A cut may come after a value only if no group that has begun goes on beyond it.
    reach = np.arange(ranks.max() + 1)
    if groups is not None:
        np.maximum.at(reach, ranks, pd.Series(ranks).groupby(groups).transform("max").to_numpy())
    ends = np.flatnonzero(np.maximum.accumulate(reach) == np.arange(len(reach)))
    ends, before = np.append(-1, ends), np.append(0, np.cumsum(np.bincount(ranks))[ends])
    wanted = np.cumsum(_sizes(len(ranks), shares))[:-1]
    cuts = [ends[np.abs(before - rows).argmin()] for rows in wanted]
    return np.searchsorted(cuts, ranks)


def _size_warnings(parts: Array, shares: Array, cause: str) -> Iterator[str]:
    sizes = np.bincount(parts, minlength=len(shares))
    room = np.maximum(len(parts) * np.minimum(_TOLERATED_SHARE, shares / 2), 1)
    if not sizes.all() or (np.abs(sizes - len(parts) * shares) > room).any():
        got = joined([f"{size:,}" for size in sizes])
        asked = joined([f"{100 * share:.4g}%" for share in shares])
        yield f"split gives parts of {got} rows, where {asked} were asked for: {cause}."


def _class_warnings(parts: Array, classes: Array, labels: list[Any], name: Any) -> Iterator[str]:
    count = len(np.unique(parts))
    reached = np.bincount(np.unique(classes * _MOST_PARTS + parts) // _MOST_PARTS)
    if labels and len(lacking := np.flatnonzero(reached < count)):
        sizes = np.bincount(classes)
        listed = [f"{quote(labels[n])} ({counted(int(sizes[n]), 'row')})" for n in lacking[:5]]
        yield (
            f"split could not put every class of {quote(name)} in every part: "
            f"{joined(listed, 5, len(lacking))}. Merge or drop such classes, or get more rows."
        )
