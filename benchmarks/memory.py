"""Memory beyond the input, and how soon Ctrl+C ends an export."""

import os
import signal
import threading
from time import perf_counter

from timing import extra_memory_mb, scratch, show
from workloads import WORKLOADS, table

import nbfeed


def interrupt_delay(path: os.PathLike[str]) -> float:
    feed, sent = nbfeed.Feed(table(100_000), num_epochs=10_000, shuffle=True), []

    def press() -> None:
        sent.append(perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(1, press).start()
    try:
        nbfeed.write_tfrecord(path, feed, overwrite=True, progress=False)
    except KeyboardInterrupt:
        return perf_counter() - sent[0]
    raise AssertionError("the export ended before the interrupt")


def main(rounds: int, scales: list[int]) -> None:
    with scratch() as folder:
        path = str(folder / "data")
        for name, (_, rows) in WORKLOADS.items():
            for count in (rows * scale for scale in scales):
                make = f"x = workloads.{name}({count}); write = nbfeed.write_tfrecord"
                jobs = {
                    "export": (make, f"write({path!r}, x, overwrite=True)"),
                    "shuffled export": (
                        make,
                        f"write({path!r}, nbfeed.Feed(x, shuffle=True), overwrite=True)",
                    ),
                    "batches": (
                        f"r = nbfeed.open_tfrecord({path!r})",
                        "for _ in r.batches(128): pass",
                    ),
                }
                for job, steps in jobs.items():
                    show(f"{name}, {count:,} rows: {job}", extra_memory_mb(*steps), " MB", most=256)
        show("from Ctrl+C to the end of an export", interrupt_delay(folder / "data"), " s", most=1)
