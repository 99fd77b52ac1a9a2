"""Running work on threads, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 4  # each holds a chunk, and beyond four the one that reads or writes is the limit


def in_order(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map(work, items)`, with a few items under way at once. `Executor.map` takes them all.

    An error in drawing an item comes in its turn, after the results of the items before it.
    """
    errors: list[Exception] = []

    def drawn() -> Iterator[Item]:
        try:
            yield from items
        except Exception as error:
            errors.append(error)

    remaining = drawn()
    first = list(islice(remaining, 2))
    yield from map(work, first) if len(first) < 2 else _on_threads(work, chain(first, remaining))
    if errors:
        raise errors.pop()


def _on_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    pool = ThreadPoolExecutor(threads, "nbfeed")
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
