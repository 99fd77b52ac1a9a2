"""A user's function, as a step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from nbfeed.feed.steps.batch import Batch
from nbfeed.findings.wording import counted
from nbfeed.schema.fields import Schema


@dataclass(frozen=True)
class Map:
    function: Callable[..., Any]
    _several: set[int] = field(default_factory=set, init=False, compare=False)

    def __str__(self) -> str:
        return f"map({getattr(self.function, '__name__', type(self.function).__name__)})"

    def output(self, schema: Schema) -> None:
        """The schema of a function's output cannot be known beforehand."""

    def apply(self, batch: Batch) -> None:
        value, batch.is_mapped, batch.several = batch.value, True, self._several
        batch.value = self.function(*value) if isinstance(value, tuple) else self.function(value)
        if batch.weights is not None:
            _require_same_rows(batch)


def _require_same_rows(batch: Batch) -> None:
    if not isinstance(batch.value, tuple) or len(batch.value) != 2:
        raise ValueError(
            "This feed has weights, which go around its maps. So a map must return "
            "(features, target), and nothing else."
        )
    for side in batch.sides():
        for part in side.values() if isinstance(side, Mapping) else [side]:
            shape: Any = (len(part),) if isinstance(part, list) else getattr(part, "shape", ())
            if len(shape) and shape[0] != batch.rows:
                raise ValueError(
                    f"The map gave {counted(shape[0], 'row')} for {batch.rows:,}, so the weights "
                    "no longer fit. Choose rows with filter or select."
                )
