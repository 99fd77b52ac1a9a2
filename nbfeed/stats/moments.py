"""The range, mean and standard deviation of finite numbers, accumulated in parts."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbfeed.columns import Array

_BLOCK = 1 << 15  # elements whose float64 copy stays in the processor's cache


@dataclass(slots=True)
class Moments:
    """`low` and `high` keep the values' own type. `squares` sums the squared deviations."""

    count: int = 0
    low: Any = None
    high: Any = None
    mean: float = 0.0
    squares: float = 0.0

    @property
    def std(self) -> float | None:
        """As in pandas, with one degree of freedom less. None for fewer than two values."""
        return math.sqrt(self.squares / (self.count - 1)) if self.count > 1 else None

    def add(self, values: Array) -> None:
        """Add numbers, booleans or times. Times get only a range."""
        if not len(values):
            return
        low, high = values.min(), values.max()
        if values.dtype.kind in "fmM" and not (np.isfinite(low) and np.isfinite(high)):
            self.add(values[np.isfinite(values)])
        elif values.dtype.kind in "mM":
            self.merge(Moments(len(values), low, high))
        elif values.dtype.kind in "iu" and abs(int(low)) > 2**53 > int(high) - int(low):
            mean, squares = _mean_and_squares(values - low)  # float64 would round them
            self.merge(Moments(len(values), low, high, int(low) + mean, squares))
        else:
            self.merge(Moments(len(values), low, high, *_mean_and_squares(values)))

    def merge(self, later: "Moments") -> None:
        if not later.count:
            return
        if self.count:
            self.low, self.high = min(self.low, later.low), max(self.high, later.high)
            step, share = later.mean - self.mean, later.count / (self.count + later.count)
            self.squares += later.squares + step * step * self.count * share
            self.mean += step * share
        else:
            self.low, self.high = later.low, later.high
            self.mean, self.squares = later.mean, later.squares
        self.count += later.count


def _mean_and_squares(values: Array) -> tuple[float, float]:
    """Deviations are taken from a value near the mean, so that large numbers do not cancel."""
    total = squares = 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        centre = float(values[:: max(len(values) // 64, 1)].mean(dtype=np.float64))
        for start in range(0, len(values), _BLOCK):
            deviations = values[start : start + _BLOCK].astype(np.float64)
            deviations -= centre
            total += float(np.einsum("i->", deviations))
            squares += float(np.einsum("i,i", deviations, deviations))
    return centre + total / len(values), max(squares - total * total / len(values), 0.0)
