"""The `jpeg` encoding. It loses detail, so its column becomes one of bytes before it is written."""

from functools import cached_property

from nbfeed.columns import Array, Chunk, ColumnData, Rows
from nbfeed.records.encodings import lists
from nbfeed.records.encodings.common import ParseCode, single_value_code
from nbfeed.records.encodings.png import images_of
from nbfeed.schema.fields import Field
from nbfeed.schema.types import ColumnType

kind, write, read = lists.kind, lists.write, lists.read


class JpegData(ColumnData):
    """Arrays of pixels, compressed as their rows are asked for."""

    def __init__(self, key: str, pixels: ColumnData) -> None:
        self._key, self._pixels = key, pixels
        self.type = ColumnType("bytes", has_missing=pixels.type.has_missing)
        self.length, self.nbytes = pixels.length, pixels.nbytes

    def chunk(self, rows: Rows) -> Chunk:
        pixels = self._pixels.chunk(rows)
        images = images_of(self._key, pixels, "jpeg")
        return Chunk(self.type, pixels.rows, images, present=pixels.present)

    @cached_property
    def row_bytes(self) -> int | Array:
        return self._pixels.row_bytes


def parse_code(field: Field) -> ParseCode:
    pixels = ColumnType("uint8", (None, None, None), field.type.has_missing)
    return single_value_code(Field(field.key, pixels), lambda cell: f"tf.io.decode_jpeg({cell})")
