"""The parts of a `DataLoader`, and iterating one so that no worker is left behind."""

import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from nbfeed.columns.libraries import is_instance
from nbfeed.runtime.threads import closed


def is_a(value: Any, *class_names: str) -> bool:
    """Whether it is of one of these classes of `torch.utils.data`."""
    return any(is_instance(value, "torch.utils.data", name) for name in class_names)


def new_loader(dataset: Any, **options: Any) -> Any:
    return sys.modules["torch.utils.data"].DataLoader(dataset, **options)


def sampler_of(loader: Any) -> Any:
    """The object that chooses the rows: the sampler, or a batch sampler that does so itself."""
    sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    while is_a(sampler, "BatchSampler") or hasattr(sampler, "batch_sampler"):
        sampler = getattr(sampler, "batch_sampler", None) or sampler.sampler
    return sampler


def first_indices(loader: Any, rows: int) -> list[Any]:
    """The first indices or lists of indices that it would read, for about this many rows."""
    if loader.batch_sampler is None:
        indices = list(islice(loader.sampler, rows))
        return indices[:1] if indices and isinstance(indices[0], list) else indices
    batches = []
    for batch in loader.batch_sampler:
        batches.append(list(batch)[:rows])
        if (rows := rows - len(batches[-1])) <= 0:
            break
    return batches


def inner_datasets(dataset: Any) -> list[Any]:
    """The dataset, and those that it wraps, as a `Subset` does."""
    inner = [part for part in getattr(dataset, "__dict__", {}).values() if is_a(part, "Dataset")]
    return [
        dataset,
        *(inner_datasets(inner[0]) if len(inner) == 1 and inner[0] is not dataset else []),
    ]


def set_next_epoch(*parts: Any) -> None:
    """Call `set_epoch` on those that have it, as a training loop would."""
    for part in parts:
        if hasattr(part, "set_epoch"):
            epoch = getattr(part, "epoch", 0)
            part.set_epoch(epoch + 1 if isinstance(epoch, int) else 1)


@contextmanager
def workers_ended(loader: Any) -> Iterator[list[Any]]:
    """End on exit the workers that started meanwhile, and the iterators put in the list."""
    earlier, iterators = set(multiprocessing.active_children()), list[Any]()
    try:
        yield iterators
    finally:
        started = set(multiprocessing.active_children()) - earlier if loader.num_workers else set()
        for iterator in iterators:
            _stop_watching_workers(iterator)
        for worker in started:  # torch would wait five seconds for each that is busy
            worker.terminate()
        for iterator in iterators:
            with closed(iterator):
                getattr(iterator, "_shutdown_workers", lambda: None)()
        for worker in started:
            worker.join(1)
            worker.kill()


def _stop_watching_workers(iterator: Any) -> None:
    """Or torch raises in the user's thread for a worker that is ended while it starts."""
    if getattr(iterator, "_worker_pids_set", False):
        from torch.utils.data._utils import signal_handling

        signal_handling._remove_worker_pids(id(iterator))
        iterator._worker_pids_set = False
