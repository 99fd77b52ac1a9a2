"""Distributions as labelled shares, for one data set or for two side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings.wording import counted, printable
from nbfeed.profiles.columns import ColumnProfile
from nbfeed.profiles.labels import category_text, number_text
from nbfeed.profiles.measures import OF_IMAGES, Name, type_of
from nbfeed.profiles.shortening import LONGEST_LISTED
from nbfeed.schema.types import ColumnType
from nbfeed.stats.bins import bin_bounds, estimate_bin_counts, round_step
from nbfeed.stats.counts import Counts, align_counts
from nbfeed.stats.histograms import Histogram

_MOST_BARS = 10
_MAX_BULK_BINS = 9
_MAX_UNMARKED_ERROR = 0.0005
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
    elif isinstance(known[0], Counts):
        blank = Counts(known[0].values[:0], known[0].counts[:0])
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
        counts = (
            [*measure.infinities, measure.missing] if isinstance(measure, Histogram) else [0] * 3
        )
        is_each_row = name in OF_IMAGES and not is_elements
        counts.append((rows - column.missing - (measure.count if measure else 0)) * is_each_row)
        for listed, count in zip(found.values(), counts, strict=True):
            listed.append(count)
    return found


def _classes(
    measures: Sequence[Counts], column: ColumnProfile, name: Name, held: ColumnType
) -> _Counts:
    values, *both = align_counts(measures[0], measures[-1])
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


def _ranges(histograms: Sequence[Histogram], column_type: ColumnType) -> _Counts:
    """A bar for each value if there are few, or else for each bin."""
    filled = [histogram for histogram in histograms if histogram.count]
    if not filled:
        return []
    if all(len(histogram.counts) <= _MOST_BARS and histogram.is_exact for histogram in filled):
        values = np.unique(np.concatenate([histogram.highs for histogram in filled]))
        if len(values) <= _MOST_BARS:
            labels = [number_text(value, column_type, None) for value in values]
            return _binned(histograms, np.append(values, values[-1]), labels)
    edges = _edges(filled, column_type)
    is_integer = edges.dtype.kind in "iu" and not column_type.is_time
    bounds = [bin_bounds(edges, is_integer, index, index)[:2] for index in range(len(edges) - 1)]
    for digits in (4, 6, 9, None):  # the fewest that tell the bounds apart
        texts = {end: number_text(end, column_type, digits) for ends in bounds for end in ends}
        if len(set(texts.values())) == len(texts):
            break
    labels = [" to ".join(dict.fromkeys(texts[end] for end in ends)) for ends in bounds]
    return _binned(histograms, edges, labels)


def _binned(histograms: Sequence[Histogram], edges: Array, labels: list[str]) -> _Counts:
    counts, errors = np.stack([estimate_bin_counts(side, edges) for side in histograms], axis=2)
    is_estimate = errors > [_MAX_UNMARKED_ERROR * side.count for side in histograms]
    estimated = [tuple(np.flatnonzero(sides).tolist()) for sides in is_estimate]
    return list(zip(labels, counts, estimated, strict=True))


def _edges(histograms: Sequence[Histogram], column_type: ColumnType) -> Array:
    """Even bins over the bulk of the values. The first and last also take the outliers."""
    dtype = histograms[0].highs.dtype
    ranges = [(Fraction(str(h.lows[0])), Fraction(str(h.highs[-1]))) for h in histograms]
    minimum, maximum = min(low for low, _ in ranges), max(high for _, high in ranges)
    low, high = _bulk(histograms)
    inner = []
    if low < high:
        unit = column_type.numpy if column_type.is_time else dtype
        step = round_step(low, high, _MAX_BULK_BINS, unit)
        inner = [n * step for n in range(math.ceil(low / step), high // step + 1)]
        # Values that only the other side reaches get a bar of their own.
        (train_min, train_max), (other_min, other_max) = ranges[0], ranges[-1]
        if other_min < min(train_min, low) - 2 * step:
            inner.append(train_min // step * step)
        if other_max > max(train_max, high) + 2 * step:
            inner.append((train_max // step + 1) * step)
    convert = float if dtype.kind == "f" else int
    edges = [minimum, *(edge for edge in inner if minimum < edge < maximum)]
    starts = np.unique(np.array([convert(edge) for edge in edges], dtype))
    return np.append(starts, dtype.type(convert(maximum)))


def _bulk(histograms: Sequence[Histogram]) -> tuple[Fraction, Fraction]:
    """A range without the tails, so that a few outliers do not squeeze the rest into one bar."""
    first = min(histogram.cut_at(0.25) for histogram in histograms)
    third = max(histogram.cut_at(0.75) for histogram in histograms)
    reach = 3 * (third - first) or math.inf
    for tail in (0.05, 0.01, 0):
        lows, highs = ([h.cut_at(share) for h in histograms] for share in (tail, 1 - tail))
        low = min((end for end in lows if end >= first - reach), default=first - reach)
        high = max((end for end in highs if end <= third + reach), default=third + reach)
        if low < high:
            break
    return Fraction(str(low)), Fraction(str(high))
