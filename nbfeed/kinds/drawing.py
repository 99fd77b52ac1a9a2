"""What a cell kind draws, and helpers to draw it."""

import base64
import io
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbfeed.columns import Array


@dataclass(frozen=True)
class Picture:
    """A cell as a data URL. `width` and `height` are those of the cell, not of this small copy."""

    url: str
    description: str
    width: int
    height: int


@dataclass(frozen=True)
class Box:
    """A box on a picture. `corners` are the left, top, right and bottom, as fractions."""

    corners: list[float]
    name: str
    fault: str | None


@dataclass
class LegendEntry:
    """One class of an overlay, with its `share` of the pixels. `colour` is in CSS's terms."""

    label: int
    name: str | None
    colour: str
    share: float


@dataclass(frozen=True)
class Overlay:
    """A picture to lay over another, with the largest of its classes. Or else the `problem`."""

    url: str | None
    legend: list[LegendEntry]
    class_count: int
    problem: str | None = None


def data_url(image: Any) -> str:
    """The Pillow `image` as a data URL."""
    is_photo = image.mode == "RGB" and image.width * image.height > 32 * 32
    format, buffer = "jpeg" if is_photo else "png", io.BytesIO()
    image.save(buffer, format, quality=85, subsampling=0)
    return f"data:image/{format};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def normalized(values: Array) -> Array:
    """The `values` scaled to lie from 0 to 1, with NaN where they are not finite."""
    halved = np.where(np.isfinite(values), values.astype(np.float64) / 2, np.nan)  # so no overflow
    if np.isnan(halved).all():
        return halved
    low, high = np.nanmin(halved), np.nanmax(halved)
    return np.asarray((halved - low) / (high - low) if high > low else np.clip(halved * 2, 0, 1))
