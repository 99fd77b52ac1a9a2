"""Intact records that are no Examples."""

from pathlib import Path

import pandas as pd
import pytest
from support import wire
from support.tools import codes, refusal
from support.wire import example, field, ints

import nbfeed
from nbfeed import open_tfrecord, read_tfrecord


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        ("naïve words\n".encode(), ", but text"),
        (field(1, example(a=ints(1))), "holds Examples in its field 1"),
        (field(2, example(a=ints(1))), "holds Examples in its field 2"),
        (b"\x18\x01", "another protobuf message"),
        (b"\xff\x00", "nor a SequenceExample"),
    ],
    ids=range(5),
)
def test_the_finding_says_what_they_look_like(codec, payload, message):
    wire.write("t", payload)
    assert refusal("not-example", nbfeed.read_tfrecord, "t").message.endswith(message)


def test_tensorflow_s_own_event_log_is_known(tf):
    tf.summary.create_file_writer("logs").close()
    assert "TensorBoard event log" in refusal("not-example", nbfeed.read_tfrecord, "logs").message


@pytest.mark.parametrize(
    "payload", [b"plain words", b"\x18\x01", wire.field(1, wire.field(1, wire.field(1, b"\xff")))]
)
def test_other_records_are_not_examples_but_can_be_counted(codec, payload):
    wire.write("t", example(a=ints(1)), payload, b"")
    assert refusal("not-example", read_tfrecord, "t").rows == (1,)
    records = open_tfrecord("t")
    assert (len(records), codes(records.verify())) == (3, ["not-example"])
    refusal("not-example", records.__getitem__, 1)
    with pytest.warns(nbfeed.DataWarning, match="Skipped 1 record"):
        assert read_tfrecord("t", on_error="skip").a.tolist() == [1, pd.NA]


def test_other_records_verify_as_intact_unless_damaged_or_among_examples():
    wire.write("t", b"plain words", b"more words")
    assert codes(open_tfrecord("t").verify(), "info") == ["not-example"]
    assert open_tfrecord("t").verify().ok
    Path("t").write_bytes(Path("t").read_bytes()[:-1])
    assert not open_tfrecord("t").verify().ok
    wire.write("t", example(a=ints(1)), b"plain words")
    assert not open_tfrecord("t").verify().ok
