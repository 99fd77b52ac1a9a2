"""Running the user's pipeline for a view: on the thread of the cells, and between two of them.

A request may arrive on another thread while a cell trains on that pipeline. On the cells' own
thread no cell can start meanwhile, the user's code finds its thread's state, and it can be stopped.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from nbfeed.runtime.jobs import CELL_IS_RUNNING

Result = TypeVar("Result")

_RETRY_SECONDS = 0.2


class CellThread:
    """The thread that made this object. If that runs no event loop, work is done at once."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.current_thread()
        with suppress(RuntimeError):
            self._loop = asyncio.get_running_loop()

    def submit(self, work: Callable[[], Result]) -> "Future[Result]":
        future: Future[Result] = Future()

        def run() -> None:
            if self._loop is not None and CELL_IS_RUNNING.is_set():  # it is at an `await`
                self._loop.call_later(_RETRY_SECONDS, run)
            elif future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)

        if self._loop is None or threading.current_thread() is self._thread:
            run()
        else:
            self._loop.call_soon_threadsafe(run)
        return future
