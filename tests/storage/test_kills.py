"""A killed export never reads as a smaller data set, and can be run again."""

import os
import subprocess
import sys
import warnings
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from support.cli import run
from support.tools import codes, refusal, run_python

import nbfeed
from nbfeed.storage import claims

SPLIT = ["--split=train=0.5", "--split=test=0.5"]
KINDS = {"shards": ["--shards=3"], "split": SPLIT, "sharded split": [*SPLIT, "--shards=2"]}
ROWS = list(range(12))

# Each child exports in a folder of its own, and is killed before its nth change to the disk.
KILL_AT_EACH_STEP = """
import itertools, os, shutil, signal, sys
from nbfeed.cli import main

for step in itertools.count():
    shutil.copytree("start", f"step{step}")
    if not (child := os.fork()):
        os.chdir(f"step{step}")
        changes = itertools.count()

        def watch(event, _):
            if event in ("os.rename", "os.remove", "os.rmdir") and next(changes) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(watch)
        main(["export", "../t.csv", "d.tfr", *sys.argv[1:]])
    if (status := os.waitpid(child, 0)[1]) != signal.SIGKILL:
        sys.exit(status)
"""


@pytest.fixture(autouse=True)
def table(own_folder):
    pd.DataFrame({"n": ROWS}).to_csv("t.csv", index=False)


def outcome(path):
    """The sorted rows, or why there are none. A feed and a frame must agree on it."""

    def fed():
        return [n for x in nbfeed.Feed(path) for n in x["n"].tolist()]

    outcomes = []
    for read in (fed, lambda: nbfeed.read_tfrecord(path)["n"].tolist()):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                outcomes.append(sorted(read()))
        except FileNotFoundError:
            outcomes.append("absent")
        except nbfeed.DataError as error:
            is_incomplete = set(codes(error)) == {"mixed-export"} and "is incomplete" in str(error)
            outcomes.append("incomplete" if is_incomplete else str(error))
    assert outcomes[0] == outcomes[1]
    return outcomes[0]


def assert_whole_or_refused(place, flags):
    """Returns the outcome for all the files."""
    whole = outcome(place("d*"))
    assert whole in (ROWS, "absent", "incomplete")
    if "--split=train=0.5" not in flags:
        assert outcome(place("d.tfr")) == outcome(place("")) == whole
    elif whole != ROWS:
        assert {outcome(place(f"d-{part}.tfr")) for part in ("train", "test")} <= {"absent", whole}
    return whole


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
@pytest.mark.parametrize("flags", KINDS.values(), ids=KINDS)
@pytest.mark.slow
def test_a_first_export_killed_at_any_step_on_disk(flags):
    os.mkdir("start")
    run_python(KILL_AT_EACH_STEP, *flags)
    outcomes = []
    for folder in Path().glob("step*"):
        outcomes.append(assert_whole_or_refused(folder.joinpath, flags))
        is_whole = outcomes[-1] == ROWS
        run("export", "t.csv", folder / "d.tfr", *flags, *(["--overwrite"] if is_whole else []))
        assert assert_whole_or_refused(folder.joinpath, flags) == ROWS
        assert not list(folder.glob(".*"))
    assert "incomplete" in outcomes


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
@pytest.mark.slow
def test_a_killed_overwrite_of_a_split_never_shows_old_and_new_parts_together():
    os.mkdir("start")
    pd.DataFrame({"n": range(100, 112)}).to_csv("old.csv", index=False)
    old = ["--split=train=0.5", "--split=validation=0.25", "--split=test=0.25", "--shards=2"]
    run("export", "old.csv", "start/d.tfr", *old)
    run_python(KILL_AT_EACH_STEP, *SPLIT, "--overwrite")
    for folder in Path().glob("step*"):
        if assert_whole_or_refused(folder.joinpath, SPLIT) == "incomplete":
            run("export", "t.csv", folder / "d.tfr", *SPLIT, exits=2)
        run("export", "t.csv", folder / "d.tfr", *SPLIT, "--overwrite")
        assert outcome(folder / "d*") == ROWS
        assert len(os.listdir(folder)) == 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
@pytest.mark.slow
def test_it_stays_refused_after_an_attempt_that_fails():
    os.mkdir("start")
    run_python(KILL_AT_EACH_STEP, "--shards=3")
    with pytest.raises(ZeroDivisionError):
        nbfeed.write_tfrecord("step2/d.tfr", {"n": ROWS}, progress=lambda *_: 1 / 0)
    refusal("mixed-export", len, nbfeed.open_tfrecord("step2/d.tfr"))
    assert "is incomplete" in run("verify", "step2", exits=1).stdout


@pytest.mark.parametrize("flags", [["--shards=2"], SPLIT], ids=["shards", "split"])
def test_a_first_export_killed_at_any_step_in_a_store(bucket, monkeypatch, flags):
    monkeypatch.setattr(claims, "_STALE_SECONDS", 0)
    monkeypatch.setattr(claims, "_VALID_SECONDS", 0.5)
    outcomes = []
    for step in count():

        def place(name, step=step):
            return bucket / f"{step}/{name}"

        changes, command = count(), ["export", "t.csv", place("d.tfr"), *flags]
        with subprocess.Popen([sys.executable, "-m", "nbfeed", *command]) as child:

            @contextmanager
            def kill(request, step=step, changes=changes, child=child):
                is_visible = ".nbfeed-" not in request.key or request.key.endswith("/adding")
                is_step = request.method in ("PUT", "DELETE") and not request.query and is_visible
                if is_step and not request.key.endswith("/") and next(changes) >= step:
                    child.kill()
                    yield "refuse"
                else:
                    yield None

            bucket.proxy.around = kill
        bucket.proxy.spoil(lambda request: None)
        if child.returncode == 0:
            break
        outcomes.append(assert_whole_or_refused(place, flags))
        run(*command, *(["--overwrite"] if outcomes[-1] == ROWS else []))
        assert outcome(place("d*")) == ROWS
        assert not [name for name in bucket.names() if ".nbfeed-" in name]
    assert "incomplete" in outcomes
