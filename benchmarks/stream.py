"""The command line on files larger than it may hold."""

import subprocess
import sys
from pathlib import Path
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


def measure(label: str, *arguments: object) -> None:
    start = perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-c", COMMAND, *map(str, arguments)], cwd=Path(__file__).parent
    )
    show(
        f"{label}: peak memory",
        float(printed.split()[-1]),
        " MB",
        f"{perf_counter() - start:.0f} s",
        most=1000,
    )


def main(rounds: int, scales: list[int]) -> None:
    with scratch(in_memory=False) as folder:
        for name, writer, millions in (
            ("t.parquet", pq.ParquetWriter, 2 * scales[-1]),
            ("t.csv", pyarrow.csv.CSVWriter, max(scales[-1] // 2, 1)),
        ):
            with writer(folder / name, pa.Table.from_pandas(table(1)).schema) as file:
                for seed in range(millions):
                    file.write_table(pa.Table.from_pandas(table(1_000_000, seed)))
            label, out = f"{name[2:]}, {millions} million rows", folder / "out.tfrecord"
            measure(f"{label}, check", "check", folder / name, "--target", "int_0")
            measure(f"{label}, export", "export", folder / name, out, "--overwrite")
            assert len(nbfeed.open_tfrecord(out)) == millions * 1_000_000
