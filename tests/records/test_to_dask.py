import os
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import strategies
from support.records import write_examples
from support.stored import EXPORTS
from support.tools import needs, refusal

import nbfeed
from nbfeed.records.encodings import lists
from nbfeed.records.framing import frame
from nbfeed.storage.files import File

FRAME = pd.DataFrame({"n": np.arange(900), "word": [f"w{n % 7}" * (n % 5) for n in range(900)]})


@pytest.fixture(autouse=True)
def dask():
    needs("dask.dataframe")
    with needs("dask").config.set(scheduler="sync"):
        yield needs("dask")


def assert_same(lazy, whole):
    assert lazy.dtypes.to_dict() == whole.dtypes.to_dict()
    pd.testing.assert_frame_equal(lazy.compute().reset_index(drop=True), whole, check_exact=True)


def outcome(read):
    """The rows or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = read().to_dict("list")
        except nbfeed.DataError as error:
            result = str(error)
    return result, [
        str(finding.message) for finding in caught if finding.category is nbfeed.DataWarning
    ]


@pytest.mark.parametrize("name", EXPORTS)
@pytest.mark.parametrize("size", [100, 10**6])
def test_every_type_comes_as_in_to_pandas(name, size):
    arguments, options = EXPORTS[name]
    nbfeed.write_tfrecord(name, *arguments, **options, ignore=["missing-values"])
    lazy = nbfeed.open_tfrecord(name).to_dask(partition_bytes=size)
    assert_same(lazy, nbfeed.read_tfrecord(name))


@pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")
@settings(max_examples=settings().max_examples // 3)
@given(strategies.tables(), st.booleans())
def test_any_table_comes_as_in_to_pandas(table, has_schema_file):
    x, encodings = strategies.arguments(table)
    (path,) = nbfeed.write_tfrecord("t", x, encodings=encodings, overwrite=True).paths
    if not has_schema_file:
        path = path.replace("bare")
    lazy = nbfeed.open_tfrecord(path).to_dask(partition_bytes=path.stat().st_size // 3 + 1)
    assert_same(lazy, nbfeed.read_tfrecord(path))


def test_plain_files_are_split_and_compressed_ones_are_not():
    size = nbfeed.write_tfrecord("plain", FRAME).paths[0].stat().st_size
    nbfeed.write_tfrecord("packed.gz", FRAME, shards=2)
    plain = nbfeed.open_tfrecord("plain").to_dask(partition_bytes=size // 9 + 1)
    assert plain.npartitions == 9
    assert all(90 < rows < 110 for rows in plain.map_partitions(len).compute())
    assert_same(plain, FRAME)
    packed = nbfeed.open_tfrecord("packed.gz").to_dask(partition_bytes=100)
    assert packed.npartitions == 2
    assert_same(packed, FRAME)


def test_a_partition_reads_little_beyond_its_own_bytes(monkeypatch):
    nbfeed.write_tfrecord("t", {"v": np.ones((4000, 2500), "float32")})
    lazy, counts, open_file = (
        nbfeed.open_tfrecord("t").to_dask(partition_bytes=2**22),
        [],
        File.open,
    )

    def counting(*arguments, **options):
        opened = open_file(*arguments, **options)
        read = opened.read
        opened.read = lambda size: counts.append(len(data := read(size))) or data
        return opened

    monkeypatch.setattr(File, "open", counting)
    assert len(lazy.partitions[7].compute()) == 400
    assert 4e6 < sum(counts) < 9e6


def test_nothing_is_read_beyond_the_first_records_until_it_is_computed():
    (path,) = nbfeed.write_tfrecord("t", {"n": np.arange(100_000)}).paths
    with path.open("r+b") as file:
        file.seek(-2, os.SEEK_END)
        file.write(b"??")
    lazy = nbfeed.open_tfrecord("t").to_dask(partition_bytes=1 << 20)
    assert lazy.head(2).n.tolist() == [0, 1]
    assert refusal("bad-checksum", lazy.compute).rows == (99_999,)


@pytest.mark.parametrize(
    ("columns", "derive", "keys"),
    [
        (None, lambda f: f["word"], {"word"}),
        (None, lambda f: f[["word", "n"]], {"word", "n"}),
        (None, lambda f: f[f.n > 5][["n"]], {"n"}),
        (None, lambda f: f[[]], set()),
        (["other", "n"], lambda f: f, {"other", "n"}),
    ],
)
def test_only_the_columns_that_are_needed_are_built(monkeypatch, columns, derive, keys):
    nbfeed.write_tfrecord("t", whole := FRAME.assign(other=FRAME.n), shards=2)
    lazy, built, read = derive(nbfeed.open_tfrecord("t", columns=columns).to_dask()), {}, lists.read

    def noting(field, stored):
        built[field.key] = built.get(field.key, 0) + stored.block.rows
        return read(field, stored)

    monkeypatch.setattr(lists, "read", noting)
    assert lazy.compute().values.tolist() == derive(whole[columns or list(whole)]).values.tolist()
    assert built == dict.fromkeys(keys, 900)


def test_with_no_schema_file_the_types_are_those_of_all_partitions():
    rows = [{"n": n, "text": "plain", "list": [n]} for n in range(300)]
    write_examples("a.tfrecord", rows)
    write_examples("b.tfrecord", [*rows, {"text": b"\xff", "list": [1, 2], "late": 0.5}])
    lazy = nbfeed.open_tfrecord("*.tfrecord").to_dask(partition_bytes=5000)
    first = lazy.head(1)
    assert (str(first.n.dtype), first.text[0], first.list[0].tolist()) == ("Int64", b"plain", [0])
    assert_same(lazy, nbfeed.read_tfrecord("*.tfrecord"))


@pytest.mark.parametrize("size", [300, 10**6])
def test_encoded_arrays_come_as_in_to_pandas(size):
    x = {
        "tensor": [np.full((2, n // 9 + 1), n, np.complex64) for n in range(12)],
        "png": [np.full((n + 1, 2), n, np.uint8) for n in range(12)],
        "sequence": [[[n] * (n % 3), [1]] for n in range(12)],
    }
    (path,) = nbfeed.write_tfrecord("t", x, encodings={key: key for key in x}).paths
    lazy = nbfeed.open_tfrecord("t").to_dask(partition_bytes=size)
    assert_same(lazy, nbfeed.read_tfrecord("t"))
    copies = nbfeed.write_tfrecord("copy", lazy, encodings={key: key for key in x}).paths
    assert b"".join(copy.read_bytes() for copy in copies) == path.read_bytes()


@pytest.mark.parametrize(
    "encodings", ["infer", {"image": nbfeed.Raw("uint8", ("height", "width", 3))}]
)
def test_other_people_s_arrays_are_read_without_the_columns_that_give_their_shapes(encodings):
    rows = [
        {"image": bytes(6 * (n // 30 + 1)), "height": 2, "width": n // 30 + 1} for n in range(40)
    ]
    write_examples("t", rows)
    lazy = nbfeed.open_tfrecord("t", encodings=encodings).to_dask(partition_bytes=700)
    assert [cell.shape for cell in lazy.image.compute()] == [(2, 1, 3)] * 30 + [(2, 2, 3)] * 10
    assert_same(lazy, nbfeed.read_tfrecord("t", encodings=encodings))


def test_bytes_that_do_not_fit_their_encoding_are_reported_with_their_record():
    write_examples("t", [{"v": bytes(8 + (n == 77))} for n in range(100)])
    records = nbfeed.open_tfrecord("t", encodings={"v": nbfeed.Raw("float32", (2,))})
    assert refusal("bad-encoding", records.to_dask, partition_bytes=700).rows == (77,)


@pytest.mark.parametrize("size", [230, 333, 1000])
def test_records_within_a_payload_are_not_taken_for_rows(size):
    inner = frame(nbfeed.create_example(n=-1).SerializeToString())
    write_examples("t", [{"n": n, "file": inner * 3} for n in range(40)])
    lazy = nbfeed.open_tfrecord("t").to_dask(partition_bytes=size)
    assert lazy.n.compute().tolist() == list(range(40))


def test_records_that_are_longer_than_a_partition_are_read_once_or_refused():
    write_examples("t", [{"n": n, "file": b"\0" * 3000} for n in range(5)])
    assert nbfeed.open_tfrecord("t").to_dask(partition_bytes=700).n.compute().tolist() == [
        *range(5)
    ]
    inner = frame(nbfeed.create_example(n=-1).SerializeToString())
    write_examples("t", [{"n": n, "file": inner * 100} for n in range(5)])
    finding = refusal("over-limit", nbfeed.open_tfrecord("t").to_dask, partition_bytes=700)
    assert "partition_bytes" in finding.help


@given(
    st.lists(st.tuples(st.integers(0, 2000), st.integers(1, 300)), max_size=3),
    st.integers(0, 40),
    st.sampled_from(["raise", "skip"]),
    st.integers(150, 900),
    st.booleans(),
)
def test_damage_gives_the_rows_errors_and_warnings_of_one_reader(spoilt, cut, on_error, size, own):
    if on_error == "raise":  # for whichever place Dask comes to first
        spoilt, cut = spoilt[:1], 0 if spoilt else cut
    (path,) = nbfeed.write_tfrecord("t", FRAME[:50], overwrite=True).paths
    if not own:
        path = path.replace("bare")
    data = bytearray(path.read_bytes())
    for start, length in spoilt:
        data[start : start + length] = b"?" * len(data[start : start + length])
    path.write_bytes(data[: len(data) - cut])
    records = nbfeed.open_tfrecord(path, on_error=on_error)
    assert outcome(lambda: records.to_dask(partition_bytes=size).compute()) == outcome(
        lambda: nbfeed.read_tfrecord(path, on_error=on_error)
    )


@pytest.mark.parametrize("odd", [b"\x09no Example", {"n": "text"}])
@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_mismatched_record_is_reported_by_its_number_in_the_file(odd, on_error):
    write_examples("t", [odd if n == 250 else {"n": n} for n in range(300)])
    records = nbfeed.open_tfrecord("t", on_error=on_error)
    actual = outcome(lambda: records.to_dask(partition_bytes=1000).compute())
    assert actual == outcome(lambda: nbfeed.read_tfrecord("t", on_error=on_error))
    assert "record 250" in str(actual)


def test_files_that_have_changed_are_refused():
    nbfeed.write_tfrecord("t", FRAME, shards=2)
    lazy = nbfeed.open_tfrecord("t").to_dask()
    nbfeed.write_tfrecord("t", FRAME[::-1], shards=2, overwrite=True)
    refusal("mixed-export", lazy.compute)
    assert nbfeed.open_tfrecord("t").to_dask().head(1).n.tolist() == [899]


@pytest.mark.parametrize(("before", "after"), [(2, 3), (None, 2), (2, None)])
def test_an_export_that_is_replaced_by_one_of_other_shards_is_refused(before, after):
    nbfeed.write_tfrecord("t", FRAME, shards=before)
    lazy = nbfeed.open_tfrecord("t").to_dask()
    nbfeed.write_tfrecord("t", FRAME, shards=after, overwrite=True)
    refusal("mixed-export", lazy.compute)


def test_a_worker_may_see_the_files_through_a_mount_of_its_own():
    (path,) = nbfeed.write_tfrecord("t", FRAME).paths
    lazy = nbfeed.open_tfrecord("t").to_dask(partition_bytes=9000)
    moved = path.replace("moved")
    with pytest.raises(FileNotFoundError, match="all workers share"):
        lazy.compute()
    shutil.copy2(moved, path)  # with the same size and time, and another inode
    assert_same(lazy, FRAME)


def test_a_shard_of_the_right_size_and_head_but_other_rows_is_refused():
    rows = np.arange(20_000) % 100
    (path,) = nbfeed.write_tfrecord("t", {"n": rows}).paths
    (other,) = nbfeed.write_tfrecord("u", {"n": np.r_[rows[:-1], 0]}).paths
    other.replace(path)
    refusal("stale-schema", nbfeed.open_tfrecord("t").to_dask().compute)


def test_files_with_no_records_give_no_rows():
    nbfeed.write_tfrecord("t", FRAME[:1], shards=3)
    assert_same(nbfeed.open_tfrecord("t").to_dask(), FRAME[:1])
    Path("empty").touch()
    assert nbfeed.open_tfrecord("empty").to_dask().compute().shape == (0, 0)


def test_it_can_be_checked_and_exported_again():
    x = {"image": np.arange(2400).reshape(600, 2, 2), "raw": [b"\xff%d" % n for n in range(600)]}
    (path,) = nbfeed.write_tfrecord("t", x, {"y": np.arange(600) % 3}).paths
    lazy = nbfeed.open_tfrecord("t").to_dask(partition_bytes=9000)
    assert nbfeed.check(lazy, "y") == nbfeed.check("t")
    copies = nbfeed.write_tfrecord("copy", lazy, "y").paths
    assert b"".join(copy.read_bytes() for copy in copies) == path.read_bytes()


def test_other_writers_files_come_as_in_to_pandas(corpus):
    paths = [p for p in sorted(corpus.rglob("*")) if p.is_file() and "record" in p.name.lower()]
    compared = 0
    for path in paths:
        try:
            whole = nbfeed.read_tfrecord(path)
        except nbfeed.DataError:
            continue
        size = path.stat().st_size // 3 + 1
        assert_same(nbfeed.open_tfrecord(path).to_dask(partition_bytes=size), whole)
        compared += 1
    assert compared > 5


def test_bad_calls_say_what_to_do(monkeypatch):
    nbfeed.write_tfrecord("t", FRAME)
    with pytest.raises(ValueError, match="partition_bytes"):
        nbfeed.open_tfrecord("t").to_dask(partition_bytes=0)
    with pytest.raises(ValueError, match="'m'"):
        nbfeed.open_tfrecord("t", columns=["m"]).to_dask()
    monkeypatch.setitem(sys.modules, "dask", None)
    with pytest.raises(ImportError, match=r"nbfeed\[dask\]"):
        nbfeed.open_tfrecord("t").to_dask()
