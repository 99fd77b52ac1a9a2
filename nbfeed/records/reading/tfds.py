"""A folder that TensorFlow Datasets has written: its splits, and the files of each."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from nbfeed.findings import Finding, finding
from nbfeed.findings.advice import Option, ReadSplit
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, joined, names, printable, quote, quote_path, size
from nbfeed.records.reading.location import Digest, Location, locate
from nbfeed.records.reading.tfds_features import Unknown, fields_of
from nbfeed.schema.fields import Field
from nbfeed.storage.remote.listings import cached_listings
from nbfeed.storage.store_paths import AnyPath, entries_of, is_folder
from nbfeed.storage.user_paths import Name

Result = TypeVar("Result")

_INFO, _FEATURES = "dataset_info.json", "features.json"
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_MAX_FILE_BYTES = 64 << 20
_LEVELS_ABOVE = 2  # a data set's name, then any configuration, hold the folder of a version


@dataclass(frozen=True)
class Folder:
    """A TFDS folder. `splits` maps each split to its file names and their record counts."""

    path: AnyPath
    files: frozenset[str]
    format: str
    splits: dict[str, dict[str, int | None]]

    @classmethod
    def at(cls, path: AnyPath) -> "Folder":
        files = frozenset(entry.name for entry in entries_of(path))
        return _from_json(path / _INFO, lambda info: cls(path, files, *_splits(info)))

    def paths(self, split: str) -> list[AnyPath]:
        """The split's files that exist. Only listed names count, so none can escape the folder."""
        return [self.path / name for name in self.splits[split] if name in self.files]

    def features(self) -> list[Field | Unknown]:
        if _FEATURES not in self.files:
            return [Unknown("", f"has no {_FEATURES}")]
        return _from_json(self.path / _FEATURES, lambda data: fields_of(data, self._labels))

    def _labels(self, name: str) -> list[str] | None:
        if name not in self.files:
            return None
        lines = _read(self.path / name).splitlines()
        try:
            return [line.decode("utf-8-sig").strip() for line in lines]
        except UnicodeDecodeError:
            raise ValueError(f"its class names, in {quote(name)}, are not UTF-8") from None


class SplitLocation(Location):
    def __init__(
        self, folder: Folder, split: str, paths: Sequence[AnyPath], cache: Path | None = None
    ) -> None:
        super().__init__(paths, cache)
        features, self.split, self._listed = folder.features(), split, folder.splits[split]
        self.described = tuple(feature for feature in features if isinstance(feature, Field))
        self.findings += [
            _note(feature, folder) for feature in features if isinstance(feature, Unknown)
        ]

    def mismatches(self, digests: Mapping[AnyPath, Digest]) -> list[Finding]:
        findings = super().mismatches(digests)
        for path, digest in digests.items():
            listed = self._listed[path.name]
            if listed not in (None, digest.rows) and not digest.is_damaged:
                count = counted(digest.rows, "record")
                message = Text(quote_path(path), f" holds {count}, where {_INFO} lists {listed:,}")
                advice = Text(
                    "copy the shard again; ", Option("on_error", "skip"), " reads it as it is"
                )
                return [*findings, finding("mixed-export", message, advice)]
        return findings


@cached_listings()
def locate_split(
    user_paths: Sequence[Name], start: Path, split: str | None, cache: Path | None
) -> Location:
    """The files of a split or, with none, as `locate` finds them. Paths count from `start`."""
    top = start / user_paths[0]
    if split is None:
        try:
            location = locate(user_paths, start, cache)
        except FileNotFoundError:
            if len(user_paths) == 1 and is_folder(top):
                _require_split(top)
            raise
        if len(user_paths) == 1 and is_folder(top) and (folder := folder_of(location.paths[0])):
            location.findings.append(_unnamed(folder))
        return location
    if len(user_paths) > 1 or not is_folder(top):
        raise NotADirectoryError(
            f"split is for one folder of TensorFlow Datasets, but {quote_path(user_paths[-1])} is "
            f"{'one of several paths' if len(user_paths) > 1 else 'no folder'}. "
            f"Name the folder that holds {_INFO}."
        )
    folder = Folder.at(_version_folder(top))
    if folder.format != "tfrecord":
        raise ValueError(
            f"The files in {quote_path(folder.path)} are {quote(folder.format)}, not TFRecord. "
            "Prepare the data set again with file_format='tfrecord'."
        )
    if split not in folder.splits:
        raise ValueError(
            f"{quote_path(folder.path)} has no split {quote(split)}. "
            f"It has {names(folder.splits)}; for a part of one, use Feed.select."
        )
    if not (paths := folder.paths(split)):
        raise FileNotFoundError(
            f"{quote_path(folder.path)} has no file of the split {quote(split)}, such as "
            f"{quote_path(next(iter(folder.splits[split]), ''))}. Copy its shards there."
        )
    return SplitLocation(folder, split, paths, cache)


def folder_of(shard: AnyPath) -> Folder | None:
    """The TFDS folder that lists this file, if any. Other libraries use the same JSON name."""
    try:
        folder = Folder.at(shard.parent) if (shard.parent / _INFO).is_file() else None
    except ValueError:
        return None
    is_listed = folder and any(shard.name in files for files in folder.splits.values())
    return folder if is_listed else None


def location_of(paths: Sequence[AnyPath]) -> Location:
    """A location of exactly these files, with TFDS features if all belong to one split."""
    folder, file_names = folder_of(paths[0]), {path.name for path in paths}
    splits = folder.splits if folder else {}
    split = next((name for name, files in splits.items() if file_names <= set(files)), None)
    if folder is None or split is None:
        return Location(paths)
    try:
        return SplitLocation(folder, split, paths)
    except ValueError as error:
        location = Location(paths)
        note = finding("unknown-feature", str(error), "the keys are shown as they are stored")
        location.findings.append(replace(note, severity="warning"))
        return location


def _require_split(top: AnyPath) -> None:
    """Raise with advice if `top` has no records itself, but contains a TFDS folder."""
    try:
        folder = Folder.at(_version_folder(top))
    except (OSError, ValueError):
        return
    if splits := [split for split in folder.splits if folder.paths(split)]:
        raise FileNotFoundError(
            Text(
                f"{quote_path(top)} holds no TFRecord files itself, but a TensorFlow Datasets "
                f"folder with {names(splits)}. Name a split, as with ",
                ReadSplit(splits[0]),
                ".",
            )
        ) from None


def _version_folder(top: AnyPath) -> AnyPath:
    level = [top]
    for _ in range(_LEVELS_ABOVE + 1):
        if len(versions := [folder for folder in level if (folder / _INFO).is_file()]) == 1:
            return versions[0]
        if versions:
            listed = joined(sorted(map(quote_path, versions)))
            raise ValueError(f"{quote_path(top)} holds several data sets: {listed}. Name one.")
        level = [
            folder / entry.name
            for folder in level
            for entry in entries_of(folder)
            if entry.is_dir()
        ]
    raise FileNotFoundError(
        f"{quote_path(top)} has no {_INFO}, so it is no folder of TensorFlow Datasets. "
        "Leave split out, or name the folder of one data set."
    )


def _splits(info: Any) -> tuple[str, dict[str, dict[str, int | None]]]:
    form, splits = info.get("fileFormat") or "tfrecord", {}
    for split in info["splits"]:
        lengths = [int(length) for length in split.get("shardLengths", ())]
        count, files = len(lengths) or min(int(split.get("numShards", 0)), 100_000), {}
        for index in range(count):
            parts = {
                "DATASET": info["name"],
                "SPLIT": split["name"],
                "FILEFORMAT": form,
                "SHARD_INDEX": f"{index:05}",
                "NUM_SHARDS": f"{count:05}",
                "SHARD_X_OF_Y": f"{index:05}-of-{count:05}",
            }
            name = split.get("filepathTemplate") or _TEMPLATE
            for part, value in parts.items():
                name = name.replace(f"{{{part}}}", value)
            files[name] = lengths[index] if lengths else None
        splits[str(split["name"])] = files
    return str(form), splits


def _read(path: AnyPath) -> bytes:
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise ValueError(f"{quote_path(path.name)} is over {size(_MAX_FILE_BYTES)}")
    return path.read_bytes()


def _from_json(path: AnyPath, parse: Callable[[Any], Result]) -> Result:
    try:
        return parse(json.loads(_read(path)))
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        OverflowError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise ValueError(
            f"{quote_path(path)} is not as TensorFlow Datasets writes it "
            f"({printable(cause[:200])}). Copy it again, or read the shards without split."
        ) from None


def _note(unknown: Unknown, folder: Folder) -> Finding:
    named = quote(unknown.key) if unknown.key else quote_path(folder.path)
    message = f"{named} {unknown.what}, so its keys are read as they are stored"
    advice = "decode them in a map, or give encodings for them"
    return finding("unknown-feature", message, advice, keys=[unknown.key] if unknown.key else [])


def _unnamed(folder: Folder) -> Finding:
    return finding(
        "unnamed-split",
        Text(
            quote_path(folder.path),
            " is a TensorFlow Datasets folder with the "
            f"{'split' if len(folder.splits) == 1 else 'splits'} {names(folder.splits)}, "
            "and all its files are read as one, as they are stored",
        ),
        Text(
            "pass ",
            ReadSplit(next(iter(folder.splits)), "open_tfrecord"),
            ", for one split with its dtypes, shapes and class names",
        ),
    )
