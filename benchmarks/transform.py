"""A shuffled epoch through `transform`, beside one call on the whole table plus a plain epoch."""

from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler
from timing import best_of, show

import nbfeed


def rides(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 9)), columns=[*"abcdefgh", "fare"])
    frame["a"] = frame["a"].mask(random.random(rows) < 0.1)
    for key, count in [("zone", 40), ("payment", 4), ("vendor", 3)]:
        frame[key] = random.choice([f"{key} {number}" for number in range(count)], rows)
    frame["pickup"] = pd.to_datetime(random.integers(1.6e9, 1.7e9, rows), unit="s")
    return frame


def compare(name: str, frame: pd.DataFrame, fitted: Any, rounds: int) -> None:
    plain, features = nbfeed.Feed(frame, "fare", shuffle=True, seed=0), frame.drop(columns="fare")
    transformed = plain.transform(fitted)
    rivals = {
        "whole": lambda: fitted.transform(features),
        "plain": lambda: sum(1 for _ in plain),
        "feed": lambda: sum(1 for _ in transformed),
    }
    times = best_of(rounds, rivals, clock=process_time)
    ratio = times["feed"] / (times["whole"] + times["plain"])
    detail = f"{len(frame) / times['feed']:,.0f} rows a CPU second"
    show(f"{name}, {len(frame):,} rows: CPU time", ratio, "x", detail, most=2)


def main(rounds: int, scales: list[int]) -> None:
    for scale in scales:
        frame = rides(100_000 * scale)
        fitted = nbfeed.fit_preprocessor(nbfeed.Feed(frame, "fare"), max_rows=100_000)
        compare("fit_preprocessor", frame, fitted, rounds)
        numbers = frame.select_dtypes("number")
        compare("StandardScaler", numbers, StandardScaler().fit(numbers[[*"abcdefgh"]]), rounds)
