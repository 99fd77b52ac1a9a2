"""As many of a feed's batches as its steps can make while someone waits."""

from collections.abc import Iterator
from time import monotonic

import numpy as np

from nbfeed.feed.spec import FeedSpec
from nbfeed.feed.steps.batch import Batch

_SECONDS = 1.0
_MIN_BATCHES = 4


def sampled_batches(spec: FeedSpec, numbers: list[int]) -> Iterator[tuple[int, Batch]]:
    """Yields batches in an order that spreads them over the feed, whenever time runs out."""
    stop, places = monotonic() + _SECONDS, np.arange(len(numbers))
    if spec.source.has_random_access:
        places = np.argsort(places * (5**0.5 - 1) / 2 % 1)
    for done, place in enumerate(places):
        if done >= _MIN_BATCHES and monotonic() > stop:
            return
        yield numbers[place], spec.batch(numbers[place])


def evenly(batches: int, most: int) -> list[int]:
    shown = min(batches, most)
    return [at * (batches - 1) // max(shown - 1, 1) for at in range(shown)]
