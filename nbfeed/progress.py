"""Telling how far long work has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, TypeAlias

from nbfeed.findings.wording import quote

Listener: TypeAlias = Callable[[int, int | None], object]
Progress: TypeAlias = bool | Listener | None

_LONG_WORK_SECONDS = 1.0


@contextmanager
def listening(progress: Progress) -> Iterator[Listener]:
    """A function of `(done, total)`. By default, a bar once work is long and someone watches."""
    if callable(progress):
        yield progress
        return
    if progress not in (None, True, False):
        raise TypeError(f"progress must be None, a bool or a function, but got {quote(progress)}.")
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    is_wanted = is_watched if progress is None else progress
    shown_from = monotonic() + (_LONG_WORK_SECONDS if progress is None else 0)
    bar: Any = None

    def update(done: int, total: int | None) -> None:
        nonlocal bar
        if bar is None and is_wanted and monotonic() >= shown_from:
            from tqdm.auto import tqdm

            bar = tqdm(
                total=total, initial=done, unit=" rows", unit_scale=True, leave=bool(progress)
            )
        if bar is not None:
            bar.update(done - bar.n)

    try:
        yield update
    finally:
        if bar is not None:
            bar.close()
