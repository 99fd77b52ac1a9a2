"""Arrow columns whose chunks have dictionaries that Arrow cannot join."""

import pyarrow as pa
import pytest

import nbfeed
from nbfeed.sources import streams

pytestmark = pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")

WORDS = [f"w{n}" for n in range(200)]
CHUNKS = {
    "200 words": [WORDS[:100], WORDS[100:]],
    "200 numbers": [list(range(100)), list(range(100, 200))],
    "nulls": [["a", None], [None, "b", "c"]],
    "nulls among numbers": [[1, None], [2, None]],
    "both": [[*WORDS[:100], None], WORDS[100:]],
    "lists": [[[1], [2, 3]], [[4], []]],
}


def encoded(values):
    """With the dictionary in reverse, so that no code is its row's number."""
    codes = pa.array(range(len(values))[::-1], pa.int8())
    return pa.DictionaryArray.from_arrays(codes, pa.array(values[::-1]))


def stored(x, key="c"):
    nbfeed.write_tfrecord("a", x, overwrite=True)
    assert len(nbfeed.read_tfrecord("a"))
    return nbfeed.open_tfrecord("a").to_arrow()[key].to_pylist()


def fed(table):
    feed = nbfeed.Feed(table, batch_size=1000, shuffle=True)
    batch = feed.batch(0)
    cells = batch["c"][batch["row"].argsort()]
    return [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells]


def table_of(parts):
    column = pa.chunked_array(parts)
    return pa.table({"c": column, "row": range(len(column))})


@pytest.mark.parametrize("chunks", CHUNKS.values(), ids=CHUNKS)
def test_the_values_are_exported_checked_and_batched(chunks, monkeypatch):
    table, values = table_of(list(map(encoded, chunks))), chunks[0] + chunks[1]
    plain = table_of([pa.array(values)])
    assert stored(table) == stored(table.to_reader()) == values
    assert nbfeed.check(table) == nbfeed.check(plain)
    assert repr(fed(table)) == repr(fed(plain))
    monkeypatch.setattr(streams, "PART_BYTES", 1)
    assert stored(table.to_reader()) == values
    assert repr(fed(table.to_reader())) == repr(fed(plain))


def test_categories_that_outgrow_their_codes_stay_categories():
    nbfeed.write_tfrecord("a", table_of(list(map(encoded, CHUNKS["200 words"]))))
    assert sorted(nbfeed.read_tfrecord("a").c.cat.categories) == sorted(WORDS)


@pytest.mark.parametrize("name", ["200 words", "200 numbers", "nulls", "both"])
def test_dictionaries_in_structs(name):
    table = table_of([pa.StructArray.from_arrays([encoded(c)], ["f"]) for c in CHUNKS[name]])
    values = [value for chunk in CHUNKS[name] for value in chunk]
    assert stored(table, "c/f") == values
    assert fed(table) == [{"f": value} for value in values]


def in_lists(values):
    return pa.ListArray.from_arrays(range(len(values) + 1), values)


@pytest.mark.parametrize("wrap", [in_lists, lambda v: pa.FixedSizeListArray.from_arrays(v, 1)])
@pytest.mark.parametrize("unused", [[], [None]])
def test_dictionaries_in_lists(wrap, unused):
    table = table_of([wrap(encoded(chunk + unused)[:100]) for chunk in CHUNKS["200 words"]])
    assert stored(table) == fed(table) == [[word] for word in WORDS]
    assert nbfeed.check(table).ok


def test_a_null_in_the_dictionary_of_a_list_is_found_like_any_other():
    table = table_of([in_lists(encoded(chunk)) for chunk in CHUNKS["nulls"]])
    plain = table_of([in_lists(pa.array(chunk)) for chunk in CHUNKS["nulls"]])
    assert nbfeed.check(table) == nbfeed.check(plain)
    assert not nbfeed.check(table).ok
