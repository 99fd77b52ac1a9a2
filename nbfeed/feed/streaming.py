"""Rows in a nearly sorted order, from a source that is read only forwards."""

from collections.abc import Iterator

import numpy as np

from nbfeed.columns import Array, Table
from nbfeed.columns.table import concat_tables
from nbfeed.sources.source import RowSource


def streamed(source: RowSource, rows: Array, file_ranks: Array) -> Iterator[Table]:
    """It holds the rows that have been read and are not yet due, and about as many more."""
    reading = np.lexsort((rows, file_ranks))
    turns = np.empty_like(reading)
    turns[reading] = np.arange(len(rows))
    last_needed = np.maximum.accumulate(turns)
    held: list[Table] = []
    waiting, read, pooled, given = np.zeros(0, np.int64), 0, 0, 0
    for table in source.scan(rows[reading]):
        held.append(table)
        read += table.rows
        # The waiting rows are copied in each round, so a round takes in as many new ones.
        if read - pooled < len(waiting) and read < len(rows):
            continue
        pool, waiting = concat_tables(held), np.concatenate([waiting, np.arange(pooled, read)])
        due = int(np.searchsorted(last_needed, read))
        places = np.searchsorted(waiting, turns[given:due])
        if len(places):
            yield pool.pick(places)
        left = np.delete(np.arange(len(waiting)), places)
        held, waiting, pooled, given = [pool.pick(left)], waiting[left], read, due
