"""CSV and TSV, in two passes: one for each column's type, and one for its values.

Arrow only splits lines into cells of text. It never guesses a type, since its guesses and pandas'
change values such as `007` and long ids.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip, isal_zlib

from nbfeed.columns import Array
from nbfeed.columns.chunk import null_where
from nbfeed.findings import raise_any, warn
from nbfeed.findings.wording import counted, joined, quote_path
from nbfeed.runtime.threads import in_order
from nbfeed.sources.tables.ambiguities import (
    comma_findings,
    date_findings,
    lookalike_findings,
    require_one_table,
    text_warnings,
)
from nbfeed.sources.tables.cell_types import cell_types
from nbfeed.sources.tables.headers import require_header
from nbfeed.sources.tables.layout import layout_of
from nbfeed.sources.tables.lines import Block, Row, TextFile, block_of
from nbfeed.sources.tables.pandas_advice import LOAD_IT, call_of, surveyed
from nbfeed.sources.tables.spellings import Spelling
from nbfeed.sources.tables.stray_quotes import StrayQuotes
from nbfeed.sources.tables.table_file import FileFormat, TableContents
from nbfeed.sources.tables.text_options import OPTION_NAMES, TextOptions, unknown_encoding
from nbfeed.storage.files import File
from nbfeed.storage.store_paths import AnyPath

GZIP_DAMAGE: Any = (igzip.BadGzipFile, EOFError, isal_zlib.error)
_MAX_EXACT_DIGITS = 15


@dataclass(frozen=True)
class _Survey:
    """What the first pass finds. `used` are the columns, by their place among `width` cells."""

    file: TextFile
    header: Row
    used: dict[int, Spelling]
    width: int
    rows: int
    empty_rows: int
    is_spaced: bool
    skipped: list[str]

    def pandas_call(self, markers: Sequence[str] = ()) -> str:
        """The call that reads the same values. `markers` are further missing values."""
        options, columns, above = self.file.options, self.used.values(), self.header.line - 1
        labels = {column: self._pandas_label(place) for place, column in self.used.items()}
        formats = {labels[c]: c.date_formats for c in columns if c.date_formats}
        # A column whose dates fit both orders follows one that fits only one.
        known_orders = {forms[0][:2] for forms in formats.values() if len(forms) == 1}
        dates = {k: max(f, key=lambda form: form[:2] in known_orders) for k, f in formats.items()}
        texts = [labels[c] for c in columns if c.name in options.text or _would_be_numbers(c)]
        has_own_markers = bool(options.na) or any("None" in column.sample for column in columns)
        has_long_ids_and_gaps = any(
            c.type.name == "number"
            and c.filled < self.rows + self.empty_rows
            and any(len(cell) > _MAX_EXACT_DIGITS for cell in c.sample)
            for c in columns
        )
        has_gaps_as_lines = self._has_gaps_as_lines()
        empty_rows = self.empty_rows if self.width > 1 else 0  # pandas skips spare lines itself
        is_wider = len(self.used) < self.width
        wanted: list[tuple[Any, dict[str, Any]]] = [
            (options.encoding, {"encoding": options.encoding}),
            (self.file.sep != ",", {"sep": self.file.sep or "\x1f"}),  # which no single column has
            (above, {"skiprows": above}),
            (options.units_line, {"skiprows": [*range(above), options.units_line - 1]}),
            (options.header is False, {"header": None}),
            (
                options.skip_footer or (has_gaps_as_lines and self.empty_rows),
                {"nrows": self.rows + empty_rows},
            ),
            (
                has_gaps_as_lines or (empty_rows and options.skip_footer),
                {"skip_blank_lines": False},
            ),
            (is_wider, {"usecols": list(self.used), "index_col": False}),
            (self.is_spaced, {"skipinitialspace": True}),
            (options.quotes is False, {"quoting": 3}),
            (options.decimal, {"decimal": options.decimal}),
            (options.thousands, {"thousands": options.thousands}),
            (texts, {"dtype": dict.fromkeys(texts, "str")}),
            (has_long_ids_and_gaps, {"dtype_backend": "numpy_nullable"}),
            (dates, {"parse_dates": list(dates), "date_format": dates}),
            (markers, {"na_values": list(markers)}),
            (
                has_own_markers,
                {"keep_default_na": False, "na_values": [*options.missing, *markers]},
            ),
        ]
        arguments = {k: v for is_needed, named in wanted if is_needed for k, v in named.items()}
        path = self.file.file.path
        return call_of("read_csv", path, has_empty_rows=empty_rows > 0, **arguments)

    def _has_gaps_as_lines(self) -> bool:
        """Whether it is one column with missing values, and no spare line among its rows."""
        if self.width > 1 or all(column.filled == self.rows for column in self.used.values()):
            return False
        return not (self.file.spare_lines <= self.header.last_line + self.rows).any()

    def _pandas_label(self, place: int) -> str | int:
        if self.file.options.header is False:
            return place
        cell = "".join(self.header.cells[place : place + 1])
        return (cell.lstrip(" ") if self.is_spaced else cell) or f"Unnamed: {place}"


def _would_be_numbers(column: Spelling) -> bool:
    """Whether pandas may make numbers of a column that is text here, such as `01234`."""
    is_numeric = all(re.fullmatch(r"[-+\d.,eE]+", cell) for cell in column.sample)
    return column.type.name in ("text", "ids") and (column.has_codes or is_numeric)


def open_delimited(path: AnyPath, options: TextOptions) -> TableContents:
    survey = surveyed(partial(_survey, path), options)
    file, rows = survey.file, survey.rows

    def load_advice(markers: list[str]) -> str:
        return f"{LOAD_IT}, as in {survey.pandas_call(markers)}"

    findings = tuple(text_warnings(file, list(survey.used.values()), load_advice))
    if survey.skipped:
        warn(f"Skipped {joined(survey.skipped)} in {quote_path(path)}.")
    body = _body(file, survey.header, rows if options.skip_footer else sys.maxsize)
    blocks = (block for block, _ in body) if rows else [block_of([], survey.width)]
    missing = pa.array(options.missing)
    parts = in_order(partial(_typed, survey.used, rows, survey.is_spaced, missing), blocks)
    return TableContents(parts, None, rows, findings, ("misread-table",), options.text)


def _survey(path: AnyPath, options: TextOptions) -> _Survey:
    _require_readable(file := TextFile(File.at(path), options))
    file, header, skipped = layout_of(file)
    file.require_well_quoted(header)
    types, keys = cache(partial(cell_types, options)), [cell.strip() for cell in header.cells]
    if options.header is False:
        keys = [f"column{n}" for n in range(len(keys))]
    is_spaced = all(cell.startswith(" ") for cell in header.cells[1:] if cell)
    quotes = StrayQuotes(file, len(header.cells), is_spaced) if options.quotes is None else None
    options.require_columns(keys)
    columns = [
        Spelling(key, [] if key in options.text else types(options.date_format_of(key)))
        for key in keys
    ]
    missing, max_rows, rows, empty_rows, last = pa.array(options.missing), sys.maxsize, 0, 0, header
    if options.skip_footer:
        max_rows = max(
            sum(len(b.lines) for b, _ in _body(file, header, max_rows)) - options.skip_footer, 0
        )
    for block, empty in _body(file, header, max_rows, quotes):
        columns += [Spelling("", types(None)) for _ in range(len(columns), block.table.num_columns)]
        pairs = zip(columns, block.table.columns, strict=False)
        list(in_order(partial(_add_cells, block.lines, rows, missing), pairs))
        rows, empty_rows = rows + len(block.lines), empty_rows + empty
        for line in block.lines[-1:].tolist():
            last = Row(line, line, [cells[-1].as_py() for cells in block.table.columns])
    used = {n: column for n, column in enumerate(columns) if column.name or column.filled}
    if options.header is False and not (header.cells[-1] or columns[len(keys) - 1].filled):
        del used[len(keys) - 1]  # every line ends in a separator
    spellings = list(used.values())
    for column in spellings:
        column.finish(infers_date_order=options.date_format_of(column.name) is None)
    require_header(file, spellings, header.line)
    require_one_table(file, spellings, header.line, last, _numbers(file, header, used, rows))
    raise_any([*comma_findings(file, spellings), *date_findings(file, spellings)])
    raise_any(lookalike_findings(file, spellings))
    if empty_rows:
        skipped.append(counted(empty_rows, "empty row"))
    # A space after each separator of the header is no part of the cells either.
    spaced = len(used) > 1 and is_spaced
    return _Survey(file, header, used, len(columns), rows, empty_rows, spaced, skipped)


def _numbers(file: TextFile, header: Row, used: dict[int, Spelling], rows: int) -> Iterator[Array]:
    """Another pass, for the numeric columns of each block as a matrix."""
    numeric = {n: column for n, column in used.items() if column.type.name in ("number", "float")}
    for block, _ in _body(file, header, sys.maxsize) if numeric else ():
        table = _typed(numeric, rows, False, pa.array(file.options.missing), block)
        yield np.column_stack([cells.to_numpy().astype(float) for cells in table.columns])


def _require_readable(file: TextFile) -> None:
    """Read a gzip file to its checksum, so that damage is not blamed on the table."""
    try:
        with file.open() as text:
            while isinstance(text.buffer, igzip.IGzipFile) and text.buffer.read(1 << 20):
                pass
    except LookupError:
        raise unknown_encoding(file.options.encoding) from None
    except GZIP_DAMAGE as error:
        problem = f"the gzip data is damaged ({error})"
        raise file.refusal(problem, "copy or write the file again") from None


def _body(
    file: TextFile, header: Row, max_rows: int, quotes: StrayQuotes | None = None
) -> Iterator[tuple[Block, int]]:
    """Blocks of the first `max_rows` rows that are not empty, each with its count of empty ones."""
    for block in _prefetched(file.blocks(header)):
        if quotes is not None:
            quotes.add_block(block)
        table, lines, last_lines = block
        empty = np.arange(len(lines))
        for cells in table.columns:
            trimmed = pc.utf8_trim_whitespace(cells.take(empty))
            if not len(empty := empty[pc.binary_length(trimmed).to_numpy() == 0]):
                break
        if len(empty) and len(header.cells) == 1:  # where an empty line is a missing value
            empty = empty[np.isin(lines[empty], file.spare_lines)]
        kept = np.delete(np.arange(len(lines)), empty)
        kept = kept[lines[kept] != file.options.units_line][:max_rows]
        if not (max_rows := max_rows - len(kept)):  # later empty rows belong to the footer
            empty = empty[empty < kept.max(initial=0)]
        table = table.take(kept) if len(kept) < len(lines) else table
        yield Block(table, lines[kept], last_lines[kept]), len(empty)
    if quotes is not None:
        quotes.require_none()


def _prefetched(blocks: Iterator[Block]) -> Iterator[Block]:
    """The blocks, each read on a thread while the one before it is in use."""
    with ThreadPoolExecutor(1, "nbfeed") as reader:
        coming = reader.submit(next, blocks, None)
        while block := coming.result():
            coming = reader.submit(next, blocks, None)
            yield block


def _add_cells(lines: Any, first_row: int, missing: Any, pair: tuple[Spelling, Any]) -> None:
    column, cells = pair[0], pc.utf8_trim_whitespace(pair[1]).combine_chunks()
    filled = np.flatnonzero(~pc.is_in(cells, missing).to_numpy(zero_copy_only=False))
    if len(filled) < len(cells) and not column.lookalikes.has_na:
        column.lookalikes.has_na = pc.index(cells, "NA").as_py() >= 0
    if len(filled):
        cells = cells.take(filled) if len(filled) < len(cells) else cells
        column.add(cells, lines[filled], first_row + filled)


def _typed(used: dict[int, Spelling], rows: int, spaced: bool, missing: Any, block: Block) -> Any:
    columns = []
    for place, column in used.items():
        cells, parse = block.table.column(place), column.type.parse
        trimmed = pc.utf8_trim_whitespace(cells).combine_chunks()
        cells = trimmed if parse else pc.utf8_ltrim(cells, " ") if spaced else cells
        if column.filled < rows:
            cells = null_where(pc.is_in(trimmed, missing), cells)
        columns.append(parse(cells) if parse else cells)
    return pa.table(columns, [column.name or f"column{n}" for n, column in used.items()])


_OPTIONS = tuple(name for name in OPTION_NAMES if name != "sheet")
CSV = FileFormat("CSV", (".csv", ".csv.gz", ".txt", ".txt.gz"), open_delimited, _OPTIONS)
TSV = FileFormat("TSV", (".tsv", ".tsv.gz", ".tab", ".tab.gz"), open_delimited, _OPTIONS)
