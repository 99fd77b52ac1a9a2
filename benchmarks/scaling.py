"""Whether costs grow with the job, and the memory that a file of 1 GB takes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from timing import best_of, free_pages, private_memory_mb, scratch, show
from workloads import WORKLOADS

import nbfeed

Job = Callable[[], object]


def wide(columns: int, rows: int) -> dict[str, np.ndarray]:
    values = np.random.default_rng(0).random((columns, rows), np.float32)
    return {f"c{number:05}": column for number, column in enumerate(values)}


def listing_keys(path: Path, keys: int) -> Job:
    nbfeed.write_tfrecord(path, wide(keys, 2))
    schema = nbfeed.open_tfrecord(path).schema
    # Not into a list: there Python's own pool of 2,000 tuples makes the smaller size all but free.
    return lambda: [sum(1 for _ in schema.items()) for _ in range(20)]


def single_records(path: Path, shards: int) -> Job:
    nbfeed.write_tfrecord(path, {"n": np.arange(100_000)}, shards=shards)
    records = nbfeed.open_tfrecord(path)
    wanted = np.random.default_rng(0).integers(0, len(records), 2000).tolist()
    return lambda: [records[number] for number in wanted]


def reading_columns(path: Path, columns: int) -> Job:
    nbfeed.write_tfrecord(path, wide(columns, 10_000))
    return lambda: nbfeed.open_tfrecord(path).to_arrow()


def writing_columns(path: Path, columns: int) -> Job:
    x = wide(columns, 10_000)
    return lambda: nbfeed.write_tfrecord(path, x, overwrite=True)


def writing_shards(path: Path, shards: int) -> Job:
    x = {"n": np.arange(10 * shards)}
    return lambda: nbfeed.write_tfrecord(path, x, shards=shards, overwrite=True)


# Each job, the smaller of its sizes, and how much longer ten times that may take.
JOBS = {
    "schema.items(), keys": (listing_keys, [2000], 12),
    "records[i], shards": (single_records, [10, 100], 1.2),
    "reading, columns": (reading_columns, [20, 100, 200], 12),
    "writing, columns": (writing_columns, [20, 100, 200], 12),
    "writing, shards": (writing_shards, [50, 500], 12),
}

LARGE_FILES = WORKLOADS | {
    "2,000 columns": (partial(wide, 2000), 2000),
    "one column": (partial(wide, 1), 1_000_000),
}


def growth(rounds: int) -> None:
    for name, (prepare, sizes, most) in JOBS.items():
        for size in sizes:
            with scratch() as small, scratch() as large:
                jobs = {
                    "small": prepare(small / "t", size),
                    "large": prepare(large / "t", 10 * size),
                }
                jobs["large"]()
                written = bytes(sum(file.stat().st_size for file in large.iterdir()))
                times = best_of(rounds, jobs, partial(free_pages, large, written))
            label, detail = f"{name} {size:,} to {10 * size:,}", f"{times['large']:.3f} s"
            show(label, times["large"] / times["small"], "x", detail, most=most)


def large_file(name: str, size: float, rounds: int, folder: Path) -> None:
    make, rows = LARGE_FILES[name]
    small, large, x = folder / "small", folder / "large", make(rows)
    epochs = int(size // nbfeed.write_tfrecord(small, x, overwrite=True).bytes) + 1
    written = nbfeed.write_tfrecord(large, nbfeed.Feed(x, num_epochs=epochs), overwrite=True)
    label = f"{name}, {written.bytes / 1e9:.1f} GB"
    first = best_of(
        rounds, {str(p): lambda p=p: next(iter(nbfeed.Feed(p))) for p in (small, large)}
    )
    ratio, detail = first[str(large)] / first[str(small)], f"{first[str(large)] * 1000:.0f} ms"
    show(f"{label}: first batch, in times 1/{epochs} of it", ratio, "x", detail, most=2)
    jobs = {
        "a shuffled epoch": f"for _ in nbfeed.Feed({str(large)!r}, shuffle=True): pass",
        "check": f"assert nbfeed.check({str(large)!r}).ok",
    }
    for job, code in jobs.items():
        memory, seconds = private_memory_mb(code)
        detail = f"{seconds:.1f} s, {written.rows / seconds:,.0f} rows/s"
        show(f"{label}: {job}, private memory", memory, " MB", detail, most=400)


def main(rounds: int, scales: list[int]) -> None:
    growth(3 * rounds)  # these are short, and a ratio of two noisy times is noisier still
    with scratch(in_memory=False) as folder:
        for name in LARGE_FILES:
            large_file(name, 1e8 * scales[-1], rounds, folder)
