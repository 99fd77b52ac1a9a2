"""One measure of one column on both sides, in a form that can be compared."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nbfeed.profiles.columns import ColumnProfile, as_categories
from nbfeed.profiles.labels import value_text
from nbfeed.profiles.measures import CELL_MEASURES, Name, type_of
from nbfeed.profiles.precision import came_from_float32
from nbfeed.profiles.suspects import Suspects
from nbfeed.schema.types import ColumnType
from nbfeed.stats.histograms import Histogram, common_dtype


@dataclass(frozen=True, eq=False)
class Pair:
    """One measure of a column, in the training data and in the other data.

    `train` and `other` are both a `Histogram` or both `Counts`, with values of `type`. `rows`
    counts, on each side, the rows that have a cell. `overlap` is the most rows that may share a
    value, as windows of a series do.
    """

    name: Name
    train_column: ColumnProfile
    other_column: ColumnProfile
    train: Any
    other: Any
    type: ColumnType
    rows: tuple[int, int]
    overlap: int = 1

    @property
    def display_name(self) -> str:
        return self.train_column.display_name(self.name)

    @property
    def suspects(self) -> Suspects | None:
        return self.other_column.suspects.get(self.name)

    @property
    def is_per_element(self) -> bool:
        """Whether a row may have several of these values."""
        is_per_row = isinstance(self.name, int) or self.name in CELL_MEASURES
        return bool(self.train_column.type.shape or self.other_column.type.shape) and not is_per_row

    @cached_property
    def sample_sizes(self) -> tuple[float, float]:
        """Each side's effective sample size. A cell's elements may be alike and count once."""
        if self.name in CELL_MEASURES:
            return self.train.count / self.overlap, self.other.count / self.overlap
        if not self.is_per_element:
            return self.train.count, self.other.count
        first = min(self.train.count / self.overlap, _effective_rows(self.train_column))
        second = min(self.other.count / self.overlap, _effective_rows(self.other_column))
        return first, second

    def text(self, value: Any) -> str:
        """One of the measure's values, as text for a message."""
        return value_text(value, self.type)


def pairs_of(
    train: ColumnProfile, other: ColumnProfile, rows: tuple[int, int], overlap: int = 1
) -> Iterator[Pair]:
    """Pair up the measures that both columns have. `rows` has each side's row count.

    A feature matrix is compared column by column, if it has the same width on both sides.
    """
    by_matrix_column = bool(train.matrix_columns) and train.matrix_columns == other.matrix_columns
    filled = rows[0] - train.missing, rows[1] - other.missing
    for name in train.measures:
        is_fixed = train.is_fixed(name) and other.is_fixed(name)
        is_skipped = name == "values" if by_matrix_column else isinstance(name, int)
        if name not in other.measures or is_fixed or is_skipped:
            continue
        if name == "size" and "categories" in train.measures and "categories" in other.measures:
            continue
        first, second = train.measures[name], other.measures[name]
        column_type = type_of(name, train.type)
        if isinstance(first, Histogram) and isinstance(second, Histogram):
            both = _to_common_dtype(first, second, column_type, type_of(name, other.type))
            if both is None:
                continue
            first, second, column_type = both
            if train.categories(name) is not None and second.is_exact:
                first, second = as_categories(first), as_categories(second)
        yield Pair(name, train, other, first, second, column_type, filled, overlap)


def _to_common_dtype(
    train: Histogram, other: Histogram, first: ColumnType, second: ColumnType
) -> tuple[Histogram, Histogram, ColumnType] | None:
    """Both histograms in one dtype, and their values' type. None if they cannot be compared."""
    if not (first.is_time or second.is_time):
        dtype = common_dtype(train.highs.dtype, other.highs.dtype)
        is_float64 = train.highs.dtype == other.highs.dtype == np.float64
        if is_float64 and came_from_float32(train.highs) != came_from_float32(other.highs):
            dtype = np.dtype(np.float32)
        column_type = first if first.numpy.kind == second.numpy.kind else ColumnType(dtype.name)
        return train.converted(dtype), other.converted(dtype), column_type
    if first.numpy.kind != second.numpy.kind:
        return None
    # The coarser unit has room for the times of both.
    coarse = second.numpy if np.can_cast(second.numpy, first.numpy) else first.numpy
    train, other = (
        side.converted(column_type.numpy, coarse, np.dtype(np.int64))
        for side, column_type in ((train, first), (other, second))
    )
    return train, other, replace(first, dtype=coarse.name)


def _effective_rows(column: ColumnProfile) -> float:
    """Kish's effective sample size, with each row weighted by its length."""
    lengths = column.measures.get("length")
    if not isinstance(lengths, Histogram):
        return np.inf
    weights = lengths.highs.astype(float)
    return float((lengths.counts @ weights) ** 2 / max(lengths.counts @ weights**2, 1))
