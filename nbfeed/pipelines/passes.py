"""One pass over a pipeline, and what is remembered of it."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Self

from nbfeed.findings import DataError, Finding, Report, finding
from nbfeed.findings.user_code import original_error, user_traceback
from nbfeed.findings.wording import counted
from nbfeed.pipelines.pipeline import Pipeline
from nbfeed.pipelines.row_hashes import RowHashes
from nbfeed.pipelines.watchdog import TimedOut
from nbfeed.sources.batches import FlatBatch

STEPS_OF_AN_ENDLESS_PIPELINE = 1000
KEPT_BYTES = 64 << 20

_STEPS_OF_AN_UNKNOWN_LENGTH = 100_000  # such a pipeline may be endless too


def default_steps(pipeline: Pipeline) -> int | None:
    """How many batches a check draws, or None for all."""
    if pipeline.is_endless:
        return STEPS_OF_AN_ENDLESS_PIPELINE
    return _STEPS_OF_AN_UNKNOWN_LENGTH if pipeline.length is None else None


class UnsafeToDrawError(DataError):
    """An epoch would change the user's data."""


class Pass:
    """At most `steps` batches of one epoch. An error in the pipeline ends it, and is kept.

    The pipeline's watchdog ends it if one batch takes too long and, with `is_timed`, if all of them
    together do. With `keeps_batches`, `kept` has the first batches that fit in `KEPT_BYTES`.
    """

    looks_for_end = True  # by drawing one batch more than `steps`

    def __init__(
        self,
        pipeline: Pipeline,
        steps: int | None,
        *,
        is_timed: bool = False,
        epoch: int = 0,
        keeps_batches: bool = False,
    ) -> None:
        self.pipeline, self.watchdog = pipeline, pipeline.watchdog
        self._steps, self._is_timed, self._epoch = steps, is_timed, epoch
        self.sizes: list[int] = []
        self.kept: list[FlatBatch] = []
        self.first_batches: list[FlatBatch] = []
        self.hashes = RowHashes()
        self.has_ended = self.is_out_of_time = False
        self.error: BaseException | None = None
        self._faults: list[Finding] = []
        self._room = KEPT_BYTES if keeps_batches else 0

    def __iter__(self) -> Iterator[FlatBatch]:
        watchdog = self.watchdog
        deadline = watchdog.spent + watchdog.seconds if self._is_timed else math.inf
        try:
            self._faults = [] if self._epoch else watchdog.call(self.pipeline.preflight)
            if not Report(tuple(self._faults)).ok:
                raise UnsafeToDrawError(self._faults)
            with ExitStack() as stack:
                batches = watchdog.call(stack.enter_context, self.pipeline.draw(self._epoch))
                while self.looks_for_end or len(self.sizes) != self._steps:
                    if (batch := watchdog.call(next, batches, None)) is None:
                        self.has_ended = True
                    if batch is None or len(self.sizes) == self._steps:
                        return
                    self._record(batch)
                    yield batch
                    if watchdog.spent > deadline and len(self.sizes) != self.pipeline.length:
                        self.is_out_of_time = True
                        return
        except (Exception, TimedOut) as error:
            if len(self.sizes) != self._steps:  # that batch was only drawn to look for the end
                self.error = error

    @property
    def first_batch(self) -> FlatBatch:
        return self.first_batches[0] if self.first_batches else FlatBatch()

    @property
    def expected_rows(self) -> int | None:
        """An estimate of its rows from its first batch, if the pipeline has a length."""
        if not self.sizes or (length := self.pipeline.length) is None:
            return None
        rows = length if self.pipeline.is_unbatched else length * self.sizes[0]
        return rows if self._steps is None else min(rows, self._steps * self.sizes[0])

    def drawn(self) -> Self:
        """Draw all the batches, and return the pass."""
        deque(self, maxlen=0)
        return self

    @property
    def left_out(self) -> tuple[str, ...]:
        """The report's entry for the batches that were not drawn."""
        if self.has_ended:
            return ()
        undrawn = f"all after the first {counted(len(self.sizes), 'batch')}"
        why = f", which took over {self.watchdog.seconds:g} s (raise timeout for more)"
        return (undrawn + why if self.is_out_of_time else undrawn,)

    @property
    def findings(self) -> list[Finding]:
        """The faults found before the pass, and the failure that ended it early, if any."""
        return [*self._faults, *self._failures()]

    def _failures(self) -> list[Finding]:
        if self.has_ended and not (self.sizes or self._epoch):
            advice = (
                "look for a filter or a skip that leaves no rows, or for "
                f"{self.pipeline.drop_option} with fewer rows than one batch"
            )
            return [finding("input-fn-failed", "the pipeline gives no batches", advice)]
        if (error := self.error) is None or isinstance(error, UnsafeToDrawError):
            return []
        place = f"batch {len(self.sizes)}" + (" of the second epoch" if self._epoch else "")
        frames = user_traceback(error)
        if isinstance(error, TimedOut):
            message = f"the pipeline did not give {place} within {self.watchdog.seconds:g} s"
            advice = "if it is only slow, raise timeout; otherwise find what it waits for"
            return [finding("slow-input", message + frames, advice)]
        message = f"at {place}, the pipeline raised {original_error(error)}"
        advice = (
            "correct your code at the last line above" if frames else self.pipeline.error_advice
        )
        return [finding("input-fn-failed", message + frames, advice)]

    def _record(self, batch: FlatBatch) -> None:
        if len(self.sizes) < 2:
            self.first_batches.append(batch)
        self.sizes.append(batch.rows)
        self.hashes.add(batch)
        if self._room > 0:
            self.kept.append(batch)
            self._room -= batch.nbytes
