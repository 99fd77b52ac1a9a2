"""A feed's output as a source, for checks, comparisons and exports."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from nbfeed.columns import Table
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.batch import Batch
from nbfeed.findings import Report
from nbfeed.schema.types import ColumnType, common_batch_type
from nbfeed.sources.source import Source


class Output(Source):
    """The rows of a feed's batches, in their order and after its steps.

    A table holds no third part and no single values. They are left out or, with `strict`, refused.
    """

    def __init__(self, spec: FeedSpec, strict: bool = False) -> None:
        if spec.plan.total_rows is None:
            raise ValueError(
                "An endless feed cannot be exported. Pass feed.epoch(0), or set num_epochs."
            )
        self.spec, self._is_strict = spec, strict
        self.findings = spec.source.findings

    @property
    def rows(self) -> int | None:
        return None if self.spec.schema is None else self.expected_rows

    @property
    def expected_rows(self) -> int | None:
        return self.spec.plan.total_rows

    def widen(self, first: ColumnType, second: ColumnType) -> ColumnType | None:
        return common_batch_type(first, second)

    def scan(self) -> Iterator[Table]:
        spec = self.spec
        if not spec.plan.total_rows:
            yield self._no_rows()
        elif not spec.steps:
            yield from spec.tables()
        else:
            yield from self._stepped()

    def review(self, report: Report) -> Report:
        return self.spec.source.review(report)

    def table_of(self, batch: Batch) -> Table:
        if self._is_strict and isinstance(batch.value, tuple) and len(batch.value) > 2:
            raise ValueError(
                f"The feed's batches have {len(batch.value)} parts, and an export stores "
                "features and targets. Put the rest, such as weights, among the features."
            )
        table = batch.table()
        if self._is_strict or table.is_aligned:
            return table
        return Table.of((c for c in table.columns if c.has_rows), table.schema.forms)

    def _stepped(self) -> Iterator[Table]:
        first_row = 0
        for batch in self.spec.batches():
            table = self.table_of(batch)
            # Rows that are not the source's can only be counted as they come.
            is_source_rows = table.positions is batch.source.positions
            yield table if is_source_rows else table.starting_at(first_row)
            first_row += table.rows

    def _no_rows(self) -> Table:
        """An empty table. No map is called, so a map is taken to keep the source's columns."""
        spec = self.spec
        if not spec.steps or spec.schema is None:
            return next(spec.source.scan(slice(0, 0)))
        return spec.batch(0, np.zeros(0, np.int64)).table()


def each_row_once(spec: FeedSpec) -> FeedSpec:
    """A spec of the feed's distinct rows, with no steps, in the order of an unshuffled epoch."""
    plan = spec.plan.once()
    if not isinstance(plan.source, range):
        plan = replace(plan, source=pd.unique(plan.source))
    return FeedSpec(spec.source, plan)


def distinct_rows(spec: FeedSpec) -> Output:
    """`each_row_once`, as a source."""
    return Output(each_row_once(spec))
