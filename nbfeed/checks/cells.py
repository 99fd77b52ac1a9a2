"""What the columns' types say: values that fit no type, and cells of varying length."""

from collections.abc import Iterator

from nbfeed.columns import Column, Table
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import at_rows, quote


def check_faults(table: Table, first_row: int = 0) -> Iterator[Finding]:
    for column in table.columns:
        if any("\ud800" <= char <= "\udfff" for char in column.key):
            message = f"the key {quote(column.key)} is not valid Unicode"
            yield finding("unsupported-type", message, "rename the column", keys=[column.key])
        if (fault := column.source.fault) is not None:
            rows = [first_row + row for row in fault.rows]
            where = f", in {at_rows(rows, fault.count)}" if rows else ""
            yield finding(
                fault.code,
                f"{quote(column.key)} {fault.problem}{where}",
                fault.help,
                keys=[column.key],
                count=fault.count,
                rows=rows,
            )


def check_ragged(column: Column) -> Iterator[Finding]:
    if column.type.ragged:
        yield finding(
            "ragged",
            f"{quote(column.key)} has cells of varying length, so its batches are object arrays",
            f"feed.pad({{{quote(column.key)}: ...}}) makes them dense; an export keeps each length",
            keys=[column.key],
        )
