"""JSON Lines, through Python's own parser, which keeps integers exact and text as text."""

import io
import json
from typing import Any

from nbfeed.findings import DataError
from nbfeed.sources.tables.table_file import FileFormat, TableContents, misread
from nbfeed.sources.tables.text_options import TextOptions, unknown_encoding
from nbfeed.storage.files import File
from nbfeed.storage.store_paths import AnyPath

_ADVICE = "write one JSON object on each line, as to_json(orient='records', lines=True) does"


def open_json_lines(path: AnyPath, options: TextOptions) -> TableContents:
    encoding = options.encoding
    try:
        with (
            File.at(path).open(then=()) as data,
            io.TextIOWrapper(data, encoding or "utf-8-sig") as file,
        ):
            rows = [_row(path, number, line) for number, line in enumerate(file, 1) if line.strip()]
    except UnicodeError as error:
        problem = f"the text is not {encoding or 'UTF-8'} ({error})"
        flags = "name its encoding with --encoding"
        advice = options.advice(path, flags, "read_json", lines=True, encoding="cp1252")
        raise DataError([misread(path, problem, advice)]) from None
    except LookupError:
        raise unknown_encoding(encoding) from None
    keys = dict.fromkeys(key for row in rows for key in row)
    return TableContents(columns={key: [row.get(key) for row in rows] for key in keys})


def _row(path: AnyPath, number: int, line: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        problem = f"line {number} is not JSON ({getattr(error, 'msg', error)})"
        raise DataError([misread(path, problem, _ADVICE)]) from None
    if not isinstance(row, dict):
        raise DataError([misread(path, f"line {number} is not an object", _ADVICE)])
    return row


JSON_LINES = FileFormat("JSON Lines", (".jsonl", ".ndjson"), open_json_lines, ("encoding",))
