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

from nbfeed.columns.streams import arrow_parts
from nbfeed.findings import DataError, Finding, raise_any
from nbfeed.findings.wording import printable
from nbfeed.tables.doubts import doubts_about, faithful_type
from nbfeed.tables.opened import Opened, misread
from nbfeed.tables.spellings import Spellings, survey_text
from nbfeed.tables.text_options import TextOptions

_TYPES = ["BOOLEAN", "BIGINT", "DOUBLE", "DATE", "TIMESTAMP", "TIMESTAMPTZ", "VARCHAR"]
_CELLS_A_BATCH = 1 << 19
_LAYOUT = (
    "check its quotes, and pass --sep, --skip-rows or --encoding if they differ from the usual"
)


def open_delimited(path: Path, options: TextOptions) -> Opened:
    with _reading(path, options, header=False, all_varchar=True) as text:
        seen = survey_text(_batches(text), len(text.columns), options.missing)
    with _reading(path, options, na_values=seen.missing, sample_size=-1) as typed:
        guesses = list(map(str, typed.types))
    if len(guesses) != len(seen.columns):
        raise DataError([misread(path, "the lines have different numbers of cells", _LAYOUT)])
    types = [
        faithful_type(column, guess) for column, guess in zip(seen.columns, guesses, strict=True)
    ]
    raise_any(doubts_about(path, seen, types, options))
    return Opened(
        _parts(path, options, seen, types), rows=seen.rows - len(seen.blank_rows), is_text=True
    )


def _parts(path: Path, options: TextOptions, seen: Spellings, types: list[str]) -> Iterator[Any]:
    kept = [n for n, column in enumerate(seen.columns) if column.name or column.filled]
    names = [seen.columns[n].name or f"column{n}" for n in kept]
    with _reading(path, options, na_values=seen.missing, dtype=types) as typed:
        batches, start = _batches(typed), 0
        for part in arrow_parts(batches, batches.schema):
            is_blank = np.isin(np.arange(start, start + len(part)), seen.blank_rows)
            start += len(part)
            yield (
                (part.filter(~is_blank) if is_blank.any() else part)
                .select(kept)
                .rename_columns(names)
            )
    if start != seen.rows:
        problem = f"there were {seen.rows:,} rows at first, and {start:,} when it was read again"
        raise DataError([misread(path, problem, f"wait until it is written, or {_LAYOUT}")])


@contextmanager
def _reading(path: Path, options: TextOptions, **extra: Any) -> Iterator[Any]:
    given = {"sep": options.sep, "decimal": options.decimal, "encoding": options.encoding}
    dates = options.date_format or "%Y-%m-%d"  # or else 01/02/03 would be guessed at
    settings: dict[str, Any] = {
        "header": True,
        "skiprows": options.skip_rows or 0,
        "null_padding": True,
        "parallel": False,
        "quotechar": '"',
        "escapechar": '"',
        "comment": "",
        "hive_partitioning": False,
        "auto_type_candidates": _TYPES,
        "timestamp_format" if re.search("%-?[HI]", dates) else "date_format": dates,
    }
    settings |= {name: value for name, value in given.items() if value is not None} | extra
    config: Any = {"autoinstall_known_extensions": False, "threads": 1}
    try:
        with duckdb.connect(config=config) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield connection.read_csv(glob.escape(str(path.absolute())), **settings)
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
            "pass --encoding, with utf-16 or latin-1",
        )
    return misread(path, f"the reader stopped: {told}", _LAYOUT)
