import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import judge
from support.arrays import assert_same, cells, random_array
from support.tools import needs

import nbfeed
from nbfeed.records.codec import reference

AS_STEPS = {"x": "sequence"}


def steps_in(tf, path):
    messages = map(tf.train.SequenceExample.FromString, judge.records(tf, [path]))
    lists = (message.feature_lists.feature_list["x"] for message in messages)
    return [[judge.feature_values(step) for step in item.feature] for item in lists]


def parsed(source):
    return [row["x"] for row in judge.run_parse_code(source.parse_code())]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float32"])
@pytest.mark.parametrize("step", [(), (3,), (2, 2), (0,)])
@pytest.mark.parametrize("lengths", [(2, 0, 150), (2, 2)])
def test_each_step_is_one_feature(tf, codec, dtype, step, lengths):
    arrays = [random_array(dtype, (n, *step), n) for n in lengths]
    result = nbfeed.write_tfrecord("t", {"x": arrays, "n": list(lengths)}, encodings=AS_STEPS)
    assert steps_in(tf, "t") == [[item.ravel().tolist() for item in array] for array in arrays]
    assert_same(nbfeed.read_tfrecord("t")["x"], arrays)
    assert_same(parsed(result), arrays)


@pytest.mark.parametrize(
    "x",
    [
        [[[1], [], [2, 3]], [], [[4]]],
        [[["a", "é"], ["b"]], [[]]],
        [[[[1, 2]], [[3, 4], [5, 6]]], [[[7, 8]]]],
        [[[0.5, 1.5]], [[2.5], [3.5]]],
    ],
)
def test_steps_may_differ_in_length(tf, codec, x):
    result = nbfeed.write_tfrecord("t", {"x": x}, encodings=AS_STEPS)
    assert nbfeed.read_tfrecord("t")["x"].tolist() == x
    assert nbfeed.open_tfrecord("t").to_arrow()["x"].to_pylist() == x
    assert repr([item.to_list() for item in parsed(result)]) == repr(judge.as_bytes(x))


def test_a_missing_list_is_no_empty_one(tf, codec):
    arrays = [np.ones((2, 2), "i8"), None, np.ones((0, 2), "i8")]
    x = {"x": cells(arrays), "n": [1, 2, 3]}
    result = nbfeed.write_tfrecord("t", x, encodings=AS_STEPS, ignore=["missing-values"])
    assert_same(nbfeed.read_tfrecord("t")["x"], arrays)
    assert [len(item) for item in parsed(result)] == [2, 0, 0]


@pytest.mark.slow
@given(
    st.lists(
        st.none() | st.lists(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=3), max_size=3),
        min_size=1,
        max_size=5,
    )
)
def test_both_codecs_write_and_read_the_same(monkeypatch, x):
    needs("nbfeed.records._kernel")
    x, written = [[[1], []], *x], []
    for name in "kernel", "reference":
        monkeypatch.setenv("NBFEED_CODEC", name)
        options = {"encodings": AS_STEPS, "overwrite": True, "ignore": ["missing-values"]}
        written.append(nbfeed.write_tfrecord("t", {"x": x}, **options).paths[0].read_bytes())
        assert nbfeed.read_tfrecord("t")["x"].tolist() == x
    assert written[0] == written[1]


def theirs(tf, x):
    with tf.io.TFRecordWriter("t") as writer:
        for number, steps in enumerate(x):
            message = tf.train.SequenceExample()
            message.context.feature["x"].int64_list.value.append(number)
            for step in steps:
                message.feature_lists.feature_list["x"].feature.add().int64_list.value.extend(step)
            writer.write(message.SerializeToString())


def test_tensorflows_sequences_take_the_kernel(tf, monkeypatch):
    needs("nbfeed.records._kernel")
    theirs(tf, x := [[[1, 2], [3, 4]], [[5, 6]]])
    monkeypatch.delattr(reference, "decode")
    assert nbfeed.read_tfrecord("t")["x_sequence"].tolist() == x
    stacked = nbfeed.open_tfrecord("t", encodings="infer")
    assert_same(stacked.to_arrays()[0]["x_sequence"], map(np.array, x))


def test_a_copy_keeps_its_target_and_a_shared_key(tf):
    theirs(tf, x := [[[1], [2, 3]], [[4]]])
    nbfeed.write_tfrecord("copy", "t", "x")
    assert judge.records(tf, ["copy"]) == judge.records(tf, ["t"])
    features, target = nbfeed.open_tfrecord("copy").to_arrays()
    assert (features["x_sequence"].tolist(), target.tolist()) == (x, [0, 1])


def test_values_are_checked_inside_the_steps():
    x = {"x": [[[1.0], [2.0, np.inf]], [[3.0]]]}
    with pytest.warns(nbfeed.DataWarning, match="infinite in row 0"):
        nbfeed.write_tfrecord("t", x, encodings=AS_STEPS)
    assert nbfeed.check("t").findings[0].code == "non-finite"
    with pytest.raises(nbfeed.DataError, match="beyond float32"):
        nbfeed.write_tfrecord("u", {"x": [[1e300]]}, encodings=AS_STEPS)


def test_a_map_keeps_the_sequence(tf):
    nbfeed.write_tfrecord("t", {"x": [[1, 2], [3]]}, encodings=AS_STEPS)
    nbfeed.write_tfrecord("u", nbfeed.Feed("t", batch_size=1).map(lambda x: {"x": x["x"] * 2}))
    assert steps_in(tf, "u") == [[[2], [4]], [[6]]]


def test_to_examples_gives_sequence_examples():
    (message,) = nbfeed.to_examples({"x": [[1, 2]]}, encodings=AS_STEPS)
    assert len(message.feature_lists.feature_list["x"].feature) == 2


def test_single_values_are_no_sequence():
    with pytest.raises(ValueError, match="'x' holds int64, and 'sequence' is for lists of steps"):
        nbfeed.write_tfrecord("t", {"x": [1, 2]}, encodings=AS_STEPS)


@pytest.mark.parametrize(
    ("cell", "encoding", "message"),
    [
        ([[1], None], "sequence", "has missing steps"),
        ([[1, None], [2]], "sequence", "has missing values inside its cells"),
        ([[[1], [2, 3]]], "sequence", "has steps that differ beyond their first axis"),
        ([[1, None]], "tensor", "has missing values inside its cells"),
    ],
)
def test_a_fault_that_the_encoding_leaves_is_the_one_named(cell, encoding, message):
    with pytest.raises(nbfeed.DataError, match=f"{message}.* in row 1"):
        nbfeed.write_tfrecord("t", {"v": [[[4], [5]], cell]}, encodings={"v": encoding})


def test_the_parse_code_says_how_to_batch_missing_lists_of_a_fixed_shape(tf):
    x, options = {"v": [[[1], [2]], None]}, {"ignore": ["missing-values"]}
    code = nbfeed.write_tfrecord("t", x, encodings={"v": "sequence"}, **options).parse_code()
    (batch,) = judge.run_parse_code(code.replace("# dataset =", "dataset ="))
    assert judge.plain(batch["v"]) == [[[1], [2]], [[0], [0]]]
