"""Annotations in any format, and matching their file names to the folder's files."""

import math
import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, joined, quote
from nbfeed.sources.folders.classes import labels_of
from nbfeed.storage.cells import StoreName, read_named
from nbfeed.storage.names import fold_case
from nbfeed.storage.store_paths import AnyPath

Corners = tuple[float, float, float, float]

_MAX_FILE_BYTES = 16 << 20


@dataclass(slots=True)
class AnnotatedImage:
    """One image's annotation. `size` is 0 by 0 if not stated. Boxes are corners."""

    file: str
    id: str
    size: tuple[int, int] = (0, 0)
    boxes: list[Corners] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Annotations:
    """The usable annotations. Their boxes are in pixels, unless they `are_fractions`.

    `label_folders` has the folders that were read although the user did not name them.
    """

    images: list[AnnotatedImage]
    class_names: dict[int, str]
    findings: list[Finding]
    are_fractions: bool = False
    label_folders: list[AnyPath] = field(default_factory=list)

    def renumbered(self, class_names: dict[int, str]) -> "Annotations":
        """The same boxes, with the labels that their classes have in `class_names`."""
        used = {self.class_names[label] for image in self.images for label in image.labels}
        labels = labels_of(used, class_names)
        images = [
            replace(image, labels=[labels[self.class_names[label]] for label in image.labels])
            for image in self.images
        ]
        return replace(self, images=images, class_names=class_names)


def read_annotation_file(name: str) -> bytes:
    """The bytes of one image's annotation. Raises ValueError or OSError with the problem."""
    is_file = isinstance(name, StoreName) or os.path.isfile(name)
    if not is_file or len(data := read_named(name, _MAX_FILE_BYTES + 1)) > _MAX_FILE_BYTES:
        raise ValueError("is not a regular file of at most 16 MiB")
    return data


def number(value: Any, what: str) -> float:
    """A number or its text as a float. Raises ValueError with a problem that names `what`."""
    try:
        if not isinstance(value, bool) and math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"has {quote(value)} as {what}")


def stated_size(width: Any, height: Any) -> tuple[int, int]:
    try:
        columns, rows = (round(number(side, "a size")) for side in (width, height))
    except ValueError:
        return 0, 0
    return (columns, rows) if 0 < columns < 2**31 and 0 < rows < 2**31 else (0, 0)


def unusable(problems: Sequence[str]) -> list[Finding]:
    """The finding for `problems`, if any. Each is a sentence that starts with a file's name."""
    if not problems:
        return []
    message = (
        f"{counted(len(problems), 'annotation')} cannot be used, and any image that such a one "
        f"describes is left out: {joined(problems, 5)}"
    )
    advice = "correct the annotations; with only some of its boxes, an image would mislead a model"
    return [finding("bad-annotation", message, advice, count=len(problems))]


def matched(wanted: Sequence[str], files: Sequence[str]) -> list[str | None]:
    """The file that each name means, if just one fits. Only `files` can be reached.

    Names are tried as they are, then in any letter case, then with any suffix, and then with more
    or fewer folders before them. A file that one name has taken is not given to a looser one.
    """
    names = [posixpath.normpath(name.replace("\\", "/")) for name in wanted]
    unused = set(files)
    matches: list[str | None] = [name if name in unused else None for name in names]
    spellings: list[tuple[Callable[[str], str], Callable[[str], str], bool]] = [
        (fold_case, fold_case, False),
        (_stem, _stem, False),
        (fold_case, _stem, False),
        (fold_case, fold_case, True),
        (_stem, _stem, True),
    ]
    for of_name, of_file, is_partial in spellings:
        if not (unmatched := [index for index, file in enumerate(matches) if file is None]):
            break
        unused -= set(matches)
        whole, tails = defaultdict(list), defaultdict(list)
        for file in unused:
            whole[key := of_file(file)].append(file)
            for tail in _tails(key) if is_partial else ():
                tails[tail].append(file)
        for index in unmatched:
            key = of_name(names[index])
            fits = whole.get(key) or tails.get(key) or []
            if is_partial and not fits:
                fits = next((whole[tail] for tail in _tails(key) if tail in whole), [])
            matches[index] = fits[0] if len(fits) == 1 else None
        if is_partial:  # two paths that end alike cannot both mean the one file
            claims = defaultdict(set)
            for index in unmatched:
                claims[matches[index]].add(names[index])
            for index in unmatched:
                matches[index] = matches[index] if len(claims[matches[index]]) == 1 else None
    return matches


def _stem(name: str) -> str:
    return posixpath.splitext(fold_case(name))[0]


def _tails(path: str) -> list[str]:
    parts = path.rsplit("/", 32)
    return ["/".join(parts[start:]) for start in range(1, len(parts))]
