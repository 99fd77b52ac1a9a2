"""Working out a schema from all records, where no schema file says what they hold."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.columns.chunk import string_parts, strings_from
from nbfeed.findings import Finding, finding
from nbfeed.findings.advice import OR_THE_REST
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, joined, quote
from nbfeed.records.codec.wire import Decoded, Kind, Lists
from nbfeed.schema.encodings import Encoding
from nbfeed.schema.fields import Field, Schema
from nbfeed.schema.keys import unused_key
from nbfeed.schema.types import ColumnType, Shape

# Control bytes other than tab, line feed, form feed, carriage return and escape.
_BINARY = np.array([byte < 0x20 and byte not in b"\t\n\f\r\x1b" for byte in range(256)])


@dataclass
class _KeyStats:
    """Statistics of one key. `filled` maps each kind to its record count and first record."""

    filled: dict[Kind, tuple[int, int]] = field(default_factory=dict)
    any_kind: Kind = Kind.NONE
    records: int = 0
    shortest: int = 2**63
    longest: int = 0
    is_text: bool = True
    step_lengths: set[int] = field(default_factory=set)  # the extremes, in a feature list

    def merge(self, later: "_KeyStats", first_row: int) -> None:
        for kind, (count, row) in later.filled.items():
            before, first = self.filled.get(kind, (0, first_row + row))
            self.filled[kind] = (before + count, first)
        self.any_kind = max(self.any_kind, later.any_kind)
        self.records += later.records
        self.shortest = min(self.shortest, later.shortest)
        self.longest = max(self.longest, later.longest)
        self.is_text &= later.is_text
        self.step_lengths |= later.step_lengths


class SchemaInference:
    def __init__(self, decoded: Decoded | None = None) -> None:
        self.rows = decoded.rows if decoded else 0
        self._keys: dict[tuple[str, bool], _KeyStats] = defaultdict(_KeyStats)
        for lists in decoded.columns if decoded else ():
            self._keys[lists.key, lists.steps is not None].merge(_stats_of(lists), 0)

    @property
    def key_count(self) -> int:
        return len(self._keys)

    def merge(self, later: "SchemaInference") -> None:
        for name, stats in later._keys.items():
            self._keys[name].merge(stats, self.rows)
        self.rows += later.rows

    def conflicts(self, where: str, wanted: Collection[str] | None) -> Iterator[Finding]:
        for (key, _), stats in self._keys.items():
            if len(stats.filled) < 2 or (wanted is not None and key not in wanted):
                continue
            ranked = sorted(stats.filled.items(), key=lambda item: -item[1][0])
            descriptions = [
                f"{kind.field_name} in {counted(count, 'record')} (first in record {first:,})"
                for kind, (count, first) in ranked
            ]
            yield finding(
                "kind-conflict",
                Text(f"{quote(key)} in ", where, f" is {joined(descriptions)}"),
                Text("write it with one type", OR_THE_REST),
                keys=[key],
                count=sum(count for _, (count, _) in ranked[1:]),
                rows=[first for _, (_, first) in ranked[1:]],
            )

    def schema(self, stacks_steps: bool = False) -> Schema:
        """The inferred schema, with keys sorted, since the order of a protobuf map is arbitrary.

        With `stacks_steps`, a feature list whose steps are all equally long has arrays for cells.
        """
        taken = {key for key, _ in self._keys}
        fields = []
        for (key, is_sequence), stats in sorted(self._keys.items()):
            encoding: Encoding = "sequence" if is_sequence else None
            column = Field(key, self._type(stats, is_sequence, stacks_steps), encoding=encoding)
            if is_sequence and (key, False) in self._keys:
                taken.add(name := unused_key(f"{key}_sequence", taken))
                column = replace(column, name=name, stored_key=key)
            fields.append(column)
        return Schema(tuple(fields))

    def _type(self, stats: _KeyStats, is_sequence: bool, stacks_steps: bool) -> ColumnType:
        kind = max(stats.filled, key=lambda kind: stats.filled[kind][0], default=stats.any_kind)
        if kind == Kind.NONE and not is_sequence:
            return ColumnType("null", has_missing=True)
        by_kind = {Kind.BYTES: "text" if stats.is_text else "bytes", Kind.INT64: "int64"}
        shape: Shape = (stats.longest,) if stats.shortest == stats.longest else (None,)
        if is_sequence and stacks_steps and len(stats.step_lengths) == 1:
            shape = (None,) if stats.step_lengths == {1} else (None, *stats.step_lengths)
        elif is_sequence:
            shape = (None, None)
        elif stats.longest <= 1:
            shape = ()
        has_missing = stats.records < self.rows or (not shape and stats.shortest == 0)
        return ColumnType(
            by_kind.get(kind, "float32"), shape, has_missing, is_nested=shape == (None, None)
        )


def _stats_of(lists: Lists) -> _KeyStats:
    if lists.kind == Kind.NONE and lists.steps is None:
        return _KeyStats()
    lengths = np.diff(lists.offsets if lists.steps is None else lists.offsets[lists.steps])
    stats = _KeyStats({}, lists.kind, len(lengths), int(lengths.min()), int(lengths.max()))
    if stats.longest:
        filled = lengths > 0
        stats.filled[lists.kind] = (int(filled.sum()), int(lists.rows[filled.argmax()]))
    if lists.steps is not None and len(steps := np.diff(lists.offsets)):
        stats.step_lengths = {int(steps.min()), int(steps.max())}
    if lists.kind == Kind.BYTES:
        stats.is_text = is_text(strings_from("bytes", lists.value_offsets, lists.values))
    return stats


def is_text(strings: Any) -> bool:
    """Whether an Arrow array of bytes reads as text."""
    offsets, data = string_parts(strings)
    data = data[offsets[0] : offsets[-1]]
    if _BINARY[data[:256]].any() or (
        data.min(initial=0x20) < 0x20 and _BINARY[data[data < 0x20]].any()
    ):
        return False
    return is_utf8(strings)


def is_utf8(strings: Any) -> bool:
    try:
        strings.cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True
