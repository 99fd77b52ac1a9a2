"""From a name to its files: a file, a folder, a sharded export or a glob."""

import glob
import os
import re
from collections.abc import Callable
from pathlib import Path

from nbfeed.storage.names import SCHEMA_SUFFIX, is_shard_of
from nbfeed.storage.schema_files import has_schema_file


def expand(name: str, folder: Path, belongs: Callable[[Path], bool]) -> list[Path]:
    """`folder` is where a relative name starts, and `belongs` picks out a folder's files."""
    path = folder / name
    if path.is_file():
        return [path]
    if path.is_dir():
        listed = (entry for entry in path.iterdir() if not entry.name.startswith("."))
        found = [entry for entry in listed if _holds_data(entry) and belongs(entry)]
    else:
        matched = (folder / match for match in glob.iglob(name, root_dir=folder, recursive=True))
        found = shards_of(path) or list(filter(_holds_data, matched))
    return sorted(found, key=natural_order)


def shards_of(export: Path) -> list[Path]:
    if not export.parent.is_dir():
        return []
    listed = sorted(os.listdir(export.parent))
    named = (export.with_name(name) for name in listed if is_shard_of(name, export.name))
    return [path for path in named if path.is_file() and not has_schema_file(path)]


def natural_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def shown_path(path: Path, folder: Path | None) -> Path:
    """The path from `folder` on, if it lies there."""
    return path.relative_to(folder) if folder and path.is_relative_to(folder) else path


def _holds_data(path: Path) -> bool:
    return path.is_file() and not path.name.endswith(SCHEMA_SUFFIX)
