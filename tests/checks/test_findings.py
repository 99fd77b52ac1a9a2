"""Findings keep rows and advice as data, so a user's text is never taken for either."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from support.tools import the

import nbfeed
from nbfeed.cli.advice import with_flags
from nbfeed.findings.model import text_of


@pytest.mark.parametrize("key", ["a", "row 1000000000000003", "row 3"])
def test_a_column_keeps_its_name_when_rows_become_batches(key):
    values = np.arange(12, dtype="float32")
    values[5] = np.inf
    feed = nbfeed.Feed({key: values}, batch_size=4).map(lambda x: {key: x[key][1:]})
    finding = the("non-finite", nbfeed.check(feed))
    assert (finding.message, finding.rows) == (f"{key!r} is infinite in a row of batch 1", ())


@pytest.mark.parametrize("key", ["a", "whole numbers"])
def test_a_matrix_is_judged_alike_under_any_name(key):
    matrix = 2.0**25 + np.array([[0.5, 1.25], [1.5, 2.25], [2.5, 0.25]])
    finding = the("lossy-float", nbfeed.check({key: matrix}))
    assert finding.message.endswith("33554432.5 becomes 33554432.0")


@pytest.mark.parametrize("key", ["a", "row 7"])
def test_html_lists_the_rows_that_a_message_does_not_name(key):
    assert "<small>(rows 0 and 1)</small>" in nbfeed.check({key: ["1,5", "2,5"]}).to_html()
    assert "<small>" not in nbfeed.check({key: [1.0, np.inf, 3.0]}).to_html()


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_equal_and_keeps_its_advice(copier):
    finding = the("out-of-range", nbfeed.check({"id": np.array([2**63, 1], "uint64")}))
    (copied,) = copier(nbfeed.DataError([finding])).findings
    plain = nbfeed.Finding(
        "out-of-range", "error", ("id",), finding.message, finding.help, count=1, rows=(0,)
    )
    assert copied == finding == plain
    assert hash(copied) == hash(plain)
    assert {type(copied.message), type(copied.help), type(str(copied))} == {str}
    assert str(copied).endswith("encodings={'id': 'raw'}")
    assert with_flags(text_of(replace(copied, count=2))).endswith("--raw 'id'")
    assert with_flags(text_of(replace(copied, help="ask"))).endswith("help: ask")
