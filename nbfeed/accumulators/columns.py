"""Base classes for checks that keep an accumulator for each column, or group of columns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

from nbfeed.accumulators.check import Check
from nbfeed.columns import Column, Rows, Table
from nbfeed.findings import Finding
from nbfeed.schema.fields import Role, Schema

# A column's role and key, and how many before it have the same.
ColumnId = tuple[Role, str, int]


class Mergeable(Protocol):
    def merge(self, later: Self, first_row: int = 0) -> None:
        """Add the accumulator of later rows, whose positions count from `first_row`."""


class ColumnAccumulator(Mergeable, Protocol):
    def update(self, column: Column, rows: Rows) -> None:
        """Add the cells of `column`, whose positions in the source are `rows`."""


Key = TypeVar("Key")
Value = TypeVar("Value", bound=Mergeable)
Accumulator = TypeVar("Accumulator", bound=ColumnAccumulator)


class KeyedCheck(Check, Generic[Key, Value]):
    """A check that makes an `accumulator` for each key of `_columns` on first use."""

    accumulator: ClassVar[Callable[[], Any]]

    def __init__(self) -> None:
        self._columns: dict[Key, Value] = defaultdict(type(self).accumulator)

    def merge(self, later: Self, first_row: int = 0) -> None:
        for key, accumulator in later._columns.items():
            self._columns[key].merge(accumulator, first_row)


class ColumnCheck(KeyedCheck[ColumnId, Accumulator]):
    """A check with an `accumulator` for each column that has a type, or for each such target."""

    only_targets: ClassVar[bool] = False

    def update(self, table: Table) -> None:
        columns = table.targets if self.only_targets else table.columns
        for name, column in typed_columns(columns).items():
            self._columns[name].update(column, table.positions)

    def items(self) -> Iterator[tuple[str, Accumulator]]:
        return ((key, accumulator) for (_, key, _), accumulator in self._columns.items())

    def typed_items(self, schema: Schema) -> Iterator[tuple[str, Accumulator]]:
        """The items whose column has one type over all the rows."""
        return ((k, a) for k, a in self.items() if k in schema and schema[k].dtype != "object")


def replayed(accumulator: Accumulator, finding: Finding, tables: Iterable[Table]) -> Accumulator:
    """The `accumulator`, after it has seen the finding's column in each table."""
    for table in tables:
        accumulator.update(next(c for c in table.columns if c.key in finding.keys), table.positions)
    return accumulator


def typed_columns(candidates: Iterable[Column]) -> dict[ColumnId, Column]:
    """The `candidates` that have a type, under ids that tell duplicate keys apart."""
    columns: dict[ColumnId, Column] = {}
    repeats = Counter[str]()
    for column in candidates:
        if column.data.fault is None:
            if (name := (column.field.role, column.key, 0)) in columns:
                repeats[column.key] += 1
                name = column.field.role, column.key, repeats[column.key]
            columns[name] = column
    return columns
