"""The command line on files larger than it may hold."""

import subprocess
import sys
from pathlib import Path
from statistics import median
from time import perf_counter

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


def run(*arguments: object) -> tuple[float, float]:
    """The command's seconds, and its peak memory in MB."""
    start = perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-c", COMMAND, *map(str, arguments)], cwd=Path(__file__).parent
    )
    return perf_counter() - start, float(printed.split()[-1])


def measure(label: str, *arguments: object, most: int = 1000) -> None:
    seconds, peak = run(*arguments)
    show(f"{label}: peak memory", peak, " MB", f"{seconds:.0f} s", most=most)


def csv_against_parquet(folder: Path, rounds: int) -> None:
    rows = pa.Table.from_pandas(table(1_000_000))
    pq.write_table(rows, folder / "same.parquet")
    pyarrow.csv.write_csv(rows, folder / "same.csv")
    pairs = [
        [
            run("export", folder / name, folder / "same.tfrecord", "--overwrite")[0]
            for name in ("same.csv", "same.parquet")
        ]
        for _ in range(rounds)
    ]
    text, binary = map(median, zip(*pairs, strict=True))
    times = f"{text:.1f} s against {binary:.1f} s"
    show("csv, 1 million rows, export: time against Parquet", text / binary, "x", times, most=4)


def main(rounds: int, scales: list[int]) -> None:
    with scratch(in_memory=False) as folder:
        csv_against_parquet(folder, rounds)
        for name, writer, millions in (
            ("t.parquet", pq.ParquetWriter, 2 * scales[-1]),
            ("t.csv", pyarrow.csv.CSVWriter, max(scales[-1] // 2, 1)),
        ):
            with writer(folder / name, pa.Table.from_pandas(table(1)).schema) as file:
                for seed in range(millions):
                    file.write_table(pa.Table.from_pandas(table(1_000_000, seed)))
            label, out = f"{name[2:]}, {millions} million rows", folder / "out.tfrecord"
            measure(f"{label}, check", "check", folder / name, "--target", "int_0")
            measure(f"{label}, export", "export", folder / name, out, "--overwrite", most=500)
            assert len(nbfeed.open_tfrecord(out)) == millions * 1_000_000
