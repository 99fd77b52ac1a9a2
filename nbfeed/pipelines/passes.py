"""One pass over a pipeline, and what is remembered of it."""

from collections.abc import Iterator
from itertools import islice

from nbfeed.findings import Finding, finding
from nbfeed.findings.errors import explain
from nbfeed.findings.wording import counted
from nbfeed.pipelines.pipeline import Pipeline
from nbfeed.pipelines.row_hashes import RowHashes
from nbfeed.sources.batches import FlatBatch

STEPS_OF_AN_ENDLESS_PIPELINE = 1000
KEPT_BYTES = 64 << 20

_STEPS_OF_AN_UNKNOWN_LENGTH = 100_000  # such a pipeline may be endless too


def default_steps(pipeline: Pipeline) -> int | None:
    """How many batches a check draws, or None for all."""
    if pipeline.is_endless:
        return STEPS_OF_AN_ENDLESS_PIPELINE
    return _STEPS_OF_AN_UNKNOWN_LENGTH if pipeline.length is None else None


class Pass:
    """At most `steps` batches of one epoch. An error in the pipeline ends it, and is kept.

    With `keeps_batches`, `kept` holds the first batches, as many as fit in `KEPT_BYTES`.
    """

    looks_for_end = True  # by drawing one batch more than `steps`

    def __init__(
        self, pipeline: Pipeline, steps: int | None, *, epoch: int = 0, keeps_batches: bool = False
    ) -> None:
        self.pipeline, self._steps, self._epoch = pipeline, steps, epoch
        self.sizes: list[int] = []
        self.kept: list[FlatBatch] = []
        self.hashes = RowHashes()
        self.has_ended = False
        self.error: Exception | None = None
        self._room = KEPT_BYTES if keeps_batches else 0

    def __iter__(self) -> Iterator[FlatBatch]:
        try:
            with self.pipeline.open(self._epoch) as elements:
                batches = self.pipeline.batches(elements)
                for batch in islice(batches, self._steps):
                    self._record(batch)
                    yield batch
                may_go_on = len(self.sizes) == self._steps and not self.looks_for_end
                self.has_ended = not may_go_on and next(batches, None) is None
        except Exception as error:
            self.error = error

    @property
    def left_out(self) -> tuple[str, ...]:
        """Words for the batches that were not drawn."""
        drawn = counted(len(self.sizes), "batch", "batches")
        return () if self.has_ended else (f"all after the first {drawn}",)

    @property
    def findings(self) -> list[Finding]:
        """The reason why it ended early, if that is a fault."""
        if self.error is None:
            return []
        message = f"the pipeline raised {explain(self.error)} at batch {len(self.sizes)}"
        return [finding("input-fn-failed", message, "for the full traceback, iterate it yourself")]

    def _record(self, batch: FlatBatch) -> None:
        self.sizes.append(batch.rows)
        self.hashes.add(batch)
        if self._room > 0:
            self.kept.append(batch)
            self._room -= batch.nbytes
