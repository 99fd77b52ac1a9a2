"""A record taken apart: each line of its text beside the bytes that say the same.

A protobuf message is a run of fields. Each starts with a tag, which holds the field's number and
how its value is laid out; nested messages, strings and packed lists then give their length.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from google.protobuf import text_encoding

from nbfeed.findings.wording import counted, printable, quote
from nbfeed.records.examples import to_message
from nbfeed.records.framing import HEADER

Role = Literal["tag", "length", "key", "value", "checksum", "more"]

_MOST_LINES = 100
_MOST_SPANS_A_LINE = 48
_MOST_VALUES = 16
_MOST_BYTES = 40
_MOST_FOREIGN_BYTES = 320

# Message, then field number, to the field's name and the type of its value.
_GRAMMAR = {
    "Example": {1: ("features", "Features")},
    "SequenceExample": {1: ("context", "Features"), 2: ("feature_lists", "FeatureLists")},
    "Features": {1: ("feature", "FeatureEntry")},
    "FeatureLists": {1: ("feature_list", "FeatureListEntry")},
    "FeatureEntry": {1: ("key", "string"), 2: ("value", "Feature")},
    "FeatureListEntry": {1: ("key", "string"), 2: ("value", "FeatureList")},
    "FeatureList": {1: ("feature", "Feature")},
    "Feature": {
        1: ("bytes_list", "BytesList"),
        2: ("float_list", "FloatList"),
        3: ("int64_list", "Int64List"),
    },
    "BytesList": {1: ("value", "bytes")},
    "FloatList": {1: ("value", "float")},
    "Int64List": {1: ("value", "int64")},
}
_LAYOUTS = {0: "a varint", 1: "8 bytes", 2: "a length and that many bytes", 5: "4 bytes"}


@dataclass(frozen=True)
class Span:
    hex: str
    role: Role
    start: int
    size: int
    meaning: str


@dataclass
class Line:
    text: str
    depth: int = 0
    spans: list[Span] = field(default_factory=list)
    key: str | None = None
    change: str | None = None
    is_lossy: bool = False


class _Field(NamedTuple):
    number: int
    layout: int
    start: int
    after_tag: int
    body: int
    end: int


def anatomy(record: bytes) -> list[Line]:
    """The lines of one framed record. Their spans cover every byte once, in order."""
    walk, end = _Walk(record), len(record) - 4
    length = counted(end - HEADER.size, "byte")
    head = Line(f"# a record of {length}")
    walk.mark(
        head, 0, 8, "length", f"The record holds {length}. The length is a little-endian uint64."
    )
    walk.mark(
        head,
        8,
        12,
        "checksum",
        "The masked CRC-32C of those 8 bytes, so that a damaged length is never trusted.",
    )
    if (message := to_message(record[HEADER.size : end])) is None:
        body = Line("# neither an Example nor a SequenceExample")
        shown = min(end, HEADER.size + _MOST_FOREIGN_BYTES)
        for start in range(HEADER.size, shown, 16):
            stop = min(start + 16, shown)
            walk.mark(body, start, stop, "value", f"As a Python literal: {record[start:stop]!r}")
        walk.skip(body, shown, end)
        lines = [body]
    else:
        lines = list(walk.lines(message.DESCRIPTOR.name, HEADER.size, end))
    tail = Line("# checksum")
    walk.mark(tail, end, end + 4, "checksum", f"The masked CRC-32C of the record's {length}.")
    return [head, *lines, tail]


class _Walk:
    def __init__(self, data: bytes) -> None:
        self._data = data

    def mark(self, line: Line, start: int, stop: int, role: Role, meaning: str) -> None:
        if stop > start:
            shown = self._data[start : min(stop, start + _MOST_BYTES)].hex(" ")
            rest = " …" * (stop - start > _MOST_BYTES)
            line.spans.append(Span(shown + rest, role, start, stop - start, meaning))

    def skip(self, line: Line, start: int, stop: int, what: str | None = None) -> None:
        if stop > start:
            meaning = f"Not shown: {what or 'the rest'}, in {counted(stop - start, 'byte')}."
            line.spans.append(Span("…", "more", start, stop - start, meaning))

    def lines(self, message: str, start: int, stop: int, depth: int = 0) -> Iterator[Line]:
        """The outer message takes a line a brace. Each of its entries takes one line."""
        for count, found in enumerate(self._fields(start, stop)):
            line = Line("", depth)
            name, inner = _GRAMMAR[message].get(found.number, ("", ""))
            if count == _MOST_LINES:
                line.text = "# …"
                self.skip(line, found.start, stop)
                yield line
                return
            if depth == 0 and inner and found.layout == 2:
                line.text = f"{name} {{"
                self._header(line, message, name, found)
                yield from [line, *self.lines(inner, found.body, found.end, 1), Line("}")]
            else:
                line.text = self._field(line, message, found)
                yield line

    def _field(self, line: Line, message: str, found: _Field) -> str:
        name, inner = _GRAMMAR[message].get(found.number, ("", ""))
        if not inner or found.layout not in (2, {"float": 5, "int64": 0}.get(inner)):
            meaning = f"Field {found.number}, which {message} does not have. Readers pass over it."
            self.mark(line, found.start, found.end, "more", meaning)
            return ""
        self._header(line, message, name, found)
        if inner in _GRAMMAR:
            parts = []
            for child in self._fields(found.body, found.end):
                if len(line.spans) >= _MOST_SPANS_A_LINE:
                    self.skip(line, child.start, found.end)
                    parts.append("…")
                    break
                parts.append(self._field(line, inner, child))
            return " ".join([name, "{", *filter(None, parts), "}"])
        if inner in ("string", "bytes"):
            return f"{name}: {self._string(line, found, is_key=inner == 'string')}"
        numbers = self._floats(line, found) if inner == "float" else self._integers(line, found)
        return f"{name}: [{', '.join(numbers)}]"

    def _header(self, line: Line, message: str, name: str, found: _Field) -> None:
        tag = f"{found.number} \N{MULTIPLICATION SIGN} 8 + {found.layout}"
        meaning = (
            f"Tag {tag}: field {found.number} of {message}, “{name}”, as {_LAYOUTS[found.layout]}."
        )
        self.mark(line, found.start, found.after_tag, "tag", meaning)
        length = counted(found.end - found.body, "byte")
        self.mark(
            line,
            found.after_tag,
            found.body,
            "length",
            f"The length: “{name}” takes the next {length}.",
        )

    def _string(self, line: Line, found: _Field, is_key: bool) -> str:
        value = self._data[found.body : found.end]
        try:
            text = value.decode()
        except UnicodeDecodeError:
            shown, meaning = (
                text_encoding.CEscape(value[:_MOST_BYTES], False),
                "Bytes, as they are.",
            )
            is_cut = len(value) > _MOST_BYTES
        else:
            shown, is_cut = (
                printable(re.sub(r'([\\"])', r"\\\1", text[:80])),
                len(text) > 80,
            )
            meaning = f"The {'key' if is_key else 'value'} {quote(text[:200])}, in UTF-8."
            if is_key:
                line.key = text
        self.mark(line, found.body, found.end, "key" if is_key else "value", meaning)
        return f'"{shown}"{"…" * is_cut}'

    def _floats(self, line: Line, found: _Field) -> Iterator[str]:
        shown = min(found.end, found.body + 4 * _MOST_VALUES)
        for start in range(found.body, shown, 4):
            (value,) = struct.unpack_from("<f", self._data, start)
            text = str(np.float32(value))
            self.mark(
                line,
                start,
                start + 4,
                "value",
                f"{text} as a little-endian float32: {value!r} in full.",
            )
            yield text
        if shown < found.end:
            self.skip(line, shown, found.end, counted((found.end - shown) // 4, "more value"))
            yield "…"

    def _integers(self, line: Line, found: _Field) -> Iterator[str]:
        start = found.body
        for _ in range(_MOST_VALUES):
            if start >= found.end:
                return
            unsigned, stop = self._varint(start)
            value = (unsigned + 2**63) % 2**64 - 2**63
            how = (
                "a negative number always takes 10 bytes"
                if value < 0
                else "7 bits a byte, lowest first; a byte's top bit says that more follow"
            )
            self.mark(line, start, stop, "value", f"{value} as a varint: {how}.")
            yield str(value)
            start = stop
        if start < found.end:
            left = np.count_nonzero(np.frombuffer(self._data, np.uint8)[start : found.end] < 0x80)
            self.skip(line, start, found.end, counted(int(left), "more value"))
            yield "…"

    def _fields(self, start: int, stop: int) -> Iterator[_Field]:
        while start < stop:
            tag, after_tag = self._varint(start)
            layout, body = tag & 7, after_tag
            if layout == 2:
                length, body = self._varint(after_tag)
                end = body + length
            elif layout == 0:
                end = self._varint(after_tag)[1]
            else:  # a group has no length, so it is shown together with all that follows it
                end = after_tag + {1: 8, 5: 4}.get(layout, stop - after_tag)
            yield _Field(tag >> 3, layout, start, after_tag, body, end)
            start = end

    def _varint(self, start: int) -> tuple[int, int]:
        value = 0
        for count, byte in enumerate(self._data[start : start + 10]):
            value |= (byte & 0x7F) << 7 * count
            if byte < 0x80:
                break
        return value, start + count + 1
