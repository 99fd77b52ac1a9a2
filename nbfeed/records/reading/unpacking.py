"""Keys that hold more than their lists say: tensors, raw bytes, and a TFDS folder's features.

Each is first read under the widest type that it could have. All records together then tell which
axes never vary, whether any cell is missing, and whether its strings are text.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from nbfeed.columns import Array, Chunk
from nbfeed.findings import Finding, finding
from nbfeed.findings.advice import Argument
from nbfeed.findings.text import Text
from nbfeed.findings.wording import names, quote
from nbfeed.records.codec.wire import Decoded, Lists
from nbfeed.records.encodings import Restorer, places_of, tensor
from nbfeed.records.encodings.common import MisfitError, TooLargeError
from nbfeed.records.reading.inference import is_text, is_utf8
from nbfeed.records.reading.recognition import recognised
from nbfeed.schema.encodings import Packing, Raw
from nbfeed.schema.fields import Field, Schema
from nbfeed.schema.keys import key_of

Given = Literal["tensor"] | Raw
Wanted = Mapping[str, Given] | Literal["infer"] | None
Unpacked = dict[str, tuple[Field, Chunk] | MisfitError]


def validate_wanted(encodings: Any) -> Wanted:
    if encodings is None or (isinstance(encodings, str) and encodings == "infer"):
        return None if encodings is None else "infer"
    if not isinstance(encodings, Mapping):
        raise TypeError(
            "encodings must be 'infer' or a dict such as {'image': 'tensor'}, "
            f"not {quote(encodings)}."
        )
    for key, given in encodings.items():
        if not (isinstance(given, Raw) or (isinstance(given, str) and given == "tensor")):
            raise ValueError(
                f"encodings gives {quote(given)} for {quote(key)}. On reading it takes 'tensor' "
                "or nbfeed.Raw(dtype, shape); for images, use Feed.decode_images."
            )
    return {key_of(key): given for key, given in encodings.items()} or None


@dataclass
class _Seen:
    """The widest field, and each axis's least and greatest length among its `cells`."""

    field: Field
    cells: int = 0
    first_row: int = 0
    least: Array | None = None
    most: Array | None = None
    is_text: bool = True

    @classmethod
    def of(cls, field: Field, chunk: Chunk) -> "_Seen":
        rows = np.flatnonzero(~chunk.missing)
        seen = cls(field, len(rows), int(rows[0]) if len(rows) else 0)
        if field.type.is_string:
            test = is_utf8 if field.dtype == "text" else is_text
            seen.is_text = test(chunk.values)
        if chunk.type.shape and not chunk.type.is_nested and len(rows):
            shapes = chunk.cell_shapes()[rows]
            seen.least, seen.most = shapes.min(0), shapes.max(0)
        return seen

    def merge(self, later: "_Seen") -> None:
        self.cells += later.cells
        self.is_text &= later.is_text
        if ends := [e for e in (self.least, self.most, later.least, later.most) if e is not None]:
            self.least, self.most = np.min(ends, 0), np.max(ends, 0)

    def narrowest(self, rows: int) -> Field:
        """An axis that was declared open stays so."""
        held, stored = self.field.type, self.field.encoding
        shape = list(held.shape)
        if self.least is not None and self.most is not None:
            for axis in np.flatnonzero(self.least == self.most).tolist():
                is_keyed = (
                    isinstance(stored, Packing)
                    and axis >= stored.levels
                    and isinstance(stored.axes[axis - stored.levels], str)
                )
                if is_keyed or stored == "tensor":
                    shape[axis] = int(self.least[axis])
        dtype = (
            ("text" if self.is_text and not self.field.is_image else "bytes")
            if held.is_string
            else held.dtype
        )
        held = replace(held, dtype=dtype, shape=tuple(shape), has_missing=self.cells < rows)
        return replace(self.field, type=held)


Summary = dict[str, _Seen | MisfitError]


def summary_of(found: Unpacked) -> Summary:
    return {k: one if isinstance(one, MisfitError) else _Seen.of(*one) for k, one in found.items()}


class Unpacking:
    """One pass. `described` are the fields of a TFDS folder, and `declared` a schema file's."""

    def __init__(
        self,
        wanted: Wanted,
        described: Iterable[Field],
        declared: Schema | None,
        columns: Collection[str] | None,
        limit: int,
    ) -> None:
        self._columns, self._limit, self._infers = columns, limit, wanted == "infer"
        self._given = wanted if isinstance(wanted, Mapping) else {}
        self._described = {f.name: f for f in described if f.name not in self._given}
        understood = (f for f in (declared.fields if declared else ()) if f.encoding or f.is_image)
        self._understood = {field.key for field in (*understood, *self._described.values())}
        self._seen = {name: _Seen(f) for name, f in self._described.items() if self._wants(name)}
        self._rows = 0
        self._misfits: dict[str, tuple[MisfitError, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._infers or self._given or self._described)

    def read(self, block: Decoded) -> Unpacked:
        """It changes nothing here, so blocks can be read on threads."""
        ranked = sorted(block.columns, key=lambda one: one.steps is None)  # the context wins a key
        filled = {one.key: one for one in ranked if one.offsets[-1]}
        found: Unpacked = {}
        for name in filter(self._wants, self._names(filled)):
            try:
                if (field := self._widest(name, filled.get(name), block)) is not None:
                    held = replace(field.type, has_missing=True)
                    held = replace(held, dtype="bytes") if held.is_string else held
                    schema = Schema((replace(field, type=held),))
                    found[name] = field, Restorer(schema)(block, self._limit)[0]
            except MisfitError as error:
                # A copy, since its traceback would hold the block until the next collection.
                found[name] = type(error)(*error.args)
        return found

    def merge(self, summary: Summary, rows: int) -> None:
        for name, later in summary.items():
            if isinstance(later, _Seen):
                if (seen := self._seen.setdefault(name, _Seen(later.field))).field == later.field:
                    seen.merge(later)
                    continue
                problem = f"holds {later.field.type}, where earlier records hold {seen.field.type}"
                later = MisfitError(name, problem, later.first_row)
            self._misfits.setdefault(name, (later, self._rows))
        self._rows += rows

    def findings(self, where: str) -> list[Finding]:
        """What only seemed to be an array stays as it is stored, in silence."""
        return [
            self._finding(name, *misfit, where)
            for name, misfit in self._misfits.items()
            if name in self._given or name in self._described
        ]

    def applied(self, stored: Schema) -> Schema:
        """The stored schema, with a field in the place of each key that was unpacked."""
        if absent := [key for key in self._given if key not in {f.key for f in stored.fields}]:
            raise ValueError(
                Text(
                    Argument("encodings", is_for_reading=True),
                    f" names {quote(absent[0])}, but the records hold {names(stored)}.",
                )
            )
        by_place = {places_of(field)[0]: field for field in self._fields(stored)}
        packings = [f.encoding for f in by_place.values() if isinstance(f.encoding, Packing)]
        used_up = {key for one in packings for key in (one.shape_key, one.lengths_key)}
        fields = []
        for was in (field for field in stored.fields if field.key not in used_up):
            field = by_place.pop(places_of(was)[0], was)
            if was.stored_key is not None:
                field = replace(field, name=was.name, stored_key=was.key)
            fields.append(replace(field, role=was.role))
        return replace(stored, fields=(*by_place.values(), *fields))

    def chunks(self, schema: Schema, block: Decoded, found: Unpacked) -> list[Chunk]:
        """A chunk for each field of the schema that `applied` gave, or of a part of it."""
        ready = {
            places_of(result[0])[0]: result[1]
            for name, result in found.items()
            if name not in self._misfits and not isinstance(result, MisfitError)
        }
        places = [places_of(field)[0] for field in schema.fields]
        is_ready = [
            place in ready and (bool(field.encoding) or field.name in self._described)
            for place, field in zip(places, schema.fields, strict=True)
        ]
        rest = tuple(f for f, done in zip(schema.fields, is_ready, strict=True) if not done)
        others = iter(Restorer(Schema(rest))(block, self._limit))
        return [
            ready[place].narrowed(field.type) if done else next(others)
            for place, field, done in zip(places, schema.fields, is_ready, strict=True)
        ]

    def _wants(self, name: str) -> bool:
        return self._columns is None or name in self._columns

    def _names(self, filled: Mapping[str, Lists]) -> Iterable[str]:
        guessed = (key for key in filled if self._infers and key not in self._understood)
        return dict.fromkeys([*self._described, *self._given, *guessed])

    def _widest(self, name: str, own: Lists | None, block: Decoded) -> Field | None:
        if name in self._described or own is None:
            return self._described.get(name)
        given = self._given.get(name) or recognised(own, block)
        if given is None:
            raise MisfitError(name, "holds no arrays")
        if not isinstance(given, Raw):
            return Field(name, tensor.widest_type(own), encoding="tensor")
        in_steps, is_big_endian = own.steps is not None, given.dtype.str[0] == ">"
        packing = Packing("bytes", given.shape, int(in_steps), None, None, in_steps, is_big_endian)
        if not packing.is_readable:
            problem = "is a feature list, in whose steps only the first axis can be left open"
            raise MisfitError(name, problem)
        return Field(name, packing.cell_type(given.dtype.name), encoding=packing)

    def _fields(self, stored: Schema) -> list[Field]:
        """Text may be as long as pixels would be, by chance."""
        texts = {field.key for field in stored.fields if field.dtype == "text" and self._infers}
        texts -= set(self._described)
        kept = (seen for name, seen in self._seen.items() if name not in {*self._misfits, *texts})
        return [seen.narrowest(self._rows) for seen in kept]

    def _finding(self, name: str, error: MisfitError, first: int, where: str) -> Finding:
        rows = [] if error.row is None else [first + error.row]
        place = Text(f"record {rows[0]:,} of ", where) if rows else where
        code, advice = "bad-encoding", "to read the rest, leave it out of columns=[...]"
        if name in self._given:
            advice = f"correct {self._given[name]!r}, or take it out of encodings to get its bytes"
        if isinstance(error, TooLargeError):
            code, advice = (
                "over-limit",
                Text("if that is right, raise ", Argument("max_record_bytes"), "; else ", advice),
            )
        message = Text(f"{quote(name)} {error.problem}, in ", place)
        return finding(code, message, advice, keys=[name], count=len(rows), rows=rows)
