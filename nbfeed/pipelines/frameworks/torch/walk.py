"""One batch of a `DataLoader` after its sampler, its dataset, each transform and its collating."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np

from nbfeed.pipelines.frameworks.torch.loader import (
    inner_datasets,
    is_a,
    new_loader,
    sampler_of,
    workers_ended,
)
from nbfeed.pipelines.frameworks.torch.origins import base_rows
from nbfeed.pipelines.frameworks.torch.spies import DATA, Effects, Spy, spies_on
from nbfeed.pipelines.pipeline import name_of
from nbfeed.pipelines.tracing.walk import UNBATCHED_ROWS, StageRun, Walk, chosen_walk, failure_text
from nbfeed.pipelines.watchdog import TimedOut
from nbfeed.schema.fields import Role
from nbfeed.sources.batches import FlatBatch, Flattener, stack_rows

_MAX_SEARCHED_BATCHES = 10_000
_ORDER_CODES = "same-order", "weak-shuffle", "unread-rows"
_DATASET_CODES = "worker-duplicates", "repeated-randomness", "changed-in-place", "empty-epoch"

Indices = tuple[int, list[Any], float]  # a batch's number, indices and sampling time


def walk_of(loader: Any, number: int, *, seeks_error: bool, checked: Sequence[Any]) -> Walk:
    """A loader with workers is walked in one, since its dataset may work nowhere else."""
    is_iterable, indices = is_a(loader.dataset, "IterableDataset"), None
    if not is_iterable:
        stop = number + (_MAX_SEARCHED_BATCHES if seeks_error else 1)
        indices = list(islice(_timed_indices(loader, checked), number, stop))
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
    with workers_ended(carrier) as begin_pass:
        return next(begin_pass(), None) or Walk([], None, "Worker 0 gives no rows.")


def index_batches(loader: Any, checked: Sequence[Any] = ()) -> Iterator[list[Any]]:
    """The indices of each batch. Those of a loader that makes no batches are grouped.

    `checked` takes the place of what the sampler gives first, since it may now have another order.
    """
    # A loader first draws its workers' seed. With that draw, this is the order of its next epoch.
    sys.modules["torch"].empty((), dtype=sys.modules["torch"].int64).random_(
        generator=loader.generator
    )
    sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    indices = (checked[n] if n < len(checked) else item for n, item in enumerate(sampler))
    if loader.batch_sampler is not None:
        yield from map(list, indices)
        return
    while group := list(islice(indices, UNBATCHED_ROWS)):
        yield group


def _timed_indices(loader: Any, checked: Sequence[Any]) -> Iterator[Indices]:
    started = perf_counter()
    for number, indices in enumerate(index_batches(loader, checked)):
        yield number, indices, perf_counter() - started
        started = perf_counter()


class _Walker:
    """Reads batches as the loader would. For a worker, it is `worker_init_fn` and `collate_fn`."""

    def __init__(
        self, loader: Any, number: int, indices: list[Indices] | None, *, seeks_error: bool
    ) -> None:
        self._init, self._collate = loader.worker_init_fn, loader.collate_fn
        self._sampler, self._size = name_of(sampler_of(loader)), loader.batch_size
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
        rows = base_rows(dataset, self._indices[0][1]) if self._indices else []
        effects = Effects(dataset, self._collate, rows)
        try:
            with spies_on(dataset, effects) as spies:
                walks = self._walks(dataset, spies, effects)
                return chosen_walk(walks, seeks_error=self._seeks_error)
        finally:
            effects.snapshot.restore()

    def _walks(self, dataset: Any, spies: list[Spy], effects: Effects) -> Iterator[Walk]:
        name = name_of(inner_datasets(dataset)[-1])
        if self._indices is None:
            size = self._size or UNBATCHED_ROWS
            items = islice(_lazily(dataset), self._number * size, None)
            for number in range(self._number, sys.maxsize):
                if not (runs := self._runs(name, islice(items, size), None, spies, effects)):
                    return
                yield Walk(runs, number)
        for batch_number, indices, seconds in self._indices or ():
            are_numbers = all(hasattr(index, "__index__") for index in indices)
            rows = [int(index) for index in indices] if are_numbers else None
            cells = np.array(rows if are_numbers else list(map(repr, indices)))
            batch = FlatBatch({(Role.FEATURE, "index"): cells}, {Role.FEATURE: "dict"})
            first = StageRun(
                self._sampler, batch, rows, seconds, codes=_ORDER_CODES, is_sampler=True
            )
            runs = self._runs(name, _items(dataset, indices), rows, spies, effects)
            yield Walk([first, *runs], batch_number)

    def _runs(
        self,
        name: str,
        items: Iterable[Any],
        rows: list[int] | None,
        spies: list[Spy],
        effects: Effects,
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

        def run(
            name: str, values: Sequence[Any], seconds: float | None, paths: set[str]
        ) -> StageRun:
            batch, numbers = stack_rows(values) if values else None, rows and rows[: len(values)]
            return _with_effects(StageRun(name, batch, numbers, seconds, is_by_row=True), paths)

        of_transforms = set[str]().union(*(spy.effects for spy in spies))
        of_dataset = set[str]().union(*(spy.earlier_effects for spy in spies))
        of_all = of_transforms | of_dataset | effects.since_last_call()
        runs, failed = [run(name, read, seconds, of_all)], 0
        # A transform that is not called once for each row cannot be paired with the rows.
        calls = {len(values) - len(read) for spy in spies for values in (spy.inputs, spy.outputs)}
        if spies and spies[0].inputs and calls <= {0, int(error is not None)}:
            runs = [
                run(f"{name}, before its transform", spies[0].inputs, seconds, of_dataset),
                *(run(name_of(s.watched), s.outputs, s.seconds, s.effects) for s in spies),
                run(name, read, None, of_all),
            ]
            lengths = [len(spies[0].inputs), *(len(spy.outputs) for spy in spies), len(read)]
            failed = lengths.index(len(read))
        runs[-1] = replace(runs[-1], codes=_DATASET_CODES + (() if rows else _ORDER_CODES))
        if error is not None:
            runs[failed] = replace(runs[failed], error=error, failed_row=len(read))
            runs[failed:] = [replace(r, batch=None, seconds=None) for r in runs[failed:]]
        if not self._is_batched:
            return runs
        collated = self._collated(read if error is None else None, rows)
        return [*runs, _with_effects(collated, effects.since_last_call())]

    def _collated(self, items: list[Any] | None, rows: list[int] | None) -> StageRun:
        run = StageRun(name_of(self._collate), codes=("transposed-batch",))
        if items is None:
            return run
        try:
            if self._collate is sys.modules["torch.utils.data"].default_collate:
                self._collate(items)  # a worker's first call is slow, and this one has no effects
            started = perf_counter()
            collated = self._collate(items)
        except (Exception, TimedOut) as error:
            return replace(run, error=failure_text(error))
        seconds, batch = perf_counter() - started, Flattener(len(items))(collated)
        same_rows = rows if batch.rows == len(items) else None
        return replace(run, batch=batch, rows=same_rows, seconds=seconds)


def _with_effects(run: StageRun, paths: set[str]) -> StageRun:
    codes = (*run.codes, "changed-in-place") if DATA in paths else run.codes
    return replace(run, codes=codes, generators=frozenset(paths - {DATA}))


def _lazily(dataset: Iterable[Any]) -> Iterator[Any]:
    """The dataset's items. An error in `__iter__` comes with the first of them."""
    yield from dataset


def _items(dataset: Any, indices: list[Any]) -> Iterator[Any]:
    """The items, read one by one where that is possible, so that an error has a row."""
    if hasattr(dataset, "__getitems__") and not is_a(dataset, "Subset"):
        yield from dataset.__getitems__(indices)
    else:
        yield from (dataset[index] for index in indices)
