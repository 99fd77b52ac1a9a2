"""The registry of file formats for tables, and the choice of one by a path's name."""

from pathlib import Path
from typing import Any

from nbfeed.findings.wording import quote_path
from nbfeed.records.reading.detect import is_record_file
from nbfeed.records.reading.location import record_files
from nbfeed.sources.folders.listing import refuse_recordings
from nbfeed.sources.tables.binary import ARROW, NPY, NPZ, PARQUET
from nbfeed.sources.tables.delimited import CSV, TSV
from nbfeed.sources.tables.excel import EXCEL
from nbfeed.sources.tables.json_files import JSON, JSON_LINES
from nbfeed.sources.tables.table_file import FileFormat, TableFile
from nbfeed.sources.tables.text_options import TextOptions, unfit_flags
from nbfeed.storage.names import ShardName
from nbfeed.storage.remote.listings import cached_listings
from nbfeed.storage.schema_files import has_schema_file
from nbfeed.storage.store_paths import AnyPath

FORMATS: list[FileFormat] = [CSV, TSV, PARQUET, ARROW, JSON, JSON_LINES, EXCEL, NPY, NPZ]


def format_named(name: str) -> FileFormat | None:
    """The format that a file name's suffix stands for, if any."""
    return next((entry for entry in FORMATS if name.lower().endswith(entry.suffixes)), None)


@cached_listings()
def is_table_file(path: AnyPath) -> bool:
    """Whether the path is named as a table, and is not a TFRecord file all the same."""
    if format_named(path.name) is None:
        return False
    if not path.exists() and not record_files(path, Path.cwd()):
        raise FileNotFoundError(f"{quote_path(path)} does not exist. Check the path.")
    return path.is_file() and not is_record_file(path)


def is_table_argument(path: AnyPath) -> bool:
    """Whether the command line opens the path as a table: any Parquet, or anything but records."""
    if path.is_dir():
        has_parquet = any(format_named(entry.name) is PARQUET for entry in path.iterdir())
        return has_parquet or not record_files(path, Path.cwd())
    is_unknown = path.is_file() and not (is_record_file(path) or has_schema_file(path))
    return is_table_file(path) or (is_unknown and not ShardName.parse(path.name))


def open_table(path: AnyPath, y: Any, options: TextOptions | None = None) -> TableFile:
    """Open a table file, or a folder of Parquet files. `options` are the command line's."""
    options = options or TextOptions(is_python=True)
    if path.is_dir():
        refuse_recordings(path)
    file_format = PARQUET if path.is_dir() else format_named(path.name)
    if unfit := options.names_set() - set(file_format.options if file_format else ()):
        raise unfit_flags(unfit, quote_path(path))
    if file_format is None:
        *others, last = (entry.suffixes[0] for entry in FORMATS)
        raise ValueError(
            f"{quote_path(path)} is not named as a table: {', '.join(others)} or {last}. "
            "Rename it, or save it as one of those."
        )
    flags = None if options.is_python else file_format.options
    return TableFile(path, file_format.open(path, options), y, flags)


def refuse_table_name(out: AnyPath, written_format: str) -> None:
    """Raise if the output's suffix promises a table in another format than the one written."""
    name = out.name.lower().removesuffix(".gz")
    promised = format_named(name)
    if promised and promised.name != written_format:
        raise ValueError(
            f"This command writes {written_format}, but the output is named {quote_path(out)}. "
            "Give it another suffix."
        )
