"""Rows whose cells share a problem, named by their files."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings import SHOWN_ROWS, DataError, Finding, Location, finding
from nbfeed.findings.codes import Code
from nbfeed.findings.text import Text
from nbfeed.findings.wording import at_row, joined, quote_path
from nbfeed.storage.paths import shown_path

_MAX_KEPT_ROWS = 100_000


class Case(NamedTuple):
    """One bad cell. `problem` continues a sentence that starts with the file's name."""

    row: int
    file: str | None
    problem: str


class UndecodableError(DataError):
    """A `step` cannot decode some cells. `cases` is empty if their source rows are not known."""

    step = ""
    cases: Sequence[Case] = ()


@dataclass
class BadRows:
    """A count of rows, with the first few as `cases`.

    `parts` keeps all the rows, up to a limit, since to find them again would decode every cell.
    """

    count: int = 0
    cases: list[Case] = field(default_factory=list)
    parts: list[Array] = field(default_factory=list)

    @classmethod
    def union(cls, *several: "BadRows") -> "BadRows":
        """The rows of `several`, in order and once each."""
        cases = {case.row: case for rows in reversed(several) for case in rows.cases}
        count = sum(rows.count for rows in several)
        parts = [part for rows in several for part in rows.parts]
        if parts and sum(map(len, parts)) == count:
            parts = [np.unique(np.concatenate(parts))]
            count = len(parts[0])
        return cls(count, sorted(cases.values())[:SHOWN_ROWS], parts)

    def add(self, rows: Array, case: Callable[[int], Case], *, keeps_rows: bool = True) -> None:
        """Add `rows`. `case` takes an index into them, and is called for the first few only."""
        shown = range(min(len(rows), SHOWN_ROWS - len(self.cases)))
        parts = [rows] if keeps_rows or len(rows) <= SHOWN_ROWS else []
        self.merge(BadRows(len(rows), list(map(case, shown)), parts))

    def add_cases(self, cases: Iterable[Case]) -> None:
        """Add the rows of `cases`."""
        listed = list(cases)
        self.add(np.array([case.row for case in listed], np.int64), listed.__getitem__)

    def merge(self, later: "BadRows", first_row: int = 0) -> None:
        self.count += later.count
        moved = (case._replace(row=first_row + case.row) for case in later.cases)
        self.cases = [*self.cases, *moved][:SHOWN_ROWS]
        self.parts += (rows + first_row for rows in later.parts)
        if self.count > _MAX_KEPT_ROWS:
            self.parts = []

    def listing(self, limit: int = SHOWN_ROWS) -> str:
        """The first `limit` cases, for a message."""
        listed = [Text(row_name(case.row, case.file), f" {case.problem}") for case in self.cases]
        return joined(listed, limit, self.count)

    def finding(self, code: str | Code, keys: Sequence[str], message: str, advice: str) -> Finding:
        is_complete = sum(map(len, self.parts)) == self.count
        all_rows = tuple(np.concatenate(self.parts).tolist()) if is_complete else ()
        rows, locations = [case.row for case in self.cases], [Location(keys[0], rows=all_rows)]
        return finding(
            code, message, advice, keys=keys, count=self.count, rows=rows, locations=locations
        )


def row_name(row: int, file: str | None) -> str:
    """A row for a message, as in `'cat/1.jpg' (row 3)`, or `row 3` if it has no `file`."""
    if not file:
        return at_row(row)
    shown = shown_path(Path(file), Path.cwd()) if Path(file).is_absolute() else file
    return Text(f"{quote_path(str(shown)[-300:])} (", at_row(row), ")")
