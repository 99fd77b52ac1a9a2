"""How each column is stored in an Example. An encoding writes, reads and parses its columns."""

from collections.abc import Iterable, Sequence
from itertools import repeat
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


class Restorer:
    """From decoded lists to a chunk for each field. A key outside any `whole` is a misfit."""

    def __init__(self, schema: Schema, whole: Schema | None = None) -> None:
        self._fields, self._kinds = schema.fields, list(map(kind_of_field, schema.fields))
        self._positions = {_place(field): at for at, field in enumerate(schema.fields)}
        self._known = None if whole is None else set(map(_place, whole.fields))

    def __call__(self, decoded: Decoded) -> list[Chunk]:
        parts: list[tuple[Lists, ...]] = [()] * len(self._fields)
        for found in decoded.columns:
            place = found.key, found.steps is not None
            if (at := self._positions.get(place)) is not None:
                parts[at] += (found,)
            elif self._known is not None and place not in self._known:
                raise MisfitError(found.key, "is in the data, but not in the schema")
        return list(map(_read, self._fields, self._kinds, parts, repeat(decoded.rows)))


def no_rows(schema: Schema) -> list[Chunk]:
    return Restorer(schema)(Decoded(0, []))


def _place(field: Field) -> tuple[str, bool]:
    return field.key, field.encoding == "sequence"


def _read(field: Field, kind: Kind, parts: Sequence[Lists], rows: int) -> Chunk:
    own = None
    for part in parts:
        if kind and part.kind == kind:
            own = part
        elif part.offsets[-1]:
            raise MisfitError(field.key, f"is not a {kind.field_name}")
    return (
        encoding_of(field).read(field, own, parts, rows) if kind else null_chunk(field.type, rows)
    )
