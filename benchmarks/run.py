"""Run the benchmarks, or the named ones. Exits with 1 if a target is missed."""

import argparse
import importlib
import os
import sys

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

if __name__ == "__main__":
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(PARTS))
    parser.add_argument("--quick", action="store_true", help="the smaller sizes, best of two")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    for part in given.parts or PARTS:
        module = importlib.import_module(part)
        print(f"\n{module.__doc__}")
        module.main(*((2, [1]) if given.quick else (5, [1, 10])))
    sys.exit(bool(timing.misses))
