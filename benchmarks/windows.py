"""Windows of 512 steps over 16 floats: their memory, and a shuffled epoch beside Keras'."""

from itertools import islice
from time import process_time

import numpy as np
from timing import best_of, extra_memory_mb, show

import nbfeed

ROWS, WIDTH, LENGTH, BATCH_SIZE = 500_000, 16, 512, 128
KERAS_BATCHES = 40


def memory() -> None:
    prepare = f"""
        import numpy as np, pandas as pd
        x = np.random.default_rng(0).random(({ROWS}, {WIDTH}), "float32")
        frame = pd.DataFrame(x).add_prefix("x")
        frame["time"] = pd.date_range("2020", periods={ROWS}, freq="min")
        frame, Feed = frame.sample(frac=1, random_state=0), nbfeed.Feed
    """
    feeds = {
        "an array": f"Feed(x, x[:, 0], shuffle=True).window({LENGTH})",
        "an unsorted frame": f"Feed(frame, 'x0', shuffle=True).window({LENGTH}, time='time')",
    }
    for name, feed in feeds.items():
        extra = extra_memory_mb(prepare, f"for _ in {feed}: pass")
        show(f"{name} of {ROWS:,} rows: memory for an epoch", extra, " MB", most=400)


def speed(rounds: int, length: int) -> None:
    """Keras' epoch would take minutes, so its rate is taken from its first batches."""
    import keras

    x = np.random.default_rng(0).random((ROWS, WIDTH), "float32")
    dataset = keras.utils.timeseries_dataset_from_array(
        x[:-1], x[length:, 0], length, batch_size=BATCH_SIZE, shuffle=True, seed=0
    )
    batches = iter(dataset)
    next(batches)  # this fills its shuffle buffer
    feed = nbfeed.Feed(x, x[:, 0], batch_size=BATCH_SIZE, shuffle=True, seed=0)
    rivals = {
        "keras": lambda: sum(1 for _ in islice(batches, KERAS_BATCHES)),
        "nbfeed": lambda: sum(1 for _ in feed.window(length)),
    }
    times = best_of(rounds, rivals, clock=process_time)
    ours, theirs = (ROWS - length) / times["nbfeed"], KERAS_BATCHES * BATCH_SIZE / times["keras"]
    detail = f"{ours:,.0f} against {theirs:,.0f} windows a CPU second"
    show(
        f"a shuffled epoch of {length} steps, against Keras", ours / theirs, "x", detail, least=100
    )


def main(rounds: int, scales: list[int]) -> None:
    memory()
    for length in (64, LENGTH):
        speed(rounds, length)
