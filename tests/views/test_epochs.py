"""The Epochs tab tells each classic fault from its sound twin, and leaves no trace."""

import multiprocessing

import numpy as np
import pytest
from support.tools import needs
from support.views import ask

import nbfeed

N = np.arange(100, dtype=np.float32)


def epochs(pipeline, **params):
    return ask(nbfeed.inspect(pipeline), "epochs", **params)["epochs"]


def track(view, epoch, lane="", name="rows"):
    (tracks,) = [v["tracks"] for v in view["lanes"] if (v["epoch"], v["name"]) == (epoch, lane)]
    return next(t for t in tracks if t["name"] == name)


def verdict(*where):
    return track(*where)["verdict"], track(*where)["is_fault"]


def first_rows(*where):
    return [int(chip["text"]) for chip in track(*where)["batches"][0]]


def has_faults(view):
    return any(t["is_fault"] for lane in view["lanes"] for t in lane["tracks"])


def repeated_samples(view):
    return sum(sample["same_as"] is not None for sample in view["sampled"][0]["samples"])


def loader(dataset, **options):
    return needs("torch").utils.data.DataLoader(dataset, 10, **options)


def test_workers_that_repeat_rows_beside_workers_that_share_them_out():
    sets = needs("support.loaders")
    faulty, sound = (epochs(loader(sets.Stream(shards=s), num_workers=2)) for s in (False, True))
    assert verdict(faulty, 0, "worker 1") == ("all these 200 rows also in worker 0", True)
    assert [remark["code"] for remark in faulty["remarks"]] == ["worker-duplicates"]
    assert verdict(sound, 0, "worker 1") == ("other rows", False)
    assert verdict(sound, 1, "worker 0") == ("same order as epoch 0", False)
    assert not has_faults(sound)


def test_a_stored_generator_beside_one_that_torch_seeds():
    torch, sets = needs("torch"), needs("support.loaders")
    stored = loader(sets.Rows(sets.Noise(np.random.default_rng(0))), shuffle=True, num_workers=2)
    widget = nbfeed.inspect(stored)
    before = torch.get_rng_state().tolist(), multiprocessing.active_children()
    faulty = ask(widget, "epochs")["epochs"]
    assert (torch.get_rng_state().tolist(), multiprocessing.active_children()) == before
    draws = verdict(faulty, 2, "worker 1", "dataset.transforms[0].rng")
    assert draws == ("same draws as worker 0 and epoch 0", True)
    assert verdict(faulty, 2, "worker 1") == ("other rows; new order", False)
    sound = epochs(loader(sets.Rows(sets.Noise("numpy")), shuffle=True, num_workers=2))
    assert verdict(sound, 2, "worker 1", "np.random") == ("new draws", False)
    assert (repeated_samples(faulty), repeated_samples(sound)) == (5, 0)
    assert "<b>same draws as worker 0 and epoch 0</b>" in ask(widget, "static")


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_a_dataset_that_caches_augmented_rows_beside_one_that_augments_cached_rows(options):
    torch, sets = needs("torch"), needs("support.loaders")

    def view(before, after):
        dataset = sets.Cached(before, after)
        generator = torch.Generator().manual_seed(0)
        return epochs(loader(dataset, shuffle=True, generator=generator, **options))

    lane = "worker 0" if options else ""
    faulty, sound = view(sets.Noise("numpy"), abs), view(abs, sets.Noise("numpy"))
    text, is_fault = verdict(faulty, 2, lane, "values")
    assert (text.startswith("same values in all"), is_fault) == (True, True)
    assert "new draws" not in str(faulty)
    assert verdict(sound, 2, lane, "np.random") == ("new draws", False)


def test_set_epoch_gets_each_number_whatever_attribute_stores_it():
    sets, numbers = needs("support.loaders"), set()

    class Numbered(sets.Rows):
        def set_epoch(self, epoch, record=numbers.add):
            record(epoch)

    epochs(loader(Numbered()))
    assert {1, 2} <= numbers


def test_ranks_keep_their_order_unless_the_loop_sets_the_epoch():
    torch, sets = needs("torch"), needs("support.loaders")
    sampler, other = (torch.utils.data.DistributedSampler(sets.Rows(), 2, rank) for rank in (0, 1))
    widget = nbfeed.inspect(loader(sets.Rows(), sampler=sampler))
    faulty, sound = (ask(widget, "epochs", calls_set_epoch=c)["epochs"] for c in (False, True))
    assert verdict(faulty, 1, "rank 1") == ("other rows; same order as epoch 0", True)
    assert not has_faults(sound)
    other.set_epoch(2)
    assert (first_rows(sound, 2, "rank 1"), sampler.epoch) == (list(other)[:4], 0)


def test_a_frozen_cache_beside_a_cache_that_comes_first(tf):
    def augment(x):
        return x + tf.random.uniform(())

    rows = tf.data.Dataset.from_tensor_slices(N)
    faulty = epochs(rows.map(augment).cache().shuffle(100).batch(10))
    assert verdict(faulty, 1, "", "values") == (
        "same values in all 100 rows read again",
        True,
    )
    assert verdict(faulty, 1) == ("new order", False)
    sound = epochs(rows.cache().map(augment).shuffle(100).batch(10))
    assert verdict(sound, 1, "", "values") == ("new values in 100 of 100 rows read again", False)
    assert (repeated_samples(faulty), repeated_samples(sound)) == (2, 0)
    assert verdict(epochs(rows.shuffle(100).cache().batch(10)), 2) == (
        "same order as epoch 0",
        True,
    )


def test_a_seeded_map_repeats_in_each_pass_but_not_after_repeat(tf):
    def augment(x):
        return x + tf.random.uniform((), seed=1)

    rows = tf.data.Dataset.from_tensor_slices(N)
    assert verdict(epochs(rows.map(augment).batch(10)), 1, "", "values")[1]
    endless = ask(nbfeed.inspect(rows.repeat().map(augment).batch(10), steps=20), "epochs")[
        "epochs"
    ]
    assert verdict(endless, 2, "", "values") == ("new values in 100 of 100 rows read again", False)


def test_stages_that_regroup_rows_are_copied_with_their_shuffle(tf):
    def build():
        rows = (
            tf.data.Dataset.range(1, 60).shuffle(60, seed=0).map(lambda n: tf.fill([n % 7 + 1], n))
        )
        return rows.bucket_by_sequence_length(tf.size, [4], [5, 5])

    dataset, twin = build(), build()
    assert verdict(epochs(dataset), 1)[0] == "new order"
    nbfeed.inspect(twin)  # whose tabs stay closed
    assert [b.numpy().tolist() for b in dataset] == [b.numpy().tolist() for b in twin]


def test_a_shuffle_before_interleave_and_unbatch_shows_a_new_order(tf):
    files = tf.data.Dataset.range(30).shuffle(30, seed=0)
    rows = files.interleave(lambda n: tf.data.Dataset.range(2 * n, 2 * n + 2), num_parallel_calls=2)
    assert verdict(epochs(rows.batch(4).unbatch().batch(5)), 2) == ("new order", False)


def test_a_feed_shows_the_epochs_that_it_then_yields():
    feed = nbfeed.Feed({"n": N}, batch_size=10, shuffle=True, seed=0)
    view = epochs(feed)
    passes = [list(feed) for _ in range(3)]
    assert [first_rows(view, n) for n in range(3)] == [p[0]["n"][:4].tolist() for p in passes]
    assert not has_faults(view)
    assert view["sampled"] == []


@pytest.mark.parametrize("seed", [0, None])
def test_any_iterable_shows_whether_its_order_changes(seed):
    class Batches:
        def __iter__(self):
            return iter(np.random.default_rng(seed).permutation(N).reshape(10, 10))

    expected = ("new order", False) if seed is None else ("same order as epoch 0", True)
    assert verdict(epochs(Batches()), 2) == expected
    assert "Epochs" not in ask(nbfeed.inspect(iter(Batches())), "state")["tabs"]


def test_rows_that_are_known_only_by_random_values_are_not_called_other_rows():
    class Noisy(needs("torch").utils.data.IterableDataset):
        def __iter__(self):
            return (np.array([row, np.random.rand()]) for row in range(40))

    view = epochs(loader(Noisy(), num_workers=2))
    assert verdict(view, 1, "worker 1")[0] == "other values; new values"
