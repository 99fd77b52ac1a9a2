"""The parts of a `DataLoader`, and iterating one so that no worker is left behind."""

import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from types import GeneratorType
from typing import Any

from nbfeed.columns.libraries import is_instance


def is_a(value: Any, *class_names: str) -> bool:
    """Whether it is of one of these classes of `torch.utils.data`."""
    return any(is_instance(value, "torch.utils.data", name) for name in class_names)


def new_loader(dataset: Any, **options: Any) -> Any:
    return sys.modules["torch.utils.data"].DataLoader(dataset, **options)


def loader_like(loader: Any, workers: int, **options: Any) -> Any:
    """A new loader of the same dataset, whose workers start as those of `loader` do."""
    if workers:
        options["multiprocessing_context"] = loader.multiprocessing_context
        options["persistent_workers"] = loader.persistent_workers
    # It seeds the workers. With none, its draw would be taken for one of the dataset's.
    generator = loader.generator if workers else sys.modules["torch"].Generator()
    return new_loader(loader.dataset, num_workers=workers, generator=generator, **options)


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


def flat_indices(batches: Iterable[Any]) -> list[Any]:
    """The indices that `first_indices` returns, without their grouping into batches."""
    return [index for batch in batches for index in (batch if isinstance(batch, list) else [batch])]


def inner_datasets(dataset: Any) -> list[Any]:
    """The dataset, and those that it wraps, as a `Subset` does."""
    inner = [part for part in getattr(dataset, "__dict__", {}).values() if is_a(part, "Dataset")]
    return [
        dataset,
        *(inner_datasets(inner[0]) if len(inner) == 1 and inner[0] is not dataset else []),
    ]


def is_shuffled_stream(dataset: Any) -> bool:
    """Whether it is a Hugging Face `IterableDataset` that shuffles by the number of its epoch."""
    return is_instance(dataset, "datasets", "IterableDataset") and _shuffles(dataset._ex_iterable)


def _shuffles(step: Any) -> bool:
    # A split by `take` or `skip` is meant to keep the order of the shuffle before it.
    if step is None or type(step).__name__.startswith(("Take", "Skip")):
        return False
    inputs = getattr(step, "ex_iterables", [getattr(step, "ex_iterable", None)])
    return "Shuffled" in type(step).__name__ or any(map(_shuffles, inputs))


def set_next_epoch(*parts: Any, default: int = 1) -> None:
    """Call `set_epoch` on the parts that have it, as a training loop would.

    A part that does not show its current number as `epoch` gets `default`.
    """
    for part in parts:
        if hasattr(part, "set_epoch"):
            epoch = getattr(part, "epoch", None)
            part.set_epoch(epoch + 1 if isinstance(epoch, int) else default)


@contextmanager
def workers_ended(loader: Any) -> Iterator[Callable[[], Iterator[Any]]]:
    """Yield a function that begins a pass over the loader. On exit, all its workers are ended."""
    earlier, make_iterator = set(multiprocessing.active_children()), loader._get_iterator
    passes: list[Iterator[Any]] = []
    torch_iterators: list[Any] = []  # a subclass may hide them inside its passes

    def begin_pass() -> Iterator[Any]:
        passes.append(iter(loader))
        return passes[-1]

    def recorded_iterator() -> Any:
        torch_iterators.append(make_iterator())
        return torch_iterators[-1]

    vars(loader)["_get_iterator"] = recorded_iterator
    try:
        yield begin_pass
    finally:
        vars(loader).pop("_get_iterator", None)
        for iterator in torch_iterators:
            _kill_workers(iterator)
        for iterator in passes:
            if isinstance(iterator, GeneratorType):
                iterator.close()
        if loader.num_workers:  # an iterator that was interrupted as it started is not listed
            for worker in set(multiprocessing.active_children()) - earlier:
                worker.kill()
                worker.join(1)


def _kill_workers(iterator: Any) -> None:
    """End the workers of torch's iterator at once. It would wait five seconds for each busy one."""
    if not hasattr(iterator, "_workers_done_event"):
        return
    if iterator._worker_pids_set:  # or torch raises in the user's thread when a worker dies
        from torch.utils.data._utils import signal_handling

        signal_handling._remove_worker_pids(id(iterator))
        iterator._worker_pids_set = False
    for worker in iterator._workers:
        worker.kill()
    # A worker may have died with the lock of this event, which the shutdown would wait for forever.
    iterator._workers_done_event = threading.Event()
    iterator._shutdown_workers()
