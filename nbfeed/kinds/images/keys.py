"""Which columns describe an image column, going by their keys."""

import re
from collections.abc import Collection
from dataclasses import dataclass

ENCODED = "image/encoded"
LABEL, TEXT = "image/object/class/label", "image/object/class/text"
CORNER_NAMES = ("xmin", "ymin", "xmax", "ymax")
CORNERS = tuple(f"image/object/bbox/{corner}" for corner in CORNER_NAMES)

NAMES = ("filename", "file_name", "path", "filepath", "file_path", "source_id", "image_id")
_BOX_PREFIXES = ("object/bbox/", "objects/", "bbox/", "bbox_", "")
_BOXES = re.compile(r"(^|[/_])(b?box(es)?|[xy]_?m(in|ax))($|[/_])", re.IGNORECASE)


@dataclass(frozen=True)
class Companions:
    """The keys that belong to one image column.

    `names` hold file names or ids, the best first. `corners` is empty, or in the order of
    `CORNER_NAMES`. `labels` and `texts` have one element for each box.
    """

    format: str | None
    width: str | None
    height: str | None
    names: tuple[str, ...]
    corners: tuple[str, ...]
    labels: str | None
    texts: str | None


def companions(image: str, keys: Collection[str], *, is_only_image: bool = True) -> Companions:
    """Those `keys` that describe the column `image`, such as `image/width` for `image/encoded`.

    Keys with no prefix count if it `is_only_image`, except for `format`, `width` and `height`,
    which may describe what the image shows.
    """
    stem = re.sub(r"[/_](encoded|bytes|data|raw)$", "", image)
    strict = [f"{stem}/", f"{stem}_"]
    loose = [*strict, "", "image/"] if is_only_image else strict

    def first(prefixes: list[str], *names: str) -> str | None:
        return next((p + name for p in prefixes for name in names if p + name in keys), None)

    prefixes = [p + box for p in loose for box in _BOX_PREFIXES]
    prefix = next((p for p in prefixes if all(p + name in keys for name in CORNER_NAMES)), None)
    of_labels = [] if prefix is None else [prefix.removesuffix("bbox/").removesuffix("bbox_")]
    return Companions(
        first(strict, "format"),
        first(strict, "width"),
        first(strict, "height"),
        tuple(p + name for name in NAMES for p in loose if p + name in keys),
        () if prefix is None else tuple(prefix + name for name in CORNER_NAMES),
        first(of_labels, "class/label", "labels", "label"),
        first(of_labels, "class/text", "class"),
    )


def box_keys(keys: Collection[str]) -> list[str]:
    """The keys that look like boxes, in any layout."""
    return [key for key in keys if _BOXES.search(key)]
