"""The start of several epochs of a `DataLoader`, as its real workers and its ranks give them."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from nbfeed.columns import Array
from nbfeed.pipelines.frameworks.torch.loader import (
    inner_datasets,
    is_a,
    loader_like,
    sampler_of,
    set_next_epoch,
    workers_ended,
)
from nbfeed.pipelines.frameworks.torch.trial import Reading, Recorder
from nbfeed.pipelines.frameworks.torch.walk import index_batches
from nbfeed.pipelines.tracing.history import (
    BATCHES_PER_LANE,
    EPOCHS,
    MAX_LANES,
    SAMPLED_ROWS,
    Budget,
    History,
    Lane,
    Sample,
    Stream,
    history_by_content,
    single_row,
    unnumbered,
)
from nbfeed.sources.batches import FlatBatch, Flattener, stack_rows


@dataclass(frozen=True)
class _Report:
    reading: Reading
    batch: FlatBatch


class _Reporter:
    """A `collate_fn` that sends each batch back with its worker's reading."""

    def __init__(self, loader: Any) -> None:
        self._batches: list[FlatBatch] = []
        keep = _keep_batch if loader.batch_sampler is not None else _keep_rows
        watched = copy(loader)
        collate = partial(keep, loader.collate_fn, self._batches.append)
        vars(watched).update(collate_fn=collate, batch_sampler=(), _iterator=None)
        self.recorder = Recorder(watched)

    def __call__(self, items: list[Any]) -> _Report:
        return _Report(self.recorder(items), self._batches.pop())


def _keep_batch(collate: Any, keep: Callable[[FlatBatch], None], items: list[Any]) -> Any:
    keep(Flattener(len(items))(batch := collate(items)))
    return batch


def _keep_rows(convert: Any, keep: Callable[[FlatBatch], None], items: list[Any]) -> Any:
    keep(stack_rows(rows := list(map(convert, items))))
    return rows


def history_of_loader(loader: Any, *, calls_set_epoch: bool) -> History:
    is_iterable = is_a(loader.dataset, "IterableDataset")
    # A stream is sharded by the number of workers, so all of those must run.
    workers = loader.num_workers if is_iterable else min(loader.num_workers, MAX_LANES)
    parts = [sampler_of(loader), *inner_datasets(loader.dataset)]
    reporter, indices = _Reporter(loader), list[list[Any]]()
    options = {"batch_size": loader.batch_size or 16} if is_iterable else {"batch_sampler": indices}
    second = loader_like(
        loader,
        workers,
        collate_fn=reporter,
        worker_init_fn=reporter.recorder.start_worker,
        **options,
    )
    recording = _Recording(loader, max(workers, 1))
    with workers_ended(second) as begin_pass:
        for epoch in range(EPOCHS):
            if epoch and calls_set_epoch:
                set_next_epoch(*parts, default=epoch)
            indices[:] = [] if is_iterable else recording.next_indices(epoch)
            if not workers:
                reporter.recorder.start(loader.dataset)
            reports = _first_rounds(begin_pass(), recording.lanes) if is_iterable else begin_pass()
            recording.add(epoch, list(reports), indices)
    history = recording.of_stream() if is_iterable else recording.by_index()
    if loader.num_workers > MAX_LANES:
        history.notes.append(f"These are {MAX_LANES} of the {loader.num_workers} workers.")
    return replace(history, has_set_epoch=any(hasattr(part, "set_epoch") for part in parts))


def _first_rounds(reports: Iterator[_Report], workers: int) -> Iterator[_Report]:
    """A stream's first batches, as many from each worker."""
    budget = Budget()
    while latest := list(islice(reports, workers)):
        yield from latest
        if budget.is_spent_after(*(report.batch for report in latest)):
            return


class _Recording:
    """The workers' reports. By index, each worker first reads the same few rows, as samples."""

    def __init__(self, loader: Any, lanes: int) -> None:
        self._loader, self.lanes, self._sampler = loader, lanes, sampler_of(loader)
        self._has_ranks = (
            is_a(self._sampler, "DistributedSampler") and self._sampler.num_replicas > 1
        )
        self._sampled: list[Any] = []
        self._other_ranks: list[Lane] = []
        self._reports: dict[tuple[int, int], list[_Report]] = {}
        self._indices: dict[tuple[int, int], list[list[Any]]] = {}

    def next_indices(self, epoch: int) -> list[list[Any]]:
        """The batches to read in this epoch, which the workers take in turn."""
        step = max(self._loader.num_workers, 1)
        first = islice(index_batches(self._loader), step * BATCHES_PER_LANE)
        batches = [batch for number, batch in enumerate(first) if number % step < self.lanes]
        if not batches:
            return []
        if self._has_ranks:
            self._other_ranks += self._ranks(epoch, len(batches[0]))
        self._sampled = self._sampled or batches[0][:SAMPLED_ROWS]
        return [self._sampled] * self.lanes + batches

    def add(self, epoch: int, reports: Sequence[_Report], indices: list[list[Any]]) -> None:
        for worker in range(min(self.lanes, MAX_LANES)):
            self._reports[epoch, worker] = [r for r in reports if r.reading.worker == worker]
            self._indices[epoch, worker] = indices[worker :: self.lanes]

    def of_stream(self) -> History:
        history = history_by_content(
            [
                Stream.read(epoch, self._name(worker), unnumbered(r.batch for r in reports))
                for (epoch, worker), reports in self._reports.items()
            ]
        )
        # A generator that only shuffles, before the first batch, is rightly shared by the workers.
        states = self._states(from_start=False)
        lanes = [replace(lane, states=s) for lane, s in zip(history.lanes, states, strict=True)]
        return replace(history, lanes=lanes)

    def by_index(self) -> History:
        listed = [index for lane in self._indices.values() for batch in lane for index in batch]
        are_numbers = all(hasattr(index, "__index__") for index in listed)
        names = pd.Index(list(map(repr, listed))).unique()

        def numbers(batch: list[Any]) -> Array:
            if are_numbers:
                return np.array(list(map(int, batch)), np.int64)
            return names.get_indexer(pd.Index(list(map(repr, batch))))

        lanes, samples = list(self._other_ranks), list[Sample]()
        is_cached = self._has_cached_draws()
        for (key, reports), states in zip(self._reports.items(), self._states(), strict=True):
            epoch, name, rows = key[0], self._name(key[1]), list(map(numbers, self._indices[key]))
            if is_cached:  # A generator's states would look new, though the rows' values are not.
                lanes.append(Stream(epoch, name, [r.batch for r in reports[1:]], rows[1:]).lane())
            else:
                later_states = {path: each[1:] for path, each in states.items()}
                lanes.append(Lane(epoch, name, rows[1:], states=later_states))
            if reports and reports[0].batch.rows == len(rows[0]):
                samples += (
                    Sample(int(row), epoch, name, single_row(reports[0].batch, place))
                    for place, row in enumerate(rows[0])
                )
        notes = [
            "A row's number is its index." if are_numbers else "Rows are numbered as they come."
        ]
        if samples and any(lane.states for lane in lanes):
            notes.append("To compare one row, each worker reads it first.")
        if self._has_ranks:
            notes.append("Of the other ranks, only the sampler was run.")
        if self._has_ranks and self._sampler.num_replicas > MAX_LANES:
            notes.append(f"These are {MAX_LANES} of the {self._sampler.num_replicas} ranks.")
        return History(sorted(lanes, key=lambda lane: (lane.epoch, lane.name)), samples, notes)

    def _has_cached_draws(self) -> bool:
        """Whether the first worker drew for the sampled rows only in the first epoch."""
        epochs = [[r.reading for r in self._reports[epoch, 0]] for epoch in range(EPOCHS)]
        if not all(epochs):
            return False
        starts = [readings[0].first_states for readings in epochs]
        if self._loader.persistent_workers:  # They start once, and go on from the last epoch.
            starts[1:] = [readings[-1].states for readings in epochs[:-1]]
        drew = [readings[0].states != start for readings, start in zip(epochs, starts, strict=True)]
        return drew[0] and not any(drew[1:])

    def _name(self, worker: int) -> str:
        names = [f"rank {self._sampler.rank}"] if self._has_ranks else []
        return ", ".join([*names, f"worker {worker}"] if self._loader.num_workers else names)

    def _ranks(self, epoch: int, size: int) -> Iterator[Lane]:
        others = (rank for rank in range(self._sampler.num_replicas) if rank != self._sampler.rank)
        for rank in islice(others, MAX_LANES - 1):
            (sampler := copy(self._sampler)).rank = rank
            rows = np.array(list(islice(sampler, size * BATCHES_PER_LANE)), np.int64)
            yield Lane(epoch, f"rank {rank}", np.split(rows, range(size, len(rows), size)))

    def _states(self, *, from_start: bool = True) -> list[dict[str, list[int]]]:
        """For each lane, the states of the generators that any lane has drawn from."""
        lanes = [[report.reading for report in reports] for reports in self._reports.values()]
        moved = dict.fromkeys(
            path
            for readings in lanes
            for reading in readings
            for path, state in reading.states.items()
            if state != (reading.first_states if from_start else readings[0].states)[path]
        )
        return [
            {
                _shown_path(p): [r.states[p] for r in lane]
                for p in moved
                if lane and p in lane[0].states
            }
            for lane in lanes
        ]


def _shown_path(path: str) -> str:
    return path.replace("collate_fn[0]", "collate_fn")
