"""Saving a profile, and telling a saved one from data."""

import re
from typing import Any

from nbfeed.findings.wording import quote, quote_path
from nbfeed.profiles.reading import BadProfileError, LaterVersionError, loads
from nbfeed.profiles.tables import TableProfile
from nbfeed.profiles.writing import dumps
from nbfeed.records.reading.detect import is_record_file
from nbfeed.storage.given import as_path, file_to_write, is_path
from nbfeed.storage.staging import replacing
from nbfeed.storage.store_paths import AnyPath

_LARGEST_FILE = 256 << 20
_ENDINGS = (".json", ".profile")
_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
_DATA_NAME = re.compile(
    r"\.(csv|tsv|tab|parquet|parq|pq|arrows?|feather|ipc|npz|jsonl|ndjson|xlsx|tfrecords?|gz)$",
    re.IGNORECASE,
)


def profile_path(given: Any, filesystem: Any = None) -> AnyPath:
    """Where to save one. Its ending must not promise data, which it might replace."""
    if not is_path(given):
        raise TypeError(f"path must be text or a Path, but got {quote(given)}.")
    path = file_to_write(given, filesystem, "train.profile.json")
    if _DATA_NAME.search(path.name):
        raise ValueError(
            f"A profile is JSON, but its file is named {quote_path(path)}. End the name in .json."
        )
    if path.is_file() and is_record_file(path):
        raise ValueError(f"{quote_path(path)} is a TFRecord file. Give the profile another name.")
    return path


def save_profile(path: AnyPath, profile: TableProfile) -> None:
    with replacing(path) as file:
        file.write(dumps(profile))


def is_saved_profile(given: Any) -> bool:
    """By its name, so that a damaged one is not taken for data, or else by its first bytes."""
    if not is_path(given):
        return False
    path = as_path(given)
    if _DATA_NAME.search(path.name) or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(1024)
    is_likely = path.suffix.lower() in _ENDINGS or bool(_JSON_OBJECT.match(head))
    return is_likely and not is_record_file(path)


def refuse_profile(given: Any) -> None:
    """For the side that has to be rows."""
    if is_saved_profile(given):
        raise ValueError(
            f"{quote_path(as_path(given))} looks like a profile, which only compare takes, as its "
            "first argument. Here, pass the data itself."
        )


def open_profile(given: Any) -> TableProfile:
    path = as_path(given)
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise BadProfileError("it is larger than 256 MiB")
        return loads(path.read_bytes())
    except BadProfileError as error:
        advice = "Restore the file, or make the profile again from the training data"
        if isinstance(error, LaterVersionError):
            advice = "Upgrade nbfeed to read it"
        raise ValueError(
            f"Cannot read {quote_path(path)} as a profile: {error}. {advice}."
        ) from None
