"""Finding the narrowest type of each unpacked key, from the summaries of all blocks.

Only all records together show which axes never vary, whether any cell is missing, and whether the
strings are text.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from nbfeed.columns import Array, Chunk
from nbfeed.findings import Finding, finding
from nbfeed.findings.advice import OR_THE_REST, Argument
from nbfeed.findings.text import Text
from nbfeed.findings.wording import names, quote
from nbfeed.records.encodings import places_of
from nbfeed.records.encodings.common import SchemaMismatchError, TooLargeError
from nbfeed.records.reading.inference import is_text, is_utf8
from nbfeed.records.reading.unpacking import Unpacked, Unpacker
from nbfeed.schema.encodings import Packing
from nbfeed.schema.fields import Field, Schema


@dataclass
class _CellStats:
    """One key's widest field, and the range of each axis's length over its cells."""

    field: Field
    cells: int = 0
    first_row: int = 0
    min_shape: Array | None = None
    max_shape: Array | None = None
    is_text: bool = True

    @classmethod
    def of(cls, field: Field, chunk: Chunk) -> "_CellStats":
        rows = np.flatnonzero(~chunk.missing)
        stats = cls(field, len(rows), int(rows[0]) if len(rows) else 0)
        if field.type.is_string:
            test = is_utf8 if field.dtype == "text" else is_text
            stats.is_text = test(chunk.values)
        if chunk.type.shape and not chunk.type.is_nested and len(rows):
            shapes = chunk.cell_shapes()[rows]
            stats.min_shape, stats.max_shape = shapes.min(0), shapes.max(0)
        return stats

    def merge(self, later: "_CellStats") -> None:
        self.cells += later.cells
        self.is_text &= later.is_text
        shapes = self.min_shape, self.max_shape, later.min_shape, later.max_shape
        if ends := [shape for shape in shapes if shape is not None]:
            self.min_shape, self.max_shape = np.min(ends, 0), np.max(ends, 0)

    def narrowest(self, rows: int) -> Field:
        """The narrowest field for all `rows`. An axis that was declared as None stays open."""
        column_type, encoding = self.field.type, self.field.encoding
        shape = list(column_type.shape)
        if self.min_shape is not None and self.max_shape is not None:
            for axis in np.flatnonzero(self.min_shape == self.max_shape).tolist():
                is_keyed = (
                    isinstance(encoding, Packing)
                    and axis >= encoding.levels
                    and isinstance(encoding.axes[axis - encoding.levels], str)
                )
                if is_keyed or encoding == "tensor":
                    shape[axis] = int(self.min_shape[axis])
        dtype = column_type.dtype
        if column_type.is_string:
            dtype = "text" if self.is_text and not self.field.content else "bytes"
        column_type = replace(
            column_type, dtype=dtype, shape=tuple(shape), has_missing=self.cells < rows
        )
        return replace(self.field, type=column_type)


Summary = dict[str, _CellStats | SchemaMismatchError]


def summary_of(unpacked: Unpacked) -> Summary:
    return {
        k: result if isinstance(result, SchemaMismatchError) else _CellStats.of(*result)
        for k, result in unpacked.items()
    }


class UnpackedTypes:
    """Accumulates the block summaries of one pass with `unpacker`, in order."""

    def __init__(self, unpacker: Unpacker) -> None:
        self._requested, self._described = unpacker.requested, unpacker.described
        self._infers = unpacker.infers
        self._seen = {
            name: _CellStats(f) for name, f in self._described.items() if unpacker.selects(name)
        }
        self._rows = 0
        self._mismatches: dict[str, tuple[SchemaMismatchError, int]] = {}

    def merge(self, summary: Summary, rows: int) -> None:
        for name, later in summary.items():
            if isinstance(later, _CellStats):
                seen = self._seen.setdefault(name, _CellStats(later.field))
                if seen.field == later.field:
                    seen.merge(later)
                    continue
                problem = f"holds {later.field.type}, where earlier records hold {seen.field.type}"
                later = SchemaMismatchError(name, problem, later.first_row)
            self._mismatches.setdefault(name, (later, self._rows))
        self._rows += rows

    def findings(self, where: str) -> list[Finding]:
        """Errors for requested or described keys. A key that was only guessed stays as stored."""
        return [
            self._finding(name, *mismatch, where)
            for name, mismatch in self._mismatches.items()
            if name in self._requested or name in self._described
        ]

    def fields(self, stored: Schema) -> dict[str, Field]:
        """The narrowest field of each key that unpacked in all blocks, by name."""
        # Text may by chance be as long as the pixels of an image would be.
        texts = {field.key for field in stored.fields if field.dtype == "text" and self._infers}
        left_out = {*self._mismatches, *texts.difference(self._described)}
        return {
            name: stats.narrowest(self._rows)
            for name, stats in self._seen.items()
            if name not in left_out
        }

    def _finding(self, name: str, error: SchemaMismatchError, first: int, where: str) -> Finding:
        rows = [] if error.row is None else [first + error.row]
        place = Text(f"record {rows[0]:,} of ", where) if rows else where
        code = "bad-encoding"
        advice: str = Text("write the files again", OR_THE_REST)
        if name in self._requested:
            advice = (
                f"correct {self._requested[name]!r}, or take it out of encodings to get its bytes"
            )
        if isinstance(error, TooLargeError):
            code = "over-limit"
            advice = Text(
                "if that is right, raise ", Argument("max_record_bytes"), "; else ", advice
            )
        message = Text(f"{quote(name)} {error.problem}, in ", place)
        return finding(code, message, advice, keys=[name], count=len(rows), rows=rows)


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
