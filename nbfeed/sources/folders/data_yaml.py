"""The `data.yaml` of a YOLO data set, which names its classes and the images of each split."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from nbfeed.findings.wording import names, printable, quote, quote_path
from nbfeed.sources.folders.listing import visible
from nbfeed.storage.split_folders import split_word
from nbfeed.storage.store_paths import AnyPath

YAML_SUFFIXES = (".yaml", ".yml")

_NAMES = re.compile(rb"""(^|[\r\n{,]|\xbf) *["']?names["']? *:""")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


@dataclass(frozen=True)
class DataYaml:
    """The contents of a `data.yaml`. `class_names` is by YOLO's numbers, which count from 0."""

    path: AnyPath
    class_names: dict[int, str]
    entries: dict[str, Any]

    @classmethod
    def read(cls, path: AnyPath) -> "DataYaml":
        import yaml

        try:
            entries = yaml.safe_load(path.read_bytes())
            return cls(path, _class_names(entries), entries)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            reason = printable(" ".join(str(error).split())[:300])
            raise ValueError(
                f"{quote_path(path)} cannot be read as YOLO's data.yaml ({reason}). Correct it."
            ) from None

    def splits(self, folder: AnyPath, files: list[str]) -> dict[str, list[str]]:
        """Those of the folder's `files` that each split has, for the splits that have any."""
        root, splits = _comparable(folder.resolve()), {}
        for split, paths in self._paths.items():
            places = set(map(_comparable, paths))
            if members := [name for name in files if _is_among(f"{root}/{name}", places)]:
                splits[split] = members
        return splits

    def absent_images(self, split: str) -> list[str]:
        """The names of the images that a split's text file lists, but that do not exist."""
        alike = (name for name in self._paths if split_word(name) == split_word(split))
        paths = self._paths[split if split in self._paths else next(alike)]
        return [path.name for path in paths if not path.exists()]

    def only(self, wanted: str, splits: dict[str, list[str]]) -> dict[str, list[str]]:
        """The one of the `splits` that is `wanted`. `valid` may stand for `val`, and so on."""
        alike = [name for name in splits if split_word(name) == split_word(wanted)]
        if not alike:
            raise ValueError(
                f"split is {quote(wanted)}, but of the splits in {quote_path(self.path)}, "
                f"the folder has {names(splits) or 'none'}."
            )
        return {wanted: splits.get(wanted) or splits[alike[0]]}

    @cached_property
    def _paths(self) -> dict[str, list[AnyPath]]:
        """The folders and the listed images of each split."""
        paths = {}
        for split, entry in self.entries.items():
            if isinstance(split, str) and split_word(split) and entry:
                listed = entry if isinstance(entry, list) else [entry]
                paths[split] = [place for item in listed for place in self._places(str(item))]
        return paths

    def _places(self, entry: str) -> Iterator[AnyPath]:
        """The folder that a split's `entry` names, or the images in the text file that it names."""
        here = self.path.absolute().parent
        roots = [here, _joined(here, str(self.entries.get("path") or "."))]
        place = next((p for root in roots for p in _readings(root, entry) if p.exists()), None)
        if place is not None and place.is_dir():
            yield place.resolve()
        elif place is not None:
            folder = place.parent.resolve()
            for line in place.read_bytes().decode("utf-8-sig", "surrogateescape").splitlines():
                if line.strip():
                    images = (p for p in _readings(folder, line.strip()) if p.is_file())
                    yield next(images, _joined(folder, line.strip()))


def data_yaml_in(folder: AnyPath) -> AnyPath | None:
    """The folder's `data.yaml`, or its one YAML file of another name that lists classes."""
    candidates = [
        folder / entry.name
        for entry in visible(folder)
        if entry.name.lower().endswith(YAML_SUFFIXES) and entry.is_file()
    ]
    named = [path for path in candidates if _NAMES.search(path.read_bytes())]
    usual = [path for path in named if path.name == "data.yaml"] or named
    return usual[0] if len(usual) == 1 else None


def _class_names(entries: Any) -> dict[int, str]:
    listed = entries.get("names") if isinstance(entries, dict) else None
    if not (listed and isinstance(listed, list | dict)):
        raise ValueError("it needs 'names', with a list of the classes")
    class_names = {}
    for number, name in listed.items() if isinstance(listed, dict) else enumerate(listed):
        if not str(number).isdecimal():
            raise ValueError(f"'names' has {quote(number)} as a class number")
        if type(name) not in (str, int):  # YAML reads `no` as False
            raise ValueError(f"the name of class {number} is read as {quote(name)}, so quote it")
        class_names[int(number)] = str(name)
    if str(entries.get("nc") or len(class_names)) != str(len(class_names)):
        raise ValueError(f"'nc' is {quote(entries['nc'])}, but 'names' has {len(class_names)}")
    return dict(sorted(class_names.items()))


def _readings(root: AnyPath, entry: str) -> Iterator[AnyPath]:
    """What a path may mean. Roboflow starts each with a `../` too many, and folders get moved."""
    entry = entry.replace("\\", "/")
    if not _ABSOLUTE.match(entry):
        yield _joined(root, re.sub(r"^(\.\./)+", "", entry))
    yield _joined(root, entry)
    if _ABSOLUTE.match(entry):
        steps = entry.strip("/").split("/")
        yield from (_joined(root, "/".join(steps[start:])) for start in range(len(steps)))


def _joined(root: AnyPath, entry: str) -> AnyPath:
    if isinstance(root, Path):
        return Path(os.path.normpath(root / entry))
    for step in entry.split("/"):
        root = root.parent if step == ".." else root if step in ("", ".") else root / step
    return root


def _comparable(path: AnyPath) -> str:
    return str(path).replace(os.sep, "/").rstrip("/")


def _is_among(path: str, places: set[str]) -> bool:
    """Whether `path`, or a folder above it, is one of the `places`."""
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)
