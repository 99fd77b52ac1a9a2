"""A table's rows as records, a bounded piece at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nbfeed.checks.suites import ExportChecks
from nbfeed.checks.types import type_findings
from nbfeed.columns import Rows, Table
from nbfeed.columns.data import block_bytes, portions, positions
from nbfeed.export.exact_floats import resolved
from nbfeed.export.options import Encodings
from nbfeed.feed.outputs import Output, distinct_rows
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import DataError, Finding, finding
from nbfeed.findings.advice import Argument
from nbfeed.findings.text import Text
from nbfeed.findings.wording import at_row, names, quote, size
from nbfeed.records.codec.wire import WireColumn
from nbfeed.records.encodings import encode_rows, to_wire
from nbfeed.records.encodings.choice import with_encoding
from nbfeed.records.framing import end_to_end
from nbfeed.schema.encodings import written_for
from nbfeed.schema.fields import Field

_LARGEST_PIECE = 64 << 20
_BYTES_AROUND_A_VALUE = 12
_LARGEST_EXAMPLE = 2**31 - 1
_MAX_GROWTH = 2  # from a cell in memory to the least that it takes in an Example, for float16


def as_stored(table: Table, asked: Encodings) -> Table:
    """The columns that an export of the table has. Those not named keep their encoding."""
    table = table.storable()
    schema, encodings = table.schema, resolved(asked, table)
    if absent := [key for key in encodings if key not in schema]:
        raise ValueError(
            Text(
                Argument("encodings"),
                f" names {quote(absent[0])}, but the columns are {names(schema)}.",
            )
        )
    if table.records is not None and all(schema[k].encoding == e for k, e in encodings.items()):
        return table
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
    if table.records is not None:  # which were read in pieces already
        return iter([rows])
    overhead = sum(len(key) + _BYTES_AROUND_A_VALUE for key in table.schema)
    return portions(table.data, rows, block_bytes(len(table.data), _LARGEST_PIECE), overhead)


def encode(table: Table, rows: Rows) -> tuple[Any, ExportChecks]:
    """Framed records and their checks, made while the values are in the processor's cache."""
    piece, checks = table.loaded(rows), ExportChecks()
    checks.update(piece)
    everything = slice(0, piece.rows)
    if piece.records is not None:
        return end_to_end(piece.records.chunk(everything))[0].data, checks
    paired = zip(piece.schema.fields, piece.data, strict=True)
    wire = [to_wire(field, data.chunk(everything)) for field, data in paired]
    if piece.rows == 1:  # a very large row is always a piece of its own
        _require_room(piece, 0, sum(map(_least_bytes, wire)))
    records = encode_rows(wire, piece.rows)
    if piece.rows == 1:
        _require_room(piece, 0, len(records))
    return records, checks


def type_errors(findings: list[Finding], is_copy: bool) -> list[Finding]:
    """Those that stop an export. Records can be copied even if they hold nothing."""
    spared = "empty-input" if is_copy else None
    return [found for found in findings if found.severity == "error" and found.code != spared]


def all_errors(table: Table, so_far: ExportChecks | None = None) -> list[Finding]:
    """Every error that stops an export of the table, so that they can be fixed together.

    `so_far`, the checks of earlier tables, is updated with this one.
    """
    refuse_large_rows(table)
    checks = so_far or ExportChecks()
    checks.update(table)
    return type_errors([*type_findings(table), *checks.findings()], table.records is not None)


def require_exportable_types(table: Table) -> None:
    """Raises all the errors if its types have any. Otherwise no value is read."""
    if type_errors(type_findings(table), table.records is not None):
        raise DataError(all_errors(table))


def rows_to_store(spec: FeedSpec, encodings: Encodings) -> Output:
    """A feed's output. Errors in its types are told once, and in the source's order."""
    output = Output(spec, strict=True)
    if not spec.steps and spec.source.is_in_memory:
        require_exportable_types(as_stored(next(distinct_rows(spec).scan()), encodings))
    return output


def refuse_large_rows(table: Table) -> None:
    """Those that are sure to be too large, before any value is copied."""
    if table.records is not None:
        return
    columns = [c for c in table.columns if c.data.fault is None and c.data.length == table.rows]
    is_large = sum(column.data.row_bytes for column in columns) > _LARGEST_EXAMPLE // _MAX_GROWTH
    if not np.any(is_large):
        return
    columns = [column for column in columns if _least_element_bytes(column.field)]
    for row in np.flatnonzero(np.broadcast_to(is_large, table.rows)).tolist():
        needed = sum(c.data.cell_length(row) * _least_element_bytes(c.field) for c in columns)
        _require_room(table, row, needed)


def _least_element_bytes(field: Field) -> int:
    if field.encoding in ("png", "jpeg"):
        return 0
    if field.is_exact and not field.type.is_string:
        return int(field.type.numpy.itemsize)
    return 4 if field.type.is_float else 1


def _least_bytes(column: WireColumn) -> int:
    if column.value_offsets is not None:
        return int(column.value_offsets[-1] - column.value_offsets[0])
    return int(column.values.nbytes if column.values.dtype.kind == "f" else len(column.values))


def _require_room(table: Table, row: int, needed: int) -> None:
    if needed > _LARGEST_EXAMPLE:
        row = int(positions(table.positions)[row])
        message = Text(
            at_row(row, in_source=True),
            f" takes {size(needed)}, and an Example can hold 2 GiB at most",
        )
        raise DataError(
            [finding("over-limit", message, "split it into several rows", count=1, rows=[row])]
        )
