"""Where the reader's view of a text table cannot be trusted, and which flag settles it."""

import re
from collections.abc import Iterator
from pathlib import Path

from nbfeed.findings import Finding
from nbfeed.findings.wording import counted, names, quote
from nbfeed.tables.opened import misread
from nbfeed.tables.spellings import ColumnSpelling, Spellings
from nbfeed.tables.text_options import TextOptions

_MOST_TITLE_LINES = 20
_SKIP = "pass --skip-rows with the number of lines above the header"


def faithful_type(column: ColumnSpelling, guess: str) -> str:
    """The reader's guess, unless it would change a value: 007, Yes, or an id beyond int64."""
    if guess in ("BIGINT", "DOUBLE") and "code" in column.some:
        return "VARCHAR"
    if guess == "DOUBLE" and "integer" in column.every:
        return "UBIGINT" if column.is_unsigned_64 else "VARCHAR"
    return "VARCHAR" if guess == "BOOLEAN" and "boolean" not in column.every else guess


def doubts_about(
    path: Path, seen: Spellings, types: list[str], options: TextOptions
) -> Iterator[Finding]:
    if (layout := _layout(path, seen.columns, options)) is not None:
        yield layout
        return
    texts = [
        c for c, held in zip(seen.columns, types, strict=True) if held == "VARCHAR" and c.filled
    ]
    commas = [c for c in texts if "number" in c.every and "comma" in c.some]
    if commas and options.decimal is None:
        yield misread(
            path,
            f"numbers have commas, such as {quote(commas[0].some['comma'])}, in "
            f"{names(c.name for c in commas)}",
            "for decimal commas pass --decimal ,; save thousands without a separator; "
            "to keep them as text pass --decimal .",
            [c.name for c in commas],
        )
    dates = [c for c in texts if "date" in c.every]
    if dates and options.date_format != "":
        fit = (
            "an unknown order or spelling"
            if options.date_format is None
            else f"a form other than {options.date_format!r}"
        )
        yield misread(
            path,
            f"dates have {fit}, such as {quote(dates[0].first)}, in {names(c.name for c in dates)}",
            "pass --date-format, as in --date-format %d/%m/%Y; to keep them as text pass "
            "--date-format ''",
            [c.name for c in dates],
        )


def _layout(path: Path, columns: list[ColumnSpelling], options: TextOptions) -> Finding | None:
    used = [column for column in columns if column.name or column.filled]
    if not used:
        return misread(path, "there is no header and no row", "check that the file was written")
    first, *rest = used
    if not rest and options.sep is None and (mark := re.search(r"[,;|\t]| {2}", first.name)):
        problem = f"the only column, {quote(first.name)}, has {mark[0]!r} in its name"
        return misread(path, problem, f"name the separator with --sep, or {_SKIP}")
    unnamed = [column for column in rest if not column.name]
    if unnamed and len(unnamed) * 2 >= len(rest) and unnamed[0].first_row < _MOST_TITLE_LINES:
        title = next((column.name for column in used if column.name), "")
        problem = (
            f"the first line, {quote(title)}, looks like a title and not the header"
            if title
            else "the first line is empty"
        )
        return misread(path, problem, _SKIP)
    if unnamed:
        column = unnamed[0]
        problem = (
            f"{counted(column.filled, 'row has', 'rows have')} a cell under no name, "
            f"such as {quote(column.first)} in row {column.first_row}"
        )
        return misread(
            path,
            problem,
            f"name that column, or quote cells that hold the separator; or pass --sep, or {_SKIP}",
        )
    typed = [c for c in used if c.filled and c.every & {"number", "date"}]
    looks_like_data = all(
        re.fullmatch(r"[-+\d.,/: ]*", c.name) or c.name in options.missing for c in typed
    )
    if (
        options.skip_rows is None
        and looks_like_data
        and any(not c.name.isdigit() and c.name for c in typed)
    ):
        problem = f"the first line looks like data and not a header: {names(c.name for c in used)}"
        return misread(path, problem, "add a line of names; if this is one, pass --skip-rows 0")
    return None
