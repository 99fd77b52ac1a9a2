"""torch datasets with the classic faults, and their sound twins. Workers import this module."""

import itertools
import random

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info

ROWS = 200
X = np.random.default_rng(0).random((ROWS, 6), np.float32)
Y = np.random.default_rng(1).integers(0, 4, ROWS)
MODULE_RNG = np.random.default_rng(5)


class Noise:
    """A transform that draws from `source`, which is a generator or names a global one."""

    def __init__(self, source):
        self.rng = source

    def __call__(self, x):
        if self.rng == "torch":
            return x + torch.rand(1).item() / 100
        if self.rng == "module":
            return x + MODULE_RNG.random() / 100
        if isinstance(self.rng, torch.Generator):
            return x + torch.rand(1, generator=self.rng).item() / 100
        rng = {"numpy": np.random, "random": random, "entropy": np.random.default_rng()}
        return x + rng.get(self.rng, self.rng).random() / 100


class Flip(Noise):
    def __call__(self, x):
        return x[::-1].copy() if self.rng.random() < 0.5 else x


class Rows(Dataset):
    def __init__(self, *transforms, x=X, y=Y):
        self.x, self.y, self.transforms = x, y, list(transforms)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        x = self.x[index]
        for transform in self.transforms:
            x = transform(x)
        return x, self.y[index]


class Cached(Rows):
    """It caches each row after the transform `before`, and applies `after` at every reading."""

    def __init__(self, before, after):
        super().__init__(before)
        self.cache, self.after = {}, after

    def __getitem__(self, index):
        if index not in self.cache:
            self.cache[index] = super().__getitem__(index)
        return self.after(self.cache[index][0])


class Stream(IterableDataset):
    """It holds no rows, as if it read them from a file."""

    def __init__(self, transform=None, *, shards, labels=True, shuffle=None, endless=False):
        self.transform, self.shards, self.labels = transform, shards, labels
        self.shuffle, self.endless = shuffle, endless

    def order(self, info):
        if self.shuffle is None:
            return range(ROWS)
        seeds = {"shared": info and info.seed - info.id, "apart": info and info.seed, "fixed": 0}
        return np.random.default_rng(seeds[self.shuffle]).permutation(ROWS)

    def __iter__(self):
        order = self.order(info := get_worker_info())
        if self.shards and info is not None:
            order = order[info.id :: info.num_workers]
        for index in itertools.cycle(order) if self.endless else order:
            x = X[index] if self.transform is None else self.transform(X[index])
            yield (x, Y[index]) if self.labels else x


class RandomCrops(IterableDataset):
    """Each worker draws its own random rows, as for pretraining on running text."""

    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        for _ in itertools.count() if self.rows is None else range(self.rows):
            yield torch.rand(6), torch.randint(4, ())


class Range(IterableDataset):
    """Sharded by `share_range`, as in the documentation of `IterableDataset`."""

    def __init__(self):
        self.start, self.end = 0, ROWS

    def __iter__(self):
        return ((X[index], index % 4) for index in range(self.start, self.end))


def share_range(worker):
    info = get_worker_info()
    each = ROWS // info.num_workers
    info.dataset.start, info.dataset.end = worker * each, (worker + 1) * each


class ByEpoch(Rows):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __getitem__(self, index):
        return Noise(np.random.default_rng([self.epoch, index]))(X[index]), Y[index]


def seed_by_number(worker):
    np.random.seed(42 + worker)


def seed_with_a_constant(worker):
    np.random.seed(42)


def seed_as_torch_advises(worker):
    np.random.seed(torch.initial_seed() % 2**32)
    random.seed(torch.initial_seed() % 2**32)


def renew_generator(worker):
    get_worker_info().dataset.transforms[0].rng = np.random.default_rng(torch.initial_seed())


def renew_generator_by_number(worker):
    get_worker_info().dataset.transforms[0].rng = np.random.default_rng(worker)
