"""A folder of Pascal VOC XML, with one file for each image."""

import os
import posixpath
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from nbfeed.findings.wording import printable, quote, quote_path
from nbfeed.kinds.images.keys import CORNER_NAMES
from nbfeed.sources.folders.annotations import (
    Annotated,
    Annotations,
    matched,
    number,
    stated_size,
    unusable,
)
from nbfeed.sources.folders.listing import about_files, walk
from nbfeed.storage.cells import StoreName, cells_in, map_file_names, read_named
from nbfeed.storage.remote.stores import StoreError
from nbfeed.storage.store_paths import AnyPath

_LARGEST_FILE = 16 << 20


def read_voc(folder: AnyPath, files: list[str]) -> Annotations:
    listed = [name for name in walk(folder) if name.lower().endswith(".xml")]
    if not listed:
        raise FileNotFoundError(
            f"The folder {quote_path(folder)} holds no XML files. For COCO, name the JSON file."
        )
    read: dict[str, tuple[Annotated, list[str]]] = {}
    problems = []
    for name, found in zip(listed, map_file_names(_read, cells_in(folder, listed)), strict=True):
        if isinstance(found, Exception):
            problems.append(f"{quote(name)} {printable(str(found))}")
        else:
            read[name] = found
    classes = sorted({text for _, texts in read.values() for text in texts})
    labels = {text: label for label, text in enumerate(classes, 1)}

    # Renaming the files leaves <filename> behind, so an XML file's own name comes first.
    by_own_name = dict(zip(listed, matched(listed, files), strict=True))
    by_filename = matched([image.file for image, _ in read.values()], files)
    namesakes = set(by_own_name.values())
    kept, absent = [], []
    renamed, disputed = list[str](), list[str]()
    for (name, (image, texts)), named in zip(read.items(), by_filename, strict=True):
        told = f"{image.file} in {name}" if image.file else name
        own = by_own_name[name]
        if own and named and _stem(own) == _stem(named):  # it tells a.jpg from a.png
            own = named if posixpath.dirname(own) == posixpath.dirname(named) else own
        elif own and image.file and _stem(own) != _stem(image.file):
            (disputed if named else renamed).append(told)
        if (file := own or named) is None:
            absent.append(told)
            continue
        kept.append(Annotated(file, file, image.size, image.boxes, [labels[t] for t in texts]))

    described = namesakes | {image.file for image in kept}
    bare = [file for file in files if file not in described]
    kept += [Annotated(file, file) for file in bare]
    instead = "passed over for the image that has the XML file's own name"
    findings = [
        *unusable(problems),
        *about_files(
            "bad-annotation",
            absent,
            "image",
            "named in XML but not found in the folder, and so left out",
            "put the files in the folder, or correct their names",
        ),
        *about_files(
            "bad-annotation",
            disputed,
            "<filename>",
            f"that of another image, and {instead}",
            "look whether the boxes fit, and correct <filename> or the XML file's name",
        ),
        *about_files(
            "bad-annotation",
            renamed,
            "<filename>",
            f"not found in the folder, and {instead}",
            "that is right if the files were renamed after labelling",
            "info",
        ),
        *about_files(
            "bad-annotation",
            bare,
            "image",
            "without an XML file, and so taken to show no objects",
            "if they are not labelled yet, or belong to another split, move them out of the folder",
            "warning" if len(bare) > len(listed) else "info",
        ),
    ]
    return Annotations(kept, dict(enumerate(classes, 1)), findings)


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name.replace("\\", "/")))[0].casefold()


def _read(name: str) -> tuple[Annotated, list[str]] | Exception:
    try:
        return _described(_parsed(name))
    except StoreError:
        raise
    except (OSError, ValueError) as error:
        return error


def _parsed(name: str) -> Element:
    """Entities are refused, since they can name other files and grow without bound."""

    def refuse(*_: object) -> None:
        raise ValueError("uses XML entities, which are never expanded")

    is_file = isinstance(name, StoreName) or os.path.isfile(name)
    if not is_file or len(text := read_named(name, _LARGEST_FILE + 1)) > _LARGEST_FILE:
        raise ValueError("is not a regular file of at most 16 MiB")
    tree, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    parser.CharacterDataHandler = tree.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(text, True)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(f"is not valid XML ({error})") from None
    return tree.close()


def _described(root: Element) -> tuple[Annotated, list[str]]:
    """An image without its labels, and each box's class. An object's parts are no objects."""
    if root.tag.lower() != "annotation":
        raise ValueError("is no Pascal VOC <annotation>")
    for element in root.iter():
        element.tag = element.tag.lower()
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    image, texts = Annotated(root.findtext("filename", "").strip(), "", size), []
    for one in root.iterfind("object"):
        xmin, ymin, xmax, ymax = (
            number(one.findtext(f"bndbox/{corner}"), corner) for corner in CORNER_NAMES
        )
        image.boxes.append((xmin, ymin, xmax, ymax))
        texts.append(one.findtext("name", "").strip())
        if not texts[-1]:
            raise ValueError("has an object with no name")
    return image, texts
