"""`open_tfrecord` and `read_tfrecord`."""

import importlib.util
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfeed.columns.batch import to_batch
from nbfeed.columns.batching import batches_of
from nbfeed.columns.to_frames import to_arrow, to_frame
from nbfeed.findings import Report
from nbfeed.findings.arguments import whole_number
from nbfeed.findings.wording import counted, quote, quote_path
from nbfeed.records.label_map import label_map
from nbfeed.records.parse_code import code_for
from nbfeed.records.reading.cache import Cache
from nbfeed.records.reading.data_set import DataSet
from nbfeed.records.reading.load import Loaded
from nbfeed.records.reading.location import names_of
from nbfeed.records.reading.scan import Options
from nbfeed.records.reading.tfds import locate_split
from nbfeed.records.reading.unpacking import validate_read_encodings
from nbfeed.schema.encodings import Raw
from nbfeed.schema.fields import Schema
from nbfeed.sources.records import RecordSource
from nbfeed.storage.files import ChangedError
from nbfeed.storage.remote.urls import without_secrets

_VERIFIED_FIRST = 1 << 20  # bytes, of which a pass costs nothing


class Records:
    """TFRecord files, read only as far as each call needs. `open_tfrecord` makes one.

    Pass it as `x` to `Feed`, `check`, `inspect`, `compare` or `write_tfrecord`. If the files
    change, the next call sees them as they are then.

    Examples
    --------
    >>> _ = nbfeed.write_tfrecord("t.tfrecord", {"a": [1, 2, 3]})
    >>> records = nbfeed.open_tfrecord("t.tfrecord")
    >>> len(records), list(records.schema)
    (3, ['a'])
    """

    def __init__(
        self, path: Any, options: Options, columns: list[str] | None, split: str | None = None
    ) -> None:
        self._names, self._folder, self._split = names_of(path), Path.cwd(), split
        self._data = self._opened(options, columns)

    def __repr__(self) -> str:
        count = self._data.known_count
        known = "" if count is None else f", {counted(count, 'record')}"
        return f"<Records: {self._data.location.label}{known}>"

    def __len__(self) -> int:
        """Count the intact records, whichever proto they hold. This reads the files, once."""
        return data_set_of(self).index().count

    def __getitem__(self, position: int) -> Any:
        """Read one record.

        Parameters
        ----------
        position : int
            Its number, from 0. A negative one counts from the end.

        Returns
        -------
        Example
            Or a SequenceExample, for a record with feature lists.
        """
        number = whole_number("A record's position", position, None)
        try:
            return self._data.message(number)  # which looks at one file, however many there are
        except (ChangedError, FileNotFoundError, IndexError):
            return data_set_of(self).message(number)

    def __iter__(self) -> Iterator[Any]:
        """Yield each record, as an Example or a SequenceExample."""
        return data_set_of(self).messages()

    @property
    def schema(self) -> Schema:
        """Names to fields, each with `dtype`, `shape`, `gaps`, `target` and `class_names`.

        The first use reads all the records, to check them against the schema file or to infer their
        types.
        """
        return data_set_of(self).contents().schema

    def verify(self) -> Report:
        """Read everything, and report damage instead of raising. `check` looks at values too.

        Returns
        -------
        Report
        """
        return data_set_of(self).verify()

    def batches(self, batch_size: int) -> Iterator[Any]:
        """Yield the rows in order, as `Feed(records, batch_size=batch_size)` does.

        Parameters
        ----------
        batch_size : int
            The rows in each batch but the last.

        Returns
        -------
        iterator
            Of `features`, or of `(features, target)` where the schema file names targets.

        Examples
        --------
        >>> _ = nbfeed.write_tfrecord("t.tfrecord", {"a": [1, 2, 3]})
        >>> list(nbfeed.open_tfrecord("t.tfrecord").batches(2))
        [{'a': array([1, 2])}, {'a': array([3])}]
        """
        return self._batches(whole_number("batch_size", batch_size, 1))

    def to_pandas(self) -> pd.DataFrame:
        """Load all rows.

        Returns
        -------
        pandas.DataFrame
            With the dtypes, zones and categories that the schema file gives.
        """
        return _frame(data_set_of(self).load(keep=True))

    def to_dask(self, *, partition_bytes: int = 64 << 20) -> Any:
        """Give the rows as a lazy Dask DataFrame, whose partitions are read in the workers.

        With no schema file, or with `encodings` or `on_error="skip"`, the workers first go through
        all records, now, for the types and for any damage.

        Parameters
        ----------
        partition_bytes : int
            Each file is a partition, but a plain one that is larger than this is split.

        Returns
        -------
        dask.dataframe.DataFrame
            With the columns and dtypes of `to_pandas`. Each partition's index starts at 0.

        Raises
        ------
        ImportError
            If Dask is not installed.

        Examples
        --------
        >>> _ = nbfeed.write_tfrecord("t.tfrecord", {"a": [1, 2, 3]}, shards=2)
        >>> frame = nbfeed.open_tfrecord("t.tfrecord").to_dask()
        >>> frame.npartitions, int(frame["a"].sum().compute())
        (2, 6)
        """
        partition_bytes = whole_number("partition_bytes", partition_bytes, 1)
        if importlib.util.find_spec("dask") is None:
            raise ImportError("to_dask needs Dask. Install it with: pip install 'nbfeed[dask]'")
        from nbfeed.sources.dask_records import to_dask

        return to_dask(data_set_of(self), partition_bytes)

    def to_arrow(self) -> Any:
        """Load all rows.

        Returns
        -------
        pyarrow.Table
            With a null wherever a record lacks a key.
        """
        loaded = data_set_of(self).load(keep=True)
        return pa.table([to_arrow(chunks) for chunks in loaded.columns()], list(loaded.schema))

    def to_arrays(self) -> tuple[Any, ...]:
        """Load all rows, nested as they were exported.

        Returns
        -------
        x, y
            Each is a dict of NumPy arrays, or one array. `y` is None where no targets are known.
            An export with weights gives those as a third part.
        """
        loaded = data_set_of(self).load(keep=True)
        arrays = [np.concatenate([to_batch(c) for c in chunks]) for chunks in loaded.columns()]
        return loaded.schema.split(arrays)

    def parse_code(self) -> str:
        """Write the TensorFlow code that parses these files.

        Returns
        -------
        str
            Source text that needs only TensorFlow, and defines an unbatched `dataset`.
        """
        data = data_set_of(self)
        return code_for(data.location.paths, data.contents().schema)

    def label_map(self, key: str | None = None) -> str:
        """Write the class names as a label map of the Object Detection API.

        Parameters
        ----------
        key : str, optional
            The column of labels, if several have class names.

        Returns
        -------
        str
            Protobuf text, with one `item` for each class.
        """
        return label_map(self.schema, key)

    def _opened(self, options: Options, columns: list[str] | None) -> DataSet:
        downloads = None if options.cache is None else options.cache.folder
        location = locate_split(self._names, self._folder, self._split, downloads)
        return DataSet(location, options, columns)

    def _batches(self, batch_size: int) -> Iterator[Any]:
        data = data_set_of(self)
        is_small = data.location.size <= _VERIFIED_FIRST
        source = RecordSource(data, contents=data.contents() if is_small else None)
        for batch in batches_of(source.scan(), batch_size):
            yield source.schema.nest(batch.arrays)


def data_set_of(records: Records) -> DataSet:
    """The data set behind `records`, opened again if its files have changed."""
    if not (data := records._data).location.is_current:
        data = records._data = records._opened(data.options, data.columns)
    return data


def open_data_set(path: Any) -> DataSet:
    """The data set at `path`, with the default options."""
    return open_tfrecord(path)._data


def _frame(loaded: Loaded) -> pd.DataFrame:
    return to_frame(loaded.schema, loaded.columns(), loaded.rows)


def _cache_folder(cache: Any) -> Path:
    if not isinstance(cache, str | os.PathLike) or not os.fspath(cache):
        raise TypeError(f"cache must be the path of a folder, but got {quote(cache)}.")
    if "://" in (name := os.fsdecode(cache)):
        raise ValueError(f"cache must be a local folder, but got {quote(without_secrets(name))}.")
    if (folder := Path(name).expanduser().absolute()).exists() and not folder.is_dir():
        raise NotADirectoryError(f"cache must be a folder, but {quote_path(name)} is a file.")
    return folder


def open_tfrecord(
    path: Any,
    *,
    on_error: str = "raise",
    columns: Iterable[str] | None = None,
    max_record_bytes: int = Options.max_record_bytes,
    max_keys: int = Options.max_keys,
    cache: str | os.PathLike[str] | None = None,
    filesystem: Any = None,
    encodings: Mapping[str, str | Raw] | str | None = None,
    split: str | None = None,
) -> Records:
    """Open TFRecord files, without reading them yet.

    Parameters
    ----------
    path : str, Path, URL or a list of them
        A file, a glob, a folder, or the name that a sharded export was given. Compression is
        detected from the content.
    on_error : {"raise", "skip"}
        Whether damage raises `DataError`, or is skipped with a warning.
    columns : list of str, optional
        The only keys to read.
    max_record_bytes : int
        The largest record to accept.
    max_keys : int
        The most distinct keys to accept.
    encodings : dict or "infer", optional
        Keys whose bytes hold arrays, each to `"tensor"` for `tf.io.serialize_tensor`'s form or to
        a `Raw`. `"infer"` takes what all records agree on: tensors, pixels beside a height and a
        width, and feature lists whose steps are equally long. Without it, foreign bytes stay bytes.
    split : str, optional
        Read this split of a TensorFlow Datasets folder, with the dtypes, shapes and class names
        that the folder gives.
    cache : str or Path, optional
        A local folder for plain copies of compressed and remote files, with which any size of them
        can be shuffled fully. A copy is made when it is first needed, and again if its file
        changes. Processes can share the folder, and it can be deleted at any time.
    filesystem : pyarrow or fsspec file system, optional
        The file system of `path`. It is not needed for a URL.

    Returns
    -------
    Records

    Raises
    ------
    FileNotFoundError
        If nothing matches `path`.

    Examples
    --------
    >>> _ = nbfeed.write_tfrecord("t.tfrecord", {"a": [1, 2], "b": [3, 4]}, shards=2)
    >>> nbfeed.open_tfrecord("t.tfrecord", columns=["b"]).to_arrays()
    ({'b': array([3, 4])}, None)
    """
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', but got {quote(on_error)}.")
    options = Options(
        "skip" if on_error == "skip" else "raise",
        whole_number("max_record_bytes", max_record_bytes, 0),
        whole_number("max_keys", max_keys, 0),
        encodings=validate_read_encodings(encodings),
    )
    if not isinstance(split, str | None):
        raise TypeError(f"split must be one name, such as 'train', but got {quote(split)}.")
    if cache is not None:
        options = replace(options, cache=Cache(_cache_folder(cache), options.max_record_bytes))
    if columns is not None:
        columns = list(dict.fromkeys(map(str, [columns] if isinstance(columns, str) else columns)))
    return Records(names_of(path, filesystem), options, columns, split)


def read_tfrecord(
    path: Any,
    *,
    columns: Iterable[str] | None = None,
    nrows: int | None = None,
    on_error: str = "raise",
    max_record_bytes: int = Options.max_record_bytes,
    max_keys: int = Options.max_keys,
    filesystem: Any = None,
    encodings: Mapping[str, str | Raw] | str | None = None,
    split: str | None = None,
) -> pd.DataFrame:
    """Read TFRecord files into a DataFrame. Types and compression come from the files.

    Parameters
    ----------
    path : str, Path, URL or a list of them
        A file, a glob, a folder, or the name that a sharded export was given.
    columns : list of str, optional
        The only keys to read.
    nrows : int, optional
        Stop after this many records.
    on_error : {"raise", "skip"}
        Whether damage raises `DataError`, or is skipped with a warning.
    max_record_bytes : int
        The largest record to accept.
    max_keys : int
        The most distinct keys to accept.
    encodings : dict or "infer", optional
        Keys whose bytes hold arrays, as in `open_tfrecord`.
    split : str, optional
        The split to read, of a TensorFlow Datasets folder.
    filesystem : pyarrow or fsspec file system, optional
        The file system of `path`. It is not needed for a URL.

    Returns
    -------
    pandas.DataFrame

    Raises
    ------
    DataError
        If the files are damaged, or hold records that are not Examples.

    Examples
    --------
    >>> _ = nbfeed.write_tfrecord("t.tfrecord", {"a": [1, 2, 3]}, [0, 1, 0])
    >>> nbfeed.read_tfrecord("t.tfrecord", nrows=2)
       a  target
    0  1       0
    1  2       1
    """
    records = open_tfrecord(
        path,
        on_error=on_error,
        columns=columns,
        max_record_bytes=max_record_bytes,
        max_keys=max_keys,
        encodings=encodings,
        split=split,
        filesystem=filesystem,
    )
    if nrows is None:
        return records.to_pandas()
    nrows = whole_number("nrows", nrows, 0)
    frame = _frame(data_set_of(records).load(keep=True, nrows=max(nrows, 1)))
    return frame if nrows else frame.iloc[:0]
