"""A fork waits for the requests that are under way, such as those that read ahead.

pyarrow holds a lock for each. A child would inherit it held, and hang as soon as it connects.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_WAIT = 60.0


class _Requests:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._count, self._change = 0, threading.Condition()

    @contextmanager
    def under_way(self) -> Iterator[None]:
        with self._change:
            self._count += 1
        try:
            yield
        finally:
            with self._change:
                self._count -= 1
                self._change.notify_all()

    def pause(self) -> None:
        self._change.acquire()
        self._change.wait_for(lambda: not self._count, _LONGEST_WAIT)

    def resume(self) -> None:
        self._change.release()


_requests = _Requests()
under_way = _requests.under_way

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_requests.pause, after_in_parent=_requests.resume, after_in_child=_requests.forget
    )
