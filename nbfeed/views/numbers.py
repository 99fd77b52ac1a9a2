"""Numbers, times and durations as people read them."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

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


def time_text(time: Any, is_utc: bool = False, is_short: bool = False) -> str:
    """A time or duration as text. `is_short` leaves out zero seconds, and midnight."""
    if isinstance(time, np.timedelta64):
        return _duration_text(time)
    text = str(time)
    if "." in text:
        text = text.rstrip("0").rstrip(".")
    if is_short and text.count(":") == 2:
        text = text.removesuffix(":00").removesuffix("" if is_utc else "T00:00")
    return f"{text}Z" if is_utc else text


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
