"""A shuffled pass reads plain files through memory maps, which change nothing but its speed."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.tools import needs

import nbfeed
from nbfeed.records.reading import maps
from nbfeed.sources import records
from nbfeed.storage.files import File

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the tests read /proc/self/maps")

ROWS = 20_000
X = {
    "id": np.arange(ROWS),
    "vector": np.random.default_rng(0).random((ROWS, 8), np.float32),
    "word": np.array([f"wörd {row % 7}" for row in range(ROWS)], object),
    "name": np.array([f"name {row}" for row in range(ROWS)], object),
}


@pytest.fixture(autouse=True)
def kernel(monkeypatch):
    monkeypatch.setenv("NBFEED_CODEC", "kernel")
    return needs("nbfeed.records._kernel")


@pytest.fixture
def short_fetches(monkeypatch):
    monkeypatch.setattr(records, "_MAX_FETCH_BYTES", 1 << 15)


def shuffled(x, **options):
    return nbfeed.Feed(x, batch_size=100, shuffle=True, seed=3, **options)


def mapped_files():
    return Path("/proc/self/maps").read_text().count(str(Path.cwd()))


@pytest.mark.parametrize("shards", [None, 9])
@pytest.mark.parametrize("way", ["maps", "too large to map", "reference"])
def test_two_epochs_give_the_batches_of_the_same_rows_in_memory(way, shards, monkeypatch):
    x = {key: values[:2000] for key, values in X.items()} if way == "reference" else X
    nbfeed.write_tfrecord("t", x, shards=shards)
    if way == "reference":
        monkeypatch.setenv("NBFEED_CODEC", "reference")
    if way == "too large to map":
        monkeypatch.setattr(maps, "MAX_MAPPED_BYTES", 1000)
    ours, theirs = shuffled("t"), shuffled(x)
    for _ in range(2):
        batches = iter(ours)
        read = [next(batches)]
        assert mapped_files() == ((shards or 1) if way == "maps" else 0)
        for batch, expected in zip([*read, *batches], theirs, strict=True):
            assert all(np.array_equal(batch[key], expected[key]) for key in x)
            assert all(batch[key].dtype == expected[key].dtype for key in x)
        assert mapped_files() == 0


def test_writing_into_a_batch_changes_no_other_batch_or_epoch():
    nbfeed.write_tfrecord("t", X)
    seen = []
    for batch in shuffled("t", num_epochs=2):
        assert np.array_equal(batch["vector"], X["vector"][batch["id"]])
        seen += batch["id"].tolist()
        batch["id"][:], batch["vector"][:] = -1, -1
    assert sorted(seen) == sorted(2 * list(range(ROWS)))


def test_a_pass_that_is_left_early_releases_its_maps():
    nbfeed.write_tfrecord("t", X)
    feed = shuffled("t")
    for _ in feed:
        assert mapped_files() == 1
        break
    assert mapped_files() == 0


def keeping_the_time(change):
    def changed(path):
        before = path.stat()
        change(path)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    return changed


def overwrite_with(data):
    def overwrite(path):
        with path.open("r+b") as file:
            file.write(data())

    return overwrite


CHANGES = {
    "emptied": lambda path: os.truncate(path, 0),
    "halved": lambda path: os.truncate(path, path.stat().st_size // 2),
    "removed": Path.unlink,
    "replaced": lambda path: Path("other").replace(path),
    "rewritten in place": overwrite_with(lambda: Path("other").read_bytes()),
    "damaged in secret": keeping_the_time(overwrite_with(lambda: bytes(500_000))),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_file_that_changes_under_a_pass_is_an_error(change, short_fetches):
    nbfeed.write_tfrecord("t", X)
    nbfeed.write_tfrecord("other", X | {"vector": X["vector"] + 1})
    os.utime("t", (1, 1))
    batches = iter(shuffled("t"))
    next(batches)
    CHANGES[change](Path("t"))

    def read_the_rest():
        for batch in batches:
            assert np.array_equal(batch["vector"], X["vector"][batch["id"]])

    with pytest.raises(nbfeed.DataError, match="/t' changed while it was being read"):
        read_the_rest()
    assert mapped_files() == 0


def test_ranges_outside_the_files_or_the_buffer_are_refused(kernel):
    Path("t").write_bytes(b"0123456789")
    mapped = maps.FileMaps.of([File.at(Path("t"))])
    assert bytes(mapped.read(np.array([[0, 7, 10], [0, 0, 2]]), 5)) == b"78901"
    assert mapped.read(np.array([[0, 0, 10]]), 10, are_records=True) is None
    for outside in ([0, 8, 11], [1, 0, 3], [-1, 0, 3], [0, -1, 2], [0, 5, 2], [0, 0, 4], [0, 0, 2]):
        with pytest.raises(ValueError, match="do not fit"):
            mapped.read(np.array([outside]), 3)


SIGNALS = """
import faulthandler, mmap, os, signal, sys, threading
from pathlib import Path
import numpy as np
from nbfeed.records.reading.maps import FileMaps
from nbfeed.storage.files import File

Path("t").write_bytes(bytes(1 << 16))
mapped, whole = FileMaps.of([File.at(Path("t"))]), np.array([[0, 0, 1 << 16]])
with open("t", "rb") as file:
    unguarded = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
os.truncate("t", 0)

def read_until_done():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGBUS])
    while not done.is_set():
        if mapped.read(whole, 1 << 16) is None:
            has_survived.release()

caught, done, has_survived = [], threading.Event(), threading.Semaphore(0)
signal.signal(signal.SIGBUS, lambda *_: caught.append(1))
readers = [threading.Thread(target=read_until_done) for _ in range(2)]
for reader in readers:
    reader.start()
for _ in range(50):
    has_survived.acquire()
    signal.raise_signal(signal.SIGBUS)
done.set()
for reader in readers:
    reader.join()

signal.signal(signal.SIGBUS, signal.SIG_DFL)
faulthandler.enable()
print(len(caught), mapped.read(whole, 1 << 16), flush=True)
unguarded[5000]
"""


@pytest.mark.slow
def test_only_the_bus_errors_of_a_shrunken_file_are_caught():
    ended = subprocess.run([sys.executable, "-c", SIGNALS], capture_output=True, text=True)
    assert ended.stdout == "50 None\n"
    assert ended.returncode < 0
    assert "Fatal Python error: Bus error" in ended.stderr
