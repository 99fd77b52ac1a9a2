"""The three kinds of data that all benchmarks use."""

from typing import Any

import numpy as np
import pandas as pd

WORDS = np.array([f"word{number}" for number in range(1000)], object)


def table(rows: int, seed: int = 0) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {f"float_{n}": random.standard_normal(rows, np.float32) for n in range(10)}
        | {f"int_{n}": random.integers(0, 10 ** (n + 1), rows) for n in range(6)}
        | {f"text_{n}": WORDS[random.integers(0, len(WORDS), rows)] for n in range(4)}
    )


def images(rows: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    return {
        "image": random.integers(0, 256, (rows, 28, 28), np.uint8),
        "label": random.integers(0, 10, rows),
    }


def vectors(rows: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    return {"vector": random.standard_normal((rows, 768), np.float32), "id": np.arange(rows)}


WORKLOADS = {"table": (table, 100_000), "images": (images, 20_000), "vectors": (vectors, 20_000)}
