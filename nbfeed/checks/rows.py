"""All the rows of a finding, of which it lists only the first few."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.checks.conflicts import conflicting
from nbfeed.checks.duplicates import hashed
from nbfeed.checks.image_rows import without_descriptions
from nbfeed.checks.lists import differing, lengths_of, list_columns
from nbfeed.checks.misread import Misread
from nbfeed.checks.structure import differing_labels, index_reference
from nbfeed.checks.tally import Hits, typed_columns
from nbfeed.checks.text import NumbersAsText
from nbfeed.checks.values import ValueTally
from nbfeed.columns import Array, Chunk, Rows, Table
from nbfeed.columns.data import positions, within
from nbfeed.findings import Finding, Mark, marks_of
from nbfeed.stats.hashes import row_hashes


@dataclass
class _AllHits(Hits):
    """Stands in for a tally's own, so that the check itself says which rows it means."""

    parts: list[Array] = field(default_factory=list)

    def add(self, marked_rows: Array, rows: Rows, example: Any = None) -> None:
        super().add(marked_rows, rows, example)
        self.parts.append(positions(within(rows, np.flatnonzero(marked_rows))))


def rows_of(found: Finding, tables: Iterable[Table]) -> Array:
    """Source positions. Where the others cannot be told, only those that the finding lists."""
    if found.rows and (known := [row for mark in marks_of(found) for row in mark.rows]):
        return np.array(known, np.int64)
    has_values = any(mark.values or mark.bounds for mark in marks_of(found))
    finder = _of_marks if has_values else _FINDERS.get(found.code, _of_faults)
    keys, listed = set(found.keys), np.array(found.rows, np.int64)
    parts = finder(found, (t.storable() for t in tables if keys <= {c.key for c in t.columns}))
    rows = np.concatenate([listed[:0], *parts])
    # A finding on a feed's output may be about values that these tables do not hold.
    return rows if np.isin(listed, rows).all() else listed


def marked_rows(found: Finding, table: Table) -> Array:
    """A mask of the rows that hold a value which the finding's marks pick out."""
    mask, marks = np.zeros(table.rows, bool), marks_of(found)
    for column in typed_columns(table.columns).values() if table.is_aligned else ():
        if its_marks := [mark for mark in marks if mark.key == column.key]:
            for rows, chunk in column.data.chunks():
                mask[rows] |= chunk.rows_with(offending(chunk, its_marks))
    return mask


def offending(chunk: Chunk, marks: list[Mark]) -> Array:
    """Which elements any of the marks picks out."""
    values = chunk.values
    if chunk.type.is_string:
        texts = [value for mark in marks for value in mark.values if isinstance(value, str)]
        wanted = pa.array(texts, values.type)
        return np.asarray(pc.is_in(values, wanted).to_numpy(zero_copy_only=False))
    marked = np.zeros(len(values), bool)
    for mark in marks:
        part = slice(None) if mark.column is None else slice(mark.column, None, chunk.type.width)
        is_listed = np.isin(values[part], mark.values)
        if mark.bounds is None:
            marked[part] |= is_listed
        else:
            low, high = map(np.float64, mark.bounds)
            marked[part] |= ((values[part] < low) | (values[part] > high)) & ~is_listed
    return marked


def repeats_of(tables: Iterable[Table]) -> tuple[Array, Array]:
    """The positions of equal rows, each group together, and which of them repeat the one before."""
    tables = (without_descriptions(table.without_index()) for table in tables)
    parts = [(row_hashes(t.data, slice(0, t.rows)), positions(t.positions)) for t in tables]
    hashes, rows = map(np.concatenate, zip(*parts, strict=True))
    shared = np.flatnonzero(pd.Index(hashes).duplicated(keep=False))
    groups = pd.factorize(hashes[shared])[0]
    order = np.argsort(groups, kind="stable")
    return rows[shared[order]], np.diff(groups[order], prepend=-1) == 0


def _of_marks(found: Finding, tables: Iterable[Table]) -> list[Array]:
    return [_where(marked_rows(found, table), table) for table in tables]


def _of_cells(
    marked: Callable[[Chunk], Array], found: Finding, tables: Iterable[Table]
) -> list[Array]:
    return [
        positions(within(table.positions, rows))[marked(chunk)]
        for table in tables
        for column in typed_columns(table.columns).values()
        if column.key in found.keys
        for rows, chunk in column.data.chunks()
    ]


def _of_lists(found: Finding, tables: Iterable[Table]) -> list[Array]:
    return [
        _where(differing(*(lengths_of(lists[key]) for key in found.keys)), table)
        for table in tables
        if set(found.keys) <= set(lists := list_columns(table))
    ]


def _of_conflicts(found: Finding, tables: Iterable[Table]) -> list[Array]:
    parts = [
        (*hashed(without_descriptions(table.without_index()))[:2], positions(table.positions))
        for table in tables
    ]
    if not any(len(targets) for _, targets, _ in parts):
        return []
    features, targets, rows = map(np.concatenate, zip(*parts, strict=True))
    return [rows[conflicting(features, targets)]]


def _where(mask: Array, table: Table) -> Array:
    return positions(within(table.positions, np.flatnonzero(mask)))


def _of_faults(found: Finding, tables: Iterable[Table]) -> list[Array]:
    return [
        positions(within(table.positions, fault.all_rows))
        for table in tables
        for column in table.columns
        if (fault := column.data.fault) is not None and fault.all_rows is not None
        if (column.key,) == found.keys and fault.code == found.code
    ]


def _of_values(found: Finding, tables: Iterable[Table]) -> list[Array]:
    tally = ValueTally(hits=defaultdict(_AllHits))
    _update(tally, found, tables)
    problems: Any = ["too large"] if found.code == "out-of-range" else ["rounded whole", "rounded"]
    return _matching_rows(found, [tally.hits[problem] for problem in problems])


def _of_texts(found: Finding, tables: Iterable[Table]) -> list[Array]:
    tally = NumbersAsText(placeholders=_AllHits(), untidy=_AllHits())
    _update(tally, found, tables)
    return _matching_rows(found, [tally.placeholders, tally.untidy])


def _of_empty_rows(found: Finding, tables: Iterable[Table]) -> list[Array]:
    tally = Misread()
    tally.empty_rows = _AllHits()
    for table in tables:
        tally.update(table.without_index())
    return _matching_rows(found, [tally.empty_rows])


def _of_indexes(found: Finding, tables: Iterable[Table]) -> list[Array]:
    (table,) = tables
    odd = next(c for c in table.columns if c.key in found.keys and c.origin.index is not None)
    reference = index_reference(table)
    assert reference is not None
    return [np.flatnonzero(differing_labels(reference.origin.index, odd.origin.index))]


def _update(tally: ValueTally | NumbersAsText, found: Finding, tables: Iterable[Table]) -> None:
    for table in tables:
        column = next(column for column in table.columns if column.key in found.keys)
        tally.update(column, table.positions)


def _matching_rows(found: Finding, candidates: list[Any]) -> list[Array]:
    alike = [hits for hits in candidates if tuple(hits.rows) == found.rows]
    return min(alike, key=lambda hits: hits.count != found.count, default=_AllHits()).parts


_FINDERS: dict[str, Callable[[Finding, Iterable[Table]], list[Array]]] = {
    "duplicate-rows": lambda _, tables: [repeats_of(tables)[0]],
    "conflicting-labels": _of_conflicts,
    "unpaired-lists": _of_lists,
    "missing-values": partial(_of_cells, Chunk.blank_rows),
    "non-finite": partial(_of_cells, lambda chunk: chunk.rows_with(np.isinf(chunk.values))),
    "out-of-range": _of_values,
    "lossy-float": _of_values,
    "numbers-as-text": _of_texts,
    "misread-table": _of_empty_rows,
    "index-mismatch": _of_indexes,
}
