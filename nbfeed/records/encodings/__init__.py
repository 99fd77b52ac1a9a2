"""How each column is stored in an Example. An encoding writes, reads and parses its columns."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, Protocol

from nbfeed.columns import Chunk
from nbfeed.columns.chunk import null_chunk
from nbfeed.records.codec import current_codec
from nbfeed.records.codec.wire import Decoded, Kind, Lists, WireColumn
from nbfeed.records.encodings import jpeg, lists, packed, png, raw, sequence, tensor
from nbfeed.records.encodings.common import MAX_RECORD_BYTES, ParseCode, SchemaMismatchError, Stored
from nbfeed.schema.encodings import Packing
from nbfeed.schema.fields import Field, Schema


class Encoding(Protocol):
    def kind(self, field: Field) -> Kind: ...
    def write(self, field: Field, chunk: Chunk) -> WireColumn: ...
    def read(self, field: Field, stored: Stored) -> Chunk: ...
    def parse_code(self, field: Field) -> ParseCode: ...


_ENCODINGS: dict[str | None, Encoding] = {
    None: lists,
    "raw": raw,
    "tensor": tensor,
    "png": png,
    "jpeg": jpeg,
    "sequence": sequence,
}


def encoding_of(field: Field) -> Encoding:
    return packed if isinstance(field.encoding, Packing) else _ENCODINGS[field.encoding]


def kind_of_field(field: Field) -> Kind:
    return Kind.NONE if field.dtype == "null" else encoding_of(field).kind(field)


def to_wire(field: Field, chunk: Chunk) -> WireColumn:
    """A chunk as a column to encode. The caller must refuse values beyond int64 or float32."""
    return (lists if field.dtype == "null" else encoding_of(field)).write(field, chunk)


def encode_rows(columns: Iterable[WireColumn], rows: int) -> Any:
    """Framed records. Keys go in UTF-8 order, so the same rows always give the same bytes."""
    return current_codec().encode(sorted(columns, key=lambda column: column.key), rows)


class Restorer:
    """Converts decoded lists to one chunk per field of `schema`.

    If `whole` is given, a key that is not in that schema raises `SchemaMismatchError`.
    """

    def __init__(self, schema: Schema, whole: Schema | None = None) -> None:
        self._fields, self._kinds = schema.fields, list(map(kind_of_field, schema.fields))
        self._positions = {_place(field): at for at, field in enumerate(schema.fields)}
        self._known = None if whole is None else {p for f in whole.fields for p in places_of(f)}

    def __call__(self, decoded: Decoded, limit: int = MAX_RECORD_BYTES) -> list[Chunk]:
        """Convert one block. `limit` bounds the bytes that one record's value may expand to."""
        parts: list[tuple[Lists, ...]] = [()] * len(self._fields)
        for part in decoded.columns:
            place = part.key, part.steps is not None
            if (at := self._positions.get(place)) is not None:
                parts[at] += (part,)
            elif self._known is not None and place not in self._known:
                raise SchemaMismatchError(part.key, "is in the data, but not in the schema")
        return list(map(_read, self._fields, self._kinds, parts, repeat(decoded), repeat(limit)))


def no_rows(schema: Schema) -> list[Chunk]:
    return Restorer(schema)(Decoded(0, []))


def places_of(field: Field) -> list[tuple[str, bool]]:
    """The keys that the field is read from, each with whether it is a feature list."""
    others = field.encoding.other_keys if isinstance(field.encoding, Packing) else ()
    return [_place(field), *((key, False) for key in others)]


def _place(field: Field) -> tuple[str, bool]:
    return field.key, field.is_feature_list


def _read(field: Field, kind: Kind, parts: Sequence[Lists], block: Decoded, limit: int) -> Chunk:
    matching = None
    for part in parts:
        if kind and part.kind == kind:
            matching = part
        elif part.offsets[-1]:
            raise SchemaMismatchError(field.key, f"is not a {kind.field_name}", part.rows[0])
    if not kind:
        return null_chunk(field.type, block.rows)
    return encoding_of(field).read(field, Stored(matching, parts, block, limit))
