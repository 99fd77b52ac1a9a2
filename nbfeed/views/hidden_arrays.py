"""Arrays inside a file's bytes: those that can be recognised, and previews of a `Raw`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from nbfeed.columns import Array
from nbfeed.columns.batch import to_batch
from nbfeed.findings import DataError
from nbfeed.findings.wording import joined, quote
from nbfeed.records.codec import current_codec
from nbfeed.records.codec.wire import Decoded
from nbfeed.records.encodings.common import SchemaMismatchError
from nbfeed.records.framing import end_to_end
from nbfeed.records.reading.data_set import DataSet
from nbfeed.records.reading.unpacking import RequestedEncoding, Unpacker, single_integers
from nbfeed.schema.encodings import Packing, Raw, typed_raw
from nbfeed.schema.fields import Field, Schema
from nbfeed.views.explorer.whole_value import WholeValue, whole_value

_SAMPLED_RECORDS = 20
_MAX_SHAPES = 8
_MAX_FACTORED_COUNT = 1 << 26


@dataclass(frozen=True)
class Reading:
    """A note on how bytes are shown, and the `line` of Python that reads them that way."""

    text: str
    line: str
    can_apply: bool


@dataclass(frozen=True)
class RawPreview:
    """The `shapes` that fit a cell and, once a shape is typed, a `value` or a `problem`."""

    shapes: list[str]
    value: WholeValue | None = None
    line: str | None = None
    problem: str | None = None


def encodings_of(schema: Schema) -> dict[str, RequestedEncoding]:
    """The `encodings` that read these fields as they are."""
    encodings = {field.key: _encoding_of(field) for field in schema.fields}
    return {key: encoding for key, encoding in encodings.items() if encoding is not None}


def recognise_arrays(data: DataSet, schema: Schema) -> dict[str, RequestedEncoding]:
    """The encodings that the first records suggest for keys that the schema leaves as bytes."""
    plain = {f.key for f in schema.fields if f.dtype == "bytes" and not (f.encoding or f.content)}
    if not plain:
        return {}
    try:
        first = data.skipping_errors(encodings="infer", progress=None).load(
            keep=False, nrows=_SAMPLED_RECORDS
        )
    except (DataError, ValueError):
        return {}
    return {key: encoding for key, encoding in encodings_of(first.schema).items() if key in plain}


def describe_encodings(encodings: Mapping[str, RequestedEncoding]) -> str:
    """Text such as `'a' as tensors and 'b' as raw uint8`."""
    return joined(
        [f"{quote(key)} as {encoding_name(encoding)}" for key, encoding in encodings.items()], 3
    )


def encoding_name(encoding: RequestedEncoding) -> str:
    return f"raw {encoding.dtype.name}" if isinstance(encoding, Raw) else "tensors"


def decode_arrays(data: DataSet, numbers: Array, key: str, encoding: RequestedEncoding) -> Array:
    """The key's cells in these records. Raises `SchemaMismatchError`."""
    return _arrays(_decoded(data, numbers), key, encoding, data.options.max_record_bytes)


def raw_preview(
    data: DataSet,
    number: int,
    key: str,
    dtype: str,
    shape: str,
    start: int,
    open_call: Callable[[Mapping[str, RequestedEncoding]], str],
) -> RawPreview:
    """The bytes of `key` in record `number`, read with the typed `dtype` and `shape`."""
    block = _decoded(data, np.array([number]))
    edges = next(
        (column.value_offsets for column in block.columns if column.key == key), np.zeros(1)
    )
    size, itemsize = int(edges[:2][-1] - edges[0]), typed_raw(dtype, "").dtype.itemsize
    if size % itemsize:
        return RawPreview([], problem=f"{size:,} bytes are no whole number of {dtype} values.")
    shapes = _fitting_shapes(size // itemsize, single_integers(block, 0))
    if not shape.strip():
        return RawPreview(shapes)
    try:
        raw = typed_raw(dtype, shape)
        cell = _arrays(block, key, raw, data.options.max_record_bytes)[0]
    except (SchemaMismatchError, ValueError) as error:
        return RawPreview(shapes, problem=str(error).rstrip(".") + ".")
    return RawPreview(shapes, whole_value(cell, start, zone=None), open_call({key: raw}))


def _fitting_shapes(count: int, integers: Mapping[str, int]) -> list[str]:
    """Shapes for `count` values: first from the record's `integers`, then the squarest."""
    lengths = [(key, n) for key, n in integers.items() if n > 1 and "," not in key][:32]
    lengths.sort(key=lambda item: "height" not in item[0] and "rows" not in item[0])
    keyed = [
        (a, b, count // (m * n)) if count > m * n else (a, b)
        for index, (a, m) in enumerate(lengths)
        for b, n in lengths[index + 1 :]
        if count in (m * n, 2 * m * n, 3 * m * n, 4 * m * n)
    ]
    grids: list[tuple[int, ...]] = []
    for channels in (1, 3, 4) if 0 < count <= _MAX_FACTORED_COUNT else ():
        area, rest = divmod(count, channels)
        height = next((n for n in range(math.isqrt(area), 1, -1) if area % n == 0), None)
        if height is not None and not rest:
            plane = height, area // height
            grids.append((*plane, channels) if channels > 1 else plane)
    grids.sort(key=lambda shape: shape[1] / shape[0])
    shapes = [*keyed[:3], *grids, (count,), ("?",)]
    return [", ".join(map(str, shape)) for shape in shapes[:_MAX_SHAPES]]


def _encoding_of(field: Field) -> RequestedEncoding | None:
    stored = field.encoding
    if not isinstance(stored, Packing):
        return "tensor" if stored == "tensor" else None
    if stored.values != "bytes" or stored.shape_key or stored.levels > stored.is_feature_list:
        return None
    return Raw(field.type.numpy.newbyteorder(">" if stored.is_big_endian else "<"), stored.axes)


def _decoded(data: DataSet, numbers: Array) -> Decoded:
    records, edges = end_to_end(data.records(numbers))
    return current_codec().decode(records.data, edges, data.options.max_keys)


def _arrays(block: Decoded, key: str, encoding: RequestedEncoding, limit: int) -> Array:
    unpacked = Unpacker({key: encoding}, limit=limit).unpack(block).get(key)
    if isinstance(unpacked, SchemaMismatchError):
        raise unpacked
    return np.full(block.rows, None) if unpacked is None else to_batch(unpacked[1])
