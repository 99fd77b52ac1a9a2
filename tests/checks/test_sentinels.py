"""Any code for "no value" is found, and values that are merely extreme are not."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.tools import alarms, the

from nbfeed import check
from nbfeed.findings import locations_of
from nbfeed.sources import streams

RANDOM = np.random.default_rng(0)
IS_CODE = np.arange(600) % 50 == 7
AGES = RANDOM.integers(18, 90, 600)
DEGREES = RANDOM.uniform(-10, 40, 600).round(1)
RATINGS = RANDOM.integers(1, 6, 600)


def sentinels(report):
    findings = [f for f in report.findings if f.code == "sentinel-values"]
    return {location.key: location.values for f in findings for location in locations_of(f)}


@pytest.mark.parametrize(
    ("code", "values"),
    [
        (-200, AGES),
        (-200, DEGREES),
        (-7, AGES),
        (-999.25, DEGREES),
        (-1234, DEGREES),
        (888, AGES),
        (9998, AGES),
        (5000, AGES),
        (255, DEGREES),
        (98, RATINGS),
        (9.96921e36, DEGREES),
        (-3.4e38, DEGREES),
        (0, DEGREES + 1000),
    ],
    ids=lambda value: str(value) if np.ndim(value) == 0 else "",
)
def test_any_code_is_found_with_its_rows_however_the_data_is_cut(code, values, monkeypatch):
    table = pa.table({"a": np.where(IS_CODE, code, values)})
    finding = the("sentinel-values", check(table))
    assert (locations_of(finding)[0].values, finding.count) == ((code,), 12)
    assert finding.rows == (7, 57, 107, 157, 207)
    monkeypatch.setattr(streams, "PART_BYTES", 1)
    assert the("sentinel-values", check(table.to_reader(30))) == finding


def test_one_code_in_13_sensor_columns_is_found_in_each():
    ranges = [(0.1, 12), (647, 2040), (7, 1189), (0.1, 64), (383, 2214), (2, 1479), (322, 2683)]
    ranges += [(2, 340), (551, 2775), (221, 5523), (-1.9, 44.6), (9, 89), (0.2, 2.2)]
    sound = pd.DataFrame({f"s{n}": RANDOM.uniform(*ends, 600) for n, ends in enumerate(ranges)})
    spoilt = sound.mask(RANDOM.random(sound.shape) < 0.04, -200)
    assert sentinels(check(spoilt)) == dict.fromkeys(sound, (-200,))
    assert the("sentinel-values", check(spoilt.to_numpy())).count == 13
    assert alarms(check(sound)) == []


def test_two_codes_at_one_end_are_both_found():
    values = np.where(IS_CODE, 998, np.where(np.roll(IS_CODE, 1), 997, AGES))
    assert sentinels(check({"a": values})) == {"a": (997, 998)}


SOUND = {
    "a large country in a panel": np.where(IS_CODE, 9_596_961, AGES * 2311),
    "one outlier": np.r_[AGES[1:], 888],
    "levels of a design": RANDOM.choice([-200, 0, 200, 400], 600),
    "a scale around 0": RATINGS - 3,
    "logarithms with a floor": np.log(np.where(IS_CODE, 0.25, AGES - 17)),
    "clipped values": RANDOM.normal(0, 100, 600).clip(-200, 200),
    "mostly zeros": np.where(IS_CODE, AGES * 100, 0),
    "doses": RANDOM.choice([1, 2, 4, 8, 250], 600),
}


@pytest.mark.parametrize("kind", SOUND)
def test_values_that_are_merely_extreme_are_no_codes(kind):
    assert sentinels(check({"a": SOUND[kind]})) == {}
