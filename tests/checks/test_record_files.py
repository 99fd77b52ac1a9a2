"""An intact export is checked in one pass. Any other gets the report of a separate first pass."""

import gzip

import numpy as np
import pytest

import nbfeed
from nbfeed.checks.driver import check_input, check_source
from nbfeed.records.reading.scan import Scan
from nbfeed.sources import records
from nbfeed.sources.inputs import as_source

ROWS = 3000


def export(path, rows=ROWS, dtype="f4"):
    values = np.random.default_rng(0).permutation(rows).astype(dtype)
    values[[7, -1]] = values[3]
    nbfeed.write_tfrecord(path, {"a": values, "b": values % 5}, overwrite=True)


def flipped(path):
    data = bytearray(path.read_bytes())
    data[-9] ^= 1
    path.write_bytes(data)


def replaced_by(**options):
    def change(path):
        export(other := path.with_name("other.tfrecord"), **options)
        path.write_bytes(other.read_bytes())

    return change


def last_records_swapped(path):
    """The size, the head and every record's checksum stay right."""
    data = path.read_bytes()
    size = len(data) // ROWS
    path.write_bytes(data[: -2 * size] + data[-size:] + data[-2 * size : -size])


def with_empty_member(path):
    data = path.read_bytes()
    half = len(data) // 2
    path.write_bytes(b"".join(map(gzip.compress, [data[:half], b"", data[half:]])))


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_CHECKED_BLOCK_BYTES", 1 << 14)
    export(path := tmp_path / "t.tfrecord")
    return path


def test_an_intact_export_is_read_once(path, monkeypatch):
    expected = check_source(as_source(nbfeed.open_tfrecord(path), None).skipping_errors())
    passes, decoded = [], Scan.decoded
    monkeypatch.setattr(
        Scan, "decoded", lambda scan, work: passes.append(scan) or decoded(scan, work)
    )
    assert nbfeed.check(nbfeed.open_tfrecord(path)) == expected
    assert [problem.code for problem in expected.findings] == ["duplicate-rows"]
    assert sum(scan.index.is_complete for scan in passes) == 1


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize(
    "change",
    [
        flipped,
        last_records_swapped,
        with_empty_member,
        replaced_by(rows=ROWS + 1),
        replaced_by(rows=ROWS - 1),
        replaced_by(dtype="i8"),
        lambda path: path.write_bytes(path.read_bytes()[:-3]),
    ],
)
def test_a_changed_export_gets_the_report_of_two_passes(path, change, on_error):
    change(path)
    opened = nbfeed.open_tfrecord(path, on_error=on_error)
    expected = check_source(as_source(opened, None).skipping_errors())
    assert {problem.code for problem in expected.findings} > {"duplicate-rows"}
    assert nbfeed.check(opened) == expected == check_input(lambda: as_source(opened, None))
