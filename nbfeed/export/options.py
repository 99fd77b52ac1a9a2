"""An export's arguments, checked before anything is read or written."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbfeed.columns import Table
from nbfeed.columns.collect import key_of
from nbfeed.findings import Ignore, accepted
from nbfeed.findings.arguments import flag, whole_number
from nbfeed.findings.report import Accepted
from nbfeed.findings.wording import names, quote, quote_path
from nbfeed.records.naming import MOST_SHARDS
from nbfeed.records.schema import Field, Schema


@dataclass(frozen=True)
class Settings:
    path: Path
    compression: str | None
    shards: int | None
    raw: frozenset[str]
    overwrite: bool
    accepted: Accepted


def settle(
    path: Any, compression: Any, shards: Any, encodings: Any, overwrite: Any, ignore: Ignore
) -> Settings:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"The first argument is the path to write, but got a {type(path).__name__}. "
            "Call write_tfrecord(path, x, y)."
        )
    name = os.path.expanduser(os.fsdecode(path))
    if "://" in name or not os.path.basename(name) or "\0" in name:
        raise ValueError(
            f"{quote_path(name)} is no local file name. Give one like 'train.tfrecord'."
        )
    if shards is not None and whole_number("shards", shards, 1) > MOST_SHARDS:
        raise ValueError(f"shards can be at most {MOST_SHARDS:,}, but got {shards:,}.")
    return Settings(
        Path(name),
        _compression(compression, name),
        None if shards is None else int(shards),
        raw_keys(encodings),
        flag("overwrite", overwrite),
        accepted(ignore),
    )


def _compression(given: Any, name: str) -> str | None:
    spelt = given.lower() if isinstance(given, str) else given
    if spelt == "infer":
        return "gzip" if name.lower().endswith(".gz") else None
    if spelt not in (None, "", "gzip", "zlib"):
        raise ValueError(
            f"compression must be None, 'gzip', 'zlib' or 'infer', but got {quote(given)}."
        )
    return spelt or None


def raw_keys(encodings: Any) -> frozenset[str]:
    if encodings is None:
        return frozenset()
    if not isinstance(encodings, Mapping):
        raise TypeError(
            f"encodings must be a dict such as {{'image': 'raw'}}, not {quote(encodings)}."
        )
    for key, encoding in encodings.items():
        if encoding != "raw":
            raise ValueError(
                f"encodings gives {quote(encoding)} for {quote(key)}. The only encoding is 'raw'; "
                "leave a key out to store it as a list."
            )
    return frozenset(map(key_of, encodings))


def can_be_raw(dtype: str) -> bool:
    return dtype not in ("text", "bytes", "decimal")


def schema_of(table: Table, raw: frozenset[str]) -> Schema:
    types = {column.key: column.type for column in table.columns}
    for key in sorted(raw):
        if key not in types:
            raise ValueError(f"encodings names {quote(key)}, but the columns are {names(types)}.")
        if not can_be_raw(types[key].dtype):
            raise ValueError(
                f"{quote(key)} holds {types[key].dtype}, and 'raw' is for fixed-size numbers. "
                "Take it out of encodings; text and bytes are always stored exactly."
            )
    fields = tuple(
        Field(c.key, c.key, c.type, position >= len(table.features), c.key in raw)
        for position, c in enumerate(table.columns)
    )
    return Schema(fields, table.bare_x, table.bare_y)
