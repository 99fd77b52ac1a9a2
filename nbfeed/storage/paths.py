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
from typing import TypeVar

from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import joined, quote_path
from nbfeed.storage.names import SCHEMA_SUFFIX, ShardName, export_name, is_shard_of
from nbfeed.storage.remote.listings import cached_listings
from nbfeed.storage.schema_files import schema_file_test
from nbfeed.storage.store_paths import AnyPath, StorePath, entries_of

Key = TypeVar("Key")

_DIGITS = re.compile(r"(\d+)")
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
    elif shards := shards_of(path):
        return sorted(_with_last_shard(shards), key=lambda shard: shard.name)
    else:
        matches = list(filter(_holds_data, _matches(name, folder))) or _other_shards(path, belongs)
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
    stem = export.name.partition(".")[0]
    entries = (entry for entry in entries_of(export.parent) if entry.name.startswith(stem))
    names = [e.name for e in entries if is_shard_of(e.name, export.name) and e.is_file()]
    has_schema_file = schema_file_test(export.parent, len(names))
    return [path for name in sorted(names) if not has_schema_file(path := export.with_name(name))]


def by_export(paths: Iterable[AnyPath]) -> dict[AnyPath, list[AnyPath]]:
    """The data files of each export, by its path. A shard with a schema file is an export."""
    exports: dict[AnyPath, list[AnyPath]] = defaultdict(list)
    for name, files in _grouped(paths, export_name):
        has_schema_file, shared = schema_file_test(files[0].parent, len(files)), list[AnyPath]()
        for path in files:
            is_own_export = path.name != name and has_schema_file(path)
            (exports[path] if is_own_export else shared).append(path)
        if shared:
            exports[files[0].with_name(name)] += shared
    return dict(exports)


def natural_order(path: AnyPath | str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in _DIGITS.split(str(path))]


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

    def absent(self, names: list[str]) -> list[str]:
        """The names of the set that are not among `names`. With no count, none are known."""
        if self.count is None:
            return []
        numbers = [name[len(self.before) : -len(self.after)] for name in names]
        present, width = set(map(int, numbers)), min(map(len, numbers))
        first = int(self.count in present and 0 not in present)
        absent = (n for n in range(first, first + self.count) if n not in present)
        return [f"{self.before}{n:0{width}d}{self.after}" for n in absent]


def set_of(path: AnyPath) -> ShardSet | None:
    parts = _parts_of(path.name)
    return None if parts is None else ShardSet(path.parent, *parts)


def _parts_of(name: str) -> tuple[str, int | None, str, str] | None:
    """The fields of the name's `ShardSet`, but for the folder."""
    if (match := _WITH_COUNT.fullmatch(name) or _NUMBERED.fullmatch(name)) is None:
        return None
    stem, separator, number, of_count, count, suffix = match.groups()
    if count and int(number) > int(count):
        return None
    return stem + suffix, int(count) if count else None, stem + separator, of_count + suffix


def sets_named(path: AnyPath) -> dict[ShardSet, list[AnyPath]]:
    return {
        shard_set: files
        for shard_set, files in _listed(path.parent).items()
        if shard_set.name == path.name
    }


def absent_shards(paths: Iterable[AnyPath]) -> Iterator[tuple[ShardSet, list[str]]]:
    """Each incomplete shard set among `paths`, with the names of its missing files."""
    listed = cache(_listed)
    for shard_set, named in by_set(paths).items():
        if shard_set.absent([path.name for path in named]):
            files = listed(shard_set.folder).get(shard_set)
            if files and (absent := shard_set.absent([path.name for path in files])):
                yield shard_set, absent


def has_incomplete_set(folder: AnyPath) -> bool:
    """Whether any set of shards in the folder lacks a file, going by the names alone."""
    sets = defaultdict(list)
    for entry in entries_of(folder):
        if (parts := _parts_of(entry.name)) is not None and entry.is_file():
            sets[parts].append(entry.name)
    return any(ShardSet(folder, *parts).absent(names) for parts, names in sets.items())


def by_set(paths: Iterable[AnyPath]) -> dict[ShardSet, list[AnyPath]]:
    sets: dict[ShardSet, list[AnyPath]] = defaultdict(list)
    for parts, files in _grouped(paths, _parts_of):
        if parts is not None:
            sets[ShardSet(files[0].parent, *parts)] += files
    return dict(sets)


def _grouped(
    paths: Iterable[AnyPath], key_of: Callable[[str], Key]
) -> Iterator[tuple[Key, list[AnyPath]]]:
    """The paths of each folder, grouped by a key of their names."""
    groups = defaultdict(list)
    for path in paths:
        # Making and hashing each path's parent would take most of the time.
        groups[str(path).removesuffix(name := path.name), key_of(name)].append(path)
    return ((key, files) for (_, key), files in groups.items())


def _listed(folder: AnyPath) -> dict[ShardSet, list[AnyPath]]:
    return by_set(folder / entry.name for entry in entries_of(folder) if entry.is_file())
