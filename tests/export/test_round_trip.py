"""Every column type goes out as TensorFlow expects, and comes back the same."""

import datetime as dt
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import judge
from support.judge import plain
from support.strategies import TIMES, arguments, tables
from support.tools import needs

import nbfeed

pytestmark = pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")

layouts = st.fixed_dictionaries(
    {
        "compression": st.sampled_from([None, "gzip", "ZLIB"]),
        "shards": st.sampled_from([None, 1, 3]),
    }
)


def export(table, **options):
    x, encodings = arguments(table)
    return nbfeed.write_tfrecord("t.tfrecord", x, encodings=encodings, overwrite=True, **options)


def flat(cell, case):
    if cell is None:
        return None
    array = np.asarray(cell, object if case.dtype in ("text", "bytes") else None).ravel()
    values = (array.view(np.int64) if case.dtype in TIMES else array).tolist()
    return [value.encode() if isinstance(value, str) else value for value in values]


@given(table=tables(), layout=layouts)
def test_tensorflow_reads_the_source_values(tf, codec, table, layout):
    result = export(table, **layout, ignore=["lossy-float"])
    rows = judge.rows(tf, result.paths, (layout["compression"] or "").upper())
    for key, case in table.items():
        assert plain([row.get(key) for row in rows]) == plain(case.on_wire)


@pytest.mark.slow
@given(table=tables(), layout=layouts)
def test_an_export_reads_back_as_the_feed_gives_it(codec, table, layout):
    export(table, **layout)
    records = nbfeed.open_tfrecord("t.tfrecord")
    assert records.verify().findings == ()
    x, y = records.to_arrays()
    fed, batches = nbfeed.Feed(arguments(table)[0]).batch(0), list(records.batches(2))
    arrow, frame = records.to_arrow(), records.to_pandas()
    assert y is None
    assert list(x) == arrow.column_names == list(frame.columns) == list(table)
    for key, case in table.items():
        assert (x[key].dtype, x[key].shape) == (fed[key].dtype, fed[key].shape)
        assert plain(np.concatenate([batch[key] for batch in batches])) == plain(x[key])
        for column in (
            x[key],
            *(nbfeed.Feed({"a": c}).batch(0)["a"] for c in (arrow[key], frame[key])),
        ):
            for cell, expected in zip(column, case.stored, strict=True):
                assert (
                    pd.isna(cell)
                    if expected is None
                    else plain(flat(cell, case)) == plain(expected)
                )


@given(table=tables(), layout=layouts)
def test_the_parse_code_gives_the_source_values(tf, table, layout):
    result = export(table, **layout)
    rows = list(judge.run_parse_code(result.parse_code()))
    assert len(rows) == result.rows
    for key, case in table.items():
        for row, expected in zip(rows, case.stored, strict=True):
            if None in case.cells:
                assert bool(row[f"{key}_present"]) == (expected is not None)
            if expected is not None:
                assert plain(tf.reshape(row[key], [-1])) == plain(expected)
                assert row[key].shape.is_compatible_with(case.shape)


@given(table=tables())
def test_both_codecs_write_the_same_bytes(monkeypatch, table):
    needs("nbfeed.records._kernel")
    written = {}
    for name in ("kernel", "reference"):
        monkeypatch.setenv("NBFEED_CODEC", name)
        assert export(table).codec == name
        written[name] = Path("t.tfrecord").read_bytes()
    assert written["kernel"] == written["reference"]


FRAME = pd.DataFrame(
    {
        "flag": [True, False, True],
        "tiny": np.array([-128, 0, 127], np.int8),
        "id": [2**53 + 1, -(2**63), 2**63 - 1],
        "half": np.array([0.5, np.nan, -2], np.float16),
        "double": [0.5, np.nan, np.inf],
        "nullable": pd.array([1, None, 2**62 + 1], "Int64"),
        "full": pd.array([1, 2, 3], "UInt8"),
        "maybe": pd.array([True, None, False], "boolean"),
        "masked": pd.array([1.5, None, 2], "Float32"),
        "text": ["é", None, "nul\0"],
        "objects": pd.Series(["a", None, ""], dtype=object),
        "string": pd.array(["a", None, "c"], "string[python]"),
        "arrow_string": pd.array(["a", None, "c"], "string[pyarrow]"),
        "arrow_int": pd.array([1, None, 3], "int16[pyarrow]"),
        "arrow_list": pd.array([[1], None, []], pd.ArrowDtype(pa.list_(pa.int32()))),
        "bytes": [b"\xff\0\0", b"", None],
        "size": pd.Categorical(["S", None, "L"], ["S", "M", "L"], ordered=True),
        "code": pd.Categorical([30, 10, None]),
        "when": pd.to_datetime(["2024-03-31 01:30:00.000000001", None, "1969-01-01 00:00:00.0"]),
        "zoned": pd.to_datetime(["2024-03-31 03:30", None, "2024-01-01 00:00"]).tz_localize(
            "Europe/Paris"
        ),
        "offset": pd.to_datetime(["2024-01-01T00:00+05:30"] * 3),
        "day": [dt.date(1, 1, 1), None, dt.date(2024, 2, 29)],
        "wait": pd.to_timedelta([1, None, -3], "s"),
        "pairs": [[1, 2], [3, 4], [5, 6]],
        "tokens": [["a"], [], None],
        "loose": pd.Series([1, None, 3], dtype=object),
        "nothing": [None, None, None],
    }
)


def test_a_frame_comes_back_with_its_dtypes_and_order(codec):
    before = FRAME.copy()
    nbfeed.write_tfrecord("t.tfrecord", FRAME, shards=2)
    pd.testing.assert_frame_equal(nbfeed.read_tfrecord("t.tfrecord"), FRAME, check_exact=True)
    pd.testing.assert_frame_equal(FRAME, before)


def test_a_frame_with_no_rows_keeps_its_columns():
    empty = FRAME.loc[[], FRAME.dtypes != np.dtype(object)].reset_index(drop=True)
    assert nbfeed.write_tfrecord("t.tfrecord", empty).rows == 0
    pd.testing.assert_frame_equal(nbfeed.read_tfrecord("t.tfrecord"), empty)


def test_an_arrow_table_comes_back_with_its_types():
    table = pa.table(
        {
            "text": ["a", None],
            "lists": [[1.5], []],
            "fixed": pa.array([[1, 2], None], pa.list_(pa.int8(), 2)),
            "dictionary": pa.array(["x", "y"]).dictionary_encode(),
            "date": pa.array([1, None], pa.date32()),
            "stamp": pa.array([1, 2], pa.timestamp("ms", "Asia/Tokyo")),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(8).reshape(2, 2, 2)),
        }
    )
    nbfeed.write_tfrecord("t.tfrecord", table)
    assert nbfeed.open_tfrecord("t.tfrecord").to_arrow().equals(table)


def test_times_and_decimals_are_stored_as_plain_numbers(tf):
    x = {
        "zoned": [dt.datetime(1970, 1, 1, 1, 0, 2, tzinfo=dt.timezone(dt.timedelta(hours=1)))],
        "day": [dt.date(1970, 1, 11)],
        "wait": [dt.timedelta(milliseconds=3)],
        "price": [Decimal("0.25")],
        "arrow_price": pa.array([Decimal("1.50")]),
    }
    assert judge.rows(tf, nbfeed.write_tfrecord("t.tfrecord", x).paths) == [
        {"zoned": [2_000_000], "day": [10], "wait": [3000], "price": [0.25], "arrow_price": [1.5]}
    ]


@pytest.mark.parametrize(
    ("x", "y", "keys"),
    [
        (np.eye(2), None, ["features"]),
        (np.eye(2), np.array([[1], [2]]), ["features", "target"]),
        ({"target": [1, 2]}, [3, 4], ["target", "target_1"]),
        ({"b": [1, 2], "a": [3, 5]}, {"z": [0, 1], "c": [7, 6]}, ["b", "a", "z", "c"]),
        ({"a": [1, 2]}, pd.Series([3, 4], name="label"), ["a", "label"]),
    ],
)
def test_x_and_y_come_back_nested_as_they_went_in(x, y, keys):
    nbfeed.write_tfrecord("t.tfrecord", x, y)
    records = nbfeed.open_tfrecord("t.tfrecord")
    assert list(records.schema) == keys
    assert plain(records.to_arrays()) == plain(
        (x, y if y is None or isinstance(y, dict) else np.asarray(y))
    )
    assert plain(next(records.batches(9))) == plain(nbfeed.Feed(x, y).batch(0))


def test_float64_is_rounded_and_said_to_be_unless_raw():
    x = {"ratio": np.array([0.123456789, 0.5])}
    assert [f.code for f in nbfeed.write_tfrecord("a.tfrecord", x).findings] == ["lossy-float"]
    assert nbfeed.read_tfrecord("a.tfrecord").ratio[0] == 0.12345679104328156
    assert nbfeed.write_tfrecord("b.tfrecord", x, encodings={"ratio": "raw"}).findings == ()
    assert nbfeed.read_tfrecord("b.tfrecord").ratio[0] == 0.123456789


def test_hostile_keys_and_paths_reach_the_parse_code_as_literals(tf):
    key = "a'\"\n\\)]; raise SystemExit  # {0}"
    x = {key: [[1], None], "\n# ": [None, None]}
    result = nbfeed.write_tfrecord('it\'s "odd"\n.tfrecord', x, {"y'": [1, 0]})
    for code in (result.parse_code(), nbfeed.open_tfrecord(result.paths).parse_code()):
        assert plain(list(judge.run_parse_code(code))) == [
            [{key: [1], f"{key}_present": True}, {"y'": 1}],
            [{key: [0], f"{key}_present": False}, {"y'": 0}],
        ]
