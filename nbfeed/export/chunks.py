"""Turning a table's rows into records, a bounded chunk at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nbfeed.checks.suites import ExportChecks
from nbfeed.checks.types import type_findings
from nbfeed.columns import Rows, Table
from nbfeed.columns.data import block_bytes, positions, sized_slices
from nbfeed.export.exact_floats import resolved
from nbfeed.export.options import Encodings
from nbfeed.feed.outputs import Output, distinct_rows
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import DataError, Finding, finding
from nbfeed.findings.advice import Argument
from nbfeed.findings.text import Text
from nbfeed.findings.wording import at_row, names, quote, size
from nbfeed.kinds import for_export
from nbfeed.records.codec.wire import WireColumn
from nbfeed.records.encodings import encode_rows, to_wire
from nbfeed.records.encodings.choice import with_encoding
from nbfeed.records.framing import end_to_end
from nbfeed.schema.encodings import written_for
from nbfeed.schema.fields import Field

_MIN_CHUNK_BYTES, _MAX_CHUNK_BYTES = 4 << 20, 64 << 20
_LONG_TABLE_BYTES = 128 << 20
_OVERHEAD_PER_VALUE = 12
_MAX_EXAMPLE_BYTES = 2**31 - 1
_MAX_GROWTH = 2  # from a cell in memory to the least that it takes in an Example, for float16


def as_stored(table: Table, requested: Encodings) -> Table:
    """The table as an export stores it. Columns that are not in `requested` keep their encoding."""
    table = table.storable()
    schema, encodings = table.schema, resolved(requested, table)
    if absent := [key for key in encodings if key not in schema]:
        raise ValueError(
            Text(
                Argument("encodings"),
                f" names {quote(absent[0])}, but the columns are {names(schema)}.",
            )
        )
    if table.records is not None and all(schema[k].encoding == e for k, e in encodings.items()):
        return table
    table = for_export(table)
    if not encodings and not any(field.is_packed for field in schema.fields):
        return table
    columns = [
        with_encoding(c, encodings.get(c.key, written_for(c.field.encoding, c.type)))
        if c.key in encodings or c.field.is_packed
        else c
        for c in table.columns
    ]
    return replace(Table.of(columns, schema.forms), positions=table.positions)


def chunks_of(table: Table, rows: slice) -> Iterator[Rows]:
    """Cut `rows` into chunks of a few megabytes."""
    if table.records is not None:  # which were read in chunks already
        return iter([rows])
    overhead = sum(len(key) + _OVERHEAD_PER_VALUE for key in table.schema)
    # Larger chunks cost less for each row, but their buffers take a long table to pay off.
    is_long = table.nbytes + overhead * table.rows > _LONG_TABLE_BYTES
    min_bytes = 2 * _MIN_CHUNK_BYTES if is_long else _MIN_CHUNK_BYTES
    chunk_bytes = block_bytes(len(table.data), _MAX_CHUNK_BYTES, min_bytes)
    return sized_slices(table.data, rows, chunk_bytes, overhead)


def to_records(chunk: Table) -> Any:
    """The framed records of a loaded chunk. Its values must have passed the export's checks."""
    all_rows = slice(0, chunk.rows)
    if chunk.records is not None:
        return end_to_end(chunk.records.chunk(all_rows))[0].data
    paired = zip(chunk.schema.fields, chunk.data, strict=True)
    wire = [to_wire(field, data.chunk(all_rows)) for field, data in paired]
    if chunk.rows == 1:  # a very large row is always a chunk by itself
        _require_room(chunk, 0, sum(map(_min_bytes, wire)))
    records = encode_rows(wire, chunk.rows)
    if chunk.rows == 1:
        _require_room(chunk, 0, len(records))
    return records


def encode(table: Table, rows: Rows) -> tuple[Any, ExportChecks]:
    """The framed records of some rows, and the export's checks of them."""
    chunk, checks = table.loaded(rows), ExportChecks()
    checks.update(chunk)
    return to_records(chunk), checks


def type_errors(findings: list[Finding], *, is_copy: bool) -> list[Finding]:
    """The findings that stop an export. Records can be copied even if they have no columns."""
    allowed = "empty-input" if is_copy else None
    return [
        problem for problem in findings if problem.severity == "error" and problem.code != allowed
    ]


def all_errors(table: Table, earlier: ExportChecks | None = None) -> list[Finding]:
    """Every error that stops an export of the table, so that they can be fixed together.

    `earlier`, the checks of earlier tables, is updated with this one.
    """
    refuse_large_rows(table)
    checks = earlier or ExportChecks()
    checks.update(table)
    return type_errors(
        [*type_findings(table), *checks.findings()], is_copy=table.records is not None
    )


def require_exportable_types(table: Table) -> None:
    """If the table's types have errors, raise those and all others. Otherwise read no value."""
    if type_errors(type_findings(table), is_copy=table.records is not None):
        raise DataError(all_errors(table))


def rows_to_store(spec: FeedSpec, encodings: Encodings) -> Output:
    """A feed's output, for an export. Type errors are raised once, in the source's order."""
    output = Output(spec, strict=True)
    if not spec.steps and spec.source.is_in_memory:
        require_exportable_types(as_stored(next(distinct_rows(spec).scan()), encodings))
    return output


def refuse_large_rows(table: Table) -> None:
    """Raise for a row that is sure to be too large for an Example, before copying any value."""
    if table.records is not None:
        return
    columns = [c for c in table.columns if c.data.fault is None and c.data.length == table.rows]
    is_large = sum(column.data.row_bytes for column in columns) > _MAX_EXAMPLE_BYTES // _MAX_GROWTH
    if not np.any(is_large):
        return
    columns = [column for column in columns if _min_element_bytes(column.field)]
    for row in np.flatnonzero(np.broadcast_to(is_large, table.rows)).tolist():
        needed = sum(c.data.cell_length(row) * _min_element_bytes(c.field) for c in columns)
        _require_room(table, row, needed)


def _min_element_bytes(field: Field) -> int:
    if field.encoding in ("png", "jpeg"):
        return 0
    if field.is_exact and not field.type.is_string:
        return int(field.type.numpy.itemsize)
    return 4 if field.type.is_float else 1


def _min_bytes(column: WireColumn) -> int:
    if column.value_offsets is not None:
        return int(column.value_offsets[-1] - column.value_offsets[0])
    return int(column.values.nbytes if column.values.dtype.kind == "f" else len(column.values))


def _require_room(table: Table, row: int, needed: int) -> None:
    if needed > _MAX_EXAMPLE_BYTES:
        row = int(positions(table.positions)[row])
        message = Text(
            at_row(row, in_source=True),
            f" takes {size(needed)}, and an Example can hold 2 GiB at most",
        )
        raise DataError(
            [finding("over-limit", message, "split it into several rows", count=1, rows=[row])]
        )
