import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.class_weight import compute_sample_weight
from support.judge import plain
from support.tools import codes, needs, refusal

import nbfeed
from nbfeed import Feed

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "a": RANDOM.random(200, np.float32),
        "w": RANDOM.random(200, np.float32),
        "k": RANDOM.choice(3, 200, p=[0.9, 0.07, 0.03]),
    }
)


def weights_of(feed):
    return np.concatenate([weights for _, _, weights in feed])


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("weights", ["w", FRAME.w, FRAME.w.tolist()])
def test_weights_are_a_third_part_that_follows_the_rows(weights, is_stored):
    data = nbfeed.write_tfrecord("t.tfr", FRAME).paths[0] if is_stored else FRAME
    feed = Feed(data, "k", weights=weights, batch_size=16, shuffle=True, seed=0).shard(2, 1)
    for k, (features, target, weight) in enumerate(pickle.loads(pickle.dumps(feed))):
        rows = FRAME.iloc[feed.rows(k)]
        assert (target.tolist(), weight.tolist()) == (rows.k.tolist(), rows.w.tolist())
        assert ("w" in features) != isinstance(weights, str)


def test_balanced_weights_are_scikit_learn_s_for_the_feed_s_own_rows():
    whole = Feed(FRAME, "k", weights="balanced", batch_size=999)
    for feed in (whole, *whole.split([0.7, 0.3]), whole.filter(lambda x, y: y > 0)):
        expected = compute_sample_weight("balanced", FRAME.k[feed.rows(0)])
        np.testing.assert_allclose(weights_of(feed), expected, 1e-6)
    one_hot = Feed(FRAME, np.eye(3)[FRAME.k], weights="balanced")
    assert weights_of(one_hot).tolist() == weights_of(whole).tolist()


def test_weights_go_around_steps_but_a_map_cannot_change_the_rows():
    feed = Feed({"t": [[1], [2, 3]]}, [0, 1], weights=[0.5, 2]).pad({"t": 0})
    assert plain(feed.map(lambda x, y: (x["t"], y + 1)).batch(0)) == [
        [[1, 0], [2, 3]],
        [1, 2],
        [0.5, 2],
    ]
    shorter = feed.map(lambda x, y: (x["t"][:1], y[:1]))
    with pytest.raises(ValueError, match="gave 1 row for 2"):
        shorter.batch(0)
    assert "input-fn-failed" in codes(nbfeed.check(shorter))


@pytest.mark.parametrize(("weights", "key"), [("w", "w"), ("balanced", "sample_weight")])
@pytest.mark.parametrize("is_mapped", [False, True])
def test_weights_are_exported_and_read_back_as_a_third_part(weights, key, is_mapped):
    feed = Feed(FRAME, "k", weights=weights)
    result = nbfeed.write_tfrecord("t.tfr", feed.map(lambda x, y: (x, y)) if is_mapped else feed)
    records = nbfeed.open_tfrecord("t.tfr")
    assert key in records.schema
    assert plain(list(Feed(records))) == plain(list(feed)) == plain(list(records.batches(128)))
    assert records.to_arrays()[2].tolist() == weights_of(Feed(records, "a")).tolist()
    assert codes(nbfeed.check("t.tfr")) == codes(nbfeed.check(feed)) == []
    needs("tensorflow")
    exec(result.parse_code(), scope := {})
    assert next(iter(scope["dataset"].batch(200)))[2].numpy().tolist() == weights_of(feed).tolist()


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([0, 1], [1, -1], "negative, missing or infinite in row 1"),
        ([0, 1], [np.nan, 1], "in row 0"),
        ([0, 1], [0, 0.0], "are 0 in every row"),
        ([0, 1], [1], "weights has 1 row"),
        ([0, 1], ["a", "b"], "hold text"),
        ([0, 1], "balance", "neither 'balanced' nor"),
        ([0.5, 1], "balanced", "has fractions"),
        (None, [1, 1], "Pass y too"),
        (pd.Series([0, 1]), pd.Series([1, 2], [1, 0]), "index"),
    ],
)
def test_bad_weights_are_refused(y, weights, message):
    with pytest.raises(ValueError, match=message):
        Feed({"a": [1, 2]}, y, weights=weights)


def test_a_bad_weight_in_a_file_raises_before_its_batch():
    nbfeed.write_tfrecord("t.tfr", {"a": [1, 2], "w": [1, -3]}, [0, 1])
    with pytest.raises(nbfeed.DataError, match=r"'w' are negative.* row 1"):
        list(Feed("t.tfr", weights="w"))


@pytest.mark.parametrize("is_stored", [False, True])
def test_the_feed_s_own_rows_need_some_weight(is_stored):
    frame = FRAME.assign(w=np.arange(200) // 199)
    nbfeed.write_tfrecord("t.tfr", frame, shards=4)
    feed = Feed("t.tfr" if is_stored else frame, "k")
    assert weights_of(Feed(feed, weights="w")).sum() == 1
    assert "0 in every row" in refusal("out-of-range", Feed, feed.shard(2, 0), weights="w").message


@pytest.mark.parametrize("again", ["a", "w", "balanced", np.ones(200)])
def test_new_weights_do_not_turn_the_old_ones_into_a_feature(again):
    feed = Feed(FRAME.assign(b=1), "k", weights="w")
    nbfeed.write_tfrecord("t.tfr", feed)
    in_memory, stored = (Feed(x, weights=again).batch(0) for x in (feed, "t.tfr"))
    assert "w" not in in_memory[0]
    assert plain(in_memory) == plain(stored)


def test_a_feed_s_weights_can_be_named_by_their_key():
    feed = Feed(FRAME, "k", weights="balanced")
    assert weights_of(Feed(feed, weights="sample_weight")).tolist() == weights_of(feed).tolist()


def test_a_column_that_a_map_names_like_the_weights_is_exported_beside_them():
    feed = Feed(FRAME, "k", weights="w").map(lambda x, y: ({"w": x["a"]}, y))
    nbfeed.write_tfrecord("t.tfr", feed)
    assert plain(list(Feed("t.tfr"))) == plain(list(feed))


@pytest.mark.parametrize("weights", [2.0, {0: 1.0, 1: 5.0}, {"a": [1, 2], "b": [3, 4]}, {}])
def test_a_single_weight_or_one_for_each_class_is_refused_as_such(weights):
    with pytest.raises(TypeError, match="one for each row"):
        Feed({"a": [1, 2]}, [0, 1], weights=weights)


def test_no_rows_need_no_weights():
    assert list(Feed({"a": []}, [], weights=[])) == []


def test_a_map_cannot_change_the_rows_by_way_of_lists():
    feed = Feed([1, 2, 3], [0, 1, 0], weights=[1, 1, 2])
    with pytest.raises(ValueError, match="gave 1 row for 3"):
        feed.map(lambda x, y: (x.tolist()[:1], y.tolist()[:1])).batch(0)
    assert len(feed.map(lambda x, y: ([x, x], y)).batch(0)[0]) == 2


def test_a_weighted_feed_is_not_advised_to_weigh_its_classes_after_a_map_either():
    feed = Feed(RANDOM.random(2000), np.arange(2000) % 200 == 0).map(lambda x, y: (x, y))
    assert "class-imbalance" in [finding.code for finding in nbfeed.check(feed).findings]
    report = nbfeed.check(Feed(feed, weights="balanced"))
    assert "class-imbalance" not in [finding.code for finding in report.findings]


def test_compare_leaves_the_weights_out():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.random(4000), "w": 1.0, "k": random.random(4000) < 0.1})
    train, test = Feed(frame, "k", weights="balanced").split([0.5, 0.5])
    assert weights_of(train).min() != weights_of(test).min()
    assert nbfeed.compare(train, test).findings == ()
    train = Feed(frame[:2000], "k", weights="w")
    for other in (frame[2000:], frame[2000:].drop(columns="w")):
        assert nbfeed.compare(train, (other, "k")).findings == ()


def test_balancing_reads_the_labels_of_files_once_however_many_maps_follow(scanned_rows):
    nbfeed.write_tfrecord("t", FRAME, "k")
    feed = Feed("t", weights="balanced").select(slice(50, None))
    for _ in range(3):
        feed = feed.map(lambda x, y: ({"a": x["a"] * 2}, y))
    assert sum(scanned_rows) == len(FRAME)
    np.testing.assert_allclose(
        weights_of(feed), compute_sample_weight("balanced", FRAME["k"][50:]), rtol=1e-6
    )
