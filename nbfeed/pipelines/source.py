"""A pipeline's batches as a source, with rows numbered as they come."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from nbfeed.columns import Table
from nbfeed.pipelines.mixing import Mixing
from nbfeed.pipelines.passes import Pass
from nbfeed.sources.batches import FlatBatch
from nbfeed.sources.blocks import BatchSource
from nbfeed.sources.memory import collect, with_targets


class PipelineSource(BatchSource):
    """The rows of `batches`, which are read once. `y` is data, or names some of their keys."""

    def __init__(self, batches: Iterable[FlatBatch], y: Any = None) -> None:
        super().__init__()
        self._batches, self._y = batches, y
        self.mixing = Mixing()

    def scan(self) -> Iterator[Table]:
        first_row, block = 0, None
        for block in self.blocks(self._batches):
            table = self.table_of(block)
            if table.targets and self._y is not None:
                raise TypeError("These batches already hold their targets. Leave y out.")
            table = with_targets(table, self._y).starting_at(first_row)
            self.mixing.update(table, block.sizes)
            yield table
            first_row += table.rows
        if block is None:
            yield collect({})
        # A framework's own collate function gives every array one length.
        self.length_mismatch = self.length_mismatch and replace(
            self.length_mismatch, severity="error"
        )


class PassSource(PipelineSource):
    """The rows of a pass, for a profile or a comparison. An error in the pipeline is raised."""

    def __init__(self, one_pass: Pass, y: Any) -> None:
        super().__init__(one_pass, y)
        self._pass = one_pass

    @property
    def unread(self) -> tuple[str, ...]:
        return (*self._pass.left_out, *self.left_out)

    def scan(self) -> Iterator[Table]:
        yield from super().scan()
        if self._pass.error is not None:
            raise self._pass.error
