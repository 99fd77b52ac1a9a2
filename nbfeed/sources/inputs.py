"""From any `x` and `y` to a source."""

import io
import os
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from nbfeed.columns.libraries import is_dask, is_instance
from nbfeed.columns.readers import claimed_batches
from nbfeed.findings.wording import names
from nbfeed.records.reading.location import record_files
from nbfeed.sources.batches import BatchStream, is_pipeline
from nbfeed.sources.examples import ExampleSource, is_example
from nbfeed.sources.folders.images import Images
from nbfeed.sources.folders.listing import is_image_folder
from nbfeed.sources.memory import collect
from nbfeed.sources.reader import Records, data_set_of, open_tfrecord
from nbfeed.sources.records import RecordSource
from nbfeed.sources.source import MemorySource, Source
from nbfeed.sources.streams import ArrowStream, arrow_parts

_ROWS_A_BATCH = 1024


def as_source(x: Any, y: Any = None, *, draws: bool = False, steps: int | None = None) -> Source:
    """With `draws`, a framework's pipeline counts too, for at most `steps` batches."""
    if isinstance(x, str | os.PathLike):
        # Arrow's readers take 15 MB, which the Jupyter server has no use for.
        from nbfeed.sources.tables.opening import is_table_file, open_table

        path = Path(os.path.expanduser(os.fsdecode(x)))
        if is_image_folder(path):
            return Images(path).source(y)
        if is_table_file(path) or (path.is_dir() and not record_files(str(path), Path.cwd())):
            return open_table(path, y)
        x = open_tfrecord(x)
    if isinstance(x, Images):
        return x.source(y)
    if isinstance(x, Records):
        return RecordSource(data_set_of(x), y)
    if is_dask(x) or is_dask(y):
        from nbfeed.sources.dask import DaskSource

        return DaskSource(x, y)
    if isinstance(x, pa.RecordBatchReader):
        return ArrowStream(arrow_parts(claimed_batches(x), x.schema), y)
    if draws and is_pipeline(x):
        return BatchStream(x, y, steps)
    if (parts := _hugging_face(x)) is not None:
        return ArrowStream(parts, y)
    if isinstance(x, Iterator) and not isinstance(x, io.IOBase):
        first = list(islice(x, 1))
        if first and is_example(first[0]):
            return ExampleSource.of(chain(first, x), y)
    return MemorySource(collect(x, y))


def opened_if_paths(x: Any) -> Any:
    """For `inspect` and `compare` a list of files names records, where otherwise it is a column."""
    is_paths = isinstance(x, list) and all(
        isinstance(one, os.PathLike) or (isinstance(one, str) and os.path.isfile(one)) for one in x
    )
    return open_tfrecord(x) if is_paths and x else x


def _hugging_face(x: Any) -> Iterator[Any] | None:
    """Its rows as Arrow tables, after any selection, shuffle or transform."""
    if any(is_instance(x, "datasets", name) for name in ("DatasetDict", "IterableDatasetDict")):
        raise TypeError(f"x holds the splits {names(x)}. Pass one, as in x[{next(iter(x), '')!r}].")
    if is_instance(x, "datasets", "IterableDataset"):
        return map(pa.table, x.with_format("arrow").iter(_ROWS_A_BATCH))
    if not is_instance(x, "datasets", "Dataset"):
        return None
    shown = x.format
    if shown["type"] == "custom":
        return map(pa.table, x.iter(_ROWS_A_BATCH))
    rows = x.with_format("arrow", None if shown["output_all_columns"] else shown["columns"])
    batches = (batch for part in rows.iter(_ROWS_A_BATCH) for batch in part.to_batches())
    return arrow_parts(batches, rows[:0].schema)
