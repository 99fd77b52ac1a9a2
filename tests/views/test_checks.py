"""The widget judges what `check` judges: a feed's output, and the model against it."""

import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.tools import codes, needs
from support.views import ask, explore, finding_filter, fix, refused

import nbfeed
from nbfeed.records.reading.scan import Options
from nbfeed.runtime.jobs import CELL_IS_RUNNING
from nbfeed.sources.reader import Records

RANDOM = np.random.default_rng(0)
X, LABELS = RANDOM.standard_normal((300, 4), np.float32), RANDOM.integers(0, 10, 300)


def links(widget):
    return [(part["link"], *part["codes"]) for part in ask(widget, "findings")["chain"]]


def test_a_fault_that_a_map_introduces_is_found_and_all_its_rows_are_shown():
    def log(x):
        with np.errstate(all="ignore"):
            return {"a": np.log(x["a"]), "b": np.nan_to_num(x["b"])}

    feed = nbfeed.Feed({"a": X[:, 0], "b": np.r_[np.nan, X[1:, 1]]}, batch_size=32).map(log)
    widget = nbfeed.inspect(feed)
    assert widget.report == nbfeed.check(feed)
    assert [f.keys for f in widget.report.findings if f.code == "missing-values"] == [("a",)]
    explore(widget, finding_filter(widget, "missing-values"))
    assert widget.selection.tolist() == np.flatnonzero(X[:, 0] < 0).tolist()


def test_a_weak_shuffle_is_found_in_a_real_dataset():
    tf = needs("tensorflow")
    data = tf.data.Dataset.from_tensor_slices((X, np.sort(LABELS))).shuffle(10, seed=0).batch(20)
    assert "weak-shuffle" in codes(nbfeed.inspect(data).report)


@pytest.mark.parametrize("input_kind", ["arrays", "frame", "feed", "file", "loader"])
def test_the_chain_marks_the_link_that_does_not_fit(input_kind):
    torch = needs("torch")
    y = np.r_[LABELS[:-1], 10]
    tensors = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(y))
    data = {
        "arrays": lambda: (X, y),
        "frame": lambda: (pd.DataFrame(X, columns=list("abcd")).assign(k=y), "k"),
        "feed": lambda: (nbfeed.Feed(X, y).map(lambda x, y: (x / 2, y)),),
        "file": lambda: (nbfeed.write_tfrecord("t.tfr", X, y, ignore="stray-label").paths[0],),
        "loader": lambda: (torch.utils.data.DataLoader(tensors, 32),),
    }[input_kind]()
    options = {"model": torch.nn.Linear(4, 10), "loss": torch.nn.CrossEntropyLoss()}
    widget = nbfeed.inspect(*data, **options)
    assert links(widget) == [
        ("none",),
        ("mismatch",) if input_kind == "frame" else ("fits",),  # its feed gives a dict
        ("none",),
        ("fits",),
        ("mismatch", "index-range"),
    ]
    assert ask(widget, "findings")["chain"][4]["entries"][0]["lines"] == ["int64 (n,)", "0 to 10"]
    assert codes(widget.report) == codes(nbfeed.check(*data, **options))


def test_a_model_is_checked_again_after_a_fix_but_never_beside_a_running_cell():
    torch = needs("torch")
    model, loss = torch.nn.Linear(4, 10), torch.nn.CrossEntropyLoss()
    widget = nbfeed.inspect(X, np.r_[LABELS[:-1], 10], model=model, loss=loss)
    query, errors = explore(widget, finding_filter(widget, "index-range")), []
    CELL_IS_RUNNING.set()
    try:
        subshell = threading.Thread(
            target=lambda: errors.append(refused(widget, "choose_rows", query=query, is_kept=False))
        )
        subshell.start()
        subshell.join()
    finally:
        CELL_IS_RUNNING.clear()
    assert "may be using the model" in errors[0]
    ask(widget, "choose_rows", query=query, is_kept=False)
    assert (links(widget)[4], widget.report.ok) == (("fits",), True)


def test_a_model_that_cannot_be_run_is_drawn_as_unchecked():
    widget = nbfeed.inspect(X, LABELS, model=lambda x: 1 / 0, loss="mse")
    assert [link for link, *_ in links(widget)[1::2]] == ["unchecked", "unchecked"]
    assert ask(widget, "state")["verdict"].endswith("the model is unchecked")
    assert "ZeroDivisionError" in ask(widget, "state")["left_out"][0]


AGES = [-999 if n % 20 == 0 else 20 + n * 7 % 50 for n in range(200)]
TOWNS = ["lima " if n % 50 == 1 else ["Lima", "Oslo"][n % 2] for n in range(200)]
CONTAINERS = [list, np.array, pd.Series, pl.Series, pa.array]


def fed(widget, key):
    values = np.concatenate([batch[key] for batch in widget.feed]).tolist()
    return [None if pd.isna(value) else value for value in values]


@pytest.mark.parametrize("kind", [int, float])
@pytest.mark.parametrize("container", CONTAINERS)
def test_a_sentinel_becomes_missing(container, kind):
    x = {"age": container(list(map(kind, AGES))), "other": X[:200, 0]}
    widget = nbfeed.inspect(x)
    fix(widget, "sentinel-values", "Make -999")
    assert fed(widget, "age") == [None if age == -999 else age for age in AGES]
    assert codes(widget.report) == ["missing-values"]
    assert np.asarray(x["age"])[0] == -999


@pytest.mark.parametrize("container", [*CONTAINERS, lambda v: pd.Series(v, dtype="category")])
def test_spellings_are_merged_into_the_commonest(container):
    widget = nbfeed.inspect({"town": container(TOWNS), "other": X[:200, 0]})
    fix(widget, "similar-values", "Merge")
    assert fed(widget, "town") == [town.strip().title() for town in TOWNS]
    assert codes(widget.report) == []


def test_fixes_on_a_matrix_change_only_the_faulty_column():
    matrix = np.c_[np.arange(200), AGES, X[:200, :2]]
    widget = nbfeed.inspect(inspected := {"m": matrix.copy(), "other": X[:200, 3]})
    fix(widget, "id-column", "Drop m[:, 0]")
    fix(widget, "sentinel-values", "Make -999")
    expected = np.where(matrix == -999, np.nan, matrix)[:, 1:]
    exec(widget.code, scope := {"inspected": inspected})
    for feed in (widget.feed, scope["feed"]):
        np.testing.assert_array_equal(np.concatenate([batch["m"] for batch in feed]), expected)
    np.testing.assert_array_equal(inspected["m"], matrix)


def test_an_id_column_can_be_dropped():
    widget = nbfeed.inspect(pd.DataFrame({"id": range(300), "a": X[:, 0]}), LABELS)
    fix(widget, "id-column", "Drop 'id'")
    assert list(widget.feed.batch(0)[0]) == ["a"]


def test_a_shuffle_that_the_files_cannot_give_is_an_error_until_a_buffer_is_set():
    nbfeed.write_tfrecord("t.tfr.gz", {"a": X[:, 0]})
    widget = nbfeed.inspect(Records("t.tfr.gz", Options(max_held_bytes=10), None), shuffle=True)
    assert codes(widget.report) == ["over-limit"]
    ask(widget, "set_options", shuffle_buffer="50")
    assert codes(widget.report) == []
