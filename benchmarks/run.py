"""Run the benchmarks, or the named ones. Exits with 1 if a target is missed."""

import argparse
import importlib
import os
import subprocess
import sys
from time import perf_counter

import timing

PARTS = [
    "codec",
    "arrays",
    "feed",
    "transform",
    "windows",
    "packing",
    "loader",
    "pipelines",
    "epoch",
    "memory",
    "scaling",
    "checks",
    "tokens",
    "profiles",
    "splits",
    "inspector",
    "explorer",
    "viewer",
    "stream",
    "images",
    "masks",
    "cluster",
    "storage",
]


def run_part(part: str, *, is_quick: bool) -> None:
    module = importlib.import_module(part)
    print(f"\n{module.__doc__}", flush=True)
    module.main(*((2, [1]) if is_quick else (5, [1, 10])))
    sys.exit(bool(timing.misses))


def main() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(PARTS))
    parser.add_argument("--quick", action="store_true", help="the smaller sizes, best of two")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    if len(arguments.parts) == 1:
        run_part(arguments.parts[0], is_quick=arguments.quick)
    # Each part gets a process of its own, so that its times do not depend on the parts before it.
    options, failed = ["--quick"] if arguments.quick else [], []
    for part in arguments.parts or PARTS:
        start = perf_counter()
        if subprocess.run([sys.executable, __file__, part, *options]).returncode:
            failed.append(part)
        print(f"({part} took {perf_counter() - start:.0f} s)", flush=True)
    sys.exit(f"Missed a target, or failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
