import inspect
import random
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.judge import plain
from support.tools import refusal

from nbfeed import Feed

pytestmark = pytest.mark.filterwarnings("error")

plans = st.fixed_dictionaries(
    {
        "batch_size": st.integers(1, 50),
        "num_epochs": st.integers(0, 4),
        "shuffle": st.booleans(),
        "seed": st.none() | st.integers(0, 2**70),
    }
)
sizes = st.integers(0, 40)


def order(feed):
    return [int(n) for batch in feed for n in batch]


@given(rows=sizes, plan=plans)
def test_each_epoch_holds_each_row_once(rows, plan):
    feed = Feed(np.arange(rows), **plan)
    fed = order(feed)
    assert len(fed) == rows * plan["num_epochs"]
    for epoch in range(plan["num_epochs"]):
        part = fed[epoch * rows : (epoch + 1) * rows]
        assert (sorted(part) if plan["shuffle"] else part) == list(range(rows))
        assert order(feed.epoch(epoch)) == part


@given(rows=sizes, plan=plans, drop=st.booleans())
def test_features_stay_paired_with_targets_and_any_batch_can_be_had(rows, plan, drop):
    n = np.arange(rows)
    x = {"n": n, "name": [f"row {i}" for i in n], "grid": np.repeat(n, 4).reshape(rows, 2, 2)}
    feed = Feed(x, -n, drop_remainder=drop, **plan)
    batches = list(feed)
    whole, short = divmod(rows * plan["num_epochs"], plan["batch_size"])
    assert [len(y) for _, y in batches] == [plan["batch_size"]] * whole + [short] * bool(
        short and not drop
    )
    assert len(feed) == len(batches)
    for k, (features, target) in reversed(list(enumerate(batches))):
        assert plain(features["n"]) == plain(-target) == plain(features["grid"][:, 1, 1])
        assert plain(features["name"]) == [f"row {i}" for i in feed.rows(k)]
        assert plain(feed.batch(k)) == plain((features, target))


@given(rows=sizes, count=st.integers(1, 7), plan=plans)
def test_shards_are_disjoint_and_complete(rows, count, plan):
    plan |= {"num_epochs": 2}
    shards = [Feed(np.arange(rows), **plan).shard(count, index) for index in range(count)]
    held = [sorted(order(shard.epoch(1))) for shard in shards]
    assert sorted(n for part in held for n in part) == list(range(rows))
    assert held == [sorted(order(shard.epoch(0))) for shard in shards]
    assert max(map(len, held)) - min(map(len, held)) <= 1
    halves = [order(shards[0].shard(2, index).epoch(0)) for index in (0, 1)]
    assert sorted(halves[0] + halves[1]) == held[0]


def test_a_seed_fixes_the_order_for_good_and_epochs_differ():
    feed = Feed(np.arange(8), shuffle=True, seed=0, num_epochs=2)
    assert order(feed) == [5, 3, 0, 1, 2, 4, 7, 6, 6, 3, 4, 7, 2, 0, 1, 5]


def test_a_random_seed_is_kept_and_global_random_state_is_untouched():
    before = random.getstate(), np.random.get_state()[1].tolist()
    feed, other = (Feed(np.arange(99), shuffle=True) for _ in range(2))
    assert order(feed) == order(Feed(np.arange(99), shuffle=True, seed=feed.seed)) != order(other)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


def test_an_endless_feed_has_no_length_and_needs_no_replay():
    feed = Feed(np.arange(3), batch_size=2, num_epochs=None)
    assert inspect.isgenerator(iter(feed))
    assert plain(list(islice(feed, 3))) == [[0, 1], [2, 0], [1, 2]]
    assert plain(feed.batch(3 * 10**15 + 1)) == [2, 0]
    with pytest.raises(TypeError, match="endless"):
        len(feed)
    assert list(Feed(np.arange(0), num_epochs=None)) == []


@pytest.mark.parametrize(
    "column",
    [
        np.arange(4),
        ["a", "b", "c", "d"],
        [np.arange(n) for n in range(1, 5)],
        [[1], [2, 3]] * 2,
        pd.Categorical([1, 2, 1, 2]),
    ],
)
def test_batches_are_fresh_and_writable(column):
    feed = Feed({"a": column})
    before = plain(feed.batch(0))
    for batch in (feed.batch(0), next(iter(feed))):
        for cell in batch["a"]:
            if isinstance(cell, np.ndarray):
                cell[:] = 9
        batch["a"][:] = 7
    assert plain(next(iter(feed))) == before == {"a": plain(list(column))}


def test_maps_see_what_the_step_before_returned_and_failures_name_the_batch():
    feed = (
        Feed(np.arange(4), np.arange(4), batch_size=2)
        .map(lambda x, y: x + y)
        .map(lambda x: 1 / int(x[0] - 4))
    )
    assert feed.batch(0) == -0.25
    with pytest.raises(ZeroDivisionError, match="batch 1") as caught:
        list(feed)
    assert caught.traceback[-1].name == "<lambda>"


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (lambda: Feed([1], batch_size=0), ValueError, "batch_size must be at least 1"),
        (lambda: Feed([1], batch_size=True), TypeError, "batch_size must be a whole"),
        (lambda: Feed([1], num_epochs=-1), ValueError, "num_epochs"),
        (lambda: Feed([1], seed=1.5), TypeError, "seed"),
        (lambda: Feed([1], shuffle="yes"), TypeError, "shuffle"),
        (lambda: Feed([1]).batch(1), IndexError, "has 1 batch"),
        (lambda: Feed([1]).shard(2, 2), ValueError, "below count"),
        (lambda: Feed({"species": [1]}, "specie"), ValueError, "Did you mean 'species'"),
        (lambda: Feed("data.csv"), FileNotFoundError, "does not exist"),
        (lambda: Feed([1, 2]).select([2]), IndexError, "no row 2"),
        (lambda: Feed([1, 2]).select([True]), ValueError, "mask of 1 value, but the feed has 2"),
        (lambda: Feed([1, 2]).select([0.0]), TypeError, "list of positions"),
        (lambda: Feed([1, 2]).select(pd.array([True, None])), TypeError, "no missing values"),
        (
            lambda: Feed([1, 2]).select(np.ma.array([1, 2], mask=[0, 1]) > 0),
            TypeError,
            "no missing",
        ),
        (lambda: Feed([1, 2]).select(bool), TypeError, "use filter"),
        (lambda: Feed([1, 2]).filter([True, False]), TypeError, "use select"),
        (lambda: Feed([1, 2]).filter(lambda x: x), ValueError, "gave int64 of shape"),
        (lambda: Feed([1, 2]).filter(lambda x: True), ValueError, "each of the 2 rows"),
    ],
)
def test_a_wrong_call_is_explained(call, error, says):
    with pytest.raises(error, match=says):
        call()


def test_only_errors_that_stop_batching_stop_a_feed():
    refusal("length-mismatch", Feed, {"a": [1, 2]}, [1])
    assert plain(Feed({"a": [1, "x"]}, {"a": [1j, 2]}).batch(0)) == [
        {"a": [1, "x"]},
        {"a": [1j, 2]},
    ]


def test_a_feed_says_what_it_is():
    feed = Feed({"a": range(10), "b": range(10)}, "b", batch_size=4, shuffle=True, seed=7)
    assert repr(feed.shard(2, 0).map(max)) == (
        "<Feed: 5 rows, 1 feature, target 'b', 2 batches of 4, shuffled with seed 7, map(max)>"
    )
    assert "endless batches" in repr(Feed([1], num_epochs=None))


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.array(["a", "b"], object),
        lambda: np.array(["a", "b"]),
        lambda: pd.Series(["a", "b"], dtype=object),
        lambda: pd.Series(["a", "b"]),
        lambda: pd.Categorical(["a", "b"]),
    ],
)
def test_iteration_and_single_batches_agree_after_an_edit_in_place(make):
    feed = Feed({"t": (column := make())})
    list(feed)
    column[0] = "b"
    assert plain(list(feed)) == [plain(feed.batch(0))]
