"""Refusing to feed or export a path that is not one whole split.

A folder of several would train on its test rows, and one that lacks shards would lose rows.
A list of paths or a glob is the user's own choice, and is never refused.
"""

import glob
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from nbfeed.findings import DataError, finding, raise_any
from nbfeed.findings.advice import PythonOnly, ReadSplit, Value
from nbfeed.findings.text import Text
from nbfeed.findings.wording import names, quote, quote_path
from nbfeed.records.reading.location import locate, record_files
from nbfeed.records.reading.tfds import folder_of
from nbfeed.sources.folders.listing import PARQUET_SUFFIXES, is_image_folder, visible, walk
from nbfeed.sources.reader import Records
from nbfeed.storage.paths import absent_shards, has_incomplete_set, shown_path
from nbfeed.storage.remote.listings import cached_listings
from nbfeed.storage.split_folders import (
    common_glob,
    first_split,
    nested_splits,
    pick_advice,
    record_splits,
    split_named_in,
    split_word,
)
from nbfeed.storage.store_paths import AnyPath, in_code, is_folder
from nbfeed.storage.user_paths import as_name, as_path, is_path

Input = TypeVar("Input")


@cached_listings()
def one_split(x: Input, *, prefers_parquet: bool = False) -> Input:
    """`x` itself, or `DataError` if it is a folder of several splits, or records opened on one.

    It also raises for a name or a folder whose shards are not all there.
    With `prefers_parquet`, a folder stands for its Parquet files even if it has TFRecord files too.
    """
    if is_path(x):
        _require_all_shards(as_path(x))
    folder: Any = x._data.location.folder if isinstance(x, Records) else x
    if not is_path(folder) or not is_folder(folder := shown_path(as_path(folder), Path.cwd())):
        return x
    if is_image_folder(folder):
        splits, advice = _nested_splits_and_advice(folder, _image_subfolders(folder))
    elif not prefers_parquet and (files := record_files(folder, Path.cwd())):
        splits, advice = _record_splits_and_advice(folder, files)
    else:
        splits, advice = _nested_splits_and_advice(
            folder, list(filter(_is_read_as_parquet, walk(folder)))
        )
    if len(splits) > 1:
        message = f"{quote_path(folder)} holds the splits {names(splits)}, which must not be mixed"
        raise DataError([finding("unnamed-split", message, advice, severity="error")])
    return x


def _require_all_shards(path: AnyPath) -> None:
    if glob.has_magic(str(path)) or path.is_file():
        return
    if isinstance(path, Path) and not has_incomplete_set(path if path.is_dir() else path.parent):
        return
    if not any(absent_shards(record_files(path, Path.cwd()))):
        return
    advice = "copy the missing files; to use those that are there, name them with a glob"
    missing = locate([as_name(path)], Path.cwd()).missing_shards
    raise_any(replace(problem, severity="error", help=advice) for problem in missing)


def _record_splits_and_advice(folder: AnyPath, files: list[AnyPath]) -> tuple[list[str], str]:
    if tfds := folder_of(files[0]):
        present = sorted(split for split in tfds.splits if tfds.paths(split))
        return present, Text("pass ", ReadSplit(first_split(present), "open_tfrecord"))
    splits = record_splits(files)
    return sorted(splits), pick_advice(folder, splits, files) if len(splits) > 1 else ""


def _nested_splits_and_advice(folder: AnyPath, files: list[str]) -> tuple[list[str], str]:
    """The splits of images or Parquet files, which may be in subfolders, and advice."""
    if len(splits := nested_splits(files)) < 2:
        return [], ""
    first = first_split(splits)
    places = [folder / name for name in splits[first]]
    if len(places) == 1:
        return sorted(splits), Text(
            f"to read {quote(first)}, pass the path ", Value(in_code(places[0]))
        )
    advice = f"move the files of {quote(first)} into a folder of their own, and pass that"
    pattern = common_glob(list(map(str, places)))
    wanted = (str(place) for place in places if place.is_file())
    if isinstance(folder, Path) and set(glob.glob(pattern)) == set(wanted):
        call = f"pyarrow.parquet.read_table(sorted(glob.glob({pattern!r})))"
        advice += Text(PythonOnly(f"; or pass {call}"))
    return sorted(splits), advice


def _image_subfolders(folder: AnyPath) -> list[str]:
    """The subfolders that may be splits. Among classes, `bullet_train` is not one."""
    subfolders = [entry.name for entry in visible(folder) if entry.is_dir()]
    are_all_splits = all(map(split_named_in, subfolders))
    return [name for name in subfolders if are_all_splits or split_word(name)]


def _is_read_as_parquet(name: str) -> bool:
    is_skipped = any(step.startswith("_") for step in name.split("/"))  # as Arrow skips it
    suffix = os.path.splitext(name)[1].lower()  # Hive gives its files none
    return suffix in (*PARQUET_SUFFIXES, "") and not is_skipped
