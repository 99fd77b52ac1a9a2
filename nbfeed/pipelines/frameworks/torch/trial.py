"""A trial: a second loader on the user's dataset, whose real workers report what they do."""

import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any
from zlib import crc32

from nbfeed.columns import Array
from nbfeed.pipelines.frameworks.torch.loader import inner_datasets, loader_like, workers_ended
from nbfeed.pipelines.row_hashes import RowHashes
from nbfeed.pipelines.snapshot import Snapshot, global_generators, reseed, state_hash
from nbfeed.sources.batches import Flattener, stack_rows

_SEED = 20_240_229


@dataclass(frozen=True)
class Reading:
    """One batch: hashes of its rows before and after collating, and the generators' states.

    `data` has a checksum of the watched rows in each of the dataset's arrays.
    """

    worker: int
    items: Array
    rows: Array
    states: dict[str, int]
    first_states: dict[str, int]
    data: dict[str, int]


Readings = list[list[Reading]]  # by worker


class Recorder:
    """Stands in for the loader's `worker_init_fn` and `collate_fn`, and calls those.

    `reseeded` names the generators that get one fixed seed in every worker, or is True for all.
    The dataset's arrays are watched if `watched_rows` are given.
    """

    def __init__(
        self, loader: Any, reseeded: Collection[str] | bool = (), watched_rows: Sequence[int] = ()
    ) -> None:
        self._init, self._collate = loader.worker_init_fn, loader.collate_fn
        self._is_batched = loader.batch_sampler is not None
        self._reseeded, self._watched_rows, self._worker = reseeded, watched_rows, 0

    def start_worker(self, worker: int) -> None:
        if self._init is not None:
            self._init(worker)
        self._worker = worker
        self.start(sys.modules["torch.utils.data"].get_worker_info().dataset)

    def start(self, dataset: Any) -> None:
        parts = global_generators() | {"dataset": dataset, "collate_fn": self._collate}
        self._snapshot = Snapshot(parts, self._watched_rows)
        lengths = (len(inner) for inner in inner_datasets(dataset)[-1:] if self._watched_rows)
        self._rows = next(lengths, 0)
        for path, generator in self._snapshot.generators.items():
            if self._reseeded is True or path in (self._reseeded or ()):
                reseed(generator, _SEED)
        self._first_states = self._states()

    def __call__(self, items: Any) -> Reading:
        item_hashes = RowHashes([stack_rows(items if self._is_batched else [items])]).of()
        batch, row_hashes = self._collate(items), item_hashes
        if self._is_batched:
            row_hashes = RowHashes([Flattener(len(items))(batch)]).of()
        data = self._snapshot.data_hashes(self._rows)
        return Reading(
            self._worker, item_hashes, row_hashes, self._states(), self._first_states, data
        )

    def restore(self) -> None:
        """Undo what a trial with no workers did to the watched rows."""
        self._snapshot.restore()

    def _states(self) -> dict[str, int]:
        return {path: crc32(state_hash(g)) for path, g in self._snapshot.generators.items()}


def trial_loader(loader: Any, workers: int, indices: Sequence[Any] | None, **options: Any) -> Any:
    """A loader like this one. Each worker reads all the `indices`, or else iterates the dataset."""
    if indices is None:
        options["batch_size"] = loader.batch_size
    else:
        dealt = [index for index in indices for _ in range(max(workers, 1))]
        is_batched = loader.batch_sampler is not None
        options |= (
            {"batch_sampler": dealt} if is_batched else {"sampler": dealt, "batch_size": None}
        )
    return loader_like(loader, workers, **options)


class Trial:
    """Passes over a trial loader. `batches()` begins the next one."""

    def __init__(self, begin_pass: Callable[[], Iterator[Reading]], workers: int) -> None:
        self.batches, self._workers = begin_pass, workers

    def read(self, batches: int | None = None) -> Readings:
        """The next epoch, or about this many batches from each worker."""
        limit = batches and batches * max(self._workers, 1)
        by_worker = defaultdict(list)
        for reading in islice(self.batches(), limit):
            by_worker[reading.worker].append(reading)
        return [by_worker[worker] for worker in sorted(by_worker)]


@contextmanager
def trial(
    loader: Any, workers: int, indices: Sequence[Any] | None, recorder: Recorder | None = None
) -> Iterator[Trial]:
    recorder = recorder or Recorder(loader)
    if not workers:
        recorder.start(loader.dataset)
    options = {"collate_fn": recorder, "worker_init_fn": recorder.start_worker}
    second = trial_loader(loader, workers, indices, **options)
    with workers_ended(second) as begin_pass, ExitStack() as stack:
        if not workers:
            stack.callback(recorder.restore)
        yield Trial(begin_pass, workers)
