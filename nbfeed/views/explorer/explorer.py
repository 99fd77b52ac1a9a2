"""The searches and distributions behind the Data tab, cached for one set of rows."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from nbfeed.checks.rows import rows_of
from nbfeed.columns import Array, Table
from nbfeed.findings import Report
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.codes import Display
from nbfeed.runtime.jobs import PATIENCE_SECONDS, Job, error_text
from nbfeed.runtime.progress import no_progress
from nbfeed.sources.records import RecordSource
from nbfeed.views.explorer.derived import Derivation
from nbfeed.views.explorer.filters import NO_QUERY, Query, Resolved, resolve, searchable
from nbfeed.views.explorer.selection import Selection, select, with_progress
from nbfeed.views.explorer.summaries import Distribution, Sample, Summary
from nbfeed.views.gallery import picture_columns
from nbfeed.views.grid import PAGE_ROWS, GridColumn, by_handle, grid_of
from nbfeed.views.model import MAX_SAMPLED_BYTES, ViewModel, sample_of
from nbfeed.views.record_grid import rows_of_other_kinds
from nbfeed.views.texts import has_text

_MAX_SEARCHES = 3
_READ_AHEAD_BYTES = 4 << 20
_MAX_CACHED_BYTES = 256 << 20


@dataclass(frozen=True)
class Explored:
    """The state of a query. `query` has only the filters that still apply, each with a label.

    `shown` is the number of selected rows, or None while `working` describes a running search.
    """

    query: Query
    total: int
    has_pictures: bool
    has_text: bool
    can_search: bool
    labels: tuple[str, ...] = ()
    shown: int | None = None
    working: str | None = None
    share: float | None = None
    note: str | None = None


class Explorer:
    """Sorts, filters and summarises the current `rows` of a view model."""

    def __init__(self, model: ViewModel, report: Callable[[], Report], tokenizer: Any) -> None:
        self.rows, self._checks, self._report = model.rows, model.checks.job, report
        self._spec, table = self.rows.spec, self.rows.table
        self._count, source = len(self._spec.plan.source), self._spec.source
        self.shows_all_rows = self._count == source.rows and self._spec.plan.is_in_order
        self._total = self.rows.count if self.shows_all_rows else self._count
        if source.is_in_memory and not self.shows_all_rows:
            table = table.pick(self.positions(NO_QUERY))
        self.pictures = picture_columns(table)
        self.has_text = has_text(table, tokenizer)
        self._derivation = Derivation(table, self.pictures) if self.pictures else None
        self.source_handles = set(by_handle(table))
        self.table = self._with_derived(table)
        self.columns = by_handle(self.table)
        self._distributions: OrderedDict[str, Distribution] = OrderedDict()
        self._searches: OrderedDict[Query, tuple[Resolved, Job[Selection]]] = OrderedDict()

    @cached_property
    def grid(self) -> list[GridColumn]:
        grid = self.rows.columns()
        if self._derivation is not None:
            derived = [c for c in grid_of(self.table) if c.handle not in self.source_handles]
            grid += self._derivation.in_grid(derived, self._spec.source, self.rows)
        return grid

    def close(self) -> None:
        """Cancel all running searches."""
        for query in list(self._searches):  # a request may be adding one
            self.cancel(query)

    def cancel(self, query: Query) -> None:
        if search := self._searches.pop(query, None):
            search[1].cancel()

    def status(self, query: Query) -> Explored:
        """Start the search for `query`, and wait briefly for it."""
        reply = Explored(
            query,
            self._total,
            has_pictures=bool(self.pictures),
            has_text=self.has_text,
            can_search=bool(searchable(self.columns)),
        )
        if query == NO_QUERY:
            return replace(reply, shown=self._total)
        has_findings = any(item.kind == "finding" for item in query.filters)
        if not self.rows.is_counted or (has_findings and not self._checks.is_over):
            self._checks.start()
            return replace(reply, working=self._checks.progress[0], share=self._checks.progress[1])
        resolved, job = self.search(query)
        reply = replace(reply, query=resolved.query, labels=resolved.labels, note=resolved.note)
        if not job.finishes_within(3 * PATIENCE_SECONDS):
            return replace(reply, working=job.progress[0] or "Starting", share=job.progress[1])
        if job.error is not None:
            self.cancel(query)  # so that the next request tries again
            raise ValueError(error_text(job.error))
        return replace(reply, shown=len(self.numbers(query)), note=job.wait().note or reply.note)

    def search(self, query: Query) -> tuple[Resolved, Job[Selection]]:
        """The conditions of `query`, and the cached job that finds its rows."""
        if (search := self._searches.pop(query, None)) is None:
            has_steps = self.rows.step_output is not None
            resolved = resolve(query, self.columns, self.distribution, self._report, has_steps)
            search = resolved, Job(partial(self._run_search, resolved))
            while len(self._searches) >= _MAX_SEARCHES:
                self.cancel(next(iter(self._searches)))
        self._searches[query] = search
        return search

    def count(self, query: Query) -> int:
        """The number of source rows that `query` selects."""
        return self._count if query == NO_QUERY else len(self._selection(query).positions)

    def positions(self, query: Query, indices: Array | None = None) -> Array:
        """The source positions of the query's rows in the order shown, or of those at `indices`."""
        indices = np.arange(self.count(query)) if indices is None else indices
        if query == NO_QUERY:
            return self._spec.plan.positions(indices)
        return np.asarray(self._selection(query).positions[indices])

    def numbers(self, query: Query) -> range | Array:
        """The grid's row numbers for the query's rows, in the order shown."""
        if query == NO_QUERY:
            return range(self._total) if self.shows_all_rows else self._unfiltered_numbers
        selection = self._selection(query)
        if selection.other_records is not None:
            return selection.other_records
        return self.rows.numbers(selection.positions)

    def read_ahead(self, query: Query, start: int, stop: int) -> None:
        """Fetch the rows around a page, or each would take a pass through a compressed file."""
        if query != NO_QUERY:
            self._read_ahead(self._selection(query).positions, start, stop)

    def distribution(self, handle: str) -> Distribution:
        """The cached distribution of the column with this `handle`."""
        if (distribution := self._distributions.pop(handle, None)) is None:
            data = self.columns[handle].data
            total = data.length if self._spec.source.is_in_memory else self._count
            distribution = Distribution(handle, Sample(data, total))
            while sum(cached.nbytes for cached in self._distributions.values()) > _MAX_CACHED_BYTES:
                self._distributions.popitem(last=False)
        self._distributions[handle] = distribution
        return distribution

    def summary(self, handle: str, query: Query) -> Summary:
        distribution = self.distribution(handle)
        if distribution.axis is None or not query.filters:
            return distribution.summary()
        if distribution.sample.is_complete and self.table.rows == self._count:
            return distribution.summary(self._selection(query).indices)
        return distribution.summary(self.sample(handle, query))

    def sample(self, handle: str, query: Query) -> Sample:
        """A column's values in the rows that pass the query's filters."""
        if not query.filters:
            return self.distribution(handle).sample
        selection, data = self._selection(query), self.columns[handle].data
        if selection.sample is not None:
            return Sample(by_handle(selection.sample)[handle].data, len(selection.indices))
        present = selection.indices[: np.searchsorted(selection.indices, data.length)]
        return Sample(data.pick(present), len(present))

    @cached_property
    def _unfiltered_numbers(self) -> Array:
        return self.rows.numbers(self.positions(NO_QUERY))

    def _with_derived(self, table: Table) -> Table:
        return table if self._derivation is None else self._derivation.added_to(table)

    def _selection(self, query: Query) -> Selection:
        return self.search(query)[1].wait()

    def _run_search(self, resolved: Resolved, job: Job[Selection]) -> Selection:
        spec, query = self._spec, resolved.query
        records, output = self.rows.records, self.rows.step_output
        allowed, note = None, None
        for finding in map(self.rows.by_position, resolved.findings):
            code, no_rows = definition_of(finding), np.zeros(0, np.int64)
            if records and code.display is Display.OTHER_RECORDS:
                return Selection(no_rows, no_rows, other_records=records.others)
            tables = spec.tables() if output is None else output.scan()
            find = rows_of_other_kinds if records and records.mixed_handles(finding) else rows_of
            rows = find(finding, with_progress(tables, self._count, job, "Finding its rows"))
            if len(rows) == len(finding.rows) < finding.count and not code.counts_all_values:
                note = f"Only the first {len(rows)} rows of {finding.code} are known."
            allowed = rows if allowed is None else allowed[np.isin(allowed, rows)]
        sort = None if query.sort is None else (query.sort, query.is_descending)
        selection = select(spec, self._with_derived, resolved.conditions, allowed, sort, job)
        if self.table.rows != self._count and query.filters:
            job.begin("Sampling the rows")
            max_rows = spec.source.rows_within(MAX_SAMPLED_BYTES)
            self._read_ahead(spec.plan.positions(selection.indices[:max_rows]), 0, max_rows, job)
            table = sample_of(replace(spec, plan=spec.plan.select(selection.indices)))
            selection = replace(selection, sample=self._with_derived(replace(table, records=None)))
        self._read_ahead(selection.positions, 0, PAGE_ROWS, job)
        return replace(selection, note=note)

    def _read_ahead(self, rows: Array, start: int, stop: int, job: Job[Any] | None = None) -> None:
        if isinstance(source := self._spec.source, RecordSource):
            reach = source.rows_within(_READ_AHEAD_BYTES)
            nearby = [rows[max(start - reach, 0) : stop + reach], rows[::-1][: reach // 4]]
            progress = no_progress if job is None else job.reporter("Fetching the rows")
            source.data.read_ahead(
                source.numbers(rows[start:stop]), source.numbers(np.concatenate(nearby)), progress
            )
