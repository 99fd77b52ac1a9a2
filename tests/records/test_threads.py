"""A long plain file is read on threads, which guess where its records start."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import wire

import nbfeed
from nbfeed.records.codec import current_codec
from nbfeed.records.reading import blocks
from nbfeed.storage.streams import Stream

NESTED = wire.framed(*[b"inner"] * 20)
PAYLOADS = st.lists(st.binary(max_size=40) | st.sampled_from([bytes(300), NESTED]), min_size=1)


@pytest.fixture(autouse=True)
def short_windows(monkeypatch):
    monkeypatch.setattr(blocks, "_FIRST_WINDOW", 200)
    monkeypatch.setattr(blocks, "_OVERLAP", 200)
    monkeypatch.setattr(blocks, "block_bytes", lambda *_, **__: 128)


def items_of(data, prepare=None):
    Path("t").write_bytes(data)
    with Path("t").open("rb") as file:
        return list(
            blocks.read_blocks(Stream(file, None), current_codec(), 999, "skip", 0, prepare)
        )


def records_of(block):
    return [block.record(at) for at in range(block.count)]


def events(items):
    for item in items:
        if isinstance(item, blocks.Damage):
            yield item
        else:
            numbers = range(item.first_record, item.first_record + item.count)
            yield from zip(numbers, item.offset + item.edges[:-1], records_of(item), strict=True)


@given(payloads=PAYLOADS, flipped=st.none() | st.integers(0, 10_000), cut=st.integers(0, 5))
def test_threads_find_the_records_and_damage_that_one_reader_does(payloads, flipped, cut, codec):
    data = bytearray(wire.framed(*[b"short"] * 40, *payloads))
    if flipped is not None:
        data[flipped % len(data)] ^= 1
    items = items_of(data := data[: len(data) - cut], records_of)
    assert list(events(items)) == list(events(items_of(data)))
    for block in (item for item in items if isinstance(item, blocks.Block)):
        assert block.prepared in (None, records_of(block))


def test_all_but_the_first_block_are_prepared_on_threads():
    first, *others = items_of(wire.framed(*[b"short"] * 100), records_of)
    assert first.prepared is None
    assert len(others) > 10
    assert all(block.prepared for block in others)


def test_an_error_on_a_thread_leaves_the_block_to_the_caller():
    items = items_of(wire.framed(*[b"short"] * 100), lambda block: 1 / 0)
    assert sum(block.count for block in items) == 100
    assert not any(block.prepared for block in items)


def test_examples_inside_a_cell_do_not_become_rows():
    nbfeed.write_tfrecord("inner", {"other": np.arange(3)})
    cells = [b"x"] * 30 + [Path("inner").read_bytes()] * 30
    nbfeed.write_tfrecord("outer", {"cell": np.array(cells, object)})
    with warnings.catch_warnings(action="error"):
        assert nbfeed.open_tfrecord("outer").to_arrow().to_pydict() == {"cell": cells}


@given(before=st.binary(max_size=30), zeros=st.sampled_from([0, 8170]), start=st.integers(0, 50))
def test_the_next_header_is_found(before, zeros, start, codec):
    data = bytes(zeros) + before + wire.framed(b"a", b"b")
    first = zeros + len(before)
    expected = next((at for at in (first, first + 17) if at >= start), None)
    assert current_codec().next_header(data, start) == expected
