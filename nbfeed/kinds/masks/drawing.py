"""Masks in colour, by themselves or to lay over their images."""

import colorsys
from collections.abc import Mapping
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.kinds.drawing import LegendEntry, Overlay, Picture, data_url
from nbfeed.kinds.masks.pixels import IGNORE, FractionError, pixel_counts, resized

_MAX_LEGEND_ENTRIES = 24
_COLOURS = (
    *("#ff5c39", "#2f9bff", "#ffd21f", "#2ecc71", "#c15cff", "#19dede", "#ff8fc8", "#a6e22e"),
    *("#ff9d1c", "#4b4bff", "#b3123d", "#0b7d6b", "#9c6b30", "#b9c6ff", "#6a1b9a", "#fff3b0"),
)
_BLACK, _WHITE = "#000000", "#ffffff"


def colour_of(label: int) -> str:
    """A class's colour, which is the same in every mask."""
    if label == 0:
        return _BLACK
    if label == IGNORE or label < 0:
        return _WHITE
    if label <= len(_COLOURS):
        return _COLOURS[label - 1]
    parts = colorsys.hsv_to_rgb(label * 0.381966 % 1, 0.55 + label % 3 * 0.2, 1 - label % 2 * 0.25)
    return "#" + bytes(round(255 * part) for part in parts).hex()


def draw(values: Array, side: int) -> Picture:
    """A picture of the mask `values` that fits a square of `side`. Raises `BadCellError`."""
    height, width = values.shape
    description = f"mask {width}\N{MULTIPLICATION SIGN}{height}"
    return Picture(data_url(_coloured(values, side)), description, width, height)


def overlay(values: Array, side: int, class_names: Mapping[int, str]) -> Overlay:
    """The mask `values` to lay over an image, with its largest classes. Raises `BadCellError`."""
    url, counts = draw(values, side).url, pixel_counts(values)
    largest = sorted(counts, key=lambda label: -counts[label])[:_MAX_LEGEND_ENTRIES]
    legend = [
        LegendEntry(label, class_names.get(label), colour_of(label), counts[label] / values.size)
        for label in largest
    ]
    return Overlay(url, legend, len(counts))


def _coloured(values: Array, side: int) -> Any:
    from PIL import Image

    if values.dtype.kind == "f" and not (np.isfinite(values).all() and (values % 1 == 0).all()):
        raise FractionError
    scale = min(side / max(values.shape), 1)
    small = resized(values, tuple(max(round(length * scale), 1) for length in values.shape))
    labels, indices = np.unique(small, return_inverse=True)
    colours = [bytes.fromhex(colour_of(int(label))[1:] + "ff") for label in labels]
    palette = np.frombuffer(b"".join(colours), np.uint8).reshape(-1, 4)
    return Image.fromarray(palette[indices.reshape(small.shape)])
