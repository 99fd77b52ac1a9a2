"""The files that an export would replace, and the parts of an earlier split of its name.

Only a part whose schema file names the split is known to belong to it, and so may be removed.
"""

import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from nbfeed.findings.wording import joined, quote_path
from nbfeed.schema.file import SchemaFile
from nbfeed.storage.files import files_at, map_files
from nbfeed.storage.names import (
    SCHEMA_SUFFIX,
    ShardName,
    data_names,
    export_name,
    fold_case,
    part_name,
    part_of,
    schema_names,
)
from nbfeed.storage.paths import by_export, shards_of
from nbfeed.storage.remote.stores import StoreError
from nbfeed.storage.schema_files import (
    UnreadableSchemaError,
    find_schema_file,
    has_schema_file,
)
from nbfeed.storage.shards import matches_size_and_head
from nbfeed.storage.split_folders import split_word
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
        wanted = {fold_case(name): name for name in (export.name, *names)}
        others = []
        for name in listed:
            our_name = wanted.get(fold_case(name)) or _equivalent_shard_name(name, export)
            # If a name exists but is not listed, the disk ignores case or normalises it.
            if our_name and our_name not in listed and is_taken(export.with_name(our_name)):
                others.append(export.with_name(name))
        is_there = is_taken(export) and (export.name in listed or not others)
        data_files = [export, *shards_of(export)] if is_there else shards_of(export)
        known = {fold_case(path.name) for path in (*data_files, *others)}
        taken = (export.with_name(name) for name in names if fold_case(name) not in known)
        others += filter(is_taken, taken)
        others = sorted((path for path in others if not path.is_dir()), key=str)
        return cls(export, data_files, others)

    @property
    def files(self) -> list[AnyPath]:
        return self.data_files + self.others

    def other_schema_files(self) -> list[AnyPath]:
        paths = []
        for export in by_export(self.others):
            with suppress(UnreadableSchemaError):
                schema_path, schema_file = find_schema_file(export)
                if schema_file is not None:
                    paths.append(schema_path)
        return paths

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
        map_files(
            lambda file: matches_size_and_head(entries[file.path.name], file), files_at(files)
        )
    )


def _equivalent_shard_name(name: str, export: AnyPath) -> str | None:
    """The name that `export` gives this shard, if the two differ only in case or Unicode form."""
    shard = ShardName.parse(name)
    if shard is None or shard.export == export.name:
        return None
    is_equivalent = fold_case(shard.export) == fold_case(export.name)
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


def obsolete_parts(path: AnyPath, exports: Collection[AnyPath]) -> list[ExistingFiles]:
    """The parts of an earlier split of `path` that writing `exports` removes.

    `exports` are the parts of a new split, or `path` alone. Raises `FileExistsError` for files that
    may share rows with them, and that overwriting must not remove.
    """
    siblings = {export: schema_location(export)[1] for export in _named_like_parts(path)}
    recorded = {
        export: schema_file
        for export, schema_file in siblings.items()
        if schema_file and schema_file.split and part_of(export.name, schema_file.split)
        if _without_gz(schema_file.split) == _without_gz(path.name)
    }
    if path in exports:
        if parts := [export for export in recorded if ExistingFiles.of(export, ()).data_files]:
            raise _conflict(path, "it names an earlier split", parts)
        return []
    if ExistingFiles.of(path, ()).data_files and schema_location(path)[1]:
        raise _conflict(path, "it names an earlier export that is not split", [path])
    unrecorded = {export: siblings[export] for export in siblings if export not in recorded}
    doubtful = [
        export
        for export in unrecorded
        if export not in exports
        and (
            _looks_like_split_part(export, unrecorded, path)
            or (unrecorded[export] is None and _may_be_lost_part(export, recorded, path))
        )
    ]
    obsolete = []
    for export in sorted(set(recorded) - set(exports), key=str):
        files, schema_file = ExistingFiles.of(export, ()), recorded[export]
        if files.data_files and not (
            schema_file.split == path.name and matches_files(schema_file, files.data_files)
        ):
            doubtful.append(export)
        obsolete.append(files)
    if doubtful := [export for export in doubtful if ExistingFiles.of(export, ()).data_files]:
        reason = "its parts could share rows with what looks like an earlier split"
        raise _conflict(path, reason, doubtful)
    return obsolete


def _named_like_parts(path: AnyPath) -> Iterator[AnyPath]:
    """The exports named as parts of `path`, compressed or not, even if only a schema is left."""
    listed = [entry.name for entry in entries_of(path.parent) if entry.is_file()]
    names = set(map(export_name, listed))
    plain = _without_gz(path.name)
    for whole in {plain, f"{plain}.gz", path.name}:
        before, _, after = schema_names(part_name(whole, "\0"))[0].partition("\0")
        for name in listed:
            if name.startswith(before) and name.endswith(after):
                names.add(part_name(whole, name[len(before) : -len(after)]))
    for name in sorted(names):
        if not name.endswith(SCHEMA_SUFFIX) and part_of(_without_gz(name), plain):
            yield path.with_name(name)


def _part(export: AnyPath, path: AnyPath) -> str:
    return part_of(_without_gz(export.name), _without_gz(path.name)) or ""


def _may_be_lost_part(export: AnyPath, recorded: Collection[AnyPath], path: AnyPath) -> bool:
    """Whether `export`, which has no schema file, is named like the `recorded` parts of a split."""
    return _part(export, path).isdecimal() in {_part(part, path).isdecimal() for part in recorded}


def _looks_like_split_part(
    export: AnyPath, siblings: dict[AnyPath, SchemaFile | None], path: AnyPath
) -> bool:
    """Whether `export` and a sibling look like parts of one split, by names or by columns."""

    def part(sibling: AnyPath) -> str:
        return _part(sibling, path)

    def columns(sibling: AnyPath) -> list[str] | None:
        schema_file = siblings[sibling]
        return list(schema_file.schema) if schema_file and not part(sibling).isdecimal() else None

    if split_word(part(export)) and any(split_word(part(s)) for s in siblings if s != export):
        return True
    return bool(columns(export)) and any(
        columns(sibling) == columns(export) for sibling in siblings if sibling != export
    )


def _without_gz(name: str) -> str:
    return re.sub(r"(?<=.)\.gz$", "", name, flags=re.IGNORECASE)


def _conflict(path: AnyPath, reason: str, exports: list[AnyPath]) -> FileExistsError:
    listed = joined([quote_path(export.name) for export in exports])
    return FileExistsError(
        f"Cannot write {quote_path(path)}: {reason}. Remove {listed} first, with any shards, or "
        "choose another name."
    )
