"""The profile of one column, and its tally."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nbfeed.checks.classes import FEW_CLASSES
from nbfeed.checks.matrices import is_matrix
from nbfeed.checks.tally import Hits
from nbfeed.columns import ColumnData
from nbfeed.columns.chunk import string_parts
from nbfeed.columns.row_measures import has_a_mean
from nbfeed.findings import SHOWN_ROWS
from nbfeed.findings.wording import printable, quote
from nbfeed.profiles.measures import (
    NAMES,
    OF_CATEGORIES,
    SENTINELS,
    Name,
    has_a_second_axis,
    measures,
    type_of,
)
from nbfeed.profiles.shortening import (
    COARSE,
    FINE,
    LONGEST_LISTED,
    MOST_LISTED,
    is_near_unique,
    shorten_counts,
    shorten_histogram,
)
from nbfeed.profiles.suspects import Expected, Suspects, fences_of
from nbfeed.schema.fields import Field
from nbfeed.schema.types import ColumnType, common_batch_type
from nbfeed.stats.counts import Counts, CountsAccumulator
from nbfeed.stats.histograms import Histogram, HistogramAccumulator

Distribution = Histogram | Counts

WIDE_MATRIX = 32
MOST_BUCKETS = 1 << 15


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """`missing` counts the rows with no cell, or with a single value that is NaN.

    `missing_rows` and `suspects` are known only where the rows have just gone by.
    """

    field: Field
    missing: int
    measures: Mapping[Name, Distribution]
    missing_rows: tuple[int, ...] = ()
    suspects: Mapping[Name, Suspects] = dataclasses.field(default_factory=dict)

    @property
    def key(self) -> str:
        return self.field.name

    @property
    def type(self) -> ColumnType:
        return self.field.type

    @property
    def places(self) -> list[int]:
        """The columns of a feature matrix."""
        return [name for name in self.measures if isinstance(name, int)]

    def is_fixed(self, name: Name) -> bool:
        """Whether a measure only repeats its type's shape."""
        axis = {"length": 0, "second axis": 1}.get(str(name))
        return axis is not None and None not in self.type.shape[axis : axis + 1]

    def has_values(self, rows: int) -> bool:
        """Without any, as when all its lists are empty, its dtype is a guess."""
        lengths = self.measures.get("length")
        return self.missing < rows and not (
            isinstance(lengths, Histogram) and not lengths.highs.any()
        )

    def subject(self, name: Name) -> str:
        """What a message calls it."""
        return f"{printable(self.key)}[:, {name}]" if isinstance(name, int) else quote(self.key)

    def categories(self, name: Name) -> Counts | None:
        """A measure as categories, if it is. Numbers are where their type or their role says so."""
        found = self.measures[name]
        if isinstance(found, Counts):
            return found
        if name != "values" or self.type.shape or not found.is_exact:
            return None
        if self.type.categories is not None or self.type.dtype == "bool":
            return as_categories(found)
        is_whole = self.field.target and self.type.numpy.kind in "iu"
        are_few = len(found.counts) <= min(FEW_CLASSES, found.count / 2)
        return as_categories(found) if is_whole and are_few else None

    def is_free_text(self, name: Name) -> bool:
        categories = self.categories(name)
        if categories is None or name == "format" or not is_near_unique(categories):
            return False
        return self.type.categories is None or not len(categories.values)

    def expected(self) -> dict[Name, Expected]:
        """What other data is held against."""
        found = {}
        for name, measure in self.measures.items():
            held, categories = type_of(name, self.type), self.categories(name)
            if categories is None:
                assert isinstance(measure, Histogram)
                found[name] = Expected(held, fences=fences_of(self._shortened(name, measure)))
            else:
                found[name] = Expected(held, None if self.is_free_text(name) else categories.values)
        return found

    def shortened(self) -> "ColumnProfile":
        """What a saved profile keeps of it."""
        kept = {name: self._shortened(name, one) for name, one in self.measures.items()}
        return ColumnProfile(self.field, self.missing, kept)

    def _shortened(self, name: Name, measure: Any) -> Any:
        if isinstance(measure, Counts):
            return shorten_counts(measure, is_private=name != "format")
        is_wide = isinstance(name, int) and self.type.width > WIDE_MATRIX
        most_listed = MOST_LISTED * (self.categories(name) is not None)
        return shorten_histogram(measure, COARSE if is_wide else FINE, most_listed)


def as_categories(numbers: Histogram) -> Counts:
    return Counts(pa.array(numbers.highs), numbers.counts)


def widened(first: ColumnType, second: ColumnType) -> ColumnType | None:
    """Whole numbers in one part and floats in another are floats, as they are once loaded."""
    if (shared := common_batch_type(first, second)) is not None:
        return shared
    if not {first.numpy.kind, second.numpy.kind} <= set("iuf"):
        return None
    dtype = np.promote_types(first.numpy, second.numpy).name
    return common_batch_type(replace(first, dtype=dtype), replace(second, dtype=dtype))


class Limits(NamedTuple):
    """The most distinct categories that a column counts, and the most buckets for its numbers."""

    categories: int | None
    buckets: int = MOST_BUCKETS


class ColumnProfileTally:
    """Builds a column's profile. With `expected`, it also counts the rows that do not fit that."""

    def __init__(
        self,
        field: Field,
        limits: Limits,
        expected: Mapping[Name, Expected],
    ) -> None:
        self.field, self.rows = field, 0
        self.is_measured = True
        self._limits, self._expected = limits, expected
        self._missing = Hits()
        self._tallies: dict[Name, Any] = {}
        self._suspects: dict[Name, Suspects] = {}

    def update(self, data: ColumnData, is_sequence: bool) -> None:
        self._cover(data.type if data.fault is None else ColumnType("object"))
        if self.field.dtype == "object":  # The `Types` tally reports why it has no type.
            self.rows += data.length
            return
        for name, part in measures(data, self.rows, is_matrix(data.type) and not is_sequence):
            if name is None:
                self._missing.merge(part.hits(part.values))
                continue
            if not self.is_measured:
                continue
            if name == "categories" and self._are_blobs(data.type, part.values):
                self._tally(name).give_up()
            self._tally(name).add(part.values)
            if (suspects := self._suspects_of(name)) is not None:
                suspects.add(part)
        self.rows += data.length

    def skip_to(self, row: int) -> None:
        """Rows that lack the column are missing in it."""
        if row > self.rows:
            self._missing.merge(Hits(row - self.rows, [*range(self.rows, row)[:SHOWN_ROWS]]))
            self.rows = row

    def merge(self, later: "ColumnProfileTally") -> None:
        self._cover(later.field.type)
        self.is_measured &= later.is_measured
        self._missing.merge(later._missing, self.rows)
        for name, tally in later._tallies.items():
            self._tally(name).merge(tally)
        for name, theirs in later._suspects.items():
            self._suspects.setdefault(name, Suspects(theirs.expected)).merge(theirs, self.rows)
        self.rows += later.rows

    def result(self) -> ColumnProfile:
        held = self.field.type
        held = ColumnType(
            held.dtype,
            held.shape,
            zone=held.zone,
            categories=None if held.categories is None else (),
            is_guess=held.is_guess,
        )
        found = {
            name: tally.result()
            if name in OF_CATEGORIES
            else tally.result(type_of(name, held).numpy)
            for name in self._names(held)
            if (tally := self._tallies.get(name)) is not None
        }
        if "size" in found:  # bytes are either categories or contents, such as images
            longest = found["size"].highs.max(initial=0)
            if longest > LONGEST_LISTED or "format" in found:
                found.pop("categories", None)
        told = Field(self.field.name, held, self.field.role, classes=self.field.classes)
        missing = self._missing
        return ColumnProfile(told, missing.count, found, tuple(missing.rows), self._suspects)

    def _names(self, held: ColumnType) -> list[Name]:
        """A part of a ragged column may have had cells of one shape by chance."""
        if not self.is_measured or held.dtype == "object":
            return []
        applies = {"mean": has_a_mean(held), "second axis": has_a_second_axis(self.field.type)}
        names: list[Name] = [name for name in NAMES if applies.get(name, True)]
        return names + list(range(held.width * is_matrix(held)))

    def _cover(self, held: ColumnType) -> None:
        shared = widened(self.field.type, held) if self.rows else held
        self.field = replace(self.field, type=shared or ColumnType("object"))

    def _tally(self, name: Name) -> Any:
        if name not in self._tallies:
            if name in OF_CATEGORIES:
                self._tallies[name] = CountsAccumulator(self._limits.categories)
            elif isinstance(name, int):
                width, most = self.field.type.width, self._limits.buckets
                most = most if width <= WIDE_MATRIX else MOST_BUCKETS * WIDE_MATRIX // width
                self._tallies[name] = HistogramAccumulator(
                    most, () if self.field.dtype == "bool" else SENTINELS
                )
            else:
                is_number = self.field.type.numpy.kind in "iuf"
                self._tallies[name] = HistogramAccumulator(
                    self._limits.buckets, SENTINELS if name == "values" and is_number else ()
                )
        return self._tallies[name]

    def _suspects_of(self, name: Name) -> Suspects | None:
        if name in self._expected and name not in self._suspects:
            self._suspects[name] = Suspects(self._expected[name])
        return self._suspects.get(name)

    @staticmethod
    def _are_blobs(held: ColumnType, values: Any) -> bool:
        return held.dtype == "bytes" and np.diff(string_parts(values)[0]).max() > LONGEST_LISTED
