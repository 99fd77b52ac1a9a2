"""The Batches tab: the feed's options, and each batch exactly as iteration yields it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from nbfeed.columns import Array, Table
from nbfeed.feed.outputs import Output
from nbfeed.feed.plan import Plan
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.batch import Batch
from nbfeed.findings import DataError
from nbfeed.findings.wording import counted
from nbfeed.kinds import KINDS
from nbfeed.schema.fields import Role
from nbfeed.sources.batches import BARE_KEYS, Arrays
from nbfeed.sources.blocks import BatchList
from nbfeed.views.controls import FeedOptions, parse_field
from nbfeed.views.explorer.whole_value import WholeValue, whole_value
from nbfeed.views.gallery import Gallery, gallery_of, picture_columns
from nbfeed.views.grid import PAGE_ROWS, GridColumn, Page, grid_of, page_of, page_rows
from nbfeed.views.requests import Index, request
from nbfeed.views.tabs.feed_map import FeedMap, map_of_feed, map_of_table
from nbfeed.views.tabs.host_map import HostMap, host_map
from nbfeed.views.tabs.tab import State, Tab
from nbfeed.views.texts import RowText, has_text, row_text


@dataclass(frozen=True)
class Stage:
    """A batch before or after the feed's steps. The page's labels are source rows."""

    title: str | None
    rows: int
    page: Page
    has_text: bool = False


@dataclass(frozen=True)
class BatchView:
    """One batch. `count` is the number of batches, or None for an endless feed.

    `left_out` describes the rows that are in no batch, although no remainder is dropped.
    """

    number: int
    count: int | None
    note: str
    stages: list[Stage]
    left_out: str | None = None


class BatchesTab(Tab):
    """`stage` is 0 before the feed's steps and 1 after them."""

    name = "Batches"
    _last_batch: tuple[FeedSpec, int, Batch] | None = None

    @request()
    def set_options(self, **changes: Unpack[FeedOptions]) -> State:
        parsed = {name: parse_field(name, value) for name, value in changes.items()}
        session, cuts = self.session, self.session.controls.batch_cuts
        session.controls.change(parsed, session.model.feed.spec)
        # A step may fail on batches of another size.
        if session.controls.batch_cuts != cuts and session.model.rows.steps:
            session.edit()
        return self.current_state(seconds=0)

    @request()
    def batch(self, number: Index, start: Index = 0, first_column: Index = 0) -> BatchView:
        """A page of batch `number`, or of the last batch if there are fewer."""
        kept = self.session.model.kept
        count = self.session.spec().plan.batches if kept is None else len(kept.batches)
        left_out = _unshared_note(self.session.spec().plan) if kept is None else None
        if count == 0:
            return BatchView(0, 0, "", [], left_out)
        number = number if count is None else min(number, count - 1)
        if kept is not None:
            note = "" if kept.is_complete else f"only the first {count:,} batches are kept"
            stage = _array_stage(*self._arrays(number), start, first_column)
            if (indices := self.session.model.rows.dataset_indices) is not None:
                in_batch = indices[sum(kept.checked_sizes[:number]) :]
                labels = [str(index) for index in in_batch[stage.page.rows]]
                stage = replace(stage, page=replace(stage.page, labels=labels))
            return BatchView(number, count, note, self._with_text(number, [stage]))
        plan = (spec := self.session.spec()).plan
        begin, end = plan.span(number)
        first, last = (plan.first_epoch + row // len(plan.source) for row in (begin, end - 1))
        note = f"epoch {first}" if first == last else f"epochs {first} to {last}"
        if end - begin < plan.rows_per_batch:
            note += f", short of {plan.rows_per_batch:,}"
        stages = [_source_stage(spec, begin, end, start, first_column)]
        if spec.steps:
            after = _array_stage(*self._arrays(number), start, first_column)
            title = f"After {', '.join(map(str, spec.steps))}"
            if (batch := self._after_steps(number)).feature_names is not None:
                title += f", whose features are one matrix, {_tensor_type(batch.sides()[0])}"
            stages = [replace(stages[0], title="Before"), replace(after, title=title)]
        return BatchView(number, count, note, self._with_text(number, stages), left_out)

    @request()
    def batch_cell(
        self, number: Index, stage: Index, row: Index, column: Index, start: Index = 0
    ) -> WholeValue:
        """One cell in full. Its padding is marked if the batch has the mask that `pad` adds."""
        if self.session.model.kept is None and not stage:
            spec = self.session.spec()
            cells = grid_of(spec.source.take(spec.plan.rows(number)[row : row + 1]))[column]
            return whole_value(cells.read(np.arange(1))[0], start, cells.zone)
        arrays, zones = self._arrays(number)
        ((_, key), array), length = list(arrays.items())[column], None
        of_kinds = {kind.mask_key(key) for kind in KINDS}
        for (_, name), mask in arrays.items():
            is_mask = name in of_kinds or (name == f"{key}_mask" and mask.dtype == bool)
            if is_mask and mask.ndim == 2 and mask.shape == array.shape[:2]:
                unmasked = int(mask[row].sum())
                length = unmasked if mask[row, :unmasked].all() else None
        return whole_value(np.atleast_1d(array)[row], start, zones.get(key), length)

    @request()
    def batch_gallery(
        self, number: Index, stage: Index, start: Index, column: Index = 0, is_large: bool = False
    ) -> Gallery:
        """A page of the batch's pictures."""
        keys = picture_columns(table := self._table(number, stage).storable())
        places = page_rows(start, table.rows if keys else 0, 1 if is_large else PAGE_ROWS)
        shown = table.pick(places) if keys else table
        return gallery_of(shown, keys, column, places.tolist(), places, table.rows, is_large)

    @request()
    def batch_text(
        self, number: Index, stage: Index, index: Index, starts: tuple[Index, ...] = ()
    ) -> RowText:
        """One row of the batch as text. `starts` has each passage's first token."""
        if index >= (table := self._table(number, stage)).rows:
            return RowText(index, [])
        return row_text(table.pick(np.array([index])), index, self.session.text_options(starts))

    @request()
    def feed_map(self) -> FeedMap:
        if self.session.model.kept is None:
            return map_of_feed(self.session.spec())
        return map_of_table(
            self.session.model.rows.table, self.session.model.rows.batch_sizes or []
        )

    @request()
    def host_map(self) -> HostMap | None:
        host_rows = self.session.model.host_rows
        return host_map(host_rows) if host_rows is not None and len(host_rows.rows) > 1 else None

    def _table(self, number: int, stage: int) -> Table:
        if (kept := self.session.model.kept) is not None:
            return BatchList([kept.batches[number]]).load()
        if stage:
            return Output(self.session.spec().epoch(0)).table_of(self._after_steps(number))
        return (spec := self.session.spec()).source.take(spec.plan.rows(number))

    def _with_text(self, number: int, stages: list[Stage]) -> list[Stage]:
        """The stages, each saying whether it can be shown as text."""
        tokenizer = self.session.checker.tokenizer
        if tokenizer is None and not self.session.explorer.has_text:
            return stages
        with suppress(DataError):  # a batch that makes no table can still be shown as its arrays
            return [
                replace(stage, has_text=has_text(self._table(number, n), tokenizer))
                for n, stage in enumerate(stages)
            ]
        return stages

    def _after_steps(self, number: int) -> Batch:
        """The cached batch. A map may be random, so all views of a batch come from one run."""
        spec, last = self.session.spec(), self._last_batch
        if last is None or last[0] is not spec or last[1] != number:
            last = self._last_batch = spec, number, spec.batch(number)
        return last[2]

    def _arrays(self, number: int) -> tuple[Arrays, dict[str, str]]:
        """A batch's arrays, and the zones of those with times, which NumPy cannot mark."""
        if (kept := self.session.model.kept) is not None:
            return kept.batches[number].all_arrays(), {}
        batch = self._after_steps(number)
        arrays = batch.flattened().all_arrays()
        bare_keys = BARE_KEYS | {Role.TARGET: batch.target_name}
        if not isinstance(batch.sides()[1], Mapping):
            bare, named = ((Role.TARGET, keys[Role.TARGET]) for keys in (BARE_KEYS, bare_keys))
            arrays = {named if name == bare else name: array for name, array in arrays.items()}
        if (names := batch.feature_names) is not None:  # show the matrix's columns by name
            matrix = arrays.pop((Role.FEATURE, BARE_KEYS[Role.FEATURE]))
            arrays = {(Role.FEATURE, name): matrix[:, n] for n, name in enumerate(names)} | arrays
        if not any(field.type.zone for field in self.session.spec().source.schema.fields):
            return arrays, {}
        schema = batch.table().schema
        return arrays, {
            bare_keys[f.role] if schema.forms[f.role] == "array" else f.name: f.type.zone
            for f in schema.fields
            if f.type.zone
        }


def _unshared_note(plan: Plan) -> str | None:
    if not plan.unshared_rows:
        return None
    return (
        f"The last batch is left out: it has {counted(plan.unshared_rows, 'row')}, "
        f"too few for {plan.replicas:,} replicas."
    )


def _source_stage(spec: FeedSpec, begin: int, end: int, start: int, first_column: int) -> Stage:
    """A page of a batch before the steps. Only the page's rows are read."""
    count = end - begin
    shown = page_rows(start, count)
    rows = spec.plan.between(begin + int(shown[0]), begin + int(shown[-1]) + 1)
    spec.prepare()
    grid = grid_of(spec.source.take(rows))
    page = page_of(grid, np.arange(len(rows)), labels=rows.tolist(), first_column=first_column)
    typed = [
        replace(column, type=_tensor_type(grid[column.id].read(np.arange(1)), count))
        for column in page.columns
    ]
    return Stage(None, count, replace(page, rows=shown.tolist(), columns=typed))


def _array_stage(arrays: Arrays, zones: Mapping[str, str], start: int, first_column: int) -> Stage:
    grid = [
        GridColumn(
            key,
            _tensor_type(array),
            role is Role.TARGET,
            len(np.atleast_1d(array)),
            np.atleast_1d(array).__getitem__,
            zone=zones.get(key),
            is_extra=role is Role.WEIGHT,
        )
        for (role, key), array in arrays.items()
    ]
    count = max((len(np.atleast_1d(array)) for array in arrays.values()), default=0)
    return Stage(None, count, page_of(grid, page_rows(start, count), first_column=first_column))


def _tensor_type(array: Array, rows: int | None = None) -> str:
    return f"{array.dtype.name} {array.shape if rows is None else (rows, *array.shape[1:])}"
