"""The batches of someone else's pipeline, as rows numbered as they come."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from nbfeed.columns import Table
from nbfeed.findings import Report
from nbfeed.findings.symptoms import symptoms_of, without
from nbfeed.pipelines.outputs.blocks import BatchRows, Block
from nbfeed.pipelines.outputs.mixing import Mixing
from nbfeed.pipelines.outputs.shuffling import ShuffleProbe, largest_buffer
from nbfeed.schema.fields import Form, Role
from nbfeed.sources.leaves import Leaf, without_extras
from nbfeed.sources.memory import collect, with_targets

Batches = Iterable[list[Leaf]]


class DrawnRows(BatchRows):
    """`batches` is read once. `y` is data, or names some of their keys."""

    def __init__(self, batches: Batches, y: Any = None) -> None:
        super().__init__()
        self._batches, self._y = batches, y
        self._mixing, self._probe = Mixing(), ShuffleProbe(y)
        self.is_read = False

    def scan(self) -> Iterator[Table]:
        first_row, block = 0, None
        for block in self._blocks():
            table = self.table_of(block)
            if table.targets and self._y is not None:
                raise TypeError("These batches already hold their targets. Leave y out.")
            table = with_targets(table, self._y).starting_at(first_row)
            self._mixing.update(table, block.sizes)
            yield table
            first_row += table.rows
        if block is None:
            yield collect({}, self._y)
        self.is_read = True

    def review(self, report: Report) -> Report:
        self.uneven = self.uneven and replace(self.uneven, severity="error")
        return super().review(report)

    def with_order(
        self, report: Report, pipeline: Any, again: Callable[[], Batches], has_ended: bool
    ) -> Report:
        """The report with any weak shuffle in place of its symptoms. `again` starts a new pass."""
        weak = self._mixing.findings(largest_buffer(pipeline), has_ended)
        if not (weak and self._probe.is_shuffled(pipeline, again)):
            return report
        kept = without(report.findings, symptoms_of(weak))
        return replace(report, findings=(*kept, *weak))

    def _blocks(self) -> Iterator[Block]:
        block = None
        for number, batch in enumerate(map(without_extras, self._batches)):
            self._probe.add(batch)
            arrays = {
                (Role.TARGET if leaf.is_target else Role.FEATURE, leaf.key): leaf.array
                for leaf in batch
                if leaf.array.ndim
            }
            for leaf in batch if 0 < len(arrays) < len(batch) else ():
                if not leaf.array.ndim:
                    self.leave_out(leaf.key, "is one value for a whole batch")
            rows = self.aligned(arrays, number)
            if block is not None and (block.is_full or block.names != tuple(arrays)):
                yield block
                block = None
            block = block or Block(tuple(arrays), _forms(batch))
            block.add(arrays, rows)
        if block is not None:
            yield block


def _forms(batch: list[Leaf]) -> dict[Role, Form]:
    forms: dict[Role, Form] = {}
    for role, bare in zip(Role, ("features", "target"), strict=False):
        keys = [leaf.key for leaf in batch if leaf.is_target == (role is Role.TARGET)]
        if keys or role is Role.FEATURE:
            forms[role] = "array" if keys == [bare] else "dict"
    return forms
