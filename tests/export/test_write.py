import gzip
import os
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import judge, wire
from support.judge import plain
from support.tools import codes, refusal, run_python

import nbfeed
from nbfeed import Feed, read_tfrecord, write_tfrecord

X = {"n": np.arange(10)}


def test_the_bytes_are_those_worked_out_by_hand(codec):
    write_tfrecord("t.tfrecord", {"é": [-1], "z": ["hi"], "Z": [[0.5, 2.0]], "": [True]})
    features = {
        "": wire.ints(1),
        "Z": wire.floats(0.5, 2),
        "z": wire.strings(b"hi"),
        "é": wire.ints(-1),
    }
    assert Path("t.tfrecord").read_bytes() == wire.framed(wire.example(**features))


def test_shards_are_even_runs_of_consecutive_rows(tf):
    result = write_tfrecord("train.v1.tfrecord.gz", X, shards=3)
    assert [str(p) for p in result.paths] == [
        f"train.v1-0000{n}-of-00003.tfrecord.gz" for n in range(3)
    ]
    held = [[row["n"][0] for row in judge.rows(tf, [path], "GZIP")] for path in result.paths]
    assert held == [[0, 1, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert (result.rows, result.bytes) == (10, sum(p.stat().st_size for p in result.paths))


@pytest.mark.parametrize(
    ("name", "inflate"), [("gzip", gzip.decompress), ("zlib", zlib.decompress)]
)
def test_a_large_compressed_export_is_one_ordinary_stream(name, inflate):
    x = {"n": np.random.default_rng(0).integers(0, 9, (40_000, 64))}
    write_tfrecord("plain", x)
    write_tfrecord("packed", x, compression=name)
    assert inflate(Path("packed").read_bytes()) == Path("plain").read_bytes()
    assert np.array_equal(nbfeed.open_tfrecord("packed").to_arrays()[0]["n"], x["n"])


def test_no_pattern_for_the_data_matches_the_schema_file():
    write_tfrecord("train.tfrecord", X)
    assert sorted(os.listdir()) == ["_train_tfrecord.nbfeed.json", "train.tfrecord"]


def test_a_feed_is_written_in_its_own_order():
    feed = Feed(X, batch_size=4, num_epochs=3, shuffle=True, seed=1, drop_remainder=True).shard(
        2, 1
    )
    write_tfrecord("t.tfrecord", feed, shards=2)
    assert read_tfrecord("t.tfrecord").n.tolist() == [n for batch in feed for n in batch["n"]]


@pytest.mark.parametrize("shards", [None, 4])
def test_maps_are_applied_even_where_they_drop_rows(shards):
    def odd_squares(features, target):
        keep = features["n"] % 2 == 1
        return {"square": features["n"][keep] ** 2}, target[keep]

    feed = Feed(X, pd.Series(range(10), name="label"), batch_size=3).map(odd_squares)
    result = write_tfrecord("t.tfrecord", feed, shards=shards)
    x, y = nbfeed.open_tfrecord("t.tfrecord").to_arrays()
    assert plain((x, y)) == [{"square": [1, 9, 25, 49, 81]}, [1, 3, 5, 7, 9]]
    assert list(read_tfrecord("t.tfrecord")) == ["square", "label"]
    assert [len(nbfeed.open_tfrecord(p)) for p in result.paths] == ([2, 1, 1, 1] if shards else [5])


def test_padding_to_each_batch_s_longest_exports_as_varying_length():
    feed = Feed({"t": [[1], [2, 3], [4]]}, batch_size=2).pad({"t": 0})
    write_tfrecord("t.tfrecord", feed)
    assert plain(read_tfrecord("t.tfrecord").t.tolist()) == [[1, 0], [2, 3], [4]]


@pytest.mark.parametrize(
    ("code", "later"),
    [
        ("mixed-types", {"n": ["a"]}),
        ("shape-mismatch", {"n": [[1, 2]]}),
        ("batch-drift", {"m": [1]}),
    ],
)
def test_a_map_that_changes_its_mind_is_refused(code, later):
    feed = Feed(X, batch_size=9).map(lambda f: f if len(f["n"]) == 9 else later)
    assert "row 9" in refusal(code, write_tfrecord, "t.tfrecord", feed).message
    assert os.listdir() == []


def test_an_error_in_the_last_of_many_rows_leaves_no_output():
    values = np.zeros(1_000_000)
    values[-1] = 1e39
    finding = refusal("out-of-range", write_tfrecord, "t.tfrecord", {"v": values}, shards=2)
    assert (finding.keys, finding.rows) == (("v",), (999_999,))
    assert os.listdir() == []


def test_all_errors_come_at_once():
    with pytest.raises(nbfeed.DataError) as caught:
        write_tfrecord("t.tfrecord", {"a": [1, "x"], "b": [2**63, 1], "y": [0, 1]}, {"y": [0, 1]})
    assert sorted(codes(caught.value)) == ["key-clash", "mixed-types", "out-of-range"]


def test_an_empty_text_cell_is_reported_and_its_key_left_out(tf):
    with pytest.warns(nbfeed.DataWarning, match="missing-values.*'city'.*row 1") as shown:
        result = write_tfrecord("t.tfrecord", pd.DataFrame({"city": ["Oslo", np.nan]}))
    assert shown[0].filename == __file__
    assert (result.findings[0].count, result.findings[0].rows) == (1, (1,))
    assert judge.rows(tf, result.paths) == [{"city": [b"Oslo"]}, {}]


@pytest.mark.filterwarnings("error")
def test_accepted_warnings_are_neither_shown_nor_returned():
    assert write_tfrecord("t", {"a": [None, 1]}, ignore=[("missing-values", "a")]).findings == ()


def test_grouped_classes_warn_only_when_they_end_up_in_different_shards():
    x, y = {"n": np.arange(100)}, np.repeat([0, 1], 50)
    assert [f.severity for f in write_tfrecord("one", x, y).findings] == ["info"]
    with pytest.warns(nbfeed.DataWarning, match="sorted-target"):
        write_tfrecord("two", x, y, shards=2)
    assert write_tfrecord("mixed", Feed(x, y, shuffle=True, seed=0), shards=2).findings == ()


@pytest.mark.parametrize(
    ("options", "error", "says"),
    [
        ({"compression": "zstd"}, ValueError, "'gzip', 'zlib'"),
        ({"shards": 0}, ValueError, "shards must be at least 1"),
        ({"shards": 2.0}, TypeError, "shards must be a whole number"),
        ({"shards": 10**6}, ValueError, "at most 99,999"),
        ({"encodings": {"m": "raw"}}, ValueError, "names 'm', but the columns are 'n'"),
        ({"encodings": {"n": "gif"}}, ValueError, "encodings are 'raw', 'tensor'"),
        ({"encodings": {"t": "raw"}}, ValueError, "'t' holds text"),
        ({"progress": "yes"}, TypeError, "progress must be"),
        ({"overwrite": "no"}, TypeError, "overwrite must be"),
        ({"path": "nowhere/t.tfrecord"}, FileNotFoundError, "no folder 'nowhere'"),
        ({"path": "."}, IsADirectoryError, "Add a file name"),
        ({"path": "nowhere://bucket/t"}, ValueError, "Cannot open 'nowhere://bucket'"),
        ({"path": "t" * 250}, OSError, "shorter name"),
        ({"path": X}, TypeError, "first argument is the path"),
        ({"x": Feed(X, num_epochs=None)}, ValueError, "endless"),
        ({"x": Feed(X), "y": [1]}, TypeError, "already holds its targets"),
    ],
)
def test_a_wrong_call_is_explained_and_writes_nothing(options, error, says):
    with pytest.raises(error, match=says):
        write_tfrecord(**{"path": "t.tfrecord", "x": {"n": [1], "t": ["a"]}, **options})
    assert os.listdir() == []


def test_progress_counts_up_to_the_total(capsys):
    heard = []
    write_tfrecord(
        "a", {"v": np.zeros((6000, 512), np.float32)}, progress=lambda *at: heard.append(at)
    )
    assert len(heard) > 2
    assert heard == sorted(heard)
    assert heard[-1] == (6000, 6000)
    write_tfrecord("b", X)
    assert capsys.readouterr().err == ""
    write_tfrecord("c", X, progress=True)
    assert "100%" in capsys.readouterr().err


def test_files_are_exported_as_their_bytes():
    Path("a.png").write_bytes(b"\x89one\0")
    Path("b.png").write_bytes(b"")
    write_tfrecord(
        "t", {"image": nbfeed.files(["a.png", Path("b.png"), None])}, ignore="missing-values"
    )
    assert read_tfrecord("t").image.tolist() == [b"\x89one\0", b"", None]


def test_a_file_that_vanishes_after_the_check_is_named():
    Path("a").write_bytes(b"1")
    feed = Feed({"image": nbfeed.files(["a"])})
    os.remove("a")
    assert "/a'" in refusal("missing-file", write_tfrecord, "t", feed).message
    assert os.listdir() == []


@pytest.mark.slow
def test_a_folder_of_files_is_exported_and_read_in_bounded_memory():
    Path("photo").write_bytes(bytes(2_000_000))
    done = run_python("""
        import resource, nbfeed
        def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        nbfeed.write_tfrecord("warm", {"image": nbfeed.files(["photo"])})
        before = peak()
        nbfeed.write_tfrecord("t.gz", {"image": nbfeed.files(["photo"] * 400)})
        records = nbfeed.open_tfrecord("t.gz")
        assert records.verify().ok
        assert sum(len(image) for b in records.batches(2) for image in b["image"]) == 800_000_000
        print(peak() - before)
    """)
    assert int(done.stdout) < 256


def test_to_examples_gives_what_the_file_holds(tf):
    x, y = {"a": [1.5, None], "b": [[1, 2], [3]]}, ["x", "y"]
    write_tfrecord("t", x, y, ignore="missing-values")
    ours = [tf.train.Example.FromString(e.SerializeToString()) for e in nbfeed.to_examples(x, y)]
    assert ours == [tf.train.Example.FromString(record) for record in judge.records(tf, ["t"])]
    refusal("out-of-range", nbfeed.to_examples, {"a": [1e39]})


def test_to_examples_applies_a_feed_s_maps_and_names_a_late_row():
    doubled = nbfeed.to_examples(Feed(X, batch_size=4).map(lambda f: {"m": f["n"] * 2}))
    assert [e.features.feature["m"].int64_list.value[0] for e in doubled] == list(range(0, 20, 2))
    late = Feed(X, batch_size=4).map(lambda f: {"m": np.where(f["n"] == 9, 1e39, 0)})
    assert refusal("out-of-range", list, nbfeed.to_examples(late)).rows == (9,)


def test_a_row_too_large_for_an_example_is_refused_before_it_is_encoded():
    row = np.zeros((1, 2**31), np.uint8)  # never touched, so it takes no memory
    assert refusal("over-limit", write_tfrecord, "t", row, encodings={"features": "raw"}).rows == (
        0,
    )
    assert os.listdir() == []


def test_a_result_says_what_was_written(codec):
    assert repr(write_tfrecord("t", X, shards=2)) == (
        "<ExportResult: 10 rows, 300 bytes, in 't-00000-of-00002' and 1 more shard; "
        f"no problems found; {codec} codec>"
    )


def test_an_error_in_a_shuffled_feed_of_several_epochs_is_reported_as_for_its_table():
    x = {"a": [1, "x", 3]}
    message = refusal("mixed-types", write_tfrecord, "t", Feed(x, shuffle=True, num_epochs=3))
    assert message == refusal("mixed-types", write_tfrecord, "t", x)
