"""CSV and TSV, in two passes: one for each column's type, and one for its values.

Arrow only splits lines into cells of text. It never guesses a type, since its guesses and pandas'
change values such as `007` and long ids.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip, isal_zlib

from nbfeed.columns.chunk import null_where
from nbfeed.findings import raise_any, warn
from nbfeed.findings.wording import counted, joined, quote_path
from nbfeed.runtime.threads import in_order
from nbfeed.sources.tables.ambiguities import lookalike_findings, require_one_table, text_findings
from nbfeed.sources.tables.cell_types import cell_types
from nbfeed.sources.tables.headers import require_header
from nbfeed.sources.tables.layout import layout_of
from nbfeed.sources.tables.lines import Block, Row, TextFile, block_of
from nbfeed.sources.tables.spellings import Spelling
from nbfeed.sources.tables.stray_quotes import StrayQuotes
from nbfeed.sources.tables.table_file import FileFormat, TableContents
from nbfeed.sources.tables.text_options import OPTION_NAMES, TextOptions, unknown_encoding
from nbfeed.storage.files import File
from nbfeed.storage.store_paths import AnyPath

GZIP_DAMAGE: Any = (igzip.BadGzipFile, EOFError, isal_zlib.error)


def open_delimited(path: AnyPath, options: TextOptions) -> TableContents:
    _require_readable(file := TextFile(File.at(path), options))
    file, header, skipped = layout_of(file)
    file.require_well_quoted(header)
    types, keys = cell_types(options), [cell.strip() for cell in header.cells]
    if options.header is False:
        keys = [f"column{n}" for n in range(len(keys))]
    is_spaced = all(cell.startswith(" ") for cell in header.cells[1:] if cell)
    quotes = StrayQuotes(file, len(header.cells), is_spaced) if options.quotes is None else None
    options.require_text_columns(keys)
    columns = [Spelling(key, [] if key in options.text else types) for key in keys]
    missing, max_rows, rows, empty_rows, last = pa.array(options.missing), sys.maxsize, 0, 0, header
    if options.skip_footer:
        max_rows = max(
            sum(len(b.lines) for b, _ in _body(file, header, max_rows)) - options.skip_footer, 0
        )
    for block, empty in _body(file, header, max_rows, quotes):
        columns += [Spelling("", types) for _ in range(len(columns), block.table.num_columns)]
        pairs = zip(columns, block.table.columns, strict=False)
        list(in_order(partial(_add_cells, block.lines, rows, missing), pairs))
        rows, empty_rows = rows + len(block.lines), empty_rows + empty
        for line in block.lines[-1:].tolist():
            last = Row(line, line, [cells[-1].as_py() for cells in block.table.columns])
    used = {n: column for n, column in enumerate(columns) if column.name or column.filled}
    if options.header is False and not (header.cells[-1] or columns[len(keys) - 1].filled):
        del used[len(keys) - 1]  # every line ends in a separator
    require_header(file, list(used.values()), header.line)
    require_one_table(file, list(used.values()), header.line, last)
    raise_any(findings := tuple(text_findings(file, list(used.values()))))
    raise_any(lookalike_findings(file, list(used.values())))
    if empty_rows:
        skipped.append(counted(empty_rows, "empty row"))
    if skipped:
        warn(f"Skipped {joined(skipped)} in {quote_path(path)}.")
    # A space after each separator of the header is no part of the cells either.
    spaced = len(used) > 1 and is_spaced
    blocks = (b for b, _ in _body(file, header, max_rows)) if rows else [block_of([], len(columns))]
    parts = in_order(partial(_typed, used, rows, spaced, missing), blocks)
    return TableContents(parts, None, rows, findings, ("misread-table",), options.text)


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
        # In a single column, an empty line is a missing value.
        empty = np.arange(len(lines) if len(header.cells) > 1 else 0)
        for cells in table.columns:
            trimmed = pc.utf8_trim_whitespace(cells.take(empty))
            if not len(empty := empty[pc.binary_length(trimmed).to_numpy() == 0]):
                break
        kept = np.delete(np.arange(len(lines)), empty)[:max_rows]
        max_rows -= len(kept)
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
