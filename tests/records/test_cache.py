"""`open_tfrecord(path, cache=folder)`."""

import gzip
import os
import shutil
import signal
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import wire
from support.tools import codes, refusal, run_python, wait_until
from support.wire import example, ints

from nbfeed import DataError, Feed, open_tfrecord, write_tfrecord

pytestmark = pytest.mark.filterwarnings("error::nbfeed.DataWarning")

ROWS = 20_000


def numbers(batches):
    return np.concatenate([batch["n"] for batch in batches]).tolist()


def shuffled(x):
    return Feed(x, shuffle=True, seed=0)


def cached(path="t.gz", **options):
    records = open_tfrecord(path, cache="cache", **options)
    records._data.options = replace(records._data.options, max_held_bytes=0)
    return records


def kept():
    return {path: path.stat().st_mtime_ns for path in sorted(Path("cache").glob("*/*"))}


@pytest.fixture
def expected():
    x = {"n": np.arange(ROWS), "v": np.ones((ROWS, 100), "f4")}
    write_tfrecord("t.gz", x, shards=3)
    return numbers(shuffled(x))


def test_files_too_large_to_hold_are_shuffled_as_in_memory_and_copied_once(expected):
    records = cached()
    assert numbers(Feed(records)) == list(range(ROWS))
    assert not Path("cache").exists()
    assert numbers(shuffled(records)) == expected
    assert len(first := kept()) == 3
    assert numbers(shuffled(cached())) == expected
    assert cached()[-1].features.feature["n"].int64_list.value == [ROWS - 1]
    assert kept() == first


@pytest.mark.parametrize("cache", [None, "."])
def test_plain_empty_and_compressed_files_of_other_writers_mix(cache, tf, codec):
    for at, (kind, count) in enumerate([("GZIP", 50), ("", 50), ("ZLIB", 50), ("GZIP", 0)]):
        with tf.io.TFRecordWriter(f"{at}.tfrecord", kind) as writer:
            for n in range(50 * at, 50 * at + count):
                writer.write(example(n=ints(n)))
    for _ in range(2):  # copies in the data's own folder are not taken for data
        feed = shuffled(open_tfrecord(".", cache=cache))
        assert numbers(feed) == numbers(shuffled({"n": range(150)}))


def test_the_cache_can_be_deleted_during_an_epoch(expected):
    feed = Feed(cached(), batch_size=2000, shuffle=True, seed=0)
    batches = []
    for k in range(len(feed)):
        batches.append(feed.batch(k))
        shutil.rmtree("cache")
    assert numbers(batches) == numbers(feed) == expected


def test_a_changed_file_is_copied_again_though_its_size_and_time_are_the_same():
    def write(first):
        rows = [example(n=ints(n)) for n in range(first, first + 5)]
        Path("t.gz").write_bytes(gzip.compress(wire.framed(*rows), 0, mtime=0))
        os.utime("t.gz", (1, 1))

    write(0)
    before = shuffled(cached())
    assert sorted(numbers(before)) == [0, 1, 2, 3, 4]
    write(5)
    assert sorted(numbers(shuffled(cached()))) == [5, 6, 7, 8, 9]
    assert len(kept()) == 1
    refusal("mixed-export", list, before)


def test_a_feed_stops_when_its_file_is_replaced(expected):
    feed = shuffled(cached())
    feed.batch(0)
    write_tfrecord("t.gz", {"n": [7, 8, 9]}, shards=3, overwrite=True)
    refusal("mixed-export", feed.batch, 1)
    assert sorted(numbers(shuffled(cached()))) == [7, 8, 9]


@pytest.mark.slow
def test_no_damage_to_a_copy_gives_a_wrong_batch():
    wire.write("plain", *(example(n=ints(n)) for n in range(3)))
    Path("t.gz").write_bytes(gzip.compress(Path("plain").read_bytes()))
    expected, refusals = numbers(shuffled(cached())), []
    (copy,) = kept()
    sound = copy.read_bytes()
    for at in range(len(sound)):
        copy.write_bytes(sound[:at] + bytes([sound[at] ^ 4]) + sound[at + 1 :])
        try:
            assert numbers(shuffled(cached())) == expected
        except DataError as error:
            refusals.append((codes(error), "in the cache" in str(error), copy.exists()))
        copy.write_bytes(sound[:at])
        assert numbers(shuffled(cached())) == expected
    assert refusals == [(["bad-checksum"], True, False)] * os.path.getsize("plain")


def test_the_copy_of_another_file_is_not_used(expected):
    len(cached())
    first, second, _ = kept()
    shutil.copy(first, second)
    assert numbers(shuffled(cached())) == expected


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_damage_in_the_original_is_reported_as_without_a_cache(on_error):
    data = bytearray(wire.framed(*(example(n=ints(n)) for n in range(100)), b"\xff"))
    data[500] ^= 1
    Path("t.gz").write_bytes(gzip.compress(data + data[:20]))

    def outcome(records):
        with warnings.catch_warnings(record=True) as message:
            warnings.simplefilter("always")
            try:
                result = len(records), numbers(shuffled(records)), records[100 - 1]
            except DataError as error:
                result = str(error)
        return result, [str(finding.message) for finding in message]

    plain = outcome(open_tfrecord("t.gz", on_error=on_error))
    assert outcome(cached(on_error=on_error)) == outcome(cached(on_error=on_error)) == plain


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_full_cache_is_named_and_keeps_no_part(expected):
    done = run_python(
        """
        import resource, nbfeed
        feed = nbfeed.Feed(nbfeed.open_tfrecord("t.gz", cache="cache"), shuffle=True)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
        print(next(iter(feed)))
        """,
        check=False,
    )
    last = done.stderr.splitlines()[-1]
    assert "into the cache" in last
    assert "Free some space" in last
    assert not kept()
    assert numbers(shuffled(cached())) == expected


def test_a_cache_that_can_be_no_folder_is_refused(expected):
    Path("file").touch()
    for cache, error in [
        (True, TypeError),
        ("", TypeError),
        ("s3://a", ValueError),
        ("file", OSError),
    ]:
        with pytest.raises(error, match="cache must be"):
            open_tfrecord("t.gz", cache=cache)
    with pytest.raises(OSError, match="Choose a folder"):
        len(open_tfrecord("t.gz", cache="file/inside"))


FILLER = """
import sys, time, numpy, nbfeed
from nbfeed.records.reading import cache

def stalling(*arguments, blocks=cache.read_blocks):
    yield next(blocks(*arguments))
    time.sleep(600)

if sys.argv[1] == "stalls":
    cache.read_blocks = stalling
feed = nbfeed.Feed(nbfeed.open_tfrecord("t.gz", cache="cache"), shuffle=True, seed=0)
print(flush=True)
numpy.save(sys.argv[1], numpy.concatenate([batch["n"] for batch in feed]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs locks")
@pytest.mark.slow
def test_processes_fill_one_cache_at_once_and_one_is_killed_midway(expected):
    def start(name):
        return subprocess.Popen([sys.executable, "-c", FILLER, name], stdout=subprocess.PIPE)

    with start("stalls") as victim:
        try:
            wait_until(lambda: any(p.stat().st_size for p in Path("cache").glob("*/*.part")))
            others = [start("a"), start("b")]
            for process in others:
                process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                others[0].wait(1)
        finally:
            victim.send_signal(signal.SIGKILL)
    for process in others:
        process.communicate(timeout=120)
    assert np.load("a.npy").tolist() == np.load("b.npy").tolist() == expected
    assert [path.name for path in kept()] == ["copy"] * 3
