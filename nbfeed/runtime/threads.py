"""Running work on threads, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice, takewhile
from threading import Event
from types import GeneratorType
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 4  # each holds a chunk, and beyond four the one that reads or writes is the limit
_MOST_CORES = 16


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], draws_ahead: bool = False
) -> Iterator[Result]:
    """`map(work, items)`, with a few items under way at once. `Executor.map` takes them all.

    An error in drawing an item comes in its turn, after the results of the items before it. With
    `draws_ahead`, the threads draw the items too, one at a time, so none should take long to come.
    """
    errors: list[Exception] = []

    def drawn() -> Iterator[Item]:
        try:
            yield from items
        except Exception as error:
            errors.append(error)

    with closed(drawn()) as remaining:
        first = deque(islice(remaining, 2))
        is_short = len(first) < 2
        every = chain((first.popleft() for _ in range(len(first))), remaining)
        if is_short:
            yield from map(work, every)
        elif draws_ahead:
            with closed(_on_threads(_drawing(work, every))) as results:
                for (result,) in takewhile(bool, results):
                    yield result
        else:
            yield from _on_threads(partial(work, item) for item in every)
    if errors:
        raise errors.pop()


@contextmanager
def closed(items: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """Ends a generator, with its threads and files, though a traceback may still refer to it."""
    remaining = iter(items)
    try:
        yield remaining
    finally:
        # In a forked child, one that a thread of the parent was in is running for good.
        if isinstance(remaining, GeneratorType) and not remaining.gi_running:
            remaining.close()


def _drawing(
    work: Callable[[Item], Result], items: Iterator[Item]
) -> Iterator[Callable[[], list[Result]]]:
    """Jobs that each draw an item in their turn, and work on it. Past the end they give nothing."""

    def job(turn: Event, next_turn: Event) -> list[Result]:
        turn.wait()
        try:
            drawn = list(islice(items, 1))
        finally:
            next_turn.set()
        return list(map(work, drawn))

    (turn := Event()).set()
    while True:
        yield partial(job, turn, turn := Event())


def _on_threads(jobs: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    threads, process = min(_cores(), _MOST_THREADS), os.getpid()
    pool = ThreadPoolExecutor(threads, "nbfeed")
    pending: deque[Future[Result]] = deque()

    def oldest() -> Result:
        if os.getpid() != process:
            raise RuntimeError(
                "This iterator was started before the process forked, and its threads stayed "
                "behind. Start a new one in the worker."
            )
        return pending.popleft().result()

    try:
        for job in jobs:
            pending.append(pool.submit(job))
            if len(pending) > threads:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        # No job is cancelled, since a later one may be waiting for its turn after it.
        if os.getpid() == process:
            pool.shutdown()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def all_at_once(
    work: Callable[[int], object], count: int, on_threads: bool = True, stop: Event | None = None
) -> None:
    """Call `work` with each number below `count`, on every core. It keeps its own results.

    After an error or Ctrl+C no more calls start, and `stop` is set for those that take long.
    """
    helpers, numbers = (min(_cores(), count, _MOST_CORES) - 1) * on_threads, iter(range(count))
    stop = stop or Event()

    def run() -> None:
        try:
            for number in numbers:
                if not stop.is_set():
                    work(number)
        except BaseException:
            stop.set()
            raise

    # A pool that outlived the call would hang in a forked worker of a DataLoader.
    with ThreadPoolExecutor(max(helpers, 1), "nbfeed") as pool:
        try:
            started = [pool.submit(run) for _ in range(helpers)]
            run()
            for one in started:
                one.result()
        finally:
            stop.set()
