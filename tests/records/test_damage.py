import gzip
import os
import re
import warnings
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import wire
from support.tools import codes, needs, refusal, run_python

import nbfeed
from nbfeed import open_tfrecord, read_tfrecord, write_tfrecord

ROWS = [(7, "alpha"), (-1, "be"), (300, ""), (9, "delta")]
RECORDS = [wire.example(n=wire.ints(n)) for n in range(10)]
SIZE = len(wire.framed(RECORDS[0]))


def outcome(on_error):
    """The rows that were read or None, and whether the reader said that something was wrong."""
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        try:
            frame = read_tfrecord("t", on_error=on_error)
        except nbfeed.DataError:
            return None, True
    return list(frame.itertuples(index=False, name=None)), bool(shown)


@pytest.fixture(params=[(c, s) for c in (None, "gzip", "zlib") for s in (True, False)], ids=str)
def small(request, codec):
    compression, has_schema = request.param
    write_tfrecord("t", pd.DataFrame(ROWS, columns=["n", "t"]), compression=compression)
    if not has_schema:
        os.remove("_t.nbfeed.json")
    return Path("t").read_bytes(), compression, has_schema


@pytest.mark.slow
def test_no_cut_gives_wrong_values_or_loses_records_silently(small):
    whole, compression, has_schema = small
    sizes = [
        len(wire.framed(wire.example(n=wire.ints(n), t=wire.strings(t.encode())))) for n, t in ROWS
    ]
    between = [0] if compression else [0, *np.cumsum(sizes).tolist()]
    for cut in range(len(whole)):
        Path("t").write_bytes(whole[:cut])
        unknowable = cut in between and not has_schema
        for on_error in ("raise", "skip"):
            rows, complained = outcome(on_error)
            assert complained != unknowable, cut
            assert rows is None or rows == ROWS[: len(rows)], cut
        if not compression:
            assert len(rows or ()) == sum(edge <= cut for edge in between[1:]), cut
        assert bool(open_tfrecord("t").verify().findings) != unknowable


@pytest.mark.parametrize("flip", [0x01, 0xFF])
@pytest.mark.slow
def test_no_changed_byte_gives_wrong_values_or_loses_records_silently(small, flip):
    whole, compression, _ = small
    for at in range(len(whole)):
        Path("t").write_bytes(whole[:at] + bytes([whole[at] ^ flip]) + whole[at + 1 :])
        rows, _ = outcome("raise")
        assert rows is None or (compression and rows == ROWS), at
        rows, complained = outcome("skip")
        assert rows == ROWS or complained, at
        assert (rows or []) == [row for row in ROWS if row in (rows or [])], at
        if not compression:
            assert len(rows) == len(ROWS) - 1, at


@pytest.mark.parametrize(
    "within", [0, 9, 14, SIZE - 1], ids=["length", "its crc", "payload", "crc"]
)
def test_a_changed_byte_is_located_and_the_rest_salvaged(codec, within):
    data = bytearray(wire.framed(*RECORDS))
    data[4 * SIZE + within] ^= 0x40
    Path("t").write_bytes(data)
    finding = refusal("bad-checksum", read_tfrecord, "t")
    assert f"/t', record 4 at byte {4 * SIZE}:" in finding.message
    assert open_tfrecord("t").verify().findings == (finding,)
    records = open_tfrecord("t", on_error="skip")
    with pytest.warns(nbfeed.DataWarning, match="Skipped 1 record\\."):
        assert records.to_pandas().n.tolist() == [0, 1, 2, 3, 5, 6, 7, 8, 9]
    assert records[4].features.feature["n"].int64_list.value == [5]


@pytest.mark.parametrize(
    "patch", [bytes(40), b"", b"junk" * 300_000], ids=["zeroed", "removed", "inserted"]
)
def test_reading_resumes_after_a_damaged_range(codec, patch):
    data = wire.framed(*RECORDS)
    Path("t").write_bytes(data[: 3 * SIZE + 15] + patch + data[3 * SIZE + 55 :])
    with pytest.warns(nbfeed.DataWarning, match="Skipped at least 1 record"):
        assert read_tfrecord("t", on_error="skip").n.tolist() == [0, 1, 2, 5, 6, 7, 8, 9]


def test_records_stored_inside_a_damaged_record_are_not_taken_for_rows():
    nested = wire.example(n=wire.ints(1), file=wire.strings(wire.framed(*RECORDS)))
    data = bytearray(wire.framed(RECORDS[0], nested, RECORDS[2]))
    data[SIZE] ^= 1
    Path("t").write_bytes(data)
    with pytest.warns(nbfeed.DataWarning, match="Skipped 1 record"):
        assert read_tfrecord("t", on_error="skip").n.tolist() == [0, 2]


def test_a_writer_stopped_before_its_last_flush():
    Path("t").write_bytes(wire.framed(*RECORDS)[:-5])
    assert "after 9 good records" in refusal("truncated-record", read_tfrecord, "t").message
    assert len(read_tfrecord("t", nrows=9)) == 9


def test_the_schema_file_gives_the_exact_loss_and_still_applies():
    write_tfrecord("t", {"n": np.arange(10, dtype=np.int8)})
    os.truncate("t", 3 * SIZE + 5)
    with pytest.warns(nbfeed.DataWarning, match="Skipped 7 records") as shown:
        assert read_tfrecord("t", on_error="skip").n.dtype == np.int8
    assert len(shown) == 1


@pytest.mark.parametrize(
    ("code", "data"),
    [
        ("truncated-record", gzip.compress(wire.framed(*RECORDS))[:-8]),
        ("truncated-record", zlib.compress(wire.framed(*RECORDS))[:-4]),
        ("truncated-record", wire.framed(*RECORDS) + wire.header(5)[:7]),
        ("bad-checksum", gzip.compress(wire.framed(*RECORDS))[:-8] + bytes(8)),
        ("bad-checksum", gzip.compress(wire.framed(*RECORDS)) + b"trailing rubbish"),
        (
            "not-tfrecord",
            zlib.compress(wire.framed(*RECORDS[:4])) + zlib.compress(wire.framed(*RECORDS[4:])),
        ),
    ],
    ids=["gzip trailer", "zlib trailer", "header", "gzip crc", "rubbish", "second zlib stream"],
)
def test_what_tensorflow_passes_over_is_reported(code, data):
    Path("t").write_bytes(data)
    refusal(code, read_tfrecord, "t")
    with pytest.warns(nbfeed.DataWarning, match=code):
        assert read_tfrecord("t", on_error="skip").n.tolist() == list(range(10))


@pytest.mark.parametrize(
    ("data", "guess"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS"),
        (b"x,y\n1,2\n3,4\n5,6\n", "CSV"),
        (b"x^2,y\n1,2\n3,4\n5,6\n", "CSV"),
        (gzip.compress(b"a;b\n1;2\n3;4\n5;6\n"), "CSV or other text file, inside gzip"),
        (pd.DataFrame({"a": [1]}).to_parquet(), "Parquet"),
        (b"hello\n", "a text file"),
        (gzip.compress(gzip.compress(wire.framed(*RECORDS))), "compressed twice"),
        (np.random.default_rng(0).bytes(5000), "does not start with a record"),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_another_kind_of_file_is_named_for_what_it_is(data, guess, on_error):
    Path("t.tfrecord").write_bytes(data)
    assert guess in str(refusal("not-tfrecord", read_tfrecord, "t.tfrecord", on_error=on_error))


@pytest.mark.parametrize("size", [1, 50, 300, 70_000, 1 << 20])
def test_snappy_is_named_with_the_next_step(size):
    writers = needs("tensorflow.python.lib.io._pywrap_record_io")
    writer = writers.RecordWriter("t", writers.RecordWriterOptions("SNAPPY"))
    for payload in (np.random.default_rng(size).bytes(size), *RECORDS):
        writer.write(payload)
    writer.close()
    assert "TFRecordDataset(path, 'SNAPPY')" in str(refusal("not-tfrecord", read_tfrecord, "t"))


@pytest.mark.parametrize("members", [(4, 0, 6), (0, 10), (4, 0, 0, 6), (10, 0), (4, 6), (0, 0)])
def test_an_empty_gzip_member_is_reported_just_where_tensorflow_stops_at_it(members):
    tf = needs("tensorflow")
    Path("t").write_bytes(b"".join(gzip.compress(wire.framed(*RECORDS[:n])) for n in members))
    is_cut = len(list(tf.data.TFRecordDataset("t", "GZIP"))) < sum(members)
    assert codes(open_tfrecord("t").verify()) == ["empty-gzip-member"] * is_cut
    assert ("empty-gzip-member" in codes(nbfeed.check(open_tfrecord("t")))) == is_cut
    assert len(read_tfrecord("t")) == sum(members)


@pytest.mark.slow
def test_huge_lengths_and_bombs_are_refused_under_a_memory_cap(codec):
    Path("huge").write_bytes(wire.header(2**62) + b"x")
    Path("claims").write_bytes(wire.header(2**30 - 1) + b"x")
    Path("claims.gz").write_bytes(gzip.compress(wire.header(2**30 - 1) + b"x"))
    zeros = gzip.compress(bytes(1 << 24))
    Path("bomb").write_bytes(gzip.compress(wire.header(2**33)) + zeros * 512)
    Path("zeros").write_bytes(zeros * 512)
    done = run_python("""
        import resource, nbfeed
        nbfeed.open_tfrecord("huge").verify()
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000,) * 2)
        for name in ("huge", "claims", "claims.gz", "bomb", "zeros"):
            try:
                nbfeed.read_tfrecord(name)
            except nbfeed.DataError as error:
                assert error.findings == nbfeed.open_tfrecord(name).verify().findings
                print(error.findings[0].code)
    """)
    assert done.stdout.split() == [
        "over-limit",
        "truncated-record",
        "truncated-record",
        "over-limit",
        "not-tfrecord",
    ]


def test_the_limits_can_be_set(codec):
    wire.write("t", RECORDS[0], wire.example(n=wire.ints(*range(99))), RECORDS[2])
    assert "max_record_bytes" in refusal("over-limit", read_tfrecord, "t", max_record_bytes=50).help
    with pytest.warns(nbfeed.DataWarning, match="Skipped 1 record"):
        assert read_tfrecord("t", max_record_bytes=50, on_error="skip").n.tolist() == [0, 2]
    wire.write("keys", *(wire.example(**{f"k{n}": wire.ints(n)}) for n in range(100)))
    assert read_tfrecord("keys", max_keys=100).shape == (100, 100)
    assert "max_keys" in refusal("over-limit", read_tfrecord, "keys", max_keys=99).help
    assert codes(open_tfrecord("keys", max_keys=99).verify()) == ["over-limit"]


def zeroed(count, *ranges):
    """A file of equal records, without these runs of them."""
    data = bytearray(wire.framed(*[RECORDS[1]] * count))
    for first, stop in ranges:
        data[first * SIZE : stop * SIZE] = bytes((stop - first) * SIZE)
    return data


def test_every_damaged_place_is_listed_with_its_bytes(codec):
    Path("t").write_bytes(zeroed(100, (10, 14), (40, 47), (90, 100)) + wire.framed(RECORDS[1])[:-3])
    damaged, cut = open_tfrecord("t").verify().findings
    for message in (
        f"record 10 at byte {10 * SIZE}: its header fails its checksum, and {4 * SIZE} bytes",
        f"byte {40 * SIZE} ({7 * SIZE} bytes) and byte {90 * SIZE} ({10 * SIZE} bytes)",
        f"{21 * SIZE} bytes in 3 places. How many records are lost cannot be known",
    ):
        assert message in damaged.message
    assert f"the record at byte {100 * SIZE}" in cut.message


def test_places_past_the_fifteenth_are_counted():
    Path("t").write_bytes(zeroed(300, *((n, n + 2) for n in range(5, 300, 10))))
    (finding,) = open_tfrecord("t").verify().findings
    assert f"byte {145 * SIZE} ({2 * SIZE} bytes) and 15 more" in finding.message
    assert f"{60 * SIZE:,} bytes in 30 places" in finding.message


@pytest.mark.parametrize("at", [20, 300, 5000])
@pytest.mark.slow
def test_an_early_change_in_a_gzip_file_is_reported_with_all_that_it_costs(at):
    write_tfrecord("t.gz", {"n": np.arange(25_000)})
    data = bytearray(Path("t.gz").read_bytes())
    data[at] ^= 0xFF
    Path("t.gz").write_bytes(data)
    with pytest.warns(nbfeed.DataWarning):
        lost = 25_000 - len(read_tfrecord("t.gz", on_error="skip"))
    (finding,) = open_tfrecord("t.gz").verify().findings
    assert finding.count == lost
    assert f"{lost:,} of the 25,000 records" in finding.message


def test_a_broken_stream_is_reported_with_the_bytes_after_the_break():
    deflater = zlib.compressobj(wbits=31)
    start = deflater.compress(wire.framed(*RECORDS)) + deflater.flush(zlib.Z_FULL_FLUSH)
    Path("t").write_bytes(start + b"\xff" * 5000)  # no block is of type 3
    (finding,) = open_tfrecord("t").verify().findings
    near, unread = re.search(r"near byte (\d+) .* last ([\d,]+) bytes", finding.message).groups()
    assert 0 <= int(near) - len(start) <= 8
    assert int(near) + int(unread.replace(",", "")) == len(start) + 5000


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_check_reads_on_past_a_record_that_is_too_large(pack):
    large = wire.example(n=wire.ints(*range(99)))
    Path("t").write_bytes(pack(wire.framed(RECORDS[0], large, large, RECORDS[1])[:-1]))
    over, cut = open_tfrecord("t", max_record_bytes=50).verify().findings
    assert (over.code, over.count, over.rows) == ("over-limit", 2, (1, 2))
    assert (cut.code, cut.rows) == ("truncated-record", (3,))


@pytest.mark.parametrize(
    ("compression", "left"),
    [(None, b""), ("gzip", b""), ("gzip", gzip.compress(b""))],
    ids=range(3),
)
def test_an_emptied_export_is_an_error(compression, left):
    write_tfrecord("t", {"n": range(100)}, compression=compression)
    Path("t").write_bytes(left)
    assert codes(open_tfrecord("t").verify(), "error") == ["truncated-record"]
    assert "100 records" in refusal("truncated-record", read_tfrecord, "t").message
    assert outcome("skip") == ([], True)


def test_a_long_export_that_is_cut_between_records_is_an_error_and_a_replaced_one_is_not():
    write_tfrecord("t", {"n": [1] * 10_000})
    whole = Path("t").read_bytes()
    Path("t").write_bytes(whole[: len(whole) // 2])
    assert codes(open_tfrecord("t").verify(), "error") == ["truncated-record"]
    wire.write("t", *RECORDS)
    assert codes(open_tfrecord("t").verify()) == ["stale-schema"]
