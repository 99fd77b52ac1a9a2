"""The command line on files larger than it may hold.

With NBFEED_EARLIER set to a folder that has an earlier nbfeed package, its check is timed too.
"""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from timing import scratch, show
from workloads import table

import nbfeed

# The peak is read inside the process: a child's own count starts from its parent's.
COMMAND = """
import atexit, timing, nbfeed.cli
atexit.register(lambda: print(timing.memory_mb("VmHWM")))
nbfeed.cli.main()
"""


def run(*arguments: object, package: Path | None = None) -> tuple[float, float]:
    """The command's seconds, and its peak memory in MB. `package` holds another nbfeed."""
    start = perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-c", COMMAND, *map(str, arguments)],
        cwd=Path(__file__).parent,
        env=None if package is None else os.environ | {"PYTHONPATH": str(package)},
    )
    return perf_counter() - start, float(printed.split()[-1])


def write_table(writer: Any, path: Path, parts: int, rows: int = 1_000_000) -> None:
    """Write `parts` times `rows` distinct rows. Drawing only two columns anew keeps that quick."""
    part, random = pa.Table.from_pandas(table(rows, seed=2)), np.random.default_rng(3)
    with writer(path, part.schema) as file:
        for _ in range(parts):
            fresh = random.standard_normal((2, rows), np.float32)
            for at, values in enumerate(fresh):
                part = part.set_column(at, part.schema[at], pa.array(values))
            file.write_table(part)


def measure(label: str, *arguments: object, most: int = 1000) -> None:
    seconds, peak = run(*arguments)
    show(f"{label}: peak memory", peak, " MB", f"{seconds:.1f} s", most=most)


def against_earlier(label: str, earlier: Path, *arguments: object) -> None:
    """Time a command beside that of the `nbfeed` package in the folder `earlier`."""
    pairs = [(run(*arguments), run(*arguments, package=earlier)) for _ in range(2)]
    (now, _), (before, peak) = map(min, zip(*pairs, strict=True))
    detail = f"{now:.1f} s against {before:.1f} s and {peak:.0f} MB"
    show(f"{label}: time against the earlier", now / before, "x", detail, most=1)


def csv_against_parquet(folder: Path, rounds: int) -> None:
    write_table(pq.ParquetWriter, folder / "same.parquet", 1)
    write_table(pyarrow.csv.CSVWriter, folder / "same.csv", 1)
    pairs = [
        [
            run("export", folder / name, folder / "same.tfrecord", "--overwrite")[0]
            for name in ("same.csv", "same.parquet")
        ]
        for _ in range(min(rounds, 3))
    ]
    text, binary = map(median, zip(*pairs, strict=True))
    times = f"{text:.1f} s against {binary:.1f} s"
    show("csv, 1 million rows, export: time against Parquet", text / binary, "x", times, most=4)


def main(rounds: int, scales: list[int]) -> None:
    with scratch(in_memory=False) as folder:
        csv_against_parquet(folder, rounds)
        for name, writer, millions, most in (
            ("t.parquet", pq.ParquetWriter, 2 * scales[-1], 300 if scales[-1] > 1 else 1000),
            ("t.csv", pyarrow.csv.CSVWriter, max(scales[-1] // 2, 1), 1000),
        ):
            write_table(writer, folder / name, millions)
            label, out = f"{name[2:]}, {millions} million rows", folder / "out.tfrecord"
            check = "check", folder / name, "--target", "int_0"
            measure(f"{label}, check", *check, most=most)
            if name == "t.parquet" and (earlier := os.environ.get("NBFEED_EARLIER")):
                against_earlier(f"{label}, check", Path(earlier).resolve(), *check)
            measure(f"{label}, export", "export", folder / name, out, "--overwrite", most=500)
            assert len(nbfeed.open_tfrecord(out)) == millions * 1_000_000
