"""An export on two Dask workers against one."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import workloads
from distributed import Client, LocalCluster
from timing import best_of, free_pages, scratch, show

import nbfeed

PARTITIONS, ROWS_EACH = 16, 250_000


@contextmanager
def workers(cores: list[set[int]]) -> Iterator[Client]:
    """A worker process on each set of cores. nbfeed uses all that a process may run on."""
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(
            n_workers=len(cores),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=folder,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        for address, own in zip(client.nthreads(), cores, strict=True):
            client.run(keep_to, own, workers=[address])
        yield client


def keep_to(cores: set[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cores)


def export(client: Client, frame_of: Callable[[], Any], path: Path, rows: int) -> None:
    with client.as_current():
        result = nbfeed.write_tfrecord(path, frame_of(), progress=False)
    assert result.rows == rows


def clear(folder: Path, rows: int) -> None:
    for earlier in folder.glob("out*"):
        earlier.unlink()
    free_pages(folder, bytes(100 * rows))


def main(rounds: int, sizes: list[int]) -> None:
    first, second = sorted(os.sched_getaffinity(0))[:2]
    each = ROWS_EACH * max(sizes) // 10
    with (
        scratch() as folder,
        workers([{first}]) as one,
        workers([{first}, {second}]) as two,
        workers([{first, second}]) as wide,
    ):
        (folder / "parquet").mkdir()
        for number in range(PARTITIONS):
            workloads.table(each, number).to_parquet(folder / "parquet" / f"{number:02}.parquet")
        rows, records, out = PARTITIONS * each, folder / "records", folder / "out"
        from_parquet = partial(dd.read_parquet, folder / "parquet")
        export(two, from_parquet, records, rows)

        inputs = {"Parquet": from_parquet, "to_dask()": nbfeed.open_tfrecord(records).to_dask}
        for name, frame_of in inputs.items():
            clients = {"one": one, "two": two, "wide": wide}
            rivals = {n: partial(export, c, frame_of, out, rows) for n, c in clients.items()}
            best = best_of(rounds, rivals, partial(clear, folder, rows))
            detail = f"{rows / best['two']:,.0f} rows/s, load {os.getloadavg()[0]:.1f}"
            label = f"{name}, {rows:,} rows: two workers against one"
            show(label, best["one"] / best["two"], "x", detail, least=1.6)
            show("  against one that has both cores", best["wide"] / best["two"], "x")
            assert nbfeed.read_tfrecord(out, nrows=100).equals(
                nbfeed.read_tfrecord(records, nrows=100)
            )
