"""A page of rows and columns."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from nbfeed.columns import Array, Column, Table
from nbfeed.kinds import KINDS
from nbfeed.kinds.kind import BadCellError, CellKind
from nbfeed.sources.source import RowSource
from nbfeed.views.cells import THUMBNAIL_SIDE, Cell, cell_of, shown_label, with_class_name

PAGE_ROWS = 10
PAGE_COLUMNS = 40
# The prefix of the handles of columns that are read from records and are in no table.
RECORD_HANDLE = "record"

_MAX_PINNED_TARGETS = 4


@dataclass(frozen=True)
class GridColumn:
    """A column to page through: a table's column, a file's field or a batch's array."""

    key: str
    type: str
    is_target: bool
    length: int
    read: Callable[[Array], Array]
    zone: str | None = None
    handle: str = ""
    is_extra: bool = False
    is_derived: bool = False
    class_names: dict[int, str] | None = None
    kind: CellKind | None = None  # set for cells that do not show their kind, as masks do not

    def picture(self, value: Any, side: int) -> str | None:
        """The URL of a picture of the cell `value`, if the column's `kind` draws it."""
        with suppress(BadCellError):
            return self.kind.draw(value, side).url if self.kind else None
        return None


@dataclass(frozen=True)
class PageColumn:
    """A column on a page. `cells` holds None for rows past the column's end."""

    id: int
    handle: str
    key: str
    type: str
    is_target: bool
    is_extra: bool
    is_derived: bool
    cells: list[Cell | None]


@dataclass(frozen=True)
class Page:
    """Some rows of some columns. Pinned columns are not counted in the column numbers."""

    rows: list[int]
    labels: list[str] | None
    columns: list[PageColumn]
    first_column: int
    last_column: int
    matched: int  # the number of columns that match the search
    start: int = 0  # the index of the first row among all that are shown
    missing: list[tuple[int, str]] = field(default_factory=list)  # notes on lost records, by row
    numbers: list[int] | None = None  # shown in place of `rows`, for a loader


def grid_of(table: Table) -> list[GridColumn]:
    return [
        GridColumn(
            column.key,
            str(column.type) if column.has_rows else "no rows",
            column.field.target,
            column.data.length,
            column.data.batch,
            column.type.zone,
            handle,
            column.key == table.schema.weights,
            class_names=column.field.label_names,
            kind=next((k for k in KINDS if k.draws_by_column(column.field)), None),
        )
        for handle, column in by_handle(table).items()
    ]


def source_grid(source: RowSource) -> list[GridColumn]:
    """The columns of a source in files. A page's rows are read once for all columns."""
    take = lru_cache(1)(lambda rows: source.take(np.array(rows, np.int64)))

    def read(index: int, rows: Array) -> Array:
        return take(tuple(rows.tolist())).data[index].batch(slice(0, len(rows)))

    return [
        replace(column, length=source.rows, read=partial(read, index))
        for index, column in enumerate(grid_of(source.outline))
    ]


def digest(text: str) -> str:
    """A short name for any text, which is the same in every process."""
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=6).hexdigest()


def by_handle(table: Table) -> dict[str, Column]:
    """The columns by handle: an id that stays the same when other columns are dropped."""
    handles, repeats = {}, Counter[str]()
    # Targets are numbered first, since the fix for a clash of keys takes the feature away.
    for column in sorted(table.columns, key=lambda column: column.field.is_feature):
        handles[id(column)] = f"{digest(column.key)}.{repeats[column.key]}"
        repeats[column.key] += 1
    return {handles[id(column)]: column for column in table.columns}


def page_rows(start: int, count: int, limit: int = PAGE_ROWS) -> Array:
    """The indices of one page among `count` rows. A `start` past the end gives the first page."""
    start = start if start < count else 0
    return np.arange(start, min(start + limit, count))


def page_of(
    grid: Sequence[GridColumn],
    rows: Array,
    *,
    labels: Sequence[Any] | None = None,
    search: str = "",
    leading: Collection[str] = (),
    hidden: Collection[str] = (),
    first_column: int = 0,
) -> Page:
    """A page of `rows`. Targets and weights are pinned first, and `leading` columns follow."""
    listed = [n for n, column in enumerate(grid) if column.handle not in hidden]
    pinned = [n for n in listed if grid[n].is_target][:_MAX_PINNED_TARGETS]
    pinned += [n for n in listed if grid[n].is_extra][:_MAX_PINNED_TARGETS]
    if wanted := search.strip().casefold():  # so that a target is found, and counted as a match
        pinned = [n for n in pinned if wanted not in grid[n].key.casefold()]
    others = [n for n in listed if n not in pinned and wanted in grid[n].key.casefold()]
    others.sort(key=lambda n: grid[n].handle not in leading)
    others.sort(key=lambda n: not grid[n].is_target)
    first = first_column if first_column < len(others) else 0
    shown = others[first : first + PAGE_COLUMNS]
    return Page(
        rows.tolist(),
        None if labels is None else [shown_label(str(label), 40) for label in labels],
        [_page_column(n, grid[n], rows) for n in pinned + shown],
        first,
        first + len(shown),
        len(others),
    )


def _cell(column: GridColumn, value: Any) -> Cell:
    cell = cell_of(value, column.zone, is_rounded=True)
    if url := column.picture(value, THUMBNAIL_SIDE):
        cell = replace(cell, image=url)
    return with_class_name(cell, value, column.class_names) if column.class_names else cell


def _page_column(position: int, column: GridColumn, rows: Array) -> PageColumn:
    has_row = np.asarray(rows < column.length)
    values = iter(column.read(rows[has_row]) if has_row.any() else ())
    cells = [_cell(column, next(values)) if is_present else None for is_present in has_row]
    key, sides = shown_label(column.key), (column.is_target, column.is_extra, column.is_derived)
    return PageColumn(position, column.handle, key, column.type, *sides, cells)
