"""The form of a check.

A tally sees one table at a time and keeps little. Tallies of consecutive rows merge, so the same
code checks a table in memory, a stream, Dask's partitions and an export on its way out.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from nbfeed.columns import Array, Chunk, Column, ColumnData, Rows, Table
from nbfeed.columns.data import portions, positions, within
from nbfeed.findings import SHOWN_ROWS, Finding, finding
from nbfeed.findings.text import Text
from nbfeed.findings.wording import at_rows, quote
from nbfeed.schema.fields import Role

# A column's role and key, and how many before it have the same.
ColumnId = tuple[Role, str, int]


class Tally(Protocol):
    """Each also has `findings`, whose arguments are what it needs to know from the others."""

    def update(self, table: Table) -> None:
        """Add rows that come after those seen so far."""

    def merge(self, later: Any, first_row: int = 0) -> None:
        """Add the tally of later rows, whose positions count from `first_row`."""


class SourceTally(Tally, Protocol):
    """What the driver runs: all the checks, or a profile."""

    @property
    def rows(self) -> int: ...

    def release_tables(self) -> None:
        """Keep no reference to the tables, so that little has to travel to another process."""


class ColumnTally(Protocol):
    def update(self, column: Column, rows: Rows) -> None:
        """`rows` are the positions in the source of the column's cells."""

    def merge(self, later: Self, first_row: int = 0) -> None: ...


One = TypeVar("One", bound=ColumnTally)


class EachColumn(Generic[One]):
    """A tally for each column that has a type, or for each such target."""

    def __init__(self, make: Callable[[], One], only_targets: bool = False) -> None:
        self._make, self._only_targets = make, only_targets
        self.tallies: dict[ColumnId, One] = {}

    def update(self, table: Table) -> None:
        columns = table.targets if self._only_targets else table.columns
        for name, column in typed_columns(columns).items():
            self._tally(name).update(column, table.positions)

    def merge(self, later: Self, first_row: int = 0) -> None:
        for name, tally in later.tallies.items():
            self._tally(name).merge(tally, first_row)

    def forget(self, keys: Container[str]) -> None:
        self.tallies = {name: one for name, one in self.tallies.items() if name[1] not in keys}

    def items(self) -> Iterator[tuple[str, One]]:
        return ((key, tally) for (_, key, _), tally in self.tallies.items())

    def _tally(self, name: ColumnId) -> One:
        if (tally := self.tallies.get(name)) is None:
            tally = self.tallies[name] = self._make()
        return tally


def typed_columns(given: Iterable[Column]) -> dict[ColumnId, Column]:
    columns: dict[ColumnId, Column] = {}
    repeats = Counter[str]()
    for column in given:
        if column.data.fault is None:
            if (name := (column.field.role, column.key, 0)) in columns:
                repeats[column.key] += 1
                name = column.field.role, column.key, repeats[column.key]
            columns[name] = column
    return columns


def growing_runs(data: ColumnData) -> Iterator[Rows]:
    """All rows in order, starting with short runs, so that a counter-example ends a check early."""
    start = min(8, data.length)
    if start:
        yield slice(0, start)
    for stop in (min(1024, data.length), data.length):
        if start < stop:
            yield from portions([data], slice(start, start := stop))


@dataclass
class Hits:
    """Rows that share a problem: how many there are, the first few, and one offending value."""

    count: int = 0
    rows: list[int] = field(default_factory=list)
    example: Any = None

    def add(self, marked_rows: Array, rows: Rows, example: Any = None) -> None:
        found = np.flatnonzero(marked_rows)
        self.merge(Hits(len(found), positions(within(rows, found[:SHOWN_ROWS])).tolist(), example))

    def add_among(self, chunk: Chunk, marked: Array, rows: Rows) -> None:
        """`marked` picks out elements, and not rows."""
        if marked.any():
            self.add(chunk.rows_with(marked), rows, chunk.values[marked.argmax()])

    def merge(self, later: "Hits", first_row: int = 0) -> None:
        if later.count:
            self.example = self.example if self.count else later.example
            self.count += later.count
            self.rows = (self.rows + [first_row + row for row in later.rows])[:SHOWN_ROWS]

    @property
    def where(self) -> str:
        return at_rows(self.rows, self.count)

    def finding(self, code: str, key: str, problem: str, advice: str) -> Finding:
        message = Text(f"{quote(key)} ", problem)
        return finding(code, message, advice, keys=[key], count=self.count, rows=self.rows)
