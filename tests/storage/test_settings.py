"""What is set on the user's file system holds for an export's final objects; and presigned URLs."""

import pickle
import threading
from pathlib import Path

import pytest
from local_store import BUCKET, KEY, REGION, SECRET
from pyarrow import fs
from support.cli import run
from support.tools import needs
from support.views import refused

import nbfeed
from nbfeed import read_tfrecord, write_tfrecord
from nbfeed.storage.remote import stores

ROWS = {"n": [1, 2, 3]}


def s3(bucket, **options):
    endpoint = f"http://127.0.0.1:{bucket.port}"
    return fs.S3FileSystem(
        access_key=KEY, secret_key=SECRET, region=REGION, endpoint_override=endpoint, **options
    )


def is_public(bucket, name):
    acl = bucket.boto3.get_object_acl(Bucket=BUCKET, Key=f"{bucket.prefix}/{name}")
    return any(grant["Grantee"].get("URI", "").endswith("AllUsers") for grant in acl["Grants"])


WRAPPERS = {
    "plain": lambda arrow: arrow,
    "pickled": lambda arrow: pickle.loads(pickle.dumps(arrow)),
    "subtree": lambda arrow: fs.SubTreeFileSystem(BUCKET, arrow),
    "fsspec": lambda arrow: needs("fsspec.implementations.arrow").ArrowFSWrapper(arrow),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_every_final_object_has_the_acl(bucket, wrapper):
    filesystem = WRAPPERS[wrapper](s3(bucket, default_metadata={"ACL": "public-read"}))
    folder = bucket.prefix if wrapper == "subtree" else f"{BUCKET}/{bucket.prefix}"
    for shards in (None, 2):
        write_tfrecord(f"{folder}/t", ROWS, shards=shards, overwrite=True, filesystem=filesystem)
    nbfeed.profile(ROWS).save(f"{folder}/profile.json", filesystem=filesystem)
    assert [is_public(bucket, name) for name in bucket.names()] == [True] * 4
    assert read_tfrecord(bucket / "t").n.tolist() == ROWS["n"]


def test_with_no_acl_objects_are_private_and_are_copied_within_the_store(bucket):
    filesystem = s3(bucket, default_metadata={"Content-Type": "x/y"})
    write_tfrecord(bucket.bare("t"), ROWS, filesystem=filesystem)
    assert not bucket.downloads()
    assert not is_public(bucket, "t")
    head = bucket.boto3.head_object(Bucket=BUCKET, Key=f"{bucket.prefix}/t")
    assert head["ContentType"] == "x/y"


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(("attempts", "failures", "succeeds"), [(6, 4, True), (1, 2, False)])
def test_the_commit_retries_as_the_file_system_says(
    bucket, monkeypatch, is_large, attempts, failures, succeeds
):
    if is_large:
        monkeypatch.setattr(stores, "_MAX_QUICK_COPY_BYTES", 0)
    left = list(range(failures))
    bucket.proxy.spoil(
        lambda r: r.is_change and r.key.endswith("/t") and left and (left.pop(), "busy")[1]
    )
    filesystem = s3(bucket, retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=attempts))
    try:
        write_tfrecord(bucket.bare("t"), ROWS, filesystem=filesystem)
    except OSError:
        assert not succeeds
    assert ("t" in bucket.names()) == succeeds


def test_a_copy_that_times_out_on_the_user_s_file_system_is_uploaded_instead(bucket):
    has_given_up = threading.Event()

    def stall(request):
        if request.is_download:
            has_given_up.set()
        is_copy = request.method == "PUT" and request.key.endswith("/t")
        return is_copy and not has_given_up.is_set() and has_given_up.wait(60) and "refuse"

    bucket.proxy.spoil(stall)
    write_tfrecord(bucket.path("t"), ROWS)
    assert has_given_up.is_set()
    assert read_tfrecord(bucket / "t").n.tolist() == ROWS["n"]


CALLS = [
    read_tfrecord,
    nbfeed.Feed,
    nbfeed.check,
    nbfeed.inspect,
    nbfeed.images,
    lambda url: nbfeed.files([url]),
    lambda url: nbfeed.open_tfrecord(Path(url)),
    lambda url: write_tfrecord(url, ROWS),
]


@pytest.mark.parametrize(
    "query",
    [
        "X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=HUSH%2F1&X-Amz-Signature=HUSH",
        "AWSAccessKeyId=HUSH&Signature=HUSH&Expires=1",
        "X-Goog-Credential=HUSH@example.invalid&x-goog-signature=HUSH",
        "sv=2022-11-02&se=2030-01-01T00:00:00Z&sig=HUSH",
    ],
)
@pytest.mark.parametrize("scheme", ["http", "https", "s3"])
def test_a_presigned_url_is_named_as_one_and_is_never_requested(bucket, scheme, query):
    host = BUCKET if scheme == "s3" else f"127.0.0.1:{bucket.port}"
    url = f"{scheme}://{host}/t.csv?{query}"
    messages = [run(command, url, exits=2).output for command in ("check", "head")]
    form = {"shards": "1", "compression": "infer", "in_batch_order": False, "overwrite": False}
    messages.append(str(refused(nbfeed.inspect(ROWS), "export", path=url, **form)))
    for call in CALLS:
        with pytest.raises(ValueError, match="presigned") as caught:
            call(url)
        messages.append(str(caught.value))
    for message in messages:
        assert "presigned URL" in message
        assert "s3://bucket/name" in message
        assert "HUSH" not in message
    assert not bucket.requests
