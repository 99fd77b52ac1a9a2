"""A text table's lines as cells of text.

Arrow splits each block that is plainly quoted. It keeps the spaces around a quoted cell, and lets
a stray quote swallow rows in silence, so the other blocks go row by row, which is slower.
"""

import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip
from pyarrow import csv

from nbfeed.columns import Array
from nbfeed.columns.data import block_bytes
from nbfeed.findings import DataError
from nbfeed.findings.wording import size
from nbfeed.sources.tables.pandas_advice import advice, suggested_encoding
from nbfeed.sources.tables.table_file import misread
from nbfeed.sources.tables.text_options import TextOptions
from nbfeed.storage.files import File

_MAX_ROW_BYTES = 256 << 20
_MAX_PYTHON_CELLS = 1 << 20
_ALIASES = {"utf-16": "utf-16-le"}  # as Windows writes it, with or without a mark
_UNDECODED = re.compile("[\udc80-\udcff]|^\ufffe")  # or a mark of the other byte order


class Row(NamedTuple):
    line: int
    last_line: int
    cells: list[str]
    flaw: str = ""
    starts_with_quote: bool = False


class Block(NamedTuple):
    """Rows as a table of text, with the numbers of the first and last line of each, from 1."""

    table: Any
    lines: Array
    last_lines: Array


@dataclass(frozen=True)
class TextFile:
    """A text table, with the options for reading it. `sep` is empty for a single column."""

    file: File
    options: TextOptions
    sep: str = ""

    def refusal(self, problem: str, flags: str, keys: Any = (), **reading: Any) -> DataError:
        """The error for this file. `reading` are the options that are likeliest to read it."""
        help_text = advice(self.options, flags, **reading)
        return DataError([misread(self.file.path, problem, help_text, keys)])

    def quote_refusal(self, problem: str) -> DataError:
        """The error for quotes that may be plain text, and may enclose a cell."""
        return self.refusal(
            problem,
            "if quotes are plain text in this file, pass --no-quotes; if that is one cell, pass "
            "--quotes; or remove the stray quote",
            quotes=False,
            otherwise="if that is one cell, leave out quoting=3",
        )

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Open the text. Undecodable bytes become surrogates, so that `rows` can name the line."""
        with self.file.open() as stored:
            is_gzip = self.file.path.suffix.lower() == ".gz"
            data: Any = igzip.IGzipFile(fileobj=stored) if is_gzip else stored
            name = (self.options.encoding or "utf-8").lower()
            name = name if self.options.is_python else _ALIASES.get(name, name)  # as in pandas
            try:
                yield io.TextIOWrapper(data, name, "surrogateescape", newline="")
            except UnicodeError:
                raise self._other_encoding("the text") from None

    def rows(self, lines: Iterable[str], line: int = 1) -> Iterator[Row]:
        """Split lines, of which the first has the number `line`. A quoted cell can span several."""
        sep = self.sep or "\ud800"  # which no decoded text holds
        between, spaces = re.escape(sep), "" if sep.startswith(" ") else " *"
        quoted = rf'{spaces}("[^"]*+(?:""[^"]*+)*+)("?){spaces}'
        if self.options.quotes is False:
            quoted = "()()"
        bare = rf"(?:[^{between}\r\n]++|(?!{between})[^\r\n])*+"
        # Three groups: the opening quote with its text, the closing quote, and text outside quotes.
        cell = re.compile(f"{between}(?:{quoted})?({bare})")
        matches, unclosed, length = list[tuple[str, str, str]](), list[str](), 0
        for number, text in enumerate(lines, line):
            if not text.isascii() and _UNDECODED.search(text):
                raise self._other_encoding(f"line {number}")
            if (length := length + len(text)) > _MAX_ROW_BYTES:
                break
            if unclosed and '"' not in text.replace('""', ""):
                unclosed.append(text)
                continue
            text = text.removeprefix("\ufeff") if number == 1 else text
            matches += cell.findall("".join([sep, *unclosed, text]))
            opened, closed, _ = matches[-1]
            if not (unclosed := [matches.pop()[0]] if opened and not closed else []):
                cells = [start[1:].replace('""', '"') + rest for start, _, rest in matches]
                is_stray = any(start and rest for start, _, rest in matches)
                flaw = "closes a quote in the middle of a cell" if is_stray else ""
                yield Row(line, number, cells, flaw, starts_with_quote=bool(matches[0][0]))
                line, matches, length = number + 1, [], 0
        if length:
            flaw = f"never closes a quote, or is longer than {size(_MAX_ROW_BYTES)}"
            yield Row(line, number, [*(text for *_, text in matches), '"'], flaw)

    @cached_property
    def spare_lines(self) -> Array:
        """The numbers of the blank lines that stand for no row, even in a single column.

        They are those at the end, and those from `\\r\\r\\n`, which `csv.writer` gives on Windows.
        """
        doubled, last_filled, number, previous = [], 0, 0, ""
        with self.open() as text:
            for number, line in enumerate(text, 1):
                if not line.isspace():
                    last_filled = number
                elif line == "\r\n" and previous.endswith("\r"):
                    doubled.append(number)
                previous = line
        return np.array([*doubled, *range(last_filled + 1, number + 1)], np.int64)

    def require_well_quoted(self, row: Row) -> None:
        if row.flaw:
            raise self.refusal(
                f"the row on line {row.line} {row.flaw}, so the reader stopped",
                'close the quote, and double any inside a quoted cell, as in "a ""b"""; if quotes '
                "are plain text in this file, pass --no-quotes; or pass --sep or --skip-rows",
                quotes=False,
            )

    def blocks(self, header: Row) -> Iterator[Block]:
        """The rows below the header, and at least as wide as it is.

        With --no-header, `header` is the first of them.
        """
        line = header.line if self.options.header is False else header.last_line + 1
        width, has_quotes = len(header.cells), self.options.quotes is not False
        with self.open() as text:
            deque(islice(text, line - 1), maxlen=0)
            while lines := text.readlines(block_bytes(width)):
                stop, rows = line + len(lines), []
                if block := _plain_block(lines, line, self.sep or ",", width, has_quotes):
                    yield block
                    line = stop
                    continue
                for row in self.rows(chain(lines, text), line):
                    self.require_well_quoted(row)
                    self._require_unjoined_cells(row, len(header.cells))
                    rows.append(row)
                    line, width = row.last_line + 1, max(len(header.cells), len(row.cells))
                    if line >= stop or len(rows) * width > _MAX_PYTHON_CELLS:
                        yield block_of(rows, width)
                        rows = []
                    if line >= stop:
                        break

    def _require_unjoined_cells(self, row: Row, width: int) -> None:
        """Refuse a short row that would be full if two stray quotes had not joined cells."""
        if len(row.cells) < width and row.line == row.last_line and self.options.quotes is None:
            text = self.sep.join(row.cells)
            is_prose = self.sep != "\t" and any(f"{self.sep} " in cell for cell in row.cells)
            if text.count(self.sep) + 1 == width and not is_prose:
                raise self.quote_refusal(
                    f"line {row.line} has all its {width} cells only if its quotes are plain text"
                )

    def _other_encoding(self, what: str) -> DataError:
        encoding, otherwise = suggested_encoding(self.file)
        return self.refusal(
            f"{what} is not in the encoding {self.options.encoding or 'UTF-8'}",
            "pass --encoding with the file's own, such as cp1252 from Excel, utf-16 or utf-16-be",
            encoding=encoding,
            otherwise=otherwise,
        )


def block_of(rows: list[Row], width: int) -> Block:
    padded = zip_longest([""] * width, *(row.cells for row in rows), fillvalue="")
    table = pa.table({str(n): pa.array(cells[1:], pa.string()) for n, cells in enumerate(padded)})
    lines = np.array([(row.line, row.last_line) for row in rows], np.int64).reshape(-1, 2)
    return Block(table, lines[:, 0], lines[:, 1])


def _plain_block(
    lines: list[str], line: int, sep: str, width: int, has_quotes: bool
) -> Block | None:
    """The lines as Arrow splits them, or None if it cannot, or would do it wrongly."""
    keys, ends, short = list(map(str, range(width))), rf"\x{ord(sep[0]):02x}\r\n", []
    cell = rf'(?:"(?:[^"]|"")*"|[^"{ends}]*)'

    def set_aside(row: Any) -> str:
        short.append(row)
        return "skip" if row.actual_columns < width else "error"

    splitting = {"delimiter": sep, "newlines_in_values": True, "ignore_empty_lines": False}
    try:
        data = "".join(lines).encode()
        if len(sep.encode()) > 1 or len(data) > _MAX_ROW_BYTES or lines[0].startswith("\ufeff"):
            return None
        plain = rf"\A(?:{cell}[{ends}])*{cell}\z"
        if has_quotes and b'"' in data and not pc.match_substring_regex(data, plain).as_py():
            return None
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                **splitting, quote_char='"' if has_quotes else False, invalid_row_handler=set_aside
            ),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(keys, pa.string())),
        )
    except ValueError:
        return None
    if short:
        if len(table) + len(short) < len(lines):  # a row's number is then not that of its line
            return None
        if has_quotes and any('"' in row.text for row in short):  # which may have joined cells
            return None
        for row in short:
            lines[row.number - 1] = row.text + sep * (width - row.actual_columns) + "\n"
        return _plain_block(lines, line, sep, width, has_quotes)
    spans = np.ones(len(table), np.int64)
    for cells in table.columns if len(lines) > len(table) else ():
        spans += pc.count_substring_regex(cells, r"\r\n|\r|\n").to_numpy()
    return Block(table, line + spans.cumsum() - spans, line + spans.cumsum() - 1)
