"""An export's arguments, checked before anything is read or written."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbfeed.export.encodings import raw_keys
from nbfeed.findings import Ignore, accepted
from nbfeed.findings.arguments import flag, whole_number
from nbfeed.findings.ignoring import Accepted
from nbfeed.findings.wording import quote, quote_path
from nbfeed.records.naming import MOST_SHARDS


@dataclass(frozen=True)
class Settings:
    path: Path
    compression: str | None
    shards: int | None
    raw: frozenset[str]
    overwrite: bool
    accepted: Accepted


def validate_options(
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
