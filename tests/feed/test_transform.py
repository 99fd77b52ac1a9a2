import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import nbfeed
from nbfeed import DataError, DataWarning, Feed


@pytest.fixture
def df():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "a": random.normal(5, 2, 200),
            "b": random.normal(size=200),
            "y": random.choice(["cat", "dog"], 200),
        },
        index=pd.Index(np.arange(200) * 3 + 7, name="id"),
    )


class Doubling:
    """Records the rows of each call, and refuses the value 13."""

    def __init__(self):
        self.calls = []

    def transform(self, frame):
        self.calls.append(len(frame))
        if (frame["a"] == 13).any():
            raise ArithmeticError("unlucky")
        return frame * 2


def test_each_epoch_has_the_transformers_own_numbers_for_its_rows(df):
    scaler = StandardScaler().fit(df[["b", "a"]])
    expected = scaler.transform(df[["b", "a"]]).astype(np.float32)
    feed = Feed(df, "y", batch_size=16, shuffle=True, weights=np.arange(200.0)).transform(scaler)
    for copy in (feed, feed, pickle.loads(pickle.dumps(feed))):
        for number, (features, target, weights) in enumerate(copy):
            rows = copy.rows(number)
            assert features.dtype == np.float32
            np.testing.assert_array_equal(features, expected[rows])
            np.testing.assert_array_equal(copy.batch(number)[0], features)
            assert (list(target), list(weights)) == (list(df["y"].iloc[rows]), list(rows))


def test_an_epoch_and_a_check_call_the_transformer_on_many_batches_at_once():
    doubling = Doubling()
    feed = Feed({"a": np.arange(100.0) + 20}, batch_size=4).transform(doubling)
    for run in (list, nbfeed.check):
        doubling.calls.clear()
        run(feed)
        assert doubling.calls[:2] == [4, 96]


def test_a_map_that_fills_one_buffer_again_keeps_each_batchs_values():
    a, y = np.zeros(2), np.zeros(2)

    def refill(features, target):
        a[:], y[:] = features["a"], target
        return {"a": a}, y

    feed = Feed({"a": np.arange(8)}, np.arange(8), batch_size=2).map(refill).transform(Doubling())
    seen = [(x.ravel().tolist(), target.tolist()) for x, target in feed]
    assert seen == [([2 * n, 2 * n + 2], [n, n + 1]) for n in range(0, 8, 2)]


@pytest.mark.parametrize("is_in_map", [False, True])
def test_an_error_comes_with_its_own_batch_after_the_earlier_ones(is_in_map):
    feed = Feed({"a": np.arange(20)}, batch_size=2)
    if is_in_map:
        feed = feed.map(lambda x: Doubling().transform(pd.DataFrame(x)))
    seen = []
    with pytest.raises(ArithmeticError) as raised:
        seen.extend(feed.transform(Doubling()))
    assert len(seen) == 6
    assert "on batch 6" in raised.value.__notes__[0]


def test_sparse_output_and_a_transformer_fitted_on_an_array_work(df):
    encoder = OneHotEncoder().fit(df[["y"]])
    frame = Feed(df[["y"]]).transform(encoder).to_pandas()
    pd.testing.assert_frame_equal(frame, pd.get_dummies(df[["y"]], dtype="float32"))
    matrix = df[["a", "b"]].to_numpy()
    scaler = StandardScaler().fit(matrix)
    for x in (matrix, df[["a", "b"]]):
        batch = Feed(x, batch_size=200).transform(scaler).batch(0)
        np.testing.assert_allclose(batch, scaler.transform(matrix), rtol=1e-6)


@pytest.mark.parametrize(
    "unfitted",
    [
        StandardScaler(),
        StandardScaler,
        make_pipeline(StandardScaler()),
        make_column_transformer((StandardScaler(), ["a"])),
    ],
)
def test_an_unfitted_transformer_is_refused_at_once(df, unfitted):
    with pytest.raises((TypeError, ValueError), match="Fit it on the training part"):
        Feed(df, "y").transform(unfitted)


def test_output_that_a_model_cannot_take_is_refused(df):
    with pytest.raises(TypeError, match="For a function, use map"):
        Feed(df).transform(np.log)
    with pytest.raises(ValueError, match="'cat', which is not a number"):
        Feed(df).transform(FunctionTransformer())
    with pytest.raises(ValueError, match="one row of numbers for each"):
        Feed(df, "y").transform(FunctionTransformer(pd.DataFrame.head))
    with pytest.raises(DataError, match="beyond float32"):
        Feed({"a": [1e300]}).transform(Doubling())
    with pytest.warns(DataWarning, match="float32 rounds"):
        Feed({"a": [1_700_000_001]}).transform(Doubling())


def test_classes_number_the_target_in_their_order():
    x, labels = {"a": [1, 2, 3]}, ["b", "a", "b"]
    assert Feed(x, labels).transform(Doubling(), classes=["b", "a"]).batch(0)[1].tolist() == [
        0,
        1,
        0,
    ]
    several = Feed(x, {"kind": labels, "size": [7, 8, 9]})
    target = several.transform(Doubling(), classes={"kind": ["a", "b"]}).batch(0)[1]
    assert (target["kind"].tolist(), target["size"].tolist()) == ([1, 0, 1], [7, 8, 9])
    with pytest.raises(ValueError, match="does not fit the targets"):
        several.transform(Doubling(), classes=["a", "b"])
    with pytest.raises(ValueError, match="has 'a', but the classes are 'b'"):
        Feed(x, labels, batch_size=1).transform(Doubling(), classes=["b"])
    with pytest.raises(DataError, match="no class number"):
        Feed(x, ["b", None, "b"]).transform(Doubling(), classes=["b"])


def test_keras_gets_the_same_batches_in_any_order_from_few_calls():
    import keras  # noqa: F401

    doubling = Doubling()
    feed = Feed({"a": np.arange(100.0) + 20}, np.arange(100), batch_size=8).transform(doubling)
    dataset = feed.to_keras()
    doubling.calls.clear()
    for number in np.random.default_rng(0).permutation(13).tolist():
        features, target = dataset[number]
        assert list(target) == list(range(number * 8, min(number * 8 + 8, 100)))
        np.testing.assert_array_equal(features[:, 0], 2 * (target + 20))
    assert len(doubling.calls) <= 2


def test_to_pandas_gives_a_parts_rows_with_their_labels_and_types(df):
    df = df.assign(
        when=pd.date_range("2024-01-01", periods=200, tz="Europe/Oslo"),
        count=pd.array([1, None] * 100, "Int64"),
        kind=pd.Categorical(["u", "v"] * 100),
    )
    for part in Feed(df, "y", shuffle=True, batch_size=200).split([0.8, 0.2]):
        expected = df.iloc[np.sort(part.rows(0))][["a", "b", "when", "count", "kind", "y"]]
        pd.testing.assert_frame_equal(part.to_pandas(), expected, check_freq=False)


def test_to_pandas_follows_steps_and_shares_nothing_with_the_data():
    x = {"a": np.arange(4.0)}
    frame = Feed(x, num_epochs=None).to_pandas()
    frame.loc[0, "a"] = 9
    assert x["a"][0] == 0
    halves = Feed(x, batch_size=2).map(lambda x: {"b": x["a"][:1]}).to_pandas()
    assert halves.to_dict("list") == {"b": [0, 2]}
    assert Feed(x).select([]).to_pandas().shape == (0, 1)


def test_a_loaders_workers_give_the_feeds_batches_in_each_epoch(df):
    import torch  # noqa: F401

    feed = Feed(df, "y", batch_size=16, shuffle=True, seed=0)
    feed = feed.transform(nbfeed.fit_preprocessor(feed))
    loader = feed.to_loader(num_workers=2)
    for epoch in range(2):
        for tensors, arrays in zip(loader, feed.epoch(epoch), strict=True):
            for tensor, array in zip(tensors, arrays, strict=True):
                np.testing.assert_array_equal(tensor.numpy(), array)
