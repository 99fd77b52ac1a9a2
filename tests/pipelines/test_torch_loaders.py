"""The classic faults of a DataLoader are found, and their sound twins are not."""

import random

import numpy as np
import pytest
from support.tools import alarms, codes, needs, the

from nbfeed import check, check_input_fn, compare
from nbfeed.pipelines.frameworks import pipeline_of

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.mark.parametrize(
    ("noise", "options"),
    [
        (None, {}),
        ("numpy", {}),
        ("torch", {"labels": False}),
        ("entropy", {}),
        (None, {"shuffle": "apart"}),
        ("numpy", {"shuffle": "apart"}),
    ],
)
def test_a_stream_that_ignores_its_worker(data, sets, noise, options):
    def report(**more):
        stream = sets.Stream(noise and sets.Noise(noise), **options | more)
        return check(data.DataLoader(stream, 16, num_workers=3))

    (fault,) = report(shards=False).findings
    assert (fault.code, fault.severity, fault.count) == ("worker-duplicates", "error", 400)
    assert fault.message == "each of the 3 workers yields all 200 rows, so an epoch has 600"
    assert "get_worker_info()" in fault.help
    sound = report(shards=True, shuffle=options.get("shuffle") and "shared")
    assert (sound.findings, sound.left_out) == ((), ())
    assert "3 workers" in sound.checked


def test_workers_that_shuffle_apart_and_then_shard_overlap(data, sets):
    loader = data.DataLoader(sets.Stream(shards=True, shuffle="apart"), 10, num_workers=2)
    assert "of 200 rows are distinct" in the("worker-duplicates", check(loader)).message


@pytest.mark.parametrize("noise", [None, "torch"])
def test_an_endless_stream_that_ignores_its_worker(data, sets, noise):
    def report(shards):
        stream = sets.Stream(noise and sets.Noise(noise), shards=shards, endless=True)
        return check(data.DataLoader(stream, 16, num_workers=2), steps=30)

    assert (alarms(report(False)), alarms(report(True))) == (["worker-duplicates"], [])


def test_a_stream_that_worker_init_fn_shards(data, sets):
    options = {"batch_size": 10, "num_workers": 2}
    assert codes(check(data.DataLoader(sets.Range(), **options))) == ["worker-duplicates"]
    sharded = data.DataLoader(sets.Range(), worker_init_fn=sets.share_range, **options)
    assert codes(check(sharded)) == []


@pytest.mark.parametrize("rows", [160, None])
def test_workers_that_draw_random_rows_are_sound_and_said_to_be_unchecked(data, sets, rows):
    report = check(data.DataLoader(sets.RandomCrops(rows), 16, num_workers=2), steps=40)
    assert report.findings == ()
    assert "worker-duplicates, as each worker's rows are all random" in report.left_out


def test_an_input_function_s_loader_is_probed_too(data, sets):
    def input_fn():
        return data.DataLoader(sets.Stream(shards=False), 20, num_workers=2)

    assert codes(check_input_fn(input_fn)) == ["worker-duplicates"]


STORED = {
    "Generator": lambda torch: np.random.default_rng(0),
    "unseeded": lambda torch: np.random.default_rng(),
    "RandomState": lambda torch: np.random.RandomState(0),
    "Random": lambda torch: random.Random(0),
    "torch": lambda torch: torch.Generator(),
}


@pytest.mark.parametrize("kind", STORED)
def test_a_generator_that_is_kept_on_the_dataset(torch, data, sets, kind):
    dataset = sets.Rows(sets.Noise(STORED[kind](torch)))
    (fault,) = check(data.DataLoader(dataset, 16, shuffle=True, num_workers=2)).findings
    assert fault.code == "repeated-randomness"
    assert fault.message == (
        "dataset.transforms[0].rng gives the same draws in each of the 2 workers and in every epoch"
    )
    assert check(data.DataLoader(dataset, 16, shuffle=True)).findings == ()


@pytest.mark.parametrize(
    ("transforms", "options", "message"),
    [
        (["stored"], {"num_workers": 1}, "rng gives the same draws in every epoch"),
        (["stored"], {"persistent_workers": True}, "same draws in each of the 2 workers"),
        (["stored"], {"batch_size": 1}, "in each of the 2 workers and in every epoch"),
        (["torch", "stored"], {}, "transforms[1].rng gives the same draws in each"),
        (["flip"], {}, "in each of the 2 workers and in every epoch"),
        (["module"], {}, "MODULE_RNG gives the same draws in each"),
        (
            ["numpy"],
            {"worker_init_fn": "seed_by_number"},
            "np.random gives the same draws in every",
        ),
        (
            ["numpy"],
            {"worker_init_fn": "seed_with_a_constant"},
            "epoch, as worker_init_fn seeds it",
        ),
        (["stored"], {"worker_init_fn": "renew_generator_by_number"}, "as worker_init_fn seeds it"),
        (["numpy"], {}, None),
        (["random"], {}, None),
        (["torch"], {"persistent_workers": True}, None),
        (["entropy"], {}, None),
        (["stored"], {"num_workers": 1, "persistent_workers": True}, None),
        (["stored"], {"worker_init_fn": "renew_generator"}, None),
        (["numpy", "random"], {"worker_init_fn": "seed_as_torch_advises"}, None),
        (["numpy"], {"worker_init_fn": "seed_by_number", "persistent_workers": True}, None),
        (["torch"], {"worker_init_fn": "seed_by_number"}, None),
        ([], {"worker_init_fn": "seed_with_a_constant"}, None),
    ],
)
def test_draws_in_workers_and_epochs(data, sets, transforms, options, message):
    rng = np.random.default_rng(0)
    named = {"stored": sets.Noise(rng), "flip": sets.Flip(rng)}
    dataset = sets.Rows(*(named.get(name) or sets.Noise(name) for name in transforms))
    options = {"batch_size": 16, "num_workers": 2} | options
    options["worker_init_fn"] = getattr(sets, options.get("worker_init_fn", ""), None)
    report = check(data.DataLoader(dataset, shuffle=True, **options))
    assert (codes(report), report.left_out) == (["repeated-randomness"] if message else [], ())
    assert message is None or message in report.findings[0].message


@pytest.mark.slow
def test_workers_that_are_spawned(data, sets):
    dataset = sets.Rows(sets.Noise(np.random.default_rng(0)))
    options = {"multiprocessing_context": "spawn", "persistent_workers": True}
    report = check(data.DataLoader(dataset, 50, num_workers=2, **options), timeout=300)
    assert (codes(report), report.left_out) == (["repeated-randomness"], ())


@pytest.mark.parametrize("is_list", [False, True])
def test_tensors_that_move_to_shared_memory_during_a_check_are_restored(torch, data, is_list):
    """Starting a spawned worker moves them, and frees the memory that they had."""

    class Moving(data.Dataset):
        def __init__(self):
            self.x = [torch.ones(3) for _ in range(20)] if is_list else torch.ones(20, 3)
            self.visits = torch.tensor(0)

        def __len__(self):
            return 20

        def __getitem__(self, index):
            self.visits.share_memory_().add_(1)
            return self.x[index].share_memory_().mul_(2)

    dataset = Moving()
    assert codes(check(data.DataLoader(dataset, 4))) == ["changed-in-place"]
    assert [row.tolist() for row in dataset.x] == [[1, 1, 1]] * 20
    assert dataset.visits.item() == 0


def test_a_generator_that_is_kept_on_a_sharded_stream(data, sets):
    def report(source):
        stream = sets.Stream(sets.Noise(source), shards=True)
        return check(data.DataLoader(stream, 10, num_workers=2))

    fault = the("repeated-randomness", report(np.random.default_rng(0)))
    assert fault.message.startswith("dataset.transform.rng gives the same draws in each")
    assert report("numpy").findings == ()


def test_set_epoch_does_not_reach_persistent_workers(data, sets):
    def report(persists):
        return check(
            data.DataLoader(sets.ByEpoch(), 16, num_workers=2, persistent_workers=persists)
        )

    assert "set_epoch never reaches" in the("repeated-randomness", report(True)).message
    assert report(False).findings == ()


def test_a_transform_that_seeds_for_each_row(torch, data, sets):
    def reseed(x):
        torch.manual_seed(0)
        return x

    report = check(data.DataLoader(sets.Rows(reseed, sets.Noise("torch")), 16))
    assert "seeds torch anew for each row" in the("repeated-randomness", report).message


def test_a_sampler_whose_shuffle_never_changes(data, sets):
    class Shuffling(data.Sampler):
        def __init__(self, seed, shuffle=True):
            self.seed, self.shuffle = seed, shuffle

        def __len__(self):
            return sets.ROWS

        def __iter__(self):
            order = np.argsort(sets.X[:, 0])
            if self.shuffle:
                np.random.default_rng(self.seed).shuffle(order)
            return iter(order.tolist())

    def found(sampler):
        return codes(check(data.DataLoader(sets.Rows(sets.Noise("torch")), 16, sampler=sampler)))

    assert found(Shuffling(0)) == ["same-order"]
    assert found(Shuffling(None)) == found(Shuffling(0, shuffle=False)) == []
    assert found(np.random.default_rng(0).permutation(sets.ROWS).tolist()) == []


@pytest.mark.parametrize("noise", [None, "numpy"])
def test_a_stream_whose_shuffle_never_changes(data, sets, noise):
    def found(shuffle):
        stream = sets.Stream(noise and sets.Noise(noise), shards=True, shuffle=shuffle)
        return codes(check(data.DataLoader(stream, 16, num_workers=1)))

    assert (found("fixed"), found("shared"), found(None)) == (["same-order"], [], [])


@pytest.mark.parametrize("seed", range(6))
def test_two_shuffled_files_may_repeat_their_order_by_chance(data, sets, seed):
    halves = np.arange(sets.ROWS).reshape(2, -1)

    class Halves(data.Sampler):
        rng = np.random.default_rng(seed)

        def __iter__(self):
            return iter(self.rng.permutation(halves).ravel().tolist())

    class ByEpoch(data.IterableDataset):
        number = 0

        def set_epoch(self, epoch):
            self.number = epoch

        def __iter__(self):
            order = np.random.default_rng([seed, self.number]).permutation(halves)
            return iter(sets.X[order.ravel()])

    assert codes(check(data.DataLoader(sets.Rows(), 16, sampler=Halves()))) == []
    assert codes(check(data.DataLoader(ByEpoch(), 16))) == []


def test_a_distributed_sampler_gets_a_note(data, sets):
    def report(shuffle):
        sampler = data.DistributedSampler(sets.Rows(), 2, 0, shuffle=shuffle)
        return check(data.DataLoader(sets.Rows(), 16, sampler=sampler))

    (note,) = report(True).findings
    assert (note.code, note.severity, "set_epoch" in note.help) == ("same-order", "info", True)
    assert report(False).findings == ()


def test_features_and_labels_that_are_shuffled_apart(data, sets):
    class Pairs(data.IterableDataset):
        def __init__(self, label_of):
            self.label_of = label_of

        def __iter__(self):
            order, other = (np.random.permutation(sets.ROWS) for _ in range(2))
            return zip(sets.X[order], self.label_of(order, other), strict=True)

    def found(label_of):
        return codes(check(data.DataLoader(Pairs(label_of), 16)))

    def with_noise(order, other):
        return np.where(np.random.random(sets.ROWS) < 0.2, sets.Y[other], sets.Y[order])

    assert found(lambda order, other: sets.Y[other]) == ["unpaired-labels"]
    assert found(lambda order, other: sets.Y[order]) == found(with_noise) == []
    assert found(lambda order, other: sets.X[other]) == []  # partners, as for a Siamese network


def test_a_weighted_sampler(data, sets):
    def report(weights, **options):
        sampler = data.WeightedRandomSampler(weights, sets.ROWS, **options)
        return check(data.DataLoader(sets.Rows(), 16, sampler=sampler))

    by_class = 1 / np.bincount(sets.Y)
    fault = the("unread-rows", report(by_class))
    assert "only the first 4 of the dataset's 200 rows" in fault.message
    assert report(by_class[sets.Y]).findings == ()
    assert codes(report(by_class[sets.Y], replacement=False)) == ["weak-shuffle"]


def test_a_stream_that_is_used_up(data, sets):
    class Once(data.IterableDataset):
        def __init__(self):
            self.rows = zip(sets.X, sets.Y, strict=True)

        def __iter__(self):
            return self.rows

    assert codes(check(data.DataLoader(Once(), 16))) == ["empty-epoch"]


IDS = np.random.default_rng(0).integers(0, 1000, (64, 12))


@pytest.mark.parametrize(
    ("row", "place"),
    [
        (lambda ids: {"tokens": ids.tolist(), "label": int(ids[0] % 2)}, "row['tokens']"),
        (lambda ids: (ids.tolist(), int(ids[0] % 2)), "row[0]"),
        (lambda ids: ids.tolist(), "row"),
        (lambda ids: {"words": list(map(str, ids))}, "row['words']"),
        (lambda ids: {"tokens": ids}, None),
        (lambda ids: {"tokens": ids, "size": (int(ids[1]), int(ids[2]))}, None),
        (lambda ids: [ids, IDS[ids[0] % 64, :3] + ids[1]], None),
        (lambda ids: ids[:3].tolist(), None),
    ],
)
@pytest.mark.parametrize("batch_size", [8, 12])
def test_python_lists_under_the_default_collate(data, row, place, batch_size):
    report = check(data.DataLoader(list(map(row, IDS)), batch_size))
    assert alarms(report) == (["transposed-batch"] if place else [])
    assert place is None or report.findings[0].message.startswith(f"{place} is a Python list")


def test_python_lists_that_vary_in_length_or_have_a_collate_function(torch, data):
    rows = [{"tokens": ids[: 4 + n % 5].tolist()} for n, ids in enumerate(IDS)]
    assert alarms(check(data.DataLoader(rows, 8))) == ["input-fn-failed", "transposed-batch"]

    def pad(rows):
        tensors = [torch.tensor(row["tokens"]) for row in rows]
        return {"tokens": torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True)}

    assert check(data.DataLoader(rows, 8, collate_fn=pad)).findings == ()


def test_subsets_that_overlap_whatever_the_transform(data, sets):
    def report(first, second, other=None):
        train = data.DataLoader(
            data.Subset(sets.Rows(sets.Noise("torch")), first), 16, shuffle=True
        )
        return compare(train, data.DataLoader(data.Subset(other or sets.Rows(), second), 16))

    fault = the("split-overlap", report(range(150), range(140, 200)))
    assert (fault.count, fault.rows) == (10, (0, 1, 2, 3, 4))
    assert codes(report(range(150), range(150, 200))) == []
    copied = sets.Rows(x=sets.X.copy(), y=sets.Y.copy())
    assert codes(report(range(150), range(140, 200), copied)) == ["split-overlap"]
    another = sets.Rows(x=np.random.default_rng(9).random(sets.X.shape, np.float32))
    assert codes(report(range(150), range(140, 200), another)) == []


def test_overlap_through_samplers_wrappers_and_bare_datasets(data, sets):
    class Transformed(data.Dataset):
        def __init__(self, subset):
            self.subset = subset

        def __len__(self):
            return len(self.subset)

        def __getitem__(self, index):
            return self.subset[index][0] + 1e-3, self.subset[index][1]

    rows = sets.Rows()
    train = data.DataLoader(rows, 16, sampler=data.SubsetRandomSampler(range(160)))
    nested = Transformed(data.Subset(data.Subset(rows, range(100, 200)), range(50, 100)))
    assert the("split-overlap", compare(train, nested)).count == 10
    assert codes(compare(data.Subset(rows, range(150)), nested)) == []


@pytest.mark.parametrize("workers", [0, 1])
def test_a_random_split_of_an_augmented_dataset(torch, data, sets, workers):
    def found(dataset):
        parts = data.random_split(dataset, [150, 50], torch.Generator().manual_seed(0))
        return codes(compare(*(data.DataLoader(part, 16, num_workers=workers) for part in parts)))

    assert found(sets.Rows(sets.Noise("torch"))) == ["random-validation"]
    assert found(sets.Rows()) == []


@pytest.mark.parametrize("hold", [np.array, list])
def test_a_dataset_that_changes_its_data_is_found_and_the_data_is_kept(data, sets, hold):
    def in_place(x):
        x /= 2
        return x

    x = hold(sets.X.copy())
    report = check(data.DataLoader(sets.Rows(in_place, x=x), 16, shuffle=True))
    assert "writes to dataset.x" in the("changed-in-place", report).message
    np.testing.assert_array_equal(x, sets.X)
    assert codes(check(data.DataLoader(sets.Rows(in_place, x=x), 16, num_workers=2))) == []
    assert codes(check(data.DataLoader(sets.Rows(lambda x: x / 2, x=x), 16))) == []


def test_a_dataset_that_fills_a_cache_is_sound(data, sets):
    class Cached(sets.Rows):
        def __getitem__(self, index):
            self.x[index] = sets.X[index]
            return super().__getitem__(index)

    dataset = Cached(sets.Noise("torch"), x=np.zeros_like(sets.X))
    assert check(data.DataLoader(dataset, 16)).findings == ()


def mixup(torch, rows):
    x, y = torch.utils.data.default_collate(rows)
    y, share, order = torch.eye(4)[y] * 0.9 + 0.025, np.random.beta(1, 1), torch.randperm(len(x))
    return share * x + (1 - share) * x[order], share * y + (1 - share) * y[order]


def test_mixup_and_label_smoothing_are_sound(torch, data, sets):
    options = {"shuffle": True, "num_workers": 2, "collate_fn": lambda rows: mixup(torch, rows)}
    assert check(data.DataLoader(sets.Rows(), 16, **options)).findings == ()


@pytest.mark.parametrize("batch_size", [2, 3, 4])
def test_the_detection_tutorial_s_tuples_of_rows_are_sound(torch, data, batch_size):
    rows = [
        (
            torch.rand(3, 8 + n % 3, 8 + n % 5),
            {"boxes": torch.rand(1 + n % 4, 4), "labels": torch.randint(1, 9, (1 + n % 4,))},
        )
        for n in range(41)
    ]
    loader = data.DataLoader(rows, batch_size, collate_fn=lambda b: tuple(zip(*b, strict=True)))
    assert alarms(check(loader)) == []


def test_the_text_tutorial_s_offsets_and_a_custom_batch_class_are_sound(torch, data):
    class Batch:
        def __init__(self, rows):
            self.inputs = torch.stack(rows)

    report = check(data.DataLoader(torch.rand(40, 3), 8, collate_fn=Batch))
    assert report.findings == ()
    assert "'features', which is no array of rows, but of type Batch" in report.left_out

    def with_offsets(rows):
        offsets = torch.tensor([0, *map(len, rows[:-1])]).cumsum(0)
        return torch.randint(4, (len(rows),)), torch.cat(rows), offsets

    texts = [torch.randint(1000, (3 + n % 7,)) for n in range(40)]
    assert alarms(check(data.DataLoader(texts, 8, collate_fn=with_offsets))) == []


def test_the_loaders_of_the_quickstart_and_of_lightning_are_sound(torch, data, sets):
    lightning = needs("lightning.fabric.utilities.seed")
    images = np.random.default_rng(0).random((sets.ROWS, 1, 8, 8), np.float32)
    train, validation = data.random_split(sets.Rows(x=images), [0.8, 0.2])
    options = {"num_workers": 2, "worker_init_fn": lightning.pl_worker_init_function}
    loaders = (
        data.DataLoader(train, 32, True, **options),
        data.DataLoader(validation, 32, **options),
    )
    assert [check(loader).findings for loader in loaders] == [(), ()]
    assert alarms(compare(*loaders)) == []
    seeded = {"generator": torch.Generator().manual_seed(0), "drop_last": True, "shuffle": True}
    assert (
        check(data.DataLoader(sets.Rows(sets.Noise("numpy")), 32, **seeded, **options)).findings
        == ()
    )


def scale(row):
    row["x"] = row["x"] / 2
    return row


def append(row):
    row["ids"].append(2)
    return np.array(row["ids"][-4:])


@pytest.mark.parametrize("change", [scale, append])
def test_rows_of_a_long_list_that_are_changed_in_place(data, sets, change):
    rows = [{"x": x.copy(), "ids": [5, 6, 7, n]} for n, x in enumerate(sets.X)]
    assert codes(check(data.DataLoader(sets.Rows(change, x=rows), 16))) == ["changed-in-place"]
    np.testing.assert_equal(rows, [{"x": x, "ids": [5, 6, 7, n]} for n, x in enumerate(sets.X)])


def test_rare_changes_a_collate_s_changes_and_those_to_globals_are_undone(torch, data, sets):
    def erase(x):
        x[:2] *= random.random() > 0.02
        return x

    big = torch.rand(sets.ROWS, 40_000)
    before = big.clone()
    check(data.DataLoader(sets.Rows(erase, x=big), 50))
    assert torch.equal(big, before)
    rows = [{"x": x, "label": 1} for x in sets.X]
    report = check(data.DataLoader(rows, 16, collate_fn=lambda b: [row.pop("label") for row in b]))
    assert "of the second epoch" in the("input-fn-failed", report).message
    assert all("label" in row for row in rows)
    shared = sets.X.copy()

    class Halving(sets.Rows):
        def __getitem__(self, index):
            shared[index] /= 2
            return shared[index].copy()

    assert (
        "writes to shared" in the("changed-in-place", check(data.DataLoader(Halving(), 16))).message
    )
    np.testing.assert_array_equal(shared, sets.X)


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_a_cache_of_augmented_rows(data, sets, options):
    class Cached(sets.Rows):
        def __getitem__(self, index):
            if index not in self.cache:
                self.cache[index] = super().__getitem__(index)
            return self.after(self.cache[index][0])

    def found(before, after):
        dataset = Cached(before)
        dataset.cache, dataset.after = {}, after
        return codes(check(data.DataLoader(dataset, 16, shuffle=True, **options)))

    assert found(sets.Noise("numpy"), abs) == ["repeated-randomness"]
    assert found(abs, sets.Noise("numpy")) == []


def test_workers_that_draw_with_replacement_or_make_rows_up_are_sound(torch, data, sets):
    class Drawn(data.IterableDataset):
        def __init__(self, rows):
            self.rows, self.x = rows, sets.X

        def __iter__(self):
            return self.rows()

    for rows in (
        lambda: ((sets.X[n], sets.Y[n]) for n in torch.randint(200, (200,))),
        lambda: ((torch.randn(6), n % 3) for n in range(160)),
    ):
        report = check(data.DataLoader(Drawn(rows), 16, num_workers=2))
        assert "worker-duplicates" not in codes(report)


def test_a_chain_with_one_part_that_ignores_its_worker(data, sets):
    parts = [sets.Range(), sets.RandomCrops(100)]
    report = check(data.DataLoader(data.ChainDataset(parts), 10, num_workers=2))
    assert codes(report) == ["worker-duplicates"]


def test_sequence_first_ctc_and_yolo_batches_are_sound(torch, data):
    pad = torch.nn.utils.rnn.pad_sequence
    rows = [(torch.randint(1, 999, (9 + n % 7,)), torch.rand(2 + n % 5, 5)) for n in range(60)]

    def translation(batch):
        return pad([ids for ids, _ in batch]), pad([ids[2:] + len(ids) ** 2 for ids, _ in batch])

    def ctc(batch):
        texts = [ids for ids, _ in batch]
        return torch.rand(len(batch), 4), torch.cat(texts), torch.tensor(list(map(len, texts)))

    def yolo(batch):
        boxes = [torch.cat([torch.full((len(b), 1), n), b], 1) for n, (_, b) in enumerate(batch)]
        return torch.rand(len(batch), 4), torch.cat(boxes)

    reports = [check(data.DataLoader(rows, 8, collate_fn=f)) for f in (translation, ctc, yolo)]
    assert [alarms(report) for report in reports] == [[], [], []]
    assert reports[0].summary["features"]["shape"][0] == 8


def test_a_split_of_a_table_of_files_with_an_augmented_training_part(data, sets):
    class Files(data.Dataset):
        def __init__(self, numbers, transform):
            self.table = needs("pandas").DataFrame({"path": [f"{n}.png" for n in numbers]})
            self.transform = transform

        def __len__(self):
            return len(self.table)

        def __getitem__(self, index):
            return self.transform(sets.X[int(self.table["path"][index][:-4])])

    train = Files(range(150), noise := sets.Noise("numpy"))
    assert the("split-overlap", compare(train, Files(range(130, 200), abs))).count == 20
    assert codes(compare(train, Files(range(150, 200), abs))) == []
    assert codes(compare(train, Files(range(150, 200), noise))) == ["random-validation"]
    unrelated = compare(train, data.DataLoader(sets.X[150:], 16))
    assert (
        "split-overlap, as the training rows are augmented at random (compare without the "
        "augmentation)"
    ) in unrelated.left_out


def test_a_shift_in_images_is_put_down_to_augmentation_or_to_scaling(data, sets):
    images = np.random.default_rng(0).random((sets.ROWS, 1, 8, 8))

    def shift(for_training, for_validation):
        train = data.Subset(sets.Rows(for_training, x=images), range(120))
        other = data.Subset(sets.Rows(for_validation, x=images), range(120, 200))
        return the("distribution-shift", compare(data.DataLoader(train, 16), other))

    def brightness(image):
        return image * np.random.uniform(0.6, 1.1)

    assert shift(brightness, abs).severity == "info"
    assert shift(lambda image: image * 0.85, abs).severity == "warning"
    forgotten = shift(lambda image: (brightness(image) - 0.5) / 0.5, abs)
    assert forgotten.severity == "warning"
    assert "in the training data, but mean 0.5" in forgotten.message
    assert "same rescaling and normalisation" in forgotten.help


@pytest.mark.parametrize(("cores", "advises_more"), [(2, False), (8, True)])
def test_more_workers_are_advised_only_for_free_cores(data, sets, monkeypatch, cores, advises_more):
    monkeypatch.setattr("nbfeed.pipelines.frameworks.torch.pipeline.usable_cores", lambda: cores)
    advice = pipeline_of(data.DataLoader(sets.Rows(), num_workers=2)).slow_advice
    assert ("raise num_workers" in advice, "persistent_workers" in advice) == (advises_more, True)


def test_findings_speak_in_the_loader_s_terms(data, sets):
    x = sets.X.copy()
    x[177, 0] = np.inf
    fault = the("non-finite", check(data.DataLoader(x, 16, shuffle=True)))
    assert (fault.rows, "row 177" in fault.message) == ((177,), True)
    report = check(data.DataLoader(sets.Rows(y=np.sort(sets.Y)), 16))
    assert "shuffle=True in the DataLoader" in the("sorted-target", report).help
    assert (
        "drop_last"
        in the("input-fn-failed", check(data.DataLoader(x[:9], 16, drop_last=True))).help
    )
    uneven = data.DataLoader([np.zeros(n + 1) for n in range(9)], 4)
    assert "resize or pad" in the("input-fn-failed", check(uneven)).help
    unnamed = check(data.DataLoader([{"x": x, "label": n % 3} for n, x in enumerate(sets.X)], 16))
    assert unnamed.left_out == ("target-leak, which needs y='label'",)
