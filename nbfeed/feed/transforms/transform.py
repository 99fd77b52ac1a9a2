"""The base class of row transforms, and of the sources that they make.

A step sees one batch, so it cannot change the number of rows. A row transform makes a new source
instead. The plan then counts the new rows, so shuffling, `batch(k)`, replicas and resuming hold.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from typing import Self

from nbfeed.columns import Column, Table
from nbfeed.feed.outputs import Output
from nbfeed.feed.spec import FeedSpec
from nbfeed.findings import Finding, Report, warn
from nbfeed.findings.wording import names, quote
from nbfeed.sources.source import MemorySource, RowSource


class TransformedSource(MemorySource):
    """The rows that a transform has made. Their columns work out each cell when it is read.

    `calls` names the transform and the steps before it. `notes` say what was left out, and are
    added to every check of these rows.
    """

    def __init__(self, table: Table, notes: Iterable[Finding] = ()) -> None:
        super().__init__(table)
        self.calls: tuple[str, ...] = ()
        self.notes = tuple(notes)

    def with_note(self, note: Finding) -> Self:
        source = copy(self)
        source.notes = (*self.notes, note)
        return source

    def review(self, report: Report) -> Report:
        return replace(report, findings=(*self.notes, *report.findings))


class RowTransform(ABC):
    """Makes a row source of another. Its `str` is the call that the user made."""

    def input_of(self, spec: FeedSpec) -> RowSource:
        """The rows to transform: the feed's own, in source order and after its steps."""
        return MemorySource(Output(spec.once(), strict=True).load())

    @abstractmethod
    def apply(self, source: RowSource) -> TransformedSource:
        """The new rows. It raises for a mistake in the arguments, or for rows it cannot use."""


def transformed(spec: FeedSpec, transform: RowTransform) -> FeedSpec:
    """The spec of the transform's rows, with the same options and no steps."""
    source = transform.apply(transform.input_of(spec))
    source.calls, source.table_path = (*calls_of(spec), str(transform)), spec.source.table_path
    for note in source.notes:
        warn(note)
    plan = replace(spec.plan, source=range(source.rows), bucket=None, file_starts=(0,))
    return FeedSpec(source, plan, split=spec.split)


def transformed_source(spec: FeedSpec) -> TransformedSource | None:
    """The source that a row transform has made for this feed, if there is one."""
    source = spec.source.unweighted
    return source if isinstance(source, TransformedSource) else None


def calls_of(spec: FeedSpec) -> tuple[str, ...]:
    """The feed's row transforms and steps, in order."""
    source = transformed_source(spec)
    return (*(() if source is None else source.calls), *map(str, spec.steps))


def column_named(table: Table, argument: str, key: str) -> Column:
    """The column or index level that an argument names. It must have a type."""
    columns = (*table.columns, *table.index)
    if (column := next((c for c in columns if c.key == key), None)) is None:
        listed = names([c.key for c in columns])
        raise ValueError(f"{argument} names {quote(key)}, but the columns are {listed}.")
    if (fault := column.data.fault) is not None:
        raise ValueError(f"{argument} names {quote(key)}, which {fault.problem}: {fault.help}.")
    return column
