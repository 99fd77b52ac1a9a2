"""A pipeline's batches as a source, with rows numbered as they come."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from nbfeed.columns import Table
from nbfeed.columns.table import concat_tables
from nbfeed.findings import DataError, finding
from nbfeed.findings.wording import quote
from nbfeed.pipelines.mixing import Mixing
from nbfeed.pipelines.passes import Pass
from nbfeed.pipelines.pipeline import Pipeline
from nbfeed.pipelines.probing import Probing
from nbfeed.runtime.progress import ProgressCallback, no_progress, progress_bar
from nbfeed.schema.fields import Role
from nbfeed.sources.batches import FlatBatch
from nbfeed.sources.blocks import BatchSource
from nbfeed.sources.memory import collect, names_columns, with_targets

_WRONG_IN_AN_EXPORT = "worker-duplicates", "transposed-batch"


class PipelineSource(BatchSource):
    """The rows of a pass, or of only its `batches`. `y` is data, or names some of their keys."""

    is_read_once = True

    def __init__(self, one_pass: Pass, y: Any, batches: Iterable[FlatBatch] | None = None) -> None:
        super().__init__()
        self._pass, self._batches, self._y = one_pass, batches or one_pass, y
        self.pipeline, self.mixing = one_pass.pipeline, Mixing()
        self._report: ProgressCallback = no_progress
        if self.pipeline.shuffles and not names_columns(y):
            raise TypeError(
                "The pipeline shuffles, so its rows cannot be paired with those of y. Have it "
                "yield its targets too."
            )

    @property
    def expected_rows(self) -> int | None:
        return self._pass.expected_rows

    def scan_with_progress(self, report: ProgressCallback) -> Iterator[Table]:
        self._report = report  # after each batch, since one table may hold a whole slow epoch
        return self.scan()

    def _reported_batches(self) -> Iterator[FlatBatch]:
        done, total = 0, None
        for number, batch in enumerate(self._batches):
            done += self._pass.sizes[-1]
            total = total if number else self.expected_rows
            self._report(done, total and max(total, done))
            yield batch

    def scan(self) -> Iterator[Table]:
        first_row, blocks = 0, self.blocks(self._reported_batches())
        parts: Iterable[tuple[Table, list[int]]] = ((self.table_of(b), b.sizes) for b in blocks)
        if not names_columns(self._y) and (parts := list(parts)):  # y pairs with all the rows
            whole = concat_tables([table for table, _ in parts], self.widen)
            parts = [(whole, [size for _, sizes in parts for size in sizes])]
        table = None
        for table, sizes in parts:
            if table.targets and self._y is not None:
                raise TypeError("These batches already hold their targets. Leave y out.")
            table = with_targets(table, self._y).starting_at(first_row)
            self.mixing.update(table, sizes)
            yield table
            first_row += table.rows
        if table is None:
            yield collect({})
        # A framework's own collate function gives every array one length.
        self.length_mismatch = self.length_mismatch and replace(
            self.length_mismatch, severity="error"
        )


class PassSource(PipelineSource):
    """The rows of a pass, for a profile or a comparison. An error in the pipeline is raised."""

    @property
    def unread(self) -> tuple[str, ...]:
        return (*self._pass.left_out, *self.left_out)

    def scan(self) -> Iterator[Table]:
        tables, callers_report = super().scan(), self._report
        # Readers look at the first table before they start a bar, and it may take long.
        with progress_bar() as self._report:
            first = iter([next(tables)])
        self._report = callers_report
        for table in chain(first, tables):
            if self._pass.error is None:
                yield table
        if self._pass.error is not None:
            raise self._pass.error


class ExportSource(PassSource):
    """One whole epoch, to store. What a check would leave out of a batch is refused."""

    def __init__(self, pipeline: Pipeline, y: Any) -> None:
        if pipeline.is_endless:
            raise ValueError(
                "An endless pipeline cannot be exported. Leave repeat() out, or end it with take()."
            )
        super().__init__(Pass(pipeline, None), y)

    def scan(self) -> Iterator[Table]:
        yield from super().scan()
        probing, probes = Probing(self._pass, self._y), self._pass.pipeline.probes()
        probing.run({code: probes[code] for code in _WRONG_IN_AN_EXPORT if code in probes})
        self.findings = tuple(replace(fault, severity="warning") for fault in probing.findings)

    def aligned(self, batch: FlatBatch, number: int) -> FlatBatch:
        third = {name: array for name, array in batch.arrays.items() if name[0] is Role.WEIGHT}
        are_weights = all(
            a.shape == (batch.rows,) and a.dtype.kind in "biuf" for a in third.values()
        )
        if batch.forms.get(Role.WEIGHT) == "dict" or not are_weights:
            raise ValueError(
                "An export stores a batch's third part as weights, one number a row, and this one "
                "is something else. Have the pipeline return a dict, and name the targets with y."
            )
        for (_, key), value in batch.others.items():
            message = (
                f"in batch {number}, {quote(key)} is a {type(value).__name__} with no row axis"
            )
            advice = "leave it out of the batch, or give it one value for each row"
            raise DataError([finding("scalar-column", message, advice, keys=[key])])
        super().aligned(batch, number)
        if self.length_mismatch is not None:
            raise DataError([replace(self.length_mismatch, severity="error")])
        return batch
