"""Checking and writing data one part at a time, wherever each part happens to be.

`examine` and `write_part` need nothing but their own part, and return a small `Part` that can be
pickled. Any scheduler can run them; `merge_parts` then puts row numbers and findings together.
"""

import os
import secrets
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from nbfeed.checks import check_table
from nbfeed.checks.cells import fault_finding, faults_of
from nbfeed.checks.classes import count_classes, imbalance_findings
from nbfeed.checks.keys import check_similar_keys
from nbfeed.checks.run import tally_column
from nbfeed.checks.structure import check_structure
from nbfeed.checks.tallies import Tallies
from nbfeed.columns import Table, collect
from nbfeed.columns.data import Fault
from nbfeed.columns.from_arrow import arrow_bytes
from nbfeed.export.encodings import schema_of
from nbfeed.export.options import Settings
from nbfeed.export.pieces import cut, encode
from nbfeed.export.shard import write_shard
from nbfeed.export.totals import Totals
from nbfeed.findings import DataError, Finding, Report
from nbfeed.findings.model import SHOWN_ROWS
from nbfeed.findings.wording import quote_path
from nbfeed.records.schema import Schema
from nbfeed.records.schema_file import ShardEntry

_NEED_ALL_ROWS = (
    "constant-column",
    "duplicate-rows",
    "misread-table",
    "numbers-as-text",
    "ragged",
    "target-leak",
)

_LARGEST_CHECKED_WHOLE = 256 << 20


@dataclass(frozen=True)
class Part:
    """Its row numbers count from its own start. With an error in its types, it has no schema."""

    rows: int
    schema: Schema | None
    structure: list[Finding]
    faults: list[tuple[str, Fault]]
    tallies: Tallies = field(default_factory=Tallies)
    entry: ShardEntry | None = None


def examine(table: Table) -> Part:
    part = _outline(table, frozenset())
    for column in table.columns:
        if column.data.fault is None:
            part.tallies.values[column.key] = tally_column(column, False)
            if column in (table.targets or ()):
                chunks = (chunk for _, chunk in column.data.chunks())
                part.tallies.classes[column.key] = count_classes(chunks)
    return replace(part, structure=[*part.structure, *check_similar_keys(table)])


def write_part(table: Table, settings: Settings, folder: Path, number: int, name: str) -> Part:
    """Write shard `number` into the staging folder. Running it again, or twice at once, is safe."""
    part = _outline(table, settings.raw)
    if part.schema is None:
        return part
    if not folder.is_dir():
        raise FileNotFoundError(
            f"A worker cannot see {quote_path(folder.parent)} as the client does. "
            "Export to a folder that all workers share."
        )
    totals = Totals(part.schema)
    pieces = cut(table, part.schema, [slice(0, table.rows)])
    encoded = (encode(piece, settings.compression) for piece in pieces)
    attempt = folder / f"{number}-{secrets.token_hex(8)}"
    entry = write_shard(attempt, name, settings.compression, totals.passing(encoded))
    os.replace(attempt, folder / str(number))
    return replace(part, tallies=totals.tallies, entry=entry)


def merge_parts(parts: Iterable[Part]) -> tuple[Totals, list[Finding]]:
    """The totals of all parts, and the findings that its tallies do not hold."""
    totals, for_no_rows = Totals(), None
    found: dict[tuple[str, tuple[str, ...]], Finding] = {}
    faults: dict[tuple[str, str], Fault] = {}
    for part in parts:
        first_row = totals.rows
        for one in part.structure:
            found.setdefault((one.code, one.keys), _moved(one, first_row))
        for key, fault in part.faults:
            earlier = faults.get((key, fault.code), replace(fault, count=0, rows=()))
            rows = (earlier.rows + fault.moved(first_row).rows)[:SHOWN_ROWS]
            faults[key, fault.code] = replace(earlier, count=earlier.count + fault.count, rows=rows)
        for_no_rows = for_no_rows or part.schema
        if part.schema is not None and part.rows:  # an empty part's types are often guesses
            try:
                totals.widen(part.schema, first_row)
            except DataError as error:
                for one in error.findings:
                    found.setdefault((one.code, one.keys), one)
        totals.tallies.merge(part.tallies, first_row)
        totals.rows += part.rows
    totals.schema = totals.schema or for_no_rows
    if totals.rows:
        found.pop(("no-rows", ()), None)
    for (key, code), fault in faults.items():
        found[code, (key,)] = fault_finding(key, fault)
    return totals, list(found.values())


def report_of(parts: Iterable[Part]) -> Report:
    totals, findings = merge_parts(parts)
    for key, classes in totals.tallies.classes.items():
        findings += imbalance_findings(key, classes)
    return Report((*findings, *totals.tallies.findings()), _NEED_ALL_ROWS)


def check_parts(parts: Iterator[Any], y: Any) -> Report:
    """Check a stream of Arrow tables: as one table if they are small, or else one by one."""
    held, size = deque[Any](), 0
    for part in parts:
        held.append(part)
        size += arrow_bytes(part)
        if size > _LARGEST_CHECKED_WHOLE or part.schema != held[0].schema:
            drained = (held.popleft() for _ in range(len(held)))
            return report_of(examine(collect(one, y)) for one in chain(drained, parts))
    return Report(tuple(check_table(collect(pa.concat_tables(held), y))))


def _outline(table: Table, raw: frozenset[str]) -> Part:
    structure, faults = list(check_structure(table)), list(faults_of(table))
    is_sound = not faults and all(found.severity != "error" for found in structure)
    return Part(table.rows, schema_of(table, raw) if is_sound else None, structure, faults)


def _moved(found: Finding, first_row: int) -> Finding:
    if not (found.rows and first_row):
        return found
    message = f"in the part that starts at row {first_row}, {found.message}"
    return replace(found, message=message, rows=tuple(first_row + row for row in found.rows))
