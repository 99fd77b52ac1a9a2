"""What the columns' types say: values that fit no type, and cells of varying length."""

from collections.abc import Iterator

from nbfeed.columns import Column, Table
from nbfeed.columns.data import Fault
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import at_rows, quote


def faults_of(table: Table) -> Iterator[tuple[str, Fault]]:
    for column in table.columns:
        if any("\ud800" <= char <= "\udfff" for char in column.key):
            problem = "is a key that is not valid Unicode"
            yield column.key, Fault("unsupported-type", problem, "rename the column")
        if column.data.fault is not None:
            yield column.key, column.data.fault


def check_faults(table: Table, first_row: int = 0) -> Iterator[Finding]:
    return (fault_finding(key, fault.moved(first_row)) for key, fault in faults_of(table))


def fault_finding(key: str, fault: Fault) -> Finding:
    where = f", in {at_rows(fault.rows, fault.count)}" if fault.rows else ""
    message = f"{quote(key)} {fault.problem}{where}"
    return finding(fault.code, message, fault.help, keys=[key], count=fault.count, rows=fault.rows)


def check_ragged(column: Column) -> Iterator[Finding]:
    if column.type.ragged:
        yield finding(
            "ragged",
            f"{quote(column.key)} has cells of varying length, so its batches are object arrays",
            f"feed.pad({{{quote(column.key)}: ...}}) makes them dense; an export keeps each length",
            keys=[column.key],
        )
