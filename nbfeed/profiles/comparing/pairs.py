"""One measure of one column on both sides, in a form that can be compared."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nbfeed.findings.wording import quote
from nbfeed.profiles.columns import ColumnProfile, as_categories
from nbfeed.profiles.labels import category_text, number_text
from nbfeed.profiles.measures import OF_CELLS, Name, type_of
from nbfeed.profiles.suspects import Suspects
from nbfeed.schema.types import ColumnType
from nbfeed.stats.histograms import Histogram, common_dtype


@dataclass(frozen=True, eq=False)
class Pair:
    """`ours` and `theirs` are both `Histogram` or both `Counts`, with values of `type`.

    `rows` counts, on each side, the rows that have a cell.
    """

    name: Name
    train: ColumnProfile
    other: ColumnProfile
    ours: Any
    theirs: Any
    type: ColumnType
    rows: tuple[int, int]

    @property
    def subject(self) -> str:
        return self.train.subject(self.name)

    @property
    def suspects(self) -> Suspects | None:
        return self.other.suspects.get(self.name)

    @property
    def is_of_elements(self) -> bool:
        """Whether a row may have several of these values."""
        is_one_a_row = isinstance(self.name, int) or self.name in OF_CELLS
        return bool(self.train.type.shape or self.other.type.shape) and not is_one_a_row

    @cached_property
    def sample_sizes(self) -> tuple[float, float]:
        """The elements of a cell may all be alike, so only its row counts, by its weight."""
        first, second = (
            min(measure.count, _effective_rows(column)) if self.is_of_elements else measure.count
            for measure, column in ((self.ours, self.train), (self.theirs, self.other))
        )
        return first, second

    def text(self, value: Any) -> str:
        if isinstance(value, bytes):
            return quote(category_text(value, self.type.dtype))
        return number_text(value, self.type)


def pairs_of(train: ColumnProfile, other: ColumnProfile, rows: tuple[int, int]) -> Iterator[Pair]:
    """A matrix goes by its columns, if it is as wide on both sides."""
    has_places = bool(train.places) and train.places == other.places
    filled = rows[0] - train.missing, rows[1] - other.missing
    for name in train.measures:
        is_fixed = train.is_fixed(name) and other.is_fixed(name)
        is_skipped = name == "values" if has_places else isinstance(name, int)
        if name not in other.measures or is_fixed or is_skipped:
            continue
        if name == "size" and "categories" in train.measures and "categories" in other.measures:
            continue
        ours, theirs, held = train.measures[name], other.measures[name], type_of(name, train.type)
        if isinstance(ours, Histogram) and isinstance(theirs, Histogram):
            if (both := _alike(ours, theirs, held, type_of(name, other.type))) is None:
                continue
            ours, theirs, held = both
            if train.categories(name) is not None and theirs.is_exact:
                ours, theirs = as_categories(ours), as_categories(theirs)
        yield Pair(name, train, other, ours, theirs, held, filled)


def _alike(
    ours: Histogram, theirs: Histogram, first: ColumnType, second: ColumnType
) -> tuple[Histogram, Histogram, ColumnType] | None:
    """Both in one dtype, and the type that their values then have."""
    if not (first.is_time or second.is_time):
        dtype = common_dtype(ours.highs.dtype, theirs.highs.dtype)
        held = first if first.numpy.kind == second.numpy.kind else ColumnType(dtype.name)
        return ours.converted(dtype), theirs.converted(dtype), held
    if first.numpy.kind != second.numpy.kind:
        return None
    # The coarser unit has room for the times of both.
    coarse = second.numpy if np.can_cast(second.numpy, first.numpy) else first.numpy
    ours, theirs = (
        side.converted(held.numpy, coarse, np.dtype(np.int64))
        for side, held in ((ours, first), (theirs, second))
    )
    return ours, theirs, replace(first, dtype=coarse.name)


def _effective_rows(column: ColumnProfile) -> float:
    """Kish's effective sample size, for rows that weigh as much as they are long."""
    lengths = column.measures.get("length")
    if not isinstance(lengths, Histogram):
        return np.inf
    weights = lengths.highs.astype(float)
    return float((lengths.counts @ weights) ** 2 / max(lengths.counts @ weights**2, 1))
