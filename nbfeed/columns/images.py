"""A column of Pillow images, which is stored as PNG files since those keep every pixel."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.columns.batch import object_array
from nbfeed.columns.chunk import Array, Chunk, Rows
from nbfeed.columns.data import ColumnData, Fault
from nbfeed.columns.libraries import is_pillow_image
from nbfeed.columns.object_data import OpaqueData
from nbfeed.findings import SHOWN_ROWS, DataError, finding
from nbfeed.findings.wording import printable, quote, quote_path
from nbfeed.schema.types import ColumnType

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_ARRAY_MODES = ("L", "LA", "RGB", "RGBA", "I;16", "I", "F")  # which need no palette, unlike P

_MakeColumn = Callable[[Array], ColumnData]


class ImageData(OpaqueData):
    """A column of Pillow images. In batches, the cells stay images.

    `of_arrays` makes a column of the images' pixels, for the encodings that store arrays.
    """

    def __init__(self, cells: Array, fault: Fault, of_arrays: _MakeColumn) -> None:
        super().__init__(cells, fault)
        self._of_arrays = of_arrays

    def batch(self, rows: Rows) -> Array:
        """Copies, since methods such as `thumbnail` and `paste` change an image in place."""
        cells = self._array[rows]
        return object_array((_copy(c) if is_pillow_image(c) else c for c in cells), len(cells))

    @cached_property
    def storable(self) -> list[tuple[str, ColumnData]]:
        return [("", _PngData(self._array, self._of_arrays))]


class _PngData(ColumnData):
    def __init__(self, cells: Array, of_arrays: _MakeColumn) -> None:
        self._cells, self._of_arrays = cells, of_arrays
        self._present = np.array([is_pillow_image(cell) for cell in cells], bool)
        self._images = images = cells[self._present]
        self._sizes = np.zeros(len(cells), np.int64)  # of the pixels, which is known at no cost
        self._sizes[self._present] = [i.width * i.height * len(i.getbands()) for i in images]
        self.type = ColumnType("bytes", has_missing=not self._present.all())
        self.length, self.nbytes = len(cells), int(self._sizes.sum())
        is_unsupported = [i.mode not in _PNG_MODES or not i.width * i.height for i in images]
        self.fault = self._fault(is_unsupported, "that PNG cannot")

    def as_arrays(self) -> ColumnData:
        return self._pixels

    @cached_property
    def _pixels(self) -> ColumnData:
        is_unsupported = [image.mode not in _ARRAY_MODES for image in self._images]
        if (fault := self._fault(is_unsupported, "whose colours an array would lose")) is not None:
            return OpaqueData(self._cells, fault)
        cells = np.full(self.length, None)
        for row, image in zip(np.flatnonzero(self._present), self._images, strict=True):
            with _loading(image):
                cells[row] = np.asarray(image)
        return self._of_arrays(cells)

    def _fault(self, is_unsupported: list[bool], what: str) -> Fault | None:
        if not len(unfit := np.flatnonzero(self._present)[np.array(is_unsupported, bool)]):
            return None
        first = self._cells[unfit[0]]
        return Fault(
            "unsupported-type",
            f"holds images {what}, such as one of mode {first.mode} and size {first.size}",
            "convert them with .convert('RGB'), or to arrays with np.asarray",
            len(unfit),
            tuple(unfit[:SHOWN_ROWS].tolist()),
        )

    def chunk(self, rows: Rows) -> Chunk:
        present = self._present[rows]
        cells = zip(self._cells[rows], present, strict=True)
        values = pa.array(
            [_png(cell) if is_present else None for cell, is_present in cells], pa.large_binary()
        )
        mask = present if self.type.has_missing else None
        return Chunk(self.type, len(values), values, present=mask)

    def subset(self, rows: Rows) -> ColumnData:
        return _PngData(self._cells[rows], self._of_arrays)

    def _measure(self, rows: slice) -> Array:
        return self._sizes[rows]


def has_pixels(image: Any) -> bool:
    """Whether the image is decoded and in memory. Pillow reads a file only when it must."""
    if getattr(image, "fp", None) is not None or getattr(image, "tile", None):
        return False
    try:
        return bool(image.im and image.im.size)
    except (AssertionError, ValueError):  # it is closed, or was never loaded
        return False


def _copy(image: Any) -> Any:
    """An image of the same class, which is decoded only if this one is. Else the image itself."""
    if has_pixels(image) and not getattr(image, "is_animated", False):
        copied = object.__new__(type(image))
        vars(copied).update(vars(image) | vars(image.copy()))
        return copied
    if getattr(image, "fp", None) is None or image.tell():
        return image
    with _loading(image):
        image.fp.seek(0)
        reopened = sys.modules["PIL.Image"].open(io.BytesIO(image.fp.read()))
    reopened.filename = image.filename
    return reopened if (reopened.mode, reopened.size) == (image.mode, image.size) else image


def _png(image: Any) -> bytes:
    buffer = io.BytesIO()
    with _loading(image):
        image.save(buffer, "png", compress_level=1)
    return buffer.getvalue()


@contextmanager
def _loading(image: Any) -> Iterator[None]:
    try:
        yield
    except (OSError, SyntaxError, ValueError) as error:  # Pillow reads an image's file only now
        name = getattr(image, "filename", None)
        message = f"the image {quote_path(name) if name else quote(image)} cannot be loaded"
        message += f" ({printable(str(error))})"
        advice = "replace or remove it; as nbfeed.files or bytes, all bad images are found at once"
        raise DataError(
            [finding("bad-image", message, advice, count=1, severity="error")]
        ) from None
