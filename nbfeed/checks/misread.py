"""Signs that a table came from a CSV file that was read with the wrong options."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow.compute as pc

from nbfeed.checks.hits import Hits
from nbfeed.checks.values import ValueTally
from nbfeed.columns import Column, Table
from nbfeed.columns.data import portions
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import at_rows, names, quote

# What pandas, DuckDB and Polars call a column whose header cell is empty.
_UNNAMED = re.compile(r"\s*|Unnamed: \d+|column\d+|_duplicated_\d+|_\d+")
_SAMPLED_ROWS = 1000


def is_unnamed(key: str) -> bool:
    return _UNNAMED.fullmatch(key) is not None


def check_misread(table: Table, tallies: Mapping[Column, ValueTally]) -> Iterator[Finding]:
    if table.bare_x or not table.features or not table.rows:
        return
    if len(table.features) == 1:
        yield from _unsplit(table.features[0])
    empty = [c for c, tally in tallies.items() if tally.missing.count == table.rows]
    if (title := _title(table, empty)) is not None:
        yield title
    elif spare := [column.key for column in empty if is_unnamed(column.key)]:
        yield finding(
            "misread-table",
            f"{names(spare)} {'has' if len(spare) == 1 else 'have'} no name and no values, "
            "as when lines end in a separator",
            "drop what is empty, with dropna(axis='columns', how='all')",
            keys=spare,
            count=len(spare),
        )
    if (blank := _empty_rows(table, tallies)).count:
        yield finding(
            "misread-table",
            f"every column is empty in {at_rows(blank.rows, blank.count)}, as when a file has "
            "lines of separators only",
            "drop the empty rows, with dropna(how='all')",
            count=blank.count,
            rows=blank.rows,
        )


def _unsplit(column: Column) -> Iterator[Finding]:
    if str(column.type) != "text":
        return
    head = next(portions([column.data], slice(0, min(column.data.length, _SAMPLED_ROWS))))
    lines = column.data.chunk(head).real_values()
    for separator in ";\t|,":
        wanted = column.key.count(separator)
        found = pc.count_substring(lines, separator).to_numpy()
        if wanted and len(found) and (found >= wanted).mean() >= 0.9:
            yield finding(
                "misread-table",
                f"the only column, {quote(column.key)}, has {separator!r} in its name and its "
                "cells: the lines were not split",
                f"read the file again with sep={separator!r}",
                keys=[column.key],
                count=column.data.length,
            )
            return


def _title(table: Table, empty: list[Column]) -> Finding | None:
    first, *rest = table.features
    filled = [column for column in rest if column not in empty]
    if not filled or is_unnamed(first.key) or not all(is_unnamed(column.key) for column in rest):
        return None
    # The real header is among the cells, which makes every column text.
    if any(column.type.dtype != "text" for column in filled):
        return None
    return finding(
        "misread-table",
        f"{quote(first.key)} looks like a title taken as the header: "
        "the other columns have no name",
        "read the file again with skiprows, so that the real header comes first",
        keys=[column.key for column in table.features],
        count=len(rest),
    )


def _empty_rows(table: Table, tallies: Mapping[Column, ValueTally]) -> Hits:
    blank = Hits()
    columns = table.columns
    # A few numeric columns are often unmeasured together, with no file at fault.
    if (
        len(columns) < 2
        or all(c.type.is_float for c in columns)
        or any(c.type.shape for c in columns)
    ):
        return blank
    if not all(column in tallies and tallies[column].missing.count for column in columns):
        return blank
    for rows in portions([column.data for column in columns], slice(0, table.rows)):
        missing = np.logical_and.reduce([c.data.chunk(rows).blank_rows() for c in columns])
        blank.merge(Hits.of(missing, rows))
    return blank
