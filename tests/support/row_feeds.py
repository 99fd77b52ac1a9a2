"""Feeds whose batches show which rows they hold, and the rows that they should give."""

import numpy as np

from nbfeed import Feed


def numbered(rows=100, **options):
    x = {"row": np.arange(rows), "t": [[1] * (1 + row % 5) for row in range(rows)]}
    options = {"batch_size": 8, "shuffle": True, "seed": 5} | options
    return Feed(x, **options).pad({"t": 0})


def rows_of(batches):
    return [batch["row"].tolist() for batch in batches]


def epochs(feed, count=3):
    return [rows_of(feed.epoch(number)) for number in range(count)]


def flat(batches):
    return [row for batch in batches for row in batch]


def in_turn(*ranks):
    """The ranks' batches in the order in which they were dealt. All must have as many."""
    return [batch for step in zip(*ranks, strict=True) for batch in step]


def chunks(batches, count=3):
    size, rest = divmod(len(batches), count)
    assert not rest
    return [batches[at : at + size] for at in range(0, len(batches), size)]
