"""Phrases that messages share. Users' text passes through `quote`, so it is short and inert."""

import reprlib
from collections.abc import Iterable, Sequence

import numpy as np

_short = reprlib.Repr()
_short.maxstring = _short.maxother = _short.maxlong = 80


def quote(value: object) -> str:
    """A bounded literal with control characters escaped."""
    if isinstance(value, np.generic):
        value = str(value) if value.dtype.kind in "mM" else value.item()
    return printable(_short.repr(value))


def printable(text: str) -> str:
    """The text, with whatever a terminal or a page would act on spelled as an escape."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def quote_path(path: object) -> str:
    """A path in full, since its ending is what tells files apart."""
    return repr(str(path))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def joined(items: Sequence[str], most: int = 6, total: int | None = None) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    shown = list(items[:most])
    left_out = (len(items) if total is None else total) - len(shown)
    if left_out > 0:
        shown.append(f"{left_out:,} more")
    return " and ".join([", ".join(shown[:-1]), shown[-1]]) if len(shown) > 1 else "".join(shown)


def names(keys: Iterable[object], most: int = 6) -> str:
    listed = list(keys)
    return joined([quote(key) for key in listed[:most]], most, len(listed))


def at_rows(rows: Iterable[int], count: int) -> str:
    """`row 3`, or `rows 3, 8, 9 and 12 more`."""
    shown = [str(row) for row, _ in zip(rows, range(3), strict=False)]
    return f"{'row' if count == 1 else 'rows'} {joined(shown, 3, count)}"


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
