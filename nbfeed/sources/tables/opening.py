"""From a path to the reader for its kind of table."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from nbfeed.findings.wording import quote_path
from nbfeed.records.reading.detect import is_record_file
from nbfeed.records.reading.location import record_files
from nbfeed.sources.tables.binary import open_arrow, open_npz, open_parquet
from nbfeed.sources.tables.delimited import open_delimited
from nbfeed.sources.tables.json_lines import open_json_lines
from nbfeed.sources.tables.opened import Opened, TableFile
from nbfeed.sources.tables.text_options import TextOptions
from nbfeed.storage.names import ShardName
from nbfeed.storage.remote.listings import cached_listings
from nbfeed.storage.schema_files import has_schema_file
from nbfeed.storage.store_paths import AnyPath

_BINARY = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), open_parquet),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), open_arrow),
    ".npz": open_npz,
}
_DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_JSON_LINES = (".jsonl", ".ndjson")


def refuse_table_name(out: AnyPath, written: str) -> None:
    """An output's ending must not promise another format than the one that is `written`."""
    ending = Path(out.name.lower().removesuffix(".gz")).suffix
    is_right = written == "Parquet" and _BINARY.get(ending) is open_parquet
    if ending in (*_BINARY, *_DELIMITED, *_JSON_LINES, ".json", ".xlsx") and not is_right:
        raise ValueError(
            f"This command writes {written}, but the output is named {quote_path(out)}. Give it "
            "another ending."
        )


@cached_listings()
def is_table_file(path: AnyPath) -> bool:
    """By its name, unless it holds records all the same."""
    name = path.name.lower()
    is_text = name.removesuffix(".gz").endswith(_DELIMITED)
    is_named = is_text or name.endswith((*_BINARY, *_JSON_LINES))
    if is_named and not path.exists() and not record_files(path, Path.cwd()):
        raise FileNotFoundError(f"{quote_path(path)} does not exist. Check the path.")
    return is_named and path.is_file() and not is_record_file(path)


@cached_listings()
def is_text_table(path: AnyPath) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((*_DELIMITED, *_JSON_LINES))


def holds_a_table(path: AnyPath) -> bool:
    """As the command line sees it: a folder with any Parquet in it, or any file but records."""
    if path.is_dir():
        has_parquet = any(_BINARY.get(one.suffix.lower()) is open_parquet for one in path.iterdir())
        return has_parquet or not record_files(path, Path.cwd())
    is_unknown = path.is_file() and not (is_record_file(path) or has_schema_file(path))
    return is_table_file(path) or (is_unknown and not ShardName.parse(path.name))


def open_table(path: AnyPath, y: Any, options: TextOptions | None = None) -> TableFile:
    """A table file, or a folder of Parquet."""
    return TableFile(_opened(path, options or TextOptions(is_python=True)), y)


def _opened(path: AnyPath, options: TextOptions) -> Opened:
    name = path.name.lower()
    if name.removesuffix(".gz").endswith(_DELIMITED) and path.is_file():
        return open_delimited(path, options)
    if name.endswith(_JSON_LINES) and replace(options, encoding=None) == TextOptions():
        return open_json_lines(path, options)
    if options != TextOptions():
        raise ValueError(
            f"The flags for CSV and TSV do not apply to {quote_path(path)}. Leave them out."
        )
    if (opener := open_parquet if path.is_dir() else _BINARY.get(path.suffix.lower())) is None:
        raise ValueError(
            f"{quote_path(path)} is not named as a table: .csv, .tsv, .parquet, .arrow, .jsonl or "
            ".npz. Rename it, or save it as one of those."
        )
    return opener(path)
