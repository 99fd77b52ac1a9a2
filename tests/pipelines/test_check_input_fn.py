"""Each fault is planted in a Feed, a generator and a tf.data.Dataset, beside its fixed twin."""

import itertools

import numpy as np
import pytest
from support.tools import codes, needs, run_python, the

from nbfeed import Feed, check_input_fn

ROWS = np.random.default_rng(0).random((100, 3), np.float32)


def as_feed(x, size, epochs, change):
    return Feed({"x": x}, x[:, 0] * 37 % 2, batch_size=size, num_epochs=epochs).map(change)


def as_generator(x, size, epochs, change):
    for _ in range(epochs) if epochs else itertools.count():
        for rows in (x[start : start + size] for start in range(0, len(x), size)):
            yield change({"x": rows}, rows[:, 0] * 37 % 2)


def as_dataset(x, size, epochs, change):
    tf = needs("tensorflow")
    batches = tf.data.Dataset.from_tensor_slices(x).batch(size).repeat(epochs)
    changed = lambda rows: change({"x": rows}, rows[:, 0])[0]["x"]  # noqa: E731
    return batches.map(
        lambda rows: (
            {"x": tf.numpy_function(changed, [rows], tf.float32)},
            rows[:, 0] * 37 % 2,
        )
    )


@pytest.fixture(params=[as_feed, as_generator, as_dataset])
def pipeline(request):
    def build(rows=lambda host: ROWS[host::2], size=None, epochs=1, change=lambda x, y: (x, y)):
        def input_fn(params):
            own = rows(params["context"].current_host)
            return request.param(own, size or params["batch_size"], epochs, change)

        return input_fn

    return build


def found(input_fn, **options):
    return check_input_fn(input_fn, **{"batch_size": 16, "num_hosts": 2, **options})


@pytest.mark.parametrize("epochs", [1, 3, None])
def test_a_sound_function_is_clean_with_short_batches_and_without_end(pipeline, epochs):
    assert found(pipeline(epochs=epochs), model_fn=lambda features, labels: None).findings == ()


@pytest.mark.parametrize("size", [4, 16])
@pytest.mark.parametrize("epochs", [1, None])
def test_batch_size_ignored(pipeline, size, epochs):
    report = found(pipeline(size=size, epochs=epochs))
    assert codes(report) == ["batch-size-ignored"]
    assert f"batches of {size} rows, but params['batch_size'] is 8" in report.findings[0].message


def test_data_smaller_than_a_batch_is_no_fault(pipeline):
    for epochs in (1, None):
        assert found(pipeline(lambda host: ROWS[host:10:2], epochs=epochs)).findings == ()


def test_batch_drift_in_shape(pipeline):
    report = found(pipeline(change=lambda x, y: ({"x": x["x"][:, : 3 if len(y) == 8 else 2]}, y)))
    assert codes(report) == ["batch-drift"]
    assert "(8, 3) in batch 0 of host 0, but (2, 2) in batch 6" in report.findings[0].message


@pytest.mark.parametrize(
    ("later", "says"),
    [
        ({"a": np.zeros(2)}, "is float32 in batch 0, but float64 in batch 1"),
        ({"b": ROWS[:2, 0]}, "has 'b'"),
    ],
)
def test_batch_drift_in_dtype_and_keys(later, says):
    assert says in the("batch-drift", check_input_fn(lambda: [{"a": ROWS[:2, 0]}, later])).message


@pytest.mark.parametrize("epochs", [1, None])
@pytest.mark.parametrize(
    "rows", [lambda host: ROWS, lambda host: ROWS[host * 40 :][:60]], ids=["all", "part"]
)
def test_host_overlap(pipeline, rows, epochs):
    assert codes(found(pipeline(rows, epochs=epochs))) == ["host-overlap"]


def test_a_feed_s_overlap_goes_by_position_whatever_its_values():
    def input_fn(params):
        feed = Feed(np.zeros(100_000), batch_size=params["batch_size"], shuffle=True)
        return feed.shard(2, params["context"].current_host * params["step"])

    assert found(input_fn, params={"step": 1}).findings == ()
    overlap = the("host-overlap", found(input_fn, params={"step": 0}))
    assert (overlap.count, overlap.rows) == (50_000, (0, 2, 4, 6, 8))


@pytest.mark.parametrize("distinct", [3, 40, 400])
def test_rows_that_merely_repeat_are_no_overlap(pipeline, distinct):
    rows = np.random.default_rng(0).integers(0, distinct, (400, 1)).astype(np.float32)
    assert found(pipeline(lambda host: rows[host::2])).findings == ()


def test_host_imbalance(pipeline):
    report = found(pipeline(lambda host: ROWS[:70] if host else ROWS[70:]))
    assert codes(report) == ["host-imbalance"]
    assert "host 0 has 4 and host 1 has 9" in report.findings[0].message


def test_input_fn_failed(pipeline):
    def fail_on_the_short_batch(x, y):
        assert len(y) == 8, "too short"
        return x, y

    report = found(pipeline(change=fail_on_the_short_batch))
    assert set(codes(report)) == {"input-fn-failed"}
    assert "too short" in report.findings[0].message
    assert "at batch 6" in report.findings[0].message


@pytest.mark.parametrize(
    ("input_fn", "says"),
    [
        (lambda params: params["rate"], "raised KeyError: 'rate' (test_check_input_fn.py, line"),
        (lambda: None, "returned a NoneType"),
        (lambda: ({"x": ROWS}, ROWS), "returned a tuple"),
        (list, "gave no batches"),
    ],
    ids=range(4),
)
def test_one_cause_on_all_hosts_is_one_finding(input_fn, says):
    assert says in the("input-fn-failed", found(input_fn)).message


def test_model_fn_failed_and_its_batch_is_one_replica_s(pipeline):
    seen = []

    def model_fn(features, labels, mode, params):
        seen.append((tuple(features["x"].shape), len(labels), mode, params["batch_size"]))
        return features[params["key"]]

    options = {"replicas_per_host": 4, "model_fn": model_fn, "mode": "eval"}
    assert found(pipeline(), params={"key": "x"}, **options).findings == ()
    assert codes(found(pipeline(), params={"key": "z"}, **options)) == ["model-fn-failed"]
    assert seen == [((2, 3), 2, "eval", 2)] * 2


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_padded_and_ragged_sequences_are_no_drift(tf, dtype):
    cells = [np.arange(1, n, dtype=dtype) for n in (2, 3, 4, 2)]
    ragged = tf.data.Dataset.from_tensor_slices(tf.ragged.constant(cells)).map(lambda cell: cell)
    for batches in (
        Feed({"t": cells}, batch_size=2).pad({"t": 7}),
        ragged.padded_batch(2),
        ragged.ragged_batch(2),
        ragged.sparse_batch(2, [50]),
    ):
        options = {"batch_size": 2, "replicas_per_host": 2, "model_fn": lambda features: None}
        assert check_input_fn(lambda b=batches: b, **options).findings == ()


def test_no_more_than_the_given_steps_are_drawn_and_no_framework_is_imported():
    run_python("""
        import itertools, sys, nbfeed
        drawn = itertools.count()
        assert nbfeed.check_input_fn(lambda: ({"n": [n]} for n in drawn), steps=7).ok
        assert next(drawn) == 7
        assert not {"tensorflow", "torch", "keras"} & set(sys.modules)
    """)


def test_rows_that_were_never_batched_and_targets_batched_apart_are_told():
    single = check_input_fn(lambda: ({"a": value} for value in ROWS[:, 0]), batch_size=4)
    assert "single rows, not batches" in the("batch-size-ignored", single).message
    apart = check_input_fn(lambda: [({"x": ROWS[:4]}, ROWS[:3, 0])])
    assert "in batch 0, 'target' has 3 rows" in the("length-mismatch", apart).message
