import numpy as np
import pandas as pd
import pytest
from support.judge import plain
from support.views import ask, export, files, fix, refused, shown

import nbfeed


@pytest.fixture
def df(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    age = np.where(np.arange(50) % 10, random.normal(40, 9, 50), np.nan)
    city, label = random.choice(["Oslo", "Rome"], 50), random.choice(["no", "yes"], 50)
    return pd.DataFrame({"age": age, "city": city, "same": 1, "label": label})


def test_the_view_has_the_training_part_with_names_and_its_code_does_the_same(df, tmp_path):
    train = df  # a name that the code must leave alone
    widget = nbfeed.inspect(train, "label", batch_size=16, shuffle=True, seed=3)
    assert ask(widget, "state")["offers_preprocessing"]
    ask(widget, "preprocess")
    state = ask(widget, "preprocess")
    assert (state["fixes"], state["offers_preprocessing"]) == (["Encode for a model"], False)
    assert state["preprocessed"]["note"] == (
        "Fitted on 40 training rows. 10 test rows held out at random. Left out: 'same' (constant)."
    )
    after = ask(widget, "batch", number=0)["stages"][1]
    assert after["title"].endswith("float32 (16, 4)")
    names = ["label", "age", "missingindicator_age", "city_Oslo", "city_Rome"]
    assert list(shown(after["page"])) == names

    assert export(widget, "t.tfrecord", split="70/15/15")["form"]["split"] == [80, 20]
    known, unknown = (nbfeed.Feed(f"t-{part}.tfrecord").batch(0)[0] for part in ("train", "test"))
    assert (len(known), len(unknown)) == (40, 10)
    assert abs(known[known[:, 1] == 0, 0].mean()) < 1e-6  # so no test row went into the mean

    exported, scope = files(), {"train": df}
    for name in exported:
        (tmp_path / name).unlink()
    exec(widget.code, scope)
    for name in ("t-train.tfrecord", "t-test.tfrecord"):
        assert files()[name] == exported[name]
    assert plain(list(scope["train_1"])) == plain(list(widget.feed))
    assert ask(widget, "undo")["offers_preprocessing"]
    assert "fit_preprocessor" not in widget.code


def test_a_fill_from_all_rows_must_be_undone_first(df):
    widget = nbfeed.inspect(df, "label")
    fix(widget, "missing-values", "Fill")
    assert "would leak the test rows" in refused(widget, "preprocess")


def test_a_training_part_is_not_split_again_and_a_test_part_is_never_fitted_on(df):
    train, test = nbfeed.Feed(df, "label").split([0.6, 0.4])
    widget = nbfeed.inspect(train)
    assert ask(widget, "preprocess")["preprocessed"]["note"].startswith("Fitted on 30 training")
    assert export(widget, "t.tfrecord", split="80/20")["form"]["split"] == []
    assert ".split(" not in widget.code
    assert ask(nbfeed.inspect(test), "preprocess")["fixes"] == []


def test_clean_numbers_and_lists_get_no_offer(df):
    for x in (df[["same"]], {"city": df["city"], "tokens": [[1]] * 50}):
        assert not ask(nbfeed.inspect(x), "state")["offers_preprocessing"]


def test_a_models_finding_offers_it_and_the_model_then_fits(df):
    import torch

    model, loss = torch.nn.Linear(4, 2), torch.nn.CrossEntropyLoss()
    widget = nbfeed.inspect(df, "label", model=model, loss=loss)
    fix(widget, "model-input", "Encode for a model")
    assert widget.report.ok


def test_encoding_shuffles_the_training_rows_until_it_is_undone(df):
    df = df.sort_values("label")
    widget = nbfeed.inspect(df, "label", batch_size=20)
    assert ask(widget, "preprocess")["options"]["shuffle"]
    exec(widget.code, scope := {"df": df})
    labels = np.concatenate([y for _, y in scope["train"]]).tolist()
    assert labels != sorted(labels)
    assert not ask(widget, "undo")["options"]["shuffle"]


def test_a_list_that_transform_consumes_is_not_padded_or_bucketed():
    from sklearn.preprocessing import FunctionTransformer

    feed = nbfeed.Feed({"tags": [[1], [1, 2, 3]] * 4}, batch_size=4)
    lengths = feed.transform(FunctionTransformer(lambda frame: frame["tags"].map(len)))
    for data, lists in ((feed, ["tags"]), (lengths, [])):
        widget = nbfeed.inspect(data)
        assert ask(widget, "state")["lists"] == lists
        assert bool(ask(widget, "feed_map")["padding"]) == bool(lists)


def test_the_note_counts_test_rows_that_equal_a_training_row():
    def note(frame):
        return ask(nbfeed.inspect(frame, "y"), "preprocess")["preprocessed"]["note"]

    frame = pd.DataFrame({"x": np.arange(100) % 50 * 0.3, "y": np.arange(100) % 50 * 0.7})
    train, test = (part.rows(0) % 50 for part in nbfeed.Feed(frame).split([0.8, 0.2]))
    assert f"{np.isin(test, train).sum()} test rows equal a training row" in note(frame)
    assert "equal" not in note(frame[:50])
