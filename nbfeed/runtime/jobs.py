"""Background jobs: long work on a thread, which the UI polls until it ends."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from nbfeed.findings import DataError
from nbfeed.findings.errors import plain_message
from nbfeed.findings.wording import printable
from nbfeed.runtime.progress import ProgressCallback

Result = TypeVar("Result")

PATIENCE_SECONDS = 0.1  # how long a reply waits for a job, so that short ones never show as running
CELL_IS_RUNNING = threading.Event()  # while set, the UI's requests may be queued in the kernel


class CancelledError(Exception):
    """Raised inside a job's work once the job has been cancelled."""


class Job(Generic[Result]):
    """A call of `work(job)` that starts on first use, and that can be polled and cancelled.

    `progress` holds the text to show and the fraction that is done, or None if that is unknown.
    Cancelling takes effect when the work next reports its progress.
    """

    def __init__(
        self, work: "Callable[[Job[Result]], Result]", is_in_background: bool = True
    ) -> None:
        self._work, self._is_in_background = work, is_in_background
        self._start_once, self._over = threading.Lock(), threading.Event()
        self._is_cancelled = False
        self.result: Result | None = None
        self.error: BaseException | None = None
        self.progress: tuple[str, float | None] = ("", None)

    @property
    def is_over(self) -> bool:
        return self._over.is_set()

    def start(self) -> None:
        if not self._start_once.acquire(blocking=False):
            return
        if self._is_in_background:
            threading.Thread(target=self._run, name="nbfeed", daemon=True).start()
            return
        self._run()
        if isinstance(self.error, KeyboardInterrupt):
            raise self.error

    def finishes_within(self, seconds: float | None) -> bool:
        self.start()
        return self._over.wait(seconds)

    def wait(self) -> Result:
        self.finishes_within(None)
        if self.error is not None:
            raise self.error
        assert self.result is not None
        return self.result

    def reporter(
        self, label: str, detail: Callable[[int, int], str] | None = None
    ) -> ProgressCallback:
        """A progress callback that shows `label`, and then `detail(done, total)` if given."""

        def report(done: int, total: int | None) -> None:
            self.raise_if_cancelled()
            text = label if detail is None or total is None else f"{label}: {detail(done, total)}"
            self.progress = text, min(done / total, 1) if total else None

        return report

    def begin(self, label: str) -> None:
        """Show `label` for a stage of unknown length."""
        self.reporter(label)(0, None)

    def raise_if_cancelled(self) -> None:
        if self._is_cancelled:
            raise CancelledError

    def cancel(self) -> None:
        self._is_cancelled = True

    def _run(self) -> None:
        try:
            self.result = self._work(self)
        except BaseException as error:
            self.error = error
        finally:
            self._over.set()


def error_text(error: BaseException) -> str:
    """An exception as text for the UI. Those from the user's code are prefixed with their type."""
    notes = getattr(error, "__notes__", [])
    is_ours = isinstance(error, DataError | OSError) or (type(error) is ValueError and not notes)
    lines = [plain_message(error) if is_ours else f"{type(error).__name__}: {error}", *notes]
    return "\n".join(map(printable, "\n".join(lines)[:4000].split("\n")))
