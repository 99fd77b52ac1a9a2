import pickle
import zipfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from support.photos import encoded, picture
from support.tools import alarms, codes, needs, refusal, the
from support.views import ask

import nbfeed
from nbfeed import Feed, open_tfrecord, write_tfrecord

FILES = [encoded(seed, kind="png") for seed in range(4)]
PIXELS = np.stack([np.asarray(picture(seed)) for seed in range(4)])
NAMES = {0: "cat", 1: "dog"}


@pytest.fixture
def datasets():
    return needs("datasets")


def cells(stored):
    for number, content in enumerate(FILES):
        Path(f"{number}.png").write_bytes(content)
    by_path = [{"bytes": None, "path": f"{number}.png"} for number in range(4)]
    by_bytes = [{"bytes": content, "path": "gone.png"} for content in FILES]
    return {"path": by_path, "bytes": by_bytes, "mixed": by_path[:2] + by_bytes[2:]}[stored]


def photos(datasets, stored="path", labels=(0, 1, 1, 0)):
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=["cat", "dog"])}
    rows = {"image": cells(stored), "label": list(labels)}
    return datasets.Dataset.from_dict(rows, datasets.Features(features))


def as_parquet(dataset, path="rows.parquet"):
    dataset.to_parquet(path)
    return path


FORMS = {
    "dataset": lambda dataset: dataset,
    "stream": lambda dataset: dataset.to_iterable_dataset(),
    "parquet": as_parquet,
    "table": lambda dataset: pq.read_table(as_parquet(dataset)),
}


def stored_column(path, key):
    return open_tfrecord(path).to_arrow()[key].to_pylist()


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("stored", ["path", "bytes", "mixed"])
def test_images_are_their_files_and_labels_have_names(datasets, stored, form):
    data = form(photos(datasets, stored))
    assert alarms(nbfeed.check(data, "label")) == []
    result = write_tfrecord("t", data, "label")
    assert stored_column("t", "image") == FILES
    assert open_tfrecord("t").schema["label"].class_names == NAMES
    assert 'id: 1\n  name: "dog"' in result.label_map()
    for feed in (Feed("t"), pickle.loads(pickle.dumps(Feed(data, "label")))):
        x, y = feed.decode_images((30, 40)).batch(0)
        assert np.array_equal(x["image"], PIXELS)
        assert (y.dtype, y.tolist()) == ("int64", [0, 1, 1, 0])


@pytest.mark.parametrize("stored", ["path", "mixed"])
def test_bad_and_absent_files_are_found(datasets, stored):
    data = photos(datasets, stored)
    Path("1.png").write_bytes(FILES[1][:100])
    assert the("bad-image", nbfeed.check(data)).rows == (1,)
    Path("1.png").unlink()
    assert "1.png" in the("missing-file", nbfeed.check(data)).message
    refusal("missing-file", write_tfrecord, "t", data)


@pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")
@pytest.mark.parametrize("stored", ["path", "bytes", "mixed"])
def test_images_in_lists_and_dicts_and_missing_ones(datasets, stored):
    a, b, c, d = cells(stored)
    image = datasets.Image()
    features = {"list": datasets.List(image), "dict": {"left": image}, "some": image}
    rows = {
        "list": [[a, d], [], None, [c]],
        "dict": [{"left": cell} for cell in (a, b, c, d)],
        "some": [a, None, None, d],
    }
    data = datasets.Dataset.from_dict(rows, datasets.Features(features)).select([3, 2, 1, 0])
    write_tfrecord("t", data)
    assert stored_column("t", "list") == [[FILES[2]], None, [], [FILES[0], FILES[3]]]
    assert stored_column("t", "dict/left") == FILES[::-1]
    assert stored_column("t", "some") == [FILES[3], None, None, FILES[0]]


def test_a_mapped_stream_and_an_archive_give_their_files(datasets):
    write_tfrecord("mapped", photos(datasets).to_iterable_dataset().map(lambda row: {"n": 1}))
    assert stored_column("mapped", "image") == FILES
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.writestr("a.png", FILES[0])
    zipped = datasets.Dataset.from_dict({"image": [f"zip://a.png::{Path('all.zip').absolute()}"]})
    write_tfrecord("zipped", zipped.cast_column("image", datasets.Image()))
    assert stored_column("zipped", "image") == FILES[:1]


def test_other_files_are_read_for_a_dataset_but_not_on_a_table_files_word(datasets):
    Path("a.wav").write_bytes(b"RIFF\xff")
    data = datasets.Dataset.from_dict({"sound": ["a.wav"]})
    sounds = data.cast_column("sound", datasets.Audio())
    write_tfrecord("t", sounds)
    assert stored_column("t", "sound") == [b"RIFF\xff"]
    for table in (sounds, data.cast_column("sound", datasets.Image())):
        error = refusal("missing-file", write_tfrecord, "u", as_parquet(table))
        assert "from_parquet" in error.help


@pytest.mark.parametrize(
    "form",
    [*FORMS.values(), lambda dataset: dataset.with_transform(dict)],
    ids=[*FORMS, "transform"],
)
def test_minus_one_is_a_missing_label(datasets, form):
    data = form(photos(datasets, labels=(0, -1, 1, 0)))
    assert the("missing-values", nbfeed.check(data, "label")).rows == (1,)
    assert Feed(data, "label").batch(0)[1].tolist() == [0, None, 1, 0]


@pytest.mark.parametrize("is_transformed", [False, True])
def test_the_widget_shows_class_names(datasets, is_transformed):
    data = photos(datasets)
    widget = nbfeed.inspect(data.with_transform(as_arrays) if is_transformed else data, "label")
    tiles = ask(widget, "gallery", start=0)["tiles"]
    assert [tile["label"] for tile in tiles] == ["cat", "dog", "dog", "cat"]


def test_labels_in_lists_and_dicts_have_names(datasets):
    tags = datasets.List(datasets.ClassLabel(names=["cat", "dog"]))
    rows = {"tags": [[0, 1], [1]], "objects": [{"kind": [1]}, {"kind": []}]}
    features = datasets.Features({"tags": tags, "objects": {"kind": tags}})
    data = datasets.Dataset.from_dict(rows, features)
    assert Feed(data).batch(0)["objects"].tolist() == rows["objects"]
    write_tfrecord("t", Feed(data, shuffle=True))
    assert [field.class_names for field in open_tfrecord("t").schema.values()] == [NAMES, NAMES]


def test_files_whose_labels_mean_other_classes_are_refused(datasets):
    Path("in").mkdir()
    for name, names in (("a", ["cat", "dog"]), ("b", ["dog", "cat"])):
        features = datasets.Features({"label": datasets.ClassLabel(names=names)})
        as_parquet(datasets.Dataset.from_dict({"label": [0]}, features), f"in/{name}.parquet")
    refusal("mixed-types", Feed, "in")
    refusal("mixed-types", write_tfrecord, "t", "in")


def flipped(rows):
    return {**rows, "image": [image.transpose(0) for image in rows["image"]]}


def as_arrays(rows):
    return {**rows, "image": [np.asarray(image) for image in flipped(rows)["image"]]}


def as_tensors(rows):
    return {**rows, "image": [needs("torch").tensor(item) for item in as_arrays(rows)["image"]]}


def as_one_tensor(rows):
    return {**rows, "image": needs("torch").stack(as_tensors(rows)["image"])}


@pytest.mark.parametrize("transform", [flipped, as_arrays, as_tensors, as_one_tensor])
def test_a_transform_may_give_images_arrays_or_tensors(datasets, transform):
    data = photos(datasets).with_transform(transform)
    assert alarms(nbfeed.check(data, "label")) == []
    assert alarms(nbfeed.inspect(data, "label").report) == []
    feed = Feed(data, "label", batch_size=3)
    assert alarms(nbfeed.check(feed)) == []
    write_tfrecord("t", data, "label")
    assert open_tfrecord("t").schema["label"].class_names == NAMES
    for item in (feed, pickle.loads(pickle.dumps(feed)), Feed("t", batch_size=3)):
        batches = list(item.decode_images((30, 40)))
        assert np.array_equal(np.concatenate([x["image"] for x, _ in batches]), PIXELS[:, :, ::-1])
        assert [y.tolist() for _, y in batches] == [[0, 1, 1], [0]]


def test_a_transform_runs_again_in_each_epoch(datasets):
    rng = np.random.default_rng(0)
    data = datasets.Dataset.from_dict({"n": range(100)})
    data.set_transform(lambda rows: {"n": rows["n"], "noise": rng.random(len(rows["n"]))})
    feed = Feed(data, np.arange(100) * 2, batch_size=7, shuffle=True, num_epochs=2)
    data.reset_format()
    batches = list(feed)
    assert all((y == 2 * x["n"]).all() for x, y in batches)
    assert len({noise for x, _ in batches for noise in x["noise"]}) == 200


def test_a_transform_that_relabels_drops_the_names(datasets):
    data = photos(datasets).with_transform(
        lambda rows: {"n": rows["label"], "label": [1 - label for label in rows["label"]]}
    )
    write_tfrecord("t", data)
    assert stored_column("t", "label") == [1, 0, 0, 1]
    assert open_tfrecord("t").schema["label"].class_names is None


def test_a_transforms_lists_stay_ragged_where_a_batch_has_one_length(datasets):
    data = datasets.Dataset.from_dict({"n": [2, 2, 1, 3]})
    data.set_transform(lambda rows: {"ids": [[7] * n for n in rows["n"]]})
    assert Feed(data, batch_size=2).batch(0)["ids"].dtype == object
    assert Feed(data, batch_size=2).pad({"ids": 0}).batch(1)["ids"].tolist() == [[7, 0, 0], [7] * 3]


def test_rows_that_do_not_pair_up_are_refused(datasets):
    data = datasets.Dataset.from_dict({"n": [1, 2, 3]})
    refusal("length-mismatch", Feed, data.with_transform(lambda rows: {"n": rows["n"][1:]}))
    refusal("length-mismatch", Feed, data.with_transform(dict), [0, 1])
    assert codes(nbfeed.check(data.with_transform(dict), [0, 1])) == ["length-mismatch"]


@pytest.mark.parametrize("weights", [None, np.ones(50)], ids=["plain", "weighted"])
def test_a_transform_gets_each_batch_by_itself(datasets, tf, weights):
    def padded_to_longest(rows):
        return {"n": rows["n"], "ids": np.ones((len(rows["n"]), 1 + max(rows["n"])), int)}

    data = datasets.Dataset.from_dict({"n": range(50)}).with_transform(padded_to_longest)
    feed = Feed(data, "n", batch_size=7, shuffle=True, seed=0, weights=weights)
    for batches in (feed, feed.to_tf().as_numpy_iterator()):
        shapes = [(x["ids"].shape, (len(y), 1 + y.max())) for x, y, *_ in batches]
        assert len(shapes) == 8
        assert all(shape == expected for shape, expected in shapes)
    assert not codes(nbfeed.check(feed), "error")
