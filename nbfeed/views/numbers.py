"""Numbers, times and durations as people read them."""

import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.stats.bins import seconds_per_tick


def share(part: int, whole: int) -> str:
    """A percentage that never rounds some to none, or most to all."""
    percent = 100 * part / max(whole, 1)
    if 0 < percent < 0.1:
        return "<0.1%"
    return ">99.9%" if 99.9 < percent < 100 else f"{percent:.1f}".removesuffix(".0") + "%"


def exact_text(number: Any) -> str:
    """The fewest digits that stand for this very number."""
    if isinstance(number, Fraction):
        return format(Decimal(number.numerator) / number.denominator, "f")
    return str(number).removesuffix(".0")


def rounded_text(number: Any, spread: float, digits: int = 4) -> str:
    """The number, rounded to `digits` of itself or, if that is smaller, of the `spread`."""
    if not isinstance(number, float | np.floating) or not math.isfinite(number):
        return exact_text(number)
    size = abs(float(number))
    if 0 < spread < size:
        digits += math.ceil(math.log10(size) - math.log10(spread))
    if 1 <= size < 1e15:  # no exponent for a number that is short without one
        digits = max(digits, len(str(round(size))))
    return min(exact_text(number), f"{float(number):.{min(digits, 17)}g}", key=len)


def float_text(number: Any) -> str:
    """A float in a table: six decimals as in pandas, or six digits if it is small or huge."""
    value = float(number)
    rounded = round(value, 6) if 1 <= abs(value) < 1e16 else float(f"{value:.6g}")
    return min(str(number), str(rounded), key=len)


def listed_float_text(number: Any) -> str:
    """A float in a list, where many share a cell: six digits, or its whole part if longer."""
    value = float(number)
    rounded = round(value, 0) if 1e5 <= abs(value) < 1e16 else float(f"{value:.6g}")
    return min(str(number), str(rounded), key=len)


def time_text(time: Any, zone: str | None = None, is_short: bool = False) -> str:
    """A time or duration as text. `is_short` leaves out zero seconds, and midnight with no zone.

    A time with a `zone` comes in UTC, and is shown as the clocks there read, with their offset.
    """
    if isinstance(time, np.timedelta64):
        return _duration_text(time)
    time, offset = (time, "") if zone is None else _in_zone(time, zone)
    text = str(time)
    if "." in text:
        text = text.rstrip("0").rstrip(".")
    if is_short and text.count(":") == 2:
        text = text.removesuffix(":00").removesuffix("" if offset else "T00:00")
    return text + offset


def _in_zone(time: np.datetime64, zone: str) -> tuple[np.datetime64, str]:
    """The local time for a time in UTC, and its offset, such as `+01:00`."""
    try:
        in_utc: Any = pd.Timestamp(time.astype("datetime64[s]"), tz="UTC")
        local = in_utc.tz_convert(zone)
        shift, offset = local.utcoffset(), re.search(r"[+-][\d:]+$", local.isoformat())
    except (KeyError, ValueError, OverflowError, NotImplementedError):  # no such zone, or year
        return time, "Z"
    if not (shift and offset):
        return time, "Z"
    return time + np.timedelta64(int(shift.total_seconds()), "s"), offset[0]


def _duration_text(duration: np.timedelta64) -> str:
    if (tick := seconds_per_tick(duration.dtype)) is None:
        return str(duration)
    total = int(duration.astype(np.int64)) * tick
    minutes, seconds = divmod(abs(total), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    clock = f"{hours:02}:{minutes:02}"
    if seconds or not days:  # two parts alone could be read as minutes and seconds
        clock += f":{'0' if seconds < 10 else ''}{exact_text(seconds)}"
    text = f"{days} {'day' if days == 1 else 'days'} {clock}" if days else clock
    return f"-{text}" if total < 0 else text
