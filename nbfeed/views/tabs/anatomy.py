"""A record taken apart: each line of its text beside the bytes that encode it.

An Example's fields have names. Those of any other message have only numbers, and their types
are guessed from their bytes.
"""

from collections.abc import Iterator

from nbfeed.findings.wording import counted
from nbfeed.records.codec.reference import to_message
from nbfeed.records.framing import CRC_SIZE, HEADER, payload_of
from nbfeed.records.protobuf import Layout, WireField, fields_of, looks_like_message
from nbfeed.records.reading.foreign import is_example, is_text
from nbfeed.views.tabs.spans import Line, SpanWriter

_MAX_LINES = 100
_MAX_SPANS_PER_LINE = 48
_MAX_PLAIN_BYTES = 320
_PLAIN_BYTES_PER_LINE = 16
_UNKNOWN = "an unknown message"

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
_LAYOUTS: dict[int, str] = {
    Layout.VARINT: "a varint",
    Layout.EIGHT_BYTES: "8 bytes",
    Layout.SIZED: "a length and that many bytes",
    Layout.FOUR_BYTES: "4 bytes",
}
_SINGLE_NUMBERS: dict[int, str] = {
    Layout.VARINT: "int64",
    Layout.EIGHT_BYTES: "double",
    Layout.FOUR_BYTES: "float",
}


def anatomy(record: bytes) -> list[Line]:
    """The lines of one framed record. Their spans cover every byte once, in order."""
    walk, end = _MessageWalker(record), len(record) - CRC_SIZE
    length = counted(end - HEADER.size, "byte")
    head, tail = Line(f"# a record of {length}"), Line("# checksum")
    meaning = f"The record holds {length}. The length is a little-endian uint64."
    walk.add_span(head, 0, HEADER.size - CRC_SIZE, "length", meaning)
    meaning = "The masked CRC-32C of those 8 bytes, so that a damaged length is never trusted."
    walk.add_span(head, HEADER.size - CRC_SIZE, HEADER.size, "checksum", meaning)
    walk.add_span(
        tail, end, len(record), "checksum", f"The masked CRC-32C of the record's {length}."
    )
    return [head, *contents(record), tail]


def contents(record: bytes) -> list[Line]:
    """The lines for what is inside the frame."""
    walk, start, end = _MessageWalker(record), HEADER.size, len(record) - CRC_SIZE
    if (message := to_message(payload_of(record))) is not None:
        return list(walk.lines(message.DESCRIPTOR.name, start, end))
    if not is_text(record, start, end) and looks_like_message(record, start, end):
        note = Line("# no Example: the names are unknown, and the types are guesses")
        return [note, *walk.lines(_UNKNOWN, start, end)]
    return [Line("# no Example, and no other message"), *walk.plain_lines(start, end)]


class _MessageWalker(SpanWriter):
    _lines_left = _MAX_LINES

    def lines(self, message: str, start: int, stop: int, depth: int = 0) -> Iterator[Line]:
        """Yield a line for each brace of the outer messages, and one for each of their entries."""
        for wire in fields_of(self.data, start, stop):
            line = Line("# …", depth)
            name, inner = self._kind(message, wire)
            self._lines_left -= 1
            if self._lines_left < 0 or wire.end > stop:
                self.skip(line, wire.start, stop)
                yield line
                return
            if (depth == 0 or inner == "Features") and inner in (*_GRAMMAR, _UNKNOWN):
                line.text = f"{name} {{"
                self._header(line, message, name, wire)
                yield line
                yield from self.lines(inner, wire.body, wire.end, depth + 1)
                yield Line("}", depth)
            else:
                line.text = self._field(line, message, wire)
                yield line

    def plain_lines(self, start: int, stop: int) -> Iterator[Line]:
        shown = min(stop, start + _MAX_PLAIN_BYTES)
        for first in range(start, shown, _PLAIN_BYTES_PER_LINE):
            last = min(first + _PLAIN_BYTES_PER_LINE, shown)
            line = Line(repr(self.data[first:last]))
            self.add_span(line, first, last, "value", f"As a Python literal: {line.text}")
            yield line
        if shown < stop:
            self.skip(line := Line("# …"), shown, stop)
            yield line

    def _kind(self, message: str, wire: WireField) -> tuple[str, str]:
        """The field's name and the type of its value, or empty strings for an unknown field."""
        if message == _UNKNOWN:
            return str(wire.number), self._guess(wire)
        name, inner = _GRAMMAR[message].get(wire.number, ("", ""))
        fits = wire.layout == Layout.SIZED or _SINGLE_NUMBERS.get(wire.layout) == inner
        return (name, inner) if fits else ("", "")

    def _guess(self, wire: WireField) -> str:
        if wire.layout != Layout.SIZED:
            return _SINGLE_NUMBERS.get(wire.layout, "")
        span = self.data, wire.body, wire.end
        if is_text(*span) or not looks_like_message(*span):
            return "bytes"
        return "Example" if is_example(*span) else _UNKNOWN

    def _field(self, line: Line, message: str, wire: WireField) -> str:
        name, inner = self._kind(message, wire)
        if not inner:
            meaning = f"Field {wire.number}, which {message} does not have. Readers pass over it."
            self.add_span(line, wire.start, wire.end, "more", meaning)
            return ""
        self._header(line, message, name, wire)
        if inner in (*_GRAMMAR, _UNKNOWN):
            return " ".join([name, "{", *filter(None, self._children(line, inner, wire)), "}"])
        if inner in ("string", "bytes"):
            return f"{name}: {self.string(line, wire, 'key' if inner == 'string' else 'value')}"
        if inner == "double":
            return f"{name}: {self.double(line, wire)}"
        numbers = ", ".join((self.floats if inner == "float" else self.integers)(line, wire))
        return f"{name}: {numbers}" if message == _UNKNOWN else f"{name}: [{numbers}]"

    def _children(self, line: Line, message: str, parent: WireField) -> Iterator[str]:
        for child in fields_of(self.data, parent.body, parent.end):
            if len(line.spans) >= _MAX_SPANS_PER_LINE:
                self.skip(line, child.start, parent.end)
                yield "…"
                return
            yield self._field(line, message, child)

    def _header(self, line: Line, message: str, name: str, wire: WireField) -> None:
        named = "" if message == _UNKNOWN else f", “{name}”"
        tag = f"{wire.number} \N{MULTIPLICATION SIGN} 8 + {wire.layout}"
        meaning = f"Tag {tag}: field {wire.number} of {message}{named}, as {_LAYOUTS[wire.layout]}."
        self.add_span(line, wire.start, wire.after_tag, "tag", meaning)
        meaning = f"The length: “{name}” takes the next {counted(wire.end - wire.body, 'byte')}."
        self.add_span(line, wire.after_tag, wire.body, "length", meaning)
