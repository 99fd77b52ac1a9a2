"""The calendar of one or more time series, which is inferred from the intervals between rows.

The step is a short interval that is common. An interval counts as one step if it is less than half
a step longer or shorter. That covers months, quarters, days with a clock change and jitter alike.
Only weekends need a rule.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns import Array

_DAY, _HOUR = np.timedelta64(1, "D"), np.timedelta64(1, "h")
_WORKING_WEEKS = ("1111100", "1111001", "1111110")  # from Monday; the first is the usual one
_MIN_WEEKENDS = 3
_MIN_INTERVALS_FOR_OWN_STEP, _MIN_SHARE_FOR_OWN_STEP = 5, 0.8
_MAX_EQUAL_MONTH_STEPS, _MAX_COMPARED_TIMES = 4, 1000
_MONTH_NAMES = {1: "month", 3: "quarter", 12: "year"}
_UNITS = (("week", 604_800), ("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


@dataclass(frozen=True, eq=False)
class Calendar:
    """How far apart consecutive rows are. `step` names the usual interval, such as "1 month".

    `steps` has an entry for each row but the last: the number of steps to the next row. It is 0 if
    that row comes too soon, and -1 if it has the same time or is of another series.
    """

    step: str
    steps: Array
    skips_weekends: bool = False

    @property
    def regular_share(self) -> float:
        """The share of the intervals that are one step long."""
        return int((self.steps == 1).sum()) / max(int((self.steps >= 0).sum()), 1)


def calendar_of(times: Array, series: Array, zone: str | None = None) -> Calendar:
    """The calendar of `times`, which are sorted by their `series` numbers and then by time."""
    times = _as_dates(times)
    is_interval = (series[1:] == series[:-1]) & (times[1:] != times[:-1])
    steps = np.full(len(is_interval), -1)
    if not is_interval.any():
        return Calendar("1", steps)
    owners, clock = series[1:][is_interval], wall_clock(times, zone)
    intervals = np.diff(times)[is_interval]
    step = _common_step(intervals)
    counts = _step_counts(intervals, step)
    # Months differ in length, so steps that never do are weeks or days.
    starts = times[:-1][is_interval][counts == 1]
    is_fixed = (intervals[counts == 1] == step).all() and _has_enough_distinct(starts)
    name, skips_weekends = _step_name(step, may_be_months=not is_fixed), False
    if zone is not None and step >= 2 * _HOUR:
        counts[np.diff(clock)[is_interval] == step] = 1
    if times.dtype.kind == "M" and abs(step / _DAY - 1) < 0.1:
        working_days = _working_days(clock.astype("M8[D]"), series)[is_interval]
        is_weekend = (working_days > 0) & (working_days < counts)
        counts[is_weekend], skips_weekends = working_days[is_weekend], bool(is_weekend.any())
        name = "1 business day" if skips_weekends else "1 day"
    _recount_other_calendars(counts, intervals, owners)
    steps[is_interval] = counts
    return Calendar(name, steps, skips_weekends)


def wall_clock(times: Array, zone: str | None) -> Array:
    """UTC times as a clock in `zone` shows them."""
    if zone is None:
        return times
    return pd.DatetimeIndex(times, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy()


def time_label(time: Any, zone: str | None = None) -> str:
    """A time as text. Midnight is left out, and so are 0 seconds."""
    if isinstance(time, np.datetime64):
        local = wall_clock(np.array([time]), zone)[0]
        is_date = local == local.astype("M8[D]")
        return str(local.astype("M8[D]") if is_date else pd.Timestamp(local)).removesuffix(":00")
    return str(pd.Timedelta(time)) if isinstance(time, np.timedelta64) else f"{time:.15g}"


def _as_dates(times: Array) -> Array:
    """Times in a unit of fixed length, and dates for integers such as 202401 or 20240131."""
    if times.dtype.kind == "M":
        return times.astype(np.promote_types(times.dtype, "M8[s]"), copy=False)
    if times.dtype.kind in "iu" and len(times):
        for layout, scale in (("%Y%m", 100), ("%Y%m%d", 10_000)):
            if 1800 * scale < times.min() and times.max() < 2200 * scale:
                distinct, places = np.unique(times, return_inverse=True)
                dates = pd.to_datetime(distinct.astype(str), format=layout, errors="coerce")
                if not dates.hasnans:
                    return np.asarray(dates.to_numpy()[places])
    return times


def _common_step(intervals: Array) -> Any:
    """The median of the short intervals, so that neither many gaps nor a few extra rows move it."""
    if (intervals == intervals[0]).all():
        return intervals[0]
    place = len(intervals) // 10
    short = intervals[intervals / np.partition(intervals, place)[place] < 1.5]
    return np.partition(short, len(short) // 2)[len(short) // 2]


def _step_counts(intervals: Array, step: Any) -> Array:
    # Rounding to even makes both half a step and one and a half steps irregular.
    return np.asarray(np.rint(np.minimum(intervals / step, 2.0**53)).astype(np.int64))


def _working_days(days: Array, series: Array) -> Array:
    """The working days from each row to the next, or 0 in a series that has no working week."""
    counts = np.zeros(len(days) - 1, np.int64)
    skips_days = (np.diff(days) > _DAY) & (series[1:] == series[:-1])
    weekends = np.bincount(series[1:][skips_days], minlength=series[-1] + 1)
    for week in reversed(_WORKING_WEEKS):
        is_day_off = ~np.is_busday(days, weekmask=week)
        follows_week = np.bincount(series, is_day_off) == 0
        if week != _WORKING_WEEKS[0] or is_day_off.any():  # one missing Sunday is only a gap
            follows_week &= weekends >= _MIN_WEEKENDS
        rows = np.flatnonzero(follows_week[series[1:]] & skips_days)
        counts[rows] = np.busday_count(days[rows], days[rows + 1], weekmask=week)
    return counts


def _recount_other_calendars(counts: Array, intervals: Array, owners: Array) -> None:
    """Count again in series that never take the common step, if they keep to another."""
    sizes = np.bincount(owners)
    while np.count_nonzero(sizes) > 1:
        is_other = (np.bincount(owners, counts == 1) == 0) & (sizes >= _MIN_INTERVALS_FOR_OWN_STEP)
        if not len(rows := np.flatnonzero(is_other[owners])):
            return
        recounted = _step_counts(intervals[rows], _common_step(intervals[rows]))
        regular = np.bincount(owners[rows], recounted == 1, len(sizes))
        is_regular = (regular >= _MIN_SHARE_FOR_OWN_STEP * sizes)[owners[rows]]
        if not is_regular.any():
            return
        counts[rows[is_regular]] = recounted[is_regular]


def _has_enough_distinct(times: Array) -> bool:
    """Whether there are more distinct times than months, quarters or years of equal length."""
    return len(pd.unique(times[:_MAX_COMPARED_TIMES])) > _MAX_EQUAL_MONTH_STEPS


def _step_name(step: Any, *, may_be_months: bool) -> str:
    if not isinstance(step, np.timedelta64):
        return f"{step:.6g}"
    seconds = step / np.timedelta64(1, "s")
    months = round(seconds / 86_400 / 30.44)
    if may_be_months and months and abs(seconds / 86_400 - 30.44 * months) < 2.5:
        return f"1 {_MONTH_NAMES[months]}" if months in _MONTH_NAMES else f"{months} months"
    unit, size = next((pair for pair in _UNITS if seconds % pair[1] == 0), _UNITS[-1])
    return f"{seconds / size:.6g} {unit}{'' if seconds == size else 's'}"
