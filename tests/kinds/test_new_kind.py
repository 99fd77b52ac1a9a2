"""A cell kind takes one file and an entry in a list, as `dice.py` shows."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """The list of kinds is read at import, so the new one needs a new process."""
    script = Path(__file__).with_name("dice.py")
    path = os.pathsep.join([str(script.parents[1]), *sys.path])
    output = subprocess.check_output(
        [sys.executable, script],
        cwd=tmp_path_factory.mktemp("dice"),
        env=os.environ | {"PYTHONPATH": path},
    )
    return json.loads(output)


def test_it_is_checked(seen):
    assert seen["sound"] == {}
    assert seen["bad"]["bad-throw"] == seen["export"]["bad-throw"]
    assert seen["bad"]["bad-throw"] == ["'throw' has too many pips", [1]]
    assert "repeats an earlier row's throw" in seen["bad"]["duplicate-rows"][0]


def test_it_is_measured_saved_and_compared(seen):
    assert seen["same"] == {}
    message, _ = seen["shifted"]["distribution-shift"]
    assert "100% of training rows have at most 3 pips, against 0%" in message


def test_it_is_drawn_in_the_table_and_the_gallery(seen):
    assert seen["page"] == {"throw": ["2 pips, 5 bytes", "5 pips, 5 bytes"], "pips": ["2", "5"]}
    tiles = [(tile["description"], tile["width"], tile["url"][:14]) for tile in seen["tiles"]]
    assert tiles == [("2 pips", 2, "data:image/png"), ("5 pips", 5, "data:image/png")]
