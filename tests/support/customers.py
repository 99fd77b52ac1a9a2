"""A table with a column of each usual kind, drawn afresh for each seed."""

import numpy as np
import pandas as pd


def customers(rows, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": random.integers(18, 90, rows),
            "income": random.lognormal(10, 1, rows),
            "score": random.standard_normal(rows, np.float32),
            "city": random.choice(["Oslo", "Rome", "Lima"], rows),
            "joined": np.datetime64("2024-01-01", "us")
            + random.integers(0, 10**7, rows).astype("m8[s]"),
            "member": random.random(rows) < 0.3,
            "name": [f"name {number}" for number in random.integers(0, 10**12, rows)],
        }
    )


def planted(frame, key, change):
    """With 3% of one column changed, in rows 0, 33, 66 and so on."""
    is_kept = np.arange(len(frame)) % 33 > 0
    return frame.assign(**{key: frame[key].where(is_kept, change(frame[key]))})


def told(report):
    return [(found.code, *found.keys) for found in report.findings if found.severity != "info"]
