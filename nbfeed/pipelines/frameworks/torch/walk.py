"""One batch of a `DataLoader` after its sampler, its dataset, each transform and its collating."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy, deepcopy
from dataclasses import replace
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np

from nbfeed.findings.wording import printable
from nbfeed.pipelines.frameworks.torch.loader import (
    inner_datasets,
    is_a,
    new_loader,
    sampler_of,
    workers_ended,
)
from nbfeed.pipelines.tracing.walk import StageRun, Walk, chosen_walk, failure_text
from nbfeed.pipelines.watchdog import TimedOut
from nbfeed.schema.fields import Role
from nbfeed.sources.batches import FlatBatch, Flattener, stack_rows

_UNBATCHED_ROWS, _MAX_SEARCHED_BATCHES = 16, 10_000
_ORDER_CODES = "same-order", "weak-shuffle", "unread-rows"
_DATASET_CODES = "worker-duplicates", "repeated-randomness", "changed-in-place", "empty-epoch"

Indices = tuple[list[Any], float]  # a batch's, and the seconds that the sampler took


def walk_of(loader: Any, number: int, *, seeks_error: bool) -> Walk:
    """A loader with workers is walked in one, since its dataset may work nowhere else."""
    is_iterable = is_a(loader.dataset, "IterableDataset")
    stop = number + (_MAX_SEARCHED_BATCHES if seeks_error else 1)
    indices = None if is_iterable else list(islice(_timed_indices(loader), number, stop))
    walker = _Walker(loader, number, indices, seeks_error=seeks_error)
    if not loader.num_workers:
        return walker.walk(loader.dataset)
    # The walk is made as the worker starts. Its first batch only carries the result back.
    options: dict[str, Any] = {"batch_size": None} if is_iterable else {"batch_sampler": [[]]}
    carrier = new_loader(
        loader.dataset,
        num_workers=loader.num_workers if is_iterable else 1,
        collate_fn=walker,
        worker_init_fn=walker.start_worker,
        multiprocessing_context=loader.multiprocessing_context,
        generator=loader.generator,
        **options,
    )
    with workers_ended(carrier) as iterators:
        iterators.append(iterator := iter(carrier))
        return next(iterator, None) or Walk([], None, "Worker 0 gives no rows.")


def index_batches(loader: Any) -> Iterator[list[Any]]:
    """The indices of each batch. Those of a loader that makes no batches are grouped."""
    # A loader first draws its workers' seed. With that draw, this is the order of its next epoch.
    sys.modules["torch"].empty((), dtype=sys.modules["torch"].int64).random_(
        generator=loader.generator
    )
    if loader.batch_sampler is not None:
        yield from map(list, loader.batch_sampler)
        return
    indices = iter(loader.sampler)
    while group := list(islice(indices, _UNBATCHED_ROWS)):
        yield group


def _timed_indices(loader: Any) -> Iterator[Indices]:
    started = perf_counter()
    for indices in index_batches(loader):
        yield indices, perf_counter() - started
        started = perf_counter()


def _name_of(part: Any) -> str:
    return printable(getattr(part, "__name__", type(part).__name__))


class _Spy:
    """Stands in for a transform, and keeps copies of what goes in and comes out."""

    def __init__(self, transform: Callable[..., Any]) -> None:
        self._transform = transform
        self.clear()

    def clear(self) -> None:
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self.seconds = self.total_seconds = 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_transform"), name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        entered = perf_counter()
        self.inputs.append(deepcopy(arguments[0] if len(arguments) == 1 else arguments or options))
        started = perf_counter()
        result = self._transform(*arguments, **options)
        self.seconds += perf_counter() - started
        self.outputs.append(deepcopy(result))
        self.total_seconds += perf_counter() - entered
        return result


@contextmanager
def _spies_on(dataset: Any) -> Iterator[list[_Spy]]:
    """Spies on the dataset's `transform`, or on each step of one that is a `Compose`."""
    with ExitStack() as stack:
        spies: list[_Spy] = []
        for attributes in (getattr(d, "__dict__", {}) for d in inner_datasets(dataset)):
            if spies or not callable(transform := attributes.get("transform")):
                continue
            stack.callback(attributes.update, transform=transform)
            if type(transform).__name__ == "Compose" and hasattr(transform, "transforms"):
                attributes["transform"] = composed = copy(transform)
                composed.transforms = spies = list(map(_Spy, transform.transforms))
            else:
                attributes["transform"] = (spies := [_Spy(transform)])[0]
        yield spies


class _Walker:
    """Reads batches as the loader would. For a worker, it is `worker_init_fn` and `collate_fn`."""

    def __init__(
        self, loader: Any, number: int, indices: list[Indices] | None, *, seeks_error: bool
    ) -> None:
        self._init, self._collate = loader.worker_init_fn, loader.collate_fn
        self._sampler, self._size = _name_of(sampler_of(loader)), loader.batch_size
        self._is_batched = loader.batch_sampler is not None
        self._number, self._indices, self._seeks_error = number, indices, seeks_error
        self._result: Walk | None = None

    def start_worker(self, worker: int) -> None:
        if self._init is not None:
            self._init(worker)
        if worker == 0:
            self._result = self.walk(sys.modules["torch.utils.data"].get_worker_info().dataset)
            if self._indices is None:
                self._result = replace(
                    self._result, note=self._result.note or "This batch is one of worker 0's."
                )

    def __call__(self, items: Any) -> Walk | None:
        return self._result

    def walk(self, dataset: Any) -> Walk:
        with _spies_on(dataset) as spies:
            return chosen_walk(self._walks(dataset, spies), seeks_error=self._seeks_error)

    def _walks(self, dataset: Any, spies: list[_Spy]) -> Iterator[Walk]:
        name = _name_of(inner_datasets(dataset)[-1])
        if self._indices is None:
            size = self._size or _UNBATCHED_ROWS
            items = islice(_lazily(dataset), self._number * size, None)
            for number in range(self._number, sys.maxsize):
                if not (runs := self._runs(name, islice(items, size), None, spies)):
                    return
                yield Walk(runs, number)
        for number, (indices, seconds) in enumerate(self._indices or (), self._number):
            are_numbers = all(hasattr(index, "__index__") for index in indices)
            rows = [int(index) for index in indices] if are_numbers else None
            cells = np.array(rows if are_numbers else list(map(repr, indices)))
            batch = FlatBatch({(Role.FEATURE, "index"): cells}, {Role.FEATURE: "dict"})
            first = StageRun(self._sampler, batch, rows, seconds, codes=_ORDER_CODES)
            yield Walk([first, *self._runs(name, _items(dataset, indices), rows, spies)], number)

    def _runs(
        self, name: str, items: Iterable[Any], rows: list[int] | None, spies: list[_Spy]
    ) -> list[StageRun]:
        """The stages from the dataset on, or none if it has no more items."""
        for spy in spies:
            spy.clear()
        read, error, started = [], None, perf_counter()
        try:
            for item in items:
                read.append(item)  # the items before an error are shown
        except (Exception, TimedOut) as raised:
            error = failure_text(raised)
        seconds = perf_counter() - started - sum(spy.total_seconds for spy in spies)
        if not read and error is None:
            return []

        def run(name: str, values: Sequence[Any], seconds: float | None) -> StageRun:
            batch = stack_rows(values) if values else None
            return StageRun(name, batch, rows and rows[: len(values)], seconds, is_by_row=True)

        runs, failed = [run(name, read, seconds)], 0
        # A transform that is not called once for each row cannot be paired with the rows.
        calls = {len(values) - len(read) for spy in spies for values in (spy.inputs, spy.outputs)}
        if spies and spies[0].inputs and calls <= {0, int(error is not None)}:
            runs = [
                run(f"{name}, before its transform", spies[0].inputs, seconds),
                *(run(_name_of(spy._transform), spy.outputs, spy.seconds) for spy in spies),
                run(name, read, None),
            ]
            lengths = [len(spies[0].inputs), *(len(spy.outputs) for spy in spies), len(read)]
            failed = lengths.index(len(read))
        runs[-1] = replace(runs[-1], codes=_DATASET_CODES + (() if rows else _ORDER_CODES))
        if error is not None:
            runs[failed] = replace(runs[failed], error=error, failed_row=len(read))
            runs[failed:] = [replace(r, batch=None, seconds=None) for r in runs[failed:]]
        if not self._is_batched:
            return runs
        return [*runs, self._collated(read if error is None else None, rows)]

    def _collated(self, items: list[Any] | None, rows: list[int] | None) -> StageRun:
        run, started = (
            StageRun(_name_of(self._collate), codes=("transposed-batch",)),
            perf_counter(),
        )
        if items is None:
            return run
        try:
            collated = self._collate(items)
        except (Exception, TimedOut) as error:
            return replace(run, error=failure_text(error))
        seconds, batch = perf_counter() - started, Flattener(len(items))(collated)
        same_rows = rows if batch.rows == len(items) else None
        return replace(run, batch=batch, rows=same_rows, seconds=seconds)


def _lazily(dataset: Iterable[Any]) -> Iterator[Any]:
    """The dataset's items. An error in `__iter__` comes with the first of them."""
    yield from dataset


def _items(dataset: Any, indices: list[Any]) -> Iterator[Any]:
    """The items, read one by one where that is possible, so that an error has a row."""
    if hasattr(dataset, "__getitems__") and not is_a(dataset, "Subset"):
        yield from dataset.__getitems__(indices)
    else:
        yield from (dataset[index] for index in indices)
