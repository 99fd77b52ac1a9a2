"""A user's function, as a step."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from nbfeed.feed.steps.batch import Batch
from nbfeed.schema.fields import Schema


@dataclass(frozen=True)
class Map:
    function: Callable[..., Any]
    _several: set[int] = field(default_factory=set, init=False, compare=False)

    def __str__(self) -> str:
        return f"map({getattr(self.function, '__name__', type(self.function).__name__)})"

    def output(self, schema: Schema) -> None:
        """Only its batches will tell."""

    def apply(self, batch: Batch) -> None:
        value, batch.is_mapped, batch.several = batch.value, True, self._several
        batch.value = self.function(*value) if isinstance(value, tuple) else self.function(value)
