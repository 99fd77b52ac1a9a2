"""The boxes of some rows, with their classes and their faults."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from nbfeed.columns import Array, Chunk, Column, Rows, Table
from nbfeed.kinds.images.cells import is_pixels
from nbfeed.kinds.images.headers import header_of
from nbfeed.kinds.images.keys import Companions

# Corners that were rounded to hundredths of a pixel may add up to a little more than the image.
_ROUNDING = 1e-4


class BoxFault(IntEnum):
    NONE = 0
    INVERTED = 1
    NO_AREA = 2
    OUTSIDE = 3


@dataclass(frozen=True)
class Boxes:
    """Row `i` has the boxes from `offsets[i]` to `offsets[i + 1]`. Padding is left out.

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


def boxes_of(table: Table, image: str, rows: Rows, beside: Companions) -> Boxes | None:
    """None if no boxes belong to the image. Where lists differ in length, the shortest counts."""
    columns = {column.key: column for column in table.columns}
    sides = [columns[key] for key in beside.corners]
    if not sides or any(c.type.numpy.kind not in "iuf" or len(c.type.shape) > 1 for c in sides):
        return None
    chunks = [side.data.chunk(rows) for side in sides]
    counts = np.min([_lengths(chunk) for chunk in chunks], axis=0)
    of_row = np.repeat(np.arange(len(counts)), counts)
    rank = np.arange(len(of_row)) - np.repeat(np.cumsum(counts) - counts, counts)

    def paired(key: str | None) -> Array:
        """For each box, its element of that column."""
        elements = np.full(len(rank), None, object)
        if key is not None and key in columns and len(columns[key].type.shape) <= 1:
            chunk = columns[key].data.chunk(rows)
            has_one = rank < _lengths(chunk)[of_row]
            places = (chunk.bounds()[of_row] + rank)[has_one]
            elements[has_one] = chunk.values.take(places).tolist()
        return elements

    stored = np.stack([chunk.values[chunk.bounds()[of_row] + rank] for chunk in chunks], axis=1)
    labels = paired(beside.labels)
    is_real = ~_is_padding(stored, labels, sides[0].type.ragged)
    for key in beside.corners:
        if f"{key}_mask" in columns:
            is_real = paired(f"{key}_mask").astype(bool)
    stored, labels, kept = stored[is_real], labels[is_real], of_row[is_real]

    corners = stored.astype(np.float64)
    if "object/bbox/" not in beside.corners[0] and _are_pixels(stored):
        corners /= np.tile(_sizes(columns.get(image), rows, len(counts)), 2)[kept]
    known = columns[beside.labels].field.class_names if beside.labels else None
    named = zip(paired(beside.texts)[is_real], labels, strict=True)
    names = np.array([_name(text, label, known or {}) for text, label in named], object)
    offsets = np.searchsorted(kept, np.arange(len(counts) + 1))
    return Boxes(offsets, corners, stored, labels, names, _faults(corners, stored))


def _lengths(chunk: Chunk) -> Array:
    return np.asarray(np.diff(chunk.bounds()) * ~chunk.missing)


def _is_padding(stored: Array, labels: Array, is_ragged: bool) -> Array:
    """Which boxes are all zeros or all -1 and have no class, as `padded_batch` leaves them."""
    is_blank = (stored == stored[:, :1]).all(axis=1) & (stored[:, 0] <= 0)
    for at in np.flatnonzero(is_blank).tolist():
        is_blank[at] = not is_ragged if labels[at] is None else labels[at] in (0, -1, "", b"")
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
        for at, cell in enumerate(image.data.batch(rows)):
            if header := header_of(cell or b""):
                sizes[at] = header.width, header.height
    return sizes


def _name(text: object, label: object, known: dict[int, str]) -> str | None:
    for given in (text, label):
        if isinstance(given, str | bytes):
            return given if isinstance(given, str) else given.decode(errors="replace")
    return known.get(label) if isinstance(label, int) else None


def _faults(corners: Array, stored: Array) -> Array:
    """Each box's `BoxFault`. A corner that is NaN is a missing value, and no fault of a box."""
    low, high = stored[:, :2], stored[:, 2:]
    is_outside = (corners < -_ROUNDING) | (corners > 1 + _ROUNDING)
    tests = [(low > high).any(axis=1), (low == high).any(axis=1), is_outside.any(axis=1)]
    return np.select(tests, [BoxFault.INVERTED, BoxFault.NO_AREA, BoxFault.OUTSIDE], BoxFault.NONE)
