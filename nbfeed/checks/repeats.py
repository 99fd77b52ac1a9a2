"""Values and rows that repeat."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from nbfeed.checks.conflicts import (
    HEAD_BYTES,
    HEAD_ROWS,
    are_nearly_unique,
    conflict_finding,
    conflicting,
    differ_beyond_chance,
    target_hashes,
)
from nbfeed.checks.hashes import cell_hashes, row_hashes
from nbfeed.checks.image_rows import without_descriptions
from nbfeed.checks.tally import Hits, growing_runs
from nbfeed.columns import Array, Column, ColumnData, Rows, Table
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.data import positions, row_count, within
from nbfeed.columns.table import concat_tables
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


class Hashed(NamedTuple):
    """`targets` is empty where there are none."""

    features: Array
    targets: Array
    rows: Rows


class Duplicates:
    """Rows that equal an earlier row in every column, or in every feature.

    Each row leaves a hash of 8 bytes, and one of 4 for its targets, so this gives up past
    `MOST_REMEMBERED_ROWS`. A source of one table needs no memory of them, and most of its columns
    need not even be read.
    """

    def __init__(self) -> None:
        self.is_left_out, self._is_possible = False, True
        self._latest: Table | None = None
        self._parts: list[Hashed] = []
        self._head: list[Table] = []
        self._rows = 0

    def update(self, table: Table) -> None:
        self._is_possible &= table.is_aligned and all(data.fault is None for data in table.data)
        if table.rows:
            self._remember()
            if self._is_possible and not self.is_left_out:
                self._latest = replace(without_descriptions(table), records=None)
                self._add_to_head(self._latest)

    def merge(self, later: "Duplicates", first_row: int = 0) -> None:
        self._remember()
        later._remember()
        self._is_possible &= later._is_possible
        self.is_left_out |= later.is_left_out
        for part in later._parts:
            self._add(part._replace(rows=positions(part.rows) + first_row))
        for table in later._head:
            self._add_to_head(table)

    def results(self, rows: int) -> tuple[Hits, list[Finding]]:
        """The repeats, with the row that the first equals as their example; and the conflicts."""
        if self._parts:
            self._remember()
        if not (self._is_possible and (self._parts or self._latest is not None)):
            return Hits(), []
        parts = self._parts if self._latest is None else [suspects(self._latest)]
        where = [part.rows for part in parts]
        features = np.concatenate([part.features for part in parts])
        if not any(len(part.targets) for part in parts):
            return _repeats(features, where), []
        if not (repeated := len(_repeated(features))):
            return Hits(), []
        targets = np.concatenate([np.resize(part.targets, len(part.features)) for part in parts])
        conflicts = []
        if are_nearly_unique(repeated, rows):
            at = np.flatnonzero(conflicting(features, targets))
            if len(at) and differ_beyond_chance(concat_tables(self._head), rows):
                twin = at[(features[at] == features[at[0]]) & (targets[at] != targets[at[0]])][0]
                *first, other = _positions_at([*at[:SHOWN_ROWS], twin], where)
                conflicts = [conflict_finding(Hits(len(at), first, other), self._head[0].schema)]
        features ^= targets
        return _repeats(features, where), conflicts

    def _add_to_head(self, table: Table) -> None:
        room = HEAD_ROWS - sum(part.rows for part in self._head)
        if room > 0 and table.targets and sum(part.nbytes for part in self._head) < HEAD_BYTES:
            self._head.append(table.pick(slice(0, min(room, table.rows))))

    def _remember(self) -> None:
        if (table := self._latest) is not None:
            self._latest = None
            self._add(hashed(table))

    def _add(self, part: Hashed) -> None:
        self._rows += len(part.features)
        self.is_left_out |= self._rows > MOST_REMEMBERED_ROWS
        self._parts.append(part)
        if self.is_left_out:
            self._parts = []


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


def hashed(table: Table) -> Hashed:
    rows = slice(0, table.rows)
    data = [column.data for column in sorted(table.features, key=lambda one: one.key)]
    return Hashed(row_hashes(data, rows), target_hashes(table, rows), table.positions)


def suspects(table: Table) -> Hashed:
    """The rows that no feature has shown to be unique."""
    rows: Rows = slice(0, table.rows)
    hashes = np.zeros(table.rows, np.uint64)
    for data in sorted((c.data for c in table.features), key=_cost_of_telling_rows_apart):
        hashes = row_hashes([data], rows, hashes)
        is_shared = pd.Index(hashes).isin(_repeated(hashes))
        if not is_shared.all():
            rows, hashes = within(rows, np.flatnonzero(is_shared)), hashes[is_shared]
        if not len(hashes):
            break
    return Hashed(hashes, target_hashes(table, rows), within(table.positions, rows))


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
    *rows, example = _positions_at([*first, original], parts)
    return Hits(count, rows, example)


def _positions_at(places: list[int], parts: list[Rows]) -> list[int]:
    starts = starts_of(list(map(row_count, parts)))

    def position(at: int) -> int:
        part = int(np.searchsorted(starts, at, "right")) - 1
        return int(positions(within(parts[part], np.array([at - starts[part]])))[0])

    return list(map(position, places))
