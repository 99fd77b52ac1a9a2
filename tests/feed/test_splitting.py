import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbfeed
from nbfeed import DataWarning, Feed
from nbfeed.feed.split_order import stable_order

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "day": pd.to_datetime("2024-01-01") + pd.to_timedelta(RANDOM.integers(0, 90, 1000), "D"),
        "patient": RANDOM.integers(0, 120, 1000).astype(str),
        "price": RANDOM.lognormal(0, 2, 1000),
        "k": RANDOM.choice(list("abc"), 1000, p=[0.9, 0.08, 0.02]),
    }
)


def rows(feed):
    return [int(row) for k in range(len(feed)) for row in feed.rows(k)]


def frames(*fractions, **options):
    return [FRAME.iloc[rows(part)] for part in Feed(FRAME, "k").split(fractions, **options)]


@pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")
@given(
    st.lists(st.integers(0, 5), max_size=40),
    st.sampled_from([[1.0], [0.5, 0.5], [0.7, 0.2, 0.1]]),
    st.sampled_from(["", "stratify", "group", "order_by", "stratify group", "group order_by"]),
)
def test_the_parts_hold_every_row_once_in_source_order(values, fractions, arguments):
    feed = Feed({"v": np.array(values, int)}).select(slice(None, None, -1))
    parts = [rows(part) for part in feed.split(fractions, **dict.fromkeys(arguments.split(), "v"))]
    assert sorted(row for part in parts for row in part) == list(range(len(values)))
    assert all(part == sorted(part) for part in parts)


def test_sizes_are_exact_and_the_seed_fixes_the_choice():
    first, again, other = (frames(0.7, 0.2, 0.1, seed=seed) for seed in (0, 0, 1))
    assert list(map(len, first)) == [700, 200, 100]
    assert first[2].equals(again[2])
    assert not first[2].equals(other[2])


def test_stratify_keeps_each_class_in_proportion_and_a_quantity_by_its_ranges():
    test = frames(0.8, 0.2, stratify="k")[1]
    assert (test.k.value_counts() - FRAME.k.value_counts() * 0.2).abs().max() <= 1
    test = frames(0.8, 0.2, stratify="price")[1]
    assert (test.price > FRAME.price.quantile(0.9)).sum() == 20


@pytest.mark.parametrize("stratify", [None, "k"])
def test_no_group_spans_two_parts(stratify):
    train, test = frames(0.8, 0.2, group="patient", stratify=stratify)
    assert not set(train.patient) & set(test.patient)
    assert len(test) == pytest.approx(200, abs=10)
    if stratify:
        in_proportion = FRAME.k.value_counts(normalize=True) * len(test)
        assert (test.k.value_counts() - in_proportion).abs().max() <= 2


def test_very_many_groups_come_out_near_the_fractions():
    groups = RANDOM.integers(0, 20_000, 60_000)
    train, test = map(rows, Feed({"g": groups}, batch_size=9999).split([0.9, 0.1], group="g"))
    assert not set(groups[train]) & set(groups[test])
    assert len(test) == pytest.approx(6000, abs=30)


def test_order_by_puts_the_later_values_last_and_splits_none():
    train, test = frames(0.8, 0.2, order_by="day")
    assert train.day.max() < test.day.min()
    assert len(test) == pytest.approx(200, abs=12)


def test_files_split_as_memory_does_and_parts_keep_options_and_steps():
    nbfeed.write_tfrecord("t.tfr", FRAME, "k", shards=3, ignore=["lossy-float"])
    parts = [
        Feed(*given, batch_size=7, shuffle=True, seed=3)
        .map(lambda x, y: y)
        .split([0.5, 0.5], stratify="k")[0]
        for given in ([FRAME, "k"], ["t.tfr"])
    ]
    assert rows(parts[0]) == rows(parts[1]) != sorted(rows(parts[0]))
    assert parts[1].batch(0).tolist() == FRAME.k[parts[1].rows(0)].tolist()


def test_what_cannot_be_honoured_is_reported():
    feed = Feed({"g": [0] * 18 + [1, 2]}, [*"ab" * 9, "a", "z"])
    with pytest.warns(DataWarning, match=r"every part: 'z' \(1 row\)"):
        assert 19 in rows(feed.split([0.6, 0.4], stratify="target")[0])
    with pytest.warns(DataWarning, match="19 and 1 rows, where 60% and 40%.*one 'g' stay"):
        feed.split([0.6, 0.4], group="g")


@pytest.mark.parametrize(
    ("fractions", "options", "message"),
    [
        ([80, 20], {}, "add up to 100"),
        ([1.2, -0.2], {}, "above 0"),
        ([0.5, np.nan], {}, "above 0"),
        (0.8, {}, "such as"),
        ([0.5, 0.5], {"stratify": "kk"}, "stratify names 'kk'"),
        ([0.5, 0.5], {"order_by": "with_nan"}, "missing in 1 row"),
        ([0.5, 0.5], {"group": "lists"}, "one value"),
        ([0.5, 0.5], {"order_by": "with_nan", "stratify": "with_nan"}, "one of them"),
    ],
)
def test_bad_options_are_refused(fractions, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Feed({"with_nan": [1, np.nan], "lists": [[1], [1, 2]]}).split(fractions, **options)


@pytest.mark.parametrize("values", [FRAME.price.to_numpy()[:, None], FRAME.day])
def test_times_and_a_column_vector_of_fractions_are_stratified_by_their_ranges(values):
    _, test = Feed({"v": values}).split([0.8, 0.2], stratify="v")
    ranks = np.argsort(np.argsort(np.ravel(values), kind="stable"))
    assert np.bincount(ranks[rows(test)] // 100).tolist() == [20] * 10


def test_copies_of_a_row_count_towards_a_part_s_size():
    feed = Feed(np.arange(51)).select([0] * 50 + list(range(1, 51)))
    with pytest.warns(DataWarning, match="a row's copies stay together"):
        feed.split([0.5, 0.5])


def test_a_small_share_is_reported_as_it_was_asked_for():
    with pytest.warns(DataWarning, match=r"99\.9% and 0\.1%"):
        Feed(np.arange(1)).split(pd.Series([0.999, 0.001]))


@pytest.mark.parametrize("given", [FRAME.k, FRAME.k.to_numpy(), ["k", "day"]])
def test_values_in_the_place_of_a_column_s_name_are_refused_as_such(given):
    with pytest.raises(TypeError, match="stratify takes one column's name"):
        Feed(FRAME).split([0.5, 0.5], stratify=given)


@pytest.mark.parametrize("cells", [[[1], None, [2], [1]], [[1], [2, 3], [], [1]]])
def test_lists_are_no_groups(cells):
    with pytest.raises(ValueError, match="one value or class for each row"):
        Feed({"a": cells}).split([0.5, 0.5], group="a")


def test_whole_prices_are_stratified_by_their_ranges():
    prices = (FRAME.price * 10_000).astype(int)
    test = rows(Feed({"price": prices}).split([0.8, 0.2], stratify="price")[1])
    assert (prices[test] > prices.quantile(0.9)).sum() == 20


BY = [
    {},
    {"stratify": "k"},
    {"stratify": "price"},
    {"group": "patient"},
    {"group": "patient", "stratify": "k"},
    {"group": "patient", "stratify": "price"},
]


def part_sets(frame, fractions, **by):
    parts = Feed(frame, "k", batch_size=9999).split(fractions, **by)
    return [set(frame.index[rows(part)]) for part in parts]


@pytest.mark.parametrize("by", BY, ids=str)
def test_other_fractions_are_other_cuts_of_one_order(by):
    train, test = part_sets(FRAME, [0.8, 0.2], **by)
    smaller_train, _, smaller_test = part_sets(FRAME, [0.7, 0.15, 0.15], **by)
    assert smaller_test < test
    assert smaller_train < train
    first, second, last = part_sets(FRAME, [0.7, 0.1, 0.2], **by)
    assert (first | second, last) == (train, test)


@pytest.mark.parametrize("by", BY, ids=str)
@pytest.mark.parametrize(("appended", "most_moved"), [(1, 12), (50, 45)])
def test_appending_rows_moves_few(by, appended, most_moved):
    train, _ = part_sets(FRAME[:-appended], [0.8, 0.2], **by)
    _, test = part_sets(FRAME, [0.8, 0.2], **by)
    assert len(train & test) <= most_moved  # 160 would move in a new random split


@pytest.mark.parametrize("stratify", [None, "k"])
def test_groups_go_by_their_values_and_not_by_their_places(stratify):
    by = {"group": "patient", "stratify": stratify}
    expected = part_sets(FRAME, [0.8, 0.2], **by)
    assert part_sets(FRAME.sample(frac=1, random_state=0), [0.8, 0.2], **by) == expected
    assert part_sets(FRAME.astype({"patient": "category"}), [0.8, 0.2], **by) == expected
    as_integers, as_floats = (FRAME.astype({"patient": dtype}) for dtype in (int, float))
    assert part_sets(as_integers, [0.8, 0.2], **by) == part_sets(as_floats, [0.8, 0.2], **by)


def test_a_new_group_that_sorts_first_leaves_the_others_where_they_were():
    _, test = part_sets(FRAME, [0.8, 0.2], group="patient")
    longer = pd.concat([FRAME, FRAME[:1].assign(patient="!")], ignore_index=True)
    assert len(test - part_sets(longer, [0.8, 0.2], group="patient")[1]) <= 15


def test_later_parts_are_whole_and_in_source_order():
    x = {"n": np.arange(100), "t": [[1] * (n % 7) for n in range(100)]}
    feed = Feed(x, batch_size=32, shuffle=True, drop_remainder=True, num_epochs=2)
    feed = feed.bucket("t").skip(1)
    train, validation, test = feed.split([0.8, 0.1, 0.1])
    assert [len(batch["n"]) for batch in train] == [32] * 4
    for part in (validation, test):
        for _ in range(2):
            (batch,) = part
            assert batch["n"].tolist() == sorted(rows(part))
            assert len(batch["n"]) == 10


DAYS = pd.Series(pd.date_range("2023-11-25", periods=400, freq="D")).sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "texts",
    [
        DAYS.dt.strftime("%Y-%m-%d"),
        DAYS.dt.strftime("%Y-%m-%d %H:%M:%S UTC"),
        DAYS.dt.strftime("%Y%m%d").astype("category"),
        DAYS.map(lambda day: f"{day.year}/{day.month}/{day.day}"),
        DAYS.map(lambda day: f"{day.year}-Q{day.quarter}"),
    ],
    ids=["iso", "utc", "compact", "unpadded", "quarters"],
)
@pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")
def test_times_as_text_are_split_in_time_order(texts):
    train, test = Feed({"day": texts}).split([0.75, 0.25], order_by="day")
    assert DAYS.iloc[rows(train)].max() < DAYS.iloc[rows(test)].min()


def test_times_as_text_in_several_zones_go_by_the_instant():
    texts = ["2024-01-01T09:00+09:00", "2024-01-01T03:00+00:00"]
    assert list(map(rows, Feed({"t": texts}).split([0.5, 0.5], order_by="t"))) == [[0], [1]]


@pytest.mark.parametrize("layout", ["%d/%m/%Y", "%m/%d/%y", "%d%m%Y", "%b %d, %Y", "%B", "%j"])
def test_text_whose_order_is_in_doubt_is_refused(layout):
    with pytest.raises(ValueError, match=r"order_by names 'day'.*pd\.to_datetime"):
        Feed({"day": DAYS.dt.strftime(layout)}).split([0.8, 0.2], order_by="day")


@pytest.mark.parametrize("distinct", [1, 7, 10**9])
@pytest.mark.parametrize("length", [0, 1, 1000])
def test_the_quick_stable_order_is_numpy_s(length, distinct):
    numbers = np.random.default_rng(0).integers(0, distinct, length) / 3
    np.testing.assert_array_equal(stable_order(numbers), np.argsort(numbers, kind="stable"))


@pytest.mark.parametrize("key", ["patient", "made"])
def test_groups_are_those_that_come_out_of_a_map(key):
    patients = [f"{letter}{n}" for n in range(50) for letter in "pP"]
    feed = Feed({"patient": patients}).map(lambda x: {key: [p.lower() for p in x["patient"]]})
    train, test = (set(part.to_pandas()[key]) for part in feed.split([0.8, 0.2], group=key))
    assert (len(train), len(test), train & test) == (40, 10, set())


@pytest.mark.parametrize(
    "change",
    [
        lambda x: {"user": np.unique(x["user"], return_inverse=True)[1]},
        lambda x: {"user": x["user"] - x["user"].mean()},
        lambda x: {"user": x["user"] * 1000 + x["visit"]},
        lambda x: {"user": x["user"] * {}["fitted later"]},
    ],
)
def test_no_map_divides_a_group_of_the_source(change):
    feed = Feed({"user": FRAME.patient.astype(int), "visit": np.arange(1000)}, batch_size=32)
    plain, mapped = (f.split([0.8, 0.2], group="user") for f in (feed, feed.map(change)))
    assert list(map(rows, mapped)) == list(map(rows, plain))


def test_classes_are_those_that_come_out_of_a_map_unless_it_is_random():
    def parts(feed, key="k"):
        return [rows(part) for part in feed.split([0.5, 0.5], stratify=key)]

    feed = Feed(FRAME, "k")
    by_price = feed.map(lambda x, y: (x, x["price"] > 50))
    dear = [(FRAME.price.iloc[part] > 50).sum() for part in parts(by_price)]
    assert abs(dear[0] - dear[1]) <= 1
    assert parts(by_price) == parts(Feed(FRAME.assign(k=FRAME.price > 50), "k"))
    assert parts(feed.map(lambda x, y: (x, np.char.upper(y.astype(str))))) == parts(feed)
    assert parts(feed.map(lambda x, y, rng: (x, rng.permutation(y)))) == parts(feed)
    noise = feed.map(lambda x, y, rng: (x | {"coin": rng.integers(2, size=len(y))}, y))
    with pytest.raises(ValueError, match="is random"):
        parts(noise, "coin")
