"""Records in a store: what is read, and with which requests."""

import pickle
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.store import assert_no_secret
from support.tools import codes, needs, refusal, run_python, wait_until

import nbfeed
from nbfeed import Feed, open_tfrecord, read_tfrecord, write_tfrecord
from nbfeed.storage.remote.pages import PAGE_BYTES

ROWS = 5000


def numbers(feed):
    return np.concatenate([batch["n"] for batch in feed]).tolist()


@pytest.fixture(scope="module")
def rows():
    """20 MB, so a plain file has three pages and records that lie across them."""
    return {"n": np.arange(ROWS), "v": np.random.default_rng(0).random((ROWS, 1000), "f4")}


@pytest.fixture
def large(bucket, rows):
    write_tfrecord("t", rows)
    bucket.upload()
    return bucket / "t"


def held_at_most(records, most):
    records._data = records._opened(replace(records._data.options, max_held_bytes=most), None)
    return records


def test_names_globs_and_folders_mean_what_they_mean_on_a_disk(bucket):
    Path("d/deep/er").mkdir(parents=True)
    for start, name in enumerate(["d/a.tfrecord", "d/deep/b.tfrecord.gz", "d/deep/er/c"]):
        write_tfrecord(name, {"n": np.arange(12) + 100 * start}, shards=11 - 5 * start)
    write_tfrecord("d/.hidden.tfrecord", {"n": [-1]})
    bucket.upload()
    for name in ("d/a.tfrecord", "d", "d/deep/", "d/**", "d/*/b-0000?-*", "d/a-0001[0]*", "**/c-*"):
        assert read_tfrecord(bucket / name).equals(read_tfrecord(name)), name
    with pytest.raises(FileNotFoundError, match=f"matches '{bucket.bare('d/b*')[:-1]}"):
        open_tfrecord(bucket / "d/b*")
    bucket.remove("d/a-00003-of-00011.tfrecord")
    assert codes(open_tfrecord(bucket / "d/a.tfrecord").verify()) == ["missing-shard"]


def test_one_file_is_read_without_permission_to_list(bucket):
    write_tfrecord(bucket / "t.tfrecord", {"n": np.array([1, 2], "i1")})
    bucket.proxy.spoil(lambda request: "list-type" in request.query and "refuse")
    assert Feed(bucket / "t.tfrecord").batch(0)["n"].dtype == "i1"
    bucket.put("t.tfrecord", bucket.get("t.tfrecord") * 2)
    assert codes(open_tfrecord(bucket / "t.tfrecord").verify()) == ["stale-schema"]
    with pytest.raises(PermissionError, match=r"Cannot (list|read) .*Check the credentials"):
        open_tfrecord(bucket / "t*")


def test_a_listing_is_followed_past_its_first_page(bucket):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: bucket.put(f"a{n}.txt", b""), range(1001)))
    write_tfrecord(bucket / "z", {"n": [1, 2]}, shards=2)
    assert numbers(Feed(bucket / "z")) == numbers(Feed(bucket / "z-*")) == [1, 2]
    assert any("continuation-token" in request.query for request in bucket.requests)


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_reads_are_large_and_the_order_is_that_of_memory(bucket, rows, compression):
    size = write_tfrecord("t", rows, compression=compression).bytes
    bucket.upload()
    most = size // PAGE_BYTES + 3
    assert np.array_equal(open_tfrecord(bucket / "t").to_arrays()[0]["v"], rows["v"])
    assert 0 < len(bucket.downloads()) <= most
    options = {"shuffle": True, "seed": 1, "batch_size": 32, "num_epochs": 2}
    for ours, expected in zip(Feed(bucket / "t", **options), Feed(rows, **options), strict=True):
        assert np.array_equal(ours["v"], expected["v"])
    assert len(bucket.requests) < 60
    assert len(bucket.downloads()) <= 2 * most


def test_the_next_pages_are_asked_for_before_they_are_needed(bucket, large):
    batches = open_tfrecord(large).batches(1)
    next(batches)
    batches.close()
    wait_until(lambda: sum(r.is_download and r.key.endswith("/t") for r in bucket.requests) >= 4)


def test_a_few_rows_take_no_more_than_the_first_page(bucket, large):
    assert read_tfrecord(large, nrows=3)["n"].tolist() == [0, 1, 2]
    assert len(bucket.downloads()) <= 2


@pytest.mark.parametrize("name", ["t", "t.gz"])
def test_with_a_cache_no_later_epoch_or_program_asks_for_data(bucket, name):
    write_tfrecord(bucket / name, {"n": np.arange(ROWS)}, shards=2)
    for shuffle in (False, True):
        feed = Feed(open_tfrecord(bucket / name, cache=f"{shuffle}"), shuffle=shuffle, seed=0)
        first = numbers(feed)
        assert bucket.downloads()
        assert sorted(numbers(feed.epoch(1))) == list(range(ROWS))
        assert bucket.requests == []
        again = Feed(open_tfrecord(bucket / name, cache=f"{shuffle}"), shuffle=shuffle, seed=0)
        assert numbers(pickle.loads(pickle.dumps(again))) == first
        assert bucket.downloads() == []
    shutil.rmtree("True")
    assert numbers(feed.epoch(0)) == first
    assert_no_secret(*Path().rglob("*"))


def test_a_cache_notices_a_changed_object_and_its_own_damage(bucket):
    write_tfrecord(bucket / "t", {"n": [1, 2]})
    records = open_tfrecord(bucket / "t", cache="cache")
    assert numbers(Feed(records)) == [1, 2]
    write_tfrecord(bucket / "t", {"n": [3, 4]}, overwrite=True)  # of the same size
    assert numbers(Feed(records)) == [3, 4]
    (copy,) = (path for path in Path("cache").glob("*/*") if not path.suffix)
    copy.write_bytes(copy.read_bytes()[:-1] + b"?")
    assert "in the cache" in refusal("bad-checksum", records.to_pandas).message
    assert numbers(Feed(records)) == [3, 4]


def test_files_too_large_to_hold_stream_and_need_a_cache_for_a_full_shuffle(bucket, large, rows):
    records = held_at_most(open_tfrecord(large), 1 << 20)
    finding = refusal("over-limit", list, Feed(records, shuffle=True))
    assert "remote files must be held" in finding.message
    assert "cache=folder" in finding.help
    bucket.downloads()
    buffered = numbers(Feed(records, shuffle=True, shuffle_buffer=100, batch_size=8))
    assert buffered != sorted(buffered) == list(range(ROWS))
    assert numbers(Feed(records, batch_size=8).shard(2, 1)) == list(range(1, ROWS, 2))
    assert len(bucket.downloads()) <= 8
    cached = held_at_most(open_tfrecord(large, cache="cache"), 1 << 20)
    assert numbers(Feed(cached, shuffle=True, seed=0)) == numbers(Feed(rows, shuffle=True, seed=0))


@pytest.mark.parametrize(
    "read",
    [
        lambda url: read_tfrecord(url, on_error="skip"),
        lambda url: open_tfrecord(url).verify(),
        lambda url: list(Feed(open_tfrecord(url, cache="cache"), shuffle=True)),
        nbfeed.check,
    ],
)
def test_a_connection_that_drops_is_an_error_and_not_a_short_file(bucket, read):
    write_tfrecord("t.tfrecord", {"n": np.arange(ROWS)})
    bucket.put("t.tfrecord", Path("t.tfrecord").read_bytes())  # no schema file tells its rows
    bucket.proxy.spoil(lambda request: request.is_download and "drop")
    with pytest.raises(OSError, match=r"Cannot read 's3://.*t\.tfrecord'.*connection"):
        read(bucket.path("t.tfrecord"))
    assert list(Path().glob("cache/*/*")) == []


def test_reading_works_again_once_the_connection_does(bucket, large):
    feed = Feed(bucket.path("t"), shuffle=True)
    bucket.proxy.spoil(lambda request: request.is_download and "drop")
    with pytest.raises(OSError, match="connection"):
        list(feed)
    bucket.proxy.spoil(lambda request: None)
    assert sorted(numbers(feed.epoch(1))) == list(range(ROWS))


def test_an_object_that_is_replaced_while_it_is_read_is_not_spliced(bucket, large, rows):
    write_tfrecord("other", rows | {"v": rows["v"] + 1})
    feed = Feed(large)
    bucket.put("t", Path("other").read_bytes())
    assert "changed while" in refusal("mixed-export", list, feed).message


def test_damage_in_an_object_is_reported_as_in_a_file(bucket):
    write_tfrecord("t.tfrecord", {"n": np.arange(100)})
    bucket.put("t.tfrecord", Path("t.tfrecord").read_bytes()[:-3])
    finding = refusal("truncated-record", read_tfrecord, bucket / "t.tfrecord")
    assert finding.message.startswith(f"'{bucket.bare('t.tfrecord')}', record 99")


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_data_loader_workers_read_from_the_store(bucket, context):
    data, x = needs("torch.utils.data"), {"n": np.arange(ROWS)}
    write_tfrecord(bucket / "t", x, shards=2)
    bucket.proxy.spoil(lambda request: time.sleep(0.3 * request.is_download))
    feed = Feed(bucket.bare("t"), batch_size=500, filesystem=bucket.filesystem())
    next(unfinished := iter(feed))  # so a request is under way as the worker starts
    loader = data.DataLoader(
        feed.to_torch(), None, num_workers=1, multiprocessing_context=context, timeout=60
    )
    assert numbers(loader) == list(range(ROWS))
    unfinished.close()


def test_a_process_that_is_sent_a_feed_shuts_s3_down(bucket):
    write_tfrecord(bucket / "t", {"n": np.arange(10)})
    Path("feed").write_bytes(pickle.dumps(Feed(bucket.bare("t"), filesystem=bucket.filesystem())))
    done = run_python("import pickle; print(pickle.load(open('feed', 'rb')).batch(0)['n'].sum())")
    assert (done.stdout, done.stderr) == ("45\n", "")
