"""How each column is stored in an Example. An encoding writes, reads and parses its columns."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from nbfeed.columns import Chunk
from nbfeed.columns.chunk import null_chunk
from nbfeed.records.codec import current_codec
from nbfeed.records.codec.wire import Decoded, Kind, Lists, WireColumn
from nbfeed.records.encodings import lists, raw, sequence
from nbfeed.records.encodings.lists import MisfitError, ParseCode
from nbfeed.schema.fields import Field, Schema


class Encoding(Protocol):
    def kind(self, field: Field) -> Kind: ...
    def write(self, field: Field, chunk: Chunk) -> WireColumn: ...
    def read(self, field: Field, own: Lists | None, parts: Sequence[Lists], rows: int) -> Chunk:
        """`parts` are all the lists under the field's key, and `own` those of its kind."""

    def parse_code(self, field: Field) -> ParseCode: ...


_ENCODINGS: dict[str | None, Encoding] = {None: lists, "raw": raw, "sequence": sequence}


def encoding_of(field: Field) -> Encoding:
    return _ENCODINGS[field.encoding]


def kind_of_field(field: Field) -> Kind:
    return Kind.NONE if field.dtype == "null" else encoding_of(field).kind(field)


def to_wire(field: Field, chunk: Chunk) -> WireColumn:
    """Values beyond int64 or float32 are the caller's to refuse; see `out-of-range`."""
    return encoding_of(field).write(field, chunk)


def encode_rows(columns: Iterable[WireColumn], rows: int) -> Any:
    """Framed records. Keys go in UTF-8 order, so the same rows always give the same bytes."""
    return current_codec().encode(sorted(columns, key=lambda column: column.key), rows)


def restore(decoded: Decoded, schema: Schema, whole: Schema | None = None) -> list[Chunk]:
    """A chunk for each field of `schema`. Any key outside `whole`, if given, is a misfit."""
    by_key = defaultdict(list)
    for found in decoded.columns:
        by_key[found.key, found.steps is not None].append(found)
    if whole is not None:
        for key, _ in by_key.keys() - set(map(_place, whole.fields)):
            raise MisfitError(key, "is in the data, but not in the schema")
    return [_read(field, by_key.get(_place(field), []), decoded.rows) for field in schema.fields]


def no_rows(schema: Schema) -> list[Chunk]:
    return restore(Decoded(0, []), schema)


def _place(field: Field) -> tuple[str, bool]:
    return field.key, field.encoding == "sequence"


def _read(field: Field, parts: Sequence[Lists], rows: int) -> Chunk:
    kind, own = kind_of_field(field), None
    for part in parts:
        if part.kind == kind != Kind.NONE:
            own = part
        elif part.offsets[-1]:
            raise MisfitError(field.key, f"is not a {kind.field_name}")
    if kind == Kind.NONE:
        return null_chunk(field.type, rows)
    return encoding_of(field).read(field, own, parts, rows)
