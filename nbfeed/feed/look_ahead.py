"""Making batches in groups, for a step that is slow on few rows.

Such a step has `rows_at_once`. Its `prepare` does the work for a whole group, and `apply` then
hands each batch its rows. So the batches, and the errors, are those of one batch at a time.
"""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from nbfeed.columns.batching import batches_of
from nbfeed.feed.steps.batch import Batch

if TYPE_CHECKING:
    from nbfeed.feed.spec import FeedSpec

_MAX_BATCHES_PER_GROUP = 1024
_MAX_SOURCE_BYTES = 32 << 20
_MAX_WAITING_BYTES = 256 << 20

Numbered = tuple[int, Batch]


def batches_per_group(spec: "FeedSpec") -> int:
    """How many batches to make together. It is 1 if no step gains by more."""
    rows = next((step.rows_at_once for step in spec.steps if step.rows_at_once), 0)
    if not rows or spec.source.is_made_per_batch:
        return 1
    rows = min(rows, spec.source.rows_within(_MAX_SOURCE_BYTES))
    return min(max(rows // max(spec.plan.rows_per_batch, 1), 1), _MAX_BATCHES_PER_GROUP)


def in_groups(spec: "FeedSpec", batches: Iterator[Numbered]) -> Iterator[Numbered]:
    """The same new batches, prepared a group at a time. The first comes alone, and so at once."""
    if (size := batches_per_group(spec)) == 1:
        yield from batches
        return
    yield from islice(batches, 1)
    while True:
        group: list[Numbered] = []
        try:
            group.extend(islice(batches, size))
        except Exception:  # damage in a file, which comes after the batches before it
            yield from prepared(spec, group)
            raise
        if not group:
            return
        yield from prepared(spec, group)


def prepared(spec: "FeedSpec", group: Sequence[Numbered]) -> Sequence[Numbered]:
    """Take the batches through the steps before the slow one, and have that prepare them."""
    place = next(place for place, step in enumerate(spec.steps) if step.rows_at_once)
    ready = []
    for number, batch in group:
        try:
            if place:
                spec.after_steps(batch, number, stop=place).freeze()
        except Exception as error:
            batch.error = error
        else:
            ready.append(batch)
    with suppress(Exception):  # the batch at fault will raise it again, with its number
        spec.steps[place].prepare(ready)
    return group


class WaitingBatches:
    """One epoch's batches by number, in any order. Those made with another wait for their turn."""

    def __init__(self, spec: "FeedSpec") -> None:
        self.spec, self._size = spec, batches_per_group(spec)
        self._lock, self._process = threading.Lock(), os.getpid()
        self._waiting: dict[int, Batch] = {}
        self._made_groups: set[int] = set()
        self._batch_bytes = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return WaitingBatches, (self.spec,)

    def serves(self, spec: "FeedSpec") -> bool:
        """Whether it is for this spec, and is not a fork's copy, whose lock may stay held."""
        return spec is self.spec and self._process == os.getpid()

    def take(self, number: int) -> Batch:
        if self._size > 1:
            with self._lock:
                self._make_group(number // self._size)
        if (batch := self._waiting.pop(number, None)) is None:
            return self.spec.batch(number)
        return self.spec.after_steps(batch, number)

    def _make_group(self, group: int) -> None:
        spec, plan = self.spec, self.spec.plan
        if (
            group in self._made_groups
            or len(self._waiting) * self._batch_bytes > _MAX_WAITING_BYTES
        ):
            return
        self._made_groups.add(group)
        stop = (group + 1) * self._size
        numbers = range(
            group * self._size, stop if plan.batches is None else min(stop, plan.batches)
        )
        with suppress(Exception):  # damage in a file is raised by the batch that has it
            spec.prepare()
            table = spec.source.take(np.concatenate([plan.rows(number) for number in numbers]))
            cut = zip(numbers, batches_of([table], plan.rows_per_batch), strict=True)
            made = dict(prepared(spec, [(n, spec.new_batch(rows, n)) for n, rows in cut]))
            output_bytes = sum(getattr(batch.prepared, "nbytes", 0) for batch in made.values())
            self._batch_bytes = (table.nbytes + output_bytes) // len(made)
            self._waiting.update(made)
