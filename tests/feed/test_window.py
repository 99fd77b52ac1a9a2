"""Windows equal those of a plain loop, and no split of them leaks."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from support.tools import alarms, codes, needs, refusal, the

import nbfeed


def shops(days=40):
    """Four series, in a random order. `sales` is 1000 times the series' number, plus the day's."""
    names = [(city, item) for city in ("Oslo", "Rome") for item in (1, 2)]
    times = pd.date_range("2024-01-01", periods=days)
    rows = [
        (city, item, time, 1000.0 * number + day)
        for number, (city, item) in enumerate(names)
        for day, time in enumerate(times)
    ]
    frame = pd.DataFrame(rows, columns=["city", "item", "day", "sales"])
    frame["price"] = np.random.default_rng(0).normal(size=len(frame))
    return frame.sample(frac=1, random_state=0)


def windows(frame=None, length=5, horizon=2, stride=1, **options):
    feed = nbfeed.Feed(shops() if frame is None else frame, "sales", **options)
    return feed.window(length, horizon=horizon, stride=stride, time="day", by=["city", "item"])


def whole(feed):
    return nbfeed.Feed(feed, batch_size=10**6).batch(0)


def count(times, **options):
    feed = nbfeed.Feed({"t": times, "y": np.arange(len(times))}, "y")
    return len(whole(feed.window(2, time="t", **options))[1])


@pytest.mark.parametrize("stride", [1, 3])
def test_windows_equal_a_plain_loop_s(stride):
    frame, expected = shops(), []
    for (city, item), series in frame.sort_values("day").groupby(["city", "item"]):
        for start in range(0, len(series) - 6, stride):
            past, future = series[start : start + 5], series[start + 5 : start + 7]
            cells = (past.sales, future.sales, past.price, past.day.to_numpy())
            expected.append((*(cell.tolist() for cell in cells), city, item))
    x, y = whole(windows(frame, stride=stride))
    cells = (x["past_sales"], y, x["price"], x["day"], x["city"], x["item"])
    assert sorted(zip(*(cell.tolist() for cell in cells), strict=True)) == sorted(expected)
    pd.testing.assert_frame_equal(frame, shops())


def test_arrays_keep_their_form_and_an_unnamed_target_has_no_past():
    values = np.arange(24, dtype="float32").reshape(8, 3)
    x, y = whole(nbfeed.Feed(values, np.arange(8)).window(4))
    assert (x.shape, x.dtype, y.tolist()) == ((4, 4, 3), "float32", [[4], [5], [6], [7]])
    assert (x[2] == values[2:6]).all()
    x[:] = -1
    assert values.min() == 0
    assert len(whole(nbfeed.Feed(values).window(4))) == 5


@pytest.mark.parametrize(
    "times",
    [
        *(
            pd.date_range("2023-01-01", periods=400, freq=freq, tz=zone)
            for freq in ("h", "D", "B", "W", "SMS", "MS", "ME", "BME", "QS")
            for zone in (None, "Europe/Oslo")
        ),
        pd.date_range("2024-03-28", periods=200, freq="h", tz="Europe/Oslo"),
        pd.date_range("2024-10-24", periods=200, freq="h", tz="Europe/Oslo"),
        pd.date_range("1990", periods=30, freq="YE"),
        pd.bdate_range("2024", periods=50, freq="C", weekmask="Sun Mon Tue Wed Thu"),
        np.array([100 * year + month for year in (2022, 2023) for month in range(1, 13)]),
        1949 + np.arange(40) / 12,
        np.arange(0, 300, 10),
    ],
    ids=lambda times: f"{getattr(times, 'freqstr', '')} {times.dtype}",
)
def test_a_calendar_has_no_gaps_until_a_step_is_missing(times):
    with warnings.catch_warnings(action="error"):
        assert count(times) == len(times) - 2
    with pytest.warns(nbfeed.DataWarning, match=r"1 missing step.*leaves out 2 windows"):
        assert count(times[np.arange(len(times)) != 11]) == len(times) - 5


def test_each_series_may_have_its_own_calendar():
    times = [pd.date_range("2024", periods=30, freq=freq) for freq in ("D", "B", "MS")]
    frame = pd.DataFrame({"t": np.concatenate(times), "id": np.repeat([0, 1, 2], 30)})
    assert len(whole(nbfeed.Feed(frame).window(10, time="t", by="id"))["id"]) == 3 * 21


def test_no_window_spans_a_gap_and_the_check_names_it():
    with pytest.warns(nbfeed.DataWarning, match="time-gap"):
        feed = windows(shops().query("sales != 1020"))
    x, y = whole(feed)
    assert (np.diff(np.hstack([x["past_sales"], y])) == 1).all()
    assert len(y) == 4 * 34 - 7
    message = the("time-gap", nbfeed.check(feed)).message
    assert "from 2024-01-20 to 2024-01-22 (city='Oslo', item=2)" in message


def test_max_gap_steps_over_holidays():
    assert count(pd.bdate_range("2024", periods=30).delete([7, 8]), max_gap=2) == 26


def test_a_datetime_index_is_the_time():
    frame = pd.DataFrame({"a": 0, "y": np.arange(9)}, pd.date_range("2024", periods=9))[::-1]
    for feed in (nbfeed.Feed(frame, "y"), nbfeed.Feed(frame, "y").map(lambda x, y: (x, y + 0))):
        with pytest.warns(nbfeed.DataWarning, match="time-gap"):
            y = whole(feed.select(np.arange(9) != 4).window(2))[1]
        assert y.ravel().tolist() == [2, 3, 7, 8]


def test_rows_that_no_window_holds_are_counted():
    frame = shops()
    with pytest.warns(nbfeed.DataWarning, match=r"1 of 4 series has fewer than 7 .*'Oslo', item=1"):
        windows(frame.query("sales < 6 or sales >= 1000"))
    frame.loc[frame.sales == 39, "day"] = pd.NaT
    with pytest.warns(nbfeed.DataWarning, match="'day' is missing in 1 row"):
        assert 39 not in whole(windows(frame))[1]


def test_missing_numbers_are_nan_and_weights_are_the_targets_mean():
    frame = pd.DataFrame({"n": pd.array([1, None, 3, 4]), "w": [1, 2, 3, 6], "y": 0})
    x, _, weights = whole(nbfeed.Feed(frame, "y", weights="w").window(2, horizon=2))
    np.testing.assert_array_equal(x["n"], [[1, np.nan]])
    assert weights.tolist() == [4.5]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: windows(length=39), "needs 41 steps, but the longest series has 40"),
        (lambda: windows(shops()[:0]), "longest series has 0"),
        (lambda: windows(shops().assign(day="1/2/2024")), "holds text.*pd.to_datetime"),
        (lambda: nbfeed.Feed(np.arange(9.0)).window(3, horizon=2), "needs a target.*Feed"),
        (lambda: windows(shops().drop(columns="day")), "time names 'day', but the columns"),
        (lambda: windows(shops().assign(past_sales=1)), "'past_sales', but that is a column"),
        (lambda: windows(shops().assign(note=["a", None] * 80)), "'note' has missing values"),
        (lambda: windows(horizon=0), "horizon"),
        (lambda: nbfeed.Feed({"a": [[1], [2, 3]]}).window(1), "vary in length"),
        (lambda: nbfeed.Feed(np.arange(9)).shard(2, 0).window(2), "shard after window"),
        (lambda: windows().split([0.5, 0.5], stratify="city"), "goes by their time"),
        (lambda: windows().split([0.5, 0.5], group="price"), "must name whole series"),
    ],
)
def test_bad_input_says_what_to_do(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_several_series_without_by_are_refused_with_the_columns_that_name_them():
    error = refusal("duplicate-time", nbfeed.Feed(shops()).window, 3, time="day")
    assert "pass by=['city', 'item']" in error.help


def test_a_map_before_window_runs_once_and_may_drop_the_time():
    seen = []

    def doubled(x, y):
        seen.extend(y)
        return x, 2 * y

    feed, options = nbfeed.Feed(shops(), "sales"), {"time": "day", "by": ["city", "item"]}
    mapped, expected = feed.map(doubled).window(5, horizon=2, **options), whole(windows())[1]
    assert (whole(mapped)[1] == 2 * expected).all()
    assert len(seen) == 160
    x, y = whole(feed.map(lambda x, y: ({"p": x["price"]}, y)).window(5, horizon=2, **options))
    assert list(x) == ["p", "past_sales"]
    assert (y == expected).all()


@pytest.mark.parametrize("weights", [None, np.ones(136)])
def test_no_earlier_part_holds_a_later_part_s_target(weights):
    parts = nbfeed.Feed(windows(shuffle=True), weights=weights).split([0.6, 0.2, 0.2])
    days = [whole(part)[1] % 1000 for part in parts]
    assert [(d.min(), d.max()) for d in days] == [(5, 24), (25, 31), (32, 39)]
    assert sum(map(len, days)) == 136 - 8
    assert "8 windows left out" in repr(parts[0])


def test_the_check_of_a_part_counts_the_windows_at_the_cut():
    note = the("dropped-rows", nbfeed.check(windows().split([0.8, 0.2])[0]))
    assert (note.severity, note.count) == ("info", 4)


def test_series_with_no_times_are_each_cut_in_proportion():
    frame = pd.DataFrame({"id": [0] * 100 + [1] * 20, "y": [*range(100), *range(20)]})
    x, y = whole(nbfeed.Feed(frame, "y").window(2, by="id").split([0.75, 0.25])[1])
    assert [y[x["id"] == series].min() for series in (0, 1)] == [76, 16]


def test_a_split_by_group_keeps_series_whole():
    parts = windows().split([0.75, 0.25], group=["city", "item"])
    first, second = (set(whole(part)[1].ravel() // 1000) for part in parts)
    assert (len(first), len(second), first & second) == (3, 1, set())


def test_scaling_is_fitted_on_the_training_steps_alone():
    needs("sklearn")
    frame = shops()
    train, test = windows(frame).split([0.8, 0.2])
    fitted = nbfeed.fit_preprocessor(train)
    seen, column = np.unique(whole(train)[0]["past_sales"]), "past_sales"
    x, y = whole(test.transform(fitted))
    names = fitted.get_feature_names_out().tolist()
    assert (x.shape, x.dtype) == ((len(y), 5, len(names)), "float32")
    expected = (whole(test)[0][column] - seen.mean()) / seen.std()
    np.testing.assert_allclose(x[:, :, names.index(column)], expected, rtol=1e-5)
    assert (y == whole(test)[1]).all()
    assert len(train.transform(fitted).split([0.5, 0.5], group="city")) == 2


def test_rows_can_be_transformed_before_they_are_cut():
    scaler = needs("sklearn.compose").make_column_transformer(("passthrough", ["price"]))
    feed = nbfeed.Feed(shops(), "sales").transform(scaler.fit(shops().drop(columns="sales")))
    x, _ = whole(feed.window(5, horizon=2, time="day", by=["city", "item"]))
    np.testing.assert_allclose(x["features"][..., 0], whole(windows())[0]["price"], rtol=1e-6)


def test_a_pickle_holds_the_steps_and_not_the_windows():
    values = np.zeros((5000, 4))
    assert len(pickle.dumps(nbfeed.Feed(values).window(500))) < 5 * values.nbytes


def test_windows_of_a_smooth_series_check_clean():
    walk = np.random.default_rng(0).normal(size=3000).cumsum()
    frame = pd.DataFrame({"t": pd.date_range("2020", periods=3000), "y": walk})
    train, test = nbfeed.Feed(frame, "y").window(24, time="t").split([0.8, 0.2])
    assert alarms(nbfeed.check(train)) == []
    assert "split-overlap" not in codes(nbfeed.compare(train, test))


@pytest.mark.parametrize("time", ["day", None])
@pytest.mark.parametrize("dtype", ["M8[us]", str])
def test_iso_text_is_read_as_times_and_the_only_time_column_is_the_default(time, dtype):
    feed = nbfeed.Feed(shops().astype({"day": dtype}), "sales")
    x, y = whole(feed.window(5, horizon=2, time=time, by=["city", "item"]))
    expected_x, expected_y = whole(windows())
    np.testing.assert_array_equal(x["day"], expected_x["day"])
    np.testing.assert_array_equal(y, expected_y)
    assert (np.diff(x["past_sales"]) == 1).all()


def test_irregular_times_are_not_the_default_time():
    born = pd.to_datetime(np.random.default_rng(0).integers(0, 10**9, 50), unit="s")
    feed = nbfeed.Feed({"born": born, "n": np.arange(50)}, "n")
    with pytest.raises(ValueError, match="If 'born' is not the time of the steps, number them"):
        feed.window(2)
    numbered = feed.map(lambda x, y: (x | {"step": y.astype(int)}, y)).window(2, time="step")
    assert whole(numbered)[1].ravel().tolist() == list(range(2, 50))


@pytest.mark.parametrize("index", [None, pd.date_range("2024", periods=30, name="day")])
def test_a_target_alone_is_cut_into_windows_but_makes_no_batches(index):
    feed = nbfeed.Feed(pd.DataFrame({"sales": np.arange(30.0)}, index), "sales")
    x, y = whole(feed.window(3, horizon=2))
    assert (list(x), x["past_sales"][1].tolist(), y[1].tolist()) == (
        ["past_sales"],
        [1, 2, 3],
        [4, 5],
    )
    train, test = feed.window(3).split([0.8, 0.2])
    assert test.transform(nbfeed.fit_preprocessor(train)).batch(0)[0].shape[1:] == (3, 1)
    for use in (list, lambda feed: feed.batch(0)):
        with pytest.raises(nbfeed.DataError, match=r"(?s)x has no columns.*window"):
            use(feed)


def test_a_map_before_transform_leaves_the_steps_to_be_transformed_one_by_one():
    train = windows(batch_size=50)
    fitted, mapped = nbfeed.fit_preprocessor(train), train.map(lambda x, y: (x, -y))
    expected, target = whole(train.transform(fitted))
    features, negated = map(np.concatenate, zip(*mapped.transform(fitted), strict=True))
    np.testing.assert_array_equal(features, expected)
    np.testing.assert_array_equal(negated, -target)
    refitted = nbfeed.fit_preprocessor(mapped)
    assert list(refitted.get_feature_names_out()) == list(fitted.get_feature_names_out())

    def cropped(keys):
        return train.map(lambda x, y: (x | {key: x[key][:, :3] for key in keys}, y))

    shorter = cropped(["day", "price", "past_sales"]).transform(fitted)
    np.testing.assert_array_equal(whole(shorter)[0], expected[:, :3])
    with pytest.raises(ValueError, match="fitted on single values of"):
        cropped(["price"]).transform(fitted)


def newest_first(days=100):
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=days), "v": np.arange(days) * 1.0})
    return frame.assign(price=np.random.default_rng(0).normal(size=days))[::-1]


def first_past(feed, **options):
    return feed.window(3, **options).batch(0)[0]["past_v"][0].tolist()


def test_steps_that_drop_the_time_column_do_not_lose_the_order():
    feed = nbfeed.Feed(newest_first(), "v")
    assert first_past(feed.map(lambda x, y: ({"price": x["price"]}, y))) == [0, 1, 2]
    assert first_past(feed.transform(nbfeed.fit_preprocessor(feed))) == [0, 1, 2]


@pytest.mark.parametrize("frame", [newest_first(15), newest_first().query("v % 10 != 5")])
@pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")
def test_rows_are_not_taken_as_steps_against_their_times(frame):
    with pytest.raises(ValueError, match="Pass time='day'"):
        first_past(nbfeed.Feed(frame, "v"))
    assert first_past(nbfeed.Feed(frame, "v"), time="day") == [0, 1, 2]
    assert first_past(nbfeed.Feed(frame[::-1], "v")) == [0, 1, 2]


HOURS = pd.date_range("2022-10-28", periods=100, freq="h", tz="Europe/Berlin")


@pytest.mark.parametrize(
    "texts",
    [
        HOURS.tz_convert("UTC").strftime("%Y-%m-%dT%H:%M:%SZ"),
        [time.isoformat() for time in HOURS],
        [t.isoformat() for t in pd.date_range("2022-10-01", periods=100, tz="Europe/Berlin")],
        pd.date_range("2000", periods=100, freq="MS").strftime("%Y-%m"),
    ],
)
@pytest.mark.parametrize("time", ["day", None])
def test_iso_text_with_offsets_or_of_months_is_read_as_times(texts, time):
    feed = nbfeed.Feed(newest_first().assign(day=list(texts)[::-1]), "v")
    assert first_past(feed, time=time) == [0, 1, 2]
    assert len(whole(feed.window(3, time=time))[1]) == 97
    assert alarms(nbfeed.check(feed)) in ([], ["sorted-target"])


def test_a_single_series_takes_a_map_and_a_filter_before_window():
    feed = nbfeed.Feed(pd.DataFrame({"v": np.arange(10.0)}), "v")
    assert first_past(feed.map(lambda x, y: (x, 2 * y))) == [0, 2, 4]
    assert first_past(feed.filter(lambda x, y: y > 0)) == [1, 2, 3]


def test_balanced_weights_follow_the_windows_targets():
    steps = np.arange(100)
    frame = pd.DataFrame({"x": steps * 0.5, "y": (steps % 10 == 0) | (steps < 20)})
    feed = nbfeed.Feed(frame, "y", weights="balanced").window(20)
    halves = (f.split([0.5, 0.5])[0] for f in (feed, feed.transform(nbfeed.fit_preprocessor(feed))))
    for part, half in zip((feed, *halves), (40, 20, 20), strict=True):
        _, target, weights = whole(part)
        np.testing.assert_allclose(np.bincount(target.ravel(), weights), [half, half], 1e-6)


def test_the_history_of_a_steadily_rising_target_is_no_row_number():
    feed = nbfeed.Feed(pd.DataFrame({"members": np.arange(5000, 5200)}), "members").window(10)
    assert list(nbfeed.fit_preprocessor(feed).get_feature_names_out()) == ["past_members"]


def test_windows_that_a_map_has_flattened_are_transformed_as_rows():
    def shape(feed):
        return feed.transform(nbfeed.fit_preprocessor(feed)).batch(0)[0].shape

    feed = windows(batch_size=16)
    assert shape(feed.map(lambda x, y: (x["past_sales"], y))) == (16, 5)
    assert shape(feed.map(lambda x, y: ({"ends": x["price"][:, [0, -1]]}, y))) == (16, 2)
    values = np.random.default_rng(0).normal(size=60)
    lags = nbfeed.Feed(values, values).window(8).map(lambda x, y: (x, y))
    fitted = needs("sklearn.decomposition").PCA(3).fit(whole(lags)[0])
    np.testing.assert_allclose(
        whole(lags.transform(fitted))[0], fitted.transform(whole(lags)[0]), 1e-5
    )


def test_a_map_does_not_change_what_a_preprocessor_learns_of_windows():
    feed = nbfeed.Feed(newest_first().assign(order_id=np.arange(100) * 7), "v").window(5)
    plain, mapped = map(nbfeed.fit_preprocessor, (feed, feed.map(lambda x, y: (x, y))))
    assert mapped.left_out_ == plain.left_out_ == {"order_id": "an id"}
    np.testing.assert_allclose(*(whole(feed.transform(f))[0] for f in (plain, mapped)), atol=1e-6)


def test_a_map_may_drop_rows_and_the_time_of_a_sorted_table():
    def trimmed(frame):
        return nbfeed.Feed(frame, "v").map(lambda x, y: ({"price": x["price"][1:]}, y[1:]))

    assert first_past(trimmed(newest_first()[::-1])) == [1, 2, 3]
    with pytest.raises(ValueError, match="not in the order of 'day'"):
        first_past(trimmed(newest_first()))
