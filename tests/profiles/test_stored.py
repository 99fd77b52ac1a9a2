"""A profile of format version 1 keeps opening, and keeps its meaning."""

from pathlib import Path

import pytest
from support.customers import told
from support.photos import encoded
from support.stored_profile import COLUMNS, ROW

import nbfeed

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "profile-1" / "train.json"


def test_a_stored_profile_accepts_the_rows_that_it_was_made_from():
    assert nbfeed.compare(VERSION_1, COLUMNS).findings == ()
    unlabelled = {key: column for key, column in COLUMNS.items() if key != "label"}
    assert nbfeed.compare(VERSION_1, unlabelled).findings == ()


@pytest.mark.parametrize(
    ("key", "changed", "code"),
    [
        ("count", COLUMNS["count"] // 2, "distribution-shift"),
        ("price", COLUMNS["price"] / 9, "distribution-shift"),
        ("odd", COLUMNS["odd"].astype("float64"), "schema-skew"),
        ("when", COLUMNS["when"].shift(5, "D"), "distribution-shift"),
        ("city", ["Oslo", "Zurich", "Oslo", None] * 60, "unseen-categories"),
        ("code", [b"\xfe\0", b"ok"] * 120, "unseen-categories"),
        ("tokens", [cell * 3 for cell in COLUMNS["tokens"]], "distribution-shift"),
        ("grid", COLUMNS["grid"][:, ::-1], "distribution-shift"),
        (
            "image",
            [encoded(kind="png"), encoded(size=(20, 30), kind="gif")] * 120,
            "unseen-categories",
        ),
        ("label", ROW % 3, "unseen-categories"),
    ],
)
def test_a_change_in_each_kind_of_column_is_found(key, changed, code):
    findings = told(nbfeed.compare(VERSION_1, COLUMNS | {key: changed}))
    assert findings[0] == (code, key)
    assert {name for _, name in findings} == {key}
