import json

import numpy as np
import pandas as pd
import pytest
from support.views import ask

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
