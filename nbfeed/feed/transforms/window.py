"""The row transform that cuts time series into windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbfeed.checks.series import (
    SortedSeries,
    datetime_index,
    only_time_column,
    parsed_times,
    recognised,
    series_keys,
    time_columns,
)
from nbfeed.columns import Array, Column, Table
from nbfeed.columns.data import positions
from nbfeed.columns.table import Origin
from nbfeed.feed.outputs import distinct_rows
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.transforms.transform import (
    RowTransform,
    column_named,
)
from nbfeed.feed.transforms.window_source import PAST, WindowSource
from nbfeed.findings import DataError, Finding, finding
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import at_rows, counted, joined, names, quote
from nbfeed.schema.fields import Role
from nbfeed.schema.keys import key_of, unused_key
from nbfeed.sources.source import MemorySource, RowSource


@dataclass(frozen=True)
class Window(RowTransform):
    """The arguments of `Feed.window`."""

    length: int
    horizon: int
    stride: int
    time: str | None
    by: tuple[str, ...]
    max_gap: int

    @classmethod
    def of(
        cls, length: Any, horizon: Any, stride: Any, time: Any, by: Any, max_gap: Any
    ) -> "Window":
        keys = [] if by is None else by if isinstance(by, list | tuple) else [by]
        return cls(
            whole_number("length", length, 1),
            whole_number("horizon", horizon, 1),
            whole_number("stride", stride, 1),
            None if time is None else _key("time", time),
            tuple(dict.fromkeys(_key("by", key) for key in keys)),
            whole_number("max_gap", max_gap, 0),
        )

    def __str__(self) -> str:
        return f"window({self.length})"

    def input_of(self, spec: FeedSpec) -> RowSource:
        """The feed's rows. A time or a key that its steps drop comes along as an index level."""
        if spec.plan.shards:
            raise ValueError(
                "A shard has only some steps of each series. Call shard after window, not before."
            )
        table = super().input_of(spec).outline
        outline = spec.source.outline
        index = datetime_index(outline) if self.time is None else None
        wanted = {self.time, *self.by}
        if self.time is None and index is None and spec.steps and not time_columns(table):
            if (before := distinct_rows(spec).load()).rows == table.rows:
                wanted |= {time.key for time in time_columns(before)}
            else:
                _require_time_order(before, [c for c in before.columns if c.key in self.by])
        wanted -= {None, *(c.key for c in (*table.columns, *table.index))}
        if index is not None or wanted & {c.key for c in (*outline.columns, *outline.index)}:
            if not spec.keeps_rows:  # the source's rows must still pair with the map's
                table = super().input_of(spec.in_source_order("window")).outline
            before = distinct_rows(spec).load()
            if before.rows != table.rows:
                raise ValueError(
                    "window cannot tell the times or series of rows after a map that changes their "
                    "number. Have the map return those columns, and name them in time and by."
                )
            levels = [c for c in (*before.columns, *before.index) if c.key in wanted]
            table = replace(table, index=(*table.index, *levels))
            if index is not None:
                pandas_index = next(o.index for o in outline.origins if o.index is not None)
                origin = Origin(index=pandas_index[positions(before.positions)])
                table = replace(table, origins=(origin,) * len(table.data))
        return MemorySource(table)

    def apply(self, source: RowSource) -> WindowSource:
        table = source.load()
        if any(data.fault for data in table.data):  # structs become columns
            table = replace(table.without_index().storable(), index=table.index)
        if self.horizon > 1 and not table.targets:
            raise ValueError(
                f"horizon={self.horizon} needs a target, but the feed has none. Name the column to "
                "forecast, as in Feed(df, 'sales'), or use Feed(values, values) for an array."
            )
        series = self._sorted(table)
        if series.time is not None:
            table = _with_parsed_times(table, series.time)
        span = self.length + (self.horizon if table.targets else 0)
        gaps = series.gaps(self.max_gap)
        borders = np.flatnonzero(np.diff(series.series)) + 1
        starts = self._starts(np.union1d(borders, gaps), len(series.order), span)
        notes = list(self._notes(table, series, gaps, borders, len(starts), span))
        if not len(starts):
            raise ValueError(self._no_windows(series, np.union1d(borders, gaps), span, notes))
        return WindowSource(
            _with_pasts(table), series, starts, self.length, span - self.length, notes
        )

    def _sorted(self, table: Table) -> SortedSeries:
        by = [column_named(table, "by", key) for key in self.by]
        for column in by:
            if column.type.shape or column.field.target or column.key == self.time:
                raise ValueError(
                    f"by names {quote(column.key)}, but it needs a feature with one value for each "
                    "row, such as a shop's id, that is not the time."
                )
        time = _default_times(table) if self.time is None else _times(table, self.time)
        if time is None:
            _require_time_order(table, by)
        series = SortedSeries.of(table.rows, time, by)
        if time is not None and len(series.repeats):
            advice = "if the table holds several series, name their columns in by"
            whole = recognised(table.rows, time, series_keys(table, time))
            if whole is not None and whole.by and len(whole.repeats) < len(series.repeats):
                advice = f"pass by={quote([column.key for column in whole.by])}"
            advice += "; otherwise keep one row for each time, as with groupby(...).mean()"
            raise DataError([series.duplicate_finding(positions(table.positions), advice)])
        return series

    def _starts(self, cuts: Array, rows: int, span: int) -> Array:
        """The first row of each window, in the runs of rows that lie between the cuts."""
        edges = np.concatenate([[0], cuts, [rows]]).astype(np.int64)
        counts = np.maximum((np.diff(edges) - min(span, rows + 1)) // self.stride + 1, 0)
        numbers = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        return np.asarray(np.repeat(edges[:-1], counts) + numbers * self.stride)

    def _notes(
        self, table: Table, series: SortedSeries, gaps: Array, borders: Array, kept: int, span: int
    ) -> Iterator[Finding]:
        if series.time is not None and len(series.order) < table.rows:
            rows = table.positions_of(np.setdiff1d(np.arange(table.rows), series.order))
            yield finding(
                "dropped-rows",
                f"{quote(series.time.key)} is missing in {counted(len(rows), 'row')}, which no "
                f"window holds: source {at_rows(rows, len(rows))!s}",
                "fill in those times, or drop the rows",
                keys=[series.time.key],
                count=len(rows),
            )
        if len(gaps):
            lost = len(self._starts(borders, len(series.order), span)) - kept
            yield series.gap_finding(
                gaps,
                f"; window leaves out {counted(lost, 'window')} that would span one",
                "add the missing rows, as with resample or asfreq; to step over short gaps such "
                "as holidays, pass max_gap",
            )
        firsts = np.append(0, borders)
        short = firsts[np.diff(np.append(firsts, len(series.order))) < span]
        if len(short) and kept:
            examples = [f"({series.name_at(place)})" for place in short[:3]]
            yield finding(
                "dropped-rows",
                f"{len(short):,} of {len(firsts):,} series {'has' if len(short) == 1 else 'have'} "
                f"fewer than {span:,} steps, and so no window: {joined(examples, 3, len(short))}",
                "use a shorter length or horizon, or drop those series",
                keys=self.by,
                count=len(short),
            )

    def _no_windows(
        self, series: SortedSeries, cuts: Array, span: int, notes: Sequence[Finding]
    ) -> str:
        longest = int(np.diff(np.concatenate([[0], cuts, [len(series.order)]])).max())
        needs = f"length={self.length:,}"
        if span > self.length:
            needs += f" and horizon={self.horizon:,}"
        what = "run without a gap" if len(series.gaps(self.max_gap)) else "series"
        message = (
            f"A window with {needs} needs {counted(span, 'step')}, but the longest {what} has "
            f"{longest:,}. Use a shorter length."
        )
        return "\n".join([message, *map(str, notes)])


def _with_pasts(table: Table) -> Table:
    """The table with a copy of each named target among its features."""
    schema = table.schema
    default_key = unused_key("target", schema.features) if schema.bare_name(Role.TARGET) else None
    pasts = [
        target.changed(name=PAST + target.key, role=Role.FEATURE)
        for target in table.targets
        if target.origin.label is not None or target.key != default_key
    ]
    if taken := [past.key for past in pasts if past.key in schema]:
        raise ValueError(
            f"window adds the target's past as {names(taken)}, but that is a column already. "
            "Rename that column."
        )
    forms = dict(schema.forms)
    if pasts:
        forms[Role.FEATURE] = "dict"
    return replace(Table.of([*table.columns, *pasts], forms), origins=(), index=table.index)


def _key(argument: str, name: Any) -> str:
    if not isinstance(name, str | int | tuple | np.integer):
        raise TypeError(f"{argument} takes a column's name, but got {quote(name)}.")
    return key_of(name)


def _default_times(table: Table) -> Column | None:
    """The `DatetimeIndex`, or else the only column of times if that makes regular series."""
    if (index := datetime_index(table)) is not None:
        return index
    time = only_time_column(table)
    return time if time and recognised(table.rows, time, series_keys(table, time)) else None


def _require_time_order(table: Table, by: Sequence[Column]) -> None:
    """Rows are about to count as consecutive steps, which the table's times must not belie."""
    times = time_columns(table)
    if times and not any(SortedSeries.of(table.rows, time, by).is_in_row_order for time in times):
        key = quote(times[0].key)
        raise ValueError(
            f"window takes the rows as consecutive steps, but they are not in the order of {key}. "
            f"Pass time={key}, and by if there are several series. If {key} is not the time of "
            "the steps, number them in a column, and pass that."
        )


def _with_parsed_times(table: Table, time: Column) -> Table:
    """The table with `time` in place of the text that it was parsed from, if any."""
    if not any(c.key == time.key and c.type.is_string for c in table.features):
        return table
    columns = (time if c.key == time.key and not c.field.target else c for c in table.columns)
    return replace(table.with_columns(columns), index=table.index)


def _times(table: Table, key: str) -> Column:
    column = column_named(table, "time", key)
    column = parsed_times(column) or column
    if column.type.is_string:
        raise ValueError(
            f"time names {quote(key)}, which holds text other than ISO dates. Convert it with "
            f"df[{quote(key)}] = pd.to_datetime(df[{quote(key)}]), or number the steps."
        )
    if column.type.shape or column.type.numpy.kind not in "iufmM":
        raise ValueError(
            f"time names {quote(key)}, which holds {column.type}. It needs one time or number for "
            "each row."
        )
    return column
