"""The file viewer on a real server: the first page of a 2 GB file beside that of a 2 MB file."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from timing import memory_mb, scratch, show
from workloads import table

import nbfeed

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.lab import jupyter


def ask(server: Any, method: str, path: Path, **params: Any) -> Any:
    query = urlencode({"path": path.name, "params": json.dumps(params)})
    return json.loads(server.request(f"nbfeed/{method}?{query}")[1])["result"]


def timed(server: Any, method: str, path: Path, **params: Any) -> float:
    start = time.perf_counter()
    ask(server, method, path, **params)
    return time.perf_counter() - start


def write(path: Path, size: float) -> Path:
    rows = table(100_000 if size > 1e8 else 1000)
    once = nbfeed.write_tfrecord(path, rows, progress=False).bytes
    nbfeed.write_tfrecord(
        path, nbfeed.Feed(rows, num_epochs=int(size // once) + 1), overwrite=True, progress=False
    )
    return path


def main(rounds: int, scales: list[int]) -> None:
    with scratch(in_memory=False) as folder, jupyter(folder) as server:
        before = memory_mb("VmRSS", server.pid)
        for kind, ending in (("plain", ""), ("gzip", ".gz")):
            small = write(server.root / f"small.tfrecord{ending}", 2e6)
            large = write(server.root / f"large.tfrecord{ending}", 2e8 * scales[-1])
            times: dict[Path, list[float]] = {small: [], large: []}
            for _ in range(rounds):
                for path, taken in times.items():
                    os.utime(path)  # so that the server has to open it anew
                    taken.append(timed(server, "snapshot", path))
            label = f"{kind}, {large.stat().st_size / 1e9:.1f} GB"
            first = min(times[large])
            show(
                f"{label}: first page, in times 2 MB's",
                first / min(times[small]),
                "x",
                f"{first * 1000:.0f} ms",
                most=2,
            )

            start, waits = time.perf_counter(), []
            while (state := ask(server, "state", large))["working"]:
                asked = time.perf_counter()
                server.request("api/status")
                waits.append(time.perf_counter() - asked)
            counting = time.perf_counter() - start
            assert state["rows"] == len(nbfeed.open_tfrecord(large))
            assert state["level"] == "ok"
            show(
                f"{label}: counting",
                counting,
                " s",
                f"other routes waited {max(waits) * 1000:.0f} ms at most",
            )
            show(
                f"{label}: jump to the last record",
                timed(server, "page", large, start=state["rows"] - 1),
                " s",
            )
            handles = [column["handle"] for column in ask(server, "page", large)["columns"]]
            assert len(ask(server, "summaries", large, columns=handles)) == len(handles)
            large.unlink()
        show(
            "the server's growth, imports included",
            memory_mb("VmHWM", server.pid) - before,
            " MB",
            most=168,
        )
