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
from nbfeed.records.reading.recognition import single_integers
from nbfeed.records.reading.unpacking import RequestedEncoding, Unpacker
from nbfeed.schema.encodings import Packing, Raw, typed_raw
from nbfeed.schema.fields import Field, Schema
from nbfeed.views.explorer.whole_value import WholeValue, whole_value

_RECORDS_LOOKED_AT = 20
_MAX_SHAPES = 8
_LONGEST_SEARCH = 1 << 26


@dataclass(frozen=True)
class Reading:
    """What the view makes of the bytes, and the `line` of Python that reads them so."""

    text: str
    line: str
    can_apply: bool


@dataclass(frozen=True)
class RawPreview:
    """`shapes` fit the cell's length. A shape gives the `value` and the `line`, or a `problem`."""

    shapes: list[str]
    value: WholeValue | None = None
    line: str | None = None
    problem: str | None = None


def given_in(schema: Schema) -> dict[str, RequestedEncoding]:
    """The `encodings` that read these fields as they are."""
    found = {field.key: _given(field) for field in schema.fields}
    return {key: given for key, given in found.items() if given is not None}


def recognised_in(data: DataSet, schema: Schema) -> dict[str, RequestedEncoding]:
    """Going by the first records, and only among the keys that the schema leaves as bytes."""
    plain = {f.key for f in schema.fields if f.dtype == "bytes" and not (f.encoding or f.is_image)}
    if not plain:
        return {}
    try:
        first = data.skipping_errors(encodings="infer", progress=None).load(
            keep=False, nrows=_RECORDS_LOOKED_AT
        )
    except (DataError, ValueError):
        return {}
    return {key: given for key, given in given_in(first.schema).items() if key in plain}


def words_for(encodings: Mapping[str, RequestedEncoding]) -> str:
    """`'a' as tensors and 'b' as raw uint8`."""
    return joined([f"{quote(key)} as {kind_text(given)}" for key, given in encodings.items()], 3)


def kind_text(given: RequestedEncoding) -> str:
    return f"raw {given.dtype.name}" if isinstance(given, Raw) else "tensors"


def arrays_in(data: DataSet, numbers: Array, key: str, given: RequestedEncoding) -> Array:
    """The key's cells in these records. Raises `SchemaMismatchError`."""
    return _arrays(_decoded(data, numbers), key, given, data.options.max_record_bytes)


def raw_preview(
    data: DataSet,
    number: int,
    key: str,
    dtype: str,
    shape: str,
    start: int,
    line_for: Callable[[Raw], str],
) -> RawPreview:
    """Of one record's bytes, under a dtype and a shape as they were typed."""
    block = _decoded(data, np.array([number]))
    edges = next((one.value_offsets for one in block.columns if one.key == key), np.zeros(1))
    size, itemsize = int(edges[:2][-1] - edges[0]), typed_raw(dtype, "").dtype.itemsize
    if size % itemsize:
        return RawPreview([], problem=f"{size:,} bytes are no whole number of {dtype} values.")
    shapes = fitting_shapes(size // itemsize, single_integers(block, 0))
    if not shape.strip():
        return RawPreview(shapes)
    try:
        raw = typed_raw(dtype, shape)
        cell = _arrays(block, key, raw, data.options.max_record_bytes)[0]
    except (SchemaMismatchError, ValueError) as error:
        return RawPreview(shapes, problem=str(error).rstrip(".") + ".")
    return RawPreview(shapes, whole_value(cell, start, False), line_for(raw))


def fitting_shapes(count: int, integers: Mapping[str, int]) -> list[str]:
    """Those that the record's own numbers give come first, then squares, and then the squarest."""
    lengths = [(key, n) for key, n in integers.items() if n > 1 and "," not in key][:32]
    lengths.sort(key=lambda item: "height" not in item[0] and "rows" not in item[0])
    keyed = [
        (a, b, *[count // (m * n)] * (count > m * n))
        for at, (a, m) in enumerate(lengths)
        for b, n in lengths[at + 1 :]
        if count in (m * n, 2 * m * n, 3 * m * n, 4 * m * n)
    ]
    grids = []
    for channels in (1, 3, 4) if 0 < count <= _LONGEST_SEARCH else ():
        area, rest = divmod(count, channels)
        height = next((n for n in range(math.isqrt(area), 1, -1) if area % n == 0), None)
        if height is not None and not rest:
            grids.append((height, area // height, *[channels] * (channels > 1)))
    grids.sort(key=lambda shape: shape[1] / shape[0])
    shapes = [*keyed[:3], *grids, (count,), ("?",)]
    return [", ".join(map(str, shape)) for shape in shapes[:_MAX_SHAPES]]


def _given(field: Field) -> RequestedEncoding | None:
    stored = field.encoding
    if not isinstance(stored, Packing):
        return "tensor" if stored == "tensor" else None
    if stored.values != "bytes" or stored.shape_key or stored.levels > stored.is_feature_list:
        return None
    return Raw(field.type.numpy.newbyteorder(">" if stored.is_big_endian else "<"), stored.axes)


def _decoded(data: DataSet, numbers: Array) -> Decoded:
    records, edges = end_to_end(data.records(numbers))
    return current_codec().decode(records.data, edges, data.options.max_keys)


def _arrays(block: Decoded, key: str, given: RequestedEncoding, limit: int) -> Array:
    found = Unpacker({key: given}, limit=limit).unpack(block).get(key)
    if isinstance(found, SchemaMismatchError):
        raise found
    return np.full(block.rows, None) if found is None else to_batch(found[1])
