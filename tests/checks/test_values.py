"""The checks of odd values: each fault gives one code, and its sound look-alikes give none."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.tools import alarms, codes, the

from nbfeed import Feed, check
from nbfeed.checks.rows import rows_of
from nbfeed.findings import Location, locations_of
from nbfeed.sources import streams
from nbfeed.sources.memory import collect
from nbfeed.stats.hashes import cell_hashes

RANDOM = np.random.default_rng(0)
N = np.arange(600)
ODD = N % 75 == 40
NOISE, AMOUNT = RANDOM.random((2, 600), np.float32) + 1
LABELS = RANDOM.integers(0, 10, 600)
TOKENS = [RANDOM.integers(1, 9999, 2 + n % 9).tolist() for n in N]
TAGS = [[0, 1, *cell[2:]] + [1] * int(is_odd) for cell, is_odd in zip(TOKENS, ODD, strict=True)]
CITY = RANDOM.choice(["Oslo", "Rome", "Malmö"], 600)
TWINS = np.isin(N, (3, 10, 77, 200, 300, 400))

FAULTS = {
    "sentinel-values": ({"a": np.where(ODD, -999, AMOUNT), "y": LABELS}, ODD),
    "stray-label": ({"a": NOISE, "y": np.where(ODD, 255, LABELS)}, ODD),
    "similar-values": ({"a": np.where(ODD, "malmo\u0308 ", CITY), "b": NOISE, "y": LABELS}, ODD),
    "unpaired-lists": ({"a": TOKENS, "y": TAGS}, ODD),
    "conflicting-labels": ({"a": [f"text {n}" for n in N * ~TWINS + 3 * TWINS], "y": N % 2}, TWINS),
}


@pytest.mark.parametrize("code", FAULTS)
def test_one_fault_gives_one_code_and_all_its_rows_can_be_found(code, monkeypatch):
    columns, is_odd = FAULTS[code]
    table, rows = pa.table(columns), np.flatnonzero(is_odd).tolist()
    report = check(table, "y")
    found = the(code, report)
    assert alarms(report) == [code]
    assert (found.code, found.count, found.rows) == (code, len(rows), tuple(rows[:5]))
    parts = [collect(table[at : at + 250], "y").starting_at(at) for at in (0, 250, 500)]
    assert rows_of(found, parts).tolist() == rows
    assert the(code, check(Feed(table, "y", shuffle=True).map(lambda x, y: (x, y)))) == found
    monkeypatch.setattr(streams, "PART_BYTES", 1)
    assert check(table.to_reader(70), "y") == report


def test_rows_that_a_step_broke_are_not_looked_for_in_the_source():
    source = {"a": np.where(N < 2, -999, AMOUNT)}
    spoilt = Feed(source, batch_size=600).map(lambda x: np.where(ODD, -999, x["a"].clip(1)))
    found = the("sentinel-values", check(spoilt))
    assert rows_of(found, [collect(source, None)]).tolist() == list(found.rows)


def test_findings_carry_what_a_fix_needs():
    def locations(code, x):
        return locations_of(the(code, check(x)))

    assert locations("sentinel-values", FAULTS["sentinel-values"][0]) == (
        Location("a", None, (-999,)),
    )
    assert locations("similar-values", FAULTS["similar-values"][0]) == (
        Location("a", None, ("malmo\u0308 ",), "Malmö"),
    )
    assert locations("id-column", {"n": RANDOM.permutation(600), "a": NOISE}) == (Location("n"),)


SOUND = {
    "a price of 99 among others": ({"a": np.where(ODD, 99, AMOUNT * 40), "b": NOISE}, LABELS),
    "signs": ({"a": RANDOM.choice([-1, 0, 1], 600), "b": NOISE}, LABELS),
    "a count that thins out": (NOISE, np.where(N == 9, 40, RANDOM.poisson(1.5, 600))),
    "a few counts": (NOISE[:8], [8, 0, 0, 0, 0, 0, 1, 1]),
    "genotypes": ({"a": RANDOM.choice(["AA", "Aa", "aa"], 600), "b": NOISE}, LABELS),
    "free text": ([f"Text {n}" for n in N[1:]] + ["text 1"], LABELS),
    "coarse features": (RANDOM.integers(0, 30, (600, 3)), LABELS),
    "lists of unrelated lengths": (TOKENS, TOKENS[4:] + TOKENS[:4]),
    "a strong predictor": (AMOUNT + NOISE / 100, AMOUNT),
    "an autoencoder": (np.c_[NOISE, AMOUNT], np.c_[NOISE, AMOUNT]),
    "two trends": (np.cumsum(NOISE), np.cumsum(AMOUNT)),
}


@pytest.mark.parametrize("kind", SOUND)
def test_sound_look_alikes_are_left_alone(kind):
    assert alarms(check(*SOUND[kind])) == []


@pytest.mark.parametrize("function", [np.log, np.negative, lambda y: y**3, np.argsort])
def test_a_monotone_function_of_the_target_leaks(function):
    leak = np.argsort(np.argsort(AMOUNT)) / 7 if function is np.argsort else function(AMOUNT)
    assert the("target-leak", check({"a": NOISE, "b": leak}, AMOUNT)).keys == ("b", "target")


def test_a_matrix_is_judged_column_by_column():
    x = RANDOM.random((600, 8), np.float32)
    x[8, 1], x[:, 2], x[ODD, 3], x[:, 4], x[:, 5] = np.nan, 4, -999, N, np.exp(AMOUNT)
    report = check(x, AMOUNT)
    places = ["missing-values", "constant-column", "sentinel-values", "id-column", "target-leak"]
    assert sorted(codes(report)) == sorted(places)
    for column, code in enumerate(places, 1):
        assert f"features[:, {column}]" in the(code, report).message


def test_pixels_and_embeddings_give_one_finding_for_many_columns():
    pixels, vectors = RANDOM.random((2, 600, 784), np.float32)
    pixels[:, :60], vectors[4] = 0, np.nan
    assert codes(check(pixels, LABELS)) == ["constant-column"]
    assert codes(check(vectors, LABELS)) == ["missing-values"]


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
def test_cells_hash_alike_only_if_they_are_equal_whatever_their_neighbours(dtype):
    def hashes(cells):
        data = collect({"a": cells}, None).data[0]
        return cell_hashes(data, slice(0, data.length))

    # Rows that differ only in their signs are the worst case for a sum of products.
    signs = (1 - 2 * (np.arange(2**19)[:, None] >> np.arange(19) & 1)).astype(dtype)
    of_signs = hashes(signs)
    assert pd.Index(of_signs).is_unique
    lists = hashes([signs[5], *(np.zeros(n, dtype) for n in range(20)), signs[9]])
    assert (lists[[0, -1]] == of_signs[[5, 9]]).all()
    assert pd.Index(lists).is_unique


def test_a_shuffled_feed_names_only_rows_that_it_has():
    values = np.random.default_rng(0).normal(size=300)
    values[[4, 200]] = -999
    words = np.array(["cat", "dog"] * 150, object)
    words[7] = "Cat"
    feed = Feed({"v": values, "w": words}, shuffle=True, seed=0).map(dict)
    rows = {found.code: sorted(found.rows) for found in check(feed).findings}
    assert (rows["sentinel-values"], rows["similar-values"]) == ([4, 200], [7])


def test_a_second_check_sees_an_array_that_has_changed():
    values = np.random.default_rng(0).random(100, np.float32)
    feed = Feed({"a": values})
    assert not check(feed).findings
    values[7] = np.inf
    assert [(f.code, f.rows) for f in check(feed).findings] == [("non-finite", (7,))]


@pytest.mark.parametrize("values", [[2**60 + 1, 2**60 + 3], [3, -5], [1e200, -1e200], [0.5, 1.5]])
def test_the_summary_has_the_exact_range(values):
    summary = check({"a": np.array(values * 40)}).summary["a"]
    assert (summary["min"], summary["max"]) == (min(values), max(values))
    assert type(summary["min"]) is type(values[0])
