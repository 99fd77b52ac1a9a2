"""The boxes of some rows, with their classes and their faults."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from nbfeed.columns import Array, Chunk, Column, Rows
from nbfeed.kinds.images.columns import ImageColumn, is_pixels
from nbfeed.kinds.images.headers import header_of

# Corners that were rounded to hundredths of a pixel may add up to a little more than the image.
_ROUNDING = 1e-4


class BoxFault(IntEnum):
    NONE = 0
    INVERTED = 1
    NO_AREA = 2
    OUTSIDE = 3


@dataclass(frozen=True)
class Boxes:
    """Boxes without their padding. Row `i` has those from `offsets[i]` to `offsets[i + 1]`.

    `corners` has `xmin, ymin, xmax, ymax` as fractions of the image, and `stored` has them as the
    columns do. `labels` and `names` hold None where the data gives none.
    """

    offsets: Array
    corners: Array
    stored: Array
    labels: Array
    names: Array
    faults: Array

    @property
    def rows(self) -> Array:
        """The row of each box."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


def boxes_of(images: ImageColumn, rows: Rows) -> Boxes | None:
    """The boxes of these `rows`, if `images` has any. Of unequal lists, the shortest counts."""
    columns, related = images.columns, images.companions
    sides = [columns[key] for key in related.corners]
    if not sides or any(c.type.numpy.kind not in "iuf" or len(c.type.shape) > 1 for c in sides):
        return None
    chunks = [side.data.chunk(rows) for side in sides]
    counts = np.min([_lengths(chunk) for chunk in chunks], axis=0)
    box_rows = np.repeat(np.arange(len(counts)), counts)
    rank = np.arange(len(box_rows)) - np.repeat(np.cumsum(counts) - counts, counts)

    def paired(key: str | None) -> Array:
        """For each box, its element of that column."""
        elements = np.full(len(rank), None, object)
        if key is not None and key in columns and len(columns[key].type.shape) <= 1:
            chunk = columns[key].data.chunk(rows)
            has_element = rank < _lengths(chunk)[box_rows]
            indices = (chunk.bounds()[box_rows] + rank)[has_element]
            elements[has_element] = chunk.values.take(indices).tolist()
        return elements

    stored = np.stack([chunk.values[chunk.bounds()[box_rows] + rank] for chunk in chunks], axis=1)
    labels = paired(related.labels)
    is_real = ~_is_padding(stored, labels, sides[0].type.ragged)
    for key in related.corners:
        if f"{key}_mask" in columns:
            is_real = paired(f"{key}_mask").astype(bool)
    stored, labels, kept = stored[is_real], labels[is_real], box_rows[is_real]

    corners = stored.astype(np.float64)
    if "object/bbox/" not in related.corners[0] and _are_pixels(stored):
        corners /= np.tile(_sizes(columns.get(images.key), rows, len(counts)), 2)[kept]
    class_names = columns[related.labels].field.class_names if related.labels else None
    named = zip(paired(related.texts)[is_real], labels, strict=True)
    names = np.array([_class_name(text, label, class_names or {}) for text, label in named], object)
    offsets = np.searchsorted(kept, np.arange(len(counts) + 1))
    return Boxes(offsets, corners, stored, labels, names, _faults(corners, stored))


def _lengths(chunk: Chunk) -> Array:
    return np.asarray(np.diff(chunk.bounds()) * ~chunk.missing)


def _is_padding(stored: Array, labels: Array, is_ragged: bool) -> Array:
    """Which boxes are all zeros or all -1 and have no class, as `padded_batch` leaves them."""
    is_blank = (stored == stored[:, :1]).all(axis=1) & (stored[:, 0] <= 0)
    for box in np.flatnonzero(is_blank).tolist():
        is_blank[box] = not is_ragged if labels[box] is None else labels[box] in (0, -1, "", b"")
    return np.asarray(is_blank)


def _are_pixels(stored: Array) -> bool:
    """Whether corners are in pixels, going by their values, since the keys do not say."""
    return stored.dtype.kind != "f" or 2 * int((stored.max(axis=1) > 2).sum()) > len(stored)


def _sizes(image: Column | None, rows: Rows, count: int) -> Array:
    """Each row's width and height, or NaN."""
    sizes = np.full((count, 2), np.nan)
    if image is not None and is_pixels(image) and not image.type.ragged:
        first, second, third = image.type.shape
        sizes[:] = (second, first) if third in (1, 3, 4) else (third, second)
    elif image is not None and image.type.dtype == "bytes" and not image.type.shape:
        for index, cell in enumerate(image.data.batch(rows)):
            if header := header_of(cell or b""):
                sizes[index] = header.width, header.height
    return sizes


def _class_name(text: object, label: object, class_names: dict[int, str]) -> str | None:
    for value in (text, label):
        if isinstance(value, str | bytes):
            return value if isinstance(value, str) else value.decode(errors="replace")
    return class_names.get(label) if isinstance(label, int) else None


def _faults(corners: Array, stored: Array) -> Array:
    """Each box's `BoxFault`. A corner that is NaN is a missing value, and no fault of a box."""
    low, high = stored[:, :2], stored[:, 2:]
    is_outside = (corners < -_ROUNDING) | (corners > 1 + _ROUNDING)
    tests = [(low > high).any(axis=1), (low == high).any(axis=1), is_outside.any(axis=1)]
    return np.select(tests, [BoxFault.INVERTED, BoxFault.NO_AREA, BoxFault.OUTSIDE], BoxFault.NONE)
