"""One batch, exactly as iteration yields it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nbfeed.columns import Array, Table
from nbfeed.feed.outputs import Output
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.batch import Batch
from nbfeed.schema.fields import Role
from nbfeed.sources.leaves import Leaf, all_leaves
from nbfeed.views.explorer.whole_value import WholeValue, whole_value
from nbfeed.views.gallery import Gallery, gallery_of, picture_columns, tile_places
from nbfeed.views.grid import PAGE_ROWS, GridColumn, Page, grid_of, page_of


@dataclass(frozen=True)
class Stage:
    """The batch before or after the feed's maps. A page's labels are source rows."""

    title: str | None
    rows: int
    page: Page


@dataclass(frozen=True)
class BatchView:
    """`count` is None for an endless feed. There are no stages where there are no batches."""

    number: int
    count: int | None
    note: str
    stages: list[Stage]


class LastBatch:
    """A map may be random, so all views of a batch are made from one run of it."""

    def __init__(self) -> None:
        self._kept: tuple[FeedSpec, int, Batch] | None = None

    def get(self, spec: FeedSpec, number: int) -> Batch:
        if self._kept is None or self._kept[0] is not spec or self._kept[1] != number:
            self._kept = spec, number, spec.batch(number)
        return self._kept[2]


def pipeline_batch(
    spec: FeedSpec, last: LastBatch, number: int, start: int, first_column: int
) -> BatchView:
    plan = spec.plan
    if plan.batches == 0:
        return BatchView(0, 0, "", [])
    number = number if plan.batches is None else min(number, plan.batches - 1)
    begin, end = plan.span(number)
    epochs = [plan.first_epoch + at // len(plan.source) for at in (begin, end - 1)]
    note = f"epoch {epochs[0]}" if epochs[0] == epochs[1] else f"epochs {epochs[0]} to {epochs[1]}"
    if end - begin < plan.rows_per_batch:
        note += f", short of {plan.rows_per_batch:,}"
    stages = [_source_stage(spec, begin, end, start, first_column)]
    if spec.steps:
        finished, zoned = _after_steps(spec, last.get(spec, number))
        after = _leaf_stage(finished, start, first_column, zoned)
        title = f"After {', '.join(map(str, spec.steps))}"
        stages = [replace(stages[0], title="Before"), replace(after, title=title)]
    return BatchView(number, plan.batches, note, stages)


def kept_batch(
    kept: list[list[Leaf]], is_all: bool, number: int, start: int, first_column: int
) -> BatchView:
    """A batch of something that can only be iterated."""
    if not kept:
        return BatchView(0, 0, "", [])
    number = min(number, len(kept) - 1)
    note = "" if is_all else f"only the first {len(kept):,} batches are kept"
    return BatchView(number, len(kept), note, [_leaf_stage(kept[number], start, first_column)])


def pipeline_cell(
    spec: FeedSpec, last: LastBatch, number: int, stage: int, row: int, column: int, start: int
) -> WholeValue:
    """A cell of batch `number`, before the steps or, in stage 1, after them."""
    if stage:
        finished, zoned = _after_steps(spec, last.get(spec, number))
        return leaf_cell(finished, row, column, start, zoned)
    found = grid_of(spec.source.take(spec.plan.rows(number)[row : row + 1]))[column]
    return whole_value(found.read(np.arange(1))[0], start, found.is_utc)


def pipeline_gallery(
    spec: FeedSpec,
    last: LastBatch,
    number: int,
    stage: int,
    start: int,
    column: int,
    is_large: bool,
) -> Gallery:
    """The pictures of batch `number`, before the steps or, in stage 1, after them."""
    if not stage:
        return table_gallery(spec.source.take(spec.plan.rows(number)), start, column, is_large)
    return table_gallery(
        Output(spec.epoch(0)).table_of(last.get(spec, number)), start, column, is_large
    )


def table_gallery(table: Table, start: int, column: int, is_large: bool) -> Gallery:
    table = table.storable()
    keys = picture_columns(table)
    places = tile_places(start, table.rows * bool(keys), is_large, PAGE_ROWS)
    shown = table.pick(places) if keys else table
    return gallery_of(shown, keys, column, places.tolist(), places, table.rows, is_large)


def leaf_cell(
    found: Sequence[Leaf], row: int, column: int, start: int, zoned: Collection[str] = ()
) -> WholeValue:
    """Its padding is known where the batch has the mask that `pad` adds."""
    leaf, length = found[column], None
    for mask in (one.array for one in found if one.key == f"{leaf.key}_mask"):
        if mask.dtype == bool and mask.ndim == 2 and mask.shape == leaf.array.shape[:2]:
            kept = int(mask[row].sum())
            length = kept if mask[row, :kept].all() else None
    return whole_value(np.atleast_1d(leaf.array)[row], start, leaf.key in zoned, length)


def _after_steps(spec: FeedSpec, batch: Batch) -> tuple[list[Leaf], set[str]]:
    """A batch's arrays, and the keys of those that hold times with a zone, which no array tells."""
    found, weights = all_leaves(batch.structured()), spec.source.schema.weights
    found = [replace(leaf, key=weights) if leaf.is_extra and weights else leaf for leaf in found]
    if not any(field.type.zone for field in spec.source.schema.fields):
        return found, set()
    schema = batch.table().schema
    bare = {Role.FEATURE: "features", Role.TARGET: "target"}
    return found, {
        bare[field.role] if schema.forms[field.role] == "array" else field.name
        for field in schema.fields
        if field.type.zone
    }


def _source_stage(spec: FeedSpec, begin: int, end: int, start: int, first_column: int) -> Stage:
    """Only the rows on the page are read: a column has one dtype and shape in every batch."""
    count = end - begin
    shown = _page_rows(count, start)
    rows = spec.plan.between(begin + int(shown[0]), begin + int(shown[-1]) + 1)
    spec.prepare()
    grid = grid_of(spec.source.take(rows))
    page = page_of(grid, np.arange(len(rows)), labels=rows.tolist(), first_column=first_column)
    typed = [
        replace(column, type=_tensor_type(grid[column.id].read(np.arange(1)), count))
        for column in page.columns
    ]
    return Stage(None, count, replace(page, rows=shown.tolist(), columns=typed))


def _leaf_stage(
    found: Sequence[Leaf], start: int, first_column: int, zoned: Collection[str] = ()
) -> Stage:
    arrays = [np.atleast_1d(leaf.array) for leaf in found]
    grid = [
        GridColumn(
            leaf.key,
            _tensor_type(leaf.array),
            leaf.is_target,
            len(array),
            array.__getitem__,
            leaf.key in zoned,
            is_extra=leaf.is_extra,
        )
        for leaf, array in zip(found, arrays, strict=True)
    ]
    count = max(map(len, arrays), default=0)
    return Stage(None, count, page_of(grid, _page_rows(count, start), first_column=first_column))


def _page_rows(count: int, start: int) -> Array:
    start = start if start < count else 0
    return np.arange(start, min(start + PAGE_ROWS, count))


def _tensor_type(array: Array, rows: int | None = None) -> str:
    return f"{array.dtype.name} {array.shape if rows is None else (rows, *array.shape[1:])}"
