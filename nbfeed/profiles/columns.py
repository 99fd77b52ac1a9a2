"""The profile of one column, and the accumulator that builds it."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nbfeed.accumulators.rows import MatchingRows
from nbfeed.checks.classes import FEW_CLASSES
from nbfeed.checks.matrices import is_matrix
from nbfeed.columns import ColumnData
from nbfeed.columns.chunk import string_parts
from nbfeed.columns.row_measures import has_a_mean
from nbfeed.findings import SHOWN_ROWS
from nbfeed.findings.wording import printable, quote
from nbfeed.profiles.measures import (
    CATEGORY_MEASURES,
    KIND_MEASURES,
    MATRIX,
    NAMES,
    SENTINELS,
    MeasuredChunk,
    Name,
    has_a_second_axis,
    measures,
    type_of,
)
from nbfeed.profiles.precision import came_from_float32
from nbfeed.profiles.shortening import (
    COARSE,
    FINE,
    MAX_LISTED,
    MAX_LISTED_BYTES,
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

MAX_NARROW_WIDTH = 32
MAX_BUCKETS = 1 << 15

_MIN_UNNAMED_IDS = 32
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(ids?|idx|code|sku|zip)$|^(user|item|movie|product|customer|store|shop)(id)?$)"
    r"|[a-z]I[Dd]$"
)


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """A column's field, and the distribution of each of its measures.

    `missing` counts the rows with no cell, or with a single value that is NaN. `missing_rows` and
    `suspects` name rows, so a saved profile has neither.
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
    def type_text(self) -> str:
        """The type as a comparison names it. A categorical counts as its values' type."""
        return str(replace(self.type, categories=None))

    @property
    def matrix_columns(self) -> list[int]:
        """The indices of a feature matrix's measured columns. Empty for any other column."""
        return [name for name in self.measures if isinstance(name, int)]

    def is_fixed(self, name: Name) -> bool:
        """Whether the measure `name` is the length of an axis that the type already fixes."""
        axis = {"length": 0, "second axis": 1}.get(str(name))
        return axis is not None and None not in self.type.shape[axis : axis + 1]

    def has_values(self, rows: int) -> bool:
        """Whether any of the `rows` has a value. If none has, the dtype is only a placeholder."""
        lengths = self.measures.get("length")
        return self.missing < rows and not (
            isinstance(lengths, Histogram) and not lengths.highs.any()
        )

    def display_name(self, name: Name) -> str:
        """The column's name for a message about the measure `name`, such as `x[:, 3]`."""
        return f"{printable(self.key)}[:, {name}]" if isinstance(name, int) else quote(self.key)

    def categories(self, name: Name) -> Counts | None:
        """The measure `name` as category counts, or None if it is a quantity.

        Numbers are categories in a categorical or bool column, and in a target of few integers.
        """
        measure = self.measures[name]
        if isinstance(measure, Counts):
            return measure
        if name != "values" or self.type.shape or not measure.is_exact:
            return None
        if self.type.categories is not None or self.type.dtype == "bool":
            return as_categories(measure)
        is_integer_target = self.field.target and self.type.numpy.kind in "iu"
        are_few = len(measure.counts) <= min(FEW_CLASSES, measure.count / 2)
        return as_categories(measure) if is_integer_target and are_few else None

    @property
    def is_named_like_ids(self) -> bool:
        """Whether it is a feature of single integers, with a name such as `user` or `item_id`."""
        is_integer = self.type.numpy.kind in "iu" and self.type.width == 1 and not self.type.ragged
        return is_integer and not self.field.target and _ID_NAME.search(self.key) is not None

    def ids(self, name: Name) -> Counts | None:
        """The measure `name` as counts, if it holds ids that recur, such as an embedding takes.

        Ids have a name that says so, or else number many things from 0 or 1 with hardly a gap.
        """
        measure = self.measures[name]
        if name != "values" or self.type.numpy.kind not in "iu" or self.type.width != 1:
            return None
        if not (isinstance(measure, Histogram) and measure.is_exact and measure.count):
            return None
        ids, counts = measure.highs, measure.counts
        is_numbering = (
            len(ids) >= _MIN_UNNAMED_IDS and ids[0] in (0, 1) and ids[-1] < 1.05 * len(ids)
        )
        is_even = is_numbering and np.median(counts[-10:]) * 3 >= np.median(counts) >= 3
        is_ids = self.is_named_like_ids or (is_even and not self.type.ragged)
        if (
            not is_ids
            or self.categories(name) is not None
            or is_near_unique(as_categories(measure))
        ):
            return None
        return as_categories(measure)

    def is_free_text(self, name: Name) -> bool:
        """Whether the measure `name` holds near-unique text, such as names or ids."""
        categories = self.categories(name)
        if categories is None or name in KIND_MEASURES or not is_near_unique(categories):
            return False
        return self.type.categories is None or not len(categories.values)

    def expected(self, name: Name) -> Expected:
        """The categories or fences of the measure `name`, that other data is checked against."""
        column_type, categories = type_of(name, self.type), self.categories(name)
        if isinstance(measure := self.measures[name], Histogram) and came_from_float32(
            measure.highs
        ):
            column_type = ColumnType("float32")
        if categories is not None:
            return Expected(column_type, None if self.is_free_text(name) else categories.values)
        fences, ids = fences_of(self._shortened(name, measure)), self.ids(name)
        return Expected(column_type, ids and ids.values, fences)

    def shortened(self) -> "ColumnProfile":
        """The reduced form that a saved profile keeps."""
        kept = {name: self._shortened(name, measure) for name, measure in self.measures.items()}
        return ColumnProfile(self.field, self.missing, kept)

    def _shortened(self, name: Name, measure: Any) -> Any:
        if isinstance(measure, Counts):
            return shorten_counts(measure, is_private=name not in KIND_MEASURES)
        is_wide = isinstance(name, int) and self.type.width > MAX_NARROW_WIDTH
        max_listed = 0 if self.categories(name) is None else MAX_LISTED
        return shorten_histogram(measure, COARSE if is_wide else FINE, max_listed)


def as_categories(histogram: Histogram) -> Counts:
    """An exact `histogram` as the counts of its values."""
    return Counts(pa.array(histogram.highs), histogram.counts)


def widened(first: ColumnType, second: ColumnType) -> ColumnType | None:
    """The type that covers `first` and `second`, if any. Integers and floats widen to floats."""
    if (shared := common_batch_type(first, second)) is not None:
        return shared
    if not {first.numpy.kind, second.numpy.kind} <= set("iuf"):
        return None
    dtype = np.promote_types(first.numpy, second.numpy).name
    return common_batch_type(replace(first, dtype=dtype), replace(second, dtype=dtype))


class Limits(NamedTuple):
    """The maximum numbers of distinct categories and of histogram buckets, per measure.

    The matrices under `in_memory` need no histogram of all their values. The columns of those under
    `wide` are measured later, by `comparing.wide`.
    """

    categories: int | None
    buckets: int = MAX_BUCKETS
    in_memory: frozenset[str] = frozenset()
    wide: frozenset[str] = frozenset()


def matrix_buckets(width: int) -> int:
    """The maximum number of buckets per column of a matrix that is wider than a narrow one."""
    return MAX_BUCKETS * MAX_NARROW_WIDTH // width


class ColumnAccumulator:
    """Builds a column's profile, and counts the rows that do not fit `expected`."""

    def __init__(self, field: Field, limits: Limits, expected: Mapping[Name, Expected]) -> None:
        self.field, self.rows = field, 0
        self.is_measured = True
        self._limits, self._expected = limits, expected
        self._missing = MatchingRows()
        self._accumulators: dict[Name, Any] = {}
        self._suspects: dict[Name, Suspects] = {}

    def update(self, data: ColumnData, is_sequence: bool) -> None:
        """Add the next rows, `data`. With `is_sequence`, they are not a feature matrix."""
        self._widen_type(data.type if data.fault is None else ColumnType("object"))
        if self.field.dtype == "object":  # The `Types` check reports why it has no type.
            self.rows += data.length
            return
        has_columns = is_matrix(data.type) and not is_sequence
        is_in_memory = has_columns and self.field.name in self._limits.in_memory
        for name, part in measures(data, self.rows, has_columns, is_in_memory):
            if name is None:
                self._missing.merge(part.matching_rows(part.values))
                continue
            if not self.is_measured or (is_in_memory and name == "values"):
                continue
            if name == MATRIX:
                if self.field.name not in self._limits.wide:
                    self._add_matrix(part)
                continue
            if name == "categories" and self._are_blobs(data.type, part.values):
                self._accumulator(name).give_up()
            self._accumulator(name).add(part.values)
            if (suspects := self._suspects_for(name)) is not None:
                suspects.add(part)
        self.rows += data.length

    def skip_to(self, row: int) -> None:
        """Count the rows up to `row`, which lacked this column, as missing."""
        if row > self.rows:
            first = list(range(self.rows, row)[:SHOWN_ROWS])
            self._missing.merge(MatchingRows(row - self.rows, first))
            self.rows = row

    def merge(self, later: "ColumnAccumulator") -> None:
        """Add the accumulator of `later` rows."""
        self._widen_type(later.field.type)
        self.is_measured &= later.is_measured
        self._missing.merge(later._missing, self.rows)
        for name, accumulator in later._accumulators.items():
            self._accumulator(name).merge(accumulator)
        for name, suspects in later._suspects.items():
            self._suspects.setdefault(name, Suspects(suspects.expected)).merge(suspects, self.rows)
        self.rows += later.rows

    def result(self) -> ColumnProfile:
        """The profile of the rows so far."""
        column_type = self.field.type
        column_type = ColumnType(
            column_type.dtype,
            column_type.shape,
            zone=column_type.zone,
            categories=None if column_type.categories is None else (),
            dtype_is_placeholder=column_type.dtype_is_placeholder,
        )
        results = {
            name: accumulator.result()
            if name in CATEGORY_MEASURES
            else accumulator.result(type_of(name, column_type).numpy)
            for name in self._measure_names(column_type)
            if (accumulator := self._accumulators.get(name)) is not None
        }
        if "size" in results:  # bytes are either categories or contents, such as images
            longest = results["size"].highs.max(initial=0)
            if longest > MAX_LISTED_BYTES or results.keys() & KIND_MEASURES:
                results.pop("categories", None)
        field = Field(self.field.name, column_type, self.field.role, classes=self.field.classes)
        missing = self._missing
        return ColumnProfile(field, missing.count, results, tuple(missing.rows), self._suspects)

    def _add_matrix(self, part: MeasuredChunk) -> None:
        accumulators = list(map(self._accumulator, range(part.values.shape[1])))
        columns = HistogramAccumulator.add_columns(accumulators, part.values)
        for index, (values, plain_range) in enumerate(columns):
            suspects = self._suspects_for(index)
            if suspects is not None and not (
                plain_range and suspects.expected.covers(*plain_range)
            ):
                suspects.add(MeasuredChunk(values, part.edges, part.first_row))

    def _measure_names(self, column_type: ColumnType) -> list[Name]:
        """The measures that apply to the final type. Part of a ragged column may have had more."""
        if not self.is_measured or column_type.dtype == "object":
            return []
        applies = {
            "mean": has_a_mean(column_type),
            "second axis": has_a_second_axis(self.field.type),
        }
        names: list[Name] = [name for name in NAMES if applies.get(name, True)]
        return [*names, *range(column_type.width)] if is_matrix(column_type) else names

    def _widen_type(self, column_type: ColumnType) -> None:
        shared = widened(self.field.type, column_type) if self.rows else column_type
        self.field = replace(self.field, type=shared or ColumnType("object"))

    def _accumulator(self, name: Name) -> Any:
        if name not in self._accumulators:
            self._accumulators[name] = self._new_accumulator(name)
        return self._accumulators[name]

    def _new_accumulator(self, name: Name) -> CountsAccumulator | HistogramAccumulator:
        if name in CATEGORY_MEASURES:
            return CountsAccumulator(self._limits.categories)
        column_type, max_buckets = self.field.type, self._limits.buckets
        if isinstance(name, int) and column_type.width > MAX_NARROW_WIDTH:
            max_buckets = matrix_buckets(column_type.width)
        is_values = isinstance(name, int) or name == "values"
        has_sentinels = is_values and column_type.numpy.kind in "iuf"
        return HistogramAccumulator(max_buckets, SENTINELS if has_sentinels else ())

    def _suspects_for(self, name: Name) -> Suspects | None:
        if name in self._expected and name not in self._suspects:
            self._suspects[name] = Suspects(self._expected[name])
        return self._suspects.get(name)

    @staticmethod
    def _are_blobs(column_type: ColumnType, values: Any) -> bool:
        is_bytes = column_type.dtype == "bytes"
        return is_bytes and np.diff(string_parts(values)[0]).max() > MAX_LISTED_BYTES
