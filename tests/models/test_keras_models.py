"""Real Keras models, on the back end that KERAS_BACKEND names."""

import os
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support.tools import alarms, codes, needs, the

from nbfeed import Feed, check, write_tfrecord
from nbfeed.checks.rows import rows_of
from nbfeed.pipelines.checking import check_data
from nbfeed.pipelines.values import CheckOptions
from nbfeed.sources.memory import collect

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((300, 4), np.float32)
LABELS, BITS = RANDOM.integers(0, 10, 300), RANDOM.integers(0, 2, 300)
AMOUNTS = RANDOM.normal(50, 20, 300).astype("float32")
TOKENS = RANDOM.integers(1, 50, (300, 6))
SPARSE = "sparse_categorical_crossentropy"


@pytest.fixture(scope="module")
def keras():
    return needs("keras")


def dense(keras, units, activation=None, loss=None, shape=(4,)):
    layers = [keras.layers.Dense(8, "relu"), keras.layers.BatchNormalization()]
    layers += [keras.layers.Dropout(0.1), keras.layers.Dense(units, activation)]
    model = keras.Sequential([keras.Input(shape)] * bool(shape) + layers)
    model.compile("adam", loss)
    return model


def embedded(keras, size=50):
    layers = [keras.layers.Embedding(size, 4, name="words"), keras.layers.GRU(4)]
    inputs = keras.Input((None,), dtype="int32")
    model = keras.Sequential([inputs, *layers, keras.layers.Dense(1, "sigmoid")])
    model.compile(loss="binary_crossentropy")
    return model


def two_by_two(keras):
    inputs = {
        "size": keras.Input((4,), name="size"),
        "shop": keras.Input((), None, "int32", name="shop"),
    }
    shop = keras.layers.Embedding(10, 2, name="shops")(inputs["shop"])
    both = keras.layers.Concatenate()([inputs["size"], shop])
    outputs = {"sold": keras.layers.Dense(1, "sigmoid")(both), "price": keras.layers.Dense(1)(both)}
    model = keras.Model(inputs, outputs)
    model.compile(loss={"sold": "binary_crossentropy", "price": keras.losses.Huber()})
    return model


SOUND = {
    "regression": lambda k: (X, AMOUNTS, dense(k, 1, None, "mse")),
    "regression on a column": lambda k: (
        X,
        AMOUNTS[:, None],
        dense(k, 1, None, k.losses.mean_absolute_error),
    ),
    "positive regression": lambda k: (X, np.abs(AMOUNTS), dense(k, 1, "relu", "mae")),
    "binary": lambda k: (X, BITS, dense(k, 1, "sigmoid", "binary_crossentropy")),
    "binary logits": lambda k: (X, BITS > 0, dense(k, 1, None, k.losses.BinaryCrossentropy(True))),
    "softmax": lambda k: (X, LABELS, dense(k, 10, "softmax", SPARSE)),
    "labels as a column": lambda k: (X, LABELS[:, None] * 1.0, dense(k, 10, "softmax", SPARSE)),
    "logits": lambda k: (
        X,
        LABELS,
        dense(k, 10, None, k.losses.SparseCategoricalCrossentropy(True)),
    ),
    "one-hot": lambda k: (
        X,
        np.eye(10)[LABELS],
        dense(k, 10, "softmax", "categorical_crossentropy"),
    ),
    "soft labels and masked rows": lambda k: (
        X,
        (np.eye(10)[LABELS] + np.eye(10)[LABELS[::-1]]) / 2 * BITS[:, None],
        dense(k, 10, "softmax", "categorical_crossentropy"),
    ),
    "multi-label": lambda k: (X, TOKENS > 25, dense(k, 6, "sigmoid", "binary_crossentropy")),
    "a frame": lambda k: (pd.DataFrame(X).assign(y=AMOUNTS), "y", dense(k, 1, None, "mse")),
    "embedding": lambda k: (TOKENS, BITS, embedded(k)),
    "dicts": lambda k: (
        {"size": X, "shop": LABELS},
        {"sold": BITS, "price": AMOUNTS},
        two_by_two(k),
    ),
    "ignored class": lambda k: (
        X,
        np.r_[LABELS[:-2], 255, 255],
        dense(k, 10, "softmax", k.losses.SparseCategoricalCrossentropy(ignore_class=255)),
    ),
}


@pytest.mark.parametrize("kind", SOUND)
def test_a_model_that_trains_has_no_findings_and_nothing_left_out(keras, kind):
    x, y, model = SOUND[kind](keras)
    report = check(x, y, model=model)
    assert (alarms(report), report.left_out) == ([], ())
    x, y = (x.drop(columns=y), x[y]) if isinstance(y, str) else (x, y)
    assert np.isfinite(model.evaluate(x, y, batch_size=300, verbose=0)).all()


FAULTS = {
    "too narrow": (
        "model-input",
        "Input((3,))",
        lambda k: (X[:, :3], BITS, dense(k, 1, None, "mse")),
    ),
    "a dict for one input": (
        "model-input",
        "column_stack",
        lambda k: (dict(zip("abcd", X.T, strict=True)), BITS, dense(k, 1, None, "mse")),
    ),
    "a dict of one array": (
        "model-input",
        "(x['image'], y)",
        lambda k: ({"image": X}, BITS, dense(k, 1, None, "mse")),
    ),
    "a missing key": (
        "model-input",
        "'shop'",
        lambda k: ({"size": X, "store": LABELS}, {"sold": BITS, "price": AMOUNTS}, two_by_two(k)),
    ),
    "text": (
        "model-input",
        "fit_preprocessor(train)",
        lambda k: (
            pd.DataFrame(X[:, :3]).assign(c=["a", "b"] * 150),
            BITS,
            dense(k, 1, None, "mse"),
        ),
    ),
    "lists": (
        "model-input",
        "pad",
        lambda k: ({"t": [t[: 1 + t[0] % 5] for t in TOKENS]}, BITS, embedded(k)),
    ),
    "scaled ids": ("model-input", "unscaled", lambda k: (TOKENS / 50, BITS, embedded(k))),
    "one-hot for sparse": (
        "model-target",
        "argmax",
        lambda k: (X, np.eye(10)[LABELS], dense(k, 10, "softmax", SPARSE)),
    ),
    "sparse for one-hot": (
        "model-target",
        "np.eye(10)",
        lambda k: (X, LABELS, dense(k, 10, "softmax", "categorical_crossentropy")),
    ),
    "multi-hot for one-hot": (
        "model-target",
        "binary_crossentropy",
        lambda k: (X, TOKENS > 25, dense(k, 6, "softmax", "categorical_crossentropy")),
    ),
    "the wrong width": (
        "model-target",
        "Dense(1)",
        lambda k: (X, AMOUNTS, dense(k, 3, None, "mse")),
    ),
    "one unit for classes": (
        "model-target",
        "binary_crossentropy",
        lambda k: (X, BITS, dense(k, 1, "sigmoid", SPARSE)),
    ),
    "class names": (
        "model-target",
        "fit_preprocessor(train)",
        lambda k: (X, np.array(["a", "b"])[BITS], dense(k, 2, "softmax", SPARSE)),
    ),
    "out of reach": (
        "model-target",
        "sigmoid",
        lambda k: (X, AMOUNTS, dense(k, 1, "sigmoid", "mse")),
    ),
    "other targets": (
        "model-target",
        "a key for each output",
        lambda k: ({"size": X, "shop": LABELS}, {"sold": BITS, "cost": AMOUNTS}, two_by_two(k)),
    ),
    "labels from 1": (
        "index-range",
        "y - 1, or end the model in Dense(11)",
        lambda k: (X, LABELS + 1, dense(k, 10, "softmax", SPARSE)),
    ),
    "a stray label": (
        "index-range",
        "ignore_class=255",
        lambda k: (X, np.r_[LABELS[1:], 255], dense(k, 10, "softmax", SPARSE)),
    ),
    "labels 1 and 2": (
        "index-range",
        "0 and 1",
        lambda k: (X, BITS + 1, dense(k, 1, "sigmoid", "binary_crossentropy")),
    ),
    "a small embedding": (
        "index-range",
        "Embedding(50,",
        lambda k: (TOKENS, BITS, embedded(k, 49)),
    ),
    "softmax into logits": (
        "model-loss",
        "from_logits=False",
        lambda k: (
            X,
            LABELS,
            dense(k, 10, "softmax", k.losses.SparseCategoricalCrossentropy(True)),
        ),
    ),
    "sigmoid into logits": (
        "model-loss",
        "take the sigmoid off",
        lambda k: (X, BITS, dense(k, 1, "sigmoid", k.losses.BinaryCrossentropy(True))),
    ),
    "logits into probabilities": (
        "model-loss",
        "from_logits=True",
        lambda k: (X, LABELS, dense(k, 10, None, SPARSE)),
    ),
    "softmax over one unit": (
        "model-loss",
        "sigmoid",
        lambda k: (X, BITS, dense(k, 1, "softmax", "binary_crossentropy")),
    ),
    "no finite loss": (
        "model-loss",
        "guard any log",
        lambda k: (
            X,
            np.r_[np.abs(AMOUNTS[1:]), -1],
            dense(k, 1, None, lambda t, p: k.ops.log(t) - p),
        ),
    ),
}


@pytest.mark.filterwarnings("ignore:You are using a softmax")
@pytest.mark.parametrize("kind", FAULTS)
def test_one_fault_gives_one_code_and_its_remedy(keras, kind):
    code, remedy, make = FAULTS[kind]
    x, y, model = make(keras)
    report = check(x, y, model=model)
    assert alarms(report) == [code]
    assert remedy in report.findings[0].help


def test_a_bad_label_in_the_last_of_many_rows_is_found(keras):
    x, y = RANDOM.random((200_000, 4), np.float32), np.r_[np.arange(199_999) % 10, 10]
    model = dense(keras, 10, "softmax", SPARSE)
    write_tfrecord("t", x, y)
    for report in (check(x, y, model=model), check("t", model=model)):
        finding = the("index-range", report)
        assert (finding.keys, finding.count, finding.rows) == (("target",), 1, (199_999,))
    assert rows_of(finding, [collect(x, y)]).tolist() == [199_999]


def test_bad_ids_are_traced_to_their_input_and_to_the_map_that_made_them(keras):
    def shift(x, y):
        return x | {"shop": x["shop"] + 1}, y

    feed = Feed({"size": X, "shop": LABELS}, {"sold": BITS, "price": AMOUNTS}, shuffle=True)
    finding = the("index-range", check(feed.map(shift), model=two_by_two(keras)))
    assert (finding.keys, finding.rows) == (("shop",), tuple(np.flatnonzero(LABELS == 9)[:5]))
    assert "the embedding 'shops' has 10 rows" in finding.message
    assert finding.message.endswith("map(shift) brought this in")


def test_padded_batches_are_run_at_their_shortest_and_longest(keras):
    lists = [[3] * (2 + (n == 250)) for n in range(300)]
    feed = Feed({"t": lists}, BITS, batch_size=10).pad({"t": 0}).map(lambda x, y: (x["t"], y))
    assert alarms(check(feed, model=embedded(keras))) == []
    layers = keras.layers.Embedding(50, 4), keras.layers.Flatten(), keras.layers.Dense(1)
    fixed = keras.Sequential([keras.Input((2,), dtype="int32"), *layers])
    assert "(n, 3)" in the("model-input", check(feed, model=fixed, loss="mse")).message


def test_an_unbuilt_model_stays_unbuilt_and_a_copy_is_checked(keras):
    model = dense(keras, 10, "softmax", SPARSE, shape=())
    report = check(X, LABELS + 1, model=model)
    assert (alarms(report), "not built" in report.left_out[0]) == (["index-range"], True)
    assert "not built" in check(X, LABELS, model=lambda x: model(x), loss=SPARSE).left_out[0]
    assert (model.built, model.weights) == (False, [])


def test_a_subclass_is_understood(keras):
    class Classifier(keras.Model):
        def __init__(self, **options):
            super().__init__(**options)
            self.words, self.out = keras.layers.Embedding(40, 4), keras.layers.Dense(10)

        def call(self, ids):
            return self.out(keras.ops.mean(self.words(ids), axis=1))

    model, loss = Classifier(), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    assert alarms(check(TOKENS, LABELS, model=model, loss=loss)) == ["index-range"]
    assert not model.built
    model(TOKENS % 40)
    report = check(TOKENS % 40, LABELS, model=model, loss=loss)
    assert (alarms(report), report.left_out) == ([], ())


def test_weights_seeds_and_the_optimiser_stay_as_they_were(keras):
    class Noise(keras.layers.Layer):
        def call(self, x):
            return x + keras.random.normal(x.shape) + random.random() + np.random.rand()

        def compute_output_shape(self, shape):
            return shape

    layers = [keras.layers.Reshape((4, 1)), keras.layers.GRU(2, stateful=True), Noise()]
    model = keras.Sequential([keras.Input((4,), 20), *layers, keras.layers.Dense(1)])
    model.compile("adam", "mse")

    def after(work):
        keras.utils.set_random_seed(0)
        layers[1].reset_state()
        work()
        return keras.ops.convert_to_numpy(model(X[:20])).tolist()

    assert after(lambda: None) == after(
        lambda: check(X, AMOUNTS, model=model).raise_for_errors(True)
    )
    assert not model.optimizer.built
    assert all(
        layer.call.__self__ is layer for layer in model.layers if hasattr(layer.call, "__self__")
    )


def test_an_absent_or_unknown_loss_is_listed_as_left_out(keras):
    assert check(X, BITS, model=dense(keras, 1)).left_out == ("the loss, as no loss was given",)
    assert "no loss named 'msee'" in check(X, BITS, model=dense(keras, 1), loss="msee").left_out[0]
    custom = check(X, BITS, model=dense(keras, 1), loss=lambda t, p: keras.ops.abs(t - p))
    assert (codes(custom), "not a known one" in custom.left_out[0]) == ([], True)


def test_the_chain_has_shapes_ranges_and_the_link_that_does_not_fit(keras):
    chain = check_data(X, LABELS + 1, CheckOptions(dense(keras, 10, "softmax", SPARSE))).chain
    (features,), (output,), (target,) = chain.features, chain.outputs, chain.targets
    assert (features.shape, features.low, features.high) == ((None, 4), X.min(), X.max())
    assert (chain.inputs[0].shape_text, output.shape_text) == ("(n, 4)", "(n, 10)")
    assert (output.activation, chain.losses) == ("softmax", (SPARSE,))
    assert (target.shape, target.low, target.high) == ((None,), 1, 10)
    assert (chain.mismatches, chain.unchecked) == ((("loss-target", "index-range"),), ())


@pytest.mark.skipif("KERAS_BACKEND" in os.environ, reason="this is that run")
def test_all_of_this_holds_on_the_torch_back_end(keras):
    needs("torch")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    env = os.environ | {"KERAS_BACKEND": "torch"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stdout[-3000:]


def test_a_relu_cannot_reach_negative_targets(keras):
    model = dense(keras, 1, "relu", "mse")
    assert "relu" in the("model-target", check(X, AMOUNTS - 50, model=model)).message
    assert alarms(check(X, abs(AMOUNTS), model=model)) == []


def test_an_unbuilt_model_keeps_its_adapted_statistics(keras):
    large, scale = X * 5e4, keras.layers.Normalization()
    model = keras.Sequential([scale, keras.layers.Dense(8, "relu"), keras.layers.Dense(1)])
    assert alarms(check(large, BITS, model=model, loss="mse")) == ["unscaled-input"]
    scale.adapt(large)
    assert alarms(check(large, BITS, model=model, loss="mse")) == []
    assert not model.built


@pytest.fixture
def keras_on_tensorflow(keras):
    if keras.backend.backend() != "tensorflow":
        pytest.skip("only the TensorFlow back end takes text")
    return keras


@pytest.mark.parametrize("mode", ["int", "tf_idf"])
def test_an_unbuilt_model_keeps_its_adapted_vocabulary(keras_on_tensorflow, mode):
    layers = keras_on_tensorflow.layers
    texts = np.array([" ".join(f"w{n}" for n in row) for row in TOKENS], object)
    (words := layers.TextVectorization(output_mode=mode)).adapt(texts)
    pooled = [layers.Embedding(words.vocabulary_size(), 4), layers.GlobalAveragePooling1D()]
    body = pooled if mode == "int" else []
    model = keras_on_tensorflow.Sequential([words, *body, layers.Dense(1, "sigmoid")])
    report = check(texts, BITS, model=model, loss="binary_crossentropy")
    assert (alarms(report), "the model" in report.checked) == ([], True)


def test_text_and_numbers_go_into_one_model(keras_on_tensorflow):
    keras = keras_on_tensorflow
    inputs = {
        "kind": keras.Input((1,), dtype="string", name="kind"),
        "size": keras.Input((1,), name="size"),
    }
    kinds = keras.layers.StringLookup(vocabulary=["u", "v"], output_mode="one_hot")(inputs["kind"])
    model = keras.Model(inputs, keras.layers.Dense(1)(keras.ops.hstack([kinds, inputs["size"]])))
    x = {"kind": np.array(["u", "v"], object)[BITS], "size": X[:, 0]}
    report = check(x, X[:, 1], model=model, loss="mse")
    assert (alarms(report), "the model" in report.checked) == ([], True)


def test_tensorflow_s_seeded_draws_are_the_same_after_a_check(keras_on_tensorflow, tf):
    keras = keras_on_tensorflow
    noise = keras.layers.Lambda(lambda x: x + tf.random.normal(tf.shape(x)), (4,))
    model = keras.Sequential([keras.Input((4,)), noise, keras.layers.Dense(1)])
    tf.random.set_seed(0)
    unchecked = model(X).numpy()
    tf.random.set_seed(0)
    check(X, AMOUNTS, model=model, loss="mse")
    np.testing.assert_array_equal(model(X).numpy(), unchecked)


def test_an_unbatched_dataset_is_told_to_batch(keras, tf):
    rows, model = tf.data.Dataset.from_tensor_slices((X, BITS)), dense(keras, 2, "softmax", SPARSE)
    assert ".batch(" in the("model-input", check(rows, model=model)).help
    assert "model-input" not in codes(check(rows.batch(30), model=model)) + codes(check(rows))
