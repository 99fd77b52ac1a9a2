"""How the cells of a text table's column are spelled, from one pass over all of them."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow.compute as pc

from nbfeed.columns import Array
from nbfeed.columns.text import NUMBER, matches
from nbfeed.findings.wording import quote
from nbfeed.sources.tables.cell_types import (
    CellType,
    all_match,
    date_formats_like,
    fitting,
    formatted_time_type,
)

_GROUPED = r"[-+]?(0|[1-9]\d{0,2}(\.\d{3})?)"
_VERSION = r"(0|[1-9]\d*)(\.(0|[1-9]\d?))?"
_MAX_VERSIONS = 5000

_CODE = r"^([-+]?0\d+$|0[xXbB]|\+\d{8}|\d{2,}[eE]\d+$|[\d.]*_)"
_PHONE = r"\+[1-9]\d*(\.\d{7,})?"  # or only its country code
# 1.13.2024 may be a version.
_YEAR_LAST = re.compile(r"(\d\d?[-/]\d\d?[-/]|\d\d\.\d\d\.)(19|20)\d\d")
_MAX_WORDS = 5
_SAMPLED_CELLS = 200
_MAX_SAMPLED_LENGTH = 100


class Cell(NamedTuple):
    line: int
    row: int
    text: str

    def __str__(self) -> str:
        return f"{quote(self.text)} on line {self.line}"


class Spelling:
    """What the cells of one column look like. `types` are those that fit them all.

    `unclear_date` is the cell that made dates ambiguous, and `date_formats` fit all those dates.
    `words` holds the first of each cell that is no number, until there are many. `sample` holds the
    start of the first few cells.
    """

    def __init__(self, name: str, types: list[CellType]) -> None:
        self.name, self.types = name, types
        self.filled = self.word_cells = 0
        self.first = self.unclear_date = Cell(0, 0, "")
        self.comma: Cell | None = None
        self.words: dict[str, Cell] = {}
        self.has_codes = False
        self.date_formats: list[str] = []
        self.sample: list[str] = []
        self.lookalikes = Lookalikes()

    @property
    def type(self) -> CellType:
        return self.types[0] if self.types else CellType("text", "")

    @property
    def is_mostly_numbers(self) -> bool:
        return len(self.words) <= _MAX_WORDS and self.word_cells * 2 < self.filled

    def may_be(self, *type_names: str) -> bool:
        return any(cell_type.name in type_names for cell_type in self.types)

    def finish(self, infers_date_order: bool) -> None:
        """Settle what only the whole column can show. Call it after the last cell."""
        if self.lookalikes.are_phone_numbers:
            self.types = [t for t in self.types if t.name not in ("number", "float")]
            self.has_codes = True
        has_one_order = self.type.name == "unclear dates" and len(self.date_formats) == 1
        if infers_date_order and has_one_order and _YEAR_LAST.match(self.first.text):
            self.types = [formatted_time_type(self.date_formats[0])]

    def add(self, cells: Any, lines: Array, rows: Array) -> None:
        """Add cells that are not missing, and have no spaces around them."""

        def at(place: int) -> Cell:
            return Cell(int(lines[place]), int(rows[place]), cells[place].as_py())

        is_first = not self.filled
        self.first = at(0) if is_first else self.first
        self.filled += len(cells)
        if room := _SAMPLED_CELLS - len(self.sample):
            self.sample += pc.utf8_slice_codeunits(cells[:room], 0, _MAX_SAMPLED_LENGTH).to_pylist()
        self.lookalikes.add(cells)
        before, self.types = self.types, fitting(self.types, cells)
        if self.type.name == "unclear dates" and len(before) > 1:
            ends, clear = range(1, len(cells)), before[:-1]
            self.unclear_date = at(
                bisect_left(ends, True, key=lambda n: not fitting(clear, cells[:n]))
            )
        if self.type.name == "unclear dates":
            formats = date_formats_like(self.first.text) if is_first else self.date_formats
            distinct = cells.unique()
            self.date_formats = [f for f in formats if formatted_time_type(f).fits(distinct)]
        if self.may_be("number", "float"):
            self.lookalikes.add_numbers(cells)
        if self.may_be("float") or len(self.words) > _MAX_WORDS:
            return
        is_number = matches(cells, NUMBER)
        self.word_cells += int((~is_number).sum())
        for word in cells.filter(~is_number).unique()[: _MAX_WORDS + 1]:
            self.words.setdefault(word.as_py(), at(pc.index(cells, word).as_py()))
        self.has_codes = self.has_codes or bool(matches(cells, _CODE).any())
        if self.comma is None and (has_comma := is_number & matches(cells, ",")).any():
            self.comma = at(int(has_comma.argmax()))


class Lookalikes:
    """Other meanings that a column could have: thousands, versions, codes or phone numbers."""

    def __init__(self) -> None:
        self.may_be_grouped = self.may_be_codes = True
        self.has_na = False
        self._has_whole = self._has_trailing_zero = False
        self._has_plus = self._has_phone = self._has_signed_number = False
        self._grouped: str | None = None
        self._versions: set[str] | None = set()

    def add(self, cells: Any) -> None:
        """Take in cells that are not missing."""
        self.may_be_codes = self.may_be_codes and all_match(cells, "[A-Z]{2}")
        self.may_be_grouped = self.may_be_grouped and all_match(cells, _GROUPED)
        if self.may_be_grouped:
            has_point = pc.match_substring(cells, ".")
            whole, grouped = cells.filter(pc.invert(has_point)), cells.filter(has_point)
            self._has_whole |= bool(pc.any(pc.greater(pc.binary_length(whole), 1)).as_py())
            if len(grouped):
                self._grouped = self._grouped or grouped[0].as_py()
                self._has_trailing_zero |= pc.any(pc.ends_with(grouped, "0")).as_py()
        if self._versions is not None and all_match(cells, _VERSION):
            distinct = cells.unique()
            if max(len(self._versions), len(distinct)) <= _MAX_VERSIONS:
                self._versions.update(distinct.to_pylist())
                return
        self._versions = None

    def add_numbers(self, cells: Any) -> None:
        """Take in cells that are all numbers, to learn what their plus signs mean."""
        if len(with_plus := cells.filter(pc.starts_with(cells, "+"))):
            self._has_plus = True
            self._has_phone |= bool(matches(with_plus, r"^\+\d{7,}$").any())
            self._has_signed_number |= not all_match(with_plus, _PHONE)
        self._has_signed_number = (
            self._has_signed_number
            or pc.any(pc.starts_with(cells, "-")).as_py()
            or pc.index(cells, "0").as_py() >= 0
        )

    @property
    def are_phone_numbers(self) -> bool:
        """Whether a plus sign starts phone numbers or country codes, and not amounts."""
        return self._has_phone or (self._has_plus and not self._has_signed_number)

    @property
    def grouped(self) -> str | None:
        """A cell such as `1.150`, if every point in the column could mark thousands."""
        return self._grouped if self.may_be_grouped else None

    @property
    def is_unlike_fractions(self) -> bool:
        """Whether `1.150` stands beside `870`, which padding would have made `870.000`."""
        return self._has_whole and self._has_trailing_zero

    def versions(self) -> Iterator[tuple[str, str]]:
        """Pairs such as `1.1` and `1.10`, or `3.9` and `3.10`, if all cells could be versions."""
        cells = self._versions or set()
        for cell in sorted(filter(re.compile(r"\d+\.\d0").fullmatch, cells)):
            if cell[:-1] in cells:
                yield cell[:-1], cell
            elif cell.endswith(".10") and (before := f"{cell[:-2]}9") in cells:
                yield before, cell
