"""`profile` beside `df.describe`, its memory on a large Parquet file, and its file's size.

Also `compare` of two matrices, beside a `check` of both.
"""

import numpy as np
import pyarrow.parquet as pq
from stream import write_table
from timing import best_of, private_memory_mb, scratch, show
from workloads import table

import nbfeed


def compare_matrices(rounds: int) -> None:
    train, other = np.random.default_rng(0).standard_normal((2, 20_000, 768), np.float32)
    assert not nbfeed.compare(train, other).findings
    times = best_of(
        rounds,
        {
            "check": lambda: (nbfeed.check(train), nbfeed.check(other)),
            "compare": lambda: nbfeed.compare(train, other),
        },
    )
    detail = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in times.items())
    label = "20,000 by 768: compare, in times a check of both"
    show(label, times["compare"] / times["check"], "x", detail, most=2)


def main(rounds: int, scales: list[int]) -> None:
    compare_matrices(rounds)
    frame, other = table(rows := 100_000 * scales[-1]), table(rows, seed=1)
    with scratch(in_memory=False) as folder:
        nbfeed.profile(frame).save(saved := folder / "train.json")
        assert not nbfeed.compare(saved, other).findings + nbfeed.compare(frame, other).findings
        times = best_of(
            2,
            {
                "describe": lambda: frame.describe(include="all"),
                "profile": lambda: nbfeed.profile(frame).save(saved),
                "compare with a saved profile": lambda: nbfeed.compare(saved, other),
                "compare with as many rows": lambda: nbfeed.compare(frame, other),
            },
        )
        for name, seconds in list(times.items())[1:]:
            label, most = f"{rows:,} rows: {name}, in times describe", {"profile": 1}.get(name)
            show(label, seconds / times["describe"], "x", f"{seconds:.2f} s", most=most)

        floats = frame.filter(like="float").astype("float64") / 3  # with all 17 digits
        nbfeed.profile(floats.join(floats.add_suffix("_small") / 1e9)).save(folder / "floats.json")
        size = (folder / "floats.json").stat().st_size / 1000
        show("a profile of 20 columns of float64", size, " kB", most=50)
        show("a profile of the table, with 4,000 categories", saved.stat().st_size / 1000, " kB")

        write_table(pq.ParquetWriter, path := folder / "large.parquet", 20, rows)
        jobs = {
            "profile": f"nbfeed.profile({str(path)!r})",
            "compare with a saved profile": f"nbfeed.compare({str(saved)!r}, {str(path)!r})",
        }
        for name, job in jobs.items():
            peak, seconds = private_memory_mb(job)
            show(
                f"{20 * rows:,} rows of Parquet: {name}", peak, " MB", f"{seconds:.0f} s", most=500
            )
