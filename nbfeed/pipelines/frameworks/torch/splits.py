"""Faults of a split between two loaders, found from where their rows come from."""

from typing import Any

import numpy as np

from nbfeed.columns import Array
from nbfeed.findings import Finding, Report, finding
from nbfeed.findings.wording import counted, printable
from nbfeed.pipelines.frameworks.torch.origins import (
    Origin,
    have_same_rows,
    origins_of,
    row_keys,
    sampled_rows,
)
from nbfeed.pipelines.frameworks.torch.randomness import is_random
from nbfeed.stats.chance import overlap_is_real

Pairs = list[tuple[Origin, Origin]]


def split_faults(train: Any, other: Any) -> Report:
    """Rows that both loaders read, and augmentation that they share."""
    train_rows, other_rows = sampled_rows(train), sampled_rows(other)
    pairs: Pairs = []
    if train_rows is not None and other_rows is not None:
        ours = list(origins_of(train.dataset, train_rows))
        theirs = origins_of(other.dataset, other_rows)
        pairs = [(a, b) for b in theirs for a in ours if type(a.base) is type(b.base)]
    same = [(a, b) for a, b in pairs if have_same_rows(a.base, b.base)]
    findings, left_out, shared, how = [], [], None, ""
    if same:
        shared = np.concatenate([b.positions[np.isin(b.indices, a.indices)] for a, b in same])
        how = f"both read the same indices of one {_name(same)}"
    else:  # Values cannot show the overlap if the two transforms differ.
        shared, how = _by_keys(pairs, only_files=True), "both datasets hold the same file names"
        is_augmented = shared is None and is_random(train)
        if is_augmented:  # Other columns are weaker evidence, so they count only then.
            shared, how = (
                _by_keys(pairs, only_files=False),
                "both datasets hold the same arrays or texts",
            )
        if shared is None and is_augmented:
            left_out.append(
                "split-overlap, as the training rows are augmented at random (compare without "
                "the augmentation)"
            )
    if shared is not None and other_rows is not None and len(shared):
        findings.append(_overlap(np.unique(shared), len(other_rows), how))
    related = same or [pair for pair in pairs if _share_a_transform(*pair)]
    if related and is_random(other):
        findings.append(
            finding(
                "random-validation",
                f"the other data is cut from the same {_name(related)}, and augmented at random",
                "make the dataset twice, once with no augmentation, and take a Subset of each; "
                "setting subset.dataset.transform would change both",
            )
        )
    return Report(tuple(findings), tuple(left_out))


def _by_keys(pairs: Pairs, *, only_files: bool) -> Array | None:
    """The other side's rows whose file name or array the training side holds too."""
    shared = []
    for ours, theirs in pairs:
        for first, second in row_keys(ours.base, theirs.base, only_files=only_files):
            first, second = first[ours.indices], second[theirs.indices]
            is_shared = np.isin(second, first) & overlap_is_real(first, second)
            shared.append(theirs.positions[is_shared])
    return np.concatenate(shared) if shared else None


def _share_a_transform(first: Origin, second: Origin) -> bool:
    ours, theirs = (getattr(side.base, "__dict__", {}) for side in (first, second))
    return any(callable(value) and theirs.get(name) is value for name, value in ours.items())


def _name(pairs: Pairs) -> str:
    return printable(type(pairs[0][1].base).__name__)


def _overlap(shared: Array, rows: int, how: str) -> Finding:
    return finding(
        "split-overlap",
        f"{len(shared):,} of the other data's {counted(rows, 'row')} "
        f"{'is' if len(shared) == 1 else 'are'} in the training data too: {how}",
        "cut both parts from one permutation of the rows, so that each is on one side",
        count=len(shared),
        rows=shared,
    )
