"""Pictures of images, be they encoded, arrays or lists of them, and sparklines of vectors."""

import base64
import io
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings.wording import counted
from nbfeed.kinds.images.headers import BadImageError, format_of, opened, read_header, require_whole
from nbfeed.kinds.images.pixels import converted, verify

THUMBNAIL_SIDE = 64

_SMALLEST_SIDE = 8
_SMALLEST_IN_A_LIST = 32
_SPARK_POINTS = 48


@dataclass(frozen=True)
class Picture:
    """`width` and `height` are those of the image, and not of its small copy in `url`."""

    url: str
    description: str
    width: int
    height: int


def picture_of(cell: Any, side: int = THUMBNAIL_SIDE) -> Picture | None:
    """None for a cell that is no image, or a bad one."""
    try:
        return require_picture(cell, side) if may_be_picture(cell) else None
    except BadImageError:
        return None


def may_be_picture(cell: Any) -> bool:
    if isinstance(cell, np.ndarray) and cell.dtype == object:
        return any(isinstance(one, bytes) and format_of(one) for one in cell.flat[:8])
    if isinstance(cell, np.ndarray):
        return is_picture_shape(cell.shape) and cell.dtype.kind in "biuf"
    return isinstance(cell, bytes) and format_of(cell) is not None


def is_picture_shape(shape: tuple[int | None, ...]) -> bool:
    """Whether it is the shape of an image, with its channels last, first or absent."""
    if len(shape) == 3:
        has_channels = shape[2] in (1, 3, 4) or shape[0] in (1, 3, 4)
        return has_channels and is_picture_shape(shape[:2] if shape[2] in (1, 3, 4) else shape[1:])
    return len(shape) == 2 and all(length is None or length >= _SMALLEST_SIDE for length in shape)


def require_picture(cell: Any, side: int) -> Picture:
    """Raises `BadImageError`, with the reason."""
    if isinstance(cell, bytes):
        header = read_header(cell)
        image, kind, size = _decoded(cell, side), header.format.upper(), header[1:3]
    elif not may_be_picture(cell):
        raise BadImageError("is missing" if cell is None else "is no image")
    elif cell.dtype == object:
        image = _side_by_side(cell.ravel(), side)
        return Picture(_data_url(image), counted(cell.size, "image"), *image.size)
    else:
        cell = np.moveaxis(cell, 0, 2) if cell.shape[2:] not in ((), (1,), (3,), (4,)) else cell
        image, kind, size = _of_pixels(cell, side), cell.dtype.name, cell.shape[1::-1]
    description = f"{kind} {size[0]}\N{MULTIPLICATION SIGN}{size[1]}"
    return Picture(_data_url(image), description, *size)


def _decoded(data: bytes, side: int) -> Any:
    """The image as a model gets it, so with no EXIF rotation."""
    require_whole(data, header := read_header(data))
    verify(data, header)
    image = opened(data, header.format)
    image.draft("RGB", (side, side))
    if image.mode.startswith(("I", "F")):
        return _of_pixels(np.asarray(image), side)
    image = converted(image, 4 if image.has_transparency_data else 3)
    image.thumbnail((side, side))
    return image


def _of_pixels(cell: Array, side: int) -> Any:
    from PIL import Image

    step = max(max(cell.shape[:2]) // (2 * side), 1)
    pixels = cell[::step, ::step]
    if pixels.shape[2:] == (1,):
        pixels = pixels[:, :, 0]
    # Colours in a usual range are left as they are, so that a change of brightness shows.
    if pixels.ndim == 3 and 0 <= pixels.min() <= pixels.max() <= 255:
        is_fraction = pixels.dtype.kind in "bf" and pixels.max() <= 1
        pixels = pixels * (255.0 if is_fraction else 1.0)
    else:
        pixels = np.nan_to_num(stretched(pixels)) * 255
    image = Image.fromarray(np.ascontiguousarray(pixels.round(), np.uint8))
    image.thumbnail((side, side))
    return image


def _side_by_side(cells: Array, side: int) -> Any:
    """A sheet of the first images, as many as stay legible. A bad one leaves its place empty."""
    from PIL import Image

    across = min(math.isqrt(len(cells) - 1) + 1, side // _SMALLEST_IN_A_LIST)
    shown, each = cells[: across**2], side // across
    sheet = Image.new("RGBA", (across * each, -(-len(shown) // across) * each))
    for at, cell in enumerate(shown):
        with suppress(BadImageError):
            if isinstance(cell, bytes):
                sheet.paste(_decoded(cell, each - 1), (at % across * each, at // across * each))
    return sheet


def sparkline(cell: Array) -> list[int | None] | None:
    """Heights from 0 to 100, with None where a value is not finite."""
    if cell.ndim != 1 or len(cell) < 5 or cell.dtype.kind not in "biuf":
        return None
    picked = np.linspace(0, len(cell) - 1, min(len(cell), _SPARK_POINTS)).astype(int)
    return [None if np.isnan(h) else round(h * 100) for h in stretched(cell[picked]).tolist()]


def stretched(values: Array) -> Array:
    """The values scaled to lie from 0 to 1, with NaN where they are not finite."""
    halved = np.where(np.isfinite(values), values.astype(np.float64) / 2, np.nan)  # so no overflow
    if np.isnan(halved).all():
        return halved
    low, high = np.nanmin(halved), np.nanmax(halved)
    return np.asarray((halved - low) / (high - low) if high > low else np.clip(halved * 2, 0, 1))


def _data_url(image: Any) -> str:
    is_photo = image.mode == "RGB" and image.width * image.height > 32 * 32
    kind, buffer = "jpeg" if is_photo else "png", io.BytesIO()
    image.save(buffer, kind, quality=85, subsampling=0)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
