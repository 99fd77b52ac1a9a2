import numpy as np
import pandas as pd
import pytest
from support import judge, wire

from nbfeed import open_tfrecord, write_tfrecord


def test_a_comment_gives_each_time_s_unit_and_zone(tf):
    times = pd.to_datetime(["1970-01-01 01:00:02"])
    frame = pd.DataFrame(
        {
            "paris\n": times.as_unit("ms").tz_localize("Europe/Paris"),
            "bare": times.as_unit("s"),
            "took": pd.to_timedelta(["3s"]).as_unit("us"),
        }
    )
    code = write_tfrecord("t", frame).parse_code()
    assert [line for line in code.splitlines() if line.startswith("#")] == [
        r"# 'paris\n' counts milliseconds since 1970-01-01 UTC; its zone was 'Europe/Paris'.",
        "# 'bare' counts seconds since 1970-01-01 in no stated zone.",
        "# 'took' is a duration in microseconds.",
    ]
    (row,) = judge.plain(list(judge.run_parse_code(code)))
    assert row == {"paris\n": 2000, "bare": 3602, "took": 3_000_000}


def lists():
    boxes = [np.ones((n, 4), np.uint16) for n in (1, 3)]
    rows = {"words": [["a"], ["b", "c"]], "ids": [None, [1, 2]], "boxes": boxes}
    return write_tfrecord("t", rows, [0, 1], encodings={"boxes": "raw"})


def feature_lists():
    steps = [wire.ints(1, 2), wire.ints(3)]
    records = (
        wire.example(a=wire.ints(*range(n + 1))) + wire.feature_lists(s=steps[:n]) for n in (1, 2)
    )
    return open_tfrecord(wire.write("t", *records))


@pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")
@pytest.mark.parametrize("files", [lists, feature_lists])
def test_the_batching_hint_runs_where_batch_does_not(tf, files):
    code = files().parse_code()
    with pytest.raises(tf.errors.InvalidArgumentError):
        list(judge.run_parse_code(code).batch(2))
    (batch,) = judge.run_parse_code(code.replace("# dataset = ", "dataset = "))
    assert {part.shape[0] for part in tf.nest.flatten(batch)} == {2}
