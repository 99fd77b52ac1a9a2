"""Values and rows that repeat."""

from collections.abc import Iterator, Sequence

import numpy as np

from nbfeed.checks.codes import cell_codes, paired
from nbfeed.columns import Array, Column, Rows
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, quote


def growing_heads(length: int) -> Iterator[slice]:
    """Ever longer runs from row 0, so that a counter-example near the top ends a check early."""
    for stop in sorted({min(length, stop) for stop in (8, 1024, length)}):
        yield slice(0, stop)


def check_constant(column: Column) -> Iterator[Finding]:
    data = column.data
    if data.length < 2 or any(cell_codes(data, h).any() for h in growing_heads(data.length)):
        return
    first = data.batch(np.zeros(1, np.int64))[0]
    if first is None or (not data.type.shape and first != first):
        return  # all missing, which `missing-values` reports
    value = "the same" if data.type.shape else quote(first)
    yield finding(
        "constant-column",
        f"{quote(column.key)} is {value} in every row",
        "a model learns nothing from it, so you can drop it",
        keys=[column.key],
        count=data.length,
    )


def repeated_rows(columns: Sequence[Column], length: int) -> tuple[Array, Array]:
    """The rows that equal an earlier row in all columns, and the first row that each equals."""
    rows: Array = np.arange(length)
    groups = np.zeros(length, np.int64)
    for turn, column in enumerate(sorted(columns, key=_cost_of_telling_rows_apart)):
        picked: Rows = slice(0, length) if len(rows) == length else rows
        codes = cell_codes(column.data, picked)
        groups = paired(groups, codes) if turn else codes
        shared = np.bincount(groups)[groups] > 1
        rows, groups = rows[shared], groups[shared]
        if not len(rows):
            break
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    originals = rows[firsts][group_of]
    return rows[originals != rows], originals[originals != rows]


def _cost_of_telling_rows_apart(column: Column) -> tuple[bool, bool, bool]:
    return bool(column.type.shape), column.type.is_string, not column.type.is_float


def duplicate_findings(repeats: Array, originals: Array) -> Iterator[Finding]:
    if len(repeats):
        yield finding(
            "duplicate-rows",
            f"{counted(len(repeats), 'row repeats', 'rows repeat')} an earlier row in every "
            f"column: row {repeats[0]} equals row {originals[0]}",
            "if they are accidents, such as from a join, remove them with drop_duplicates()",
            count=len(repeats),
            rows=repeats,
        )
