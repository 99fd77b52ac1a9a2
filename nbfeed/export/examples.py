"""Examples with no file in between: from the rows of a source, and from keywords."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.checks.large_floats import lossy_columns
from nbfeed.checks.suites import ExportChecks
from nbfeed.checks.values import (
    LARGEST_EXACT_INTEGER,
    VISIBLE_SHARE_OF_RANGE,
    ValueAccumulator,
    loss_finding,
)
from nbfeed.columns import Chunk, Column, Table
from nbfeed.columns.batch import object_array
from nbfeed.columns.convert import to_data
from nbfeed.columns.nesting import flatten
from nbfeed.columns.scalars import family
from nbfeed.export import exact_floats
from nbfeed.export.chunks import all_errors, as_stored, chunks_of, to_records
from nbfeed.export.options import Encodings
from nbfeed.findings import raise_any
from nbfeed.findings.ignoring import Accepted
from nbfeed.findings.wording import quote
from nbfeed.records.codec import current_codec
from nbfeed.records.codec.reference import to_message
from nbfeed.records.encodings import encode_rows, to_wire
from nbfeed.records.framing import payload_of, payloads
from nbfeed.records.messages import Example
from nbfeed.schema.fields import Field
from nbfeed.sources.source import Source


def examples_of(source: Source, encodings: Encodings, accepted: Accepted) -> Iterator[Any]:
    """An Example for each row. Errors in the first table, which in memory is all, raise at once."""
    rest = source.scan()
    head, losses = exact_floats.first_tables(rest), exact_floats.judge(source).losses
    if not exact_floats.is_in_memory(source):
        losses = [*losses, *lossy_columns(lambda: head)]
    encodings = exact_floats.with_exact(encodings, losses, accepted)
    tables = _checked(chain(head, rest), sum(table.rows for table in head), encodings, accepted)
    return _parsed(chain([next(tables)], tables))


def _checked(
    tables: Iterable[Table], first_rows: int, encodings: Encodings, accepted: Accepted
) -> Iterator[Table]:
    checks, rows = ExportChecks(), 0
    for table in (as_stored(source, encodings) for source in tables):
        raise_any(all_errors(table, checks))
        rows += table.rows
        # The first rows have been judged together, and a few of them can be close by chance.
        losses = accepted.sift(checks.losses())
        late = [loss for loss in losses if loss.keys[0] in encodings or rows > first_rows]
        raise_any(exact_floats.refusals(late, table.schema, encodings, can_retry=False))
        yield table


def _parsed(tables: Iterable[Table]) -> Iterator[Any]:
    for table in tables:
        has_sequences = any(field.is_feature_list for field in table.schema.fields)
        for rows in chunks_of(table, slice(0, table.rows)):
            data = bytes(to_records(table.loaded(rows)))
            records = payloads(data, current_codec().scan(data, len(data))[0])
            yield from map(to_message if has_sequences else Example.FromString, records)


def create_example(**features: Any) -> Any:
    """Make one `tf.train.Example`, without TensorFlow.

    Parameters
    ----------
    **features : scalar, list or array
        One feature for each keyword. An array of any rank is flattened.

    Returns
    -------
    Example

    Raises
    ------
    ValueError
        If a value is missing, a time, beyond int64 or float32, or one that float32 spoils, such as
        a Unix time given as a float.

    Notes
    -----
    An empty list becomes an empty float list, and a list that mixes numbers and text becomes text.

    Examples
    --------
    >>> example = nbfeed.create_example(size=[[1, 2], [3, 4]], name="Ada")
    >>> list(example.features.feature["size"].int64_list.value)
    [1, 2, 3, 4]
    """
    if not features:
        return Example()
    cells = {key: _single_cell(key, value) for key, value in features.items()}
    columns = [to_wire(Field(key, cell.type), cell) for key, cell in cells.items()]
    return Example.FromString(payload_of(bytes(encode_rows(columns, 1))))


def _single_cell(key: str, value: Any) -> Chunk:
    leaves: list[Any] = []
    is_typed = isinstance(value, np.ndarray) and value.dtype != np.dtype(object)
    if is_typed:
        data = to_data(value.reshape(1, value.size), key)
    else:
        is_regular = flatten(value, leaves) is not None
        cell = _as_text(leaves) if is_regular else value
        data = to_data(object_array([cell], 1), key)

    problem, values = None, ValueAccumulator()
    if data.fault is not None:
        problem = f"{data.fault.problem}; {data.fault.help}"
    elif data.type.has_missing or any(leaf is None or leaf is pd.NA for leaf in leaves):
        problem = "has a missing value; fill it, or leave the keyword out"
    elif data.type.is_time:
        problem = "is a time, and an Example has no unit for it; pass an integer or text"
    else:
        values.update(Column(Field(key, data.type), data), slice(0, 1))
    if (beyond := values.problems["too large"]).count:
        problem = f"has {quote(beyond.example)}, beyond int64 and float32; pass its bytes"
    elif loss_finding(key, values) is not None or _spoils_single_value(values):
        problem = (
            f"has {quote(values.problems['rounded'].example)}, which float32 would spoil; pass an "
            "integer or its bytes, or np.float32 to accept that"
        )
    if problem is not None:
        raise ValueError(f"The feature {quote(key)}, of dtype {_dtype_name(value)}, {problem}.")
    return data.chunk(slice(0, 1))


def _spoils_single_value(values: ValueAccumulator) -> bool:
    """One value has no range to judge by, so float32 must keep its units and its first digits."""
    if values.low != values.high or not values.worst_error:
        return False
    size = abs(values.low)
    is_large = LARGEST_EXACT_INTEGER < size < 2**53
    return is_large or values.worst_error > size * VISIBLE_SHARE_OF_RANGE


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
