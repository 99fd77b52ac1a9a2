"""CSV and TSV, through DuckDB's reader.

The reader splits the lines and chooses the types. The file is also read once as plain text, so
that what the reader would get wrong without saying so is kept as text, or refused.
"""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.findings import DataError, Finding, raise_any
from nbfeed.findings.wording import names, printable
from nbfeed.sources.streams import arrow_parts
from nbfeed.sources.tables.ambiguities import ambiguities, faithful_type
from nbfeed.sources.tables.opened import Opened, misread
from nbfeed.sources.tables.spellings import Spellings, scan_spellings
from nbfeed.sources.tables.text_options import TextOptions

_TYPES = ["BOOLEAN", "BIGINT", "DOUBLE", "DATE", "TIMESTAMP", "TIMESTAMPTZ", "VARCHAR"]
# With no limit on its memory, DuckDB keeps the whole file while it chooses the types.
_CONFIG: dict[str, Any] = {
    "memory_limit": "200MB",
    "temp_directory": "",
    "threads": 1,
    "autoinstall_known_extensions": False,
}
_CELLS_A_BATCH = 1 << 19
_LAYOUT = (
    "check that quotes are closed, and that all lines have the header's cells and end alike; "
    "or pass --sep, --skip-rows or --encoding"
)


def open_delimited(path: Path, options: TextOptions) -> Opened:
    if (options.encoding or "utf-8").lower() not in ("utf-8", "utf-16", "latin-1"):
        raise ValueError(
            f"--encoding {options.encoding!r} is not utf-8, utf-16 or latin-1. Save the file as "
            "UTF-8."
        )
    if not path.stat().st_size:
        raise DataError([misread(path, "there is nothing at all", "check that it was written")])
    with _reading(path, options, header=False, all_varchar=True) as text:
        seen = scan_spellings(_batches(text), len(text.columns), options.missing)
    with _reading(path, options, nullstr=seen.missing, sample_size=-1) as typed:
        guesses = list(map(str, typed.types))
    if unknown := set(options.text) - {column.name for column in seen.columns}:
        raise ValueError(
            f"--text names {names(sorted(unknown))}, but the columns are "
            f"{names(c.name for c in seen.columns)}."
        )
    if len(guesses) != len(seen.columns):
        raise DataError([misread(path, "the lines have different numbers of cells", _LAYOUT)])
    types = [
        faithful_type(column, guess, options)
        for column, guess in zip(seen.columns, guesses, strict=True)
    ]
    findings = tuple(ambiguities(path, seen, types, options))
    raise_any(findings)
    return Opened(
        _parts(path, options, seen, types),
        rows=seen.rows - len(seen.blank_rows),
        findings=findings,
        checked_codes=("misread-table",),
        meant_as_text=options.text,
    )


def _parts(path: Path, options: TextOptions, seen: Spellings, types: list[str]) -> Iterator[Any]:
    kept = [n for n, column in enumerate(seen.columns) if column.name or column.filled]
    keys = [seen.columns[n].name or f"column{n}" for n in kept]
    is_spaced = len(kept) > 1 and all(seen.columns[n].header[:1] == " " for n in kept[1:])
    with _reading(path, options, nullstr=seen.missing, types=types) as typed:
        batches, start = _batches(typed), 0
        for part in arrow_parts(batches, batches.schema):
            is_blank = np.isin(np.arange(start, start + len(part)), seen.blank_rows)
            start += len(part)
            part = (part.filter(~is_blank) if is_blank.any() else part).select(kept)
            columns = [
                pc.utf8_ltrim(cells, " ") if is_spaced and pa.types.is_string(cells.type) else cells
                for cells in part.columns
            ]
            yield pa.table(columns, keys)
    if start != seen.rows:
        problem = f"there were {seen.rows:,} rows at first, and {start:,} when it was read again"
        raise DataError([misread(path, problem, f"wait until it is written, or {_LAYOUT}")])


@contextmanager
def _reading(path: Path, options: TextOptions, **extra: Any) -> Iterator[Any]:
    given = {
        "delim": options.sep,
        "decimal_separator": options.decimal,
        "encoding": options.encoding,
        "timestampformat" if options.has_time else "dateformat": options.date_format or None,
    }
    settings: dict[str, Any] = {
        "header": True,
        "skip": options.skip_rows or 0,
        "null_padding": True,
        "parallel": False,
        "quote": '"',
        "escape": '"',
        "comment": "",
        "hive_partitioning": False,
        "auto_type_candidates": _TYPES,
        "dateformat": "%Y-%m-%d",  # or else 01/02/03 would be guessed at
    }
    settings |= {name: value for name, value in given.items() if value is not None} | extra
    named = ", ".join(f"{name} = getvariable('{name}')" for name in settings)
    settings["path"] = glob.escape(str(path.absolute()))
    try:
        with duckdb.connect(config=_CONFIG) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            # As variables, since a query with parameters would be run whole, and not as a stream.
            for name, value in settings.items():
                connection.execute(f'SET VARIABLE "{name}" = ?', [value])
            yield connection.sql(f"FROM read_csv(getvariable('path'), {named})")
    except (duckdb.Error, pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError([_complaint(path, error)]) from None


def _batches(relation: Any) -> Any:
    return relation.to_arrow_reader(max(_CELLS_A_BATCH // len(relation.columns), 1))


def _complaint(path: Path, error: Exception) -> Finding:
    told = re.split(
        r"Possible [Ff]ix|Possible [Ss]olution|The search space|\n\s*file = ", str(error)
    )[0]
    lines = [
        line for line in told.splitlines() if line.strip() and not line.startswith("Original Line")
    ]
    told = printable(" ".join(lines)[:400])
    if isinstance(error, UnicodeError) or re.search("unicode|encod", told, re.IGNORECASE):
        return misread(
            path,
            f"the text is in another encoding ({told})",
            "pass --encoding, with utf-16 or latin-1; if it is neither, as with Windows-1252, "
            "save it as UTF-8",
        )
    return misread(path, f"the reader stopped: {told}", _LAYOUT)
