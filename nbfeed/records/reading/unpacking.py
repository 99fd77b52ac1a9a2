"""Decoding keys that hold more than their lists say: tensors, raw arrays and TFDS features.

Here, each block is unpacked under the widest type that the key could have. `unpacked_types` then
finds the narrowest type that fits all blocks, and gives it to the schema and the chunks.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from nbfeed.columns import Chunk
from nbfeed.findings.wording import quote
from nbfeed.kinds.images.headers import format_of
from nbfeed.kinds.images.keys import companions
from nbfeed.records.codec.wire import Decoded, Kind, Lists
from nbfeed.records.encodings import Restorer, tensor
from nbfeed.records.encodings.common import SchemaMismatchError
from nbfeed.schema.encodings import Packing, Raw
from nbfeed.schema.fields import Field, Schema
from nbfeed.schema.keys import key_of

_TENSOR_START = 0x08  # the tag of its dtype
_CHANNELS = ("channels", "depth", "num_channels")

RequestedEncoding = Literal["tensor"] | Raw
ReadEncodings = Mapping[str, RequestedEncoding] | Literal["infer"] | None
Unpacked = dict[str, tuple[Field, Chunk] | SchemaMismatchError]


def validate_read_encodings(encodings: Any) -> ReadEncodings:
    if encodings is None or (isinstance(encodings, str) and encodings == "infer"):
        return None if encodings is None else "infer"
    if not isinstance(encodings, Mapping):
        raise TypeError(
            "encodings must be 'infer' or a dict such as {'image': 'tensor'}, "
            f"not {quote(encodings)}."
        )
    for key, encoding in encodings.items():
        if not (isinstance(encoding, Raw) or (isinstance(encoding, str) and encoding == "tensor")):
            raise ValueError(
                f"encodings gives {quote(encoding)} for {quote(key)}. On reading it takes 'tensor' "
                "or nbfeed.Raw(dtype, shape); for images, use Feed.decode_images."
            )
    return {key_of(key): encoding for key, encoding in encodings.items()} or None


class Unpacker:
    """Unpacks one block at a time. It has no mutable state, so threads and workers can share it.

    `encodings` is the user's argument, `described` are the fields of a TFDS folder, and `declared`
    is the schema in a schema file. Only `columns` are unpacked, and `limit` bounds a cell's bytes.
    It is false if there is nothing to unpack.
    """

    def __init__(
        self,
        encodings: ReadEncodings,
        described: Iterable[Field] = (),
        declared: Schema | None = None,
        columns: Collection[str] | None = None,
        *,
        limit: int,
    ) -> None:
        self._columns, self._limit, self.infers = columns, limit, encodings == "infer"
        self.requested = encodings if isinstance(encodings, Mapping) else {}
        self.described = {f.name: f for f in described if f.name not in self.requested}
        encoded = (f for f in (declared.fields if declared else ()) if f.encoding or f.content)
        self._known_keys = {field.key for field in (*encoded, *self.described.values())}

    def __bool__(self) -> bool:
        return bool(self.infers or self.requested or self.described)

    def selects(self, name: str) -> bool:
        """Whether the column is among those that are read."""
        return self._columns is None or name in self._columns

    def unpack(self, block: Decoded) -> Unpacked:
        """For each key to unpack, its widest field and its cells, or else why it does not fit."""
        # A context feature comes last, and so wins over a feature list with the same key.
        ordered = sorted(block.columns, key=lambda lists: lists.steps is None)
        filled = {lists.key: lists for lists in ordered if lists.offsets[-1]}
        guessed = (key for key in filled if self.infers and key not in self._known_keys)
        unpacked: Unpacked = {}
        for name in filter(
            self.selects, dict.fromkeys([*self.described, *self.requested, *guessed])
        ):
            try:
                if (field := self._widest_field(name, filled.get(name), block)) is not None:
                    dtype = "bytes" if field.type.is_string else field.dtype
                    widest = replace(field.type, dtype=dtype, has_missing=True)
                    schema = Schema((replace(field, type=widest),))
                    unpacked[name] = field, Restorer(schema)(block, self._limit)[0]
            except SchemaMismatchError as error:
                # A copy, since its traceback would hold the block until the next collection.
                unpacked[name] = type(error)(*error.args)
        return unpacked

    def _widest_field(self, name: str, lists: Lists | None, block: Decoded) -> Field | None:
        if name in self.described or lists is None:
            return self.described.get(name)
        encoding = self.requested.get(name) or recognised(lists, block)
        if encoding is None:
            raise SchemaMismatchError(name, "holds no arrays")
        if not isinstance(encoding, Raw):
            return Field(name, tensor.widest_type(lists), encoding="tensor")
        in_steps, is_big_endian = lists.steps is not None, encoding.dtype.str[0] == ">"
        packing = Packing(
            "bytes", encoding.shape, int(in_steps), None, None, in_steps, is_big_endian
        )
        if not packing.is_readable:
            problem = "is a feature list, in whose steps only the first axis can be left open"
            raise SchemaMismatchError(name, problem)
        return Field(name, packing.cell_type(encoding.dtype.name), encoding=packing)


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
