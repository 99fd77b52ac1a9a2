"""Single Examples: from keywords, and from a record's bytes."""

from typing import Any

import numpy as np
import pandas as pd
from google.protobuf.message import DecodeError

from nbfeed.checks.values import tally_values
from nbfeed.columns import Chunk
from nbfeed.columns.batch import object_array
from nbfeed.columns.convert import to_data
from nbfeed.columns.nesting import flatten
from nbfeed.columns.scalars import family
from nbfeed.findings.wording import quote
from nbfeed.records import reference
from nbfeed.records.framing import payload_of
from nbfeed.records.messages import Example, SequenceExample
from nbfeed.records.store import encode_rows, to_wire


def create_example(**features: Any) -> Any:
    """An Example with one feature a keyword: a scalar, or a list or array of any rank.

    >>> list(create_example(size=[[1, 2], [3, 4]]).features.feature["size"].int64_list.value)
    [1, 2, 3, 4]
    """
    if not features:
        return Example()
    columns = [to_wire(key, _one_cell(key, value)) for key, value in features.items()]
    return Example.FromString(payload_of(encode_rows(reference, columns, 1)))


def to_message(payload: bytes) -> Any:
    """A record as an Example or a SequenceExample, or None if it is neither."""
    if (parsed := reference.parse(payload)) is None:
        return None
    try:
        return (SequenceExample if parsed[1] else Example).FromString(payload)
    except DecodeError:
        return None


def _one_cell(key: str, value: Any) -> Chunk:
    leaves: list[Any] = []
    is_typed = isinstance(value, np.ndarray) and value.dtype != np.dtype(object)
    if is_typed:
        data = to_data(value.reshape(1, value.size), key)
    else:
        is_regular = flatten(value, leaves) is not None
        cell = _as_text(leaves) if is_regular else value
        data = to_data(object_array([cell], 1), key)

    problem = None
    if data.fault is not None:
        problem = f"{data.fault.problem}; {data.fault.help}"
    elif data.type.has_missing or any(leaf is None or leaf is pd.NA for leaf in leaves):
        problem = "has a missing value; fill it, or leave the keyword out"
    elif data.type.is_time:
        problem = "is a time, and an Example has no unit for it; pass an integer or text"
    elif (beyond := tally_values(data.chunk(slice(0, 1)), slice(0, 1)).too_large).count:
        problem = f"has {quote(beyond.example)}, beyond int64 and float32; pass its bytes"
    if problem is not None:
        raise ValueError(f"The feature {quote(key)}, of dtype {_dtype_name(value)}, {problem}.")
    return data.chunk(slice(0, 1))


def _as_text(values: list[Any]) -> list[Any]:
    """Numbers among text become text, as in NumPy. Any other mixture stays, to be refused."""
    families = {family(type(value)) for value in values}
    if len(families) < 2 or not families <= {"numbers", "text", "bytes"}:
        return values
    return [value if isinstance(value, bytes) else str(value).encode() for value in values]


def _dtype_name(value: Any) -> str:
    try:
        return np.asarray(value).dtype.name
    except (ValueError, TypeError):
        return "object"
