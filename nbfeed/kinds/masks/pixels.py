"""Reading a mask's class numbers, and resizing it without blending them."""

import io
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.columns.libraries import is_pillow_image
from nbfeed.findings.wording import printable
from nbfeed.kinds.images.headers import read_header, require_complete
from nbfeed.kinds.images.pixels import by_pillow, compressed, middle, unwrapped
from nbfeed.kinds.kind import BadCellError
from nbfeed.runtime.threads import run_on_all_cores

IGNORE = 255  # by convention, the pixels that a loss leaves out

_GREY_PNG = (b"\x08\0", b"\x10\0")  # the bit depth and colour type in a PNG's header
_UNLISTED_COLOUR = "nbfeed unlisted colour"  # the key of a PNG's text

Colour = tuple[int, ...]


class ColourError(BadCellError):
    """A mask has a colour that stands for no class."""

    def __init__(self, colour: object) -> None:
        super().__init__(f"is in colour, and classes lacks its {colour}")


class FractionError(BadCellError):
    """A mask has values that are not whole numbers."""

    def __init__(self) -> None:
        super().__init__("holds fractions, and not class numbers")


def plane_shape(shape: tuple[int | None, ...]) -> tuple[int | None, ...] | None:
    """The height and width of an array with one channel, which may be first, last or absent."""
    if len(shape) == 3 and 1 in (shape[0], shape[2]):
        return shape[:2] if shape[2] == 1 else shape[1:]
    return shape if len(shape) == 2 else None


def class_numbers(cell: Any) -> Array:
    """The values of a mask, of shape `(height, width)`. Raises `BadCellError`.

    A palette image gives its indices, and not their colours.
    """
    cell = unwrapped(cell)
    if isinstance(cell, bytes):
        require_complete(cell, header := read_header(cell))
        with by_pillow(cell, header) as image:
            return _of_image(image)
    if is_pillow_image(cell):
        try:
            return _of_image(cell)
        except (OSError, ValueError, SyntaxError) as error:  # its file is read only now
            raise BadCellError(f"cannot be loaded ({printable(str(error))})") from None
    if cell is None:
        raise BadCellError("is missing")
    array = np.asarray(cell)
    if array.dtype.kind not in "biuf" or not array.size or not (shape := plane_shape(array.shape)):
        raise BadCellError(f"is {array.dtype} {array.shape}, and not numbers of (height, width)")
    return array.reshape(shape)  # type: ignore[arg-type]  # an array's shape has no None


def _of_image(image: Any) -> Array:
    if _UNLISTED_COLOUR in image.info:
        raise ColourError(printable(image.info[_UNLISTED_COLOUR]))
    values = np.asarray(image)
    if values.ndim == 2:
        return values.astype(np.uint8) if values.dtype == bool else values
    colours = values[:, :, : 3 if values.shape[2] > 2 else 1]
    if (differs := colours != colours[:, :, :1]).any():
        raise ColourError(tuple(colours.reshape(-1, 3)[differs.argmax() // 3].tolist()))
    if "A" in image.mode and not np.ptp(colours) and np.ptp(values[:, :, -1]):
        raise BadCellError("has its shapes in the alpha channel, and so has no class numbers")
    return values[:, :, 0]


def pixel_counts(values: Array) -> dict[int, int]:
    """The number of pixels of each class. It counts runs, of which a mask has few."""
    flat = values.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    labels, indices = np.unique(flat[starts], return_inverse=True)
    counts = np.bincount(indices, np.diff(starts, append=len(flat)))
    return {int(label): int(n) for label, n in zip(labels, counts, strict=True) if label % 1 == 0}


def as_grey_png(data: bytes) -> bytes:
    """The mask as a PNG from which any decoder gets its class numbers. A bad one is unchanged."""
    if data.startswith(b"\x89PNG") and data[24:26] in _GREY_PNG and b"tRNS" not in data:
        return data
    try:
        values = class_numbers(data)
    except BadCellError:
        return data
    stored = values.astype(np.uint8 if values.max() < 256 else np.uint16)
    return compressed(stored, "png") if (stored == values).all() else data


def from_colours(labels: Mapping[Colour, int], data: bytes) -> bytes:
    """A mask in colour as a grey PNG of the `labels` of its colours. A damaged one is unchanged.

    One with an unlisted colour is marked instead, so that its reader reports it with its file.
    """
    from PIL import PngImagePlugin

    try:
        require_complete(data, header := read_header(data))
        with by_pillow(data, header) as image:
            coloured = image.convert("RGB")
    except BadCellError:
        return data
    # A mask has few runs of one colour, so only their first pixels are looked up.
    pixels = np.asarray(coloured.convert("RGBX")).reshape(-1, 4)
    packed = pixels.view(np.uint32).ravel()
    starts = np.flatnonzero(np.append(True, packed[1:] != packed[:-1]))
    _, firsts, indices = np.unique(packed[starts], return_index=True, return_inverse=True)
    colours = list(map(tuple, pixels[starts[firsts], :3].tolist()))
    if unlisted := [colour for colour in colours if colour not in labels]:
        text, buffer = PngImagePlugin.PngInfo(), io.BytesIO()
        text.add_text(_UNLISTED_COLOUR, str(unlisted[0]))
        coloured.save(buffer, "png", pnginfo=text)
        return buffer.getvalue()
    numbers = np.array([labels[colour] for colour in colours], np.min_scalar_type(len(labels)))
    values = np.repeat(numbers[indices], np.diff(starts, append=len(packed)))
    return compressed(values.reshape(coloured.height, coloured.width), "png")


def resized(values: Array, size: tuple[int, ...]) -> Array:
    """The `values` at `size`, by nearest neighbour as in `tf.image.resize`."""
    rows, columns = map(_nearest, values.shape, size)
    return values.take(rows, axis=0).take(columns, axis=1)


@lru_cache(256)
def _nearest(length: int, new_length: int) -> Array:
    centres = np.arange(new_length, dtype=np.float32) + np.float32(0.5)
    places = centres * (np.float32(length) / np.float32(new_length))
    return np.asarray(np.minimum(places.astype(np.intp), length - 1))


def decoded_dtype(cells: Any) -> str:
    """The dtype of decoded masks: int64 as for other labels, unless the `cells` are floats."""
    floats = (c.dtype.name for c in cells if isinstance(c, np.ndarray) and c.dtype.kind == "f")
    return next(floats, "int64")


def decode_masks(
    cells: list[Any], size: tuple[int, int], dtype: str, *, crops: bool
) -> tuple[Array, dict[int, str]]:
    """The `cells` as masks of one `size`, and the problem of each bad cell by its index."""
    out, problems = np.empty((len(cells), *size), dtype), {}

    def work(index: int) -> None:
        try:
            values = class_numbers(cells[index])
            if values.dtype.kind == "f" and out.dtype.kind != "f" and (values % 1).any():
                raise FractionError
            out[index] = resized(middle(values, *size) if crops else values, size)
        except BadCellError as error:
            problems[index] = str(error)

    run_on_all_cores(work, len(cells), all(isinstance(cell, bytes) for cell in cells))
    return out, problems
