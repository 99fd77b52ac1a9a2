"""Lines of text about a record, and the runs of its bytes that each line stands for."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from google.protobuf import text_encoding

from nbfeed.findings.wording import counted, printable, quote
from nbfeed.records.protobuf import WireField, read_varint

Role = Literal["tag", "length", "key", "value", "checksum", "more"]

_MAX_VALUES = 16
_MAX_BYTES = 40
_MAX_TEXT_LENGTH = 80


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


class SpanWriter:
    """Adds spans to lines. The methods for values also give the text that stands for them."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def add_span(self, line: Line, start: int, stop: int, role: Role, meaning: str) -> None:
        if stop > start:
            shown = self.data[start : min(stop, start + _MAX_BYTES)].hex(" ")
            rest = " …" if stop - start > _MAX_BYTES else ""
            line.spans.append(Span(shown + rest, role, start, stop - start, meaning))

    def skip(self, line: Line, start: int, stop: int, what: str = "the rest") -> None:
        if stop > start:
            meaning = f"Not shown: {what}, in {counted(stop - start, 'byte')}."
            line.spans.append(Span("…", "more", start, stop - start, meaning))

    def string(self, line: Line, wire: WireField, role: Literal["key", "value"]) -> str:
        value = self.data[wire.body : wire.end]
        try:
            text = value.decode()
        except UnicodeDecodeError:
            shown = text_encoding.CEscape(value[:_MAX_BYTES], False)
            is_cut, meaning = len(value) > _MAX_BYTES, "Bytes, as they are."
        else:
            shown = printable(re.sub(r'([\\"])', r"\\\1", text[:_MAX_TEXT_LENGTH]))
            is_cut = len(text) > _MAX_TEXT_LENGTH
            meaning = f"The {role} {quote(text[:200])}, in UTF-8."
            if role == "key":
                line.key = text
        self.add_span(line, wire.body, wire.end, role, meaning)
        return f'"{shown}"…' if is_cut else f'"{shown}"'

    def double(self, line: Line, wire: WireField) -> str:
        (value,) = struct.unpack_from("<d", self.data, wire.body)
        self.add_span(line, wire.body, wire.end, "value", f"{value!r} as a little-endian float64.")
        return repr(value)

    def floats(self, line: Line, wire: WireField) -> Iterator[str]:
        shown = min(wire.end, wire.body + 4 * _MAX_VALUES)
        for start in range(wire.body, shown, 4):
            (value,) = struct.unpack_from("<f", self.data, start)
            text = str(np.float32(value))
            meaning = f"{text} as a little-endian float32: {value!r} in full."
            self.add_span(line, start, start + 4, "value", meaning)
            yield text
        if shown < wire.end:
            self.skip(line, shown, wire.end, counted((wire.end - shown) // 4, "more value"))
            yield "…"

    def integers(self, line: Line, wire: WireField) -> Iterator[str]:
        start = wire.body
        for _ in range(_MAX_VALUES):
            if start >= wire.end:
                return
            unsigned, stop = read_varint(self.data, start)
            value = (unsigned + 2**63) % 2**64 - 2**63
            how = (
                "a negative number always takes 10 bytes"
                if value < 0
                else "7 bits a byte, lowest first; a byte's top bit says that more follow"
            )
            self.add_span(line, start, stop, "value", f"{value} as a varint: {how}.")
            yield str(value)
            start = stop
        if start < wire.end:
            left = np.count_nonzero(np.frombuffer(self.data, np.uint8)[start : wire.end] < 0x80)
            self.skip(line, start, wire.end, counted(int(left), "more value"))
            yield "…"
