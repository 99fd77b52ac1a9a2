"""One sheet of an Excel workbook, through calamine. Cells keep the types that Excel gave them."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings import DataError, warn
from nbfeed.findings.wording import counted, joined, names, quote, quote_path
from nbfeed.sources.tables.headers import YEAR
from nbfeed.sources.tables.pandas_advice import advice, call_of, surveyed
from nbfeed.sources.tables.table_file import FileFormat, TableContents, explained, misread
from nbfeed.sources.tables.text_options import TextOptions
from nbfeed.sources.tables.totals import is_totals_row
from nbfeed.storage.files import File
from nbfeed.storage.store_paths import AnyPath

_NUMERIC = re.compile(r"\s*[-+]?[\d.]+([eE][-+]?\d+)?\s*")


class _Row(NamedTuple):
    """A row that is not empty, with its number in Excel. An empty cell is None."""

    number: int
    cells: list[Any]

    @property
    def filled(self) -> list[Any]:
        return [cell for cell in self.cells if cell is not None]


@dataclass(frozen=True)
class _Workbook:
    path: AnyPath
    options: TextOptions

    def refusal(self, problem: str, flags: str, **reading: Any) -> DataError:
        return DataError([misread(self.path, problem, advice(self.options, flags, **reading))])


@dataclass(frozen=True)
class _Survey:
    """The table on a sheet. `places` are the positions of its columns there."""

    book: _Workbook
    sheet: str
    places: list[int]
    header: _Row
    body: list[_Row]
    columns: dict[str, list[Any]]
    skipped: list[str]

    def pandas_call(self) -> str:
        options, above = self.book.options, self.header.number - 1
        arguments: dict[str, Any] = {"sheet_name": self.sheet, "engine": "calamine"}
        labels = [
            f"Unnamed: {place}" if cell is None else cell
            for place, cell in zip(self.places, self.header.cells, strict=True)
        ]
        if above or options.units_line:
            units = options.units_line
            arguments["skiprows"] = [*range(above), units - 1] if units else above
        if options.header is False:
            arguments["header"], labels = None, list(self.places)
        span = self.body[-1].number - above - (options.header is not False) if self.body else 0
        span -= bool(options.units_line)
        if options.skip_footer:
            arguments["nrows"] = span
        if self.places[-1] >= len(self.places):
            arguments["usecols"] = self.places
        texts = [{c for c in cells if isinstance(c, str)} for cells in self.columns.values()]
        # pandas makes numbers of text such as 007, and missing values of text such as NA.
        pairs = zip(labels, texts, strict=True)
        if codes := [key for key, cells in pairs if any(map(_NUMERIC.fullmatch, cells))]:
            arguments["dtype"] = dict.fromkeys(codes, "str")
        if kept := {*options.missing, "None"} & set().union(*texts):
            markers = [marker for marker in options.missing if marker not in kept]
            arguments |= {"keep_default_na": False, "na_values": markers}
        has_empty_rows = span > len(self.body)
        return call_of("read_excel", self.book.path, has_empty_rows=has_empty_rows, **arguments)


def open_excel(path: AnyPath, options: TextOptions) -> TableContents:
    survey = surveyed(partial(_survey, path), options)
    if survey.skipped:
        warn(f"Skipped {joined(survey.skipped)} in {quote_path(path)}.")
    return TableContents(columns=survey.columns, meant_as_text=options.text)


def _survey(path: AnyPath, options: TextOptions) -> _Survey:
    book = _Workbook(path, options)
    sheet, grid = _sheet(book)
    rows, places = _without_empty_rows(grid, options.skip_rows or 0)
    rows = [row for row in rows if row.number != options.units_line]
    rows = rows[: max(len(rows) - (options.skip_footer or 0), 0)]
    if not rows:
        flags = "check that it was written, and any --skip-rows"
        raise book.refusal("there is no header and no row", flags)
    place = _header_place(book, rows)
    header, body = rows[place], rows[place + (options.header is not False) :]
    if options.header is None:
        _require_header(book, header, body)
        _require_no_units(book, body)
    if options.skip_footer is None:
        _require_no_footer(book, header, body)
    labels = [None] * len(header.cells) if options.header is False else header.cells
    keys = [
        f"column{n}" if cell is None else _as_text(cell).strip() for n, cell in enumerate(labels)
    ]
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise book.refusal(f"row {header.number} has {names(repeated)} twice", "rename one of them")
    options.require_columns(keys)
    skipped = [f"the title {quote(row.filled[0])}" for row in rows[:place]]
    if body and (empty := body[-1].number - body[0].number + 1 - len(body)):
        skipped.append(counted(empty, "empty row"))
    columns = {
        key: _column([row.cells[n] for row in body], key, options) for n, key in enumerate(keys)
    }
    return _Survey(book, sheet, places, header, body, columns, skipped)


def _sheet(book: _Workbook) -> tuple[str, list[list[Any]]]:
    """The name and cells of the sheet in the options, or else of the only visible one with any."""
    try:
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
    except ImportError as error:
        raise ImportError(
            "Reading Excel files needs python-calamine. Run: pip install python-calamine"
        ) from error
    wanted = book.options.sheet
    with explained(book.path, "Excel", CalamineError), File.at(book.path).open() as file:
        workbook = CalamineWorkbook.from_filelike(file)
        if wanted is not None and wanted not in workbook.sheet_names:
            listed = names(workbook.sheet_names)
            raise ValueError(f"--sheet names {quote(wanted)}, but the sheets are {listed}.")
        visible = [
            s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible
        ]
        chosen = visible if wanted is None else [wanted]
        sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in chosen)
        filled = {sheet.name: sheet for sheet in sheets if sheet.height}
        if len(filled) > 1:
            problem = f"there are {len(filled)} sheets: {names(filled)}"
            raise book.refusal(problem, "name one with --sheet", sheet=next(iter(filled)))
        name = next(iter(filled), "")
        return name, filled[name].to_python(skip_empty_area=False) if filled else []


def _without_empty_rows(grid: list[list[Any]], skip: int) -> tuple[list[_Row], list[int]]:
    """The rows after the first `skip`, without empty rows and columns, and the columns' places."""
    grid = [
        [None if isinstance(cell, str) and not cell.strip() else cell for cell in cells]
        for cells in grid[skip:]
    ]
    width = max(map(len, grid), default=0)
    used = [n for n in range(width) if any(cells[n] is not None for cells in grid)]
    rows = (_Row(number, [cells[n] for n in used]) for number, cells in enumerate(grid, skip + 1))
    return [row for row in rows if row.filled], used


def _header_place(book: _Workbook, rows: list[_Row]) -> int:
    """The header's index, below any titles: rows that hold one text in their first column."""
    if book.options.skip_rows is not None or book.options.header is False:
        return 0
    place = next((n for n, row in enumerate(rows) if len(row.filled) > 1), 0)
    return place if all(isinstance(row.cells[0], str) for row in rows[:place]) else 0


def _require_header(book: _Workbook, header: _Row, body: list[_Row]) -> None:
    """Refuse a header that looks like data, or like a title or the upper of two header rows."""
    if not body:
        return
    below = body[0]
    # pandas and R leave the first name empty.
    is_narrow = None in header.cells[1:] or len(header.cells) == 1
    is_set_off = below.number > header.number + 1
    are_names = all(isinstance(cell, str) for cell in below.cells[1:] or below.cells)
    if book.options.skip_rows is None and is_narrow and are_names:
        has_other_types = any(not isinstance(c, str) for row in body[1:20] for c in row.filled)
        if is_set_off or has_other_types:
            raise book.refusal(
                f"row {header.number}, {quote(header.filled[0])}, looks like a title, and row "
                f"{below.number} like the header",
                f"pass --skip-rows {below.number - 1}; if it is the header, pass --header",
                skip_rows=below.number - 1,
            )
    for place, cell in enumerate(header.cells):
        cells = [row.cells[place] for row in body[:100] if row.cells[place] is not None]
        is_year = YEAR.fullmatch(_as_text(cell)) and not all(
            YEAR.fullmatch(_as_text(other)) for other in cells
        )
        is_value = cell is not None and not isinstance(cell, str) and not is_year
        if is_value and any(type(other) is type(cell) for other in cells):
            raise book.refusal(
                f"row {header.number} looks like data and not a header: it has {_as_text(cell)}",
                "if the sheet has no header, pass --no-header; if this row is one, pass --header",
                header=False,
            )


def _require_no_units(book: _Workbook, body: list[_Row]) -> None:
    """Refuse a first row of only text, if that stands above columns of only numbers."""
    if len(body) < 3 or not all(isinstance(cell, str) for cell in body[0].filled):
        return
    first = body[0]
    for place, cell in enumerate(first.cells):
        kinds = {type(row.cells[place]) for row in body[1:100]} - {type(None)}
        if (
            cell is not None
            and cell not in book.options.missing
            and kinds
            and kinds <= {int, float}
        ):
            raise book.refusal(
                f"row {first.number} has {quote(cell)} above numbers, as a row of units does",
                "delete that row; if it is data, pass --header",
                units_line=first.number,
            )


def _require_no_footer(book: _Workbook, header: _Row, body: list[_Row]) -> None:
    """Refuse a last row that sums the others, and notes that are set off below the table."""
    if len(body) < 2:
        return
    notes = 0
    while notes < len(body) - 1 and len(body[-1 - notes].filled) == 1 < len(header.filled):
        notes += 1
    is_set_off = notes and body[-notes].number > body[-1 - notes].number + 1
    notes = notes if is_set_off and isinstance(body[-notes].filled[0], str) else 0
    last = body[-1 - notes]
    is_unusual = None in last.cells or not isinstance(body[0].cells[0], str)
    cells = ["" if cell is None else str(cell).strip() for cell in last.cells]
    is_sum = is_totals_row(cells, is_unusual, _numbers(body[: len(body) - notes]))
    if count := notes + is_sum:
        row = body[-count]
        what = "a sum of the rows above" if is_sum else "a note below the table"
        raise book.refusal(
            f"row {row.number}, {quote(row.filled[0])}, looks like {what}",
            f"to leave it out, pass --skip-footer {count}; if it is data, pass --skip-footer 0",
            skip_footer=count,
            otherwise="if the last rows are data, leave out nrows",
        )


def _numbers(rows: list[_Row]) -> Iterator[Array]:
    yield np.array([[c if type(c) in (int, float) else np.nan for c in row.cells] for row in rows])


def _column(cells: list[Any], key: str, options: TextOptions) -> list[Any]:
    """The cells with one type where Excel has only one: 3.0 is 3, and a date is a midnight."""
    missing = set(options.missing)
    values = [c for c in cells if c is not None and not (isinstance(c, str) and c in missing)]
    kinds = set(map(type, values))
    if options.na or str not in kinds:  # among other text, "NA" may be a value
        cells = [None if _as_text(cell) in missing else cell for cell in cells]
    if key in options.text:
        return [None if cell is None else _as_text(cell) for cell in cells]
    if all(value.is_integer() and abs(value) <= 2**53 for value in values if type(value) is float):
        cells = [int(cell) if type(cell) is float else cell for cell in cells]
    if dt.datetime in kinds:
        cells = [dt.datetime.combine(c, dt.time()) if type(c) is dt.date else c for c in cells]
    return cells


def _as_text(cell: Any) -> str:
    return str(cell).removesuffix(".0") if type(cell) is float else str(cell)


EXCEL = FileFormat(
    "Excel",
    (".xlsx", ".xlsm"),
    open_excel,
    ("sheet", "header", "skip_rows", "skip_footer", "na", "text"),
)
