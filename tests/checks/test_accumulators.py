"""Rows give the same findings in one table, as a stream, and merged from partitions."""

import tempfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tools import codes, the

import nbfeed
from nbfeed.checks.driver import check_source
from nbfeed.checks.duplicates import seen_rows
from nbfeed.checks.duplicates.buckets import BUCKETS, Buckets
from nbfeed.checks.suites import Checks
from nbfeed.sources import streams
from nbfeed.sources.memory import collect
from nbfeed.sources.tables.binary import open_parquet
from nbfeed.sources.tables.table_file import TableFile
from nbfeed.sources.tables.text_options import TextOptions

CELLS = [
    st.integers(0, 2),
    st.just(7),
    st.sampled_from([0.0, -0.0, 0.1, np.nan, np.inf, 2.0**24 + 1, 1e39]),
    st.sampled_from(["1", "2,5", "n/a"]),
    st.sampled_from(["a", "b"]),
    st.lists(st.sampled_from(["a", "ab", ""]), max_size=2),
    st.lists(st.integers(0, 1), max_size=2),
]


@st.composite
def tables(draw):
    rows = draw(st.integers(2, 40))
    kinds = draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3))
    columns = {
        f"c{n}": draw(st.lists(kind | st.none() if n % 2 else kind, min_size=rows, max_size=rows))
        for n, kind in enumerate(kinds)
    }
    labels = draw(st.lists(st.integers(0, 2), min_size=rows, max_size=rows))
    leaks = {"copy": labels, "relabelled": [f"class {n}" for n in labels]}
    columns |= {key: leaks[key] for key in draw(st.sets(st.sampled_from(sorted(leaks))))}
    return pa.table(columns | {"y": sorted(labels) if draw(st.booleans()) else labels})


@given(tables(), st.integers(1, 9))
@pytest.mark.slow
def test_any_cut_into_parts_gives_the_findings_of_the_whole(table, size):
    whole = nbfeed.check(table, "y")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "PART_BYTES", 1)
        assert nbfeed.check(table.to_reader(size), "y") == whole
    merged = Checks()
    for start in range(0, len(table), size):
        (part := Checks()).update(collect(table[start : start + size], "y"))
        merged.merge(part, start)
    assert merged.report() == whole


@given(tables())
def test_duplicates_are_those_that_pandas_finds(table):
    rows = [repr(row).replace("-0.0", "0.0").replace("nan", "None") for row in table.to_pylist()]
    expected = np.flatnonzero(pd.Series(rows).duplicated())
    found = [f for f in nbfeed.check(table, "y").findings if f.code == "duplicate-rows"]
    assert [(f.count, f.rows) for f in found] == [(len(expected), tuple(expected[:5]))] * bool(
        len(expected)
    )


def test_a_relabelling_of_very_many_classes_is_found_and_a_unique_column_is_none():
    random = np.random.default_rng(0)
    y = random.integers(0, 20_000, 100_000)
    x = {"name": y * 7 + 1, "noise": random.random(len(y), "f4")}
    assert the("target-leak", nbfeed.check(x, y)).keys == ("name", "target")
    assert "target-leak" not in codes(nbfeed.check(x, random.random(len(y))))


@settings(max_examples=25)
@given(tables(), st.integers(3, 9), st.integers(1, 12))
def test_hashes_on_disk_give_the_findings_of_the_whole(table, size, held):
    whole = nbfeed.check(table, "y")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "PART_BYTES", 1)
        patch.setattr(seen_rows, "MAX_ROWS_IN_MEMORY", held)
        assert nbfeed.check(table.to_reader(size), "y") == whole


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(streams, "PART_BYTES", 1)
    monkeypatch.setattr(seen_rows, "MAX_ROWS_IN_MEMORY", 500)


@pytest.mark.parametrize("classes", [2, 300, 100_000])
def test_conflicts_on_disk_span_the_row_where_classes_become_many(little_memory, classes):
    ids, y = np.arange(4000), np.r_[np.arange(2000) % 2, np.arange(2000) * 37 % classes]
    ids[[3900, 3901]], y[[3900, 3901]] = [10, 11], [0, 0]
    table = pa.table({"text": [f"review {n}" for n in ids], "y": y})
    report = nbfeed.check(table.to_reader(130), "y")
    assert the("duplicate-rows", report).rows == (3900,)
    assert the("conflicting-labels", report).rows == (11, 3901)


def test_buckets_give_back_columns_of_any_range():
    random, buckets = np.random.default_rng(0), Buckets(2)
    parts = [
        (random.integers(0, 2**64, rows, np.uint64), random.integers(*ends, rows, np.uint64))
        for rows, ends in [(70_000, (2**63, 2**63 + 9)), (5, (0, 2**64)), (900, (7, 2**20))]
    ]
    for part in parts:
        buckets.add(*part)
    added = np.hstack(parts)
    assert np.array_equal(
        np.hstack(list(buckets)), added[:, (added[0] >> 56).argsort(kind="stable")]
    )
    assert np.array_equal(np.sort(buckets.hashes_in(range(BUCKETS))), np.sort(added[0]))


def test_repeats_and_conflicts_on_disk_are_those_that_pandas_finds(little_memory):
    random = np.random.default_rng(0)
    ids = np.arange(5000)
    ids[random.integers(0, 5000, 150)] = random.integers(0, 5000, 150)
    frame = pd.DataFrame({"text": [f"review {n}" for n in ids], "y": random.integers(0, 2, 5000)})
    report = nbfeed.check(pa.table(frame).to_reader(130), "y")
    for code, marked in {
        "duplicate-rows": frame.duplicated(),
        "conflicting-labels": frame.groupby("text").y.transform("nunique") > 1,
    }.items():
        found = the(code, report)
        assert (found.count, found.rows) == (marked.sum(), tuple(np.flatnonzero(marked)[:5]))
    assert report == nbfeed.check(frame, "y")


def test_repeats_are_found_on_disk_where_all_rows_share_their_features(little_memory):
    y = np.random.default_rng(0).integers(0, 40_000, 5000)
    frame = pd.DataFrame({"flag": np.arange(len(y)) % 2, "y": y})
    report = nbfeed.check(pa.table(frame).to_reader(130), "y")
    repeats, marked = the("duplicate-rows", report), frame.duplicated()
    assert (repeats.count, repeats.rows) == (marked.sum(), tuple(np.flatnonzero(marked)[:5]))
    assert report == nbfeed.check(frame, "y")


def test_the_parts_of_a_parquet_file_give_the_findings_of_the_whole(tmp_path):
    random = np.random.default_rng(0)
    rows = 200_000
    frame = pd.DataFrame({f"x{n}": random.random(rows, "f4") for n in range(6)})
    frame["city"] = random.choice(["Oslo", "Rome"], rows)
    frame["y"] = random.integers(0, 3, rows)
    frame.loc[[70_000, 199_000], "city"] = "oslo"
    frame.loc[[140_000, 150_000, 199_999], "x1"] = -999
    frame.iloc[180_000] = frame.iloc[3]
    frame.to_parquet(path := tmp_path / "rows.parquet")
    report = check_source(TableFile(path, open_parquet(path, TextOptions()), "y"))
    assert {finding.code: finding.rows for finding in report.findings} == {
        "similar-values": (70_000, 199_000),
        "sentinel-values": (140_000, 150_000, 199_999),
        "duplicate-rows": (180_000,),
    }
    assert report == nbfeed.check(frame, "y")


def test_without_room_on_disk_duplicates_are_said_to_be_left_out(little_memory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "no such folder")
    table = pa.table({"a": np.arange(1000) % 30, "y": np.arange(1000) % 30 + 1})
    report = nbfeed.check(table.to_reader(100), "y")
    assert (codes(report), report.left_out) == (
        [],
        ("duplicate-rows", "conflicting-labels", "target-leak"),
    )
    assert "duplicate-rows" in report.to_dict()["left_out"]
    assert "Left out" in repr(report)
    assert "Left out" in report._repr_html_()
    assert codes(nbfeed.check(table, "y")) == ["duplicate-rows"]


def test_rows_that_differ_only_in_their_target_are_no_duplicates():
    y = np.random.default_rng(0).random(400_000)
    assert "duplicate-rows" not in codes(nbfeed.check({"flag": np.arange(len(y)) % 2}, y))


@pytest.mark.parametrize("size", [7000, 70_000])
@pytest.mark.parametrize(("categories", "left_out"), [(30_000, ("similar-values",)), (10**9, ())])
def test_too_many_categories_are_said_to_be_left_out_at_any_cut(
    monkeypatch, size, categories, left_out
):
    monkeypatch.setattr(streams, "PART_BYTES", 1)
    table = pa.table({"a": np.random.default_rng(0).integers(0, categories, 140_000).astype(str)})
    assert nbfeed.check(table).left_out == left_out
    assert nbfeed.check(table.to_reader(size)).left_out == left_out
