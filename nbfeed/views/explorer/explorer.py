"""The Data tab's requests, for a subject as it now stands."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from nbfeed.columns import Array, Table
from nbfeed.findings import Report
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import counted
from nbfeed.runtime.jobs import PATIENCE_SECONDS, Job, error_text
from nbfeed.runtime.progress import no_progress
from nbfeed.sources.records import RecordSource
from nbfeed.views.choices import RowChoice
from nbfeed.views.explorer.derived import Derivation
from nbfeed.views.explorer.filters import Resolved, resolve
from nbfeed.views.explorer.query import Query
from nbfeed.views.explorer.selection import Selection, select, watched
from nbfeed.views.explorer.summaries import Detail, Distribution, Sample, Summary, detail_of
from nbfeed.views.explorer.values import usable_target
from nbfeed.views.explorer.whole_value import WholeValue, whole_value
from nbfeed.views.gallery import Gallery, gallery_of, picture_columns, tile_places
from nbfeed.views.grid import (
    OF_THE_RECORDS,
    PAGE_COLUMNS,
    PAGE_ROWS,
    GridColumn,
    Page,
    by_handle,
    grid_of,
    page_of,
)
from nbfeed.views.recipe import Fix
from nbfeed.views.subjects.subject import MOST_SAMPLED_BYTES, Subject, sample_of

_MOST_ROWS_A_PAGE = 200
_MOST_SEARCHES = 3
_BYTES_READ_AHEAD = 4 << 20
_MOST_KEPT_CODES = 256 << 20

Given = dict[str, Any] | Query | None


@dataclass(frozen=True)
class Explored:
    """`query` lacks what no longer applies, and `labels` has one for each of its filters.

    `shown` is None while `working` says what is going on.
    """

    query: Query
    labels: list[str]
    shown: int | None
    total: int
    working: str | None
    share: float | None
    note: str | None
    has_pictures: bool = False


@dataclass(frozen=True)
class _Found:
    """`sample` holds some or all of the selected rows, where the rows are in files."""

    selection: Selection
    sample: Table | None
    note: str | None = None


class Explorer:
    """It caches distributions and searches, so a subject that changes needs a new explorer."""

    def __init__(self, subject: Subject, report: Callable[[], Report]) -> None:
        self._subject, self._report, self._version = subject, report, subject.version
        self._pipeline = subject.shown()
        self._count, source = len(self._pipeline.plan.source), self._pipeline.source
        self._is_all = self._count == source.rows and self._pipeline.plan.is_in_order
        self._table = subject.table
        if source.is_in_memory and not self._is_all:
            self._table = self._table.pick(self._positions(np.arange(self._count)))
        self._pictures = [column.key for column in picture_columns(self._table)]
        self._derivation = Derivation.of(self._table, self._pictures[0]) if self._pictures else None
        self._own_handles = set(by_handle(self._table))
        self._table = self._with_derived(self._table)
        self._columns = by_handle(self._table)
        self._distributions: OrderedDict[str, Distribution] = OrderedDict()
        self._searches: OrderedDict[Query, tuple[Resolved, Job[_Found]]] = OrderedDict()

    def is_for(self, subject: Subject) -> bool:
        return subject.version == self._version

    def close(self) -> None:
        for _, job in list(self._searches.values()):  # a request may be adding one
            job.cancel()

    def explore(self, query: Given, abandoned: Given = None) -> Explored:
        """Starts the search for the query's rows, and waits a moment for it."""
        return replace(self._explored(query, abandoned), has_pictures=bool(self._pictures))

    def _explored(self, query: Given, abandoned: Given) -> Explored:
        wanted, total = Query.of(query), self._total
        if abandoned is not None and (old := self._searches.pop(Query.of(abandoned), None)):
            old[1].cancel()
        if wanted == Query():
            return Explored(wanted, [], total, total, None, None, None)
        has_findings = any(one.kind == "finding" for one in wanted.filters)
        if not self._subject.is_read or (has_findings and not self._subject.job.is_over):
            self._subject.job.start()
            return Explored(wanted, [], None, total, *self._subject.job.progress, None)
        resolved, job = self._search(wanted)
        reply = Explored(resolved.query, resolved.labels, None, total, None, None, resolved.note)
        if not job.finishes_within(3 * PATIENCE_SECONDS):
            return replace(reply, working=job.progress[0] or "Starting", share=job.progress[1])
        if job.error is not None:
            del self._searches[wanted]
            raise ValueError(error_text(job.error))
        found = job.wait()
        return replace(reply, shown=len(self._numbers(wanted)), note=found.note or reply.note)

    def page(
        self,
        start: int = 0,
        search: str = "",
        first_column: int = 0,
        leading: Sequence[str] = (),
        *,
        count: int = PAGE_ROWS,
        hidden: Sequence[str] = (),
        query: Given = None,
    ) -> Page:
        """`count` of the query's rows, from the `start`-th on."""
        start, wanted = whole_number("start", start, 0), Query.of(query)
        stop = start + min(whole_number("count", count, 0), _MOST_ROWS_A_PAGE)
        shown = np.array(self._numbers(wanted)[start:stop], np.int64)
        if (found := self._found(wanted)) is not None:
            self._read_ahead(found.selection.positions, start, stop)
        page = page_of(
            self._grid,
            shown,
            labels=self._subject.labels(shown),
            search=search,
            leading=leading,
            hidden=set(hidden),
            first_column=whole_number("first_column", first_column, 0),
        )
        if not self._is_all or wanted != Query() or not page.rows:
            return replace(page, start=start)
        missing = self._subject.missing_before([*page.rows, page.rows[-1] + 1])
        return replace(page, start=start, missing=missing)

    def gallery(
        self, start: int, column: int = 0, is_large: bool = False, query: Given = None
    ) -> Gallery:
        """A page of the query's rows, or one of them enlarged."""
        found = self._found(Query.of(query))
        count = self._count if found is None else len(found.selection.positions)
        places = tile_places(start, count, is_large)
        if found is not None and len(places):
            self._read_ahead(found.selection.positions, int(places[0]), int(places[-1]) + 1)
        rows = self._positions(places) if found is None else found.selection.positions[places]
        numbers = self._subject.numbers(rows).tolist()
        table = self._pipeline.source.take(rows).storable()
        return gallery_of(table, self._pictures, column, numbers, places, count, is_large)

    def heads(self, query: Given = None) -> Page:
        """The columns that the gallery can be filtered and sorted by, with no rows."""
        wanted = Query.of(query)
        in_use = {wanted.sort, *(one.column for one in wanted.filters)}
        is_named = any(c.field.class_names and not c.type.shape for c in self._table.targets)
        hidden = {
            one.handle
            for one in self._grid
            if not (one.is_derived or one.handle in in_use or (one.is_target and not is_named))
        }
        return page_of(self._grid, np.zeros(0, np.int64), hidden=hidden)

    def locate(self, row: int, query: Given = None) -> int:
        """The place of a row among those shown. Past the last row, that of the last."""
        numbers = self._numbers(Query.of(query))
        if isinstance(numbers, range):
            return max(min(row, len(numbers) - 1), 0)
        if not len(places := np.flatnonzero(numbers == row)):
            raise ValueError(f"{self._subject.noun.title()} {row:,} is not among those shown.")
        return int(places[0])

    def cell(self, row: int, column: str, start: int = 0) -> WholeValue:
        found = next((one for one in self._grid if one.handle == column), None)
        if found is None or not 0 <= row < found.length:
            raise ValueError("That cell is no longer there.")
        value = whole_value(cell := found.read(np.array([row]))[0], start, found.is_utc)
        is_stored = self._subject.noun == "record" and column in self._own_handles
        may_be_raw = is_stored and isinstance(cell, bytes) and bool(cell) and value.image is None
        return replace(value, may_be_raw=may_be_raw)

    def summaries(self, columns: list[int | str], query: Given = None) -> list[Summary]:
        """Columns are named by position or by handle. One that is not there is left out."""
        handles = filter(None, map(self._handle, columns[: 2 * PAGE_COLUMNS]))
        return [self._summary(handle, Query.of(query)) for handle in handles]

    def detail(self, column: int | str, query: Given = None) -> Detail:
        if (handle := self._handle(column)) is None:
            if isinstance(column, int) or column == OF_THE_RECORDS:
                raise ValueError(
                    "These records were not read as Examples, so they have no statistics."
                )
            raise ValueError(
                "This key has no one type, so it has no statistics. Checks says more."
                if column.startswith(OF_THE_RECORDS)
                else "That column is no longer there."
            )
        wanted, own = Query.of(query), self._columns[handle]
        target = None if own.field.target else usable_target(self._table, own.data.length)
        if target is not None:
            its_handle = next(key for key, one in self._columns.items() if one is target)
            target = replace(target, data=self._shown(its_handle, wanted).data)
        summary, axis = self._summary(handle, wanted), self.distribution(handle).axis
        detail = detail_of(own, summary, axis, self._shown(handle, wanted), target)
        return replace(detail, is_derived=handle not in self._own_handles)

    def positions(self, query: Query) -> Array:
        """The source positions of the query's rows, in the order shown."""
        if (found := self._found(query)) is None:
            return self._positions(np.arange(self._count))
        return found.selection.positions.copy()

    def choice(self, query: Query, is_kept: bool) -> Fix:
        """The fix that keeps or drops the query's rows."""
        resolved = self._search(query)[0]
        is_chosen = self._subject.among_fed(self.positions(query))
        if not resolved.query.filters or is_chosen.all() or not is_chosen.any():
            raise ValueError("Filter the table first, so that it shows some of its rows.")
        label = f"{'Keep' if is_kept else 'Drop'} {counted(int(is_chosen.sum()), 'row')}"
        conditions = () if resolved.findings else resolved.conditions
        choice = RowChoice(is_chosen, is_kept, conditions)
        return Fix(f"{label}: {'; '.join(resolved.labels)}", choice=choice)

    def distribution(self, handle: str) -> Distribution:
        if (kept := self._distributions.pop(handle, None)) is None:
            data, place = self._columns[handle].data, list(self._columns).index(handle)
            total = data.length if self._pipeline.source.is_in_memory else self._count
            kept = Distribution(place, handle, Sample(data, total))
            while sum(one.nbytes for one in self._distributions.values()) > _MOST_KEPT_CODES:
                self._distributions.popitem(last=False)
        self._distributions[handle] = kept
        return kept

    @cached_property
    def _grid(self) -> list[GridColumn]:
        subject, grid = self._subject, self._subject.grid()
        if self._derivation is not None:
            derived = [c for c in grid_of(self._table) if c.handle not in self._own_handles]
            grid += self._derivation.in_grid(derived, self._pipeline.source, subject)
        return grid

    def _with_derived(self, table: Table) -> Table:
        return table if self._derivation is None else self._derivation.added_to(table)

    @property
    def _total(self) -> int:
        return self._subject.rows if self._is_all else self._count

    def _handle(self, column: int | str) -> str | None:
        if isinstance(column, str):
            return column if column in self._columns else None
        return list(self._columns)[column] if 0 <= column < len(self._columns) else None

    def _positions(self, own: Array) -> Array:
        return self._pipeline.plan.positions(own)

    def _numbers(self, query: Query) -> range | Array:
        """The grid's rows, in the order shown."""
        if (found := self._found(query)) is None:
            return range(self._total) if self._is_all else self._own_numbers
        selection = found.selection
        if selection.other_records is not None:
            return selection.other_records
        return self._subject.numbers(selection.positions)

    @cached_property
    def _own_numbers(self) -> Array:
        return self._subject.numbers(self._positions(np.arange(self._count)))

    def _summary(self, handle: str, query: Query) -> Summary:
        distribution = self.distribution(handle)
        if distribution.axis is None or (found := self._filtered(query)) is None:
            return distribution.summary()
        is_known = distribution.sample.is_whole and self._table.rows == self._count
        return distribution.summary(found.selection.own if is_known else self._shown(handle, query))

    def _shown(self, handle: str, query: Query) -> Sample:
        if (found := self._filtered(query)) is None:
            return self.distribution(handle).sample
        own, data = found.selection.own, self._columns[handle].data
        if found.sample is not None:
            return Sample(by_handle(found.sample)[handle].data, len(own))
        reached = own[: np.searchsorted(own, data.length)]
        return Sample(data.pick(reached), len(reached))

    def _filtered(self, query: Query) -> _Found | None:
        return self._found(query) if query.filters else None

    def _found(self, query: Query) -> _Found | None:
        return None if query == Query() else self._search(query)[1].wait()

    def _search(self, query: Query) -> tuple[Resolved, Job[_Found]]:
        if (search := self._searches.pop(query, None)) is None:
            resolved = resolve(
                query,
                self._columns,
                self.distribution,
                self._report,
                self._subject.output() is not None,
            )
            search = resolved, Job(partial(self._work, resolved))
            while len(self._searches) >= _MOST_SEARCHES:
                self._searches.popitem(last=False)[1][1].cancel()
        self._searches[query] = search
        return search

    def _work(self, resolved: Resolved, job: Job[_Found]) -> _Found:
        pipeline, query, nothing = self._pipeline, resolved.query, np.zeros(0, np.int64)
        listed, note = None, None
        for found in resolved.findings:
            if (others := self._subject.other_records(found)) is not None:
                return _Found(Selection(nothing, nothing, others), None)
            tables = (output.scan if (output := self._subject.output()) else pipeline.tables)()
            searched = watched(tables, self._count, job, "Finding its rows")
            rows = self._subject.rows_of(found, searched)
            if len(rows) == len(found.rows) < found.count and found.code != "numbers-as-text":
                note = f"Only the first {len(rows)} rows of {found.code} are known."
            listed = rows if listed is None else listed[np.isin(listed, rows)]
        sort = None if query.sort is None else (query.sort, query.is_descending)
        selection = select(pipeline, self._with_derived, resolved.conditions, listed, sort, job)
        sample = None
        if self._table.rows != self._count and query.filters:
            job.begin("Sampling the rows")
            most = pipeline.source.rows_within(MOST_SAMPLED_BYTES)
            self._read_ahead(self._positions(selection.own[:most]), 0, most, job)
            drawn = sample_of(replace(pipeline, plan=pipeline.plan.select(selection.own)))
            sample = self._with_derived(replace(drawn, records=None))
        self._read_ahead(selection.positions, 0, PAGE_ROWS, job)
        return _Found(selection, sample, note)

    def _read_ahead(self, rows: Array, start: int, stop: int, job: Job[Any] | None = None) -> None:
        """In a large compressed file, each page of a query's rows would take a pass of its own."""
        if isinstance(source := self._pipeline.source, RecordSource):
            reach = source.rows_within(_BYTES_READ_AHEAD)
            nearby = [rows[max(start - reach, 0) : stop + reach], rows[::-1][: reach // 4]]
            progress = no_progress if job is None else job.reporter("Fetching the rows")
            source.data.read_ahead(
                source.numbers(rows[start:stop]), source.numbers(np.concatenate(nearby)), progress
            )
