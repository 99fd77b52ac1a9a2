"""The bars of a distribution: a column's most common classes, or even ranges with round edges."""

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
    """Base class for the bars of a chart. `template` is an empty `Measure` of the values' type."""

    template: Measure
    labels: list[str]

    @property
    @abstractmethod
    def keys(self) -> list[str]:
        """An id for each bar, made from its values, so that a filter still applies after a fix."""

    @abstractmethod
    def _bar_indices(self, values: Any) -> Array: ...

    def codes(self, measured: Measure) -> Array:
        """The bar index of each row of `measured`. Two extra indices mean missing and infinite."""
        values = measured.values
        codes = self._bar_indices(values).astype(np.uint8)
        if measured.what != "label" and pa.types.is_floating(values.type):
            codes[pc.is_inf(values).fill_null(False).to_numpy(False)] = len(self.labels) + 1
        if values.null_count:
            codes[values.is_null().to_numpy(False)] = len(self.labels)
        return codes

    def counts(self, codes: Array) -> list[int]:
        """How many of the `codes` are in each bar, and then how many are missing and infinite."""
        counts: list[int] = np.bincount(codes, minlength=len(self.labels) + 2).tolist()
        return counts


@dataclass(frozen=True)
class Classes(Axis):
    """A bar for each of the Arrow array `classes`. An extra label is for all other values."""

    classes: Any

    @property
    def keys(self) -> list[str]:
        keys = [digest(repr(value)) for value in self.classes.to_pylist()]
        return [*keys, digest("".join(keys))][: len(self.labels)]

    def _bar_indices(self, values: Any) -> Array:
        return np.asarray(pc.index_in(values, self.classes).fill_null(len(self.classes)))


@dataclass(frozen=True)
class Ranges(Axis):
    """A bar for each bin between `edges`. Values beyond a sample's range go to the end bars."""

    edges: Array
    is_integer: bool

    @property
    def keys(self) -> list[str]:
        return [digest(repr(self.bounds(bar, bar))) for bar in range(len(self.labels))]

    def _bar_indices(self, values: Any) -> Array:
        numbers = (values.fill_null(0) if values.null_count else values).to_numpy()
        return bin_indices(numbers, self.edges)

    def bounds(self, first: int, last: int) -> tuple[Any, Any, bool]:
        """The ends of the bars `first` to `last`, and whether the upper end is included."""
        return bin_bounds(self.edges, self.is_integer, first, last)

    def label(self, first: int, last: int) -> str:
        """The text for the range of the bars `first` to `last`."""
        return _label(self.template, self.edges, self.is_integer, first, last)


def axis_for(measured: Measure, max_bars: int, is_sample: bool = False) -> Axis:
    """At most `max_bars` bars for `measured`. A sample's floats are never taken for integers."""
    if measured.what == "label":
        return classes_for(measured, max_bars)
    template, numbers = measured.take(np.zeros(0, np.int64)), finite_numbers(measured)
    if not len(numbers):
        return Classes(template, [], template.values)
    low, high = numbers.min(), numbers.max()
    is_integer = numbers.dtype.kind in "iu" or (
        not is_sample and max(-low, high) < 2**24 and bool((np.trunc(numbers) == numbers).all())
    )
    if is_integer:
        dtype = measured.type.numpy if is_time(measured) else np.dtype(np.int64)
        edges = np.array(integer_edges(int(low), int(high), max_bars, dtype), numbers.dtype)
    else:
        dtype = measured.type.numpy if measured.what == "value" else numbers.dtype
        edges = float_edges(dtype.type(low), dtype.type(high), max_bars)
    is_integer &= not is_time(measured)
    labels = [_label(template, edges, is_integer, bar, bar) for bar in range(len(edges) - 1)]
    return Ranges(template, labels, edges, is_integer)


def classes_for(measured: Measure, max_bars: int) -> Classes:
    """A bar for each value of `measured` or, past `max_bars`, for the most common and the rest."""
    counts = count_values(measured.values)
    if len(counts.values) <= max_bars:
        classes = counts.values.sort()
    else:
        classes = counts.values.take(counts.most_common(max_bars - 1))
    labels = [value_text(measured, value) for value in classes.to_numpy(zero_copy_only=False)]
    if others := len(counts.values) - len(classes):
        labels.append(f"{others:,} others")
    return Classes(measured.take(np.zeros(0, np.int64)), labels, classes)


def target_axis(measured: Measure, max_classes: int) -> Axis:
    """A bar for each class of a target with up to `max_classes`, or else a few ranges."""
    is_few = len(measured.values[:2000].drop_null().unique()) <= max_classes
    if is_few and pc.count_distinct(measured.values).as_py() <= max_classes:
        return classes_for(measured, max_classes)
    return axis_for(measured, max_classes if measured.what == "label" else 6)


def _label(template: Measure, edges: Array, is_integer: bool, first: int, last: int) -> str:
    low, high, _ = bin_bounds(edges, is_integer, first, last)
    return " to ".join(dict.fromkeys(value_text(template, end) for end in (low, high)))
