import datetime as dt
import json
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.tools import alarms, codes, needs, the

import nbfeed
from nbfeed import check

pytestmark = pytest.mark.filterwarnings("error")


def noise(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


def test_a_length_mismatch_names_the_odd_one_out():
    x = {"age": noise(998)} | {f"f{n}": noise(1000, n + 1) for n in range(6)}
    assert str(the("length-mismatch", check(x, noise(1000)))) == (
        "error[length-mismatch]: 'age' has 998 rows, but the 6 other features and the target "
        "have 1,000\n  help: filter every array with the same mask"
    )


def test_sixty_thousand_features_and_ten_thousand_labels():
    found = the("length-mismatch", check({"image": noise(60_000)}, {"label": noise(10_000)}))
    assert (found.keys, found.message) == (
        ("label",),
        "'label' has 10,000 rows, but 'image' has 60,000",
    )


@pytest.mark.parametrize(
    ("x", "y", "says"),
    [
        ({"a": noise(9), "b": noise(3, 9)}, None, "'b' has shape (3, 9), and its axis 1 would fit"),
        (noise(4, 4, 9), noise(9), "np.moveaxis(a, 2, 0)"),
        ({"a": noise(9), "b": noise(9, 1)}, ["b"], "list of column names"),
    ],
)
def test_a_length_mismatch_says_what_would_fit(x, y, says):
    assert says in the("length-mismatch", check(x, y)).help


FRAME = pd.DataFrame({"a": [1, 5, 2]}, index=[0, 2, 3])


@pytest.mark.parametrize(
    ("index", "says"),
    [
        (
            [0, 1, 2],
            "different labels from that of 'a': the first difference is at row 1, 1 against 2",
        ),
        ([0, 3, 2], "same labels as that of 'a', in another order"),
        (["0", "2", "3"], "at row 0, '0' against 0"),
    ],
)
def test_an_index_mismatch_tells_reordered_labels_from_different_ones(index, says):
    report = check(FRAME, pd.Series([0, 1, 0], index))
    assert alarms(report) == ["index-mismatch"]
    assert says in report.findings[0].message


def test_different_lengths_are_one_cause_and_equal_labels_none():
    assert alarms(check(FRAME, pd.Series([0, 1]))) == ["length-mismatch"]
    assert alarms(check(FRAME, pd.Series([0, 1, 0], pd.Index([0, 2, 3], "Int8")))) == []


def test_duplicate_keys_are_given_with_their_positions():
    assert (
        "positions 0 and 2"
        in the("duplicate-key", check(pd.DataFrame(noise(4, 3), columns=list("ABA")))).message
    )
    assert "labels 1 and '1'" in the("duplicate-key", check({1: [1], "1": [2]})).message


def test_a_named_series_clashes_and_that_is_not_a_leak_as_well():
    frame = pd.DataFrame({"a": noise(40), "y": [0, 1] * 20})
    assert alarms(check(frame, frame.y)) == ["key-clash"]
    assert alarms(check(frame, "y")) == []


NAIVE = dt.datetime(2024, 1, 1)
LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    ("code", "column", "rows"),
    [
        ("scalar-column", 3, ()),
        ("scalar-column", "text", ()),
        ("scalar-column", np.array(3), ()),
        ("scalar-column", None, ()),
        ("scalar-column", {1, 2, 3}, ()),
        ("scalar-column", (n for n in range(3)), ()),
        ("shape-mismatch", [[1], 2, [3]], (1,)),
        ("shape-mismatch", [noise(2, 2), noise(2, 3), noise(5, 2)], (1,)),
        ("shape-mismatch", [noise(2, 2), noise(2, 2), noise(2, 2, 1)], (2,)),
        ("shape-mismatch", [[[1], [2, 3]], None, [[4]]], (0,)),
        ("shape-mismatch", pa.array([[[1]], [[2]], [[3, 4]]]), (2,)),
        ("shape-mismatch", [LOOP, [1], [2]], (0,)),
        ("mixed-types", [1, None, 2, "n/a"], (3,)),
        ("mixed-types", ["a", "b", b"c"], (2,)),
        ("mixed-types", [[1, 2], [3], ["x"]], (2,)),
        ("mixed-types", [0.5, 2**60 + 1, 1], (1,)),
        ("mixed-types", [NAIVE.replace(tzinfo=dt.UTC), NAIVE, NAIVE], (0,)),
        ("unsupported-type", np.array([1j, 2, 3]), ()),
        ("unsupported-type", [1, {"a": 1}, 3], (1,)),
        ("unsupported-type", ["a", "\ud800", "c"], (1,)),
        ("unsupported-type", np.array(["a", "\ud800", "c"]), (1,)),
        ("unsupported-type", [[1, 2], [3, None], []], (1,)),
        ("unsupported-type", pa.array([[1], [None], []]), (1,)),
        ("unsupported-type", pa.array([[[{"a": 1}]]] * 3), ()),
        (
            "unsupported-type",
            pd.Categorical(pd.period_range("2024", periods=3, freq="M")),
            (0, 1, 2),
        ),
        ("unsupported-type", pd.period_range("2024", periods=3, freq="M"), (0, 1, 2)),
        ("out-of-range", [1, 2**64, 3], (1,)),
        ("out-of-range", [-1, 2**63, 3], (1,)),
        ("out-of-range", np.array([1, 2, 2**63], np.uint64), (2,)),
        ("out-of-range", [[1.0], [], [2.0, -1e39]], (2,)),
        ("out-of-range", [np.datetime64("9999-01-01"), np.datetime64(1, "ns")], (0,)),
        ("out-of-range", [dt.timedelta(1), dt.timedelta.max], (1,)),
        ("out-of-range", [Decimal("Infinity"), Decimal("1e400")], (1,)),
        ("mixed-types", [np.timedelta64(1, "s"), np.timedelta64(1, "M")], (1,)),
        ("missing-file", nbfeed.files(["/no/such/file", __file__, "/"]), (0, 2)),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_bad_column_gives_one_error_with_its_key_and_rows(code, column, rows):
    report = check({"bad": column})
    assert alarms(report) == [code]
    assert (report.findings[0].keys, report.findings[0].rows) == (("bad",), rows)
    assert report.findings[0].message.startswith("'bad' ")
    assert report.findings[0].help


def test_the_values_of_a_mixed_frame_get_the_advice_to_pass_the_frame():
    values = pd.DataFrame({"a": [1.5, 2], "b": ["x", "y"]}).values
    assert "pass the DataFrame itself" in the("mixed-types", check(values)).help


def test_a_sparse_matrix_gets_the_way_to_make_it_dense():
    assert ".toarray()" in the("unsupported-type", check(needs("scipy.sparse").eye(3).tocsr())).help


@pytest.mark.parametrize(
    ("x", "y"), [({}, None), (None, None), (pd.DataFrame(), None), ({"a": [1]}, "a"), ([1], {})]
)
def test_no_columns_is_empty_input(x, y):
    assert alarms(check(x, y)) == ["empty-input"]


def test_a_report_holds_everything_in_every_form():
    report = check({"<b>\x1b": [1, None, 3], "v": [np.inf, 0, 1], "c": [1, "a", 3]}, [1, 2])
    assert (report.ok, codes(report)) == (
        False,
        ["length-mismatch", "mixed-types", "missing-values", "non-finite"],
    )
    assert repr(report).startswith("2 errors and 2 warnings\nerror[length-mismatch]")
    assert "\x1b" not in repr(report)
    assert "&lt;b&gt;" in report._repr_html_()
    assert json.loads(json.dumps(report.to_dict())) == report.to_dict()
    with pytest.raises(nbfeed.DataError, match=r"warning\[non-finite\]") as caught:
        report.raise_for_errors(strict=True)
    assert pickle.loads(pickle.dumps(caught.value)).findings == report.findings
    check({"a": [None, 1]}).raise_for_errors()


def test_ignore_takes_codes_and_pairs_but_no_errors_or_typos():
    x = {"a": [None, 1], "b": [2, None]}
    assert [f.keys for f in check(x, ignore=[("missing-values", "a")]).findings] == [("b",)]
    assert check(x, ignore=["missing-values"]).findings == ()
    for wrong in ("missing_values", "key-clash"):
        with pytest.raises(ValueError, match=wrong):
            check(x, ignore=[wrong])


def test_a_code_that_is_sometimes_a_warning_is_ignored_only_as_a_warning():
    x = {"a": [np.ones((2, 2)), np.ones((2, 3))]}
    assert "shape-mismatch" in codes(check(x, ignore=["shape-mismatch"]))
    batches = [{"a": np.ones((2, 2))}, {"a": np.ones((2, 2, 3))}]
    assert the("shape-mismatch", check(iter(batches))).severity == "warning"
    assert "shape-mismatch" not in codes(check(iter(batches), ignore=["shape-mismatch"]))


def test_paths_and_data_that_is_not_loaded_get_specific_advice():
    (path,) = nbfeed.write_tfrecord("a", [1]).paths
    assert "nbfeed.files" in nbfeed.check({"image": [path]}).findings[0].help
    assert "as x itself" in nbfeed.check({"a": nbfeed.open_tfrecord(path)}).findings[0].help
    assert "iter(" in nbfeed.check([nbfeed.create_example(a=1)]).findings[0].help
    with open(path, "rb") as file:
        assert "pass the file's path" in the("scalar-column", nbfeed.check(file)).help
        with pytest.raises(ValueError, match="pass the file's path"):
            nbfeed.check(file, "kind")
        assert file.tell() == 0


@pytest.mark.parametrize(
    ("x", "y", "says"),
    [
        ([noise(9, 2), noise(9, 2)], range(9), "several inputs, pass x as a dict"),
        ([noise(9, 2), noise(9)], range(9), "several inputs, pass x as a dict"),
        (noise(9, 2), [noise(9), noise(9)], "several outputs, pass y as a dict"),
        ((noise(9, 2), noise(9)), None, "as two arguments"),
        (({"a": noise(9)}, noise(9)), None, "as two arguments"),
        ((pd.DataFrame({"a": [1], "b": [2]}), "a"), None, "as two arguments"),
    ],
)
def test_arrays_in_a_list_or_a_pair_get_advice_on_what_to_pass(x, y, says):
    errors = [found for found in check(x, y).findings if found.severity == "error"]
    assert errors
    assert all(says in found.help.split("; otherwise")[0] for found in errors)
