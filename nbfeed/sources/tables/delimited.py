"""CSV and TSV, in two passes: one for each column's type, and one for its values."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.findings import raise_any, warn
from nbfeed.findings.wording import counted, joined, names, quote, quote_path
from nbfeed.sources.tables.ambiguities import require_one_table, text_findings
from nbfeed.sources.tables.cell_types import cell_types
from nbfeed.sources.tables.layout import Layout, layout_of
from nbfeed.sources.tables.lines import Block, TextFile
from nbfeed.sources.tables.opened import Opened
from nbfeed.sources.tables.spellings import Spelling
from nbfeed.sources.tables.text_options import TextOptions
from nbfeed.storage.files import File
from nbfeed.threads import in_order


def open_delimited(path: Path, options: TextOptions) -> Opened:
    layout = layout_of(file := TextFile(File.at(path), options))
    body = _Body(file := replace(file, sep=layout.sep), layout)
    columns, types, rows = list[Spelling](), cell_types(options), 0
    for block in body:
        for header in (body.header + [""] * block.table.num_columns)[
            len(columns) : block.table.num_columns
        ]:
            columns.append(Spelling(header, [] if header.strip() in options.text else types))
        for _ in in_order(partial(_look, block, rows, options), enumerate(columns)):
            pass
        rows += len(block.lines)
    used = {n: column for n, column in enumerate(columns) if column.name or column.filled}
    if unknown := set(options.text) - {column.name for column in columns}:
        known = names(column.name for column in used.values())
        raise ValueError(f"--text names {names(sorted(unknown))}, but the columns are {known}.")
    require_one_table(file, list(used.values()), layout.header_line, body.last)
    raise_any(findings := tuple(text_findings(file, list(used.values()))))
    if skipped := layout.skipped + [counted(body.empty_rows, "empty row")] * bool(body.empty_rows):
        warn(f"Skipped {joined(skipped)} in {quote_path(path)}.")
    parts = in_order(partial(_typed, file, used), body)
    return Opened(parts, None, rows, findings, ("misread-table",), options.text)


class _Body:
    """The rows below the header, without empty ones and the footer, in at least one block."""

    def __init__(self, file: TextFile, layout: Layout) -> None:
        self._file, self._layout = file, layout
        self.header: list[str] = []
        self.empty_rows, self.last = 0, Block(pa.table({}), np.zeros(0, np.int64))

    def __iter__(self) -> Iterator[Block]:
        footer, held, self.empty_rows = self._file.options.skip_footer or 0, None, 0
        for block in self._file.blocks(self._layout.header_line, self._layout.width):
            kept = np.arange(held is None, len(block.lines))
            if held is None:
                self.header = [cells[0].as_py() or "" for cells in block.table.columns]
            if self._layout.width > 1:  # in a single column, an empty line is a missing value
                empty = _empty(block.table, kept)
                kept, self.empty_rows = (
                    np.setdiff1d(kept, empty, True),
                    self.empty_rows + len(empty),
                )
            block = block.take(kept) if len(kept) < len(block.lines) else block
            if held is not None and footer:
                table = pa.concat_tables([held.table, block.table], promote_options="default")
                block = Block(table, np.concatenate([held.lines, block.lines]))
            cut = max(len(block.lines) - footer, 0)
            held = Block(block.table[cut:], block.lines[cut:])
            self.last = block.take(np.array([cut - 1])) if cut else self.last
            yield Block(block.table[:cut].combine_chunks(), block.lines[:cut])


def _empty(table: Any, rows: Any) -> Any:
    for cells in table.columns:
        trimmed = pc.utf8_trim_whitespace(cells.take(rows).fill_null(""))
        if not len(rows := rows[pc.binary_length(trimmed).to_numpy() == 0]):
            break
    return rows


def _cells(block: Block, place: int, options: TextOptions) -> tuple[Any, Any, Any]:
    """A column as it is written, without the spaces around its cells, and which are missing."""
    cells = pa.repeat("", len(block.lines))
    if place < block.table.num_columns:
        cells = block.table.column(place).combine_chunks().fill_null("")
    trimmed = pc.utf8_trim_whitespace(cells)
    return cells, trimmed, pc.is_in(trimmed, pa.array(options.missing))


def _look(block: Block, first_row: int, options: TextOptions, column: tuple[int, Spelling]) -> None:
    _, trimmed, is_missing = _cells(block, column[0], options)
    if len(filled := np.flatnonzero(~is_missing.to_numpy(zero_copy_only=False))):
        cells = trimmed if len(filled) == len(trimmed) else trimmed.take(filled)
        column[1].add(cells, block.lines[filled], first_row + filled)


def _typed(file: TextFile, used: dict[int, Spelling], block: Block) -> Any:
    headers = [column.header for column in used.values()]
    is_spaced = len(used) > 1 and all(header.startswith(" ") for header in headers[1:])
    columns = []
    for place, column in used.items():
        cells, trimmed, is_missing = _cells(block, place, file.options)
        cells = trimmed if column.type else pc.utf8_ltrim(cells, " ") if is_spaced else cells
        cells = pc.if_else(is_missing, None, cells) if is_missing.true_count else cells
        try:
            columns.append(column.type.parse(cells) if column.type else cells)
        except OverflowError as error:
            line = block.lines[pc.index(cells, str(error)).as_py()]
            problem = f"{quote(str(error))} on line {line} is beyond float64"
            advice = f"to keep the column as text, pass --text {quote(column.name)}"
            raise file.refusal(problem, advice, [column.name], dtype={column.name: "str"}) from None
    return pa.table(columns, [column.name or f"column{n}" for n, column in used.items()])
