"""Hugging Face datasets as sources. `datasets` is imported only once the user has passed one."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.columns import Array, Column, Rows, Table
from nbfeed.columns.data import positions, row_count, sample_rows, slices, within
from nbfeed.columns.dense import ChunkData
from nbfeed.columns.libraries import is_instance
from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import counted, names, quote
from nbfeed.schema.fields import Field
from nbfeed.schema.types import common_type
from nbfeed.sources.batches import as_array, is_tensor
from nbfeed.sources.hugging_face_features import class_names, features_of, to_table
from nbfeed.sources.memory import collect, labelled, target_names, with_targets
from nbfeed.sources.source import RowSource, Source
from nbfeed.sources.streams import ArrowStream, arrow_parts

_ROWS_PER_READ = 1024
_ROWS_PER_CALL = 32  # of a transform, where no feed has set a batch size


def hugging_face_source(x: Any, y: Any) -> Source | None:
    """The rows of a dataset, after any selection, shuffle or transform. None for other inputs."""
    if any(is_instance(x, "datasets", name) for name in ("DatasetDict", "IterableDatasetDict")):
        raise TypeError(f"x holds the splits {names(x)}. Pass one, as in x[{next(iter(x), '')!r}].")
    if is_instance(x, "datasets", "IterableDataset"):
        return ArrowStream(x.with_format("arrow").iter(_ROWS_PER_READ), y, _read_url)
    if not is_instance(x, "datasets", "Dataset"):
        return None
    if x.format["type"] == "custom" and len(x):
        return TransformedSource(copy.copy(x), y)  # a later set_transform must not change it
    rows = x.with_format("arrow", None if x.format["output_all_columns"] else x.format["columns"])
    batches = (batch for part in rows.iter(_ROWS_PER_READ) for batch in part.to_batches())
    schema = rows[:0].schema.with_metadata(x.features.arrow_schema.metadata)
    return ArrowStream(arrow_parts(batches, schema), y, _read_url)


class TransformedSource(RowSource):
    """A dataset with a transform, which runs again whenever rows are read.

    Its schema comes from one call on a sample of the rows.
    """

    is_made_per_batch = True

    def __init__(self, dataset: Any, y: Any) -> None:
        self._dataset, self._y = dataset, y

    @property
    def rows(self) -> int:
        return len(self._dataset)

    @property
    def nbytes(self) -> int:
        transformed = self._sample.nbytes * self.rows // self._sample.rows
        return max(transformed, int(self._dataset.data.nbytes))

    @cached_property
    def outline(self) -> Table:
        return replace(self._with_targets(self._sample).pick(slice(0, 0)), positions=slice(0, 0))

    def take(self, rows: Rows) -> Table:
        if not row_count(rows):
            return self.outline
        table = self._transformed(positions(rows))
        columns = [self._as_in_sample(column) for column in table.columns]
        return self._with_targets(replace(Table.of(columns, table.schema.forms), positions=rows))

    def scan(self, rows: Rows | None = None) -> Iterator[Table]:
        rows = slice(0, self.rows) if rows is None else rows
        if not row_count(rows):
            yield self.outline
        for part in slices(row_count(rows), _ROWS_PER_CALL):
            yield self.take(within(rows, part))

    def with_targets(self, y: Any) -> "TransformedSource":
        return self if y is None else TransformedSource(self._dataset, y)

    @cached_property
    def _sample(self) -> Table:
        return self._transformed(sample_rows(self.rows, _ROWS_PER_CALL))

    @cached_property
    def _labels(self) -> dict[str, tuple[Column, Array]]:
        """Each `ClassLabel` column, and its numbers as the transform gets them."""
        schema = self._dataset.features.arrow_schema
        keys = [
            key
            for key, feature in features_of(schema).items()
            if class_names(feature) and pa.types.is_integer(schema.field(key).type)
        ]
        if not keys:
            return {}
        stored = self._dataset.with_format("arrow", keys)[:]
        columns = to_table(stored.replace_schema_metadata(schema.metadata)).columns
        return {column.key: (column, stored[column.key].to_numpy()) for column in columns}

    def _transformed(self, rows: Array) -> Table:
        output = self._dataset[rows.tolist()]
        if (pairs := labelled(output)) is None:
            raise TypeError(
                f"The dataset's transform must return a dict of columns, but gave {quote(output)}."
            )
        table = collect({label: _detached(values) for label, values in pairs})
        for column in table.columns:
            if not column.has_rows or column.data.length != len(rows):
                message = (
                    f"the dataset's transform gives {quote(column.key)} "
                    f"{counted(column.data.length, 'row')} for a batch of {len(rows):,}"
                )
                advice = "return one value for each row; to add or drop rows, use dataset.map"
                raise DataError([finding("length-mismatch", message, advice, keys=[column.key])])
        columns = [self._with_class_names(column, rows) for column in table.columns]
        return replace(Table.of(columns, table.schema.forms), positions=rows)

    def _with_class_names(self, column: Column, rows: Array) -> Column:
        """The column with its class names, if the transform has left its labels unchanged."""
        if column.key not in self._labels or column.type.dtype != "int64":
            return column
        labels, numbers = self._labels[column.key]
        if not np.array_equal(column.data.batch(slice(0, len(rows))), numbers[rows]):
            return column
        return Column(labels.field, labels.data.pick(rows))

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


def _detached(values: Any) -> Any:
    """Tensors as NumPy arrays, and arrays as copies, since a transform may fill them again."""
    if isinstance(values, np.ndarray) or is_tensor(values):
        return as_array(values)
    if isinstance(values, list):
        return [as_array(v) if isinstance(v, np.ndarray) or is_tensor(v) else v for v in values]
    return values


def _read_url(url: str) -> bytes:
    """A file in an archive or on a server, read as `datasets` would read it."""
    from datasets.utils.file_utils import xopen

    with xopen(url, "rb") as file:
        return bytes(file.read())
