"""Workers of an `IterableDataset` that yield the same rows."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted
from nbfeed.pipelines.frameworks.torch.trial import Recorder, trial
from nbfeed.pipelines.probing import Probing
from nbfeed.pipelines.snapshot import Snapshot
from nbfeed.stats.chance import overlap_is_real

_BATCHES_PER_WORKER, _MIN_ROWS = 4, 4
_ADVICE = (
    "give each worker its own rows, before any shuffle: with info = get_worker_info(), yield from "
    "itertools.islice(rows, info.id, None, info.num_workers), or share out the files that way"
)


def worker_duplicates(probing: Probing, loader: Any) -> Iterator[Finding]:
    first, workers = probing.first, loader.num_workers
    if len(first.sizes) < workers:
        if not first.has_ended:
            probing.left_out.append("worker-duplicates, as some workers gave no batch")
        return
    probing.checked.append(counted(workers, "worker"))
    rows = first.hashes.of()
    # Workers take turns, for as long as all have rows.
    worker_of = np.repeat(np.arange(len(first.sizes)) % workers, first.sizes)[: len(rows)]
    masks = worker_of == 0, worker_of == 1
    counts = np.bincount(np.arange(len(first.sizes)) % workers, first.sizes).astype(int)
    each = int(counts[0]) if first.has_ended and len(set(counts)) == 1 else None
    shared = min(map(np.count_nonzero, masks))
    one, other = (rows[mask] for mask in masks)
    are_identical = np.array_equal(one[:shared], other[:shared]) and len(set(one[:256])) > 1
    if first.has_ended and each is None:
        is_ignored = False
    elif are_identical or _share_a_column(probing, masks, each) or _holds_rows(loader, each):
        is_ignored = _ignores_worker(loader, each)
    else:
        is_ignored = False
        if _ignores_worker(loader, None) and not overlap_is_real(one, other):
            probing.left_out.append("worker-duplicates, as each worker's rows are all random")
    if is_ignored:
        yield _every_row(workers, each)
    elif overlap_is_real(one, other):
        distinct = len(np.unique(rows))
        yield finding(
            "worker-duplicates",
            f"the {workers} workers yield the same rows: only {distinct:,} of "
            f"{counted(len(rows), 'row')} are distinct",
            _ADVICE,
            count=len(rows) - distinct,
        )


def _share_a_column(probing: Probing, masks: tuple[Array, Array], each: int | None) -> bool:
    """Whether two workers agree on a key such as the label, which augmentation leaves alone."""
    for hashes in probing.first.hashes.by_name.values():
        first, second = (hashes[mask] for mask in masks)
        rows = min(len(first), len(second))
        if each is not None and probing.first.hashes.is_complete:
            first, second = np.sort(first), np.sort(second)
        if (
            rows >= _MIN_ROWS
            and len(np.unique(first)) > 1
            and (first[:rows] == second[:rows]).all()
        ):
            return True
    return _are_correlated(probing)


def _are_correlated(probing: Probing) -> bool:
    """Whether the first two workers' first rows are noisy copies of each other."""
    batches = probing.first.first_batches
    for name, first in batches[0].arrays.items() if len(batches) > 1 else ():
        second = batches[1].arrays.get(name, first[:0])
        if first.shape == second.shape and first.dtype.kind in "iuf" and first.size >= 16:
            pair = [(a - a.mean(axis=0, dtype=np.float64)).ravel() for a in (first, second)]
            scale = np.linalg.norm(pair[0]) * np.linalg.norm(pair[1])
            if pair[0] @ pair[1] > 0.7 * scale > 0:
                return True
    return False


def _holds_rows(loader: Any, each: int | None) -> bool:
    """Whether the dataset holds a list or an array with one entry for each row that it yields."""
    snapshot = Snapshot({"dataset": loader.dataset})
    has_length = hasattr(loader.dataset, "__len__") and len(loader.dataset) == each
    return each is not None and each >= _MIN_ROWS and (has_length or each in snapshot.lengths)


def _ignores_worker(loader: Any, each: int | None) -> bool:
    """Whether one worker alone gives no more than `each` rows.

    Of an epoch that was not read to its end: whether workers agree once they have the same seeds.
    """
    if each is not None:
        with trial(loader, 1, None) as passes:
            limit = each // (loader.batch_size or 1) + 2
            rows = sum(len(reading.items) for reading in islice(passes.batches(), limit))
        return rows < each + (loader.batch_size if loader.drop_last else 1)
    with trial(loader, loader.num_workers, None, Recorder(loader, reseeded=True)) as passes:
        streams = [np.concatenate([r.items for r in s]) for s in passes.read(_BATCHES_PER_WORKER)]
    return len(streams) > 1 and np.array_equal(streams[0], streams[1])


def _every_row(workers: int, each: int | None) -> Finding:
    if each is None:
        message = (
            f"each of the {workers} workers yields the same rows, so each comes {workers} times"
        )
    else:
        message = (
            f"each of the {workers} workers yields all {counted(each, 'row')}, so an epoch has "
            f"{each * workers:,}"
        )
    return finding("worker-duplicates", message, _ADVICE, count=(each or 0) * (workers - 1))
