"""Running the checks, or any other accumulator, over all the rows of a source."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, Protocol, TypeVar

import numpy as np

from nbfeed.accumulators.check import NO_SETTINGS, MakeCheck, Settings
from nbfeed.checks.suites import Checks
from nbfeed.columns import Table
from nbfeed.findings import DataError, Report
from nbfeed.findings.report import unread
from nbfeed.runtime.progress import Progress, progress_bar
from nbfeed.sources.records import check_skipping_errors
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
    source: Source,
    extra: Sequence[MakeCheck] = (),
    prepare: Callable[[Table], Table] | None = None,
    progress: Progress = None,
    settings: Settings = NO_SETTINGS,
) -> Report:
    """Run every check, and the `extra` ones. Data that cannot be read is a finding.

    `prepare` changes each table first. It is not called for partitions, which are checked in other
    processes.
    """
    if source.is_read_once:
        settings = replace(settings, rows=source.rows)
    make = partial(Checks, extra=extra, settings=settings)
    if not isinstance(source, PartitionedSource):
        make = partial(make, source.widen, prepare)
    try:
        return source.review(accumulate(source, make, progress).report())
    except DataError as error:
        return unread(error.findings)


def check_input(open_source: Callable[[], Source]) -> Report:
    """As `check_source`, where opening may fail too, and damage is passed over if it can be."""
    try:
        return check_skipping_errors(open_source(), check_source)
    except DataError as error:
        return unread(error.findings)


def accumulate(source: Source, make: Callable[[], Whole], progress: Progress = None) -> Whole:
    """One accumulator of all the rows. `make` is pickled if the source has partitions."""
    whole = make()
    if isinstance(source, PartitionedSource):
        with progress_bar(progress, unit=" partitions") as report:
            merged = count(1)

            def merge(part: Whole) -> None:
                whole.merge(part, whole.rows)
                report(next(merged), source.partitions)

            source.run_in_order(partial(_of_partition, make), merge)
    else:
        _keep_freed_pages()
        with progress_bar(progress) as report:
            for table in source.scan_with_progress(report):
                whole.update(table)
    return whole


def _keep_freed_pages() -> None:
    """Have glibc reuse the memory of each table's temporary arrays, and not fault it in again.

    It keeps freed memory up to twice the largest block that it has unmapped. This one is untouched.
    """
    np.empty(8 << 20, np.uint8)


def _of_partition(make: Callable[[], Whole], table: Table) -> Whole:
    part = make()
    part.update(table)
    part.release_tables()
    return part
