"""Faults in a DataLoader's sampler and order are found, and their sound twins are not."""

import numpy as np
import pytest
from support.tools import codes, the

from nbfeed import check

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def test_a_sampler_whose_shuffle_never_changes(data, sets):
    class Shuffling(data.Sampler):
        def __init__(self, seed, shuffle=True):
            self.seed, self.shuffle = seed, shuffle

        def __len__(self):
            return sets.ROWS

        def __iter__(self):
            order = np.argsort(sets.X[:, 0])
            if self.shuffle:
                np.random.default_rng(self.seed).shuffle(order)
            return iter(order.tolist())

    def codes_for(sampler):
        return codes(check(data.DataLoader(sets.Rows(sets.Noise("torch")), 16, sampler=sampler)))

    assert codes_for(Shuffling(0)) == ["same-order"]
    assert codes_for(Shuffling(None)) == codes_for(Shuffling(0, shuffle=False)) == []
    assert codes_for(np.random.default_rng(0).permutation(sets.ROWS).tolist()) == []


@pytest.mark.parametrize("noise", [None, "numpy"])
def test_a_stream_whose_shuffle_never_changes(data, sets, noise):
    def codes_for(shuffle):
        stream = sets.Stream(noise and sets.Noise(noise), shards=True, shuffle=shuffle)
        return codes(check(data.DataLoader(stream, 16, num_workers=1)))

    assert (codes_for("fixed"), codes_for("shared"), codes_for(None)) == (["same-order"], [], [])


@pytest.mark.parametrize("seed", range(6))
def test_two_shuffled_files_may_repeat_their_order_by_chance(data, sets, seed):
    halves = np.arange(sets.ROWS).reshape(2, -1)

    class Halves(data.Sampler):
        rng = np.random.default_rng(seed)

        def __iter__(self):
            return iter(self.rng.permutation(halves).ravel().tolist())

    class ByEpoch(data.IterableDataset):
        number = 0

        def set_epoch(self, epoch):
            self.number = epoch

        def __iter__(self):
            order = np.random.default_rng([seed, self.number]).permutation(halves)
            return iter(sets.X[order.ravel()])

    assert codes(check(data.DataLoader(sets.Rows(), 16, sampler=Halves()))) == []
    assert codes(check(data.DataLoader(ByEpoch(), 16))) == []


def test_a_distributed_sampler_gets_a_note(data, sets):
    def report(shuffle):
        sampler = data.DistributedSampler(sets.Rows(), 2, 0, shuffle=shuffle)
        return check(data.DataLoader(sets.Rows(), 16, sampler=sampler))

    (note,) = report(True).findings
    assert (note.code, note.severity, "set_epoch" in note.help) == ("same-order", "info", True)
    assert report(False).findings == ()


def test_features_and_labels_that_are_shuffled_apart(data, sets):
    class Pairs(data.IterableDataset):
        def __init__(self, label_of):
            self.label_of = label_of

        def __iter__(self):
            order, other = (np.random.permutation(sets.ROWS) for _ in range(2))
            return zip(sets.X[order], self.label_of(order, other), strict=True)

    def codes_for(label_of):
        return codes(check(data.DataLoader(Pairs(label_of), 16)))

    def with_noise(order, other):
        return np.where(np.random.random(sets.ROWS) < 0.2, sets.Y[other], sets.Y[order])

    assert codes_for(lambda order, other: sets.Y[other]) == ["unpaired-labels"]
    assert codes_for(lambda order, other: sets.Y[order]) == codes_for(with_noise) == []
    assert codes_for(lambda order, other: sets.X[other]) == []  # partners, as for a Siamese network


def test_a_weighted_sampler(data, sets):
    def report(weights, **options):
        sampler = data.WeightedRandomSampler(weights, sets.ROWS, **options)
        return check(data.DataLoader(sets.Rows(), 16, sampler=sampler))

    by_class = 1 / np.bincount(sets.Y)
    fault = the("unread-rows", report(by_class))
    assert "only the first 4 of the dataset's 200 rows" in fault.message
    assert report(by_class[sets.Y]).findings == ()
    assert codes(report(by_class[sets.Y], replacement=False)) == ["weak-shuffle"]


def test_a_stream_that_is_used_up(data, sets):
    class Once(data.IterableDataset):
        def __init__(self):
            self.rows = zip(sets.X, sets.Y, strict=True)

        def __iter__(self):
            return self.rows

    assert codes(check(data.DataLoader(Once(), 16))) == ["empty-epoch"]
