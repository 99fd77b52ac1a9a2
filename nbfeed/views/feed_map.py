"""The whole feed at a glance: each batch's size and mix of labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from nbfeed.checks.distribution import spread_rows
from nbfeed.columns import Array, Table
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.data import sample_rows
from nbfeed.engine.pipeline import Pipeline
from nbfeed.engine.plan import Plan
from nbfeed.views.grid import shown_key
from nbfeed.views.summaries import measure_target, target_bins, usable_target

_MOST_BATCHES = 200
_MOST_ROWS_A_BATCH = 1024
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
    numbers = _evenly(batches)
    if len(numbers) < batches:
        notes.append(f"{len(numbers)} of {batches:,} batches, evenly spaced")
    spans = [plan.span(number) for number in numbers]
    rows = [_some_rows(plan, start, stop) for start, stop in spans]
    drawn = _drawn(pipeline.table, numbers, [stop - start for start, stop in spans], rows)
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
    return _drawn(
        table, numbers, [sizes[n] for n in numbers], [np.arange(*spans[n]) for n in numbers]
    )


def _some_rows(plan: Plan, start: int, stop: int) -> Array:
    rows = plan.between(start, min(stop, start + max(len(plan.source), _MOST_ROWS_A_BATCH)))
    return (
        rows
        if len(rows) <= _MOST_ROWS_A_BATCH
        else rows[sample_rows(len(rows), _MOST_ROWS_A_BATCH)]
    )


def _evenly(batches: int) -> list[int]:
    shown = min(batches, _MOST_BATCHES)
    return [at * (batches - 1) // max(shown - 1, 1) for at in range(shown)]


def _drawn(table: Table, numbers: list[int], sizes: list[int], rows: list[Array]) -> FeedMap:
    target, largest = usable_target(table, table.rows), max(sizes, default=1)
    if target is None or not numbers:
        plain = [MapBatch(n, size, []) for n, size in zip(numbers, sizes, strict=True)]
        return FeedMap(None, [], plain, largest, [], [])
    data = target.data
    # The classes come from the column, not from these rows, so a colour keeps its meaning.
    bins = target_bins(measure_target(data, spread_rows(data, 100_000, 16 << 20)))
    codes = bins.codes(measure_target(data, np.concatenate(rows)))
    classes = bins.labels + ["other"] * int(codes.max(initial=-1) >= len(bins.labels))
    classes += ["missing"] * int(codes.min(initial=0) < 0)
    parts = np.split(codes % max(len(classes), 1), starts_of(list(map(len, rows)))[1:-1])
    batches = [
        MapBatch(number, size, np.bincount(part, minlength=len(classes)).tolist())
        for number, size, part in zip(numbers, sizes, parts, strict=True)
    ]
    return FeedMap(shown_key(target.key), classes, batches, largest, [], [])
