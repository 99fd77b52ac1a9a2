"""Maps that name `rng` or `weights`, and maps that move rows or change labels beside weights."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.class_weight import compute_sample_weight
from support.tools import alarms, the

import nbfeed
from nbfeed import Feed

RANDOM = np.random.default_rng(0)
X = RANDOM.random((200, 3))
Y = RANDOM.choice(4, 200, p=[0.6, 0.25, 0.1, 0.05])
W = np.arange(200.0) + 1


def draws(x, rng):
    return rng.random(len(x))


def noisy(**options):
    return Feed(np.zeros(24), **{"batch_size": 4, "seed": 1} | options).map(draws)


def test_draws_are_fixed_by_the_seed_the_epoch_and_the_batch():
    feed = noisy()
    first, second = np.concatenate(list(feed)), np.concatenate(list(feed))
    assert len({*first, *second, *np.concatenate(list(noisy(seed=2)))}) == 72
    assert noisy().batch(3).tolist() == first[12:16].tolist()
    assert np.concatenate(list(noisy().epoch(1).skip(2))).tolist() == second[8:].tolist()
    assert np.concatenate(list(noisy(num_epochs=2))).tolist() == [*first, *second]
    nbfeed.write_tfrecord("t", feed, encodings={"features": "raw"})
    assert nbfeed.read_tfrecord("t").features.tolist() == first.tolist()


def test_replicas_shards_and_two_maps_draw_apart():
    feeds = [noisy().replica(2, 0), noisy().replica(2, 1)]
    assert len({value for feed in feeds for batch in feed for value in batch}) == 24
    feeds = [noisy().shard(2, 0), noisy().shard(2, 1)]
    assert len({value for feed in feeds for batch in feed for value in batch}) == 24
    assert not np.isin(noisy().map(draws).batch(0), noisy().batch(0)).any()


def test_a_parameter_with_a_value_of_the_user_s_own_keeps_it():
    feed = Feed(X, Y, weights=W)
    scaled = feed.map(lambda x, y, weights=(1, 2, 3), rng=7: (x * weights + rng, y))
    assert np.array_equal(scaled.batch(0)[0], X[:128] * [1, 2, 3] + 7)
    bound = feed.map(partial(lambda x, y, weights: (x * weights, y), weights=2))
    assert np.array_equal(bound.batch(0)[0], X[:128] * 2)
    assert Feed(X, W).map(lambda x, weights: weights).batch(0).tolist() == W[:128].tolist()


def test_a_map_that_names_weights_gets_and_returns_them():
    def heaviest_half(x, y, weights):
        order = np.argsort(-weights)[: len(y) // 2]
        return x[order], y[order], weights[order]

    feed = Feed(X, Y, weights=W, batch_size=20, shuffle=True).map(heaviest_half)
    feed = feed.map(lambda x, y: (x, y))
    for x, _, weights in feed:
        assert len(x) == 10
        assert np.array_equal(x, X[weights.astype(int) - 1])
    nbfeed.write_tfrecord("t", feed)
    x, _, weights = nbfeed.open_tfrecord("t").to_arrays()
    np.testing.assert_allclose(x, X[weights.astype(int) - 1], 1e-6)
    assert not alarms(nbfeed.check(feed))


@pytest.mark.parametrize(
    ("weights", "f", "message"),
    [
        (None, lambda x, y, weights: (x, y, weights), "has no weights"),
        (W, lambda x, y, weights: (x, y), "must return"),
        (W, lambda x, y, weights: (x, y, weights[1:]), "128 rows and 127 weights"),
        (W, lambda x, y, weights: (x, y, -weights), "0 or more"),
    ],
)
def test_wrong_weights_from_a_map_are_refused(weights, f, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Feed(X, Y, weights=weights).map(f).batch(0)


def by_first_column(x, y):
    order = np.argsort(x[:, 0])
    return x[order], y[order]


def in_place(x, y):
    x[:], y[:] = by_first_column(x, y)
    return x, y


REORDERING = {
    "sort": by_first_column,
    "in place": in_place,
    "reverse": lambda x, y: (x[::-1], y[::-1]),
    "scaled features": lambda x, y: by_first_column(x * 255, y),
    "cast": lambda x, y: by_first_column(x.astype("float32"), np.eye(4)[y]),
    "random": lambda x, y, rng: (x[(order := rng.permutation(len(y)))], y[order]),
    "stacked and encoded": lambda x, y: (np.c_[x * 2, x[:, 1]][::-1], (y + 10)[::-1]),
    "resampled": lambda x, y, rng: (x[(drawn := rng.integers(len(y), size=len(y)))], y[drawn]),
    "frame": lambda x, y: (pd.DataFrame(x)[::-1], pd.Series(y)[::-1]),
}


@pytest.mark.parametrize("f", REORDERING.values(), ids=list(REORDERING))
def test_a_map_that_reorders_rows_is_refused_beside_weights_and_before_a_filter(f):
    with pytest.raises(ValueError, match="parameter `weights`"):
        Feed(X, Y, weights=W).map(f).batch(0)
    assert "reorders" in the("input-fn-failed", nbfeed.check(Feed(X, Y, weights=W).map(f))).message
    with pytest.raises(ValueError, match="Apply filter before"):
        Feed(X, Y).map(f).filter(lambda x, y: np.ones(len(x), bool))
    assert len(Feed(X, Y).filter(lambda x, y: y > 0).map(f).batch(0)[0]) == (Y > 0).sum()


def test_sorting_by_length_is_seen_in_the_lists_alone():
    def longest_first(x, y):
        return {"t": sorted(x["t"], key=len, reverse=True)}, y * 0

    feed = Feed({"t": [[1] * n for n in range(9)]}, np.zeros(9), weights=W[:9])
    with pytest.raises(ValueError, match="reorders"):
        feed.map(longest_first).batch(0)


def mixup(x, y, rng):
    partner = rng.permutation(len(y))
    return 0.7 * x + 0.3 * x[partner], {"first": y, "second": y[partner]}


KEEPING = {
    "swapped classes": lambda x, y: (2 * x, 1 - y),
    "label noise": lambda x, y, rng: (2 * x, y ^ (rng.random(len(y)) < 0.1)),
    "one column shuffled": lambda x, y, rng: (np.c_[rng.permutation(x[:, 0]), x[:, 1:]], y),
    "clipped by the batch": lambda x, y: (np.minimum(x, np.sort(x, 0)[len(x) // 2]), y + 5),
    "flip": lambda x, y: (x[:, ::-1], y),
    "mixup": mixup,
}


@pytest.mark.parametrize("f", KEEPING.values(), ids=list(KEEPING))
@pytest.mark.parametrize("batch_size", [2, 4, 16])
def test_a_map_that_keeps_the_rows_in_place_passes(f, batch_size):
    for seed in range(5):
        feed = Feed(X, np.arange(200) % 2, weights=W, batch_size=batch_size, seed=seed).map(f)
        assert np.concatenate([weights for _, _, weights in feed]).tolist() == W.tolist()


def merge_in_place(x, y):
    y[y == 3] = 2
    return x, y


RELABELLING = {
    "merged": lambda x, y: (x, y > 0),
    "in place": merge_in_place,
    "by a feature": lambda x, y: (x, (x[:, 0] > 0.9).astype("float32")),
    "one-hot": lambda x, y: (x, np.eye(2)[(y == 1).astype(int)]),
}


@pytest.mark.parametrize("f", RELABELLING.values(), ids=list(RELABELLING))
def test_balanced_weights_are_those_of_the_labels_that_come_out(f):
    before = Feed(X, Y, weights="balanced", batch_size=16, shuffle=True).map(f)
    after = Feed(Feed(X, Y, batch_size=16).map(f), weights="balanced")
    for feed in (before, after, *before.split([0.6, 0.4])):
        _, labels, weights = map(np.concatenate, zip(*feed, strict=True))
        classes = labels.argmax(1) if labels.ndim > 1 else labels
        np.testing.assert_allclose(weights, compute_sample_weight("balanced", classes), 1e-6)


def test_a_map_that_relabels_only_a_late_class_is_noticed():
    def merge(x, y):
        return x, np.minimum(y, 1) if (y == 2).any() else y

    labels = np.repeat([0, 1, 2], [60, 30, 10])
    feed = Feed(X[:100], labels, weights="balanced", batch_size=10).map(merge)
    _, labels, weights = map(np.concatenate, zip(*feed, strict=True))
    np.testing.assert_allclose(np.bincount(labels, weights), [50, 50], 1e-6)


def test_a_quantity_that_a_map_makes_classes_of_can_be_balanced():
    feed = Feed(Feed(X, X[:, 0], batch_size=200).map(lambda x, y: (x, y > 0.8)), weights="balanced")
    np.testing.assert_allclose(
        feed.batch(0)[2], compute_sample_weight("balanced", X[:, 0] > 0.8), 1e-6
    )


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: (x, np.eye(4)[y] * 0.9 + 0.025),
        lambda x, y, rng: (x, np.where(rng.random(len(y)) < 0.2, 0, y)),
    ],
    ids=["smoothing", "noise"],
)
def test_smoothed_and_noisy_labels_keep_the_weights_of_their_classes(f):
    feed = Feed(X, Y, weights="balanced", batch_size=200, seed=0).map(f)
    np.testing.assert_allclose(feed.batch(0)[2], compute_sample_weight("balanced", Y), 1e-6)


def test_a_map_that_hands_the_target_on_is_not_run_over_all_rows_to_balance_it():
    seen = []
    Feed(X, Y, weights="balanced", batch_size=10).map(lambda x, y: seen.extend(y) or (x, y))
    assert len(seen) == 20


@pytest.mark.parametrize("shape", [(200,), (8, 8, 3)])
def test_reordering_is_seen_in_large_rows_and_a_flip_is_not(shape):
    feed = Feed(RANDOM.random((200, *shape)), Y, weights=W)
    assert len(list(feed.map(lambda x, y: (x[:, ::-1], y + 9)))) == 2
    with pytest.raises(ValueError, match="reorders"):
        feed.map(lambda x, y: (x[::-1], y[::-1] + 9)).batch(0)
