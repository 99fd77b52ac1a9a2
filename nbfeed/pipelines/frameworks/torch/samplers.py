"""Faults of a loader's sampler, which can be run alone, with no data read."""

from collections.abc import Iterator
from typing import Any

from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import counted, printable
from nbfeed.pipelines.frameworks.torch.loader import (
    first_indices,
    flat_indices,
    is_a,
    sampler_of,
    set_next_epoch,
)
from nbfeed.pipelines.pipeline import EPOCHS_BEYOND_CHANCE, MIN_SHUFFLED_ROWS
from nbfeed.pipelines.probing import Probing

_COMPARED_ROWS = 256

SET_EPOCH_ADVICE = (
    "call sampler.set_epoch(epoch) before each epoch, unless a trainer such as Lightning does"
)


class Recorded:
    """A sampler that adds what it gives to a list, so that findings can name their rows."""

    def __init__(self, sampler: Any, indices: list[Any]) -> None:
        self._sampler, self._indices = sampler, indices

    def __iter__(self) -> Iterator[Any]:
        for item in self._sampler:
            # A sampler may refill one list, or give a batch that can be read only once.
            self._indices.append(list(item) if isinstance(item, list | Iterator) else item)
            yield self._indices[-1] if isinstance(item, Iterator) else item

    def __len__(self) -> int:
        return len(self._sampler)


def unread_rows(loader: Any) -> Iterator[Finding]:
    sampler = sampler_of(loader)
    if not is_a(sampler, "WeightedRandomSampler"):
        return
    weights, rows = len(sampler.weights), len(loader.dataset)
    advice = (
        "pass one weight for each row of this dataset, such as class_weights[labels], and "
        "num_samples=len(labels)"
    )
    if weights < rows:
        message = (
            f"the WeightedRandomSampler has {counted(weights, 'weight')}, so only the first "
            f"{weights:,} of the dataset's {rows:,} rows can ever be drawn"
        )
        yield finding("unread-rows", message, advice, count=rows - weights)
    elif weights > rows:
        message = f"the WeightedRandomSampler has {weights:,} weights for {counted(rows, 'row')}"
        yield finding("length-mismatch", message, advice)
    elif not sampler.replacement and sampler.num_samples == rows and sampler.weights.std() > 0:
        yield finding(
            "weak-shuffle",
            "the WeightedRandomSampler draws every row once, so its weights balance nothing, and "
            "only put the heavy rows first",
            "pass replacement=True",
        )


def same_order(probing: Probing, loader: Any) -> Iterator[Finding]:
    if not probing.pipeline.should_reshuffle:
        return
    sampler, first = sampler_of(loader), _order(loader)
    # A sampler of the user's may shuffle a few blocks of rows, which can repeat by chance.
    later_epochs = range(1, 2 if probing.pipeline.samples_rows_at_random else EPOCHS_BEYOND_CHANCE)
    if len(first) < MIN_SHUFFLED_ROWS or any(_order(loader) != first for _ in later_epochs):
        return

    def order_in(epoch: int) -> list[str]:
        set_next_epoch(sampler, default=epoch)
        return _order(loader)

    name = printable(type(sampler).__name__)
    if all(order_in(epoch) == first for epoch in later_epochs):
        message = f"the {name} shuffles, but gives the same order in each epoch"
        yield finding("same-order", message, probing.pipeline.shuffle_advice)
    else:
        message = f"the {name} repeats its order unless the training loop calls set_epoch"
        advice = f"{SET_EPOCH_ADVICE}; nbfeed.watch(loader) sees whether that happens"
        yield finding("same-order", message, advice, severity="info")


def repeats(loader: Any) -> bool:
    """Whether the sampler gives an index twice, as one that oversamples does."""
    order = _order(loader, len(loader.dataset) + 1)
    return len(set(order)) < len(order)


def _order(loader: Any, rows: int = _COMPARED_ROWS) -> list[str]:
    return list(map(repr, flat_indices(first_indices(loader, rows))))
