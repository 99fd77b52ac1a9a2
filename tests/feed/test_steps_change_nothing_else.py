"""`map(identity)`, or padding one column, changes nothing else in batches, checks or an export."""

import datetime as dt
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import judge, wire
from support.judge import plain
from support.tools import needs
from support.wire import example, floats, ints, strings

import nbfeed
from nbfeed import Feed, read_tfrecord, write_tfrecord

pytestmark = pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")

small = st.integers(-100, 100)
halves = small.map(lambda n: n / 2)
words = st.sampled_from(["a", "b", "é", ""])
moments = small.map(lambda n: dt.datetime(2024, 6, 1) + dt.timedelta(hours=n))

# Each kind of column: its cells, and the container that they go into.
KINDS = {
    "float32": (halves | st.just(np.nan), lambda cells: np.array(cells, "f4")),
    "floats or None": (halves | st.none(), list),
    "Int8": (small | st.none(), lambda cells: pd.array(cells, "Int8")),
    "boolean": (st.booleans() | st.none(), lambda cells: pd.array(cells, "boolean")),
    "text": (words | st.none(), list),
    "bytes": (st.binary(max_size=3) | st.none(), list),
    "category": (words | st.none(), lambda cells: pd.Categorical(cells, ["b", "é", "a", "", "z"])),
    "zoned": (moments | st.none(), lambda cells: pd.DatetimeIndex(cells, tz="Asia/Tokyo")),
    "decimal": (halves.map(Decimal) | st.none(), list),
    "lists of text": (st.lists(words, max_size=2) | st.none(), list),
    "lists of pairs": (st.lists(st.lists(small, min_size=2, max_size=2), max_size=2), list),
    "Arrow lists": (st.lists(small, max_size=2), lambda c: pa.array(c, pa.list_(pa.int16()))),
    "dicts": (st.fixed_dictionaries({"u": small}, optional={"v": words}), list),
    "nothing": (st.none(), list),
}


@st.composite
def feeds(draw):
    rows = draw(st.integers(1, 9))

    def column(cells, container=list):
        return container(draw(st.lists(cells, min_size=rows, max_size=rows)))

    kinds = draw(st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=4, unique=True))
    x = {kind: column(*KINDS[kind]) for kind in kinds}
    x["tokens"] = column(st.lists(small, max_size=3), lambda c: [np.array(t, "i2") for t in c])
    y = draw(st.sampled_from([None, kinds[0], (kinds[0],)]))
    if draw(st.booleans()):
        write_tfrecord("source", x, y, overwrite=True)
        x, y = "source", None
    options = {"batch_size": draw(st.integers(1, 5)), "num_epochs": draw(st.integers(1, 2))}
    return Feed(x, y, shuffle=draw(st.booleans()), seed=0, **options)


def identity(*parts):
    return parts if len(parts) > 1 else parts[0]


def exported(feed):
    result = write_tfrecord("out", feed, overwrite=True)
    described = json.loads(Path("_out.nbfeed.json").read_text())
    return result, {column["key"]: column for column in described["columns"]}


def described(batches, but=()):
    def arrays(part):
        if isinstance(part, dict):
            return {key: arrays(array) for key, array in part.items() if key not in but}
        return (
            [arrays(item) for item in part]
            if isinstance(part, tuple)
            else (part.dtype, plain(part))
        )

    return [arrays(batch) for batch in batches]


def about_other_columns(feed):
    return [finding for finding in nbfeed.check(feed).findings if "tokens" not in finding.keys]


@pytest.mark.slow
@given(feeds())
def test_an_identity_map(feed):
    mapped = feed.map(identity)
    assert described(mapped) == described(feed)
    assert nbfeed.check(mapped) == nbfeed.check(feed)
    result, columns = exported(feed)
    stored = Path("out").read_bytes()
    again, columns_again = exported(mapped)
    assert (Path("out").read_bytes(), columns_again) == (stored, columns)
    assert [(f.code, f.keys, f.count) for f in again.findings] == [
        (f.code, f.keys, f.count) for f in result.findings
    ]


@pytest.mark.slow
@given(feeds(), st.sampled_from(["pad", "map, then pad", "pad, then map"]))
def test_padding_one_column(feed, order):
    padded = feed.map(identity) if order == "map, then pad" else feed
    padded = padded.pad({"tokens": -1}, 3)
    padded = padded.map(identity) if order == "pad, then map" else padded
    touched = ["tokens", "tokens_mask"]
    assert described(padded, but=touched) == described(feed, but=touched)
    assert about_other_columns(padded) == about_other_columns(feed)
    _, columns = exported(feed)
    before = read_tfrecord("out")
    _, columns_after = exported(padded)
    after = read_tfrecord("out")
    pd.testing.assert_frame_equal(after.drop(columns=touched), before.drop(columns="tokens"))
    assert columns_after.pop("tokens") == {"key": "tokens", "dtype": "int16", "shape": [3]}
    assert columns_after.pop("tokens_mask")["dtype"] == "bool"
    assert columns_after == {key: column for key, column in columns.items() if key != "tokens"}
    kept = [row[mask] for row, mask in zip(after.tokens, after.tokens_mask, strict=True)]
    assert plain(kept) == plain(list(before.tokens))


TOKENS_AND_TAGS = {"tok": [[1, 2], [3]] * 65, "tags": [["a"], ["b", "c"]] * 64 + [[], []]}


def through_dask(columns):
    with needs("dask").config.set({"dataframe.convert-string": False}):
        return needs("dask.dataframe").from_pandas(pd.DataFrame(columns), chunksize=2)


@pytest.mark.parametrize("shards", [None, 3])
@pytest.mark.parametrize("step", [1, -1], ids=["empty last", "empty first"])
@pytest.mark.parametrize("way", ["pad", "map", "dask"])
def test_lists_that_are_all_empty_in_one_part_take_the_type_of_the_rest(way, step, shards, tf):
    columns = {key: cells[::step] for key, cells in TOKENS_AND_TAGS.items()}
    x = {
        "pad": lambda: Feed(columns, batch_size=2).pad({"tok": 0}),
        "map": lambda: Feed(columns, batch_size=2).map(lambda x: {"tags": plain(x["tags"])}),
        "dask": lambda: through_dask(columns),
    }[way]()
    result = write_tfrecord("t.gz", x, shards=None if way == "dask" else shards)
    assert plain(list(read_tfrecord("t.gz").tags)) == columns["tags"]
    parsed = [plain(row["tags"]) for row in judge.run_parse_code(result.parse_code())]
    assert parsed == [[tag.encode() for tag in tags] for tags in columns["tags"]]


def test_a_column_that_a_map_changes_in_place_is_stored_as_changed():
    def spoil(x):
        if 2 in x["n"]:
            x["when"][:] = np.datetime64("2000-01-01")
            x["small"][-1] = 1000
            x["tokens"][0][:] = 9
            x["user"][0]["age"] = 99
        return x

    x = {
        "n": np.arange(4),
        "when": pd.date_range("2024-01-01 09:00", periods=4, tz="Asia/Tokyo", unit="s"),
        "small": pd.array([1, None, 3, 4], "Int8"),
        "tokens": [[1], [1, 2], [3], [4, 5]],
        "user": [{"age": age} for age in range(4)],
    }
    write_tfrecord("t", Feed(x, batch_size=2).map(spoil))
    stored = read_tfrecord("t")
    assert stored.when.dt.year.tolist() == [2024, 2024, 2000, 2000]
    assert stored.small.tolist() == [1, pd.NA, 3, 1000]
    assert plain(list(stored.tokens)) == [[1], [1, 2], [9], [4, 5]]
    assert stored["user/age"].tolist() == [0, 1, 99, 3]
    assert x["user"][2] == {"age": 2}


def test_a_renamed_column_keeps_its_type_and_a_raw_one_its_encoding():
    x = {"when": pd.date_range("2024", periods=2, tz="Asia/Tokyo"), "exact": [0.1, 0.2]}
    write_tfrecord("a", x, encodings={"exact": "raw"})
    write_tfrecord("b", Feed("a").map(lambda x: {"time": x["when"], "exact": x["exact"] * 3}))
    assert read_tfrecord("b").to_dict("list") == {
        "time": list(x["when"]),
        "exact": [0.1 * 3, 0.2 * 3],
    }


def test_feature_lists_survive_a_step_on_another_column(tf, codec):
    steps = [[floats(1, 2), floats(), floats(3)], []]
    words = wire.feature_lists(w=[strings(b"x", b"y")])
    wire.write(
        "in",
        example(t=ints(1, 2)) + wire.feature_lists(t=steps[0]) + words,
        example(t=ints(3)) + wire.feature_lists(t=steps[1]),
    )
    write_tfrecord("same", Feed("in").map(identity))
    assert Path("same").read_bytes() == Path("in").read_bytes()
    result = write_tfrecord("padded", Feed("in").pad({"t": 0}), ignore="missing-values")
    before, after = (
        list(map(tf.train.SequenceExample.FromString, judge.records(tf, [name])))
        for name in ("in", "padded")
    )
    assert [item.feature_lists for item in after] == [item.feature_lists for item in before]
    parsed = plain(list(judge.run_parse_code(result.parse_code())))
    assert [(row["t"], row["t_sequence"]) for row in parsed] == [
        ([1, 2], [[1, 2], [], [3]]),
        ([3, 0], []),
    ]
    assert Feed("in").pad({"w": ""}).batch(0)["w"].tolist() == [[["x", "y"]], [["", ""]]]


def test_a_map_may_fill_the_same_buffer_for_each_batch_and_add_single_values():
    buffer, doubled = np.zeros(100), {"a": np.arange(20_000.0) * 2}
    feed = Feed({"a": np.arange(20_000.0)}, batch_size=100)
    feed = feed.map(lambda x: {"a": np.multiply(x["a"], 2, out=buffer)})
    write_tfrecord("t", feed)
    assert np.array_equal(read_tfrecord("t").a, doubled["a"])
    (finding,) = nbfeed.compare(feed.map(lambda x: x | {"rate": 0.1}), doubled).findings
    assert (finding.code, finding.count) == ("split-overlap", 20_000)


@pytest.mark.parametrize("container", [list, tuple])
def test_one_array_for_each_row_is_rows_and_the_map_runs_once_a_batch(container):
    calls = []

    def by_row(x, y):
        calls.append(len(y))
        return container(np.array([n, 10 * n]) for n in x), y

    write_tfrecord("t", Feed(range(4), range(4), batch_size=2).map(by_row))
    assert plain(list(read_tfrecord("t").features)) == [[0, 0], [1, 10], [2, 20], [3, 30]]
    assert calls == [2, 2]


def test_a_batch_never_holds_the_user_s_own_bytearray():
    assert type(next(iter(Feed([bytearray(b"a"), None])))[0]) is bytes


@pytest.mark.parametrize(("suffix", "is_loaded"), [("jpg", True), ("jpg", False), ("tif", False)])
def test_a_map_gets_whole_images_and_cannot_change_the_user_s(suffix, is_loaded):
    def shrink(batch):
        for image in batch["image"]:
            assert (type(image), image.filename) == (type(original), original.filename)
            assert getattr(image, "n_frames", 1) == 1 + len(pages)
            image.thumbnail((5, 5))
        return batch

    pages = [Image.new("RGB", (20, 20), "red")] if suffix == "tif" else []
    Image.new("RGB", (20, 20)).save(f"a.{suffix}", save_all=bool(pages), append_images=pages)
    with Image.open(f"a.{suffix}") as original:
        if is_loaded:
            original.load()
        (batch,) = Feed({"image": [original]}).map(shrink)
        assert bool(original.tile) != is_loaded
        assert (batch["image"][0].size, original.size) == ((5, 5), (20, 20))
