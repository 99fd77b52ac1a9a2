"""A new shuffled Feed and its epoch, beside the NumPy loop that one would write by hand."""

from typing import Any

import numpy as np
import pandas as pd
from timing import best_of, show
from workloads import WORDS, WORKLOADS

import nbfeed


def by_hand(columns: dict[str, Any], rows: int) -> int:
    order, seen = np.random.default_rng(0).permutation(rows), 0
    for start in range(0, rows, 128):
        picked = order[start : start + 128]
        batch = {key: array[picked] for key, array in columns.items()}
        seen += len(batch)
    return seen


def by_feed(x: Any) -> int:
    return sum(len(batch) for batch in nbfeed.Feed(x, batch_size=128, shuffle=True, seed=0))


def compare(name: str, x: Any, rows: int, rounds: int) -> None:
    """The loop is given its arrays ready made, and the feed is built in the time."""
    columns = {key: np.asarray(x[key]) for key in x}
    assert by_hand(columns, rows) == by_feed(x)
    times = best_of(rounds, {"hand": lambda: by_hand(columns, rows), "feed": lambda: by_feed(x)})
    label, rate = f"{name}, {rows:,} rows: against the loop", rows / times["feed"]
    show(label, times["hand"] / times["feed"], "x", f"{rate:,.0f} rows/s", least=0.8)


def measure(name: str, rows: int, rounds: int) -> None:
    compare(name, x := WORKLOADS[name][0](rows), rows, rounds)
    if name == "table":  # as pandas 2 holds text, with each word made once
        codes = {key: pd.Index(WORDS).get_indexer(x[key]) for key in x if key.startswith("text")}
        texts = {key: pd.Series(WORDS[at], dtype=object) for key, at in codes.items()}
        compare("table with text as objects", x.assign(**texts), rows, rounds)


def main(rounds: int, scales: list[int]) -> None:
    for name, (_, rows) in WORKLOADS.items():
        for scale in scales:
            measure(name, rows * scale, rounds)
