"""What the tables' schemas say: keys, values that fit no type, and types that change on the way."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

from nbfeed.accumulators.check import Check, Context
from nbfeed.checks.structure import INDEX_MISMATCH, check_structure, rows_with_other_labels
from nbfeed.columns import Array, Table
from nbfeed.columns.data import Fault
from nbfeed.findings import SHOWN_ROWS, Finding, finding
from nbfeed.findings.advice import Encode
from nbfeed.findings.catalogue import define, definition_of
from nbfeed.findings.model import message_of
from nbfeed.findings.text import Text
from nbfeed.findings.wording import at_row, at_rows, names, quote
from nbfeed.schema.fields import Schema, Widen, common_field, common_schema
from nbfeed.schema.types import common_type

NO_ROWS = define(
    "no-rows",
    "info",
    "The data has columns but no rows. This is a warning in `compare`, and an error if an empty "
    "stream would replace an existing export.",
    example=('df = pd.DataFrame(rows)\ncheck(df[df["n"] > 1000])', 'check(df[df["n"] > 100])'),
)

_SURROGATE = re.compile("[\ud800-\udfff]")
_BAD_KEY = Fault("unsupported-type", "is a key that is not valid Unicode", "rename the column")


def _faulty_rows(finding: Finding, tables: Iterable[Table]) -> list[Array]:
    return [
        table.positions_of(fault.all_rows)
        for table in tables
        for column in table.columns
        if (fault := column.data.fault) is not None and fault.all_rows is not None
        if (column.key,) == finding.keys and fault.code == finding.code
    ]


class Types(Check):
    """The schema that covers all the tables, and the findings that need no pass over values."""

    reads = "stored"
    row_finders: ClassVar = {
        INDEX_MISMATCH.name: rows_with_other_labels,
        **dict.fromkeys(
            ("missing-file", "mixed-types", "shape-mismatch", "unsupported-type"), _faulty_rows
        ),
    }

    def __init__(self, widen: Widen = common_type) -> None:
        self.schema: Schema | None = None
        self.rows = 0
        self.widen, self._start = widen, 0
        self._findings: dict[tuple[str, tuple[str, ...]] | Finding, Finding] = {}
        self._faults: dict[tuple[str, str], Fault] = {}

    def update(self, table: Table) -> None:
        part = Types()
        part.schema, part.rows = table.schema, table.rows
        if table.rows:
            part._start = int(table.positions_of(slice(0, 1))[0])
        # A finding that names rows takes its message from the first part only.
        for problem in check_structure(table):
            part._findings[(problem.code, problem.keys) if problem.rows else problem] = problem
        for column in table.columns:
            if _SURROGATE.search(column.key):
                part._faults[column.key, "key"] = _BAD_KEY
            if (fault := column.data.fault) is not None:
                part._faults.setdefault((column.key, fault.code), fault.among(table.positions))
        self.merge(part)

    def merge(self, later: "Types", first_row: int = 0) -> None:
        for name, problem in later._findings.items():
            moved = _moved(problem, first_row)
            if (first := self._findings.setdefault(name, moved)) is not moved and moved.rows:
                shown = (*first.rows, *moved.rows)[:SHOWN_ROWS]
                self._findings[name] = replace(first, count=first.count + moved.count, rows=shown)
        for cause, fault in later._faults.items():
            earlier = self._faults.get(cause, replace(fault, count=0, rows=()))
            rows = (*earlier.rows, *(first_row + row for row in fault.rows))[:SHOWN_ROWS]
            self._faults[cause] = replace(earlier, count=earlier.count + fault.count, rows=rows)
        # The types of a part with no rows are guesses, so the first part with rows replaces them.
        if self.schema is None or (later.rows and not self.rows):
            self.schema, self._start = later.schema, first_row + later._start
        elif later.schema is not None and later.rows:
            if (shared := common_schema(self.schema, later.schema, self.widen)) is not None:
                self.schema = shared
            else:
                problem = self._drift(self.schema, later.schema, first_row + later._start)
                self._findings.setdefault((problem.code, problem.keys), problem)
        self.rows += later.rows

    @property
    def untyped(self) -> set[str]:
        """The keys whose values fit no type, in some table."""
        return {key for key, code in self._faults if code != "key"}

    def findings(self, context: Context | None = None) -> list[Finding]:
        findings = [
            *self._findings.values(),
            *(_fault_finding(key, f) for (key, _), f in self._faults.items()),
        ]
        single_values = sum(not fault.has_rows for fault in self._faults.values())
        if not self.rows and len(self.schema or ()) > single_values:
            advice = "check any filter that was applied to it"
            findings.append(finding(NO_ROWS, "the data has no rows", advice))
        return findings

    def _drift(self, earlier: Schema, later: Schema, row: int) -> Finding:
        """The finding for a schema that changes at `row`."""
        since = Text(" from ", at_row(row), " on")
        for key in (key for key in earlier if key in later):
            before, after = earlier[key].type, later[key].type
            shared = common_field(earlier[key], later[key], self.widen)
            if shared is None and str(before) != str(after):
                advice = "give the column one type and shape in every part of the data"
                if (before.name, len(before.shape)) == (after.name, len(after.shape)):
                    advice += Text(", or export it with ", Encode("tensor"))
                code = "shape-mismatch" if before.name == after.name else "mixed-types"
                message = Text(f"{quote(key)} is {before} at first, but {after}", since)
                return finding(code, message, advice, keys=[key], rows=[row])
        return finding(
            "batch-drift",
            Text(f"the keys are {names(earlier)} at first, but {names(later)}", since),
            "give every part of the data the same features and targets",
            keys=sorted(set(earlier) ^ set(later)),
            rows=[row],
        )


def type_findings(table: Table) -> list[Finding]:
    types = Types()
    types.update(table)
    return types.findings()


def stops_batching(table: Table) -> list[Finding]:
    """The findings that make it impossible to batch `table`."""
    return [f for f in type_findings(table) if definition_of(f).stops_batching]


def _fault_finding(key: str, fault: Fault) -> Finding:
    where = Text(", in ", at_rows(fault.rows, fault.count)) if fault.rows else ""
    message = Text(f"{quote(key)} {fault.problem}", where)
    return finding(fault.code, message, fault.help, keys=[key], count=fault.count, rows=fault.rows)


def _moved(finding: Finding, first_row: int) -> Finding:
    if not (finding.rows and first_row):
        return finding
    message = Text("in the part that starts at ", at_row(first_row), ", ", message_of(finding))
    return replace(finding, message=message, rows=tuple(first_row + row for row in finding.rows))
