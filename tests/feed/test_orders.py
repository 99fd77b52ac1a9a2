"""Buffers, buckets, replicas and skips: every way to get a batch gives the same one."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tools import codes, the

import nbfeed
from nbfeed import Feed
from nbfeed.feed.feed import spec_of
from nbfeed.feed.orders import through_buffer
from nbfeed.records.reading.scan import Options
from nbfeed.sources.reader import Records

pytestmark = pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")


def ids(feed):
    return [batch["n"].tolist() for batch in feed]


def table(rows, sigma=0.8):
    lengths = np.random.default_rng(0).lognormal(3, sigma, rows).astype(int) + 1
    return {"n": np.arange(rows), "tokens": [np.ones(length, int) for length in lengths]}


@st.composite
def feeds(draw):
    shuffle = draw(st.booleans())
    feed = Feed(
        table(draw(st.integers(1, 60))),
        batch_size=draw(st.integers(3, 9)),
        num_epochs=draw(st.integers(1, 3)),
        shuffle=shuffle,
        seed=1,
        drop_remainder=draw(st.booleans()),
        shuffle_buffer=draw(st.none() | st.integers(1, 70)) if shuffle else None,
    )
    return feed.bucket("tokens") if draw(st.booleans()) else feed


@given(feeds(), st.integers(1, 3), st.integers(0, 8))
def test_replicas_share_out_each_batch_and_a_skip_starts_later(feed, count, skipped):
    whole = [batch for batch in ids(feed) if len(batch) >= count][skipped:]
    parts = [feed.replica(count, index).skip(skipped) for index in range(count)]
    for index, part in enumerate(parts):
        expected = [np.array_split(batch, count)[index].tolist() for batch in whole]
        assert ids(part) == [part.rows(k).tolist() for k in range(len(part))] == expected
        assert ids(map(part.batch, range(len(part)))) == expected
        assert spec_of(part).plan.total_rows == sum(map(len, expected))


@given(feeds(), st.integers(1, 3), st.integers(0, 3), st.integers(1, 3))
def test_workers_take_the_batches_in_turn(feed, count, place, team):
    spec = spec_of(feed := feed.replica(count, count - 1))
    own = replace(spec, plan=replace(spec.plan, skipped=place, every=team))
    assert ids(own.values()) == ids(feed)[place::team]


@given(feeds())
def test_each_epoch_has_every_row_once(feed):
    plan = spec_of(feed).plan
    line, rows = [n for batch in ids(feed) for n in batch], len(plan.source)
    for start in range(0, len(line) - rows + 1, rows):
        assert sorted(line[start : start + rows]) == list(range(rows))


def test_a_last_batch_too_short_for_all_replicas_is_left_out_with_a_warning():
    with pytest.warns(nbfeed.DataWarning, match="last batch of 1 row"):
        assert len(Feed(range(129), batch_size=32).replica(2, 1)) == 4
    with pytest.raises(ValueError, match="same seed"):
        Feed(range(128), shuffle=True).replica(2, 0)
    with pytest.raises(ValueError, match="cannot be cut into 3"):
        Feed(range(9), batch_size=2).replica(3, 0)


@given(st.integers(0, 40), st.integers(1, 45))
def test_the_buffer_is_that_of_a_plain_loop(rows, size):
    random, held, expected = np.random.RandomState(0), list(range(min(rows, size))), []
    for row, slot in enumerate(
        random.randint(size, size=max(rows - size, 0), dtype=np.int64), size
    ):
        expected.append(held[slot])
        held[slot] = row
    expected += random.permutation(held).tolist()
    assert through_buffer(np.arange(rows), size, np.random.RandomState(0)).tolist() == expected


@pytest.mark.parametrize("is_bucketed", [False, True])
def test_a_buffer_streams_compressed_files_that_are_too_large_to_hold(is_bucketed):
    nbfeed.write_tfrecord("t.tfr.gz", table(3000), shards=6)
    records = Records("t.tfr.gz", Options(max_held_bytes=100), None)
    with pytest.raises(nbfeed.DataError, match="out of order"):
        Feed(records, shuffle=True).batch(0)
    feed = Feed(records, batch_size=20, shuffle=True, seed=0, shuffle_buffer=30, num_epochs=2)
    feed = feed.bucket("tokens") if is_bucketed else feed
    batches = ids(feed)
    assert batches == [feed.rows(k).tolist() for k in range(len(feed))]
    assert ids(feed.skip(170).replica(2, 1)) == [batch[10:] for batch in batches[170:]]
    assert feed.batch(77)["n"].tolist() == batches[77]
    files = [
        [int(np.median(feed.rows(e * 150 + k))) // 500 for k in range(12, 150, 25)] for e in (0, 1)
    ]
    assert is_bucketed or (sorted(files[0]) == list(range(6)) and files[0] != files[1])


def test_a_small_buffer_on_sorted_classes_is_a_weak_shuffle():
    x, y = np.random.default_rng(0).random(2000, np.float32), np.arange(2000) // 500

    def report(labels, size):
        return nbfeed.check(
            Feed(x, labels, batch_size=32, shuffle=True, seed=0, shuffle_buffer=size)
        )

    assert "buffer of 10," in the("weak-shuffle", report(y, 10)).message
    assert (
        codes(report(y, 2000)) == codes(report(np.random.default_rng(1).permutation(y), 10)) == []
    )


@pytest.mark.parametrize(("rows", "sigma"), [(1000, 0.5), (3000, 0.5), (20_000, 1.0)])
def test_buckets_need_little_padding_and_give_other_neighbours_in_each_epoch(rows, sigma):
    feed = (
        Feed(table(rows, sigma), batch_size=32, shuffle=True, seed=0)
        .bucket("tokens")
        .pad({"tokens": 0})
    )
    masks = [batch["tokens_mask"] for batch in feed]
    assert 1 - sum(mask.sum() for mask in masks) / sum(mask.size for mask in masks) < 0.15
    first, second = ({frozenset(batch) for batch in ids(feed.epoch(n))} for n in (0, 1))
    assert len(first & second) <= 1


def test_buckets_follow_lists_that_a_map_makes():
    def words(x):
        return x | {"words": [text.split() for text in x["text"]]}

    feed = Feed({"n": range(4), "text": ["aaaaaa", "a b", "aaaaaa", "a b"]}, batch_size=2).map(
        words
    )
    assert ids(feed.bucket("words")) == [[0, 2], [1, 3]]
    with pytest.raises(ValueError, match="bucket names 'wrds'"):
        feed.bucket("wrds")


@pytest.mark.parametrize(
    "change",
    [
        lambda feed: feed.select(range(9)),
        lambda feed: feed.filter(lambda x: x < 9),
        lambda feed: feed.shard(2, 0),
        lambda feed: feed.split([0.5, 0.5]),
        lambda feed: Feed(feed, batch_size=17),
    ],
)
def test_a_replica_warns_when_a_later_change_leaves_rows_out(change):
    replica = Feed(np.arange(18), batch_size=4).replica(2, 0)
    with pytest.warns(nbfeed.DataWarning, match="last batch of 1 row"):
        change(replica)


def test_a_replica_is_refused_when_it_is_later_shuffled_without_a_seed():
    with pytest.raises(ValueError, match="its own seed"):
        Feed(Feed(np.arange(8)).replica(2, 0), shuffle=True)


@pytest.mark.parametrize(
    ("count", "has_one_seed", "repeats", "expected"),
    [
        (2, True, 0, []),
        (2, True, 40, []),
        (2, False, 0, ["host-overlap"]),
        (4, True, 0, ["unread-rows"]),
    ],
)
def test_hosts_may_share_their_rows_out_as_replicas(count, has_one_seed, repeats, expected):
    def input_fn(params):
        host, x = params["context"].current_host, np.random.default_rng(0).random(203, np.float32)
        options = {"shuffle": True, "seed": 0 if has_one_seed else host, "drop_remainder": True}
        feed = Feed({"x": x}, batch_size=params["batch_size"] * count, num_epochs=None, **options)
        return feed.select([*range(203), *range(repeats)]).replica(count, host)

    report = nbfeed.check_input_fn(input_fn, batch_size=16, num_hosts=2)
    assert [finding.code for finding in report.findings if finding.severity != "info"] == expected


def test_a_check_says_whose_batch_failed():
    report = nbfeed.check(Feed(np.arange(8), batch_size=2).skip(1).map(lambda x: 1 // int(x[0])))
    assert "feed.batch(0) on the feed without skip" in report.findings[0].help


def test_a_buffer_may_have_any_size():
    finding, other = (
        Feed(np.arange(9), shuffle=True, seed=0, shuffle_buffer=n) for n in (9, 10**20)
    )
    assert finding.rows(0).tolist() == other.rows(0).tolist()


@pytest.mark.parametrize("key", ["text", "tokens"])
@pytest.mark.parametrize("is_padded_first", [False, True])
def test_buckets_go_by_the_lengths_that_pad_is_given(key, is_padded_first):
    feed = Feed({"text": ["a b c", "d", "f g h", "eeeeeeeee"]}, batch_size=2)
    feed = feed.map(lambda x: {key: [np.ones(len(text.split())) for text in x["text"]]})
    feed = feed.pad({key: 0}).bucket(key) if is_padded_first else feed.bucket(key).pad({key: 0})
    assert [batch[key].shape for batch in feed] == [(2, 1), (2, 3)]


def test_buckets_go_by_the_source_s_lengths_where_a_map_pads():
    feed = Feed({"t": [[1, 2, 3], [1], [1, 2, 3], [1]]}, batch_size=2)
    padded = feed.map(lambda x: {"t": np.ones((2, max(map(len, x["t"]))))})
    assert [batch["t"].shape for batch in padded.bucket("t")] == [(2, 1), (2, 3)]


@pytest.mark.parametrize("is_padded", [False, True])
def test_a_check_tells_of_a_shuffle_that_the_files_do_not_allow(is_padded):
    nbfeed.write_tfrecord("t.tfr.gz", table(300))
    feed = Feed(Records("t.tfr.gz", Options(max_held_bytes=100), None))
    feed = feed.pad({"tokens": 0}) if is_padded else feed
    assert nbfeed.check(Feed(feed, shuffle=True, shuffle_buffer=300)).ok
    report = nbfeed.check(Feed(feed, shuffle=True))
    assert not report.ok
    assert "cache=folder" in report.findings[0].help
