"""Finding the parts of an earlier split that conflict with a new export of the same name.

Only a part whose schema file names the split is known to belong to it, and so may be removed.
"""

import re
from collections.abc import Collection, Iterator

from nbfeed.findings.wording import joined, quote_path
from nbfeed.schema.file import SchemaFile
from nbfeed.storage.existing_files import ExistingFiles, matches_files, schema_location
from nbfeed.storage.names import SCHEMA_SUFFIX, ShardName, part_name, part_of, schema_names
from nbfeed.storage.split_folders import split_word
from nbfeed.storage.store_paths import AnyPath, entries_of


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
            raise _in_the_way(path, "it names an earlier split", parts)
        return []
    if ExistingFiles.of(path, ()).data_files and schema_location(path)[1]:
        raise _in_the_way(path, "it names an earlier export that is not split", [path])
    unrecorded = {export: siblings[export] for export in siblings if export not in recorded}
    doubtful = [
        export
        for export in unrecorded
        if export not in exports and _looks_like_split_part(export, unrecorded, path)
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
        raise _in_the_way(path, reason, doubtful)
    return obsolete


def _named_like_parts(path: AnyPath) -> Iterator[AnyPath]:
    """The exports named as parts of `path`, compressed or not, even if only a schema is left."""
    listed = [entry.name for entry in entries_of(path.parent) if entry.is_file()]
    names = {shard.export if (shard := ShardName.parse(name)) else name for name in listed}
    for whole in (plain := _without_gz(path.name), f"{plain}.gz", path.name):
        before, _, after = schema_names(part_name(whole, "\0"))[0].partition("\0")
        for name in listed:
            if name.startswith(before) and name.endswith(after):
                names.add(part_name(whole, name[len(before) : -len(after)]))
    for name in sorted(names):
        if not name.endswith(SCHEMA_SUFFIX) and part_of(_without_gz(name), plain):
            yield path.with_name(name)


def _looks_like_split_part(
    export: AnyPath, siblings: dict[AnyPath, SchemaFile | None], path: AnyPath
) -> bool:
    """Whether `export` and a sibling look like parts of one split, by names or by columns."""

    def part(sibling: AnyPath) -> str:
        return part_of(_without_gz(sibling.name), _without_gz(path.name)) or ""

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


def _in_the_way(path: AnyPath, reason: str, exports: list[AnyPath]) -> FileExistsError:
    listed = joined([quote_path(export.name) for export in exports])
    return FileExistsError(
        f"Cannot write {quote_path(path)}: {reason}. Remove {listed} first, with any shards, or "
        "choose another name."
    )
