import base64
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support.tools import codes
from support.views import ask, export, handle, handles

import nbfeed

ODD = {
    "nothing": ({}, None),
    "no rows": (pd.DataFrame({"a": [], "t": pd.array([], "string")}), "t"),
    "scalars": ({"a": 1, "b": None}, 3),
    "lengths": ({"a": [1, 2, 3], "e": []}, [1]),
    "mixed": ({"m": [1, "a", {}], "c": np.ones(3, complex)}, [1, "a", None]),
    "missing": ({"n": [None] * 3, "f": [np.nan] * 3, "i": [np.inf, -np.inf, 1e308]}, [None] * 3),
    "extremes": (
        {"f": [-1.7e308, 1.7e308, *range(30)], "i": [-(2**63), 2**63 - 1, *range(30)]},
        None,
    ),
    "shapes": (
        {
            "r": [[1], [], None],
            "z": np.ones((3, 0)),
            "t": [["a", "b"]] * 3,
            "g": [np.ones((2, 2)), None, np.ones((2, 2))],
        },
        np.eye(3),
    ),
    "ragged target": ({"a": [1, 2]}, [[1], [1, 2]]),
    "times": (
        {
            "z": pd.date_range("2020", periods=30, tz="CET"),
            "d": np.arange(30).astype("m8[s]"),
            "x": [Decimal("1.5")] * 30,
        },
        np.arange(30).astype("M8[D]"),
    ),
    "text": (
        {"\udcff\x1b": ["", " ", "\x00"], "": [b"\x89PNG\r\n\x1a\n", b"", b"\xff\xd8\xff"]},
        ["a", None, "a"],
    ),
    "half": (
        {
            "h": np.arange(40).astype("f2"),
            "p": np.full((40, 8, 8), np.nan),
            "b": np.ones((40, 9), bool),
        },
        np.arange(40) / 7,
    ),
}


def pixels(cell):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(cell["image"].split(",")[1]))))


@pytest.mark.parametrize("case", ODD)
def test_every_tab_answers_for_odd_data_or_names_a_finding(case):
    widget = nbfeed.inspect(*ODD[case])
    columns = handles(widget)
    assert len(ask(widget, "summaries", columns=columns)) == len(columns)
    for column in columns:
        assert ask(widget, "detail", column=column)["statistics"]
    assert ask(widget, "findings")["total"] == len(widget.report.findings)
    requests = [("batch", {"number": 0}), ("feed_map", {}), ("estimate", {"in_batch_order": True})]
    for method, params in requests + [("example", {"row": 0})] * bool(ask(widget, "state")["rows"]):
        reply = widget._session.answer(method, params)
        assert "result" in reply or (reply["error"].startswith("error[") and not widget.report.ok)
        json.dumps(reply, allow_nan=False, ensure_ascii=False).encode()


def test_statistics_equal_pandas_s():
    frame = pd.DataFrame(
        {"v": [4.0, np.nan, 1, 9, 2, 7], "k": list("aabbab")}, index=list("uvwxyz")
    )
    widget = nbfeed.inspect(frame, "k")
    detail = ask(widget, "detail", column=handle(widget, "v"))
    reported, known = dict(detail["statistics"]), frame["v"].describe()
    for name in ("min", "25%", "75%", "max", "mean", "std"):
        assert float(reported[name]) == pytest.approx(known[name], 1e-3)
    assert [float(g["mean"]) for g in detail["groups"]] == pytest.approx(
        list(frame.groupby("k")["v"].mean()), 1e-3
    )
    assert detail["summary"]["missing"] == "16.7%"
    assert ask(widget, "page")["labels"] == list("uvwxyz")


def test_thumbnails_keep_colours_in_any_channel_order_and_encoding():
    image = np.random.default_rng(0).integers(0, 256, (8, 9, 3), np.uint8)
    png = io.BytesIO()
    Image.fromarray(image).save(png, "png")
    x = {"last": image[None], "first": np.moveaxis(image, 2, 0)[None], "png": [png.getvalue()]}
    for column in ask(nbfeed.inspect(x), "page")["columns"]:
        assert np.array_equal(pixels(column["cells"][0]), image)


def test_the_estimate_is_near_the_size_of_the_export_and_offers_gzip():
    random = np.random.default_rng(0)
    widget = nbfeed.inspect({f"column_{n}": random.integers(0, 9, 8000) for n in range(40)})
    estimate = ask(widget, "estimate", in_batch_order=False)
    assert estimate["is_worth_compressing"]
    for name, kind, unit in (("a.tfr", "plain", 1e6), ("a.tfr.gz", "compressed", 1e6)):
        export(widget, name)
        with open(name, "rb") as file:
            assert float(estimate[kind].split()[0]) * unit == pytest.approx(len(file.read()), 0.1)


def test_inspect_takes_ignore_and_names_an_unknown_option():
    assert codes(nbfeed.inspect({"a": [1, None, 2]}, ignore=["missing-values"]).report) == []
    with pytest.raises(TypeError, match=r"'epochs'.*num_epochs"):
        nbfeed.inspect({"a": [1]}, epochs=2)
