"""Hugging Face datasets as sources. `datasets` is imported only once the user has passed one."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from nbfeed.columns import Array, Column, Table
from nbfeed.columns.libraries import is_instance
from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import counted, names, quote
from nbfeed.sources.batches import as_array, is_tensor
from nbfeed.sources.hugging_face_features import class_names, features_of, to_table
from nbfeed.sources.indexed import IndexedSource
from nbfeed.sources.memory import collect, labelled
from nbfeed.sources.source import Source
from nbfeed.sources.streams import ArrowStream, arrow_parts

_ROWS_PER_READ = 1024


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


class TransformedSource(IndexedSource):
    """A dataset with a transform, which runs again whenever rows are read."""

    @property
    def nbytes(self) -> int:
        return max(super().nbytes, int(self._dataset.data.nbytes))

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

    def _read(self, rows: Array) -> Table:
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
