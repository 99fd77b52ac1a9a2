"""Answers the Data tab's requests for one version of a subject."""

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
from nbfeed.views.explorer.selection import Selection, select, with_progress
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
from nbfeed.views.subjects.subject import MAX_SAMPLED_BYTES, Subject, sample_of

_MAX_ROWS_PER_PAGE = 200
_MAX_SEARCHES = 3
_READ_AHEAD_BYTES = 4 << 20
_MAX_CACHED_BYTES = 256 << 20

Given = dict[str, Any] | Query | None


@dataclass(frozen=True)
class Explored:
    """The state of a query. `query` has only the filters that still apply, each with a label.

    `shown` is the number of selected rows, or None while `working` describes a running search.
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
class _SearchResult:
    """A finished search. `sample` has some or all of the selected rows, if they are in files."""

    selection: Selection
    sample: Table | None
    note: str | None = None


class Explorer:
    """Serves the Data tab. It caches its results, so a changed subject needs a new explorer."""

    def __init__(self, subject: Subject, report: Callable[[], Report]) -> None:
        self._subject, self._report, self._version = subject, report, subject.version
        self._spec = subject.shown()
        self._count, source = len(self._spec.plan.source), self._spec.source
        self._shows_all_rows = self._count == source.rows and self._spec.plan.is_in_order
        self._table = subject.table
        if source.is_in_memory and not self._shows_all_rows:
            self._table = self._table.pick(self._positions(np.arange(self._count)))
        self._pictures = picture_columns(self._table)
        self._derivation = Derivation(self._table, self._pictures) if self._pictures else None
        self._source_handles = set(by_handle(self._table))
        self._table = self._with_derived(self._table)
        self._columns = by_handle(self._table)
        self._distributions: OrderedDict[str, Distribution] = OrderedDict()
        self._searches: OrderedDict[Query, tuple[Resolved, Job[_SearchResult]]] = OrderedDict()

    def is_for(self, subject: Subject) -> bool:
        """Whether `subject` is still at the version that this explorer was made for."""
        return subject.version == self._version

    def close(self) -> None:
        """Cancel all running searches."""
        for _, job in list(self._searches.values()):  # a request may be adding one
            job.cancel()

    def explore(self, query: Given, abandoned: Given = None) -> Explored:
        """Start the search for `query` and wait briefly. Cancel the `abandoned` query's search."""
        return replace(self._explored(query, abandoned), has_pictures=bool(self._pictures))

    def _explored(self, query: Given, abandoned: Given) -> Explored:
        parsed, total = Query.of(query), self._total
        if abandoned is not None and (old := self._searches.pop(Query.of(abandoned), None)):
            old[1].cancel()
        if parsed == Query():
            return Explored(parsed, [], total, total, None, None, None)
        has_findings = any(item.kind == "finding" for item in parsed.filters)
        if not self._subject.is_read or (has_findings and not self._subject.job.is_over):
            self._subject.job.start()
            return Explored(parsed, [], None, total, *self._subject.job.progress, None)
        resolved, job = self._search(parsed)
        reply = Explored(resolved.query, resolved.labels, None, total, None, None, resolved.note)
        if not job.finishes_within(3 * PATIENCE_SECONDS):
            return replace(reply, working=job.progress[0] or "Starting", share=job.progress[1])
        if job.error is not None:
            del self._searches[parsed]
            raise ValueError(error_text(job.error))
        result = job.wait()
        return replace(reply, shown=len(self._numbers(parsed)), note=result.note or reply.note)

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
        """A page of `count` of the query's rows, from index `start`."""
        start, parsed = whole_number("start", start, 0), Query.of(query)
        stop = start + min(whole_number("count", count, 0), _MAX_ROWS_PER_PAGE)
        shown = np.array(self._numbers(parsed)[start:stop], np.int64)
        if (result := self._result(parsed)) is not None:
            self._read_ahead(result.selection.positions, start, stop)
        page = page_of(
            self._grid,
            shown,
            labels=self._subject.labels(shown),
            search=search,
            leading=leading,
            hidden=set(hidden),
            first_column=whole_number("first_column", first_column, 0),
        )
        if not self._shows_all_rows or parsed != Query() or not page.rows:
            return replace(page, start=start)
        missing = self._subject.missing_before([*page.rows, page.rows[-1] + 1])
        return replace(page, start=start, missing=missing)

    def gallery(
        self, start: int, column: int = 0, is_large: bool = False, query: Given = None
    ) -> Gallery:
        """A page of the query's rows as pictures or, with `is_large`, a single enlarged one."""
        result = self._result(Query.of(query))
        count = self._count if result is None else len(result.selection.positions)
        indices = tile_places(start, count, is_large)
        if result is not None and len(indices):
            self._read_ahead(result.selection.positions, int(indices[0]), int(indices[-1]) + 1)
        rows = self._positions(indices) if result is None else result.selection.positions[indices]
        numbers = self._subject.numbers(rows).tolist()
        table = self._spec.source.take(rows).storable()
        return gallery_of(table, self._pictures, column, numbers, indices, count, is_large)

    def heads(self, query: Given = None) -> Page:
        """The columns that the gallery can be filtered and sorted by, with no rows."""
        parsed = Query.of(query)
        in_use = {parsed.sort, *(item.column for item in parsed.filters)}
        is_named = any(c.field.class_names and not c.type.shape for c in self._table.targets)
        hidden = {
            column.handle
            for column in self._grid
            if not (
                column.is_derived or column.handle in in_use or (column.is_target and not is_named)
            )
        }
        return page_of(self._grid, np.zeros(0, np.int64), hidden=hidden)

    def locate(self, row: int, query: Given = None) -> int:
        """The index of `row` among the rows shown. With no query, it stops at the last row."""
        numbers = self._numbers(Query.of(query))
        if isinstance(numbers, range):
            return max(min(row, len(numbers) - 1), 0)
        if not len(indices := np.flatnonzero(numbers == row)):
            raise ValueError(f"{self._subject.noun.title()} {row:,} is not among those shown.")
        return int(indices[0])

    def cell(self, row: int, column: str, start: int = 0) -> WholeValue:
        """The full value in `row` of `column`, paged from `start`."""
        grid_column = next((c for c in self._grid if c.handle == column), None)
        if grid_column is None or not 0 <= row < grid_column.length:
            raise ValueError("That cell is no longer there.")
        value = whole_value(cell := grid_column.read(np.array([row]))[0], start, grid_column.is_utc)
        is_stored = self._subject.noun == "record" and column in self._source_handles
        may_be_raw = is_stored and isinstance(cell, bytes) and bool(cell) and value.image is None
        return replace(value, may_be_raw=may_be_raw)

    def summaries(self, columns: list[int | str], query: Given = None) -> list[Summary]:
        """The summaries of `columns`, given by position or handle. Unknown ones are left out."""
        handles = filter(None, map(self._handle, columns[: 2 * PAGE_COLUMNS]))
        return [self._summary(handle, Query.of(query)) for handle in handles]

    def detail(self, column: int | str, query: Given = None) -> Detail:
        """The statistics of `column` over the rows of `query`."""
        if (handle := self._handle(column)) is None:
            if isinstance(column, int) or column == OF_THE_RECORDS:
                raise ValueError(
                    "These records were not read as Examples, so they have no statistics."
                )
            raise ValueError(
                "This key has no single type, so it has no statistics. Checks says more."
                if column.startswith(OF_THE_RECORDS)
                else "That column is no longer there."
            )
        parsed, chosen = Query.of(query), self._columns[handle]
        target = None if chosen.field.target else usable_target(self._table, chosen.data.length)
        if target is not None:
            target_handle = next(key for key, c in self._columns.items() if c is target)
            target = replace(target, data=self._shown(target_handle, parsed).data)
        summary, axis = self._summary(handle, parsed), self.distribution(handle).axis
        detail = detail_of(chosen, summary, axis, self._shown(handle, parsed), target)
        return replace(detail, is_derived=handle not in self._source_handles)

    def positions(self, query: Query) -> Array:
        """The source positions of the query's rows, in the order shown."""
        if (result := self._result(query)) is None:
            return self._positions(np.arange(self._count))
        return result.selection.positions.copy()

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
        """The cached distribution of the column with this `handle`."""
        if (distribution := self._distributions.pop(handle, None)) is None:
            data, index = self._columns[handle].data, list(self._columns).index(handle)
            total = data.length if self._spec.source.is_in_memory else self._count
            distribution = Distribution(index, handle, Sample(data, total))
            while sum(cached.nbytes for cached in self._distributions.values()) > _MAX_CACHED_BYTES:
                self._distributions.popitem(last=False)
        self._distributions[handle] = distribution
        return distribution

    @cached_property
    def _grid(self) -> list[GridColumn]:
        subject, grid = self._subject, self._subject.grid()
        if self._derivation is not None:
            derived = [c for c in grid_of(self._table) if c.handle not in self._source_handles]
            grid += self._derivation.in_grid(derived, self._spec.source, subject)
        return grid

    def _with_derived(self, table: Table) -> Table:
        return table if self._derivation is None else self._derivation.added_to(table)

    @property
    def _total(self) -> int:
        return self._subject.rows if self._shows_all_rows else self._count

    def _handle(self, column: int | str) -> str | None:
        if isinstance(column, str):
            return column if column in self._columns else None
        return list(self._columns)[column] if 0 <= column < len(self._columns) else None

    def _positions(self, indices: Array) -> Array:
        return self._spec.plan.positions(indices)

    def _numbers(self, query: Query) -> range | Array:
        """The row numbers in the grid, in the order shown."""
        if (result := self._result(query)) is None:
            return range(self._total) if self._shows_all_rows else self._unfiltered_numbers
        selection = result.selection
        if selection.other_records is not None:
            return selection.other_records
        return self._subject.numbers(selection.positions)

    @cached_property
    def _unfiltered_numbers(self) -> Array:
        return self._subject.numbers(self._positions(np.arange(self._count)))

    def _summary(self, handle: str, query: Query) -> Summary:
        distribution = self.distribution(handle)
        if distribution.axis is None or (result := self._filter_result(query)) is None:
            return distribution.summary()
        is_known = distribution.sample.is_complete and self._table.rows == self._count
        return distribution.summary(
            result.selection.indices if is_known else self._shown(handle, query)
        )

    def _shown(self, handle: str, query: Query) -> Sample:
        if (result := self._filter_result(query)) is None:
            return self.distribution(handle).sample
        indices, data = result.selection.indices, self._columns[handle].data
        if result.sample is not None:
            return Sample(by_handle(result.sample)[handle].data, len(indices))
        present = indices[: np.searchsorted(indices, data.length)]
        return Sample(data.pick(present), len(present))

    def _filter_result(self, query: Query) -> _SearchResult | None:
        return self._result(query) if query.filters else None

    def _result(self, query: Query) -> _SearchResult | None:
        return None if query == Query() else self._search(query)[1].wait()

    def _search(self, query: Query) -> tuple[Resolved, Job[_SearchResult]]:
        if (search := self._searches.pop(query, None)) is None:
            resolved = resolve(
                query,
                self._columns,
                self.distribution,
                self._report,
                self._subject.output() is not None,
            )
            search = resolved, Job(partial(self._run_search, resolved))
            while len(self._searches) >= _MAX_SEARCHES:
                self._searches.popitem(last=False)[1][1].cancel()
        self._searches[query] = search
        return search

    def _run_search(self, resolved: Resolved, job: Job[_SearchResult]) -> _SearchResult:
        spec, query, no_rows = self._spec, resolved.query, np.zeros(0, np.int64)
        allowed, note = None, None
        for finding in resolved.findings:
            if (others := self._subject.other_records(finding)) is not None:
                return _SearchResult(Selection(no_rows, no_rows, others), None)
            tables = (output.scan if (output := self._subject.output()) else spec.tables)()
            searched = with_progress(tables, self._count, job, "Finding its rows")
            rows = self._subject.rows_of(finding, searched)
            if len(rows) == len(finding.rows) < finding.count and finding.code != "numbers-as-text":
                note = f"Only the first {len(rows)} rows of {finding.code} are known."
            allowed = rows if allowed is None else allowed[np.isin(allowed, rows)]
        sort = None if query.sort is None else (query.sort, query.is_descending)
        selection = select(spec, self._with_derived, resolved.conditions, allowed, sort, job)
        sample = None
        if self._table.rows != self._count and query.filters:
            job.begin("Sampling the rows")
            max_rows = spec.source.rows_within(MAX_SAMPLED_BYTES)
            self._read_ahead(self._positions(selection.indices[:max_rows]), 0, max_rows, job)
            table = sample_of(replace(spec, plan=spec.plan.select(selection.indices)))
            sample = self._with_derived(replace(table, records=None))
        self._read_ahead(selection.positions, 0, PAGE_ROWS, job)
        return _SearchResult(selection, sample, note)

    def _read_ahead(self, rows: Array, start: int, stop: int, job: Job[Any] | None = None) -> None:
        """Fetch nearby rows too, or each page would take a pass through a compressed file."""
        if isinstance(source := self._spec.source, RecordSource):
            reach = source.rows_within(_READ_AHEAD_BYTES)
            nearby = [rows[max(start - reach, 0) : stop + reach], rows[::-1][: reach // 4]]
            progress = no_progress if job is None else job.reporter("Fetching the rows")
            source.data.read_ahead(
                source.numbers(rows[start:stop]), source.numbers(np.concatenate(nearby)), progress
            )
