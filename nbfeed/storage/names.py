"""The names of an export's files."""

import hashlib
import os
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath

MAX_SHARDS = 99_999

SCHEMA_SUFFIX = ".nbfeed.json"

WORKSPACE = re.compile(r"\.nbfeed-[0-9a-f]{8}-[0-9a-f]+")

_SUFFIX = re.compile(r"(?<=.)(\.[^.]+)?(\.gz)?$", re.IGNORECASE)
_SHARD = re.compile(r"(.*)-([0-9]{5})-of-([0-9]{5})((?:\..*)?)", re.DOTALL)


@dataclass(frozen=True)
class ShardName:
    """`train-00001-of-00004.tfrecord` is shard 1 of 4 of the export `train.tfrecord`."""

    stem: str
    index: int
    count: int
    suffix: str

    @classmethod
    @lru_cache(4096)  # opening an export asks about each name several times
    def parse(cls, name: str) -> "ShardName | None":
        match = _SHARD.fullmatch(name)
        if match is None or int(match[2]) >= int(match[3]):
            return None
        return cls(match[1], int(match[2]), int(match[3]), match[4])

    @property
    def export(self) -> str:
        return self.stem + self.suffix

    def sibling(self, index: int) -> str:
        return f"{self.stem}-{index:05d}-of-{self.count:05d}{self.suffix}"


def fold_case(name: str) -> str:
    """The name as a disk that ignores case and Unicode form compares it."""
    return unicodedata.normalize("NFC", name).casefold()


def data_names(export: str, shards: int | None) -> list[str]:
    if shards is None:
        return [export]
    match = _SUFFIX.search(export)
    cut = match.start() if match else len(export)
    first = ShardName(export[:cut], 0, shards, export[cut:])
    return [first.sibling(index) for index in range(shards)]


def export_name(name: str) -> str:
    """The export that a shard of this name would belong to, or else the name itself."""
    shard = ShardName.parse(name)
    return (shard and shard.export) or name


def is_shard_of(name: str, export: str) -> bool:
    shard = ShardName.parse(name)
    return shard is not None and shard.export == export


@lru_cache(64)
def part_name(export: str, part: str) -> str:
    """The name of a split's part: `data.tfrecord.gz` gives `data-train.tfrecord.gz`."""
    whole = PurePosixPath(export)
    stem = PurePosixPath(whole.stem).stem if whole.suffix.lower() == ".gz" else whole.stem
    return f"{stem}-{part}{export[len(stem) :]}"


def part_of(name: str, export: str) -> str | None:
    """The part for which `part_name` gives `name`, if there is one."""
    before, _, after = part_name(export, "\0").partition("\0")
    match = re.fullmatch(rf"{re.escape(before)}(\w+){re.escape(after)}", name)
    return match[1] if match else None


@lru_cache(64)
def name_digest(export: str) -> str:
    return hashlib.sha256(os.fsencode(export)).hexdigest()[:8]


def schema_names(export: str) -> tuple[str, str]:
    """The schema file's usual name, and a fallback for when another export has taken it.

    `a.b` and `a_b` both give `_a_b.nbfeed.json`.
    """
    stem = "_" + export.replace(".", "_")
    return stem + SCHEMA_SUFFIX, f"{stem}-{name_digest(export)}{SCHEMA_SUFFIX}"


def staging_prefix(export: str) -> str:
    """The prefix of the hidden folders in which this export is written."""
    return f".nbfeed-{name_digest(export)}-"
