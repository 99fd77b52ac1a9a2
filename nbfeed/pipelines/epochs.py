"""Probes that compare two epochs of any pipeline by their rows."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from nbfeed.columns import Array
from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, names
from nbfeed.pipelines.passes import Pass
from nbfeed.pipelines.pipeline import EPOCHS_BEYOND_CHANCE, Probe
from nbfeed.pipelines.probing import Probing
from nbfeed.pipelines.row_hashes import is_same_order
from nbfeed.schema.fields import Role
from nbfeed.sources.batches import Name

_MIN_MATCHED_ROWS = 8
_CONFIRMING_ROWS = 64


def empty_epoch(probing: Probing) -> Iterator[Finding]:
    if (second := probing.second) is None:
        if probing.pipeline.is_read_once:
            probing.left_out.append("a second epoch, since an iterator can be read only once")
        elif probing.first.sizes:
            probing.left_out.append("a second epoch")
        return
    yield from second.findings
    if second.has_ended and not second.sizes:
        yield empty_epoch_finding(len(probing.first.sizes))


def empty_epoch_finding(batches: int) -> Finding:
    return finding(
        "empty-epoch",
        f"the first epoch has {counted(batches, 'batch')}, but the second has none",
        "an iterator or an open file is used up after one pass: make a new one for each epoch, "
        "inside __iter__ or the generator function",
    )


def same_order(probing: Probing) -> Iterator[Finding]:
    if (second := probing.second) is not None and second.sizes:
        probing.checked.append("a second epoch's order")
        is_repeated = probing.pipeline.should_reshuffle and is_same_order(
            probing.first.hashes, second.hashes
        )
        if is_repeated and _keeps_repeating(probing, second):
            message = "the pipeline shuffles, but one epoch has the same order as the last"
            yield finding("same-order", message, probing.pipeline.shuffle_advice)


def _keeps_repeating(probing: Probing, second: Pass) -> bool:
    """Whether later epochs begin alike too. Two shuffled files repeat their order half the time."""
    steps = min(math.ceil(_CONFIRMING_ROWS / max(*second.sizes, 1)), len(second.sizes))
    later = (probing.another_epoch(steps, epoch) for epoch in range(2, EPOCHS_BEYOND_CHANCE))
    return all(is_same_order(probing.first.hashes, epoch.hashes) for epoch in later)


def is_reordered(probing: Probing) -> bool:
    """Whether a second epoch has another order. Changed features may only be augmented."""
    if (second := probing.second) is None:
        return False
    first, targets = probing.first.hashes, probing.targets
    old, new = first.of(), second.hashes.of()
    rows = min(len(old), len(new))
    has_other_targets = (first.of(targets)[:rows] != second.hashes.of(targets)[:rows]).any()
    return bool(has_other_targets or np.isin(new[:rows][old[:rows] != new[:rows]], old).any())


def has_partner_rows(probing: Probing) -> bool:
    """Whether a target looks like another row's features, as in pairs that are drawn at random."""
    arrays, targets = probing.first.first_batch.arrays, probing.targets
    kinds = {name: (array.dtype, array.shape[1:]) for name, array in arrays.items()}
    return any(
        name != target and name not in targets and kind == kinds[target]
        for target in targets or kinds
        for name, kind in kinds.items()
        if kind[1] not in ((), (1,))
    )


def unpaired_labels(probing: Probing) -> Iterator[Finding]:
    first, second, targets = probing.first, probing.second, probing.targets
    features = [name for name in first.hashes.by_name if name not in targets]
    if second is None or not (second.sizes and targets and features) or has_partner_rows(probing):
        return
    if first.hashes.padded.intersection(targets):  # padding may change a target's hash
        return
    if not _has_all_features(first):
        probing.left_out.append("unpaired-labels, as some features are not arrays of rows")
        return
    old, new = _targets_of_same_features(first, second, features, targets)
    if len(old) < _MIN_MATCHED_ROWS:
        return
    probing.checked.append("its labels")
    if not (changed := int(np.count_nonzero(old != new))):
        return
    all_targets = first.hashes.of(targets)
    if first.has_ended and first.hashes.is_complete:
        # Shuffling apart keeps the number of each label, which label noise does not.
        whole = second if second.has_ended else probing.another_epoch(len(first.sizes))
        if whole.has_ended:
            old, new = _targets_of_same_features(first, whole, features, targets)
            changed = int(np.count_nonzero(old != new))
            moved = _count_difference(all_targets, whole.hashes.of(targets))
            if changed >= 4 and not moved:
                yield _unpaired(changed, len(old), targets)
                return
            if moved > 2 * max(first.sizes):  # a dropped last batch explains fewer
                return
    by_chance = 1 - np.sum((np.unique(all_targets, return_counts=True)[1] / len(all_targets)) ** 2)
    if changed >= max(0.8 * by_chance * len(old), 4) and np.isin(new, all_targets).mean() > 0.9:
        yield _unpaired(changed, len(old), targets)


def _has_all_features(first: Pass) -> bool:
    """Whether the hashes cover every feature. Offsets or lengths alone do not tell rows apart."""
    batch = first.first_batch
    others = (name for name, value in batch.others.items() if not _is_single_value(value))
    features = (name for name in (*batch.arrays, *others) if name[0] is Role.FEATURE)
    return all(name in first.hashes.by_name for name in features)


def _is_single_value(value: object) -> bool:
    return value is None or np.isscalar(value) or getattr(value, "shape", None) == ()


def _targets_of_same_features(
    first: Pass, second: Pass, features: Sequence[Name], targets: Sequence[Name]
) -> tuple[Array, Array]:
    """Both passes' targets, for the rows of `second` whose features are in `first` just once."""
    rows = pd.Series(first.hashes.of(targets), first.hashes.of(features))
    rows = rows[~rows.index.duplicated(keep=False)]
    places = rows.index.get_indexer(pd.Index(second.hashes.of(features)))
    return rows.to_numpy()[places[places >= 0]], second.hashes.of(targets)[places >= 0]


def _count_difference(first: Array, second: Array) -> int:
    """How many values of one array have no partner in the other."""
    counts = pd.Series(first).value_counts().sub(pd.Series(second).value_counts(), fill_value=0)
    return int(counts.abs().sum())


def _unpaired(changed: int, rows: int, targets: Sequence[Name]) -> Finding:
    keys = [key for _, key in targets]
    return finding(
        "unpaired-labels",
        f"the same features come with another {names(keys)} in the next epoch, in {changed:,} of "
        f"{counted(rows, 'row')}",
        "pair features and labels first and shuffle the pairs, or index both with one permutation",
        keys=keys,
        count=changed,
    )


EPOCH_PROBES: dict[str, Probe] = {
    "empty-epoch": empty_epoch,
    "same-order": same_order,
    "unpaired-labels": unpaired_labels,
}
