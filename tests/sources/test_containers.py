"""Whatever the container, a batch holds the same values."""

import datetime as dt
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.judge import plain
from support.tools import codes, needs, run_python

import nbfeed
from nbfeed import Feed
from nbfeed.columns.chunk import null_where

pytestmark = pytest.mark.filterwarnings("error")

PARIS = (
    pd.Series(pd.to_datetime(["2024-01-01 01:00", None]))
    .dt.as_unit("s")
    .dt.tz_localize("Europe/Paris")
)


@pytest.mark.parametrize(
    ("column", "dtype", "values"),
    [
        (np.array([1, 2], ">i4"), "int32", [1, 2]),
        (np.arange(4)[::2], "int64", [0, 2]),
        (np.array([[1], [2]]), "int64", [[1], [2]]),
        (np.array(["a", "bc"]), "O", ["a", "bc"]),
        (np.ma.array([1, 2], mask=[0, 1]), "O", [1, None]),
        (np.ma.array([[1.0, 2], [3, 4]], mask=[[0, 1], [0, 0]]), "float64", [[1, "NaN"], [3, 4]]),
        ([b"a\0", b"\0"], "O", [b"a\0", b"\0"]),
        ([1, 2.5], "float64", [1, 2.5]),
        ([1.5, None], "float64", [1.5, "NaN"]),
        ([2**53 + 1, np.nan], "O", [2**53 + 1, None]),
        ([True, None], "O", [True, None]),
        (["a", np.nan], "O", ["a", None]),
        ([Decimal("1.5"), None], "float64", [1.5, "NaN"]),
        ([dt.date(2024, 1, 2), None], "M8[D]", [dt.date(2024, 1, 2), None]),
        ([[1, 2], [3, 4]], "int64", [[1, 2], [3, 4]]),
        ([[1], (2, 3)], "O", [[1], [2, 3]]),
        ([np.array([1, 2]), np.array([])], "O", [[1, 2], []]),
        ([np.array(1), np.array(2)], "int64", [1, 2]),
        (pd.Series([[1.0, 2.0], None]), "O", [[1, 2], None]),
        (pd.array([1, 2], "Int16"), "int16", [1, 2]),
        (pd.array([2**63 - 1, None], "Int64"), "O", [2**63 - 1, None]),
        (pd.Categorical(["b", None], ["a", "b"]), "O", ["b", None]),
        (pd.Categorical([30, 10]), "int64", [30, 10]),
        (pd.arrays.SparseArray([0, 3]), "int64", [0, 3]),
        (pd.DataFrame({"a": [1, 2], "b": [3, 4]}), "int64", [[1, 3], [2, 4]]),
        (PARIS, "M8[s]", [dt.datetime(2024, 1, 1), None]),
        (pa.chunked_array([[], [2**63 - 1], [None]], pa.int64()), "O", [2**63 - 1, None]),
        (pa.array([[0], [1, 2], [3, 4]])[1:], "int64", [[1, 2], [3, 4]]),
        (pa.RunEndEncodedArray.from_arrays([2], ["a"]), "O", ["a", "a"]),
        (pa.ListViewArray.from_arrays([2, 0], [1, 2], [1, 2, 3]), "O", [[3], [1, 2]]),
        (pa.DictionaryArray.from_arrays([2, 0], ["a", "b", "a"]), "O", ["a", "a"]),
        (pa.array([["a"], ["b"]], pa.list_(pa.string_view(), 1)), "O", [["a"], ["b"]]),
        (pa.array([b"a", None], pa.binary_view()), "O", [b"a", None]),
        (np.ma.array(["a", "b"], mask=[0, 1]), "O", ["a", None]),
        (np.ma.array([1, 2], "M8[D]", mask=[0, 1]), "M8[D]", [dt.date(1970, 1, 2), None]),
        (pd.MultiIndex.from_tuples([(1, 2), (3, 4)]), "int64", [[1, 2], [3, 4]]),
        (pd.Categorical([None, None], ["a"]).remove_unused_categories(), "O", [None, None]),
        (pa.array(["a", None], pa.string_view()), "O", ["a", None]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_column_has_one_dtype_and_its_own_values_in_every_batch(column, dtype, values):
    feed = Feed({"a": column}, batch_size=1)
    for batches in (list(feed), [feed.batch(0), feed.batch(1)]):
        assert [batch["a"].dtype for batch in batches] == [np.dtype(dtype)] * 2
        assert [plain(batch["a"])[0] for batch in batches] == values


DATA = {"n": [2**53 + 1, 2], "f": [0.5, 1.5], "t": ["a", None], "l": [["x"], []]}


@pytest.mark.parametrize("container", ["pandas", "arrow", "batch", "polars", "duckdb"])
def test_any_table_gives_the_same_batch(container):
    table = pa.table(DATA)
    x = {
        "pandas": lambda: pd.DataFrame(DATA),
        "arrow": lambda: table,
        "batch": lambda: table.to_batches()[0],
        "polars": lambda: needs("polars").DataFrame(
            DATA, schema_overrides={"t": needs("polars").Categorical}
        ),
        "duckdb": lambda: needs("duckdb").from_arrow(table),
    }[container]()
    assert plain(Feed(x).batch(0)) == DATA


def test_a_structured_array_is_a_table_and_labels_become_text():
    x = np.array([(1, [0.5, 1])], [("n", "i2"), ("pair", "f4", 2)])
    assert plain(Feed(x, "n").batch(0)) == [{"pair": [[0.5, 1]]}, [1]]
    assert plain(Feed(pd.DataFrame([[4, 5, 6]]), (2, 0)).batch(0)) == [
        {"1": [5]},
        {"2": [6], "0": [4]},
    ]


@pytest.mark.slow
def test_a_memory_map_is_neither_copied_nor_changed():
    np.lib.format.open_memmap("big.npy", "w+", np.float32, (50_000, 1000)).flush()
    x = {"a": np.load("big.npy", mmap_mode="r")[:, ::2]}
    tracemalloc.start()
    batch = next(iter(Feed(x, shuffle=True)))
    assert nbfeed.check(x).ok
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert type(batch["a"]) is np.ndarray
    assert batch["a"].flags.writeable
    assert peak < 30_000_000


def test_files_takes_one_path_a_row():
    with pytest.raises(TypeError, match="For a folder"):
        nbfeed.files("photos")
    with pytest.raises(TypeError, match="row 1 is 3"):
        nbfeed.files(["a", 3])


def test_importing_nbfeed_loads_nothing_heavy_and_using_it_never_loads_tensorflow():
    run_python("""
        import sys, nbfeed
        assert not {"numpy", "pandas", "pyarrow"} & set(sys.modules)
        for name in nbfeed.__all__:
            getattr(nbfeed, name)
        nbfeed.check({"a": [1]})
        nbfeed.write_tfrecord("t", nbfeed.Feed({"a": [1]})).parse_code()
        nbfeed.read_tfrecord("t")
        nbfeed.inspect("t")
        assert not {"tensorflow", "keras", "torch", "dask"} & set(sys.modules)
    """)


@pytest.mark.parametrize(
    "order", ["import tensorflow; from nbfeed import *", "from nbfeed import *; import tensorflow"]
)
def test_tensorflow_imports_before_or_after_us(tf, order):
    run_python(f"""
        {order}
        theirs = tensorflow.train.Example.FromString(create_example(a=7).SerializeToString())
        assert Example.FromString(theirs.SerializeToString()) == create_example(a=7)
    """)


def test_polars_columns_that_arrow_cannot_carry_keep_their_values():
    pl = needs("polars")
    wide, loose = pl.Series("w", [2**62 + 1, 1], pl.Int128), pl.Series("o", ["a", "b"], pl.Object)
    assert plain(Feed(pl.DataFrame([wide, loose])).batch(0)) == {
        "w": [2**62 + 1, 1],
        "o": ["a", "b"],
    }
    assert plain(Feed(wide, loose).batch(0)) == [[2**62 + 1, 1], ["a", "b"]]
    assert codes(nbfeed.check(pl.Series([{}, {}], dtype=pl.Object))) == ["unsupported-type"]


def test_a_framework_s_tensor_is_an_array(tf):
    assert plain(
        Feed({"a": tf.constant([[1, 2], [3, 4]])}, tf.constant([b"x", b"y"])).batch(0)
    ) == [
        {"a": [[1, 2], [3, 4]]},
        [b"x", b"y"],
    ]


def test_a_feed_follows_a_tensor_whose_memory_moves():
    """A loader with spawned workers moves a tensor to shared memory, and frees its old block."""
    torch = needs("torch")
    tensor = torch.arange(1000.0)
    feed = nbfeed.Feed({"x": tensor}, batch_size=1000)
    tensor.share_memory_().add_(1)
    for same in (feed, pickle.loads(pickle.dumps(feed))):
        assert next(iter(same))["x"].tolist() == list(range(1, 1001))


def test_blanking_cells_of_sliced_text_keeps_the_others():
    text = pa.array(["first", "second", "third"])[1:]
    assert null_where(np.array([True, False]), text).to_pylist() == [None, "third"]
