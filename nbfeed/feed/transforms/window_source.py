"""The source whose rows are windows, and preprocessing of the steps inside them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from nbfeed.checks.series import SortedSeries
from nbfeed.columns import Array, Chunk, Column, ColumnData, Rows, Table
from nbfeed.columns.dense import DenseData
from nbfeed.feed.outputs import Output
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.transform import Transform
from nbfeed.feed.steps.unfolding import steps_per_row, unfolded
from nbfeed.feed.transforms.transform import TransformedSource, transformed_source
from nbfeed.feed.transforms.window_data import WindowData, steps_of
from nbfeed.findings import Finding
from nbfeed.schema.fields import Field
from nbfeed.sources.source import MemorySource

PAST = "past_"

_STEPS_PER_TRANSFORM = 1 << 14


class WindowSource(TransformedSource):
    """Windows of `length` rows of `steps`, whose targets are the next `horizon` rows.

    `starts` has each window's first place in `series`. `horizon` is 0 if there is no target.
    `original_steps` stays as it was when a transformer replaces `steps`.
    """

    def __init__(
        self,
        steps: Table,
        series: SortedSeries,
        starts: Array,
        length: int,
        horizon: int,
        notes: Sequence[Finding],
    ) -> None:
        self.steps = self.original_steps = steps
        self.series, self.starts, self.length, self.horizon = series, starts, length, horizon
        super().__init__(self._windows(), notes)

    @property
    def by(self) -> list[str]:
        """The keys of the columns that name a series."""
        return [column.key for column in self.series.by]

    def times(self) -> Array:
        """The time at each place. Several series with no times each go from 0 to 1."""
        series = self.series
        if series.time is None and series.by:
            return np.asarray(series.times / np.bincount(series.series)[series.series])
        return series.times

    def target_times(self, rows: Array) -> tuple[Array, Array]:
        """The first and the last time of these windows' targets, or else of the windows."""
        times, starts = self.times(), self.starts[rows]
        first = starts + self.length if self.horizon else starts
        return times[first], times[starts + self.length + self.horizon - 1]

    def with_steps(self, steps: Table, weights: Column | None) -> "WindowSource":
        """The same windows over other columns, with these weights."""
        source = copy(self)
        source.steps = steps
        source._table = source._windows().with_weights(weights)
        return source

    def _windows(self) -> Table:
        steps, length, starts = self.steps, self.length, self.starts
        is_sorted = np.array_equal(self.series.order, np.arange(steps.rows))
        order: Rows = slice(0, steps.rows) if is_sorted else self.series.order  # a slice is no copy
        chunks: dict[ColumnData, Chunk] = {}  # a target and its past share one

        def windows(column: Column) -> Column:
            if column.key in self.by:
                return Column(column.field, column.data.pick(self.series.order[starts]))
            if column.data not in chunks:
                chunks[column.data] = steps_of(column, order)
            run = (starts + length, self.horizon) if column.field.target else (starts, length)
            return _column(column.field, WindowData(chunks[column.data], *run))

        columns = list(map(windows, (*steps.targets, *steps.features)))
        if (weights := steps.weights) is not None:
            values = weights.data.batch(order)
            total = np.zeros((len(starts), *values.shape[1:]))
            for step in range(self.horizon):
                total += values[starts + length + step]
            mean = (total / self.horizon).astype(np.promote_types(values.dtype, np.float32))
            columns.append(_column(weights.field, DenseData(mean)))
        levels = tuple(map(windows, steps.index))
        return replace(Table.of(columns, steps.schema.forms), index=levels)


def windows_of(spec: FeedSpec) -> WindowSource | None:
    """The feed's source, if its rows are windows."""
    source = transformed_source(spec)
    return source if isinstance(source, WindowSource) else None


def rows_to_fit(spec: FeedSpec) -> FeedSpec:
    """The rows for a preprocessor to learn from. For windows, each of their steps comes once."""
    if spec.steps or (windows := windows_of(spec)) is None:
        return spec
    starts, size = windows.starts[spec.plan.source_positions()], len(windows.series.order) + 1
    ends = starts + windows.length
    open_windows = np.cumsum(np.bincount(starts, None, size) - np.bincount(ends, None, size))
    steps = FeedSpec.of(MemorySource(windows.steps))
    return steps.with_rows(steps.plan.select(np.sort(windows.series.order[open_windows[:-1] > 0])))


def features_to_fit(spec: FeedSpec, output: Table) -> Table:
    """The `output` of the feed's steps or, if that is windows, each of their time steps once."""
    if (windows := windows_of(spec)) is None:
        return output
    if (steps := steps_per_row(output, spec.source.schema)) is None:
        return output
    table = unfolded(output, steps)
    if output.rows != len(spec.plan.source):  # so it is not known which windows overlap
        return table
    places = windows.starts[spec.plan.source_positions(), None] + np.arange(steps)
    return table.pick(np.unique(places, return_index=True)[1])


def with_transformer(spec: FeedSpec, fitted: Any, classes: Any) -> FeedSpec:
    """The spec with a fitted transformer. For windows it runs now, and only once for each step."""
    windows = windows_of(spec)
    if spec.steps or windows is None:
        step = Transform.of(spec, fitted, classes, None if windows is None else spec.source.schema)
        return replace(spec, steps=(*spec.steps, step))
    before = windows.steps.with_weights(None)
    steps = FeedSpec.of(MemorySource(before)).with_options(batch_size=_STEPS_PER_TRANSFORM)
    step = Transform.of(steps, fitted, classes)
    after = Output(replace(steps, steps=(step,))).load()
    # Splits and exports can still name the series.
    levels = (*before.index, *(c for c in before.features if c.key in windows.by))
    source = windows.with_steps(replace(after, index=levels), spec.source.outline.weights)
    source.calls = (*source.calls, str(step))
    return replace(spec, source=source)


def _column(field: Field, data: ColumnData) -> Column:
    encoding = field.encoding if field.encoding in ("raw", "tensor") else None
    return Column(replace(field, type=data.type, encoding=encoding, content=None), data)
