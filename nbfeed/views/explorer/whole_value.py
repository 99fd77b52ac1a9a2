"""One cell in full, a page at a time: a long text, bytes, or an array as a heat map."""

import math
import pprint
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings.wording import counted, printable, size
from nbfeed.kinds.drawing import normalized
from nbfeed.views.cells import cell_of, element_text, picture_of

_CHARACTERS_PER_PAGE = 100_000
_BYTES_PER_PAGE = 4096
_VALUES_PER_PAGE = 4096
_MAX_GRID_WIDTH = 256
_WRAPPED_WIDTH = 10
PICTURE_SIDE = 256


@dataclass(frozen=True)
class ArrayLine:
    """A line of an array. `heat` is from 0 to 100. The last `padding` values are padding."""

    label: str
    values: list[str]
    heat: list[int | None]
    padding: int


@dataclass(frozen=True)
class WholeValue:
    """One page of a cell: its `unit`s from `start` to `stop`, of `count`, with `step` per page.

    `may_be_raw` marks bytes from a file that could be read as an array.
    """

    description: str
    text: str | None = None
    image: str | None = None
    lines: list[ArrayLine] = field(default_factory=list)
    unit: str = "values"
    start: int = 0
    stop: int = 0
    count: int = 0
    step: int = 0
    may_be_raw: bool = False


def whole_value(value: Any, start: int, zone: str | None, length: int | None = None) -> WholeValue:
    """The page of the cell `value` from `start`. `length` is its unpadded length, if known."""
    if isinstance(value, np.ndarray) and value.ndim and value.size:
        return _array(value, start, zone, length)
    if isinstance(value, bytes):
        return _bytes(value, start)
    if isinstance(value, str | list | tuple | dict):
        text = value if isinstance(value, str) else pprint.pformat(value, compact=True)
        description = counted(len(text), "character") if text is value else type(value).__name__
        page = _page("characters", start, len(text), _CHARACTERS_PER_PAGE)
        lines = text[page["start"] : page["stop"]].split("\n")
        return WholeValue(description, "\n".join(map(printable, lines)), **page)
    cell = cell_of(value, zone)
    return WholeValue("missing" if cell.kind == "missing" else type(value).__name__, cell.text)


def _page(unit: str, start: int, count: int, step: int) -> dict[str, Any]:
    start = start if 0 <= start < count else 0
    stop = min(start + step, count)
    return {"unit": unit, "start": start, "stop": stop, "count": count, "step": step}


def _bytes(value: bytes, start: int) -> WholeValue:
    page = _page("bytes", start, len(value), _BYTES_PER_PAGE)
    lines = [
        f"{offset:08x}  {part.hex(' '):47}  {_ascii(part)}"
        for offset in range(page["start"], page["stop"], 16)
        for part in [value[offset : offset + 16]]
    ]
    picture = picture_of(value, PICTURE_SIDE)
    image, kind = (picture.url, picture.description) if picture else (None, "bytes")
    return WholeValue(f"{kind}, {size(len(value))}", "\n".join(lines), image, **page)


def _ascii(data: bytes) -> str:
    return "".join(chr(byte) if 32 <= byte < 127 else "." for byte in data)


def _array(cell: Array, start: int, zone: str | None, length: int | None) -> WholeValue:
    """Show an array with a line for each vector along its last axis. Long vectors are wrapped."""
    is_wrapped = cell.ndim == 1 or cell.shape[-1] > _MAX_GRID_WIDTH
    width, flat = _WRAPPED_WIDTH if is_wrapped else cell.shape[-1], cell.reshape(-1)
    page = _page("values", start, flat.size, _VALUES_PER_PAGE // width * width)
    is_numeric = cell.dtype.kind in "biuf" and not np.ma.is_masked(cell)
    steps, note = _padding(cell, length)
    real = flat.size - steps * (flat.size // len(cell))
    heat = normalized(flat[:real]) if is_numeric and real else np.zeros(0)
    lines = []
    for offset in range(page["start"], page["stop"], width):
        index = np.unravel_index(offset, cell.shape)[: None if is_wrapped else -1]
        values = [element_text(value, zone) for value in flat[offset : offset + width]]
        shades = [
            None if math.isnan(h) else round(100 * h)
            for h in heat[offset : offset + width].tolist()
        ]
        padding = min(max(offset + len(values) - real, 0), len(values))
        lines.append(ArrayLine(", ".join(map(str, index)), values, shades, padding))
    picture = None if np.ma.is_masked(cell) else picture_of(cell, PICTURE_SIDE)
    image = picture.url if picture else None
    return WholeValue(f"{cell.dtype.name} {cell.shape}{note}", None, image, lines, **page)


def _padding(cell: Array, length: int | None) -> tuple[int, str]:
    """The number of padding steps at the end of the first axis, and a note that says so."""
    if length is not None:
        steps = len(cell) - length
        return steps, f", padded from a length of {length:,}" if steps else ""
    last = cell.reshape(-1)[-1]
    is_picture = cell.ndim > 2 or (cell.ndim == 2 and cell.dtype == np.uint8)
    if is_picture or cell.dtype.kind == "b" or np.ndim(last) or last not in (0, -1, "", b""):
        return 0, ""
    filled = np.flatnonzero(np.asarray(cell != last).reshape(len(cell), -1).any(axis=1))
    steps = len(cell) - 1 - int(filled[-1]) if len(filled) else 0
    note = f", of which the last {steps:,} are {element_text(last)} and may be padding"
    return (steps, note) if steps > 1 else (0, "")
