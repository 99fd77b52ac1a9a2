import os
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.tools import codes, needs, refusal, the

import nbfeed

pytestmark = pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")

BIG = 2**60 + 1


def frame_of(*files, filesystem="fsspec"):
    os.mkdir("in")
    for number, ids in enumerate(files):
        table = pa.table({"id": ids, "x": [0.5, 1.5], "y": [0, 1]})
        pq.write_table(table, f"in/{number}.parquet")
    return needs("dask.dataframe").read_parquet(os.path.abspath("in"), filesystem=filesystem)


def exported(*data):
    nbfeed.write_tfrecord("t", *data, overwrite=True)
    ids = nbfeed.open_tfrecord("t").to_arrow()["id"]
    assert pa.types.is_integer(ids.type)
    return ids.to_pylist()


@pytest.mark.parametrize(
    "files",
    [
        ([1, BIG], [None, BIG + 2]),
        ([None, BIG], [1, 2]),
        ([1, BIG], [None, 2.0]),
        ([None, 2.0], [1, BIG]),
        ([None, None], [1, BIG], [None, BIG]),
        (pa.array([1, 2], "uint64"), pa.array([None, 2**63 - 1], "uint64")),
    ],
    ids=range(6),
)
def test_missing_values_in_some_files_leave_integers_exact(files):
    frame = frame_of(*files)
    expected = [value for ids in files for value in pa.array(ids).to_pylist()]
    assert exported(frame) == expected
    assert exported(frame[["x"]], frame["id"]) == expected
    report = nbfeed.check(frame)
    assert not codes(report, "error")
    assert the("missing-values", report).count == expected.count(None)


@pytest.mark.parametrize("filesystem", ["fsspec", "arrow"])
def test_steps_keep_the_rows_that_dask_computes(filesystem):
    frame = frame_of([1, BIG], [None, BIG + 2], filesystem=filesystem)
    kept = frame.assign(z=frame.x * 2).repartition(npartitions=1)
    assert set(exported(kept)) == {1, BIG, None, BIG + 2}
    assert set(exported(frame[frame.id > 1])) == {BIG, BIG + 2}
    assert set(exported(frame[frame.y == 0])) == {1, None}


def test_a_function_gets_the_partitions_that_dask_gives_it():
    def doubled(part):
        assert part["id"].dtype != object
        return part.assign(id=part["id"] * 2)

    assert exported(frame_of([1, 2], [None, 3]).map_partitions(doubled)) == [2, 4, None, 6]


def test_integers_that_a_function_got_as_floats_are_refused():
    frame = frame_of([1, 2], [None, BIG]).map_partitions(pd.DataFrame.copy)
    assert "numpy_nullable" in refusal("misread-table", nbfeed.write_tfrecord, "t", frame).help
    frame = needs("dask.dataframe").read_parquet("in", dtype_backend="numpy_nullable")
    assert exported(frame.map_partitions(pd.DataFrame.copy)) == [1, 2, None, BIG]


def test_fractions_are_not_taken_for_integers():
    refusal("mixed-types", nbfeed.write_tfrecord, "t", frame_of([1, 2], [None, 2.5]))


@pytest.mark.parametrize("partitions", [1, 2])
def test_integers_that_were_persisted_as_floats_are_restored_or_refused(partitions):
    frame = frame_of([1, 2], [None, BIG])
    persisted = frame.repartition(npartitions=partitions).persist()
    assert "numpy_nullable" in refusal("misread-table", nbfeed.write_tfrecord, "t", persisted).help
    assert exported(frame[frame.y == 0].repartition(npartitions=partitions).persist()) == [1, None]
    frame = needs("dask.dataframe").read_parquet("in", dtype_backend="numpy_nullable")
    assert exported(frame.persist()) == [1, 2, None, BIG]


def test_integers_that_read_csv_has_rounded_are_refused():
    read_csv = needs("dask.dataframe").read_csv
    Path("t.csv").write_text(f"id,mass,small,exact\n{BIG},1.5e18,1,{BIG}.5\n,,,\n5,2e17,3,0.5\n")
    problem = refusal("misread-table", nbfeed.write_tfrecord, "t", read_csv("t.csv"))
    assert "dtype_backend='numpy_nullable' to read_csv" in problem.help
    assert exported(read_csv("t.csv", dtype_backend="numpy_nullable")) == [BIG, None, 5]
    assert nbfeed.write_tfrecord("floats", read_csv("t.csv").drop(columns="id")).rows == 3
