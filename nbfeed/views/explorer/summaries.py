"""A column's distribution: over all rows, and over those that the filters leave."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from nbfeed.columns import Array, Column, ColumnData, Rows
from nbfeed.columns.data import row_count
from nbfeed.columns.files import FileData
from nbfeed.columns.row_measures import Measure, spread_rows
from nbfeed.findings.wording import counted
from nbfeed.views.cells import shown_label
from nbfeed.views.explorer.axis import Axis, Ranges, axis_for, classes_for, target_axis
from nbfeed.views.explorer.statistics import mean_text, spread_of, statistics_of
from nbfeed.views.explorer.values import finite_numbers, row_values, target_values, value_text
from nbfeed.views.numbers import share

_MOST_CLASSES = 12
_MOST_RANGES = 20
_MOST_GROUPS = 10
_MOST_ROWS = 2_000_000
_MOST_FILES = 8192
_MOST_BYTES = 64 << 20
_MEASURED = {
    "mean": "mean of each cell",
    "length": "length of each cell",
    "size": "bytes in each cell",
}


@dataclass(frozen=True)
class Bar:
    """`selected` counts the rows that the filters leave, where there are filters."""

    key: str
    label: str
    count: int
    selected: int | None


@dataclass(frozen=True)
class Summary:
    """`coverage` is set where only some rows were looked at.

    `missing` and `infinite` are shares of the rows shown. `scale` brings the selected counts to
    the scale of the others, where the two come from different samples.
    """

    id: int
    handle: str
    bars: list[Bar]
    is_ranges: bool
    caption: str
    missing: str | None = None
    infinite: str | None = None
    coverage: str | None = None
    scale: float = 1


@dataclass(frozen=True)
class Group:
    """One class of the target, with its rows in each of the column's bars."""

    label: str
    rows: int
    mean: str | None
    counts: list[int]


@dataclass(frozen=True)
class Detail:
    """Of the rows shown. `values` counts each value of a column that has few."""

    key: str
    type: str
    is_target: bool
    measured: str | None
    summary: Summary
    statistics: list[tuple[str, str]]
    values: list[tuple[str, int]]
    target: str | None
    groups: list[Group]
    is_derived: bool = False


@dataclass(frozen=True)
class Sample:
    """A column that stands for `total` rows. It may be a sample of them, or hold them all."""

    data: ColumnData
    total: int

    @cached_property
    def rows(self) -> Rows:
        """The rows that are looked at."""
        if isinstance(self.data, FileData):  # the files' sizes are known without reading them
            return slice(0, self.data.length)
        most = _MOST_ROWS if self.data.files is None else _MOST_FILES
        return spread_rows(self.data, most, _MOST_BYTES)

    @property
    def seen(self) -> int:
        return row_count(self.rows)

    @property
    def is_whole(self) -> bool:
        return self.seen >= self.total

    def values(self) -> Measure:
        return row_values(self.data, self.rows)


class Distribution:
    """It keeps a byte for each row, so that a new filter needs no look at the values."""

    def __init__(self, position: int, handle: str, sample: Sample) -> None:
        self._position, self._handle, self.sample = position, handle, sample
        self.axis: Axis | None = None
        self._codes = np.zeros(0, np.uint8)
        if (fault := sample.data.fault) is not None or not sample.seen:
            self._caption = fault.code if fault else "no rows"
            return
        measured = sample.values()
        most = _MOST_CLASSES if measured.what == "label" else _MOST_RANGES
        self.axis = axis = axis_for(measured, most, not sample.is_whole)
        self._caption = _caption(measured)
        self._codes = axis.codes(measured)
        self._counts = axis.counts(self._codes)

    @property
    def nbytes(self) -> int:
        return int(self._codes.nbytes)

    def summary(self, selected: Array | Sample | None = None) -> Summary:
        """`selected` is a sample of the rows shown or, if this one is whole, their places in it."""
        if (axis := self.axis) is None:
            return Summary(self._position, self._handle, [], False, self._caption)
        sample, counts, scale = self.sample, self._counts, 1.0
        coverage = None if sample.is_whole else f"{sample.seen:,} of {counted(sample.total, 'row')}"
        about = "≈" * (not sample.is_whole)
        if isinstance(selected, Sample):
            counts = axis.counts(axis.codes(selected.values()))
            scale = selected.total * sample.seen / max(selected.seen * sample.total, 1)
            about = "≈" * (not selected.is_whole)
        elif selected is not None:
            reached = selected[: np.searchsorted(selected, sample.seen)]
            counts = axis.counts(self._codes.take(reached))
        missing, infinite = (
            about + share(counts[code], sum(counts)) if self._counts[code] + counts[code] else None
            for code in (-2, -1)
        )
        bars = [
            Bar(key, label, self._counts[n], None if selected is None else counts[n])
            for n, (key, label) in enumerate(zip(axis.keys, axis.labels, strict=True))
        ]
        return Summary(
            self._position,
            self._handle,
            bars,
            isinstance(axis, Ranges),
            "≈" * (not sample.is_whole) + self._caption,
            missing,
            infinite,
            coverage and f"from a sample of {coverage}",
            scale,
        )


def detail_of(
    column: Column, summary: Summary, axis: Axis | None, shown: Sample, target: Column | None
) -> Detail:
    """`target` has the rows of `shown`."""
    heading = shown_label(column.key), str(column.type), column.field.target
    facts = [("rows", f"{shown.total:,}"), *[("sampled", f"{shown.seen:,}")] * (not shown.is_whole)]
    if axis is None or not shown.seen:
        return Detail(*heading, None, summary, facts, [], None, [])
    measured = shown.values()
    return Detail(
        *heading,
        _MEASURED.get(measured.what),
        summary,
        facts + statistics_of(measured),
        _value_counts(measured),
        None if target is None else shown_label(target.key),
        [] if target is None else _groups(measured, axis, target_values(target.data, shown.rows)),
    )


def _caption(measured: Measure) -> str:
    if measured.what == "label":
        return counted(pc.count_distinct(measured.values).as_py(), "value")
    if not len(numbers := finite_numbers(measured)):
        return "no values" if measured.values.null_count else "no finite values"
    ends = (value_text(measured, end, spread_of(numbers)) for end in (numbers.min(), numbers.max()))
    span = " to ".join(dict.fromkeys(ends))
    return span if measured.what == "value" else f"{measured.what} {span}"


def _value_counts(measured: Measure) -> list[tuple[str, int]]:
    is_few = pc.count_distinct(measured.values).as_py() <= _MOST_CLASSES
    if measured.what == "mean" or not (is_few or measured.what == "label"):
        return []
    axis = classes_for(measured, _MOST_CLASSES)
    counted_in = zip(axis.labels, axis.counts(axis.codes(measured)), strict=False)
    return [(label, count) for label, count in counted_in if count]


def _groups(measured: Measure, axis: Axis, labels: Measure) -> list[Group]:
    classes = target_axis(labels, _MOST_GROUPS)
    codes, bars, groups = classes.codes(labels), axis.codes(measured), []
    for code, label in enumerate([*classes.labels, "missing", "infinite"]):
        if len(members := np.flatnonzero(codes == code)):
            is_label = measured.what == "label"
            numbers = members[:0] if is_label else finite_numbers(measured.take(members))
            mean = mean_text(measured, numbers) if len(numbers) else None
            groups.append(Group(label, len(members), mean, axis.counts(bars[members])[:-2]))
    return groups
