"""Making a fork wait for requests in flight, such as those that read ahead.

pyarrow holds a lock for each. A child would inherit it held, and hang as soon as it connects.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_MAX_WAIT_SECONDS = 60.0


class _Requests:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._count, self._change = 0, threading.Condition()

    @contextmanager
    def in_flight(self) -> Iterator[None]:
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
        self._change.wait_for(lambda: not self._count, _MAX_WAIT_SECONDS)

    def resume(self) -> None:
        self._change.release()


_requests = _Requests()
in_flight = _requests.in_flight

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_requests.pause, after_in_parent=_requests.resume, after_in_child=_requests.forget
    )
