"""Running the checks, or any other tally, over all the rows of a source."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import TypeVar

from nbfeed.checks.suites import Checks
from nbfeed.checks.tally import SourceTally
from nbfeed.columns import Table
from nbfeed.findings import DataError, Report
from nbfeed.findings.report import unread
from nbfeed.runtime.progress import progress_bar
from nbfeed.sources.source import PartitionedSource, Source

Watch = Callable[[Table, int], Table]
Whole = TypeVar("Whole", bound=SourceTally)


def unwatched(table: Table, done: int) -> Table:
    return table


def check_source(source: Source, watch: Watch = unwatched) -> Report:
    """Data that cannot be read is a finding.

    `watch` gets each table and the number of rows before it, and returns the table to check.
    """
    make = Checks if isinstance(source, PartitionedSource) else partial(Checks, source.widen)
    try:
        return source.review(tallied(source, make, watch).report())
    except DataError as error:
        return unread(error.findings)


def check_input(open_source: Callable[[], Source]) -> Report:
    """As `check_source`, where opening may fail too, and damage is passed over if it can be."""
    try:
        return check_source(open_source().forgiving())
    except DataError as error:
        return unread(error.findings)


def tallied(source: Source, make: Callable[[], Whole], watch: Watch = unwatched) -> Whole:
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
                tally.update(watch(table, tally.rows))
    return tally


def _of_part(make: Callable[[], Whole], table: Table) -> Whole:
    tally = make()
    tally.update(table)
    tally.release_tables()
    return tally
