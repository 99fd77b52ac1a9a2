"""Joining a source's small tables into larger ones."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from nbfeed.columns import Table
from nbfeed.columns.table import concat_tables
from nbfeed.sources.source import Source

_JOINED_BYTES, _JOINED_ROWS, _JOINED_TABLES = 8 << 20, 1 << 16, 1024


class Joined(Source):
    """A source's rows in tables that are large enough to be checked at full speed.

    It can be scanned once, and `first` can be looked at before that.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._tables = self._joined()
        self._first = list(islice(self._tables, 1))

    @property
    def first(self) -> Table:
        return self._first[0]

    def scan(self) -> Iterator[Table]:
        yield self._first.pop()
        yield from self._tables

    def _joined(self) -> Iterator[Table]:
        pending: list[Table] = []
        size = rows = 0
        for table in self._source.scan():
            pending.append(replace(table, records=None))
            size, rows = size + table.nbytes, rows + table.rows
            if size >= _JOINED_BYTES or rows >= _JOINED_ROWS or len(pending) == _JOINED_TABLES:
                yield from self._concatenated(pending)
                pending, size, rows = [], 0, 0
        yield from self._concatenated(pending)

    def _concatenated(self, tables: list[Table]) -> Iterator[Table]:
        # A last table that is large enough by itself is not worth a copy.
        is_large = len(tables) > 1 and tables[-1].nbytes >= _JOINED_BYTES
        for group in (tables[:-1], tables[-1:]) if is_large else (tables,):
            if group:
                yield concat_tables(group, self._source.widen)
