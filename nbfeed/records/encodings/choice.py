"""Giving a column an encoding: one that the user asks for, or the one that its source had."""

from dataclasses import replace

from nbfeed.columns import Column, ColumnData
from nbfeed.findings.wording import quote
from nbfeed.records.encodings.jpeg import JpegData
from nbfeed.schema.encodings import ANY_SHAPE, NEEDS, WRITTEN, Written, can_hold, written_for
from nbfeed.schema.fields import Field, Schema, as_steps


def with_encoding(column: Column, encoding: Written | None) -> Column:
    """The column with this encoding. A fault that remains is reported later, with all others."""
    if encoding == column.field.encoding and encoding == "jpeg":
        return column
    if (encoded := if_it_fits(column, encoding)) is not None:
        return encoded
    if (data := _typed_for(column.data, encoding)).fault is not None:
        return Column(replace(column.field, type=data.type), data, column.origin)
    fitting = " or ".join(repr(other) for other in (*WRITTEN, None) if if_it_fits(column, other))
    advice = f"It can be stored with {fitting}." if fitting else "Take it out of encodings."
    if data.type.is_string and data.type.fits_flat_list:
        advice = "Take it out of encodings; text and bytes are always stored exactly."
    raise ValueError(f"{quote(column.key)} holds {data.type}, and {NEEDS[encoding]}. {advice}")


def if_it_fits(column: Column, encoding: Written | None) -> Column | None:
    data = _typed_for(column.data, encoding)
    column_type = data.type
    if data.fault is not None or not can_hold(encoding, column_type):
        return None
    if encoding == "jpeg":
        data = JpegData(column.key, data)
        column_type = data.type
    elif encoding == "sequence":
        column_type = replace(as_steps(column_type), any_axis_may_vary=True)
    elif encoding in ANY_SHAPE:  # these store the dtype, so it can no longer be a placeholder
        column_type = replace(column_type, dtype_is_placeholder=False, any_axis_may_vary=True)
    content = column.field.content if column_type.dtype == "bytes" else None
    content = "image" if encoding == "jpeg" else content
    keeps_key = column.field.is_feature_list and encoding == "sequence"
    field = replace(column.field, type=column_type, encoding=encoding, content=content)
    return Column(field if keeps_key else replace(field, stored_key=None), data, column.origin)


def _typed_for(data: ColumnData, encoding: Written | None) -> ColumnData:
    if encoding not in ANY_SHAPE:
        return data
    return data.as_steps() if encoding == "sequence" else data.as_arrays()


def as_in_source(column: Column, source: Schema) -> Column:
    """Give a map's output the encoding of the source column with its name, if that fits."""
    original: Field | None = source.get(column.key)
    if original is None or original.encoding in (None, "jpeg") or column.field.encoding is not None:
        return column
    encoding = written_for(original.encoding, original.type)
    fallback: Written | None = "tensor" if encoding == "png" else encoding
    return if_it_fits(column, encoding) or if_it_fits(column, fallback) or column
