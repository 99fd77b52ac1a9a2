"""Inside a feed: a source, a plan of its rows, and the steps that each batch goes through."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from typing import Any

import numpy as np

from nbfeed.checks.structure import empty_sides
from nbfeed.columns import Array, Table
from nbfeed.columns.batching import SourceBatch, batches_of
from nbfeed.columns.data import positions, row_count, sample_rows
from nbfeed.columns.table import concat_tables
from nbfeed.feed.look_ahead import in_groups
from nbfeed.feed.plan import Plan, make_plan
from nbfeed.feed.steps.batch import Batch
from nbfeed.feed.steps.step import Step
from nbfeed.findings import raise_any
from nbfeed.findings.wording import at_rows
from nbfeed.runtime.threads import closed
from nbfeed.schema.fields import Schema
from nbfeed.sources.source import RowSource
from nbfeed.sources.weights import WeightedSource


@dataclass(frozen=True, eq=False)
class Split:
    """A split: the spec that was divided, and each part's source rows."""

    whole: "FeedSpec"
    parts: tuple[Array, ...]

    @property
    def first(self) -> "Split":
        """The split of all the rows, if this one only divides a part of it again."""
        return self if self.whole.split is None else self.whole.split.first

    @property
    def left_out(self) -> int:
        """The number of rows that are in no part, which are windows at a cut in time."""
        return len(self.whole.plan.source) - sum(map(len, self.parts))


@dataclass(frozen=True)
class FeedSpec:
    """A feed's source, plan and steps. `split` is the split that its rows come from, if any."""

    source: RowSource
    plan: Plan
    steps: tuple[Step, ...] = ()
    split: Split | None = None

    @classmethod
    def of(cls, source: RowSource) -> "FeedSpec":
        """A spec that gives each row once. The source's errors are not raised here."""
        return cls(source, make_plan(source.rows))

    @cached_property
    def schema(self) -> Schema | None:
        """The schema of its batches, or None after a map, whose output is not known beforehand."""
        schema: Schema | None = self.source.schema
        for step in self.steps:
            schema = None if schema is None else step.output(schema)
        return schema

    @property
    def keeps_rows(self) -> bool:
        """Whether every step keeps the rows and their order."""
        return all(step.keeps_rows for step in self.steps)

    def once(self) -> "FeedSpec":
        return replace(self, plan=self.plan.once())

    def epoch(self, number: int) -> "FeedSpec":
        return replace(self, plan=self.plan.epoch(number))

    def from_epoch(self, number: int) -> "FeedSpec":
        return replace(self, plan=self.plan.from_epoch(number)) if number else self

    def in_source_order(self, purpose: str) -> "FeedSpec":
        """Each row once, for a `purpose` that pairs what the steps give with the source's rows."""
        steps = (step.keeping_order_for(purpose) for step in self.steps)
        return replace(self.once(), steps=tuple(steps))

    def with_options(self, **options: Any) -> "FeedSpec":
        """The spec with these options of `Feed` in place of its current ones."""
        chosen = make_plan(0, **options)
        plan = replace(self.plan, **chosen.options, is_seed_random=chosen.is_seed_random)
        if plan.shuffle_buffer is not None:
            plan = replace(plan, file_starts=self.source.file_starts)
        return replace(self, plan=plan)

    def with_rows(self, plan: Plan) -> "FeedSpec":
        """The spec under a plan that has other rows. Balanced weights are counted again."""
        source = self.source
        if isinstance(source, WeightedSource):
            source = source.for_rows(plan.source_positions())
        return replace(self, source=source, plan=plan)

    def tables(self) -> Iterator[Table]:
        """The rows of all its batches, before the steps."""
        with nullcontext() if self.plan.can_stream else self.source.pass_in_any_order():
            self.prepare()
            yield from self._tables()

    def _tables(self) -> Iterator[Table]:
        source, plan = self.source, self.plan
        if source.is_made_per_batch:
            numbers = count() if plan.batches is None else range(plan.batches)
            yield from (source.take(plan.rows(number)) for number in numbers)
            return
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
        """The batches as iterating over the feed yields them."""
        if self.steps:
            return (batch.result for batch in self.batches())
        self._require_features()
        nest = self.source.schema.nest
        batches = batches_of(self.tables(), self.plan.rows_per_batch, consumes=True)
        return (nest(source_batch.arrays) for source_batch in batches)

    def batches(self, first: int = 0, every: int = 1) -> Iterator[Batch]:
        """Batch `first`, and then one in `every`. The rows of the others are not read."""
        # A traceback keeps this frame alive, and with it the threads that read ahead.
        with closed(self.source_batches(first, every)) as taken:
            new = ((n, self.new_batch(rows, n)) for n, rows in zip(count(first, every), taken))
            for number, batch in in_groups(self, new):
                yield self.after_steps(batch, number)

    def source_batches(self, first: int = 0, every: int = 1) -> Iterator[SourceBatch]:
        """As `batches`, before any step."""
        self._require_features()
        plan = self.plan
        if first or every > 1:
            plan = replace(plan, skipped=plan.skipped + first, every=every)
        return batches_of(replace(self, plan=plan).tables(), plan.rows_per_batch)

    def batch(self, number: int, rows: Array | None = None, start: int | None = None) -> Batch:
        """Batch `number`, or what it would be with these source rows, at `start` in the epochs."""
        self._require_features()
        self.prepare()
        table = self.source.take(self.plan.rows(number) if rows is None else rows)
        source_batch = SourceBatch.of(table, slice(0, table.rows))
        return self.after_steps(self.new_batch(source_batch, number, start), number)

    def new_batch(self, source_batch: SourceBatch, number: int, start: int | None = None) -> Batch:
        """Batch `number` before any step."""
        return Batch(self.source.schema, source_batch, partial(self._seeds, number, start))

    def _require_features(self) -> None:
        """`Feed` accepts a target alone, since `window` or a map may make features of it."""
        if not (self.source.schema.features or self.steps) and self.source.schema.targets:
            raise_any(list(empty_sides(self.source.outline)))

    def _seeds(self, number: int, start: int | None) -> np.random.SeedSequence:
        key = self.plan.random_key(self.plan.span(number)[0] if start is None else start)
        return np.random.SeedSequence(self.plan.seed, spawn_key=key)

    def sample(self, max_rows: int, max_bytes: int) -> Table:
        """A sample of the rows before the steps: random, if the source has random access."""
        rows, source = len(self.plan.source), self.source
        wanted = min(max_rows, max(source.rows_within(max_bytes), 1))
        if wanted < rows and source.has_random_access:
            return source.take(self.plan.positions(sample_rows(rows, wanted)))
        return source.take(self.plan.positions(np.arange(min(wanted, rows))))

    def prepare(self) -> None:
        """Get the source ready for the plan's order, or raise if it cannot give that order."""
        if not self.plan.can_stream:
            self.source.prepare_for_any_order()

    def after_steps(self, batch: Batch, number: int, stop: int | None = None) -> Batch:
        """Apply the remaining steps to batch `number`. After an error, the failed one remains."""
        if batch.error is not None:
            raise batch.error
        for step in self.steps[batch.steps_done : stop]:
            try:
                step.apply(batch)
            except Exception as error:
                rows = positions(batch.source.positions)
                error.add_note(f"In {step}, on batch {number} (source {at_rows(rows, len(rows))}).")
                raise
            batch.steps_done += 1
        return batch


def _streamed(source: RowSource, rows: Array, file_ranks: Array) -> Iterator[Table]:
    """Rows in a nearly sorted order, from a source that is read only forwards.

    It holds the rows that have been read and are not yet due, and about as many more.
    """
    reading = np.lexsort((rows, file_ranks))
    turns = np.empty_like(reading)
    turns[reading] = np.arange(len(rows))
    last_needed = np.maximum.accumulate(turns)
    pending: list[Table] = []
    waiting, read, pooled, yielded = np.zeros(0, np.int64), 0, 0, 0
    for table in source.scan(rows[reading]):
        pending.append(table)
        read += table.rows
        # The waiting rows are copied in each round, so a round takes in as many new ones.
        if read - pooled < len(waiting) and read < len(rows):
            continue
        pool, waiting = concat_tables(pending), np.concatenate([waiting, np.arange(pooled, read)])
        due = int(np.searchsorted(last_needed, read))
        places = np.searchsorted(waiting, turns[yielded:due])
        if len(places):
            yield pool.pick(places)
        left = np.delete(np.arange(len(waiting)), places)
        pending, waiting, pooled, yielded = [pool.pick(left)], waiting[left], read, due
