"""From any `x` and `y` to a source."""

import io
import os
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from nbfeed.columns.libraries import is_dask, is_instance
from nbfeed.columns.readers import is_arrow_reader, require_unused
from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import printable
from nbfeed.records.reading.detect import has_record_name
from nbfeed.records.reading.location import record_files
from nbfeed.sources.examples import ExampleSource, is_example
from nbfeed.sources.folders.images import Images
from nbfeed.sources.folders.listing import is_image_folder
from nbfeed.sources.hugging_face import hugging_face_source
from nbfeed.sources.hugging_face_features import features_of
from nbfeed.sources.indexed import IndexedSource, is_indexed
from nbfeed.sources.memory import collect
from nbfeed.sources.reader import Records, data_set_of, open_data_set, open_tfrecord
from nbfeed.sources.records import RecordSource
from nbfeed.sources.source import MemorySource, Source
from nbfeed.sources.streams import ArrowStream, reader_parts
from nbfeed.storage.remote.listings import cached_listings
from nbfeed.storage.remote.urls import is_bucket_url, without_secrets
from nbfeed.storage.user_paths import Name, as_name, as_path, is_path


def as_source(x: Any, y: Any = None) -> Source:
    """The source of any data. Pipelines and feeds are not data."""
    if is_path(x):
        return _open_path(as_name(x), y)
    if isinstance(x, Images):
        return x.source(y)
    if isinstance(x, Records):
        return RecordSource(data_set_of(x), y)
    if is_dask(x) or is_dask(y):
        from nbfeed.sources.dask import DaskSource

        return DaskSource(x, y)
    if is_arrow_reader(x):
        require_unused(x)
        return ArrowStream(reader_parts(x), y)
    if (source := hugging_face_source(x, y)) is not None:
        return source
    if isinstance(x, pa.Table) and features_of(x.schema):
        return ArrowStream(iter([x]), y).row_source()
    _refuse_pipeline(x)
    if is_indexed(x):
        return IndexedSource(x, y) if len(x) else MemorySource(collect([]))
    if isinstance(x, Iterator) and not isinstance(x, io.IOBase):
        first = list(islice(x, 1))
        if first and is_example(first[0]):
            return ExampleSource.of(chain(first, x), y)
    return MemorySource(collect(x, y))


def opened_if_paths(x: Any) -> Any:
    """Open a list of files as records, for `inspect` and `compare`. Elsewhere it is a column."""
    is_paths = isinstance(x, list) and all(map(_is_file_name, x))
    return open_tfrecord(x) if is_paths and x else x


@cached_listings()
def _open_path(name: Name, y: Any) -> Source:
    # Arrow's readers take 15 MB, which the Jupyter server has no use for.
    from nbfeed.sources.tables.formats import is_table_file, open_table

    if is_image_folder(path := as_path(name)):
        return Images(path).source(y)
    if is_table_file(path) or (path.is_dir() and not record_files(path, Path.cwd())):
        return open_table(path, y)
    return RecordSource(open_data_set(name), y)


def _is_file_name(value: Any) -> bool:
    """Whether a cell names a file. A web URL does not, and no request goes to a store."""
    if not isinstance(value, str):
        return is_path(value)
    return os.path.isfile(value) or (
        is_bucket_url(value) and has_record_name(without_secrets(value).partition("?")[0])
    )


def _refuse_pipeline(x: Any) -> None:
    """It would otherwise be taken for one value, and get advice about rows."""
    is_of_torch = any(
        is_instance(x, "torch.utils.data", n) for n in ("DataLoader", "IterableDataset")
    )
    if is_of_torch or is_instance(x, "keras.utils", "PyDataset") or hasattr(x, "as_numpy_iterator"):
        message = f"x is a {printable(type(x).__name__)}, which cannot give its rows in any order"
        advice = (
            "pass it to check or inspect as it is; to feed it, export it with write_tfrecord, and "
            "pass that file; if it came from a Feed, pass the feed itself"
        )
        raise DataError([finding("unsupported-type", message, advice)])
