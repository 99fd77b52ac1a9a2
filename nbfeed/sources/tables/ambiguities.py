"""Where a text table could be read in more than one way, and which flag says how."""

import re
from collections.abc import Iterator

from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, names, quote
from nbfeed.sources.tables.lines import Row, TextFile
from nbfeed.sources.tables.spellings import Spelling

_MAX_TITLE_LINES = 20
_SKIP = "pass --skip-rows with the number of lines above the header"

SUM_LABEL = re.compile(r"(?i)(grand )?(totals?|sum):?")


def require_one_table(file: TextFile, used: list[Spelling], header_line: int, last: Row) -> None:
    """Refuse a title, a line of units or a sum among the rows.

    `used` are the columns that have a name or a value, and `last` is the last row.
    """
    options = file.options
    if not used:
        raise file.refusal("there is no header and no row", "check that the file was written")
    first, *rest = used
    if unnamed := [column for column in rest if not column.name]:
        stray = unnamed[0]
        is_usual = stray.filled * 2 > first.filled and stray.first.row < _MAX_TITLE_LINES
        is_title = is_usual and len(unnamed) * 2 >= len(rest)
        title = f"line {header_line} may be a title and not the header: " if is_title else ""
        raise file.refusal(
            f"{title}{counted(stray.filled, 'row has', 'rows have')} a cell under no name, such as "
            f"{stray.first}",
            f"name that column, or quote cells that hold the separator; or pass --sep, or {_SKIP}",
            **{"skiprows": stray.first.line - 1}
            if title
            else {"usecols": range(used.index(stray))},
        )
    has_rows = last.line > header_line
    numeric = [column for column in used if column.is_mostly_numbers or not has_rows]
    if options.skip_rows is None and options.header is not False and numeric:
        shared = set.intersection(*({word[:2] for word in c.words.values()} for c in numeric))
        if len(numeric) > 1 and shared and min(shared)[1] < _MAX_TITLE_LINES:
            raise file.refusal(
                f"line {(line := min(shared)[0])} has words in every column of numbers, like a "
                "header or a line of units",
                f"{_SKIP}, or delete that line; if it is data, pass --skip-rows {header_line - 1}",
                skiprows=[line - 1],
            )
    cells = [cell.strip() for cell in last.cells]
    label = next(filter(None, cells), "")
    is_sum = last.line > header_line + 1 and SUM_LABEL.fullmatch(label)
    is_unusual = "" in cells[: len(used)] or first.is_mostly_numbers
    if options.skip_footer is None and is_sum and is_unusual:
        raise file.refusal(
            f"line {last.line}, {quote(label)}, looks like a sum of the rows above",
            "to leave it out, pass --skip-footer 1; if it is data, pass --skip-footer 0",
            skipfooter=1,
            engine="python",
        )


def text_findings(file: TextFile, used: list[Spelling]) -> Iterator[Finding]:
    """Findings for columns that are read as text, though they look like numbers or dates."""
    options = file.options
    texts = [c for c in used if c.type.name in ("text", "ids") and c.name not in options.text]
    numbers = [column for column in texts if column.is_mostly_numbers]
    commas = {column.name: column.comma for column in numbers if column.comma is not None}
    if commas and options.decimal_mark is None:
        cells = (cell for column in used for cell in column.sample)
        has_grouping_points = any(re.fullmatch(r"-?\d+(\.\d{3})+(,\d+)?", cell) for cell in cells)
        yield from file.refusal(
            f"numbers have commas, such as {next(iter(commas.values()))}, in {names(commas)}",
            "for decimal commas pass --decimal ','; for text pass --decimal '.'; "
            "if they mark thousands, pass --thousands ','",
            commas,
            decimal=",",
            **{"thousands": "."} if has_grouping_points else {},
            otherwise="if they mark thousands, pass only thousands=',' for the numbers",
        ).findings
    dates = {
        column.name: column.unclear_date for column in used if column.type.name == "unclear dates"
    }
    if dates and options.date_format != "":
        unclear = "an unknown order or spelling, or only some have a zone"
        fit = f"a form other than {options.date_format!r}" if options.date_format else unclear
        yield from file.refusal(
            f"dates have {fit}, such as {next(iter(dates.values()))}, in {names(dates)}",
            "pass --date-format, as in --date-format %d/%m/%Y; for text pass --date-format ''",
            dates,
            parse_dates=list(dates),
            date_format="%d/%m/%Y",
        ).findings
    ungroup = "name any thousands separator with --thousands"
    if options.is_python:
        ungroup = "save them without thousands separators"
    for column in numbers:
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
                file.advice(advice, na_values=list(words)),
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
                dtype=dict.fromkeys(pairs, "str"),
                otherwise="for numbers, leave out dtype",
            ).findings
    with_na = [column for column in used if column.lookalikes.has_na]
    # An NA in any other column shows that it is how this file marks a missing value.
    if with_na and not file.options.na and all(_holds_codes(column) for column in with_na):
        keys = [column.name for column in with_na]
        yield from file.refusal(
            f"'NA' in {names(keys)} may be a missing value, or a code like {with_na[0].first}",
            "if it is a code, as for Namibia, pass --na ''; if it is missing, pass --na NA",
            keys,
            keep_default_na=False,
            na_values=[""],
            otherwise="if it is missing, leave out keep_default_na and na_values",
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
