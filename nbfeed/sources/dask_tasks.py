"""Running calls on Dask's current scheduler, and handing on each result as it comes."""

from collections.abc import Callable, Sequence
from typing import Any

import dask
from dask.base import get_scheduler
from dask.callbacks import Callback

Receive = Callable[[int, Any], None]


def run_calls(calls: Sequence[tuple[Any, ...]], receive: Receive) -> None:
    """Run each call, which is a function and its arguments. The arguments may be delayed.

    `receive` gets a call's number and its result, in this thread. Dask then forgets the result.
    """
    tasks = [dask.delayed(_boxed)(*call) for call in calls]
    client: Any = getattr(get_scheduler(), "__self__", None)
    if hasattr(client, "gather"):
        _on_cluster(client, tasks, receive)
    else:
        _on_this_machine(tasks, receive)


def _boxed(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """The result in a list, which can be emptied although a local scheduler keeps all results."""
    return [function(*arguments)]


def _on_this_machine(tasks: list[Any], receive: Receive) -> None:
    numbers = {task.key: number for number, task in enumerate(tasks)}

    def hand_on(key: Any, box: Any, *_: Any) -> None:
        if key in numbers:
            receive(numbers.pop(key), box.pop())

    with Callback(posttask=hand_on):
        boxes = dask.compute(*tasks)
    for task, box in zip(tasks, boxes, strict=True):  # not every scheduler calls back
        hand_on(task.key, box)


def _on_cluster(client: Any, tasks: list[Any], receive: Receive) -> None:
    from distributed import as_completed

    futures = client.compute(tasks)
    numbers = {future.key: number for number, future in enumerate(futures)}
    try:
        for future in as_completed(futures):
            (result,) = future.result()
            future.release()  # so it is not made again if its worker dies later
            receive(numbers.pop(future.key), result)
    finally:
        client.cancel([futures[number] for number in numbers.values()])
