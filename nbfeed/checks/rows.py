"""All the rows of a finding, of which it lists only the first few."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.accumulators.rows import masked_rows, typed_columns
from nbfeed.checks import CHECKS
from nbfeed.columns import Array, Chunk, Table
from nbfeed.findings import Finding, Mark, marks_of

_ROW_FINDERS = {code: find for check in CHECKS for code, find in check.row_finders.items()}


def rows_of(finding: Finding, tables: Iterable[Table]) -> Array:
    """Source positions. Where the others cannot be told, only those that the finding lists."""
    if finding.rows and (known := [row for mark in marks_of(finding) for row in mark.rows]):
        return np.array(known, np.int64)
    has_values = any(mark.values or mark.bounds for mark in marks_of(finding))
    finder = _of_marks if has_values else _ROW_FINDERS.get(finding.code, lambda *_: [])
    keys, listed = set(finding.keys), np.array(finding.rows, np.int64)
    parts = finder(finding, (t.storable() for t in tables if keys <= {c.key for c in t.columns}))
    rows = np.concatenate([listed[:0], *parts])
    # A finding on a feed's output may be about values that these tables do not hold.
    return rows if np.isin(listed, rows).all() else listed


def marked_rows(finding: Finding, table: Table) -> Array:
    """A mask of the rows that hold a value which the finding's marks pick out."""
    mask, marks = np.zeros(table.rows, bool), marks_of(finding)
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


def _of_marks(finding: Finding, tables: Iterable[Table]) -> list[Array]:
    return [masked_rows(marked_rows(finding, table), table) for table in tables]
