import os
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from support import judge
from support.tools import codes, needs, refusal, the

import nbfeed

FRAME = pd.DataFrame(
    {"x": np.arange(600) / 4, "word": [f"w{n % 7}" for n in range(600)], "y": np.arange(600) % 3}
)


@pytest.fixture
def split():
    frames = needs("dask.dataframe")
    return lambda frame: frames.from_pandas(frame, npartitions=6)


def content(result):
    return b"".join(path.read_bytes() for path in result.paths)


def test_each_partition_is_a_shard_under_one_schema(split, tf):
    frame, steps = split(FRAME), []
    result = nbfeed.write_tfrecord(
        "d.tfr.gz", frame[["x", "word"]], frame["y"], progress=lambda *at: steps.append(at)
    )
    assert (len(result.paths), steps[0], steps[-1]) == (6, (100, None), (600, 600))
    alone = nbfeed.write_tfrecord("s.tfr", FRAME, "y")
    assert judge.records(tf, result.paths, "GZIP") == judge.records(tf, alone.paths)
    assert nbfeed.open_tfrecord("d.tfr.gz").verify().findings == ()
    assert repr(nbfeed.open_tfrecord("d.tfr.gz").schema) == repr(
        nbfeed.open_tfrecord("s.tfr").schema
    )


def test_empty_partitions_change_nothing(split):
    frame = split(FRAME)
    result = nbfeed.write_tfrecord("d", frame[frame.x > 100])
    assert content(result) == content(nbfeed.write_tfrecord("s", FRAME[FRAME.x > 100]))
    assert codes(nbfeed.check(frame[frame.x > 100])) == []
    assert codes(nbfeed.check(frame[frame.x < 0])) == ["no-rows"]


def test_findings_are_merged_with_rows_of_the_whole(split):
    frame = FRAME.assign(x=FRAME.x.mask(FRAME.index.isin([5, 555])), y=np.arange(600) // 590)
    report = nbfeed.check(split(frame), "y")
    assert set(report.findings) == set(nbfeed.check(frame, "y").findings)
    assert the("missing-values", report).rows == (5, 555)
    assert report.left_out == ()


@pytest.mark.parametrize(("cell", "code"), [(1e300, "out-of-range"), ({}, "unsupported-type")])
def test_an_error_in_late_partitions_is_one_finding_and_leaves_no_output(split, cell, code):
    def spoil(part):
        cells = [cell if row in (333, 555) else 1.5 for row in part.index]
        return part.assign(x=pd.Series(cells, part.index, object))

    frame = split(FRAME).map_partitions(spoil, meta=FRAME.astype({"x": object})[:0])
    assert refusal(code, nbfeed.write_tfrecord, "d", frame).rows == (333, 555)
    assert the(code, nbfeed.check(frame)).count == 2
    assert os.listdir() == []


def test_calls_that_dask_data_cannot_serve_say_what_to_do(split):
    with pytest.raises(ValueError, match="repartition"):
        nbfeed.write_tfrecord("d", split(FRAME), shards=2)
    with pytest.raises(TypeError, match="same partitions"):
        nbfeed.check(split(FRAME), np.arange(600))
    with pytest.raises(TypeError, match="head"):
        nbfeed.Feed(split(FRAME))


@pytest.mark.parametrize(
    "derive", [lambda f: f[["x", "y"]].dropna(), lambda f: f[["x", "y"]].sort_values("x")]
)
def test_partitions_that_dask_would_join_stay_shards(split, derive):
    split(FRAME.assign(**{f"c{n}": FRAME.x for n in range(20)})).to_parquet("in")
    frame = derive(needs("dask.dataframe").read_parquet("in"))
    result = nbfeed.write_tfrecord("d", frame[["x"]], frame["y"])
    assert len(result.paths) == 6
    assert content(result) == content(nbfeed.write_tfrecord("s", FRAME[["x", "y"]], "y"))


@pytest.mark.parametrize("filesystem", ["fsspec", "arrow"])
@pytest.mark.parametrize(
    "derive",
    [
        lambda f: (f[["x", "y"]], "y"),
        lambda f: (f.drop(columns=["word", "y"]), f["y"]),
        lambda f: (f[f.y > 0].assign(z=f.x * 2)[["x", "z"]],),
    ],
)
def test_parquet_columns_that_are_not_exported_are_not_read(split, derive, filesystem):
    split(FRAME).to_parquet("in")
    for path in Path("in").iterdir():  # so that to read the column would raise
        stored = pq.read_metadata(path).row_group(0).column(1)
        assert stored.path_in_schema == "word"
        with path.open("r+b") as file:
            file.seek(stored.dictionary_page_offset)
            file.write(b"\xff" * stored.total_compressed_size)
    frame = needs("dask.dataframe").read_parquet(os.path.abspath("in"), filesystem=filesystem)
    with pytest.raises(OSError, match="thrift"):
        frame.compute()
    result = nbfeed.write_tfrecord("d", *derive(frame))
    assert len(result.paths) == 6
    whole = FRAME.loc[frame[["x"]].compute().index]  # Arrow lists the files in any order
    assert content(result) == content(nbfeed.write_tfrecord("s", *derive(whole)))
    assert nbfeed.check(*derive(frame)) == nbfeed.check(*derive(whole))


@pytest.mark.parametrize(
    "mix",
    [
        lambda f: f.shuffle("word", ignore_index=True),
        lambda f: f[f.x.map(lambda _: random.random() < 0.5, meta=("x", bool))],
        lambda f: f.map_partitions(lambda part: part.sample(frac=1, ignore_index=True)),
    ],
)
@pytest.mark.parametrize("features", [lambda f: f[["x"]], lambda f: f.rename(columns={"y": "n"})])
def test_x_and_y_stay_paired_after_a_step_that_is_not_repeatable(split, mix, features):
    split(FRAME.assign(y=np.arange(600))).to_parquet("in")
    frame = mix(needs("dask.dataframe").read_parquet("in"))
    nbfeed.write_tfrecord("d", features(frame), frame["y"])
    written = nbfeed.read_tfrecord("d")
    assert len(written) > 200
    assert (written.x * 4 == written.y).all()


CELLS = {
    "ndarray": np.arange(2.0),
    "list": [1, 2],
    "dict": {"k": 1},
    "bytes": b"plain",
    "int": 7,
}


def with_cells(cell):
    return FRAME.assign(c=pd.Series([None] + [cell] * 599, dtype=object))


@pytest.mark.parametrize("kind", CELLS)
def test_cells_that_dask_has_turned_to_text_are_refused(split, kind):
    frame = split(with_cells(CELLS[kind]))
    with pytest.raises(nbfeed.DataError, match=rf"'c' held {kind} .*dataframe\.convert-string"):
        nbfeed.write_tfrecord("d", frame, ignore=["missing-values"])
    assert not os.listdir()
    assert the("misread-table", nbfeed.check(frame)).keys == ("c",)


@pytest.mark.parametrize(
    ("derive", "keys"),
    [
        (lambda f: (f[f.x > 9].rename(columns={"c": "d"}),), ["d"]),
        (lambda f: (f.map_partitions(lambda part: part),), ["c"]),
        (lambda f: (f[["x"]], f["c"]), ["c"]),
        (lambda f: (f.categorize(["c"]),), ["c"]),
        (lambda f: (f.drop(columns="c"),), []),
        (lambda f: (f.assign(c=f.word),), []),
        (lambda f: (f.assign(c=f.c.str.len()),), []),
    ],
)
def test_the_error_follows_the_column(split, derive, keys):
    report = nbfeed.check(*derive(split(with_cells([1, 2]))))
    assert [
        finding.keys[0] for finding in report.findings if finding.code == "misread-table"
    ] == keys


@pytest.mark.parametrize("how", ["from_map", "from_delayed"])
def test_cells_that_are_made_lazily_are_found_too_and_are_made_once(how):
    frames, made, whole = needs("dask.dataframe"), [], with_cells([1, 2])

    def part(start):
        made.append(start)
        return whole[start : start + 300]

    if how == "from_map":
        frame = frames.from_map(part, [0, 300], meta=whole[:0])
    else:
        frame = frames.from_delayed(list(map(needs("dask").delayed(part), [0, 300])), whole[:0])
    assert the("misread-table", nbfeed.check(frame)).keys == ("c",)
    assert sorted(made) == [0, 300]


def test_bytes_that_dask_cannot_turn_to_text_are_refused(split):
    frame = split(with_cells(b"\xff"))
    finding = refusal("misread-table", nbfeed.write_tfrecord, "d", frame)
    assert "dataframe.convert-string" in finding.message


@pytest.mark.parametrize("text", ["[0. 1.]", "[1, 2]", '{"k": 1}', "b'a'"])
def test_text_that_only_looks_like_other_cells_is_left_alone(split, text):
    assert "misread-table" not in codes(nbfeed.check(split(with_cells(text))))


def test_with_the_conversion_off_cells_keep_their_values(split):
    with needs("dask").config.set({"dataframe.convert-string": False}):
        frame = split(with_cells(np.arange(2.0))[1:])
    assert codes(nbfeed.write_tfrecord("d", frame)) == []
    assert nbfeed.read_tfrecord("d").c[0].tolist() == [0, 1]
