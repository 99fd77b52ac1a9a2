"""The rows that a transform makes are a feed's rows like any others."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_equal
from support.tools import alarms, needs
from support.views import ask

import nbfeed

OPTIONS = {"batch_size": 4, "shuffle": True, "seed": 0, "drop_remainder": True}


@pytest.fixture(params=["window", "pack"])
def feed(request):
    random = np.random.default_rng(0)
    if request.param == "pack":
        rows = [random.integers(1, 99, length) for length in random.integers(2, 12, 60)]
        return nbfeed.Feed({"input_ids": rows, "labels": rows}, **OPTIONS).pack(16)
    values = random.normal(size=(2, 40)).astype("float32")
    columns = {"shop": np.arange(40) % 2, "price": values[0], "sales": values[1]}
    return nbfeed.Feed(columns, "sales", **OPTIONS).window(5, horizon=2, by="shop")


def arrays(batch):
    batch = batch[0] | {"target": batch[1]} if isinstance(batch, tuple | list) else batch
    return {key: np.asarray(array) for key, array in batch.items()}


def joined(batches):
    batches = list(map(arrays, batches))
    return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}


def test_each_epoch_has_a_new_order_which_batch_and_skip_reproduce(feed):
    first, second = list(feed), list(feed)
    assert_equal(second, [feed.batch(k) for k in range(len(feed))])
    assert feed.rows(0).tolist() != feed.epoch(0).rows(0).tolist()
    assert_equal(list(feed.skip(2)), first[2:])
    assert_equal(list(pickle.loads(pickle.dumps(feed))), list(feed.epoch(2)))


def test_replicas_share_each_batch(feed):
    for batch, *parts in zip(feed, feed.replica(2, 0), feed.replica(2, 1), strict=True):
        assert_equal(joined(parts), arrays(batch))


def test_workers_give_the_same_batches_in_both_epochs(feed):
    needs("torch")
    loader = feed.to_loader(num_workers=2, persistent_workers=True)
    for epoch in range(2):
        assert_equal(joined(loader), joined(feed.epoch(epoch)))


def test_an_export_reads_back_the_same(feed, tmp_path):
    nbfeed.write_tfrecord(tmp_path / "rows.tfr", feed)
    assert_equal(joined(nbfeed.Feed(tmp_path / "rows.tfr")), joined(feed))


def test_check_and_inspect_see_the_new_rows(feed):
    assert alarms(nbfeed.check(feed)) == []
    page = ask(nbfeed.inspect(feed), "batch", number=1)["stages"][0]["page"]
    assert page["labels"] == list(map(str, feed.rows(1)))
