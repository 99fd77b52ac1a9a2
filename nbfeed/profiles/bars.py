"""Distributions as bar charts, for one data set or for two side by side."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings.wording import counted, printable
from nbfeed.profiles.columns import ColumnProfile
from nbfeed.profiles.labels import category_text, number_text
from nbfeed.profiles.measures import KIND_MEASURES, KIND_NOUNS, UNITS, Name, type_of
from nbfeed.profiles.shortening import MAX_LISTED_BYTES
from nbfeed.schema.types import ColumnType
from nbfeed.stats.bins import bin_bounds, estimate_bin_counts, round_step
from nbfeed.stats.counts import Counts, align_counts
from nbfeed.stats.histograms import Histogram

_MAX_BARS = 10
_MAX_BULK_BINS = 9
_MAX_EXACT_ERROR = 0.0005
_PER_ELEMENT = ("values", "categories", "size", *KIND_MEASURES)
_AXES = {"values": "value", "categories": "category"} | {n: f"{n} in {u}" for n, u in UNITS.items()}


@dataclass(frozen=True)
class Bar:
    """One bar, with a share for each side. `estimated` lists the sides whose share is not exact.

    `is_special` is set on a bar for something other than ordinary values, such as missing ones.
    """

    label: str
    shares: tuple[float, ...]
    estimated: tuple[int, ...] = ()
    is_special: bool = False


@dataclass(frozen=True)
class Chart:
    """A bar chart. `axis` says what the labels are, and `unit` what the shares are of."""

    axis: str
    unit: str
    bars: tuple[Bar, ...]


ColumnSide = tuple[ColumnProfile, int]  # a column, and its table's row count
_BarCounts = list[tuple[str, Sequence[float], tuple[int, ...]]]  # as in `Bar`, but with counts


def chart_of(
    name: Name | None,
    sides: Sequence[ColumnSide],
    measures: Sequence[Any],
    column_type: ColumnType | None = None,
) -> Chart:
    """The chart of the measure `name` on one or two `sides`. For None, it shows missing rows.

    `measures` has each side's distribution, all of one kind and dtype, or None for no values.
    `column_type` is the type of their values, if that differs from the column's.
    """
    first = next((column for column, _ in sides if name in column.measures), sides[0][0])
    is_per_element = bool(first.type.shape) and name in _PER_ELEMENT
    known = [side for side in measures if side is not None]
    column_type = column_type or type_of(name or "values", first.type)
    bar_counts: _BarCounts = []
    if name is None or not known:
        bar_counts = [("has a value", [rows - column.missing for column, rows in sides], ())]
    elif isinstance(known[0], Counts):
        empty = Counts(known[0].values[:0], known[0].counts[:0])
        bar_counts = _category_bars([side or empty for side in measures], first, name, column_type)
    else:
        empty_histogram = known[0].take(np.zeros(0, np.intp))
        bar_counts = _numeric_bars([side or empty_histogram for side in measures], column_type)
    special = _special_bars(name, sides, is_per_element) if name is not None and known else {}
    if not is_per_element or not known:
        special["missing"] = [column.missing for column, _ in sides]
    bar_counts = bar_counts if any(sum(counts) for _, counts, _ in bar_counts) else []
    all_counts = [counts for _, counts, _ in bar_counts] + list(special.values())
    totals = np.maximum(np.sum(all_counts, axis=0), 1) if all_counts else np.ones(len(sides))

    def shares(counts: Sequence[float]) -> tuple[float, ...]:
        return tuple((np.array(counts) / totals).tolist())

    bars = [Bar(label, shares(counts), estimated) for label, counts, estimated in bar_counts]
    bars += [Bar(label, shares(c), is_special=True) for label, c in special.items() if any(c)]
    axis = "value" if name is None or isinstance(name, int) else _AXES.get(name, name)
    return Chart(axis, "values" if is_per_element and known else "rows", tuple(bars))


def _special_bars(
    name: Name, sides: Sequence[ColumnSide], is_per_element: bool
) -> dict[str, list[int]]:
    """Each side's counts of infinities, NaN, and cells that are not of the measure's kind."""
    bars: dict[str, list[int]] = defaultdict(list)
    for column, rows in sides:
        measure = column.measures.get(name)
        counts = (
            [*measure.infinities, measure.missing] if isinstance(measure, Histogram) else [0] * 3
        )
        for label, count in zip(("-inf", "inf", "NaN"), counts, strict=True):
            bars[label].append(count)
        if name in KIND_NOUNS and not is_per_element:
            unmeasured = rows - column.missing - (measure.count if measure else 0)
            bars[f"no {KIND_NOUNS[name]}"].append(unmeasured)
    return bars


def _category_bars(
    measures: Sequence[Counts], column: ColumnProfile, name: Name, column_type: ColumnType
) -> _BarCounts:
    """A bar for each of the main categories, and one for the rest."""
    values, *both = align_counts(measures[0], measures[-1])
    counts = np.array(both[: len(measures)])
    shares = counts / np.maximum([[side.count] for side in measures], 1)
    is_free_text = name in column.measures and column.is_free_text(name)
    is_shown = counts.any(axis=0)
    if is_free_text:  # names and ids stay out of a report that is passed around
        is_shown &= (counts.max(axis=0) > 4) & (shares.max(axis=0) >= 0.01)
    order = np.flatnonzero(is_shown)
    if len(order) > _MAX_BARS:  # the most common, and those that differ most
        most_common = np.argsort(-shares[:, order].sum(axis=0), kind="stable")[: _MAX_BARS - 4]
        differences = np.abs(shares[0, order] - shares[-1, order])
        differences[most_common] = 2
        order = order[np.lexsort((-shares[:, order].sum(axis=0), -differences))[: _MAX_BARS - 1]]
    listed = values.take(order).to_pylist()
    classes, bars = dict(column.field.classes), _BarCounts()
    for value, index in sorted(zip(listed, order.tolist(), strict=True)):
        if isinstance(value, bytes):
            shown = category_text(value, column_type.dtype)
            text = printable(shown) if isinstance(shown, str) else repr(shown)
            text = text if text.strip() == text != "" else repr(shown)
        else:
            text = number_text(values[index : index + 1].to_numpy()[0], column_type, None)
            text += f" ({printable(classes[value])})" if value in classes else ""
        text = text if len(text) <= MAX_LISTED_BYTES else f"{text[:MAX_LISTED_BYTES]}…"
        is_unlisted = bool(measures[0].unlisted) and index >= len(measures[0].values)
        bars.append((text, counts[:, index].tolist(), (0,) if is_unlisted else ()))
    unshown = [m.count - int(side[order].sum()) for m, side in zip(measures, counts, strict=True)]
    if any(unshown):
        is_counted = not is_free_text and not any(side.unlisted for side in measures)
        others = counted(int(is_shown.sum()) - len(order), "other")
        label = "near-unique values" if is_free_text else others if is_counted else "others"
        bars.append((f"({label})", unshown, ()))
    return bars


def _numeric_bars(histograms: Sequence[Histogram], column_type: ColumnType) -> _BarCounts:
    """A bar for each value if there are few, or else for each bin."""
    filled = [histogram for histogram in histograms if histogram.count]
    if not filled:
        return []
    if all(len(histogram.counts) <= _MAX_BARS and histogram.is_exact for histogram in filled):
        values = np.unique(np.concatenate([histogram.highs for histogram in filled]))
        if len(values) <= _MAX_BARS:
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


def _binned(histograms: Sequence[Histogram], edges: Array, labels: list[str]) -> _BarCounts:
    counts, errors = np.stack([estimate_bin_counts(side, edges) for side in histograms], axis=2)
    is_estimate = errors > [_MAX_EXACT_ERROR * side.count for side in histograms]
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
        # Values that only the other side reaches get a separate bar.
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
