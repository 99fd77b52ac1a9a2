"""Which columns describe an image column, going by their keys."""

import re
from collections.abc import Collection
from dataclasses import dataclass

ENCODED = "image/encoded"
LABEL, TEXT = "image/object/class/label", "image/object/class/text"
CORNER_NAMES = ("xmin", "ymin", "xmax", "ymax")
CORNERS = tuple(f"image/object/bbox/{corner}" for corner in CORNER_NAMES)

NAMES = ("filename", "file_name", "path", "filepath", "file_path", "source_id", "image_id")
_BOXES = re.compile(r"(^|[/_])(b?box(es)?|[xy]_?m(in|ax))($|[/_])", re.IGNORECASE)


@dataclass(frozen=True)
class Companions:
    """The keys that belong to one image column.

    `names` say which file it was, the most telling first. `corners` is empty, or in the order of
    `CORNER_NAMES`. `labels` and `texts` have one element for each box.
    """

    format: str | None
    width: str | None
    height: str | None
    names: tuple[str, ...]
    corners: tuple[str, ...]
    labels: str | None
    texts: str | None


def companions(image: str, keys: Collection[str], is_only_image: bool = True) -> Companions:
    """Keys beside `image/encoded` start with `image/`. Bare ones count if there is one image.

    A bare `format`, `width` or `height` never counts, as it may describe what the image shows.
    """
    stem = re.sub(r"[/_](encoded|bytes|data|raw)$", "", image)
    own = [f"{stem}/", f"{stem}_"]
    starts = own + ["", "image/"] * is_only_image

    def first(prefixes: list[str], *names: str) -> str | None:
        return next((p + name for p in prefixes for name in names if p + name in keys), None)

    places = [p + box for p in starts for box in ("object/bbox/", "objects/", "bbox/", "bbox_", "")]
    place = next((p for p in places if all(p + name in keys for name in CORNER_NAMES)), None)
    near = [] if place is None else [place.removesuffix("bbox/").removesuffix("bbox_")]
    return Companions(
        first(own, "format"),
        first(own, "width"),
        first(own, "height"),
        tuple(p + name for name in NAMES for p in starts if p + name in keys),
        () if place is None else tuple(place + name for name in CORNER_NAMES),
        first(near, "class/label", "labels", "label"),
        first(near, "class/text", "class"),
    )


def box_keys(keys: Collection[str]) -> list[str]:
    """The keys that look like boxes, in any layout."""
    return [key for key in keys if _BOXES.search(key)]
