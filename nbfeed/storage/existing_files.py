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
from nbfeed.storage.shards import matches_size_and_head
from nbfeed.storage.store_paths import AnyPath, entries_of, is_taken

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


@dataclass(frozen=True)
class ExistingFiles:
    """The existing files that an export to the path `export` would replace.

    `data_files` belong to an earlier export with exactly this name. `others` were exported under
    another name, which equals that of a new shard or differs only in case or Unicode form.
    """

    export: AnyPath
    data_files: list[AnyPath]
    others: list[AnyPath]

    @classmethod
    def of(cls, export: AnyPath, names: Sequence[str]) -> "ExistingFiles":
        """Find the files in the way of `export`, whose new data files have these `names`."""
        listed = {entry.name for entry in entries_of(export.parent)}
        wanted = {_fold_case(name): name for name in (export.name, *names)}
        others = []
        for name in listed:
            our_name = wanted.get(_fold_case(name)) or _equivalent_shard_name(name, export)
            # If a name exists but is not listed, the disk ignores case or normalises it.
            if our_name and our_name not in listed and is_taken(export.with_name(our_name)):
                others.append(export.with_name(name))
        is_there = is_taken(export) and (export.name in listed or not others)
        data_files = [export, *shards_of(export)] if is_there else shards_of(export)
        known = {_fold_case(path.name) for path in (*data_files, *others)}
        taken = (export.with_name(name) for name in names if _fold_case(name) not in known)
        others += filter(is_taken, taken)
        others = sorted((path for path in others if not path.is_dir()), key=str)
        return cls(export, data_files, others)

    @property
    def files(self) -> list[AnyPath]:
        return self.data_files + self.others

    def other_schema_files(self) -> list[AnyPath]:
        paths = []
        for path in self.others:
            shard = ShardName.parse(path.name)
            is_shard = shard is not None and shard.export and not has_schema_file(path)
            with suppress(UnreadableSchemaError):
                export = path.with_name(shard.export) if shard and is_shard else path
                schema_path, schema_file = find_schema_file(export)
                if schema_file is not None:
                    paths.append(schema_path)
        return list(dict.fromkeys(paths))

    def hold_records(self) -> bool:
        return any(map(_holds_records, self.files))


def schema_location(export: AnyPath) -> tuple[AnyPath, SchemaFile | None]:
    """The path of the export's schema file, and its contents if it exists and can be read."""
    try:
        return find_schema_file(export)
    except UnreadableSchemaError as error:
        return error.path, None


def matches_files(schema_file: SchemaFile | None, files: Sequence[AnyPath]) -> bool:
    """Whether the schema file lists all `files`, with their current sizes and first bytes."""
    entries = {entry.name: entry for entry in schema_file.shards} if schema_file else {}
    if not all(path.name in entries and path.exists() for path in files):
        return False
    return all(
        of_each(lambda file: matches_size_and_head(entries[file.path.name], file), files_at(files))
    )


def _fold_case(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _equivalent_shard_name(name: str, export: AnyPath) -> str | None:
    """The name that `export` gives this shard, if the two differ only in case or Unicode form."""
    shard = ShardName.parse(name)
    if shard is None or shard.export == export.name:
        return None
    is_equivalent = _fold_case(shard.export) == _fold_case(export.name)
    if not is_equivalent or has_schema_file(export.with_name(name)):
        return None
    our_name = ShardName.parse(data_names(export.name, 1)[0])
    return replace(our_name, count=shard.count).sibling(shard.index) if our_name else None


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
