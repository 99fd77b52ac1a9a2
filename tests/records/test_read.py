import gzip
import os
import zlib
from pathlib import Path

import numpy as np
import pytest
from support import judge, wire
from support.judge import plain
from support.tools import codes, refusal
from support.wire import example, floats, ints, strings

import nbfeed
from nbfeed import open_tfrecord, read_tfrecord, write_tfrecord

pytestmark = pytest.mark.filterwarnings("error")


def column(*features):
    wire.write("t", *(example() if f is None else example(a=f) for f in features))
    return open_tfrecord("t").to_arrow()["a"].to_pylist(), read_tfrecord("t").a.dtype


def test_integers_with_missing_values_stay_exact_however_a_missing_value_is_spelled(codec):
    assert column(ints(2**62 + 1), None, b"", ints(), floats()) == (
        [2**62 + 1, *[None] * 4],
        "Int64",
    )


def test_an_empty_list_stays_distinct_from_a_missing_one(codec):
    assert column(ints(1, 2), ints(), b"", None, floats())[0] == [[1, 2], [], None, None, []]


def test_a_key_that_is_always_missing_has_no_type(codec):
    assert column(b"", b"") == ([None, None], object)


@pytest.mark.parametrize(
    ("last", "expected"),
    [("é\t\n".encode(), "é\t\n"), (b"\xff", b"\xff"), (b"\x00\x01", b"\x00\x01"), (b"a\0", b"a\0")],
)
def test_bytes_are_text_only_if_all_of_them_are(codec, last, expected):
    values, _ = column(strings(b"ok"), strings(last))
    assert values == ["ok" if isinstance(expected, str) else b"ok", expected]


def test_half_a_character_in_each_of_two_values_is_not_text():
    assert column(strings(b"\xc3"), strings(b"\xa9"))[0] == [b"\xc3", b"\xa9"]


def test_types_come_from_all_records_and_not_from_a_sample():
    usual = wire.framed(example(a=ints(1), t=strings(b"x")))
    last = wire.framed(example(a=ints(1, 2), t=strings(b"\xff"), late=floats(1)))
    Path("t").write_bytes(usual * 200_000 + last)
    records = open_tfrecord("t")
    assert repr(records.schema).splitlines() == [
        "a     int64 (?,)",
        "late  float32, with missing values",
        "t     bytes",
    ]
    assert plain(next(records.batches(1))) == {"a": [[1]], "late": ["NaN"], "t": [b"x"]}
    assert [len(batch["t"]) for batch in records.batches(70_000)] == [70_000, 70_000, 60_001]


def test_kinds_that_conflict_are_named_and_the_other_keys_can_be_read(codec):
    wire.write("t", *(example(a=a, b=ints(5)) for a in (ints(1), ints(2), floats(3))))
    finding = refusal("kind-conflict", read_tfrecord, "t")
    assert (finding.keys, finding.rows) == (("a",), (2,))
    assert codes(open_tfrecord("t").verify()) == ["kind-conflict"]
    assert read_tfrecord("t", columns=["b"]).b.tolist() == [5, 5, 5]


def test_feature_lists_are_lists_of_lists(tf, codec):
    wire.write(
        "t",
        example(a=ints(1)) + wire.feature_lists(a=[ints(1, 2), b"", ints(3)], w=[strings(b"x")]),
        example(a=ints(2)) + wire.feature_lists(a=[]),
    )
    records = open_tfrecord("t")
    expected = {"a": [1, 2], "a_sequence": [[[1, 2], [], [3]], []], "w": [[["x"]], None]}
    assert records.to_pandas().to_dict("list") == records.to_arrow().to_pydict() == expected
    assert len(records[0].feature_lists.feature_list["a"].feature) == 3
    first = next(iter(judge.run_parse_code(records.parse_code())))
    assert plain(first) == {"a": 1, "a_sequence": [[1, 2], [], [3]], "w": [[b"x"]]}


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zlib.compress])
def test_compression_is_detected_from_the_content(pack):
    Path("t.tfrecord").write_bytes(pack(wire.framed(example(a=ints(4)))))
    Path("none.gz").write_bytes(pack(b""))
    assert read_tfrecord("t.tfrecord").a.tolist() == [4]
    assert read_tfrecord("none.gz").shape == (0, 0)


def test_all_members_of_a_gzip_file_are_read():
    Path("t").write_bytes(
        b"".join(gzip.compress(wire.framed(example(a=ints(n)))) for n in range(3))
    )
    assert read_tfrecord("t").a.tolist() == [0, 1, 2]


@pytest.mark.parametrize(("length", "magic"), [(35_615, b"\x1f\x8b"), (40_056, b"\x78\x9c")])
def test_a_plain_file_may_start_like_a_compressed_one(length, magic):
    wire.write("t", example(a=strings(b"x" * (length - 23))))
    assert Path("t").read_bytes()[:2] == magic
    assert len(read_tfrecord("t").a[0]) == length - 23


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_any_record_can_be_reached(compression):
    write_tfrecord("t", {"n": np.arange(300_000)}, shards=3, compression=compression)
    records = open_tfrecord("t")
    for n in (0, 299_999, 100_000, 99_999, 12_345, -2):
        assert isinstance(records[n], nbfeed.Example)
        assert records[n].features.feature["n"].int64_list.value == [n % 300_000]
    assert len(records) == 300_000
    with pytest.raises(IndexError, match="300,000 records"):
        records[300_000]


def test_a_path_is_a_file_a_list_a_glob_a_folder_or_an_export_s_name():
    os.mkdir("d[1]")
    paths = write_tfrecord("d[1]/t.tfrecord", {"n": np.arange(4, dtype=np.int8)}, shards=2).paths
    Path("d[1]/README.md").write_text("notes")
    Path("d[1]/_SUCCESS").touch()
    for path in (paths, iter(paths), "d*/*tfrecord*", "d[1]", "d[1]/t.tfrecord"):
        frame = read_tfrecord(path)
        assert (frame.n.tolist(), frame.n.dtype) == ([0, 1, 2, 3], np.int8)
    assert read_tfrecord(paths[1]).n.tolist() == [2, 3]
    assert [e.features.feature["n"].int64_list.value[0] for e in open_tfrecord(paths)] == [
        0,
        1,
        2,
        3,
    ]
    for path in ("absent", "*.absent", []):
        with pytest.raises(FileNotFoundError):
            open_tfrecord(path)


def test_columns_and_nrows_choose_what_is_read():
    write_tfrecord("t", {"a": [1, 2, 3], "b": [4, 5, 7]}, {"y": [0, 1, 0]}, shards=2)
    assert read_tfrecord("t", columns=["y", "a"], nrows=2).to_dict("list") == {
        "y": [0, 1],
        "a": [1, 2],
    }
    assert read_tfrecord("t", nrows=0).shape == (0, 3)
    assert plain(open_tfrecord("t", columns=["y", "a"]).to_arrays()) == [
        {"a": [1, 2, 3]},
        {"y": [0, 1, 0]},
    ]
    with pytest.raises(ValueError, match="names 'c', but the records hold 'a', 'b' and 'y'"):
        read_tfrecord("t", columns=["c"])


def test_open_records_follow_an_overwrite():
    write_tfrecord("t", {"a": [1]})
    records = open_tfrecord("t")
    assert (len(records), list(records.schema)) == (1, ["a"])
    write_tfrecord("t", {"b": [1, 2]}, shards=2, overwrite=True)
    assert (len(records), list(records.schema)) == (2, ["b"])


def test_a_file_may_be_listed_twice():
    write_tfrecord("t.gz", {"n": np.arange(3, dtype=np.int8)})
    records = open_tfrecord(["t.gz", "t.gz"])
    assert records.to_pandas().n.tolist() == [0, 1, 2] * 2
    assert records.verify().findings == ()
    assert records[4].features.feature["n"].int64_list.value == [1]


def test_a_shard_that_is_replaced_in_the_middle_of_a_pass_is_not_mixed_in():
    write_tfrecord("t", {"n": [1, 2]}, shards=2)
    examples = iter(open_tfrecord("t"))
    next(examples)
    write_tfrecord("t", {"n": [3, 4]}, shards=2, overwrite=True)
    assert "changed while" in refusal("mixed-export", next, examples).message


@pytest.mark.parametrize("odd", ["nothing", "a long record", "damage"])
def test_a_file_of_many_blocks_is_loaded_whole(odd, codec):
    cells = [bytes(10_000)] * 2500
    cells[1200] *= 500 if odd == "a long record" else 1
    nbfeed.write_tfrecord("t", {"n": np.arange(2500), "cell": cells})
    expected = list(range(2500))
    if odd == "damage":
        with open("t", "r+b") as file:
            file.seek(len(Path("t").read_bytes()) // 2500 * 1300 + 5000)
            file.write(b"!")
        with pytest.warns(nbfeed.DataWarning, match="record 1,?300 at"):
            frame = nbfeed.read_tfrecord("t", on_error="skip")
        expected.remove(1300)
    else:
        frame = nbfeed.read_tfrecord("t")
    assert frame["n"].tolist() == expected
