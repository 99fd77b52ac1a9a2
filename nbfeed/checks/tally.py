"""What accumulators share: the columns that have a type, runs of rows, and matching rows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbfeed.columns import Array, Chunk, Column, ColumnData, Rows, Table
from nbfeed.columns.data import portions, positions, within
from nbfeed.findings import SHOWN_ROWS, Finding, finding
from nbfeed.findings.codes import Code
from nbfeed.findings.text import Text
from nbfeed.findings.wording import at_rows, quote
from nbfeed.schema.fields import Role

# A column's role and key, and how many before it have the same.
ColumnId = tuple[Role, str, int]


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

    def finding(self, code: str | Code, key: str, problem: str, advice: str) -> Finding:
        message = Text(f"{quote(key)} ", problem)
        return finding(code, message, advice, keys=[key], count=self.count, rows=self.rows)


@dataclass
class AllHits(Hits):
    """Hits that keep every row. An accumulator that is given these tells all a finding's rows."""

    parts: list[Array] = field(default_factory=list)

    def add(self, marked_rows: Array, rows: Rows, example: Any = None) -> None:
        super().add(marked_rows, rows, example)
        self.parts.append(positions(within(rows, np.flatnonzero(marked_rows))))

    def merge(self, later: Hits, first_row: int = 0) -> None:
        super().merge(later, first_row)
        if isinstance(later, AllHits):
            self.parts += (rows + first_row for rows in later.parts)


def rows_listed(finding: Finding, candidates: Iterable[Hits]) -> list[Array]:
    """All the rows of the `AllHits` whose first rows the finding lists."""
    alike = [h for h in candidates if isinstance(h, AllHits) and tuple(h.rows) == finding.rows]
    return min(alike, key=lambda hits: hits.count != finding.count, default=AllHits()).parts


def masked_rows(mask: Array, table: Table) -> Array:
    """The source positions of the table's rows where the mask is True."""
    return positions(within(table.positions, np.flatnonzero(mask)))
