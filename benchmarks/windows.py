"""Windows of 512 steps over 16 floats: their memory, and a shuffled epoch beside Keras'."""

from collections import deque
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from timing import best_of, extra_memory_mb, show

import nbfeed

ROWS, WIDTH, LENGTH = 500_000, 16, 512
KERAS_WINDOWS = 20_000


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
    """Keras' epoch would take a minute, so its rate is taken from an epoch of fewer windows."""
    import keras

    x = np.random.default_rng(0).random((ROWS, WIDTH), "float32")
    view, options = (
        sliding_window_view(x, length, 0).swapaxes(1, 2)[:-1],
        {"shuffle": True, "seed": 0},
    )
    first = x[: KERAS_WINDOWS + length - 1], x[length : KERAS_WINDOWS + length, 0]
    make_dataset = partial(keras.utils.timeseries_dataset_from_array, *first, length, **options)
    rivals = {
        "keras": lambda: deque(make_dataset(), 0),
        "nbfeed": lambda: deque(nbfeed.Feed(x, x[:, 0], **options).window(length), 0),
        "view": lambda: deque(nbfeed.Feed(view, x[length:, 0], **options), 0),
    }
    times = best_of(min(rounds, 3), rivals)
    theirs = times["keras"] / KERAS_WINDOWS * (ROWS - length)
    detail = f"{times['nbfeed']:.2f} s; a feed over a strided view: {theirs / times['view']:.0f}x"
    label = f"a shuffled epoch of {length} steps, against Keras"
    show(label, theirs / times["nbfeed"], "x", detail, least=100)


def main(rounds: int, scales: list[int]) -> None:
    memory()
    for length in (64, LENGTH):
        speed(rounds, length)
