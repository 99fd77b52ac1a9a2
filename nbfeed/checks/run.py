"""Running the checks, so that one cause gives one finding."""

from collections.abc import Collection, Iterator, Sequence

from nbfeed.checks.cells import check_faults, check_ragged
from nbfeed.checks.classes import count_classes, imbalance_findings, sorted_findings
from nbfeed.checks.keys import check_similar_keys
from nbfeed.checks.leaks import check_leaks
from nbfeed.checks.misread import check_misread
from nbfeed.checks.repeats import check_constant, duplicate_findings, repeated_rows
from nbfeed.checks.structure import check_structure
from nbfeed.checks.text import check_numbers_as_text
from nbfeed.checks.values import ValueTally, tally_values, value_findings
from nbfeed.columns import Column, Table
from nbfeed.columns.files import FileData
from nbfeed.findings import CATALOGUE, Finding


def type_errors(table: Table) -> list[Finding]:
    """The findings that need no pass over the values."""
    return [*check_structure(table), *check_faults(table)]


def errors_of(table: Table, raw: Collection[str] = (), first_row: int = 0) -> list[Finding]:
    """Every error. The table's row 0 is row `first_row` of the whole input."""
    tallies = []
    for column in table.columns:
        if column.data.fault is None:
            tallies.append((column.key, shifted := ValueTally()))
            shifted.merge(tally_column(column, column.key in raw), first_row)
    found = [*check_structure(table), *check_faults(table, first_row), *value_findings(tallies)]
    return [one for one in dict.fromkeys(found) if one.severity == "error"]


def stops_batching(table: Table) -> list[Finding]:
    return [found for found in type_errors(table) if CATALOGUE[found.code].stops_batching]


def check_table(table: Table, raw: Collection[str] = ()) -> list[Finding]:
    """Every finding about the data. Columns in `raw` are to be stored exactly."""
    findings = type_errors(table)
    lines_up = not any(f.code in ("length-mismatch", "scalar-column") for f in findings)
    typed = [column for column in table.columns if column.data.fault is None]
    tallies = {column: tally_column(column, column.key in raw) for column in typed}

    misread = list(check_misread(table, tallies)) if lines_up else []
    findings += misread
    explained = {key for found in misread for key in found.keys}
    empty_rows = sum(found.count for found in misread if not found.keys)
    for found in value_findings((column.key, tally) for column, tally in tallies.items()):
        is_missing = found.code == "missing-values"
        if not (is_missing and (found.count == empty_rows or found.keys[0] in explained)):
            findings.append(found)

    findings += check_similar_keys(table)
    for column in typed:
        if column.key not in explained:
            findings += [*check_numbers_as_text(column), *check_ragged(column)]
            findings += check_constant(column)
    for target in table.targets or ():
        if target in tallies:
            classes = count_classes(chunk for _, chunk in target.data.chunks())
            findings += sorted_findings(target.key, classes)
            findings += imbalance_findings(target.key, classes)
    if lines_up and table.features:
        findings += _across_columns(table, typed, empty_rows)
    return list(dict.fromkeys(findings))  # a column in both x and y is found out twice


def tally_column(column: Column, raw: bool) -> ValueTally:
    data, total = column.data, ValueTally()
    if isinstance(data, FileData):
        return tally_values(data.without_contents(), slice(0, data.length))
    if data.type.has_missing or not data.type.is_string:
        for start, chunk in data.chunks():
            total.merge(tally_values(chunk, slice(start, start + chunk.rows), raw))
    return total


def _across_columns(table: Table, typed: Sequence[Column], empty_rows: int) -> Iterator[Finding]:
    distinct_rows = table.rows
    if len(typed) == len(table.columns):
        repeats, originals = repeated_rows(typed, table.rows)
        distinct_rows -= len(repeats)
        if len(repeats) >= empty_rows:  # or else the empty rows are all that repeats
            yield from duplicate_findings(repeats, originals)
    yield from check_leaks(table, distinct_rows)
