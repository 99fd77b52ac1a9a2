"""A store on this machine, in times a plain transfer plus the same job on local files."""

import os
import shutil
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pyarrow.fs import FileSystem
from timing import best_of, extra_memory_mb, scratch, show
from workloads import WORKLOADS

import nbfeed

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
import local_store

SHARDS = 4
READS: dict[str, Callable[[str], object]] = {
    "to_arrow": lambda path: nbfeed.open_tfrecord(path).to_arrow(),
    "an epoch": lambda path: deque(nbfeed.Feed(path), 0),
    "a shuffled epoch": lambda path: deque(nbfeed.Feed(path, shuffle=True), 0),
}
MAX_HELD = 512 << 20


def upload(url: str, shards: list[bytes]) -> None:
    filesystem, name = FileSystem.from_uri(url)
    for number, data in enumerate(shards):
        with filesystem.open_output_stream(f"{name}{number}") as stream:
            stream.write(data)


def download(url: str) -> None:
    filesystem, name = FileSystem.from_uri(url)
    for number in range(SHARDS):
        with filesystem.open_input_file(f"{name}{number}") as file:
            file.read_buffer()


def compare(label: str, rounds: int, jobs: list[Callable[[], object]], **options: Any) -> None:
    """`jobs` are the one on the store, the local one and the plain transfer."""
    store, local, plain = best_of(rounds, dict(zip("slp", jobs, strict=True)), **options).values()
    detail = f"{store:.2f} s; local {local:.2f} s, transfer {plain:.2f} s"
    show(label, store / (local + plain), "x", detail, most=1.5)


def measure(name: str, count: int, rounds: int, folder: Path) -> None:
    x, label = WORKLOADS[name][0](count), f"{name}, {count:,} rows"
    url, plain, local = "s3://my-bucket/b/t", "s3://my-bucket/b/plain", str(folder / "t")
    write = partial(nbfeed.write_tfrecord, x=x, shards=SHARDS, overwrite=True, progress=False)
    shards = [path.read_bytes() for path in write(local).paths]

    def clear() -> None:
        filesystem, prefix = FileSystem.from_uri("s3://my-bucket/b")
        filesystem.delete_dir_contents(prefix, missing_dir_ok=True)
        shutil.rmtree(folder)
        folder.mkdir()

    writes = [partial(write, url), partial(write, local), partial(upload, plain, shards)]
    compare(f"{label}: export", rounds, writes, before=clear)
    write(url), write(local)
    compare(f"{label}: export over an earlier one", rounds, writes)
    assert READS["to_arrow"](url) == READS["to_arrow"](local)
    can_hold = sum(map(len, shards)) <= MAX_HELD
    for job, read in READS.items():
        if can_hold or "shuffled" not in job:
            reads = [partial(read, url), partial(read, local), partial(download, plain)]
            compare(f"{label}: {job}", rounds, reads)

    del x, shards, write, writes
    steps = {
        "export": (
            f"x = workloads.{name}({count})",
            f"nbfeed.write_tfrecord(path, x, shards={SHARDS}, overwrite=True)",
        ),
        "batches": ("nbfeed.Feed", "for _ in nbfeed.Feed(path): pass"),
    }
    for job, (prepare, work) in steps.items():
        ours, theirs = (extra_memory_mb(f"{prepare}; path = {p!r}", work) for p in (url, local))
        detail = f"{ours:.0f} MB; local {theirs:.0f} MB"
        show(f"{label}: added memory, {job}", ours - theirs, " MB", detail, most=256)


def main(rounds: int, scales: list[int]) -> None:
    print(f"The store is {local_store.name()}.")
    for name, (_, rows) in WORKLOADS.items():
        for scale in scales:
            # A new store each time, since SeaweedFS gives no space back for a while.
            with scratch(in_memory=False) as folder, local_store.running() as port:
                os.environ.update(local_store.environment(port))
                measure(name, rows * scale, min(rounds, 3), folder)
