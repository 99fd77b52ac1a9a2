"""Faults in the target of a time series: stuck values, and an unfinished last period.

Each function takes the target's values in the order of the `SortedSeries`, and yields a finding
with the places of its rows.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings import Finding, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.wording import counted, joined, quote

if TYPE_CHECKING:
    from nbfeed.checks.series import SortedSeries

_SALES = (
    'x = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60)})\n'
    "y = pd.Series(100 + np.sin(range(60)))\n"
)

STUCK_VALUES = define(
    "stuck-values",
    "warning",
    "The target of a time series keeps one value for 8 or more steps, although it almost never "
    "repeats elsewhere, as after a stuck sensor or a forward fill. Runs of zeros, and of a series' "
    "lowest or highest value, are not reported.",
    example=(_SALES + "check(x, y.mask(y.index > 45).ffill())", "check(x, y)"),
    blames_steps=False,
)
UNFINISHED_PERIOD = define(
    "unfinished-period",
    "info",
    "The target of a steady time series, summed over all series, ends at under half of its lowest "
    "value in the 12 steps before, as when the last day or month was not yet over.",
    example=(_SALES + "check(x, y.mask(y.index == 59, 20))", "check(x[:59], y[:59])"),
    blames_steps=False,
)

_EXAMPLES = 3
_MIN_STUCK_STEPS = 8
_MAX_SHORT_REPEAT_SHARE = 0.01
_RECENT_STEPS = 12


def stuck_values(
    series: "SortedSeries", key: str, values: Array
) -> Iterator[tuple[Finding, Array]]:
    """Long runs of one value, in a target that otherwise changes at nearly every step."""
    is_first = np.diff(series.series, prepend=-1) != 0
    starts = np.flatnonzero(is_first | np.append(True, values[1:] != values[:-1]))
    lengths = np.diff(starts, append=len(values))
    if lengths.max() < _MIN_STUCK_STEPS:
        return
    # A series may well rest at zero, at a floor or at a ceiling.
    levels, firsts, numbers = values[starts], np.flatnonzero(is_first), np.cumsum(is_first) - 1
    low, high = (end.reduceat(values, firsts)[numbers[starts]] for end in (np.fmin, np.fmax))
    is_inside = (levels != 0) & (low < levels) & (levels < high)
    is_stuck = is_inside & (lengths >= _MIN_STUCK_STEPS)
    stuck_rows, others = int(lengths[is_stuck].sum()), lengths[is_inside & ~is_stuck]
    is_restless = (others - 1).sum() <= _MAX_SHORT_REPEAT_SHARE * len(others)
    if not (0 < stuck_rows < len(others) and is_restless):
        return
    examples = [
        f"{values[start]:.6g} from {series.time_at(start)} to "
        f"{series.time_at(start + length - 1)}{series.in_series(start)}"
        for start, length in zip(starts[is_stuck][:_EXAMPLES], lengths[is_stuck], strict=False)
    ]
    runs = int(is_stuck.sum())
    message = (
        f"{quote(key)} changes at nearly every step, but is constant in {counted(runs, 'run')} "
        f"({counted(stuck_rows, 'row')}): {joined(examples, _EXAMPLES, runs)}"
    )
    advice = (
        "if a sensor was stuck or a gap was filled forward, drop those rows; feed.window never "
        "spans the gap that this leaves"
    )
    problem = finding(STUCK_VALUES, message, advice, keys=[key], count=stuck_rows)
    yield problem, np.flatnonzero(np.repeat(is_stuck, lengths))


def unfinished_period(
    series: "SortedSeries", key: str, values: Array
) -> Iterator[tuple[Finding, Array]]:
    """A last step far below the steady ones before it, over the series that reach that step."""
    ends = np.flatnonzero(series.times == series.times.max())
    ends = ends[ends >= _RECENT_STEPS]
    ends = ends[series.series[ends - _RECENT_STEPS] == series.series[ends]]
    recent = values[ends[:, None] + np.arange(-_RECENT_STEPS, 1)]
    is_known = np.isfinite(recent).all(axis=1)
    *before, last = recent[is_known].sum(axis=0)
    lowest, highest = min(before), max(before)
    is_amount = len(set(before)) > _RECENT_STEPS / 2  # and not a class number
    if is_amount and highest / 2 < lowest and 0 <= last < lowest / 2:
        message = (
            f"{quote(key)} totals {last:,.6g} at the last time, {series.time_at(ends[0])}, but "
            f"{lowest:,.6g} to {highest:,.6g} in the {_RECENT_STEPS} steps before"
        )
        advice = "if that period was not over, drop its rows, since a split by time tests on them"
        yield finding(UNFINISHED_PERIOD, message, advice, keys=[key], count=len(ends)), ends
