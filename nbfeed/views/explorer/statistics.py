"""The statistics in a column's detail view. They match pandas, over the finite values."""

from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow.compute as pc

from nbfeed.columns import Array
from nbfeed.columns.row_measures import Measure
from nbfeed.stats.quantiles import quantile
from nbfeed.views.explorer.values import finite_numbers, infinite_count, is_time, value_text

_DIGITS = 6


def statistics_of(measured: Measure) -> list[tuple[str, str]]:
    """The name and text of each statistic of `measured`."""
    statistics = [("missing", f"{measured.values.null_count:,}")]
    if infinite := infinite_count(measured):
        statistics.append(("infinite", f"{infinite:,}"))
    if measured.what in ("value", "label"):
        statistics.append(("distinct", f"{pc.count_distinct(measured.values).as_py():,}"))
    if measured.what == "label" or not len(numbers := np.sort(finite_numbers(measured))):
        return statistics
    spread = spread_of(numbers)
    for quarter, name in enumerate(("min", "25%", "median", "75%", "max")):
        value = quantile(numbers, quarter / 4)
        is_exact = measured.what != "mean"
        statistics.append(
            (name, value_text(measured, value, None if is_exact else spread, _DIGITS))
        )
    statistics.append(("mean", mean_text(measured, numbers)))
    if len(numbers) > 1 and not is_time(measured):
        statistics.append(("std", value_text(measured, _standard_deviation(numbers), 0, _DIGITS)))
    return statistics


def spread_of(numbers: Array) -> float:
    """The maximum of `numbers` minus their minimum."""
    return float(numbers.max()) - float(numbers.min())


def mean_text(measured: Measure, numbers: Array) -> str:
    """The mean of `numbers`, which are values of `measured`, rounded to suit their spread."""
    origin, offsets, scale = _centred(numbers)
    mean: Any = origin + Fraction(float(offsets.mean())) * Fraction(scale)
    if is_time(measured):  # Drop fractions of a second that are tiny beside the spread.
        step = 1000 ** min(
            max(len(str(int(spread_of(numbers)))) - 4, 0) // 3, _unit_power(measured)
        )
        mean = round(mean / step) * step
    elif not origin or abs(mean) < 2**53:
        mean = float(mean)
    else:
        mean = round(mean)
    return value_text(measured, mean, spread_of(numbers), _DIGITS)


def _unit_power(measured: Measure) -> int:
    """The column's time unit, as a power of 1/1000 of a second."""
    units = ["s", "ms", "us", "ns", "ps", "fs", "as"]
    unit = np.datetime_data(measured.type.numpy)[0]
    return units.index(unit) if unit in units else 0


def _standard_deviation(numbers: Array) -> float:
    _, offsets, scale = _centred(numbers)
    return float(offsets.std(ddof=1)) * scale


def _centred(numbers: Array) -> tuple[int, Array, float]:
    """Split into `origin + offsets * scale`, so that sums neither overflow nor lose digits."""
    if numbers.dtype.kind in "iu":
        low = numbers.min()
        return int(low), (numbers.astype(np.uint64) - low.astype(np.uint64)).astype(float), 1.0
    exponent = int(np.frexp(np.abs(numbers).max())[1]) - 1
    return 0, np.ldexp(numbers.astype(float), -exponent), 2.0**exponent
