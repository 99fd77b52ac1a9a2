"""Making a packed feed of rows as long as instruction data's, beside TRL's `pack_dataset`."""

from time import process_time

import datasets
import numpy as np
import pyarrow as pa
from timing import best_of, show

import nbfeed

LENGTH = 2048


def instructions(rows: int) -> datasets.Dataset:
    random = np.random.default_rng(0)
    lengths = np.clip(random.lognormal(5.3, 0.8, rows), 8, LENGTH).astype(np.int32)
    tokens = random.integers(0, 50_000, lengths.sum(), np.int32)
    lists = pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)).astype(np.int32), tokens)
    return datasets.Dataset(pa.table({"input_ids": lists, "labels": lists}), fingerprint="rows")


def compare(data: datasets.Dataset, rounds: int) -> None:
    filled = [batch["segment_ids"] > 0 for batch in nbfeed.Feed(data).pack(LENGTH)]
    show(f"{len(data):,} rows: filled", 100 * np.concatenate(filled).mean(), "%", least=95)
    try:
        from trl.data_utils import pack_dataset
    except ImportError:
        print("Not compared with TRL, which is missing. Run: pip install --no-deps trl")
        return
    rivals = {
        "trl": lambda: pack_dataset(data, LENGTH),
        "made": lambda: nbfeed.Feed(data).pack(LENGTH),
        "read": lambda: sum(1 for _ in nbfeed.Feed(data).pack(LENGTH)),
    }
    times = best_of(rounds, rivals, clock=process_time)
    detail = f"{times['made']:.3f} against {times['trl']:.3f} CPU seconds"
    show(
        f"{len(data):,} rows: making, against TRL",
        times["made"] / times["trl"],
        "x",
        detail,
        most=1,
    )
    show(f"{len(data):,} rows: making and one epoch", times["read"] / times["trl"], "x")


def main(rounds: int, scales: list[int]) -> None:
    datasets.disable_progress_bars()
    for scale in scales:
        compare(instructions(20_000 * scale), rounds)
