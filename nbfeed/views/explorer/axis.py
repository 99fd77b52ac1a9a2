"""The bars of a distribution: a column's commonest classes, or even ranges with round edges."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.columns import Array
from nbfeed.columns.row_measures import Measure
from nbfeed.stats.bins import bin_bounds, bin_indices, float_edges, integer_edges
from nbfeed.stats.counts import count_values
from nbfeed.views.explorer.values import finite_numbers, is_time, value_text
from nbfeed.views.grid import digest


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
        return bin_indices(numbers, self.edges)

    def bounds(self, first: int, last: int) -> tuple[Any, Any, bool]:
        """The ends of a run of bars, and whether the upper one is among its values."""
        return bin_bounds(self.edges, self.is_whole, first, last)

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
        dtype = measured.type.numpy if is_time(measured) else np.dtype(np.int64)
        edges = np.array(integer_edges(int(low), int(high), most, dtype), numbers.dtype)
    else:
        own = measured.type.numpy if measured.what == "value" else numbers.dtype
        edges = float_edges(own.type(low), own.type(high), most)
    is_whole &= not is_time(measured)
    labels = [_label(like, edges, is_whole, bar, bar) for bar in range(len(edges) - 1)]
    return Ranges(like, labels, edges, is_whole)


def classes_for(measured: Measure, most: int) -> Classes:
    counts = count_values(measured.values)
    if len(counts.values) <= most:
        classes = counts.values.sort()
    else:
        classes = counts.values.take(counts.most_common(most - 1))
    labels = [value_text(measured, value) for value in classes.to_numpy(zero_copy_only=False)]
    if others := len(counts.values) - len(classes):
        labels.append(f"{others:,} others")
    return Classes(measured.take(np.zeros(0, np.int64)), labels, classes)


def target_axis(measured: Measure, most_classes: int) -> Axis:
    """Classes, even if they are numbers; or else a few ranges."""
    is_few = len(measured.values[:2000].drop_null().unique()) <= most_classes
    if is_few and pc.count_distinct(measured.values).as_py() <= most_classes:
        return classes_for(measured, most_classes)
    return axis_for(measured, most_classes if measured.what == "label" else 6)


def _label(like: Measure, edges: Array, is_whole: bool, first: int, last: int) -> str:
    low, high, _ = bin_bounds(edges, is_whole, first, last)
    return " to ".join(dict.fromkeys(value_text(like, end) for end in (low, high)))
