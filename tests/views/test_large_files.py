"""The explorer on files that are too large to hold."""

import numpy as np
import pytest
from support.views import ask, explore, shown, summary, viewer

import nbfeed
from nbfeed.records.reading import fetch

ROWS = 40_000


@pytest.mark.parametrize("name", ["t.tfrecord", "t.tfrecord.gz"])
def test_sorted_and_filtered_pages_are_right_and_take_no_pass_each(name, monkeypatch):
    n = np.random.default_rng(0).permutation(ROWS)
    nbfeed.write_tfrecord(name, {"n": n, "odd": n % 2, "pad": [bytes(1000)] * ROWS})
    view = viewer(name)
    passes, stream_of = [], fetch.stream_of
    monkeypatch.setattr(fetch, "stream_of", lambda file: passes.append(1) or stream_of(file))
    odd = "bars", "odd", [summary(view, "odd")["bars"][1]["key"]]
    for filters, expected in [([], np.arange(ROWS)), ([odd], np.arange(1, ROWS, 2))]:
        query = explore(view, *filters, sort="n")
        passes.clear()
        for start in (0, 20, 1000, len(expected) - 10, 12_000, 12_020, 11_980):
            page = ask(view, "page", start=start, query=query)
            assert shown(page)["n"] == list(map(str, expected[start : start + 10]))
            assert n[page["rows"]].tolist() == expected[start : start + 10].tolist()
            column = page["columns"][0]["handle"]
            cell = ask(view, "cell", row=page["rows"][0], column=column)
            assert cell["text"] == str(expected[start])
        assert len(passes) <= 1  # for the jump to the middle
