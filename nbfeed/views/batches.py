"""One batch, exactly as iteration yields it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nbfeed.audit.sampling import HostRun
from nbfeed.columns import Array
from nbfeed.engine.leaves import Leaf, leaves
from nbfeed.engine.pipeline import Pipeline
from nbfeed.views.grid import PAGE_ROWS, GridColumn, Page, page_of


@dataclass(frozen=True)
class Stage:
    """The batch before or after the feed's maps. A page's labels are source rows."""

    title: str | None
    rows: int
    page: Page


@dataclass(frozen=True)
class Batch:
    """`count` is None for an endless feed. There are no stages where there are no batches."""

    number: int
    count: int | None
    note: str
    stages: list[Stage]


def pipeline_batch(pipeline: Pipeline, number: int, start: int, first_column: int) -> Batch:
    plan = pipeline.plan
    if plan.batches == 0:
        return Batch(0, 0, "", [])
    number = number if plan.batches is None else min(number, plan.batches - 1)
    begin, end = plan.span(number)
    epochs = [plan.first_epoch + at // len(plan.source) for at in (begin, end - 1)]
    note = f"epoch {epochs[0]}" if epochs[0] == epochs[1] else f"epochs {epochs[0]} to {epochs[1]}"
    if end - begin < plan.batch_size:
        note += f", short of {plan.batch_size:,}"
    stages = [_source_stage(pipeline, begin, end, start, first_column)]
    if pipeline.steps:
        rows = plan.rows(number)
        finished = leaves(pipeline.finish(pipeline.source_batch(rows), number, rows))
        after = _leaf_stage(finished, start, first_column)
        title = f"After {', '.join(map(str, pipeline.steps))}"
        stages = [replace(stages[0], title="Before"), replace(after, title=title)]
    return Batch(number, plan.batches, note, stages)


def kept_batch(run: HostRun, number: int, start: int, first_column: int) -> Batch:
    """A batch of an input function whose result can only be iterated."""
    if not run.kept:
        return Batch(0, 0, "", [])
    number = min(number, len(run.kept) - 1)
    is_all = run.has_ended and len(run.kept) == len(run.sizes)
    note = "" if is_all else f"only the first {len(run.kept):,} batches are kept"
    return Batch(number, len(run.kept), note, [_leaf_stage(run.kept[number], start, first_column)])


def _source_stage(pipeline: Pipeline, begin: int, end: int, start: int, first_column: int) -> Stage:
    """Only the rows on the page are read: a column has one dtype and shape in every batch."""
    table, count = pipeline.table, end - begin
    shown = _page_rows(count, start)
    rows = pipeline.plan.between(begin + int(shown[0]), begin + int(shown[-1]) + 1)
    grid = [
        GridColumn(c.key, "", n >= len(table.features), table.rows, c.data.batch)
        for n, c in enumerate(table.columns)
    ]
    page = page_of(grid, rows, labels=rows.tolist(), first_column=first_column)
    typed = [
        replace(column, type=_tensor_type(grid[column.id].read(rows[:1]), count))
        for column in page.columns
    ]
    return Stage(None, count, replace(page, rows=shown.tolist(), columns=typed))


def _leaf_stage(found: Sequence[Leaf], start: int, first_column: int) -> Stage:
    arrays = [np.atleast_1d(leaf.array) for leaf in found]
    grid = [
        GridColumn(
            leaf.key, _tensor_type(leaf.array), leaf.is_target, len(array), array.__getitem__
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
