"""Inside a feed: a table, a plan of its rows, and the steps that each batch goes through."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from nbfeed.columns import Array, Table
from nbfeed.engine.padding import Padding
from nbfeed.engine.plan import Plan
from nbfeed.findings.wording import at_rows


@dataclass(frozen=True)
class MapStep:
    function: Callable[..., Any]

    def __call__(self, batch: Any) -> Any:
        return self.function(*batch) if isinstance(batch, tuple) else self.function(batch)

    def __str__(self) -> str:
        return f"map({getattr(self.function, '__name__', type(self.function).__name__)})"


@dataclass(frozen=True)
class Pipeline:
    table: Table
    plan: Plan
    steps: tuple[MapStep | Padding, ...] = ()

    def once(self) -> "Pipeline":
        return replace(self, plan=self.plan.once())

    def source_batch(self, rows: Array) -> Any:
        return self.table.layout.nest([column.data.batch(rows) for column in self.table.columns])

    def finish(self, batch: Any, number: int, rows: Array) -> Any:
        for step in self.steps:
            try:
                batch = step(batch)
            except Exception as error:
                error.add_note(f"In {step}, on batch {number} (source {at_rows(rows, len(rows))}).")
                raise
        return batch

    def batches(self) -> Iterator[tuple[Array, Any]]:
        """Each batch, after its source positions."""
        nest = self.table.layout.nest
        batchers = [column.data.batcher() for column in self.table.columns]
        for number, rows in enumerate(self.plan.each_batch()):
            yield rows, self.finish(nest([take(rows) for take in batchers]), number, rows)
