"""Running the checks, or any other accumulator, over all the rows of a source."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any, Protocol, TypeVar

from nbfeed.accumulators.check import MakeCheck
from nbfeed.checks.suites import Checks, Watch, unwatched
from nbfeed.columns import Table
from nbfeed.findings import DataError, Report
from nbfeed.findings.report import unread
from nbfeed.runtime.progress import progress_bar
from nbfeed.sources.source import PartitionedSource, Source


class SourceAccumulator(Protocol):
    """What the driver runs: all the checks, or a profile. The methods are those of `Check`."""

    @property
    def rows(self) -> int: ...

    def update(self, table: Table) -> None: ...

    def merge(self, later: Any, first_row: int = 0) -> None: ...

    def release_tables(self) -> None: ...


Whole = TypeVar("Whole", bound=SourceAccumulator)


def check_source(
    source: Source, watch: Watch = unwatched, extra: Sequence[MakeCheck] = ()
) -> Report:
    """Run every check, and the `extra` ones. Data that cannot be read is a finding.

    `watch` is not called for partitions, which are checked in other processes.
    """
    make = partial(Checks, extra=extra)
    if not isinstance(source, PartitionedSource):
        make = partial(make, source.widen, watch)
    try:
        return source.review(accumulate(source, make).report())
    except DataError as error:
        return unread(error.findings)


def check_input(open_source: Callable[[], Source]) -> Report:
    """As `check_source`, where opening may fail too, and damage is passed over if it can be."""
    try:
        return check_source(open_source().skipping_errors())
    except DataError as error:
        return unread(error.findings)


def accumulate(source: Source, make: Callable[[], Whole]) -> Whole:
    """One tally of all the rows. `make` is pickled if the source has partitions."""
    tally = make()
    if isinstance(source, PartitionedSource):
        with progress_bar(unit=" partitions") as progress:
            merged = count(1)

            def merge(part: Whole) -> None:
                tally.merge(part, tally.rows)
                progress(next(merged), source.partitions)

            source.run_in_order(partial(_of_part, make), merge)
    else:
        with progress_bar() as progress:
            for table in source.scan():
                if tally.rows:
                    progress(tally.rows, source.expected_rows)
                tally.update(table)
    return tally


def _of_part(make: Callable[[], Whole], table: Table) -> Whole:
    tally = make()
    tally.update(table)
    tally.release_tables()
    return tally
