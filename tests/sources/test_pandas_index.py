"""A named index is checked and exported, but is no part of a batch."""

import numpy as np
import pandas as pd
import pytest
from support.tools import codes, needs, refusal, the
from support.views import ask, assert_code_reproduces, export, fix, shown

import nbfeed

pytestmark = pytest.mark.filterwarnings("error")

SALES = pd.DataFrame(
    {"shop": list("aabc"), "year": [1, 2, 1, 1], "sold": [5, 7, 6, 9], "open": [0, 1, 1, 0]}
)
GROUPED = SALES.groupby(["shop", "year"]).sum()
ALL = SALES.to_dict("list")


def exported(x, y=None):
    nbfeed.write_tfrecord("out", x, y, overwrite=True)
    return nbfeed.read_tfrecord("out").to_dict("list")


def customers(start, rows=400):
    random = np.random.default_rng(start)
    columns = {"a": random.integers(0, 10**6, rows), "b": random.integers(0, 10**6, rows)}
    return pd.DataFrame(columns, pd.RangeIndex(start, start + rows, name="id"))


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (GROUPED, None),
        (GROUPED, "open"),
        (GROUPED, "year"),
        (GROUPED, ("year", "open")),
        (GROUPED[["sold"]], GROUPED["open"]),
        (GROUPED["sold"], GROUPED[["open"]]),
        (dict(GROUPED.items()), None),
        (SALES.set_index("shop", drop=False), None),
        (SALES.set_index("shop", drop=False), "shop"),
        (SALES.set_index("shop", append=True), None),
        (SALES.set_axis(list("wxyz")), None),
    ],
)
def test_each_named_level_is_exported_once_and_no_unnamed_one(x, y):
    assert exported(x, y) == ALL
    assert set(next(nbfeed.to_examples(x, y)).features.feature) == set(ALL)
    assert nbfeed.check(x, y).ok


def test_the_frame_is_left_as_it_was():
    exported(GROUPED, "year")
    pd.testing.assert_frame_equal(GROUPED, SALES.set_index(["shop", "year"]))


def test_a_level_with_the_name_of_another_column_is_kept_under_a_numbered_key():
    counts = SALES.groupby("shop").agg({"shop": "count"})
    assert exported(counts) == {"shop_1": ["a", "b", "c"], "shop": [2, 1, 1]}
    totals = SALES.groupby("shop")[["sold"]].sum()
    assert exported(totals, counts["shop"])["shop_1"] == ["a", "b", "c"]


def test_a_target_made_from_the_index_is_not_also_exported_as_a_feature():
    x = SALES.set_index("shop")[["sold"]]
    for y in (x.index, x.index.to_numpy(), x.index.to_series(), x.index.map(ord)):
        nbfeed.write_tfrecord("out", x, y, overwrite=True)
        assert list(nbfeed.Feed("out").batch(0)[0]) == ["sold"]


def test_bins_and_periods_are_exported_as_text():
    bins = SALES.groupby(pd.cut(SALES["year"], [0, 1, 2]), observed=True)[["sold"]].sum()
    assert exported(bins) == {"year": ["(0, 1]", "(1, 2]"], "sold": [20, 7]}
    months = pd.period_range("2024-01", periods=2, freq="M", name="month")
    assert exported(bins.set_axis(months))["month"] == ["2024-01", "2024-02"]


def test_batches_hold_a_level_only_if_y_names_it():
    assert list(nbfeed.Feed(GROUPED).batch(0)) == ["sold", "open"]
    assert nbfeed.Feed(GROUPED["sold"]).batch(0).tolist() == ALL["sold"]
    features, target = nbfeed.Feed(GROUPED, "year").batch(0)
    assert (list(features), target.tolist()) == (["sold", "open"], ALL["year"])
    input_fn = nbfeed.pandas_input_fn(GROUPED[["sold"]], GROUPED["open"], shuffle=False)
    assert list(input_fn().batch(0)[0]) == ["sold"]
    assert exported(input_fn())["shop"] == ALL["shop"]


def test_a_feed_exports_each_row_with_its_own_keys():
    feed = nbfeed.Feed(GROUPED, "year", shuffle=True, seed=1, weights="sold")
    assert exported(feed) == SALES.iloc[feed.rows(0)].to_dict("list")
    parts = nbfeed.Feed(GROUPED).split([0.5, 0.5], group="shop", seed=0)
    first, second = (exported(part)["shop"] for part in parts)
    assert sorted(first + second) == ALL["shop"]
    assert set(first).isdisjoint(second)


def test_check_finds_what_stops_the_export_of_a_level():
    frame = pd.DataFrame({"a": [1, 2]}, pd.Index([1, "x"], name="key"))
    assert the("mixed-types", nbfeed.check(frame)).keys == ("key",)
    assert "reset_index" in str(refusal("mixed-types", nbfeed.write_tfrecord, "out", frame))
    assert nbfeed.Feed(frame).batch(0)["a"].tolist() == [1, 2]


def test_an_id_in_the_index_is_no_fault_and_hides_no_repeated_row():
    frame = customers(0)
    assert nbfeed.check(frame, frame.index.to_numpy() % 2).findings == ()
    frame.iloc[200:] = frame.iloc[:200].to_numpy()
    assert codes(nbfeed.check(frame)) == ["duplicate-rows"]
    widget = nbfeed.inspect(frame)
    assert codes(widget.report) == ["duplicate-rows"]
    assert shown(ask(widget, "page"))["id"][:2] == ["0", "1"]
    fix(widget, "duplicate-rows", "Drop")
    export(widget, "out.tfrecord")
    assert nbfeed.read_tfrecord("out.tfrecord")["id"].tolist() == list(range(200))
    assert_code_reproduces(widget, frame=frame)


def test_a_model_is_checked_without_the_index():
    shapes = set()

    def model(x):
        shapes.add(x.shape[1:])
        return np.zeros((len(x), 1))

    for x in (customers(0), customers(0)["a"]):
        nbfeed.check(x, model=model)
        nbfeed.inspect(x, model=model).report  # noqa: B018 - waits for the checks
    assert shapes == {(2,), ()}


def test_compare_takes_a_level_only_as_the_id_or_against_a_column():
    train, new = customers(0), customers(1000)
    assert nbfeed.compare(train, new).findings == ()
    assert nbfeed.compare(nbfeed.profile(train), new.reset_index(drop=True)).findings == ()
    assert codes(nbfeed.compare(train, train.set_axis(new.index))) == ["split-overlap"]
    assert codes(nbfeed.compare(train, new.set_axis(train.index), id="id")) == ["split-overlap"]
    exported(train)
    for pair in (("out", train), (train, "out")):
        report = nbfeed.compare(*pair)
        assert (codes(report), report.left_out) == (["split-overlap"], ())


def test_a_named_range_that_parquet_stores_only_as_metadata_is_an_index_too(monkeypatch):
    monkeypatch.setattr("nbfeed.sources.tables.binary.PART_BYTES", 100)
    monkeypatch.setattr("nbfeed.sources.streams.PART_BYTES", 100)
    (frame := customers(50)).to_parquet("t.parquet")
    assert exported("t.parquet") == frame.reset_index().to_dict("list")
    assert exported(feed := nbfeed.Feed("t.parquet"))["id"] == list(frame.index)
    assert list(feed.batch(0)) == ["a", "b"]


def test_a_named_range_that_a_partitioned_folder_has_lost_is_reported():
    frame = SALES.set_axis(pd.RangeIndex(100, 104, name="id"))
    frame.to_parquet("lost", partition_cols=["shop"])
    assert the("misread-table", nbfeed.check("lost")).keys == ("id",)
    with pytest.warns(nbfeed.DataWarning, match="(?s)'id' is lost.*index=True"):
        exported("lost")
    frame.to_parquet("kept", partition_cols=["shop"], index=True)
    assert exported("kept")["id"] == [100, 101, 102, 103]
    frame.assign(id=frame.index).to_parquet("copied", partition_cols=["shop"])
    assert exported("copied")["id"] == [100, 101, 102, 103]
    SALES.to_parquet("unnamed", partition_cols=["shop"])
    assert exported("unnamed") == ALL


def test_a_dask_frame_exports_its_named_index():
    dd = needs("dask.dataframe")
    lazy = dd.from_pandas(SALES, npartitions=2)
    assert exported(lazy) == ALL
    totals = lazy.groupby("shop")[["sold"]].sum()
    assert nbfeed.check(totals).ok
    nbfeed.write_tfrecord("totals", totals)
    assert nbfeed.read_tfrecord("totals").to_dict("list") == {
        "shop": ["a", "b", "c"],
        "sold": [12, 6, 9],
    }
    by_shop = dd.from_pandas(SALES.set_index("shop"), npartitions=2)
    assert exported(by_shop[["year", "sold"]], by_shop["open"]) == ALL


def test_the_index_is_exported_after_steps_that_keep_its_rows():
    frame = pd.DataFrame({"t": [[1], [2, 3]], "v": [4, 5]}, pd.Index(["a", "b"], name="key"))
    feed = nbfeed.Feed(frame).select([1, 0]).pad({"t": 0})
    nbfeed.write_tfrecord("t", feed.map(lambda x: x | {"twice": 2 * x["v"]}))
    assert nbfeed.read_tfrecord("t")[["key", "twice"]].to_numpy().tolist() == [["b", 10], ["a", 8]]
