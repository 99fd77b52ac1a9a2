"""A feed's batches as a framework's tensors, by number, in whichever process asks for them."""

import os
import random
import sys
import threading
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from nbfeed.feed.adapters.float32 import Float32Cast
from nbfeed.feed.adapters.ranks import Span, rows_in
from nbfeed.feed.adapters.tensors import Framework, to_tensors
from nbfeed.feed.look_ahead import WaitingBatches
from nbfeed.feed.passes import Passes
from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.batch import Batch
from nbfeed.findings.ignoring import Accepted
from nbfeed.runtime.threads import closed
from nbfeed.schema.types import ColumnType

Stream = Callable[[FeedSpec, int, int], Iterator[Any]]

_MAX_JUMPS = 16


class TensorBatches:
    """The batches that every adapter serves. It counts no passes: the caller names the epoch."""

    def __init__(self, spec: FeedSpec, framework: Framework, accepted: Accepted) -> None:
        self.spec, self._cast = spec, Float32Cast(spec, accepted)
        self.framework = replace(framework, to_float32=self._cast)
        self._epochs: dict[tuple[int, int], FeedSpec] = {}
        self._cursor = _Cursor()
        self._waiting: WaitingBatches | None = None

    def try_next_batch(self, passes: Passes) -> None:
        """Refuse an unusable column now, and not from inside a worker or a graph."""
        spec = passes.seeded(self.spec).epoch(passes.upcoming)
        if spec.plan.batches != 0:
            to_tensors(spec.batch(0), self.framework)

    def epoch(self, seed: int, number: int) -> FeedSpec:
        """One epoch's spec. The last is kept, since it holds the epoch's order."""
        if (spec := self._epochs.get((seed, number))) is None:
            plan = replace(self.spec.plan.epoch(number), seed=seed)
            spec = replace(self.spec, plan=plan)
            self._epochs = {(seed, number): spec}
        return spec

    def with_new_cursor(self) -> "TensorBatches":
        """A copy for one pass, whose reading ahead ends when the copy is dropped."""
        copied = copy(self)
        copied.stop_reading()
        return copied

    def stop_reading(self) -> None:
        self._cursor, self._waiting = _Cursor(), None

    def get(
        self,
        spec: FeedSpec,
        number: int,
        *,
        span: Span | None = None,
        every: int | None = None,
        in_worker: bool = False,
    ) -> Any:
        """Batch `number`, or the rows of `span` in its place.

        `every` says that the batches `number + every`, `number + 2 * every`, ... will be asked for
        next, so that they can be read ahead.
        """
        plan = spec.plan
        if in_worker and spec.schema is None:
            _seed_global_generators(plan.seed, plan.random_key((span or plan.span(number))[0]))
        if span is not None:
            return to_tensors(spec.batch(number, rows_in(plan, span), span[0]), self.framework)
        if every is None:
            if (waiting := self._waiting) is None or not waiting.serves(spec):
                waiting = self._waiting = WaitingBatches(spec)
            return to_tensors(waiting.take(number), self.framework)
        if self._cursor.process != os.getpid():  # a fork lacks the threads that read ahead
            self.stop_reading()
        return self._cursor.batch(spec, number, every, self._stream)

    def _stream(self, spec: FeedSpec, first: int, every: int) -> Iterator[Any]:
        fields = spec.source.schema.fields
        are_floats = [field.dtype == "float64" for field in fields]
        is_plain = all(_is_plain_numbers(field.type) for field in fields) and not spec.steps
        if (
            not is_plain
            or spec.source.is_made_per_batch
            or (any(are_floats) and self._cast.needs_values)
        ):
            return _converted(spec.batches(first, every), self.framework)
        # The arrays are fresh and known to be numbers, so nothing has to be looked at or copied.
        convert, nest = self.framework.convert, spec.source.schema.nest
        return (
            nest(
                [
                    convert(array.astype(np.float32) if is_float else array)
                    for array, is_float in zip(batch.arrays, are_floats, strict=True)
                ]
            )
            for batch in spec.source_batches(first, every)
        )


def _is_plain_numbers(column_type: ColumnType) -> bool:
    is_dense = not (column_type.ragged or column_type.has_missing or column_type.categories)
    return is_dense and column_type.numpy.kind in "biuf" and column_type.dtype != "decimal"


def _converted(batches: Iterator[Batch], framework: Framework) -> Iterator[Any]:
    with closed(batches) as remaining:
        for batch in remaining:
            yield to_tensors(batch, framework)


def _seed_global_generators(seed: int, key: tuple[int, ...]) -> None:
    """Seed the global generators for one batch, since all workers start with the same state."""
    for_numpy, for_python, for_torch = np.random.SeedSequence(seed, spawn_key=key).generate_state(3)
    np.random.seed(for_numpy)
    random.seed(int(for_python))
    if (torch := sys.modules.get("torch")) is not None:
        torch.default_generator.manual_seed(int(for_torch))


class _Cursor:
    """An iterator of batches that restarts if a number is not the announced one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._spec: FeedSpec | None = None
        self._batches: Iterator[Any] = iter(())
        self._next: tuple[int, int] | None = None
        self._jumps, self.process = 0, os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cursor, ()

    def batch(self, spec: FeedSpec, number: int, every: int, stream: Stream) -> Any:
        with self._lock:
            if spec is not self._spec or (number, every) != self._next:
                self._count_jump(spec, number >= every)
                self._spec, self._batches = spec, stream(spec, number, every)
            self._next = None  # an iterator that has raised is spent
            batch = next(self._batches)
            self._next = number + every, every
            return batch

    def _count_jump(self, spec: FeedSpec, is_midway: bool) -> None:
        self._jumps = self._jumps + 1 if is_midway and spec is self._spec else 0
        if self._jumps > _MAX_JUMPS and not spec.source.has_random_access:
            raise ValueError(
                "These compressed files can only be read forwards, but their batches are asked "
                "for out of order. Use one worker, or open them with cache=."
            )
