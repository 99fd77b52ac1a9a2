"""`check` finds on a stream and on Dask what it finds in memory."""

import pickle
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from check_examples import EXAMPLES, PRELUDE
from support.tools import codes, needs, the

import nbfeed
from nbfeed.checks import driver, suites
from nbfeed.checks.duplicates import seen_rows
from nbfeed.sources import source, streams
from nbfeed.sources.inputs import as_source
from nbfeed.sources.memory import collect

# These examples check no table in memory.
OF_FILES = {"bad-image", "odd-image", "bad-annotation", "unused-files", "missing-file"}
OF_PIPELINES = {
    *("weak-shuffle", "single-row-batch", "worker-duplicates", "empty-epoch", "same-order"),
    *("repeated-randomness", "changed-in-place", "transposed-batch", "endless-cache"),
    *("unstable-split", "unpaired-labels", "slow-input", "dropped-rows"),
}
# No one frame or stream can have these faults. Two Dask frames can, which is tested below.
NO_TABLE = {"scalar-column", "length-mismatch", "index-mismatch"}
# Arrow cannot hold these cells, so they go only to Dask.
BEYOND_ARROW = {"mixed-types", "unsupported-type", "out-of-range"}
# The first part is the yardstick, where in memory the commonest type or shape is.
WORDED_BY_PART = {"shape-mismatch", "mixed-types"}
OF_TABLES = [
    code
    for code, (failing, _) in EXAMPLES.items()
    if failing.rpartition("\n")[2].startswith("check(")
    and code not in OF_FILES | OF_PIPELINES | NO_TABLE
]


@pytest.fixture(autouse=True)
def dd(monkeypatch):
    monkeypatch.setattr(streams, "PART_BYTES", 1)
    frames = needs("dask.dataframe")
    with needs("dask").config.set({"dataframe.convert-string": False}):
        yield frames


def on_dask(frame, size):
    """Dask refuses repeated labels in `from_pandas`, and only there."""
    parts = [frame[start : start + size] for start in range(0, max(len(frame), 1), size)]
    return needs("dask.dataframe").from_map(lambda part: part, parts, meta=frame[:0])


def as_stream(frame, size):
    """NaN stays NaN and does not become null, and vectors keep their dtype."""

    def for_arrow(cell):
        return cell if np.ndim(cell) == 1 else np.asarray(cell).tolist()

    arrays = [
        pa.array(list(map(for_arrow, cells)) if cells.dtype == object else cells, from_pandas=False)
        for _, cells in frame.items()
    ]
    return pa.table(arrays, list(frame)).to_reader(size)


def frame_of(columns):
    def cells(column):
        given = column.data.batch(slice(0, column.data.length))
        return pd.Series(list(given) if given.ndim > 1 else given, name=column.key)

    return pd.concat(list(map(cells, columns)), axis=1) if columns else pd.DataFrame()


def checked_tables(code):
    """The arguments of the failing and the fixed example, with the data as frames."""
    scope, calls = {}, []

    def check(x, y=None, **options):
        if isinstance(x, nbfeed.Feed):  # whose rows are the table
            x, y = (
                {
                    key: np.concatenate([batch[0][key] for batch in x.epoch(0)])
                    for key in x.batch(0)[0]
                },
                np.concatenate([batch[1] for batch in x.epoch(0)]),
            )
        table = collect(x, y)
        calls.append((frame_of(table.features), frame_of(table.targets), options))

    exec(PRELUDE, scope)
    for example in EXAMPLES[code]:
        exec(example, scope := scope | {"check": check})
    return calls


@pytest.mark.parametrize("code", OF_TABLES)
def test_each_example_gives_the_same_report_in_memory_as_a_stream_and_on_dask(code):
    if "keras" in EXAMPLES[code][0]:
        needs("keras")
    for is_failing, (x, y, options) in zip((True, False), checked_tables(code), strict=True):
        frame, named = pd.concat([x, y], axis=1), next(iter(y), None)
        is_clash = named in x
        whole = nbfeed.check(*((x, y[named]) if is_clash else (frame, named)), **options)
        assert (code in codes(whole)) == is_failing
        for size in {max(len(frame) // parts, 1) for parts in (2, 7)}:
            if is_clash:
                given = [
                    (on_dask(x, size), on_dask(y, size)[named]),
                    (as_stream(x, size), y[named]),
                ]
            else:
                given = [(on_dask(frame, size), named)]
                if not (is_failing and code in BEYOND_ARROW):
                    given.append((as_stream(frame, size), named))
            for arguments in given:
                report = nbfeed.check(*arguments, **options)
                if is_failing and code in WORDED_BY_PART:
                    assert (codes(report), report.left_out) == (codes(whole), whole.left_out)
                    assert the(code, report).keys == the(code, whole).keys
                    assert the(code, report).rows == the(code, whole).rows
                else:
                    assert report == whole


def test_two_frames_whose_rows_do_not_pair_up_are_reported():
    x, y = pd.DataFrame({"a": np.arange(8) / 2}), pd.Series([0, 1] * 4, [1, 0, 2, 3, 4, 5, 7, 6])
    found = the("index-mismatch", nbfeed.check(on_dask(x, 4), on_dask(y, 4)))
    assert (found.count, found.rows) == (4, (0, 1, 6, 7))
    assert "length-mismatch" in codes(nbfeed.check(on_dask(x, 4), on_dask(y[:7], 4)))


@pytest.mark.parametrize("held", [300, 10**6])
def test_faults_that_no_one_partition_shows_are_found(monkeypatch, held):
    monkeypatch.setattr(seen_rows, "MAX_ROWS_IN_MEMORY", held)
    y = np.random.default_rng(0).integers(0, 300, 2000)
    frame = pd.DataFrame({"text": [f"review {n}" for n in range(2000)], "name": 7 * y + 1, "y": y})
    frame.loc[1900] = frame.loc[3]
    report = nbfeed.check(on_dask(frame, 100), "y")
    assert the("duplicate-rows", report).rows == (1900,)
    assert the("target-leak", report).keys == ("name", "y")
    assert report == nbfeed.check(frame, "y")
    frame.loc[1900, "y"] += 1
    assert the("conflicting-labels", nbfeed.check(on_dask(frame, 100), "y")).rows == (3, 1900)


@pytest.mark.parametrize(
    "target",
    [
        [None, 1, 1, 1] * 10 + [0, 0, 0, {1}],  # a fault in the last part only
        [[1, 0]] * 20 + [[0, 1]] * 20 + [[0, 0, 1]] * 4,  # one-hot in each part, but ragged
    ],
)
def test_what_one_partition_shows_of_a_column_holds_for_all(target):
    frame = pd.DataFrame({"a": np.arange(44) / 2, "y": pd.Series(target, dtype=object)})
    assert nbfeed.check(on_dask(frame, 4), "y") == nbfeed.check(frame, "y")


def test_a_model_is_checked_though_the_data_has_an_error():
    frame = pd.DataFrame({"a": [0.5, 1e300, 2.0, 3.0], "y": [1.0, 0.5, 4.0, 2.0]})
    options = {"model": lambda x: 2 * x, "loss": "mse"}
    report = nbfeed.check(on_dask(frame, 2), "y", **options)
    assert "out-of-range" in codes(report)
    assert report == nbfeed.check(frame, "y", **options)


def test_a_partition_sends_back_its_hashes_and_not_its_rows():
    frame = pd.DataFrame({"text": [f"{n:>400}" for n in range(20_000)], "y": np.arange(20_000) % 2})
    sent = pickle.dumps(driver._of_partition(suites.Checks, collect(frame, "y")))
    assert len(sent) < 16 * 20_000 + 500 * 1024


def test_results_are_taken_in_order_though_the_first_comes_last(monkeypatch):
    monkeypatch.setattr(source, "_MAX_WAITING_BYTES", 1)
    others, taken = threading.Semaphore(0), []

    def first_cell(table):
        if cell := int(table.data[0].batch(slice(0, 1))[0]):
            others.release()
        else:
            assert all(others.acquire(timeout=60) for _ in range(5))
        return cell

    with needs("dask").config.set(scheduler="threads", num_workers=2):
        as_source(on_dask(pd.DataFrame({"a": range(6)}), 1)).run_in_order(first_cell, taken.append)
    assert taken == list(range(6))
