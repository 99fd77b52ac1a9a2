"""The named levels of a pandas index, which are data: the keys of a `groupby`, ids or dates."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from nbfeed.columns import Column, Table
from nbfeed.columns.convert import to_data
from nbfeed.columns.table import Origin
from nbfeed.findings.text import Text
from nbfeed.schema.fields import Field, Role
from nbfeed.schema.keys import key_of, unused_key

# What Arrow and Dask call an index that has no name.
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")

_IS_INDEX = {b"nbfeed": b"index"}
_ADVICE = "it is in the index, so call reset_index() to change it, or with drop=True to omit it"


def saved_range(metadata: dict[bytes, bytes] | None) -> tuple[Any, range]:
    """The name and labels of the RangeIndex in a file's metadata. The name is None for no index.

    pandas saves such an index there, and not as a column.
    """
    try:
        (level,) = json.loads((metadata or {})[b"pandas"])["index_columns"]
        return level["name"], range(level["start"], level["stop"], level["step"])
    except (KeyError, TypeError, ValueError):  # not from pandas, or another kind of index
        return None, range(0)


def with_saved_range(parts: Iterator[Any], schema: Any, rows: int) -> Iterator[Any]:
    """A file's Arrow tables, with a marked column for a named RangeIndex."""
    name, labels = saved_range(schema.metadata)
    # With another length, it describes a frame that the file is only a part of.
    if name is None or len(labels) != rows:
        yield from parts
        return
    for part in parts:
        values, labels = labels[: len(part)], labels[len(part) :]
        field = pa.field(key_of(name), pa.int64(), metadata=_IS_INDEX)
        yield part.append_column(field, pa.array(values, pa.int64()))


def without_saved_range(x: Any) -> tuple[Any, Any]:
    """`x` without the column that `with_saved_range` added, and that column as an index."""
    for place, field in enumerate(x.schema if isinstance(x, pa.Table) else ()):
        if field.metadata == _IS_INDEX:
            return x.remove_column(place), pd.Index(x.column(place).to_numpy(), name=field.name)
    return x, None


def with_named_index(table: Table, saved: Any = None) -> Table:
    """The table with the named levels of its features' index, other than copies of columns."""
    indexes = (saved, *(column.origin.index for column in table.features))
    index = next((index for index in indexes if isinstance(index, pd.Index)), None)
    if index is None or len(index) != table.rows:
        return table
    levels: list[Column] = []
    for level in _levels(index):
        others = (*table.columns, *levels)
        if not any(other.key == level.key and _same_values(other, level) for other in others):
            levels.append(level.changed(name=unused_key(level.key, {c.key for c in others})))
    return replace(table, index=tuple(levels))


def levels_beside(table: Table, y: Any, targets: list[Column]) -> tuple[Column, ...]:
    """The table's index levels, without any that `y` was made from: those would leak it."""

    def is_target(level: Column) -> bool:
        if isinstance(y, pd.Index) and level.key in map(key_of, y.names):
            return True
        # A pandas column of another name is other data, even if its values happen to agree.
        suspects = (c for c in targets if c.key == level.key or c.origin.index is None)
        return any(_same_values(target, level) for target in suspects)

    return tuple(level for level in table.index if not is_target(level))


def _levels(index: Any) -> Iterator[Column]:
    for position, name in enumerate(index.names):
        if name is None or not (key := key_of(name)) or UNNAMED_INDEX.fullmatch(key):
            continue
        # get_level_values would take a position for a name, where names are numbers.
        values = index.set_names([None] * index.nlevels).get_level_values(position)
        dtype = getattr(values.dtype, "categories", values).dtype
        if isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype):  # from to_period and pd.cut
            values = values.astype(str).where(values.notna())
        data = to_data(values, key)
        if data.fault:
            data.fault = replace(data.fault, help=Text(data.fault.help, f"; {_ADVICE}"))
        yield Column(Field(key, data.type, Role.FEATURE), data, Origin(name, index))


def _same_values(first: Column, second: Column) -> bool:
    if first.shape != second.shape or len(first.shape) != 1:
        return False
    cells = (c.data.batch(slice(0, c.data.length)) for c in (first, second))
    left, right = (pd.Index(values, dtype=object) for values in cells)
    return left.equals(right)
