"""How the cells of a text table's column are spelled, from one pass over all of them."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow.compute as pc

from nbfeed.columns import Array
from nbfeed.columns.text import NUMBER, matches
from nbfeed.sources.tables.cell_types import CellType, all_match, fitting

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
_LIKE_A_DATE = rf"(?i:([a-z]+, )?({'|'.join(_DATES)})({_TIME})?)"
_CODE = r"^([-+]?0\d+$|0[xXbB]|\+\d{8}|\d{2,}[eE]\d+$|[\d.]*_)"
_MOST_WORDS = 5


class Cell(NamedTuple):
    line: int
    row: int
    text: str


@dataclass
class Spelling:
    """`types` are those that all its cells fit, and `misfit` is the cell that left it none.

    `words` holds the first of each cell that is no number, until there are many.
    """

    header: str
    types: list[CellType]
    filled: int = 0
    first: Cell = field(default=Cell(0, 0, ""))
    misfit: Cell = field(default=Cell(0, 0, ""))
    comma: Cell | None = None
    words: dict[str, Cell] = field(default_factory=dict)
    word_cells: int = 0
    has_digits: bool = False
    has_codes: bool = False
    is_integers: bool = True
    is_dates: bool = True

    @property
    def name(self) -> str:
        return self.header.strip()

    @property
    def type(self) -> CellType | None:
        """None is text. Words such as `inf` alone make no column of numbers."""
        best = self.types[0] if self.types and self.filled else None
        return None if best and best.name == "float" and not self.has_digits else best

    @property
    def is_mostly_numbers(self) -> bool:
        return len(self.words) <= _MOST_WORDS and self.word_cells * 2 < self.filled

    def add(self, cells: Any, lines: Array, rows: Array) -> None:
        """Cells that are not missing, without spaces around them."""

        def at(place: int) -> Cell:
            return Cell(int(lines[place]), int(rows[place]), cells[place].as_py())

        self.first = self.first if self.filled else at(0)
        self.filled += len(cells)
        before, self.types = self.types, fitting(self.types, cells)
        self.is_dates = self.is_dates and all_match(cells, _LIKE_A_DATE)
        if before and not self.types and self.is_dates:
            places = range(len(cells))
            self.misfit = at(
                bisect_left(places, True, key=lambda n: not fitting(before, cells[: n + 1]))
            )
        names = {one.name for one in self.types}
        self.has_digits = self.has_digits or (
            "float" in names and bool(matches(cells, r"\d").any())
        )
        self.is_integers = self.is_integers and ("int64" in names or all_match(cells, r"[-+]?\d+"))
        if "float" in names or len(self.words) > _MOST_WORDS:
            return
        is_number = matches(cells, NUMBER)
        self.word_cells += int((~is_number).sum())
        for word in cells.filter(~is_number).unique()[: _MOST_WORDS + 1]:
            self.words.setdefault(word.as_py(), at(pc.index(cells, word).as_py()))
        self.has_codes = self.has_codes or bool(matches(cells, _CODE).any())
        if self.comma is None and (has_comma := is_number & matches(cells, ",")).any():
            self.comma = at(int(has_comma.argmax()))
