"""Guessing from a key's first value whether its bytes are tensors or raw pixels."""

from typing import Literal

import numpy as np

from nbfeed.kinds.images.headers import format_of
from nbfeed.kinds.images.keys import companions
from nbfeed.records.codec.wire import Decoded, Kind, Lists
from nbfeed.schema.encodings import Raw

_TENSOR_START = 0x08  # the tag of its dtype
_CHANNELS = ("channels", "depth", "num_channels")


def recognised(lists: Lists, block: Decoded) -> Literal["tensor"] | Raw | None:
    """The encoding that the first value suggests, or None. `lists` must not be empty."""
    if lists.kind != Kind.BYTES or lists.steps is not None:
        return None
    first = lists.values[lists.value_offsets[0] : lists.value_offsets[1]]
    row = int(lists.rows[(np.diff(lists.offsets) > 0).argmax()])
    if (pixels := _pixels(lists.key, len(first), single_integers(block, row))) is not None:
        return None if format_of(first[:32].tobytes()) else pixels
    return "tensor" if len(first) and first[0] == _TENSOR_START else None


def single_integers(block: Decoded, row: int) -> dict[str, int]:
    """The row's keys that hold one integer."""
    integers = {}
    for lists in block.columns:
        if lists.kind == Kind.INT64 and lists.steps is None:
            at = int(np.searchsorted(lists.rows, row))
            if row in lists.rows[at : at + 1] and lists.offsets[at + 1] - lists.offsets[at] == 1:
                integers[lists.key] = int(lists.values[lists.offsets[at]])
    return integers


def _pixels(key: str, size: int, integers: dict[str, int]) -> Raw | None:
    """Raw pixels, if `size` fits the height and width keys. 2 or 4 channels need a key too."""
    related = companions(key, integers)
    for height, width in (related.height, related.width), ("height", "width"):
        if height is None or width is None or not {height, width} <= set(integers):
            continue
        area, start = integers[height] * integers[width], height.removesuffix("height")
        counted = next((start + name for name in _CHANNELS if start + name in integers), None)
        if counted is not None and size == area * integers[counted] > 0:
            return Raw("uint8", (height, width, counted))
        if area > 0 and size in (area, 3 * area):
            return Raw("uint8", (height, width) if size == area else (height, width, 3))
    return None
