"""Putting unpacked keys, with their final types, in the place of the stored lists."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from nbfeed.columns import Chunk
from nbfeed.findings.advice import Argument
from nbfeed.findings.text import Text
from nbfeed.findings.wording import names, quote
from nbfeed.records.encodings import places_of
from nbfeed.records.encodings.common import SchemaMismatchError
from nbfeed.records.reading.unpacking import Unpacked
from nbfeed.schema.encodings import Packing
from nbfeed.schema.fields import Field, Schema


def unpacked_schema(stored: Schema, unpacked: Iterable[Field], requested: Iterable[str]) -> Schema:
    """`stored` with the `unpacked` fields swapped in. Raises if it lacks a `requested` key."""
    if absent := [key for key in requested if key not in {f.key for f in stored.fields}]:
        raise ValueError(
            Text(
                Argument("encodings", is_for_reading=True),
                f" names {quote(absent[0])}, but the records hold {names(stored)}.",
            )
        )
    by_place = {places_of(field)[0]: field for field in unpacked}
    packings = [f.encoding for f in by_place.values() if isinstance(f.encoding, Packing)]
    used_up = {key for packing in packings for key in (packing.shape_key, packing.lengths_key)}
    fields = []
    for original in (field for field in stored.fields if field.key not in used_up):
        field = by_place.pop(places_of(original)[0], original)
        if original.stored_key is not None:
            field = replace(field, name=original.name, stored_key=original.key)
        fields.append(replace(field, role=original.role))
    return replace(stored, fields=(*by_place.values(), *fields))


def narrowed_chunks(schema: Schema, unpacked: Unpacked, kept: Collection[str]) -> dict[int, Chunk]:
    """One block's chunks of the unpacked keys in `kept`, by their positions in `schema`."""
    by_place = {
        places_of(result[0])[0]: result[1]
        for name, result in unpacked.items()
        if name in kept and not isinstance(result, SchemaMismatchError)
    }
    return {
        at: by_place[place].narrowed(field.type)
        for at, field in enumerate(schema.fields)
        if (place := places_of(field)[0]) in by_place
    }
