"""A column's distribution and statistics."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from nbfeed.checks.bins import Bins, bins_for
from nbfeed.checks.classes import class_labels
from nbfeed.checks.distribution import Measure, measure, spread_rows
from nbfeed.columns import Array, Column, ColumnData, Rows, Table
from nbfeed.columns.data import row_count
from nbfeed.findings.wording import counted, size
from nbfeed.schema.types import ColumnType
from nbfeed.views.grid import shown_key

_MOST_DRAWN_CLASSES = 10

_MOST_ROWS = 2_000_000
_MOST_BYTES = 64 << 20
_MEASURED = {
    "mean": "mean of each cell",
    "length": "length of each cell",
    "size": "bytes in each cell",
}


@dataclass(frozen=True)
class Bar:
    label: str
    count: int


@dataclass(frozen=True)
class Summary:
    """`coverage` is set where only some rows were looked at."""

    id: int
    bars: list[Bar]
    is_ranges: bool
    caption: str
    missing: str | None
    coverage: str | None


@dataclass(frozen=True)
class Group:
    """One class of the target, with its rows in each of the column's bars."""

    label: str
    rows: int
    mean: str | None
    counts: list[int]


@dataclass(frozen=True)
class Detail:
    key: str
    type: str
    is_target: bool
    measured: str | None
    summary: Summary
    statistics: list[tuple[str, str]]
    target: str | None
    groups: list[Group]


def share(part: int, whole: int) -> str:
    """A percentage that never rounds some to none, or most to all."""
    percent = 100 * part / max(whole, 1)
    if 0 < percent < 0.1:
        return "<0.1%"
    return ">99.9%" if 99.9 < percent < 100 else f"{percent:.1f}".removesuffix(".0") + "%"


def summary_of(table: Table, position: int, total_rows: int | None = None) -> Summary:
    """`total_rows` is given where the table is itself a sample."""
    data = table.columns[position].data
    if (sampled := _sampled(data)) is None:
        return _no_summary(position, data)
    _, measured = sampled
    return _summary(position, measured, bins_for([measured], 12), total_rows or data.length)


def detail_of(table: Table, position: int, total_rows: int | None = None) -> Detail:
    column = table.columns[position]
    is_target = column.field.target
    data, key, type_text = column.data, shown_key(column.key), str(column.type)
    facts = [("rows", f"{total_rows or data.length:,}")]
    if total_rows is None:
        facts.append(("memory", size(data.nbytes)))
    if (sampled := _sampled(data)) is None:
        return Detail(key, type_text, is_target, None, _no_summary(position, data), facts, None, [])
    rows, measured = sampled
    bins = bins_for([measured], 12 if measured.what == "label" else 24)
    target = None if is_target else usable_target(table, data.length)
    return Detail(
        key,
        type_text,
        is_target,
        _MEASURED.get(measured.what),
        _summary(position, measured, bins, total_rows or data.length),
        facts + _statistics(measured),
        None if target is None else shown_key(target.key),
        [] if target is None else _groups(measured, bins, target.data, rows),
    )


def usable_target(table: Table, length: int) -> Column | None:
    targets = (c for c in table.targets if c.data.fault is None)
    return next((column for column in targets if column.data.length == length > 0), None)


def measure_target(data: ColumnData, rows: Rows) -> Measure:
    """As `measure`, but one-hot rows count as their class."""
    if (
        data.type.width > 1
        and class_labels(data.chunk(spread_rows(data, 500, 1 << 20))) is not None
    ):
        labels = class_labels(data.chunk(rows))
        if labels is not None:
            return Measure("label", labels, ColumnType("int64"), 0)
    return measure(data, rows)


def target_bins(measured: Measure) -> Bins:
    bins = bins_for([measured], _MOST_DRAWN_CLASSES)
    return bins if bins.edges is None else bins_for([measured], 4)


def _sampled(data: ColumnData) -> tuple[Rows, Measure] | None:
    if data.fault is not None or not data.length:
        return None
    rows = spread_rows(data, _MOST_ROWS, _MOST_BYTES)
    return (rows, measure(data, rows)) if row_count(rows) else None


def _no_summary(position: int, data: ColumnData) -> Summary:
    return Summary(position, [], False, data.fault.code if data.fault else "no rows", None, None)


def _summary(position: int, measured: Measure, bins: Bins, total_rows: int) -> Summary:
    seen = len(measured.values)
    if measured.values.null_count == seen:
        caption = "no values"
    elif measured.what == "label":
        caption = counted(pc.count_distinct(measured.values).as_py(), "value")
    else:
        extremes = measured.numbers.min(), measured.numbers.max()
        span = " to ".join(dict.fromkeys(measured.text(value, exact=False) for value in extremes))
        caption = span if measured.what == "value" else f"{measured.what} {span}"
    return Summary(
        position,
        [Bar(*pair) for pair in zip(bins.labels, bins.counts(measured), strict=True)],
        bins.edges is not None,
        caption,
        share(measured.missing, seen) if measured.missing else None,
        None if seen >= total_rows else f"from {seen:,} of {counted(total_rows, 'row')}",
    )


def _statistics(measured: Measure) -> list[tuple[str, str]]:
    facts = [("missing", f"{measured.missing:,}")]
    if measured.what in ("value", "label"):
        facts.append(("distinct", f"{pc.count_distinct(measured.values).as_py():,}"))
    if measured.what == "label" or not len(numbers := np.sort(measured.numbers)):
        return facts
    # Values that occur, not interpolations, so that large integers and times stay exact.
    for quarter, name in enumerate(("min", "25%", "median", "75%", "max")):
        value = numbers[(len(numbers) - 1) * quarter // 4]
        facts.append((name, measured.text(value, exact=measured.what != "mean")))
    if (mean := _mean(measured, numbers)) is not None:
        with np.errstate(all="ignore"):
            spread = numbers.std(dtype=np.float64, ddof=min(len(numbers) - 1, 1))
        facts += [("mean", mean), ("std", measured.text(spread, exact=False))]
    return facts


def _mean(measured: Measure, numbers: Array) -> str | None:
    if measured.what == "label" or measured.type.is_time or not len(numbers):
        return None
    with np.errstate(all="ignore"):
        return measured.text(numbers.mean(dtype=np.float64), exact=False)


def _groups(measured: Measure, bins: Bins, target: ColumnData, rows: Rows) -> list[Group]:
    labels = measure_target(target, rows)
    classes = target_bins(labels)
    codes, groups = classes.codes(labels), []
    for code, label in [*enumerate(classes.labels), (-1, "missing")]:
        if len(members := np.flatnonzero(codes == code)):
            part = measured.take(members)
            mean = None if part.what == "label" else _mean(part, part.numbers)
            groups.append(Group(label, len(members), mean, bins.counts(part)))
    return groups
