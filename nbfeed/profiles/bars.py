"""Distributions as labelled shares, for one data set or for two side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings.wording import counted, printable
from nbfeed.profiles.categories import LONGEST_LISTED, Categories, category_text, pooled
from nbfeed.profiles.columns import ColumnProfile
from nbfeed.profiles.measures import OF_IMAGES, Name, type_of
from nbfeed.profiles.numbers import Numbers, number_text
from nbfeed.schema.types import ColumnType

_MOST_BARS, _RANGES = 10, 7
_ROUND_TIMES = ("D", "h", "m", "s", "ms", "us")
_AXES = {
    "values": "value",
    "categories": "category",
    "size": "size in bytes",
    "width": "width in pixels",
    "height": "height in pixels",
}


@dataclass(frozen=True)
class Bar:
    """`estimated` lists the sides whose share is not exact.

    `is_special` marks what is no ordinary value, such as the missing ones.
    """

    label: str
    shares: tuple[float, ...]
    estimated: tuple[int, ...] = ()
    is_special: bool = False


@dataclass(frozen=True)
class Chart:
    """`axis` says what the bars' labels are, and `unit` what their shares are of."""

    axis: str
    unit: str
    bars: tuple[Bar, ...]


ColumnSide = tuple[ColumnProfile, int]  # with the rows of its table
_Counts = list[tuple[str, Sequence[float], tuple[int, ...]]]


def chart_of(
    name: Name | None,
    sides: Sequence[ColumnSide],
    measures: Sequence[Any],
    held: ColumnType | None = None,
) -> Chart:
    """`measures` has each side's distribution, all of one kind and dtype, or None for no values.

    `held` is their type, if not the column's. With no name, only missing rows are told apart.
    """
    first = next((column for column, _ in sides if name in column.measures), sides[0][0])
    is_elements = bool(first.type.shape) and name in ("values", "categories", "size", *OF_IMAGES)
    known = [one for one in measures if one is not None]
    held = held or type_of(name or "values", first.type)
    found: _Counts = []
    if name is None or not known:
        found = [("has a value", [rows - column.missing for column, rows in sides], ())]
    elif isinstance(known[0], Categories):
        blank = Categories(known[0].values[:0], known[0].counts[:0])
        found = _classes([one or blank for one in measures], first, name, held)
    else:
        blank_numbers = known[0].only(np.zeros(0, np.intp))
        found = _ranges([one or blank_numbers for one in measures], held)
    special = _special(name, sides, is_elements) if name is not None and known else {}
    if not is_elements or not known:
        special["missing"] = [column.missing for column, _ in sides]
    found = found if any(sum(counts) for _, counts, _ in found) else []
    every = [counts for _, counts, _ in found] + list(special.values())
    totals = np.maximum(np.sum(every, axis=0), 1) if every else np.ones(len(sides))

    def shares(counts: Sequence[float]) -> tuple[float, ...]:
        return tuple((np.array(counts) / totals).tolist())

    bars = [Bar(label, shares(counts), estimated) for label, counts, estimated in found]
    bars += [Bar(label, shares(c), is_special=True) for label, c in special.items() if any(c)]
    axis = "value" if name is None or isinstance(name, int) else _AXES.get(name, name)
    return Chart(axis, "values" if is_elements and known else "rows", tuple(bars))


def _special(name: Name, sides: Sequence[ColumnSide], is_elements: bool) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {"-inf": [], "inf": [], "NaN": [], "no image": []}
    for column, rows in sides:
        measure = column.measures.get(name)
        counts = [*measure.infinities, measure.missing] if isinstance(measure, Numbers) else [0] * 3
        is_each_row = name in OF_IMAGES and not is_elements
        counts.append((rows - column.missing - (measure.count if measure else 0)) * is_each_row)
        for listed, count in zip(found.values(), counts, strict=True):
            listed.append(count)
    return found


def _classes(
    measures: Sequence[Categories], column: ColumnProfile, name: Name, held: ColumnType
) -> _Counts:
    values, *both = pooled(measures[0], measures[-1])
    counts = np.array(both[: len(measures)])
    shares = counts / np.maximum([[one.count] for one in measures], 1)
    is_free_text = name in column.measures and column.is_free_text(name)
    is_shown = counts.any(axis=0)
    if is_free_text:  # names and ids stay out of a report that is passed around
        is_shown &= (counts.max(axis=0) > 4) & (shares.max(axis=0) >= 0.01)
    order = np.flatnonzero(is_shown)
    if len(order) > _MOST_BARS:  # the commonest, and those that differ most
        commonest = np.argsort(-shares[:, order].sum(axis=0), kind="stable")[: _MOST_BARS - 4]
        differences = np.abs(shares[0, order] - shares[-1, order])
        differences[commonest] = 2
        order = order[np.lexsort((-shares[:, order].sum(axis=0), -differences))[: _MOST_BARS - 1]]
    listed = values.take(order).to_pylist()
    classes, found = dict(column.field.classes), _Counts()
    for value, at in sorted(zip(listed, order.tolist(), strict=True)):
        if isinstance(value, bytes):
            shown = category_text(value, held.dtype)
            text = printable(shown) if isinstance(shown, str) else repr(shown)
            text = text if text.strip() == text != "" else repr(shown)
        else:
            text = number_text(values[at : at + 1].to_numpy()[0], held, None)
            text += f" ({printable(classes[value])})" if value in classes else ""
        text = text if len(text) <= LONGEST_LISTED else f"{text[:LONGEST_LISTED]}…"
        is_unlisted = bool(measures[0].unlisted) and at >= len(measures[0].values)
        found.append((text, counts[:, at].tolist(), (0,) * is_unlisted))
    rest = [one.count - int(side[order].sum()) for one, side in zip(measures, counts, strict=True)]
    if any(rest):
        is_counted = not is_free_text and not any(one.unlisted for one in measures)
        others = counted(int(is_shown.sum()) - len(order), "other")
        label = "near-unique values" if is_free_text else others if is_counted else "others"
        found.append((f"({label})", rest, ()))
    return found


def _ranges(measures: Sequence[Numbers], held: ColumnType) -> _Counts:
    filled = [one for one in measures if one.count]
    if not filled:
        return []
    if all(len(one.counts) <= _MOST_BARS and one.is_exact for one in filled):
        values = np.unique(np.concatenate([one.highs for one in filled]))
        if len(values) <= _MOST_BARS:
            counts = np.diff([one.at_most(values)[0] for one in measures], prepend=0)
            labels = [number_text(value, held, None) for value in values]
            return [(label, both, ()) for label, both in zip(labels, counts.T, strict=True)]
    least = min(one.lows[0] for one in filled)
    greatest = max(one.highs[-1] for one in filled)
    cuts = _round_cuts(filled, held)
    cuts = np.append(cuts[(cuts >= least) & (cuts < greatest)], greatest)
    below, errors = zip(*(_estimated(one, cuts) for one in measures), strict=True)
    is_rough = np.array(errors) > 0.0005
    is_rough[:, 1:] |= is_rough[:, :-1].copy()  # a bar lies between two cuts
    estimated = [tuple(np.flatnonzero(sides).tolist()) for sides in is_rough.T]
    is_whole = cuts.dtype.kind in "iu" and not held.is_time
    starts = [least, *(cuts[:-1] + cuts.dtype.type(is_whole))]
    for digits in (4, 6, 9, None):
        ends = [number_text(value, held, digits) for value in (*starts, *cuts)]
        if len(set(ends)) >= len({*starts, *cuts}):
            break
    labels = [
        start if start == stop else f"{start} to {stop}"
        for start, stop in zip(ends[: len(cuts)], ends[len(cuts) :], strict=True)
    ]
    counts = np.diff(below, prepend=0).T
    return list(zip(labels, counts, estimated, strict=True))


def _round_cuts(measures: Sequence[Numbers], held: ColumnType) -> Array:
    """Even steps over the bulk of the values, so that a few far ones do not squeeze the rest."""
    dtype = measures[0].highs.dtype
    first = min(one.quantile(0.25) for one in measures)
    third = max(one.quantile(0.75) for one in measures)
    reach = 3 * (third - first) or math.inf
    for tail in (0.05, 0.01, 0):
        lows, highs = ([one.quantile(share) for one in measures] for share in (tail, 1 - tail))
        low = min((end for end in lows if end >= first - reach), default=first - reach)
        high = max((end for end in highs if end <= third + reach), default=third + reach)
        if low < high:
            break
    span = (high / _RANGES - low / _RANGES) if dtype.kind == "f" else (high - low) / _RANGES
    if span < np.finfo(np.float64).tiny:
        return np.array([low], dtype)
    unit = 10 ** math.floor(math.log10(span))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= 0.8 * span)
    if held.is_time and np.datetime_data(held.numpy)[0] not in "YMW":
        tick = np.ones((), held.numpy.str.replace("M", "m"))
        ticks = (int(np.ones((), f"m8[{name}]") / tick) for name in _ROUND_TIMES)
        step = next((math.ceil(span / size) * size for size in ticks if 0 < size <= span), step)
    step = step if dtype.kind == "f" else max(int(step), 1)
    multiples = [*range(-int(-low // step), int(high // step) + 1)]
    # Values that only the other side reaches get a bar of their own.
    ends = [(one.lows[0].item(), one.highs[-1].item()) for one in measures]
    if ends[-1][0] < min(ends[0][0], low) - 2 * step and math.isfinite(ends[0][0] / step):
        multiples.append(-int(-ends[0][0] // step) - 1)
    if ends[-1][1] > max(ends[0][1], high) + 2 * step and math.isfinite(ends[0][1] / step):
        multiples.append(-int(-ends[0][1] // step))
    cuts = (float(f"{n * step:.15g}") if dtype.kind == "f" else n * step for n in multiples)
    least, greatest = min(ends)[0], max(end for _, end in ends)
    return np.unique(np.array([cut for cut in cuts if least <= cut <= greatest], dtype))


def _estimated(numbers: Numbers, cuts: Array) -> tuple[Array, Array]:
    """The count at or below each cut, and how far off that may be, as a share."""
    least, most = numbers.at_most(cuts)
    if not numbers.count:
        return least, least
    at = np.minimum(np.searchsorted(numbers.highs, cuts, "right"), len(numbers.counts) - 1)
    low, high, cut = (one.astype(float) / 2 for one in (numbers.lows[at], numbers.highs[at], cuts))
    part = np.divide(
        cut - low, high - low, out=np.zeros(len(cuts)), where=(low < cut) & (cut < high)
    )
    return least + part * (most - least), (most - least) / numbers.count
