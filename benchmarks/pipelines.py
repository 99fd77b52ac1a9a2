"""A check of a `DataLoader`, probes included, beside a plain pass; and a watched loop."""

from time import perf_counter
from typing import Any

import numpy as np
import torch
from timing import best_of, show
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset, get_worker_info

import nbfeed

ROWS, BATCH_SIZE, STEP_SECONDS, STEPS = 100_000, 32, 0.005, 400


class Augmented(Dataset):
    def __init__(self, x: Any, y: Any) -> None:
        self.x, self.y = x, y

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: int) -> Any:
        x = self.x[index].float() / 255
        return x.flip(-1) if torch.rand(()) < 0.5 else x, self.y[index]


class Stream(IterableDataset):
    def __init__(self, x: Any, y: Any) -> None:
        self.x, self.y = x, y

    def __iter__(self) -> Any:
        info = get_worker_info()
        return ((self.x[n], self.y[n]) for n in range(info.id, len(self.x), info.num_workers))


def check_beside_a_pass(name: str, loader: Any, rounds: int) -> None:
    assert nbfeed.check(loader).checked[0] == "values of one epoch"
    rivals = {"pass": lambda: sum(1 for _ in loader), "check": lambda: nbfeed.check(loader)}
    times = best_of(rounds, rivals)
    show(f"check, {name}", times["check"] / times["pass"], "x", f"{times['check']:.2f} s", most=2)


def train(loader: Any) -> None:
    for _ in range(2):
        for _ in loader:
            end = perf_counter() + STEP_SECONDS
            while perf_counter() < end:  # a sleep is less even
                pass


def watch_beside_a_loop(side: int, rounds: int) -> None:
    """The batches are ready, so that only the step is there to compare with."""
    batches = [(torch.rand(32, 3, side, side), torch.randint(10, (32,))) for _ in range(8)]
    loader = batches * (STEPS // 16)
    rivals = {"plain": lambda: train(loader), "watched": lambda: train(nbfeed.watch(loader))}
    times = best_of(rounds, rivals)
    show(
        f"watch, images of {side} x {side}",
        100 * (times["watched"] / times["plain"] - 1),
        "%",
        most=5,
    )


def main(rounds: int, scales: list[int]) -> None:
    random, rounds = np.random.default_rng(0), min(rounds, 3)
    x, y = torch.tensor(random.random((ROWS, 20), np.float32)), torch.randint(10, (ROWS,))
    images = torch.tensor(random.integers(0, 256, (ROWS, 1, 28, 28), np.uint8))
    for name, dataset, workers in [
        ("a table", TensorDataset(x, y), 0),
        ("a table, 2 workers", TensorDataset(x, y), 2),
        ("augmented images", Augmented(images, y), 0),
        ("augmented images, 2 workers", Augmented(images, y), 2),
    ]:
        check_beside_a_pass(
            name, DataLoader(dataset, BATCH_SIZE, True, num_workers=workers), rounds
        )
    stream = DataLoader(Stream(x, y), BATCH_SIZE, num_workers=2)
    check_beside_a_pass("an IterableDataset, 2 workers", stream, rounds)
    for side in (32, 64, 224):
        watch_beside_a_loop(side, rounds)
