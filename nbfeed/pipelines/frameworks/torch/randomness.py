"""Random transforms whose draws repeat in each of a loader's workers, or in each epoch.

Two workers read the same few rows several times, in two epochs. If a worker's answers differ, the
dataset is random. A generator that moves while they read, and has one state in both workers or in
both epochs, is at fault. Generators that cannot be found show in answers that are all the same.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, joined, printable
from nbfeed.pipelines.frameworks.torch.loader import (
    first_indices,
    inner_datasets,
    is_a,
    set_next_epoch,
)
from nbfeed.pipelines.frameworks.torch.origins import base_rows
from nbfeed.pipelines.frameworks.torch.trial import Reading, Recorder, trial
from nbfeed.pipelines.probing import Probing
from nbfeed.pipelines.snapshot import global_generators

_ROWS, _REPEATS, _STREAMED_BATCHES = 32, 4, 3
_MIN_CHANGED_ROWS = 8  # fewer could agree by chance

_STORED_ADVICE = (
    "each worker gets a copy of that generator. Draw from torch, np.random or random, which torch "
    "seeds for each worker and epoch; or make it anew in worker_init_fn, from torch.initial_seed()"
)
_SEEDED_ADVICE = (
    "seed it with torch.initial_seed() % 2**32, which differs for each worker and epoch; or leave "
    "the seeding out, since torch does it"
)


def repeated_randomness(probing: Probing, loader: Any) -> Iterator[Finding]:
    if probing.first.error is not None or not probing.first.sizes:
        return
    if is_a(loader.dataset, "IterableDataset"):
        indices = None
        if loader.num_workers and not probing.has_found("worker-duplicates"):
            yield from _in_stream(probing, loader)
    else:
        indices = first_indices(loader, min(_ROWS, max(sum(probing.first.sizes) // 8, 8)))
        yield from _by_index(probing, loader, indices)
    if loader.num_workers and loader.persistent_workers:
        yield from _epoch_never_arrives(loader, indices)


def _by_index(probing: Probing, loader: Any, indices: list[Any]) -> Iterator[Finding]:
    workers = min(loader.num_workers, 2)
    reversed_rows = [index[::-1] if isinstance(index, list) else index for index in indices[::-1]]
    # With no workers, the first pass may have left the very state that the dataset seeds.
    reseeded = () if workers else global_generators().keys()
    recorder = Recorder(loader, reseeded, base_rows(loader.dataset, indices))
    with trial(loader, workers, indices * _REPEATS + reversed_rows, recorder) as passes:
        first = passes.read()
        probing.checked.append("random draws")
        if seeded := _reseeded_for_each_row(first[0]):
            yield finding(
                "repeated-randomness",
                f"the dataset seeds {joined(seeded)} anew for each row, with one seed, so all "
                "rows get the same draws",
                "seed once, before training, and not in __getitem__ or a transform",
            )
            return
        if workers and loader.persistent_workers:
            yield from _cached_draws(first[0], len(indices))
        changed_rows = _changed_rows(first[0][: len(indices) * _REPEATS])
        if not (workers and changed_rows):
            return
        if arrays := _changed_again(first[0], len(indices)):
            if loader.persistent_workers:  # otherwise each epoch starts from a new copy
                yield _changed_in_place(arrays)
            return
        set_next_epoch(*inner_datasets(loader.dataset))
        second = passes.read()
    pairs = (first[0], first[-1]) if workers > 1 else None, (first[0], second[0])
    by_worker, by_epoch = (pair and _shared_generators(*pair) for pair in pairs)
    is_enough = changed_rows >= _MIN_CHANGED_ROWS
    same_answers = [bool(pair and is_enough and _have_same_rows(*pair)) for pair in pairs]
    if by_worker or by_epoch or any(same_answers):
        yield _repeated(loader, by_worker or [], by_epoch or [], same_answers)


def _in_stream(probing: Probing, loader: Any) -> Iterator[Finding]:
    """Workers rightly share a generator that shuffles before they shard, so values must change."""
    with trial(loader, loader.num_workers, None) as passes:
        first = passes.read(_STREAMED_BATCHES)
        probing.checked.append("random draws")
        if not (first and _moving(first[0][1:], first[0][0].states)):
            return
        set_next_epoch(*inner_datasets(loader.dataset))
        second = passes.read(_STREAMED_BATCHES)
    moving = _moving(first[0][1:], first[0][0].states)
    by_worker = _shared_generators(first[0], first[-1]) if len(first) > 1 else []
    by_epoch = _shared_generators(first[0], second[0])
    by_worker, by_epoch = ([p for p in paths if p in moving] for paths in (by_worker, by_epoch))
    if not (by_worker or by_epoch):
        return
    if not (probing.first.has_ended and probing.first.hashes.is_complete):
        probing.left_out.append("repeated-randomness, which needs a whole epoch of this dataset")
        return
    with trial(loader, loader.num_workers, None, Recorder(loader, by_worker + by_epoch)) as passes:
        rows = _rows(passes.read(_STREAMED_BATCHES)[0])
    if np.count_nonzero(~np.isin(rows, probing.first.hashes.of())) > len(rows) // 8:
        yield _repeated(loader, by_worker, by_epoch, [False, False])


def _epoch_never_arrives(loader: Any, indices: list[Any] | None) -> Iterator[Finding]:
    datasets = [
        dataset for dataset in inner_datasets(loader.dataset) if hasattr(dataset, "set_epoch")
    ]
    if not datasets:
        return
    with trial(loader, 1, indices) as passes:
        before = passes.read(_STREAMED_BATCHES)
        set_next_epoch(*datasets)
        after = passes.read(_STREAMED_BATCHES)
    with trial(loader, 1, indices) as passes:
        in_new_worker = passes.read(_STREAMED_BATCHES)
    if _have_same_rows(before[0], after[0]) and not _have_same_rows(after[0], in_new_worker[0]):
        yield finding(
            "repeated-randomness",
            "dataset.set_epoch never reaches the persistent workers' copies of the dataset, so "
            "each epoch repeats the first one's draws",
            "pass persistent_workers=False, or keep the epoch in shared memory, such as "
            "torch.tensor(0).share_memory_()",
        )


def first_reading(loader: Any) -> list[Finding]:
    """The faults of a dataset that changes as it is read, with no workers. That is undone."""
    first = first_indices(loader, 4)
    is_one_list = len(first) == 1 and isinstance(first[0], list) and len(first[0]) > 1
    indices = [first[0][:1], first[0][1:]] if is_one_list else first
    recorder = Recorder(loader, watched_rows=base_rows(loader.dataset, indices))
    with trial(loader, 0, indices * 3, recorder) as passes:
        (readings,) = passes.read()
    if (arrays := _changed_again(readings, len(indices))) and _changed_rows(readings, 3):
        return [_changed_in_place(arrays)]
    return list(_cached_draws(readings, len(indices)))


def _cached_draws(readings: Sequence[Reading], batches: int) -> Iterator[Finding]:
    """The fault of a dataset that draws for each row the first time, and never again."""
    each_time = _moving(readings[:1], readings[0].first_states) if batches > 1 else []
    each_time = [path for path in each_time if path in _moving(readings[1:2], readings[0].states)]
    if each_time and not _moving(readings[batches:], readings[batches - 1].states):
        yield finding(
            "repeated-randomness",
            f"the dataset draws from {printable(each_time[0])} only the first time that it reads a "
            "row, so a cache repeats those draws in every epoch",
            "cache the row before the random transform, and apply that at each reading",
        )


def _changed_in_place(arrays: Sequence[str]) -> Finding:
    return finding(
        "changed-in-place",
        f"reading a row writes to {printable(arrays[0])}, so the change adds up over the epochs",
        "copy the row before changing it, as with dict(row) or x.clone(), or write x = x / 255 "
        "in place of x /= 255",
    )


def is_random(loader: Any) -> bool:
    """Whether the dataset gives different items for one index."""
    indices = first_indices(loader, _ROWS // 2)
    recorder = Recorder(loader, watched_rows=base_rows(loader.dataset, indices))
    with trial(loader, min(loader.num_workers, 1), indices * _REPEATS, recorder) as passes:
        items = np.concatenate([reading.items for reading in passes.read()[0]])
    return bool(np.ptp(items.reshape(_REPEATS, -1), axis=0).any())


def _rows(readings: Sequence[Reading]) -> Array:
    return np.concatenate(
        [reading.rows if len(reading.rows) else reading.items for reading in readings]
    )


def _have_same_rows(first: Sequence[Reading], second: Sequence[Reading]) -> bool:
    return np.array_equal(_rows(first), _rows(second))


def _changed_rows(readings: Sequence[Reading], repeats: int = _REPEATS) -> int:
    """How often a row came out differently than the time before."""
    first, *others = np.array_split(_rows(readings), repeats)
    pairs = zip([first, *others], others, strict=False)
    return sum(int(np.count_nonzero(a != b)) if len(a) == len(b) else len(b) for a, b in pairs)


def _changed_again(readings: Sequence[Reading], batches: int) -> list[str]:
    """The arrays that were still written to when the first `batches` came again, unlike a cache."""
    before, after = readings[batches - 1].data, readings[-1].data
    return [path for path in before if before[path] != after[path]]


def _moving(readings: Sequence[Reading], earlier: dict[str, int]) -> list[str]:
    return [path for path in earlier if any(r.states[path] != earlier[path] for r in readings)]


def _reseeded_for_each_row(readings: Sequence[Reading]) -> list[str]:
    moved = _moving(readings, readings[0].first_states)
    return [path for path in moved if path not in _moving(readings, readings[0].states)]


def _shared_generators(first: Sequence[Reading], second: Sequence[Reading]) -> list[str]:
    """The generators that were drawn from, and went through the same states both times."""
    return [
        path
        for path in _moving(first, first[0].first_states)
        if first[0].first_states[path] == second[0].first_states.get(path)
        and first[0].states[path] == second[0].states.get(path)
    ]


def _repeated(
    loader: Any, by_worker: list[str], by_epoch: list[str], same_answers: Sequence[bool]
) -> Finding:
    where = []
    if by_worker or same_answers[0]:
        where.append(f"in each of the {counted(loader.num_workers, 'worker')}")
    if by_epoch or same_answers[1]:
        where.append("in every epoch")
    paths = list(dict.fromkeys(by_worker + by_epoch))
    message = f"{printable(joined(paths)) or 'a random transform'} "
    message += f"{'give' if len(paths) > 1 else 'gives'} the same draws {joined(where)}"
    is_seeded = loader.worker_init_fn is not None and (
        set(paths) <= set(global_generators())
        or (len(where) == 1 < loader.num_workers and not by_worker)
    )
    if is_seeded:
        return finding(
            "repeated-randomness", f"{message}, as worker_init_fn seeds it", _SEEDED_ADVICE
        )
    return finding("repeated-randomness", message, _STORED_ADVICE)
