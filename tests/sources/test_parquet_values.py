"""Values that Arrow's own defaults would change as it reads Parquet."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nbfeed import Feed


def save_as_spark(path, **columns):
    pq.write_table(
        pa.table(columns), path, use_deprecated_int96_timestamps=True, store_schema=False
    )


@pytest.mark.parametrize("key", ["zip", "zip code", "año"])
def test_a_partition_keeps_its_leading_zeros(key):
    pd.DataFrame({key: ["01234", "1234"], "n": [0, 1]}).to_parquet("t", partition_cols=[key])
    batch = Feed("t").batch(0)
    assert dict(zip(batch["n"], batch[key], strict=True)) == {0: "01234", 1: "1234"}


def test_far_dates_in_one_file_of_a_spark_folder():
    dates = [datetime(2020, 1, 1, 0, 0, 0, 5), datetime(9999, 12, 31), datetime(1, 1, 1)]
    Path("t").mkdir()
    save_as_spark("t/0.parquet", end=dates[:1])
    save_as_spark("t/1.parquet", end=dates[1:])
    save_as_spark("t/2.parquet", end=pa.array([], pa.timestamp("us")))
    assert Feed("t").batch(0)["end"].tolist() == dates


def test_far_dates_in_a_list():
    save_as_spark("t.parquet", ends=[[datetime(9999, 12, 31)]])
    assert Feed("t.parquet").batch(0)["ends"][0].tolist() == [datetime(9999, 12, 31)]


def test_near_dates_keep_their_nanoseconds():
    times = np.array(["2020-01-01T00:00:00.000000007"], "M8[ns]")
    save_as_spark("t.parquet", time=times)
    np.testing.assert_array_equal(Feed("t.parquet").batch(0)["time"], times)
