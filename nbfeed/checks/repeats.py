"""Values and rows that repeat."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nbfeed.checks.hashes import cell_hashes, row_hashes
from nbfeed.checks.tally import Hits, growing_runs
from nbfeed.columns import Array, Column, ColumnData, Rows, Table
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.data import positions, row_count, within
from nbfeed.findings import SHOWN_ROWS, Finding, finding
from nbfeed.findings.wording import counted, quote

MOST_REMEMBERED_ROWS = 10_000_000


@dataclass
class Constant:
    """`shown` is how the first cell reads in a message, or None if it is missing."""

    rows: int = 0
    varies: bool = False
    first: int = 0
    shown: str | None = None

    def update(self, column: Column, rows: Rows) -> None:
        data = column.data
        if self.varies or not data.length:
            return
        first = cell_hashes(data, slice(0, 1))[0]
        varies = any((cell_hashes(data, run) != first).any() for run in growing_runs(data))
        self.merge(Constant(data.length, varies, int(first), None if varies else _shown(data)))

    def merge(self, later: "Constant", first_row: int = 0) -> None:
        if not self.rows:
            self.first, self.shown = later.first, later.shown
        self.varies |= later.varies or (later.rows > 0 and later.first != self.first)
        self.rows += later.rows

    def findings(self, key: str) -> Iterator[Finding]:
        if self.rows > 1 and not self.varies and self.shown is not None:
            yield finding(
                "constant-column",
                f"{quote(key)} is {self.shown} in every row",
                "a model learns nothing from it, so you can drop it",
                keys=[key],
                count=self.rows,
            )


def _shown(data: ColumnData) -> str | None:
    first = data.batch(slice(0, 1))[0]
    if first is None or (not data.type.shape and first != first):
        return None  # all missing, which `missing-values` reports
    return "the same" if data.type.shape else quote(first)


class Duplicates:
    """Rows that equal an earlier row in every column.

    Each row leaves a hash of 8 bytes, so this gives up past `MOST_REMEMBERED_ROWS`. A source of one
    table needs no memory of them, and most of its columns need not even be read.
    """

    def __init__(self) -> None:
        self.is_left_out, self._is_possible = False, True
        self._latest: Table | None = None
        self._hashes: list[Array] = []
        self._positions: list[Rows] = []
        self._rows = 0

    def update(self, table: Table) -> None:
        self._is_possible &= table.is_aligned and all(data.fault is None for data in table.data)
        if table.rows:
            self._remember()
            if self._is_possible and not self.is_left_out:
                self._latest = replace(table, records=None)

    def merge(self, later: "Duplicates", first_row: int = 0) -> None:
        self._remember()
        later._remember()
        self._is_possible &= later._is_possible
        self.is_left_out |= later.is_left_out
        for hashes, rows in zip(later._hashes, later._positions, strict=True):
            self._add(hashes, positions(rows) + first_row)

    def repeats(self) -> Hits:
        """Its example is the first row that the first repeat equals."""
        if self._hashes:
            self._remember()
        if self._is_possible and self._latest is not None:
            return _repeats(*_suspects(self._latest))
        if self._is_possible and self._hashes:
            return _repeats(np.concatenate(self._hashes), self._positions)
        return Hits()

    def _remember(self) -> None:
        if (table := self._latest) is not None:
            self._latest = None
            data = [column.data for column in sorted(table.columns, key=lambda one: one.key)]
            self._add(row_hashes(data, slice(0, table.rows)), table.positions)

    def _add(self, hashes: Array, rows: Rows) -> None:
        self._rows += len(hashes)
        self.is_left_out |= self._rows > MOST_REMEMBERED_ROWS
        self._hashes.append(hashes)
        self._positions.append(rows)
        if self.is_left_out:
            self._hashes, self._positions = [], []


def duplicate_findings(repeats: Hits) -> Iterator[Finding]:
    if repeats.count:
        yield finding(
            "duplicate-rows",
            f"{counted(repeats.count, 'row repeats', 'rows repeat')} an earlier row in every "
            f"column: row {repeats.rows[0]} equals row {repeats.example}",
            "if they are accidents, such as from a join, remove them with drop_duplicates()",
            count=repeats.count,
            rows=repeats.rows,
        )


def _suspects(table: Table) -> tuple[Array, list[Rows]]:
    """The hashes and positions of the rows that no column has shown to be unique."""
    rows: Rows = slice(0, table.rows)
    hashes = np.zeros(table.rows, np.uint64)
    for data in sorted(table.data, key=_cost_of_telling_rows_apart):
        hashes = row_hashes([data], rows, hashes)
        is_shared = pd.Index(hashes).isin(_repeated(hashes))
        if not is_shared.all():
            rows, hashes = within(rows, np.flatnonzero(is_shared)), hashes[is_shared]
        if not len(hashes):
            break
    return hashes, [within(table.positions, rows)]


def _cost_of_telling_rows_apart(data: ColumnData) -> tuple[bool, bool, bool]:
    return bool(data.type.shape), data.type.is_string, not data.type.is_float


def _repeated(hashes: Array) -> Array:
    """Each hash, once for every time that it recurs."""
    ranked = np.sort(hashes)
    return np.asarray(ranked[1:][ranked[1:] == ranked[:-1]])


def _repeats(hashes: Array, parts: list[Rows]) -> Hits:
    """`parts` holds the positions of the hashed rows, end to end."""
    if not (count := len(repeated := _repeated(hashes))):
        return Hits()
    shared = np.flatnonzero(pd.Index(hashes).isin(repeated))
    head = 1024  # the first few repeats are usually near the top, and all of them may be many
    while (is_repeat := pd.Index(hashes[shared[:head]]).duplicated()).sum() < min(
        count, SHOWN_ROWS
    ):
        head *= 8
    first = shared[np.flatnonzero(is_repeat)[:SHOWN_ROWS]].tolist()
    original = int((hashes == hashes[first[0]]).argmax())
    starts = starts_of(list(map(row_count, parts)))

    def position(at: int) -> int:
        part = int(np.searchsorted(starts, at, "right")) - 1
        return int(positions(within(parts[part], np.array([at - starts[part]])))[0])

    return Hits(count, list(map(position, first)), position(original))
