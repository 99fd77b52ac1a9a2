"""The count of a feed's passes, which makes each pass the next epoch.

A plan never changes. This count is the only state that a feed has, and its adapters share it.
"""

import os
import weakref
from collections.abc import Iterator, MutableSequence
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing.sharedctypes import RawArray
from typing import Any, TypeVar

from nbfeed.feed.plan import Plan
from nbfeed.feed.spec import FeedSpec
from nbfeed.runtime.threads import closed

Item = TypeVar("Item")

_CURRENT, _UPCOMING, _SEED = range(3)
_NO_SEED = -1

_shared: "weakref.WeakSet[Passes]" = weakref.WeakSet()


class Passes:
    """Which epoch the last pass began with, and which the next one will begin with.

    Epochs are counted from the plan's first. `cells` holds the numbers, so that they can be moved
    to shared memory.
    """

    def __init__(self, cells: MutableSequence[int] | None = None) -> None:
        self.cells = [0, 0, _NO_SEED] if cells is None else cells

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy goes on from the same epoch, and counts by itself."""
        return Passes, (list(self.cells),)

    @property
    def current(self) -> int:
        return self.cells[_CURRENT]

    @property
    def upcoming(self) -> int:
        return self.cells[_UPCOMING]

    def begin(self) -> int:
        """Begin a pass and return its epoch. The pass does not count until `count` is called."""
        self.cells[_CURRENT] = epoch = self.upcoming
        return epoch

    def count(self, epoch: int, epochs: int = 1) -> None:
        """Record that the pass which began with `epoch` has used this many epochs."""
        if epoch + epochs > self.upcoming:
            self.cells[_CURRENT], self.cells[_UPCOMING] = epoch, epoch + epochs

    def move_to(self, epoch: int) -> None:
        """Make `epoch` the next one, even if it has been passed."""
        self.cells[_UPCOMING] = epoch

    def adopt_seed(self, seed: int) -> None:
        """Replace a drawn seed by that of another rank, or of the run that is being resumed."""
        self.cells[_SEED] = seed

    @property
    def has_adopted_seed(self) -> bool:
        return self.cells[_SEED] != _NO_SEED

    def seed_of(self, plan: Plan) -> int:
        return self.cells[_SEED] if self.has_adopted_seed else plan.seed

    def seeded(self, spec: FeedSpec) -> FeedSpec:
        """The spec with the adopted seed, if there is one."""
        if (seed := self.seed_of(spec.plan)) == spec.plan.seed:
            return spec
        return replace(spec, plan=replace(spec.plan, seed=seed))

    def counting(self, batches: Iterator[Item], plan: Plan, epoch: int) -> Iterator[Item]:
        """Yield the batches of a pass, and count it once more than the first is asked for.

        A pass with no end uses up each epoch that it has reached.
        """
        counted_to = 0
        with closed(batches) as remaining:
            for number, batch in enumerate(remaining):
                if plan.num_epochs is None and number and number >= counted_to:
                    epochs = -(-plan.span(number)[1] // len(plan.source))
                    counted_to = epochs * len(plan.source) // plan.batch_size - plan.skipped
                    self.count(epoch, epochs)
                yield batch
                if not number:
                    self.count(epoch, plan.num_epochs or 1)
        self.count(epoch, plan.num_epochs or 1)

    @contextmanager
    def uncounted(self, epoch: int) -> Iterator[None]:
        """Make `epoch` the next one for a while, and then put the count back."""
        saved = list(self.cells)
        self.move_to(epoch)
        try:
            yield
        finally:
            self.cells[:] = saved

    def share(self) -> MutableSequence[int]:
        """Move the numbers to shared memory, where worker processes can report a pass."""
        if isinstance(self.cells, list):
            self.cells = RawArray("q", self.cells)
            _shared.add(self)
        return self.cells


def _unshare() -> None:
    """A forked process, such as a rank, counts its own passes."""
    for passes in _shared:
        passes.cells = list(passes.cells)
    _shared.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unshare)
