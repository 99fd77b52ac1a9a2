"""From a name to its files: a file, a folder, a sharded export or a glob."""

import glob
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import joined, quote_path
from nbfeed.storage.names import SCHEMA_SUFFIX, ShardName, is_shard_of
from nbfeed.storage.remote.listings import remembering
from nbfeed.storage.schema_files import has_schema_file
from nbfeed.storage.shard_sets import by_set, set_of, sets_named
from nbfeed.storage.store_paths import AnyPath, StorePath, entries_of


@remembering()
def expand(name: str | AnyPath, folder: Path, belongs: Callable[[AnyPath], bool]) -> list[AnyPath]:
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
        found = (
            _with_last(shards_of(path))
            or list(filter(_holds_data, _matches(name, folder)))
            or _other_shards(path, belongs)
        )
    return sorted(found, key=natural_order)


def siblings_of(path: Path) -> list[Path]:
    """The shards of the set that this file belongs to, itself included."""
    if (own := set_of(path)) is None:
        return []
    exported = _with_last(shards_of(path.parent / own.name)) if own.name else []
    found = exported if path in exported else own.files()
    return sorted((path.with_name(one.name) for one in found), key=natural_order)


def shards_of(export: AnyPath) -> list[AnyPath]:
    """Those with the names that an export gives."""
    listed = sorted(entry.name for entry in entries_of(export.parent))
    named = (export.with_name(name) for name in listed if is_shard_of(name, export.name))
    return [path for path in named if path.is_file() and not has_schema_file(path)]


def natural_order(path: AnyPath | str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def shown_path(path: AnyPath, folder: Path | None) -> AnyPath:
    """The path from `folder` on, if it lies there."""
    if isinstance(path, Path) and folder and path.is_relative_to(folder):
        return path.relative_to(folder)
    return path


def _matches(pattern: str | AnyPath, folder: Path) -> Iterable[AnyPath]:
    if isinstance(pattern, StorePath):
        return pattern.matches()
    return (folder / match for match in glob.iglob(str(pattern), root_dir=folder, recursive=True))


def _with_last(shards: list[AnyPath]) -> list[AnyPath]:
    """In a set that counts from 1, all but the last have names that an export could give."""
    names = [name for path in shards if (name := ShardName.parse(path.name))]
    from_zero = {name.count for name in names if name.index == 0}
    last = {name.sibling(name.count) for name in names if name.count not in from_zero}
    return shards + [path for name in last if (path := shards[0].with_name(name)).is_file()]


def _other_shards(path: AnyPath, belongs: Callable[[AnyPath], bool]) -> list[AnyPath]:
    sets = [files for files in sets_named(path).values() if any(map(belongs, files))]
    if len(sets) > 1:
        examples = joined(sorted(quote_path(min(one.name for one in files)) for files in sets))
        message = f"{quote_path(path)} could mean several sets of shards: those of {examples}"
        raise DataError([finding("mixed-export", message, "pick one with a glob")])
    return sets[0] if sets else []


def _holds_data(path: AnyPath) -> bool:
    return path.is_file() and not path.name.endswith(SCHEMA_SUFFIX)
