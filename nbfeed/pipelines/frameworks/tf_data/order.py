"""Faults in how a `tf.data.Dataset` shuffles, splits and pairs its rows, found from its stages."""

import gc
from collections.abc import Iterator, Sequence
from typing import Any

from nbfeed.findings import Finding, finding
from nbfeed.pipelines.epochs import has_partner_rows
from nbfeed.pipelines.frameworks.tf_data.stages import (
    ENDLESS,
    NESTED_KINDS,
    Chain,
    Stage,
    chains_of,
    is_batched,
    until,
)
from nbfeed.pipelines.pipeline import MIN_SHUFFLED_ROWS
from nbfeed.pipelines.probing import Probing

_SPLIT_ADVICE = (
    "pass reshuffle_each_iteration=False to that shuffle, and shuffle the training part again "
    "after the cut"
)


def unstable_split(chains: Sequence[Chain]) -> Iterator[Finding]:
    for chain in chains:
        for shuffle, cut in _cuts_of_reshuffles(chain):
            if cut.kind == "shard" and shuffle.seed is None:
                message = f"{cut} comes after {shuffle}, which has no seed, so the shards overlap"
                advice = "shard first, and shuffle afterwards"
                yield cut.blamed_for(finding("unstable-split", message, advice))
                return
            if cut.kind in ("skip", "filter") or (cut.kind == "take" and _is_skipped(shuffle)):
                message = (
                    f"{cut} cuts {shuffle}, which is drawn again in each epoch, so rows move "
                    "between the parts of the split"
                )
                yield cut.blamed_for(finding("unstable-split", message, _SPLIT_ADVICE))
                return


def _cuts_of_reshuffles(chain: Chain) -> Iterator[tuple[Stage, Stage]]:
    """A cache freezes the order, and after `repeat` a cut is a number of steps."""
    for place, shuffle in enumerate(chain):
        later = until(chain[place + 1 :], "cache", "repeat") if shuffle.reshuffles else []
        for earlier, stage in zip([shuffle, *later], later, strict=False):
            is_by_position = stage.kind == "filter" and _is_enumerate(earlier)
            is_cut = (stage.number("count") or 0) > 0 or (stage.number("num_shards") or 0) > 1
            if is_cut or is_by_position:
                yield shuffle, stage


def _is_enumerate(stage: Stage) -> bool:
    if stage.kind != "zip":
        return False
    return chains_of(stage.parents[0].dataset)[0][0].kind in ("range", "variant")


def _is_skipped(shuffle: Stage) -> bool:
    """Whether any dataset skips rows of this shuffle. Without one, `take` is only a sample."""
    skips = [value for value in gc.get_objects() if type(value).__name__ == "_SkipDataset"]
    return any(
        cut.kind == "skip" and other == shuffle
        for dataset in skips
        for chain in chains_of(dataset)
        for other, cut in _cuts_of_reshuffles(chain)
    )


def same_order(chains: Sequence[Chain]) -> Iterator[Finding]:
    if any(map(_is_reshuffled, chains)):
        return
    for chain in chains:
        place = max((n for n, stage in enumerate(chain) if stage.shuffles), default=None)
        if place is None:
            continue
        shuffle, later = chain[place], chain[place + 1 :]
        filters = any(stage.kind == "filter" for stage in later)
        is_by_position = filters and any(map(_is_enumerate, later))
        if is_by_position or any(stage.kind in ("take", "skip", "shard") for stage in later):
            continue  # it is for a split, or a sample
        # A reader such as image_dataset_from_directory shuffles unasked, also for evaluation.
        is_of_reader = _lists_files(chain[:place]) or any(
            hasattr(stage.dataset, "class_names") for stage in later
        )
        if shuffle.reshuffles:
            message = f"cache() comes after {shuffle}, so each epoch repeats the first one's order"
            advice = "to train on it, cache first and shuffle afterwards: .cache().shuffle(...)"
        else:
            message = f"{shuffle} has reshuffle_each_iteration=False, so the order never changes"
            advice = "to train on it, leave that option out"
        fault = finding("same-order", message, advice, severity="info" if is_of_reader else None)
        caches = (stage for stage in later if stage.kind == "cache" and shuffle.reshuffles)
        yield next(caches, shuffle).blamed_for(fault)
        return


def endless_cache(chains: Sequence[Chain]) -> Iterator[Finding]:
    for chain in chains:
        for stage in chain:
            if stage.kind == "cache" and int(stage.dataset.cardinality()) == ENDLESS:
                message = (
                    "cache() comes after repeat(), so it grows until memory or the disk is full"
                )
                yield finding("endless-cache", message, "cache first, and repeat afterwards")
                return


def _is_reshuffled(chain: Chain) -> bool:
    """Whether a shuffle that is drawn anew comes after the last cache."""
    return any(stage.reshuffles for stage in until(chain[::-1], "cache"))


def reshuffles_rows(chain: Chain) -> bool:
    """Whether each epoch shuffles so many single rows that chance cannot repeat their order.

    A shuffle of files or batches does not count: two epochs often begin with the same one.
    """
    return any(
        stage.reshuffles
        and not 0 <= int(stage.dataset.cardinality()) < MIN_SHUFFLED_ROWS
        and not is_batched(chain[: len(chain) - later_stages])
        for later_stages, stage in enumerate(until(chain[::-1], "cache", "unbatch", *NESTED_KINDS))
    )


def _lists_files(stages: Chain) -> bool:
    """Whether these stages are `list_files`, which shuffles by default."""
    tensors = getattr(stages[0].dataset, "_tensors", ())
    return len(stages) == 1 and [tensor.dtype.name for tensor in tensors] == ["string"]


def unpaired_labels(probing: Probing, chains: Sequence[Chain]) -> Iterator[Finding]:
    zips = dict.fromkeys(stage for chain in chains for stage in chain if stage.kind == "zip")
    for stage in zips:
        branches = [chains_of(parent.dataset)[0] for parent in stage.parents]
        are_pairs = sum(isinstance(p.dataset.element_spec, tuple) for p in stage.parents) > 1
        have_one_length = len({int(branch[0].dataset.cardinality()) for branch in branches}) == 1
        if are_pairs or not have_one_length or len(set(map(_order_of, branches))) == 1:
            continue
        # Two lists of files that are zipped before they are read are images and their masks.
        are_files = len(branches) == 2 and all(_lists_files(branch[:1]) for branch in branches)
        is_unread = not any(step.kind == "map" for branch in branches for step in branch)
        if has_partner_rows(probing) and not (are_files and is_unread):
            probing.left_out.append("unpaired-labels, as its zip may be meant to pair at random")
            continue
        shuffle = next(step for branch in branches for step in branch if step.shuffles)
        fault = finding(
            "unpaired-labels",
            f"{shuffle} comes before zip(), and its other input is not in the same order, so "
            "features are paired with other rows' labels",
            "zip first, and shuffle the pairs: Dataset.zip((features, labels)).shuffle(...)",
        )
        yield shuffle.blamed_for(fault)
        return


def _order_of(branch: Chain) -> tuple[Any, ...]:
    """Something that is equal for branches that give their rows in the same order."""
    order: list[Any] = []
    for place, stage in enumerate(branch):
        if not stage.shuffles:
            continue
        is_frozen = not stage.reshuffles or any(s.kind == "cache" for s in branch[place:])
        rows, buffer = int(stage.dataset.cardinality()), stage.number("buffer_size") or 0
        if stage.seed is None:
            order.append(stage if is_frozen else object())
        else:  # one stage that two branches share gives each another epoch, as the rows then show
            order.append((stage.seed, stage.reshuffles, rows if 0 < rows < buffer else buffer))
    return tuple(order)
