"""Noticing that files on the local disk have been written, replaced, added or removed."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from nbfeed.storage.names import SCHEMA_SUFFIX, export_name, schema_names

_ANNOTATION_SUFFIXES = (".xml", ".json", ".txt", ".yaml", ".yml")
_TFDS_INFO = "dataset_info.json"


def stamp_of(paths: Iterable[str | Path]) -> int:
    """A number that changes with any of these files. It is the same only within one process."""
    return hash(tuple((path, _stamp(path)) for path in paths))


def annotation_files(path: Path) -> Iterator[Path]:
    """The files at or under `path` that labels and boxes may have been read from."""
    if path.is_file():
        yield path
    for parent, subfolders, names in os.walk(path):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(_ANNOTATION_SUFFIXES) and not name.endswith(SCHEMA_SUFFIX):
                yield Path(parent, name)


def describing_files(record_files: Iterable[Path]) -> list[Path]:
    """The existing files that say how to read these records: nbfeed's, and those of TFDS."""
    exports = {(path.parent, export_name(path.name)) for path in record_files}
    paths = {folder / name for folder, export in exports for name in schema_names(export)}
    for folder in {folder for folder, _ in exports if (folder / _TFDS_INFO).is_file()}:
        paths |= {folder / _TFDS_INFO, folder / "features.json", *folder.glob("*labels.txt")}
    return sorted(filter(Path.is_file, paths))


def _stamp(path: str | Path) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
