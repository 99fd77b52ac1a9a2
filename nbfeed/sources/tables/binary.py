"""Parquet and Arrow files as streams, and npz files whole."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from nbfeed.findings import DataError
from nbfeed.findings.wording import quote, quote_path
from nbfeed.sources.streams import PART_BYTES, arrow_parts
from nbfeed.sources.tables.opened import Opened, explained, misread
from nbfeed.storage.paths import natural_order

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_MOST_ROWS_A_BATCH = 1 << 16


def open_parquet(path: Path) -> Opened:
    """A folder's files come in natural order, with `key=value` folders as columns."""
    with explained(path, "Parquet", pa.ArrowException, OSError):
        dataset = _partitioned(path) if path.is_dir() else ds.dataset(path, format="parquet")
        fragments = sorted(dataset.get_fragments(), key=lambda one: natural_order(Path(one.path)))
        rows = sum(pq.read_metadata(fragment.path).num_rows for fragment in fragments)
    if not fragments:
        raise FileNotFoundError(
            f"The folder {quote_path(path)} holds no TFRecord or Parquet files. Name a file."
        )
    return Opened((part for one in fragments for part in _parquet_parts(one, dataset)), rows=rows)


def _partitioned(folder: Path) -> Any:
    """Arrow takes `zip=01234` for a number. Such a key stays text."""
    guessed = ds.dataset(folder, format="parquet", partitioning="hive")
    names = {name for file in guessed.files for name in Path(file).parent.parts}
    codes = {found[1] for name in names if (found := re.fullmatch(r"(.+)=-?0\w+", name))}
    if not codes:
        return guessed
    keys = [
        key.with_type(pa.string()) if key.name in codes else key
        for key in guessed.partitioning.schema
    ]
    return ds.dataset(
        folder, format="parquet", partitioning=ds.partitioning(pa.schema(keys), flavor="hive")
    )


def _parquet_parts(fragment: Any, dataset: Any) -> Iterator[Any]:
    """Each file under its own schema: the data set's would silently drop a later file's columns."""
    values = ds.get_partition_keys(fragment.partition_expression)
    with (
        explained(Path(fragment.path), "Parquet", pa.ArrowException, OSError),
        pq.ParquetFile(
            fragment.path, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        ) as file,
    ):
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        row_bytes = max((g.total_byte_size // max(g.num_rows, 1) for g in groups), default=0) + 1
        batches = file.iter_batches(min(PART_BYTES // row_bytes + 1, _MOST_ROWS_A_BATCH))
        for part in arrow_parts(batches, file.schema_arrow):
            for field in dataset.schema:
                if field.name in values and field.name not in part.column_names:
                    part = part.append_column(
                        field, pa.repeat(pa.scalar(values[field.name], field.type), len(part))
                    )
            yield _without_index(part)


def open_arrow(path: Path) -> Opened:
    def parts() -> Iterator[Any]:
        with explained(path, "Arrow", pa.ArrowException, OSError), pa.OSFile(str(path)) as file:
            if file.read_at(6, 0) == b"ARROW1":
                reader = pa.ipc.open_file(file)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            else:
                file.seek(0)
                batches = reader = pa.ipc.open_stream(file)
            for part in arrow_parts(batches, reader.schema):
                part.validate(full=True)  # offsets come straight from the file
                yield _without_index(part)

    return Opened(parts())


def _without_index(part: Any) -> Any:
    """pandas saves an unnamed index as a column, and an index is no feature."""
    return part.drop_columns([name for name in part.column_names if _UNNAMED_INDEX.fullmatch(name)])


def open_npz(path: Path) -> Opened:
    arrays = {}
    with (
        explained(path, "npz", zipfile.BadZipFile, zlib.error, EOFError, ValueError, MemoryError),
        path.open("rb") as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
    ):
        for key in archive.files:
            try:
                arrays[key] = archive[key]
            except ValueError as error:
                if "pickle" not in str(error):
                    raise
                problem = f"{quote(key)} is stored as a pickle, which could run code when loaded"
                raise DataError(
                    [misread(path, problem, "save it as numbers or str, not as objects", [key])]
                ) from None
    return Opened(whole=arrays)
