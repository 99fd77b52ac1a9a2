"""TFRecord files as one Parquet file, in bounded memory."""

from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nbfeed.columns import Chunk
from nbfeed.columns.to_frames import to_arrow
from nbfeed.records.encodings import no_rows
from nbfeed.records.reading.data_set import DataSet
from nbfeed.runtime.progress import ProgressCallback
from nbfeed.sources.streams import arrow_parts
from nbfeed.storage.staging import replacing, require_writable
from nbfeed.storage.store_paths import AnyPath


def write_parquet(path: AnyPath, data: DataSet, overwrite: bool, progress: ProgressCallback) -> int:
    """Write the records as a file that appears whole or not at all, and return their number."""
    require_writable(path, overwrite)
    contents, rows = data.contents(), 0
    schema, total = contents.schema, contents.rows

    def table(chunks: list[Chunk]) -> Any:
        return pa.table([to_arrow([chunk]) for chunk in chunks], list(schema))

    columns = table(no_rows(schema)).schema
    batches = chain.from_iterable(table(chunks).to_batches() for _, chunks in data.scan(contents))
    with replacing(path) as file, pq.ParquetWriter(file, columns) as writer:
        for part in arrow_parts(batches, columns):
            writer.write_table(part)
            progress(rows := rows + len(part), total)
    return rows
