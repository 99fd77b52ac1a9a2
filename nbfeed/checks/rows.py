"""Finding all the rows of a finding, which itself lists only the first few."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.accumulators.columns import typed_columns
from nbfeed.accumulators.rows import ComputedLocation, masked_rows
from nbfeed.checks import CHECKS
from nbfeed.columns import Array, Chunk, Table
from nbfeed.findings import Finding, Location, locations_of

_ROW_FINDERS = {code: find for check in CHECKS for code, find in check.row_finders.items()}


def rows_of(finding: Finding, tables: Iterable[Table]) -> Array:
    """The source positions of all the finding's rows or, failing that, of those that it lists."""
    locations = locations_of(finding)
    if finding.rows and (stored := [row for location in locations for row in location.rows]):
        return np.array(stored, np.int64)
    has_values = any(location.values or location.bounds for location in locations)
    finder = _rows_at_locations if has_values else _ROW_FINDERS.get(finding.code, lambda *_: [])
    if locations and isinstance(locations[0], ComputedLocation):
        finder = locations[0].find_rows
    keys, listed = set(finding.keys), np.array(finding.rows, np.int64)
    stored_tables = (table.storable() for table in tables)
    parts = finder(finding, (t for t in stored_tables if keys <= {c.key for c in t.columns}))
    rows = np.concatenate([listed[:0], *parts])
    # A finding on a feed's output may be about values that these tables do not hold.
    return rows if np.isin(listed, rows).all() else listed


def located_rows(finding: Finding, table: Table) -> Array:
    """A mask of the rows that hold a value which the finding's locations match."""
    mask, locations = np.zeros(table.rows, bool), locations_of(finding)
    for column in typed_columns(table.columns).values() if table.is_aligned else ():
        if in_column := [location for location in locations if location.key == column.key]:
            for rows, chunk in column.data.chunks():
                mask[rows] |= chunk.rows_with(offending(chunk, in_column))
    return mask


def offending(chunk: Chunk, locations: list[Location]) -> Array:
    """A mask of the elements of `chunk` that any of the `locations` matches."""
    values = chunk.values
    if chunk.type.is_string:
        texts = [v for location in locations for v in location.values if isinstance(v, str)]
        wanted = pa.array(texts, values.type)
        return np.asarray(pc.is_in(values, wanted).to_numpy(zero_copy_only=False))
    mask = np.zeros(len(values), bool)
    for location in locations:
        part = (
            slice(None)
            if location.column is None
            else slice(location.column, None, chunk.type.width)
        )
        is_listed = np.isin(values[part], location.values)
        if location.bounds is None:
            mask[part] |= is_listed
        else:
            low, high = map(np.float64, location.bounds)
            mask[part] |= ((values[part] < low) | (values[part] > high)) & ~is_listed
    return mask


def _rows_at_locations(finding: Finding, tables: Iterable[Table]) -> list[Array]:
    return [masked_rows(located_rows(finding, table), table) for table in tables]
