"""A feed's batch after each of its steps, and the start of its epochs."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from time import perf_counter
from typing import Any

from nbfeed.columns import Array
from nbfeed.columns.batching import SourceBatch
from nbfeed.columns.data import positions
from nbfeed.feed.spec import FeedSpec
from nbfeed.pipelines.feeds.output import step_name
from nbfeed.pipelines.pipeline import Pipeline
from nbfeed.pipelines.tracing.history import EPOCHS, MAX_LANES, History, Stream, history_of
from nbfeed.pipelines.tracing.walk import StageRun, Walk, chosen_walk, failure_text
from nbfeed.pipelines.watchdog import TimedOut
from nbfeed.sources.batches import FlatBatch


class FeedPipeline(Pipeline):
    """A feed's spec, to trace. A spec counts no passes, so the user's feed does not move on."""

    has_walk = True
    value: FeedSpec

    @property
    def length(self) -> int | None:
        return self.value.plan.batches

    def parts(self) -> dict[str, Any]:
        return {f"step {n}": getattr(s, "function", None) for n, s in enumerate(self.value.steps)}

    def walk(self, number: int, *, seeks_error: bool = False, indices: Sequence[Any] = ()) -> Walk:
        count = self.value.plan.epoch(0).batches if seeks_error else self.length
        numbers = range(number, number + 1 if count is None else count)
        return chosen_walk(map(self._walk, numbers), seeks_error=seeks_error)

    def history(self, *, calls_set_epoch: bool = True) -> History:
        plan = self.value.plan
        replicas = range(min(plan.replicas, MAX_LANES))
        streams = [
            Stream.read(
                epoch,
                f"replica {replica}" if plan.replicas > 1 else "",
                _batches(replace(self.value, plan=replace(plan, replica=replica).epoch(epoch))),
            )
            for epoch in range(EPOCHS)
            for replica in replicas
        ]
        notes = ["A row's number is its position in the source."]
        if plan.replicas > MAX_LANES:
            notes.append(f"These are the first {MAX_LANES} of {plan.replicas:,} replicas.")
        return history_of(streams, notes)

    def _walk(self, number: int) -> Walk:
        spec = self.value
        spec.prepare()
        started, rows = perf_counter(), spec.plan.rows(number)
        table = spec.source.take(rows)
        batch = spec.new_batch(SourceBatch.of(table, slice(0, table.rows)), number)
        seconds = perf_counter() - started
        # A map may write to its input, so each stage keeps a copy.
        runs = [StageRun("source", deepcopy(batch.flattened()), rows.tolist(), seconds)]
        for at, step in enumerate(spec.steps):
            run, before = StageRun(step_name(spec, at), id=at), runs[-1]
            if before.batch is not None:
                started = perf_counter()
                try:
                    step.apply(batch)
                    seconds, result = perf_counter() - started, deepcopy(batch.flattened())
                    same_rows = before.rows if result.rows == before.batch.rows else None
                    run = replace(run, batch=result, rows=same_rows, seconds=seconds)
                except (Exception, TimedOut) as error:
                    run = replace(run, error=failure_text(error))
            runs.append(run)
        return Walk(runs, number)


def _batches(spec: FeedSpec) -> Iterator[tuple[Array, FlatBatch]]:
    for number in range(spec.plan.batches or 0):
        batch = spec.batch(number)
        yield positions(batch.source.positions), batch.flattened()
