"""The Batches tab's pictures of windows: a timeline of their split, and a line plot of each."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from nbfeed.columns import Array, Column
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.transforms.window_source import PAST, WindowSource, windows_of
from nbfeed.stats.calendars import time_label
from nbfeed.views.cells import clipped, shown_label
from nbfeed.views.grid import PAGE_ROWS
from nbfeed.views.requests import Index, request
from nbfeed.views.tabs.tab import Tab

_SLICES = 240
_MAX_PARTS, _MAX_LINES, _MAX_POINTS = 10, 100, 200


@dataclass(frozen=True)
class TimelinePart:
    """One part of a split. The ranges are shares of the timeline, and `period` is their text."""

    name: str
    windows: int
    is_current: bool
    period: str
    inputs: list[tuple[float, float]]
    targets: list[tuple[float, float]]


@dataclass(frozen=True)
class Timeline:
    """When the windows of each part lie. `left_out` counts those that are in no part."""

    start: str
    end: str
    parts: list[TimelinePart]
    left_out: int
    has_targets: bool


@dataclass(frozen=True)
class WindowPlot:
    """One window. A point is a step and a height from 0 to 100, or None for a missing value."""

    row: int
    series: str
    period: str
    extent: str
    past: list[tuple[int, float | None]]
    future: list[tuple[int, float | None]]


@dataclass(frozen=True)
class WindowPlots:
    """A page of a batch's windows. `lines` names what can be plotted, and `line` is plotted."""

    lines: list[str]
    line: int
    length: int
    horizon: int
    is_before_steps: bool
    plots: list[WindowPlot]


@dataclass(frozen=True)
class _Line:
    """One element of a column of steps, and which side of a window shows it."""

    name: str
    column: Column
    element: int
    has_past: bool


class SeriesPictures(Tab):
    @request()
    def timeline(self) -> Timeline | None:
        """The timeline of the feed's windows, or None if its rows are not windows."""
        if (windows := self._windows()) is None:
            return None
        return _timeline(self.session.spec(), windows)

    @request()
    def window_plots(self, number: Index, start: Index, line: Index) -> WindowPlots | None:
        """The windows of batch `number`, from its row `start` on, in their original units."""
        if (windows := self._windows()) is None or not (lines := _lines(windows)):
            return None
        spec, line = self.session.spec(), min(line, len(lines) - 1)
        has_batch = spec.plan.batches is None or number < spec.plan.batches
        rows = spec.plan.rows(number)[start : start + PAGE_ROWS].tolist() if has_batch else []
        return WindowPlots(
            lines=[shown_label(each.name) for each in lines],
            line=line,
            length=windows.length,
            horizon=windows.horizon,
            is_before_steps=bool(spec.steps) or windows.steps is not windows.original_steps,
            plots=[_plot(windows, row, lines[line]) for row in rows],
        )

    def _windows(self) -> WindowSource | None:
        return None if self.session.model.kept is not None else windows_of(self.session.spec())


def _timeline(spec: FeedSpec, windows: WindowSource) -> Timeline:
    rows, split, times = spec.plan.source_positions(), spec.split, windows.times()
    divided = None if split is None else windows_of(split.whole)
    if divided is None or divided.starts is not windows.starts:  # it was split before `window`
        split = None
    start, end = times.min(), times.max()
    shares = (times - start) / (end - start) if end > start else np.zeros(len(times))
    # Each time is drawn up to the next one of its series, unless there is a gap between them.
    is_joined = np.append(windows.series.calendar.steps == 1, False)
    step = np.median(np.diff(shares)[is_joined[:-1]]) if is_joined.any() else 1 / _SLICES
    ends = np.where(is_joined, np.roll(shares, -1), shares + step) / (1 + step)
    shares = shares / (1 + step)

    def part_of(name: str, part: Array) -> TimelinePart:
        first, last = windows.target_times(part)
        starts, length, horizon = windows.starts[part], windows.length, windows.horizon
        period = (
            f"{_label(windows, first.min())} to {_label(windows, last.max())}" if len(part) else ""
        )
        return TimelinePart(
            name=name,
            windows=len(part),
            is_current=split is not None and bool(np.isin(rows[:1], part).any()),
            period=period,
            inputs=_ranges(shares[starts], ends[starts + length - 1]),
            targets=_ranges(shares[starts + length], ends[starts + length + horizon - 1])
            if horizon
            else [],
        )

    if split is None:
        parts = [part_of("this feed", rows)]
    else:
        parts = [part_of(f"part {n}", part) for n, part in enumerate(split.parts[:_MAX_PARTS], 1)]
    left_out = 0 if split is None else split.left_out
    labels = _label(windows, start), _label(windows, end)
    return Timeline(*labels, parts, left_out, has_targets=windows.horizon > 0)


def _ranges(starts: Array, ends: Array) -> list[tuple[float, float]]:
    """The union of these ranges within 0 to 1, rounded to `_SLICES` slices."""
    first = np.minimum(np.rint(starts * _SLICES).astype(int), _SLICES - 1)
    last = np.maximum(np.rint(ends * _SLICES).astype(int), first + 1)
    changes = np.bincount(first, minlength=_SLICES + 1) - np.bincount(last, minlength=_SLICES + 1)
    edges = (np.flatnonzero(np.diff(np.cumsum(changes) > 0, prepend=False)) / _SLICES).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _label(windows: WindowSource, time: object) -> str:
    if windows.series.time is not None:
        return time_label(time, windows.series.zone)
    return f"{time:.0%}" if windows.series.by else f"step {time:,}"


def _lines(windows: WindowSource) -> list[_Line]:
    """The numbers that can be plotted. Targets whose past is a feature come first."""
    steps, series = windows.original_steps, windows.series
    with_past = [target for target in steps.targets if PAST + target.key in steps.schema]
    hidden = {*windows.by, *(PAST + target.key for target in with_past)}
    if series.time is not None:
        hidden.add(series.time.key)
    columns = [*with_past, *(c for c in steps.columns if c not in with_past)]
    lines = (
        _Line(
            f"{column.key}[{element}]" if column.type.shape else column.key,
            column,
            element,
            has_past=column.field.is_feature or column in with_past,
        )
        for column in columns
        if column.key not in hidden
        and column.key != steps.schema.weights
        and column.type.numpy.kind in "biuf"
        for element in range(column.type.width)
    )
    return list(islice(lines, _MAX_LINES))


def _plot(windows: WindowSource, row: int, line: _Line) -> WindowPlot:
    series, start, length = windows.series, int(windows.starts[row]), windows.length
    past = _spread(0, length if line.has_past else 0)
    future = _spread(length, windows.horizon if line.column.field.target else 0)
    steps = np.concatenate([past, future])
    chunk = line.column.data.chunk(series.order[start + steps])
    values = chunk.values.reshape(len(steps), -1)[:, line.element].astype(np.float64)
    is_known = np.isfinite(values) & ~chunk.missing
    extent, heights = "no values", np.full(len(steps), 50.0)
    if is_known.any():
        low, high = values[is_known].min(), values[is_known].max()
        extent = (
            f"{low:,.4g} to {high:,.4g}" if max(-low, high) < 1000 else f"{low:,.0f} to {high:,.0f}"
        )
        if high > low:
            heights = np.round((values / 2 - low / 2) / (high / 2 - low / 2) * 100, 1)
    points = [
        (int(step), float(height) if known else None)
        for step, height, known in zip(steps, heights, is_known, strict=True)
    ]
    period = f"{series.time_at(start)} to {series.time_at(start + length + windows.horizon - 1)}"
    return WindowPlot(
        row=row,
        series=clipped(", ".join(map(str, series.values_at(start)))),
        period=period if series.time is not None else f"steps {period}",
        extent=extent,
        past=points[: len(past)],
        future=points[len(past) :],
    )


def _spread(start: int, count: int) -> Array:
    """At most `_MAX_POINTS` of so many steps, evenly spread, with the first and the last."""
    return np.linspace(start, start + count - 1, min(count, _MAX_POINTS)).round().astype(np.int64)
