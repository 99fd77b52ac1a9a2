"""`check` of a table beside `df.describe`, and of feeds and files beside a plain pass."""

from collections import deque
from typing import Any

import numpy as np
from timing import best_of, extra_memory_mb, scratch, show
from workloads import WORKLOADS

import nbfeed

TARGETS = {"table": "int_0", "images": "label", "vectors": None}
FEEDS: dict[str, dict[str, Any]] = {
    "in order": {},
    "shuffled": {"shuffle": True},
    "in batches of 1,024": {"batch_size": 1024},
}


def scaled(x: dict[str, Any], *y: Any) -> Any:
    """A light map, so that the plain pass is quick and the target hard."""
    key = next(iter(x))
    x = x | {key: x[key] * np.float32(0.5)}
    return (x, *y) if y else x


def against_a_pass(rounds: int, inputs: dict[str, tuple[Any, nbfeed.Feed]], x: Any, y: Any) -> None:
    """`inputs` has what to check and a feed of it, by label. `x` and `y` are the same rows."""
    expected = nbfeed.check(x, y)
    for label, (checked, feed) in inputs.items():

        def check(checked: Any = checked) -> None:
            assert nbfeed.check(checked) == expected

        def plain_pass(feed: nbfeed.Feed = feed) -> None:
            deque(feed.epoch(0), 0)

        jobs = {"check": check, "pass": plain_pass, "in memory": lambda: nbfeed.check(x, y)}
        times = best_of(rounds, jobs)
        detail = ", ".join(f"{name} {seconds:.3f} s" for name, seconds in times.items())
        show(label, times["check"] / (times["pass"] + times["in memory"]), "x", detail, most=2)


def against_describe(rounds: int, frame: Any) -> None:
    assert nbfeed.check(frame, "int_0").ok
    times = best_of(
        rounds,
        {
            "describe": lambda: frame.describe(include="all"),
            "check": lambda: nbfeed.check(frame, "int_0"),
        },
    )
    label = f"{len(frame):,} rows: check, in times describe"
    show(label, times["check"] / times["describe"], "x", f"{times['check']:.3f} s", most=0.5)


def measure(name: str, rounds: int, rows: int, *, measures_memory: bool) -> None:
    data, y, label = WORKLOADS[name][0](rows), TARGETS[name], f"{name}, {rows:,} rows"
    if name == "table":
        against_describe(rounds, data)
    mapped = scaled({key: data[key] for key in data})
    feeds = {
        f"{label}: mapped, {how}": nbfeed.Feed(data, y, seed=0, **options).map(scaled)
        for how, options in FEEDS.items()
    }
    against_a_pass(rounds, {how: (feed, feed) for how, feed in feeds.items()}, mapped, y)
    del mapped, feeds
    with scratch() as folder:
        nbfeed.write_tfrecord(path := folder / "data.tfrecord", data, y)
        records = nbfeed.open_tfrecord(path)
        against_a_pass(rounds, {f"{label}: a file": (records, nbfeed.Feed(records))}, data, y)
        del data
        if measures_memory:
            prepare = f"import checks; feed = nbfeed.Feed(nbfeed.open_tfrecord({str(path)!r}))"
            extra = extra_memory_mb(prepare, "nbfeed.check(feed.map(checks.scaled))")
            detail = f"a file of {path.stat().st_size / 1e6:.0f} MB"
            show(f"{name}: memory for a mapped feed of the file", extra, " MB", detail, most=400)


def main(rounds: int, scales: list[int]) -> None:
    for scale in scales:
        for name, (_, rows) in WORKLOADS.items():
            repeats = rounds if scale == 1 else 2
            measure(name, repeats, rows * scale, measures_memory=scale == scales[-1])
