"""The whole feed at a glance: each batch's size and mix of labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from nbfeed.columns import Array, ColumnData, Table
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.data import sample_rows
from nbfeed.columns.row_measures import measure, spread_rows
from nbfeed.columns.table import concat_tables
from nbfeed.feed.plan import Plan
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.pad import Pad
from nbfeed.findings.wording import counted
from nbfeed.schema.fields import Role
from nbfeed.sources.leaves import leaves, row_count_of, stacked
from nbfeed.sources.memory import collect
from nbfeed.sources.source import MemorySource, RowSource
from nbfeed.views.cells import shown_label
from nbfeed.views.explorer.axis import Classes, target_axis
from nbfeed.views.explorer.values import target_values, usable_target
from nbfeed.views.numbers import share
from nbfeed.views.tabs.sampled_batches import evenly, sampled_batches

_MAX_BATCHES = 200
_MAX_CLASSES = 40
_MAX_ORIGINS = 32
_MAX_ROWS_IN_MEMORY = 1_000_000
_MAX_ROWS_OF_FILES = 200_000
_MAX_READ_BYTES = 256 << 20
_MAX_DRAWN_EPOCHS = 40
_EPOCHS_OF_AN_ENDLESS_FEED = 3


@dataclass(frozen=True)
class MapBatch:
    """Where `counts` add up to less than `rows`, they are of a sample.

    `origins` places some of its rows in the source, from 0 to 1,000.
    """

    number: int
    rows: int
    counts: list[int]
    origins: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class FeedMap:
    """`epochs` says where each later epoch starts, from 0 to 1 along the map.

    The `classes` past the first `coloured` gather other values, or missing ones.
    """

    target: str | None
    classes: list[str]
    coloured: int
    batches: list[MapBatch]
    batch_size: int
    epochs: list[float]
    notes: list[str]
    padding: str | None = None
    first_epoch: int = 0


def pipeline_map(spec: FeedSpec) -> FeedMap:
    plan, source, notes = spec.plan, spec.source, []
    if plan.batches is None:
        batches = -(-_EPOCHS_OF_AN_ENDLESS_FEED * len(plan.source) // plan.batch_size)
        notes.append(f"the first {_EPOCHS_OF_AN_ENDLESS_FEED} epochs of an endless feed")
    else:
        batches = plan.batches
    spec.prepare()
    near = _affordable_rows(source) // plan.batch_size + 1
    if not source.has_random_access and batches > near:
        notes.append(f"the first {near:,} of {batches:,} batches")
        batches = near
    numbers = evenly(batches, _MAX_BATCHES)
    # Only a map can change the targets or the number of rows.
    drawn = (_after_maps if spec.schema is None else _from_source)(spec, numbers)
    if len(drawn.batches) < batches:
        notes.append(f"{len(drawn.batches)} of {batches:,} batches")
    if drawn.target is not None and any(sum(b.counts) < b.rows for b in drawn.batches):
        notes.append("each mix from a sample of its batch")
    first_epoch, epochs = _epochs(plan, batches)
    tallest = max(drawn.batch_size, plan.rows_per_batch)
    if not plan.is_in_order:
        placed = [replace(one, origins=_origins(spec, one.number)) for one in drawn.batches]
        drawn = replace(drawn, batches=placed)
    return replace(
        drawn,
        batch_size=tallest,
        epochs=epochs,
        notes=drawn.notes + notes,
        padding=_padding(spec, numbers),
        first_epoch=first_epoch,
    )


def stacked_map(table: Table, sizes: Sequence[int]) -> FeedMap:
    """For batches that lie end to end in `table`."""
    spans = list(pairwise(np.minimum(starts_of(sizes), table.rows).tolist()))
    numbers = evenly(len(sizes), _MAX_BATCHES)
    rows = [np.arange(*spans[n]) for n in numbers]
    drawn = _drawn(table, MemorySource(table), numbers, [sizes[n] for n in numbers], rows)
    notes = [f"{len(numbers)} of {len(sizes):,} batches"] * (len(numbers) < len(sizes))
    return replace(drawn, notes=notes)


def _from_source(spec: FeedSpec, numbers: list[int]) -> FeedMap:
    plan, source = spec.plan, spec.source
    spans = [plan.span(number) for number in numbers]
    each = _affordable_rows(source) // max(len(numbers), 1) + 1
    rows = [_some_rows(plan, start, stop, each) for start, stop in spans]
    sample = (
        source.outline if source.is_in_memory else FeedSpec.of(source).sample(100_000, 16 << 20)
    )
    return _drawn(sample, source, numbers, [stop - start for start, stop in spans], rows)


def _after_maps(spec: FeedSpec, numbers: list[int]) -> FeedMap:
    targets, sizes = {}, {}
    for number, batch in sampled_batches(spec, numbers):
        found = leaves(batch.structured())
        sizes[number] = row_count_of(found) or 0
        targets[number] = [leaf for leaf in found if leaf.is_target][:1]
    numbers = sorted(sizes)
    y = stacked([targets[number] for number in numbers])[1]
    drawn = stacked_map(collect({}, y), [sizes[number] for number in numbers])
    batches = [replace(one, number=numbers[one.number]) for one in drawn.batches]
    name = spec.source.schema.bare_name(Role.TARGET) if drawn.target == "target" else None
    target = drawn.target if name is None else shown_label(name)
    return replace(drawn, target=target, batches=batches, notes=["after the maps"])


def _epochs(plan: Plan, batches: int) -> tuple[int, list[float]]:
    """The epoch of the first batch, and where later ones start, from 0 to 1 along the map."""
    rows, skipped_rows = len(plan.source) or 1, plan.skipped * plan.batch_size
    passed = skipped_rows // rows
    end = plan.span(batches - 1)[1] if batches else 0
    starts = range((passed + 1) * rows, end, rows)
    drawn = starts if len(starts) < _MAX_DRAWN_EPOCHS else ()
    width = batches * plan.batch_size
    return plan.first_epoch + passed, [(start - skipped_rows) / width for start in drawn]


def _origins(spec: FeedSpec, number: int) -> list[int]:
    rows = _some_rows(spec.plan, *spec.plan.span(number), _MAX_ORIGINS)
    return [int(row) * 1000 // max(spec.source.rows - 1, 1) for row in rows]


def _padding(spec: FeedSpec, numbers: list[int]) -> str | None:
    """A sentence on the share of a column of lists that is padding, or would be."""
    plan, source = spec.plan, spec.source
    key, pad = _padded_column(spec)
    affordable = _affordable_rows(source) // plan.rows_per_batch
    numbers = [numbers[at] for at in evenly(len(numbers), affordable)]
    if key is None or not numbers:
        return None
    batches = [plan.rows(number) for number in numbers]
    cells = _cells(source, list(source.schema).index(key), np.concatenate(batches))
    lengths = measure(cells, slice(0, cells.length), "length").values.fill_null(0).to_numpy()
    padding, total = _padding_counts(lengths, list(map(len, batches)), pad)
    text = f"{share(padding, total)} of {shown_label(key)}"
    if len(numbers) != plan.batches:
        text += f", in {counted(len(numbers), 'batch', 'batches')}"
    return f"Padding {'is' if pad else 'would be'} {text}."


def _padded_column(spec: FeedSpec) -> tuple[str | None, Pad | None]:
    """The list column that is bucketed, or else padded, or else first, and any step to pad it."""
    pads = {key: s for s in spec.steps if isinstance(s, Pad) for key in s.values}
    lists = [field.name for field in spec.source.schema.fields if field.type.ragged]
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
    """Records are read whole, though only their target is wanted."""
    if source.is_in_memory:
        return _MAX_ROWS_IN_MEMORY
    return min(source.rows_within(_MAX_READ_BYTES) + 1, _MAX_ROWS_OF_FILES)


def _some_rows(plan: Plan, start: int, stop: int, most: int) -> Array:
    rows = plan.between(start, min(stop, start + max(len(plan.source), most)))
    return rows if len(rows) <= most else rows[sample_rows(len(rows), most)]


def _drawn(
    table: Table, source: RowSource, numbers: list[int], sizes: list[int], rows: list[Array]
) -> FeedMap:
    """`table` holds the source's rows, or a sample of them."""
    target, largest = usable_target(table, table.rows), max(sizes, default=1)
    if target is None or not numbers:
        plain = [MapBatch(n, size, []) for n, size in zip(numbers, sizes, strict=True)]
        return FeedMap(None, [], 0, plain, largest, [], [])
    data = target.data
    # The classes come from the column, not from these rows, so a colour keeps its meaning.
    axis = target_axis(target_values(data, spread_rows(data, 100_000, 16 << 20)), _MAX_CLASSES)
    fed = _cells(source, table.columns.index(target), np.concatenate(rows))
    values = target_values(fed, slice(0, fed.length))
    if isinstance(axis, Classes) and len(axis.labels) == len(axis.classes):
        axis = replace(axis, labels=[*axis.labels, "other"])  # for those that a sample lacked
    codes, labels = axis.codes(values), [*axis.labels, "missing", "infinite"]
    drawn = [code for code, count in enumerate(axis.counts(codes)) if count]
    classes = [labels[code] for code in drawn]
    named = len(axis.classes) if isinstance(axis, Classes) else len(axis.labels)
    coloured = sum(code < named for code in drawn)
    parts = np.split(np.searchsorted(drawn, codes), starts_of(list(map(len, rows)))[1:-1])
    batches = [
        MapBatch(number, size, np.bincount(part, minlength=len(classes)).tolist())
        for number, size, part in zip(numbers, sizes, parts, strict=True)
    ]
    return FeedMap(shown_label(target.key), classes, coloured, batches, largest, [], [])


def _cells(source: RowSource, place: int, rows: Array) -> ColumnData:
    """One column's cells in these rows. The other columns are dropped as they are read."""
    only = (Table.of([table.columns[place]], source.schema.forms) for table in source.scan(rows))
    return concat_tables(list(only)).data[0]
