"""A table of windows as a table of their time steps, for a transformer that takes single rows."""

from dataclasses import replace

import numpy as np

from nbfeed.columns import Chunk, Column, ColumnData, Table
from nbfeed.columns.dense import ChunkData
from nbfeed.schema.fields import Role


def unfolded(table: Table, length: int | None) -> tuple[Table, int | None]:
    """The features with a row for each step, and the number of steps in a window.

    `length` is that of the feed's windows, or None if it has none. A map may have cropped them.
    If it has flattened them, the table is returned as it is, with None.
    """
    shapes = [c.type.shape for c in table.features if c.type.shape]
    if length is None or len({shape[0] for shape in shapes}) != 1:
        return table, None
    steps = shapes[0][0]
    is_matrix = table.schema.forms[Role.FEATURE] == "array" and len(shapes[0]) == 1
    if not steps or (is_matrix and steps != length) or not all(map(_is_dense, table.features)):
        return table, None
    parts = [(column.field, _steps(column.data, steps)) for column in table.features]
    columns = [Column(replace(field, type=data.type), data) for field, data in parts]
    return Table.of(columns, {Role.FEATURE: table.schema.forms[Role.FEATURE]}), steps


def _is_dense(column: Column) -> bool:
    is_uneven = column.type.ragged or (column.type.shape and column.type.has_missing)
    return column.data.fault is None and not is_uneven


def _steps(data: ColumnData, steps: int) -> ColumnData:
    if not data.type.shape:  # such as the name of the series
        return ChunkData(data.chunk(np.arange(data.length).repeat(steps)))
    step_type = replace(data.type, shape=data.type.shape[1:])
    return ChunkData(
        Chunk(step_type, data.length * steps, data.chunk(slice(0, data.length)).values)
    )
