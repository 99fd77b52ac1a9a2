"""Shards as any writer names them. This is for reading: an export removes only its own names."""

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
    """What the names of `a-0001-of-0004.tfr`, or of `a-3.tfr`, have in common with their siblings'.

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
    stem, separator, number, of_count, count, ending = match.groups()
    if count and int(number) > int(count):
        return None
    return ShardSet(
        path.parent,
        stem + ending,
        int(count) if count else None,
        stem + separator,
        of_count + ending,
    )


def sets_named(path: AnyPath) -> dict[ShardSet, list[AnyPath]]:
    return {one: files for one, files in _listed(path.parent).items() if one.name == path.name}


def absent_shards(paths: Iterable[AnyPath]) -> Iterator[tuple[ShardSet, list[str]]]:
    """For each set among the paths that is not whole on disk, the names that it lacks."""
    listed = cache(_listed)
    for one in by_set(paths):
        if one.count is None or not (files := listed(one.folder).get(one)):
            continue
        numbers = [path.name[len(one.before) : -len(one.after)] for path in files]
        there, width = set(map(int, numbers)), min(map(len, numbers))
        first = int(one.count in there and 0 not in there)
        if absent := [n for n in range(first, first + one.count) if n not in there]:
            yield one, [f"{one.before}{n:0{width}d}{one.after}" for n in absent]


def by_set(paths: Iterable[AnyPath]) -> dict[ShardSet, list[AnyPath]]:
    found = defaultdict(list)
    for path in paths:
        if (one := set_of(path)) is not None:
            found[one].append(path)
    return dict(found)


def _listed(folder: AnyPath) -> dict[ShardSet, list[AnyPath]]:
    return by_set(folder / entry.name for entry in entries_of(folder) if entry.is_file())
