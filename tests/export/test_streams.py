import os

import numpy as np
import pyarrow as pa
import pytest
from support.tools import codes, needs, refusal, the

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
    finding = refusal(
        "out-of-range", nbfeed.write_tfrecord, "a", with_cell(901, 1e300).to_reader(30)
    )
    assert finding.rows == (901,)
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


USES = {
    "export": lambda reader: nbfeed.write_tfrecord("other", reader, overwrite=True),
    "check": nbfeed.check,
    "feed": nbfeed.Feed,
    "inspect": nbfeed.inspect,
    "one example": lambda reader: next(nbfeed.to_examples(reader)),
    "compare": lambda reader: nbfeed.compare(TABLE, reader),
    "y": lambda reader: nbfeed.check({"a": np.arange(1000)}, reader),
    "column": lambda reader: nbfeed.check({"a": reader}),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_reader_that_was_read_is_refused(use):
    nbfeed.write_tfrecord("a", TABLE)
    use(reader := TABLE.to_reader(30))
    with pytest.raises(ValueError, match="read already"):
        nbfeed.write_tfrecord("a", reader, overwrite=True)
    with pytest.raises(ValueError, match="read already"):
        use(reader)
    assert len(nbfeed.read_tfrecord("a")) == 1000


def test_polars_batches_give_every_row_and_only_once():
    query = needs("polars").from_arrow(TABLE).lazy()
    if not hasattr(query, "collect_batches"):
        pytest.skip("this Polars cannot stream")
    assert len(nbfeed.Feed(query.collect_batches(chunk_size=30), batch_size=1)) == 1000
    nbfeed.write_tfrecord("a", batches := query.collect_batches(chunk_size=30))
    with pytest.raises(ValueError, match="read already"):
        nbfeed.write_tfrecord("b", batches)
    assert nbfeed.open_tfrecord("a").to_arrow().to_pydict() == TABLE.to_pydict()


def test_an_export_that_is_refused_at_once_spares_its_reader():
    nbfeed.write_tfrecord("a", TABLE[:1])
    with pytest.raises(FileExistsError):
        nbfeed.write_tfrecord("a", reader := TABLE.to_reader(30))
    assert nbfeed.write_tfrecord("a", reader, overwrite=True).rows == 1000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_an_empty_stream_is_refused_only_if_it_would_replace_rows(compression):
    def export(x, **options):
        return nbfeed.write_tfrecord("a", x, compression=compression, overwrite=True, **options)

    def drained():
        (reader := TABLE.to_reader()).read_all()
        return reader

    export(drained())
    export(drained())
    export(TABLE[:1], shards=2)
    with pytest.raises(nbfeed.DataError, match=r"no-rows.*would replace the rows of 'a'"):
        export(drained())
    assert len(nbfeed.open_tfrecord("a")) == 1
    export(TABLE)
    assert export(TABLE[:0]).findings == ()


def test_a_repeated_key_is_not_lost_where_parts_are_joined():
    repeated = TABLE.rename_columns(["x", "x", "y"])
    refusal("duplicate-key", nbfeed.profile, repeated.to_reader(30))
    assert "1,000 rows and 3 columns" in repr(nbfeed.profile(TABLE.to_reader(30)))


def test_large_integers_are_not_rounded_where_batches_differ_in_dtype():
    def batches(*columns):
        return ({"id": np.array(column)} for column in columns)

    nbfeed.write_tfrecord("a", batches([2**60 + 1, 3], [2**63 + 1] * 2), encodings={"id": "raw"})
    assert nbfeed.read_tfrecord("a")["id"].tolist() == [2**60 + 1, 3, 2**63 + 1, 2**63 + 1]
    refusal("mixed-types", nbfeed.write_tfrecord, "b", batches([2**60 + 1, 3], [1.5, 2.0]))
    nbfeed.write_tfrecord("c", batches([1, 3], [1.5, 2.0]))
    assert nbfeed.read_tfrecord("c")["id"].tolist() == [1, 3, 1.5, 2]
