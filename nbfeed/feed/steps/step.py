"""The base class of a feed's steps."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar, Self

from nbfeed.feed.steps.batch import Batch
from nbfeed.schema.fields import Schema


class Step(ABC):
    """Work on one batch at a time. Other modules ask what a step keeps, and not for its class.

    `keeps_rows` says that the same rows come out, in the same order, and that columns which the
    step does not name are untouched. A user's function promises none of that.
    """

    keeps_rows: ClassVar[bool] = True

    @abstractmethod
    def output(self, schema: Schema) -> Schema | None:
        """The schema of what it makes of such batches, or None if that is not known beforehand."""

    @abstractmethod
    def apply(self, batch: Batch) -> None:
        """Replace `batch.value` by the step's result."""

    @property
    def rows_at_once(self) -> int:
        """How many rows `prepare` should get, or 0 if one batch at a time is as quick."""
        return 0

    def prepare(self, batches: Sequence[Batch]) -> None:
        """Work on several batches together, and leave each its share in `batch.prepared`."""
        return

    @property
    def padded_keys(self) -> Collection[str]:
        """The columns of lists that it makes dense."""
        return ()

    @property
    def decoded_keys(self) -> Collection[str]:
        """The columns of images that it decodes."""
        return ()

    def takes(self, name: str, positional: int) -> bool:
        """Whether it asks for `rng` or `weights`, beside a batch of so many parts."""
        return False

    def keeping_order_for(self, purpose: str) -> Self:
        """The step, but raising if it is seen to reorder rows, which would mislead `purpose`."""
        return self

    def widened(self) -> Self:
        """The step, but adding 1 to each axis whose length it takes from the batch."""
        return self
