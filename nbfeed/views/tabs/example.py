"""One row as the record that an export would write, with what changes on the way."""

from dataclasses import dataclass, replace

import numpy as np

from nbfeed.columns import Chunk, Table
from nbfeed.columns.chunk import starts_of
from nbfeed.export.chunks import as_stored, encode, require_exportable_types
from nbfeed.export.options import Encodings
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import raise_any
from nbfeed.findings.wording import counted, names
from nbfeed.schema.fields import Field
from nbfeed.schema.types import shape_text
from nbfeed.views.cells import cell_of
from nbfeed.views.tabs.anatomy import anatomy
from nbfeed.views.tabs.spans import Line


@dataclass(frozen=True)
class ExampleView:
    row: int
    bytes: int
    lines: list[Line]
    note: str | None = None


def record_view(row: int, record: bytes) -> ExampleView:
    return ExampleView(row, len(record), [replace(line, key=None) for line in anatomy(record)])


def nearest_fed(spec: FeedSpec, row: int, is_backwards: bool) -> int:
    """A shard or a selection holds only some of the source's rows."""
    plan = spec.plan
    if isinstance(plan.source, range) and len(plan.source) == spec.source.rows:
        return row
    if not len(fed := plan.own_positions()):
        raise ValueError("This feed has no rows.")
    if is_backwards:
        return int(fed[fed <= row].max(initial=fed.min()))
    return int(fed[fed >= row].min(initial=fed.max()))


def row_view(spec: FeedSpec, row: int, encodings: Encodings) -> ExampleView:
    """A source row that is in the feed, as an export of each row once would store it."""
    spec, source = spec.once(), spec.source
    if not spec.steps:
        if source.is_in_memory and len(spec.plan.source) == source.rows:  # with all its errors
            return table_view(source.outline, row, row, encodings)
        return table_view(source.take(np.array([row])), 0, row, encodings)
    plan = spec.plan
    own = np.flatnonzero(plan.own_positions() == row)
    number, at = divmod(int(own[0]), plan.batch_size)
    table = (batch := spec.batch(number)).table()
    view = table_view(table, at, row, encodings)
    if table.rows == batch.rows:
        return view
    note = f"A map changes the number of rows, so this is row {at} of what batch {number} becomes."
    return replace(view, note=" ".join(filter(None, [note, view.note])))


def fed_row_view(spec: FeedSpec, sizes: list[int], row: int, encodings: Encodings) -> ExampleView:
    """A row of the feed's first batches, which have these sizes, laid end to end."""
    starts = starts_of(sizes)
    number = int(np.searchsorted(starts, row, "right")) - 1
    table = spec.batch(number).table()
    return table_view(table, row - int(starts[number]), row, encodings)


def table_view(table: Table, at: int, row: int, encodings: Encodings) -> ExampleView:
    """Row `at` of the table, which the user knows as `row`."""
    require_exportable_types(table := as_stored(table, encodings))
    if at >= table.rows:
        raise ValueError(f"A map leaves no row {row:,} to store. Choose another.")
    records, checks = encode(table, slice(at, at + 1))
    raise_any(checks.findings())
    record = bytes(records)
    columns = {column.key: column for column in table.columns}
    lines = anatomy(record)
    for line in lines:
        if line.key in columns:
            chunk = columns[line.key].data.chunk(slice(at, at + 1))
            loss = _loss(chunk, field := columns[line.key].field)
            line.change, line.is_lossy = loss or _change(chunk, field), loss is not None
        line.key = None
    missing = [
        c.key
        for c in table.columns
        if c.type.has_missing and c.data.chunk(slice(at, at + 1)).missing[0]
    ]
    note = f"Left out, since this row has no value: {names(missing)}." if missing else None
    return ExampleView(row, len(record), lines, note)


def _loss(chunk: Chunk, field: Field) -> str | None:
    if field.encoding == "jpeg":
        return "a JPEG file, which does not keep every pixel's value"
    if field.is_exact or not chunk.type.is_float:
        return None
    given = chunk.values
    stored = given.astype(np.float32).astype(given.dtype)
    changed = np.flatnonzero((stored != given) & ~np.isnan(given))
    if not len(changed):
        return None
    more = f", and {counted(len(changed) - 1, 'more value')} change" if len(changed) > 1 else ""
    return f"float32 rounds {given[changed[0]]} to {stored[changed[0]]}{more}"


def _change(chunk: Chunk, field: Field) -> str | None:
    held = chunk.type
    if field.raw:
        return f"raw: the little-endian bytes of {held}"
    if field.is_feature_list:
        return f"a feature list: one feature for each of its {counted(chunk.lengths()[0], 'step')}"
    if field.is_exact:
        form = {"tensor": "a serialised tensor", "png": "a PNG file"}.get(str(field.encoding))
        shape = (
            tuple(chunk.cell_shapes()[0].tolist())
            if held.shape and not held.is_nested
            else held.shape
        )
        return f"{form or 'packed as it was read'}: {held.name} {shape_text(shape)}, kept exactly"
    if len(held.shape) > 1:
        return f"shape {shape_text(held.shape)} is flattened row by row"
    if held.is_time and len(chunk.values):
        unit = np.datetime_data(held.numpy)[0]
        since = " since 1970 in UTC" if held.numpy.kind == "M" else ""
        return f"{cell_of(chunk.values[0]).text} becomes a count of [{unit}]{since}"
    if held.dtype == "bool":
        return "True and False become 1 and 0"
    return "the category's value is stored, not its code" if held.categories is not None else None
