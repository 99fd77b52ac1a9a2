"""A time limit on calls into the user's pipeline, which may be stuck."""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, TypeVar

Result = TypeVar("Result")

DEFAULT_TIMEOUT = 30.0

_POLL_SECONDS = 0.1


class TimedOut(BaseException):
    """A call was interrupted. It is no `Exception`, so that a loop of retries does not catch it."""


class Watchdog:
    """Interrupts a call that takes over `seconds`. `spent` is the time of all calls so far.

    The user's code stays on the caller's thread, whose state it may depend on. So only a signal
    can interrupt it, which needs the main thread, and does not work on Windows.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds, self.spent = seconds, 0.0
        self._started: float | None = None

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        outer, self._started = self._started, (started := monotonic())
        try:
            return function(*arguments)
        finally:
            self._started = outer and monotonic()
            self.spent += 0 if outer else monotonic() - started

    @contextmanager
    def running(self) -> Iterator[None]:
        main = threading.main_thread()
        can_interrupt = threading.current_thread() is main and hasattr(signal, "pthread_kill")
        if not can_interrupt or self.seconds == math.inf:
            yield
            return
        stop = threading.Event()

        def poll() -> None:
            while not stop.wait(_POLL_SECONDS):
                if self._is_overdue():
                    signal.pthread_kill(main.ident or 0, signal.SIGURG)

        # SIGURG is ignored by default, so one that comes late does no harm.
        previous = signal.signal(signal.SIGURG, self._interrupt)
        thread = threading.Thread(target=poll, name="nbfeed-watchdog", daemon=True)
        try:
            thread.start()
            yield
        finally:
            stop.set()
            thread.join()
            signal.signal(signal.SIGURG, previous or signal.SIG_DFL)

    def _is_overdue(self) -> bool:
        started = self._started
        return started is not None and monotonic() - started > self.seconds

    def _interrupt(self, *_: Any) -> None:
        if self._is_overdue():
            self._started = monotonic()  # the user's clean-up gets time of its own
            raise TimedOut
