"""`images`, which lists a folder and reads its annotations."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.columns import Chunk, Column, ColumnData, Table
from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.dense import ChunkData, DenseData
from nbfeed.columns.files import FileData, Files
from nbfeed.findings import DataError, Finding, finding, raise_any, warn
from nbfeed.findings.advice import Option, ReadSplit
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, names, quote, quote_path
from nbfeed.kinds.images.headers import SUFFIXES
from nbfeed.kinds.images.keys import CORNERS, ENCODED, LABEL, TEXT
from nbfeed.kinds.masks.converted import ConvertedMasks
from nbfeed.kinds.masks.pixels import from_colours
from nbfeed.schema.fields import Field, Form, Role
from nbfeed.schema.types import ColumnType
from nbfeed.sources.folders import layouts
from nbfeed.sources.folders.annotations import AnnotatedImage, Annotations
from nbfeed.sources.folders.classes import (
    by_label,
    checked_classes,
    class_colours,
    class_folders,
    in_order,
    labels_of,
)
from nbfeed.sources.folders.coco import read_coco
from nbfeed.sources.folders.data_yaml import YAML_SUFFIXES, DataYaml, data_yaml_in
from nbfeed.sources.folders.listing import Listing, about_files, walk
from nbfeed.sources.folders.masks import has_mask_tag, paired
from nbfeed.sources.folders.source import FolderSource
from nbfeed.sources.folders.voc import read_voc, xml_files
from nbfeed.sources.folders.yolo import is_label_file, read_yolo_data, read_yolo_folder
from nbfeed.storage.cells import cells_in
from nbfeed.storage.disk import annotation_files, stamp_of
from nbfeed.storage.remote.listings import cached_listings
from nbfeed.storage.split_folders import first_split, split_word
from nbfeed.storage.store_paths import AnyPath, StorePath
from nbfeed.storage.user_paths import as_path, is_path

_NEVER_IMAGES = (".txt", ".md", ".csv", ".db", ".ini", ".yaml", ".yml")
_ANNOTATIONS = (".xml", ".json")
_KINDS_OF_ANNOTATIONS = (
    "Name a COCO JSON file, a folder of Pascal VOC XML or of YOLO text files, or a data.yaml."
)


class Images:
    """What `images` returns: a folder's listing, and its labels."""

    @cached_listings()
    def __init__(
        self,
        folder: Any,
        annotations: Any = None,
        filesystem: Any = None,
        *,
        masks: Any = None,
        classes: Any = None,
        split: str | None = None,
    ) -> None:
        if annotations is not None and masks is not None:
            raise ValueError("Images are read with annotations or with masks. Pass one of them.")
        self._colours = class_colours(classes)
        self._classes = checked_classes(list(classes) if self._colours else classes)
        self._split = split
        self._shown = _path("folder", folder, filesystem)
        listing = _listing(self._shown, "images")
        self._folder = self._shown.absolute()
        self._files = listing.images
        self._masks: list[str] = []
        self._columns: list[Column] = []
        self._stated_sizes: Any = None
        self._class_names: dict[int, str] = {}
        self.findings: tuple[Finding, ...] = ()
        self._label_folders: list[AnyPath] = []
        roots = [self._folder]
        if annotations is not None:
            self._annotated(path := _path("annotations", annotations, filesystem))
            roots.append(path.absolute())
        elif masks is not None:
            self._with_masks(_path("masks", masks, filesystem))
        else:
            self._by_layout(listing)
        outside = [folder for folder in self._label_folders if not _is_within(folder, roots[0])]
        has_boxes = self._stated_sizes is not None
        self._annotation_roots: list[AnyPath] = [*roots, *outside] if has_boxes else []
        self._stamp = stamp_of(self.annotation_files())
        self._read_again: Callable[[], Images] = partial(
            Images, *roots, classes=classes, split=split
        )
        if self._split is not None:
            raise ValueError(
                f"split chooses among those of a YOLO data.yaml, but {quote_path(self._shown)} is "
                "read without one. Name the split's folder instead."
            )

    def __len__(self) -> int:
        return len(self._files)

    def __repr__(self) -> str:
        parts = [counted(len(self), "image") + (" with masks" if self._masks else "")]
        if self._class_names or not self._masks:
            parts.append(counted(len(self._class_names), "class"))
        return f"<Images: {quote_path(self._shown)}, {', '.join(parts)}>"

    @property
    def class_names(self) -> dict[int, str]:
        """Each label's name."""
        return dict(self._class_names)

    def annotation_files(self) -> list[Path]:
        """The files on the local disk that the boxes may have been read from."""
        local = (root for root in self._annotation_roots if isinstance(root, Path))
        return [file for root in local for file in annotation_files(root)]

    def source(self, y: Any = None) -> FolderSource:
        """A source of the files as they are now, with the targets `y`."""
        if self._stamp != stamp_of(self.annotation_files()):
            return self._read_again().source(y)
        raise_any(self.findings)
        key = "image" if self._stated_sizes is None else ENCODED
        paths = object_array(cells_in(self._folder, self._files), len(self))
        with cached_listings():
            if isinstance(self._folder, StorePath):
                self._folder.list_tree()
            data = FileData.of(Files(paths), key, self._stated_sizes)
            columns = [Column(Field(key, data.type, content="image"), data), *self._columns]
            if self._masks:
                masks: ColumnData = FileData.of(Files(object_array(self._masks, len(self))), "mask")
                if self._colours:
                    masks = ConvertedMasks(masks, partial(from_colours, self._colours))
                classes = tuple(self._class_names.items())
                field = Field("mask", masks.type, Role.TARGET, classes=classes, content="mask")
                columns.append(Column(field, masks))
        forms: dict[Role, Form] = {Role.FEATURE: "dict"}
        if any(column.field.target for column in columns):
            forms[Role.TARGET] = "array"
        return FolderSource(Table.of(columns, forms), self.findings, y)

    def _by_layout(self, listing: Listing) -> None:
        """Read the folder as YOLO data, as images beside their labels, or else by class."""
        pairs = layouts.pairs_in(listing)
        if layouts.has_label_files(listing) and (data := data_yaml_in(self._shown)):
            self._annotated(data)
        elif not pairs:
            self._by_subfolder(listing)
        elif layouts.is_whole_folder(pairs, listing):
            inner, option, labels = pairs[0]
            path, prefix = self._shown / labels, inner and f"{inner}/"
            self._shown, self._folder = self._shown / inner, self._folder / inner
            self._files = [n.removeprefix(prefix) for n in self._files if n.startswith(prefix)]
            (self._with_masks if option == "masks" else self._annotated)(path)
        else:
            self.findings = (layouts.unchosen_pair(self._shown, pairs),)

    def _by_subfolder(self, listing: Listing) -> None:
        nested = [name for name in listing.images if _subfolder(name)]
        self._files, used = nested or listing.images, set(map(_subfolder, nested))
        if nested:
            classes = self._classes or in_order([*class_folders(self._folder), *used])
            self._class_names = by_label(classes, 0)
            label_of = labels_of(used, self._class_names)
            labels = np.array([label_of[_subfolder(name)] for name in nested], np.int64)
            self._add("label", DenseData(labels), Role.TARGET, is_named=True)
        elif self._classes:
            raise ValueError(
                f"classes is set, but {quote_path(self._shown)} has no subfolders of images. "
                "Leave it out, or pass annotations or masks."
            )
        self.findings = tuple(self._folder_findings(listing, bool(nested)))

    def _folder_findings(self, listing: Listing, has_classes: bool) -> Iterator[Finding]:
        classes = self._class_names.values()
        splits = set(map(split_word, classes))
        # `test1` and `test2` name one split, and so are more likely classes.
        if has_classes and None not in splits and (len(splits) > 1 or len(classes) == 1):
            yield finding(
                "bad-annotation",
                f"the subfolders {names(classes)} are taken as classes, but look like splits",
                "name one of the subfolders instead",
                severity="error" if len(classes) > 1 else None,
            )
        yield from about_files(
            "unused-files",
            [name for name in listing.images if has_classes and not _subfolder(name)],
            "image",
            "in no class's subfolder, and so left out",
            "move each into the subfolder of its class",
            "warning",
        )
        others = [name for name in listing.others if not name.lower().endswith(_NEVER_IMAGES)]
        may_annotate = any(name.lower().endswith(_ANNOTATIONS) for name in others)
        yield from about_files(
            "unused-files",
            others,
            "file",
            "not named as images are, and so left out",
            Text("for COCO JSON or Pascal VOC XML, pass ", Option("annotations"))
            if may_annotate
            else "give any that is an image its suffix, such as .jpg",
        )

    def _with_masks(self, path: AnyPath) -> None:
        masks, folder = _listing(path, "masks").images, path.absolute()
        inner, outer = (f"{p.resolve()}/".replace(os.sep, "/") for p in (folder, self._folder))
        if inner == outer:
            masks = list(filter(has_mask_tag, masks))
        if inner.startswith(outer):  # the masks were listed among the images
            listed = {inner.removeprefix(outer) + name for name in masks}
            self._files = [name for name in self._files if name not in listed]
        pairs, findings = paired(self._files, masks)
        self._files, self._masks = list(pairs), cells_in(folder, pairs.values())
        self._class_names = by_label(self._classes or [], 0)
        self._keep_findings(findings, "masks", path)
        self._refuse_mixed_splits("masks", path)

    def _annotated(self, path: AnyPath) -> None:
        if not (path.is_dir() or path.is_file()):
            raise FileNotFoundError(f"{quote_path(path)} does not exist. {_KINDS_OF_ANNOTATIONS}")
        if (read := self._read_annotations(path)) is None:
            return
        self._label_folders = read.label_folders
        if self._classes is not None:
            read = read.renumbered(by_label(self._classes, 1))
        rows = sorted(read.images, key=lambda image: image.file.split("/"))
        self._files, self._class_names = [image.file for image in rows], read.class_names
        self._stated_sizes = np.array([image.size for image in rows], np.int64).reshape(-1, 2)
        self._add("image/filename", _text(self._files))
        self._add("image/source_id", _text([image.id for image in rows]))
        self._add_boxes(rows, "float32" if read.are_fractions else "float64")
        self._keep_findings(read.findings, "annotations", path)

    def _read_annotations(self, path: AnyPath) -> Annotations | None:
        """The annotations in any format, or None if the findings refuse the folder."""
        if path.is_file():
            is_yolo = path.name.lower().endswith(YAML_SUFFIXES)
            return self._read_yolo_split(path) if is_yolo else read_coco(path, self._files)
        if xml_files(path):
            return read_voc(path, self._files)
        if not any(map(is_label_file, walk(path))):
            raise FileNotFoundError(
                f"The folder {quote_path(path)} holds no XML files and no YOLO text files. "
                f"{_KINDS_OF_ANNOTATIONS}"
            )
        if self._refuse_mixed_splits("annotations", path):
            return None
        return read_yolo_folder(path, self._files, self._classes)

    def _read_yolo_split(self, path: AnyPath) -> Annotations | None:
        data = DataYaml.read(path)
        splits = data.splits(self._folder, self._files)
        unlisted = sorted(set(self._files).difference(*splits.values())) if splits else []
        if self._split is not None:
            splits, self._split = data.only(str(self._split), splits), None
        if len(set(map(tuple, splits.values()))) > 1:
            way = Text("pass ", ReadSplit(first_split(splits), "nbfeed.images"))
            self.findings = (layouts.several_splits(self._shown, sorted(splits), way),)
            return None
        self._files = next(iter(splits.values()), self._files)
        if not splits and self._refuse_mixed_splits("annotations", path):
            return None
        read = read_yolo_data(data, self._folder, self._files, self._classes)
        problem = f"in no split of {quote(path.name)}, and so left out"
        advice = "move any that belong to the data into a split's folder"
        read.findings.extend(about_files("unused-files", unlisted, "image", problem, advice))
        absent = [name for split in list(splits)[:1] for name in data.absent_images(split)]
        problem, advice = "in the split's list, but missing", "copy them in, or correct the list"
        read.findings.extend(about_files("bad-annotation", absent, "image", problem, advice))
        return read

    def _refuse_mixed_splits(self, option: str, path: AnyPath) -> bool:
        refusal = tuple(layouts.mixed_splits(self._shown, self._files, option, path))
        self.findings = refusal or self.findings
        return bool(refusal)

    def _keep_findings(self, findings: list[Finding], option: str, path: AnyPath) -> None:
        """Keep the `findings`, or make one error of them if no image is left."""
        self.findings = tuple(findings)
        if not self._files:
            message = f"{quote_path(path)} gives no usable image in {quote_path(self._shown)}"
            message += "".join(f"; {f.message}" for f in findings if f.severity != "info")
            advice = f"name the folder that holds the images of these {option}"
            self.findings = (finding("missing-file", message, advice),)

    def _add_boxes(self, rows: list[AnnotatedImage], corner_dtype: str) -> None:
        offsets = starts_of([len(image.boxes) for image in rows])
        boxes = np.array([box for image in rows for box in image.boxes], np.float64).reshape(-1, 4)
        labels = [label for image in rows for label in image.labels]

        def lists(dtype: str, values: Any) -> ColumnData:
            return ChunkData(Chunk(ColumnType(dtype, (None,)), len(rows), values, offsets))

        for key, corners in zip(CORNERS, boxes.T, strict=True):
            with np.errstate(over="ignore"):
                self._add(key, lists(corner_dtype, corners.astype(corner_dtype)))
        self._add(LABEL, lists("int64", np.array(labels, np.int64)), is_named=True)
        self._add(TEXT, lists("text", _strings([self._class_names[label] for label in labels])))

    def _add(
        self, key: str, data: ColumnData, role: Role = Role.FEATURE, is_named: bool = False
    ) -> None:
        classes = tuple(self._class_names.items()) if is_named else ()
        self._columns.append(Column(Field(key, data.type, role, classes=classes), data))


def _listing(folder: AnyPath, what: str) -> Listing:
    """The files of a folder that has to hold images. `what` is "images" or "masks"."""
    if not folder.is_dir():
        raise (NotADirectoryError if folder.exists() else FileNotFoundError)(
            f"{quote_path(folder)} is no folder. Name the one that holds the {what}."
        )
    listing = Listing.of(folder.absolute())
    if not listing.images:
        raise FileNotFoundError(
            f"The folder {quote_path(folder)} holds no {what}. They are known by their "
            f"suffixes: {', '.join(sorted(SUFFIXES))}."
        )
    _require_readable_keys(folder.absolute(), listing.images)
    return listing


def _is_within(path: AnyPath, folder: AnyPath) -> bool:
    return isinstance(path, Path) and isinstance(folder, Path) and path.is_relative_to(folder)


def _subfolder(name: str) -> str:
    """The first folder in an image's path, or "" if it has none. A key may repeat a slash."""
    folder, slash, _ = name.lstrip("/").partition("/")
    return folder if slash else ""


def _require_readable_keys(folder: AnyPath, images: list[str]) -> None:
    """pyarrow's S3 file system lists keys with an empty part, but refuses to open them."""
    odd = [name for name in images if "//" in f"/{name}"]
    if odd and isinstance(folder, StorePath) and folder.store.in_arrow("")[0].type_name == "s3":
        problem = "under a key with '//', which pyarrow cannot read from S3"
        advice = "pass filesystem=s3fs.S3FileSystem(), or copy each to a key with single slashes"
        raise DataError(list(about_files("missing-file", odd, "image", problem, advice)))


def _path(argument: str, value: Any, filesystem: Any) -> AnyPath:
    if not is_path(value):
        raise TypeError(f"{argument} must be a path, but got {quote(value)}.")
    return as_path(value, filesystem)


def _strings(texts: list[str]) -> Any:
    """The `texts` as an Arrow array, with escapes where a file's name is not valid Unicode."""
    return pa.array([text.encode(errors="backslashreplace") for text in texts], pa.large_string())


def _text(texts: list[str]) -> ColumnData:
    return ChunkData(Chunk(ColumnType("text"), len(texts), _strings(texts)))


def images(
    folder: str | os.PathLike[str],
    *,
    annotations: str | os.PathLike[str] | None = None,
    masks: str | os.PathLike[str] | None = None,
    classes: Sequence[str] | Mapping[int, str] | Mapping[str, Sequence[int]] | None = None,
    split: str | None = None,
    filesystem: Any = None,
) -> Images:
    """Open a folder of images as data. Files are listed at once, and read only when needed.

    Parameters
    ----------
    folder : str, Path or URL
        Its images at any depth are the rows, in sorted order and without hidden files. By default
        they are the feature `image`, and each subfolder is a class of the target `label`. A folder
        with a YOLO `data.yaml`, or with `images` beside `masks` or `labels`, is read as such.
    annotations : str, Path or URL, optional
        A COCO JSON file, a folder of Pascal VOC XML or of YOLO text files, or a `data.yaml`. The
        keys are then those of the Object Detection API, such as `image/encoded` and
        `image/object/bbox/xmin`, and labels count from 1. Sizes and formats come from the images.
    masks : str, Path or URL, optional
        A folder of segmentation masks, paired with the images by file stem. They are the target
        `mask`.
    classes : list of str, or dict, optional
        The class names in the order of their labels, or by label. By default, class folders are
        numbered from 0 in sorted order, together with those of sibling splits such as `../test`.
        For masks in colour, pass a dict from name to `(red, green, blue)`, in the labels' order.
    split : str, optional
        The split to read, such as "train", of those that a `data.yaml` names.
    filesystem : pyarrow or fsspec file system, optional
        The file system of `folder`, `annotations` and `masks`.

    Returns
    -------
    Images
        To pass as `x`. It has a length, and `class_names`, a dict from label to name.

    Raises
    ------
    FileNotFoundError
        If the folder holds no images.
    ValueError
        If `annotations` is a file that cannot be read, or `classes` lacks a class of the data.
        A fault in one annotation is a warning.

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> for name in ("dog", "cat"):
    ...     Path("photos", name).mkdir(parents=True)
    ...     Image.new("RGB", (40, 30)).save(f"photos/{name}/1.jpg")
    >>> nbfeed.images("photos").class_names
    {0: 'cat', 1: 'dog'}
    """
    listed = Images(folder, annotations, filesystem, masks=masks, classes=classes, split=split)
    for problem in listed.findings:
        if problem.severity != "info":
            warn(problem)
    return listed
