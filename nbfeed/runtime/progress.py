"""Telling how far long work has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock, current_thread, main_thread
from time import monotonic
from typing import Any, TypeAlias

from nbfeed.findings.wording import quote

Listener: TypeAlias = Callable[[int, int | None], object]
Progress: TypeAlias = bool | Listener | None
Advance: TypeAlias = Callable[[int], None]

_LONG_WORK_SECONDS = 1.0

_is_declined = ContextVar("is_declined", default=False)


@contextmanager
def listening(progress: Progress, unit: str = " rows") -> Iterator[Listener]:
    """A function of `(done, total)`. By default, a bar once work is long and someone watches."""
    if callable(progress):
        yield progress
        return
    if progress not in (None, True, False):
        raise TypeError(f"progress must be None, a bool or a function, but got {quote(progress)}.")
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    # The widget and the viewer work on other threads, and show their own progress.
    is_awaited = current_thread() is main_thread() and not _is_declined.get()
    is_wanted = is_watched and is_awaited if progress is None else progress
    shown_from = monotonic() + (_LONG_WORK_SECONDS if progress is None else 0)
    bar: Any = None

    def update(done: int, total: int | None) -> None:
        nonlocal bar
        if bar is None and is_wanted and monotonic() >= shown_from:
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
                bar.total = None  # or one that is short of it would stay in a notebook, in red
            bar.close()


@contextmanager
def advancing(total: int, unit: str) -> Iterator[Advance]:
    """The default bar, as a function of the amount just done, which any thread may call."""
    lock, done = Lock(), 0

    def advance(amount: int) -> None:
        nonlocal done
        with lock:
            tell(done := done + amount, total)

    with listening(None, unit) as tell:
        yield advance


@contextmanager
def respecting(progress: Progress) -> Iterator[None]:
    """A caller who has declined the bar gets none for the work on the way either."""
    token = _is_declined.set(progress is False or callable(progress))
    try:
        yield
    finally:
        _is_declined.reset(token)
