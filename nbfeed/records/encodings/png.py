"""The `png` encoding: a cell's pixels, compressed with no loss."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.columns import Array, Chunk
from nbfeed.columns.batch import to_batch
from nbfeed.columns.chunk import string_parts
from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import quote
from nbfeed.kinds.images.headers import read_header
from nbfeed.kinds.images.pixels import compressed, exact_pixels
from nbfeed.kinds.kind import BadCellError
from nbfeed.records.codec.wire import Kind, Lists, WireColumn
from nbfeed.records.encodings import raw
from nbfeed.records.encodings.arrays import as_cells, byte_sizes, no_cells, single_values
from nbfeed.records.encodings.common import (
    ParseCode,
    SchemaMismatchError,
    Stored,
    single_value_code,
    tf_dtype,
)
from nbfeed.schema.encodings import NEEDS, Written, can_hold
from nbfeed.schema.fields import Field
from nbfeed.schema.types import ColumnType

_MAX_SIDE = {"png": 1_000_000, "jpeg": 65_500}  # which libpng and libjpeg take

kind = raw.kind


def write(field: Field, chunk: Chunk) -> WireColumn:
    edges, data = string_parts(images_of(field.name, chunk, "png"))
    return WireColumn(field.key.encode(), Kind.BYTES, data, edges, None, 1, chunk.present)


def images_of(key: str, chunk: Chunk, encoding: Written) -> Any:
    """Each cell as a file's bytes, in an Arrow array."""
    for shape in set(map(tuple, chunk.cell_shapes()[~chunk.missing].tolist())):
        is_image = can_hold(encoding, ColumnType(chunk.type.dtype, shape))
        if not is_image or max(shape) > _MAX_SIDE[encoding]:
            message = f"{quote(key)} has a cell of shape {shape}, which {encoding!r} cannot hold"
            sides = f"with sides of 1 to {_MAX_SIDE[encoding]:,}"
            advice = f"{NEEDS[encoding]}, {sides}; 'tensor' takes any array"
            raise DataError([finding("unsupported-type", message, advice, keys=[key])])
    cells = [None if cell is None else compressed(cell, encoding) for cell in to_batch(chunk)]
    return pa.array(cells, pa.large_binary())


def read(field: Field, stored: Stored) -> Chunk:
    lists, rows = stored.matching, stored.block.rows
    if lists is None or not len(filled := single_values(field, lists)):
        return no_cells(field, rows)
    return as_cells(
        field, *arrays_of(field, lists, filled, len(field.shape), stored.limit), filled, rows
    )


def arrays_of(
    field: Field, lists: Lists, filled: Array, rank: int, limit: int
) -> tuple[Array, Array]:
    """Decode one or more PNGs to elements and shapes. A float32 is stored as four channels."""
    dtype, images = field.type.numpy, []
    for index, (start, stop) in enumerate(pairwise(lists.value_offsets.tolist())):
        data = lists.values[start:stop].tobytes()
        try:
            header = read_header(data)
            stated = np.array([[header.height, header.width, header.channels]])
            byte_sizes(field, stated, filled[index:], 2 if dtype == np.uint16 else 1, limit)
            pixels = np.atleast_3d(exact_pixels(data, header))
        except BadCellError as error:
            raise SchemaMismatchError(field.name, str(error), filled[index]) from None
        if dtype == np.float32 and pixels.dtype == np.uint8 and pixels.shape[2] == 4:
            pixels = pixels.view("<f4")
        if pixels.dtype != dtype:
            raise SchemaMismatchError(
                field.name, f"has pixels of {pixels.dtype}, not {dtype}", filled[index]
            )
        images.append(pixels)
    shapes = np.array([image.shape for image in images], np.int64)
    is_flat = rank == 2 and (shapes[:, 2] == 1).all()
    return np.concatenate([image.ravel() for image in images]), shapes[:, : 2 if is_flat else 3]


def parse_code(field: Field) -> ParseCode:
    return single_value_code(
        field, lambda cell: f"tf.ensure_shape({decode_png(field, cell)}, {list(field.shape)})"
    )


def decode_png(field: Field, cell: str) -> str:
    if field.dtype == "float32":
        return f"tf.bitcast(tf.io.decode_png({cell}), tf.float32)[..., None]"
    pixels = f"tf.io.decode_png({cell}, dtype={tf_dtype(field.type)})"
    return f"{pixels}[..., 0]" if len(field.shape) == 2 else pixels
