"""What a key's bytes seem to be, going by its first value. All the others then have to agree."""

from typing import Literal

import numpy as np

from nbfeed.imaging.headers import format_of
from nbfeed.imaging.keys import companions
from nbfeed.records.codec.wire import Decoded, Kind, Lists
from nbfeed.schema.encodings import Raw

_TENSOR_START = 0x08  # the tag of its dtype
_CHANNELS = ("channels", "depth", "num_channels")


def recognised(own: Lists, block: Decoded) -> Literal["tensor"] | Raw | None:
    """`own` holds at least one value."""
    if own.kind != Kind.BYTES or own.steps is not None:
        return None
    first = own.values[own.value_offsets[0] : own.value_offsets[1]]
    row = int(own.rows[(np.diff(own.offsets) > 0).argmax()])
    if (pixels := _pixels(own.key, len(first), single_integers(block, row))) is not None:
        return None if format_of(first[:32].tobytes()) else pixels
    return "tensor" if len(first) and first[0] == _TENSOR_START else None


def single_integers(block: Decoded, row: int) -> dict[str, int]:
    """The row's keys that hold one integer."""
    found = {}
    for one in block.columns:
        if one.kind == Kind.INT64 and one.steps is None:
            at = int(np.searchsorted(one.rows, row))
            if row in one.rows[at : at + 1] and one.offsets[at + 1] - one.offsets[at] == 1:
                found[one.key] = int(one.values[one.offsets[at]])
    return found


def _pixels(key: str, size: int, integers: dict[str, int]) -> Raw | None:
    """Two or four bytes a pixel could as well be one wider number, unless a key counts them."""
    beside = companions(key, integers)
    for height, width in (beside.height, beside.width), ("height", "width"):
        if height is None or width is None or not {height, width} <= set(integers):
            continue
        area, start = integers[height] * integers[width], height.removesuffix("height")
        counted = next((start + name for name in _CHANNELS if start + name in integers), None)
        if counted is not None and size == area * integers[counted] > 0:
            return Raw("uint8", (height, width, counted))
        if area > 0 and size in (area, 3 * area):
            return Raw("uint8", (height, width) if size == area else (height, width, 3))
    return None
