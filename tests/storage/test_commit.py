"""A store has no rename. What an export promises there, request by request."""

import itertools
import subprocess
import sys
import threading
import time
import warnings
from contextlib import contextmanager

import local_store
import numpy as np
import pandas as pd
import pytest
from support.store import assert_no_secret
from support.tools import codes, needs, refusal
from support.views import files

import nbfeed
from nbfeed import Feed, open_tfrecord, read_tfrecord, write_tfrecord
from nbfeed.storage import claims
from nbfeed.storage.remote import transfers

OLD, NEW = {"n": np.arange(6)}, {"n": np.arange(6) + 10}


def verdict(url, filesystem=None):
    """The rows, if they read with no warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return read_tfrecord(url, filesystem=filesystem)["n"].tolist()
        except FileNotFoundError:
            return "absent"
        except nbfeed.DataError as error:
            return " ".join(set(codes(error)))


@pytest.mark.parametrize(("name", "shards"), [("t.tfrecord", None), ("a b+é.tfrecord.gz", 3)])
def test_the_objects_are_the_files_of_a_local_export_and_no_others(bucket, name, shards):
    local = write_tfrecord(name, OLD, np.arange(6) % 2, shards=shards)
    result = write_tfrecord(bucket / name, OLD, np.arange(6) % 2, shards=shards)
    assert bucket.objects() == files()
    assert list(map(str, result.paths)) == [bucket.bare(path.name) for path in local.paths]
    assert read_tfrecord(result.paths).equals(read_tfrecord(name))
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write_tfrecord(bucket / name, NEW)


@pytest.mark.parametrize(
    ("before", "after"), [(0, None), (0, 3), (None, None), (3, 3), (2, 3), (None, 2), (2, None)]
)
def test_a_kill_after_any_request_leaves_a_whole_data_set_or_a_mixed_export(bucket, before, after):
    if before != 0:
        write_tfrecord(bucket / "t", OLD, shards=before)
    # Made beforehand, since pyarrow makes no new file system while a request is under way.
    unwatched = bucket.filesystem(bucket.proxy.store_port)
    turn, seen = threading.Lock(), []

    @contextmanager
    def look_afterwards(request):
        if not request.is_change or ".nbfeed-" in request.key:
            yield None
            return
        with turn:
            yield None
            seen.append(verdict(bucket.bare("t"), unwatched))

    bucket.proxy.around = look_afterwards
    write_tfrecord(bucket / "t", NEW, shards=after, overwrite=True)
    old, new = "absent" if before == 0 else OLD["n"].tolist(), NEW["n"].tolist()
    assert [item for item in seen if item not in (old, new, "mixed-export")] == []
    assert seen[-1] == new
    assert "mixed-export" in seen or (before, after) == (0, None)
    write_tfrecord("t", NEW, shards=after)
    assert bucket.objects() == files()


def test_the_next_export_clears_up_after_a_real_kill(bucket, monkeypatch):
    monkeypatch.setattr(claims, "_STALE_SECONDS", 1.5)
    monkeypatch.setattr(claims, "_VALID_SECONDS", 0.5)
    write_tfrecord(bucket / "t", OLD, shards=3)
    code = "import nbfeed, sys; nbfeed.write_tfrecord(sys.argv[1], {'n': [7, 8, 9]}, shards=3, "
    with subprocess.Popen([sys.executable, "-c", code + "overwrite=True)", bucket / "t"]) as child:
        has_placed_one = threading.Event()

        @contextmanager
        def kill_midway(request):
            is_placing = request.method == "PUT" and "/t-0000" in request.key
            if is_placing and "t-00000" not in request.key:
                has_placed_one.wait(60)
                child.kill()
                yield "refuse"
                return
            yield None
            if is_placing:
                has_placed_one.set()

        bucket.proxy.around = kill_midway
    assert child.returncode not in (0, 1)
    bucket.proxy.spoil(lambda request: None)
    assert "was killed" in refusal("mixed-export", read_tfrecord, bucket / "t").message
    refusal("mixed-export", lambda: list(Feed(bucket / "t-*", shuffle=True)))
    write_tfrecord(bucket / "t", NEW, shards=3, overwrite=True)
    write_tfrecord("t", NEW, shards=3)
    assert bucket.objects() == files()


@pytest.mark.parametrize(("fault", "before"), [("refuse", 2), ("refuse afterwards", 1)])
def test_whichever_request_fails_the_earlier_export_is_whole_and_alone(bucket, fault, before):
    write_tfrecord(bucket / "t", OLD, shards=before)
    earlier, filesystem = bucket.objects(), bucket.filesystem()
    for failing in itertools.count():
        changes = itertools.count()
        bucket.proxy.spoil(
            lambda r, at=failing, changes=changes: r.is_change and next(changes) == at and fault
        )
        try:
            write_tfrecord(bucket.bare("t"), NEW, shards=2, overwrite=True, filesystem=filesystem)
        except PermissionError as error:
            message = str(error)
        else:
            break
        assert bucket.objects() == earlier, failing
        assert bucket.bare("") in message
        assert ".nbfeed-" not in message
    assert failing > 10
    assert verdict(bucket / "t") == NEW["n"].tolist()


def test_if_files_cannot_be_put_back_the_error_says_where_they_are(bucket):
    write_tfrecord(bucket / "t", OLD, shards=2)
    earlier, placed = bucket.objects(), itertools.count()
    bucket.proxy.spoil(
        lambda r: r.is_change and ".nbfeed-" not in r.key and next(placed) > 0 and "refuse"
    )
    with pytest.raises(PermissionError, match=r"earlier ones are in s3://.*/\.nbfeed-") as caught:
        write_tfrecord(bucket / "t", NEW, shards=2, overwrite=True)
    assert_no_secret(caught.value)
    kept = {n.partition("/earlier-")[2]: data for n, data in bucket.objects().items()}
    assert {name: kept[name] for name in earlier} == earlier
    assert verdict(bucket / "t") == "mixed-export"


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_export_that_stops_midway_leaves_nothing(bucket, error):
    write_tfrecord(bucket / "t", OLD)
    earlier = bucket.objects()

    def stop(done, total):
        if done > total // 2:
            raise error

    with pytest.raises(error):
        write_tfrecord(bucket / "t", np.ones((6000, 1000), "f4"), overwrite=True, progress=stop)
    assert bucket.objects() == earlier
    assert not bucket.boto3.list_multipart_uploads(Bucket="my-bucket", Prefix=bucket.prefix).get(
        "Uploads"
    )


def test_a_shard_too_large_for_one_copy_goes_through_this_machine(bucket, monkeypatch):
    monkeypatch.setattr(transfers, "_MAX_COPY_BYTES", 50)
    monkeypatch.setattr(transfers, "_COPY_STEP", 100)
    write_tfrecord(bucket / "t", OLD)
    assert bucket.downloads()
    write_tfrecord("t", OLD)
    assert bucket.objects() == files()


def test_a_copy_may_take_longer_than_pyarrow_waits_for_an_answer(bucket):
    bucket.proxy.spoil(lambda r: time.sleep(5 * (r.method == "PUT" and r.key.endswith("/t"))))
    write_tfrecord(bucket / "t", OLD)
    assert sum(r.method == "PUT" and r.key.endswith("/t") for r in bucket.requests) == 1


def test_streams_and_dask_frames_are_written_as_they_are_locally(bucket):
    lists = pd.DataFrame({"v": [[], [], [1.5], [2.5]]})  # the first part guesses the wrong kind
    with needs("dask").config.set({"dataframe.convert-string": False}):
        frame = needs("dask.dataframe").from_pandas(lists, 2)
    for place in (str, bucket.__truediv__):
        write_tfrecord(place("dask"), frame)
        write_tfrecord(place("stream"), nbfeed.to_examples(OLD), shards=2)
    assert bucket.objects() == files()


def test_an_export_that_another_overtakes_fails_and_leaves_that_one_whole(bucket):
    def overtake(done, total):
        if not bucket.names()[-1].startswith("t"):
            write_tfrecord(bucket / "t", NEW)

    with pytest.raises(OSError, match="another export to this name"):
        write_tfrecord(bucket / "t", OLD, overwrite=True, progress=overtake)
    write_tfrecord("t", NEW)
    assert bucket.objects() == files()


def test_resharding_in_place_reads_the_earlier_export_to_its_end(bucket):
    write_tfrecord(bucket / "t", OLD, shards=2)
    write_tfrecord(bucket / "t", bucket / "t", shards=3, overwrite=True)
    assert len(open_tfrecord(bucket / "t")) == 6
    assert len(bucket.names()) == 4


@pytest.mark.skipif(local_store.name() == "seaweedfs", reason="it makes a bucket on first use")
def test_a_bucket_is_never_made(bucket):
    with pytest.raises(FileNotFoundError, match=r"'s3://absent/.*/t': its bucket or folder"):
        write_tfrecord((bucket / "t").replace("my-bucket", "absent"), NEW)
