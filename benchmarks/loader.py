"""A shuffled epoch through `to_loader`, beside a `DataLoader` over a `TensorDataset`."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from timing import best_of, show
from torch.utils.data import DataLoader, TensorDataset

import nbfeed

COLUMNS, BATCH_SIZE = 20, 128


def by_torch(x: Any, y: Any) -> int:
    tensors = torch.tensor(np.asarray(x), dtype=torch.float32), torch.from_numpy(y)
    return sum(len(y) for _, y in DataLoader(TensorDataset(*tensors), BATCH_SIZE, shuffle=True))


def by_feed(x: Any, y: Any) -> int:
    feed = nbfeed.Feed(x, y, batch_size=BATCH_SIZE, shuffle=True, seed=0)
    return sum(len(y) for _, y in feed.to_loader())


def compare(name: str, x: Any, y: Any, rounds: int, least: int | None) -> None:
    """Both sides are built within the time."""
    assert by_torch(x, y) == by_feed(x, y)
    times = best_of(rounds, {"torch": lambda: by_torch(x, y), "feed": lambda: by_feed(x, y)})
    detail = f"{len(y) / times['feed']:,.0f} rows/s"
    show(f"{name}, {len(y):,} rows", times["torch"] / times["feed"], "x", detail, least=least)


def main(rounds: int, scales: list[int]) -> None:
    random = np.random.default_rng(0)
    for scale in scales:
        x, y = random.random((100_000 * scale, COLUMNS)), random.integers(2, size=100_000 * scale)
        for dtype in ("float32", "float64"):
            compare(f"a {dtype} matrix", x.astype(dtype), y, min(rounds, 3), least=10)
            frame = pd.DataFrame(x.astype(dtype)).add_prefix("x")
            # A frame gives a tensor for each column, and the peer only one for all.
            compare(f"a {dtype} frame", frame, y, min(rounds, 3), least=None)
