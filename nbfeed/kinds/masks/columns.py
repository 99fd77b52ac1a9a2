"""Recognising the mask columns of a table, and the image that each belongs to."""

import re
from typing import Any

import numpy as np

from nbfeed.columns import Column, Table
from nbfeed.columns.libraries import is_pillow_image
from nbfeed.kinds.images.columns import holds_images
from nbfeed.kinds.images.drawing import channels_last, is_image_shape
from nbfeed.kinds.images.headers import header_of
from nbfeed.kinds.images.pixels import unwrapped
from nbfeed.kinds.masks.pixels import plane_shape
from nbfeed.schema.fields import Field

_MASK_KEY = re.compile(r"(.*/)?(seg_|segmentation_)?masks?(/encoded)?", re.IGNORECASE)


def is_declared(field: Field) -> bool:
    """Whether the source says that `field` holds masks."""
    return field.content == "mask"


def is_mask_key(key: str) -> bool:
    """Whether a column of this name holds masks, if it stands beside an image."""
    return _MASK_KEY.fullmatch(key) is not None


def is_named(field: Field) -> bool:
    """Whether `field` is declared or named as masks."""
    return is_declared(field) or is_mask_key(field.name)


def may_be_mask(cell: Any) -> bool:
    """Whether `cell` is an encoded or a Pillow image, or an array of numbers with one channel."""
    if isinstance(cell, np.ndarray):
        shape = plane_shape(cell.shape)
        return cell.dtype.kind in "biuf" and shape is not None and 1 not in shape
    return size_of(cell) is not None


def size_of(cell: Any) -> tuple[int, int] | None:
    """The width and height of an image or a mask of any kind, or None if `cell` is neither."""
    cell = unwrapped(cell)
    if isinstance(cell, bytes):
        return header[1:3] if (header := header_of(cell)) else None
    if isinstance(cell, np.ndarray) and cell.dtype.kind in "biuf" and is_image_shape(cell.shape):
        height, width = channels_last(cell).shape[:2]
        return width, height
    return cell.size if is_pillow_image(cell) else None


def masks_in(table: Table) -> list[tuple[Column, Column | None]]:
    """Each column that may hold masks, with that of its images.

    A loader's batches have no names, so any target counts that has one channel and an image's size.
    """
    columns = table.columns if table.rows and table.is_aligned else ()
    candidates = [c for c in columns if is_named(c.field) or (c.field.target and _is_plane(c))]
    others = [column for column in columns if column not in candidates] if candidates else []
    pairs = []
    for mask in candidates:
        image = next((column for column in others if _is_image_of(column, mask)), None)
        if is_declared(mask.field) or (image is not None and _holds_masks(mask)):
            pairs.append((mask, image))
    return pairs


def _first(column: Column) -> Any:
    """The first cell, if the column may hold arrays or Pillow images."""
    has_arrays = len(column.type.shape) in (2, 3) or column.type.dtype == "object"
    return column.data.batch(slice(0, 1))[0] if has_arrays and not column.data.files else None


def _is_encoded(column: Column) -> bool:
    return not column.type.shape and holds_images(column)


def _is_plane(column: Column) -> bool:
    return isinstance(cell := _first(column), np.ndarray) and may_be_mask(cell)


def _holds_masks(column: Column) -> bool:
    return _is_encoded(column) or may_be_mask(_first(column))


def _is_image_of(column: Column, mask: Column) -> bool:
    if _is_encoded(column):
        return is_named(mask.field)
    if (size := size_of(cell := _first(column))) is None:
        return False
    if is_named(mask.field) and getattr(cell, "ndim", 3) == 3:
        return True
    return size == size_of(partner := _first(mask)) and not _is_nearly_equal(cell, partner)


def _is_nearly_equal(image: Any, target: Any) -> bool:
    """Whether the target is the image itself, but for a little noise, as an autoencoder's is."""
    if not isinstance(image, np.ndarray) or image.shape != np.shape(target):
        return False
    with np.errstate(all="ignore"):
        first, second = image.astype(np.float64), np.asarray(target, np.float64)
        return bool(np.var(first - second) < 0.1 * np.var(second))
