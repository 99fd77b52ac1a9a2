"""`images`, which lists a folder and reads its annotations."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.columns import Chunk, Column, ColumnData, Table
from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.dense import ChunkData, DenseData
from nbfeed.columns.files import FileData, Files
from nbfeed.findings import DataError, Finding, finding, raise_any, warn
from nbfeed.findings.advice import Option
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted, names, quote, quote_path
from nbfeed.kinds.images.headers import SUFFIXES
from nbfeed.kinds.images.keys import CORNERS, ENCODED, LABEL, TEXT
from nbfeed.schema.fields import Field, Form, Role
from nbfeed.schema.types import ColumnType
from nbfeed.sources.folders.annotations import AnnotatedImage
from nbfeed.sources.folders.coco import read_coco
from nbfeed.sources.folders.listing import Listing, about_files, visible
from nbfeed.sources.folders.source import FolderSource
from nbfeed.sources.folders.voc import read_voc
from nbfeed.storage.cells import cells_in
from nbfeed.storage.remote.listings import cached_listings
from nbfeed.storage.store_paths import AnyPath, StorePath
from nbfeed.storage.user_paths import as_path, is_path

_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}
_NEVER_IMAGES = (".txt", ".md", ".csv", ".db", ".ini", ".yaml", ".yml")
_ANNOTATIONS = (".xml", ".json")


class Images:
    """What `images` returns: a folder's listing, and its labels."""

    @cached_listings()
    def __init__(self, folder: Any, annotations: Any = None, filesystem: Any = None) -> None:
        self._shown = _path("folder", folder, filesystem)
        self._folder = self._shown.absolute()
        if not self._folder.is_dir():
            raise (NotADirectoryError if self._folder.exists() else FileNotFoundError)(
                f"{quote_path(self._shown)} is no folder. Name the one that holds the images."
            )
        listing = Listing.of(self._folder)
        if not listing.images:
            raise FileNotFoundError(
                f"The folder {quote_path(self._shown)} holds no images. They are known by their "
                f"suffixes: {', '.join(sorted(SUFFIXES))}."
            )
        _require_readable_keys(self._folder, listing.images)
        self._columns: list[Column] = []
        self._stated_sizes: Any = None
        self._class_names: dict[int, str] = {}
        self.findings: tuple[Finding, ...] = ()
        if annotations is None:
            self._by_subfolder(listing)
        else:
            self._annotated(listing, _path("annotations", annotations, filesystem))

    def __len__(self) -> int:
        return len(self._files)

    def __repr__(self) -> str:
        classes = counted(len(self._class_names), "class", "classes")
        return f"<Images: {quote_path(self._shown)}, {counted(len(self), 'image')}, {classes}>"

    @property
    def class_names(self) -> dict[int, str]:
        """Each label's name."""
        return dict(self._class_names)

    def source(self, y: Any = None) -> FolderSource:
        """A source of the files as they are now, with the targets `y`."""
        raise_any(self.findings)
        key = "image" if self._stated_sizes is None else ENCODED
        paths = object_array(cells_in(self._folder, self._files), len(self))
        with cached_listings():
            if isinstance(self._folder, StorePath):
                self._folder.list_tree()
            data = FileData.of(Files(paths), key, self._stated_sizes)
        forms: dict[Role, Form] = {Role.FEATURE: "dict"}
        if any(column.field.target for column in self._columns):
            forms[Role.TARGET] = "array"
        image = Column(Field(key, data.type, is_image=True), data)
        return FolderSource(Table.of([image, *self._columns], forms), self.findings, y)

    def _by_subfolder(self, listing: Listing) -> None:
        nested = [name for name in listing.images if _subfolder(name)]
        self._files = nested or listing.images
        if nested:
            folders = [e.name for e in visible(self._folder) if e.is_dir() and e.name]
            folders = sorted({*folders, *map(_subfolder, nested)})
            self._class_names = dict(enumerate(folders))
            label_of = {name: label for label, name in enumerate(folders)}
            labels = np.array([label_of[_subfolder(name)] for name in nested], np.int64)
            self._add("label", DenseData(labels), Role.TARGET, is_named=True)
        self.findings = tuple(self._folder_findings(listing, bool(nested)))

    def _folder_findings(self, listing: Listing, has_classes: bool) -> Iterator[Finding]:
        classes = self._class_names.values()
        if has_classes and {name.lower() for name in classes} <= _SPLITS:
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

    def _annotated(self, listing: Listing, path: AnyPath) -> None:
        if not (path.is_dir() or path.is_file()):
            raise FileNotFoundError(
                f"{quote_path(path)} does not exist. Name a COCO JSON file, or a folder of "
                "Pascal VOC XML."
            )
        read = (read_voc if path.is_dir() else read_coco)(path, listing.images)
        rows = sorted(read.images, key=lambda image: image.file.split("/"))
        self._files, self._class_names = [image.file for image in rows], read.class_names
        self._stated_sizes = np.array([image.size for image in rows], np.int64).reshape(-1, 2)
        self._add("image/filename", _text(self._files))
        self._add("image/source_id", _text([image.id for image in rows]))
        self._add_boxes(rows)
        self.findings = tuple(read.findings)
        if not rows:
            message = f"{quote_path(path)} gives no usable image in {quote_path(self._shown)}"
            message += "".join(f"; {f.message}" for f in read.findings if f.severity != "info")
            advice = "name the folder that holds the images of these annotations"
            self.findings = (finding("missing-file", message, advice),)

    def _add_boxes(self, rows: list[AnnotatedImage]) -> None:
        offsets = starts_of([len(image.boxes) for image in rows])
        boxes = np.array([box for image in rows for box in image.boxes], np.float64).reshape(-1, 4)
        labels = [label for image in rows for label in image.labels]

        def lists(dtype: str, values: Any) -> ColumnData:
            return ChunkData(Chunk(ColumnType(dtype, (None,)), len(rows), values, offsets))

        for key, pixels in zip(CORNERS, boxes.T, strict=True):
            self._add(key, lists("float64", pixels.copy()))
        self._add(LABEL, lists("int64", np.array(labels, np.int64)), is_named=True)
        self._add(TEXT, lists("text", _strings([self._class_names[label] for label in labels])))

    def _add(
        self, key: str, data: ColumnData, role: Role = Role.FEATURE, is_named: bool = False
    ) -> None:
        classes = tuple(self._class_names.items()) if is_named else ()
        self._columns.append(Column(Field(key, data.type, role, classes=classes), data))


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
    filesystem: Any = None,
) -> Images:
    """Take a folder of images as data. They are listed now, and read only when needed.

    Parameters
    ----------
    folder : str, Path or URL
        Its images at any depth are the rows, in sorted order and without hidden files. With no
        annotations, they are the feature `image`, and each subfolder is a class of the target
        `label`, numbered from 0 by sorted name.
    annotations : str, Path or URL, optional
        A COCO JSON file, or a folder of Pascal VOC XML. The keys are then those of the Object
        Detection API, such as `image/encoded` and `image/object/bbox/xmin`. Labels are COCO's own
        ids, or count from 1 by sorted name. Sizes and formats come from the images.
    filesystem : pyarrow or fsspec file system, optional
        The one that `folder` and `annotations` are on.

    Returns
    -------
    Images
        To pass as `x`. It has a length, and `class_names`, a dict from label to name.

    Raises
    ------
    FileNotFoundError
        If the folder holds no images.
    ValueError
        If `annotations` is a file, but not COCO JSON. A fault in one annotation is a warning.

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
    listed = Images(folder, annotations, filesystem)
    for problem in listed.findings:
        if problem.severity != "info":
            warn(problem)
    return listed
