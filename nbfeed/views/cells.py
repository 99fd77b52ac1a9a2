"""One value of a batch, as it is shown."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Any, Literal

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings.wording import counted, printable, quote, size
from nbfeed.kinds import KINDS
from nbfeed.kinds.drawing import Picture, normalized
from nbfeed.kinds.kind import BadCellError
from nbfeed.views.numbers import float_text, listed_float_text, time_text

_MAX_TEXT_LENGTH = 160
_MAX_LABEL_LENGTH = 80
_MAX_LINES, _MAX_LINE_LENGTH = 16, 1000
_LISTED_VALUES = 8
_LISTED_BYTES = 32
THUMBNAIL_SIDE = 64
_SPARK_POINTS = 48


@dataclass(frozen=True)
class Cell:
    text: str
    kind: Literal["number", "time", "text", "missing", "other"] = "other"
    image: str | None = None
    spark: list[int | None] | None = None
    class_name: str | None = None
    exact: str | None = None  # every digit of a number whose `text` is rounded


def clipped(text: str, limit: int = _MAX_TEXT_LENGTH) -> str:
    shown = printable(text[:limit])
    if len(text) <= limit and len(shown) <= 2 * limit:
        return shown
    return f"{shown[:limit]}… ({counted(len(text), 'character')})"


def clipped_lines(text: str) -> str:
    """The first lines of a message, each clipped."""
    return "\n".join(clipped(line, _MAX_LINE_LENGTH) for line in text.split("\n")[:_MAX_LINES])


def shown_label(text: str, limit: int = _MAX_LABEL_LENGTH) -> str:
    """A name for display. A long one is cut in the middle, as names often differ at their ends."""
    if text.strip() != text or not text:
        text = repr(text)
    if len(text) > limit:
        text = f"{text[: limit // 2]}…{text[-limit // 2 :]}"
    return clipped(text, limit + 1)


def cell_of(value: Any, zone: str | None = None, *, is_rounded: bool = False) -> Cell:
    """The cell for a value. Times are shown in `zone`, and floats in full unless `is_rounded`."""
    if value is None or value is np.ma.masked:
        return Cell("None", "missing")
    if isinstance(value, str):
        return Cell(clipped(value), "text") if value.strip() else Cell(quote(value))
    if isinstance(value, bytes):
        if (picture := picture_of(value)) is not None:
            return Cell(f"{picture.description}, {size(len(value))}", image=picture.url)
        return Cell(bytes_text(value))
    if isinstance(value, np.ndarray) and value.ndim:
        return _array_cell(value, partial(element_text, zone=zone, is_rounded=is_rounded))
    if isinstance(value, np.datetime64 | np.timedelta64):
        return Cell("NaT", "missing") if np.isnat(value) else Cell(time_text(value, zone), "time")
    if isinstance(value, bool | np.bool_):
        return Cell(str(value))
    if isinstance(value, float | np.floating) and np.isnan(value):
        return Cell("NaN", "missing")
    if isinstance(value, float | np.floating) and is_rounded:
        text, exact = float_text(value), str(value)
        return Cell(text, "number", exact=None if text == exact else exact)
    if isinstance(value, int | float | Decimal | np.number):
        return Cell(clipped(str(value)), "number")
    return Cell(quote(value))


def with_class_name(cell: Cell, value: Any, names: Mapping[int, str]) -> Cell:
    """The cell with the class name of its label, or of the first few in a list."""
    labels = (
        np.ravel(value)[:_LISTED_VALUES].tolist()
        if np.isscalar(value) or isinstance(value, np.ndarray)
        else []
    )
    named = [shown_label(names.get(label, "?"), 40) for label in labels]
    if labels and len(labels) < np.size(value):
        named.append("…")
    return replace(cell, class_name=", ".join(named) or None)


def bytes_text(value: bytes) -> str:
    if len(value) <= _LISTED_BYTES:
        return repr(bytes(value))
    return f"{value[:_LISTED_BYTES]!r}… ({size(len(value))})"


def picture_of(cell: Any, side: int = THUMBNAIL_SIDE) -> Picture | None:
    """A picture of `cell`, if any kind can draw it."""
    for kind in KINDS:
        with suppress(BadCellError):
            return kind.draw(cell, side)
    return None


def _sparkline(cell: Array) -> list[int | None] | None:
    """Heights from 0 to 100, with None where a value is not finite."""
    if cell.ndim != 1 or len(cell) < 5 or cell.dtype.kind not in "biuf":
        return None
    picked = np.linspace(0, len(cell) - 1, min(len(cell), _SPARK_POINTS)).astype(int)
    return [None if np.isnan(h) else round(h * 100) for h in normalized(cell[picked]).tolist()]


def _array_cell(cell: Array, text_of: Callable[[Any], str]) -> Cell:
    text = _listed(cell, _LISTED_VALUES, text_of)
    if cell.size > _LISTED_VALUES or cell.ndim > 2:
        text += f" {cell.shape}"
    if np.ma.is_masked(cell):
        return Cell(text)
    if (picture := picture_of(cell)) is not None:
        return Cell(picture.description if cell.dtype == object else text, image=picture.url)
    return Cell(text, spark=_sparkline(cell))


def element_text(value: Any, zone: str | None = None, *, is_rounded: bool = False) -> str:
    if isinstance(value, bytes):
        return bytes_text(value)
    if is_rounded and isinstance(value, float | np.floating) and np.isfinite(value):
        return listed_float_text(value)
    return (
        quote(value) if isinstance(value, str) else cell_of(value, zone, is_rounded=is_rounded).text
    )


def _listed(cell: Any, limit: int, text_of: Callable[[Any], str]) -> str:
    if not (isinstance(cell, np.ndarray) and cell.ndim):
        return text_of(cell)
    length = max(cell[:1].size, 1)
    shown = [_listed(part, min(length, limit), text_of) for part in cell[: max(limit // length, 1)]]
    if len(cell) > len(shown):
        shown.append("…")
    return f"[{', '.join(shown)}]"
