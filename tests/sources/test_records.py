"""TFRecord files as the input of a feed, a check or an export."""

import gc
import gzip
import os
import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import judge, wire
from support.judge import plain
from support.records import record_files_in
from support.tools import codes, needs, refusal, run_python, the
from support.wire import example, floats, ints, strings

import nbfeed
from nbfeed import Feed, open_tfrecord, read_tfrecord, write_tfrecord

pytestmark = pytest.mark.filterwarnings("error::nbfeed.DataWarning")

# Keys out of order, a key with no kind, an absent one, an unknown field and a feature list: none of
# which nbfeed itself would write so.
ODD = [
    example(z=ints(0), a=floats(np.nan)),
    example(z=ints(1), a=b""),
    example(z=ints(2)) + b"\x28\x01",
    example(a=floats(3), z=ints(3)),
]
SEQUENCES = [one + wire.feature_lists(w=[strings(b"x"), b""] * n) for n, one in enumerate(ODD)]


def numbers(batches):
    return np.concatenate([batch["n"] for batch in batches]).tolist()


def flip(path, at):
    data = bytearray(Path(path).read_bytes())
    data[at] ^= 1
    Path(path).write_bytes(data)


@pytest.mark.parametrize("stored", [ODD, SEQUENCES], ids=["Examples", "SequenceExamples"])
@pytest.mark.parametrize(
    ("derive", "rows"),
    [
        (lambda records: records, [0, 1, 2, 3]),
        (lambda records: Feed(records, shuffle=True, seed=0), [1, 0, 3, 2]),
        (lambda records: Feed(records).filter(lambda x: x["z"] != 1), [0, 2, 3]),
        (lambda records: Feed(records, num_epochs=2).select([3, 3, 1]), [3, 3, 1] * 2),
        (lambda records: Feed(records, batch_size=3).map(dict), [0, 1, 2, 3]),
    ],
)
def test_records_that_no_step_changed_are_written_back_byte_for_byte(
    stored, derive, rows, tf, codec
):
    wire.write("in", *stored)
    result = write_tfrecord(
        "out.gz", derive(open_tfrecord("in")), shards=2, ignore="missing-values"
    )
    assert judge.records(tf, result.paths, "GZIP") == [stored[row] for row in rows]
    assert open_tfrecord("out.gz").verify().findings == ()
    assert len(list(judge.run_parse_code(result.parse_code()))) == len(rows)


def test_every_corpus_file_of_examples_is_written_back_as_it_was(corpus, tf):
    paths = record_files_in(corpus)
    reports = {path: open_tfrecord(path).verify() for path in paths}
    paths = [p for p in paths if reports[p].ok and "not-example" not in codes(reports[p])]
    assert len(paths) > 12
    for path in paths:
        known = ["missing-values", "bad-box"]
        result = write_tfrecord("t", path, shards=3, overwrite=True, ignore=known)
        kind = {b"\x1f\x8b": "GZIP", b"\x78\x9c": "ZLIB"}.get(path.read_bytes()[:2])
        assert judge.records(tf, result.paths) == judge.records(tf, [path], kind), path
        assert open_tfrecord("t").verify().findings == ()


def test_sequence_examples_keep_their_target():
    wire.write("in", *SEQUENCES)
    write_tfrecord("out", "in", "z", ignore="missing-values")
    assert open_tfrecord("out").schema["z"].target
    assert codes(nbfeed.compare(("in", "z"), "out")) == ["split-overlap"]


def test_chosen_columns_and_new_encodings_are_encoded_again(tf):
    write_tfrecord("in", {"a": [0.1], "b": [2], "c": [3]}, encodings={"a": "raw", "c": "raw"})
    write_tfrecord("out", open_tfrecord("in", columns=["a", "b"]))
    assert judge.rows(tf, ["out"]) == [{"a": [np.float64(0.1).tobytes()], "b": [2]}]
    write_tfrecord("other", "in", encodings={"b": "raw", "c": None})
    assert [field.raw for field in open_tfrecord("other").schema.values()] == [True, True, False]
    assert read_tfrecord("other").values.tolist() == [[0.1, 2, 3]]


def test_the_schema_file_s_targets_apply_unless_others_are_given():
    write_tfrecord("t", np.array([[1, 2]]), [0])
    assert plain(Feed("t").batch(0)) == plain(Feed("t", "target").batch(0)) == [[[1, 2]], [0]]
    assert plain(Feed("t", "features").batch(0)) == [{"target": [0]}, [[1, 2]]]
    assert "2 rows, but" in refusal("length-mismatch", Feed, "t", [1, 2]).message
    for report in (nbfeed.check("t", [1, 2]), nbfeed.inspect("t", [1, 2]).report):
        assert codes(report) == ["length-mismatch"]
        assert "all the values" in report.left_out[0]


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_order_does_not_depend_on_storage(compression):
    x = {"n": np.arange(70_000), "pad": np.zeros((70_000, 30), "f4")}
    write_tfrecord("t", x, shards=2, compression=compression)
    for derive in (lambda f: f, lambda f: f.shard(3, 1), lambda f: f.select(slice(None, None, -7))):
        for shuffle in (False, True):
            options = {"batch_size": 999, "shuffle": shuffle, "seed": 5, "num_epochs": 2}
            ours, theirs = (derive(Feed(data, **options)) for data in ("t", x))
            assert numbers(ours) == numbers(theirs)
            assert numbers(map(ours.batch, (-1, 0, 9))) == numbers(map(theirs.batch, (-1, 0, 9)))


@pytest.mark.parametrize("first", [lambda f: next(iter(f)), lambda f: f.batch(0)])
def test_with_a_schema_file_the_first_batch_comes_without_reading_the_rest(first):
    write_tfrecord("t", {"n": np.arange(200_000)})
    flip("t", 3_000_000)
    feed = Feed("t")
    assert (len(feed), plain(first(feed)["n"][:2])) == (1563, [0, 1])
    assert plain(next(open_tfrecord("t").batches(2))) == {"n": [0, 1]}
    given = []
    refusal("bad-checksum", given.extend, feed)
    assert 90_000 < len(numbers(given)) < 100_000


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_schema_file_that_turns_out_not_to_fit_stops_the_feed(shuffle):
    values = np.zeros(50_000, np.int8)
    write_tfrecord("t", {"n": values})
    values[-9] = 1
    os.replace(write_tfrecord("other", {"n": values}).paths[0], "t")
    finding = refusal("stale-schema", list, Feed("t", shuffle=shuffle))
    assert "delete the schema file" in finding.help
    assert codes(nbfeed.check("t"), "warning") == ["stale-schema"]


def test_a_file_that_changes_under_a_feed_is_never_mixed_in():
    write_tfrecord("t", {"n": [1, 2]})
    feed, records = Feed("t"), open_tfrecord("t")
    assert records[1] == nbfeed.create_example(n=2)
    write_tfrecord("t", {"n": [3, 4, 5]}, overwrite=True)
    refusal("mixed-export", list, feed)
    refusal("mixed-export", feed.batch, 0)
    assert codes(nbfeed.check(feed)) == ["mixed-export"]
    assert [records[1], records[2]] == [nbfeed.create_example(n=n) for n in (4, 5)]


def test_damage_is_a_finding_beside_those_of_the_values_or_is_skipped_on_request():
    wire.write(
        "t", *(example(n=floats(n or np.inf)) for n in range(3)), b"\xff", example(n=floats(4))
    )
    flip("t", len(wire.framed(example(n=floats(0)))) + 20)
    assert codes(nbfeed.check("t")) == ["bad-checksum", "not-example", "non-finite"]
    refusal("bad-checksum", Feed, "t")
    skipping = open_tfrecord("t", on_error="skip")
    assert codes(nbfeed.check(skipping), "warning") == ["bad-checksum", "not-example", "non-finite"]
    with pytest.warns(nbfeed.DataWarning, match="Skipped 2 records"):
        feed = Feed(skipping, batch_size=2)
    assert numbers(feed) == numbers([feed.batch(0), feed.batch(1)]) == [np.inf, 2, 4]
    Path("text.tfrecord").write_text("a,b\n1,2\n3,4\n5,6\n")
    assert codes(nbfeed.check("text.tfrecord")) == ["not-tfrecord"]


def test_compressed_files_too_large_to_hold_stream_but_refuse_a_shuffle():
    write_tfrecord("t.gz", {"n": np.arange(100_000)})
    records = open_tfrecord("t.gz")
    records._data.options = replace(records._data.options, max_held_bytes=1_000_000)
    assert numbers(Feed(records).shard(2, 1)) == list(range(1, 100_000, 2))
    assert "cache=folder" in refusal("over-limit", list, Feed(records, shuffle=True)).help


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_threads_each_get_the_record_that_they_ask_for(compression):
    write_tfrecord("t", {"n": np.arange(200_000)}, shards=4, compression=compression)
    records, wanted = (
        open_tfrecord("t"),
        np.random.default_rng(0).integers(0, 200_000, 3000).tolist(),
    )
    with ThreadPoolExecutor(8) as pool:
        got = pool.map(records.__getitem__, wanted)
    assert [item.features.feature["n"].int64_list.value[0] for item in got] == wanted


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_a_feed_on_files_is_small_to_pickle_and_works_in_data_loader_workers(context):
    data = needs("torch.utils.data")
    write_tfrecord("t.gz", {"n": np.arange(3000), "pad": np.ones((3000, 300), "f4")})
    feed = Feed("t.gz", batch_size=500, shuffle=True, seed=0)
    loader = data.DataLoader(feed.to_torch(), None, num_workers=2, multiprocessing_context=context)
    assert numbers(loader) == numbers(feed.epoch(0))
    assert len(pickle.dumps(feed)) < 50_000


@pytest.mark.slow
def test_a_file_is_batched_checked_and_rewritten_in_bounded_memory():
    write_tfrecord(
        "t", Feed({"v": np.random.default_rng(0).random((1000, 2500), "f4")}, num_epochs=60)
    )
    done = run_python("""
        import resource, nbfeed
        def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        nbfeed.check({"a": [1]})
        before = peak()
        assert sum(len(batch["v"]) for batch in nbfeed.Feed("t", shuffle=True)) == 60_000
        assert nbfeed.check("t").findings[0].count == 59_000
        nbfeed.write_tfrecord("out", nbfeed.Feed("t", shuffle=True))
        print(peak() - before)
    """)
    assert int(done.stdout) < os.path.getsize("t") / 2**20 / 3


@pytest.mark.slow
def test_examples_from_an_iterator_leave_no_file_behind(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", os.getcwd())
    feed = Feed(nbfeed.create_example(n=n) for n in range(3))
    assert numbers(feed) == [0, 1, 2]
    mixed = iter([nbfeed.create_example(n=1), nbfeed.create_example(n="a")])
    assert "in the Examples" in the("kind-conflict", nbfeed.check(mixed)).message
    with pytest.raises(TypeError, match="item 1 is 3"):
        Feed(iter([nbfeed.create_example(n=1), 3]))
    pickled = pickle.dumps(feed)
    del feed
    gc.collect()
    assert numbers(pickle.loads(pickled)) == [0, 1, 2]
    gc.collect()
    assert os.listdir() == []


def test_a_folder_is_records_before_parquet_and_a_name_never_outweighs_content():
    os.mkdir("both")
    write_tfrecord("both/t.csv", {"n": [1]})
    read_tfrecord("both").assign(n=2).to_parquet("both/t.parquet")
    assert numbers(Feed("both")) == numbers(Feed("both/t.csv")) == [1]
    assert plain(Feed(["both/t.csv"]).batch(0)) == ["both/t.csv"]
    Path("t.csv.gz").write_bytes(gzip.compress(b"n\n3\n"))
    with pytest.raises(ValueError, match="the input itself"):
        write_tfrecord("t.csv.gz", "t.csv.gz", overwrite=True)
    assert numbers(Feed("t.csv.gz")) == [3]


@pytest.mark.parametrize("stored", [[example(a=b"")] * 2, [b""] * 2])
def test_parse_code_runs_though_no_type_is_known(stored, tf):
    wire.write("t", *stored)
    assert len(list(judge.run_parse_code(open_tfrecord("t").parse_code()))) == 2
