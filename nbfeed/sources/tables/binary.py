"""Parquet and Arrow files as streams, npy files mapped into memory, and npz files whole."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from tokenize import TokenError
from typing import Any, NamedTuple, cast
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from nbfeed.columns.data import block_bytes
from nbfeed.columns.from_arrow import arrow_bytes
from nbfeed.findings import DataError, Finding, finding
from nbfeed.findings.wording import quote, quote_path
from nbfeed.records.reading.location import holds_records
from nbfeed.runtime.threads import closed
from nbfeed.schema.keys import key_of
from nbfeed.sources.pandas_index import UNNAMED_INDEX, saved_range, with_saved_range
from nbfeed.sources.streams import PART_BYTES, arrow_parts
from nbfeed.sources.tables.table_file import FileFormat, TableContents, explained, misread
from nbfeed.sources.tables.text_options import TextOptions
from nbfeed.storage.files import File, files_at, following, map_files
from nbfeed.storage.paths import natural_order
from nbfeed.storage.store_paths import AnyPath, in_arrow

_MAX_ROWS_PER_BATCH, _MAX_BATCH_BYTES, _MEASURED_ROWS = 1 << 16, 128 << 20, 256
_NOTE_NAME = re.compile(r"(?i)(readme|licen[cs]e)(\.txt)?|.*\.md")
_MAX_PAGED_GROUP_BYTES = 24 << 20
# Each of Arrow's threads keeps freed memory. That is worth it for a file that may be loaded whole,
# but a larger one is streamed, and one thread that reads ahead keeps up with that.
_MAX_THREADED_BYTES = 1 << 30


def open_parquet(path: AnyPath, _options: TextOptions) -> TableContents:
    """Open a file, or a folder: its files in natural order, and `key=value` names as columns."""
    with explained(path, "Parquet", pa.ArrowException, OSError):
        folder_values, keys = _partitioned(path) if path.is_dir() else ({path: {}}, ())
        files = files_at(sorted(folder_values, key=natural_order))
        footers = map_files(_footer, files)
    if not files:
        raise FileNotFoundError(
            f"The folder {quote_path(path)} holds no TFRecord or Parquet files. Name a file."
        )

    unit = "us" if any(footer.has_far_dates for footer in footers) else "ns"

    def parts() -> Iterator[Any]:
        for number, (file, footer) in enumerate(zip(files, footers, strict=True)):
            for part in _parquet_parts(file, footer.group_bytes, following(files, number), unit):
                values = folder_values[file.path]
                for key in keys:
                    if key.name in values and key.name not in part.column_names:
                        cells = pa.repeat(pa.scalar(values[key.name], key.type), len(part))
                        part = part.append_column(key, cells)
                yield _without_index(part)

    lost = {f.lost_index for f in footers if f.lost_index} - {key.name for key in keys}
    findings = tuple(_lost_index_finding(path, key) for key in sorted(lost))
    return TableContents(parts(), rows=sum(footer.rows for footer in footers), findings=findings)


def _lost_index_finding(path: AnyPath, key: str) -> Finding:
    return finding(
        "misread-table",
        f"in {quote_path(path)}, the index {quote(key)} is lost: pandas saved only its range, and "
        "not which rows each file got",
        "to keep it, write the table again with to_parquet(..., index=True)",
        keys=[key],
    )


def _partitioned(folder: AnyPath) -> tuple[dict[AnyPath, dict[str, Any]], Any]:
    """Each file with the values that its folders name, and the fields of those."""
    with in_arrow(folder) as (filesystem, root):
        discover = partial(ds.dataset, format="parquet", filesystem=filesystem)
        listed = discover(root, schema=pa.schema([])).files  # with a schema, no file is opened
        paths = {
            name: folder / name.strip("/")[len(root.strip("/")) :].lstrip("/") for name in listed
        }
        files = [name for name, path in paths.items() if not _is_beside_the_table(path)]
        discover = partial(discover, files, partition_base_dir=root)
        dataset = discover(partitioning="hive")
        # Arrow takes `zip=01234` for a number. Such a key stays text.
        names = {unquote(name) for file in files for name in file.split("/")[:-1]}
        if codes := {match[1] for name in names if (match := re.fullmatch(r"(.+)=-?0\w+", name))}:
            keys = dataset.partitioning.schema
            keys = [key.with_type(pa.string()) if key.name in codes else key for key in keys]
            dataset = discover(partitioning=ds.partitioning(pa.schema(keys), flavor="hive"))
    return {
        paths[fragment.path]: ds.get_partition_keys(fragment.partition_expression)
        for fragment in dataset.get_fragments()
    }, dataset.schema


def _is_beside_the_table(path: AnyPath) -> bool:
    """Whether a file is a note or an export. Any other may hold rows, and so must be Parquet."""
    if path.name.lower().endswith(PARQUET.suffixes):
        return False
    return _NOTE_NAME.fullmatch(path.name) is not None or holds_records(path)


class _Footer(NamedTuple):
    """A file's rows, and about how many stored bytes its largest row group has.

    `lost_index` is the name of a RangeIndex that was saved for more rows than the file has.
    `has_far_dates` says whether an INT96 timestamp is beyond the range of nanoseconds.
    """

    rows: int
    group_bytes: int
    lost_index: str | None
    has_far_dates: bool


def _footer(file: File) -> _Footer:
    with explained(file.path, "Parquet", pa.ArrowException, OSError), _for_arrow(file) as opened:
        metadata = pq.read_metadata(opened)
        has_far_dates = _has_far_dates(opened, metadata)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    max_rows = max((group.num_rows for group in groups), default=0)
    rows, (name, labels) = metadata.num_rows, saved_range(metadata.metadata)
    key = None if name is None or rows in (0, len(labels)) else key_of(name)
    lost_index = key if key and key not in metadata.schema.names else None
    return _Footer(rows, file.size * max_rows // max(rows, 1), lost_index, has_far_dates)


def _has_far_dates(opened: Any, metadata: Any) -> bool:
    """Spark's INT96 has no statistics, and in Arrow a date such as 9999-12-31 would overflow."""
    columns = map(metadata.schema.column, range(metadata.num_columns))
    paths = [column.path for column in columns if column.physical_type == "INT96"]
    if not (paths and metadata.num_rows):
        return False
    first_rows = pq.ParquetFile(opened, metadata=metadata).iter_batches(1, columns=paths)
    in_nanoseconds = next(first_rows).schema
    parquet = pq.ParquetFile(opened, metadata=metadata, coerce_int96_timestamp_unit="us")
    for batch in parquet.iter_batches(columns=paths, use_threads=False):
        try:
            pa.Table.from_batches([batch]).cast(in_nanoseconds)
        except pa.ArrowInvalid:
            return True
    return False


def _for_arrow(file: File, then: Sequence[File] | None = None) -> Any:
    """Open a file for pyarrow. A remote one is read in pages if `then` is set."""
    if file.is_local:
        return pa.OSFile(str(file.path))
    return file.path.open("rb") if then is None else file.open(then=then)


def _parquet_parts(
    file: File, group_bytes: int, then: Sequence[File], int96_unit: str
) -> Iterator[Any]:
    """One file's tables under its own schema, since a shared one may lack its columns."""
    # A group's columns are read side by side, so those of a large one would drive out their pages.
    is_paged = group_bytes <= _MAX_PAGED_GROUP_BYTES
    with (
        explained(file.path, "Parquet", pa.ArrowException, OSError),
        _for_arrow(file, then if is_paged else None) as opened,
        pq.ParquetFile(
            opened,
            buffer_size=1 << 16 if file.is_local else 1 << 20 if is_paged else 4 << 20,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=int96_unit,
        ) as parquet,
    ):
        rows = _rows_per_batch(parquet)
        uses_threads = file.is_local and file.size <= _MAX_THREADED_BYTES
        batches, schema = parquet.iter_batches(rows, use_threads=uses_threads), parquet.schema_arrow
        # Each batch is a table, since the chunks of a longer one are copied by each of its readers.
        tables = (pa.Table.from_batches([batch], schema) for batch in batches)
        count = parquet.metadata.num_rows
        parts = tables if count else arrow_parts((), schema)
        with closed(_read_ahead(parts) if file.is_local and count > rows else parts) as ready:
            yield from with_saved_range(ready, schema, count)
    if not file.is_local and not file.is_current:
        raise file.changed()


def _rows_per_batch(parquet: Any) -> int:
    """Repeated values take almost no room in a file, so the decoded size sets a limit too."""
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    stored = max((g.total_byte_size // max(g.num_rows, 1) for g in groups), default=0)
    schema, decoded, varying = parquet.schema_arrow, 0, []
    for field in schema:
        if pa.types.is_primitive(field.type) and not pa.types.is_null(field.type):
            decoded += field.type.bit_width // 8
        else:
            varying.append(field.name)
    if varying and parquet.metadata.num_rows > _MEASURED_ROWS:
        batches = parquet.iter_batches(_MEASURED_ROWS, columns=varying, use_threads=False)
        for first in islice(batches, 1):
            # A categorical's dictionary is in every batch, and does not grow with the rows.
            decoded += (arrow_bytes(first) - arrow_bytes(first[:1])) // len(first)
    max_decoded = block_bytes(4 * len(schema), _MAX_BATCH_BYTES, PART_BYTES)
    fitting = min(PART_BYTES // (stored + 1), max_decoded // (decoded + 1))
    return min(fitting + 1, _MAX_ROWS_PER_BATCH)


def _read_ahead(tables: Iterator[Any]) -> Iterator[Any]:
    """The `tables`, each read on another thread while the one before it is in use."""
    with ThreadPoolExecutor(1, "nbfeed") as pool:
        upcoming = pool.submit(next, tables, None)
        while (table := upcoming.result()) is not None:
            upcoming = pool.submit(next, tables, None)
            yield table


def open_arrow(path: AnyPath, _options: TextOptions) -> TableContents:
    def parts() -> Iterator[Any]:
        with (
            explained(path, "Arrow", pa.ArrowException, OSError),
            _for_arrow(File.at(path), ()) as file,
        ):
            is_file = file.read(6) == b"ARROW1"
            file.seek(0)
            if is_file:
                reader = pa.ipc.open_file(file)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            else:
                batches = reader = pa.ipc.open_stream(file)
            for part in arrow_parts(batches, reader.schema):
                part.validate(full=True)  # offsets come straight from the file
                yield _without_index(part)

    return TableContents(parts())


def _without_index(part: Any) -> Any:
    """The table without the column in which pandas saves an unnamed index."""
    return part.drop_columns([name for name in part.column_names if UNNAMED_INDEX.fullmatch(name)])


def open_npy(path: AnyPath, _options: TextOptions) -> TableContents:
    file, npy = File.at(path), cast(Any, np.lib.format)
    with explained(path, "npy", EOFError, ValueError, MemoryError, TokenError):
        try:
            if file.is_local:
                return TableContents(columns=npy.open_memmap(str(path), "r"))
            with file.open() as opened:
                return TableContents(columns=npy.read_array(opened, allow_pickle=False))
        except ValueError as error:
            if not re.search("pickle|Python objects", str(error)):
                raise
            raise _pickle_refusal(path, "the array", []) from None


def _pickle_refusal(path: AnyPath, what: str, keys: list[str]) -> DataError:
    problem = f"{what} is stored as a pickle, which could run code when loaded"
    return DataError([misread(path, problem, "save it as numbers or str, not as objects", keys)])


def open_npz(path: AnyPath, _options: TextOptions) -> TableContents:
    arrays = {}
    with (
        explained(path, "npz", zipfile.BadZipFile, zlib.error, EOFError, ValueError, MemoryError),
        File.at(path).open() as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
    ):
        for key in archive.files:
            try:
                arrays[key] = archive[key]
            except ValueError as error:
                if "pickle" not in str(error):
                    raise
                raise _pickle_refusal(path, quote(key), [key]) from None
    return TableContents(columns=arrays)


PARQUET = FileFormat("Parquet", (".parquet", ".parq", ".pq"), open_parquet)
ARROW = FileFormat("Arrow", (".arrow", ".arrows", ".feather", ".ipc"), open_arrow)
NPY = FileFormat("npy", (".npy",), open_npy)
NPZ = FileFormat("npz", (".npz",), open_npz)
