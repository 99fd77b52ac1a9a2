"""Gaps and repeated times in time series.

`SortedSeries` finds them where the time and the series are named, as for `Feed.window`. In a plain
table, `TimeSeries` first has to recognise both, and it stays silent unless nearly every row fits.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.accumulators.check import Check, Context
from nbfeed.checks.series_values import (
    STUCK_VALUES,
    UNFINISHED_PERIOD,
    stuck_values,
    unfinished_period,
)
from nbfeed.columns import Array, Column, Table
from nbfeed.columns.convert import to_data
from nbfeed.columns.data import positions
from nbfeed.columns.table import concat_tables
from nbfeed.columns.to_frames import scalar_cells
from nbfeed.findings import Finding, Location, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.wording import counted, joined, quote
from nbfeed.schema.fields import Field, Role
from nbfeed.schema.keys import unused_key
from nbfeed.stats.calendars import Calendar, calendar_of, time_label, wall_clock

_DAYS = 'x = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60), "sales": range(60)})\n'

TIME_GAP = define(
    "time-gap",
    "warning",
    "A time series skips some of its regular steps, such as days, business days or months. Short "
    "gaps that look like holidays are only a note. Event logs and other irregular tables are not "
    "checked.",
    example=(_DAYS + "check(x.drop([20, 21]))", "check(x)"),
    blames_steps=False,
)
DUPLICATE_TIME = define(
    "duplicate-time",
    "error",
    "The same time occurs more than once within one time series.",
    example=(_DAYS + "check(pd.concat([x, x[20:21].assign(sales=0)]))", "check(x)"),
    blames_steps=False,
)

_EXAMPLES = 3
_YEAR_AND_MONTH = re.compile(r"\d{4}-\d\d")
_ROWS_TO_TRY_AS_TIMES = 16
_MIN_TIMES, _MIN_MEAN_LENGTH, _TRIAL_ROWS = 20, 10, 20_000
_MIN_REGULAR_SHARE, _MAX_REPEATED_SHARE = 0.93, 0.05
_MAX_KEYS, _MAX_KEPT_BYTES = 6, 32 << 20
_MIN_HOLIDAYS, _MAX_HOLIDAY_DAYS = 4, 5


@dataclass(frozen=True, eq=False)
class SortedSeries:
    """A table's rows by series, and then by time. Rows with no time are left out.

    `order` has their indices in the table, `series` their series' numbers, and `times` their times.
    With no `time` column, each series keeps its order, and the times count its rows.
    """

    time: Column | None
    by: tuple[Column, ...]
    order: Array
    series: Array
    times: Array

    @classmethod
    def of(cls, rows: int, time: Column | None, by: Sequence[Column]) -> "SortedSeries":
        """Sort so many `rows`. Series are numbered in the order in which they first appear."""
        series = np.zeros(rows, np.int64)
        for column in by:
            codes = value_codes(column)
            series = pd.factorize(series * (codes.max(initial=0) + 1) + codes)[0]
        if time is None:
            order = np.argsort(series, kind="stable")
            series = series[order]
            times = np.arange(rows) - np.searchsorted(series, series)
            return cls(None, tuple(by), order, series, times)
        chunk = time.data.chunk(slice(0, rows))
        order = np.flatnonzero(~chunk.blank_rows())
        order = order[np.argsort(_sortable(chunk.values)[order], kind="stable")]
        if by:
            small = series.astype(np.min_scalar_type(series.max(initial=0)))  # for a radix sort
            order = order[np.argsort(small[order], kind="stable")]
        return cls(time, tuple(by), order, series[order], chunk.values[order])

    @property
    def zone(self) -> str | None:
        return None if self.time is None else self.time.type.zone

    @cached_property
    def calendar(self) -> Calendar:
        return calendar_of(self.times, self.series, self.zone)

    @cached_property
    def repeats(self) -> Array:
        """The places of the rows whose series has their time in the row before."""
        is_same = (self.series[1:] == self.series[:-1]) & (self.times[1:] == self.times[:-1])
        return np.flatnonzero(is_same) + 1

    @property
    def is_in_row_order(self) -> bool:
        """Whether the table already had each series in the order of time."""
        return bool(((np.diff(self.order) > 0) | (np.diff(self.series) != 0)).all())

    def gaps(self, max_gap: int = 0) -> Array:
        """The places of the rows that come too soon, or after more than `max_gap` missing steps."""
        steps = self.calendar.steps
        return np.flatnonzero((steps == 0) | (steps > max_gap + 1)) + 1

    def time_at(self, place: int) -> str:
        return time_label(self.times[place], self.zone)

    def name_at(self, place: int) -> str:
        """The name of a row's series, such as `shop='north', item=3`."""
        pairs = zip(self.by, self.values_at(place), strict=True)
        return ", ".join(f"{_bare(column.key)}={quote(value)}" for column, value in pairs)

    def values_at(self, place: int) -> list[Any]:
        """A row's values in the `by` columns."""
        return [column.data.batch(self.order[place : place + 1]).tolist()[0] for column in self.by]

    def gap_finding(self, gaps: Array, consequence: str, advice: str) -> Finding:
        """The `time-gap` for these places, with no rows."""
        assert self.time is not None
        examples = [
            f"from {self.time_at(place - 1)} to {self.time_at(place)}{self.in_series(place)}"
            for place in gaps[:_EXAMPLES]
        ]
        steps = self.calendar.steps[gaps - 1]
        what = counted(len(gaps), "gap" if steps.all() else "uneven step")
        if steps.all():
            what += f" ({counted(int((steps - 1).sum()), 'missing step')})"
        message = (
            f"{quote(self.time.key)} goes in steps of {self.calendar.step}, but has {what}: "
            f"{joined(examples, _EXAMPLES, len(gaps))}{consequence}"
        )
        advice = self._zone_advice(gaps) + advice
        return finding(TIME_GAP, message, advice, keys=[self.time.key], count=len(gaps))

    def duplicate_finding(self, rows: Array, advice: str) -> Finding:
        """The `duplicate-time`. `rows` has the source position of each of the table's rows."""
        assert self.time is not None
        repeats = self.repeats
        first = repeats[np.append(True, np.diff(repeats) > 1)]
        examples = [self.time_at(place) + self.in_series(place) for place in first[:_EXAMPLES]]
        message = (
            f"{quote(self.time.key)} has {counted(len(first), 'time')} more than once in a series: "
            f"{joined(examples, _EXAMPLES, len(first))}"
        )
        advice = self._zone_advice(first) + advice
        return _with_rows(
            finding(DUPLICATE_TIME, message, advice, keys=[self.time.key], count=len(repeats)),
            rows[self.order[np.union1d(repeats - 1, repeats)]],
        )

    def _zone_advice(self, places: Array) -> str:
        """Clocks change early on a Sunday, which times with no zone show as a gap or a repeat."""
        if self.zone or self.times.dtype.kind != "M":
            return ""
        times = pd.DatetimeIndex(self.times[places])
        if not ((times.day_of_week == 6) & (times.hour >= 1) & (times.hour <= 4)).any():
            return ""
        return "if the clocks changed then, set the zone with dt.tz_localize; if not, "

    def in_series(self, place: int) -> str:
        """The name of a row's series in brackets, or nothing if there is only one series."""
        return f" ({self.name_at(place)})" if self.by else ""


def value_codes(column: Column) -> Array:
    """A number for each row's value. A missing value counts as one."""
    values = scalar_cells(column.data.chunk(slice(0, column.data.length)))
    return np.asarray(values.dictionary_encode(null_encoding="encode").indices, np.int64)


def datetime_index(table: Table) -> Column | None:
    """The pandas `DatetimeIndex` of the table's data as a column, even if it has no name."""
    index = next((origin.index for origin in table.origins if origin.index is not None), None)
    if not isinstance(index, pd.DatetimeIndex) or len(index) != table.rows:
        return None
    key = unused_key("index", table.schema) if index.name is None else str(index.name)
    data = to_data(index, key)
    return Column(Field(key, data.type), data)


def parsed_times(column: Column) -> Column | None:
    """A column of ISO dates or times in text as times, or None if it holds anything else."""
    if column.data.fault or column.type.shape or column.type.dtype != "text":
        return None
    for rows in (min(column.data.length, _ROWS_TO_TRY_AS_TIMES), column.data.length):
        times = _iso_times(scalar_cells(column.data.chunk(slice(0, rows))))
        if times is None or times.null_count == rows:
            return None
    data = to_data(times if times.type.tz else times.to_numpy(zero_copy_only=False), column.key)
    return Column(Field(column.key, data.type, column.field.role), data, column.origin)


def _iso_times(texts: Any) -> Any:
    """Arrow text as times, or None. Times with offsets become UTC, and months their first day."""
    first = next((text.as_py() for text in texts if text.is_valid), "")
    if not _YEAR_AND_MONTH.match(first):
        return None
    if _YEAR_AND_MONTH.fullmatch(first):
        texts = pc.replace_substring_regex(texts, r"^(\d{4}-\d\d)$", r"\1-01")
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return texts.cast(pa.timestamp("us", zone))
    return None


def time_columns(table: Table) -> list[Column]:
    """The columns of times, or else the `DatetimeIndex` or the columns of ISO text."""
    columns = [c for c in (*table.index, *table.features) if not c.data.fault]
    times = [c for c in columns if c.type.numpy.kind == "M" and not c.type.shape]
    if not times and (index := datetime_index(table)) is not None:
        return [index]
    return times or [time for time in map(parsed_times, columns) if time is not None]


def only_time_column(table: Table) -> Column | None:
    """The one of the `time_columns`, if there is just one."""
    return times[0] if len(times := time_columns(table)) == 1 else None


def series_keys(table: Table, time: Column) -> list[Column]:
    """The columns that could name a series: text and categories first, and then integers."""
    columns = [c for c in (*table.index, *table.features) if not (c.data.fault or c.type.shape)]
    columns = [c for c in columns if c.key != time.key]
    labels = [c for c in columns if c.type.is_string or c.type.categories is not None]
    integers = [c for c in columns if c not in labels and c.type.numpy.kind in "biu"]
    return [*labels, *integers]


def recognised(rows: int, time: Column, keys: Sequence[Column]) -> SortedSeries | None:
    """The rows as regular series, named by some of the `keys`, or None if they are no such thing.

    A large table is first judged by a short period, since each key that is tried costs a sort.
    """
    chunk = time.data.chunk(slice(0, rows))
    times = _sortable(chunk.values)
    ranked = np.sort(times[~chunk.missing])
    distinct = ranked[np.diff(ranked, prepend=ranked[:1] - 1) != 0]
    if len(distinct) < _MIN_TIMES:
        return None
    middle, reach = len(distinct) // 2, max(_TRIAL_ROWS * len(distinct) // rows // 2, _MIN_TIMES)
    period = distinct[max(middle - reach, 0) : middle + reach]
    by: Sequence[Column] = ()
    if len(period) < len(distinct):
        picked = np.flatnonzero((times >= period[0]) & (times <= period[-1]))
        columns = [Column(column.field, column.data.pick(picked)) for column in (time, *keys)]
        if (trial := _with_keys(len(picked), columns[0], (), columns[1:])) is None:
            return None
        by = [keys[columns.index(column) - 1] for column in trial.by]
    return _with_keys(rows, time, by, keys)


def _with_keys(
    rows: int, time: Column, by: Sequence[Column], keys: Sequence[Column]
) -> SortedSeries | None:
    """Add `keys` to `by` for as long as they tell repeated times apart and open few gaps."""
    best = SortedSeries.of(rows, time, by)
    if best.calendar.regular_share < _MIN_REGULAR_SHARE:
        return None
    while len(best.repeats):
        trials = (SortedSeries.of(rows, time, (*best.by, k)) for k in keys if k not in best.by)
        better = (trial for trial in trials if _is_better(trial, best))
        if (choice := min(better, key=lambda trial: len(trial.repeats), default=None)) is None:
            break
        best = choice
    return best if len(best.repeats) <= _MAX_REPEATED_SHARE * rows else None


def _is_better(trial: SortedSeries, best: SortedSeries) -> bool:
    resolved = len(best.repeats) - len(trial.repeats)
    return (
        resolved > 0
        and trial.series[-1] < len(trial.order) / _MIN_MEAN_LENGTH
        and trial.calendar.step == best.calendar.step
        and trial.calendar.regular_share >= _MIN_REGULAR_SHARE
        # A column that only happens to differ in a repeated row explains no more than that row.
        and resolved > 2 * (trial.series[-1] - best.series[-1])
        and resolved > len(trial.gaps()) - len(best.gaps())
    )


class TimeSeries(Check):
    """Keeps the times, possible keys and first numeric target of a table with one time column."""

    reads = "prepared"

    def __init__(self) -> None:
        self._tables: list[Table] = []
        self._nbytes, self._is_cut, self._has_no_times = 0, False, False

    def update(self, table: Table) -> None:
        if self._has_no_times or not table.rows:
            return
        if not table.is_aligned or (time := only_time_column(table)) is None:
            self._tables, self._has_no_times = [], True
            return
        keys, targets = series_keys(table, time)[:_MAX_KEYS], _numeric_targets(table)[:1]
        kept = Table.of([time, *keys, *targets], {Role.FEATURE: "dict", Role.TARGET: "dict"})
        self._add(replace(kept, positions=table.positions))

    def merge(self, later: Self, first_row: int = 0) -> None:
        self._has_no_times |= later._has_no_times
        for table in later._tables:
            self._add(replace(table, positions=positions(table.positions) + first_row))
        self._is_cut |= later._is_cut

    def release_tables(self) -> None:
        self._tables = [table.loaded(slice(0, table.rows)) for table in self._tables]

    def findings(self, context: Context) -> Iterator[Finding]:
        if self._is_cut or (series := self._series) is None:
            return
        rows = np.concatenate([positions(table.positions) for table in self._tables])
        if len(series.repeats):
            advice = "keep one row for each time, or combine them, as with groupby(...).mean()"
            yield series.duplicate_finding(rows, advice)
        if len(gaps := series.gaps()) and not _are_closing_hours(series, gaps):
            advice = (
                "add the missing rows, as with resample or asfreq, or use feed.window, which never "
                "spans a gap; shift and rolling would pair rows across one"
            )
            gap = _with_rows(series.gap_finding(gaps, "", advice), rows[series.order[gaps]])
            if _are_holidays(series, gaps):
                advice = "if these are holidays, feed.window steps over them with max_gap"
                gap = replace(gap, severity="info", help=advice)
            yield gap
        for target in _numeric_targets(self._table):
            values = target.data.batch(series.order)
            values = np.where(pd.isna(values), np.nan, values).astype(np.float64)
            for find in (stuck_values, unfinished_period):
                for problem, places in find(series, target.key, values):
                    yield _with_rows(problem, rows[series.order[places]])

    def left_out(self, context: Context) -> list[str]:
        is_unchecked = self._is_cut and self._series is not None
        codes = [TIME_GAP, DUPLICATE_TIME]
        if is_unchecked and self._table.targets:
            codes += [STUCK_VALUES, UNFINISHED_PERIOD]
        return [code.name for code in codes] if is_unchecked else []

    @cached_property
    def _table(self) -> Table:
        return concat_tables(self._tables)

    @cached_property
    def _series(self) -> SortedSeries | None:
        if self._has_no_times or not self._tables:
            return None
        table = self._table
        time = table.columns[0]
        if time.data.fault or time.type.numpy.kind != "M":  # its type changes along the data
            return None
        return recognised(table.rows, time, series_keys(table, time))

    def _add(self, table: Table) -> None:
        self._is_cut |= self._nbytes > _MAX_KEPT_BYTES
        if self._is_cut:
            return
        self._tables.append(table)
        self._nbytes += table.nbytes - sum(target.data.nbytes for target in table.targets)
        if len(self._tables) > 1:  # a view would keep all of a stream's columns in memory
            self._tables[-1] = table.loaded(slice(0, table.rows))


def _numeric_targets(table: Table) -> list[Column]:
    scalars = (c for c in table.targets if not (c.data.fault or c.type.shape))
    return [c for c in scalars if c.type.numpy.kind in "iuf"]


def _are_holidays(series: SortedSeries, gaps: Array) -> bool:
    steps = series.calendar.steps[gaps - 1]
    are_short = steps.all() and steps.max() <= _MAX_HOLIDAY_DAYS + 1
    is_yearly = len(np.unique(series.times[gaps])) >= _MIN_HOLIDAYS
    return bool(series.calendar.skips_weekends and are_short and is_yearly)


def _are_closing_hours(series: SortedSeries, gaps: Array) -> bool:
    """Whether the rows are less than a day apart, and each gap ends at the same time of day."""
    clock = wall_clock(series.times, series.zone)
    time_of_day = clock - clock.astype("M8[D]")
    is_one_time = len(gaps) >= _EXAMPLES and len(np.unique(time_of_day[gaps])) == 1
    return bool(is_one_time and (time_of_day[gaps - 1] != time_of_day[gaps]).all())


def _with_rows(problem: Finding, rows: Array) -> Finding:
    rows = np.sort(rows)
    return finding(
        problem.code,
        problem.message,
        problem.help,
        keys=problem.keys,
        count=problem.count,
        rows=rows,
        locations=[Location(problem.keys[0], rows=tuple(rows.tolist()))],
    )


def _sortable(times: Array) -> Array:
    """Times as integers, which NumPy sorts faster."""
    return times.view(np.int64) if times.dtype.kind in "mM" else times


def _bare(key: str) -> str:
    return key if key.isidentifier() else quote(key)
