"""Rows that share a problem, gathered chunk by chunk."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbfeed.columns import Array, Chunk, Rows
from nbfeed.columns.data import positions
from nbfeed.findings import SHOWN_ROWS, Finding, finding
from nbfeed.findings.wording import at_rows, quote


@dataclass
class Hits:
    """How many rows there are, the first few, and one offending value."""

    count: int = 0
    rows: list[int] = field(default_factory=list)
    example: Any = None

    @classmethod
    def of(cls, marked_rows: Array, rows: Rows, example: Any = None) -> "Hits":
        found = np.flatnonzero(marked_rows)
        return cls(len(found), positions(rows)[found[:SHOWN_ROWS]].tolist(), example)

    @classmethod
    def among(cls, chunk: Chunk, marked: Array, rows: Rows) -> "Hits":
        if not marked.any():
            return cls()
        return cls.of(chunk.rows_with(marked), rows, chunk.values[marked.argmax()])

    def merge(self, later: "Hits", first_row: int = 0) -> None:
        if later.count:
            self.example = self.example if self.count else later.example
            self.count += later.count
            self.rows = (self.rows + [first_row + row for row in later.rows])[:SHOWN_ROWS]

    @property
    def where(self) -> str:
        return at_rows(self.rows, self.count)

    def finding(self, code: str, key: str, problem: str, advice: str) -> Finding:
        message = f"{quote(key)} {problem}"
        return finding(code, message, advice, keys=[key], count=self.count, rows=self.rows)
