"""YOLO labels: a text file for each image, with a line for each box or outline."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from nbfeed.findings import Finding
from nbfeed.findings.wording import counted, printable, quote, quote_path
from nbfeed.kinds.images.headers import format_named
from nbfeed.sources.folders.annotations import (
    AnnotatedImage,
    Annotations,
    Corners,
    matched,
    number,
    read_annotation_file,
    unusable,
)
from nbfeed.sources.folders.classes import Classes, by_label
from nbfeed.sources.folders.data_yaml import DataYaml, data_yaml_in
from nbfeed.sources.folders.listing import about_files, visible, walk
from nbfeed.storage.cells import cells_in, map_file_names
from nbfeed.storage.remote.stores import StoreError
from nbfeed.storage.split_folders import split_word
from nbfeed.storage.store_paths import AnyPath

NAME_FILES = ("classes.txt", "classes.names", "obj.names", "_darknet.labels")
_NOT_LABELS = re.compile(r"(.*/)?(classes|readme.*|license)\.txt", re.IGNORECASE)
_MAX_CLASS = 2**31


@dataclass(frozen=True)
class _Format:
    """What a data set says of its lines. `class_names` is by label, so from 1, and may be empty."""

    class_names: Mapping[int, str]
    has_keypoints: bool = False

    @classmethod
    def of(cls, data: DataYaml) -> "_Format":
        class_names = {number + 1: name for number, name in data.class_names.items()}
        return cls(class_names, "kpt_shape" in data.entries)


def is_label_file(name: str) -> bool:
    return name.lower().endswith(".txt") and not _NOT_LABELS.fullmatch(name)


def read_yolo_folder(folder: AnyPath, files: list[str], classes: Classes | None) -> Annotations:
    """The labels in `folder`, each for the one of the image `files` that has its stem."""
    texts = [name for name in walk(folder) if name.lower().endswith(".txt")]
    images = matched(texts, files)
    label_files = {image: text for text, image in zip(texts, images, strict=True) if image}
    cells = dict(zip(label_files, cells_in(folder, label_files.values()), strict=True))
    read = _read(files, cells, _format_near(folder.absolute()), classes)
    used = set(label_files.values())
    read.findings.extend(_without_images([name for name in texts if name not in used]))
    return read


def read_yolo_data(
    data: DataYaml, folder: AnyPath, files: list[str], classes: Classes | None
) -> Annotations:
    """The labels of the `files` in `folder`, from where Ultralytics looks for them."""
    cells, strays, label_folders = {}, [], []
    by_folder: dict[str, list[str]] = {}
    for name in files:
        by_folder.setdefault(posixpath.dirname(name), []).append(name)
    for subfolder, images in by_folder.items():
        labels = _label_folder(images_folder := folder / subfolder if subfolder else folder)
        label_folders.append(labels)
        texts = [e.name for e in visible(labels) if e.name.lower().endswith(".txt")]
        # Images of another split may lie beside these.
        others = (e.name for e in visible(images_folder) if format_named(e.name))
        stems = {posixpath.splitext(name)[0] for name in others}
        partners = matched(texts, images)
        for text, cell, image in zip(texts, cells_in(labels, texts), partners, strict=True):
            if image is not None:
                cells[image] = cell
            elif text[:-4] not in stems:
                strays.append(text)
    read = _read(files, cells, _Format.of(data), classes)
    read.findings.extend(_without_images(strays))
    return replace(read, label_folders=label_folders)


def _label_folder(images: AnyPath) -> AnyPath:
    """The path with `labels` for its last `images`, if that exists, or else the folder itself."""
    above, steps = images, list[str]()
    while above.name and above.name.lower() != "images":
        above, steps = above.parent, [above.name, *steps]
    labels = above.parent / "/".join(["labels", *steps])
    return labels if above.name and labels.is_dir() else images


def _format_near(folder: AnyPath) -> _Format:
    """The class names in the nearest file that has them, up to two folders above the labels."""
    for place in (folder, folder.parent, folder.parent.parent):
        try:
            if (path := data_yaml_in(place)) is not None:
                return _Format.of(DataYaml.read(path))
        except PermissionError:
            break
        for name in NAME_FILES:
            if (place / name).is_file():
                return _Format(dict(enumerate(_listed_names(place / name), 1)))
    return _Format({})


def _listed_names(path: AnyPath) -> list[str]:
    try:
        lines = [line.strip() for line in path.read_bytes().decode("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        lines = ["\0"]
    if any("\0" in line for line in lines):
        raise ValueError(f"{quote_path(path)} is not UTF-8 text. Save it as UTF-8.")
    while lines and not lines[-1]:
        lines.pop()
    if "" in lines:
        raise ValueError(
            f"Line {lines.index('') + 1} of {quote_path(path)} is empty, so the numbers of the "
            "classes after it are unclear. Remove the line, or put a name on it."
        )
    return lines


def _read(
    files: list[str], label_files: dict[str, str], format: _Format, classes: Classes | None
) -> Annotations:
    # Names that the data set has too are renumbered later. Others name YOLO's numbers.
    wanted = {} if classes is None else by_label(classes, 1)
    if wanted and set(wanted.values()).isdisjoint(format.class_names.values()):
        format = replace(format, class_names=wanted)
    kept, problems = [], []
    texts = map_file_names(_text, label_files.values())
    for (file, cell), text in zip(label_files.items(), texts, strict=True):
        shown = quote(posixpath.basename(cell.replace("\\", "/")))
        if isinstance(text, Exception):
            problems.append(f"{shown} {printable(str(text))}")
            continue
        image, earlier_problems = AnnotatedImage(file, file), len(problems)
        for line_number, line in enumerate(text.splitlines(), 1):
            try:
                if words := line.partition("#")[0].split():
                    image.boxes.append(_box(words[1:], format))
                    image.labels.append(_label(words[0], format))
            except ValueError as error:
                problems.append(f"line {line_number} of {shown} {error}")
        if len(problems) == earlier_problems:
            kept.append(image)
    unlabelled = [file for file in files if file not in label_files]
    kept += [AnnotatedImage(file, file) for file in unlabelled]
    findings = [
        *unusable(problems),
        *about_files(
            "bad-annotation",
            unlabelled,
            "image",
            "without a label file, and so taken to show no objects",
            "if they are not labelled yet, move them out of the folder",
            "warning" if len(unlabelled) > len(label_files) else "info",
        ),
    ]
    used = sorted({label for image in kept for label in image.labels})
    class_names = dict(format.class_names) or {label: str(label - 1) for label in used}
    return Annotations(kept, class_names, findings, are_fractions=True)


def _without_images(texts: list[str]) -> Iterator[Finding]:
    return about_files(
        "bad-annotation",
        [name for name in filter(is_label_file, texts) if not split_word(name[:-4])],
        "label file",
        "without an image of the same stem, and so left out",
        "put the images in the folder, or correct the names",
    )


def _text(name: str) -> str | Exception:
    try:
        text = read_annotation_file(name).decode("utf-8-sig")
    except StoreError:
        raise
    except UnicodeDecodeError:
        return ValueError("is not UTF-8 text")
    except (OSError, ValueError) as error:
        return error
    return ValueError("is not UTF-8 text") if "\0" in text else text


def _label(word: str, format: _Format) -> int:
    value = number(word, "its class number")
    if not (value.is_integer() and 0 <= value < _MAX_CLASS):
        raise ValueError(f"has {quote(word)} as its class number")
    if format.class_names and value + 1 not in format.class_names:
        known = counted(len(format.class_names), "class")
        raise ValueError(f"has the class {value:.0f}, but the names are of {known}, counted from 0")
    return int(value) + 1


def _box(words: list[str], format: _Format) -> Corners:
    values = [number(word, "a coordinate") for word in words]
    if len(values) == 4 or (format.has_keypoints and len(values) > 4):
        x, y, width, height = values[:4]
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if len(values) < 6 or len(values) % 2:
        raise ValueError(
            f"has {counted(len(values) + 1, 'value')}, and not a class with a box of 4 numbers "
            "or an outline of 3 or more points, separated by spaces"
        )
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
