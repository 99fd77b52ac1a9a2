from pathlib import Path

import pandas as pd
import pytest
from support.judge import plain
from support.stored import EXPORTS, TABLE

import nbfeed

VERSION_1 = Path(__file__).parent / "fixtures" / "version-1"


def dtypes(side):
    return (
        {key: array.dtype for key, array in side.items()} if isinstance(side, dict) else side.dtype
    )


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_of_format_version_1_opens_whole(codec, name):
    records = nbfeed.open_tfrecord(VERSION_1 / name)
    assert records.verify().findings == ()
    read, source = records.to_arrays(), nbfeed.Feed(*EXPORTS[name][0]).batch(0)
    assert plain(read) == plain(source)
    assert list(map(dtypes, read)) == list(map(dtypes, source))


def test_a_frame_of_format_version_1_comes_back_with_its_pandas_types():
    pd.testing.assert_frame_equal(nbfeed.read_tfrecord(VERSION_1 / "table.tfrecord"), TABLE)
