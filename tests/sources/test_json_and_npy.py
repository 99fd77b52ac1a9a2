import gzip
import json
import pickle

import numpy as np
import pytest

from nbfeed import DataError, Feed

ROWS = [{"id": 2**60 + 1, "chat": [{"role": "user"}]}, {"id": 2, "chat": [{"role": "bot"}]}]
LINES = "\n".join(map(json.dumps, ROWS))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.json", json.dumps(ROWS, indent=2)),
        ("t.json", "\ufeff" + json.dumps({"data": ROWS})),
        ("t.json", json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]})),
        ("t.json", LINES),
        ("t.json.gz", json.dumps(ROWS)),
        ("t.jsonl.gz", LINES),
    ],
)
def test_json_keeps_long_integers_and_nested_cells(tmp_path, name, text):
    data = text.encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert Feed(tmp_path / name).to_pandas().to_dict("records") == ROWS


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t.json", b'{"a": {"0": 1}}', "orient='columns' or 'index'"),
        ("t.json", b'{"columns": ["a"], "data": [[1]]}', "orient='split'"),
        ("t.json", b'{"version": 1, "rows": [{"a": 1}]}', "the rows under 'rows'"),
        ("t.json", b'{"images": [{}], "annotations": [{}]}', "COCO"),
        ("t.json", b'[{"a": 1}, 2]', "item 1 of the array is 2"),
        ("t.json", b'[{"a": 1},\n?]', "not JSON .* line 2"),
        ("t.jsonl.gz", gzip.compress(LINES.encode())[:-9], "cannot be read as gzip"),
        ("t.npy", b"text", "cannot be read as npy"),
    ],
    ids=range(8),
)
def test_other_shapes_and_damage_name_the_cause(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(DataError, match=message):
        Feed(tmp_path / name)


def test_npy_is_mapped_into_memory_also_in_a_worker(tmp_path):
    np.save(tmp_path / "x.npy", x := np.arange(100_000.0).reshape(-1, 4))
    pickled = pickle.dumps(Feed(tmp_path / "x.npy"))
    assert len(pickled) < x.nbytes / 10
    np.testing.assert_array_equal(pickle.loads(pickled).batch(1), x[128:256])


def test_a_pickled_or_cut_npy_is_refused(tmp_path):
    np.save(path := tmp_path / "x.npy", np.array([{}, 1], object))
    with pytest.raises(DataError, match="stored as a pickle"):
        Feed(path)
    np.save(path, np.arange(100))
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(DataError, match="file is whole"):
        Feed(path)
