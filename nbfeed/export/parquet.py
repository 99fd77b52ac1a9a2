"""TFRecord files as one Parquet file, in bounded memory."""

import os
import tempfile
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nbfeed.columns import Chunk
from nbfeed.columns.to_frames import to_arrow
from nbfeed.findings.arguments import exists_already, require_folder
from nbfeed.records.encodings import no_rows
from nbfeed.records.reading.data_set import DataSet
from nbfeed.sources.streams import arrow_parts


def write_parquet(
    path: Path, data: DataSet, overwrite: bool, listener: Callable[[int, int], object]
) -> int:
    """The file appears whole or not at all. Returns its rows."""
    if path.exists() and not overwrite:
        raise exists_already(path)
    require_folder(path)
    contents, rows = data.contents(), 0
    schema, total = contents.schema, contents.rows

    def table(chunks: list[Chunk]) -> Any:
        return pa.table([to_arrow([chunk]) for chunk in chunks], list(schema))

    columns = table(no_rows(schema)).schema
    batches = chain.from_iterable(table(chunks).to_batches() for _, chunks in data.scan(contents))
    with tempfile.TemporaryDirectory(prefix=".nbfeed-", dir=path.parent) as folder:
        with pq.ParquetWriter(Path(folder, "whole"), columns) as writer:
            for part in arrow_parts(batches, columns):
                writer.write_table(part)
                listener(rows := rows + len(part), total)
        os.replace(Path(folder, "whole"), path)
    return rows
