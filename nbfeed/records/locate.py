"""From what the user calls a data set to its files."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nbfeed.findings.wording import quote, quote_path
from nbfeed.records.framing import HEADER, stated_length
from nbfeed.records.location import Location, has_schema_file
from nbfeed.records.naming import SCHEMA_SUFFIX, ShardName, is_shard_of
from nbfeed.records.streams import Stream

_RECORD_NAME = re.compile(r"\.(tfrec(ords?)?|tfr|recordio)(\.gz|\.zlib|\.z)?$", re.IGNORECASE)


def locate(given: Any, folder: Path) -> Location:
    """`folder` is where relative paths start."""
    is_single = isinstance(given, str | bytes | os.PathLike)
    if not is_single and not isinstance(given, Iterable):
        raise TypeError(f"path must be a file, a folder, a glob or a list, but got {quote(given)}.")
    listed = [given] if is_single else list(given)
    if not listed:
        raise FileNotFoundError("The list of paths is empty. Check the pattern that made it.")
    for one in listed:
        if not isinstance(one, str | bytes | os.PathLike):
            raise TypeError(
                f"path holds {quote(one)}, which is no path. Pass text or Path objects."
            )
    named = [os.path.expanduser(os.fsdecode(one)) for one in listed]
    paths = [path for one in named for path in _expand(one, folder)]
    return Location(paths, paths == [folder / named[0]])


def shards_of(export: Path) -> list[Path]:
    if not export.parent.is_dir():
        return []
    named = (
        export.with_name(n)
        for n in sorted(os.listdir(export.parent))
        if is_shard_of(n, export.name)
    )
    return [path for path in named if path.is_file() and not has_schema_file(path)]


def _expand(name: str, folder: Path) -> list[Path]:
    path = folder / name
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [entry for entry in path.iterdir() if _belongs_to_folder(entry)]
        problem = f"The folder {quote_path(name)} holds no TFRecord files. Name one, or use a glob."
    else:
        matched = (folder / match for match in glob.glob(name, root_dir=folder, recursive=True))
        found = shards_of(path) or [
            match for match in matched if match.is_file() and not match.name.endswith(SCHEMA_SUFFIX)
        ]
        problem = f"No file, folder or sharded export matches {quote_path(name)}. Check the path."
    if not found:
        raise FileNotFoundError(problem)
    return sorted(found, key=natural_order)


def natural_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def _belongs_to_folder(path: Path) -> bool:
    if path.name.startswith(".") or path.name.endswith(SCHEMA_SUFFIX) or not path.is_file():
        return False
    return ShardName.parse(path.name) is not None or is_record_file(path)


def is_record_file(path: Path) -> bool:
    """By name, so that a damaged file is not passed over, or else by content."""
    if _RECORD_NAME.search(path.name):
        return True
    with path.open("rb") as file:
        return stated_length(Stream(file).window(0, HEADER.size)) is not None


def names_files(given: Any) -> bool:
    """Whether this is a path or a list of paths. A list of other text is data."""
    if isinstance(given, list) and given:
        return all(
            isinstance(one, os.PathLike) or (isinstance(one, str) and os.path.isfile(one))
            for one in given
        )
    return isinstance(given, str | os.PathLike)
