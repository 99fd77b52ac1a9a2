"""Real torch modules, and plain functions."""

import copy

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.tools import alarms, needs, the

from nbfeed import Feed, check

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((300, 4), np.float32)
LABELS, BITS = RANDOM.integers(0, 10, 300), RANDOM.integers(0, 2, (300, 1)).astype("float32")
AMOUNTS = RANDOM.normal(50, 20, (300, 1)).astype("float32")
TOKENS = RANDOM.integers(1, 50, (300, 6))
IMAGES = RANDOM.random((300, 8, 8, 3), np.float32)


@pytest.fixture(scope="module")
def torch():
    return needs("torch")


def dense(nn, units, *last):
    return nn.Sequential(
        nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(), nn.Linear(8, units), *last
    )


def module(nn, forward, **parts):
    network = type("Net", (nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        setattr(network, name, part)
    return network


def tagger(nn, size=50, prepare=lambda ids: ids):
    return module(
        nn,
        lambda self, ids: self.out(self.words(prepare(ids))),
        words=nn.Embedding(size, 4),
        out=nn.Linear(4, 7),
    )


def flat(nn):
    return lambda output, target: nn.functional.cross_entropy(output.view(-1, 7), target.view(-1))


def convolution(nn):
    return nn.Sequential(nn.Conv2d(3, 2, 3), nn.Flatten(), nn.Linear(72, 10))


def two_by_two(nn, shops=10):
    def forward(self, size, shop):
        both = self.size(size) + self.shop(shop)
        return {"sold": both[:, :1], "price": both[:, 1:]}

    return module(nn, forward, size=nn.Linear(4, 2), shop=nn.Embedding(shops, 2))


def summed(nn):
    def loss(output, target):
        sold = nn.functional.binary_cross_entropy_with_logits(output["sold"], target["sold"])
        return sold + nn.functional.mse_loss(output["price"], target["price"])

    return loss


BOTH = {"size": X, "shop": LABELS}, {"sold": BITS, "price": AMOUNTS}
SOUND = {
    "regression": lambda nn: (X, AMOUNTS, dense(nn, 1), nn.MSELoss()),
    "float64 and a name": lambda nn: (X.astype(float), AMOUNTS.astype(float), dense(nn, 1), "mse"),
    "squeezed": lambda nn: (
        X,
        AMOUNTS[:, 0],
        dense(nn, 1),
        lambda o, y: nn.functional.l1_loss(o[:, 0], y),
    ),
    "binary": lambda nn: (X, BITS, dense(nn, 1, nn.Sigmoid()), nn.BCELoss()),
    "binary logits": lambda nn: (X, BITS, dense(nn, 1), nn.BCEWithLogitsLoss),
    "logits": lambda nn: (X, LABELS, dense(nn, 10), nn.functional.cross_entropy),
    "log-softmax": lambda nn: (X, LABELS, dense(nn, 10, nn.LogSoftmax(1)), "NLLLoss"),
    "log-softmax twice": lambda nn: (X, LABELS, dense(nn, 10, nn.LogSoftmax(1)), "cross_entropy"),
    "softmax": lambda nn: (
        X,
        LABELS,
        dense(nn, 10, nn.Softmax(1)),
        lambda p, y: nn.NLLLoss()(p.log(), y),
    ),
    "one-hot": lambda nn: (X, np.eye(10)[LABELS], dense(nn, 10), nn.CrossEntropyLoss()),
    "multi-label": lambda nn: (X, (TOKENS > 25) * 1.0, dense(nn, 6), nn.BCEWithLogitsLoss()),
    "ignored": lambda nn: (X, np.r_[LABELS[2:], -100, -100], dense(nn, 10), nn.CrossEntropyLoss()),
    "images": lambda nn: (np.moveaxis(IMAGES, -1, 1), LABELS, convolution(nn), "cross_entropy"),
    "embedding": lambda nn: (TOKENS, TOKENS[::-1] % 7, tagger(nn), flat(nn)),
    "clipped ids": lambda nn: (
        np.r_[TOKENS[1:], [[77] * 6]],
        TOKENS[::-1] % 7,
        tagger(nn, 50, lambda ids: ids.clamp(0, 49)),
        flat(nn),
    ),
    "a frame": lambda nn: (pd.DataFrame(X).assign(y=LABELS), "y", dense(nn, 10), "cross_entropy"),
    "dicts": lambda nn: (*BOTH, two_by_two(nn), {"sold": nn.BCEWithLogitsLoss(), "price": "mse"}),
    "dicts and one function": lambda nn: (*BOTH, two_by_two(nn), summed(nn)),
}


@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_model_has_no_findings_and_nothing_left_out(torch, kind):
    x, y, model, loss = SOUND[kind](torch.nn)
    report = check(x, y, model=model, loss=loss)
    assert (alarms(report), report.left_out) == ([], ())


FAULTS = {
    "too narrow": (
        "model-input",
        "nn.Linear(3, 8)",
        lambda nn: (X[:, :3], AMOUNTS, dense(nn, 1), "mse"),
    ),
    "integers": (
        "model-input",
        "astype('float32')",
        lambda nn: (TOKENS[:, :4], AMOUNTS, dense(nn, 1), "mse"),
    ),
    "float ids": (
        "model-input",
        ".long()",
        lambda nn: (TOKENS * 1.0, TOKENS[::-1] % 7, tagger(nn), flat(nn)),
    ),
    "channels last": (
        "model-input",
        "moveaxis",
        lambda nn: (IMAGES, LABELS, convolution(nn), "cross_entropy"),
    ),
    "a dict": (
        "model-input",
        "column_stack",
        lambda nn: (dict(zip("abcd", X.T, strict=True)), AMOUNTS, dense(nn, 1), "mse"),
    ),
    "a missing key": (
        "model-input",
        "add 'size'",
        lambda nn: ({"a": X, "b": X + 1}, AMOUNTS, module(nn, lambda self, x: x["size"]), "mse"),
    ),
    "broadcast": (
        "model-target",
        "squeeze(-1)",
        lambda nn: (X, AMOUNTS[:, 0], dense(nn, 1), nn.MSELoss()),
    ),
    "broadcast by hand": (
        "model-target",
        "squeeze(-1)",
        lambda nn: (X, AMOUNTS[:, 0], dense(nn, 1), lambda out, y: ((out - y) ** 2).mean()),
    ),
    "labels as a column": (
        "model-target",
        "y[..., 0]",
        lambda nn: (X, LABELS[:, None], dense(nn, 10), "cross_entropy"),
    ),
    "float labels": (
        "model-target",
        "int64",
        lambda nn: (X, LABELS * 1.0, dense(nn, 10), "cross_entropy"),
    ),
    "integer bits": (
        "model-target",
        "float32",
        lambda nn: (X, BITS.astype(int), dense(nn, 1), nn.BCEWithLogitsLoss()),
    ),
    "classes last": (
        "model-target",
        "movedim",
        lambda nn: (TOKENS, TOKENS[::-1] % 7, tagger(nn), "cross_entropy"),
    ),
    "one unit": (
        "model-target",
        "BCEWithLogitsLoss",
        lambda nn: (X, BITS, dense(nn, 1), "cross_entropy"),
    ),
    "labels from 1": (
        "index-range",
        "y - 1",
        lambda nn: (X, LABELS + 1, dense(nn, 10), "cross_entropy"),
    ),
    "tags": (
        "index-range",
        "nn.Linear(..., 8)",
        lambda nn: (TOKENS, TOKENS[::-1] % 8, tagger(nn), flat(nn)),
    ),
    "shifted ids": (
        "index-range",
        "Embedding(51,",
        lambda nn: (TOKENS, TOKENS[::-1] % 7, tagger(nn, 50, lambda ids: ids + 1), flat(nn)),
    ),
    "one of two inputs": (
        "index-range",
        "Embedding(10,",
        lambda nn: (*BOTH, two_by_two(nn, 9), summed(nn)),
    ),
    "softmax": (
        "model-loss",
        "take the softmax off",
        lambda nn: (X, LABELS, dense(nn, 10, nn.Softmax(1)), "cross_entropy"),
    ),
    "sigmoid": (
        "model-loss",
        "BCELoss",
        lambda nn: (X, BITS, dense(nn, 1, nn.Sigmoid()), nn.BCEWithLogitsLoss()),
    ),
    "logits": ("model-loss", "BCEWithLogitsLoss", lambda nn: (X, BITS, dense(nn, 1), nn.BCELoss())),
    "no log": (
        "model-loss",
        "log_softmax",
        lambda nn: (X, LABELS, dense(nn, 10, nn.Softmax(1)), nn.NLLLoss()),
    ),
    "softmax over one unit": (
        "model-loss",
        "sigmoid",
        lambda nn: (X, BITS, dense(nn, 1, nn.Softmax(1)), nn.BCELoss()),
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", FAULTS)
def test_one_fault_gives_one_code_and_its_remedy(torch, kind):
    code, remedy, make = FAULTS[kind]
    x, y, model, loss = make(torch.nn)
    report = check(x, y, model=model, loss=loss)
    assert alarms(report) == [code]
    assert remedy in report.findings[0].help


def test_one_row_of_many_with_two_labels_is_a_warning(torch):
    x, y = RANDOM.random((5000, 4), np.float32), np.eye(10)[np.arange(5000) % 10]
    y[3333, 0] = 1
    report = check(x, y, model=dense(torch.nn, 10), loss=torch.nn.CrossEntropyLoss())
    assert (alarms(report), report.ok) == (["model-target"], True)
    assert "BCEWithLogitsLoss" in report.findings[0].help


def test_ids_in_one_column_of_a_matrix(torch):
    x = np.c_[X, np.r_[LABELS[1:], 10]]
    model = module(
        torch.nn,
        lambda self, x: self.shop(x[:, 4].long()) + x[:, :1],
        shop=torch.nn.Embedding(10, 1),
    )
    finding = the("index-range", check(x, AMOUNTS, model=model, loss="mse"))
    assert finding.message.startswith(
        "features[:, 4] holds 10 in row 299, but the embedding 'shop'"
    )


def test_a_sequence_longer_than_the_positions(torch):
    def forward(self, t, t_mask):
        return (self.words(t) + self.places(torch.arange(t.shape[1]))).sum(1)

    model = module(
        torch.nn, forward, words=torch.nn.Embedding(50, 1), places=torch.nn.Embedding(5, 1)
    )
    lists = [row[: 6 if n == 200 else 1 + n % 5] for n, row in enumerate(TOKENS)]
    feed = Feed({"t": lists}, AMOUNTS, batch_size=8).pad({"t": 0})
    sound = check(Feed(feed.select(np.arange(200))), model=model, loss="mse")
    assert (alarms(sound), sound.left_out) == ([], ())
    assert "'places' gets 5" in the("index-range", check(feed, model=model, loss="mse")).message


def test_a_data_loaders_dtypes_reach_the_model_unchanged(torch):
    def loader(x):
        rows = torch.utils.data.TensorDataset(torch.tensor(x), torch.tensor(LABELS))
        return torch.utils.data.DataLoader(rows, 32, shuffle=True)

    model, state = dense(torch.nn, 10), torch.get_rng_state()
    assert alarms(check(loader(X), model=model, loss="cross_entropy")) == []
    assert torch.equal(state, torch.get_rng_state())
    wide = check(loader(X.astype(float)), model=model, loss="cross_entropy")
    assert "takes float32 and gets float64" in the("model-input", wide).message


def test_weights_buffers_modes_and_random_state_stay_as_they_were(torch):
    nn = torch.nn
    model = nn.Sequential(
        nn.Embedding(50, 1, max_norm=0.1), nn.Flatten(), nn.Linear(6, 4), dense(nn, 10)
    )
    model[2].eval()
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    assert alarms(check(TOKENS, LABELS, model=model, loss="cross_entropy")) == []
    assert all(torch.equal(before[name], tensor) for name, tensor in model.state_dict().items())
    assert [part.training for part in model] == [True, True, False, True]
    assert torch.equal(state, torch.get_rng_state())
    assert all(weight.grad is None for weight in model.parameters())


def test_a_failure_inside_the_model_is_not_blamed_on_the_data(torch):
    class Packed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = torch.nn.Embedding(9, 2)

        def forward(self, ids, lengths):
            return torch.nn.utils.rnn.pack_padded_sequence(self.embedding(ids), lengths, True)

    report = check({"ids": np.ones((40, 4), int), "lengths": np.arange(40) % 4 + 1}, model=Packed())
    assert alarms(report) == []
    assert "must be sorted" in report.left_out[0]
    assert repr(report).splitlines()[0].endswith("; the model is unchecked")


def test_a_stream_of_columns_is_stacked_as_a_frame_is(torch):
    table = pa.table({"a": np.arange(50) / 8, "b": np.arange(50) % 7 / 2, "y": np.arange(50) % 4})
    report = check(table.to_reader(10), "y", model=torch.nn.Linear(2, 3), loss="cross_entropy")
    assert alarms(report) == ["index-range"]


def test_a_lazy_module_stays_lazy(torch):
    model = torch.nn.Sequential(torch.nn.LazyLinear(10), torch.nn.LazyBatchNorm1d())
    report = check(X, LABELS + 1, model=model, loss="cross_entropy")
    assert (alarms(report), "not built" in report.left_out[0]) == (["index-range"], True)
    assert all(part.has_uninitialized_params() for part in model)


def test_a_function_around_a_module(torch):
    net = dense(torch.nn, 10)
    before = net[1].running_mean.clone()
    assert alarms(check(X, LABELS + 1, model=lambda x: net(x), loss="cross_entropy")) == [
        "index-range"
    ]
    assert torch.equal(before, net[1].running_mean)


def test_every_partition_is_checked_against_the_model(torch):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=np.r_[LABELS[1:], 10])
    split = needs("dask.dataframe").from_pandas(frame, npartitions=3)
    report = check(split, "y", model=dense(torch.nn, 10), loss="cross_entropy")
    assert the("index-range", report).rows == (299,)


def test_missing_values_are_not_blamed_on_the_model_too(torch):
    x = np.where(X > 2, np.nan, X)
    assert alarms(check(x, AMOUNTS, model=dense(torch.nn, 1), loss="mse")) == ["missing-values"]


def test_plain_functions_need_no_framework():
    weights = np.ones((4, 1))

    def squared(y_true, y_pred):
        return float(np.mean((y_true - y_pred) ** 2))

    def model(x):
        return np.asarray(x) @ weights

    assert alarms(check(X, AMOUNTS, model=model, loss="mse")) == []
    assert alarms(check(X, AMOUNTS, model=model, loss=squared)) == []
    assert alarms(check(X, AMOUNTS[:, 0], model=model, loss=squared)) == ["model-target"]
    assert alarms(check(X[:, :3], AMOUNTS, model=model, loss="mse")) == ["model-input"]


def broken(x):
    raise RuntimeError("no licence")


@pytest.mark.parametrize(
    ("x", "model", "reason"),
    [
        (X, broken, "RuntimeError: no licence"),
        (X, "model.keras", "a str is no Keras model"),
        (X, lambda x: None, "gives a NoneType"),
        (X[:5], lambda x: x, "cannot be made into its batches"),
    ],
)
def test_what_cannot_be_run_is_said_to_be_unchecked(x, model, reason):
    report = check(x, AMOUNTS, model=model, loss="mse")
    assert [code for code in alarms(report) if code != "length-mismatch"] == []
    assert reason in repr(report).partition("Left out")[2]


def test_a_loss_needs_a_model():
    with pytest.raises(TypeError, match="Pass model too"):
        check(X, AMOUNTS, loss="mse")


def test_a_class_too_many_in_masks_is_advised_a_convolution(torch):
    x, masks = np.moveaxis(IMAGES, -1, 1), np.random.default_rng(0).integers(0, 4, (300, 8, 8))
    report = check(x, masks, model=torch.nn.Conv2d(3, 3, 1), loss=torch.nn.CrossEntropyLoss())
    assert "nn.Conv2d(..., 4, 1)" in the("index-range", report).help


@pytest.mark.parametrize("steps", [lambda feed: feed, lambda feed: feed.map(lambda x, y: (x, y))])
def test_a_shuffled_feed_s_first_loss_is_that_of_its_first_batch(torch, steps):
    model, loss = torch.nn.Linear(4, 10), torch.nn.CrossEntropyLoss(ignore_index=0)
    labels = np.sort(LABELS) // 3
    shuffled = steps(Feed(X, labels, batch_size=32, shuffle=True, seed=0))
    report = check(shuffled, model=model, loss=loss)
    x, y = map(torch.from_numpy, shuffled.batch(0))
    assert report.ok
    assert f"its loss ({loss(model(x), y).item():.3g} at the start)" in report.checked
    assert the("model-loss", check(steps(Feed(X, labels, batch_size=32)), model=model, loss=loss))


def test_a_loss_keeps_its_buffers(torch):
    def forward(self, output, target):
        self.centre.add_(output.mean(0))
        return torch.nn.functional.cross_entropy(output - self.centre, target)

    (loss := module(torch.nn, forward)).register_buffer("centre", torch.zeros(10))
    for given in (loss, lambda output, target: loss(output, target)):
        assert check(X, LABELS, model=torch.nn.Linear(4, 10), loss=given).ok
        assert not loss.centre.any()


def test_advice_on_a_target_says_how_three_parts_are_read(torch):
    def advice(*arrays):
        rows = torch.utils.data.TensorDataset(*map(torch.from_numpy, arrays))
        loader, loss = torch.utils.data.DataLoader(rows, 32), torch.nn.CrossEntropyLoss()
        return the("model-target", check(loader, model=torch.nn.Linear(4, 10), loss=loss)).help

    assert "return a dict" in advice(X, TOKENS, LABELS)
    assert "return a dict" not in advice(X, TOKENS)
