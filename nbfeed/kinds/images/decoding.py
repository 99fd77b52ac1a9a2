"""Finding the images among a batch's cells, and decoding them into one array."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.columns.libraries import is_pillow_image
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import quote
from nbfeed.kinds.images.headers import MAX_PIXELS, header_of
from nbfeed.kinds.images.pixels import MODES, pixels_of, resize, unwrapped
from nbfeed.kinds.kind import BadCellError
from nbfeed.runtime.threads import run_on_all_cores
from nbfeed.schema.types import ColumnType

SAMPLED_ROWS = 16


def output_shape(size: Any, channels: Any) -> tuple[int, int, int]:
    """The shape of a decoded image. Raises for a mistake in the user's `size` or `channels`."""
    if not isinstance(size, tuple | list) or len(size) != 2:
        raise TypeError(f"size must be (height, width), but got {quote(size)}.")
    height, width = (whole_number("Each side of size", side, 1) for side in size)
    if height * width > MAX_PIXELS:
        raise ValueError(f"size can have at most {MAX_PIXELS:,} pixels, but got {size}.")
    if whole_number("channels", channels, None) not in MODES:
        raise ValueError(f"channels must be 1, 3 or 4, but got {channels}.")
    return height, width, int(channels)


def decode_cells(
    cells: list[Any], shape: tuple[int, int, int], *, crops: bool
) -> tuple[Array, dict[int, str]]:
    """The `cells` as images of one `shape`, and the problem of each bad cell by its index."""
    out, problems = np.empty((len(cells), *shape), np.uint8), {}
    # One Pillow image may be in several rows, and two threads cannot load it.
    are_loaded = not any(getattr(cell, "tile", None) for cell in cells)

    def work(index: int) -> None:
        try:
            resize(pixels_of(cells[index], shape[2]), out[index], crops)
        except BadCellError as error:
            problems[index] = str(error)

    run_on_all_cores(work, len(cells), are_loaded)
    return out, problems


def holds_lists(column_type: ColumnType) -> bool:
    return len(column_type.shape) == (1 if column_type.dtype == "bytes" else 4)


def is_list(cell: Any) -> bool:
    """Whether `cell` is a list of images, and not a single image."""
    if isinstance(cell, np.ndarray):
        return cell.ndim == (1 if cell.dtype == object else 4)
    return isinstance(cell, list | tuple) and all(map(_is_encoded, cell))


def _is_encoded(cell: Any) -> bool:
    return isinstance(cell, bytes | Mapping) or is_pillow_image(cell)


def _certainty(cell: Any) -> int:
    """How surely `cell` is an image: 3 if encoded or Pillow, 2 with channels, 1 without, or 0."""
    if is_list(cell):
        return max(map(_certainty, cell[:SAMPLED_ROWS]), default=0)
    if isinstance(cell, np.ndarray):
        is_shaped = cell.ndim == 2 or (cell.ndim == 3 and cell.shape[2] in MODES)
        return cell.ndim - 1 if is_shaped and cell.dtype == np.uint8 else 0
    cell = unwrapped(cell)
    if isinstance(cell, bytes):
        return 3 if header_of(cell) else 0
    return 3 if is_pillow_image(cell) else 0


def image_keys(columns: Mapping[str, Any], likely: Collection[str] = ()) -> tuple[str, ...]:
    """The keys that are most surely images, so that arrays beside encoded ones are left alone."""
    ranks = {}
    for key, column in columns.items():
        has_rows = isinstance(column, list) or (isinstance(column, np.ndarray) and column.ndim)
        cells = column[:SAMPLED_ROWS] if has_rows else []
        is_likely = key in likely and any(isinstance(cell, bytes) for cell in cells)
        ranks[key] = 3 if is_likely else max(map(_certainty, cells), default=0)
    best = max(ranks.values(), default=0)
    return tuple(key for key, rank in ranks.items() if rank == best > 0)
