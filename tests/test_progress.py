"""Long passes show a bar in a notebook or a terminal."""

import sys

import numpy as np
import pyarrow as pa
import pytest
from support.photos import encoded, put

import nbfeed
from nbfeed import progress


def folder():
    image = encoded(size=(8, 8))
    for n in range(60):
        put(f"photos/{n}.jpg", image)
    return "photos"


def doubled():
    return nbfeed.Feed(np.arange(300), batch_size=100).map(lambda x: 2 * x)


PASSES = {
    "check": lambda: nbfeed.check(folder()),
    "profile": lambda: nbfeed.profile(pa.table({"a": np.zeros(10**7)}).to_reader(10**6)),
    "filter": lambda: doubled().filter(lambda x: x > 9),
}


@pytest.mark.parametrize("name", PASSES)
@pytest.mark.parametrize(("seconds", "is_shown"), [(0, True), (3600, False)])
def test_a_pass_shows_a_bar_once_it_is_long(name, seconds, is_shown, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LONG_WORK_SECONDS", seconds)
    monkeypatch.setattr("nbfeed.sources.folders.source._BYTES_A_TABLE", 10_000)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    PASSES[name]()
    assert (" rows/s" in capsys.readouterr().err) == is_shown
