"""A saved profile: what it holds, and what happens when it is damaged."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.customers import customers, told
from support.strategies import arguments, elements, tables
from support.tools import refusal

import nbfeed
from nbfeed.profiles.files import open_profile
from nbfeed.profiles.writing import dumps

pytestmark = pytest.mark.filterwarnings("error")

TRAIN = customers(2000)
SMALL = {
    "a": np.append(np.arange(99) / 7, np.nan),
    "city": ["Oslo", "Rome"] * 50,
    "tags": [[1], [2, 3]] * 50,
    "grid": np.arange(200).reshape(100, 2) % 3,
    "day": (np.arange(100) % 2).astype("M8[D]"),
}


def saved(*data):
    nbfeed.profile(*data).save("p.json")
    return json.loads(Path("p.json").read_bytes())


def test_a_profile_s_figures_are_those_of_pandas():
    frame = TRAIN.assign(income=TRAIN["income"].mask(TRAIN["member"]))
    data = saved(frame, "member")
    columns = {column["key"]: column for column in data["columns"]}
    assert (data["version"], data["rows"], columns["member"]["role"]) == (1, 2000, "target")
    assert columns["city"]["categories"]["counts"] == frame["city"].value_counts().to_dict()
    income, values = frame["income"], columns["income"]["values"]
    assert columns["income"]["missing"] == income.isna().sum()
    assert columns["income"]["missing_rate"] == pytest.approx(income.isna().mean(), 1e-3)
    assert (values["min"], values["max"]) == (income.min(), income.max())
    assert len(values["quantiles"]) > 50
    assert all((income <= cut).sum() == count for cut, count, *_ in values["quantiles"])


def test_counts_up_to_each_cut_stay_exact_when_values_share_buckets():
    values = np.random.default_rng(0).standard_cauchy(200_000)
    cuts, counts = np.array([c[:2] for c in saved(values)["columns"][0]["values"]["quantiles"]]).T
    assert np.array_equal(np.searchsorted(np.sort(values), cuts, "right"), counts)
    assert np.diff(counts).max() / len(values) < 0.022


def test_a_profile_holds_no_near_unique_text_and_at_most_1000_categories():
    words = np.repeat([f"word {n}" for n in range(1500)], np.arange(1500) // 500 + 2)
    listed = saved({"word": words})["columns"][0]["categories"]
    assert (len(listed["counts"]), listed["unlisted"], listed["most_repeats"]) == (1000, 1000, 2)
    profile = nbfeed.profile(TRAIN)
    for text in (json.dumps(saved(TRAIN)), repr(profile), profile._repr_html_()):
        assert "Oslo" in text
        assert not any(name in text for name in TRAIN["name"])


def test_twenty_columns_take_under_50_kb():
    saved(pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 20)) / 1e9))
    assert Path("p.json").stat().st_size < 50_000


def assert_it_survives_saving(train, other):
    profile = nbfeed.profile(train)
    profile.save("p.json")
    assert dumps(open_profile("p.json")) == Path("p.json").read_bytes()
    assert nbfeed.compare("p.json", train).findings == ()
    report = nbfeed.compare("p.json", other)
    assert report == nbfeed.compare(profile, other)
    assert all((repr(profile), profile._repr_html_(), report.to_html()))
    assert nbfeed.compare(train, other).to_html()


@pytest.mark.slow
@given(tables(), tables())
def test_any_table_survives_saving_and_compares_with_any_other(first, second):
    train, other = arguments(first)[0], arguments(second)[0]
    assert_it_survives_saving(train, dict(zip(train, other.values(), strict=False)))


@given(st.data(), st.sampled_from(["float64", "float32", "float16", "int64", "uint64", "int8"]))
def test_any_numbers_survive_saving(data, dtype):
    def numbers():
        drawn = data.draw(st.lists(elements(dtype, raw=True), min_size=1, max_size=12))
        bulk = np.random.default_rng(0).integers(0, 120, data.draw(st.sampled_from([0, 300])))
        return np.concatenate([np.array(drawn * 3, dtype), bulk.astype(dtype)])

    assert_it_survives_saving(numbers(), numbers())


def test_a_file_as_an_editor_saves_it_is_the_same_profile():
    data = saved(SMALL)
    text = json.dumps(data, indent=4, sort_keys=True).replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        Path("edited.json").write_bytes(text.encode(encoding))
        assert dumps(open_profile("edited.json")) == Path("p.json").read_bytes()


def test_a_column_can_be_taken_out_by_hand():
    data = saved(SMALL)
    del data["columns"][1]
    Path("p.json").write_text(json.dumps(data))
    assert told(nbfeed.compare("p.json", SMALL)) == [("schema-skew", "city")]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "version 2, and this nbfeed reads up to 1. Upgrade"),
        ('"version": 1', '"version": "1"', "'1' is not a valid version"),
        ('"nbfeed profile"', '"other"', 'lacks the entry "format"'),
        ('"rows": 100,', '"rows": 100', r"not valid JSON \(.*line 5"),
        ('"rows": 100', '"rows": -1', "rows is -1, and not a count"),
        ('"rows": 100', '"rows": 100, "rows": 100', "'rows' appears twice"),
        ('"missing": 1,', '"missing": 9,', "column 'a', missing_rate is 0.01, but 9 of 100"),
        ('"missing": 1,', '"misisng": 1,', "column 'a', it has the unknown entry 'misisng'"),
        ('"float64"', '"double"', "column 'a', 'double' is not a known dtype"),
        ('"float64"', '"text"', "column 'a', in values, a column of text has no such entry"),
        ('"Oslo": 50', '"Oslo": 60', "column 'city', in categories, the counts add up to 110"),
        ('"max": 14.0', '"max": 99', "column 'a', in values, min and max do not fit"),
        ('"max": 14.0', '"max": NaN', "nan is not a value of float64"),
        ('"key": "city"', '"key": "a"', "'a' appears twice"),
    ],
)
def test_a_wrong_edit_is_refused_with_its_location(old, new, cause):
    saved(SMALL)
    text = Path("p.json").read_text()
    assert old in text
    Path("p.json").write_text(text.replace(old, new, 1))
    with pytest.raises(ValueError, match=f"^Cannot read 'p.json' as a profile: .*{cause}"):
        nbfeed.compare("p.json", SMALL)


@pytest.mark.parametrize(("column", "entry"), [(0, "values"), (1, "categories"), (2, "length")])
def test_a_column_cannot_lose_its_values_and_pass(column, entry):
    data = saved(SMALL)
    del data["columns"][column][entry]
    Path("p.json").write_text(json.dumps(data))
    with pytest.raises(ValueError, match=f"lacks the entry '{entry}'"):
        nbfeed.compare("p.json", SMALL)


@pytest.mark.parametrize("kept", [0, 1, 300, -3])
def test_a_file_that_is_cut_short_is_refused(kept):
    saved(SMALL)
    Path("p.json").write_bytes(Path("p.json").read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"not valid JSON .* Restore the file"):
        nbfeed.compare("p.json", SMALL)


@given(st.data())
def test_any_edit_is_refused_clearly_or_gives_a_profile_that_works(data):
    holder = document = saved(SMALL)["columns"]
    whole = json.loads(Path("p.json").read_bytes()) | {"columns": document}
    while True:
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        inner = holder[key := data.draw(st.sampled_from(keys))]
        if not (inner and isinstance(inner, dict | list) and data.draw(st.integers(0, 5))):
            break
        holder = inner
    odd = [None, True, -1, 0, 1, 2, 0.5, 10**30, 1e308, "", "bool", "bytes", [], {}, [[]], [0]]
    if (new := data.draw(st.sampled_from([..., *odd]))) is ...:
        del holder[key]
    else:
        holder[key] = new
    Path("p.json").write_text(json.dumps(whole))
    try:
        outcome = nbfeed.compare("p.json", SMALL).to_html()
    except ValueError as error:
        outcome = str(error)
    assert outcome.startswith(("<!DOCTYPE html>", "Cannot read 'p.json' as a profile: "))


def test_a_profile_is_taken_only_as_the_training_side():
    saved(SMALL)
    with pytest.raises(ValueError, match="looks like a profile"):
        nbfeed.compare(SMALL, "p.json")
    with pytest.raises(TypeError, match="Only the first argument"):
        nbfeed.compare(SMALL, nbfeed.profile(SMALL))


def test_saving_never_replaces_data():
    nbfeed.write_tfrecord("records", {"a": [1]})
    for name in ("train.csv", "records"):
        with pytest.raises(ValueError, match=name):
            nbfeed.profile(SMALL).save(name)
    with pytest.raises(FileNotFoundError, match="there is no folder 'gone'"):
        nbfeed.profile(SMALL).save("gone/p.json")


def test_broken_data_has_no_profile():
    assert refusal("mixed-types", nbfeed.profile, {"a": [1, "x"]}).keys == ("a",)


@pytest.mark.parametrize(
    "text",
    [
        '[{"a": 1}, {"a": 2}]',
        '{"rows": [{"a": 1}, {"a": 2}]}',
        '{"a": [1, 2]}',
        '{"a": 1}\n{"a": 2}\n',
    ],
)
def test_rows_in_a_json_file_are_not_taken_for_a_profile(text):
    Path("rows.json").write_text(text)
    nbfeed.profile("rows.json").save("saved.json")
    saved = json.loads(Path("saved.json").read_text())
    assert saved["rows"] == 2
    Path("sorted.json").write_text(json.dumps(saved, sort_keys=True))
    for train in ("rows.json", "saved.json", "sorted.json"):
        assert not nbfeed.compare(train, "rows.json", ignore="split-overlap").findings
    with pytest.raises(ValueError, match="is a profile, which only compare takes"):
        nbfeed.check("saved.json")
