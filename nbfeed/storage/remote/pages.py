"""Reading from a store in large pages, which are prefetched."""

import io
import os
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future
from itertools import chain, islice, pairwise
from typing import Any, Protocol
from weakref import WeakValueDictionary

import numpy as np

from nbfeed.storage.remote.transfers import Seekable

PAGE_BYTES = 8 << 20

_BYTES_AHEAD = 32 << 20
_MAX_PAGES_AHEAD = 8
_RECENT_BYTES = 64 << 20

_Key = tuple[Hashable, int]


class Paged(Protocol):
    @property
    def size(self) -> int: ...
    @property
    def identity(self) -> Hashable: ...
    def fetch(self, start: int, size: int) -> memoryview: ...


class Pages:
    """A page cache: the most recent pages, and all pages of pinned files.

    Threads can share it. A forked child keeps the pages that had arrived, and a pickle none.
    """

    def __init__(self, pinned: Iterable[Hashable] = ()) -> None:
        self._pinned_files = set(pinned)
        self._pinned: dict[_Key, Future[memoryview]] = {}
        self._looked_up: set[_Key] = set()
        self._recent: OrderedDict[_Key, tuple[Future[memoryview], int]]
        self._alive: WeakValueDictionary[_Key, Future[memoryview]]
        self._reset()

    def __reduce__(self) -> tuple[Any, ...]:
        return Pages, (self._pinned_files,)

    def pin(self, file: Paged) -> None:
        self._pinned_files.add(file.identity)

    def release(self) -> None:
        """Free all pages that are not pinned."""
        with self._locked():
            self._recent, self._recent_bytes = OrderedDict(), 0

    def has(self, file: Paged, number: int) -> bool:
        return (file.identity, number) in self._alive

    def look_up(self, file: Paged, number: int, may_pin: bool) -> Future[memoryview]:
        """As `get`. With `may_pin`, a file is pinned once an evicted page is needed again."""
        key = file.identity, number
        if may_pin and key in self._looked_up and key not in self._alive:
            self.pin(file)
        self._looked_up.add(key)
        return self.get(file, number)

    def get(self, file: Paged, number: int) -> Future[memoryview]:
        key, size = (file.identity, number), page_size(file, number)
        with self._locked():
            page = self._alive.get(key)
            if page is None or (page.done() and page.exception() is not None):
                page = self._alive[key] = Future()
                # A thread of its own, since a pool would outlive the read.
                arguments = page, file, number * PAGE_BYTES, size
                threading.Thread(target=_fetch, args=arguments, name="nbfeed").start()
            if file.identity in self._pinned_files:
                self._pinned[key] = page
                return page
            self._recent_bytes += size - self._recent.pop(key, (page, 0))[1]
            self._recent[key] = page, size
            while self._recent_bytes > _RECENT_BYTES:
                self._recent_bytes -= self._recent.popitem(last=False)[1][1]
            return page

    def _locked(self) -> threading.Lock:
        if self._process != os.getpid():
            self._reset()
        return self._lock

    def _reset(self) -> None:
        self._pinned = {key: page for key, page in self._pinned.items() if page.done()}
        self._alive = WeakValueDictionary(self._pinned)
        self._recent = OrderedDict()
        self._recent_bytes, self._lock, self._process = 0, threading.Lock(), os.getpid()


def _fetch(page: Future[memoryview], file: Paged, start: int, size: int) -> None:
    try:
        page.set_result(file.fetch(start, size))
    except BaseException as error:
        page.set_exception(error)


def page_size(file: Paged, number: int) -> int:
    return min(PAGE_BYTES, file.size - number * PAGE_BYTES)


def _pages_of(file: Paged) -> Iterator[tuple[Paged, int]]:
    return ((file, number) for number in range(-(-file.size // PAGE_BYTES)))


class PageReader(Seekable, io.BufferedIOBase):
    """A file object over cached pages. It starts to prefetch once it reads sequentially.

    With `then`, the files that follow, it does so from the start, and on into those.
    """

    def __init__(self, file: Paged, pages: Pages, then: Iterable[Paged] | None = None) -> None:
        super().__init__(file.size)
        self._file, self._pages, self.reads_ahead_until = file, pages, file.size
        self._then = None if then is None else list(islice(then, _MAX_PAGES_AHEAD))
        self._number, self._page = -1, memoryview(b"")
        self._ahead: list[Future[memoryview]] = []

    def read1(self, size: int | None = -1) -> bytes:
        return bytes(self.read_view(size))

    def read(self, size: int | None = -1) -> bytes:
        views, stop = [], self.position + self.left(size)
        while self.position < stop:
            views.append(self.read_view(stop - self.position))
        return b"".join(views)

    def read_view(self, size: int | None = None) -> memoryview:
        """Read at most to the end of the current page, without a copy."""
        if not (size := self.left(size)):
            return memoryview(b"")
        number, start = divmod(self.position, PAGE_BYTES)
        if number != self._number:
            page = self._pages.get(self._file, number)
            self._read_ahead(number)
            self._page, self._number = page.result(), number
        view = self._page[start : start + size]
        self.position += len(view)
        return view

    def read_ranges(self, ranges: Any, into: Any, may_pin: bool, copy: Callable[..., None]) -> None:
        """Copy sorted byte ranges. Each row is a start, a stop and an offset in `into`.

        `copy` takes a page, such rows within it, and `into`.
        """
        numbers, buffer = ranges[:, 0] // PAGE_BYTES, into.data
        crosses = ranges[:, 1] > (numbers + 1) * PAGE_BYTES
        cuts = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(ranges)]
        needed = numbers[cuts[:-1]].tolist()
        asked = (self._pages.look_up(self._file, number, may_pin) for number in needed)
        coming = deque(islice(asked, _BYTES_AHEAD // PAGE_BYTES))
        if needed[-1] - needed[0] < len(needed) <= 2:  # as for batches that are read in order
            self._read_ahead(needed[-1])
        for number, (first, last) in zip(needed, pairwise(cuts), strict=True):
            coming.extend(islice(asked, 1))
            page, offset = coming.popleft().result(), number * PAGE_BYTES
            copy(page, ranges[first:last][~crosses[first:last]] - (offset, offset, 0), into)
            for start, stop, place in ranges[first:last][crosses[first:last]].tolist():
                self.seek(start)
                buffer[place : place + stop - start] = self.read(stop - start)

    def close(self) -> None:
        self._page, self._number, self._ahead = memoryview(b""), -1, []
        super().close()

    def _read_ahead(self, number: int) -> None:
        if self._then is None and not self._pages.has(self._file, number - 1):
            return
        last = (min(self.reads_ahead_until, self._file.size) - 1) // PAGE_BYTES
        rest_of_file = ((self._file, later) for later in range(number + 1, last + 1))
        following = chain(rest_of_file, *map(_pages_of, self._then or ()))
        ahead, size = [], 0
        for file, later in islice(following, _MAX_PAGES_AHEAD):
            if (size := size + page_size(file, later)) > _BYTES_AHEAD:
                break
            ahead.append(self._pages.get(file, later))
        self._ahead = ahead  # which keeps them, however many other readers there are
