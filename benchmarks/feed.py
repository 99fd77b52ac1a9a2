"""Shuffled iteration, beside the NumPy loop that one would write by hand."""

from typing import Any

import numpy as np
from timing import best_of, show
from workloads import WORKLOADS

import nbfeed


def by_hand(x: Any, rows: int) -> int:
    columns = {key: np.asarray(x[key]) for key in x}
    order, seen = np.random.default_rng(0).permutation(rows), 0
    for start in range(0, rows, 128):
        picked = order[start : start + 128]
        batch = {key: array[picked] for key, array in columns.items()}
        seen += len(batch)
    return seen


def by_feed(x: Any) -> int:
    return sum(len(batch) for batch in nbfeed.Feed(x, batch_size=128, shuffle=True, seed=0))


def measure(name: str, rows: int, rounds: int) -> None:
    x = WORKLOADS[name][0](rows)
    assert by_hand(x, rows) == by_feed(x)
    times = best_of(rounds, {"hand": lambda: by_hand(x, rows), "feed": lambda: by_feed(x)})
    label, rate = f"{name}, {rows:,} rows: Feed against a NumPy loop", rows / times["feed"]
    show(label, times["hand"] / times["feed"], "x", f"{rate:,.0f} rows/s", least=0.8)


def main(rounds: int, scales: list[int]) -> None:
    for name, (_, rows) in WORKLOADS.items():
        for scale in scales:
            measure(name, rows * scale, rounds)
