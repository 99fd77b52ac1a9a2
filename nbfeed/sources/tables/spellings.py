"""How the cells of a text table's column are spelled, from one pass over all of them."""

from bisect import bisect_left
from typing import Any, NamedTuple

import pyarrow.compute as pc

from nbfeed.columns import Array
from nbfeed.columns.text import NUMBER, matches
from nbfeed.findings.wording import quote
from nbfeed.sources.tables.cell_types import CellType, fitting
from nbfeed.sources.tables.lookalikes import Lookalikes

_CODE = r"^([-+]?0\d+$|0[xXbB]|\+\d{8}|\d{2,}[eE]\d+$|[\d.]*_)"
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
    """`types` are those that all its cells fit, and `misfit` is the cell that made dates unclear.

    `words` holds the first of each cell that is no number, until there are many. `sample` holds
    the start of the first few cells.
    """

    def __init__(self, name: str, types: list[CellType]) -> None:
        self.name, self.types = name, types
        self.filled = self.word_cells = 0
        self.first = self.misfit = Cell(0, 0, "")
        self.comma: Cell | None = None
        self.words: dict[str, Cell] = {}
        self.has_codes = False
        self.sample: list[str] = []
        self.lookalikes = Lookalikes()

    @property
    def type(self) -> CellType:
        return self.types[0] if self.types else CellType("text", "")

    @property
    def is_mostly_numbers(self) -> bool:
        return len(self.words) <= _MAX_WORDS and self.word_cells * 2 < self.filled

    def add(self, cells: Any, lines: Array, rows: Array) -> None:
        """Cells that are not missing, without spaces around them."""

        def at(place: int) -> Cell:
            return Cell(int(lines[place]), int(rows[place]), cells[place].as_py())

        self.first = self.first if self.filled else at(0)
        self.filled += len(cells)
        if room := _SAMPLED_CELLS - len(self.sample):
            self.sample += pc.utf8_slice_codeunits(cells[:room], 0, _MAX_SAMPLED_LENGTH).to_pylist()
        self.lookalikes.add(cells)
        before, self.types = self.types, fitting(self.types, cells)
        if self.type.name == "unclear dates" and len(before) > 1:
            ends, clear = range(1, len(cells)), before[:-1]
            self.misfit = at(bisect_left(ends, True, key=lambda n: not fitting(clear, cells[:n])))
        if any(one.name == "float" for one in self.types) or len(self.words) > _MAX_WORDS:
            return
        is_number = matches(cells, NUMBER)
        self.word_cells += int((~is_number).sum())
        for word in cells.filter(~is_number).unique()[: _MAX_WORDS + 1]:
            self.words.setdefault(word.as_py(), at(pc.index(cells, word).as_py()))
        self.has_codes = self.has_codes or bool(matches(cells, _CODE).any())
        if self.comma is None and (has_comma := is_number & matches(cells, ",")).any():
            self.comma = at(int(has_comma.argmax()))
