"""Saving and opening profiles, and telling a profile's file from a data file."""

import os
import re
from typing import Any

from nbfeed.findings.wording import quote, quote_path
from nbfeed.profiles.reading import BadProfileError, LaterVersionError, loads
from nbfeed.profiles.tables import TableProfile
from nbfeed.profiles.writing import dumps
from nbfeed.records.reading.detect import is_record_file
from nbfeed.schema.file import PROFILE_FORMAT
from nbfeed.storage.staging import replacing
from nbfeed.storage.store_paths import AnyPath
from nbfeed.storage.user_paths import as_path, file_to_write, is_path

_MAX_FILE_BYTES = 256 << 20
_SUFFIXES = (".json", ".profile")
_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
# An array of objects, an object that starts with a list, or JSON Lines.
_JSON_ROWS = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*\{|\{\s*"[^"]*"\s*:\s*\[|\{.*\}\s*\n\s*\{)')
_QUOTED_FORMAT = f'"{PROFILE_FORMAT}"'.encode()
_SAMPLE_BYTES = 1 << 16
_DATA_NAME = re.compile(
    r"\.(csv|tsv|tab|parquet|parq|pq|arrows?|feather|ipc|np[yz]|jsonl|ndjson|xlsx|tfrecords?|gz)$",
    re.IGNORECASE,
)


def profile_path(destination: Any, filesystem: Any = None) -> AnyPath:
    """The path of `destination` on `filesystem`. Refuses one that may be a data file."""
    if not is_path(destination):
        raise TypeError(f"path must be text or a Path, but got {quote(destination)}.")
    path = file_to_write(destination, filesystem, "train.profile.json")
    if _DATA_NAME.search(path.name):
        raise ValueError(
            f"A profile is JSON, but its file is named {quote_path(path)}. End the name in .json."
        )
    if path.is_file() and is_record_file(path):
        raise ValueError(f"{quote_path(path)} is a TFRecord file. Give the profile another name.")
    return path


def save_profile(path: AnyPath, profile: TableProfile) -> None:
    """Write `profile` to `path` atomically."""
    with replacing(path) as file:
        file.write(dumps(profile))


def is_saved_profile(source: Any) -> bool:
    """Whether `source` is the path of a profile, judging by its suffix or its first bytes.

    Unless the file starts as JSON rows do, the suffix is enough, so that a damaged profile is not
    mistaken for data.
    """
    if not is_path(source):
        return False
    path = as_path(source)
    if _DATA_NAME.search(path.name) or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_SAMPLE_BYTES)
        file.seek(max(file.seek(0, os.SEEK_END) - _SAMPLE_BYTES, 0))
        # With sorted keys, a profile starts with its columns, and names its format after them.
        if _JSON_ROWS.match(head) and _QUOTED_FORMAT not in head + file.read():
            return False
    is_likely = path.suffix.lower() in _SUFFIXES or bool(_JSON_OBJECT.match(head))
    return is_likely and not is_record_file(path)


def refuse_profile(source: Any) -> None:
    """Raise ValueError if `source` is a saved profile, where only data is accepted."""
    if is_saved_profile(source):
        raise ValueError(
            f"{quote_path(as_path(source))} looks like a profile, which only compare takes, as its "
            "first argument. Here, pass the data itself."
        )


def open_profile(source: Any) -> TableProfile:
    """Read the profile at the path `source`. Raises ValueError if the file is not a valid one."""
    path = as_path(source)
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise BadProfileError("it is larger than 256 MiB")
        return loads(path.read_bytes())
    except BadProfileError as error:
        advice = "Restore the file, or make the profile again from the training data"
        if isinstance(error, LaterVersionError):
            advice = "Upgrade nbfeed to read it"
        raise ValueError(
            f"Cannot read {quote_path(path)} as a profile: {error}. {advice}."
        ) from None
