"""Values that are stored once and repeat in many rows are decoded a few megabytes at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nbfeed.columns.from_arrow import ArrowData, from_arrow
from nbfeed.sources.streams import PART_BYTES
from nbfeed.sources.tables import binary
from nbfeed.sources.tables.text_options import TextOptions

ROWS = 8000
PROMPTS = pa.DictionaryArray.from_arrays(np.arange(ROWS, dtype="i4") % 2, ["a" * 8000, "b" * 9000])


def parts_of(table, path, **options):
    pq.write_table(table, path, **options)
    parts = list(binary.open_parquet(path, TextOptions()).parts)
    assert pa.concat_tables(parts) == pq.read_table(path)
    return parts


@pytest.mark.parametrize(
    "make",
    [
        PROMPTS.dictionary_decode,
        lambda: pa.StructArray.from_arrays([PROMPTS.dictionary_decode()], ["role.system"]),
        lambda: pa.FixedSizeListArray.from_arrays(np.ones(ROWS * 1024, np.int64), 1024),
    ],
    ids=["text", "struct", "mask"],
)
def test_a_small_parquet_file_of_large_rows_is_read_in_bounded_parts(tmp_path, make):
    parts = parts_of(pa.table({"a.b": make()}), path := tmp_path / "rows.parquet")
    assert path.stat().st_size < 1 << 20
    assert max(part.nbytes for part in parts) < 1.1 * PART_BYTES


def test_constant_numbers_count_as_they_are_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(binary, "_MAX_BATCH_BYTES", 160_000)
    table = pa.table({str(n): np.zeros(ROWS) for n in range(10)} | {"null": pa.nulls(ROWS)})
    assert max(map(len, parts_of(table, tmp_path / "rows.parquet"))) <= 2000


def test_a_categorical_with_long_names_does_not_shorten_the_parts(tmp_path):
    names = [str(n) * 500 for n in range(1000, 2000)]
    column = pa.DictionaryArray.from_arrays(np.arange(ROWS, dtype="i4") % 1000, names)
    assert len(parts_of(pa.table({"name": column}), tmp_path / "rows.parquet")) == 1


def test_lists_of_categories_are_measured_a_few_rows_at_a_time(monkeypatch):
    data = from_arrow(pa.ListArray.from_arrays(np.arange(ROWS + 1, dtype="i4"), PROMPTS))
    counts, chunk = [], ArrowData.chunk
    monkeypatch.setattr(
        ArrowData, "chunk", lambda *given: counts.append((made := chunk(*given)).rows) or made
    )
    assert data.row_bytes >= 9000
    assert sum(counts) == ROWS
    assert max(counts) * 9000 < PART_BYTES
