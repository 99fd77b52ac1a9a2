"""Images whose pixels were divided by 255 twice."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nbfeed.accumulators.check import Context
from nbfeed.accumulators.columns import ColumnCheck
from nbfeed.accumulators.rows import growing_runs
from nbfeed.columns import Column, Rows
from nbfeed.findings import Finding, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.wording import quote

PIXEL_RANGE = define(
    "pixel-range",
    "warning",
    "Pixels were divided by 255 twice, a model rescales pixels that are already scaled, or a "
    "model that expects scaled pixels gets values up to 255.",
    is_grave=True,
    example=(
        "pixels = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3)).astype('float32')\n"
        "check(pixels / 255 / 255)",
        "check(pixels / 255)",
    ),
)

_MIN_SIDE = 8
_MIN_FILL = 0.97  # of a range, for values that resizing has moved off the 256 levels
# Where 0 to 255 ends up if it is divided by 255 once too often, in the usual ways of scaling.
_TWICE_SCALED = (
    (0, 1 / 255),
    (-1 / 255, 1 / 255),
    (-1, -1 + 2 / 255),
    (-0.485 / 0.229, (1 / 255 - 0.406) / 0.225),  # standardised as for ImageNet
)


def may_be_pixels(shape: tuple[int | None, ...]) -> bool:
    """Whether cells of this shape may be images: with channels, square, or a flattened square."""
    sides = [length for length in shape if length is None or length >= _MIN_SIDE]
    if len(shape) == 1 and shape[0]:
        areas = (shape[0], shape[0] / 3)
        return any(area >= 28**2 and math.sqrt(area) % 1 == 0 for area in areas)
    if len(shape) == 2:
        return len(sides) == 2 and shape[0] == shape[1]
    return len(shape) == 3 and len(sides) == 2 and bool({shape[0], shape[2]} & {1, 3, 4})


@dataclass
class _PixelRange:
    """The range of a column's values, until it is too wide for pixels that were scaled twice."""

    low: float = np.inf
    high: float = -np.inf
    is_on_levels: bool = True
    is_ruled_out: bool = False

    def update(self, column: Column, rows: Rows) -> None:
        if not (column.type.is_float and may_be_pixels(column.type.shape)):
            return
        for run in growing_runs(column.data):
            if self.is_ruled_out:
                return
            values = column.data.chunk(run).real_values()
            if len(values := values[np.isfinite(values)].astype(np.float64)):
                levels = values * 255**2
                is_on_levels = bool(np.allclose(levels, levels.round(), rtol=1e-3, atol=1e-3))
                self.merge(_PixelRange(values.min(), values.max(), is_on_levels))

    def merge(self, later: "_PixelRange", first_row: int = 0) -> None:
        self.low, self.high = min(self.low, later.low), max(self.high, later.high)
        self.is_on_levels &= later.is_on_levels
        self.is_ruled_out |= later.is_ruled_out or self._fill() is None

    @property
    def is_scaled_twice(self) -> bool:
        if self.is_ruled_out or self.low >= self.high:
            return False
        is_exact = self.is_on_levels and self.low >= 0
        return is_exact or (self._fill() or 0) >= _MIN_FILL

    def _fill(self) -> float | None:
        """The share of the first range in `_TWICE_SCALED` that the values lie in and fill."""
        for low, high in _TWICE_SCALED:
            slack = (high - low) / 500
            if low - slack <= self.low and self.high <= high + slack:
                return (self.high - self.low) / (high - low)
        return None


class PixelRanges(ColumnCheck[_PixelRange]):
    accumulator = _PixelRange

    def findings(self, context: Context) -> Iterator[Finding]:
        for key, pixels in self.typed_items(context.schema):
            if pixels.is_scaled_twice:
                yield finding(
                    PIXEL_RANGE,
                    f"{quote(key)} lies from {pixels.low:.4g} to {pixels.high:.4g}, as pixels do "
                    "that were divided by 255 twice",
                    "scale them once; ToTensor and convert_image_dtype divide by 255 themselves",
                    keys=[key],
                    count=context.rows,
                )
