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
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 4  # each holds a chunk in memory, and beyond four, I/O is the bottleneck
_MAX_CORES = 16


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], prefetches: bool = False
) -> Iterator[Result]:
    """A parallel `map(work, items)` that keeps the order and runs only a few items ahead.

    `Executor.map` would consume all items at once. An error raised by `items` comes after the
    results of the items before it. With `prefetches`, the threads also advance `items`, one at a
    time, so no item should be slow to produce.
    """
    errors: list[Exception] = []

    def fetched() -> Iterator[Item]:
        try:
            yield from items
        except Exception as error:
            errors.append(error)

    with closed(fetched()) as remaining:
        first = deque(islice(remaining, 2))
        is_short = len(first) < 2
        all_items = chain((first.popleft() for _ in range(len(first))), remaining)
        if is_short:
            yield from map(work, all_items)
        elif prefetches:
            with closed(_on_threads(_fetching_jobs(work, all_items))) as results:
                for (result,) in takewhile(bool, results):
                    yield result
        else:
            yield from _on_threads(partial(work, item) for item in all_items)
    if errors:
        raise errors.pop()


@contextmanager
def closed(items: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """Iterate over `items`, and on exit close the generator, even if a traceback refers to it."""
    remaining = iter(items)
    try:
        yield remaining
    finally:
        # After a fork, a generator that another thread was running can never be closed.
        if isinstance(remaining, GeneratorType) and not remaining.gi_running:
            remaining.close()


def _fetching_jobs(
    work: Callable[[Item], Result], items: Iterator[Item]
) -> Iterator[Callable[[], list[Result]]]:
    """Jobs that take turns to fetch an item, and then work on it. Past the end they return []."""

    def job(turn: Event, next_turn: Event) -> list[Result]:
        turn.wait()
        try:
            fetched = list(islice(items, 1))
        finally:
            next_turn.set()
        return list(map(work, fetched))

    (turn := Event()).set()
    while True:
        yield partial(job, turn, turn := Event())


class OrderedPool(Generic[Result]):
    """Runs jobs on a few threads, and returns their results in the order of submission.

    No thread starts before the second job, so a single one runs in the caller's thread.
    """

    def __init__(self) -> None:
        self._threads, self._process = min(usable_cores(), _MAX_THREADS), os.getpid()
        self._pool = ThreadPoolExecutor(self._threads, "nbfeed")
        self._unstarted: list[Callable[[], Result]] = []
        self._started: deque[Future[Result]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # No job is cancelled, since a later one may be waiting for its turn after it.
        if os.getpid() == self._process:
            self._pool.shutdown()

    def submit(self, job: Callable[[], Result]) -> None:
        self._unstarted.append(job)
        if self._started or len(self._unstarted) > 1:
            self._started += map(self._pool.submit, self._unstarted)
            self._unstarted.clear()

    def due_results(self, running: int | None = None) -> Iterator[Result]:
        """The oldest results, until only `running` jobs are left: by default, one per thread."""
        while len(self._started) > (self._threads if running is None else running):
            if os.getpid() != self._process:
                raise RuntimeError(
                    "This iterator was started before the process forked, and its threads stayed "
                    "behind. Start a new one in the worker."
                )
            yield self._started.popleft().result()

    def all_results(self) -> Iterator[Result]:
        yield from self.due_results(running=0)
        if self._unstarted:
            yield self._unstarted.pop()()


def usable_cores() -> int:
    """The number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_on_all_cores(
    work: Callable[[int], object], count: int, on_threads: bool = True, stop: Event | None = None
) -> None:
    """Call `work` with each number below `count`, on all cores. Its results are discarded.

    After an error or Ctrl+C no more calls start, and `stop` is set for those that take long.
    """
    helpers = min(usable_cores(), count, _MAX_CORES) - 1 if on_threads else 0
    numbers, stop = iter(range(count)), stop or Event()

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
            for future in started:
                future.result()
        finally:
            stop.set()


def _on_threads(jobs: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    with OrderedPool[Result]() as pool:
        for job in jobs:
            pool.submit(job)
            yield from pool.due_results()
        yield from pool.all_results()
