"""An object that gives rows by index, such as a torch `Dataset`. Rows are read as needed."""

import io
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from nbfeed.columns import Array, Column, Rows, Table
from nbfeed.columns.data import positions, row_count, sample_rows, slices, within
from nbfeed.columns.dense import ChunkData
from nbfeed.columns.libraries import is_dask, is_instance, speaks_arrow
from nbfeed.findings import DataError, finding
from nbfeed.findings.user_code import is_user_class
from nbfeed.findings.wording import counted, quote
from nbfeed.schema.fields import Field, Role
from nbfeed.schema.types import common_type
from nbfeed.sources.batches import stack_rows
from nbfeed.sources.memory import collect, target_names, with_targets
from nbfeed.sources.source import RowSource

_ROWS_PER_CALL = 32  # where no feed has set a batch size
_DATA_PACKAGES = "datasets", "nbfeed", "numpy", "pandas", "polars", "pyarrow", "scipy"


def is_data(value: Any) -> bool:
    """Whether it is a container of values or a file, and not the user's code that makes rows."""
    if isinstance(value, Mapping | str | bytes | list | tuple | io.IOBase):
        return True
    if isinstance(value, Iterator):
        return speaks_arrow(value)
    if hasattr(type(value), "__array__") or speaks_arrow(value) or is_dask(value):
        return True
    package = type(value).__module__.partition(".")[0]
    is_known = package in _DATA_PACKAGES or package in sys.stdlib_module_names
    return is_known and not is_user_class(type(value))  # a project may have its own `datasets`


def is_indexed(value: Any) -> bool:
    """Whether it has a length and gives a row for each index. A list of `(array, label)` does."""
    if isinstance(value, list):
        row = value[0] if value else None
        is_pair = isinstance(row, tuple) and len(row) == 2
        return is_pair and getattr(row[0], "ndim", 0) > 0 and not getattr(row[1], "ndim", 0)  # type: ignore[index]
    if is_instance(value, "torch.utils.data", "IterableDataset"):
        return False
    has_rows = hasattr(type(value), "__len__") and hasattr(type(value), "__getitem__")
    return has_rows and not is_data(value) and not is_instance(value, "keras.utils", "PyDataset")


class IndexedSource(RowSource):
    """The rows of `dataset`, which are made again at each read. A sample gives the schema."""

    is_made_per_batch = True

    def __init__(self, dataset: Any, y: Any) -> None:
        self._dataset, self._y = dataset, y

    @property
    def rows(self) -> int:
        return len(self._dataset)

    @property
    def nbytes(self) -> int:
        return self._sample.nbytes * self.rows // self._sample.rows

    @cached_property
    def outline(self) -> Table:
        return replace(self._with_targets(self._sample).pick(slice(0, 0)), positions=slice(0, 0))

    def take(self, rows: Rows) -> Table:
        if not row_count(rows):
            return self.outline
        table = self._read(positions(rows))
        columns = [self._as_in_sample(column) for column in table.columns]
        return self._with_targets(replace(Table.of(columns, table.schema.forms), positions=rows))

    def scan(self, rows: Rows | None = None) -> Iterator[Table]:
        rows = slice(0, self.rows) if rows is None else rows
        if not row_count(rows):
            yield self.outline
        for part in slices(row_count(rows), _ROWS_PER_CALL):
            yield self.take(within(rows, part))

    def with_targets(self, y: Any) -> Self:
        return self if y is None else type(self)(self._dataset, y)

    @cached_property
    def _sample(self) -> Table:
        return self._read(sample_rows(self.rows, _ROWS_PER_CALL))

    def _read(self, rows: Array) -> Table:
        batch = stack_rows(self._dataset[row] for row in rows.tolist())
        if Role.TARGET in batch.forms and self._y is not None:
            raise TypeError("The rows of x already hold their targets. Leave y out.")
        if Role.WEIGHT in batch.forms:
            raise TypeError(
                "The rows of x have three parts, so it is unclear which is the target. Have it "
                "return (features, target), or a dict whose target y names."
            )
        parts: dict[Role, Any] = {role: {} for role in batch.forms}
        for (role, key), array in batch.arrays.items():
            parts[role] = array if batch.forms[role] == "array" else parts[role] | {key: array}
        return replace(collect(*parts.values()), positions=rows)

    def _as_in_sample(self, column: Column) -> Column:
        """The column with the sample's type, so that equally long lists stay ragged."""
        field: Field | None = self._sample.schema.get(column.key)
        if field is None:
            return column
        if not field.classes:
            column = column.changed(classes=())
        if column.data.fault or not (field.type.ragged or field.type.has_missing):
            return column
        if (shared := common_type(field.type, column.type)) in (None, column.type):
            return column
        assert shared is not None
        data = ChunkData(column.data.chunk(slice(0, column.data.length)).widened(shared))
        return Column(replace(column.field, type=shared), data)

    def _with_targets(self, table: Table) -> Table:
        if self._y is None or target_names(self._y, self._sample) is not None:
            return replace(with_targets(table, self._y), positions=table.positions)
        targets = self._targets
        picked = [Column(c.field, c.data.pick(table.positions)) for c in targets.targets]
        joined = Table.of([*table.columns, *picked], targets.schema.forms)
        return replace(joined, positions=table.positions)

    @cached_property
    def _targets(self) -> Table:
        """The sample's features beside all rows of `y`, where that is data."""
        table = with_targets(self._sample, self._y)
        for column in table.targets:
            if column.data.length != self.rows:
                message = (
                    f"{quote(column.key)} in y has {counted(column.data.length, 'row')}, but the "
                    f"dataset has {self.rows:,}"
                )
                advice = "give y one row for each of the dataset's, or name a column as a string"
                raise DataError([finding("length-mismatch", message, advice, keys=[column.key])])
        return table
