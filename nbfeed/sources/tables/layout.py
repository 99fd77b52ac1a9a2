"""Where a text table's header is, and what separates its cells, going by its first lines."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from nbfeed.findings.wording import counted, quote
from nbfeed.sources.tables.lines import Row, TextFile
from nbfeed.sources.tables.stray_quotes import require_no_stray_quotes_in_header

_SAMPLED_ROWS = 100
_MAX_SAMPLE_BYTES = 1 << 20
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+\s*")


def layout_of(file: TextFile) -> tuple[TextFile, Row, list[str]]:
    """The file with its separator, its header, and a description of what lies above that."""
    sep_line = re.fullmatch("(?i)sep=(.)", next(_first_rows(file, "")).cells[0])
    stated_sep = (file.options.sep or (sep_line[1] if sep_line else "")).replace(r"\t", "\t")
    candidates = [stated_sep] if stated_sep else ",|;\t"
    samples = {sep: list(_first_rows(file, sep))[bool(sep_line) :] for sep in candidates}
    is_tsv = re.search(r"(?i)\.(tsv|tab)(\.gz)?$", file.file.path.name) is not None

    def fit(sep: str) -> tuple[float, ...]:
        header, *body = samples[sep][(place := _header_place(samples[sep], sep, file)) :]
        width, widths = len(header.cells), [len(row.cells) for row in body if _text(row, sep)]
        cuts_quotes = header.flaw or any(re.search('[,|;\t] *"', cell) for cell in header.cells)
        cuts_quotes = cuts_quotes and file.options.quotes is not False
        share = widths.count(width) / max(len(widths), 1)
        return width > 1, is_tsv and sep == "\t", not cuts_quotes, share, -place, width

    rows = samples[sep := max(samples, key=fit)]
    if not any(map(_filled, rows)):
        what = "no header and no row" if file.file.size else "nothing at all"
        raise file.refusal(f"there is {what}", "check that it was written, and any --skip-rows")
    header = rows[place := _header_place(rows, sep, file)]
    require_no_stray_quotes_in_header(replace(file, sep=sep), header)
    titles = [f"the title {quote(row.cells[0])}" for row in rows[:place] if _filled(row)]
    skipped = ([f"the line {quote(sep_line[0])}"] if sep_line else []) + titles
    if empty := place - len(titles):
        skipped.append(f"{counted(empty, 'empty line')} above the header")
    if is_tsv and not stated_sep and sep != "\t" and f"{sep} " in _text(header, sep):
        raise file.refusal(
            f"line {header.line}, {quote(_text(header, sep))}, has no tab: it is the name of a "
            f"single column, or names that {quote(sep)} separates",
            f"for one column, pass --sep '\\t'; for several, --sep '{sep}'",
            sep="\t",
            otherwise=f"for several columns, pass sep={sep!r} and skipinitialspace=True",
        )
    if is_one_column := not stated_sep and len(header.cells) == 1:
        _require_one_column(file, header, samples)
    return replace(file, sep="" if is_one_column else sep), header, skipped


def _first_rows(file: TextFile, sep: str) -> Iterator[Row]:
    """A sample of the rows after --skip-rows, and then an empty row, so there is always one."""
    skip, size = file.options.skip_rows or 0, 0
    with file.open() as text:
        for row in islice(replace(file, sep=sep).rows(text), skip, skip + _SAMPLED_ROWS):
            yield row
            if (size := size + len(sep.join(row.cells))) > _MAX_SAMPLE_BYTES:
                break
    yield Row(0, 0, [""])


def _text(row: Row, sep: str) -> str:
    return sep.join(row.cells).strip()


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _header_place(rows: list[Row], sep: str, file: TextFile) -> int:
    """The header's index: below empty lines, and below a title that is set off from it."""
    start = next((n for n, row in enumerate(rows) if _text(row, sep)), 0)
    place = next((n for n, row in enumerate(rows) if _filled(row) > 1), start)
    if place == start or file.options.skip_rows is not None or file.options.header is False:
        return start
    above, names = rows[place - 1], rows[place].cells
    is_blank = not (_text(above, sep) or above.starts_with_quote)  # `""` is a missing value
    is_set_off = is_blank or len(above.cells) == len(names)
    titles = [row for row in rows[:place] if _filled(row)]
    is_title = len(titles) <= 1 and all(row.cells[0] for row in titles)
    # A single column can start with a missing value, and have a separator in a few of its cells.
    are_split = [len(row.cells) > 1 for row in rows[place:] if _text(row, sep)]
    is_header = sum(are_split) * 2 > len(are_split) and not any(map(_NUMBER.fullmatch, names))
    return place if is_set_off and is_title and is_header else start


def _require_one_column(file: TextFile, header: Row, samples: dict[str, list[Row]]) -> None:
    splits = {sep: [row for row in rows if len(row.cells) > 1] for sep, rows in samples.items()}
    sep = max(splits, key=lambda sep: len(splits[sep]))
    split = [row for row in splits[sep] if _text(row, sep) and row.line > header.line]
    body = [row for row in samples[sep] if _text(row, sep) and row.line > header.line]
    if len(split) * 2 > len(body) and not all(_NUMBER.fullmatch(_text(row, sep)) for row in split):
        absent = next((sep for sep in ";|," if not splits[sep]), r"\t")
        raise file.refusal(
            f"line {header.line}, {quote(header.cells[0])}, is one cell, but line {split[0].line} "
            "has separators: it is a title, or the name of a single column",
            f"for a title, pass --skip-rows {split[0].line - 1}; for one column, --sep '{absent}'",
            skip_rows=split[0].line - 1,
        )
