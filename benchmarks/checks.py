"""`check` of a table beside `df.describe`, and of feeds and files beside a plain pass."""

from collections import deque
from typing import Any

import numpy as np
from timing import best_of, extra_memory_mb, scratch, show
from workloads import WORKLOADS, table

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


def against_a_pass(label: str, rounds: int, given: Any, feed: nbfeed.Feed, rows: Any) -> None:
    """`given` are the arguments of the check, and `rows` those for the same rows in memory."""
    assert nbfeed.check(*given) == nbfeed.check(*rows)
    times = best_of(
        rounds,
        {
            "check": lambda: nbfeed.check(*given),
            "pass": lambda: deque(feed.epoch(0), 0),
            "in memory": lambda: nbfeed.check(*rows),
        },
    )
    detail = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in times.items())
    show(label, times["check"] / (times["pass"] + times["in memory"]), "x", detail, most=2)


def main(rounds: int, scales: list[int]) -> None:
    frame = table(100_000 * scales[-1])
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
    for name, (make, rows) in WORKLOADS.items():
        data, y = make(rows := rows * scales[-1]), TARGETS[name]
        mapped = scaled({key: data[key] for key in data})
        for how, options in FEEDS.items():
            feed = nbfeed.Feed(data, y, seed=0, **options).map(scaled)
            against_a_pass(f"{name}: a mapped feed, {how}", rounds, [feed], feed, [mapped, y])
        del mapped, feed
        with scratch() as folder:
            nbfeed.write_tfrecord(path := folder / "data.tfrecord", data, y)
            records = nbfeed.open_tfrecord(path)
            against_a_pass(f"{name}: a file", rounds, [records], nbfeed.Feed(records), [data, y])
            del data
            prepare = f"import checks; feed = nbfeed.Feed(nbfeed.open_tfrecord({str(path)!r}))"
            extra = extra_memory_mb(prepare, "nbfeed.check(feed.map(checks.scaled))")
            detail = f"a file of {path.stat().st_size / 1e6:.0f} MB"
            show(f"{name}: memory for a mapped feed of the file", extra, " MB", detail, most=400)
