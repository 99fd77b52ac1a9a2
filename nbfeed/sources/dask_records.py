"""TFRecord files as a Dask DataFrame.

`DistributedScan` is one pass that runs in the workers, so the same code infers the types as in a
single process.
"""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd

from nbfeed.columns.to_frames import to_frame
from nbfeed.records.encodings import no_rows
from nbfeed.records.reading.data_set import Contents, DataSet
from nbfeed.records.reading.location import Location
from nbfeed.records.reading.parts import DistributedScan, parts_of, read_part
from nbfeed.records.reading.scan import Options
from nbfeed.runtime.progress import progress_bar
from nbfeed.sources.dask_tasks import run_calls


def to_dask(data: DataSet, partition_bytes: int) -> Any:
    parts = parts_of(data.location, partition_bytes)
    contents = data.contents_by(partial(DistributedScan, parts, _computed))
    schema = contents.schema
    meta = to_frame(schema, [[chunk] for chunk in no_rows(schema)], 0)
    types = Contents(schema, 0, 0, (), contents.declared)
    partitions = [_Partition(part, data.options, types) for part in parts]
    with dask.config.set({"dataframe.convert-string": False}):  # which turns arrays into text
        return dd.from_map(
            _Partition.read, partitions, meta=meta, label="read-tfrecord", enforce_metadata=False
        )


class _Partition:
    def __init__(self, part: Location, options: Options, contents: Contents) -> None:
        self._part, self._options, self._contents = part, options, contents
        self._token = uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        """A fixed token, without which Dask pickles every partition whenever it picks columns."""
        return self._token

    def read(self, columns: list[str]) -> pd.DataFrame:
        """Read the partition. Dask passes the `columns` that the computation needs, by name."""
        contents = replace(self._contents, schema=self._contents.schema.select(columns))
        loaded = read_part(self._part, self._options, contents)
        return to_frame(loaded.schema, loaded.columns(), loaded.rows)


def _computed(calls: Sequence[Callable[[], Any]]) -> Sequence[Any]:
    results: dict[int, Any] = {}

    def receive(number: int, result: Any) -> None:
        results[number] = result
        progress(len(results), len(calls))

    with progress_bar(unit=" partitions") as progress:
        run_calls([(call,) for call in calls], receive)
    return [results[number] for number in range(len(calls))]
