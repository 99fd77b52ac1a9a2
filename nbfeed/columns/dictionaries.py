"""Arrow dictionaries, which Arrow cannot join if they hold nulls or outgrow their index type."""

from typing import Any

import pyarrow as pa
from pyarrow import types

from nbfeed.columns.chunk import starts_of


def unified(column: Any) -> Any:
    """A dictionary column with one dictionary for all its chunks, or else its plain values."""
    try:
        return column.unify_dictionaries()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        arrow_type = column.type
    wide = pa.dictionary(pa.int32(), arrow_type.value_type, arrow_type.ordered)
    parts = [
        pa.DictionaryArray.from_arrays(
            part.indices.cast(pa.int32()), part.dictionary, ordered=arrow_type.ordered
        )
        for part in column.chunks
    ]
    try:
        return pa.chunked_array(parts, wide).unify_dictionaries()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return decoded(column)


def decoded(column: Any) -> Any:
    """The values of a dictionary column."""
    parts = [part.dictionary_decode() for part in column.chunks]
    return pa.chunked_array(parts, column.type.value_type)


def hides_nulls(column: Any) -> bool:
    """Whether the column may have nulls in its dictionary, which `null_count` leaves out."""
    return types.is_dictionary(column.type) and any(p.dictionary.null_count for p in column.chunks)


def without_dictionaries(array: Any) -> Any:
    """The same cells, with plain values at any depth."""
    arrow_type = array.type
    if types.is_dictionary(arrow_type):
        return without_dictionaries(array.dictionary_decode())
    if isinstance(arrow_type, pa.BaseExtensionType):
        return without_dictionaries(array.storage)
    if (
        not arrow_type.num_fields
        or types.is_union(arrow_type)
        or types.is_run_end_encoded(arrow_type)
    ):
        return array
    missing = array.is_null()
    if types.is_struct(arrow_type):
        fields = list(map(without_dictionaries, array.flatten()))
        return pa.StructArray.from_arrays(
            fields, [field.name for field in arrow_type], mask=missing
        )
    if types.is_map(arrow_type):
        keys, items = map(without_dictionaries, array.values.flatten())
        offsets = pa.array(array.offsets.to_numpy())
        return pa.MapArray.from_arrays(offsets, keys, items, mask=missing)
    lengths = array.value_lengths().fill_null(0).to_numpy()
    values = without_dictionaries(array.flatten())
    return pa.LargeListArray.from_arrays(starts_of(lengths), values, mask=missing)
