"""A language model's columns are never to be dropped, and its labels are no leak."""

import numpy as np
import pytest
from support.tools import codes, the

from nbfeed import check
from nbfeed.findings.catalogue import definition_of
from nbfeed.findings.codes import Remedy

RANDOM = np.random.default_rng(0)
IDS = np.c_[np.ones(200, int), RANDOM.integers(5, 100, (200, 11))]
POSITIONS = np.tile(np.arange(12), (200, 1))
LENGTHS = RANDOM.integers(6, 13, 200)
MASK = (LENGTHS[:, None] > POSITIONS).astype(int)
IS_TRAINED = (MASK == 1) & (POSITIONS > 2)
PADDED = {"input_ids": IDS * MASK, "attention_mask": MASK}
SOUND = {
    "full rows": {
        "input_ids": IDS,
        "labels": IDS,
        "attention_mask": np.ones_like(IDS),
        "position_ids": POSITIONS,
    },
    "masked prompts": PADDED | {"labels": np.where(IS_TRAINED, IDS, -100)},
    "tags": PADDED | {"labels": np.where(IS_TRAINED, IDS % 3, -100)},
    "shifted labels": {"input_ids": IDS[:, :-1], "labels": IDS[:, 1:]},
}


@pytest.mark.parametrize("y", [None, "labels"])
@pytest.mark.parametrize("kind", SOUND)
def test_sound_token_columns_have_no_findings(kind, y):
    assert codes(check(SOUND[kind], y)) == []


def test_the_same_columns_under_other_names_are_judged_as_usual():
    renamed = dict(zip("abcd", SOUND["full rows"].values(), strict=True))
    assert set(codes(check(renamed, "b"))) == {"target-leak", "constant-column"}


@pytest.mark.parametrize(
    ("code", "x", "y"),
    [
        ("constant-column", PADDED | {"labels": np.zeros(200, int)}, None),
        ("missing-values", PADDED | {"labels": [None] * 200}, None),
        ("key-clash", PADDED, {"input_ids": IDS}),
    ],
)
def test_a_real_fault_is_reported_with_no_advice_to_drop_the_column(code, x, y):
    finding = the(code, check(x, y))
    assert "drop" not in finding.help
    assert Remedy.DROP_COLUMNS not in definition_of(finding).remedies


def test_another_feature_that_gives_a_classifiers_labels_away_is_a_leak():
    labels = LENGTHS % 2
    x = PADDED | {"mood": np.array(["sad", "glad"])[labels], "labels": labels}
    assert the("target-leak", check(x, "labels")).keys == ("mood", "labels")
