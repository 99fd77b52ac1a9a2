"""The rows to export, cut into pieces of bounded size, and the work that each piece needs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nbfeed.checks.classes import tally_classes
from nbfeed.checks.tallies import Tallies
from nbfeed.checks.values import tally_values
from nbfeed.columns import Rows, Table
from nbfeed.columns.data import portions, positions, row_count
from nbfeed.engine.pipeline import Pipeline
from nbfeed.export.encodings import checked_schema
from nbfeed.export.shard import Packed, pack
from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import size
from nbfeed.records.codec import current_codec
from nbfeed.records.schema import Schema
from nbfeed.records.store import encode_rows, to_wire
from nbfeed.records.wire import WireColumn

_PIECE_BYTES = 4 << 20
_BYTES_AROUND_A_VALUE = 12
_LARGEST_EXAMPLE = 2**31 - 1


@dataclass(frozen=True)
class Piece:
    """`rows` of `table`, whose own row 0 is row `first_row` of the whole input."""

    table: Table
    schema: Schema
    rows: Rows
    first_row: int = 0


@dataclass(frozen=True)
class Encoded:
    packed: Packed
    tallies: Tallies
    piece_schema: Schema
    first_row: int


def cut(table: Table, schema: Schema, runs: Iterable[Rows], first_row: int = 0) -> Iterator[Piece]:
    sources = [column.data for column in table.columns]
    overhead = sum(len(field.key) + _BYTES_AROUND_A_VALUE for field in schema.fields)
    for run in runs:
        for rows in portions(sources, run, _PIECE_BYTES, overhead):
            yield Piece(table, schema, rows, first_row)


def streamed(tables: Iterable[Table], raw: frozenset[str]) -> Iterator[Piece]:
    """Pieces of tables that arrive one after another. An empty one still tells its types."""
    first_row = 0
    for table in tables:
        schema = checked_schema(table, raw, first_row)
        if not table.rows:
            yield Piece(table, schema, slice(0, 0), first_row)
        yield from cut(table, schema, [slice(0, table.rows)], first_row)
        first_row += table.rows


def encode(piece: Piece, compression: str | None) -> Encoded:
    """Check, encode and compress a piece, while its values are still in the processor's cache."""
    tallies, wire, count = Tallies(), [], row_count(piece.rows)
    for column, field in zip(piece.table.columns, piece.schema.fields, strict=True):
        chunk = column.data.chunk(piece.rows)
        tallies.values[field.key] = tally_values(chunk, piece.rows, field.raw)
        if field.target:
            tallies.classes[field.key] = tally_classes(chunk)
        wire.append(to_wire(field.key, chunk, field.raw))
    if count == 1:  # a very large row is always a piece of its own
        _require_room(piece, sum(_least_bytes(column) for column in wire))
    records = encode_rows(current_codec(), wire, count)
    if count == 1:
        _require_room(piece, len(records))
    return Encoded(pack(records, count, compression), tallies, piece.schema, piece.first_row)


def _least_bytes(column: WireColumn) -> int:
    if column.value_offsets is not None:
        return int(column.value_offsets[-1] - column.value_offsets[0])
    return int(column.values.nbytes if column.values.dtype.kind == "f" else len(column.values))


def _require_room(piece: Piece, needed: int) -> None:
    if needed > _LARGEST_EXAMPLE:
        row = piece.first_row + int(positions(piece.rows)[0])
        message = f"row {row} takes {size(needed)}, and an Example can hold 2 GiB at most"
        raise DataError(
            [finding("over-limit", message, "split it into several rows", count=1, rows=[row])]
        )


def finite_rows(pipeline: Pipeline) -> int:
    if (total := pipeline.plan.total_rows) is None:
        raise ValueError(
            "An endless feed cannot be exported. Pass feed.epoch(0), or set num_epochs."
        )
    return total
