"""All the rows of a finding, of which it lists only the first few."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.checks.hashes import row_hashes
from nbfeed.checks.misread import Misread
from nbfeed.checks.structure import differing_labels, index_reference
from nbfeed.checks.tally import Hits
from nbfeed.checks.text import NumbersAsText
from nbfeed.checks.values import ValueTally
from nbfeed.columns import Array, Rows, Table
from nbfeed.columns.data import positions, within
from nbfeed.findings import Finding


@dataclass
class _AllHits(Hits):
    """Stands in for a tally's own, so that the check itself says which rows it means."""

    parts: list[Array] = field(default_factory=list)

    def add(self, marked_rows: Array, rows: Rows, example: Any = None) -> None:
        super().add(marked_rows, rows, example)
        self.parts.append(positions(within(rows, np.flatnonzero(marked_rows))))


def rows_of(found: Finding, tables: Iterable[Table]) -> Array:
    """Source positions. Where the others cannot be told, only those that the finding lists."""
    finder = _FINDERS.get(found.code, _of_faults)
    parts = finder(found, (table.storable() for table in tables))
    return np.concatenate(parts) if parts else np.array(found.rows, np.int64)


def repeats_of(tables: Iterable[Table]) -> tuple[Array, Array]:
    """The positions of equal rows, each group together, and which of them repeat the one before."""
    parts = [(row_hashes(t.data, slice(0, t.rows)), positions(t.positions)) for t in tables]
    hashes, rows = map(np.concatenate, zip(*parts, strict=True))
    shared = np.flatnonzero(pd.Index(hashes).duplicated(keep=False))
    groups = pd.factorize(hashes[shared])[0]
    order = np.argsort(groups, kind="stable")
    return rows[shared[order]], np.diff(groups[order], prepend=-1) == 0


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
    return _meant(found, [tally.hits[problem] for problem in problems])


def _of_texts(found: Finding, tables: Iterable[Table]) -> list[Array]:
    tally = NumbersAsText(marks=_AllHits(), untidy=_AllHits())
    _update(tally, found, tables)
    return _meant(found, [tally.marks, tally.untidy])


def _of_empty_rows(found: Finding, tables: Iterable[Table]) -> list[Array]:
    tally = Misread()
    tally.empty_rows = _AllHits()
    for table in tables:
        tally.update(table)
    return _meant(found, [tally.empty_rows])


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


def _meant(found: Finding, candidates: list[Any]) -> list[Array]:
    alike = [hits for hits in candidates if tuple(hits.rows) == found.rows]
    return min(alike, key=lambda hits: hits.count != found.count, default=_AllHits()).parts


_FINDERS: dict[str, Callable[[Finding, Iterable[Table]], list[Array]]] = {
    "duplicate-rows": lambda _, tables: [repeats_of(tables)[0]],
    "out-of-range": _of_values,
    "lossy-float": _of_values,
    "numbers-as-text": _of_texts,
    "misread-table": _of_empty_rows,
    "index-mismatch": _of_indexes,
}
