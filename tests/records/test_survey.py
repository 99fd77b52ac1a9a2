"""The index that several threads make is that of a pass from the start."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from isal import isal_zlib
from support import wire

from nbfeed.records.reading import survey
from nbfeed.storage.files import File

PAYLOADS = st.lists(st.binary(max_size=40) | st.binary(min_size=200, max_size=400), min_size=1)


@pytest.fixture(autouse=True)
def short_ranges(monkeypatch):
    monkeypatch.setattr(survey, "_RANGE_BYTES", 128)
    monkeypatch.setattr(survey, "_OVERLAP", 32)


def surveyed(data, limit=1000):
    Path("t").write_bytes(data)
    return survey.survey([file := File.at(Path("t"))], limit).get(file)


def starts(listing):
    return [block.offset + at for block in listing.items() for at in block.edges[:-1].tolist()]


@given(payloads=PAYLOADS)
def test_every_record_of_an_intact_file_is_found(payloads, codec):
    listing = surveyed(data := wire.framed(*payloads))
    assert starts(listing) == np.cumsum([0] + [16 + len(item) for item in payloads[:-1]]).tolist()
    assert listing.crc32 == isal_zlib.crc32(data)


@given(payloads=PAYLOADS, where=st.integers(0, 10_000))
def test_damage_and_long_records_are_left_to_the_pass_from_the_start(payloads, where):
    data = bytearray(wire.framed(*payloads))
    assert surveyed(data[:-1]) is None
    if longest := max(map(len, payloads)):
        assert surveyed(data, longest - 1) is None
    data[where % len(data)] ^= 1
    assert surveyed(data) is None


@pytest.mark.parametrize("first", range(0, 128, 9))
def test_frames_inside_a_payload_are_not_taken_for_records(first):
    listing = surveyed(wire.framed(b"x" * first, wire.framed(*[b"inner"] * 20), b"y"))
    assert listing is None or len(starts(listing)) == 3
