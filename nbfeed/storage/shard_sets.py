"""Recognising any writer's shard names, for reading. Exports remove only nbfeed's names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from nbfeed.storage.store_paths import AnyPath, entries_of

_OF_A_COUNT = re.compile(r"(.*)([-_])([0-9]{1,6})([-_]of[-_]([0-9]{1,6}))((?:\..*)?)", re.DOTALL)
_NUMBERED = re.compile(r"(.*)([-_])([0-9]{1,6})(())((?:\..*)?)", re.DOTALL)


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
    if (match := _OF_A_COUNT.fullmatch(path.name) or _NUMBERED.fullmatch(path.name)) is None:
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
