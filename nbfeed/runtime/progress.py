"""Progress of long work, which is always reported by calling `progress(done, total)`.

The callback may be a user's function, a bar from `progress_bar`, or a `Job.reporter`. `done` is
cumulative, and `total` is None if it is unknown. A callback stops the work by raising.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import current_thread, main_thread
from time import monotonic
from typing import Any, TypeAlias

from nbfeed.findings.wording import quote

ProgressCallback: TypeAlias = Callable[[int, int | None], object]
Progress: TypeAlias = bool | ProgressCallback | None  # a user's `progress=` argument

_LONG_WORK_SECONDS = 1.0

_bars_are_off = ContextVar("bars_are_off", default=False)


def no_progress(done: int, total: int | None) -> None:
    """The callback that reports nothing."""


@contextmanager
def progress_bar(
    progress: Progress = None, unit: str = " rows", *, seconds_spent: float = 0.0
) -> Iterator[ProgressCallback]:
    """Yield the callback for a `progress=` argument, which counts in `unit`.

    True shows a bar and False shows none. None shows one in a notebook or a terminal, once the work
    has taken a second, counting the `seconds_spent` before. A function is yielded as it is.
    """
    if callable(progress):
        yield progress
        return
    if progress not in (None, True, False):
        raise TypeError(f"progress must be None, a bool or a function, but got {quote(progress)}.")
    is_interactive = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    # The widget and the viewer work on other threads, and show their own progress.
    is_allowed = current_thread() is main_thread() and not _bars_are_off.get()
    shows_bar = is_interactive and is_allowed if progress is None else progress
    shown_from = monotonic() + (_LONG_WORK_SECONDS - seconds_spent if progress is None else 0)
    bar: Any = None

    def update(done: int, total: int | None) -> None:
        nonlocal bar
        if bar is None and shows_bar and monotonic() >= shown_from:
            from tqdm.auto import tqdm

            scales = total is None or total >= 1000
            bar = tqdm(
                total=total, initial=done, unit=unit, unit_scale=scales, leave=bool(progress)
            )
        if bar is not None:
            bar.update(done - bar.n)

    try:
        yield update
    finally:
        if bar is not None:
            if progress is None:
                bar.total = None  # a notebook would keep an unfinished bar, in red
            bar.close()


@contextmanager
def nested_bars_follow(progress: Progress) -> Iterator[None]:
    """Turn off the default bars within the block, if `progress` is False or a function."""
    token = _bars_are_off.set(progress is False or callable(progress))
    try:
        yield
    finally:
        _bars_are_off.reset(token)
