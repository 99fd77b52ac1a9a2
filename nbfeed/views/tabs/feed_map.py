"""The whole feed at a glance: each batch's size and mix of labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from time import monotonic

import numpy as np

from nbfeed.columns import Array, ColumnData, Table
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.data import sample_rows
from nbfeed.columns.row_measures import all_or_sampled_rows, measure
from nbfeed.columns.table import concat_tables
from nbfeed.feed.plan import Plan
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.batch import Batch
from nbfeed.feed.steps.pad import Pad
from nbfeed.findings.wording import counted
from nbfeed.schema.fields import Role
from nbfeed.sources.batches import FlatBatch
from nbfeed.sources.blocks import BatchList
from nbfeed.sources.source import MemorySource, RowSource
from nbfeed.views.cells import shown_label
from nbfeed.views.explorer.axis import Classes, target_axis
from nbfeed.views.explorer.values import target_values, usable_target
from nbfeed.views.model import list_keys
from nbfeed.views.numbers import share

_MAX_BATCHES = 200
_MAX_CLASSES = 40
_MAX_ORIGINS = 32
_MAX_ROWS_IN_MEMORY = 1_000_000
_MAX_ROWS_OF_FILES = 200_000
_MAX_READ_BYTES = 256 << 20
_MAX_MARKED_EPOCHS = 40
_ENDLESS_EPOCHS = 3
_MAX_SAMPLING_SECONDS = 1.0
_MIN_SAMPLED_BATCHES = 4


@dataclass(frozen=True)
class MapBatch:
    """One batch's column in the map."""

    number: int
    rows: int
    counts: list[int]  # rows in each class; from a sample if they add up to less than `rows`
    origins: list[int] = field(default_factory=list)  # some rows' source positions, 0 to 1,000


@dataclass(frozen=True)
class FeedMap:
    """The picture above the batches."""

    target: str | None
    classes: list[str]
    coloured: int  # the classes after this many gather other or missing values
    batches: list[MapBatch]
    batch_size: int
    epochs: list[float]  # where each later epoch starts, from 0 to 1 along the map
    notes: list[str]
    padding: str | None = None
    first_epoch: int = 0


def evenly(batches: int, limit: int) -> list[int]:
    """At most `limit` batch numbers, evenly spaced from the first to the last."""
    shown = min(batches, limit)
    return [index * (batches - 1) // max(shown - 1, 1) for index in range(shown)]


def sampled_batches(spec: FeedSpec, numbers: list[int]) -> Iterator[tuple[int, Batch]]:
    """Yield batches until time runs out, in an order that keeps them spread over the feed."""
    stop, order = monotonic() + _MAX_SAMPLING_SECONDS, np.arange(len(numbers))
    if spec.source.has_random_access:
        order = np.argsort(order * (5**0.5 - 1) / 2 % 1)
    for done, index in enumerate(order):
        if done >= _MIN_SAMPLED_BATCHES and monotonic() > stop:
            return
        yield numbers[index], spec.batch(numbers[index])


def map_of_feed(spec: FeedSpec) -> FeedMap:
    plan, source, notes = spec.plan, spec.source, []
    if plan.batches is None:
        batches = -(-_ENDLESS_EPOCHS * len(plan.source) // plan.batch_size)
        notes.append(f"the first {_ENDLESS_EPOCHS} epochs of an endless feed")
    else:
        batches = plan.batches
    spec.prepare()
    reachable = _affordable_rows(source) // plan.batch_size + 1
    if not source.has_random_access and batches > reachable:
        notes.append(f"the first {reachable:,} of {batches:,} batches")
        batches = reachable
    numbers = evenly(batches, _MAX_BATCHES)
    # Only a map can change the targets or the number of rows.
    result = (_after_maps if spec.schema is None else _from_source)(spec, numbers)
    if len(result.batches) < batches:
        notes.append(f"{len(result.batches)} of {batches:,} batches")
    if result.target is not None and any(sum(b.counts) < b.rows for b in result.batches):
        notes.append("each mix from a sample of its batch")
    first_epoch, epochs = _epochs(plan, batches)
    tallest = max(result.batch_size, plan.rows_per_batch)
    if not plan.is_in_order:
        placed = [replace(batch, origins=_origins(spec, batch.number)) for batch in result.batches]
        result = replace(result, batches=placed)
    return replace(
        result,
        batch_size=tallest,
        epochs=epochs,
        notes=result.notes + notes,
        padding=_padding(spec, numbers),
        first_epoch=first_epoch,
    )


def map_of_table(table: Table, sizes: Sequence[int]) -> FeedMap:
    """The map of batches of these `sizes`, which lie end to end in `table`."""
    spans = list(pairwise(np.minimum(starts_of(sizes), table.rows).tolist()))
    numbers = evenly(len(sizes), _MAX_BATCHES)
    rows = [np.arange(*spans[n]) for n in numbers]
    result = _class_counts(table, MemorySource(table), numbers, [sizes[n] for n in numbers], rows)
    notes = [f"{len(numbers)} of {len(sizes):,} batches"] if len(numbers) < len(sizes) else []
    return replace(result, notes=notes)


def _from_source(spec: FeedSpec, numbers: list[int]) -> FeedMap:
    plan, source = spec.plan, spec.source
    spans = [plan.span(number) for number in numbers]
    rows_per_batch = _affordable_rows(source) // max(len(numbers), 1) + 1
    rows = [_some_rows(plan, start, stop, rows_per_batch) for start, stop in spans]
    sample = (
        source.outline if source.is_in_memory else FeedSpec.of(source).sample(100_000, 16 << 20)
    )
    return _class_counts(sample, source, numbers, [stop - start for start, stop in spans], rows)


def _after_maps(spec: FeedSpec, numbers: list[int]) -> FeedMap:
    targets, sizes = {}, {}
    for number, batch in sampled_batches(spec, numbers):
        flat = batch.flattened()
        first_target = [item for item in flat.arrays.items() if item[0][0] is Role.TARGET][:1]
        sizes[number], targets[number] = flat.rows, FlatBatch(dict(first_target), flat.forms)
    numbers = sorted(sizes)
    table = BatchList([targets[number] for number in numbers]).load()
    result = map_of_table(table, [sizes[number] for number in numbers])
    batches = [replace(batch, number=numbers[batch.number]) for batch in result.batches]
    name = spec.source.schema.bare_name(Role.TARGET) if result.target == "target" else None
    target = result.target if name is None else shown_label(name)
    return replace(result, target=target, batches=batches, notes=["after the maps"])


def _epochs(plan: Plan, batches: int) -> tuple[int, list[float]]:
    """The epoch of the first batch, and where later ones start, from 0 to 1 along the map."""
    rows, skipped_rows = len(plan.source) or 1, plan.skipped * plan.batch_size
    passed = skipped_rows // rows
    end = plan.span(batches - 1)[1] if batches else 0
    starts = range((passed + 1) * rows, end, rows)
    marked = starts if len(starts) < _MAX_MARKED_EPOCHS else ()
    width = batches * plan.batch_size
    return plan.first_epoch + passed, [(start - skipped_rows) / width for start in marked]


def _origins(spec: FeedSpec, number: int) -> list[int]:
    rows = _some_rows(spec.plan, *spec.plan.span(number), _MAX_ORIGINS)
    return [int(row) * 1000 // max(spec.source.rows - 1, 1) for row in rows]


def _padding(spec: FeedSpec, numbers: list[int]) -> str | None:
    """A sentence on the share of a column of lists that is padding, or would be."""
    plan, source = spec.plan, spec.source
    key, pad = _padded_column(spec)
    affordable = _affordable_rows(source) // plan.rows_per_batch
    numbers = [numbers[index] for index in evenly(len(numbers), affordable)]
    if key is None or not numbers:
        return None
    batches = [plan.rows(number) for number in numbers]
    cells = _cells(source, list(source.schema).index(key), np.concatenate(batches))
    lengths = measure(cells, slice(0, cells.length), "length").values.fill_null(0).to_numpy()
    padding, total = _padding_counts(lengths, list(map(len, batches)), pad)
    text = f"{share(padding, total)} of {shown_label(key)}"
    if len(numbers) != plan.batches:
        text += f", in {counted(len(numbers), 'batch')}"
    return f"Padding {'is' if pad else 'would be'} {text}."


def _padded_column(spec: FeedSpec) -> tuple[str | None, Pad | None]:
    """The list column that is bucketed, or else padded, or else first, and any step to pad it."""
    pads = {key: s for s in spec.steps if isinstance(s, Pad) for key in s.values}
    lists = list_keys(spec.source.schema, spec.steps)
    bucketed = [spec.plan.bucket.key] if spec.plan.bucket else []
    keys = (key for key in [*bucketed, *pads, *lists] if key in lists)
    return next(((key, pads.get(key)) for key in keys), (None, None))


def _padding_counts(lengths: Array, sizes: list[int], pad: Pad | None) -> tuple[int, int]:
    """The elements that are padding, and all elements, in batches of these sizes."""
    if pad and pad.max_length:
        lengths = np.minimum(lengths, pad.max_length)
    widths = np.maximum.reduceat(lengths, starts_of(sizes)[:-1])
    if pad and pad.length:
        widths = np.maximum(widths, pad.length)
    total = int(widths @ sizes)
    return total - int(lengths.sum()), total


def _affordable_rows(source: RowSource) -> int:
    """How many rows the map may read. Records are read whole, for their target alone."""
    if source.is_in_memory:
        return _MAX_ROWS_IN_MEMORY
    return min(source.rows_within(_MAX_READ_BYTES) + 1, _MAX_ROWS_OF_FILES)


def _some_rows(plan: Plan, start: int, stop: int, limit: int) -> Array:
    rows = plan.between(start, min(stop, start + max(len(plan.source), limit)))
    return rows if len(rows) <= limit else rows[sample_rows(len(rows), limit)]


def _class_counts(
    table: Table, source: RowSource, numbers: list[int], sizes: list[int], rows: list[Array]
) -> FeedMap:
    """The map of the target's classes in each batch's `rows`. `table` is a sample of `source`."""
    target, largest = usable_target(table, table.rows), max(sizes, default=1)
    if target is None or not numbers:
        plain = [MapBatch(n, size, []) for n, size in zip(numbers, sizes, strict=True)]
        return FeedMap(None, [], 0, plain, largest, [], [])
    data = target.data
    # The classes come from the column, not from these rows, so a colour keeps its meaning.
    axis = target_axis(
        target_values(data, all_or_sampled_rows(data, 100_000, 16 << 20)), _MAX_CLASSES
    )
    cells = _cells(source, table.columns.index(target), np.concatenate(rows))
    values = target_values(cells, slice(0, cells.length))
    if isinstance(axis, Classes) and len(axis.labels) == len(axis.classes):
        axis = replace(axis, labels=[*axis.labels, "other"])  # for those that a sample lacked
    codes, labels = axis.codes(values), [*axis.labels, "missing", "infinite"]
    present = [code for code, count in enumerate(axis.counts(codes)) if count]
    classes = [labels[code] for code in present]
    named = len(axis.classes) if isinstance(axis, Classes) else len(axis.labels)
    coloured = sum(code < named for code in present)
    parts = np.split(np.searchsorted(present, codes), starts_of(list(map(len, rows)))[1:-1])
    batches = [
        MapBatch(number, size, np.bincount(part, minlength=len(classes)).tolist())
        for number, size, part in zip(numbers, sizes, parts, strict=True)
    ]
    return FeedMap(shown_label(target.key), classes, coloured, batches, largest, [], [])


def _cells(source: RowSource, column: int, rows: Array) -> ColumnData:
    """One column's cells in these rows. The other columns are dropped as they are read."""
    only = (Table.of([table.columns[column]], source.schema.forms) for table in source.scan(rows))
    return concat_tables(list(only)).data[0]
