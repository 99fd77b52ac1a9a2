"""The files that an export would replace."""

import unicodedata
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from nbfeed.schema.file import SchemaFile
from nbfeed.storage.files import files_at, of_each
from nbfeed.storage.names import ShardName, data_names
from nbfeed.storage.paths import shards_of
from nbfeed.storage.remote.stores import StoreError
from nbfeed.storage.schema_files import UnreadableSchemaError, find_schema_file, has_schema_file
from nbfeed.storage.shards import resembles
from nbfeed.storage.store_paths import AnyPath, entries_of, is_taken

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


@dataclass(frozen=True)
class Occupants:
    """`own` are the data files of an earlier export of this very name.

    `others` were exported under another name, which is a shard's or differs only in spelling.
    """

    export: AnyPath
    own: list[AnyPath]
    others: list[AnyPath]

    @classmethod
    def of(cls, export: AnyPath, names: Sequence[str]) -> "Occupants":
        """`names` are those of the new data files."""
        listed = {entry.name for entry in entries_of(export.parent)}
        wanted = {_folded(name): name for name in (export.name, *names)}
        others = []
        for name in listed:
            ours = wanted.get(_folded(name)) or _respelt_shard(name, export)
            # A name that is not listed, and yet exists, is one that the disk takes for another.
            if ours and ours not in listed and is_taken(export.with_name(ours)):
                others.append(export.with_name(name))
        is_there = is_taken(export) and (export.name in listed or not others)
        own: list[AnyPath] = [export] * is_there + shards_of(export)
        known = {_folded(path.name) for path in (*own, *others)}
        taken = (export.with_name(name) for name in names if _folded(name) not in known)
        others += filter(is_taken, taken)
        return cls(export, own, sorted((path for path in others if not path.is_dir()), key=str))

    @property
    def files(self) -> list[AnyPath]:
        return self.own + self.others

    def other_schema_files(self) -> list[AnyPath]:
        found = []
        for path in self.others:
            shard = ShardName.parse(path.name)
            is_shard = shard is not None and shard.export and not has_schema_file(path)
            with suppress(UnreadableSchemaError):
                export = path.with_name(shard.export) if shard and is_shard else path
                place, described = find_schema_file(export)
                found += [place] * (described is not None)
        return list(dict.fromkeys(found))

    def hold_records(self) -> bool:
        return any(map(_holds_records, self.files))


def schema_place(export: AnyPath) -> tuple[AnyPath, SchemaFile | None]:
    """Where the export's schema file is or belongs, and its contents if it can be read."""
    try:
        return find_schema_file(export)
    except UnreadableSchemaError as error:
        return error.path, None


def vouches(described: SchemaFile | None, files: Sequence[AnyPath]) -> bool:
    """Whether the schema file lists all these files as they are now."""
    entries = {entry.name: entry for entry in described.shards} if described else {}
    if not all(path.name in entries and path.exists() for path in files):
        return False
    return all(of_each(lambda file: resembles(entries[file.path.name], file), files_at(files)))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _respelt_shard(name: str, export: AnyPath) -> str | None:
    """What `export` calls this shard, if it is one of an export that is spelt nearly the same."""
    shard = ShardName.parse(name)
    if shard is None or shard.export == export.name:
        return None
    if _folded(shard.export) != _folded(export.name) or has_schema_file(export.with_name(name)):
        return None
    ours = ShardName.parse(data_names(export.name, 1)[0])
    return replace(ours, count=shard.count).sibling(shard.index) if ours else None


def _holds_records(path: AnyPath) -> bool:
    try:
        with path.open("rb") as file:
            head = file.read(1 << 16)
        return bool(zlib.decompressobj(_GZIP_OR_ZLIB).decompress(head, 1))
    except zlib.error:
        return True
    except StoreError:
        raise
    except OSError:
        return path.exists()
