"""Finding the images in a table, and the names of their files."""

from pathlib import Path
from typing import Any

import numpy as np

from nbfeed.columns import Array, Chunk, Column, ColumnData, Rows, Table
from nbfeed.columns.chunk import string_parts
from nbfeed.columns.data import portions, positions, row_count
from nbfeed.findings.text import Text
from nbfeed.findings.wording import at_row, quote_path
from nbfeed.kinds.images.headers import FIRST_BYTES, format_named, header_of
from nbfeed.kinds.images.keys import Companions, companions
from nbfeed.storage.paths import shown_path

_MAY_START = np.isin(np.arange(256), list(FIRST_BYTES))
_MIN_BYTES = 10
_SAMPLED_ROWS = 16


def image_keys(table: Table) -> list[str]:
    """The columns of encoded images or lists of them, going by a few rows. No file is read."""
    return [column.key for column in table.columns if holds_images(column)]


def holds_images(column: Column) -> bool:
    data = column.data
    if data.type.dtype != "bytes" or column.field.is_image or (data.fault and not data.files):
        return column.field.is_image
    rows = np.unique(np.linspace(0, data.length - 1, min(data.length, _SAMPLED_ROWS)).astype(int))
    if data.files is not None:
        return any(path and format_named(path) for path in data.files.paths[rows])
    return any(
        header_of(chunk.values[at].as_py())
        for chunk in map(data.chunk, portions([data], rows))
        for at in np.flatnonzero(may_be_images(chunk)).tolist()
    )


def may_be_images(chunk: Chunk) -> Array:
    """Which elements start as an image might. It is quick, and rules out nearly all others."""
    offsets, data = string_parts(chunk.values)
    marked = np.diff(offsets) >= _MIN_BYTES
    marked[marked] = _MAY_START[data[offsets[:-1][marked]]]
    return np.asarray(marked)


def is_pixels(column: Column) -> bool:
    """Whether each cell is shaped like an image, with its channels last or first."""
    shape = column.type.shape
    return len(shape) == 3 and bool({shape[0], shape[2]} & {1, 3, 4})


def companions_in(table: Table, image: str) -> Companions:
    """As `companions`, of the columns that have a type."""
    sound = [column for column in table.columns if column.data.fault is None]
    others = [c for c in sound if c.key != image and (is_pixels(c) or holds_images(c))]
    return companions(image, {column.key for column in sound}, not others)


def file_names(table: Table, image: str, rows: Rows, beside: Companions) -> list[str | None]:
    """Each row's path, or else what a column beside the image calls it."""
    data = {column.key: column.data for column in table.columns}
    if image in data and (files := data[image].files) is not None:
        return list(files.paths[rows])
    for key in beside.names:
        if data[key].type.is_string and not data[key].type.shape:
            return texts(data[key], positions(rows))
    return [None] * row_count(rows)


def row_name(row: int, file: str | None) -> str:
    """`'cat/1.jpg' (row 3)`, or `row 3`."""
    if not file:
        return at_row(row)
    shown = shown_path(Path(file), Path.cwd()) if Path(file).is_absolute() else file
    return Text(f"{quote_path(str(shown)[-300:])} (", at_row(row), ")")


def texts(data: ColumnData, rows: Rows) -> list[Any]:
    """A column of single values, with bytes as text."""
    cells = data.batch(rows).tolist()
    return [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
