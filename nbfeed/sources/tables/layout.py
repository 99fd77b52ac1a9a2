"""Where a text table's header is, and what separates its cells, going by its first lines."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nbfeed.findings.wording import counted, quote
from nbfeed.sources.tables.lines import TextFile

_SEPARATORS = ",|;\t"
_SAMPLED_ROWS = 100
_LARGEST_SAMPLE = 1 << 20
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_OPENS_A_CELL = re.compile(r'(^|[,|;\t]) *"')
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+\s*")


class Layout(NamedTuple):
    """`sep` is None for a single column. `skipped` describes what lies above the header."""

    sep: str | None
    header_line: int
    width: int
    skipped: list[str]


class _Row(NamedTuple):
    """`text` has each quoted stretch as one letter, so that it can be split on any separator."""

    line: int
    text: str
    given: str


def layout_of(file: TextFile) -> Layout:
    options, skipped = file.options, []
    rows, sep = list(_first_rows(file)), options.sep
    sep = "\t" if sep == r"\t" else sep
    if rows and (told := re.fullmatch(r'(?i)"?sep=(.)"?', rows[0].given)):
        rows, sep, skipped = rows[1:], sep or told[1], [f"the line {quote(rows[0].given)}"]
    if not any(row.text.strip() for row in rows):
        what = "no header and no row" if file.file.size else "nothing at all"
        raise file.refusal(f"there is {what}", "check that it was written, and any --skip-rows")

    def fit(sep: str) -> tuple[bool, bool, float, int, int]:
        place = _header_place(rows, sep, file)
        header, *body = (row.text for row in rows[place:])
        counts, wanted = [text.count(sep) for text in body if text.strip()], header.count(sep)
        is_named_so = sep == "\t" and re.search(r"(?i)\.(tsv|tab)(\.gz)?$", file.file.path.name)
        share = counts.count(wanted) / max(len(counts), 1)
        return wanted > 0, bool(is_named_so), share, -place, wanted

    chosen = sep or max(_SEPARATORS, key=fit)
    header, *body = rows[(place := _header_place(rows, chosen, file)) :]
    if titles := [row.given.rstrip(chosen) for row in rows[:place] if _cells(row, chosen)]:
        skipped.append(f"the title {quote(titles[0])}")
    if blank := place - len(titles):
        skipped.append(f"{counted(blank, 'empty line')} above the header")
    if sep is None and chosen not in header.text:
        _require_one_column(file, header, body)
        return Layout(None, header.line, 1, skipped)
    return Layout(chosen, header.line, header.text.count(chosen) + 1, skipped)


def _first_rows(file: TextFile) -> Iterator[_Row]:
    """Those after the ones that --skip-rows counts."""
    with file.open() as text:
        lines = ((number, file.utf8(line, number).decode()) for number, line in enumerate(text, 1))
        skipped, size = file.options.skip_rows or 0, 0
        for taken, (number, given) in enumerate(lines, 1):
            if _OPENS_A_CELL.search(_QUOTED.sub("q", given)):  # which goes on until it is closed
                for _, line in lines:
                    given += line
                    if line.count('"') % 2 or len(given) > _LARGEST_SAMPLE:
                        break
            if taken > skipped:
                given = given.rstrip("\r\n")
                yield _Row(number, _QUOTED.sub(lambda m: "q" * (len(m[0]) > 2), given), given)
                if (size := size + len(given)) > _LARGEST_SAMPLE or taken > skipped + _SAMPLED_ROWS:
                    return


def _cells(row: _Row, sep: str) -> list[str]:
    return [cell for cell in row.text.split(sep) if cell.strip()]


def _header_place(rows: list[_Row], sep: str, file: TextFile) -> int:
    """Below empty lines, and below a title that an empty line or padding sets off from it."""
    start = next(place for place, row in enumerate(rows) if row.text.strip())
    place = next((n for n in range(start, len(rows)) if len(_cells(rows[n], sep)) > 1), start)
    if place == start or file.options.skip_rows is not None:
        return start
    names, above = _cells(rows[place], sep), rows[place - 1].text
    is_set_off = not above.strip() or above.count(sep) == rows[place].text.count(sep)
    titles = [row for row in rows[:place] if _cells(row, sep)]
    is_title = len(titles) <= 1 and not any(row.text.startswith(sep) for row in titles)
    return place if is_set_off and is_title and not any(map(_NUMBER.fullmatch, names)) else start


def _require_one_column(file: TextFile, header: _Row, body: list[_Row]) -> None:
    filled = [row for row in body if row.text.strip()]
    split = [row for row in filled if set(row.text) & set(_SEPARATORS)]
    if len(split) * 2 > len(filled) and not all(_NUMBER.fullmatch(row.text) for row in split):
        absent = next((sep for sep in ";|," if not any(sep in row.text for row in body)), r"\t")
        raise file.refusal(
            f"line {header.line}, {quote(header.given)}, is one cell, but line {split[0].line} has "
            "separators: it is a title, or the name of a single column",
            f"for a title, pass --skip-rows {split[0].line - 1}; for one column, --sep '{absent}'",
            skiprows=split[0].line - 1,
        )
