"""Where the reader's view of a text table cannot be trusted, and which flag says how to read it."""

import re
from collections.abc import Iterator
from pathlib import Path

from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, names, quote
from nbfeed.sources.tables.opened import misread
from nbfeed.sources.tables.spellings import SEPARATORS, ColumnSpelling, Spellings
from nbfeed.sources.tables.text_options import TextOptions

_MOST_TITLE_LINES = 20
_SKIP = "pass --skip-rows with the number of lines above the header"


def faithful_type(column: ColumnSpelling, guess: str, options: TextOptions) -> str:
    """The reader's guess, unless it would change a value: 007, Yes, or an id beyond int64."""
    if column.name in options.text:
        return "VARCHAR"
    if guess in ("BIGINT", "DOUBLE") and "code" in column.some:
        return "VARCHAR"
    if guess == "DOUBLE" and "integer" in column.every:
        return "UBIGINT" if column.is_unsigned_64 else "VARCHAR"
    if guess == "DOUBLE" and "long integer" in column.some:
        return "VARCHAR"
    if guess == "DATE" or guess.startswith("TIMESTAMP"):
        return _time_type(column, guess, options)
    has_only_infinities = column.words and all(
        re.fullmatch(r"(?i)[-+]?inf(inity)?", w) for w in column.words
    )
    if has_only_infinities and column.is_mostly_numbers and not column.some:
        return "DOUBLE"
    return "VARCHAR" if guess == "BOOLEAN" and "boolean" not in column.every else guess


def _time_type(column: ColumnSpelling, guess: str, options: TextOptions) -> str:
    form = options.date_format or ""
    is_as_told = form and (guess != "DATE") == options.has_time
    has_its_century = "%Y" not in form or "full year" in column.every
    if "iso" not in column.every and not (is_as_told and has_its_century):
        return "VARCHAR"  # the order of day and month would be a guess
    if guess not in ("DATE", "TIMESTAMP"):  # with a zone
        return guess if "zoned" in column.every and "nanoseconds" not in column.some else "VARCHAR"
    return "TIMESTAMP_NS" if "nanoseconds" in column.some else guess


def ambiguities(
    path: Path, seen: Spellings, types: list[str], options: TextOptions
) -> Iterator[Finding]:
    used = [column for column in seen.columns if column.name or column.filled]
    if (layout := _layout(used, options) or _header(used, options) or _totals(seen)) is not None:
        yield misread(path, *layout)
        return
    texts = [
        c
        for c, held in zip(seen.columns, types, strict=True)
        if held == "VARCHAR" and c.filled and c.name not in options.text
    ]
    numbers = [c for c in texts if c.is_mostly_numbers and "date" not in c.every]
    commas = [c for c in numbers if "comma" in c.some and c.some["comma"] not in c.words]
    if commas and options.decimal is None:
        yield misread(
            path,
            f"numbers have commas, such as {quote(commas[0].some['comma'])}, in "
            f"{names(c.name for c in commas)}",
            "for decimal commas pass --decimal ','; for text pass --decimal '.'; "
            "if they mark thousands, save the file without them",
            [c.name for c in commas],
        )
    dates = [c for c in texts if "date" in c.every]
    if dates and options.date_format != "":
        fit = (
            "an unknown order or spelling, or only some have a zone"
            if options.date_format is None
            else f"a form other than {options.date_format!r}"
        )
        yield misread(
            path,
            f"dates have {fit}, such as {quote(dates[0].first)}, in {names(c.name for c in dates)}",
            "pass --date-format, as in --date-format %d/%m/%Y; for text pass --date-format ''",
            [c.name for c in dates],
        )
    for column in numbers:
        is_meant_as_text = (
            "integer" in column.every
            or column.some.keys() & {"code"}
            or (options.decimal == "." and "comma" in column.some)
        )
        if not (column.words or is_meant_as_text):
            yield finding(
                "numbers-as-text",
                f"{quote(column.name)} is read as text, since its numbers are not all plain ones "
                "that a float can hold",
                "save them without thousands separators, and long ids without fractions among them",
                keys=[column.name],
                count=column.filled,
            )
        if 0 < column.word_cells * 10 <= column.filled or (
            column.words and set(column.words) <= {"?", "-", "."}
        ):
            word, row = next(iter(column.words.items()))
            yield finding(
                "numbers-as-text",
                f"{quote(column.name)} holds numbers, but is read as text because of {quote(word)} "
                f"in row {row}",
                "fix that cell or, if it marks a missing value, name it with --na",
                keys=[column.name],
                count=column.filled - column.word_cells,
                rows=column.words.values(),
            )


def _layout(used: list[ColumnSpelling], options: TextOptions) -> tuple[str, str] | None:
    if not used:
        return "there is no header and no row", "check that the file was written"
    first, *rest = used
    title = next((column.name for column in used if column.name), "")
    is_title = f"the first line, {quote(title)}, looks like a title and not the header"
    if options.sep is None and all(
        c.filled * 2 < first.filled and c.filled < _MOST_TITLE_LINES for c in rest
    ):
        if not rest and re.search(SEPARATORS, first.name):
            return (
                "the lines were not split, as when one has more cells than the header or a stray "
                f"quote: the only column is {quote(title)}",
                f"fix that line, or name the separator with --sep; under a title, {_SKIP}",
            )
        if first.separated_cells * 2 > first.filled and not first.is_mostly_numbers:
            return (
                f"the lines were not split: {is_title}",
                f"{_SKIP}; if it is one column, pass --sep ','",
            )
    if not (unnamed := [column for column in rest if not column.name]):
        return None
    if (
        len(unnamed) * 2 >= len(rest)
        and unnamed[0].first_row < _MOST_TITLE_LINES
        and unnamed[0].filled * 2 > first.filled - _MOST_TITLE_LINES
    ):
        return is_title if title else "the first line is empty", _SKIP
    return (
        f"{counted(unnamed[0].filled, 'row has', 'rows have')} a cell under no name, "
        f"such as {quote(unnamed[0].first)} in row {unnamed[0].first_row}",
        f"name that column, or quote cells that hold the separator; or pass --sep, or {_SKIP}",
    )


def _header(used: list[ColumnSpelling], options: TextOptions) -> tuple[str, str] | None:
    numeric = [column for column in used if column.is_mostly_numbers]
    if options.skip_rows is not None or not numeric:
        return None
    word_rows = [set(column.words.values()) for column in numeric]
    if (
        len(numeric) > 1
        and (shared := set.intersection(*word_rows))
        and min(shared) < _MOST_TITLE_LINES
    ):
        return (
            f"row {min(shared)} has words in every column of numbers, like a header or a line of "
            "units",
            f"{_SKIP}, or delete that line; if it is data, pass --skip-rows 0",
        )
    are_numbers = all(
        re.fullmatch(r"[-+\d.,]*", c.name) or c.name in options.missing for c in numeric
    )
    if are_numbers and any(re.search(r"[.,]\d", column.name) for column in numeric):
        return (
            f"the first line looks like data and not a header: {names(c.name for c in used)}",
            "add a line of names; if this is one, pass --skip-rows 0",
        )
    return None


def _totals(seen: Spellings) -> tuple[str, str] | None:
    label = next(filter(None, seen.last_row), "")
    is_unlike_a_row = "" in seen.last_row or seen.columns[0].is_mostly_numbers
    if re.fullmatch(r"(?i)(grand )?(totals?|sum):?", label) and is_unlike_a_row and seen.rows > 1:
        return f"the last line, {quote(label)}, looks like a sum of the rows above", "delete it"
    return None
