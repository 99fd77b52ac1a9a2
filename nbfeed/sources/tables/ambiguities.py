"""Where a text table could be read in more than one way, and which flag says how."""

import re
from collections.abc import Callable, Iterable, Iterator

from nbfeed.columns import Array
from nbfeed.findings import Finding, finding
from nbfeed.findings.advice import Value
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, names, quote
from nbfeed.sources.tables.cell_types import formatted_time_type
from nbfeed.sources.tables.lines import Row, TextFile
from nbfeed.sources.tables.spellings import Spelling
from nbfeed.sources.tables.text_options import USUAL_MISSING
from nbfeed.sources.tables.totals import is_totals_row

_MAX_TITLE_LINES = 20
_SKIP = "pass --skip-rows with the number of lines above the header"
_GROUPED_BY_POINTS = re.compile(r"[-+]?\d+(\.\d{3})+(,\d+)?")


def require_one_table(
    file: TextFile, used: list[Spelling], header_line: int, last: Row, numbers: Iterable[Array]
) -> None:
    """Refuse a title, a line of units or a sum among the rows.

    `used` are the columns that have a name or a value, and `last` is the last row. `numbers` is
    as for `is_totals_row`.
    """
    options = file.options
    if not used:
        raise file.refusal("there is no header and no row", "check that the file was written")
    first, *rest = used
    named = max((n for n, column in enumerate(used) if column.name), default=0)
    # pandas writes each unnamed level of an index under no name, to the left of the names.
    if unnamed := [c for c in (used[named + 1 :] if options.header else rest) if not c.name]:
        stray = unnamed[0]
        problem = (
            f"{counted(stray.filled, 'row has', 'rows have')} a cell under no name, such as "
            f"{stray.first}"
        )
        advice = "name that column, or quote cells that hold the separator"
        flags = f"{advice}; or pass --sep, or {_SKIP}"
        if used.index(stray) < named:
            flags += f"; if line {header_line} is the header, pass --header"
            raise file.refusal(problem, flags, header=True)
        is_usual = stray.filled * 2 > first.filled and stray.first.row < _MAX_TITLE_LINES
        if is_usual and len(unnamed) * 2 >= len(rest):
            problem = f"line {header_line} may be a title and not the header: {problem}"
            raise file.refusal(problem, flags, skip_rows=stray.first.line - 1)
        raise file.refusal(problem, advice if options.is_python else flags)
    has_rows = last.line > header_line
    numeric = [column for column in used if column.is_mostly_numbers or not has_rows]
    if options.skip_rows is None and options.header is not False and numeric:
        shared = set.intersection(*({word[:2] for word in c.words.values()} for c in numeric))
        if len(numeric) > 1 and shared and min(shared)[1] < _MAX_TITLE_LINES:
            raise file.refusal(
                f"line {(line := min(shared)[0])} has words in every column of numbers, like a "
                "header or a line of units",
                f"{_SKIP}, or delete that line; if it is data, pass --skip-rows {header_line - 1}",
                units_line=line,
                otherwise=f"if line {line} is the header, pass skiprows={line - 1}",
            )
    cells = [cell.strip() for cell in last.cells]
    is_unusual = "" in cells[: len(used)] or first.is_mostly_numbers
    may_be_sum = options.skip_footer is None and last.line > header_line + 1
    if may_be_sum and is_totals_row(cells, is_unusual, numbers):
        label = next(filter(None, cells))
        raise file.refusal(
            f"line {last.line}, {quote(label)}, looks like a sum of the rows above",
            "to leave it out, pass --skip-footer 1; if it is data, pass --skip-footer 0",
            skip_footer=1,
            otherwise="if the last row is data, leave out nrows",
        )


def _numbers_as_text(file: TextFile, used: list[Spelling]) -> list[Spelling]:
    texts = [c for c in used if c.type.name in ("text", "ids") and c.name not in file.options.text]
    return [column for column in texts if column.is_mostly_numbers]


def comma_findings(file: TextFile, used: list[Spelling]) -> Iterator[Finding]:
    """The error for numbers with commas, if no option says what those mean."""
    numbers = _numbers_as_text(file, used)
    commas = {column.name: column.comma for column in numbers if column.comma is not None}
    if commas and file.options.decimal_mark is None:
        cells = [cell for column in numbers for cell in column.sample]
        reading = {
            "decimal": ",",
            "otherwise": "if commas mark thousands, pass only thousands=',' for the numbers",
        }
        if any(re.fullmatch(r"[-+]?\d{1,3}(,\d{3})+(,\d{3}|\.\d+)", cell) for cell in cells):
            reading = {"thousands": ","}
        elif any(_GROUPED_BY_POINTS.fullmatch(cell) for c in used for cell in c.sample):
            reading["thousands"] = "."
        yield from file.refusal(
            f"numbers have commas, such as {next(iter(commas.values()))}, in {names(commas)}",
            "for decimal commas pass --decimal ','; for text pass --decimal '.'; "
            "if they mark thousands, pass --thousands ','",
            commas,
            **reading,
        ).findings


def date_findings(file: TextFile, used: list[Spelling]) -> Iterator[Finding]:
    """Errors for dates that no format explains, and for a format that fits numbers too."""
    options, unclear, numeric = file.options, list[Spelling](), list[str]()
    for column in (c for c in used if c.filled and c.name not in options.text):
        form, is_own = options.date_format_of(column.name), options.own_date_format(column.name)
        if form and formatted_time_type(form) in column.types:
            if not is_own and column.may_be("number", "float", "ids"):
                numeric.append(column.name)
        elif is_own or (form != "" and column.type.name == "unclear dates"):
            unclear.append(column)
    if len(numeric) > 1:
        form = options.date_format_of(numeric[0])
        yield from file.refusal(
            f"the date format {form!r} fits the numbers in {names(numeric)}",
            Text(
                "name each column of dates, as in --date-format ",
                Value(f"{numeric[0]}={form}"),
                "; the others stay numbers",
            ),
            numeric,
        ).findings
    if unclear:
        column, keys = unclear[0], [column.name for column in unclear]
        example = next(iter(column.date_formats), "%d/%m/%Y")
        fit = "an unknown order or spelling, or only some have a zone"
        flags = Text("pass --date-format, as in --date-format ", Value(example))
        flags += "; for text pass --date-format ''"
        if form := options.date_format_of(column.name):
            fit = f"a form other than {form!r}"
            flags = Text(
                "give each such column its own format, as in --date-format ",
                Value(f"{column.name}={example}"),
                "; for text pass --text ",
                Value(column.name),
            )
        cell = column.unclear_date if column.unclear_date.text else column.first
        has_two_orders = any(len(column.date_formats) > 1 for column in unclear)
        yield from file.refusal(
            f"dates have {fit}, such as {cell}, in {names(keys)}",
            flags,
            keys,
            date_format=("",),
            otherwise="for the other order of dates, swap %d and %m" if has_two_orders else "",
        ).findings


def text_warnings(
    file: TextFile, used: list[Spelling], load_advice: Callable[[list[str]], str]
) -> Iterator[Finding]:
    """Warnings for numbers that are read as text.

    `load_advice` is the help in Python, given the words that may mark missing values.
    """
    options = file.options
    ungroup = "name any thousands separator with --thousands"
    if options.is_python:
        ungroup = "save them without thousands separators"
    for column in _numbers_as_text(file, used):
        words, key = column.words, column.name
        is_meant = column.type.name == "ids" or (column.comma and options.decimal_mark != ",")
        if not (words or column.has_codes or is_meant):
            yield finding(
                "numbers-as-text",
                f"{quote(key)} is read as text, since its numbers are not all plain ones that a "
                "float can hold",
                f"{ungroup}, and save long ids without fractions among them",
                keys=[key],
                count=column.filled,
            )
        if 0 < column.word_cells * 10 <= column.filled or (words and set(words) <= {"?", "-", "."}):
            cell = next(iter(words.values()))
            advice = "fix that cell or, if it marks a missing value, name it with --na"
            yield finding(
                "numbers-as-text",
                f"{quote(key)} holds numbers, but is read as text because of {cell}",
                load_advice(list(words)) if options.is_python else advice,
                keys=[key],
                count=column.filled - column.word_cells,
                rows=[word.row for word in words.values()],
            )


def lookalike_findings(file: TextFile, used: list[Spelling]) -> Iterator[Finding]:
    """Errors for columns whose values would change, if they mean what they seem to."""
    floats = [column for column in used if column.type.name == "float"]
    if file.options.decimal_mark is None:
        yield from _thousands_findings(file, floats)
        pairs = {c.name: pair for c in floats if (pair := next(c.lookalikes.versions(), None))}
        if pairs:
            yield from file.refusal(
                f"cells such as {names(next(iter(pairs.values())))} in {names(pairs)} look like "
                "versions or codes, which would lose their last 0 as numbers",
                "to keep them as text, name each column with --text; for numbers, pass "
                "--decimal '.'",
                pairs,
                text=(*file.options.text, *pairs),
                otherwise=f"if {names(pairs)} should be numbers, leave that out of dtype",
            ).findings
    with_na = [column for column in used if column.lookalikes.has_na]
    # An NA in any other column shows that it is how this file marks a missing value.
    if with_na and not file.options.na and all(_holds_codes(column) for column in with_na):
        keys = [column.name for column in with_na]
        yield from file.refusal(
            f"'NA' in {names(keys)} may be a missing value, or a code like {with_na[0].first}",
            "if it is a code, as for Namibia, pass --na ''; if it is missing, pass --na NA",
            keys,
            na=tuple(marker for marker in USUAL_MISSING if marker != "NA"),
            otherwise="if 'NA' is missing, leave out keep_default_na and na_values",
        ).findings


def _thousands_findings(file: TextFile, floats: list[Spelling]) -> Iterator[Finding]:
    has_decimal_points = any(not column.lookalikes.may_be_grouped for column in floats)
    # Semicolons usually separate cells where the comma is the decimal mark.
    signs_needed = 2 if has_decimal_points else 1
    cells = {
        column.name: cell
        for column in floats
        if (cell := column.lookalikes.grouped)
        and (file.sep == ";") + column.lookalikes.is_unlike_fractions >= signs_needed
    }
    if cells:
        cell = next(iter(cells.values()))
        yield from file.refusal(
            f"the point in numbers such as {quote(cell)}, in {names(cells)}, may mark thousands "
            "or decimals",
            f"for {cell.replace('.', '')}, pass --thousands '.'; for {float(cell)}, pass "
            "--decimal '.'",
            cells,
            thousands=".",
            decimal=",",
            otherwise=f"for {float(cell)}, leave out thousands and decimal",
        ).findings


def _holds_codes(column: Spelling) -> bool:
    return bool(column.filled) and column.lookalikes.may_be_codes
