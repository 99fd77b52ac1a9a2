"""What the tables' schemas say: keys, values that fit no type, and types that change on the way."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

import numpy as np

from nbfeed.accumulators.check import Check, Context
from nbfeed.checks.structure import INDEX_MISMATCH, check_structure, rows_with_other_labels
from nbfeed.columns import Array, Table
from nbfeed.columns.data import Fault, positions, within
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
    "There are columns, but no rows. In `compare` it is a warning, and for a stream that "
    "would replace an export's rows an error.",
    example=('df = pd.DataFrame(rows)\ncheck(df[df["n"] > 1000])', 'check(df[df["n"] > 100])'),
)

_SURROGATE = re.compile("[\ud800-\udfff]")


def _faulty_rows(finding: Finding, tables: Iterable[Table]) -> list[Array]:
    return [
        positions(within(table.positions, fault.all_rows))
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
        self._found: dict[tuple[str, tuple[str, ...]] | Finding, Finding] = {}
        self._faults: dict[tuple[str, str], Fault] = {}

    def update(self, table: Table) -> None:
        part = Types()
        part.schema, part.rows = table.schema, table.rows
        if table.rows:
            part._start = int(positions(within(table.positions, np.zeros(1, np.int64)))[0])
        for found in check_structure(table):  # one that names rows is told for its first part only
            part._found[(found.code, found.keys) if found.rows else found] = found
        for column in table.columns:
            if _SURROGATE.search(column.key):
                problem = "is a key that is not valid Unicode"
                part._faults[column.key, "key"] = Fault(
                    "unsupported-type", problem, "rename the column"
                )
            if (fault := column.data.fault) is not None:
                part._faults.setdefault((column.key, fault.code), fault.among(table.positions))
        self.merge(part)

    def merge(self, later: "Types", first_row: int = 0) -> None:
        for told, found in later._found.items():
            moved = _moved(found, first_row)
            if (first := self._found.setdefault(told, moved)) is not moved and moved.rows:
                shown = (*first.rows, *moved.rows)[:SHOWN_ROWS]
                self._found[told] = replace(first, count=first.count + moved.count, rows=shown)
        for name, fault in later._faults.items():
            earlier = self._faults.get(name, replace(fault, count=0, rows=()))
            rows = (*earlier.rows, *(first_row + row for row in fault.rows))[:SHOWN_ROWS]
            self._faults[name] = replace(earlier, count=earlier.count + fault.count, rows=rows)
        # The types of a part with no rows are guesses, so the first part with rows replaces them.
        if self.schema is None or (later.rows and not self.rows):
            self.schema, self._start = later.schema, first_row + later._start
        elif later.schema is not None and later.rows:
            if (shared := common_schema(self.schema, later.schema, self.widen)) is not None:
                self.schema = shared
            else:
                found = self._drift(self.schema, later.schema, first_row + later._start)
                self._found.setdefault((found.code, found.keys), found)
        self.rows += later.rows

    @property
    def untyped(self) -> set[str]:
        """The keys whose values fit no type, in some table."""
        return {key for key, code in self._faults if code != "key"}

    def findings(self, context: Context | None = None) -> list[Finding]:
        found = [
            *self._found.values(),
            *(_fault_finding(key, f) for (key, _), f in self._faults.items()),
        ]
        single_values = sum(code == "scalar-column" for _, code in self._faults)
        if not self.rows and len(self.schema or ()) > single_values:
            advice = "check any filter that was applied to it"
            found.append(finding(NO_ROWS, "the data has no rows", advice))
        return found

    def _drift(self, earlier: Schema, later: Schema, row: int) -> Finding:
        for key in (key for key in earlier if key in later):
            if common_field(earlier[key], later[key], self.widen) is None:
                before, after = earlier[key].type, later[key].type
                is_one_rank = (before.name, len(before.shape)) == (after.name, len(after.shape))
                advice = "give the column one type and shape in every part of the data"
                if is_one_rank:
                    advice += Text(", or export it with ", Encode("tensor"))
                if str(before) != str(after):
                    return finding(
                        "shape-mismatch" if before.name == after.name else "mixed-types",
                        Text(
                            f"{quote(key)} is {before} at first, but {after} from ",
                            at_row(row),
                            " on",
                        ),
                        advice,
                        keys=[key],
                        rows=[row],
                    )
        return finding(
            "batch-drift",
            Text(
                f"the keys are {names(earlier)} at first, but {names(later)} from ",
                at_row(row),
                " on",
            ),
            "give every part of the data the same features and targets",
            keys=sorted(set(earlier) ^ set(later)),
            rows=[row],
        )


def type_findings(table: Table) -> list[Finding]:
    types = Types()
    types.update(table)
    return types.findings()


def stops_batching(table: Table) -> list[Finding]:
    findings = type_findings(table)
    return [found for found in findings if definition_of(found).stops_batching]


def _fault_finding(key: str, fault: Fault) -> Finding:
    where = Text(", in ", at_rows(fault.rows, fault.count)) if fault.rows else ""
    message = Text(f"{quote(key)} {fault.problem}", where)
    return finding(fault.code, message, fault.help, keys=[key], count=fault.count, rows=fault.rows)


def _moved(found: Finding, first_row: int) -> Finding:
    if not (found.rows and first_row):
        return found
    message = Text("in the part that starts at ", at_row(first_row), ", ", message_of(found))
    return replace(found, message=message, rows=tuple(first_row + row for row in found.rows))
