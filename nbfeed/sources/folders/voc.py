"""A folder of Pascal VOC XML, with one file for each image."""

import posixpath
import re
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from nbfeed.findings.wording import printable, quote
from nbfeed.kinds.images.keys import CORNER_NAMES
from nbfeed.sources.folders.annotations import (
    AnnotatedImage,
    Annotations,
    matched,
    number,
    read_annotation_file,
    stated_size,
    unusable,
)
from nbfeed.sources.folders.classes import in_order, sibling_splits
from nbfeed.sources.folders.listing import about_files, walk
from nbfeed.storage.cells import cells_in, map_file_names
from nbfeed.storage.remote.stores import StoreError
from nbfeed.storage.store_paths import AnyPath

_DECLARED_ENCODING = re.compile(rb"<\?xml[^>]*encoding\s*=\s*[\"']([\w.-]+)")


def xml_files(folder: AnyPath) -> list[str]:
    return [name for name in walk(folder) if name.lower().endswith(".xml")]


def read_voc(folder: AnyPath, files: list[str]) -> Annotations:
    listed = xml_files(folder)
    read: dict[str, tuple[AnnotatedImage, list[str]]] = {}
    problems = []
    for name, result in zip(listed, map_file_names(_read, cells_in(folder, listed)), strict=True):
        if isinstance(result, Exception):
            problems.append(f"{quote(name)} {printable(str(result))}")
        else:
            read[name] = result
    used = {text for _, texts in read.values() for text in texts}
    classes = in_order(used.union(*map(_class_names, sibling_splits(folder))))
    labels = {text: label for label, text in enumerate(classes, 1)}

    # Renaming the files leaves <filename> behind, so an XML file's own name comes first.
    by_xml_name = dict(zip(listed, matched(listed, files), strict=True))
    by_filename = matched([image.file for image, _ in read.values()], files)
    namesakes = set(by_xml_name.values())
    kept, absent = [], []
    renamed, disputed = list[str](), list[str]()
    for (name, (image, texts)), named in zip(read.items(), by_filename, strict=True):
        description = f"{image.file} in {name}" if image.file else name
        by_stem = by_xml_name[name]
        if by_stem and named and _stem(by_stem) == _stem(named):  # it tells a.jpg from a.png
            by_stem = named if posixpath.dirname(by_stem) == posixpath.dirname(named) else by_stem
        elif by_stem and image.file and _stem(by_stem) != _stem(image.file):
            (disputed if named else renamed).append(description)
        if (file := by_stem or named) is None:
            absent.append(description)
            continue
        kept.append(AnnotatedImage(file, file, image.size, image.boxes, [labels[t] for t in texts]))

    described = namesakes | {image.file for image in kept}
    unannotated = [file for file in files if file not in described]
    kept += [AnnotatedImage(file, file) for file in unannotated]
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
            unannotated,
            "image",
            "without an XML file, and so taken to show no objects",
            "if they are not labelled yet, or belong to another split, move them out of the folder",
            "warning" if len(unannotated) > len(listed) else "info",
        ),
    ]
    return Annotations(kept, dict(enumerate(classes, 1)), findings)


def _class_names(folder: AnyPath) -> set[str]:
    results = map_file_names(_read, cells_in(folder, xml_files(folder) if folder.is_dir() else []))
    return {text for result in results if not isinstance(result, Exception) for text in result[1]}


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name.replace("\\", "/")))[0].casefold()


def _read(name: str) -> tuple[AnnotatedImage, list[str]] | Exception:
    try:
        return _annotation(_parsed(name))
    except StoreError:
        raise
    except (OSError, ValueError) as error:
        return error


def _parsed(name: str) -> Element:
    """Parse an XML file. Entities are refused: they can name other files, and grow unbounded."""

    def refuse(*_: object) -> None:
        raise ValueError("uses XML entities, which are never expanded")

    data = read_annotation_file(name)
    tree, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    parser.CharacterDataHandler = tree.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        declared = _DECLARED_ENCODING.match(data)  # expat cannot decode GB2312 and the like
        parser.Parse(data.decode(declared[1].decode()) if declared else data, True)
    except (expat.ExpatError, LookupError, UnicodeError) as error:
        raise ValueError(f"is not valid XML ({error})") from None
    return tree.close()


def _annotation(root: Element) -> tuple[AnnotatedImage, list[str]]:
    """An image without its labels, and each box's class. An object's parts are ignored."""
    if root.tag.lower() != "annotation":
        raise ValueError("is no Pascal VOC <annotation>")
    for element in root.iter():
        element.tag = element.tag.lower()
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    image, texts = AnnotatedImage(root.findtext("filename", "").strip(), "", size), []
    for element in root.iterfind("object"):
        xmin, ymin, xmax, ymax = (
            number(element.findtext(f"bndbox/{corner}"), corner) for corner in CORNER_NAMES
        )
        image.boxes.append((xmin, ymin, xmax, ymax))
        texts.append(element.findtext("name", "").strip())
        if not texts[-1]:
            raise ValueError("has an object with no name")
    return image, texts
