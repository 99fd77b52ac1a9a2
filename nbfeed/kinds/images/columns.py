"""Recognising the image columns of a table, and reading what other columns say of them."""

from functools import cached_property
from typing import Any

import numpy as np

from nbfeed.columns import Array, Column, Rows, Table
from nbfeed.columns.chunk import string_parts
from nbfeed.columns.data import positions, row_count, sized_slices, spread_rows
from nbfeed.kinds.images.headers import FIRST_BYTES, format_named, header_of
from nbfeed.kinds.images.keys import Companions, companions
from nbfeed.kinds.problems import Case

_MAY_START = np.isin(np.arange(256), list(FIRST_BYTES))
_MIN_BYTES = 10
_SAMPLED_ROWS = 16


def holds_images(column: Column) -> bool:
    """Whether `column` holds encoded images or lists of them, going by a few rows."""
    data = column.data
    if data.type.dtype != "bytes" or column.field.content or (data.fault and not data.files):
        return column.field.is_image
    rows = np.unique(spread_rows(data.length, _SAMPLED_ROWS))
    if data.files is not None:
        return any(path and format_named(path) for path in data.files.paths[rows])
    return any(
        header_of(chunk.values[index].as_py())
        for chunk in map(data.chunk, sized_slices([data], rows))
        for index in likely_images(chunk.values)
    )


def likely_images(cells: Any) -> list[int]:
    """The indices of the Arrow `cells` that start as an image might. It is a quick first test."""
    offsets, data = string_parts(cells)
    indices = np.flatnonzero(np.diff(offsets) >= _MIN_BYTES)
    return list(indices[_MAY_START[data[offsets[indices]]]].tolist())


def is_pixels(column: Column) -> bool:
    """Whether each cell is shaped like an image, with its channels last or first."""
    shape = column.type.shape
    return len(shape) == 3 and bool({shape[0], shape[2]} & {1, 3, 4})


class ImageColumn:
    """The images under `key`, with the rest of their `table`. Only boxes may be there.

    The `companions` are chosen by the table `first`, if one is passed.
    """

    def __init__(self, table: Table, key: str, first: Table | None = None) -> None:
        self.table, self.key, self._first = table, key, first or table

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {column.key: column for column in self.table.columns}

    @cached_property
    def companions(self) -> Companions:
        typed = [column for column in self._first.columns if column.data.fault is None]
        has_others = any(c.key != self.key and (is_pixels(c) or holds_images(c)) for c in typed)
        return companions(self.key, {c.key for c in typed}, is_only_image=not has_others)

    def file_names(self, rows: Rows) -> list[str | None]:
        """Each row's path, or else its name in a companion column."""
        if self.key in self.columns and (files := self.columns[self.key].data.files) is not None:
            return list(files.paths[rows])
        for column in map(self.columns.__getitem__, self.companions.names):
            if column.type.is_string and not column.type.shape:
                return _values(column, positions(rows))
        return [None] * row_count(rows)

    def stated(self, key: str | None, rows: Array, dtype_kinds: str) -> list[Any]:
        """The `rows` of the companion `key`, if it holds single values of these NumPy kinds."""
        column = None if key is None else self.columns[key]
        if column is None or column.data.fault or column.data.files or column.type.shape:
            return [None] * len(rows)
        is_usable = column.type.numpy.kind in dtype_kinds
        return _values(column, rows) if is_usable else [None] * len(rows)

    def case(self, row: int, problem: str) -> Case:
        rows = np.array([row])
        return Case(int(self.table.positions_of(rows)[0]), self.file_names(rows)[0], problem)


def _values(column: Column, rows: Rows) -> list[Any]:
    cells = column.data.batch(rows).tolist()
    return [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
