"""Batches by number, from files that can only be read forwards."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nbfeed.feed.pipeline import Pipeline
from nbfeed.feed.steps.batch import Batch

_MOST_JUMPS = 16


class Cursor:
    """It goes on iterating while the numbers come in order. Each jump may replay a file."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pipeline: Pipeline | None = None
        self._batches: Iterator[Batch] = iter(())
        self._next = self._jumps = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Cursor, ()

    def batch(self, pipeline: Pipeline, number: int) -> Batch:
        if pipeline.source.has_random_access:
            return pipeline.batch(number)
        with self._lock:
            if pipeline is not self._pipeline or number != self._next:
                self._jumps = self._jumps + 1 if pipeline is self._pipeline and number else 0
                if self._jumps > _MOST_JUMPS:
                    raise ValueError(
                        "These compressed files can only be read forwards, but Keras asks for "
                        "batches out of order. Pass shuffle=False to fit, and use one worker; or "
                        "open them with cache=."
                    )
                plan = replace(pipeline.plan, skipped=pipeline.plan.skipped + number)
                self._pipeline, self._batches = pipeline, replace(pipeline, plan=plan).batches()
            self._next = number + 1
            return next(self._batches)
