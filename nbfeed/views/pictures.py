"""Thumbnails of images, and sparklines of vectors."""

import base64
import io
from typing import Any

import numpy as np

from nbfeed.columns import Array

_SIDE = 64
_SMALLEST_SIDE = 8
_MOST_DECODED_PIXELS = 16_000_000
_SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")
_SPARK_POINTS = 48


def array_thumbnail(cell: Array, side: int = _SIDE) -> str | None:
    """A data URL, for a cell shaped like an image with its channels last, first or absent."""
    if cell.ndim == 3 and cell.shape[2] not in (1, 3, 4):
        cell = np.moveaxis(cell, 0, 2)
    is_image = cell.ndim == 2 or (cell.ndim == 3 and cell.shape[2] in (1, 3, 4))
    if not is_image or min(cell.shape[:2]) < _SMALLEST_SIDE or cell.dtype.kind not in "biuf":
        return None
    from PIL import Image

    step = max(max(cell.shape[:2]) // (2 * side), 1)
    pixels = cell[::step, ::step]
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if pixels.dtype != np.uint8 or pixels.ndim == 2:
        pixels = (np.nan_to_num(stretched(pixels)) * 255).round().astype(np.uint8)
    return _data_url(Image.fromarray(np.ascontiguousarray(pixels)), side)


def encoded_thumbnail(data: bytes, side: int = _SIDE) -> tuple[str, str] | None:
    """A data URL and a description, for PNG or JPEG bytes that decode."""
    if not data.startswith(_SIGNATURES):
        return None
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=["PNG", "JPEG"]) as image:
            description = f"{image.format} {image.width}\N{MULTIPLICATION SIGN}{image.height}"
            image.draft("RGB", (side, side))
            if image.width * image.height > _MOST_DECODED_PIXELS:
                return None
            url = array_thumbnail(np.asarray(image), side) if image.mode.startswith("I") else None
            return url or _data_url(
                image.convert("RGBA" if image.has_transparency_data else "RGB"), side
            ), description
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None


def sparkline(cell: Array) -> list[int | None] | None:
    """Heights from 0 to 100, with None where a value is not finite."""
    if cell.ndim != 1 or len(cell) < 5 or cell.dtype.kind not in "biuf":
        return None
    picked = np.linspace(0, len(cell) - 1, min(len(cell), _SPARK_POINTS)).astype(int)
    return [None if np.isnan(h) else round(h * 100) for h in stretched(cell[picked]).tolist()]


def stretched(values: Array) -> Array:
    """From 0 to 1, and NaN where not finite."""
    halved = np.where(np.isfinite(values), values.astype(np.float64) / 2, np.nan)  # cannot overflow
    if np.isnan(halved).all():
        return halved
    low, high = np.nanmin(halved), np.nanmax(halved)
    return np.asarray((halved - low) / (high - low) if high > low else np.clip(halved * 2, 0, 1))


def _data_url(image: Any, side: int) -> str:
    image.thumbnail((side, side))
    is_photo = image.mode == "RGB" and image.width * image.height > 32 * 32
    kind, buffer = "jpeg" if is_photo else "png", io.BytesIO()
    image.save(buffer, kind)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
