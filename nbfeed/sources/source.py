"""What every input becomes. All sources can be scanned, and a row source also gives any rows."""

import os
import pickle
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from nbfeed.columns import Rows, Table
from nbfeed.columns.table import concat_tables
from nbfeed.findings import Finding, Report
from nbfeed.findings.errors import in_temporary_folder
from nbfeed.findings.report import unread
from nbfeed.schema.fields import Role, Schema
from nbfeed.schema.types import ColumnType, common_type
from nbfeed.sources.memmaps import PicklesMemmaps
from nbfeed.sources.memory import with_targets
from nbfeed.storage.store_paths import AnyPath

Result = TypeVar("Result")

_MAX_WAITING_BYTES = 64 << 20


class Source(ABC):
    """`findings` came up as it was opened."""

    findings: tuple[Finding, ...] = ()

    @property
    def rows(self) -> int | None:
        """None where that is known only at the end."""
        return None

    @abstractmethod
    def scan(self) -> Iterator[Table]:
        """The rows in order, a table at a time. There is at least one, to tell the columns."""

    @property
    def expected_rows(self) -> int | None:
        """A guess, good enough for a progress bar."""
        return self.rows

    def widen(self, first: ColumnType, second: ColumnType) -> ColumnType | None:
        """The type of a column that has these types in two of the tables."""
        return common_type(first, second)

    def load(self) -> Table:
        """All rows, in memory."""
        return concat_tables([replace(table, records=None) for table in self.scan()], self.widen)

    def row_source(self) -> "RowSource":
        return MemorySource(self.load(), self)

    def skipping_errors(self) -> "Source":
        """A source for the checks: it goes past damage where it can, and tells in `review`."""
        return self

    def review(self, report: Report) -> Report:
        """The report on its rows, with what only their reader can know."""
        return report


class RowSource(Source):
    """A source that can give any of its rows.

    With `is_made_per_batch`, values depend on which rows are read together, so a feed should
    `take` each batch by itself.
    """

    is_made_per_batch = False

    @property
    @abstractmethod
    def rows(self) -> int: ...

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """About what all its rows take in memory."""

    @property
    @abstractmethod
    def outline(self) -> Table:
        """Its columns as they were given, and their rows too if those are in memory."""

    @property
    def schema(self) -> Schema:
        return self.outline.schema

    @property
    def is_in_memory(self) -> bool:
        return self.outline.rows == self.rows

    def rows_within(self, nbytes: int) -> int:
        """About how many of its rows take that much memory."""
        return nbytes * self.rows // max(self.nbytes, 1)

    @abstractmethod
    def take(self, rows: Rows) -> Table: ...

    @abstractmethod
    def scan(self, rows: Rows | None = None) -> Iterator[Table]:
        """These rows in this order, or else all of them, in bounded memory."""

    @property
    def has_random_access(self) -> bool:
        """Whether `take` is quick for any rows, and not only for those that come next."""
        return True

    @property
    def file_starts(self) -> tuple[int, ...]:
        """The first row of each file."""
        return (0,)

    @property
    def paths(self) -> list[AnyPath]:
        """The TFRecord files that it goes on reading."""
        return []

    def prepare_for_any_order(self) -> None:
        """Raises unless it `has_random_access`."""
        return

    @abstractmethod
    def with_targets(self, y: Any) -> "RowSource":
        """`y` is data, or names some of the columns. With None, the targets stay as they are."""

    def row_source(self) -> "RowSource":
        return self


class MemorySource(PicklesMemmaps, RowSource):
    """A table, which may be broken. `origin` is the source that it was loaded from."""

    def __init__(self, table: Table, origin: Source | None = None) -> None:
        self._table, self._origin = table, origin
        self.findings = () if origin is None else origin.findings

    @property
    def rows(self) -> int:
        return self._table.rows

    @property
    def nbytes(self) -> int:
        return self._table.nbytes

    @property
    def outline(self) -> Table:
        return self._table

    def take(self, rows: Rows) -> Table:
        return self.outline.pick(rows)

    def scan(self, rows: Rows | None = None) -> Iterator[Table]:
        yield self.outline if rows is None else self.take(rows)

    def with_targets(self, y: Any) -> "MemorySource":
        return MemorySource(with_targets(self.outline, y), self._origin)

    def load(self) -> Table:
        return self.outline

    def review(self, report: Report) -> Report:
        return report if self._origin is None else self._origin.review(report)


class Unreadable(MemorySource):
    """No rows, and the reason why, for a view that has to open all the same."""

    def __init__(self, findings: tuple[Finding, ...]) -> None:
        super().__init__(Table.of((), {Role.FEATURE: "dict"}))
        self.findings = findings

    def review(self, report: Report) -> Report:
        return unread(self.findings)


class PartitionedSource(Source):
    """Its tables are made elsewhere, so work goes to them. Each counts its rows from 0."""

    partitions: int

    @abstractmethod
    def deliver(
        self, jobs: Sequence[Callable[[Table], Result]], receive: Callable[[int, Result], None]
    ) -> None:
        """Run each partition's job on its table. Jobs and their results can be pickled.

        `receive` gets each partition's number and result as it is done. No result is kept.
        """

    @abstractmethod
    def run_on(self, partition: int, job: Callable[[Table], Result]) -> Result:
        """One job on one partition, without making the others."""

    def run(
        self, jobs: Sequence[Callable[[Table], Result]], on_done: Callable[[Result], None]
    ) -> list[Result]:
        """All results, in order. `on_done` hears of each as it is done."""
        results: dict[int, Result] = {}
        self.deliver(jobs, lambda number, result: on_done(results.setdefault(number, result)))
        return [results[number] for number in range(self.partitions)]

    def run_in_order(self, job: Callable[[Table], Result], take: Callable[[Result], None]) -> None:
        """One job on every partition, for results too large to hold all at once.

        `take` gets them in order. Those that come early wait in a temporary file.
        """
        waiting: dict[int, int] = {}
        turn = 0

        def receive(number: int, result: Result) -> None:
            nonlocal turn
            if number != turn:
                with in_temporary_folder("the results of partitions"):
                    waiting[number] = spool.seek(0, os.SEEK_END)
                    pickle.dump(result, spool, pickle.HIGHEST_PROTOCOL)
                return
            take(result)
            while (turn := turn + 1) in waiting:
                spool.seek(waiting.pop(turn))
                take(pickle.load(spool))
            if not waiting:
                spool.truncate(0)

        with tempfile.SpooledTemporaryFile(_MAX_WAITING_BYTES) as spool:
            self.deliver([job] * self.partitions, receive)
