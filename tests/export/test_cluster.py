"""Two worker processes, on a disk and on a store."""

import os
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.records import write_examples
from support.store import assert_no_secret
from support.tools import codes, needs, refusal

import nbfeed
from nbfeed.records.reading.scan import Scan
from nbfeed.storage.remote import pages

FRAME = pd.DataFrame(
    {"x": np.arange(600) / 4, "word": [f"w{n % 7}" for n in range(600)], "y": np.arange(600) % 3}
)


def two_workers(tmp_path_factory):
    return needs("distributed").LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=str(tmp_path_factory.mktemp("workers")),
        env={"AWS_EC2_METADATA_DISABLED": "true"},
    )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with two_workers(tmp_path_factory) as running:
        yield running


@pytest.fixture
def client(cluster):
    with cluster.get_client() as connected:
        yield connected


@pytest.fixture
def own_client(tmp_path_factory):
    """Of a cluster that no other test uses, since a killed worker does not always come back."""
    with two_workers(tmp_path_factory) as running, running.get_client() as connected:
        yield connected


def split(frame):
    with needs("dask").config.set({"dataframe.convert-string": False}):
        return needs("dask.dataframe").from_pandas(frame, npartitions=6)


def export_killing_a_worker(client, path, moment, mark):
    """The worker dies with the rows of shard 3 written, and its file still "open" or "closed"."""

    def prepare():
        from nbfeed.storage.shards import ShardWriter

        finish = ShardWriter.finish

        def die_at(now, name):
            if now == moment and "-00003-" in name and not mark.exists():
                mark.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)

        def finish_or_die(writer):
            (shard,) = writer._shards
            die_at("open", shard.name)
            staged = finish(writer)
            die_at("closed", shard.name)
            return staged

        ShardWriter.finish = finish_or_die

    client.run(prepare)
    before, steps = client.run(os.getpid).values(), []
    result = nbfeed.write_tfrecord(path, split(FRAME), "y", progress=lambda n, _: steps.append(n))
    assert int(mark.read_text()) in before
    assert steps == [100, 200, 300, 400, 500, 600, 600]
    return result


def unharmed_export():
    os.mkdir("plain")
    nbfeed.write_tfrecord("plain/d.tfr", FRAME, "y", shards=6)
    return {path.name: path.read_bytes() for path in Path("plain").iterdir()}


@pytest.mark.framework
def test_an_export_outlives_a_worker_that_is_killed_while_it_writes(own_client, tmp_path):
    os.mkdir("out")
    export_killing_a_worker(own_client, "out/d.tfr", "open", tmp_path / "killed")
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == unharmed_export()


def test_a_killed_worker_s_finished_upload_is_not_left_in_the_store(own_client, bucket, tmp_path):
    export_killing_a_worker(own_client, bucket / "d.tfr", "closed", tmp_path / "killed")
    assert bucket.objects() == unharmed_export()


def test_an_error_in_one_partition_leaves_the_earlier_export_in_the_store(client, bucket):
    nbfeed.write_tfrecord(bucket / "d", split(FRAME))
    before, spoilt = bucket.objects(), split(FRAME.replace({"x": {140.0: 1e300}}))
    finding = refusal("out-of-range", nbfeed.write_tfrecord, bucket / "d", spoilt, overwrite=True)
    assert finding.rows == (560,)
    assert bucket.objects() == before


def test_records_with_no_schema_file_are_read_by_the_workers_alone(client, monkeypatch):
    write_examples("t", [{"n": n} | ({"late": "a"} if n > 990 else {}) for n in range(1000)])
    whole = nbfeed.read_tfrecord("t")
    monkeypatch.setattr(Scan, "_items", None)  # in this process only
    lazy = nbfeed.open_tfrecord("t").to_dask(partition_bytes=5000)
    assert lazy.npartitions > 5
    pd.testing.assert_frame_equal(lazy.compute().reset_index(drop=True), whole)


def test_damage_raises_in_the_client_or_warns_there(client):
    starts = write_examples("t", [{"n": n} for n in range(1000)])
    with open("t", "r+b") as file:
        file.seek(starts[700] + 14)
        file.write(b"?")
    to_dask = partial(nbfeed.Records.to_dask, partition_bytes=5000)
    assert refusal("bad-checksum", to_dask, nbfeed.open_tfrecord("t")).rows == (700,)
    with pytest.warns(nbfeed.DataWarning, match="Skipped 1 record"):
        lazy = to_dask(nbfeed.open_tfrecord("t", on_error="skip"))
    assert lazy.n.compute().tolist() == [n for n in range(1000) if n != 700]


@pytest.mark.parametrize("way", ["url", "filesystem"])
def test_records_go_from_a_store_through_the_workers_and_back(client, bucket, way):
    whole = FRAME.assign(hint=FRAME.y * 5 + 1, x=FRAME.x.astype("float32"))
    whole.loc[599] = whole.loc[2]
    place, options = bucket.__truediv__, {}
    if way == "filesystem":
        options = {"filesystem": bucket.filesystem()}
        place = lambda name: bucket.bare(name).removeprefix("s3://")  # noqa: E731
    nbfeed.write_tfrecord(place("in"), whole, **options)
    lazy = nbfeed.open_tfrecord(place("in"), **options).to_dask(partition_bytes=9000)
    assert lazy.npartitions > 3
    assert_no_secret(lazy, lazy.expr, *lazy.dask)

    report = nbfeed.check(lazy, "y")
    assert {"duplicate-rows", "target-leak"} <= set(codes(report))
    assert report == nbfeed.check(whole, "y")
    assert str(nbfeed.profile(lazy, "y")) == str(nbfeed.profile(whole, "y"))
    assert nbfeed.compare(lazy, whole[::3]) == nbfeed.compare(whole, whole[::3])
    nbfeed.write_tfrecord(place("out"), lazy[["word", "y"]], **options)
    pd.testing.assert_frame_equal(nbfeed.read_tfrecord(bucket / "out"), whole[["word", "y"]])


def test_a_partition_fetches_only_the_pages_that_it_lies_in(bucket, monkeypatch):
    needs("dask.dataframe")
    monkeypatch.setattr(pages, "PAGE_BYTES", 1 << 22)
    nbfeed.write_tfrecord(bucket / "t", {"v": np.ones((4000, 2500), "float32")})
    lazy = nbfeed.open_tfrecord(bucket / "t").to_dask(partition_bytes=1 << 23)
    bucket.downloads()
    assert len(lazy.partitions[1].compute()) == 800
    assert 2 <= len(bucket.downloads()) <= 4  # of the file's 10
