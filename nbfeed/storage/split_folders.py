"""Detecting which split each file of a folder belongs to, so that splits are not mixed."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache

from nbfeed.findings.advice import Value
from nbfeed.findings.text import Text
from nbfeed.findings.wording import quote, quote_path
from nbfeed.storage.names import export_name, part_of
from nbfeed.storage.schema_files import UnreadableSchemaError, find_schema_file
from nbfeed.storage.store_paths import AnyPath, in_code

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("eval", "evaluation"), "eval"),
    "dev": "dev",
    "holdout": "holdout",
}


def split_word(word: str) -> str | None:
    """The usual name of the split that a word such as `Val` or `train2017` stands for."""
    return _SPLIT_WORDS.get(word.lower().rstrip("0123456789"))


def split_named_in(name: str) -> str:
    """The split words in a file's or a folder's name: `train` for `coco_train_extra.tfrecord`."""
    return "-".join(filter(None, map(split_word, re.split(r"[\W_]+", name))))


def record_splits(files: Iterable[AnyPath]) -> dict[str, list[AnyPath]]:
    """TFRecord files by split, going by their schema files and else by their names."""
    split_of, splits = cache(_split_of), defaultdict(list)
    for file in files:
        if split := split_of(file.with_name(export_name(file.name))):
            splits[split].append(file)
    return dict(splits)


def nested_splits(names: Iterable[str]) -> dict[str, list[str]]:
    """Paths within a folder by split, each cut after the subfolder or file that names the split."""
    splits: dict[str, dict[str, None]] = defaultdict(dict)
    for name in names:
        *folders, file = steps = name.split("/")
        # Of `key=value` folders only `split=` counts: `env=test` is a column like any other.
        words = ["" if "=" in (f := step.removeprefix("split=")) else f for step in folders]
        for depth, word in enumerate([*words, file], 1):
            if split := split_named_in(word):
                splits[split]["/".join(steps[:depth])] = None
                break
    return {split: list(places) for split, places in splits.items()}


def first_split(splits: Collection[str]) -> str:
    """The split that advice takes as its example."""
    return "train" if "train" in splits else min(splits)


def pick_advice(folder: AnyPath, splits: dict[str, list[AnyPath]], files: list[AnyPath]) -> str:
    """How to read one of the `record_splits` of the folder's `files`."""
    split = first_split(splits)
    chosen = sorted(file.name for file in splits[split])
    exports = set(map(export_name, chosen))
    pattern = common_glob(chosen)
    if len(exports) == 1:
        path = folder / exports.pop()
    elif chosen == sorted(file.name for file in files if fnmatchcase(file.name, pattern)):
        path = folder / pattern
    else:
        return f"to read {quote(split)}, list its files, such as {quote_path(chosen[0])}"
    return Text(f"to read {quote(split)}, pass the path ", Value(in_code(path)))


def common_glob(names: list[str]) -> str:
    """A pattern for all names that start as these do."""
    return glob.escape(os.path.commonprefix(names)) + "*"  # noqa: RUF071 - by character, on purpose


def _split_of(export: AnyPath) -> str:
    with suppress(UnreadableSchemaError):
        schema_file = find_schema_file(export)[1]
        if schema_file and schema_file.split and (part := part_of(export.name, schema_file.split)):
            return _SPLIT_WORDS.get(part.lower(), part)
    return split_named_in(export.name)
