"""The profile of a table, and the accumulator that builds it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from nbfeed.accumulators.rows import growing_runs
from nbfeed.checks.matrices import is_sequence
from nbfeed.checks.types import Types
from nbfeed.columns import Column, Table
from nbfeed.columns.dense import NullData
from nbfeed.findings import Finding, finding
from nbfeed.findings.symptoms import without
from nbfeed.findings.wording import quote
from nbfeed.kinds import is_name_key, without_descriptions
from nbfeed.profiles.columns import ColumnAccumulator, ColumnProfile, Limits, widened
from nbfeed.profiles.measures import Name
from nbfeed.profiles.suspects import Expected
from nbfeed.schema.fields import Field, Role


@dataclass(frozen=True, eq=False)
class TableProfile:
    """The profiles of a table's columns. `left_out` describes any rows that were not read."""

    rows: int
    columns: Mapping[str, ColumnProfile]
    left_out: tuple[str, ...] = ()

    def keys_of(self, role: Role) -> list[str]:
        """The keys of the columns that have this `role`."""
        return [key for key, column in self.columns.items() if column.field.role is role]

    def shortened(self) -> "TableProfile":
        """The reduced form that a saved profile keeps."""
        return replace(
            self, columns={key: column.shortened() for key, column in self.columns.items()}
        )


def as_profiled(table: Table) -> Table:
    """The `table` with all-NaN columns untyped, since pandas reads any empty column as floats."""
    table = table.storable()
    if not (table.is_aligned and any(are_blank := list(map(_is_all_nan, table.columns)))):
        return table
    nulls = NullData(table.rows)
    columns = [
        Column(replace(column.field, type=nulls.type), nulls) if is_blank else column
        for column, is_blank in zip(table.columns, are_blank, strict=True)
    ]
    return table.with_columns(columns)


def _is_all_nan(column: Column) -> bool:
    data = column.data
    if data.fault is not None or data.type.dtype != "float64" or data.type.shape:
        return False
    return all(data.chunk(rows).blank_rows().all() for rows in growing_runs(data))


class TableAccumulator:
    """Builds a table's profile. `expected` comes from the training data, in a comparison."""

    def __init__(
        self, limits: Limits, expected: Mapping[str, Mapping[Name, Expected]] | None = None
    ) -> None:
        self._limits, self._expected = limits, expected or {}
        self._types = Types(widened)
        self._columns: dict[str, ColumnAccumulator] = {}

    @property
    def rows(self) -> int:
        return self._types.rows

    def update(self, table: Table) -> None:
        """Add the next rows: a `table` that `as_profiled` returned."""
        first_row = self.rows
        self._types.update(table.starting_at(first_row))
        if not table.is_aligned or (first_row and not table.rows):
            return
        if not first_row:  # The types of an empty first part were only placeholders.
            self._columns = {}
        described = without_descriptions(table).schema
        for key, column in {column.key: column for column in table.columns}.items():
            accumulator = self._accumulator(replace(column.field, type=column.type))
            accumulator.skip_to(first_row)
            is_file_name = is_name_key(key) and key not in described
            accumulator.is_measured &= not (is_file_name or column.field.role is Role.WEIGHT)
            accumulator.update(column.data, is_sequence(key, table.schema))

    def merge(self, later: "TableAccumulator", first_row: int = 0) -> None:
        """Add the accumulator of `later` rows, whose positions count from `first_row`."""
        if later.rows or not self._columns:
            if not self.rows:
                self._columns = {}
            for later_column in later._columns.values():
                accumulator = self._accumulator(later_column.field)
                accumulator.skip_to(self.rows)
                accumulator.merge(later_column)
        self._types.merge(later._types, first_row)

    def errors(self) -> list[Finding]:
        """The type errors. A column that some parts lack is just missing there."""
        findings = without(self._types.findings(), ["batch-drift"])
        errors = [f for f in findings if f.severity == "error"]
        reported = {key for error in errors for key in error.keys}
        return errors + [
            finding(
                "mixed-types",
                f"{quote(key)} changes its type or shape from one part of the data to another",
                "give the column one type and shape in every part of the data",
                keys=[key],
            )
            for key, accumulator in self._columns.items()
            if accumulator.field.dtype == "object" and key not in reported
        ]

    def result(self) -> TableProfile:
        """The profile of the rows so far."""
        for accumulator in self._columns.values():
            accumulator.skip_to(self.rows)
        return TableProfile(
            self.rows, {key: column.result() for key, column in self._columns.items()}
        )

    def _accumulator(self, field: Field) -> ColumnAccumulator:
        if field.name not in self._columns:
            expected = self._expected.get(field.name, {})
            self._columns[field.name] = ColumnAccumulator(field, self._limits, expected)
        return self._columns[field.name]
