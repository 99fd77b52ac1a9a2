"""A data set's files, and whether they are the ones that their schema files speak of."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from isal import isal_zlib

from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, joined, quote_path
from nbfeed.records import schema_file
from nbfeed.records.naming import ShardName
from nbfeed.records.schema import Schema, common_schema
from nbfeed.records.schema_file import ShardEntry, UnreadableSchemaError

_EXPORT_AGAIN = "export the data again with overwrite=True"


def signature_of(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass
class Digest:
    """What a pass through a whole file found."""

    rows: int = 0
    crc32: int = 0
    is_damaged: bool = False

    def extend(self, crc32: int, size: int) -> None:
        self.crc32 = isal_zlib.crc32_combine(self.crc32, crc32, size)


@dataclass
class Export:
    """The files that share one export's name, and its schema file if it has one."""

    name: Path
    files: list[Path] = field(default_factory=list)
    schema_path: Path | None = None
    schema: Schema | None = None
    entries: dict[str, ShardEntry] = field(default_factory=dict)


class Location:
    def __init__(self, paths: list[Path], is_one_named_file: bool) -> None:
        self.paths = paths
        self.signatures = {path: signature_of(path.stat()) for path in paths}
        self.findings: list[Finding] = []
        self.exports = self._group()
        if not is_one_named_file:
            for export in self.exports:
                self.findings += _check_shard_names(export)

    @property
    def label(self) -> str:
        more = f" and {counted(len(self.paths) - 1, 'more file')}" if len(self.paths) > 1 else ""
        return quote_path(self.paths[0]) + more

    @property
    def is_current(self) -> bool:
        return all(p.exists() and signature_of(p.stat()) == s for p, s in self.signatures.items())

    @cached_property
    def declared(self) -> Schema | None:
        """The one schema that the schema files give for all the files."""
        shared = self.exports[0].schema
        for export in self.exports[1:]:
            if shared is None or export.schema is None:
                return None
            shared = common_schema(shared, export.schema)
        return shared

    def declared_rows(self, path: Path) -> int | None:
        entries = (e.entries.get(path.name) for e in self.exports if path in e.files)
        return next((entry.rows for entry in entries if entry), None)

    def judge(self, digests: Mapping[Path, Digest]) -> list[Finding]:
        """Whether the files are those that were exported. Any not in `digests` get a quick test."""
        findings = [found for export in self.exports for found in _judge(export, digests)]
        if not findings and self.declared is None and any(e.schema for e in self.exports):
            return [self.stale("the files do not all have the same columns")]
        return findings

    def stale(self, reason: str) -> Finding:
        return _stale(next(e.schema_path for e in self.exports if e.schema), reason)

    def _group(self) -> list[Export]:
        exports: dict[Path, Export] = {}
        for path in self.paths:
            shard = ShardName.parse(path.name)
            is_shard = shard is not None and not has_schema_file(path)
            name = path.with_name(shard.export or path.name) if shard and is_shard else path
            exports.setdefault(name, Export(name)).files.append(path)
        for export in exports.values():
            try:
                export.schema_path, described = schema_file.find(
                    export.name.parent, export.name.name
                )
            except UnreadableSchemaError as error:
                self.findings.append(_stale(error.path, f"it cannot be read ({error})"))
                continue
            if described is not None:
                export.schema = described.schema
                export.entries = {entry.name: entry for entry in described.shards}
        return list(exports.values())


def has_schema_file(path: Path) -> bool:
    """Whether this file is an export in its own right, whatever its name suggests."""
    try:
        return schema_file.find(path.parent, path.name)[1] is not None
    except UnreadableSchemaError:
        return True


def _check_shard_names(export: Export) -> Iterator[Finding]:
    by_count = defaultdict(list)
    for path in export.files:
        shard = None if path == export.name else ShardName.parse(path.name)
        by_count[shard.count if shard else 0].append(shard)
    if len(by_count) > 1:
        sets = [f"a set of {count}" if count else "a single file" for count in sorted(by_count)]
        message = (
            f"the files of {quote_path(export.name)} come from several exports: {joined(sets)}"
        )
        yield finding("mixed-export", message, f"remove the older files, or {_EXPORT_AGAIN}")
        return
    if (first := next(iter(by_count.values()))[0]) is None:
        return
    there = set(os.listdir(export.name.parent))
    if absent := [name for name in map(first.sibling, range(first.count)) if name not in there]:
        yield finding(
            "missing-shard",
            f"{quote_path(export.name)} lacks {len(absent):,} of its {first.count:,} shards: "
            f"{joined([quote_path(name) for name in absent[:3]], 3, len(absent))}",
            "copy the missing files; until then, their rows are left out",
            count=len(absent),
        )


def _judge(export: Export, digests: Mapping[Path, Digest]) -> Iterator[Finding]:
    if export.schema is None:
        return
    differences = {}
    for path in export.files:
        entry, digest = export.entries.get(path.name), digests.get(path)
        if entry is None:
            differences[path] = "is not listed in it"
        elif digest is None:
            if not entry.resembles(path):
                differences[path] = "has changed since the export"
        elif not digest.is_damaged and (digest.rows, digest.crc32) != (entry.rows, entry.crc32):
            differences[path] = (
                "has changed since the export"
                if digest.rows == entry.rows
                else f"holds {counted(digest.rows, 'record')} where {entry.rows:,} were written, "
                "so it was cut or replaced"
            )
    if not differences:
        return
    path, difference = next(iter(differences.items()))
    if len(differences) == len(set(export.files)):
        yield _stale(export.schema_path, f"{quote_path(path.name)} {difference}")
    else:
        yield finding(
            "mixed-export",
            f"the shards of {quote_path(export.name)} are not from one export: some match its "
            f"schema file, but {quote_path(path.name)} {difference}",
            _EXPORT_AGAIN,
            count=len(differences),
        )


def _stale(path: Path | None, reason: str) -> Finding:
    return finding(
        "stale-schema",
        f"the schema file {quote_path(path)} is not applied: {reason}",
        f"types come from the records instead; {_EXPORT_AGAIN}, or delete the schema file",
    )
