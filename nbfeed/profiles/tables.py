"""The profile of a table, and its tally."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from nbfeed.checks.image_rows import without_descriptions
from nbfeed.checks.matrices import is_sequence
from nbfeed.checks.tally import growing_runs
from nbfeed.checks.types import Types
from nbfeed.columns import Column, Table
from nbfeed.columns.dense import NullData
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import quote
from nbfeed.imaging.keys import NAMES
from nbfeed.profiles.columns import ColumnProfile, ColumnProfileTally, Limits, widened
from nbfeed.profiles.measures import Name
from nbfeed.profiles.suspects import Expected
from nbfeed.schema.fields import Field, Role


@dataclass(frozen=True, eq=False)
class TableProfile:
    """`left_out` names rows that were not drawn."""

    rows: int
    columns: Mapping[str, ColumnProfile]
    left_out: tuple[str, ...] = ()

    def keys_of(self, role: Role) -> list[str]:
        return [key for key, column in self.columns.items() if column.field.role is role]

    def shortened(self) -> "TableProfile":
        return replace(self, columns={key: one.shortened() for key, one in self.columns.items()})


def as_profiled(table: Table) -> Table:
    """A column of only NaN has no type yet: pandas gives that for any empty column, text too."""
    table = table.storable()
    if not (table.is_aligned and any(are_blank := list(map(_is_all_nan, table.columns)))):
        return table
    nothing = NullData(table.rows)
    columns = [
        Column(replace(column.field, type=nothing.type), nothing) if is_blank else column
        for column, is_blank in zip(table.columns, are_blank, strict=True)
    ]
    return replace(Table.of(columns, table.schema.forms), positions=table.positions)


def _is_all_nan(column: Column) -> bool:
    data = column.data
    if data.fault is not None or data.type.dtype != "float64" or data.type.shape:
        return False
    return all(data.chunk(rows).blank_rows().all() for rows in growing_runs(data))


class TableProfileTally:
    """`expected` has what each column is held against, if this is the other side."""

    def __init__(
        self,
        limits: Limits,
        expected: Mapping[str, Mapping[Name, Expected]] | None = None,
    ) -> None:
        self._limits, self._expected = limits, expected or {}
        self._types = Types(widened)
        self._columns: dict[str, ColumnProfileTally] = {}

    @property
    def rows(self) -> int:
        return self._types.rows

    def update(self, table: Table) -> None:
        """The table has been through `as_profiled`."""
        first_row = self.rows
        self._types.update(table.starting_at(first_row))
        if not table.is_aligned or (first_row and not table.rows):
            return
        if not first_row:  # an empty part's types are guesses
            self._columns = {}
        described = without_descriptions(table).schema
        for key, column in {column.key: column for column in table.columns}.items():
            tally = self._tally(replace(column.field, type=column.type))
            tally.skip_to(first_row)
            is_file_name = key.endswith(NAMES) and key not in described
            tally.is_measured &= not (is_file_name or column.field.role is Role.WEIGHT)
            tally.update(column.data, is_sequence(key, table.schema))

    def merge(self, later: "TableProfileTally", first_row: int = 0) -> None:
        if later.rows or not self._columns:
            if not self.rows:
                self._columns = {}
            for theirs in later._columns.values():
                ours = self._tally(theirs.field)
                ours.skip_to(self.rows)
                ours.merge(theirs)
        self._types.merge(later._types, first_row)

    def errors(self) -> list[Finding]:
        """A key that only some parts have is no error: it is missing in the others."""
        found = [
            one
            for one in self._types.findings()
            if one.severity == "error" and one.code != "batch-drift"
        ]
        told = {key for one in found for key in one.keys}
        return found + [
            finding(
                "mixed-types",
                f"{quote(key)} changes its type or shape from one part of the data to another",
                "give the column one type and shape in every part of the data",
                keys=[key],
            )
            for key, tally in self._columns.items()
            if tally.field.dtype == "object" and key not in told
        ]

    def result(self) -> TableProfile:
        for tally in self._columns.values():
            tally.skip_to(self.rows)
        return TableProfile(self.rows, {key: one.result() for key, one in self._columns.items()})

    def _tally(self, field: Field) -> ColumnProfileTally:
        if field.name not in self._columns:
            expected = self._expected.get(field.name, {})
            self._columns[field.name] = ColumnProfileTally(field, self._limits, expected)
        return self._columns[field.name]
