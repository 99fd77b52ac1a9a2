"""Honouring a click on Cancel that reaches the kernel late, behind a running cell."""

import threading
from typing import Any

from nbfeed.runtime.jobs import CELL_IS_RUNNING, PATIENCE_SECONDS, Job

_SECONDS_OF_NO_VIEW = 3.0


class CancelOffer:
    """The time in which a view shows Cancel. No file is replaced until the view knows it is over.

    A click can wait behind a running cell. But requests keep their order, so once a view has
    heard that the offer is over and asks again, no Cancel can still be on its way.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._is_over, self._replies_due = False, 0

    def reply(self) -> bool:
        """Whether a view may go on showing Cancel."""
        with self._changed:
            self._replies_due = max(self._replies_due - 1, 0) if self._is_over else 2
            self._changed.notify()
            return not self._is_over

    def end(self, job: Job[Any], waits: bool) -> None:
        unwatched = 0.0
        with self._changed:
            self._is_over = True
            while waits and self._replies_due and unwatched < _SECONDS_OF_NO_VIEW:
                self._changed.wait(PATIENCE_SECONDS)
                unwatched = 0 if CELL_IS_RUNNING.is_set() else unwatched + PATIENCE_SECONDS
        job.reporter("Putting the files in place")(1, 1)
