"""Signs that a table came from a CSV file that was read with the wrong options."""

import re
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfeed.accumulators.check import Check, Context
from nbfeed.accumulators.rows import AllMatchingRows, MatchingRows, rows_listed
from nbfeed.checks.values import Values
from nbfeed.columns import Array, Column, Rows, Table
from nbfeed.columns.data import row_count, sized_slices, within
from nbfeed.findings import CATALOGUE, Finding, finding
from nbfeed.findings.codes import Remedy
from nbfeed.findings.text import Text
from nbfeed.findings.wording import names, quote
from nbfeed.schema.fields import Field, Role

# What pandas, DuckDB and Polars call a column whose header cell is empty.
_UNNAMED = re.compile(r"\s*|Unnamed: \d+|column\d+|_duplicated_\d+|_\d+")
_SAMPLED_ROWS = 1000
# Readers report this code too, so the catalogue defines it.
_MISREAD = replace(
    CATALOGUE["misread-table"],
    supersedes=(
        "constant-column",
        "id-column",
        "missing-values",
        "numbers-as-text",
        "ragged",
        "sentinel-values",
        "similar-values",
        "stray-label",
    ),
)


def is_unnamed(key: str) -> bool:
    return _UNNAMED.fullmatch(key) is not None


def _stray_rows(finding: Finding, tables: Iterable[Table]) -> list[Array]:
    check = Misread()
    check.empty_rows, check.header_rows = AllMatchingRows(), AllMatchingRows()
    for table in tables:
        check.update(table.without_index())
    return rows_listed(finding, [check.empty_rows, check.header_rows])


class Misread(Check):
    row_finders: ClassVar = {_MISREAD.name: _stray_rows}

    def __init__(self) -> None:
        self.empty_rows, self.header_rows = MatchingRows(), MatchingRows()
        self._separator: str | None = None  # one that the first lines were not split on
        self._rows = 0

    def update(self, table: Table) -> None:
        if not table.is_aligned:
            return
        if not self._rows and table.rows and len(features := table.features) == 1:
            self._separator = _separator(features[0])
        self._rows += table.rows
        if _may_have_empty_rows(table):
            for rows in sized_slices(table.data, slice(0, table.rows)):
                is_empty = np.logical_and.reduce([d.chunk(rows).blank_rows() for d in table.data])
                self.empty_rows.add(is_empty, within(table.positions, rows))
        named = [column for column in table.columns if not is_unnamed(column.key)]
        # A header among the rows makes every column text.
        if len(named) > 1 and all(str(c.type) == "text" and not c.data.fault for c in named):
            for rows in sized_slices(table.data, slice(0, table.rows)):
                self.header_rows.add(_is_header(named, rows), within(table.positions, rows))

    def merge(self, later: "Misread", first_row: int = 0) -> None:
        self._separator = self._separator if self._rows else later._separator
        self._rows += later._rows
        self.empty_rows.merge(later.empty_rows, first_row)
        self.header_rows.merge(later.header_rows, first_row)

    def explains(self, finding: Finding, context: Context) -> bool:
        empty_rows = sum(cause.count for cause in context.findings_of(self) if not cause.keys)
        # With fewer repeats than such rows, only those rows repeat.
        repeats = range(empty_rows + self.header_rows.count)
        explained = {"missing-values": [empty_rows], "duplicate-rows": repeats}
        return finding.count in explained.get(finding.code, ())

    def findings(self, context: Context) -> Iterator[Finding]:
        schema, empty = context.schema, context.check(Values).empty_keys(context)
        features = [field for field in schema.fields if field.is_feature]
        if schema.forms[Role.FEATURE] == "array" or not features or not self._rows:
            return
        if self._separator is not None:
            yield finding(
                _MISREAD,
                f"the only column, {quote(features[0].name)}, has {self._separator!r} in its name "
                "and its cells: the lines were not split",
                f"read the file again with sep={self._separator!r}",
                keys=[features[0].name],
                count=self._rows,
            )
        if (title := _title(features, empty)) is not None:
            yield title
        elif unnamed := [key for key in schema if key in empty and is_unnamed(key)]:
            yield finding(
                replace(_MISREAD, remedies=(Remedy.DROP_COLUMNS,)),
                f"{names(unnamed)} {'has' if len(unnamed) == 1 else 'have'} no name and no values, "
                "as when lines end in a separator",
                "drop what is empty, with dropna(axis='columns', how='all')",
                keys=unnamed,
                count=len(unnamed),
            )
        if (headers := self.header_rows).count:
            yield finding(
                replace(_MISREAD, supersedes=("class-imbalance",), remedies=(Remedy.DROP_ROWS,)),
                Text("the header is repeated in ", headers.where, ", so every column is text"),
                "read the files one by one and join them with pd.concat; or drop those rows, and "
                "convert the numbers with pd.to_numeric",
                keys=list(schema),
                count=headers.count,
                rows=headers.rows,
            )
        # A few numeric columns are often unmeasured together, with no file at fault.
        if (blank := self.empty_rows).count and not all(f.type.is_float for f in schema.fields):
            yield finding(
                _MISREAD,
                Text(
                    "every column is empty in ",
                    blank.where,
                    ", as when a file has lines of separators only",
                ),
                "drop the empty rows, with dropna(how='all')",
                count=blank.count,
                rows=blank.rows,
            )


def _is_header(columns: list[Column], rows: Rows) -> Array:
    """Whether each row holds the names of the columns."""
    is_header = np.ones(row_count(rows), bool)
    for column in columns:
        if is_header.any():
            cells = column.data.chunk(rows).values.cast(pa.large_binary())
            key = column.key.encode(errors="surrogatepass")
            is_header &= np.asarray(pc.equal(cells, key).fill_null(False), bool)
    return is_header


def _separator(column: Column) -> str | None:
    if str(column.type) != "text":
        return None
    head = next(sized_slices([column.data], slice(0, min(column.data.length, _SAMPLED_ROWS))))
    lines = column.data.chunk(head).real_values()
    for separator in ";\t|,":
        wanted = column.key.count(separator)
        if wanted and len(lines):
            counts = pc.count_substring(lines, separator).to_numpy()
            if (counts >= wanted).mean() >= 0.9:
                return separator
    return None


def _title(features: list[Field], empty: Set[str]) -> Finding | None:
    first, *rest = features
    filled = [field for field in rest if field.name not in empty]
    if not filled or is_unnamed(first.name) or not all(is_unnamed(field.name) for field in rest):
        return None
    # The real header is among the cells, which makes every column text.
    if any(field.dtype != "text" for field in filled):
        return None
    return finding(
        _MISREAD,
        f"{quote(first.name)} looks like a title taken as the header: "
        "the other columns have no name",
        "read the file again with skiprows, so that the real header comes first",
        keys=[field.name for field in features],
        count=len(rest),
    )


def _may_have_empty_rows(table: Table) -> bool:
    types = [data.type for data in table.data]
    if len(types) < 2 or all(t.is_float for t in types):
        return False
    return all(not t.shape and (t.has_missing or t.is_float) for t in types)
