"""What accumulators share: runs of rows, and the rows that share a problem."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbfeed.columns import Array, Chunk, ColumnData, Rows, Table
from nbfeed.columns.data import positions, sized_slices, within
from nbfeed.findings import SHOWN_ROWS, Finding, Location, finding
from nbfeed.findings.codes import Code
from nbfeed.findings.text import Text
from nbfeed.findings.wording import at_rows, quote


def growing_runs(data: ColumnData) -> Iterator[Rows]:
    """All rows in order, starting with short runs, so that a counter-example ends a check early."""
    start = min(8, data.length)
    if start:
        yield slice(0, start)
    for stop in (min(1024, data.length), data.length):
        if start < stop:
            yield from sized_slices([data], slice(start, start := stop))


@dataclass
class MatchingRows:
    """Rows that share a problem: how many there are, the first few, and one offending value."""

    count: int = 0
    rows: list[int] = field(default_factory=list)
    example: Any = None

    def add(self, row_mask: Array, rows: Rows, example: Any = None) -> None:
        """Add those of the `rows` where `row_mask` is True."""
        matches = np.flatnonzero(row_mask)
        first = positions(within(rows, matches[:SHOWN_ROWS])).tolist()
        self.merge(MatchingRows(len(matches), first, example))

    def add_among(self, chunk: Chunk, mask: Array, rows: Rows) -> None:
        """Add the `rows` that hold an element of `chunk` where `mask` is True."""
        if mask.any():
            self.add(chunk.rows_with(mask), rows, chunk.values[mask.argmax()])

    def merge(self, later: "MatchingRows", first_row: int = 0) -> None:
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
class AllMatchingRows(MatchingRows):
    """Keeps every row. An accumulator that is given these can list all the rows of a finding."""

    parts: list[Array] = field(default_factory=list)

    def add(self, row_mask: Array, rows: Rows, example: Any = None) -> None:
        super().add(row_mask, rows, example)
        self.parts.append(positions(within(rows, np.flatnonzero(row_mask))))

    def merge(self, later: MatchingRows, first_row: int = 0) -> None:
        super().merge(later, first_row)
        if isinstance(later, AllMatchingRows):
            self.parts += (rows + first_row for rows in later.parts)


class ComputedLocation(Location):
    """Base class for locations that no values describe, and that find their own rows."""

    def find_rows(self, finding: Finding, tables: Iterable[Table]) -> list[Array]:
        """The source positions of all the finding's rows."""
        raise NotImplementedError


def rows_listed(finding: Finding, candidates: Iterable[MatchingRows]) -> list[Array]:
    """All the rows of the `AllMatchingRows` whose first rows the finding lists."""
    complete = (rows for rows in candidates if isinstance(rows, AllMatchingRows))
    alike = [rows for rows in complete if tuple(rows.rows) == finding.rows]
    return min(alike, key=lambda rows: rows.count != finding.count, default=AllMatchingRows()).parts


def masked_rows(mask: Array, table: Table) -> Array:
    """The source positions of the table's rows where the mask is True."""
    return table.positions_of(np.flatnonzero(mask))
