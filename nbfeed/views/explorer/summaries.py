"""A column's distribution: over all rows, and over those that the filters leave."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from nbfeed.columns import Array, Column, ColumnData, Rows
from nbfeed.columns.data import row_count
from nbfeed.columns.files import FileData
from nbfeed.columns.row_measures import Measure, all_or_sampled_rows
from nbfeed.findings.wording import counted
from nbfeed.views.cells import shown_label
from nbfeed.views.explorer.axis import Axis, Ranges, axis_for, classes_for, target_axis
from nbfeed.views.explorer.statistics import mean_text, spread_of, statistics_of
from nbfeed.views.explorer.values import finite_numbers, row_values, target_values, value_text
from nbfeed.views.numbers import share

_MAX_CLASSES = 12
_MAX_RANGES = 20
_MAX_GROUPS = 10
_MAX_ROWS = 2_000_000
_MAX_FILES = 8192
_MAX_BYTES = 64 << 20
_MEASURE_TITLES = {
    "mean": "mean of each cell",
    "length": "length of each cell",
    "size": "bytes in each cell",
}


@dataclass(frozen=True)
class Bar:
    """One bar of a summary. `selected` counts its rows that pass the filters, if there are any."""

    key: str
    label: str
    count: int
    selected: int | None


@dataclass(frozen=True)
class Summary:
    """The small chart in a column's header. `coverage` is set if it comes from a sample.

    `missing` and `infinite` are shares of the rows shown. `scale` makes the selected counts
    comparable with the others, where the two come from different samples.
    """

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
    """A column's statistics over the rows shown. `values` has value counts, if there are few."""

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
    """A column's `data` for `total` rows: either all of them, or a sample."""

    data: ColumnData
    total: int

    @cached_property
    def rows(self) -> Rows:
        """The rows of `data` that statistics are computed from."""
        if isinstance(self.data, FileData):  # the files' sizes are known without reading them
            return slice(0, self.data.length)
        limit = _MAX_ROWS if self.data.files is None else _MAX_FILES
        return all_or_sampled_rows(self.data, limit, _MAX_BYTES)

    @property
    def sampled(self) -> int:
        return row_count(self.rows)

    @property
    def is_complete(self) -> bool:
        return self.sampled >= self.total

    @property
    def marker(self) -> str:
        """The sign in front of a figure that is estimated from a sample."""
        return "" if self.is_complete else "≈"

    def values(self) -> Measure:
        return row_values(self.data, self.rows)


class Distribution:
    """A column's bars. It keeps each row's bar in a byte, so a new filter reads no values."""

    def __init__(self, handle: str, sample: Sample) -> None:
        self._handle, self.sample = handle, sample
        self.axis: Axis | None = None
        self._codes = np.zeros(0, np.uint8)
        if (fault := sample.data.fault) is not None or not sample.sampled:
            self._caption = fault.code if fault else "no rows"
            return
        measured = sample.values()
        limit = _MAX_CLASSES if measured.what == "label" else _MAX_RANGES
        self.axis = axis = axis_for(measured, limit, not sample.is_complete)
        self._caption = _caption(measured)
        self._codes = axis.codes(measured)
        self._counts = axis.counts(self._codes)

    @property
    def nbytes(self) -> int:
        return int(self._codes.nbytes)

    def summary(self, selected: Array | Sample | None = None) -> Summary:
        """The summary. `selected` is a sample of the filtered rows, or else their indices."""
        if (axis := self.axis) is None:
            return Summary(self._handle, [], False, self._caption)
        sample, counts, scale = self.sample, self._counts, 1.0
        rows = f"{sample.sampled:,} of {counted(sample.total, 'row')}"
        coverage = None if sample.is_complete else f"from a sample of {rows}"
        about = sample.marker
        if isinstance(selected, Sample):
            counts = axis.counts(axis.codes(selected.values()))
            scale = selected.total * sample.sampled / max(selected.sampled * sample.total, 1)
            about = selected.marker
        elif selected is not None:
            in_sample = selected[: np.searchsorted(selected, sample.sampled)]
            counts = axis.counts(self._codes.take(in_sample))
        missing, infinite = (
            about + share(counts[code], sum(counts)) if self._counts[code] + counts[code] else None
            for code in (-2, -1)
        )
        bars = [
            Bar(key, label, self._counts[n], None if selected is None else counts[n])
            for n, (key, label) in enumerate(zip(axis.keys, axis.labels, strict=True))
        ]
        caption, is_ranges = sample.marker + self._caption, isinstance(axis, Ranges)
        return Summary(self._handle, bars, is_ranges, caption, missing, infinite, coverage, scale)


def detail_of(
    column: Column, summary: Summary, axis: Axis | None, shown: Sample, target: Column | None
) -> Detail:
    """The detail view of `column` over the rows `shown`. `target` has those same rows."""
    heading = shown_label(column.key), str(column.type), column.field.target
    statistics = [("rows", f"{shown.total:,}")]
    if not shown.is_complete:
        statistics.append(("sampled", f"{shown.sampled:,}"))
    if axis is None or not shown.sampled:
        return Detail(*heading, None, summary, statistics, [], None, [])
    measured = shown.values()
    return Detail(
        *heading,
        _MEASURE_TITLES.get(measured.what),
        summary,
        statistics + statistics_of(measured),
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
    is_few = pc.count_distinct(measured.values).as_py() <= _MAX_CLASSES
    if measured.what == "mean" or not (is_few or measured.what == "label"):
        return []
    axis = classes_for(measured, _MAX_CLASSES)
    pairs = zip(axis.labels, axis.counts(axis.codes(measured)), strict=False)
    return [(label, count) for label, count in pairs if count]


def _groups(measured: Measure, axis: Axis, labels: Measure) -> list[Group]:
    classes = target_axis(labels, _MAX_GROUPS)
    codes, bars, groups = classes.codes(labels), axis.codes(measured), []
    for code, label in enumerate([*classes.labels, "missing", "infinite"]):
        if len(members := np.flatnonzero(codes == code)):
            is_label = measured.what == "label"
            numbers = members[:0] if is_label else finite_numbers(measured.take(members))
            mean = mean_text(measured, numbers) if len(numbers) else None
            groups.append(Group(label, len(members), mean, axis.counts(bars[members])[:-2]))
    return groups
