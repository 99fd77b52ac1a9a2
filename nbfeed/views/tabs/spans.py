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
_LONGEST_TEXT = 80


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


class Marker:
    """Adds spans to lines. The methods for values also give the text that stands for them."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def mark(self, line: Line, start: int, stop: int, role: Role, meaning: str) -> None:
        if stop > start:
            shown = self.data[start : min(stop, start + _MAX_BYTES)].hex(" ")
            rest = " …" * (stop - start > _MAX_BYTES)
            line.spans.append(Span(shown + rest, role, start, stop - start, meaning))

    def skip(self, line: Line, start: int, stop: int, what: str = "the rest") -> None:
        if stop > start:
            meaning = f"Not shown: {what}, in {counted(stop - start, 'byte')}."
            line.spans.append(Span("…", "more", start, stop - start, meaning))

    def string(self, line: Line, found: WireField, role: Literal["key", "value"]) -> str:
        value = self.data[found.body : found.end]
        try:
            text = value.decode()
        except UnicodeDecodeError:
            shown = text_encoding.CEscape(value[:_MAX_BYTES], False)
            is_cut, meaning = len(value) > _MAX_BYTES, "Bytes, as they are."
        else:
            shown = printable(re.sub(r'([\\"])', r"\\\1", text[:_LONGEST_TEXT]))
            is_cut = len(text) > _LONGEST_TEXT
            meaning = f"The {role} {quote(text[:200])}, in UTF-8."
            if role == "key":
                line.key = text
        self.mark(line, found.body, found.end, role, meaning)
        return f'"{shown}"{"…" * is_cut}'

    def double(self, line: Line, found: WireField) -> str:
        (value,) = struct.unpack_from("<d", self.data, found.body)
        self.mark(line, found.body, found.end, "value", f"{value!r} as a little-endian float64.")
        return repr(value)

    def floats(self, line: Line, found: WireField) -> Iterator[str]:
        shown = min(found.end, found.body + 4 * _MAX_VALUES)
        for start in range(found.body, shown, 4):
            (value,) = struct.unpack_from("<f", self.data, start)
            text = str(np.float32(value))
            meaning = f"{text} as a little-endian float32: {value!r} in full."
            self.mark(line, start, start + 4, "value", meaning)
            yield text
        if shown < found.end:
            self.skip(line, shown, found.end, counted((found.end - shown) // 4, "more value"))
            yield "…"

    def integers(self, line: Line, found: WireField) -> Iterator[str]:
        start = found.body
        for _ in range(_MAX_VALUES):
            if start >= found.end:
                return
            unsigned, stop = read_varint(self.data, start)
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
            left = np.count_nonzero(np.frombuffer(self.data, np.uint8)[start : found.end] < 0x80)
            self.skip(line, start, found.end, counted(int(left), "more value"))
            yield "…"
