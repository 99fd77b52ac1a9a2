"""A COCO JSON file: lists of images, categories and annotations, joined by their ids."""

import json
from collections import Counter
from contextlib import suppress
from typing import Any

from nbfeed.findings.wording import printable, quote, quote_path
from nbfeed.sources.folders.annotations import (
    AnnotatedImage,
    Annotations,
    Corners,
    matched,
    number,
    stated_size,
    unusable,
)
from nbfeed.sources.folders.classes import sibling_splits
from nbfeed.sources.folders.listing import about_files
from nbfeed.storage.store_paths import AnyPath


def read_coco(path: AnyPath, files: list[str]) -> Annotations:
    images, annotations, class_names = _lists(path)
    ids = Counter(image.id for image in images)
    by_id = {image.id: image for image in images}
    bad_ids = {key for key, count in ids.items() if count > 1}
    problems = [f"{quote(i.file)} shares the id {quote(i.id)}" for i in images if i.id in bad_ids]
    for entry in annotations:
        if (image := by_id.get(image_id := _id(entry.get("image_id")))) is None:
            problems.append(f"{quote(path.name)} lists no image of the id {quote(image_id)}")
            continue
        try:
            image.boxes.append(_box(entry.get("bbox")))
            image.labels.append(_label(entry.get("category_id"), class_names))
        except ValueError as error:
            problems.append(f"{quote(image.file)} {error}")
            bad_ids.add(image.id)

    matches = matched([image.file for image in images], files)
    absent = [image.file for image, file in zip(images, matches, strict=True) if file is None]
    kept = []
    for image, file in zip(images, matches, strict=True):
        if file is not None and image.id not in bad_ids:
            image.file = file
            kept.append(image)
    named = set(matches)
    findings = [
        *unusable(problems),
        *about_files(
            "bad-annotation",
            absent,
            "image",
            f"named in {quote(path.name)} but not found in the folder, and so left out",
            "put the files in the folder, or correct their names",
        ),
        *about_files(
            "unused-files",
            [file for file in files if file not in named],
            "image",
            f"not listed in {quote(path.name)}, and so left out",
            "that is right if they belong to another split; otherwise list them under 'images'",
        ),
    ]
    if 0 in class_names and (_has_category_0(annotations) or _sibling_has_category_0(path)):
        class_names = {label + 1: name for label, name in class_names.items()}
        for image in kept:
            image.labels = [label + 1 for label in image.labels]
    else:  # the Object Detection API keeps 0 for the background
        class_names.pop(0, None)
    return Annotations(kept, class_names, findings)


def _has_category_0(annotations: list[dict[str, Any]]) -> bool:
    return any(_id(entry.get("category_id")) == "0" for entry in annotations)


def _sibling_has_category_0(path: AnyPath) -> bool:
    """Whether another split has such boxes. Its labels are then raised, and so must these be."""
    for sibling in sibling_splits(path):
        with suppress(ValueError):  # it is not COCO, and so no split of this data set
            if sibling.is_file() and _has_category_0(_lists(sibling)[1]):
                return True
    return False


def _lists(path: AnyPath) -> tuple[list[AnnotatedImage], list[dict[str, Any]], dict[int, str]]:
    try:
        data = json.loads(path.read_bytes(), object_hook=_without_outlines)
        images = [
            AnnotatedImage(
                str(entry["file_name"]),
                _id(entry["id"]),
                stated_size(entry.get("width"), entry.get("height")),
            )
            for entry in data["images"]
        ]
        class_names: dict[int, str] = {}
        for category in data.get("categories") or ():
            label, name = int(_id(category["id"])), str(category["name"])
            if category["name"] is None or not name.strip():
                raise ValueError(f"the category {quote(label)} has no name")
            if class_names.setdefault(label, name) != name or abs(label) >= 2**63 - 1:
                raise ValueError(f"the category id {quote(label)} is used twice, or is too large")
        annotations = [{**entry} for entry in data.get("annotations") or ()]
        return images, annotations, dict(sorted(class_names.items()))
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        reason = f"an entry lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise ValueError(
            f"{quote_path(path)} cannot be read as COCO JSON ({printable(reason)}). It needs the "
            "lists 'images', 'annotations' and 'categories'. For Pascal VOC, name the XML folder."
        ) from None


def _without_outlines(entry: dict[str, Any]) -> dict[str, Any]:
    """The `entry` without outlines and keypoints, which take most of a file's memory."""
    entry.pop("segmentation", None)
    entry.pop("keypoints", None)
    return entry


def _id(value: Any) -> str:
    """An id as text, since writers mix `7`, `7.0` and `"7"`."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _box(value: Any) -> Corners:
    if not isinstance(value, list) or len(value) != 4:
        raise ValueError(f"has {quote(value)} as a bbox")
    x, y, width, height = (number(value, "part of a bbox") for value in value)
    return x, y, x + width, y + height


def _label(value: Any, class_names: dict[int, str]) -> int:
    label = value if type(value) is int else number(value, "a category_id")
    if label not in class_names:
        raise ValueError(f"has the category_id {quote(value)}, which 'categories' lacks")
    return int(label)
