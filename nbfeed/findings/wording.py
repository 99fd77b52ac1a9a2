"""Phrases that messages share. Users' text passes through `quote`, so it is short and inert."""

import re
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from nbfeed.findings.text import FilePath, Part, Text

_URL_LOGIN = re.compile(r"(?<=://)(?:[^/:@?\s\[]*:(?!\d+[/?])[^@\s]*@)?(?:[^/?\s]*@)?(?<=@)")
_URL_KEY = re.compile(
    r"(?i)([?&](?:sig|[\w-]*(?:[_-]key|secret|token|signature|password))=)[^&\s]+"
)
_SEARCHED_CHARACTERS = 2000  # at each end of a text, of which far fewer are shown


class _ShortRepr(reprlib.Repr):
    """Masks the keys in a URL, which may have been passed where a column or a value belongs."""

    def repr_str(self, x: str, level: int) -> str:
        if len(x) > 2 * _SEARCHED_CHARACTERS:
            x = f"{x[:_SEARCHED_CHARACTERS]} {x[-_SEARCHED_CHARACTERS:]}"
        if "://" in x:
            x = _URL_KEY.sub(r"\1***", _URL_LOGIN.sub("***@", x))
        return super().repr_str(x, level)


_short = _ShortRepr()
_short.maxstring = _short.maxother = _short.maxlong = 80

PREPROCESSING = "split first, and use feed.transform(nbfeed.fit_preprocessor(train)) on each part"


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
    return Text(FilePath(str(path)))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """`1 row`, `2,000 rows` or `3 batches`. Pass `plural` where it is not regular."""
    plural = plural or noun + ("es" if noun.endswith(("tch", "ss")) else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def joined(items: Sequence[str], most: int = 6, total: int | None = None) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    shown = list(items[:most])
    left_out = (len(items) if total is None else total) - len(shown)
    if left_out > 0:
        shown.append(f"{left_out:,} more")
    return separated(", ", shown[:-1]) + " and " + shown[-1] if shown[1:] else separated("", shown)


def separated(separator: str, items: Iterable[str]) -> str:
    """`separator.join(items)`, keeping the parts of each `Text`."""
    parts = [part for item in items for part in (separator, item)][1:]
    return Text(*parts) if any(isinstance(part, Text) for part in parts) else "".join(parts)


def names(keys: Iterable[object], most: int = 6) -> str:
    listed = list(keys)
    return joined([quote(key) for key in listed[:most]], most, len(listed))


@dataclass(frozen=True)
class RowList(Part):
    """The first few of `count` rows, as in `row 3` or `rows 3, 8, 9 and 12 more`.

    They are positions in the tables that were checked or, with `in_source`, in a feed's source.
    """

    rows: tuple[int, ...]
    count: int
    in_source: bool = False

    def __str__(self) -> str:
        listed = joined([str(row) for row in self.rows], 3, self.count)
        return f"{'row' if self.count == 1 else 'rows'} {listed}"


def at_rows(rows: Iterable[int], count: int, *, in_source: bool = False) -> str:
    return Text(RowList(tuple(map(int, islice(rows, 3))), count, in_source))


def at_row(row: int, *, in_source: bool = False) -> str:
    return at_rows([row], 1, in_source=in_source)


def tuple_text(items: Sequence[str]) -> str:
    """The items as Python writes a tuple, such as `(n,)` or `(n, 3)`."""
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
