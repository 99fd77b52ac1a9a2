"""Data that a model takes but cannot train on, each beside its sound twin, in Keras and torch."""

import numpy as np
import pandas as pd
import pytest
from support.models import check_model
from support.tools import alarms, codes, needs, the

from nbfeed import Feed, check

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((129, 3), np.float32)
LABELS = RANDOM.integers(0, 2, 129)
CENSUS = X * np.float32([10, 15_000, 1]) + np.float32([40, 50_000, 0])
PIXELS = RANDOM.integers(0, 256, (129, 8, 8, 3)).astype("float32")
SPARSE = "sparse_categorical_crossentropy"


@pytest.fixture(scope="module")
def keras():
    return needs("keras")


@pytest.fixture(scope="module")
def torch():
    return needs("torch")


def keras_model(keras, *first, shape=(3,)):
    last = [keras.layers.Flatten(), keras.layers.Dense(2, "softmax", name="last")]
    model = keras.Sequential([keras.Input(shape), *first, *last])
    model.compile("sgd", SPARSE)
    return model


def adapted(keras):
    layer = keras.layers.Normalization()
    layer.adapt(CENSUS)
    return layer


def links_that_fit(chain):
    all_links = {"features-model", "output-loss", "loss-target"}
    return all_links - set(chain.unchecked) - {*dict(chain.mismatches), chain.needs_stacking}


KERAS_TABLES = {
    "raw": (True, CENSUS, lambda k: [k.layers.Dense(4, "relu")]),
    "not adapted": (True, CENSUS, lambda k: [k.layers.Normalization()]),
    "only halved": (True, CENSUS, lambda k: [k.layers.Rescaling(0.5)]),
    "recurrent": (True, CENSUS, lambda k: [k.layers.Reshape((1, 3)), k.layers.GRU(2)]),
    "standardised": (False, X, lambda k: [k.layers.Dense(4, "relu")]),
    "ages": (False, CENSUS[:, [0, 2, 2]], lambda k: []),
    "adapted": (False, CENSUS, lambda k: [adapted(k)]),
    "batch norm": (False, CENSUS, lambda k: [k.layers.BatchNormalization()]),
    "norm second": (False, CENSUS, lambda k: [k.layers.Dense(4), k.layers.LayerNormalization()]),
}


@pytest.mark.parametrize("kind", KERAS_TABLES)
def test_large_values_are_reported_unless_a_keras_model_normalises_them(keras, kind):
    is_fault, x, layers = KERAS_TABLES[kind]
    report = check(x, LABELS, model=keras_model(keras, *layers(keras)))
    assert alarms(report) == (["unscaled-input"] if is_fault else [])
    assert all(f.message.startswith("features[:, 1] reaches") for f in report.findings)


def test_large_values_are_reported_unless_a_torch_model_normalises_them(torch):
    nn = torch.nn

    def report(x, model):
        return check(x, LABELS, model=model, loss="cross_entropy")

    frame = pd.DataFrame(CENSUS, columns=["age", "income", "score"])
    assert the("unscaled-input", report(frame, nn.Linear(3, 2))).keys == ("income",)
    normalising = nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 2))
    assert alarms(report(CENSUS, normalising)) == alarms(report(CENSUS, normalising.eval())) == []
    wide = pd.DataFrame(RANDOM.random((129, 20), np.float32))
    assert alarms(report(wide, nn.Linear(20, 2))) == []
    wide.iloc[77, 19] = 41_310
    assert the("unscaled-input", report(wide, nn.Linear(20, 2))).keys == ("19",)


def test_large_ids_are_no_quantities(torch):
    model = torch.nn.Sequential(torch.nn.Embedding(30_000, 2), torch.nn.Linear(2, 2))
    ids = RANDOM.integers(0, 30_000, 129)
    assert alarms(check(ids, LABELS, model=model, loss="cross_entropy")) == []


def convolution(keras):
    return [keras.layers.Conv2D(2, 3), keras.layers.BatchNormalization()]


KERAS_IMAGES = {
    "scaled twice": ("pixel-range", PIXELS / 255, lambda k: [k.layers.Rescaling(1 / 255)]),
    "centred twice": (
        "pixel-range",
        PIXELS / 127.5 - 1,
        lambda k: [k.layers.Rescaling(1 / 127.5, -1), k.layers.Resizing(6, 6), *convolution(k)],
    ),
    "in a function": ("pixel-range", PIXELS / 255, lambda k: [k.layers.Lambda(lambda x: x / 255)]),
    "means subtracted": ("pixel-range", PIXELS / 255, lambda k: [k.layers.Rescaling(1.0, -120)]),
    "never scaled": ("pixel-range", PIXELS, lambda k: [k.layers.Rescaling(2, -1), *convolution(k)]),
    "raw": ("unscaled-input", PIXELS.astype("uint8"), lambda k: []),
    "rescaled": (None, PIXELS.astype("uint8"), lambda k: [k.layers.Rescaling(1 / 255)]),
    "0 to 1": (None, PIXELS / 255, lambda k: []),
    "-1 to 1": (None, PIXELS / 127.5 - 1, convolution),
    "standardised": (None, (PIXELS - 127) / 74, lambda k: []),
    "centred in the model": (None, PIXELS / 255, lambda k: [k.layers.Rescaling(2, -1)]),
    "normalised after a convolution": (None, PIXELS, convolution),
    "pooled": (None, PIXELS / 255, lambda k: [k.layers.AveragePooling2D(8), k.layers.Conv2D(2, 1)]),
}


@pytest.mark.parametrize("kind", KERAS_IMAGES)
def test_pixels_must_be_in_the_range_that_a_keras_model_expects(keras, kind):
    code, images, layers = KERAS_IMAGES[kind]
    model = keras_model(keras, *layers(keras), shape=(8, 8, 3))
    assert alarms(check(images, LABELS, model=model)) == ([code] if code else [])


def test_pixels_must_be_in_the_range_that_a_torch_model_expects(torch):
    nn, images = torch.nn, np.moveaxis(PIXELS, -1, 1)
    net = nn.Sequential(nn.Conv2d(3, 2, 8), nn.Flatten())
    mean = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
    options = {"model": lambda x: net((x / 255 - mean) / 0.225), "loss": "cross_entropy"}
    assert alarms(check(images, LABELS, **options)) == []
    assert alarms(check(images / 255, LABELS, **options)) == ["pixel-range"]


@pytest.mark.parametrize("kind", ["missing-values", "non-finite"])
def test_a_nan_that_reaches_the_loss_is_an_error_and_one_that_is_filled_is_not(torch, kind):
    x, net = X.copy(), torch.nn.Linear(3, 2)
    x[100, 2] = np.nan if kind == "missing-values" else np.inf
    result = check_model(x, LABELS, net, "cross_entropy")
    assert codes(result.report, "error") == [kind]
    assert (links_that_fit(result.chain), result.chain.first_loss) == (set(), None)
    filled = check_model(x, LABELS, lambda x: net(x.nan_to_num(0, 0)), "cross_entropy")
    assert (alarms(filled.report), filled.report.ok) == ([kind], True)
    assert len(links_that_fit(filled.chain)) == 3


def test_a_loss_that_is_nan_is_an_error_and_nothing_fits(torch):
    net = torch.nn.Linear(3, 2)
    result = check_model(X, np.full(129, -100), net, "cross_entropy")
    assert "holds only -100" in the("model-loss", result.report).message
    assert (result.report.ok, links_that_fit(result.chain)) == (False, set())
    assert np.isnan(result.chain.first_loss)
    assert codes(check(X, model=lambda x: net(x).log()), "error") == ["model-loss"]


def test_the_first_loss_is_that_of_the_first_batch(torch):
    net, y = torch.nn.Linear(3, 2), np.where(np.arange(129) % 3, LABELS, -100)
    expected = torch.nn.functional.cross_entropy(net(torch.tensor(X[:32])), torch.tensor(y[:32]))
    chain = check_model(X, y, net, "cross_entropy").chain
    assert chain.first_loss == pytest.approx(expected.item())
    assert check_model(X, y + 1, net, "cross_entropy").chain.first_loss is None


def test_keras_first_loss_has_its_weights_and_penalties(keras):
    model = keras_model(keras, keras.layers.Dense(4, kernel_regularizer="l2"))
    model.compile("sgd", SPARSE, loss_weights=[3.0])
    expected = model.evaluate(X[:32], LABELS[:32], verbose=0)
    assert check_model(X, LABELS, model).chain.first_loss == pytest.approx(expected, rel=1e-5)
    uncompiled = keras.Sequential([keras.Input((3,)), *model.layers])
    assert check(X, LABELS, model=uncompiled).left_out == ("the loss, as no loss was given",)


def test_a_keras_model_is_judged_by_the_loss_that_it_adds(keras):
    class MeanLog(keras.layers.Layer):
        def call(self, x):
            self.add_loss(keras.ops.mean(keras.ops.log(x)))
            return x

    model = keras.Sequential([keras.Input((3,)), MeanLog()])
    sound = check_model(np.abs(X), None, model)
    assert alarms(sound.report) == []
    assert sound.chain.first_loss == pytest.approx(np.log(np.abs(X[:32])).mean(), rel=1e-5)
    assert codes(check(X, model=model), "error") == ["model-loss"]


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_gives_no_false_findings(keras, policy):
    def model(units, activation, loss):
        words = keras.layers.Embedding(5000, 4, dtype=policy)
        last = keras.layers.Dense(units, activation, dtype=policy)
        made = keras.Sequential([keras.Input((), dtype="int32"), words, last])
        made.compile(loss=loss)
        return made

    ids, labels = (
        np.r_[4999, RANDOM.integers(0, 4999, 128)],
        np.r_[RANDOM.integers(0, 4, 128) * 999, 4095],
    )
    classifier = model(4096, "softmax", SPARSE)
    sound = check_model(ids, labels, classifier)
    assert (alarms(sound.report), sound.report.left_out) == ([], ())
    assert sound.chain.first_loss == pytest.approx(np.log(4096), rel=0.01)
    assert the("index-range", check(ids, labels + 1, model=classifier)).rows == (128,)
    assert alarms(check(ids, CENSUS[:, 1], model=model(1, None, "mse"))) == []


def test_a_table_that_fits_only_when_stacked_is_not_shown_to_fit(keras, torch):
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=LABELS)
    for model, loss in (keras_model(keras), None), (torch.nn.Linear(3, 2), "cross_entropy"):
        result = check_model(frame, "y", model, loss)
        assert (codes(result.report), result.chain.needs_stacking) == ([], "features-model")
        assert links_that_fit(result.chain) == {"output-loss", "loss-target"}
        assert alarms(check(Feed(frame, "y"), model=model, loss=loss)) == ["model-input"]
        stacked = Feed(frame, "y").map(lambda x, y: (np.column_stack(list(x.values())), y))
        assert codes(check(stacked, model=model, loss=loss)) == []
    net = torch.nn.Linear(3, 2)
    by_name = check_model(
        frame, "y", lambda a, b, c: net(torch.stack([a, b, c], 1)), "cross_entropy"
    )
    assert (codes(by_name.report), len(links_that_fit(by_name.chain))) == ([], 3)


def test_a_torch_models_input_has_its_shape_whether_it_fits_or_not(torch):
    def inputs(x, model):
        chain = check_model(x, LABELS, model, "cross_entropy").chain
        return [f"{info.dtype} {info.shape_text}" for info in chain.inputs]

    assert inputs(pd.DataFrame(X.astype(float)), torch.nn.Linear(3, 2)) == ["float32 (n, 3)"]
    assert inputs(X, torch.nn.Linear(5, 2)) == ["float32 (n, 5)"]
    assert inputs(PIXELS, torch.nn.Conv2d(3, 2, 3)) == ["float32 (n, 3, ?, ?)"]


def test_several_target_columns_need_stacking_too(keras):
    model = keras_model(keras)
    targets = pd.DataFrame({"no": 1.0 - LABELS, "yes": LABELS * 1.0})
    result = check_model(X, targets, model, "categorical_crossentropy")
    assert (codes(result.report), result.chain.needs_stacking) == ([], "loss-target")


def test_a_last_batch_of_one_row_stops_torchs_batch_norm(torch):
    nn, data = torch.nn, torch.utils.data
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))
    rows = data.TensorDataset(torch.tensor(X), torch.tensor(LABELS))

    def findings(batches, model=model):
        return check(batches, model=model, loss="cross_entropy").findings

    feed = Feed(X, LABELS, batch_size=32)
    faults = [(data.DataLoader(rows, 32), "drop_last=True"), (feed, "drop_remainder=True")]
    faults += [(feed.to_loader(), "drop_remainder=True"), (Feed(feed, batch_size=1), "larger")]
    for batches, advice in faults:
        (finding,) = findings(batches)
        assert (finding.code, finding.severity) == ("single-row-batch", "error")
        assert advice in finding.help
    with pytest.raises(ValueError, match="more than 1 value per channel"):
        model(torch.tensor(X[128:]))
    assert findings(data.DataLoader(rows, 32, drop_last=True)) == ()
    assert findings(data.DataLoader(rows, None)) == ()
    assert findings(Feed(feed, drop_remainder=True)) == findings(Feed(feed, batch_size=30)) == ()
    over_steps = nn.Sequential(nn.Unflatten(1, (1, 3)), nn.BatchNorm1d(1), nn.Flatten())
    assert findings(feed, over_steps) == findings(feed, model.eval()) == ()


def test_a_last_batch_of_one_row_is_a_warning_for_keras(keras):
    model = keras_model(keras, keras.layers.BatchNormalization())
    rows = needs("tensorflow").data.Dataset.from_tensor_slices((X, LABELS))
    for batches in rows.batch(32), Feed(X, LABELS, batch_size=32):
        finding = the("single-row-batch", check(batches, model=model))
        assert (finding.severity, "drop_remainder=True" in finding.help) == ("warning", True)
    assert alarms(check(rows.batch(32, drop_remainder=True), model=model)) == []
    assert alarms(check(rows.batch(32), model=keras_model(keras))) == []
    model.layers[0].trainable = False
    assert alarms(check(rows.batch(32), model=model)) == []
