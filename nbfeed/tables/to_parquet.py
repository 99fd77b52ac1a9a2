"""TFRecord files as one Parquet file, in bounded memory."""

import os
import tempfile
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from nbfeed.columns.streams import arrow_parts
from nbfeed.findings.wording import quote_path


def write_parquet(
    path: Path, tables: Iterator[Any], overwrite: bool, report: Callable[[int], object]
) -> int:
    """`tables` yields at least one. The file appears whole or not at all; returns its rows."""
    if path.exists() and not overwrite:
        raise FileExistsError(
            f"{quote_path(path)} exists already. Choose another name, or pass overwrite=True."
        )
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {quote_path(path.parent)}. Create it first.")
    first, rows = next(tables), 0
    batches = (batch for table in chain([first], tables) for batch in table.to_batches())
    with tempfile.TemporaryDirectory(prefix=".nbfeed-", dir=path.parent) as folder:
        with pq.ParquetWriter(Path(folder, "whole"), first.schema) as writer:
            for part in arrow_parts(batches, first.schema):
                writer.write_table(part)
                report(rows := rows + len(part))
        os.replace(Path(folder, "whole"), path)
    return rows
