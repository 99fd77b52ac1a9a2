"""Whether the first row of a text table holds names, or is data like the rows below it."""

import re
from itertools import pairwise

import pyarrow as pa

from nbfeed.columns.text import NUMBER, matches
from nbfeed.findings.wording import names
from nbfeed.sources.tables.cell_types import cell_types
from nbfeed.sources.tables.lines import TextFile
from nbfeed.sources.tables.spellings import Spelling

YEAR = re.compile(r"(1[89]|2[01])\d\d")
_WHOLE = re.compile(r"-?\d{1,18}")
_MAX_CHANCE_SEQUENCE = 10
_MIN_CATEGORY_SHARE = 0.01


def require_header(file: TextFile, columns: list[Spelling], line: int) -> None:
    """Refuse a first row that looks like data, unless the options say what it is."""
    if file.options.header is not None or file.options.skip_rows == 0:
        return
    if columns and not columns[0].name and columns[0].sample[:2] in (["0"], ["0", "1"], ["1", "2"]):
        return  # the row numbers that pandas and R write under an empty name
    if like_data := _like_data(file, [column for column in columns if column.name]):
        raise file.refusal(
            f"line {line} looks like data and not a header: {names(c.name for c in like_data)}",
            "if the file has no header, pass --no-header; if this line is one, pass --header",
            header=False,
            otherwise="if the first line that is read is the header, leave out header=None",
        )


def _like_data(file: TextFile, columns: list[Spelling]) -> list[Spelling]:
    """The columns whose names look like their values, or none if the row is a header."""
    typed = [c for c in columns if c.is_mostly_numbers or c.type.name not in ("text", "words")]
    if not all(_name_fits_values(file, column) for column in typed):
        return []
    if typed and not _are_labels(typed):
        return typed
    return [
        column
        for column in columns
        if column not in typed
        and column.sample.count(column.name) > _MIN_CATEGORY_SHARE * len(column.sample)
    ] or [c for c in columns if not any(c.filled for c in columns) and _is_fraction(c.name)]


def _name_fits_values(file: TextFile, column: Spelling) -> bool:
    name, kind = pa.array([column.name]), column.type.name
    if column.name in (*file.options.missing, *column.sample, "?"):
        return True
    if kind in ("time", "unclear dates", "bool"):
        kinds = (kind,) if kind == "bool" else ("time", "unclear dates")
        types = cell_types(file.options, file.options.date_format_of(column.name))
        return any(t.name in kinds and t.fits(name) for t in types)
    return bool(matches(name, NUMBER)[0])


def _are_labels(columns: list[Spelling]) -> bool:
    """Whether the names are years or evenly spaced numbers, and unlike the cells below them."""
    if not all(_WHOLE.fullmatch(column.name) for column in columns):
        return False
    steps = {int(b.name) - int(a.name) for a, b in pairwise(columns)}
    cells = [cell for column in columns for cell in column.sample]
    if all(YEAR.fullmatch(column.name) for column in columns):
        if not steps:  # one number of four digits is a year only if no cell is of its size
            return not any(re.fullmatch(r"\d{3,5}", cell) for cell in cells)
        is_in_order = min(steps) > 0 or max(steps) < 0
        return is_in_order and sum(bool(YEAR.fullmatch(cell)) for cell in cells) * 2 < len(cells)
    if len(steps) != 1 or steps == {0} or len(columns) < 3:
        return False
    return len(columns) > _MAX_CHANCE_SEQUENCE or not any(map(_WHOLE.fullmatch, cells))


def _is_fraction(name: str) -> bool:
    return re.fullmatch(r"[-+]?\d*[.,]\d+", name) is not None
