"""The bars of a distribution: a column's commonest classes, or even ranges with round edges."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, count, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.columns import Array
from nbfeed.columns.row_measures import Measure
from nbfeed.views.explorer.values import finite_numbers, is_time, value_text
from nbfeed.views.grid import digest
from nbfeed.views.numbers import seconds_a_tick

_ROUND_SECONDS: list[Fraction | int] = [
    *(Fraction(first, 10**power) for power in range(18, 0, -1) for first in (1, 2, 5)),
    *(size * unit for unit in (1, 60) for size in (1, 2, 5, 10, 15, 30)),
    *(hours * 3600 for hours in (1, 2, 3, 6, 12)),
]


@dataclass(frozen=True)
class Axis(ABC):
    """`like` is an empty `Measure`, which gives the type of the values."""

    like: Measure
    labels: list[str]

    @property
    @abstractmethod
    def keys(self) -> list[str]:
        """A name for each bar. It lasts as long as the bar does, so a filter can outlive a fix."""

    @abstractmethod
    def _bars(self, values: Any) -> Array: ...

    def codes(self, measured: Measure) -> Array:
        """Each row's bar. After the bars' own codes come one for missing and one for infinite."""
        values = measured.values
        codes = self._bars(values).astype(np.uint8)
        if measured.what != "label" and pa.types.is_floating(values.type):
            codes[pc.is_inf(values).fill_null(False).to_numpy(False)] = len(self.labels) + 1
        if values.null_count:
            codes[values.is_null().to_numpy(False)] = len(self.labels)
        return codes

    def counts(self, codes: Array) -> list[int]:
        tally: list[int] = np.bincount(codes, minlength=len(self.labels) + 2).tolist()
        return tally


@dataclass(frozen=True)
class Classes(Axis):
    """A label past the `classes` is that of all other values."""

    classes: Any

    @property
    def keys(self) -> list[str]:
        keys = [digest(repr(value)) for value in self.classes.to_pylist()]
        return [*keys, digest("".join(keys))][: len(self.labels)]

    def _bars(self, values: Any) -> Array:
        return np.asarray(pc.index_in(values, self.classes).fill_null(len(self.classes)))


@dataclass(frozen=True)
class Ranges(Axis):
    """Bar `i` holds `edges[i] <= value < edges[i + 1]`, and the last bar its upper edge too.

    Values beyond a sample's range go to the bars at the ends.
    """

    edges: Array
    is_whole: bool

    @property
    def keys(self) -> list[str]:
        return [digest(repr(self.bounds(bar, bar))) for bar in range(len(self.labels))]

    def _bars(self, values: Any) -> Array:
        numbers = (values.fill_null(0) if values.null_count else values).to_numpy()
        bars = np.zeros(len(numbers), np.uint8)
        for edge in self.edges[1:-1]:  # for so few edges, much quicker than a binary search
            bars += numbers >= edge
        return bars

    def bounds(self, first: int, last: int) -> tuple[Any, Any, bool]:
        """The ends of a run of bars, and whether the upper one is among its values."""
        return _bounds(self.edges, self.is_whole, first, last)

    def label(self, first: int, last: int) -> str:
        return _label(self.like, self.edges, self.is_whole, first, last)


def axis_for(measured: Measure, most: int, is_sample: bool = False) -> Axis:
    if measured.what == "label":
        return classes_for(measured, most)
    like, numbers = measured.take(np.zeros(0, np.int64)), finite_numbers(measured)
    if not len(numbers):
        return Classes(like, [], like.values)
    low, high = numbers.min(), numbers.max()
    is_whole = numbers.dtype.kind in "iu" or (
        not is_sample and max(-low, high) < 2**24 and bool((np.trunc(numbers) == numbers).all())
    )
    if is_whole:
        steps = _time_steps(measured) if is_time(measured) else _round_steps(0)
        edges = np.array(_whole_edges(int(low), int(high), most, steps), numbers.dtype)
    else:
        own = measured.type.numpy if measured.what == "value" else numbers.dtype
        edges = _round_edges(own.type(low), own.type(high), most)
    is_whole &= not is_time(measured)
    labels = [_label(like, edges, is_whole, bar, bar) for bar in range(len(edges) - 1)]
    return Ranges(like, labels, edges, is_whole)


def classes_for(measured: Measure, most: int) -> Classes:
    tally = measured.values.drop_null().value_counts()
    classes, counts = tally.field("values"), tally.field("counts").to_numpy()
    if len(classes) <= most:
        classes = classes.sort()
    else:
        classes = classes.take(np.argsort(-counts, kind="stable")[: most - 1])
    labels = [value_text(measured, value) for value in classes.to_numpy(zero_copy_only=False)]
    labels += [f"{len(counts) - len(classes):,} others"] * (len(counts) > len(classes))
    return Classes(measured.take(np.zeros(0, np.int64)), labels, classes)


def target_axis(measured: Measure, most_classes: int) -> Axis:
    """Classes, even if they are numbers; or else a few ranges."""
    is_few = len(measured.values[:2000].drop_null().unique()) <= most_classes
    if is_few and pc.count_distinct(measured.values).as_py() <= most_classes:
        return classes_for(measured, most_classes)
    return axis_for(measured, most_classes if measured.what == "label" else 6)


def _bounds(edges: Array, is_whole: bool, first: int, last: int) -> tuple[Any, Any, bool]:
    if last == len(edges) - 2:
        return edges[first], edges[-1], True
    stop = edges[last + 1]
    return edges[first], stop - stop.dtype.type(is_whole), is_whole


def _label(like: Measure, edges: Array, is_whole: bool, first: int, last: int) -> str:
    low, high, _ = _bounds(edges, is_whole, first, last)
    return " to ".join(dict.fromkeys(value_text(like, end) for end in (low, high)))


def _round_steps(power: int) -> Iterator[Fraction]:
    return (first * Fraction(10) ** each for each in count(power) for first in (1, 2, 5))


def _time_steps(measured: Measure) -> Iterator[Fraction]:
    """Round lengths of time, in the column's own unit."""
    if (tick := seconds_a_tick(measured.type.numpy)) is None:
        yield from _round_steps(0)
        return
    lengths = chain(_ROUND_SECONDS, (days * 86400 for days in _round_steps(0)))
    yield from (ticks for length in lengths if (ticks := length / tick).denominator == 1)


def _whole_edges(low: int, high: int, most: int, steps: Iterator[Fraction]) -> list[int]:
    """Edges as Python integers, which do not overflow and are never rounded through a float."""
    step = int(next(step for step in steps if high // step - low // step < most))
    return [low, *range((low // step + 1) * step, high + 1, step), high]


def _round_edges(low: Any, high: Any, most: int) -> Array:
    """Edges in the column's own dtype, so that a filter's comparison agrees with the bars."""
    if low == high:
        return np.array([low, high])
    start, stop = Fraction(str(low)), Fraction(str(high))
    span = stop - start
    power = math.floor(math.log10(span.numerator) - math.log10(span.denominator)) - 3
    step = next(s for s in _round_steps(power) if -(-stop // s) - start // s <= most)
    largest = Fraction(float(np.finfo(low.dtype).max))
    marks = (n * step for n in range(start // step, -(-stop // step) + 1))
    edges = np.array([float(max(-largest, min(mark, largest))) for mark in marks], low.dtype)
    return np.array([edges[0], *(b for a, b in pairwise(edges) if a != b)])
