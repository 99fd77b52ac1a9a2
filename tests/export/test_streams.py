import os

import numpy as np
import pyarrow as pa
import pytest
from support.tools import codes, refusal, the

import nbfeed
from nbfeed.sources import streams

TABLE = pa.table(
    {"x": np.arange(1000) / 2, "same": np.ones(1000, int), "y": np.arange(1000) // 500}
)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(streams, "PART_BYTES", 2000)


def with_cell(row, value):
    cells = TABLE["x"].to_pylist()
    cells[row] = value
    return TABLE.set_column(0, "x", pa.array(cells))


@pytest.mark.parametrize("shards", [None, 3])
def test_a_stream_gives_the_same_files_and_findings_as_its_table(shards):
    table = with_cell(777, None)
    with pytest.warns(nbfeed.DataWarning):
        streamed, whole = [
            nbfeed.write_tfrecord(name, x, "y", shards=shards)
            for name, x in (("a", table.to_reader(30)), ("b", table))
        ]
    assert [path.read_bytes() for path in streamed.paths] == [
        path.read_bytes() for path in whole.paths
    ]
    assert streamed.findings == whole.findings


def test_an_error_in_a_late_chunk_names_its_row_and_leaves_no_output():
    found = refusal("out-of-range", nbfeed.write_tfrecord, "a", with_cell(901, 1e300).to_reader(30))
    assert found.rows == (901,)
    assert os.listdir() == []


def test_a_stream_with_no_batches_keeps_its_columns():
    nbfeed.write_tfrecord("a", pa.RecordBatchReader.from_batches(TABLE.schema, []))
    assert list(nbfeed.read_tfrecord("a")) == TABLE.column_names


def test_a_stream_of_view_types_is_checked_and_exported():
    table = pa.table(
        {
            "text": pa.array(["a", "b"], pa.string_view()),
            "list": pa.ListViewArray.from_arrays([2, 0], [1, 2], [1, 2, 3]),
        }
    )
    assert nbfeed.check(table.to_reader()) == nbfeed.check(table)
    nbfeed.write_tfrecord("a", table.to_reader())
    written = nbfeed.open_tfrecord("a").to_arrow()
    assert written.to_pydict() == {"text": ["a", "b"], "list": [[3], [1, 2]]}


def test_a_stream_is_checked_in_parts_and_nothing_is_left_out():
    table = with_cell(777, None)
    report = nbfeed.check(table.to_reader(30), "y")
    assert report == nbfeed.check(table, "y")
    assert codes(report) == ["missing-values", "constant-column", "sorted-target"]
    assert (the("missing-values", report).rows, report.left_out) == ((777,), ())
