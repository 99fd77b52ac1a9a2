import numpy as np
import pandas as pd
import pytest
from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st
from support import judge, wire
from support.views import ask, export, refused

import nbfeed

ROW = {
    "id": [-(2**63)],
    "flag": [True],
    "x": [[0.1, np.inf]],
    'é"\n': ['naïve "quoted"\n'],
    "bytes": [b"\xff\x00"],
    "grid": np.arange(4).reshape(1, 2, 2),
    "when": pd.to_datetime(["2020-01-01"]).as_unit("s"),
    "absent": [None],
}


def test_the_bytes_are_the_export_s_and_tensorflow_parses_the_text_to_the_same_example(tf):
    view = ask(nbfeed.inspect(ROW), "example", row=0)
    (path,) = nbfeed.write_tfrecord("a", ROW, ignore=["missing-values", "non-finite"]).paths
    spans = [span for line in view["lines"] for span in line["spans"]]
    assert bytes.fromhex("".join(span["hex"] for span in spans)) == path.read_bytes()
    assert [span["start"] for span in spans[1:]] == [s["start"] + s["size"] for s in spans[:-1]]
    parsed = text_format.Parse(
        "\n".join(line["text"] for line in view["lines"]), tf.train.Example()
    )
    assert parsed == tf.train.Example.FromString(judge.records(tf, [path])[0])


def test_values_that_change_on_the_way_are_marked():
    view = ask(nbfeed.inspect(ROW), "example", row=0)
    assert [(line["change"], line["is_lossy"]) for line in view["lines"] if line["change"]] == [
        ("True and False become 1 and 0", False),
        ("shape (2, 2) is flattened row by row", False),
        ("2020-01-01T00:00:00 becomes a count of [s] since 1970 in UTC", False),
        ("float32 rounds 0.1 to 0.10000000149011612", True),
    ]
    assert "'absent'" in view["note"]


def test_a_long_list_says_how_much_is_left_out():
    view = ask(nbfeed.inspect({"v": np.full((1, 1000), 300)}), "example", row=0)
    assert view["lines"][2]["spans"][-1]["meaning"] == "Not shown: 984 more values, in 1,968 bytes."


def record_on_screen(widget, row):
    lines = ask(widget, "example", row=row)["lines"]
    return bytes.fromhex("".join(span["hex"] for line in lines for span in line["spans"]))[12:-4]


@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_feed_s_and_an_input_function_s_rows_are_those_that_are_exported(tf, is_mapped):
    frame = pd.DataFrame({"a": np.arange(9.0), "n": pd.array([1.5, None, 2] * 3), "y": range(9)})
    feed = nbfeed.Feed(frame, "y", batch_size=3).shard(2, 1)
    if is_mapped:
        feed = feed.map(lambda x, y: ({"a": x["a"] - x["a"].mean()}, y))
    stored = judge.records(tf, nbfeed.write_tfrecord("a", feed, ignore=["missing-values"]).paths)
    assert [record_on_screen(nbfeed.inspect(feed), row) for row in (1, 3, 5, 7)] == stored
    assert [record_on_screen(nbfeed.inspect(lambda: feed), row) for row in range(4)] == stored


def texts_of(payload):
    view = ask(nbfeed.inspect(wire.write("t", payload)), "example", row=0)
    spans = [span for line in view["lines"] for span in line["spans"]]
    assert [span["start"] for span in spans] == [0, *np.cumsum([s["size"] for s in spans[:-1]])]
    assert sum(span["size"] for span in spans) == len(payload) + 16
    return ["  " * line["depth"] + line["text"] for line in view["lines"][2:-1]]


def test_another_proto_is_shown_by_its_field_numbers(tf):
    event = tf.compat.v1.Event(wall_time=1.5, step=-7)
    event.summary.value.add(tag="loss", simple_value=0.25)
    assert texts_of(event.SerializeToString()) == [
        "1: 1.5",
        "2: -7",
        "5 {",
        '  1 { 1: "loss" 2: 0.25 }',
        "}",
    ]


def test_examples_inside_another_proto_keep_their_names():
    assert texts_of(wire.field(2, wire.example(a=wire.ints(4)))) == [
        "2 {",
        "  features {",
        '    feature { key: "a" value { int64_list { value: [4] } } }',
        "  }",
        "}",
    ]


messages = st.recursive(
    st.binary(max_size=9) | st.sampled_from([b"\x08\x01", b"\x0d1234", wire.example(a=b"")]),
    lambda inner: st.lists(st.builds(wire.field, st.integers(1, 3), inner), max_size=3).map(
        b"".join
    ),
)


@pytest.mark.slow
@given(payload=messages)
def test_any_record_is_covered_once_by_its_spans(payload):
    texts_of(payload)


def test_a_huge_or_deep_message_gives_a_short_outline():
    deep = b"\x08\x01"
    for _ in range(2000):
        deep = wire.field(3, deep)
    for payload in (deep, wire.field(3, b"\x08\x01" * 500) * 500):
        assert len(texts_of(payload)) < 110


def test_a_row_is_not_shown_as_its_source_row_when_a_map_drops_rows():
    odd = nbfeed.Feed({"n": np.arange(8)}, batch_size=4).map(lambda x: {"n": x["n"][1::2]})
    widget = nbfeed.inspect(odd)
    assert "row 1 of what batch 1 becomes" in ask(widget, "example", row=5)["note"]
    assert record_on_screen(widget, 5) == wire.example(n=wire.ints(7))
    assert "leaves no row 7" in refused(widget, "example", row=7)


def test_a_shard_opens_on_its_first_row():
    feed = nbfeed.Feed({"n": np.arange(20)}, batch_size=20).shard(4, 1)
    rows = feed.rows(0).tolist()
    for item in (feed, feed.map(dict)):
        widget = nbfeed.inspect(item)
        assert ask(widget, "example", row=0)["row"] == rows[0] != 0
        assert ask(widget, "example", row=rows[1] - 1, is_backwards=True)["row"] == rows[0]
        assert ask(widget, "example", row=19)["row"] == rows[-1]


def test_a_bucketed_and_padded_row_is_the_record_that_an_export_writes():
    lists = [list(range(1, 2 + 7 * n % 9)) for n in range(12)]
    feed = nbfeed.Feed({"id": np.arange(12), "t": lists}, batch_size=4, shuffle=True, seed=0)
    export(widget := nbfeed.inspect(feed.bucket("t").pad({"t": 0})), "out.tfr")
    stored = nbfeed.read_tfrecord("out.tfr")
    for row, padded in zip(stored["id"].tolist(), stored["t"], strict=True):
        text = " ".join(line["text"] for line in ask(widget, "example", row=row)["lines"])
        assert f"value: [{row}]" in text
        assert f"value: {padded.tolist()}" in text
