"""A user's rule gives the same finding on every kind of input."""

import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.tools import codes, needs, refusal, the
from support.views import ask, assert_code_reproduces, explore, export, finding_filter, fix

import nbfeed

BAD = [1, 4, 5, 9, 12, 17, 18]
PRICES = np.where(np.isin(np.arange(20), BAD), -1, 1) * (np.arange(20) * 7 % 23 + 3)
SALES = pd.DataFrame({"price": PRICES, "y": np.arange(20) % 2})


def is_negative(features, target):
    """The price is below zero.

    Refunds are booked elsewhere.
    """
    assert len(target) == len(features["price"])
    return features["price"] < 0


NEGATIVE = nbfeed.rule("negative-price", help="drop the refunds")(is_negative)
FORBIDDEN = nbfeed.rule("negative-price", severity="error")(is_negative)


def as_parquet():
    SALES.to_parquet("sales.parquet")
    return "sales.parquet", "y"


def as_loader():
    rows = [({"price": price}, y) for price, y in SALES.to_numpy().tolist()]
    return needs("torch.utils.data").DataLoader(rows, batch_size=6), None


INPUTS = {
    "frame": lambda: (SALES, "y"),
    "parquet": as_parquet,
    "records": lambda: (nbfeed.write_tfrecord("in.tfr", SALES, "y").paths[0], None),
    "stream": lambda: (pa.Table.from_pandas(SALES).to_reader(6), "y"),
    "dask": lambda: (needs("dask.dataframe").from_pandas(SALES, npartitions=3), "y"),
    "feed": lambda: (nbfeed.Feed(SALES, "y", batch_size=6), None),
    "mapped": lambda: (
        nbfeed.Feed({"cost": -PRICES}, SALES["y"], batch_size=6).map(
            lambda x, y: ({"price": -x["cost"]}, y)
        ),
        None,
    ),
    "loader": as_loader,
}
EXPORTED = [kind for kind in INPUTS if kind != "loader"]
EXPECTED = nbfeed.Finding(
    "negative-price",
    "warning",
    (),
    "The price is below zero, in 7 of 20 rows (rows 1, 4, 5 and 4 more)",
    "drop the refunds",
    7,
    (1, 4, 5, 9, 12),
)


@pytest.mark.parametrize("kind", INPUTS)
def test_check_gives_the_count_and_the_rows(kind):
    finding = the("negative-price", nbfeed.check(*INPUTS[kind](), rules=[NEGATIVE]))
    assert pickle.loads(pickle.dumps(finding)) == EXPECTED


def test_sound_rows_and_an_ignored_code_give_no_finding():
    plain = nbfeed.check(SALES, "y")
    assert nbfeed.check(SALES, "y", rules=[NEGATIVE], ignore=["negative-price"]) == plain
    assert nbfeed.check(SALES.abs(), "y", rules=[NEGATIVE]) == nbfeed.check(SALES.abs(), "y")
    with pytest.raises(ValueError, match="which is an error"):
        nbfeed.check(SALES, "y", rules=[FORBIDDEN], ignore=["negative-price"])


@pytest.mark.parametrize("kind", EXPORTED)
def test_an_export_warns_and_keeps_the_rows(kind):
    with pytest.warns(nbfeed.DataWarning, match="negative-price"):
        result = nbfeed.write_tfrecord("out.tfr", *INPUTS[kind](), rules=[NEGATIVE])
    assert (the("negative-price", result), result.rows) == (EXPECTED, 20)


@pytest.mark.parametrize("kind", EXPORTED)
def test_an_error_stops_an_export(kind):
    write = partial(nbfeed.write_tfrecord, "out.tfr", rules=[FORBIDDEN])
    assert refusal("negative-price", write, *INPUTS[kind]()).count == 7
    assert list(Path().glob("*out*")) == []


def test_a_rule_runs_in_worker_processes():
    @nbfeed.rule("negative-price", help="drop the refunds")
    def local(features, target):
        """The price is below zero."""
        return features["price"] < 0

    distributed = needs("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **options) as cluster, distributed.Client(cluster):
        assert the("negative-price", nbfeed.check(*INPUTS["dask"](), rules=[local])) == EXPECTED
        with pytest.warns(nbfeed.DataWarning, match="in 7 of 20 rows"):
            nbfeed.write_tfrecord("out.tfr", *INPUTS["dask"](), rules=[local])


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (lambda x, y: x["cost"] < 0, "raised KeyError: 'cost'"),
        (lambda x: x["price"] < 0, "raised TypeError"),
        (lambda x, y: None, "returned None for n rows"),
        (lambda x, y: x["price"], "returned int64 of shape (n,) for n rows"),
        (lambda x, y: (x["price"] < 0).any(), "returned bool of shape () for n rows"),
        (lambda x, y: np.ma.masked_less(x["price"], 0) > 9, "returned object of shape (n,)"),
        (lambda x, y: pd.Series([None] * 20, dtype="boolean"), "returned object of shape (n,)"),
    ],
)
def test_a_rule_that_fails_is_an_error_that_names_it(function, problem):
    rules = [nbfeed.rule("mine")(function)]
    report = nbfeed.check(SALES, "y", rules=[*rules, NEGATIVE])
    assert the("rule-failed", report).message.startswith(f"the rule 'mine' {problem}")
    assert (report.ok, report.left_out) == (False, ("mine",))
    assert the("negative-price", report) == EXPECTED
    refusal("rule-failed", nbfeed.write_tfrecord, "out.tfr", SALES, "y", rules=rules)


@pytest.mark.parametrize("convert", [list, pd.Series, partial(pd.Series, dtype="boolean")])
def test_a_mask_may_be_a_list_or_a_series(convert):
    rule = nbfeed.rule("mine")(lambda x, y: convert(x["price"] < 0))
    assert the("mine", nbfeed.check(SALES, "y", rules=[rule])).count == 7


def test_a_rule_cannot_change_the_data():
    def spoil(features):
        features["price"][:] = 0
        return features["price"] > 0

    prices = PRICES.copy()
    nbfeed.write_tfrecord("out.tfr", {"price": prices}, rules=[nbfeed.rule("mine")(spoil)])
    assert nbfeed.read_tfrecord("out.tfr")["price"].tolist() == prices.tolist() == PRICES.tolist()


def test_padded_batches_reach_a_rule_as_dense_arrays():
    tokens = [[1], [1, 2], [9, 2, 3], [1], [1, 2], [9]]
    feed = nbfeed.Feed({"ids": tokens}, batch_size=2).pad({"ids": 0})
    rule = nbfeed.rule("no-start")(lambda features: features["ids"][:, 0] != 1)
    assert the("no-start", nbfeed.check(feed, rules=[rule])).rows == (2, 5)


def test_data_that_makes_no_batches_leaves_the_rule_out():
    report = nbfeed.check({"price": [-1, 2, 3]}, [0, 1], rules=[NEGATIVE])
    assert (codes(report, "error"), report.left_out) == (["length-mismatch"], ("negative-price",))


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: nbfeed.rule("key-clash"), ValueError, "built-in code"),
        (lambda: nbfeed.rule("<b>"), ValueError, "only letters"),
        (lambda: nbfeed.rule("mine", severity="fatal"), ValueError, "severity must be"),
        (lambda: nbfeed.rule(is_negative), TypeError, "code and help are text"),
        (lambda: nbfeed.check(SALES, rules=[is_negative]), TypeError, "which is no rule"),
        (lambda: nbfeed.check(SALES, rules=[NEGATIVE, FORBIDDEN]), ValueError, "Two rules"),
    ],
)
def test_a_wrong_rule_is_refused(call, error, text):
    with pytest.raises(error, match=text):
        call()


@pytest.mark.parametrize("kind", [kind for kind in INPUTS if kind != "dask"])
def test_the_widget_shows_all_the_rows(kind):
    widget = nbfeed.inspect(*INPUTS[kind](), rules=[NEGATIVE])
    explore(widget, finding_filter(widget, "negative-price"))
    assert widget.selection.tolist() == BAD


@pytest.mark.parametrize("kind", ["frame", "records", "feed"])
def test_the_widget_drops_the_rows(kind):
    widget = nbfeed.inspect(*INPUTS[kind](), rules=[NEGATIVE], batch_size=20)
    fix(widget, "negative-price", "Drop the rows")
    assert "negative-price" not in codes(widget.report)
    assert widget.feed.batch(0)[0]["price"].tolist() == PRICES[PRICES > 0].tolist()


def test_the_widget_s_export_and_code_run_the_rules():
    widget = nbfeed.inspect(SALES, "y", rules=[FORBIDDEN])
    assert "error[negative-price]" in export(widget, "out.tfr")["text"]
    widget = nbfeed.inspect(SALES, "y", rules=[NEGATIVE], ignore=["negative-price"])
    status = export(widget, "out.tfr")
    assert (status["phase"], status["warnings"]) == ("done", [])
    assert_code_reproduces(widget, SALES=SALES, NEGATIVE=NEGATIVE)


def test_the_widget_runs_rules_on_an_input_function():
    note = nbfeed.rule("negative-price", severity="info")(is_negative)
    widget = nbfeed.inspect(lambda: nbfeed.Feed(SALES, "y"), rules=[note])
    assert [item["count"] for item in ask(widget, "findings")["items"]] == [7]
