"""Small pictures of images (encoded, arrays, or lists of encoded ones), and their boxes."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings.wording import counted
from nbfeed.kinds.drawing import Box, Picture, data_url, normalized
from nbfeed.kinds.images.boxes import Boxes, BoxFault
from nbfeed.kinds.images.headers import format_of, opened, read_header, require_complete
from nbfeed.kinds.images.pixels import converted, verify
from nbfeed.kinds.kind import BadCellError

_MIN_SIDE = 8
_MIN_SIDE_IN_A_LIST = 32
_FAULTS = {BoxFault.INVERTED: "inverted", BoxFault.NO_AREA: "no area", BoxFault.OUTSIDE: "outside"}


def looks_like_image(cell: Any) -> bool:
    if isinstance(cell, np.ndarray) and cell.dtype == object:
        return any(isinstance(item, bytes) and format_of(item) for item in cell.flat[:8])
    if isinstance(cell, np.ndarray):
        return is_image_shape(cell.shape) and cell.dtype.kind in "biuf"
    return isinstance(cell, bytes) and format_of(cell) is not None


def is_image_shape(shape: tuple[int | None, ...]) -> bool:
    """Whether it is the shape of an image, with its channels last, first or absent."""
    if len(shape) == 3:
        has_channels = shape[2] in (1, 3, 4) or shape[0] in (1, 3, 4)
        return has_channels and is_image_shape(shape[:2] if shape[2] in (1, 3, 4) else shape[1:])
    return len(shape) == 2 and all(length is None or length >= _MIN_SIDE for length in shape)


def channels_last(pixels: Array) -> Array:
    """A view of `pixels`, which have an image's shape, with any channels on the last axis."""
    return pixels if pixels.shape[2:] in ((), (1,), (3,), (4,)) else np.moveaxis(pixels, 0, 2)


def draw(cell: Any, side: int) -> Picture:
    """A picture of `cell` that fits a square of `side`. Raises `BadCellError`."""
    if isinstance(cell, bytes):
        header = read_header(cell)
        image, kind, size = _decoded(cell, side), header.format.upper(), header[1:3]
    elif not looks_like_image(cell):
        raise BadCellError("is missing" if cell is None else "is no image")
    elif cell.dtype == object:
        image = _side_by_side(cell.ravel(), side)
        return Picture(data_url(image), counted(cell.size, "image"), *image.size)
    else:
        cell = channels_last(cell)
        image, kind, size = _of_pixels(cell, side), cell.dtype.name, cell.shape[1::-1]
    description = f"{kind} {size[0]}\N{MULTIPLICATION SIGN}{size[1]}"
    return Picture(data_url(image), description, *size)


def _decoded(data: bytes, side: int) -> Any:
    """The image as a model gets it, so with no EXIF rotation."""
    require_complete(data, header := read_header(data))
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
        pixels = np.nan_to_num(normalized(pixels)) * 255
    image = Image.fromarray(np.ascontiguousarray(pixels.round(), np.uint8))
    image.thumbnail((side, side))
    return image


def _side_by_side(cells: Array, side: int) -> Any:
    """A sheet of the first images, as many as stay legible. A bad one leaves its place empty."""
    from PIL import Image

    across = min(math.isqrt(len(cells) - 1) + 1, side // _MIN_SIDE_IN_A_LIST)
    shown, tile = cells[: across**2], side // across
    sheet = Image.new("RGBA", (across * tile, -(-len(shown) // across) * tile))
    for n, cell in enumerate(shown):
        with suppress(BadCellError):
            if isinstance(cell, bytes):
                sheet.paste(_decoded(cell, tile - 1), (n % across * tile, n // across * tile))
    return sheet


def draw_boxes(boxes: Boxes, row: int) -> list[Box]:
    """The boxes of one `row`."""
    result = []
    for index in range(*boxes.offsets[row : row + 2]):
        corners, name = boxes.corners[index], boxes.names[index] or boxes.labels[index]
        fault = "missing corner" if np.isnan(corners).any() else _FAULTS.get(boxes.faults[index])
        # A box far outside is drawn just beyond the edge, where it can still be seen.
        ends = np.nan_to_num(corners).clip(-0.03, 1.03).reshape(2, 2)
        placed = np.sort(ends, axis=0).ravel().round(4).tolist()
        result.append(Box(placed, "" if name is None else str(name), fault))
    return result
