import numpy as np
import pytest
from support import judge
from support.tools import needs, refusal, run_python

import nbfeed
from nbfeed import Feed

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(0, 2, 256)
X = {
    "size": RANDOM.normal(size=(256, 1)) + LABELS[:, None],
    "tokens": [RANDOM.integers(1, 5, RANDOM.integers(1, 9)) + 4 * label for label in LABELS],
}
UNFIT = {
    "text": ["a", "b"],
    "missing": [1, None],
    "ragged": [[1], []],
    "time": np.zeros(2, "M8[s]"),
}


@pytest.fixture
def torch():
    return needs("torch")


def token_model(keras):
    keras.utils.set_random_seed(0)
    inputs = {
        "size": keras.Input((1,), name="size"),
        "tokens": keras.Input((None,), dtype="int64", name="tokens"),
        "tokens_mask": keras.Input((None,), dtype="bool", name="tokens_mask"),
    }
    embedded = keras.layers.Embedding(9, 4)(inputs["tokens"])
    pooled = keras.layers.GlobalAveragePooling1D()(embedded, mask=inputs["tokens_mask"])
    joined = keras.layers.concatenate([pooled, inputs["size"]])
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(joined))
    model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy")
    return model


@pytest.mark.parametrize("batch_size", [4, 100])
def test_keras_trains_on_padded_tokens(tf, batch_size):
    feed = Feed(X, LABELS, batch_size=batch_size, shuffle=True, seed=0).pad({"tokens": 0})
    losses = token_model(tf.keras).fit(feed.to_keras(), epochs=8, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2


def test_keras_trains_from_an_export_s_parse_code(tf):
    result = nbfeed.write_tfrecord("t.tfrecord.gz", X, LABELS, shards=2)
    dataset = judge.run_parse_code(result.parse_code()).padded_batch(32)
    dataset = dataset.map(lambda x, y: (x | {"tokens_mask": x["tokens"] > 0}, y))
    losses = token_model(tf.keras).fit(dataset, epochs=5, shuffle=False, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("key", UNFIT)
def test_keras_names_a_column_that_it_cannot_take(tf, key):
    feed = Feed({"fine": [1, 2]}, {key: UNFIT[key]})
    assert refusal("unsupported-type", feed.to_keras).keys == (key,)


def test_a_value_beyond_float32_does_not_become_infinite(tf):
    refusal("out-of-range", Feed([1e39]).to_keras)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 2},
        {"num_workers": 2, "persistent_workers": True},
    ],
    ids=["none", "two", "persistent"],
)
def test_torch_workers_give_each_epoch_in_the_feed_s_order(torch, options):
    feed = Feed({"a": np.arange(11.0)}, np.arange(11), batch_size=2, shuffle=True, seed=0)
    loader = torch.utils.data.DataLoader(feed.to_torch(), batch_size=None, **options)
    assert len(loader) == 6
    for epoch in range(3):
        batches = list(loader)
        assert batches[0][0]["a"].dtype == torch.float32
        assert [y.tolist() for _, y in batches] == [y.tolist() for _, y in feed.epoch(epoch)]


def test_torch_names_a_column_that_it_cannot_take(torch):
    assert "feed.pad" in refusal("unsupported-type", Feed({"r": UNFIT["ragged"]}).to_torch).help


@pytest.mark.parametrize("sharded", [True, False])
def test_a_data_loader_is_checked_across_hosts(torch, sharded):
    def input_fn(params):
        rows = (
            torch.arange(64)[params["context"].current_host :: 2] if sharded else torch.arange(64)
        )
        dataset = torch.utils.data.TensorDataset(rows.float(), rows % 2)
        return torch.utils.data.DataLoader(
            dataset, params["batch_size"], shuffle=True, num_workers=2
        )

    report = nbfeed.check_input_fn(input_fn, batch_size=16, num_hosts=2)
    assert [finding.code for finding in report.findings] == ([] if sharded else ["host-overlap"])


def test_a_text_target_is_named_as_the_user_named_it(tf):
    feed = Feed({"a": [1.0, 2.0], "kind": ["x", "y"]}, "kind")
    assert refusal("unsupported-type", feed.to_keras).keys == ("kind",)


def test_columns_that_are_refused_for_one_reason_are_one_finding(torch):
    feed = Feed({"a": ["x"], "n": [1], "b": ["y"]}, {"c": ["z"]})
    assert refusal("unsupported-type", feed.to_torch).message.startswith(
        "'a', 'b' and 'c' hold text"
    )


@pytest.mark.parametrize("batch_size", [2, 3, 8])
def test_a_list_of_two_inputs_reaches_keras_and_torch_as_two_arrays(tf, torch, batch_size):
    x = {"a": RANDOM.random((8, 2)), "b": RANDOM.random((8, 2))}
    feed = Feed(x, np.zeros(8), batch_size=batch_size).map(lambda x, y: ([x["a"], x["b"]], y))
    inputs = [tf.keras.Input((2,)), tf.keras.Input((2,))]
    model = tf.keras.Model(inputs, tf.keras.layers.subtract(inputs))
    assert np.allclose(model.predict(feed.to_keras(), verbose=0), x["a"] - x["b"], atol=1e-6)
    batches = [inputs for inputs, _ in torch.utils.data.DataLoader(feed.to_torch(), None)]
    assert np.allclose(torch.cat([b for _, b in batches]), x["b"])
    nbfeed.write_tfrecord("t", feed)
    assert list(nbfeed.read_tfrecord("t")) == ["0", "1", "target"]


def test_a_last_batch_with_as_many_rows_as_inputs_is_taken_as_those_before_it(tf):
    feed = Feed(np.ones((6, 3)), np.zeros(6), batch_size=4).map(lambda x, y: ([x + 1, x + 2], y))
    assert [part.shape for part in feed.to_keras()[1][0]] == [(2, 3), (2, 3)]


@pytest.mark.parametrize("batch_size", [2, 3])
def test_a_list_with_one_array_for_each_row_is_still_stacked(tf, batch_size):
    feed = Feed(np.ones((6, 2)), np.zeros(6), batch_size=batch_size).map(lambda x, y: (list(x), y))
    assert feed.to_keras()[0][0].shape == (batch_size, 2)


@pytest.mark.framework
@pytest.mark.parametrize(("adapter", "package"), [("to_keras", "keras"), ("to_torch", "torch")])
def test_an_adapter_is_checked_and_exported_as_any_pipeline(adapter, package):
    needs(package)
    adapted = getattr(Feed(X["size"], LABELS), adapter)()
    report = nbfeed.check(adapted)
    assert not report.findings
    assert report.checked[0] == "values of one epoch"
    assert not nbfeed.inspect(adapted).report.findings
    nbfeed.write_tfrecord("t", adapted)
    x, y = nbfeed.Feed("t", batch_size=256).batch(0)
    np.testing.assert_array_equal(x, X["size"].astype(np.float32))
    np.testing.assert_array_equal(y, LABELS)


def test_the_advice_is_one_call_that_pads_all_lists_of_numbers():
    needs("torch")
    feed = nbfeed.Feed({"a": [[1], [2, 3]], "b": [[], [0.5]], "names": [[], ["cat"]]})
    with pytest.raises(nbfeed.DataError) as caught:
        feed.to_torch()
    numbers, names = caught.value.findings
    assert numbers.help.endswith("feed.pad({'a': 0, 'b': 0})")
    assert names.message.startswith("'names' holds lists of text")


def test_keras_without_its_back_end_is_not_called_missing(monkeypatch):
    needs("keras")
    monkeypatch.setenv("KERAS_BACKEND", "tensorflow")
    code = "import sys, nbfeed; sys.modules['tensorflow'] = None; nbfeed.Feed([1]).to_keras()"
    assert "KERAS_BACKEND" in run_python(code, check=False).stderr.splitlines()[-1]
