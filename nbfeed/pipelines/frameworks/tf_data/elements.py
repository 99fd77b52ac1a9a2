"""Reading a `tf.data.Dataset` on a thread, since no signal interrupts a wait inside TensorFlow."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from queue import SimpleQueue
from threading import Thread
from time import monotonic
from typing import Any

_SECONDS_PER_HANDOVER = 0.005  # handing over each small batch would take longer than making it
_MAX_PER_HANDOVER = 64


@contextmanager
def elements_of(dataset: Any) -> Iterator[Iterator[Any]]:
    """The elements of one pass. The thread reads only while the caller waits for it."""
    requests: SimpleQueue[int] = SimpleQueue()
    replies: SimpleQueue[Any] = SimpleQueue()

    def read() -> None:
        elements = None
        while count := requests.get():
            group = []
            try:
                elements = elements or iter(dataset)
                for element in islice(elements, count):
                    group.append(element)
                replies.put((group, None))
            except Exception as error:
                replies.put((group, error))

    def receive() -> Iterator[Any]:
        count = 1
        while True:
            started = monotonic()
            requests.put(count)
            group, error = replies.get()
            is_quick = monotonic() - started < _SECONDS_PER_HANDOVER
            yield from group
            if error is not None:
                raise error
            if len(group) < count:
                return
            count = min(2 * count, _MAX_PER_HANDOVER) if is_quick else max(count // 2, 1)

    (thread := Thread(target=read, name="nbfeed-tf-data", daemon=True)).start()
    try:
        yield receive()
    finally:
        requests.put(0)
        thread.join(1)  # one that is stuck cannot be ended


def first_elements(dataset: Any, count: int) -> list[Any]:
    with elements_of(dataset) as elements:
        return list(islice(elements, count))
