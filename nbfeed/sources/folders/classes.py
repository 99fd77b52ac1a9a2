"""Class numbers that are the same in every split of a data set, or that the user sets."""

import re
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from typing import Any

from pandas.api.types import is_list_like

from nbfeed.findings.wording import names, quote
from nbfeed.sources.folders.listing import visible
from nbfeed.storage.split_folders import split_word
from nbfeed.storage.store_paths import AnyPath

Classes = list[str] | dict[int, str]

# Loaders need a subfolder, so unlabelled test images are often put into one such as these.
_PLACEHOLDER = re.compile(r"(test[_-]?)?(images?|imgs?)?|all|unknown|unlabell?ed", re.IGNORECASE)


def checked_classes(classes: Any) -> Classes | None:
    """The argument `classes` as a list or a dict. Raises for a mistake in it."""
    if classes is None:
        return None
    if isinstance(classes, str | bytes | set | frozenset) or not isinstance(classes, Iterable):
        raise TypeError(
            "classes must be a list of names, or a dict from label to name, "
            f"but got {quote(classes)}."
        )
    pairs = list(classes.items() if isinstance(classes, Mapping) else enumerate(classes))
    for label, name in pairs:
        if not (isinstance(label, Integral) and isinstance(name, str | Integral)):
            raise TypeError(
                "classes needs whole numbers as labels and text as names, "
                f"but has the label {quote(label)} with the name {quote(name)}."
            )
    by_label = dict(sorted((int(label), str(name)) for label, name in pairs))
    if not by_label or len(set(by_label.values())) < len(by_label):
        raise ValueError(f"classes must name each class once, but got {quote(classes)}.")
    return by_label if isinstance(classes, Mapping) else list(by_label.values())


def class_colours(classes: Any) -> dict[tuple[int, ...], int] | None:
    """The label of each colour, if `classes` is a dict from name to colour."""
    if not isinstance(classes, Mapping) or not any(map(is_list_like, classes.values())):
        return None
    labels: dict[tuple[int, ...], int] = {}
    for label, (name, colour) in enumerate(classes.items()):
        parts = tuple(colour) if is_list_like(colour) else ()
        if len(parts) != 3 or not all(isinstance(p, Integral) and p in range(256) for p in parts):
            raise ValueError(
                f"classes gives {quote(name)} the colour {quote(colour)}. A colour is three whole "
                "numbers from 0 to 255, for red, green and blue."
            )
        if labels.setdefault(tuple(map(int, parts)), label) != label:
            raise ValueError(f"classes has the colour {quote(colour)} twice. Keep one class of it.")
    return labels


def by_label(classes: Classes, first_label: int) -> dict[int, str]:
    """Each label's name. A list counts from `first_label`."""
    return dict(classes) if isinstance(classes, dict) else dict(enumerate(classes, first_label))


def in_order(class_names: Iterable[str]) -> list[str]:
    """The distinct names, sorted as numbers if all are whole numbers, and otherwise as text."""
    ordered = sorted(set(class_names))
    are_numbers = all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in ordered)
    return sorted(ordered, key=int) if are_numbers else ordered


def labels_of(used: Collection[str], class_names: Mapping[int, str]) -> dict[str, int]:
    """The label of each `used` name. Names that are all labels, such as `7`, stand for those."""
    labels = {name: label for label, name in class_names.items()}
    if not (unknown := in_order(set(used) - set(labels))):
        return labels
    if all(name.isdecimal() and int(name) in class_names and name not in labels for name in used):
        return {name: int(name) for name in used}
    raise ValueError(
        f"The data has {names(unknown)}, which classes lacks: it has {names(labels)}. "
        "List every class."
    )


def class_folders(folder: AnyPath) -> list[str]:
    """The names of the subfolders of `folder`, and of those of its sibling splits."""

    def subfolders(split: AnyPath) -> list[str]:
        return [entry.name for entry in visible(split) if entry.is_dir() and entry.name]

    def is_labelled(folders: list[str]) -> bool:
        return not all(map(_PLACEHOLDER.fullmatch, folders))

    if not is_labelled(folders := subfolders(folder)):
        return folders
    others = (subfolders(sibling) for sibling in sibling_splits(folder) if sibling.is_dir())
    return folders + [name for other in others if is_labelled(other) for name in other]


def sibling_splits(path: AnyPath) -> list[AnyPath]:
    """The counterparts of `path` in the other splits, going by its name or by its folder's.

    `data/train` has `data/val`, `train/boxes` has `test/boxes`, and `a_train.json` `a_val.json`.
    """
    path = path.absolute()
    path = path.resolve() if path.name == ".." else path
    if siblings := _named_alike(path):
        return siblings
    cousins = (folder / path.name for folder in _named_alike(path.parent))
    return [cousin for cousin in cousins if cousin.exists()]


def _named_alike(path: AnyPath) -> list[AnyPath]:
    """The entries beside `path` whose names differ from its name only in their split."""
    splits, rest = _split_and_rest(path.name)
    if not splits:
        return []
    try:
        entries = {entry.name: _split_and_rest(entry.name) for entry in visible(path.parent)}
    except PermissionError:  # the user may read only this split
        return []
    alike = {name: other for name, (other, words) in entries.items() if other and words == rest}
    if set(alike.values()) <= {splits}:
        return []
    return [path.parent / name for name in alike if name != path.name]


def _split_and_rest(name: str) -> tuple[str, list[str]]:
    words = re.split(r"[\W_]+", name)
    return "-".join(filter(None, map(split_word, words))), [w for w in words if not split_word(w)]
