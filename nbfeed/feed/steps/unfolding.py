"""A table of windows as a table of their time steps, for a transformer that takes single rows."""

from dataclasses import replace

import numpy as np

from nbfeed.columns import Chunk, Column, ColumnData, Table
from nbfeed.columns.dense import ChunkData
from nbfeed.schema.fields import Role, Schema


def steps_per_row(table: Table, windows: Schema | None) -> int | None:
    """The length of the time axis, if the features are still the feed's `windows`.

    A map may have cropped them, or added others of their length. If it has flattened them or
    replaced them by statistics, each row is one example, and the result is None.
    """
    shaped = [column for column in table.features if column.type.shape]
    if windows is None or len({c.type.shape[0] for c in shaped}) != 1:
        return None
    form, shape = table.schema.forms[Role.FEATURE], shaped[0].type.shape
    if form != windows.forms[Role.FEATURE] or not all(map(_is_dense, table.features)):
        return None
    if form == "array":
        before = windows[windows.features[0]].shape
        are_windows = shape == before or len(shape) == len(before) > 1
    else:
        are_windows = any(column.key in windows.features for column in shaped)
    return (shape[0] or None) if are_windows else None


def unfolded(table: Table, steps: int) -> Table:
    """The features, with a row for each of a window's `steps`."""
    parts = [(column.field, _steps(column.data, steps)) for column in table.features]
    columns = [Column(replace(field, type=data.type), data) for field, data in parts]
    return Table.of(columns, {Role.FEATURE: table.schema.forms[Role.FEATURE]})


def _is_dense(column: Column) -> bool:
    is_uneven = column.type.ragged or (column.type.shape and column.type.has_missing)
    return column.data.fault is None and not is_uneven


def _steps(data: ColumnData, steps: int) -> ColumnData:
    if not data.type.shape:  # such as the name of the series
        return ChunkData(data.chunk(np.arange(data.length).repeat(steps)))
    step_type = replace(data.type, shape=data.type.shape[1:])
    values = data.chunk(slice(0, data.length)).values
    return ChunkData(Chunk(step_type, data.length * steps, values))
