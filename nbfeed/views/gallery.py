"""Rows as a grid of pictures, with their boxes, masks and classes."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace

from nbfeed.columns import Array, Column, Table
from nbfeed.findings import DataError
from nbfeed.kinds import KINDS, is_of_a_kind
from nbfeed.kinds.drawing import Box, Overlay
from nbfeed.kinds.kind import BadCellError, CellKind
from nbfeed.views.cells import cell_of, shown_label

MAX_TILES = 24

_TILE_SIDE, _LARGE_SIDE = 192, 1024
_MAX_SHOWN_BOXES = 200
_MAX_PICTURE_COLUMNS = 200
_IMAGE_NAME = re.compile(r"image|img|photo|picture|pixel|rgb", re.IGNORECASE)
_LABEL_NAME = re.compile(r"mask|label|segment|annotation|depth", re.IGNORECASE)


@dataclass(frozen=True)
class Tile:
    """One row's picture. With no `url`, `description` says why. Bad `boxes` come first.

    `is_broken` tells an image that cannot be drawn from a value that was never meant as one.
    """

    row: int
    url: str | None
    description: str
    width: int
    height: int
    file: str | None
    label: str | None
    boxes: list[Box]
    box_count: int
    overlay: Overlay | None
    is_broken: bool


@dataclass(frozen=True)
class Gallery:
    """The tiles from `start` on, of `count` in all. They show one of the columns in `keys`."""

    tiles: list[Tile]
    start: int
    count: int
    keys: list[str]


def picture_columns(table: Table) -> dict[str, CellKind]:
    """The keys of the columns that can be drawn, with the main one first, and their kinds."""
    columns = table.columns if table.rows and table.is_aligned else ()
    kinds = ((c, next((kind for kind in KINDS if kind.can_draw(c)), None)) for c in columns)
    ranked = sorted(((c, kind) for c, kind in kinds if kind), key=lambda pair: _rank(pair[0]))
    return {column.key: kind for column, kind in ranked[:_MAX_PICTURE_COLUMNS]}


def _rank(column: Column) -> tuple[bool, ...]:
    """A sort key that puts photos before masks, and before matrices that only could be images."""
    is_label = column.field.target or bool(_LABEL_NAME.search(column.key))
    return is_label, not _IMAGE_NAME.search(column.key), len(column.type.shape) == 2


def gallery_of(
    table: Table,
    kinds: Mapping[str, CellKind],
    column: int,
    numbers: Sequence[int],
    places: Array,
    count: int,
    is_large: bool,
) -> Gallery:
    """The page of `table`, whose rows are at `places`. `column` is an index into `kinds`."""
    keys = list(map(shown_label, kinds))
    if not (kinds and len(places)):
        return Gallery([], 0, count, keys)
    key, kind = list(kinds.items())[min(column, len(kinds) - 1)]
    tiles = _tiles(table, key, kind, numbers, _LARGE_SIDE if is_large else _TILE_SIDE)
    return Gallery(tiles, int(places[0]), count, keys)


def _tiles(table: Table, key: str, kind: CellKind, numbers: Sequence[int], side: int) -> list[Tile]:
    column = next(column for column in table.columns if column.key == key)
    all_boxes, files = kind.boxes(table, key), kind.file_names(table, key, slice(0, table.rows))
    labels, overlays, tiles = _labels(table), _overlays(table, key, side), []
    for row, number in enumerate(numbers):
        try:
            picture = kind.draw(column.data.batch(slice(row, row + 1))[0], side)
            shown: tuple[str | None, str, int, int] = astuple(picture)
        except (BadCellError, DataError) as error:
            problem = error if isinstance(error, BadCellError) else "cannot be read"
            shown = None, f"It {problem}.", 1, 1
        file = None if (name := files[row]) is None else shown_label(os.path.basename(name))
        boxes = sorted(all_boxes[row], key=lambda box: box.fault is None)[:_MAX_SHOWN_BOXES]
        boxes = [replace(box, name=box.name and shown_label(box.name, 30)) for box in boxes]
        box_count, is_broken = len(all_boxes[row]), not shown[0] and _is_image(column, kind, row)
        tiles.append(
            Tile(number, *shown, file, labels[row], boxes, box_count, overlays[row], is_broken)
        )
    return tiles


def _is_image(column: Column, kind: CellKind, row: int) -> bool:
    """Whether a cell is meant as an image, going by its column or by its own first bytes."""
    if column.data.files is not None or _IMAGE_NAME.search(column.key):
        return True
    return kind.recognises(replace(column, data=column.data.pick(slice(row, row + 1))))


def _overlays(table: Table, key: str, side: int) -> list[Overlay | None]:
    """Each row's overlay, such as a mask, from the first kind that has any."""
    of_kinds = (kind.overlays(table, key, side) for kind in KINDS)
    if (overlays := next(filter(any, of_kinds), None)) is None:
        return [None] * table.rows
    for entry in (entry for overlay in overlays if overlay for entry in overlay.legend):
        entry.name = entry.name and shown_label(entry.name, 30)
    return overlays


def _labels(table: Table) -> list[str | None]:
    """Each row's target, by its class name if it has one."""
    single = (c for c in table.columns if c.data.fault is None and not c.type.shape)
    labels = (c for c in single if c.field.target or c.field.class_names)
    label = next((c for c in labels if not is_of_a_kind(c)), None)
    if label is None:
        return [None] * table.rows
    names = label.field.class_names or {}
    cells = label.data.batch(slice(0, table.rows))
    return [
        shown_label(names.get(cell) or cell_of(cell, is_rounded=True).text, 40) for cell in cells
    ]
