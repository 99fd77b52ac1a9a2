"""As many of a feed's batches as its steps can make while someone waits."""

from collections.abc import Iterator
from time import monotonic

import numpy as np

from nbfeed.feed.pipeline import Pipeline
from nbfeed.feed.steps.batch import Batch

_SECONDS = 1.0
_FEWEST_BATCHES = 4


def sampled_batches(pipeline: Pipeline, numbers: list[int]) -> Iterator[tuple[int, Batch]]:
    """Yields batches in an order that spreads them over the feed, whenever time runs out."""
    stop, places = monotonic() + _SECONDS, np.arange(len(numbers))
    if pipeline.source.has_random_access:
        places = np.argsort(places * (5**0.5 - 1) / 2 % 1)
    for done, place in enumerate(places):
        if done >= _FEWEST_BATCHES and monotonic() > stop:
            return
        yield numbers[place], pipeline.batch(numbers[place])


def evenly(batches: int, most: int) -> list[int]:
    shown = min(batches, most)
    return [at * (batches - 1) // max(shown - 1, 1) for at in range(shown)]
