import json

import numpy as np
import pandas as pd
import pytest
from support.views import ask, handle, shown

import nbfeed


@pytest.mark.parametrize(
    "make",
    [
        lambda r: pd.DataFrame(r.random((50, 2000))).mask(lambda f: f < 0.1),
        lambda r: {"cell": ["é" * 10_000_000, "b"], "bytes": [bytes(10_000_000), b""]},
        lambda r: {f"i{n}": r.integers(0, 256, (10, 64, 64, 4), np.uint8) for n in range(12)},
        lambda r: {
            f"{n}" + "\U0001f600" * 5000: ["\U0001f600" * 500, None] * 10 for n in range(45)
        },
    ],
    ids=["wide", "huge cell", "images", "long names"],
)
def test_what_a_notebook_saves_stays_under_300_kb(make):
    widget = nbfeed.inspect(make(np.random.default_rng(0)))
    saved = json.dumps([widget.get_state(), widget._repr_mimebundle_()], ensure_ascii=False)
    assert len(saved.encode()) < 300_000
    assert len(json.dumps(ask(widget, "example", row=0))) < 1_000_000


def test_the_static_forms_show_the_verdict_and_keep_markup_as_text():
    data, _ = nbfeed.inspect({"<b>k": ["<script>", "b"]}, [1])._repr_mimebundle_()
    assert "&lt;script&gt;" in data["text/html"]
    assert "<b>k" not in data["text/html"]
    assert "length-mismatch" in data["text/html"]
    assert "error[length-mismatch]" in data["text/plain"]


def test_the_static_forms_say_what_was_left_out():
    batches = [np.arange(4.0) + 4 * n for n in range(5)]
    cut, _ = nbfeed.inspect(({"a": batch} for batch in batches), steps=2)._repr_mimebundle_()
    whole, _ = nbfeed.inspect({"a": [1, 2]})._repr_mimebundle_()
    for form in ("text/plain", "text/html"):
        assert "Left out of the check: " in cut[form]
        assert "all after the first 2 batches" in cut[form]
        assert "Left out" not in whole[form]


def test_a_language_models_labels_are_its_target_and_ids_cannot_be_searched():
    ids = [[5, 6, 7], [8, 9, 4]]
    tokens = ask(nbfeed.inspect({"input_ids": ids, "labels": ids}), "snapshot")
    table = ask(nbfeed.inspect({"city": ["a", "b"], "labels": [0, 1]}), "snapshot")
    assert tokens["state"]["facts"][1:3] == ["1 feature", "1 target (labels)"]
    assert table["state"]["facts"][1:3] == ["2 features", "no target"]
    assert (tokens["explored"]["can_search"], table["explored"]["can_search"]) == (False, True)


def test_a_findings_columns_come_next_to_the_target():
    widget = nbfeed.inspect({"a": [1], "b": [2], "y": [0]}, "y")
    assert list(shown(ask(widget, "page", leading=[handle(widget, "b")]))) == ["y", "b", "a"]
