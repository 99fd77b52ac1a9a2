"""float64 columns that float32 would spoil are stored exactly, and refused by the adapters."""

from contextlib import nullcontext
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import judge
from support.tools import alarms, codes, needs, refusal

import nbfeed
from nbfeed import Feed
from nbfeed.feed.adapters.float32 import Float32Cast
from nbfeed.feed.feed import spec_of
from nbfeed.findings import accepted

pytestmark = pytest.mark.filterwarnings("error::nbfeed.DataWarning")

RANDOM = np.random.default_rng(0)
SOUND = RANDOM.normal(size=100)
TIMES = 1.7e9 + np.arange(100.0)
LOSSY = {
    "whole": TIMES,
    "fractions": TIMES + 0.25,
    "with a zero": np.r_[TIMES[1:] + 0.25, 0],
    "in windows": np.stack([np.c_[TIMES + 0.5, SOUND]] * 3, axis=1),
    "narrow": 52.52 + RANDOM.random(100) / 1e4,
    "with gaps": np.where(np.arange(100) % 7, TIMES, np.nan),
    "in a matrix": np.c_[SOUND * 50, 52.52 + RANDOM.random(100) / 1e4],
    "in lists": [TIMES[: 1 + n % 3] for n in range(100)],
}


def stream(*parts):
    tables = [pa.table({"t": part}) for part in parts]
    batches = [batch for table in tables for batch in table.to_batches()]
    return pa.RecordBatchReader.from_batches(tables[0].schema, batches)


def stored(path="t"):
    return nbfeed.open_tfrecord(path).to_arrays()[0]


@pytest.mark.parametrize("values", LOSSY.values(), ids=list(LOSSY))
@pytest.mark.parametrize(
    "prepare",
    [dict, lambda x: Feed(x, batch_size=7), lambda x: Feed(x, batch_size=7).map(dict)],
    ids=["memory", "feed", "mapped"],
)
def test_what_check_warns_of_is_stored_exactly_and_other_floats_as_float32(values, prepare):
    x = {"t": values, "sound": SOUND}
    assert "lossy-float" in alarms(nbfeed.check(x))
    result = nbfeed.write_tfrecord("t", prepare(x), shards=2, ignore=["missing-values"])
    np.testing.assert_equal(list(stored()["t"]), list(values))
    assert stored()["sound"].tolist() == np.float32(SOUND).tolist()
    assert any(f.keys == ("t",) and "stored exactly" in f.message for f in result.findings)
    assert list(nbfeed.to_examples(prepare(x))) == list(nbfeed.open_tfrecord("t"))


def test_large_fractions_of_a_wide_range_are_only_rounded():
    amounts = np.r_[np.geomspace(1, 1e12, 99), 2e7] + 0.37
    assert not alarms(nbfeed.check({"amount": amounts}))
    nbfeed.write_tfrecord("t", {"amount": amounts})
    assert stored()["amount"].tolist() == np.float32(amounts).tolist()


def test_tensorflow_reads_the_exact_values(tf):
    result = nbfeed.write_tfrecord("t", {"t": TIMES})
    (batch,) = judge.run_parse_code(result.parse_code()).batch(100)
    assert batch["t"].numpy().tolist() == TIMES.tolist()


@pytest.mark.parametrize("ignore", [["lossy-float"], [("lossy-float", "t")]])
def test_ignoring_the_code_or_a_cast_accepts_the_loss(ignore):
    nbfeed.write_tfrecord("t", {"t": TIMES}, ignore=ignore)
    nbfeed.write_tfrecord("u", Feed({"t": TIMES}).map(lambda x: {"t": x["t"].astype("float32")}))
    assert stored()["t"].tolist() == stored("u")["t"].tolist() == np.float32(TIMES).tolist()
    assert next(nbfeed.to_examples({"t": TIMES}, ignore=ignore)) == nbfeed.open_tfrecord("t")[0]


@pytest.mark.parametrize("is_mapped", [False, True])
def test_the_parts_of_a_split_get_one_encoding(is_mapped):
    feed = Feed({"id": np.r_[np.arange(99.0), 2.0**30 + 1]})
    parts = (feed.map(dict) if is_mapped else feed).split([0.5, 0.5], order_by="id")
    for name, part in zip("ab", parts, strict=True):
        nbfeed.write_tfrecord(name, part.map(dict))
    assert nbfeed.read_tfrecord(["a", "b"]).id.tolist() == [*range(99), 2**30 + 1]


def test_files_and_dask_data_that_meet_such_values_late_are_written_again():
    frame = pd.DataFrame({"t": np.r_[np.zeros(3000), TIMES]})
    frame.to_parquet("late.parquet", row_group_size=500)
    nbfeed.write_tfrecord("t", "late.parquet")
    nbfeed.write_tfrecord("u", needs("dask.dataframe").from_pandas(frame, npartitions=3))
    assert stored()["t"].tolist() == stored("u")["t"].tolist() == frame.t.tolist()


def test_a_stream_goes_by_its_first_rows_and_stops_if_it_is_too_late(monkeypatch, tmp_path):
    nbfeed.write_tfrecord("t", stream(TIMES, SOUND))
    assert stored()["t"].tolist() == [*TIMES, *SOUND]
    monkeypatch.setattr("nbfeed.sources.streams.PART_BYTES", 1000)
    before = set(tmp_path.iterdir())
    late = refusal("lossy-float", nbfeed.write_tfrecord, "u", stream(np.zeros(9000), TIMES))
    assert "encodings={'t': 'raw'}" in late.help
    assert set(tmp_path.iterdir()) == before
    refusal("lossy-float", list, nbfeed.to_examples(stream(np.zeros(9000), TIMES)))


@pytest.mark.parametrize(
    ("values", "encodings", "message"),
    [
        ([Decimal(2**24 + 1)], {}, "astype(str)"),
        (TIMES, {"t": None}, "'raw'"),
        ([[TIMES[:2], TIMES[:1]]], {"t": "sequence"}, "'tensor'"),
    ],
)
def test_what_cannot_be_stored_exactly_is_refused(values, encodings, message):
    error = refusal("lossy-float", nbfeed.write_tfrecord, "t", {"t": values}, encodings=encodings)
    assert message in error.help
    refusal("lossy-float", nbfeed.to_examples, {"t": values}, encodings=encodings)
    accepted = nbfeed.write_tfrecord("t", {"t": values}, encodings=encodings, ignore="lossy-float")
    assert codes(accepted) == []


def test_create_example_refuses_a_unix_time_as_a_float():
    with pytest.raises(ValueError, match="pass an integer"):
        nbfeed.create_example(t=1_700_000_001.0)
    assert nbfeed.create_example(t=0.1).features.feature["t"].float_list.value[0] == np.float32(0.1)


ADAPTERS = {"to_loader": "torch", "to_torch": "torch", "to_keras": "keras", "to_tf": "tensorflow"}


@pytest.mark.parametrize("adapter", ADAPTERS)
@pytest.mark.parametrize("name", ["whole", "narrow", "in a matrix"])
def test_an_adapter_refuses_such_a_column_unless_the_loss_is_accepted(adapter, name):
    needs(ADAPTERS[adapter])
    x = {"t": LOSSY[name], "sound": SOUND}
    nbfeed.write_tfrecord("t", x)
    for feed in (Feed(x), Feed(x).map(dict), Feed("t")):
        assert refusal("lossy-float", getattr(feed, adapter)).keys == ("t",)
        (batch,) = getattr(feed, adapter)(ignore=["lossy-float"])
        assert np.array_equal(batch["t"], np.float32(x["t"]))
    assert len(getattr(Feed(x).map(lambda x: x["t"] - x["t"].min(0)), adapter)()) == 1


def test_an_adapter_stops_at_values_that_a_map_makes_late():
    needs("torch")
    values = np.r_[RANDOM.random(6000), TIMES]
    loader = Feed({"t": values}).map(dict).to_loader()
    assert refusal("lossy-float", list, loader).keys == ("t",)


def test_a_batch_with_a_narrow_range_is_no_cause_if_the_column_s_is_wide():
    needs("torch")
    rising = Feed({"t": np.linspace(100, 200, 100_000)}, batch_size=10).map(dict)
    assert next(iter(rising.to_loader()))["t"][0] == 100


def test_judging_a_split_of_files_takes_one_pass(scanned_rows):
    nbfeed.write_tfrecord("all", {"t": SOUND}, encodings={"t": "raw"})
    train, test = Feed("all").split([0.8, 0.2])
    nbfeed.write_tfrecord("train", train)
    nbfeed.write_tfrecord("test", test)
    assert sum(scanned_rows) == 2 * len(SOUND)  # one pass to judge, and one to write


def test_parts_that_are_each_constant_are_stored_exactly_if_float32_would_merge_them():
    values = np.repeat([52.52, 52.520001], 50)
    for part in Feed({"t": values}).split([0.5, 0.5], order_by="t"):
        nbfeed.write_tfrecord("t", part, overwrite=True)
        np.testing.assert_array_equal(stored()["t"], values[part.rows(0)], strict=True)


def test_a_matrix_column_that_is_too_small_for_float32_is_stored_exactly():
    values = np.c_[SOUND, SOUND * 1e-50]
    nbfeed.write_tfrecord("t", {"t": values})
    np.testing.assert_array_equal(stored()["t"], values, strict=True)


@pytest.mark.parametrize(("scale", "is_lossy"), [(1e-50, True), (1e-44, True), (1e-30, False)])
def test_a_matrix_column_that_float32_underflows_is_stored_exactly_and_not_fed(
    tmp_path, scale, is_lossy
):
    x = np.random.default_rng(0).random((50, 3)) * [1, scale, 1]
    nbfeed.write_tfrecord(tmp_path / "t", x)
    np.testing.assert_allclose(nbfeed.Feed(tmp_path / "t").batch(0), x, rtol=1e-7)
    for feed in (nbfeed.Feed(x), nbfeed.Feed(x).map(np.copy)):
        refusal = pytest.raises(nbfeed.DataError, match="scale such columns up")
        with refusal if is_lossy else nullcontext():
            Float32Cast(spec_of(feed), accepted(()))(x, "features")
