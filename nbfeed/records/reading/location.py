"""A data set's files, and whether they match their schema files."""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from isal import isal_zlib

from nbfeed.columns.to_frames import to_pandas
from nbfeed.findings import Finding, finding
from nbfeed.findings.advice import Option
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, joined, quote, quote_path
from nbfeed.records.encodings import no_rows
from nbfeed.records.reading.byte_ranges import ByteRange
from nbfeed.records.reading.detect import is_record_file
from nbfeed.schema.fields import Field, Schema, common_schema
from nbfeed.schema.file import ShardEntry
from nbfeed.storage.files import File, files_at, map_files
from nbfeed.storage.names import ShardName, part_of
from nbfeed.storage.paths import absent_shards, by_export, expand, shown_path
from nbfeed.storage.remote.listings import cached_listings
from nbfeed.storage.schema_files import UnreadableSchemaError, find_schema_file
from nbfeed.storage.shards import matches_size_and_head
from nbfeed.storage.split_folders import pick_advice, record_splits
from nbfeed.storage.store_paths import AnyPath
from nbfeed.storage.user_paths import Name, as_names, is_path
from nbfeed.storage.workspaces import unfinished_commits

_EXPORT_AGAIN = Text("export the data again with ", Option("overwrite", True))


@dataclass
class Digest:
    """The record count and checksum from a pass through a whole file."""

    rows: int = 0
    crc32: int = 0
    is_damaged: bool = False

    def extend(self, crc32: int, size: int) -> None:
        self.crc32 = isal_zlib.crc32_combine(self.crc32, crc32, size)


@dataclass
class Export:
    """The files that share one export's name, and its schema file if it has one."""

    name: AnyPath
    files: list[AnyPath] = field(default_factory=list)
    schema_path: AnyPath | None = None
    schema: Schema | None = None
    entries: dict[str, ShardEntry] = field(default_factory=dict)
    split: str | None = None


class Location:
    """The files of a data set, grouped into exports with their schema files.

    `cache` is the folder into which remote files are downloaded. For a `split` of a TensorFlow
    Datasets folder, `described` are its fields. `folder` is set if the user named a whole folder.
    """

    described: tuple[Field, ...] = ()
    split: str | None = None
    folder: AnyPath | None = None
    missing_shards: Sequence[Finding] = ()

    @cached_listings()
    def __init__(
        self,
        paths: Sequence[AnyPath],
        cache: Path | None = None,
        *,
        is_one_named_file: bool = False,
    ) -> None:
        self.paths, self.files = list(paths), files_at(paths, cache)
        more = f" and {counted(len(paths) - 1, 'more file')}" if len(paths) > 1 else ""
        self.label = quote_path(paths[0]) + more
        self.findings: list[Finding] = []
        self.byte_range: ByteRange | None = None
        self.exports = self._group()
        if unfinished := _unfinished_splits(self.exports):
            self.findings += unfinished
        elif not is_one_named_file:
            mixed = [problem for export in self.exports for problem in _several_exports(export)]
            incomplete = [] if mixed else list(_missing_shards(self.exports))
            self.missing_shards = [problem for problem in incomplete if problem.severity != "error"]
            self.findings += mixed or incomplete

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def is_current(self) -> bool:
        return all(map_files(lambda file: file.is_current, self.files))

    @property
    def has_compressed_cells(self) -> bool:
        """Whether cells are PNG or zlib data, which can expand to a thousand times their size."""
        fields = (*self.described, *(self.declared.fields if self.declared else ()))
        return any(getattr(f.encoding, "values", f.encoding) in ("png", "zlib") for f in fields)

    @cached_property
    def declared(self) -> Schema | None:
        """The one schema that the schema files give for all the files."""
        shared = self.exports[0].schema
        for export in self.exports[1:]:
            if shared is None or export.schema is None:
                return None
            shared = common_schema(shared, export.schema)
        return shared

    @cached_property
    def _entries(self) -> dict[AnyPath, ShardEntry]:
        """The schema files' entries for the files that they list."""
        return {
            path: entry
            for export in self.exports
            for path in export.files
            if (entry := export.entries.get(path.name)) is not None
        }

    @cached_property
    def declared_rows(self) -> dict[AnyPath, int]:
        return {path: entry.rows for path, entry in self._entries.items()}

    def mismatches(self, digests: Mapping[AnyPath, Digest]) -> list[Finding]:
        """Findings for files that changed since export. Those not in `digests` get a quick test."""

        def difference(file: File) -> str | None:
            return _difference(file, self._entries.get(file.path), digests.get(file.path))

        paired = zip(self.paths, map_files(difference, self.files), strict=True)
        differences = {path: text for path, text in paired if text is not None}
        cut = {
            file.path
            for file in self.files
            if file.path in differences
            and _is_cut(file, self._entries.get(file.path), digests.get(file.path))
        }
        findings = [f for export in self.exports for f in _mismatches(export, differences, cut)]
        if not findings and self.declared is None and any(e.schema for e in self.exports):
            return [self.stale("the files do not all have the same columns")]
        return findings

    def each_file(self) -> Iterator["Location"]:
        """A location for each file, with only that file's entry of the schema file."""
        exports = {path: export for export in self.exports for path in export.files}
        for file in self.files:
            path, export, part = file.path, exports[file.path], object.__new__(Location)
            entries = {path.name: export.entries[path.name]} if path.name in export.entries else {}
            part.paths, part.files, part.label = [path], [file], quote_path(path)
            part.exports = [replace(export, files=[path], entries=entries)]
            part.findings, part.byte_range = [], None
            yield part

    def within(self, byte_range: ByteRange) -> "Location":
        """This location of a single file, limited to a byte range."""
        part = copy.copy(self)
        part.byte_range = byte_range
        return part

    def in_worker(self) -> "Location":
        here = copy.copy(self)
        try:
            here.files = [file.on_this_machine() for file in self.files]
        except FileNotFoundError:
            for export in self.exports:
                if _was_replaced(export):
                    raise next(f for f in self.files if f.path in export.files).changed() from None
            raise FileNotFoundError(
                f"A worker cannot find {self.label}. Unless it was removed, keep it in a folder "
                "that all workers share, or in an object store."
            ) from None
        return here

    def stale(self, reason: str) -> Finding:
        return _stale(next(e.schema_path for e in self.exports if e.schema), reason)

    def _group(self) -> list[Export]:
        exports = [Export(name, files) for name, files in by_export(self.paths).items()]
        for export in exports:
            try:
                export.schema_path, schema_file = find_schema_file(export.name)
                if schema_file is not None:
                    _require_buildable(export.schema_path, schema_file.schema)
            except UnreadableSchemaError as error:
                self.findings.append(_stale(error.path, f"it cannot be read ({error})"))
                continue
            if schema_file is not None:
                export.schema, export.split = schema_file.schema, schema_file.split
                export.entries = {entry.name: entry for entry in schema_file.shards}
        return exports


def names_of(argument: Any, filesystem: Any = None) -> list[Name]:
    """The user's `path` argument as a list of names."""
    is_single = is_path(argument) or isinstance(argument, bytes)
    if not is_single and not isinstance(argument, Iterable):
        raise TypeError(
            f"path must be a file, a folder, a glob or a list, but got {quote(argument)}."
        )
    listed = [argument] if is_single else list(argument)
    if not listed:
        raise FileNotFoundError("The list of paths is empty. Check the pattern that made it.")
    for path in listed:
        if not (is_path(path) or isinstance(path, bytes)):
            what = f"a {type(path).__name__}" if isinstance(path, Iterable) else quote(path)
            raise TypeError(f"path holds {what}, which is no path. Pass text or Path objects.")
    return as_names(listed, filesystem)


@cached_listings()
def locate(names: Sequence[Name], folder: Path, cache: Path | None = None) -> Location:
    """The files of a data set. `folder` is where relative paths start."""
    paths = [path for name in names for path in _files_of(name, folder)]
    location = Location(paths, cache, is_one_named_file=paths == [top := folder / names[0]])
    if len(names) == 1 and paths[0].parent == top:
        location.folder = top
        location.findings += _merged_splits(shown_path(top, folder), paths)
    return location


def record_files(name: str | AnyPath, folder: Path) -> list[AnyPath]:
    return expand(name, folder, holds_records)


def holds_records(path: AnyPath) -> bool:
    """A shard's name is enough, but Hugging Face gives such names to Parquet files too."""
    is_shard = ShardName.parse(path.name) is not None and path.suffix.lower() != ".parquet"
    return is_shard or is_record_file(path)


def _merged_splits(folder: AnyPath, paths: list[AnyPath]) -> Iterator[Finding]:
    """A TensorFlow Datasets folder gets a warning of its own."""
    splits = record_splits(paths)
    if len(splits) > 1 and not paths[0].with_name("dataset_info.json").is_file():
        listed = joined([quote(split) for split in sorted(splits)])
        message = Text(quote_path(folder), f" holds the splits {listed}, which are read as one")
        yield finding("unnamed-split", message, pick_advice(folder, splits, paths))


def _files_of(name: Name, folder: Path) -> list[AnyPath]:
    if files := record_files(name, folder):
        return files
    raise FileNotFoundError(
        f"The folder {quote_path(name)} holds no TFRecord files. Name one, or use a glob."
        if (folder / name).is_dir()
        else f"No file, folder or sharded export matches {quote_path(name)}. Check the path."
    )


def _require_buildable(path: AnyPath, schema: Schema) -> None:
    """Raise now, and not in mid-read, if a zone, a container or categories cannot be built."""
    fields = (f for f in schema.fields if f.type.zone or f.type.container or f.type.categories)
    try:
        for chunk in no_rows(Schema(tuple(fields))):
            to_pandas([chunk])
    except (KeyError, OSError, ValueError, TypeError, OverflowError, pa.ArrowException) as error:
        raise UnreadableSchemaError(path, str(error)[:200]) from None


def _was_replaced(export: Export) -> bool:
    """Whether the export's schema file is now one that lists other files."""
    try:
        schema_file = find_schema_file(export.name)[1]
    except (UnreadableSchemaError, FileNotFoundError):
        return False
    listed = {entry.name for entry in schema_file.shards} if schema_file else set()
    return bool(listed) and not listed >= {path.name for path in export.files}


def _unfinished_splits(exports: list[Export]) -> list[Finding]:
    """An error for each split with an unfinished commit, even if these parts look complete."""
    splits = dict.fromkeys(
        export.name.with_name(export.split)
        for export in exports
        if export.split and part_of(export.name.name, export.split)
    )
    return list(filter(None, map(_unfinished, splits)))


def _several_exports(export: Export) -> Iterator[Finding]:
    own_name = export.name.name
    names = (path.name for path in export.files)
    shards = (None if name == own_name else ShardName.parse(name) for name in names)
    if len(counts := {shard.count if shard else 0 for shard in shards}) > 1:
        sets = [f"a set of {count}" if count else "a single file" for count in sorted(counts)]
        message = Text(
            "the files of ", quote_path(export.name), f" come from several exports: {joined(sets)}"
        )
        advice = Text("remove the older files, or ", _EXPORT_AGAIN)
        yield _unfinished(export.name) or finding("mixed-export", message, advice)


def _missing_shards(exports: list[Export]) -> Iterator[Finding]:
    """A finding for each incomplete shard set. A file with its own schema file is no shard."""
    paths = (p for e in exports for p in e.files if not (e.schema and p == e.name))
    for shards, absent in absent_shards(paths):
        yield _unfinished(shards.folder / shards.name) or finding(
            "missing-shard",
            Text(
                quote_path(shards.folder / shards.name),
                f" lacks {len(absent):,} of its {shards.count:,} shards: ",
                joined([quote_path(name) for name in absent[:3]], 3, len(absent)),
            ),
            "copy the missing files; until then, their rows are left out",
            count=len(absent),
        )


def _difference(file: File, entry: ShardEntry | None, digest: Digest | None) -> str | None:
    """How a file differs from its entry in the schema file, if it does."""
    changed = "has changed since the export"
    if entry is None:
        return "is not listed in it"
    if digest is None:
        return None if matches_size_and_head(entry, file) else changed
    if digest.is_damaged or (digest.rows, digest.crc32) == (entry.rows, entry.crc32):
        return None
    if digest.rows == entry.rows:
        return changed
    rows = counted(digest.rows, "record")
    return f"holds {rows} where {entry.rows:,} were written, so it was cut or replaced"


def _is_cut(file: File, entry: ShardEntry | None, digest: Digest | None) -> bool:
    """Whether a file that differs from its entry has lost records, and was not just replaced."""
    if entry is None or not entry.rows:
        return False
    if digest is None or not digest.rows:
        return digest is not None or not file.size
    return digest.rows < entry.rows and file.head_crc32() == entry.head_crc32


def _mismatches(
    export: Export, all_differences: Mapping[AnyPath, str], cut: Collection[AnyPath]
) -> Iterator[Finding]:
    if export.schema is None or not all_differences:
        return
    differences = {path: all_differences[path] for path in export.files if path in all_differences}
    if not differences:
        return
    path, difference = next(iter(differences.items()))
    if unfinished := _unfinished(export.name):
        yield unfinished
    elif len(differences) < len(set(export.files)):
        yield finding(
            "mixed-export",
            Text(
                "the shards of ",
                quote_path(export.name),
                " are not from one export: some match its schema file, but ",
                quote_path(path.name),
                f" {difference}",
            ),
            _EXPORT_AGAIN,
            count=len(differences),
        )
    elif short := next((path for path in differences if path in cut), None):
        written = counted(export.entries[short.name].rows, "record")
        yield finding(
            "truncated-record",
            Text(quote_path(short), f" was cut short or emptied: it was written with {written}"),
            Text("copy the file again, or ", _EXPORT_AGAIN),
        )
    else:
        yield _stale(export.schema_path, Text(quote_path(path.name), f" {difference}"))


def _unfinished(export: AnyPath) -> Finding | None:
    """The error for an export, or a split, whose files are being put in place or never all were."""
    if not (markers := unfinished_commits(export)):
        return None
    return finding(
        "mixed-export",
        Text(
            "the export to ",
            quote_path(export),
            " is incomplete: it is still putting its files in place, or was killed and has left ",
            quote_path(markers[0].parent.name),
        ),
        Text("wait for it, or ", _EXPORT_AGAIN),
    )


def _stale(path: AnyPath | None, reason: str) -> Finding:
    return finding(
        "stale-schema",
        Text("the schema file ", quote_path(path), " is not applied: ", reason),
        Text("types come from the records instead; ", _EXPORT_AGAIN, ", or delete the schema file"),
    )
