"""How the cells of a text table are spelled, from one pass over all of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.columns import Array
from nbfeed.columns.text import NUMBER, matches
from nbfeed.threads import in_order

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"(0?[1-9]|[12]\d|3[01])"
_YEAR = r"(\d\d|[12]\d{3})"
_DATES = (
    rf"{_DAY}[-/]{_DAY}[-/]{_YEAR}",
    rf"{_DAY}\. ?{_DAY}\. ?[12]\d{{3}}|[0-3]\d\.[01]\d\.\d\d",
    rf"[12]\d{{3}}[-/.]{_DAY}[-/.]{_DAY}",
    rf"{_DAY}(st|nd|rd|th|\.)?[- /]?{_MONTH},?[- /]?{_YEAR}",
    rf"{_MONTH}[- ]{_DAY}(st|nd|rd|th)?,?[- ]{_YEAR}",
)
_TIME = r"(,? +|T)\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m|z|utc|[-+][\d:]+)?"

# Each holds for a column if every one of its cells matches.
_EVERY = {
    "integer": r"^[-+]?\d+$",
    "zoned": r"(?i):\d\d(\.\d+)? ?(z|utc|[-+][\d:]+)$",
    "full year": r"\d{4}",
    "iso": r"^\d{4}-\d\d-\d\d",
    "boolean": r"(?i)^(true|false)$",
    "date": rf"(?i)^([a-z]+, )?({'|'.join(_DATES)})({_TIME})?$",
}
# Each holds if one cell matches.
_SOME = {
    "comma": ",",
    "code": r"^([-+]?0\d+$|0[xXbB]|\+\d{8}|\d{2,}[eE]\d+$|[\d.]*_)",
    "long integer": r"^[-+]?\d{16,}$",
    "nanoseconds": r"^[^:]*:\d\d:\d\d\.\d{6}0*[1-9]",
}
# Most numbers: they match none of those, so one pass spares them all the others.
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+([eE][-+]?\d+)?|[eE][-+]\d+)?$"
SEPARATORS = r"[,;|\t]"
_MOST_WORDS = 5
_MOST_MISSING_SPELLINGS = 200


@dataclass
class ColumnSpelling:
    """`every` and `some` name the patterns that hold; `some` gives a cell for each.

    `words` holds the first rows of the cells that are no numbers, until there are many.
    """

    header: str = ""
    filled: int = 0
    first: str = ""
    first_row: int = 0
    every: set[str] = field(default_factory=lambda: set(_EVERY))
    some: dict[str, str] = field(default_factory=dict)
    words: dict[str, int] = field(default_factory=dict)
    word_cells: int = 0
    separated_cells: int = 0
    is_unsigned_64: bool = True

    @property
    def name(self) -> str:
        return self.header.strip()

    @property
    def is_mostly_numbers(self) -> bool:
        return (
            self.filled > 0 and len(self.words) <= _MOST_WORDS and self.word_cells * 2 < self.filled
        )

    def add(self, filled: Any, rows: Array) -> None:
        if not self.filled:
            self.first, self.first_row = filled[0].as_py(), int(rows[0])
        self.filled += len(filled)
        cells = filled.unique()
        odd = cells.filter(~matches(cells, _PLAIN_NUMBER))
        if len(self.words) <= _MOST_WORDS:
            words = odd.filter(~matches(odd, NUMBER))
            for word in words[: _MOST_WORDS + 1]:
                self.words.setdefault(word.as_py(), int(rows[pc.index(filled, word).as_py()]))
            self.word_cells += pc.sum(pc.is_in(filled, words)).as_py() if len(words) else 0
        for name in list(self.every):
            if not (matches(cells[:4], _EVERY[name]).all() and matches(cells, _EVERY[name]).all()):
                self.every.remove(name)
        for name, pattern in _SOME.items():
            if name not in self.some and len(found := odd.filter(matches(odd, pattern))):
                self.some[name] = found[0].as_py()
        if "integer" in self.every and self.is_unsigned_64:
            try:
                cells.cast(pa.uint64())
            except pa.ArrowInvalid:
                self.is_unsigned_64 = False


@dataclass(frozen=True)
class Spellings:
    """`missing` holds the spellings of a missing cell, with those padded by spaces."""

    columns: list[ColumnSpelling]
    rows: int
    blank_rows: Array
    missing: list[str]
    last_row: list[str]


def scan_spellings(batches: Iterable[Any], width: int, missing: list[str]) -> Spellings:
    """The first row is the header."""
    columns, spelt = [ColumnSpelling() for _ in range(width)], dict.fromkeys(missing)
    rows, blank_rows, last_row = -1, [np.zeros(0, np.int64)], []
    for batch in batches:
        if rows < 0 and len(batch):
            for column, cells in zip(columns, batch.columns, strict=True):
                column.header = cells[0].as_py() or ""
            batch, rows = batch[1:], 0
        is_blank = np.ones(len(batch), bool)
        look = partial(_look, first_row=rows, missing=missing)
        for is_empty, marks in in_order(look, zip(columns, batch.columns, strict=True)):
            is_blank &= is_empty
            if len(spelt) < _MOST_MISSING_SPELLINGS:
                spelt |= dict.fromkeys(marks)
        columns[0].separated_cells += int(matches(batch.column(0), SEPARATORS).sum())
        if not is_blank.all():
            last = np.flatnonzero(~is_blank)[-1]
            last_row = [(cells[last].as_py() or "").strip() for cells in batch.columns]
        if width > 1:  # in a single column, an empty line is a missing value
            blank_rows.append(rows + np.flatnonzero(is_blank))
        rows += len(batch)
    return Spellings(columns, max(rows, 0), np.concatenate(blank_rows), list(spelt), last_row)


def _look(
    pair: tuple[ColumnSpelling, Any], first_row: int, missing: list[str]
) -> tuple[Array, list[str]]:
    """Adds the cells to their column. Returns which are empty, and how missing ones are spelled."""
    column, cells = pair
    trimmed = pc.utf8_trim_whitespace(cells.fill_null(""))
    is_missing = pc.is_in(trimmed, pa.array(missing, trimmed.type))
    if len(filled := trimmed.filter(pc.invert(is_missing))):
        column.add(filled, first_row + np.flatnonzero(~is_missing.to_numpy(zero_copy_only=False)))
    marks = cells.filter(is_missing).drop_null().unique().to_pylist()
    return pc.binary_length(trimmed).to_numpy() == 0, marks
