"""Timing rivals in turns, and printing each ratio beside its target."""

import gc
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from time import perf_counter, sleep
from typing import Any

import numpy as np

misses: list[str] = []


def best_of(
    rounds: int,
    rivals: Mapping[str, Callable[[], object]],
    before: Callable[[], object] = gc.collect,
    clock: Callable[[], float] = perf_counter,
) -> dict[str, float]:
    """Each rival's shortest time. They take turns, so that a noisy minute hits them all."""
    best = dict.fromkeys(rivals, float("inf"))
    for _ in range(rounds):
        for name, run in rivals.items():
            before()
            start = clock()
            result = run()
            best[name] = min(best[name], clock() - start)
            del result
    return best


def plain_write(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        os.fsync(file.fileno())


def free_pages(folder: Path, data: bytes) -> None:
    """Run before each rival, so that all start with pages that were just freed.

    A virtual machine hands idle memory back to its host, and whoever needs it next pays for that.
    """
    gc.collect()
    for copy in ("warm", "warmer"):
        plain_write(folder / copy, data)
    for copy in ("warm", "warmer"):
        (folder / copy).unlink()
    np.ones(2 * len(data), np.uint8)  # large arrays take huge pages, which files do not


def show(
    label: str,
    value: float,
    unit: str,
    detail: str = "",
    *,
    least: float | None = None,
    most: float | None = None,
) -> None:
    target = ""
    if least is not None or most is not None:
        holds = (least is None or value >= least) and (most is None or value <= most)
        bound = f">= {least}" if least is not None else f"<= {most}"
        target = f"{'ok  ' if holds else 'MISS'} {bound}"
        if not holds:
            misses.append(label)
    print(f"{label:<58}{value:>9.2f}{unit:<4}{target:<14}{detail}", flush=True)


@contextmanager
def scratch(in_memory: bool = True) -> Iterator[Path]:
    use_memory = in_memory and Path("/dev/shm").is_dir()
    with tempfile.TemporaryDirectory(dir="/dev/shm" if use_memory else None) as folder:
        yield Path(folder)


def memory_mb(field: str, process: int | str = "self") -> float:
    """`VmRSS` is a process's memory now, and `VmHWM` its peak. Linux only."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000


def extra_memory_mb(prepare: str, work: str) -> float:
    """How far `work` raises a new process's memory above where `prepare` left it."""
    script = "\n".join(
        [
            "import gc, nbfeed, timing, workloads",
            textwrap.dedent(prepare),
            "gc.collect(); open('/proc/self/clear_refs', 'w').write('5')  # forget the peak so far",
            "before = timing.memory_mb('VmRSS')",
            textwrap.dedent(work),
            "print(timing.memory_mb('VmHWM') - before)",
        ]
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
    extra: Any = json.loads(printed)
    return float(extra)


def private_memory_mb(work: str) -> tuple[float, float]:
    """The peak of a new process's private memory, imports included, and the seconds that it ran."""
    start, peak = perf_counter(), 0.0
    # -P keeps a checkout, which has no compiled kernel, from hiding the installed package.
    with subprocess.Popen([sys.executable, "-P", "-c", f"import nbfeed\n{work}"]) as process:
        while process.poll() is None:
            with suppress(StopIteration):  # it has just ended
                peak = max(peak, memory_mb("RssAnon", process.pid))
            sleep(0.005)
    assert process.returncode == 0
    return peak, perf_counter() - start
