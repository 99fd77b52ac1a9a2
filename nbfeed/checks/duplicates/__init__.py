"""Rows that repeat an earlier row."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from nbfeed.accumulators.check import Check, Context, Settings
from nbfeed.accumulators.rows import MatchingRows
from nbfeed.checks.duplicates.conflicts import (
    CONFLICTING_LABELS,
    HEAD_BYTES,
    HEAD_ROWS,
    conflict_finding,
    conflicting,
    differ_beyond_chance,
    target_hashes,
)
from nbfeed.checks.duplicates.seen_rows import SeenRows, recurrences
from nbfeed.checks.file_names import FileNames
from nbfeed.columns import Array, ColumnData, Rows, Table
from nbfeed.columns.chunk import starts_of
from nbfeed.columns.data import positions, row_count, within
from nbfeed.columns.table import concat_tables
from nbfeed.findings import Finding, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.codes import Remedy
from nbfeed.findings.text import Text
from nbfeed.findings.wording import counted
from nbfeed.kinds import without_descriptions
from nbfeed.schema.fields import Schema
from nbfeed.stats.hashes import row_hashes

DUPLICATE_ROWS = define(
    "duplicate-rows",
    "info",
    "Rows repeat an earlier row in every column.",
    example=(
        'x = pd.DataFrame({"a": [1, 2, 1], "b": [3, 4, 3]})\ncheck(x)',
        "check(x.drop_duplicates())",
    ),
    remedies=(Remedy.DROP_REPEATS,),
)


class Hashed(NamedTuple):
    """The hashes of some `rows`. `targets` is empty if the table has none."""

    features: Array
    targets: Array
    rows: Rows


def repeats_of(tables: Iterable[Table]) -> tuple[Array, Array]:
    """The positions of equal rows, each group together, and which of them repeat the one before."""
    tables = (without_descriptions(table.without_index()) for table in tables)
    parts = [(row_hashes(t.data, slice(0, t.rows)), positions(t.positions)) for t in tables]
    hashes, rows = map(np.concatenate, zip(*parts, strict=True))
    shared = np.flatnonzero(pd.Index(hashes).duplicated(keep=False))
    groups = pd.factorize(hashes[shared])[0]
    order = np.argsort(groups, kind="stable")
    return rows[shared[order]], np.diff(groups[order], prepend=-1) == 0


def _conflicting_rows(finding: Finding, tables: Iterable[Table]) -> list[Array]:
    parts = [
        (*_hashed(without_descriptions(table.without_index()))[:2], positions(table.positions))
        for table in tables
    ]
    if not any(len(targets) for _, targets, _ in parts):
        return []
    features, targets, rows = map(np.concatenate, zip(*parts, strict=True))
    return [rows[conflicting(features, targets)]]


class Duplicates(Check):
    """Rows that equal an earlier row in every column, or in every feature.

    It keeps, for each row, a hash of its features and one of its targets. It `is_left_out` if
    the disk has no room for those. If the source is one table, only the rows that may repeat are
    hashed, so most columns need not be read.
    """

    row_finders: ClassVar = {
        DUPLICATE_ROWS.name: lambda _, tables: [repeats_of(tables)[0]],
        CONFLICTING_LABELS.name: _conflicting_rows,
    }

    def __init__(self) -> None:
        self.is_left_out, self._is_possible = False, True
        self._latest: Table | None = None
        self._seen = SeenRows()
        self._positions: list[Rows] = []
        self._head: list[Table] = []
        self._repeats = MatchingRows()

    def configure(self, settings: Settings) -> None:
        self._seen = SeenRows(settings.rows or 0)

    def update(self, table: Table) -> None:
        self._is_possible &= table.is_aligned and all(data.fault is None for data in table.data)
        if table.rows:
            if self._latest is not None and not any(data.files for data in self._latest.data):
                self.release_tables()  # or the head would keep all of the first table alive
            self._hash_latest()
            if self._is_possible and not self.is_left_out:
                self._latest = replace(without_descriptions(table), records=None)
                self._add_to_head(self._latest)
                if self._positions:  # Only a first table waits, since it may be the only one.
                    self._hash_latest()

    def release_tables(self) -> None:
        self._hash_latest()
        self._head = [table.loaded(np.arange(table.rows)) for table in self._head]

    def merge(self, later: "Duplicates", first_row: int = 0) -> None:
        """Add a `later` check, which must have all its hashes in memory."""
        self._hash_latest()
        later._hash_latest()
        self._is_possible &= later._is_possible
        for hashes, rows in zip(later._seen.pending, later._positions, strict=True):
            self._add(Hashed(*hashes, within(slice(first_row, first_row), rows)))
        for table in later._head:
            self._add_to_head(table)

    def findings(self, context: Context) -> Iterator[Finding]:
        files = context.check(FileNames)
        self._repeats, conflicts = self._results(context.schema, context.rows, files)
        if context.schema.features and self._repeats.count:
            yield _duplicate_finding(self._repeats, files)
        yield from map(files.added_to, conflicts)

    def left_out(self, context: Context) -> Iterator[str]:
        if self.is_left_out:
            yield DUPLICATE_ROWS.name
            if context.schema.targets:
                yield CONFLICTING_LABELS.name

    def distinct_rows(self, context: Context) -> int | None:
        """The number of distinct rows, or None if they could not be counted."""
        context.findings_of(self)
        return None if self.is_left_out else context.rows - self._repeats.count

    def _results(
        self, schema: Schema, rows: int, files: FileNames
    ) -> tuple[MatchingRows, list[Finding]]:
        """The repeats, with the row that the first equals as their example; and the conflicts."""
        if self._positions:
            self._hash_latest()
        elif self._latest is not None and self._is_possible:
            self._add(_possible_duplicates(self._latest))
            self._latest = None
        if self.is_left_out or not (self._is_possible and self._positions):
            return MatchingRows(), []
        try:
            results = self._seen.results(rows, should_differ=files.are_distinct(rows))
        except OSError:
            self.is_left_out = True
            return MatchingRows(), []
        repeats, conflicts = map(self._in_source, results)
        head = concat_tables(self._head) if conflicts.count else None
        if head is None or not differ_beyond_chance(head, schema, rows):
            return repeats, []
        return repeats, [conflict_finding(conflicts, head.schema)]

    def _add_to_head(self, table: Table) -> None:
        if table.targets and (room := HEAD_ROWS - sum(part.rows for part in self._head)):
            left = HEAD_BYTES - sum(part.nbytes for part in self._head)
            fitting = math.ceil(left * table.rows / max(table.nbytes, 1))
            if (count := min(room, fitting, table.rows)) > 0:
                self._head.append(table.pick(slice(0, count)))

    def _hash_latest(self) -> None:
        if (table := self._latest) is not None:
            self._latest = None
            self._add(_hashed(table))

    def _add(self, part: Hashed) -> None:
        if self.is_left_out:
            return
        try:
            self._seen.add(part.features, part.targets)
            self._positions.append(part.rows)
        except OSError:
            self.is_left_out, self._seen = True, SeenRows()

    def _in_source(self, matches: MatchingRows) -> MatchingRows:
        if not matches.count:
            return matches
        *rows, example = _positions_at([*matches.rows, matches.example], self._positions)
        return MatchingRows(matches.count, rows, example)


def _duplicate_finding(repeats: MatchingRows, files: FileNames) -> Finding:
    what = "an earlier row in every column"
    advice = (
        "if they are accidents, such as from a join or a shard that is read twice, remove "
        "them where the data is made; a DataFrame has drop_duplicates()"
    )
    if files.noun:
        what = f"an earlier row's {files.noun}"
        advice = "if they are accidents, remove the copies, and do so before any split"
    message = Text(
        f"{counted(repeats.count, 'row repeats', 'rows repeat')} {what}: ",
        files.name(repeats.rows[0]),
        " equals ",
        files.name(repeats.example),
    )
    return finding(DUPLICATE_ROWS, message, advice, count=repeats.count, rows=repeats.rows)


def _hashed(table: Table) -> Hashed:
    rows = slice(0, table.rows)
    data = [column.data for column in sorted(table.features, key=lambda column: column.key)]
    return Hashed(row_hashes(data, rows), target_hashes(table, rows), table.positions)


def _possible_duplicates(table: Table) -> Hashed:
    """The rows that no feature has shown to be unique."""
    rows: Rows = slice(0, table.rows)
    hashes = np.zeros(table.rows, np.uint64)
    for data in sorted((c.data for c in table.features), key=_hashing_cost):
        hashes = row_hashes([data], rows, hashes)
        is_shared = pd.Index(hashes).isin(recurrences(hashes))
        if not is_shared.all():
            rows, hashes = within(rows, np.flatnonzero(is_shared)), hashes[is_shared]
        if not len(hashes):
            break
    return Hashed(hashes, target_hashes(table, rows), within(table.positions, rows))


def _hashing_cost(data: ColumnData) -> tuple[bool, bool, bool]:
    return bool(data.type.shape), data.type.is_string, not data.type.is_float


def _positions_at(indices: list[int], parts: list[Rows]) -> list[int]:
    starts = starts_of(list(map(row_count, parts)))

    def position(index: int) -> int:
        part = int(np.searchsorted(starts, index, "right")) - 1
        return int(positions(within(parts[part], np.array([index - starts[part]])))[0])

    return list(map(position, indices))
