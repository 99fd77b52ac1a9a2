"""Finding the narrowest type of each unpacked key, from the summaries of all blocks.

Only all records together show which axes never vary, whether any cell is missing, and whether the
strings are text.
"""

from dataclasses import dataclass, replace

import numpy as np

from nbfeed.columns import Array, Chunk
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import quote
from nbfeed.records.encodings.common import MisfitError, TooLargeError
from nbfeed.records.reading.inference import is_text, is_utf8
from nbfeed.records.reading.unpacking import Unpacked, Unpacker
from nbfeed.schema.encodings import Packing
from nbfeed.schema.fields import Field, Schema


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


class UnpackedTypes:
    """Accumulates the block summaries of one pass with `unpacker`, in order."""

    def __init__(self, unpacker: Unpacker) -> None:
        self._requested, self._described = unpacker.requested, unpacker.described
        self._infers = unpacker.infers
        self._seen = {
            name: _Seen(f) for name, f in self._described.items() if unpacker.selects(name)
        }
        self._rows = 0
        self._misfits: dict[str, tuple[MisfitError, int]] = {}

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
            if name in self._requested or name in self._described
        ]

    def fields(self, stored: Schema) -> dict[str, Field]:
        """The narrowest field of each key that unpacked in all blocks, by name."""
        # Text may by chance be as long as the pixels of an image would be.
        texts = {field.key for field in stored.fields if field.dtype == "text" and self._infers}
        left_out = {*self._misfits, *texts.difference(self._described)}
        return {
            name: seen.narrowest(self._rows)
            for name, seen in self._seen.items()
            if name not in left_out
        }

    def _finding(self, name: str, error: MisfitError, first: int, where: str) -> Finding:
        rows = [] if error.row is None else [first + error.row]
        place = f"record {rows[0]:,} of {where}" if rows else where
        code, advice = "bad-encoding", "to read the rest, leave it out of columns=[...]"
        if name in self._requested:
            advice = (
                f"correct {self._requested[name]!r}, or take it out of encodings to get its bytes"
            )
        if isinstance(error, TooLargeError):
            code, advice = "over-limit", f"if that is right, raise max_record_bytes; else {advice}"
        message = f"{quote(name)} {error.problem}, in {place}"
        return finding(code, message, advice, keys=[name], count=len(rows), rows=rows)
