"""Each pass over a feed is its next epoch."""

import copy
import pickle
from itertools import islice

import numpy as np
import pytest

import nbfeed
from nbfeed import Feed

pytestmark = pytest.mark.filterwarnings("error")


def numbers(rows=100, **options):
    return Feed(np.arange(rows), **{"batch_size": 10, "shuffle": True, "seed": 3} | options)


def listed(batches):
    return [batch.tolist() for batch in batches]


def epoch(number, **options):
    return listed(numbers(**options).epoch(number))


def test_each_pass_is_the_next_epoch():
    feed = numbers()
    assert [listed(feed) for _ in range(3)] == [epoch(0), epoch(1), epoch(2)]
    assert epoch(0) != epoch(1)


def test_a_pass_that_is_left_early_counts():
    feed = numbers(1000)
    passes = [listed(islice(feed, 10)) for _ in range(20)]
    assert passes == [epoch(n, rows=1000)[:10] for n in range(20)]
    assert len(np.unique(passes)) > 800


def test_a_look_at_the_first_batch_does_not_count():
    feed = numbers()
    kept = iter(feed)
    assert next(kept).tolist() == next(iter(feed)).tolist() == epoch(0)[0]
    assert listed(feed) == epoch(0)
    assert next(iter(feed)).tolist() == epoch(1)[0]
    assert listed(feed) == epoch(1)


def test_a_feed_of_one_batch_moves_on_too():
    feed = numbers(batch_size=100)
    assert [listed(feed) for _ in range(2)] == [epoch(n, batch_size=100) for n in range(2)]


def test_a_pass_of_several_epochs_is_followed_by_the_next_ones():
    feed = numbers(num_epochs=2)
    assert [listed(feed), listed(feed)] == [epoch(0) + epoch(1), epoch(2) + epoch(3)]


@pytest.mark.parametrize(("steps", "following"), [(2, 1), (10, 1), (11, 2), (20, 2), (35, 4)])
def test_an_endless_feed_goes_on_after_the_last_epoch_that_it_reached(steps, following):
    feed = numbers(num_epochs=None)
    listed(islice(feed, steps))
    assert listed(islice(feed, 10)) == epoch(following)


def test_batch_and_rows_describe_the_pass_begun_last():
    feed = numbers()
    for _ in range(3):
        for k, batch in enumerate(feed):
            assert batch.tolist() == feed.rows(k).tolist() == feed.batch(k).tolist()
    assert feed.rows(0).tolist() == epoch(2)[0]


def test_a_derived_feed_starts_afresh_and_moves_nothing():
    feed = numbers()
    listed(feed)
    assert listed(feed.map(lambda x: x)) == listed(Feed(feed)) == listed(feed.epoch(0)) == epoch(0)
    assert listed(feed) == epoch(1)


def test_a_resumed_feed_goes_on_with_whole_epochs():
    resumed = numbers().epoch(3).skip(7)
    assert [listed(resumed), listed(resumed)] == [epoch(3)[7:], epoch(4)]
    beyond = numbers().skip(13)
    assert [listed(beyond) for _ in range(3)] == [[], epoch(1)[3:], epoch(2)]


def test_checks_and_exports_use_the_first_pass_and_move_nothing():
    feed = numbers()
    listed(feed)
    nbfeed.check(feed), nbfeed.inspect(feed), nbfeed.profile(feed)
    nbfeed.write_tfrecord("t", feed)
    assert nbfeed.read_tfrecord("t").features.tolist() == np.ravel(epoch(0)).tolist()
    assert listed(feed) == epoch(1)


@pytest.mark.parametrize(
    "copier", [copy.copy, copy.deepcopy, lambda feed: pickle.loads(pickle.dumps(feed))]
)
def test_a_copy_goes_on_from_the_same_epoch_by_itself(copier):
    feed = numbers()
    listed(feed)
    assert listed(copier(feed)) == listed(feed) == epoch(1)


def test_new_options_keep_those_that_are_not_given():
    options = {"num_epochs": 2, "drop_remainder": True, "shuffle_buffer": 30}
    assert listed(Feed(numbers(**options), batch_size=7)) == listed(
        numbers(batch_size=7, **options)
    )
    unseeded = numbers(seed=None)
    assert listed(Feed(unseeded)) == listed(unseeded)


def test_an_option_that_equals_its_default_counts_as_given():
    feed = numbers(200, num_epochs=2, drop_remainder=True, shuffle_buffer=30)
    plain = Feed(feed, batch_size=128, num_epochs=1, shuffle=False, drop_remainder=False)
    assert listed(plain) == [list(range(128)), list(range(128, 200))]


def test_a_loop_over_the_inspector_s_feed_moves_on():
    inspector = nbfeed.inspect(np.arange(100), batch_size=10, shuffle=True, seed=3)
    assert [listed(inspector.feed) for _ in range(2)] == [epoch(0), epoch(1)]


def test_the_inspector_keeps_a_feed_s_options_as_a_new_feed_does():
    assert listed(nbfeed.inspect(numbers(shuffle_buffer=4), shuffle=False).feed) == listed(
        numbers(shuffle=False)
    )
    seeded = nbfeed.inspect(np.arange(100), batch_size=10, shuffle=True, seed=3).feed
    assert listed(seeded.replica(2, 0)) == [batch[:5] for batch in epoch(0)]
