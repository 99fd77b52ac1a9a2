"""One value of a batch, as it is shown."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings.wording import counted, printable, quote, size
from nbfeed.views.numbers import time_text
from nbfeed.views.pictures import picture_of, sparkline

_LONGEST_TEXT = 160
_LONGEST_LABEL = 80
_LISTED_VALUES = 8
_LISTED_BYTES = 32


@dataclass(frozen=True)
class Cell:
    text: str
    kind: Literal["number", "text", "missing", "other"] = "other"
    image: str | None = None
    spark: list[int | None] | None = None
    class_name: str | None = None


def clipped(text: str, most: int = _LONGEST_TEXT) -> str:
    shown = printable(text[:most])
    if len(text) <= most and len(shown) <= 2 * most:
        return shown
    return f"{shown[:most]}… ({counted(len(text), 'character')})"


def shown_label(text: str, most: int = _LONGEST_LABEL) -> str:
    """A name for display. A long one is cut in the middle, as names often differ at their ends."""
    if text.strip() != text or not text:
        text = repr(text)
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-most // 2 :]}"
    return clipped(text, most + 1)


def cell_of(value: Any, is_utc: bool = False) -> Cell:
    if value is None or value is np.ma.masked:
        return Cell("None", "missing")
    if isinstance(value, str):
        return Cell(clipped(value), "text") if value.strip() else Cell(quote(value))
    if isinstance(value, bytes):
        if (picture := picture_of(value)) is not None:
            return Cell(f"{picture.description}, {size(len(value))}", image=picture.url)
        return Cell(bytes_text(value))
    if isinstance(value, np.ndarray) and value.ndim:
        return _array_cell(value, is_utc)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return Cell("NaT", "missing") if np.isnat(value) else Cell(time_text(value, is_utc))
    if isinstance(value, bool | np.bool_):
        return Cell(str(value))
    if isinstance(value, float | np.floating) and np.isnan(value):
        return Cell("NaN", "missing")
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
    more = ["…"] * (len(labels) < np.size(value)) if labels else []
    return replace(cell, class_name=", ".join(named + more) or None)


def bytes_text(value: bytes) -> str:
    if len(value) <= _LISTED_BYTES:
        return repr(bytes(value))
    return f"{value[:_LISTED_BYTES]!r}… ({size(len(value))})"


def _array_cell(cell: Array, is_utc: bool) -> Cell:
    text = _listed(cell, _LISTED_VALUES, is_utc)
    if cell.size > _LISTED_VALUES or cell.ndim > 2:
        text += f" {cell.shape}"
    if np.ma.is_masked(cell):
        return Cell(text)
    if (picture := picture_of(cell)) is not None:
        return Cell(picture.description if cell.dtype == object else text, image=picture.url)
    return Cell(text, spark=sparkline(cell))


def element_text(value: Any, is_utc: bool = False) -> str:
    if isinstance(value, bytes):
        return bytes_text(value)
    return quote(value) if isinstance(value, str) else cell_of(value, is_utc).text


def _listed(cell: Any, most: int, is_utc: bool) -> str:
    if not (isinstance(cell, np.ndarray) and cell.ndim):
        return element_text(cell, is_utc)
    each = max(cell[:1].size, 1)
    shown = [_listed(part, min(each, most), is_utc) for part in cell[: max(most // each, 1)]]
    return f"[{', '.join(shown + ['…'] * (len(cell) > len(shown)))}]"
