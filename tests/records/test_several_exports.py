from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.photos import class_folders
from support.tools import codes, needs, refusal

import nbfeed
from nbfeed import open_tfrecord, read_tfrecord, write_tfrecord

pytestmark = pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")

SECOND = np.timedelta64(1, "s")
SECONDS = np.array(["2020-01-02T03:04:05"], "M8[s]")
UNLIKE = {
    "unit": [(SECONDS, None), (SECONDS.astype("M8[ms]"), None)],
    "zone": [(pd.Series(SECONDS).dt.tz_localize("UTC"), None), (SECONDS, None)],
    "date": [(SECONDS.astype("M8[D]"), None), (SECONDS, None)],
    "duration": [(np.array([5], "m8[s]"), None), (np.array([5], "m8[ns]"), None)],
    "time and integer": [(SECONDS, None), ([7], None)],
    "raw dtype": [(np.ones(1, "f8"), "raw"), (np.ones(1, "i8"), "raw")],
    "shape": [(np.ones((1, 2, 3), "i8"), None), (np.ones((1, 3, 2), "i8"), None)],
    "rank": [(np.ones((1, 2), "i8"), None), ([1], None)],
    "encoding": [(np.ones((1, 2), "u1"), "raw"), (np.ones((1, 2), "u1"), "tensor")],
}


def export(name, values, encoding=None, **others):
    Path("data").mkdir(exist_ok=True)
    x = {"v": values, "n": [1], **others}
    write_tfrecord(f"data/{name}.tfrecord", x, encodings={"v": encoding})


@pytest.mark.parametrize("pair", UNLIKE.values(), ids=UNLIKE)
def test_a_column_that_means_two_things_is_refused(pair):
    export("a", *pair[0])
    export("b", *pair[1])
    for path in ("data", "data/*.tfrecord", ["data/a.tfrecord", "data/b.tfrecord"]):
        error = refusal("mixed-export", read_tfrecord, path)
        assert error.keys == ("v",)
        assert "a.tfrecord" in error.message
        assert "b.tfrecord" in error.message
    refusal("mixed-export", read_tfrecord, "data", on_error="skip")
    refusal("mixed-export", nbfeed.Feed, "data")
    refusal("mixed-export", write_tfrecord, "copy", "data")
    assert not Path("copy").exists()
    assert codes(nbfeed.check("data"), "error") == ["mixed-export"]
    assert read_tfrecord("data", columns=["n"])["n"].tolist() == [1, 1]


def test_dask_refuses_them_too():
    needs("dask.dataframe")
    export("a", SECONDS)
    export("b", SECONDS.astype("M8[ms]"))
    refusal("mixed-export", open_tfrecord("data").to_dask)


@pytest.mark.parametrize("encoding", [None, "raw"])
def test_times_that_agree_stay_times_though_other_columns_differ(encoding):
    export("a", SECONDS, encoding, small=np.ones(1, "i4"))
    export("b", SECONDS + SECOND, encoding, small=np.ones(1, "i8"), extra=[0.5])
    write_tfrecord("copy", "data")
    for path in ("data", "copy"):
        assert read_tfrecord(path)["v"].tolist() == [SECONDS[0], SECONDS[0] + SECOND]
    assert list(nbfeed.Feed("data").batch(0)["v"]) == [SECONDS[0], SECONDS[0] + SECOND]


@pytest.mark.parametrize("loss", ["removed", "replaced"])
def test_times_beside_a_file_that_no_schema_file_describes_are_refused(loss):
    export("a", SECONDS)
    export("b", SECONDS)
    assert read_tfrecord("data")["v"].tolist() == [SECONDS[0]] * 2
    other = write_tfrecord("other", {"v": SECONDS.astype("M8[ms]"), "n": [1]})
    Path("data/b.tfrecord").write_bytes(other.paths[0].read_bytes())
    if loss == "removed":
        next(Path("data").glob("_b*.json")).unlink()
    error = refusal("mixed-export", read_tfrecord, "data")
    assert "no schema file says what it is in" in error.message
    refusal("mixed-export", write_tfrecord, "copy", "data")


def test_plain_columns_need_no_schema_file():
    export("a", ["x"])
    export("b", ["y"])
    next(Path("data").glob("_b*.json")).unlink()
    assert read_tfrecord("data")["v"].tolist() == ["x", "y"]


def test_class_names_are_compared_across_an_export_that_has_none():
    write_tfrecord("a", class_folders(1, "first", ("cat", "dog")))
    write_tfrecord("b", {"image": [b"x"], "label": [0]}, "label")
    write_tfrecord("c", class_folders(1, "second", ("cat", "cow")))
    error = refusal("mixed-export", read_tfrecord, ["a", "b", "c"])
    assert "class 1 for 'dog'" in error.message
