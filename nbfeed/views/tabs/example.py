"""The Example tab: one row as the record that an export would write."""

from dataclasses import dataclass, replace

import numpy as np

from nbfeed.columns import Array, Chunk, Table
from nbfeed.columns.chunk import starts_of
from nbfeed.export.chunks import as_stored, encode, require_exportable_types
from nbfeed.export.options import Encodings
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import raise_any
from nbfeed.findings.wording import counted, names
from nbfeed.schema.fields import Field
from nbfeed.schema.types import shape_text
from nbfeed.views.cells import cell_of
from nbfeed.views.requests import Index, request
from nbfeed.views.tabs.anatomy import anatomy
from nbfeed.views.tabs.estimate import stored_encodings
from nbfeed.views.tabs.spans import Line
from nbfeed.views.tabs.tab import Tab


@dataclass(frozen=True)
class ExampleView:
    row: int
    bytes: int
    lines: list[Line]
    note: str | None = None


class ExampleTab(Tab):
    name = "Example"

    @request()
    def example(self, row: Index, is_backwards: bool = False) -> ExampleView:
        """The record of `row` or, if the feed lacks that row, of the next or previous one."""
        model = self.session.model
        model.wait_for_row(row)
        rows, noun = model.rows, model.noun
        if (indices := rows.dataset_indices) is not None:
            row = _nearest(indices, row, is_backwards)
            position = int(np.argmax(indices == row))
            return _table_view(rows.table, position, row, stored_encodings(self.session))
        if row >= rows.count:
            raise ValueError(f"There is no {noun} {row:,} among {counted(rows.count, noun)}.")
        if rows.records is not None:
            record = rows.records.record(row)
            lines = [replace(line, key=None) for line in anatomy(record)]
            return ExampleView(row, len(record), lines)
        encodings = stored_encodings(self.session)
        if model.kept is not None:
            return _table_view(rows.table, row, row, encodings)
        spec = self.session.spec()
        if rows.batch_sizes is None:
            row = _nearest_in_feed(spec, row, is_backwards)
            return _row_view(self.session.single_pass(), row, encodings)
        starts = starts_of(rows.batch_sizes)
        number = int(np.searchsorted(starts, row, "right")) - 1
        return _table_view(spec.batch(number).table(), row - int(starts[number]), row, encodings)


def _nearest_in_feed(spec: FeedSpec, row: int, is_backwards: bool) -> int:
    plan = spec.plan
    if isinstance(plan.source, range) and len(plan.source) == spec.source.rows:
        return row
    if not len(positions := plan.source_positions()):
        raise ValueError("This feed has no rows.")
    return _nearest(positions, row, is_backwards)


def _nearest(rows: Array, row: int, is_backwards: bool) -> int:
    if is_backwards:
        return int(rows[rows <= row].max(initial=rows.min()))
    return int(rows[rows >= row].min(initial=rows.max()))


def _row_view(spec: FeedSpec, row: int, encodings: Encodings) -> ExampleView:
    """A source row that is in the feed, as an export of each row once would store it."""
    spec, source = replace(spec, plan=spec.plan.all_batches()), spec.source
    if not spec.steps:
        if source.is_in_memory and len(spec.plan.source) == source.rows:  # with all its errors
            return _table_view(source.outline, row, row, encodings)
        return _table_view(source.take(np.array([row])), 0, row, encodings)
    plan = spec.plan
    indices = np.flatnonzero(plan.between(0, len(plan.source)) == row)  # buckets reorder rows
    number, index = divmod(int(indices[0]), plan.batch_size)
    table = (batch := spec.batch(number)).table()
    view = _table_view(table, index, row, encodings)
    if table.rows == batch.rows:
        return view
    note = (
        f"A map changes the number of rows, so this is row {index} of what batch {number} becomes."
    )
    return replace(view, note=" ".join(filter(None, [note, view.note])))


def _table_view(table: Table, index: int, row: int, encodings: Encodings) -> ExampleView:
    """Row `index` of the table, which the user knows as `row`."""
    require_exportable_types(table := as_stored(table, encodings))
    if index >= table.rows:
        raise ValueError(f"A map leaves no row {row:,} to store. Choose another.")
    rows = slice(index, index + 1)
    records, checks = encode(table, rows)
    raise_any(checks.findings())
    record = bytes(records)
    columns = {column.key: column for column in table.columns}
    lines = anatomy(record)
    for line in lines:
        if line.key in columns:
            chunk = columns[line.key].data.chunk(rows)
            loss = _loss(chunk, field := columns[line.key].field)
            line.change, line.is_lossy = loss or _change(chunk, field), loss is not None
        line.key = None
    missing = [c.key for c in table.columns if c.type.has_missing and c.data.chunk(rows).missing[0]]
    note = f"Left out, since this row has no value: {names(missing)}." if missing else None
    return ExampleView(row, len(record), lines, note)


def _loss(chunk: Chunk, field: Field) -> str | None:
    if field.encoding == "jpeg":
        return "a JPEG file, which does not keep every pixel's value"
    if field.is_exact or not chunk.type.is_float:
        return None
    original = chunk.values
    stored = original.astype(np.float32).astype(original.dtype)
    changed = np.flatnonzero((stored != original) & ~np.isnan(original))
    if not len(changed):
        return None
    more = f", and {counted(len(changed) - 1, 'more value')} change" if len(changed) > 1 else ""
    return f"float32 rounds {original[changed[0]]} to {stored[changed[0]]}{more}"


def _change(chunk: Chunk, field: Field) -> str | None:
    cell_type = chunk.type
    if field.raw:
        return f"raw: the little-endian bytes of {cell_type}"
    if field.is_feature_list:
        return f"a feature list: one feature for each of its {counted(chunk.lengths()[0], 'step')}"
    if field.is_exact:
        form = {"tensor": "a serialised tensor", "png": "a PNG file"}.get(str(field.encoding))
        shape = cell_type.shape
        if shape and not cell_type.is_nested:
            shape = tuple(chunk.cell_shapes()[0].tolist())
        cell = f"{cell_type.name} {shape_text(shape)}"
        return f"{form or 'packed as it was read'}: {cell}, kept exactly"
    if len(cell_type.shape) > 1:
        return f"shape {shape_text(cell_type.shape)} is flattened row by row"
    if cell_type.is_time and len(chunk.values):
        unit = np.datetime_data(cell_type.numpy)[0]
        since = " since 1970 in UTC" if cell_type.numpy.kind == "M" else ""
        return f"{cell_of(chunk.values[0]).text} becomes a count of [{unit}]{since}"
    if cell_type.dtype == "bool":
        return "True and False become 1 and 0"
    if cell_type.categories is not None:
        return "the category's value is stored, not its code"
    return None
