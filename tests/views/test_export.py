"""The Export tab says what will happen, and Cancel works whenever it is shown."""

import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.tools import wait_until
from support.views import ask, assert_code_reproduces, export, files, fix, refused

import nbfeed
from nbfeed.runtime.jobs import CELL_IS_RUNNING
from nbfeed.views.tabs.export import ExportTab

FORM = {"shards": "1", "compression": "infer", "in_batch_order": False}


@pytest.fixture
def overwriting():
    """A widget whose view shows Cancel for an export that has now written all its rows."""
    nbfeed.write_tfrecord("old.tfr", {"precious": [1, 2]})
    may_go_on, before = threading.Event(), files()

    def slow(x):
        may_go_on.wait()
        return x

    may_go_on.set()
    widget = nbfeed.inspect(nbfeed.Feed({"n": np.arange(5)}).map(slow))
    widget.report  # noqa: B018 - waits for the checks
    may_go_on.clear()
    assert ask(widget, "export", path="old.tfr", overwrite=True, **FORM)["can_cancel"]
    CELL_IS_RUNNING.set()
    may_go_on.set()
    wait_until(lambda: widget._session.tab(ExportTab).cancel_window.is_closed)
    yield widget, before
    CELL_IS_RUNNING.clear()


def test_a_cancel_that_waited_behind_a_cell_and_a_poll_keeps_the_earlier_file(overwriting):
    widget, before = overwriting
    assert not ask(widget, "export_status")["can_cancel"]
    ask(widget, "cancel_export")
    wait_until(lambda: ask(widget, "export_status")["phase"] == "cancelled")
    assert files() == before


def test_with_no_view_left_the_export_ends_once_the_kernel_is_free(overwriting, monkeypatch):
    widget, _ = overwriting
    monkeypatch.setattr("nbfeed.views.tabs.export._MAX_UNWATCHED_SECONDS", 0.2)
    assert ask(widget, "state")["is_exporting"]
    CELL_IS_RUNNING.clear()
    wait_until(lambda: not ask(widget, "state")["is_exporting"])
    assert nbfeed.read_tfrecord("old.tfr")["n"].tolist() == [0, 1, 2, 3, 4]


def test_the_question_before_overwriting_lists_exactly_the_files_that_it_replaces():
    nbfeed.write_tfrecord("bystander.tfr", {"a": [1]})
    kept = files()
    nbfeed.write_tfrecord("t.tfr", {"a": [1, 2, 3]}, shards=3)
    before, widget = files(), nbfeed.inspect({"b": [4]})
    listed = ask(widget, "export", path="t.tfr", overwrite=False, **FORM)["files"]
    assert export(widget, "t.tfr", overwrite=True)["phase"] == "done"
    gone = [name for name, content in before.items() if files().get(name) != content]
    assert sorted(listed) == sorted(gone) == sorted(before.keys() - kept.keys())


@pytest.mark.parametrize("inspected", [str, nbfeed.open_tfrecord, nbfeed.Feed])
def test_an_export_onto_the_inspected_files_is_refused(inspected):
    nbfeed.write_tfrecord("t.tfr", {"a": [1, 2, 3]}, shards=2)
    before, widget = files(), nbfeed.inspect(inspected("t.tfr"))
    error = refused(widget, "export", path=str(Path("t.tfr").absolute()), overwrite=True, **FORM)
    assert "which this view is showing" in error
    assert files() == before


def test_an_export_onto_the_inspected_table_file_is_refused():
    pd.DataFrame({"a": [1, 2]}).to_parquet("t.parquet")
    widget = nbfeed.inspect("t.parquet")
    assert "is showing" in refused(widget, "export", path="t.parquet", overwrite=True, **FORM)


@pytest.mark.parametrize(("batch_size", "is_exact"), [(2000, True), (8, False)])
def test_the_estimate_of_a_mapped_feed_covers_all_batches(batch_size, is_exact):
    def later_half(x):
        kept = x["n"][x["n"] >= 10_000]
        return {"n": kept, "wide": np.ones((len(kept), 20), "f4")}

    widget = nbfeed.inspect(
        nbfeed.Feed({"n": np.arange(20_000)}, batch_size=batch_size).map(later_half)
    )
    estimate = ask(widget, "estimate", in_batch_order=False)
    export(widget, "out.tfr")
    assert (estimate["rows"] == "10,000 rows", estimate["note"] is None) == (is_exact, is_exact)
    megabytes = float(estimate["plain"].removesuffix(" MB"))
    assert megabytes == pytest.approx(Path("out.tfr").stat().st_size / 1e6, rel=0.1)


def test_an_export_of_one_host_says_which():
    def input_fn(params):
        feed = nbfeed.Feed({"n": np.arange(40)}, batch_size=params["batch_size"])
        return feed.shard(4, params["context"].current_host)

    widget = nbfeed.inspect(input_fn, batch_size=8, num_hosts=4)
    ask(widget, "choose_host", host=2)
    estimate = ask(widget, "estimate", in_batch_order=False)
    assert (estimate["rows"], estimate["part"]) == ("10 rows", "host 2 alone, one of 4 hosts")
    assert export(widget, "out.tfr")["text"].endswith("from host 2 alone, one of 4 hosts.")


def test_a_split_is_exported_as_its_parts_and_the_code_writes_the_same():
    data = {"n": np.arange(200), "k": np.arange(200) % 10 == 0}
    widget = nbfeed.inspect(data, "k")
    status = export(widget, "d.tfr.gz", split="80/10/10", stratify=True)
    parts = [nbfeed.read_tfrecord(f"d-{name}.tfr.gz") for name in ("train", "validation", "test")]
    assert [(len(part), part.k.sum()) for part in parts] == [(160, 16), (20, 2), (20, 2)]
    assert status["read_back"].startswith("Read back 200 records")
    assert len(export(widget, "d.tfr.gz", split="80/20")["files"]) == 6
    record = b'  "split": "d.tfr.gz",\n'  # `write_tfrecord` cannot know that it writes a part
    for schema_file in Path().glob("*.nbfeed.json"):
        before, after = schema_file.read_bytes().split(record)
        schema_file.write_bytes(before + after)
    assert_code_reproduces(widget, data=data)


def test_the_example_and_the_estimate_show_that_large_floats_are_stored_exactly():
    widget = nbfeed.inspect({"time": 1.7e9 + np.arange(100.0), "size": np.arange(100) / 3})
    columns = ask(widget, "estimate", in_batch_order=False)["columns"]
    assert [(c["encoding"], c["encodings"]) for c in columns] == [
        ("raw", ["raw"]),
        ("list", ["list", "raw"]),
    ]
    nbfeed.write_tfrecord("t", widget.feed)
    record = nbfeed.open_tfrecord("t")[0].SerializeToString()
    assert ask(widget, "example", row=0)["bytes"] == len(record) + 16


def test_one_parse_code_reads_every_part_of_a_split(tf):
    ids = np.arange(10)
    odd = next(iter(nbfeed.Feed(ids).split([0.8, 0.2])[1]))[0]
    rows = [{"id": n, "v": [1, 2, 3] if n == odd else [1, 2]} for n in ids]
    feed = nbfeed.Feed(pd.DataFrame(rows), batch_size=10).pad({"v": 0})
    exec(export(nbfeed.inspect(feed), "d.tfr", split="80/20")["parse_code"], scope := {})
    lengths = {name: [len(x["v"]) for x in part] for name, part in scope["datasets"].items()}
    assert lengths == {"train": [2] * 8, "test": [3] * 2}
    assert scope["dataset"] is scope["datasets"]["train"]


def test_warnings_name_their_parts_and_an_empty_part_is_one():
    status = export(nbfeed.inspect({"a": [1, 2]}), "d.tfr", split="80/10/10", shards="2")
    assert "In validation and test: no rows were written" in status["warnings"]
    status = export(nbfeed.inspect({"a": np.arange(10)}), "e.tfr", split="80/20", shards="3")
    assert status["warnings"] == ["In test: 1 of the 3 shards are empty"]
    assert export(nbfeed.inspect({"a": np.arange(10)}), "f.tfr", split="80/20")["warnings"] == []


def test_empty_shards_and_a_name_that_belies_the_compression_are_refused():
    widget, form = nbfeed.inspect({"a": [1, 2, 3]}), FORM | {"overwrite": False}
    many, plain = form | {"shards": "99999"}, form | {"compression": ""}
    assert "too many for 3 rows" in refused(widget, "export", path="d.tfr", **many)
    assert "says gzip" in refused(widget, "export", path="d.tfr.gz", **plain)
    assert files() == {}
    repeated = nbfeed.Feed({"a": [1, 2, 3]}).map(lambda x: {"a": np.repeat(x["a"], 2)})
    assert export(nbfeed.inspect(repeated), "d.tfr", shards="6")["warnings"] == []


@pytest.mark.parametrize("stratify", [False, True])
def test_a_split_fills_from_its_training_rows_alone(stratify):
    age = np.random.default_rng(0).random(60).astype(np.float32)
    df = pd.DataFrame({"age": np.where(np.arange(60) % 6, age, np.nan), "y": ["a", "b"] * 30})
    train = nbfeed.Feed(df, "y").split([0.5, 0.5], stratify="y" if stratify else None)[0]
    median = train.to_pandas()["age"].median()
    assert median != df["age"].median()
    fix(widget := nbfeed.inspect(df, "y"), "missing-values", "Fill")
    assert export(widget, "d.tfr", split="50/50", stratify=stratify)["phase"] == "done"
    written = pd.concat([nbfeed.read_tfrecord(path) for path in Path().glob("*.tfr")])
    assert sorted(written["age"]) == sorted(df["age"].fillna(median))
    assert f".fillna({np.float32(median)!s})" in widget.code


@pytest.mark.parametrize(
    "open_widget",
    [
        lambda: nbfeed.inspect(nbfeed.Feed("t.csv", "y")),
        lambda: nbfeed.inspect(nbfeed.Feed("t.csv", "y").window(2)),
        lambda: nbfeed.inspect("t.csv", "y", weights="balanced"),
    ],
)
def test_no_export_replaces_the_table_that_a_feed_was_loaded_from(open_widget):
    Path("t.csv").write_text("x,y\n1,0\n2,1\n3,0\n4,1\n")
    before, widget = files(), open_widget()
    assert "is showing" in refused(widget, "export", path="t.csv", overwrite=True, **FORM)
    with pytest.raises(ValueError, match="the input itself"):
        nbfeed.write_tfrecord("t.csv", widget.feed, overwrite=True)
    assert files() == before


def test_the_code_of_a_split_removes_the_part_that_the_export_removed():
    frame = pd.DataFrame({"n": np.arange(100)})
    widget = nbfeed.inspect(frame)
    export(widget, "d.tfr", split="70/15/15")
    earlier = files()
    assert "unlink" not in widget.code
    export(widget, "d.tfr", split="80/20", overwrite=True)
    names, code = set(files()), widget.code
    for name, content in earlier.items():
        Path(name).write_bytes(content)
    exec(code, {"frame": frame})
    assert set(files()) == names < set(earlier)


def test_overwriting_asks_again_if_the_files_are_others_by_then(monkeypatch):
    Path("other").mkdir()
    for path in ("t.tfr", "other/t.tfr"):
        nbfeed.write_tfrecord(path, {"old": [1]})
    widget = nbfeed.inspect({"a": [1, 2, 3]})
    assert ask(widget, "export", path="t.tfr", overwrite=False, **FORM)["phase"] == "exists"
    monkeypatch.chdir("other")
    assert ask(widget, "export", path="t.tfr", overwrite=True, **FORM)["phase"] == "exists"
    assert list(nbfeed.read_tfrecord("t.tfr")) == ["old"]
    assert export(widget, "t.tfr", overwrite=True)["phase"] == "done"
    assert list(nbfeed.read_tfrecord("t.tfr")) == ["a"]
