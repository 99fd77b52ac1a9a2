"""The base classes of inputs. All sources can be scanned, and a row source can give any rows."""

import os
import pickle
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, TypeVar

from nbfeed.columns import Rows, Table
from nbfeed.columns.table import concat_tables
from nbfeed.findings import Finding, Report
from nbfeed.findings.errors import in_temporary_folder
from nbfeed.findings.report import unread
from nbfeed.runtime.progress import ProgressCallback
from nbfeed.schema.fields import Role, Schema
from nbfeed.schema.types import ColumnType, common_type
from nbfeed.sources.memmaps import PicklesMemmaps
from nbfeed.sources.memory import with_targets
from nbfeed.storage.store_paths import AnyPath

Result = TypeVar("Result")

_MAX_WAITING_BYTES = 64 << 20


class Source(ABC):
    """Base class for inputs. `findings` lists the problems found while opening one."""

    findings: tuple[Finding, ...] = ()
    table_path: AnyPath | None = None  # the table file that the rows come from
    is_read_once = False

    @property
    def rows(self) -> int | None:
        """The number of rows, or None if that is known only after a scan."""
        return None

    @abstractmethod
    def scan(self) -> Iterator[Table]:
        """The rows in order, a table at a time. There is at least one, to tell the columns."""

    @property
    def expected_rows(self) -> int | None:
        """An estimate of the number of rows, for a progress bar."""
        return self.rows

    def scan_with_progress(self, report: ProgressCallback) -> Iterator[Table]:
        """As `scan`, and report the rows that are done."""
        done = 0
        for table in self.scan():
            if done:
                report(done, self.expected_rows)
            yield table
            done += table.rows

    def widen(self, first: ColumnType, second: ColumnType) -> ColumnType | None:
        """The type of a column that has these types in two of the tables."""
        return common_type(first, second)

    def load(self) -> Table:
        """All rows, in memory."""
        return concat_tables([replace(table, records=None) for table in self.scan()], self.widen)

    def row_source(self) -> "RowSource":
        return MemorySource(self.load(), self)

    def skipping_errors(self) -> "Source":
        """The source for checks, which skips damage where it can and reports it in `review`."""
        return self

    @property
    def unread(self) -> tuple[str, ...]:
        """Descriptions of the data that its scan has left out."""
        return ()

    def review(self, report: Report) -> Report:
        """The report on the rows, amended with the findings of their reader."""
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
        """An estimate of the memory that all rows take."""

    @property
    @abstractmethod
    def outline(self) -> Table:
        """A table of the original columns. It has the rows too if they are in memory."""

    @property
    def schema(self) -> Schema:
        return self.outline.schema

    @property
    def is_in_memory(self) -> bool:
        return self.outline.rows == self.rows

    @property
    def unweighted(self) -> "RowSource":
        """The source without the weights that were added to it."""
        return self

    def rows_within(self, nbytes: int) -> int:
        """An estimate of how many rows fit in `nbytes` of memory."""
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
        """The TFRecord files that the source still reads from."""
        return []

    def prepare_for_any_order(self) -> None:
        """Get ready to `take` any rows, or raise if there is no random access."""
        return

    def pass_in_any_order(self) -> AbstractContextManager[None]:
        """A block within which the source may hold on to its files, to read rows more quickly."""
        return nullcontext()

    @abstractmethod
    def with_targets(self, y: Any) -> "RowSource":
        """The source with `y` as its targets: data or column names. None changes nothing."""

    def row_source(self) -> "RowSource":
        return self


class MemorySource(PicklesMemmaps, RowSource):
    """A table in memory, which may have errors. `origin` is the source it was loaded from."""

    def __init__(self, table: Table, origin: Source | None = None) -> None:
        self._table, self._origin = table, origin
        self.findings = () if origin is None else origin.findings
        self.table_path = None if origin is None else origin.table_path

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
    """An empty source with the findings that say why, for a view that must still open."""

    def __init__(self, findings: tuple[Finding, ...]) -> None:
        super().__init__(Table.of((), {Role.FEATURE: "dict"}))
        self.findings = findings

    def review(self, report: Report) -> Report:
        return unread(self.findings)


class PartitionedSource(Source):
    """A source whose tables live on workers, to which jobs are sent. Each counts rows from 0."""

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
        """Run one job on one partition, without computing the others."""

    def run(
        self, jobs: Sequence[Callable[[Table], Result]], on_done: Callable[[Result], None]
    ) -> list[Result]:
        """Run each partition's job, and return the results in order. `on_done` gets each early."""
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
