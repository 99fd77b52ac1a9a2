"""Telling a quoted cell of several lines from rows that two stray quotes have joined.

Both are valid CSV. What gives stray quotes away is that the lines between them look like rows.
"""

import re
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pyarrow.compute as pc

from nbfeed.findings import DataError
from nbfeed.sources.tables.lines import Block, Row, TextFile

_LINE_END = re.compile(r"\r\n|\r|\n")
_NUMBER = re.compile(r"\s*[-+]?[\d.]+\s*")
_MAX_CHANCE_SEPARATORS = 2
_MAX_CHANCE_LINES = 20
_MAX_SAMPLED_LINES = 1000
_MAX_SINGLE_COLUMN_LINES = 9


class StrayQuotes:
    """Looks at each row of several lines, and refuses the file if one hides other rows."""

    def __init__(self, file: TextFile, width: int, is_spaced: bool = False) -> None:
        self._file, self._width = file, width
        # In prose a space follows a comma. Between cells it does only if the header has one too.
        self._may_be_prose = file.sep in (",", ";", "|") and not is_spaced
        self._certain: Row | None = None
        self._doubtful: Row | None = None
        self._rows = self._multi_line_rows = self._suspects = 0

    def add_block(self, block: Block) -> None:
        """Take in the rows of a block."""
        self._rows += len(block.lines)
        if not len(places := np.flatnonzero(block.last_lines > block.lines)):
            return
        self._multi_line_rows += len(places)
        if self._width > 1:  # most cells of prose can be passed over without a look in Python
            pattern = re.escape(self._file.sep) + (r"[^ \r\n]" if self._may_be_prose else "")
            matches = [
                pc.match_substring_regex(c.take(places), pattern) for c in block.table.columns
            ]
            is_long = (block.last_lines - block.lines)[places] > _MAX_CHANCE_LINES
            places = places[np.logical_or.reduce([is_long, *(m.to_numpy() for m in matches)])]
        for place, cells in zip(places, block.table.take(places).to_pylist(), strict=True):
            lines = int(block.lines[place]), int(block.last_lines[place])
            self._judge(Row(*lines, list(cells.values())))

    def add_row(self, row: Row) -> None:
        """Take in one row of several lines."""
        self._rows += 1
        self._multi_line_rows += 1
        self._judge(row)

    def require_none(self) -> None:
        """Raise `DataError` if a row hides others. Call it after the last row."""
        # Where other cells plainly have several lines, one may look like rows by chance.
        quotes_lines = self._multi_line_rows > self._suspects
        if self._width == 1 and self._multi_line_rows > 1:
            quotes_lines = quotes_lines or self._multi_line_rows * 2 >= self._rows
        if row := self._certain or (None if quotes_lines else self._doubtful):
            raise self._refusal(row)

    def _judge(self, row: Row) -> None:
        if self._width == 1:
            is_txt = re.search(r"(?i)\.txt(\.gz)?$", self._file.file.path.name)
            is_lines_of_text = is_txt and not self._file.sep
            if is_lines_of_text or row.last_line - row.line >= _MAX_SINGLE_COLUMN_LINES:
                self._suspect(row, is_certain=False)
            return
        sep = self._file.sep
        # A separator in a quoted cell of one line is no part of the doubt.
        cells = [c if _LINE_END.search(c) else c.replace(sep, "") for c in row.cells]
        first, *inner, last = _LINE_END.split(sep.join(cells))
        inner = [line for line in inner[:_MAX_SAMPLED_LINES] if line.strip()]
        # The last line may have been padded with empty cells to the width of the header.
        last = last.removesuffix(sep * (last.count(sep) + 1 - self._width))
        lines = [line for line in inner if self._looks_like_row(line, first, len(inner))]
        if len(lines) * 2 < len(inner):
            return
        are_ends_full = first.count(sep) == last.count(sep) == self._width - 1
        if are_ends_full and self._looks_like_row(last, first, len(inner)):
            lines.append(last)
        rows = [line.split(sep) for line in lines]
        is_unlike = _lack_the_numbers(first.split(sep)[:-1], rows)
        if sum(len(cells) - 1 for cells in rows) > _MAX_CHANCE_SEPARATORS:
            self._suspect(row, is_certain=not is_unlike)
        elif rows and are_ends_full and not is_unlike:
            self._suspect(row, is_certain=False)

    def _looks_like_row(self, line: str, first_line: str, inner_lines: int) -> bool:
        cells = line.split(sep := self._file.sep)
        is_indented = line.startswith(sep) and not first_line.startswith(sep)
        # A quote among other text was doubled in the file, by a program that quotes its cells.
        is_escaped = any('"' in cell and cell != '"' for cell in cells)
        if is_indented or is_escaped or not self._width / 2 < len(cells) <= self._width:
            return False
        if not self._may_be_prose:
            return True
        if inner_lines > _MAX_CHANCE_LINES and len(cells) == self._width and cells[-1].strip():
            return True
        punctuation = sum(cell.startswith(" ") for cell in cells[1:]) + (not cells[-1])
        return punctuation * 2 <= len(cells) - 1 and (len(cells) == self._width or not punctuation)

    def _suspect(self, row: Row, is_certain: bool) -> None:
        self._suspects += 1
        if is_certain:
            self._certain = self._certain or row
        else:
            self._doubtful = self._doubtful or row

    def _refusal(self, row: Row) -> DataError:
        return self._file.quote_refusal(
            f"a quote opens on line {row.line} and closes on line {row.last_line}, so "
            f"{row.last_line - row.line + 1:,} lines that look like rows would be read as one"
        )


def require_no_stray_quotes_in_header(file: TextFile, header: Row) -> None:
    """Refuse stray quotes in the header or above it, where they also hide the table's width."""
    if header.last_line == 1 or file.options.quotes is not None:
        return
    with file.open() as text:
        for row in takewhile(lambda row: row.line <= header.line, file.rows(text)):
            if row.flaw or row.line == row.last_line:
                continue
            lines = _LINE_END.split(file.sep.join(row.cells))
            middle = lines[len(lines) // 2]
            sep = file.sep if len(header.cells) > 1 else max(",;|\t", key=middle.count)
            quotes = StrayQuotes(replace(file, sep=sep), middle.count(sep) + 1)
            quotes.add_row(row)
            quotes.require_none()


def _lack_the_numbers(cells: list[str], rows: list[list[str]]) -> bool:
    """Whether some of the cells are numbers, but most rows have no number in any such column."""
    places = [place for place, cell in enumerate(cells) if _NUMBER.fullmatch(cell)]
    kept = sum(any(_NUMBER.fullmatch(row[n]) for n in places if n < len(row)) for row in rows)
    return bool(places) and kept * 2 <= len(rows)
