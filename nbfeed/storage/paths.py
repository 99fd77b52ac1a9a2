"""From a name to its files: a file, a folder, a sharded export or a glob."""

import glob
import os
import re
from collections.abc import Callable
from pathlib import Path

from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import joined, quote_path
from nbfeed.storage.names import SCHEMA_SUFFIX, ShardName, is_shard_of
from nbfeed.storage.schema_files import has_schema_file
from nbfeed.storage.shard_sets import by_set, set_of, sets_named


def expand(name: str, folder: Path, belongs: Callable[[Path], bool]) -> list[Path]:
    """`folder` is where a relative name starts, and `belongs` picks out a folder's files."""
    path = folder / name
    if path.is_file():
        return [path]
    if path.is_dir():
        listed = (entry for entry in path.iterdir() if not entry.name.startswith("."))
        files = list(filter(_holds_data, listed))
        found = list(filter(belongs, files))
        # A shard whose start is damaged is known by its siblings.
        sets = {one for one in by_set(found) if one.count is not None}
        found = list({*found, *(entry for entry in files if set_of(entry) in sets)})
    else:
        matched = (folder / match for match in glob.iglob(name, root_dir=folder, recursive=True))
        found = (
            _with_last(shards_of(path))
            or list(filter(_holds_data, matched))
            or _other_shards(path, belongs)
        )
    return sorted(found, key=natural_order)


def siblings_of(path: Path) -> list[Path]:
    """The shards of the set that this file belongs to, itself included."""
    if (own := set_of(path)) is None:
        return []
    exported = _with_last(shards_of(path.parent / own.name)) if own.name else []
    return sorted(exported if path in exported else own.files(), key=natural_order)


def shards_of(export: Path) -> list[Path]:
    """Those with the names that an export gives."""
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


def _with_last(shards: list[Path]) -> list[Path]:
    """In a set that counts from 1, all but the last have names that an export could give."""
    names = [name for path in shards if (name := ShardName.parse(path.name))]
    from_zero = {name.count for name in names if name.index == 0}
    last = {name.sibling(name.count) for name in names if name.count not in from_zero}
    return shards + list(filter(Path.is_file, (shards[0].with_name(name) for name in last)))


def _other_shards(path: Path, belongs: Callable[[Path], bool]) -> list[Path]:
    sets = [files for files in sets_named(path).values() if any(map(belongs, files))]
    if len(sets) > 1:
        examples = joined(sorted(quote_path(min(files).name) for files in sets))
        message = f"{quote_path(path)} could mean several sets of shards: those of {examples}"
        raise DataError([finding("mixed-export", message, "pick one with a glob")])
    return sets[0] if sets else []


def _holds_data(path: Path) -> bool:
    return path.is_file() and not path.name.endswith(SCHEMA_SUFFIX)
