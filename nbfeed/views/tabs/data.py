"""The Data tab: pages of rows, each column's distribution, and one cell in full."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.checks.structure import index_reference
from nbfeed.columns import Array
from nbfeed.findings.wording import counted
from nbfeed.schema.encodings import typed_raw
from nbfeed.views.choices import RowChoice
from nbfeed.views.explorer.explorer import Explored
from nbfeed.views.explorer.filters import NO_QUERY, Query
from nbfeed.views.explorer.summaries import Detail, Summary, detail_of
from nbfeed.views.explorer.values import usable_target
from nbfeed.views.explorer.whole_value import PICTURE_SIDE, WholeValue, whole_value
from nbfeed.views.gallery import MAX_TILES, Gallery, gallery_of
from nbfeed.views.grid import (
    PAGE_COLUMNS,
    PAGE_ROWS,
    RECORD_HANDLE,
    Page,
    by_handle,
    page_of,
    page_rows,
)
from nbfeed.views.hidden_arrays import RawPreview, describe_encodings, raw_preview
from nbfeed.views.model import ShownRows
from nbfeed.views.recipe import Fix
from nbfeed.views.requests import Index, request
from nbfeed.views.tabs.tab import State, Tab
from nbfeed.views.texts import RowText, row_text

_MAX_ROWS_PER_PAGE = 200
_COLUMN_IS_GONE = "That column is no longer there."
_NOT_A_RECORD_FILE = "Only the bytes of a TFRecord file can be read as an array."


class DataTab(Tab):
    """A `column` argument is a handle, and a `row` is a number in the grid."""

    name = "Data"

    @request()
    def explore(self, query: Query, abandoned: Query | None = None) -> Explored:
        """Start the search for `query`, and cancel that of the `abandoned` query."""
        if abandoned is not None:
            self.session.explorer.cancel(abandoned)
        explored = self.session.explorer.status(query)
        if not self.session.is_shared:
            self.session.query = explored.query
        return explored

    @request()
    def page(
        self,
        start: Index = 0,
        count: Index = PAGE_ROWS,
        search: str = "",
        first_column: Index = 0,
        leading: tuple[str, ...] = (),
        hidden: tuple[str, ...] = (),
        query: Query = NO_QUERY,
    ) -> Page:
        """`count` of the query's rows from index `start`. `search` filters the columns by name."""
        self.session.model.wait_for_row(start)
        explorer, stop = self.session.explorer, start + min(count, _MAX_ROWS_PER_PAGE)
        numbers = np.array(explorer.numbers(query)[start:stop], np.int64)
        explorer.read_ahead(query, start, stop)
        page = page_of(
            explorer.grid,
            numbers,
            labels=_index_labels(explorer.rows, numbers),
            search=search,
            leading=leading,
            hidden=set(hidden),
            first_column=first_column,
        )
        if explorer.rows.dataset_indices is not None:
            page = replace(page, numbers=explorer.rows.shown_numbers(numbers).tolist())
        records = explorer.rows.records
        if records and explorer.shows_all_rows and query == NO_QUERY and page.rows:
            page = replace(page, missing=records.missing_before([*page.rows, page.rows[-1] + 1]))
        return replace(page, start=start)

    @request()
    def gallery(
        self, start: Index, column: Index = 0, is_large: bool = False, query: Query = NO_QUERY
    ) -> Gallery:
        """A page of the query's rows as pictures or, with `is_large`, a single enlarged one."""
        explorer = self.session.explorer
        indices = page_rows(start, count := explorer.count(query), 1 if is_large else MAX_TILES)
        if len(indices):
            explorer.read_ahead(query, int(indices[0]), int(indices[-1]) + 1)
        positions = explorer.positions(query, indices)
        numbers = explorer.rows.shown_numbers(explorer.rows.numbers(positions)).tolist()
        table = explorer.rows.spec.source.take(positions).storable()
        return gallery_of(table, explorer.pictures, column, numbers, indices, count, is_large)

    @request()
    def text(
        self, index: Index, starts: tuple[Index, ...] = (), query: Query = NO_QUERY
    ) -> RowText:
        """The query's row at `index` as text. `starts` has each passage's first token."""
        explorer = self.session.explorer
        if index >= explorer.count(query):
            return RowText(index, [])
        explorer.read_ahead(query, index, index + 1)
        positions = explorer.positions(query, np.array([index]))
        table, number = explorer.rows.spec.source.take(positions), explorer.rows.numbers(positions)
        number = explorer.rows.shown_numbers(number)
        return row_text(table, int(number[0]), self.session.text_options(starts))

    @request()
    def heads(self, query: Query = NO_QUERY) -> Page:
        """The columns that the gallery can be filtered and sorted by, with no rows."""
        explorer, in_use = self.session.explorer, {query.sort, *(f.column for f in query.filters)}
        is_named = any(c.field.label_names and not c.type.shape for c in explorer.table.targets)
        targets = {c.handle for c in explorer.grid if c.is_target and not (is_named or c.kind)}
        shown = in_use | targets
        hidden = {c.handle for c in explorer.grid if not (c.is_derived or c.handle in shown)}
        return page_of(explorer.grid, np.zeros(0, np.int64), hidden=hidden)

    @request()
    def locate(self, row: Index, query: Query = NO_QUERY) -> int:
        """The index of `row` among the rows shown. With no query, it stops at the last row."""
        explorer = self.session.explorer
        numbers = explorer.numbers(query)
        if explorer.rows.dataset_indices is not None:
            numbers = explorer.rows.shown_numbers(np.asarray(numbers))
        if isinstance(numbers, range):
            return max(min(row, len(numbers) - 1), 0)
        if not len(indices := np.flatnonzero(numbers == row)):
            raise ValueError(f"{self.session.model.noun.title()} {row:,} is not among those shown.")
        return int(indices[0])

    @request()
    def cell(self, row: Index, column: str, start: Index = 0) -> WholeValue:
        """The full value in `row` of `column`, paged from `start`."""
        explorer = self.session.explorer
        grid_column = next((c for c in explorer.grid if c.handle == column), None)
        if grid_column is None or row >= grid_column.length:
            raise ValueError("That cell is no longer there.")
        value = whole_value(cell := grid_column.read(np.array([row]))[0], start, grid_column.zone)
        value = replace(value, image=grid_column.picture(cell, PICTURE_SIDE) or value.image)
        is_stored = explorer.rows.records is not None and column in explorer.source_handles
        may_be_raw = is_stored and isinstance(cell, bytes) and bool(cell) and value.image is None
        return replace(value, may_be_raw=may_be_raw)

    @request()
    def summaries(self, columns: list[str], query: Query = NO_QUERY) -> list[Summary]:
        """The charts for the headers of `columns`. Unknown columns are left out."""
        explorer, wanted = self.session.explorer, columns[: 2 * PAGE_COLUMNS]
        return [explorer.summary(handle, query) for handle in wanted if handle in explorer.columns]

    @request()
    def detail(self, column: str, query: Query = NO_QUERY) -> Detail:
        """The statistics of `column` over the rows of `query`."""
        explorer = self.session.explorer
        if column == RECORD_HANDLE:
            raise ValueError("These records were not read as Examples, so they have no statistics.")
        if column.startswith(RECORD_HANDLE):
            raise ValueError(
                "This key has no single type, so it has no statistics. Checks says more."
            )
        if (chosen := explorer.columns.get(column)) is None:
            raise ValueError(_COLUMN_IS_GONE)
        target = None if chosen.field.target else usable_target(explorer.table, chosen.data.length)
        if target is not None:
            target_handle = next(handle for handle, c in explorer.columns.items() if c is target)
            target = replace(target, data=explorer.sample(target_handle, query).data)
        summary, axis = explorer.summary(column, query), explorer.distribution(column).axis
        detail = detail_of(chosen, summary, axis, explorer.sample(column, query), target)
        return replace(detail, is_derived=column not in explorer.source_handles)

    @request(verifies_data=True)
    def choose_rows(self, query: Query, is_kept: bool) -> State:
        """Add a fix that keeps or drops the query's rows."""
        session, explorer = self.session, self.session.explorer
        if not session.model.editing.can_choose_rows:
            raise ValueError("Rows cannot be chosen in this view. Inspect their source instead.")
        session.spec()  # raises while the columns do not line up
        resolved = explorer.search(query)[0]
        is_chosen = session.model.feed.mask_of(explorer.positions(query))
        if not resolved.query.filters or is_chosen.all() or not is_chosen.any():
            raise ValueError("Filter the table first, so that it shows some of its rows.")
        label = f"{'Keep' if is_kept else 'Drop'} {counted(int(is_chosen.sum()), 'row')}"
        choice = RowChoice(is_chosen, is_kept, () if resolved.findings else resolved.conditions)
        fix = Fix(f"{label}: {'; '.join(resolved.labels)}", choice=choice)
        session.edit(fixes=(*session.edits.fixes, fix))
        session.query = replace(query, filters=())
        return self.current_state()

    @request(verifies_data=True)
    def choose_target(self, column: str, is_target: bool = True) -> State:
        """Make `column` the only target, or make it a feature again."""
        table = self.session.model.rows.table
        if not self.session.model.editing.can_choose_target:
            raise ValueError("The target is fixed here. Pass another y to inspect.")
        if (chosen := by_handle(table).get(column)) is None:
            raise ValueError(_COLUMN_IS_GONE)
        others = tuple(key for key in table.schema.targets if key != chosen.key)
        return self.edit(targets=chosen.key if is_target else others or None)

    @request()
    def preview_raw(
        self, row: Index, column: str, dtype: str, shape: str, start: Index = 0
    ) -> RawPreview:
        """One cell's bytes as an array of the `dtype` and `shape` that were typed."""
        files, records = self.session.model.files, self.session.model.rows.records
        if files is None or records is None or row >= records.rows:
            raise ValueError(_NOT_A_RECORD_FILE)
        data, key = records.source.data, self._key_of_bytes(column)
        return raw_preview(data, records.number(row), key, dtype, shape, start, files.open_call)

    @request()
    def read_arrays(self, column: str | None = None, dtype: str = "", shape: str = "") -> State:
        """Add a fix that decodes `column` as a `Raw`, or else all the recognised arrays."""
        if self.session.model.files is None:
            raise ValueError(_NOT_A_RECORD_FILE)
        encodings = self.session.model.rows.arrays_as_bytes
        if column is not None:
            encodings = {self._key_of_bytes(column): typed_raw(dtype, shape)}
        if not encodings:
            raise ValueError("Those keys are read as arrays already.")
        return self.add_fix(
            Fix(f"Read {describe_encodings(encodings)}", reading=tuple(encodings.items()))
        )

    def _key_of_bytes(self, handle: str) -> str:
        column = by_handle(self.session.model.rows.table).get(handle)
        if column is None or column.type.dtype != "bytes":
            raise ValueError("That column no longer holds bytes.")
        return column.field.key


def _index_labels(rows: ShownRows, numbers: Array) -> list[Any] | None:
    """The pandas index labels of these rows, unless they are just the positions."""
    column = index_reference(rows.table)
    index = None if column is None else column.origin.index
    if not isinstance(index, pd.Index) or len(index) < rows.count:
        return None
    return None if index.equals(pd.RangeIndex(rows.count)) else list(index[numbers])
