"""`open_tfrecord` and `read_tfrecord`."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns import Array
from nbfeed.columns.batch import to_batch
from nbfeed.columns.to_frames import to_arrow, to_pandas
from nbfeed.findings import Report
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import counted, quote
from nbfeed.records.data_set import DataSet
from nbfeed.records.load import Loaded
from nbfeed.records.parse_code import code_for
from nbfeed.records.scan import Options
from nbfeed.records.schema import Schema


class Records:
    """TFRecord files, read only as far as each call needs. `open_tfrecord` makes one."""

    def __init__(self, data: DataSet) -> None:
        self._data = data

    def __repr__(self) -> str:
        index = self._data.index
        known = f", {counted(index.count, 'record')}" if index else ""
        return f"<Records: {self._data.location.label}{known}>"

    def __len__(self) -> int:
        """The number of intact records, whichever proto they hold."""
        return self._data.indexed().count

    def __getitem__(self, position: int) -> Any:
        """An Example or, for a record with feature lists, a SequenceExample."""
        return self._data.message(whole_number("A record's position", position, None))

    def __iter__(self) -> Iterator[Any]:
        return self._data.messages()

    @property
    def schema(self) -> Schema:
        """Column names to fields, each with `dtype`, `shape`, `gaps` and `target`."""
        return self._data.schema()

    def verify(self) -> Report:
        """Read everything, and report what is wrong instead of raising."""
        return self._data.verify()

    def batches(self, batch_size: int) -> Iterator[Any]:
        """Batches as `Feed` gives them, in bounded memory."""
        return _batches(self._data, whole_number("batch_size", batch_size, 1))

    def to_pandas(self) -> pd.DataFrame:
        return _frame(self._data.load(keep=True))

    def to_arrow(self) -> Any:
        loaded = self._data.load(keep=True)
        return pa.table([to_arrow(chunks) for chunks in loaded.columns()], list(loaded.schema))

    def to_arrays(self) -> tuple[Any, Any]:
        """`(x, y)` as they were exported. `y` is None where no targets are known."""
        loaded = self._data.load(keep=True)
        arrays = [np.concatenate([to_batch(c) for c in chunks]) for chunks in loaded.columns()]
        return loaded.schema.layout.split(_features_first(loaded.schema, arrays))

    def parse_code(self) -> str:
        """TensorFlow source text that reads these files into `dataset`."""
        schema = self.schema  # first, since it notices files that have changed
        return code_for(self._data.location.paths, schema)


def data_set_of(records: Records) -> DataSet:
    return records._data


def as_data(records: Records) -> tuple[Any, Any]:
    """`x` and `y`. Arrow keeps the target's name, zones and missing cells, unlike batches."""
    schema = records.schema
    return records.to_arrays() if schema.bare_x else (records.to_arrow(), schema.layout.y)


def _batches(data: DataSet, batch_size: int) -> Iterator[Any]:
    schema = data.schema()
    nest = schema.layout.nest
    held: list[list[Array]] = []
    waiting = 0
    for rows, arrays in data.each_block(
        lambda rows, chunks: (rows, _features_first(schema, map(to_batch, chunks)))
    ):
        start = 0
        while start < rows:
            stop = min(start + batch_size - waiting, rows)
            held.append([array[start:stop] for array in arrays])
            waiting, start = waiting + stop - start, stop
            if waiting == batch_size:
                yield nest([np.concatenate(parts) for parts in zip(*held, strict=True)])
                held, waiting = [], 0
    if waiting:
        yield nest([np.concatenate(parts) for parts in zip(*held, strict=True)])


def _features_first(schema: Schema, arrays: Iterable[Array]) -> list[Array]:
    paired = zip(schema.fields, arrays, strict=True)
    return [array for _, array in sorted(paired, key=lambda pair: pair[0].target)]


def _frame(loaded: Loaded) -> pd.DataFrame:
    columns = dict(zip(loaded.schema, map(to_pandas, loaded.columns()), strict=True))
    return pd.DataFrame(columns, index=pd.RangeIndex(loaded.rows), copy=False)


def open_tfrecord(
    path: Any,
    *,
    on_error: str = "raise",
    columns: Iterable[str] | None = None,
    max_record_bytes: int = Options.max_record_bytes,
    max_keys: int = Options.max_keys,
) -> Records:
    """Open a file, a list, a glob, a folder or a sharded export's name, without reading it yet.

    Damage raises `DataError`. With `on_error="skip"` it is passed over, with a warning.
    """
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', but got {quote(on_error)}.")
    options = Options(
        "skip" if on_error == "skip" else "raise",
        whole_number("max_record_bytes", max_record_bytes, 0),
        whole_number("max_keys", max_keys, 0),
    )
    if columns is not None:
        columns = list(dict.fromkeys(map(str, [columns] if isinstance(columns, str) else columns)))
    return Records(DataSet(path, options, columns))


def read_tfrecord(
    path: Any,
    *,
    columns: Iterable[str] | None = None,
    nrows: int | None = None,
    on_error: str = "raise",
    max_record_bytes: int = Options.max_record_bytes,
    max_keys: int = Options.max_keys,
) -> pd.DataFrame:
    """Read TFRecord files into a DataFrame. Types and compression come from the files."""
    records = open_tfrecord(
        path,
        on_error=on_error,
        columns=columns,
        max_record_bytes=max_record_bytes,
        max_keys=max_keys,
    )
    if nrows is None:
        return records.to_pandas()
    nrows = whole_number("nrows", nrows, 0)
    frame = _frame(data_set_of(records).load(keep=True, nrows=max(nrows, 1)))
    return frame if nrows else frame.iloc[:0]
