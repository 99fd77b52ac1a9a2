"""Rows as a grid of pictures, with their boxes and classes."""

import os
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import islice

import numpy as np

from nbfeed.columns import Array, Column, Table
from nbfeed.findings import DataError
from nbfeed.findings.arguments import whole_number
from nbfeed.kinds.images.boxes import Boxes, BoxFault, boxes_of
from nbfeed.kinds.images.cells import companions_in, file_names, holds_images
from nbfeed.kinds.images.headers import BadImageError
from nbfeed.views.cells import cell_of, shown_label
from nbfeed.views.pictures import is_picture_shape, may_be_picture, require_picture

MAX_TILES = 24

_TILE_SIDE, _LARGE_SIDE = 192, 1024
_MAX_DRAWN_BOXES = 200
_MAX_PICTURE_COLUMNS = 8
_FAULTS = {BoxFault.INVERTED: "inverted", BoxFault.NO_AREA: "no area", BoxFault.OUTSIDE: "outside"}


@dataclass(frozen=True)
class Box:
    """`corners` are the left, top, right and bottom, as fractions of the image."""

    corners: list[float]
    name: str
    fault: str | None


@dataclass(frozen=True)
class Tile:
    """With no `url`, the `description` says why. Of its `box_count` boxes, bad ones lead."""

    row: int
    url: str | None
    description: str
    width: int
    height: int
    file: str | None
    label: str | None
    boxes: list[Box]
    box_count: int


@dataclass(frozen=True)
class Gallery:
    """The tiles from `start` on, of `count` in all. They show one of the columns in `keys`."""

    tiles: list[Tile]
    start: int
    count: int
    keys: list[str]


def picture_columns(table: Table) -> list[Column]:
    columns = filter(_holds_pictures, table.columns if table.rows and table.is_aligned else ())
    return list(islice(columns, _MAX_PICTURE_COLUMNS))


def tile_places(start: int, count: int, is_large: bool, most: int = MAX_TILES) -> Array:
    """The places of one page among `count` rows, or of the one row that is enlarged."""
    start = whole_number("start", start, 0) * (start < count)
    return np.arange(start, min(start + (1 if is_large else most), count))


def gallery_of(
    table: Table,
    keys: list[str],
    column: int,
    numbers: Sequence[int],
    places: Array,
    count: int,
    is_large: bool,
) -> Gallery:
    """`table` has the rows at these `places`, and `column` counts among the `keys`."""
    is_shown = bool(keys) and len(places) > 0
    tiles = _tiles(table, keys[min(column, len(keys) - 1)], numbers, is_large) if is_shown else []
    return Gallery(tiles, int(places[0]) if is_shown else 0, count, list(map(shown_label, keys)))


def _tiles(table: Table, key: str, numbers: Sequence[int], is_large: bool) -> list[Tile]:
    image = next(column for column in table.columns if column.key == key)
    rows, beside = slice(0, table.rows), companions_in(table, key)
    boxes, files = boxes_of(table, key, rows, beside), file_names(table, key, rows, beside)
    labels, tiles = _labels(table), []
    for at, number in enumerate(numbers):
        try:
            cell = image.data.batch(slice(at, at + 1))[0]
            picture = require_picture(cell, _LARGE_SIDE if is_large else _TILE_SIDE)
            shown: tuple[str | None, str, int, int] = astuple(picture)
        except (BadImageError, DataError) as error:
            problem = error if isinstance(error, BadImageError) else "cannot be read"
            shown = None, f"It {problem}.", 1, 1
        file = None if (name := files[at]) is None else shown_label(os.path.basename(name))
        drawn = [] if boxes is None else _drawn(boxes, at)
        tiles.append(Tile(number, *shown, file, labels[at], drawn[:_MAX_DRAWN_BOXES], len(drawn)))
    return tiles


def _holds_pictures(column: Column) -> bool:
    data = column.data
    if data.fault is not None and data.files is None:  # such as arrays that differ in size
        return may_be_picture(data.batch(slice(0, 1))[0])
    is_numeric = data.type.dtype != "null" and data.type.numpy.kind in "biuf"
    return is_picture_shape(data.type.shape) if is_numeric else holds_images(column)


def _labels(table: Table) -> list[str | None]:
    """Each row's target, by its class name if it has one."""
    single = (c for c in table.columns if c.data.fault is None and not c.type.shape)
    label = next((c for c in single if c.field.target or c.field.class_names), None)
    if label is None:
        return [None] * table.rows
    names = label.field.class_names or {}
    cells = label.data.batch(slice(0, table.rows))
    return [shown_label(names.get(cell) or cell_of(cell).text, 40) for cell in cells]


def _drawn(boxes: Boxes, row: int) -> list[Box]:
    drawn = []
    for at in range(*boxes.offsets[row : row + 2]):
        corners, name = boxes.corners[at], boxes.names[at] or boxes.labels[at]
        fault = "missing corner" if np.isnan(corners).any() else _FAULTS.get(boxes.faults[at])
        # A box far outside is drawn just beyond the edge, where it can still be seen.
        ends = np.nan_to_num(corners).clip(-0.03, 1.03).reshape(2, 2)
        placed = np.sort(ends, axis=0).ravel().round(4).tolist()
        drawn.append(Box(placed, "" if name is None else shown_label(str(name), 30), fault))
    return sorted(drawn, key=lambda box: box.fault is None)
