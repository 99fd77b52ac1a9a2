"""The batches of someone else's pipeline, such as a `tf.data.Dataset` or a torch `DataLoader`."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from nbfeed.columns import Table
from nbfeed.columns.libraries import is_instance
from nbfeed.findings import DataError, Report, finding
from nbfeed.findings.catalogue import in_batches
from nbfeed.findings.errors import explain
from nbfeed.findings.wording import counted
from nbfeed.sources.leaves import Leaf, all_leaves, stacked, without_extras
from nbfeed.sources.memory import collect
from nbfeed.sources.source import Source

STEPS_OF_AN_ENDLESS_PIPELINE = 1000

# One that does not know its length may be endless too.
_STEPS_OF_AN_UNKNOWN_LENGTH = 100_000
_TF_ENDLESS = -1
_ROWS_A_STEP = 128
_TABLE_BYTES, _MAX_BATCHES_PER_TABLE = 16 << 20, 1024


def is_pipeline(value: Any) -> bool:
    is_tf = hasattr(type(value), "as_numpy_iterator") and hasattr(type(value), "cardinality")
    return is_tf or is_instance(value, "torch.utils.data", "DataLoader")


class BatchStream(Source):
    """At most `steps` batches. Of a pipeline that gives single rows, 128 make a step.

    A loader that a feed has made gives its `epoch`, and the feed's count of passes stays as it is.
    """

    def __init__(
        self, batches: Iterable[Any], y: Any = None, steps: int | None = None, epoch: int = 0
    ) -> None:
        self._batches, self._y, self._epoch = batches, y, epoch
        self._steps = _usual_steps(batches) if steps is None else steps
        self.drawn, self.has_ended = 0, False

    @property
    def undrawn(self) -> str:
        return f"all after the first {counted(self.drawn, 'batch', 'batches')}"

    def batches(self) -> Iterator[list[Leaf]]:
        self.drawn, self.has_ended = 0, False
        dataset = getattr(self._batches, "dataset", None)
        with getattr(dataset, "uncounted_pass", nullcontext)(self._epoch):
            batches = self._all_batches()
            for batch in islice(batches, self._steps):
                self.drawn += 1
                yield batch
            self.has_ended = next(batches, None) is None

    def scan(self) -> Iterator[Table]:
        held: list[list[Leaf]] = []
        first_row = size = 0
        for batch in self.batches():
            held.append(batch)
            size += sum(leaf.nbytes for leaf in batch)
            if size > _TABLE_BYTES or len(held) == _MAX_BATCHES_PER_TABLE:
                yield (table := self.table_of(held).starting_at(first_row))
                held, first_row, size = [], first_row + table.rows, 0
        if held or not self.drawn:
            yield self.table_of(held).starting_at(first_row)

    def table_of(self, batches: list[list[Leaf]]) -> Table:
        x, y = stacked(batches)
        if y is not None and self._y is not None:
            raise TypeError("These batches already hold their targets. Leave y out.")
        return collect(x, self._y if y is None else y)

    def skipping_errors(self) -> "BatchStream":
        return _ErrorSkippingStream(self._batches, self._y, self._steps)

    def review(self, report: Report) -> Report:
        findings = list(map(in_batches, report.findings))
        if self.has_ended:
            return replace(report, findings=tuple(findings))
        # It may have begun again, and then its rows repeat through no fault.
        kept = tuple(found for found in findings if found.code != "duplicate-rows")
        return Report(
            kept, tuple(dict.fromkeys((*report.left_out, "duplicate-rows", self.undrawn)))
        )

    def _all_batches(self) -> Iterator[list[Leaf]]:
        found: Iterator[list[Leaf]] = map(all_leaves, self._batches)
        if (first := next(found, None)) is None:
            return
        found = chain([first], found)
        if not _gives_single_rows(self._batches, without_extras(first)):
            yield from found
            return
        while rows := list(islice(found, _ROWS_A_STEP)):
            yield _batched(rows)


class _ErrorSkippingStream(BatchStream):
    def _all_batches(self) -> Iterator[list[Leaf]]:
        try:
            yield from super()._all_batches()
        except Exception as error:
            message = f"the pipeline raised {explain(error)} at batch {self.drawn}"
            advice = "for the full traceback, iterate it yourself"
            raise DataError([finding("input-fn-failed", message, advice)]) from error


def _usual_steps(batches: Any) -> int | None:
    if hasattr(batches, "cardinality"):
        length = int(batches.cardinality())
        if length == _TF_ENDLESS:
            return STEPS_OF_AN_ENDLESS_PIPELINE
        return _STEPS_OF_AN_UNKNOWN_LENGTH if length < 0 else None
    try:
        len(batches)
    except TypeError:
        return _STEPS_OF_AN_UNKNOWN_LENGTH
    return None


def _gives_single_rows(batches: Any, first: list[Leaf]) -> bool:
    """A batch would hold no single values, and no arrays that differ in length."""
    if not is_pipeline(batches) or getattr(batches, "batch_sampler", None) is not None:
        return False
    return len({leaf.array.shape[:1] for leaf in first}) > 1 or any(
        leaf.array.ndim == 0 for leaf in first
    )


def _batched(rows: list[list[Leaf]]) -> list[Leaf]:
    def with_row_axis(leaf: Leaf) -> Leaf:
        return replace(leaf, array=leaf.array[None])

    sides = stacked([list(map(with_row_axis, row)) for row in rows])
    return [
        Leaf(key, array, bool(is_target))
        for is_target, side in enumerate(sides)
        for key, array in (side or {}).items()
    ]
