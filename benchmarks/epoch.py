"""One fully shuffled epoch from files, beside tf.data with a shuffle buffer."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from codec import parse_spec
from timing import best_of, private_memory_mb, scratch, show
from workloads import WORKLOADS

import nbfeed

TARGETS = {"table": 6, "images": 5, "vectors": 4}
BATCH, SHARDS = 128, 256


def by_tf_data(paths: list[Path], spec: dict[str, Any]) -> int:
    batches = tf.data.TFRecordDataset(list(map(str, paths))).shuffle(10_000).batch(BATCH)
    parsed = batches.map(lambda batch: tf.io.parse_example(batch, spec), tf.data.AUTOTUNE)
    return sum(1 for _ in parsed.prefetch(tf.data.AUTOTUNE))


def shuffled(x: Any) -> nbfeed.Feed:
    return nbfeed.Feed(x, batch_size=BATCH, shuffle=True, seed=0)


def by_feed(x: Any) -> int:
    return sum(1 for _ in shuffled(x))


def measure(name: str, rows: int, rounds: int, folder: Path) -> None:
    x, plain, packed = WORKLOADS[name][0](rows), folder / "plain", folder / "packed.gz"
    paths = nbfeed.write_tfrecord(plain, x).paths
    nbfeed.write_tfrecord(folder / "sharded", x, shards=SHARDS)
    nbfeed.write_tfrecord(packed, x, shards=4)
    spec = parse_spec({key: np.asarray(x[key][:1]) for key in x})

    def cached() -> nbfeed.Records:
        return nbfeed.open_tfrecord(packed, cache=folder / "cache")

    def filling() -> int:
        shutil.rmtree(folder / "cache")
        return by_feed(cached())

    for ours, copied, given in zip(*map(shuffled, (plain, cached(), x)), strict=True):
        assert all(np.array_equal(one[key], given[key]) for key in x for one in (ours, copied))
    rivals = {
        "one plain file": lambda: by_feed(plain),
        "256 plain files": lambda: by_feed(folder / "sharded"),
        "gzip, filling a cache": filling,
        "gzip, cached": lambda: by_feed(cached()),
    }
    times = best_of(rounds, rivals | {"tf.data": lambda: by_tf_data(paths, spec)})
    for side in rivals:
        rates = f"{rows / times[side]:,.0f} against {rows / times['tf.data']:,.0f} rows/s"
        least = TARGETS[name] if side == "one plain file" else None
        label = f"{name}, {rows:,} rows: {side}"
        show(label, times["tf.data"] / times[side], "x", rates, least=least)
    one, many, label = times["one plain file"], times["256 plain files"], f"{name}, {rows:,} rows"
    if rows > WORKLOADS[name][1]:
        show(f"{label}: 256 files, in times one", many / one, "x", most=1.25)
    else:
        show(f"{label}: each added file", 1000 * (many - one) / (SHARDS - 1), " ms", most=0.1)


def many_rows(rows: int, folder: Path) -> None:
    """Tiny rows, so that what is kept for each outweighs all else."""
    million = nbfeed.Feed({"n": np.arange(1_000_000)}, num_epochs=rows // 1_000_000)
    path = nbfeed.write_tfrecord(folder / "many", million).paths[0]
    code = f"for _ in nbfeed.Feed({str(path)!r}, batch_size={BATCH}, shuffle=True): pass"
    memory, seconds = private_memory_mb(code)
    label, most = f"one column, {rows:,} rows: private memory", 400 + 24 * rows // 1_000_000
    show(label, memory, " MB", f"{seconds:.0f} s", most=most)


def main(rounds: int, scales: list[int]) -> None:
    for name, (_, rows) in WORKLOADS.items():
        for scale in scales:
            with scratch() as folder:
                measure(name, rows * scale, rounds, folder)
    with scratch() as folder:
        many_rows(5_000_000 * scales[-1], folder)
