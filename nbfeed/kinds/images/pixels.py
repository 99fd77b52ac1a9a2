"""Decoding and resizing, with the results of `tf.io.decode_image` and `tf.image.resize`.

Pillow can do it all. The `images` extra adds simplejpeg to decode and OpenCV to resize. An image
that simplejpeg refuses goes to Pillow, so the extra changes no verdict.
"""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings.wording import printable
from nbfeed.kinds.images.headers import (
    Header,
    damaged,
    opened,
    read_header,
    require_complete,
)
from nbfeed.kinds.kind import BadCellError

MODES = {1: "L", 3: "RGB", 4: "RGBA"}


@cache
def accelerator(module: str) -> Any:
    """The module, or None if it is not installed."""
    try:
        return import_module(module)
    except (ImportError, ValueError):  # the latter if it was built for another NumPy
        return None


def verify(data: bytes, header: Header) -> None:
    """Raises unless all of it decodes. A JPEG is decoded at an eighth of its size."""
    if _by_simplejpeg(data, header, "GRAY", min_height=1, min_width=1) is None:
        with by_pillow(data, header) as image:
            image.draft("L", (1, 1))
            image.load()


def unwrapped(cell: Any) -> Any:
    """The bytes of an image that Hugging Face stores as a dict, or else the `cell` itself."""
    return cell.get("bytes") if isinstance(cell, Mapping) else cell


def pixels_of(cell: Any, channels: int) -> Any:
    """An array or a Pillow image with so many channels, from a cell of any kind."""
    from PIL import Image

    cell = unwrapped(cell)
    if isinstance(cell, bytes):
        return decode(cell, channels)
    if isinstance(cell, Image.Image):
        try:
            return converted(cell, channels)
        except (OSError, ValueError, SyntaxError) as error:  # its file is read only now
            raise BadCellError(f"cannot be loaded ({printable(str(error))})") from None
    if cell is None or isinstance(cell, str):
        raise BadCellError(
            "is missing" if cell is None else "is text (for paths, use nbfeed.files)"
        )
    array = np.asarray(cell)
    if array.ndim not in (2, 3) or np.atleast_3d(array).shape[2] not in MODES or not array.size:
        raise BadCellError(f"has the shape {array.shape}, and not (height, width, channels)")
    if array.dtype != np.uint8 and not (
        array.dtype.kind in "iu" and 0 <= array.min() <= array.max() <= 255
    ):
        raise BadCellError(f"holds {array.dtype}, and not whole numbers from 0 to 255")
    array = np.ascontiguousarray(np.atleast_3d(array), np.uint8)
    return array if array.shape[2] == channels else converted(_as_image(array), channels)


def decode(data: bytes, channels: int) -> Any:
    """The first frame, as an array or a Pillow image. Raises `BadCellError`."""
    require_complete(data, header := read_header(data))
    space = "GRAY" if channels == 1 else MODES[channels]
    if (pixels := _by_simplejpeg(data, header, space)) is not None:
        return pixels
    with by_pillow(data, header) as image:
        if channels == 1:
            image.draft("L", image.size)  # this takes a JPEG's own luma channel
        return converted(image, channels)


def exact_pixels(data: bytes, header: Header) -> Array:
    """A PNG's pixels, with no conversion. Raises `BadCellError`."""
    if header.format != "png":
        raise BadCellError(f"is a {header.format.upper()} image, not a PNG")
    require_complete(data, header)
    with by_pillow(data, header) as image:
        return np.array(image, np.uint16 if image.mode.startswith("I") else None)


def compressed(pixels: Array, format: str) -> bytes:
    """A PNG or a JPEG, at the quality that is TensorFlow's default."""
    buffer = io.BytesIO()
    _as_image(np.atleast_3d(pixels)).save(buffer, format, quality=95)
    return buffer.getvalue()


def converted(image: Any, channels: int) -> Any:
    """A Pillow image with so many channels of 8 bits. Alpha is dropped, and not blended."""
    from PIL import Image

    image.load()
    if not image.width * image.height:
        raise BadCellError("has no pixels")
    if image.mode == "F":
        raise BadCellError("holds floats, which have no one meaning as 8 bits")
    if image.mode.startswith("I"):  # Pillow would clip 16-bit values at 255
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "P":
        image = image.convert("RGBA")
    return image if image.mode == MODES[channels] else image.convert(MODES[channels])


def resize(image: Any, out: Array, crops: bool) -> None:
    """Fill `out`, by bilinear sampling. With `crops`, from the largest middle part of its shape."""
    from PIL import Image

    height, width, channels = out.shape
    is_array, cv2 = isinstance(image, np.ndarray), accelerator("cv2")
    has_size = (image.shape[:2] if is_array else image.size[::-1]) == (height, width)
    if has_size or crops or cv2 or is_array:
        image = np.atleast_3d(np.asarray(image))
        image = middle(image, height, width) if crops else image
        if has_size or cv2:
            out[...] = np.atleast_3d(image if has_size else cv2.resize(image, (width, height)))
            return
        image = _as_image(image)
    # Pillow's own `resize` smooths first, and would weigh the colours by their alpha.
    scale = image.width / width, 0, 0, 0, image.height / height, 0
    parts = [
        part.transform((width, height), Image.Transform.AFFINE, scale, Image.Resampling.BILINEAR)
        for part in (image.split() if channels == 4 else [image])
    ]
    out[...] = np.dstack(parts)


def _as_image(pixels: Array) -> Any:
    from PIL import Image

    return Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)


def middle(pixels: Array, height: int, width: int) -> Array:
    """The largest middle part of `pixels` that has the proportions of `height` and `width`."""
    rows, columns = pixels.shape[:2]
    new_height = max(min(rows, columns * height // width), 1)
    new_width = max(min(columns, rows * width // height), 1)
    top, left = (rows - new_height) // 2, (columns - new_width) // 2
    return pixels[top : top + new_height, left : left + new_width]


def _by_simplejpeg(data: bytes, header: Header, space: str, **options: int) -> Array | None:
    if header.format == "jpeg" and header.channels < 4 and (fast := accelerator("simplejpeg")):
        with suppress(ValueError):
            return np.asarray(fast.decode_jpeg(data, space, **options))
    return None


@contextmanager
def by_pillow(data: bytes, header: Header) -> Iterator[Any]:
    """The Pillow image. Any error in reading its pixels becomes a `BadCellError`."""
    if header.is_baseline and data.endswith(b"\xff\xd9"):
        # At an end marker that comes too early, the decoder would fill the rest with grey.
        data = data[:-2] + bytes(16)
    try:
        if header.format == "png":
            opened(data, "png").verify()  # TensorFlow refuses a bad checksum too
        yield opened(data, header.format)
    except (BadCellError, MemoryError):
        raise
    except Exception:  # Pillow's decoders raise many kinds
        raise damaged(header.format) from None
