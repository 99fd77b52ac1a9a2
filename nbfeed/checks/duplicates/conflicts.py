"""Rows with equal features and different targets. `Duplicates` keeps the hashes for this."""

import math

import numpy as np
import pandas as pd

from nbfeed.accumulators.rows import MatchingRows
from nbfeed.checks.finite import finite_moments
from nbfeed.checks.matrices import is_matrix, is_number
from nbfeed.columns import Array, Chunk, Column, Rows, Table
from nbfeed.columns.data import row_count, sized_slices
from nbfeed.columns.files import FileData
from nbfeed.findings import Finding, finding
from nbfeed.findings.catalogue import define
from nbfeed.findings.text import Text
from nbfeed.findings.wording import at_rows, names
from nbfeed.schema.fields import Schema
from nbfeed.stats.hashes import cell_hashes, mixed, row_hashes

CONFLICTING_LABELS = define(
    "conflicting-labels",
    "warning",
    "Some rows have equal features but different targets. This is reported only if at least 95% "
    "of the rows are unique or each row is a separate file, and the features are too varied to be "
    "equal by chance.",
    example=(
        'text = [f"review {n}" for n in [*range(99), 4]]\n'
        'df = pd.DataFrame({"text": text, "liked": np.arange(100) % 2})\n'
        'check(df, "liked")',
        'check(df.drop_duplicates("text"), "liked")',
    ),
)

HEAD_ROWS, HEAD_BYTES = 1024, 16 << 20

_MAX_REPEATED_SHARE = 0.05
_MIN_CORRELATED_CHANCE, _UNLIKELY = 0.1, 0.01
_IS_BLANK = np.uint64(1)


def target_hashes(table: Table, rows: Rows) -> Array:
    """Hash the targets. The lowest bit is set if a row is too blank to conflict with another."""
    if not (table.targets and row_count(rows)):
        return np.zeros(0, np.uint64)
    targets = sorted(table.targets, key=lambda column: column.key)
    hashes = row_hashes([column.data for column in targets], rows)
    is_blank = _blanks(table.targets, rows) > 0
    is_blank |= 2 * _blanks(table.features, rows) >= len(table.features)
    return np.asarray(hashes & ~_IS_BLANK | is_blank)


def _blanks(columns: tuple[Column, ...], rows: Rows) -> Array:
    counts = np.zeros(row_count(rows), np.int32)
    for data in (column.data for column in columns):
        if isinstance(data, FileData):  # The files need not be read for this.
            counts += ~data.present[rows]
        elif data.type.has_missing or (data.type.is_float and finite_moments(data) is None):
            start = 0
            for chunk in map(data.chunk, sized_slices([data], rows)):
                if _may_be_blank(chunk):
                    counts[start : start + chunk.rows] += chunk.blank_rows()
                start += chunk.rows
    return counts


def _may_be_blank(chunk: Chunk) -> bool:
    # The minimum is NaN if any value is, and is quicker to get than a mask.
    has_no_nan = chunk.type.is_float and not np.isnan(chunk.values.min(initial=0))
    return chunk.present is not None or not has_no_nan


def are_nearly_unique(repeated: int, rows: int) -> bool:
    return repeated <= _MAX_REPEATED_SHARE * rows


def conflicting(features: Array, targets: Array) -> Array:
    """Which rows share their features with a row that has other targets."""
    is_shared = pd.Index(features).duplicated(keep=False) & (targets & _IS_BLANK == 0)
    pairs = pd.DataFrame({"x": features[is_shared], "y": targets[is_shared]}).drop_duplicates()
    return np.asarray(is_shared & pd.Index(features).isin(pairs["x"][pairs["x"].duplicated()]))


def differ_beyond_chance(head: Table, schema: Schema, rows: int) -> bool:
    """Whether no two of `rows` rows like these would be equal by accident.

    A few coarse measurements do coincide, and then different targets are only noise. Real columns
    correlate, so rows that are equal in all but one of them count as a sign of that too.
    `schema` is that of all the rows.
    """
    all_rows = slice(0, head.rows)
    features = [column.data for column in head.features]
    if not features or any(data.fault is not None for data in features):
        return False
    distinct = np.unique(row_hashes(features, all_rows), return_index=True)[1]
    pairs, all_pairs = max(math.comb(len(distinct), 2), 1), math.comb(rows, 2)
    cells, floors = [], []
    for column in head.features:
        data = column.data
        column_type = schema[column.key].type if column.key in schema else column.type
        if (is_matrix(column_type) or is_number(column_type)) and not column_type.has_missing:
            grid = data.chunk(distinct).values.reshape(len(distinct), -1).astype(np.float64)
            cells += list(np.ascontiguousarray(grid.T).view(np.uint64))
            floors += np.where(_are_unrounded(grid), 2.0**-24, 0.5 / pairs).tolist()
            continue
        cells.append(cell_hashes(data, distinct))
        floors.append(0.5 / pairs)
        is_rich = column_type.shape or column_type.is_string
        if is_rich and _equal_pairs(cells[-1]) <= len(distinct) / 100:
            return True  # text or arrays that do not repeat have far more values than rows
    if len(cells) == 1:  # one measurement does not make two rows the same example
        return False
    ties = [_equal_pairs(hashes) for hashes in cells]
    chances = [tied / pairs or floor for tied, floor in zip(ties, floors, strict=True)]
    salted = [mixed(mixed(hashes) + np.uint64(n)) for n, hashes in enumerate(cells)]
    whole = np.sum(salted, axis=0, dtype=np.uint64)
    near_ties = [
        _equal_pairs(whole - hashes) / pairs * max(chance, _MIN_CORRELATED_CHANCE if tied else 0)
        for hashes, tied, chance in zip(salted, ties, chances, strict=True)
    ]
    return all_pairs * max(math.prod(chances), *near_ties) < _UNLIKELY


def _are_unrounded(grid: Array) -> Array:
    """Which columns are neither counted nor rounded."""
    with np.errstate(all="ignore"):
        scaled = grid * 10.0 ** (4 - np.floor(np.log10(np.abs(grid))))
        return np.asarray((np.abs(scaled - np.round(scaled)) > 0.02).mean(axis=0) > 0.5)


def _equal_pairs(values: Array) -> int:
    sizes = np.unique(values, return_counts=True)[1]
    return int((sizes * (sizes - 1)).sum()) // 2


def conflict_finding(conflicts: MatchingRows, schema: Schema) -> Finding:
    """The finding for `conflicts`, whose example is a row that conflicts with their first."""
    return finding(
        CONFLICTING_LABELS,
        Text(
            f"{conflicts.count:,} rows share their features with a row that differs in "
            f"{names(schema.targets, 3)}, such as ",
            at_rows([conflicts.rows[0], conflicts.example], 2),
        ),
        "keep the right one of each, or look for a join or a second round of labelling that "
        "repeated them",
        keys=schema.targets,
        count=conflicts.count,
        rows=conflicts.rows,
    )
