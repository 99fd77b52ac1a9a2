import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.judge import plain
from support.tools import codes, refusal, the

import nbfeed
from nbfeed import Feed

pytestmark = pytest.mark.filterwarnings("error")

VALUES = np.arange(20) * 10


@given(st.lists(st.integers(-10, 9)), st.booleans(), st.integers(1, 7))
def test_a_selection_is_batched_as_a_table_of_those_rows_would_be(picked, shuffle, size):
    options = {"batch_size": size, "num_epochs": 2, "shuffle": shuffle, "seed": 1}
    feed = Feed(VALUES, **options).shard(2, 1).select(picked)
    expected = Feed(VALUES[1::2][picked], **options)
    assert plain(list(feed)) == plain(list(expected))
    for k in range(len(feed)):
        assert plain(feed.batch(k)) == plain(VALUES[feed.rows(k)]) == plain(expected.batch(k))


@pytest.mark.parametrize(
    "rows",
    [[1, 3], (1, 3), range(1, 4, 2), slice(1, None, 2), np.uint8([1, 3]), [False, True] * 2,
     pd.Series([False, True] * 2, [9, 8, 7, 6]), pd.array([False, True] * 2), pd.Index([1, 3])],
)  # fmt: skip
def test_select_takes_positions_or_a_mask_in_any_container(rows):
    assert plain(Feed(VALUES[:4]).select(rows).batch(0)) == [10, 30]


def test_a_later_change_to_the_positions_does_not_reach_the_feed():
    feed = Feed(VALUES).select(rows := np.array([1, 2]))
    rows[0] = 5
    feed.rows(0)[:] = 0
    assert plain(feed.rows(0)) == [1, 2]


def test_a_filter_sees_each_row_once_and_after_the_steps_before_it():
    seen = []

    def is_wanted(x, y):
        seen.extend(y)
        return x % 40 == 0

    feed = Feed(VALUES, range(20), batch_size=3, shuffle=True, seed=0, num_epochs=2)
    kept = feed.map(lambda x, y: (2 * x, y)).filter(is_wanted)
    assert [len(y) for _, y in kept] == [3] * 6 + [2]
    assert sorted(n for _, y in kept.epoch(1) for n in y) == list(range(0, 20, 2))
    assert seen == list(range(20))
    assert plain(
        Feed(VALUES, batch_size=4).filter(lambda x: x > 160).filter(lambda x: x < 190).rows(0)
    ) == [17, 18]
    assert list(Feed(VALUES).filter(lambda x: x < 0).filter(lambda x: x < 0)) == []


def test_an_error_in_a_filter_names_it():
    with pytest.raises(KeyError, match=r"In filter\(<lambda>\)"):
        Feed({"a": [1]}).filter(lambda x: x["b"])


def test_checks_and_exports_see_the_chosen_rows_under_their_source_positions():
    x = {
        "a": [0.5, "?", None, 1e39, 4.5, np.inf],
        "file": nbfeed.files([__file__, "absent", *[None] * 4]),
    }
    feed = Feed(x).select([5, 4, 4, 0])
    report = nbfeed.check(feed)
    assert [(f.code, f.rows) for f in report.findings] == [
        ("non-finite", (5,)),
        ("missing-values", (5, 4)),
    ]
    assert the("mixed-types", nbfeed.check(Feed(x).select([4, 0, 1]))).rows == (1,)
    assert refusal("out-of-range", nbfeed.write_tfrecord, "t", Feed(x).select([0, 3])).rows == (3,)
    nbfeed.write_tfrecord("t", feed, ignore=codes(report))
    assert nbfeed.read_tfrecord("t").a.tolist() == [np.inf, 4.5, 4.5, 0.5]


def test_a_selection_of_no_rows_keeps_its_columns():
    nbfeed.write_tfrecord("t", Feed({"t": [[1], [2, 3]]}).select([]).pad({"t": 0}), shards=2)
    assert nbfeed.read_tfrecord("t").shape == (0, 2)
    assert codes(nbfeed.check(Feed("t"))) == ["no-rows"]


PEOPLE = pd.DataFrame({"age": [50, 10, 40, 20]}, index=[3, 0, 1, 2])


def ages(feed):
    return feed.batch(0)["age"].tolist()


def test_a_mask_on_the_data_s_own_index_picks_its_rows():
    assert ages(Feed(PEOPLE).select(PEOPLE.age > 30)) == [50, 40]
    assert ages(Feed(PEOPLE).select([1, 2, 3]).select(PEOPLE.age.iloc[1:] > 30)) == [40]
    gapped = PEOPLE.set_axis([10, 20, 30, 40])
    assert ages(Feed(gapped).select(pd.Series([True, False, False, True]))) == [50, 20]


@pytest.mark.parametrize("other", [PEOPLE.sort_values("age"), PEOPLE.sort_index()])
def test_a_mask_on_another_index_order_is_refused(other):
    with pytest.raises(ValueError, match="row 0 has the label 3 in the feed and 0 in the mask"):
        Feed(PEOPLE).select(other.age > 30)
    assert ages(Feed(PEOPLE).select((other.age > 30).loc[PEOPLE.index])) == [50, 40]


def test_index_labels_are_not_taken_for_positions():
    labels = PEOPLE.index[PEOPLE.age > 30]
    with pytest.raises(ValueError, match="pandas Index"):
        Feed(PEOPLE).select(labels)
    assert ages(Feed(PEOPLE).select(PEOPLE.index.isin(labels))) == [50, 40]
    plain_index = PEOPLE.reset_index(drop=True)
    assert ages(Feed(plain_index).select(plain_index.index[plain_index.age > 30])) == [50, 40]


@pytest.mark.parametrize("mask", [[1, 0, 1, 0], np.uint8([1, 1, 1, 1]), (PEOPLE.age > 30) * 1])
def test_a_mask_of_zeros_and_ones_is_refused(mask):
    with pytest.raises(ValueError, match="could be a mask or positions"):
        Feed(PEOPLE).select(mask)
    assert ages(Feed(PEOPLE).select([1, 0, 1])) == [10, 50, 10]
    assert ages(Feed(PEOPLE).select([-3, -4, -3, -4])) == [10, 50, 10, 50]


def test_labels_are_refused_also_if_the_feed_lacks_some_of_them():
    frame = pd.DataFrame({"a": range(20)})
    with pytest.raises(ValueError, match="pandas Index"):
        Feed(frame[frame.a % 3 > 0]).select(frame.index[frame.a < 6])


def test_a_sorted_mask_is_refused_for_data_with_no_index_and_from_a_filter():
    def small(x):
        return pd.Series(x).sort_values(ascending=False) < 50

    with pytest.raises(ValueError, match="another index"):
        Feed(VALUES).select(small(VALUES))
    with pytest.raises(ValueError, match="another order"):
        Feed(VALUES).filter(small)
    assert plain(Feed(VALUES).filter(lambda x: small(x).sort_index()).rows(0)) == [0, 1, 2, 3, 4]
