"""Every kind of input gives the same rows at every entry point."""

import json
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import judge, wire
from support.judge import plain
from support.tools import needs
from support.views import ask, export, shown

import nbfeed
from nbfeed import Feed

pytestmark = pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")

COUNT = 40
ROWS = {
    "label": [n % 3 for n in range(COUNT)],
    "same": [7] * COUNT,
    "size": [np.inf if n == 31 else n / 4 for n in range(COUNT)],
    "word": [f"w{n % 7}" for n in range(COUNT)],
}
TABLE = pa.table(ROWS)
RECORDS = [dict(zip(ROWS, values, strict=True)) for values in zip(*ROWS.values(), strict=True)]


class OnlyAnArray:
    def __init__(self, data):
        self.__arrow_c_array__ = data.__arrow_c_array__


def saved(name, write):
    write(name)
    return name


def json_lines(name):
    with open(name, "w") as file:
        file.writelines(json.dumps(record) + "\n" for record in RECORDS)


def in_a_folder(name):
    os.mkdir(name)
    pq.write_table(TABLE[:25], f"{name}/part-0.parquet")
    pq.write_table(TABLE[25:], f"{name}/part-1.parquet")


def foreign(name):
    wire.write(name, *(nbfeed.create_example(**record).SerializeToString() for record in RECORDS))


def their_examples():
    example = needs("tensorflow").train.Example
    return (example.FromString(item.SerializeToString()) for item in nbfeed.to_examples(ROWS))


def hugging_face():
    backwards = needs("datasets").Dataset.from_dict({key: v[::-1] for key, v in ROWS.items()})
    return backwards.select(range(COUNT)[::-1])


INPUTS = {
    "dict": lambda: ROWS,
    "DataFrame": lambda: pd.DataFrame(ROWS),
    "structured array": lambda: pd.DataFrame(ROWS).to_records(index=False),
    "Arrow table": lambda: TABLE,
    "Arrow stream": lambda: TABLE.to_reader(7),
    "Arrow array interface": lambda: OnlyAnArray(TABLE.to_batches()[0]),
    "columns with that interface": lambda: {k: OnlyAnArray(pa.array(v)) for k, v in ROWS.items()},
    "Polars": lambda: needs("polars").DataFrame(ROWS),
    "Hugging Face": hugging_face,
    "Hugging Face stream": lambda: hugging_face().to_iterable_dataset(),
    "our Examples": lambda: nbfeed.to_examples(ROWS),
    "TensorFlow's Examples": their_examples,
    "export": lambda: saved("in.tfrecord", lambda name: nbfeed.write_tfrecord(name, ROWS)),
    "gzip shards": lambda: saved("in.gz", lambda name: nbfeed.write_tfrecord(name, ROWS, shards=3)),
    "Path": lambda: nbfeed.write_tfrecord("in", ROWS).paths[0],
    "foreign file": lambda: saved("in", foreign),
    "Records": lambda: nbfeed.open_tfrecord(saved("in", foreign)),
    "CSV": lambda: saved("in.csv", lambda name: pd.DataFrame(ROWS).to_csv(name, index=False)),
    "Parquet": lambda: saved("in.parquet", lambda name: pq.write_table(TABLE, name)),
    "Parquet folder": lambda: saved("in", in_a_folder),
    "Feather": lambda: saved("in.feather", pd.DataFrame(ROWS).to_feather),
    "JSON Lines": lambda: saved("in.jsonl", json_lines),
    "npz": lambda: saved("in.npz", lambda name: np.savez(name, **ROWS)),
}
every_input = pytest.mark.parametrize("kind", INPUTS)
EXPECTED_FINDINGS = [("non-finite", ("size",), (31,)), ("constant-column", ("same",), ())]


def found(report):
    return [(finding.code, finding.keys, finding.rows) for finding in report.findings]


def columns_at(rows):
    picked = {key: [values[row] for row in rows] for key, values in ROWS.items()}
    return [picked, picked.pop("label")]


@every_input
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_feed(kind, shuffle):
    options = {"batch_size": 16, "num_epochs": 2, "shuffle": shuffle, "seed": 3}
    feed, order = Feed(INPUTS[kind](), "label", **options), Feed(range(COUNT), **options)
    expected = [columns_at(rows) for rows in order]
    assert plain(list(feed)) == expected
    assert [plain(feed.batch(k)) for k in (4, 0, 2)] == [expected[k] for k in (4, 0, 2)]


@every_input
def test_a_feed_with_targets_of_its_own(kind):
    features, target = Feed(INPUTS[kind](), -np.arange(COUNT), shuffle=True).batch(0)
    assert plain(features) == {key: [v[-row] for row in target] for key, v in ROWS.items()}


@every_input
def test_a_check(kind):
    report = nbfeed.check(INPUTS[kind](), "label")
    assert (found(report), report.left_out) == (EXPECTED_FINDINGS, ())


@every_input
def test_an_export(kind, tf):
    result = nbfeed.write_tfrecord("out", INPUTS[kind](), "label", shards=3)
    stored = [{k: [v.encode() if k == "word" else v] for k, v in r.items()} for r in RECORDS]
    assert judge.rows(tf, result.paths) == stored
    assert [len(judge.records(tf, [path])) for path in result.paths] == [14, 13, 13]
    assert nbfeed.open_tfrecord("out").schema["label"].target


@every_input
def test_examples(kind):
    expected = [nbfeed.create_example(**record) for record in RECORDS]
    assert list(nbfeed.to_examples(INPUTS[kind]())) == expected


@every_input
def test_a_comparison(kind):
    report = nbfeed.compare(INPUTS[kind](), {"word": ["w3", "new", "w6"]}, id="word")
    (overlap,) = [finding for finding in report.findings if finding.code == "split-overlap"]
    assert overlap.rows == (0, 2)


@every_input
def test_the_widget(kind):
    widget = nbfeed.inspect(INPUTS[kind](), "label", batch_size=16)
    assert found(widget.report) == EXPECTED_FINDINGS
    assert shown(ask(widget, "page", start=38)) == {
        key: list(map(str, values[38:])) for key, values in ROWS.items()
    }
    assert plain(widget.feed.batch(2)) == columns_at(range(32, 40))
    assert shown(ask(widget, "batch", number=1)["stages"][0]["page"])["size"][0] == "4.0"
    assert ask(widget, "feed_map")["batches"][2]["counts"] == [3, 2, 3]
    assert ask(widget, "estimate", in_batch_order=False)["rows"] == "40 rows"
    assert any('"w4"' in line["text"] for line in ask(widget, "example", row=11)["lines"])
    assert export(widget, "out")["phase"] == "done"
    assert nbfeed.read_tfrecord("out").to_dict("list") == ROWS


def tf_dataset():
    numbers = {key: ROWS[key] for key in ("same", "size")}
    return needs("tensorflow").data.Dataset.from_tensor_slices((numbers, ROWS["label"]))


def data_loader(batch_size):
    rows = [({key: r[key] for key in ("same", "size")}, r["label"]) for r in RECORDS]
    return needs("torch.utils.data").DataLoader(rows, batch_size)


PIPELINES = {
    "Dataset": lambda: tf_dataset().batch(16),
    "Dataset of rows": tf_dataset,
    "Dataset of unknown length": lambda: tf_dataset().filter(lambda x, y: y < 9).batch(16),
    "DataLoader": lambda: data_loader(16),
    "DataLoader of rows": lambda: data_loader(None),
}


@pytest.mark.parametrize("kind", PIPELINES)
def test_a_pipeline_is_checked_inspected_and_compared(kind):
    pipeline = PIPELINES[kind]()
    widget = nbfeed.inspect(pipeline)
    for report in (nbfeed.check(pipeline), widget.report):
        assert (found(report), report.left_out) == (EXPECTED_FINDINGS, ())
    assert shown(ask(widget, "page", start=38))["size"] == ["9.5", "9.75"]
    assert shown(ask(widget, "batch", number=0)["stages"][0]["page"])["target"][:3] == list("012")
    (overlap,) = nbfeed.compare(pipeline, pipeline).findings
    assert (overlap.code, overlap.count) == ("split-overlap", COUNT)


def test_the_report_says_which_batches_were_not_read():
    endless = tf_dataset().repeat().batch(16)
    report = nbfeed.check(endless)
    assert report.left_out == ("duplicate-rows", "all after the first 1,000 batches")
    assert [finding.code for finding in report.findings] == ["non-finite", "constant-column"]
    first = nbfeed.check(tf_dataset().batch(16), steps=1)
    assert [finding.code for finding in first.findings] == ["constant-column"]
    assert "all after the first 1 batch" in repr(first)
    assert nbfeed.check(tf_dataset().batch(16), steps=3).left_out == ()
    assert (
        "all after the first 2 batches"
        in ask(nbfeed.inspect(endless, steps=2), "state")["left_out"]
    )


def test_a_pipeline_that_raises_is_a_finding(tf):
    failing = tf_dataset().batch(16).map(lambda x, y: tf.debugging.check_numerics(x["size"], "no"))
    for report in (nbfeed.check(failing), nbfeed.inspect(failing).report):
        assert [finding.code for finding in report.findings] == ["input-fn-failed"]
        assert "at batch 1" in report.findings[0].message
