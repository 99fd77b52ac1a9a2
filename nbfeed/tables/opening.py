"""From a path to the reader for its kind of table."""

from dataclasses import replace
from pathlib import Path

from nbfeed.findings.wording import quote_path
from nbfeed.records.locate import is_record_file
from nbfeed.tables.binary import open_arrow, open_npz, open_parquet
from nbfeed.tables.json_lines import open_json_lines
from nbfeed.tables.opened import Opened
from nbfeed.tables.text_options import TextOptions

_BINARY = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), open_parquet),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), open_arrow),
    ".npz": open_npz,
}
_DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_JSON_LINES = (".jsonl", ".ndjson")


def refuse_table_name(out: Path, written: str) -> None:
    """An output's ending must not promise another format than the one that is `written`."""
    ending = Path(out.name.lower().removesuffix(".gz")).suffix
    is_right = written == "Parquet" and _BINARY.get(ending) is open_parquet
    if ending in (*_BINARY, *_DELIMITED, *_JSON_LINES, ".json", ".xlsx") and not is_right:
        raise ValueError(
            f"This command writes {written}, but the output is named {quote_path(out)}. Give it "
            "another ending."
        )


def open_table(path: Path, options: TextOptions) -> Opened:
    if not path.exists():
        raise FileNotFoundError(f"{quote_path(path)} does not exist. Check the path.")
    if _holds_records(path):
        raise ValueError(
            f"{quote_path(path)} holds TFRecords, and this command takes a table. "
            "Use `nbfeed verify`, `nbfeed head` or `nbfeed convert`."
        )
    name = path.name.lower()
    if name.removesuffix(".gz").endswith(_DELIMITED) and path.is_file():
        from nbfeed.tables.delimited import open_delimited

        return open_delimited(path, options)
    if name.endswith(_JSON_LINES) and replace(options, encoding=None) == TextOptions():
        return open_json_lines(path, options.encoding)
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


def _holds_records(path: Path) -> bool:
    """A folder counts if no file in it is anything else, such as Parquet beside its export."""
    listed = path.iterdir() if path.is_dir() else [path]
    entries = [entry for entry in listed if entry == path or not entry.name.startswith((".", "_"))]
    return bool(entries) and all(entry.is_file() and is_record_file(entry) for entry in entries)
