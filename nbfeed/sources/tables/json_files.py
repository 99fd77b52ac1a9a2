"""JSON and JSON Lines, through Python's own parser, which keeps integers exact and text as text."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from isal import igzip

from nbfeed.findings import DataError
from nbfeed.findings.wording import names, quote, quote_path
from nbfeed.schema.file import PROFILE_FORMAT
from nbfeed.sources.memory import columns_of
from nbfeed.sources.tables.delimited import GZIP_DAMAGE
from nbfeed.sources.tables.pandas_advice import LOAD_IT, call_of, suggested_encoding
from nbfeed.sources.tables.table_file import FileFormat, TableContents, explained, misread
from nbfeed.sources.tables.text_options import TextOptions, unknown_encoding
from nbfeed.storage.files import File
from nbfeed.storage.store_paths import AnyPath

_LINES_ADVICE = "write one JSON object on each line, as to_json(orient='records', lines=True) does"
_ARRAY_ADVICE = "write an array with an object for each row, as to_json(orient='records') does"


def open_json_lines(path: AnyPath, options: TextOptions) -> TableContents:
    with _text(path, options, lines=True) as file:
        return _from_lines(path, file)


def open_json(path: AnyPath, options: TextOptions) -> TableContents:
    with _text(path, options) as file:
        text = file.read()
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") == "Extra data" and text.lstrip().startswith("{"):
            return _from_lines(path, io.StringIO(text))  # as Hugging Face and Spark write .json
        raise DataError([misread(path, f"the text is not JSON ({error})", _ARRAY_ADVICE)]) from None
    if isinstance(value, dict):
        return _from_object(path, value)
    if not isinstance(value, list):
        raise DataError([misread(path, f"there is only the value {quote(value)}", _ARRAY_ADVICE)])
    for number, row in enumerate(value):
        if not isinstance(row, dict):
            problem = f"item {number} of the array is {quote(row)}, and not an object"
            raise DataError([misread(path, problem, _ARRAY_ADVICE)])
    return _from_rows(value)


@contextmanager
def _text(path: AnyPath, options: TextOptions, **pandas: Any) -> Iterator[TextIO]:
    encoding = options.encoding
    try:
        with explained(path, "gzip", *GZIP_DAMAGE), File.at(path).open(then=()) as stored:
            data: Any = igzip.IGzipFile(fileobj=stored) if path.suffix.lower() == ".gz" else stored
            with io.TextIOWrapper(data, encoding or "utf-8-sig") as file:
                yield file
    except UnicodeError as error:
        problem = f"the text is not {encoding or 'UTF-8'} ({error})"
        advice = "name its encoding with --encoding"
        if options.is_python:
            encoding, caveat = suggested_encoding(File.at(path))
            # By default pandas makes numbers of codes.
            pandas |= {"dtype": False, "precise_float": True}
            call = call_of("read_json", path, **pandas, encoding=encoding)
            advice = "; ".join(filter(None, [f"{LOAD_IT}, as in {call}", caveat]))
        raise DataError([misread(path, problem, advice)]) from None
    except LookupError:
        raise unknown_encoding(encoding) from None


def _from_rows(rows: list[dict[str, Any]]) -> TableContents:
    return TableContents(columns=columns_of(rows))


def _from_lines(path: AnyPath, lines: Iterable[str]) -> TableContents:
    return _from_rows([_row(path, n, line) for n, line in enumerate(lines, 1) if line.strip()])


def _row(path: AnyPath, number: int, line: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        problem = f"line {number} is not JSON ({getattr(error, 'msg', error)})"
        raise DataError([misread(path, problem, _LINES_ADVICE)]) from None
    if not isinstance(row, dict):
        raise DataError([misread(path, f"line {number} is not an object", _LINES_ADVICE)])
    return row


def _from_object(path: AnyPath, value: dict[str, Any]) -> TableContents:
    """An object whose only key holds the rows, or whose keys are columns of one length."""
    if value.get("format") == PROFILE_FORMAT:
        raise ValueError(
            f"{quote_path(path)} is a profile, which only compare takes. Pass the data itself."
        )
    with_rows = [key for key, cells in value.items() if _are_objects(cells)]
    if len(value) == 1 and with_rows:
        return _from_rows(value[with_rows[0]])
    is_pandas_split = {"columns", "data"} <= set(value)
    are_lists = all(isinstance(cells, list) for cells in value.values())
    if are_lists and not (with_rows or is_pandas_split) and len(set(map(len, value.values()))) == 1:
        return TableContents(columns=value)
    if {"images", "annotations"} <= set(with_rows):
        advice = "these are COCO annotations, so pass the file beside its folder of images"
    elif with_rows:
        advice = f"load it with json.load, and pass or save the rows under {names(with_rows, 3)}"
    elif is_pandas_split or all(isinstance(cells, dict) for cells in value.values()):
        orient = "'split'" if is_pandas_split else "'columns' or 'index'"
        advice = f"load it with pd.read_json and orient={orient}; or {_ARRAY_ADVICE}"
    else:
        advice = _ARRAY_ADVICE
    problem = (
        f"there is one object, with the keys {names(value, 5) or 'none'}, and no array of rows"
    )
    raise DataError([misread(path, problem, advice)])


def _are_objects(cells: Any) -> bool:
    return isinstance(cells, list) and bool(cells) and all(isinstance(c, dict) for c in cells)


JSON = FileFormat("JSON", (".json", ".json.gz"), open_json, ("encoding",))
JSON_LINES = FileFormat(
    "JSON Lines", (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz"), open_json_lines, ("encoding",)
)
