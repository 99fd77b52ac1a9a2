"""Expanding a file, a folder, a sharded export or a glob into a list of files.

A `ShardSet` recognises any writer's shard names, for reading. Exports remove only nbfeed's names.
"""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import joined, quote_path
from nbfeed.storage.names import SCHEMA_SUFFIX, ShardName, is_shard_of
from nbfeed.storage.remote.listings import cached_listings
from nbfeed.storage.schema_files import has_schema_file
from nbfeed.storage.store_paths import AnyPath, StorePath, entries_of

_WITH_COUNT = re.compile(r"(.*)([-_])([0-9]{1,6})([-_]of[-_]([0-9]{1,6}))((?:\..*)?)", re.DOTALL)
_NUMBERED = re.compile(r"(.*)([-_])([0-9]{1,6})(())((?:\..*)?)", re.DOTALL)


@cached_listings()
def expand(name: str | AnyPath, folder: Path, belongs: Callable[[AnyPath], bool]) -> list[AnyPath]:
    """The files that `name` means, relative to `folder`. `belongs` filters a folder's files."""
    path = folder / name
    if path.is_file():
        return [path]
    if path.is_dir():
        listed = (entry for entry in path.iterdir() if not entry.name.startswith("."))
        files = list(filter(_holds_data, listed))
        matches = list(filter(belongs, files))
        # A shard whose start is damaged is known by its siblings.
        sets = {shard_set for shard_set in by_set(matches) if shard_set.count is not None}
        matches = list({*matches, *(entry for entry in files if set_of(entry) in sets)})
    else:
        matches = (
            _with_last_shard(shards_of(path))
            or list(filter(_holds_data, _matches(name, folder)))
            or _other_shards(path, belongs)
        )
    return sorted(matches, key=natural_order)


def siblings_of(path: Path) -> list[Path]:
    """The shards of the set that this file belongs to, itself included."""
    if (shard_set := set_of(path)) is None:
        return []
    exported = _with_last_shard(shards_of(path.parent / shard_set.name)) if shard_set.name else []
    shards = exported if path in exported else shard_set.files()
    return sorted((path.with_name(shard.name) for shard in shards), key=natural_order)


def shards_of(export: AnyPath) -> list[AnyPath]:
    """The existing files that are named as nbfeed names the shards of `export`."""
    listed = sorted(entry.name for entry in entries_of(export.parent))
    named = (export.with_name(name) for name in listed if is_shard_of(name, export.name))
    return [path for path in named if path.is_file() and not has_schema_file(path)]


def natural_order(path: AnyPath | str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def shown_path(path: AnyPath, folder: Path | None) -> AnyPath:
    """`path` relative to `folder` if it is inside, and otherwise unchanged."""
    if isinstance(path, Path) and folder and path.is_relative_to(folder):
        return path.relative_to(folder)
    return path


def _matches(pattern: str | AnyPath, folder: Path) -> Iterable[AnyPath]:
    if isinstance(pattern, StorePath):
        return pattern.matches()
    return (folder / match for match in glob.iglob(str(pattern), root_dir=folder, recursive=True))


def _with_last_shard(shards: list[AnyPath]) -> list[AnyPath]:
    """Add the last shard of a set that counts from 1, which `shards_of` does not recognise."""
    names = [name for path in shards if (name := ShardName.parse(path.name))]
    from_zero = {name.count for name in names if name.index == 0}
    last = {name.sibling(name.count) for name in names if name.count not in from_zero}
    return shards + [path for name in last if (path := shards[0].with_name(name)).is_file()]


def _other_shards(path: AnyPath, belongs: Callable[[AnyPath], bool]) -> list[AnyPath]:
    sets = [files for files in sets_named(path).values() if any(map(belongs, files))]
    if len(sets) > 1:
        examples = joined(sorted(quote_path(min(file.name for file in files)) for files in sets))
        message = f"{quote_path(path)} could mean several sets of shards: those of {examples}"
        raise DataError([finding("mixed-export", message, "pick one with a glob")])
    return sets[0] if sets else []


def _holds_data(path: AnyPath) -> bool:
    return path.is_file() and not path.name.endswith(SCHEMA_SUFFIX)


@dataclass(frozen=True)
class ShardSet:
    """The parts that a set of names such as `a-0001-of-0004.tfr` or `a-3.tfr` have in common.

    `name` is `a.tfr` for both. `count` is None where the names do not give it.
    """

    folder: AnyPath
    name: str
    count: int | None
    before: str
    after: str

    def files(self) -> list[AnyPath]:
        return _listed(self.folder).get(self, [])


def set_of(path: AnyPath) -> ShardSet | None:
    if (match := _WITH_COUNT.fullmatch(path.name) or _NUMBERED.fullmatch(path.name)) is None:
        return None
    stem, separator, number, of_count, count, suffix = match.groups()
    if count and int(number) > int(count):
        return None
    return ShardSet(
        path.parent,
        stem + suffix,
        int(count) if count else None,
        stem + separator,
        of_count + suffix,
    )


def sets_named(path: AnyPath) -> dict[ShardSet, list[AnyPath]]:
    return {
        shard_set: files
        for shard_set, files in _listed(path.parent).items()
        if shard_set.name == path.name
    }


def absent_shards(paths: Iterable[AnyPath]) -> Iterator[tuple[ShardSet, list[str]]]:
    """Each incomplete shard set among `paths`, with the names of its missing files."""
    listed = cache(_listed)
    for shard_set in by_set(paths):
        if shard_set.count is None or not (files := listed(shard_set.folder).get(shard_set)):
            continue
        numbers = [path.name[len(shard_set.before) : -len(shard_set.after)] for path in files]
        present, width = set(map(int, numbers)), min(map(len, numbers))
        first = int(shard_set.count in present and 0 not in present)
        if absent := [n for n in range(first, first + shard_set.count) if n not in present]:
            yield shard_set, [f"{shard_set.before}{n:0{width}d}{shard_set.after}" for n in absent]


def by_set(paths: Iterable[AnyPath]) -> dict[ShardSet, list[AnyPath]]:
    sets = defaultdict(list)
    for path in paths:
        if (shard_set := set_of(path)) is not None:
            sets[shard_set].append(path)
    return dict(sets)


def _listed(folder: AnyPath) -> dict[ShardSet, list[AnyPath]]:
    return by_set(folder / entry.name for entry in entries_of(folder) if entry.is_file())
