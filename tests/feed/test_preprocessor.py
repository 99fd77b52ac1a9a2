import datetime
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn

import nbfeed
from nbfeed import DataWarning, Feed, fit_preprocessor


def messy(rows=200):
    random = np.random.default_rng(0)
    times = pd.Series(pd.date_range("2023-06-01", periods=rows, freq="37h", tz="Asia/Tokyo"))
    words = ["good", "bad", "slow", "fast", "cheap", "ride", "driver", "late"]
    frame = pd.DataFrame(
        {
            "age": random.normal(40, 9, rows),
            "huge": random.normal(size=rows) * 1e300,
            "ratio": np.where(np.arange(rows) % 9, random.random(rows), np.inf),
            "count": pd.array(random.integers(0, 5, rows), "Int64"),
            "member": pd.array(random.random(rows) < 0.5, "boolean"),
            "city": random.choice(["Oslo", "Rome", "Lima"], rows),
            "grade": pd.Categorical(random.integers(1, 4, rows)),
            "when": times,
            "day": times.dt.strftime("%Y-%m-%d"),
            "date": times.dt.date,
            "clock": [datetime.time(hour % 24, 30) for hour in range(rows)],
            "wait": pd.to_timedelta(random.integers(0, 900, rows), "s"),
            "starts": [f"{hour % 24}:15" for hour in range(rows)],
            "month": pd.period_range("2001", periods=rows, freq="M"),
            "band": pd.cut(random.random(rows), [0, 0.5, 1]),
            "review": [" ".join(random.choice(words, 6)) for _ in range(rows)],
            "charge": [f"{value:.2f}" for value in random.random(rows) * 99],
            "written": times.dt.strftime("%d/%m/%Y"),
            "tags": [words[: row % 4] for row in range(rows)],
            "point": [[row / 7, row % 3] for row in range(rows)],
            "mixed": pd.Series([1, "two"] * (rows // 2), dtype=object),
        }
    )
    frame = frame.mask(random.random(frame.shape) < 0.1)
    return frame.assign(
        ride_id=random.permutation(rows) * 1000,
        serial=np.arange(rows),
        token=[f"{value:x}z" for value in random.integers(2**60, size=rows)],
        constant=3,
        empty=np.nan,
        label=random.choice(["yes", "no"], rows),
    )


@pytest.fixture(scope="module")
def parts():
    train, test = Feed(messy(), "label", shuffle=True, seed=0).split([0.8, 0.2])
    return train, test, fit_preprocessor(train)


def test_a_messy_table_becomes_finite_numbers_with_names(parts):
    _, test, fitted = parts
    frame = test.transform(fitted).to_pandas()
    assert np.isfinite(frame.to_numpy()).all()
    assert list(fitted.left_out_) == ["ride_id", "serial", "token", "constant", "empty"]
    expected = {"age", "missingindicator_age", "city_Oslo", "hour__when", "month__day", "charge"}
    assert expected | {"day_of_week__date", "clock", "wait", "review_word__late"} <= set(frame)
    assert {"starts", "year__month"} <= set(frame)
    assert list(fitted.target_classes_[frame["label"]]) == list(test.to_pandas()["label"])


def test_numbers_and_local_hours_are_scaled_by_the_training_rows_alone(parts):
    train, test, fitted = parts
    known, unknown, output = train.to_pandas(), test.to_pandas(), test.transform(fitted).to_pandas()
    for name, read in [("age", lambda f: f["age"]), ("hour__when", lambda f: f["when"].dt.hour)]:
        filled = read(unknown).fillna(read(known).median())
        expected = (filled - read(known).mean()) / read(known).std(ddof=0)
        np.testing.assert_allclose(output[name], expected, atol=1e-5)


def test_unseen_values_and_a_row_with_nothing_in_it_give_finite_numbers(parts):
    fitted, rows = parts[2], messy().head(2).assign(city="Bern", charge="?", day="soon")
    output = pd.DataFrame(fitted.transform(rows), columns=fitted.get_feature_names_out())
    assert not output.filter(like="city_").to_numpy().any()
    assert np.isfinite(output.to_numpy()).all()
    assert np.isfinite(fitted.transform(pd.DataFrame([dict.fromkeys(rows)]))).all()


def test_scikit_learns_setting_for_pandas_output_changes_no_number(parts):
    train, test, fitted = parts
    with sklearn.config_context(transform_output="pandas"):
        features = test.transform(fit_preprocessor(train)).batch(0)[0]
    np.testing.assert_array_equal(features, test.transform(fitted).batch(0)[0])


def test_it_gives_the_same_numbers_in_a_process_that_cannot_import_nbfeed(parts, tmp_path):
    _, test, fitted = parts
    rows = messy().loc[test.to_pandas().index].drop(columns="label")
    (tmp_path / "in").write_bytes(pickle.dumps((fitted, rows)))
    program = (
        "import sys, pickle, numpy; sys.modules['nbfeed'] = None\n"
        "fitted, rows = pickle.load(open('in', 'rb')); numpy.save('out', fitted.transform(rows))"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", program], cwd=tmp_path, check=True)
    served = np.load(tmp_path / "out.npy").astype(np.float32)
    np.testing.assert_array_equal(served, test.transform(fitted).batch(0)[0])


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame])
def test_columns_with_no_names_go_by_position(wrap):
    x = wrap(np.array([[1.0, 5, 0], [3, 5, np.nan], [2, 5, 4]]))
    fitted = fit_preprocessor(Feed(x))
    assert list(fitted.get_feature_names_out()) == ["x0", "x2", "missingindicator_x2"]
    batch = Feed(x).transform(fitted).batch(0)
    np.testing.assert_allclose(batch[:, 1:], [[-1, 0], [0, 1], [1, 0]])
    np.testing.assert_allclose(fitted.transform(x), batch, atol=1e-6)


def test_files_are_fitted_on_a_stated_random_sample_with_every_class(tmp_path, monkeypatch):
    rows = {"a": np.arange(1000.0) / 8, "y": ["usual"] * 999 + ["rare"]}
    nbfeed.write_tfrecord(tmp_path / "t.tfrecord.gz", rows, "y")
    monkeypatch.setattr("nbfeed.feed.preprocessor._MAX_ROWS", 100)
    feed = Feed(tmp_path / "t.tfrecord.gz")
    with pytest.warns(DataWarning, match="random sample of 100 of the feed's 1,000 rows"):
        fitted = fit_preprocessor(feed)
    assert (fitted.n_rows_, list(fitted.target_classes_)) == (100, ["rare", "usual"])
    assert abs(feed.transform(fitted).to_pandas()["a"].mean()) < 0.3
    assert fit_preprocessor(feed, max_rows=50).n_rows_ == 50


def test_ordered_classes_keep_their_order_and_numeric_targets_stay():
    x, sizes = {"a": [1, 2]}, pd.Categorical(["low", "high"], ["low", "mid", "high"], ordered=True)
    for y, expected in [
        (sizes, [0, 2]),
        (pd.cut([11, 6], [0, 5, 10, 20]), [2, 1]),
        ([5, 9], [5, 9]),
    ]:
        assert Feed(x, y).transform(fit_preprocessor(Feed(x, y))).batch(0)[1].tolist() == expected


def test_an_export_keeps_the_names_of_the_classes(tmp_path):
    feed = Feed({"a": [1, 2, 3], "y": ["yes", "no", "yes"]}, "y", batch_size=2)
    nbfeed.write_tfrecord(tmp_path / "t", feed.transform(fit_preprocessor(feed)))
    assert nbfeed.open_tfrecord(tmp_path / "t").schema["y"].class_names == {0: "no", 1: "yes"}


def test_rare_ones_among_many_categories_share_a_column():
    pairs = [f"p{n // 2}" for n in range(200)]
    fitted = fit_preprocessor(Feed({"pair": pairs, "shop": ["big"] * 50 + pairs[:150]}))
    assert list(fitted.get_feature_names_out()) == ["shop_big", "shop_infrequent_sklearn"]
    assert list(fitted.left_out_) == ["pair"]


def test_names_that_clash_stay_apart():
    feed = Feed({"sex": ["male", "female"], "sex_male": [0.5, 2]})
    assert len(set(fit_preprocessor(feed).get_feature_names_out())) == 3


def test_what_it_cannot_use_is_named(monkeypatch):
    feed = Feed({"a": [1, 2], "tags": [[1.5], [2.5, 3.5]]})
    with pytest.raises(ValueError, match=r"exclude=\['tags'\]"):
        fit_preprocessor(feed)
    assert fit_preprocessor(feed, exclude="tags").left_out_ == {"tags": "excluded"}
    with pytest.raises(ValueError, match="exclude names 'b'"):
        fit_preprocessor(feed, exclude=["b"])
    with pytest.raises(ValueError, match=r"no feature to use, among 'a' \(constant\)"):
        fit_preprocessor(Feed({"a": [1, 1]}))
    with pytest.raises(TypeError, match="takes a Feed"):
        fit_preprocessor(messy())
    monkeypatch.setitem(sys.modules, "nbfeed.feed.column_encoders", None)
    with pytest.raises(ImportError, match="pip install scikit-learn"):
        fit_preprocessor(feed)


@pytest.mark.parametrize(
    "form", ["%m/%d/%Y", "%d/%m/%y", "%d.%m.%Y %H:%M", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y"]
)
def test_dates_in_text_give_the_numbers_of_the_times_themselves(form):
    times = pd.DataFrame({"day": pd.date_range("2023-01-01", periods=90, freq="5D")})
    texts = times.assign(day=times["day"].dt.strftime(form))
    expected = fit_preprocessor(Feed(times)).transform(times)
    np.testing.assert_array_equal(fit_preprocessor(Feed(texts)).transform(texts), expected)


@pytest.mark.parametrize("texts", [["01/02/2020", "03/04/2020"], ["1.2.10", "1.3.11"]])
def test_ambiguous_dates_and_versions_stay_categories(texts):
    names = fit_preprocessor(Feed({"a": texts * 5})).get_feature_names_out()
    assert names.tolist() == [f"a_{text}" for text in texts]


@pytest.mark.parametrize("freq", ["MS", "QE"])
def test_months_have_no_day_of_the_week(freq):
    fitted = fit_preprocessor(Feed({"t": pd.date_range("2020", periods=30, freq=freq)}))
    assert fitted.get_feature_names_out().tolist() == ["year__t", "month__t"]


def test_lists_become_tags_and_vectors():
    frame = pd.DataFrame(
        {
            "tags": [["a", "b"], ["b", "b"], None, []],
            "ids": [[7], [7, 9], [9], [7]],
            "point": [np.array([x, y]) for x, y in [(1.0, 5), (3, np.inf), (1, 9), (3, np.nan)]],
        }
    )
    fitted = fit_preprocessor(feed := Feed(frame))
    names = "tags_has__a tags_has__b ids_has__7 ids_has__9 point_at__0 point_at__1"
    assert fitted.get_feature_names_out().tolist() == names.split()
    expected = [[1, 1, 1, 0, -1, -1], [0, 1, 1, 1, 1, 0], [0, 0, 0, 1, -1, 1], [0, 0, 1, 0, 1, 0]]
    np.testing.assert_allclose(feed.transform(fitted).batch(0), expected, atol=1e-6)
    unseen = pd.DataFrame({"tags": [["z"]], "ids": [None], "point": [None]})
    np.testing.assert_allclose(fitted.transform(unseen), [[0, 0, 0, 0, -2, -3.5]])


@pytest.mark.parametrize("cells", [[[0.5], [1.5, 2.5]], [[[1], [2]], [[3], [4]]]])
def test_other_lists_are_refused_by_name(cells):
    with pytest.raises(ValueError, match=r"'a' holds other lists.*exclude=\['a'\]"):
        fit_preprocessor(Feed(pd.DataFrame({"a": cells})))


def test_codes_too_large_for_float64_stay_apart():
    sellers = 1234567890123456789 + np.arange(200) % 5
    feed = Feed({"seller_id": sellers}, batch_size=5)
    np.testing.assert_array_equal(feed.transform(fit_preprocessor(feed)).batch(0), np.eye(5))
