"""A text table's lines as cells of text. Arrow splits them, a block of whole rows at a time.

Arrow lets a stray quote swallow rows in silence, and keeps the spaces around a quoted cell. So
each block's quotes are looked at first, which also tells where a block can end.
"""

import codecs
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from isal import igzip, isal_zlib

from nbfeed.columns import Array
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.data import block_bytes
from nbfeed.findings import DataError
from nbfeed.findings.wording import size
from nbfeed.sources.tables.opened import misread
from nbfeed.sources.tables.text_options import TextOptions, unknown_encoding
from nbfeed.storage.files import File
from nbfeed.threads import in_order

_LONGEST_ROW = 256 << 20
_LINE_END = r"\r\n|\r|\n"
_CONTROL_BYTES = [*range(31, 13, -1), *range(8, 0, -1)]
_DAMAGE: Any = (igzip.BadGzipFile, EOFError, isal_zlib.error)


class Block(NamedTuple):
    """`lines` holds the number in the file, from 1, of the line that each row starts on."""

    table: Any
    lines: Array

    def take(self, rows: Array) -> "Block":
        return Block(self.table.take(rows), self.lines[rows])


@dataclass(frozen=True)
class TextFile:
    """`sep` is None until it is known, and for a single column."""

    file: File
    options: TextOptions
    sep: str | None = None

    def refusal(self, problem: str, flags: str, keys: Any = (), **pandas: Any) -> DataError:
        return DataError([misread(self.file.path, problem, self.advice(flags, **pandas), keys)])

    def advice(self, flags: str, **pandas: Any) -> str:
        known = {"sep": self.sep} if pandas and self.sep not in (None, ",") else {}
        return self.options.advice(self.file.path, flags, **known, **pandas)

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Bytes that cannot be decoded come as surrogates, so that `utf8` can name their line."""
        with self.file.open() as stored:
            data: Any = (
                igzip.IGzipFile(fileobj=stored)
                if self.file.path.suffix.lower() == ".gz"
                else stored
            )
            try:
                encoding = _encoding(self.options.encoding or "utf-8", data.peek(2))
                text = io.TextIOWrapper(data, encoding, "surrogateescape", newline="")
                try:
                    yield text
                except (DataError, UnicodeError):
                    while data is not stored and data.read(1 << 20):  # damage may be the cause
                        pass
                    raise
            except _DAMAGE as error:
                problem = f"the gzip data is damaged ({error})"
                raise self.refusal(problem, "copy or write the file again") from None
            except UnicodeError:
                raise self._other_encoding("the text") from None

    def utf8(self, text: str, line: int) -> bytes:
        """`line` is the one that the text starts on."""
        try:
            return (text.removeprefix("\ufeff") if line == 1 else text).encode()
        except UnicodeEncodeError as error:
            line += _count_lines(text[: error.start].encode())
            raise self._other_encoding(f"line {line}") from None

    def blocks(self, first_line: int, width: int) -> Iterator[Block]:
        """The rows from that line on, at least `width` wide."""
        with self.open() as text:
            for _ in range(first_line - 1):
                text.readline()
            whole_rows = self._whole_rows(text, first_line, block_bytes(width))
            yield from in_order(lambda found: _block(*found, width), whole_rows)

    def _whole_rows(self, text: TextIO, line: int, step: int) -> Iterator[tuple[bytes, bytes, int]]:
        """Runs of rows in the plain form, each with its one-byte separator and its first line."""
        data = b""
        while more := text.read(max(step, len(data))) + text.readline():
            data += self.utf8(more, line + _count_lines(data))
            if len(data) > _LONGEST_ROW + step:
                break
            if (plain := self._plain(data, line)) is not None:
                yield *plain, line
                data, line = b"", line + _count_lines(data)
        if data:
            self._plain(data, line, is_all=True)
            problem = f"a row near line {line} is longer than {size(_LONGEST_ROW)}"
            raise self.refusal(problem, "save the table as Parquet")

    def _plain(self, data: bytes, line: int, is_all: bool = False) -> tuple[bytes, bytes] | None:
        """With no spaces around quoted cells, or None if the data ends inside one."""
        spare = bytes([next((byte for byte in _CONTROL_BYTES if byte not in data), 1)])
        given = self.sep.encode() if self.sep else spare
        if len(given) == 1 and (b'"' not in data or _is_plain(data, given[0])):
            return data, given
        wanted, found = given if len(given) == 1 else spare, re.escape(given)
        spaces = b"" if given.startswith(b" ") else b" *"
        quoted = rb'(?:\A|(?<=[\r\n])|(?<=%b))%b("[^"]*(?:""[^"]*)*)("?)%b' % (
            found,
            spaces,
            spaces,
        )
        ends_cell, is_open = re.compile(found + rb"|[\r\n]|\Z"), False

        def tidy(match: re.Match[bytes]) -> bytes:
            nonlocal is_open
            if match[1] is None:
                return wanted
            is_open = not match[2]
            if (is_open and is_all) or not ends_cell.match(data, match.end()):
                how = "is never closed" if is_open else "is closed in the middle of a cell"
                raise self.refusal(
                    f"the quote that opens on line {line + _count_lines(data[: match.start()])} "
                    f"{how}, so the reader stopped",
                    'close it, and double any quote inside a quoted cell, as in "a ""b"""; or pass '
                    "--sep or --skip-rows",
                    quoting=3,
                )
            return match[1] + match[2]

        tidied = re.sub(quoted if given == wanted else quoted + b"|" + found, tidy, data)
        return None if is_open else (tidied, wanted)

    def _other_encoding(self, what: str) -> DataError:
        return self.refusal(
            f"{what} is not in the encoding {self.options.encoding or 'UTF-8'}",
            "pass --encoding with the file's own, such as cp1252 from Excel on Windows, or utf-16",
            encoding="cp1252",
        )


def _encoding(name: str, head: bytes) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise unknown_encoding(name) from None
    # Python's stream decoder refuses UTF-16 without a mark, which --encoding utf-16 has to take.
    has_no_mark = not head.startswith((codecs.BOM_LE, codecs.BOM_BE))
    return "utf-16-le" if codecs.lookup(name).name == "utf-16" and has_no_mark else name


def _count_lines(data: bytes) -> int:
    returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return data.count(b"\n") + returns


def _is_plain(data: bytes, sep: int) -> bool:
    ends = rf"\x{sep:02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{ends}]*)'
    return bool(pc.match_substring_regex(data, rf"\A(?:{cell}[{ends}])*{cell}\z").as_py())


def _block(data: bytes, sep: bytes, first_line: int, width: int) -> Block:
    """Arrow takes only rows of one width. Those of each other width are split by themselves."""
    others: dict[int, list[Any]] = defaultdict(list)

    def set_aside(row: Any) -> str:
        others[row.actual_columns].append(row)
        return "skip"

    table = _split(data, sep, width, set_aside)
    if others:
        numbers = [row.number - 1 for rows in others.values() for row in rows]
        usual = np.delete(np.arange(len(table) + len(numbers)), numbers)
        rest = (
            _split("".join(f"{row.text}\n" for row in rows).encode(), sep, count)
            for count, rows in others.items()
        )
        table = pa.concat_tables([table, *rest], promote_options="default")
        table = table.take(np.argsort(np.concatenate([usual, numbers])))
    spans = np.ones(len(table), np.int64)
    if _count_lines(data) + (data[-1:] not in b"\r\n") > len(table):  # some cells hold line ends
        for cells in table.columns:
            spans += pc.count_substring_regex(cells, _LINE_END).fill_null(0).to_numpy()
    return Block(table, first_line + starts_of(spans)[:-1])


def _split(data: bytes, sep: bytes, width: int, on_other_width: Any = None) -> Any:
    keys = list(map(str, range(width)))
    return pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=sep.decode(),
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_other_width,
        ),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(keys, pa.string())),
    )
