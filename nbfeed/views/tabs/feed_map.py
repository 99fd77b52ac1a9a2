"""The whole feed at a glance: each batch's size and mix of labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from nbfeed.checks.distribution import spread_rows
from nbfeed.columns import Array, ColumnData, Table
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.data import sample_rows
from nbfeed.columns.table import concat_tables
from nbfeed.feed.pipeline import Pipeline
from nbfeed.feed.plan import Plan
from nbfeed.sources.source import MemorySource, RowSource
from nbfeed.views.cells import shown_label
from nbfeed.views.explorer.axis import Classes, target_axis
from nbfeed.views.explorer.values import target_values, usable_target

_MOST_BATCHES = 200
_MOST_CLASSES = 10
_MOST_ROWS_A_BATCH = 1024
_MOST_READ_BYTES = 256 << 20
_MOST_DRAWN_EPOCHS = 40
_EPOCHS_OF_AN_ENDLESS_FEED = 3


@dataclass(frozen=True)
class MapBatch:
    number: int
    rows: int
    counts: list[int]


@dataclass(frozen=True)
class FeedMap:
    """`epochs` says where each later epoch starts, from 0 to 1 along the map."""

    target: str | None
    classes: list[str]
    batches: list[MapBatch]
    batch_size: int
    epochs: list[float]
    notes: list[str]


def pipeline_map(pipeline: Pipeline) -> FeedMap:
    plan, notes = pipeline.plan, []
    if plan.batches is None:
        batches = -(-_EPOCHS_OF_AN_ENDLESS_FEED * len(plan.source) // plan.batch_size)
        notes.append(f"the first {_EPOCHS_OF_AN_ENDLESS_FEED} epochs of an endless feed")
    else:
        batches = plan.batches
    source = pipeline.source
    pipeline.prepare()
    # Records are read whole, though only their target is wanted.
    most_rows = source.rows_within(_MOST_READ_BYTES) + 1
    if not source.has_random_access and batches > (near := most_rows // plan.batch_size + 1):
        notes.append(f"the first {near:,} of {batches:,} batches")
        batches = near
    numbers = _evenly(batches)
    if len(numbers) < batches:
        notes.append(f"{len(numbers)} of {batches:,} batches, evenly spaced")
    spans = [plan.span(number) for number in numbers]
    each = _MOST_ROWS_A_BATCH if source.is_in_memory else most_rows // _MOST_BATCHES + 1
    rows = [_some_rows(plan, start, stop, min(each, _MOST_ROWS_A_BATCH)) for start, stop in spans]
    sample = (
        source.outline if source.is_in_memory else Pipeline.of(source).sample(100_000, 16 << 20)
    )
    drawn = _drawn(sample, source, numbers, [stop - start for start, stop in spans], rows)
    if drawn.target is not None and any(
        len(r) < b - a for r, (a, b) in zip(rows, spans, strict=True)
    ):
        notes.append("each mix from a sample of its batch")
    starts = range(len(plan.source), spans[-1][1], len(plan.source)) if spans else range(0)
    line = batches * plan.batch_size
    epochs = [start / line for start in starts] if len(starts) < _MOST_DRAWN_EPOCHS else []
    return replace(drawn, batch_size=plan.batch_size, epochs=epochs, notes=notes)


def stacked_map(table: Table, sizes: Sequence[int]) -> FeedMap:
    """For batches that lie end to end in `table`."""
    spans = list(pairwise(np.minimum(starts_of(sizes), table.rows).tolist()))
    numbers = _evenly(len(sizes))
    rows = [np.arange(*spans[n]) for n in numbers]
    return _drawn(table, MemorySource(table), numbers, [sizes[n] for n in numbers], rows)


def _some_rows(plan: Plan, start: int, stop: int, most: int) -> Array:
    rows = plan.between(start, min(stop, start + max(len(plan.source), most)))
    return rows if len(rows) <= most else rows[sample_rows(len(rows), most)]


def _evenly(batches: int) -> list[int]:
    shown = min(batches, _MOST_BATCHES)
    return [at * (batches - 1) // max(shown - 1, 1) for at in range(shown)]


def _drawn(
    table: Table, source: RowSource, numbers: list[int], sizes: list[int], rows: list[Array]
) -> FeedMap:
    """`table` holds the source's rows, or a sample of them."""
    target, largest = usable_target(table, table.rows), max(sizes, default=1)
    if target is None or not numbers:
        plain = [MapBatch(n, size, []) for n, size in zip(numbers, sizes, strict=True)]
        return FeedMap(None, [], plain, largest, [], [])
    data = target.data
    # The classes come from the column, not from these rows, so a colour keeps its meaning.
    axis = target_axis(target_values(data, spread_rows(data, 100_000, 16 << 20)), _MOST_CLASSES)
    fed = _cells(source, table.columns.index(target), np.concatenate(rows))
    values = target_values(fed, slice(0, fed.length))
    if isinstance(axis, Classes) and len(axis.labels) == len(axis.classes):
        axis = replace(axis, labels=[*axis.labels, "other"])  # for those that a sample lacked
    codes, labels = axis.codes(values), [*axis.labels, "missing", "infinite"]
    drawn = [code for code, count in enumerate(axis.counts(codes)) if count]
    classes = [labels[code] for code in drawn]
    parts = np.split(np.searchsorted(drawn, codes), starts_of(list(map(len, rows)))[1:-1])
    batches = [
        MapBatch(number, size, np.bincount(part, minlength=len(classes)).tolist())
        for number, size, part in zip(numbers, sizes, parts, strict=True)
    ]
    return FeedMap(shown_label(target.key), classes, batches, largest, [], [])


def _cells(source: RowSource, place: int, rows: Array) -> ColumnData:
    """One column's, with the rest of each row let go as it comes."""
    only = (Table.of([table.columns[place]], source.schema.forms) for table in source.scan(rows))
    return concat_tables(list(only)).data[0]
