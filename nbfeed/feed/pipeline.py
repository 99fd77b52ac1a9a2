"""Inside a feed: a source, a plan of its rows, and the steps that each batch goes through."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from nbfeed.columns import Array, Table
from nbfeed.columns.batching import SourceBatch, batches_of
from nbfeed.columns.data import positions, row_count, sample_rows
from nbfeed.columns.table import concat_tables
from nbfeed.feed.plan import Plan, make_plan
from nbfeed.feed.steps.batch import Batch
from nbfeed.findings.wording import at_rows
from nbfeed.schema.fields import Schema
from nbfeed.sources.source import RowSource
from nbfeed.sources.weights import WeightedSource


class Step(Protocol):
    def output(self, schema: Schema) -> Schema | None:
        """The schema of what it makes of such batches, if that can be known beforehand."""

    def apply(self, batch: Batch) -> None: ...


@dataclass(frozen=True)
class Pipeline:
    source: RowSource
    plan: Plan
    steps: tuple[Step, ...] = ()

    @classmethod
    def of(cls, source: RowSource) -> "Pipeline":
        """A pipeline that gives each row once. The source's errors are not raised here."""
        return cls(source, make_plan(source.rows))

    @cached_property
    def schema(self) -> Schema | None:
        """The schema of its batches, or None after a map, whose output is not known beforehand."""
        schema: Schema | None = self.source.schema
        for step in self.steps:
            schema = None if schema is None else step.output(schema)
        return schema

    def once(self) -> "Pipeline":
        return replace(self, plan=self.plan.once())

    def epoch(self, number: int) -> "Pipeline":
        return replace(self, plan=self.plan.epoch(number))

    def with_options(self, **options: Any) -> "Pipeline":
        """The pipeline with these options of `Feed` in place of its own."""
        plan = replace(self.plan, **make_plan(0, **options).options)
        if plan.shuffle_buffer is not None:
            plan = replace(plan, file_starts=self.source.file_starts)
        return replace(self, plan=plan)

    def with_rows(self, plan: Plan) -> "Pipeline":
        """The pipeline under a plan that has other rows. Balanced weights are counted anew."""
        source = self.source
        if isinstance(source, WeightedSource):
            source = source.for_rows(plan.own_positions())
        return replace(self, source=source, plan=plan)

    def tables(self) -> Iterator[Table]:
        """The rows of all its batches, before the steps."""
        self.prepare()
        source, plan = self.source, self.plan
        is_streamed = plan.can_stream and not (plan.is_in_order or source.is_in_memory)
        for epoch, rows in plan.runs(by_epoch=is_streamed):
            if not row_count(rows):
                continue
            if is_streamed:
                listed = positions(rows)
                yield from _streamed(source, listed, plan.file_ranks(epoch, listed))
            else:
                yield from source.scan(rows)

    def values(self) -> Iterator[Any]:
        """What iteration yields."""
        if self.steps:
            return (batch.result for batch in self.batches())
        nest = self.source.schema.nest
        return (nest(given.arrays) for given in batches_of(self.tables(), self.plan.rows_a_batch))

    def batches(self) -> Iterator[Batch]:
        for number, given in enumerate(batches_of(self.tables(), self.plan.rows_a_batch)):
            yield self._after_steps(given, number)

    def batch(self, number: int, rows: Array | None = None) -> Batch:
        """Batch `number`, or what it would be with these source rows."""
        self.prepare()
        table = self.source.take(self.plan.rows(number) if rows is None else rows)
        return self._after_steps(SourceBatch.of(table, slice(0, table.rows)), number)

    def sample(self, most_rows: int, most_bytes: int) -> Table:
        """Some of its rows, before the steps: at random, if the source can give those quickly."""
        count, source = len(self.plan.source), self.source
        most = min(most_rows, max(source.rows_within(most_bytes), 1))
        if most < count and source.has_random_access:
            return source.take(self.plan.positions(sample_rows(count, most)))
        return source.take(self.plan.positions(np.arange(min(most, count))))

    def prepare(self) -> None:
        """Raises if the source cannot give its rows in this order."""
        if not self.plan.can_stream:
            self.source.prepare_for_any_order()

    def _after_steps(self, given: SourceBatch, number: int) -> Batch:
        batch = Batch(self.source.schema, given)
        for step in self.steps:
            try:
                step.apply(batch)
            except Exception as error:
                rows = positions(batch.source.positions)
                error.add_note(f"In {step}, on batch {number} (source {at_rows(rows, len(rows))}).")
                raise
        return batch


def _streamed(source: RowSource, rows: Array, file_ranks: Array) -> Iterator[Table]:
    """Rows in a nearly sorted order, from a source that is read only forwards.

    It holds the rows that have been read and are not yet due, and about as many more.
    """
    reading = np.lexsort((rows, file_ranks))
    turns = np.empty_like(reading)
    turns[reading] = np.arange(len(rows))
    last_needed = np.maximum.accumulate(turns)
    held: list[Table] = []
    waiting, read, pooled, given = np.zeros(0, np.int64), 0, 0, 0
    for table in source.scan(rows[reading]):
        held.append(table)
        read += table.rows
        # The waiting rows are copied in each round, so a round takes in as many new ones.
        if read - pooled < len(waiting) and read < len(rows):
            continue
        pool, waiting = concat_tables(held), np.concatenate([waiting, np.arange(pooled, read)])
        due = int(np.searchsorted(last_needed, read))
        places = np.searchsorted(waiting, turns[given:due])
        if len(places):
            yield pool.pick(places)
        left = np.delete(np.arange(len(waiting)), places)
        held, waiting, pooled, given = [pool.pick(left)], waiting[left], read, due
