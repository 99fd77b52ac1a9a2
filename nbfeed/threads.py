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
_MOST_CORES = 16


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


def all_at_once(work: Callable[[int], object], count: int, on_threads: bool = True) -> None:
    """Call `work` with each number below `count`, on every core. It keeps its own results."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    helpers, numbers = (min(cores or 1, count, _MOST_CORES) - 1) * on_threads, iter(range(count))

    def run() -> None:
        try:
            for number in numbers:
                work(number)
        finally:  # after an error or Ctrl+C, the other threads find nothing left to do
            deque(numbers, maxlen=0)

    # A pool that outlived the call would hang in a forked worker of a DataLoader.
    with ThreadPoolExecutor(max(helpers, 1), "nbfeed") as pool:
        started = [pool.submit(run) for _ in range(helpers)]
        run()
    for one in started:
        one.result()
