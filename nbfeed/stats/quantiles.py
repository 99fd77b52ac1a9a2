"""Quantiles, by linear interpolation between the two nearest values, as in pandas."""

from fractions import Fraction
from typing import Any

from nbfeed.columns import Array
from nbfeed.stats.histograms import Histogram


def quantile(values: Array | Histogram, share: float) -> Any:
    """The quantile at `share`, from 0 to 1, of a sorted array or a histogram of finite `values`.

    Floats give a float of their dtype. Integers give an int or a `Fraction`, so that large ones
    and times lose no digits. It is an estimate only where a histogram is not exact.
    """
    if isinstance(values, Histogram):
        count, dtype = values.count, values.highs.dtype
    else:
        count, dtype = len(values), values.dtype
    rank, weight = divmod((count - 1) * Fraction(str(share)), 1)
    low, high = (_value_at(values, index) for index in (rank, min(rank + 1, count - 1)))
    result = low + (high - low) * weight
    if dtype.kind == "f":
        return dtype.type(float(result))
    return int(result) if result.denominator == 1 else result


def _value_at(values: Array | Histogram, rank: int) -> Fraction:
    """The value at this index in sorted order. Those of a bucket are taken to be evenly spaced."""
    # A float goes through its shortest text, so that halfway from 0.1 to 0.2 is 0.15.
    if not isinstance(values, Histogram):
        return Fraction(str(values[rank]))
    bucket = values.starts.searchsorted(rank, "right") - 1
    low, high = Fraction(str(values.lows[bucket])), Fraction(str(values.highs[bucket]))
    above = int(values.starts[bucket + 1]) - 1 - rank
    value = high - (high - low) * above / max(int(values.counts[bucket]) - 1, 1)
    return value if values.highs.dtype.kind == "f" else Fraction(round(value))
