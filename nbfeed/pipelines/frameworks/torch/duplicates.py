"""Workers of an `IterableDataset` that yield the same rows."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted
from nbfeed.pipelines.frameworks.torch.trial import Recorder, trial
from nbfeed.pipelines.probing import Probing
from nbfeed.pipelines.row_hashes import looks_shuffled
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
    first_rows, second_rows = (rows[mask] for mask in masks)
    are_identical = (
        np.array_equal(first_rows[:shared], second_rows[:shared]) and len(set(first_rows[:256])) > 1
    )
    if first.has_ended and each is None:
        is_ignored = False
    elif are_identical or _have_same_origin(probing, loader, masks, each):
        is_ignored = _ignores_worker(loader, each)
    else:
        is_ignored = False
        if _ignores_worker(loader, None) and not overlap_is_real(first_rows, second_rows):
            probing.left_out.append("worker-duplicates, as each worker's rows are all random")
    if is_ignored:
        yield _every_row(workers, each)
    elif overlap_is_real(first_rows, second_rows):
        distinct = len(np.unique(rows))
        yield finding(
            "worker-duplicates",
            f"the {workers} workers yield the same rows: only {distinct:,} of "
            f"{counted(len(rows), 'row')} are distinct",
            _ADVICE,
            count=len(rows) - distinct,
        )


def _have_same_origin(
    probing: Probing, loader: Any, masks: tuple[Array, Array], each: int | None
) -> bool:
    """Whether two workers seem to augment the same rows, and not to draw their own at random."""
    likeness, hashes = _correlation(probing), probing.first.hashes
    if likeness is not None and likeness > 0.7:
        return True
    may_be_same = each is not None and 4 * len(np.unique(hashes.of()[masks[0]])) > 3 * each
    for column in hashes.by_name.values():
        first, second = (column[mask] for mask in masks)
        rows, distinct = min(len(first), len(second)), len(np.unique(first))
        is_whole = each is not None and hashes.is_complete
        are_same = np.array_equal(first[:rows], second[:rows]) or (
            is_whole and np.array_equal(np.sort(first), np.sort(second))
        )
        # Labels that only come in turn agree for made-up rows too.
        is_telling = likeness is None or likeness > 0.3 or looks_shuffled(first[:256])
        if are_same and is_telling and rows >= _MIN_ROWS and distinct > 1:
            return True
        may_be_same &= are_same or not is_whole or 4 * distinct > rows  # other labels rule it out
    return may_be_same and _holds_rows(loader, each or 0)


def _correlation(probing: Probing) -> float | None:
    """How alike the first two workers' first floats are, or None if there are too few to tell."""
    first, second = probing.first.first_batches
    correlations = []
    for name, array in first.arrays.items():
        other = second.arrays.get(name, array[:0])
        is_feature = name not in probing.targets and (array.dtype.kind == "f" or array.ndim > 1)
        if (
            is_feature
            and array.shape == other.shape
            and array.dtype.kind in "iuf"
            and array.size >= 16
        ):
            a, b = ((part - part.mean(axis=0, dtype=np.float64)).ravel() for part in (array, other))
            if scale := np.linalg.norm(a) * np.linalg.norm(b):
                correlations.append(float(a @ b / scale))
    return max(correlations, default=None)


def _holds_rows(loader: Any, rows: int) -> bool:
    """Whether the dataset has this length, or holds a list or an array that has."""
    lengths = Snapshot({"dataset": loader.dataset}).lengths
    with suppress(TypeError, NotImplementedError):
        lengths.add(len(loader.dataset))
    return rows >= _MIN_ROWS and rows in lengths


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
