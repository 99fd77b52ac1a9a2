"""A user's function, as a step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nbfeed.feed.steps.batch import Batch
from nbfeed.schema.fields import Schema


@dataclass(frozen=True)
class Map:
    function: Callable[..., Any]

    def __str__(self) -> str:
        return f"map({getattr(self.function, '__name__', type(self.function).__name__)})"

    def output(self, schema: Schema) -> None:
        """Only its batches will tell."""

    def apply(self, batch: Batch) -> None:
        value, batch.is_mapped = batch.value, True
        batch.value = self.function(*value) if isinstance(value, tuple) else self.function(value)
