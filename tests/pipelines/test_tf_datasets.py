"""The classic faults of tf.data and of a Keras PyDataset, each beside its sound twin."""

import functools
import gc
import random

import numpy as np
import pytest
from PIL import Image
from support.tools import alarms, codes, needs, the

from nbfeed import check, compare, read_tfrecord, to_examples, write_tfrecord

X = np.random.default_rng(0).random((200, 6), np.float32)
Y = np.random.default_rng(1).integers(0, 4, 200)


@pytest.fixture
def rows(tf):
    return tf.data.Dataset.from_tensor_slices((X, Y))


@pytest.fixture
def augment(tf):
    def augment(x, y):
        return x + tf.random.normal(tf.shape(x)) / 100, y

    return augment


def frozen(dataset):
    return dataset.shuffle(200, reshuffle_each_iteration=False)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda d, f: d.shuffle(200).cache().batch(16), ["same-order"]),
        (lambda d, f: d.shuffle(200).batch(16).cache().repeat(), ["same-order"]),
        (lambda d, f: frozen(d).batch(16), ["same-order"]),
        (lambda d, f: d.cache().shuffle(200).batch(16), []),
        (lambda d, f: d.shuffle(200, seed=1).batch(16).repeat(3), []),
        (lambda d, f: d.shuffle(200).cache().shuffle(200).batch(16), []),
        (lambda d, f: d.batch(16).cache(), []),
        (lambda d, f: d.map(f).cache().shuffle(200).batch(16), ["repeated-randomness"]),
        (lambda d, f: d.batch(16).map(f, num_parallel_calls=2).cache(), ["repeated-randomness"]),
        (lambda d, f: d.cache().shuffle(200).map(f).batch(16), []),
        (lambda d, f: d.map(lambda x, y: (x / 2, y)).cache().shuffle(200).batch(16), []),
        (lambda d, f: d.shuffle(200).skip(50).batch(16), ["unstable-split"]),
        (lambda d, f: d.shuffle(200).map(f).batch(10).skip(5), ["unstable-split"]),
        (lambda d, f: d.shuffle(200).skip(50).cache().batch(16), ["unstable-split"]),
        (lambda d, f: d.shuffle(200).shard(2, 0).batch(16), ["unstable-split"]),
        (lambda d, f: d.shuffle(200, seed=3).shard(2, 0).batch(16), []),
        (lambda d, f: d.shuffle(200).take(100).batch(16), []),
        (lambda d, f: d.shuffle(200).repeat().batch(16).skip(3).take(10), []),
        (lambda d, f: frozen(d).skip(50).shuffle(150).batch(16), []),
        (lambda d, f: frozen(d).take(50).batch(16).cache(), []),
    ],
)
def test_the_order_of_the_stages(rows, augment, build, expected):
    report = check(build(rows, augment), steps=40)
    assert codes(report) == expected
    assert not any("raised" in what for what in report.left_out)


def test_findings_name_the_stages(rows, augment):
    fault = the("repeated-randomness", check(rows.map(augment).cache().batch(16)))
    assert fault.message.startswith("cache() comes after map(augment)")
    assert fault.help.endswith(".cache().map(augment)")
    fault = the("unstable-split", check(rows.shuffle(200).skip(50).map(augment).batch(16)))
    assert fault.message.startswith("skip(50) cuts shuffle(200)")
    assert (fault.severity, "reshuffle_each_iteration=False" in fault.help) == ("error", True)


def test_take_is_a_split_only_beside_a_skip(rows, augment):
    shuffled = rows.shuffle(200)
    train, test = shuffled.take(150).map(augment).batch(16), shuffled.skip(150).batch(16)
    assert codes(check(train)) == codes(check(test)) == ["unstable-split"]
    assert "unstable-split" in codes(compare(train, test))
    del test
    gc.collect()
    assert codes(check(train)) == []


def test_a_split_by_position_after_a_shuffle(rows):
    def part(dataset):
        return dataset.enumerate().filter(lambda n, _: n % 5 > 0).map(lambda _, row: row).batch(16)

    assert codes(check(part(rows.shuffle(200)))) == ["unstable-split"]
    assert codes(check(part(frozen(rows)))) == []


def test_a_shift_that_a_random_map_may_cause_is_a_note(tf):
    images = np.random.default_rng(0).random((200, 8, 8, 1), np.float32)
    train, other = map(tf.data.Dataset.from_tensor_slices, (images[:120], images[120:]))

    def severity(change):
        return the("distribution-shift", compare(train.map(change), other)).severity

    assert severity(lambda image: image * tf.random.uniform([], 0.6, 1.1)) == "info"
    assert severity(lambda image: image * 0.85) == "warning"


def test_a_validation_part_that_is_cut_after_the_augmentation(rows, augment):
    whole = frozen(rows).map(augment)
    assert codes(compare(whole.take(150), whole.skip(150))) == ["random-validation"]
    whole = frozen(rows)
    assert codes(compare(whole.take(150).map(augment), whole.skip(150))) == []


@pytest.mark.parametrize(
    ("shuffles", "is_unpaired"),
    [
        ((lambda d: d.shuffle(200), lambda d: d.shuffle(200)), True),
        ((lambda d: d.shuffle(200), lambda d: d), True),
        ((lambda d: d.shuffle(200, 1), lambda d: d.shuffle(200, 2)), True),
        ((frozen, frozen), True),
        ((lambda d: d.shuffle(200, 1), lambda d: d.shuffle(500, 1)), False),
        ((lambda d: d, lambda d: d), False),
    ],
)
def test_features_and_labels_that_are_zipped(tf, augment, shuffles, is_unpaired):
    slices = map(tf.data.Dataset.from_tensor_slices, (X, Y))
    pairs = tf.data.Dataset.zip(tuple(f(d) for f, d in zip(shuffles, slices, strict=True)))
    report = check(pairs.map(augment).shuffle(200).batch(16))
    assert codes(report) == (["unpaired-labels"] if is_unpaired else [])


@pytest.mark.parametrize("seed", [None, 1])
def test_one_shuffle_that_is_read_twice_and_zipped(tf, rows, seed):
    def report(shuffled):
        parts = shuffled.map(lambda x, y: x), shuffled.map(lambda x, y: y)
        return check(tf.data.Dataset.zip(parts).batch(16))

    assert codes(report(rows.shuffle(200, seed))) == ["unpaired-labels"]
    assert "unpaired-labels" not in codes(report(frozen(rows)))


def test_random_pairs_of_the_mixup_and_cyclegan_examples_are_sound(tf, rows):
    def mix(first, second):
        share = tf.random.uniform(())
        targets = tf.one_hot(first[1], 4), tf.one_hot(second[1], 4)
        return share * first[0] + (1 - share) * second[0], share * targets[0] + (
            1 - share
        ) * targets[1]

    both = rows.shuffle(200).batch(20), rows.shuffle(200).batch(20)
    assert check(tf.data.Dataset.zip(both).map(mix)).findings == ()
    domains = (tf.data.Dataset.from_tensor_slices(x).shuffle(100).batch(4) for x in np.split(X, 2))
    report = check(tf.data.Dataset.zip(tuple(domains)))
    assert report.findings == ()
    assert report.left_out == ("unpaired-labels, as its zip may be meant to pair at random",)


def test_a_global_seed_repeats_a_map_s_draws(tf, rows, augment):
    tf.random.set_seed(0)
    assert codes(check(rows.map(augment).shuffle(200).batch(16))) == ["repeated-randomness"]
    assert codes(check(rows.shuffle(200).map(augment).batch(16))) == []


def test_keras_random_layers(tf, rows):
    noise = needs("keras").layers.GaussianNoise(0.01, seed=1)
    augmented = rows.batch(16).map(lambda x, y: (noise(x, training=True), y))
    state = noise.seed_generator.state.numpy()
    assert codes(check(augmented)) == []
    assert codes(check(augmented.cache())) == ["repeated-randomness"]
    np.testing.assert_array_equal(noise.seed_generator.state.numpy(), state)


def test_python_randomness_is_drawn_once_when_a_map_is_traced(tf, rows):
    def in_numpy(x, y):
        return x + np.random.random() / 100, y

    def in_python(x, y):
        return (x[::-1] if random.random() < 0.5 else x), y

    def wrapped(x, y):
        noise = tf.numpy_function(lambda: np.float32(np.random.random() / 100), [], tf.float32)
        return x + tf.reshape(noise, ()), y

    for function in (in_numpy, in_python):
        assert "runs only once" in the("repeated-randomness", check(rows.map(function))).message
    assert codes(check(rows.map(wrapped))) == []
    assert codes(check(rows.map(wrapped).cache())) == ["repeated-randomness"]


def test_a_generator_object_is_used_up(tf):
    def dataset(make):
        return tf.data.Dataset.from_generator(make, output_signature=tf.TensorSpec((6,))).batch(16)

    used_up = iter(X)
    assert codes(check(dataset(lambda: used_up))) == ["empty-epoch"]
    assert codes(check(dataset(lambda: iter(X)))) == []


def test_the_image_and_csv_tutorials_are_sound(tf, tmp_path):
    keras, pixels = needs("keras"), np.random.default_rng(0).integers(0, 256, (60, 8, 8, 3), "u1")
    for number, image in enumerate(pixels):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    train, validation = keras.utils.image_dataset_from_directory(
        "photos", validation_split=0.3, subset="both", seed=1, image_size=(8, 8), batch_size=8
    )
    flip = keras.layers.RandomFlip("horizontal")
    files = tf.data.Dataset.list_files("photos/*/*.png")
    (tmp_path / "a.csv").write_text(
        "a,b\n" + "".join(f"{x[0]},{y}\n" for x, y in zip(X, Y, strict=True))
    )
    for dataset in (
        train.cache().shuffle(1000).prefetch(tf.data.AUTOTUNE),
        train.map(lambda x, y: (flip(x), y), num_parallel_calls=tf.data.AUTOTUNE),
        validation.cache().prefetch(tf.data.AUTOTUNE),
        files.map(lambda path: tf.io.decode_png(tf.io.read_file(path))).cache().batch(8),
        tf.data.experimental.make_csv_dataset("a.csv", 16, label_name="b", num_epochs=1),
    ):
        assert alarms(check(dataset)) == []


@pytest.mark.parametrize(
    ("fault", "expected"), [(None, []), ("apart", ["unpaired-labels"]), ("seed", ["same-order"])]
)
def test_a_py_dataset_s_shuffle_between_epochs(fault, expected):
    class Batches(needs("keras").utils.PyDataset):
        def __init__(self):
            super().__init__()
            self.on_epoch_end()

        def __len__(self):
            return 10

        def __getitem__(self, index):
            rows = slice(20 * index, 20 * index + 20)
            return X[self.order[rows]], Y[self.label_order[rows]]

        def on_epoch_end(self):
            rng = np.random.default_rng(0 if fault == "seed" else None)
            self.order = rng.permutation(200)
            self.label_order = rng.permutation(200) if fault == "apart" else self.order

    order = (batches := Batches()).order
    assert codes(check(batches)) == expected
    assert batches.order is order


@pytest.mark.parametrize(
    ("source", "processes", "expected"),
    [
        (lambda: np.random, True, ["repeated-randomness"]),
        (lambda: np.random, False, []),
        (lambda: random, True, []),
        (np.random.default_rng, True, []),
    ],
)
def test_a_py_dataset_s_worker_processes_share_their_draws(source, processes, expected):
    class Noisy(needs("keras").utils.PyDataset):
        def __len__(self):
            return 10

        def __getitem__(self, index):
            return X[20 * index : 20 * index + 20] + source().random() / 100

    assert codes(check(Noisy(workers=2, use_multiprocessing=processes))) == expected


def test_classes_that_are_sampled_in_turn_are_no_repeated_order(tf):
    parts = [tf.data.Dataset.from_tensor_slices((X[k == Y], Y[k == Y])) for k in range(4)]
    mixed = tf.data.Dataset.sample_from_datasets([p.shuffle(200).repeat() for p in parts], seed=0)
    assert codes(check(mixed.batch(16), steps=30)) == []


def test_a_constant_seed_a_random_flat_map_and_an_endless_cache(tf, rows, augment):
    def noisy(seed):
        return lambda x, y: (x + tf.random.stateless_normal((6,), seed(x)) / 100, y)

    assert (
        "constant seed"
        in the("repeated-randomness", check(rows.map(noisy(lambda x: (1, 2))))).message
    )
    assert codes(check(rows.map(noisy(lambda x: tf.cast(x[:2] * 1e6, "int32"))))) == []
    nested = rows.flat_map(lambda *row: tf.data.Dataset.from_tensors(row).map(augment))
    assert (codes(check(nested.cache())), codes(check(nested))) == (["repeated-randomness"], [])
    assert codes(check(rows.repeat().cache().batch(16), steps=5)) == ["endless-cache"]


def test_two_lists_of_files_that_are_shuffled_and_zipped(tf, tmp_path):
    for number, x in enumerate(X[:40]):
        for kind in "ab":
            (tmp_path / f"{number}.{kind}").write_bytes((x + ord(kind)).tobytes())

    def found(shuffle):
        lists = (tf.data.Dataset.list_files(f"*.{kind}", shuffle) for kind in "ab")
        pairs = tf.data.Dataset.zip(*lists)
        read = pairs.map(
            lambda *p: tuple(tf.io.decode_raw(tf.io.read_file(f), "float32") for f in p)
        )
        return codes(check(read.batch(8)))

    assert ("unpaired-labels" in found(True), "unpaired-labels" in found(False)) == (True, False)


def test_two_shuffled_files_may_repeat_their_order(tf, tmp_path):
    for shard in range(2):
        (tmp_path / f"{shard}.txt").write_text("".join(f"{shard} {n}\n" for n in range(20)))
    for seed in range(1, 5):
        files = tf.data.Dataset.list_files(str(tmp_path / "*.txt"), seed=seed)
        assert "same-order" not in codes(check(files.interleave(tf.data.TextLineDataset).batch(8)))


def test_a_check_keeps_two_seeded_shuffles_in_step(tf):
    def augment(x):
        return x + tf.random.uniform(()) / 2

    numbers = tf.data.Dataset.range(200, output_type=tf.float32)
    for last_step in (lambda pairs: pairs, lambda pairs: pairs.cache()):
        sides = numbers.shuffle(200, seed=1).map(augment), numbers.shuffle(200, seed=1)
        pairs = tf.data.Dataset.zip(sides)
        assert "unpaired-labels" not in codes(check(last_step(pairs).batch(20)))
        compare(pairs.batch(20), tf.data.Dataset.zip((numbers, numbers)).batch(20))
        x, y = next(pairs.batch(200).as_numpy_iterator())
        assert (np.floor(x) == y).all()


@pytest.mark.parametrize("form", ["helper", "partial", "tf.function"])
def test_numpy_s_draws_are_found_behind_another_function(tf, rows, form):
    def scaled(x, y, most=2.0):
        return x * np.random.uniform(1, most), y

    def sound(x, y, most=2.0):
        return x * tf.random.uniform((), 1, np.float32(most)), y

    wrap = {
        "helper": lambda function: lambda x, y: function(x, y),
        "partial": lambda function: functools.partial(function, most=3.0),
        "tf.function": tf.function,
    }[form]
    assert alarms(check(rows.map(wrap(scaled)).batch(16))) == ["repeated-randomness"]
    assert alarms(check(rows.map(wrap(sound)).batch(16))) == []


def test_a_filter_by_label_is_no_split(rows):
    kept = rows.shuffle(200).filter(lambda x, y: y < 2)
    assert alarms(check(kept.cache().batch(16))) == ["same-order"]
    assert alarms(check(kept.batch(16))) == []
    numbered = frozen(rows).enumerate().filter(lambda n, row: n % 5 == 0)
    assert alarms(check(numbered.map(lambda n, row: row).batch(16))) == []
    folds = frozen(rows).enumerate().map(lambda n, row: (n % 5, row))
    assert alarms(check(folds.filter(lambda k, row: k == 0).map(lambda k, row: row))) == []


def test_a_layer_inside_py_function_keeps_its_seed(tf, rows):
    def first_batch(is_checked):
        noise = needs("keras").layers.GaussianNoise(0.2, seed=1)
        dataset = rows.batch(200).map(
            lambda x, y: tf.py_function(lambda x: noise(x, training=True), [x], tf.float32)
        )
        if is_checked:
            check(dataset)
        return next(dataset.as_numpy_iterator())

    np.testing.assert_array_equal(first_batch(True), first_batch(False))


def test_a_sparse_tensor_keeps_its_positions_and_lists_stay_lists(tf):
    eye = np.eye(40, dtype="float32")
    sparse = tf.data.Dataset.from_tensor_slices(tf.sparse.from_dense(eye))
    assert "duplicate-rows" not in codes(check(sparse.batch(8)))
    lists = [[1, 2], [], [3]]
    records = [example.SerializeToString() for example in to_examples({"n": lists})]
    parsed = tf.data.Dataset.from_tensor_slices(records).batch(3)
    parsed = parsed.map(lambda r: tf.io.parse_example(r, {"n": tf.io.VarLenFeature(tf.int64)})["n"])
    for dataset, expected in (
        (sparse.batch(8), eye.tolist()),
        (sparse, eye.tolist()),
        (parsed, lists),
        (parsed.unbatch().batch(1), lists),
    ):
        write_tfrecord("out", dataset, overwrite=True)
        assert [list(row) for row in read_tfrecord("out")["features"]] == expected


@pytest.mark.parametrize(
    "step",
    [lambda d: d.ignore_errors(), lambda d: d.cache().skip(150), lambda d: d.ragged_batch(8)],
)
def test_a_frozen_map_is_found_after_a_seeded_shuffle_and_any_stage(rows, augment, step):
    dataset = step(rows.shuffle(200, seed=1)).map(augment).cache()
    assert "repeated-randomness" in codes(check(dataset))


def test_a_sparse_column_is_dense_even_in_a_batch_without_gaps(tf):
    values = np.eye(4, dtype="float32")[np.arange(65) % 4] * (1 + X[:65, :1])
    dataset = tf.data.Dataset.from_tensor_slices(tf.sparse.from_dense(values)).batch(8)
    report = check(dataset)
    assert (codes(report), report.summary["features"]["shape"]) == ([], (8, 4))


def test_a_wide_sparse_tensor_is_exported_as_indices_and_values(tf):
    wide = tf.SparseTensor([[0, 7], [0, 900_000], [1, 0]], [1.5, 2.5, 3.5], [2, 10**6])
    write_tfrecord("out", tf.data.Dataset.from_tensor_slices({"s": wide}).batch(2))
    feature = {"s": tf.io.SparseFeature("s/index", "s/value", tf.float32, 10**6)}
    back = tf.io.parse_example(next(iter(tf.data.TFRecordDataset("out").batch(2))), feature)["s"]
    np.testing.assert_array_equal(back.indices, wide.indices)
    np.testing.assert_array_equal(back.values, wide.values)


def test_a_frozen_map_is_found_beside_a_twin_shuffle(tf):
    x, y = (tf.data.Dataset.from_tensor_slices(side).shuffle(200, seed=1) for side in (X, Y))
    pairs = tf.data.Dataset.zip((x.map(lambda row: tf.random.shuffle(row)).cache(), y.cache()))
    assert "repeated-randomness" in codes(check(pairs.batch(8)))


def test_a_constant_that_is_drawn_from_its_own_seed_is_no_fault(tf, rows):
    def projected(x):
        np.random.seed(0)
        return tf.linalg.matvec(np.random.randn(3, 6).astype("float32"), x)

    dataset = rows.map(lambda x, y: (projected(x), y)).batch(8)
    np.random.rand()
    assert alarms(check(dataset)) == []
