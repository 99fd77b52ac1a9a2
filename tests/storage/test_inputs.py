"""Every entry point takes a URL or a file system, and none shows a secret."""

import json
import os
import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from local_store import KEY, SECRET
from pyarrow import fs
from support import photos
from support.cli import as_json, run
from support.judge import plain
from support.store import assert_no_secret
from support.tools import codes, needs, the
from support.views import ask, export, files

import nbfeed
from nbfeed import Feed, read_tfrecord, write_tfrecord
from nbfeed.storage.remote.urls import without_secrets

FRAME = pd.DataFrame({"age": [31, 45, 27, 52], "city": list("abca"), "label": [0, 1, 1, 0]})


def batches(*arguments, **options):
    return plain(list(Feed(*arguments, **options)))


@pytest.fixture
def memory():
    filesystem = needs("fsspec").filesystem("memory")
    yield filesystem
    filesystem.store.clear()
    filesystem.pseudo_dirs[:] = [""]


def test_table_files_read_as_they_do_from_a_disk(bucket):
    FRAME.to_csv("t.csv", index=False), FRAME.to_csv("t.tsv.gz", sep="\t", index=False)
    FRAME.to_parquet("t.parquet"), FRAME.to_feather("t.arrow")
    FRAME.to_parquet("parts", partition_cols=["city"])
    FRAME.to_json("t.jsonl", orient="records", lines=True)
    np.savez("t.npz", age=FRAME["age"], label=FRAME["label"])
    bucket.upload()
    for name in os.listdir():
        assert batches(bucket / name, "label") == batches(name, "label"), name
    bucket.proxy.spoil(lambda request: request.is_download and "refuse")
    for name in os.listdir():
        with pytest.raises(OSError, match="Cannot read 's3://"):
            nbfeed.check(bucket.path(name))


def test_images_and_their_annotations(bucket):
    photos.class_folders(each=2)
    photos.coco([("cat/0.jpg", 40, 30), ("dog/1.jpg", 41, 30)], [(0, 3, [1, 2, 10, 10])])
    photos.put("voc/0.xml", photos.voc("cat/0.jpg", ("cat", 1, 2, 10, 10)))
    bucket.upload()
    assert batches(bucket / "photos") == batches("photos")
    with pytest.warns(nbfeed.DataWarning):
        pairs = [
            [nbfeed.images(at("photos"), annotations=at(name)) for at in (bucket.__truediv__, str)]
            for name in ("coco.json", "voc")
        ]
    for ours, local in pairs:
        assert batches(ours) == batches(local)
    bucket.put("photos/cat/9.jpg", photos.encoded()[:-200])
    report = nbfeed.check(nbfeed.images(bucket.bare("photos"), filesystem=bucket.filesystem()))
    assert bucket.bare("photos/cat/9.jpg") in the("bad-image", report).message


def test_a_column_of_files(bucket):
    bucket.put("a", b"hello")
    column = nbfeed.files([bucket / "a", None, bucket / "absent"])
    finding = the("missing-file", nbfeed.check({"text": column}))
    assert (finding.rows, bucket.bare("absent") in finding.message) == ((2,), True)
    assert Feed({"text": nbfeed.files([bucket / "a"])}).batch(0)["text"].tolist() == [b"hello"]


@pytest.mark.parametrize("kind", ["s3", "s3 by URL", "subtree", "local", "fsspec", "wrapped"])
def test_any_file_system_is_written_and_read(bucket, memory, kind):
    filesystem, folder = {
        "s3": (bucket.filesystem(), bucket.bare("").removeprefix("s3://")),
        "s3 by URL": (bucket.filesystem(), bucket.bare("")),
        "subtree": (fs.SubTreeFileSystem(f"my-bucket/{bucket.prefix}", bucket.filesystem()), ""),
        "local": (fs.SubTreeFileSystem(os.getcwd(), fs.LocalFileSystem()), ""),
        "fsspec": (memory, "memory://data/"),
        "wrapped": (fs.PyFileSystem(fs.FSSpecHandler(memory)), "/data/"),
    }[kind]
    on = {"filesystem": filesystem}
    for shards in (3, 2):
        write_tfrecord(f"{folder}t.gz", FRAME, "label", shards=shards, overwrite=True, **on)
    assert batches(f"{folder}t.gz", **on) == batches(FRAME, "label")
    assert len(read_tfrecord(f"{folder}t-*", **on)) == 4
    assert nbfeed.check(folder or ".", **on).ok
    assert len(list(nbfeed.to_examples(f"{folder}t.gz", **on))) == 4
    assert len([*bucket.names(), *memory.find("/"), *os.listdir()]) == 3


def test_a_file_url_is_a_local_path():
    url = Path("a b.tfrecord").absolute().as_uri()
    assert write_tfrecord(url, FRAME).paths == [Path("a b.tfrecord").absolute()]
    assert len(read_tfrecord(url)) == 4


def test_the_command_line(bucket):
    bucket.put("t.csv", FRAME.to_csv(index=False).encode())
    split = "--split", "a=0.5", "--split", "b=0.5"
    assert as_json("export", bucket / "t.csv", bucket / "p.tfrecord", *split)["paths"] == [
        bucket.bare("p-a.tfrecord"),
        bucket.bare("p-b.tfrecord"),
    ]
    url = bucket / "t.tfrecord"
    done = [run("export", bucket / "t.csv", url, "--target", "label", "--shards", 2)]
    done += [run(name, url) for name in ("head", "count", "schema", "verify", "code", "check")]
    done.append(run("convert", url, bucket / "t.parquet"))
    assert batches(bucket / "t.parquet") == batches(FRAME)
    done.append(run("export", url, url, exits=2))
    done.append(run("export", bucket / "t.csv", bucket / "t.csv", "--overwrite", exits=2))
    done.append(run("check", url, "--sep", ";", exits=2))
    done.append(run("check", bucket / "absent.csv", "--json", exits=2))
    done.append(run("convert", url, bucket / "", exits=2))
    done += [run(url, exits=2), run("head", "-n", url, exits=2)]
    done.append(run("head", f"--rows={url}", exits=2))
    assert_no_secret(*(item.output for item in done))


def everything_shown(widget):
    tabs = [ask(widget, method) for method in ("page", "findings", "export_status")]
    return widget.code, widget.get_state(), widget._repr_mimebundle_(), widget.report, tabs


@pytest.mark.parametrize("name", ["t.tfrecord", "t.csv"])
def test_the_widget_shows_no_keys_and_its_code_runs_with_those_of_the_environment(bucket, name):
    write_tfrecord(bucket / "t.tfrecord", FRAME)
    bucket.put("t.csv", FRAME.to_csv(index=False).encode())
    widget = nbfeed.inspect(bucket / name, "label", batch_size=2)
    assert "view is showing" in widget._session.answer(
        "export",
        {
            "path": bucket / name,
            "shards": "1",
            "compression": "",
            "in_batch_order": False,
            "overwrite": True,
        },
    ).get("error", "")
    status = export(widget, bucket / "out.tfrecord", split="50/50")
    assert status["read_back"].startswith("Read back 4 records")
    assert_no_secret(*everything_shown(widget))
    assert "# Credentials are left out" in widget.code
    written = bucket.objects()
    for key in (key for key in written if "out" in key):
        bucket.remove(key)
    exec(widget.code, scope := {})
    assert plain(list(scope["feed"])) == plain(list(widget.feed))
    record = b'  "split": "out.tfrecord",\n'  # `write_tfrecord` cannot know that it writes a part
    assert bucket.objects() == {key: data.replace(record, b"") for key, data in written.items()}


def test_the_widget_asks_after_changes_once_a_cell_has_run_and_not_for_each_page(bucket):
    write_tfrecord(bucket / "t", FRAME, shards=2)
    widget = nbfeed.inspect(bucket / "t")
    assert widget.report.ok
    ask(widget, "page")
    bucket.requests.clear()
    ask(widget, "page")
    assert bucket.requests == []
    write_tfrecord(bucket / "t", FRAME[::-1], shards=2, overwrite=True)
    assert widget._session.answer("page", {}, has_code_run=True)["has_changed"]


def test_the_export_form_keeps_the_keys_that_it_does_not_show(bucket, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ANOTHER")
    write_tfrecord(bucket / "t", FRAME)
    widget = nbfeed.inspect(FRAME)
    asked = export(widget, bucket / "t")
    assert asked["phase"] == "exists"
    bucket.requests.clear()
    assert export(widget, asked["form"]["path"], overwrite=True)["phase"] == "done"
    assert {request.signer for request in bucket.requests} == {KEY}
    assert_no_secret(asked, *everything_shown(widget))
    assert "# Credentials are left out" in widget.code


@pytest.mark.parametrize("name", ["t.tfrecord", "t.csv"])
@pytest.mark.parametrize("out", ["memory://data/out", "out"])
def test_the_widget_s_code_names_the_file_system(memory, name, out):
    write_tfrecord("memory://data/t.tfrecord", FRAME, filesystem=memory)
    memory.pipe("/data/t.csv", FRAME.to_csv(index=False).encode())
    widget = nbfeed.inspect(f"memory://data/{name}", "label", filesystem=memory)
    assert export(widget, out)["phase"] == "done"
    written = memory.cat("/data/*") | files()
    memory.rm("/data/*out*") if "/" in out else list(map(os.remove, files()))
    exec(widget.code, scope := {"memory": memory})
    assert plain(list(scope["feed"])) == plain(list(widget.feed))
    assert memory.cat("/data/*") | files() == written


def test_code_repeats_no_expression_with_a_secret_in_it(bucket):
    write_tfrecord(bucket / "t", FRAME)
    made = f"pyarrow.fs.S3FileSystem(access_key={KEY!r}, secret_key={SECRET!r}, "
    made += f"endpoint_override='http://127.0.0.1:{bucket.port}', region='us-east-1')"
    calls = [
        f"nbfeed.Feed({bucket / 't'!r})",
        f"nbfeed.Feed(f{(bucket / 't').replace('my-', '{start}')!r})",
        f"nbfeed.Feed({bucket.bare('t')!r}, filesystem={made})",
        f"{bucket.bare('t')!r}, filesystem={made}",
        f"{bucket / 't'!r}, weights='age', y='label'",
        f"[{bucket / 't.tfrecord'!r}]",
    ]
    bucket.put("t.tfrecord", bucket.get("t"))
    listed = ", ".join(f"nbfeed.inspect({call})" for call in calls)
    Path("cell.py").write_text(f"import nbfeed, pyarrow.fs\nstart = 'my-'\nwidgets = [{listed}]")
    exec(compile(Path("cell.py").read_text(), os.path.abspath("cell.py"), "exec"), scope := {})
    for widget in scope["widgets"]:
        assert widget.report.ok
        assert_no_secret(*everything_shown(widget))


def test_results_and_errors_show_no_secret(bucket):
    result = write_tfrecord(bucket / "t", FRAME)
    records = nbfeed.open_tfrecord(bucket / "t")
    assert repr(bucket.bare("t")) in records.parse_code()
    shown = [result, result.paths, result.parse_code(), records, records.parse_code()]
    assert_no_secret(*shown, Feed(records), bucket.objects())
    wrong_calls = {
        "exists already": lambda: write_tfrecord(bucket / "t", FRAME),
        "is no file name": lambda: write_tfrecord(bucket / "", FRAME),
        "No file, folder": lambda: read_tfrecord(bucket / "absent"),
        "is no folder": lambda: nbfeed.images(bucket / "absent"),
        "local folder": lambda: nbfeed.open_tfrecord(bucket / "t", cache=bucket / "cache"),
        "one path for each row": lambda: nbfeed.files(bucket / "t"),
        "Unexpected query": lambda: read_tfrecord(bucket / "t" + f"&token={SECRET}"),
        "Cannot open 'nowhere://my": lambda: read_tfrecord("nowhere" + (bucket / "t")[2:]),
        "Keys end with '@'": lambda: read_tfrecord(f"s3://{KEY}:{SECRET}"),
        "the local disk": lambda: read_tfrecord(bucket / "t", filesystem=fs.LocalFileSystem()),
        "but got a str": lambda: read_tfrecord("t", filesystem=bucket / "t"),
        "is for a path": lambda: Feed(FRAME, filesystem=bucket.filesystem()),
    }
    for message, call in wrong_calls.items():
        with pytest.raises((OSError, ValueError, TypeError), match=message) as caught:
            call()
        assert_no_secret(*traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:se/cr+et@b/a?region=eu", "s3://b/a?region=eu"),
        ("s3://key:se%2Fcret@b/a@2x.png", "s3://b/a@2x.png"),
        ("s3://key:p@ss@b/a", "s3://b/a"),
        (" S3://key:secret@b/a", "s3://b/a"),
        ("s3:/key:secret@b/a", "s3://b/a"),
        ("s3://b/a?X-Amz-Signature=secret&scheme=http", "s3://b/a?scheme=http"),
        ("s3://b/a?endpoint_override=http://me:secret@host", "s3://b/a"),
        ("abfss://box:secret@account.dfs/a?sig=secret", "abfss://box@account.dfs/a"),
        ("gs://anonymous@b/a", "gs://anonymous@b/a"),
        ("hdfs://host:8020/me@home/a", "hdfs://host:8020/me@home/a"),
        ("s3://b/part-?.tfrecord", "s3://b/part-?.tfrecord"),
        ("C:/me:you@home/a?b=c", "C:/me:you@home/a?b=c"),
    ],
)
def test_which_parts_of_a_url_are_secret(url, shown):
    assert without_secrets(url) == shown


def test_profiles(bucket):
    bucket.put("t.csv", FRAME.to_csv(index=False).encode())
    on = {"filesystem": bucket.filesystem()}
    nbfeed.profile(bucket.bare("t.csv"), **on).save(bucket.bare("t.json"), **on)
    assert json.loads(bucket.get("t.json"))["rows"] == 4
    assert codes(nbfeed.compare(bucket / "t.json", FRAME.drop(columns="age"))) == ["schema-skew"]
    assert nbfeed.compare(bucket.bare("t.json"), bucket.bare("t.csv"), **on).ok
    done = [run("profile", bucket / "t.csv", bucket / "u.json")]
    done.append(run("compare", bucket / "u.json", bucket / "t.csv"))
    done.append(run("check", bucket / "u.json", exits=2))
    assert bucket.names() == ["t.csv", "t.json", "u.json"]
    assert_no_secret(*(item.output for item in done), bucket.objects())
