"""Of two exports to one name at once, one wins whole and the other raises."""

import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import pytest
from support.tools import needs

from nbfeed import read_tfrecord, write_tfrecord
from nbfeed.storage import claims
from nbfeed.storage.remote.stores import Store
from nbfeed.storage.user_paths import as_path

pytestmark = pytest.mark.filterwarnings("error::nbfeed.DataWarning")


def memory(tmp_path):
    filesystem = needs("fsspec").filesystem("memory")
    return lambda name: as_path(f"{tmp_path}/{name}", filesystem)


@pytest.fixture(params=["disk", "disk without locks", "memory", "moto"])
def place(request, tmp_path, monkeypatch):
    if request.param == "moto":
        return request.getfixturevalue("bucket").path
    if request.param == "disk without locks":
        monkeypatch.setattr(claims, "locked", lambda _: nullcontext(False))
    return memory(tmp_path) if request.param == "memory" else tmp_path.joinpath


@pytest.fixture
def jitter(monkeypatch):
    """Short pauses before requests and renames, so that each run interleaves differently."""
    draws, request, rename = random.Random(0), Store.request, os.replace

    def pause():
        time.sleep(draws.choice([0, 0, 0, 0.001, 0.005]))

    monkeypatch.setattr(Store, "request", lambda *given: pause() or request(*given))
    monkeypatch.setattr(os, "replace", lambda *paths: pause() or rename(*paths))


@pytest.mark.usefixtures("jitter")
@pytest.mark.parametrize(
    ("overwrite", "has_earlier"), [(False, False), (True, False), (True, True)]
)
@pytest.mark.slow
def test_one_wins_whole_and_the_other_raises(place, overwrite, has_earlier):
    for run, shards in enumerate([(None, None), (2, 2), (2, 3), (None, 2)]):
        if not place(f"{run}").is_dir() and isinstance(place(""), os.PathLike):
            os.mkdir(place(f"{run}"))
        if has_earlier:
            write_tfrecord(place(f"{run}/t"), {"n": [9] * 6}, shards=2)
        both_are_writing = threading.Barrier(2)

        def write(writer, run=run, shards=shards, barrier=both_are_writing):
            waits = [barrier.wait]
            write_tfrecord(
                place(f"{run}/t"),
                {"n": [writer] * 6},
                shards=shards[writer],
                overwrite=overwrite,
                progress=lambda *_: waits and waits.pop()(60),
            )

        with ThreadPoolExecutor(2) as pool:
            errors = [ended.exception() for ended in [pool.submit(write, n) for n in range(2)]]
        assert errors.count(None) == 1, errors
        winner = errors.index(None)
        assert isinstance(errors[1 - winner], FileExistsError), errors
        assert read_tfrecord(place(f"{run}/t")).n.tolist() == [winner] * 6
        assert len(list(place(f"{run}").iterdir())) == (shards[winner] or 1) + 1


@contextmanager
def paused_export(monkeypatch, path, step):
    """An export that stands still before its nth copy into place. Yields its future."""
    is_paused, may_go_on, copy = threading.Event(), threading.Event(), Store.copy

    def slow_copy(store, source, target, size):
        if store is path.store and target.endswith(step):
            is_paused.set()
            may_go_on.wait(60)
        return copy(store, source, target, size)

    monkeypatch.setattr(Store, "copy", slow_copy)
    with ThreadPoolExecutor(1) as pool:
        export = pool.submit(write_tfrecord, path, {"n": [1] * 6}, shards=2, overwrite=True)
        assert is_paused.wait(60)
        try:
            yield export
        finally:
            may_go_on.set()


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.slow
def test_a_slow_commit_is_not_taken_for_a_killed_one(monkeypatch, tmp_path, overwrite):
    place = memory(tmp_path)
    with (
        paused_export(monkeypatch, place("t"), "00001-of-00002") as slow,
        pytest.raises(FileExistsError),
    ):
        write_tfrecord(place("t"), {"n": [2] * 6}, overwrite=overwrite)
    assert slow.result().rows == 6
    assert read_tfrecord(place("t")).n.tolist() == [1] * 6


def test_a_writer_that_wakes_after_it_was_taken_for_killed_changes_nothing(monkeypatch, tmp_path):
    place = memory(tmp_path)
    for name, seconds in {"_RENEW_SECONDS": 60, "_VALID_SECONDS": 0, "_STALE_SECONDS": 0}.items():
        monkeypatch.setattr(claims, name, seconds)
    with paused_export(monkeypatch, place("t"), "_t.nbfeed.json") as asleep:
        write_tfrecord(place("t"), {"n": [2] * 6}, shards=2)
    assert "another export to this name" in str(asleep.exception())
    assert read_tfrecord(place("t")).n.tolist() == [2] * 6
    assert len(list(place("").iterdir())) == 3
