"""The `CellKind` of images."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from nbfeed.columns import Array, Column, Rows, Table
from nbfeed.columns.data import sized_slices
from nbfeed.kinds.drawing import Box, Picture
from nbfeed.kinds.images import drawing
from nbfeed.kinds.images.box_checks import BadBoxes
from nbfeed.kinds.images.boxes import boxes_of
from nbfeed.kinds.images.checks import DecodedImages, ImageHeaders, Images
from nbfeed.kinds.images.columns import ImageColumn, holds_images, is_pixels, likely_images
from nbfeed.kinds.images.headers import (
    HEAD_BYTES,
    Header,
    file_header,
    file_headers,
    format_named,
    header_of,
)
from nbfeed.kinds.images.keys import CORNERS, ENCODED, LABEL, NAMES, TEXT
from nbfeed.kinds.images.pixel_range import PixelRanges
from nbfeed.kinds.kind import CellKind, DerivedColumn, Measure
from nbfeed.schema.fields import Field

_FORMAT_ADVICE = "convert the images to one format, or check that the model's decoder reads both"


class ImageKind(CellKind):
    noun = "image"
    checks = (Images, BadBoxes, PixelRanges)
    export_checks = (ImageHeaders, BadBoxes)
    decoded_checks = (DecodedImages,)
    measures = (
        Measure("format", is_category=True, advice=_FORMAT_ADVICE),
        Measure("width", unit="pixels"),
        Measure("height", unit="pixels", follows="width"),
        Measure("channels", counts="channel"),
    )
    paired_keys = (*CORNERS, LABEL, TEXT)
    text_keys = ("image/source_id", "image/filename", TEXT)
    name_suffixes = NAMES

    def recognises(self, column: Column) -> bool:
        return holds_images(column)

    def recognises_file(self, path: str) -> bool:
        return bool(format_named(path) or file_header(path))

    def is_declared(self, field: Field) -> bool:
        return field.is_image

    def keys(self, table: Table) -> list[str]:
        """The encoded images or, if there are none, the arrays that are shaped like images."""
        return super().keys(table) or [column.key for column in table.columns if is_pixels(column)]

    def descriptions(self, table: Table) -> set[str]:
        schema, keys = table.schema, set[str | None]()
        if not any(key.endswith((*NAMES, "xmin")) for key in schema):
            return set()
        for image in (images := self.keys(table)):
            related = ImageColumn(table, image).companions
            keys |= {*related.names, related.format, related.width, related.height}
            # Where each row is one box, the box is what tells the rows apart, so it stays.
            if related.corners and schema[related.corners[0]].shape:
                keys |= {*related.corners, related.labels, related.texts}
            if image == ENCODED:
                keys |= {key for key in schema if key.startswith(("image/object/", "image/key/"))}
        return {key for key in keys if key is not None and key not in images}

    def file_names(self, table: Table, key: str, rows: Rows) -> list[str | None]:
        return ImageColumn(table, key).file_names(rows)

    def measure(self, cells: Any) -> dict[int, tuple[Any, ...]]:
        return _measures((index, header_of(cells[index].as_py())) for index in likely_images(cells))

    def measure_files(self, paths: Array) -> dict[int, tuple[Any, ...]]:
        return _measures(enumerate(file_headers(paths)))

    def derived_columns(self, table: Table, key: str, first: Table) -> Iterator[DerivedColumn]:
        images = ImageColumn(table, key, first)
        data = images.columns[key].data
        files = data.files

        @lru_cache(1)  # three columns ask for the same rows
        def headers(packed_rows: bytes) -> list[Header | None]:
            rows = np.frombuffer(packed_rows, np.int64)
            if files is not None:
                return file_headers(files.paths[rows])
            return [
                header_of(c or b"") for part in sized_slices([data], rows) for c in data.batch(part)
            ]

        def header_fields(name: str, rows: Array) -> list[Any]:
            return [h and getattr(h, name) for h in headers(rows.astype(np.int64).tobytes())]

        def box_counts(rows: Array) -> Array | None:
            boxes = boxes_of(images, rows)
            return None if boxes is None else np.diff(boxes.offsets)

        if files is not None and not images.companions.names:
            yield DerivedColumn("file", "text", 64, lambda rows: _short_paths(files.paths[rows]))
        if data.type.dtype == "bytes" and not data.type.shape:
            row_bytes = HEAD_BYTES if files else max(data.nbytes // max(data.length, 1), 8)
            for name, dtype in (("width", "int64"), ("height", "int64"), ("format", "text")):
                yield DerivedColumn(name, dtype, row_bytes, partial(header_fields, name))
        if box_counts(np.zeros(0, np.int64)) is not None:
            yield DerivedColumn("boxes", "int64", HEAD_BYTES if files else 64, box_counts)

    def can_draw(self, column: Column) -> bool:
        data = column.data
        if data.fault is not None and data.files is None:  # such as arrays that differ in size
            return drawing.looks_like_image(data.batch(slice(0, 1))[0])
        is_numeric = data.type.dtype != "null" and data.type.numpy.kind in "biuf"
        return drawing.is_image_shape(data.type.shape) if is_numeric else holds_images(column)

    def draw(self, cell: Any, side: int) -> Picture:
        return drawing.draw(cell, side)

    def boxes(self, table: Table, key: str) -> list[list[Box]]:
        if (boxes := boxes_of(ImageColumn(table, key), slice(0, table.rows))) is None:
            return super().boxes(table, key)
        return [drawing.draw_boxes(boxes, row) for row in range(table.rows)]


def _measures(headers: Iterable[tuple[int, Header | None]]) -> dict[int, tuple[Any, ...]]:
    return {index: (h.format.upper(), h.width, h.height, h.channels) for index, h in headers if h}


def _short_paths(paths: Array) -> list[str | None]:
    """Each file's name and folder, which is often its class, as valid text for Arrow."""
    ends = (path and os.sep.join(path.split(os.sep)[-2:]) for path in paths)
    return [end and end.encode(errors="replace").decode() for end in ends]
