"""`watch` hands on the very batches, and reports what only the loop shows."""

import gc
import itertools
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
from support.tools import codes, needs, the

from nbfeed import Feed, check, compare, watch, write_tfrecord
from nbfeed.pipelines.watching import watch as watching

X = np.random.default_rng(0).random((200, 3), np.float32)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The loop's time stands still, unless a test adds to it."""
    now = [1.0]
    monkeypatch.setattr(watching, "perf_counter", lambda: now[0])
    return now


def run(loader, epochs=3, steps=None, before=lambda epoch: None):
    for epoch in range(epochs):
        before(epoch)
        for _ in itertools.islice(loader, steps):
            pass
    return loader.report


def test_the_very_batches_the_length_and_the_attributes_pass_through(data, sets):
    batches = [{"x": x} for x in np.split(X, 4)]
    assert all(a is b for a, b in zip(watch(batches), batches, strict=True))
    watched = watch(loader := data.DataLoader(sets.Rows(), 16))
    assert isinstance(watched, data.DataLoader)
    assert (len(watched), watched.dataset, len(iter(watched))) == (13, loader.dataset, 13)
    watched.name = "train"
    assert loader.name == "train"
    assert len(list(pickle.loads(pickle.dumps(watched)))) == 13
    feed = watch(Feed(X, batch_size=50, shuffle=True))
    assert (len(feed), feed.batch(0).shape, run(feed).findings) == (4, (50, 3), ())
    assert next(watch(iter(batches))) is batches[0]
    with pytest.raises(TypeError, match="takes an iterable of batches"):
        watch(5)


def test_watching_moves_no_generator(torch, data, sets):
    def epochs(wrap):
        torch.manual_seed(0)
        loader = wrap(data.DataLoader(sets.Rows(sets.Noise("torch")), 50, shuffle=True))
        return [x.tolist() for _ in range(2) for x, _ in loader]

    assert epochs(watch) == epochs(lambda loader: loader)


@pytest.mark.parametrize("noise", [(), ("torch",)])
def test_a_loop_that_never_calls_set_epoch(data, sets, noise):
    def loader():
        dataset = sets.Rows(*map(sets.Noise, noise))
        return watch(data.DataLoader(dataset, 10, sampler=data.DistributedSampler(dataset, 2, 0)))

    forgetful = loader()
    assert run(forgetful, epochs=1).findings == ()
    assert "the order of later epochs" in forgetful.report.left_out
    fault = the("same-order", run(forgetful, epochs=1, steps=2))
    assert (fault.severity, "set_epoch was not called" in fault.message) == ("warning", True)
    next(iter(sound := loader()))
    check(sound)
    assert run(sound, epochs=2, before=sound.sampler.set_epoch).findings == ()


def test_a_loop_that_seeds_each_epoch_alike(torch, data, sets):
    def loader(shuffle):
        return watch(data.DataLoader(sets.Rows(sets.Noise("entropy")), 10, shuffle=shuffle))

    assert codes(run(loader(True), before=lambda _: torch.manual_seed(0))) == ["same-order"]
    assert codes(run(loader(True))) == codes(run(loader(False))) == []


class Files:
    """It shuffles a few files anew in each epoch, unless it has a `fixed_seed`."""

    def __init__(self, count, seed, fixed_seed=None):
        self.files, self.fixed_seed = np.split(X[:192], count), fixed_seed
        self.rng = np.random.default_rng(seed)

    def __len__(self):
        return 12

    def __iter__(self):
        rng = self.rng if self.fixed_seed is None else np.random.default_rng(self.fixed_seed)
        for number in rng.permutation(len(self.files)):
            yield from self.files[number].reshape(-1, 16, 3)


@pytest.mark.parametrize("steps", [None, 3])
@pytest.mark.parametrize("count", [2, 3])
def test_a_few_shuffled_files_may_repeat_their_order_by_chance(count, steps):
    for seed in range(10):
        loader = watch(Files(count, seed))
        assert [codes(run(loader, 1, steps)) for _ in range(14)] == [[]] * 14
    frozen = watch(Files(count, 0, fixed_seed=0))
    assert codes(report := run(frozen, 10, steps)) == []
    assert "same-order, as 10 epochs may begin alike by chance (it takes 11)" in report.left_out
    expected = ["same-order", "unread-rows"] if steps else ["same-order"]
    assert codes(run(frozen, 1, steps)) == expected


def test_a_random_sampler_of_a_few_whole_batches_may_repeat_its_order_by_chance(torch, data):
    for seed in range(10):
        generator = torch.Generator().manual_seed(seed)
        loader = data.DataLoader(np.split(X, 2), None, shuffle=True, generator=generator)
        assert codes(run(watch(loader), epochs=2)) == []


def test_a_watched_feed_is_compared_and_exported_as_the_feed_is():
    watched = watch(Feed(X, batch_size=50))
    assert codes(compare(watched, X)) == codes(compare(Feed(X), X))
    assert write_tfrecord("t.tfrecord", watched).rows == 200
    assert watched.report.left_out == ("everything, since no batch has been taken from it yet",)


def test_rows_that_the_loop_never_reaches(data, sets):
    def loader(**options):
        return watch(data.DataLoader(sets.Rows(), 10, **options))

    assert "stops after 5 of 20 batches" in the("unread-rows", run(loader(), steps=5)).message
    assert codes(run(loader(), epochs=9, steps=1)) == ["unread-rows"]
    assert codes(run(loader(), epochs=2, steps=1)) == codes(run(loader(), steps=20)) == []
    assert codes(run(loader(shuffle=True), steps=5)) == []
    by_class = data.WeightedRandomSampler([1, 2, 3, 4], 200)
    assert "unread-rows" in codes(run(loader(sampler=by_class), epochs=1))


def test_values_that_turn_non_finite():
    class Drifting:
        epoch = -1

        def __iter__(self):
            self.epoch += 1
            for number, x in enumerate(np.split(X.copy(), 10)):
                x[7, 1] = np.nan if self.epoch == 2 and number > 3 else 0
                yield {"x": x}, np.zeros(20)

    loader = watch(Drifting())
    assert run(loader, epochs=2).findings == ()
    fault = the("non-finite", run(loader, epochs=1))
    assert (
        fault.message == "'x' has NaN or infinite values in 6 batches, first in batch 4 of epoch 2"
    )


def test_large_batches_that_were_only_sampled_are_said_to_be():
    images = np.zeros((8, 128, 128, 3), np.float32)
    spoilt = images.copy()
    spoilt[3] = np.inf
    report = run(watch([images, images, spoilt]), epochs=1)
    assert the("non-finite", report).count == 1
    assert "most values of 2 large batches" in report.left_out


@pytest.mark.parametrize(("wait", "expected"), [(0.03, ["slow-input"]), (0.004, [])])
def test_the_share_of_time_spent_waiting(clock, wait, expected):
    def batches():
        clock[0] += 60  # starting up does not count
        for x in np.split(X, 100):
            clock[0] += wait
            yield x

    for _ in (loader := watch(batches())):
        clock[0] += 0.01
    assert codes(loader.report) == expected
    assert not expected or "75% of its time: 30.0 ms" in loader.report.findings[0].message


def test_a_generator_that_is_used_up_after_one_epoch():
    assert codes(run(watch(iter(np.split(X, 4))), epochs=2)) == ["empty-epoch"]


def test_it_never_raises_into_the_loop_but_the_loader_s_errors_do():
    class Odd(dict):
        def items(self):
            raise RuntimeError("no items")

    assert len(list(loader := watch([Odd(a=1), Odd(), object()]))) == 3
    assert "RuntimeError: no items" in loader.report.left_out[-1]
    with pytest.raises(ZeroDivisionError):
        list(watch(1 / n for n in (1, 0)))
    assert watch([]).report.left_out == ("everything, since no batch has been taken from it yet",)


def test_it_keeps_no_batch_and_its_memory_is_bounded():
    loader = watch(X.copy() for _ in range(2))
    batch = weakref.ref(next(loader))
    assert batch() is None
    loader, sizes = watch(np.split(X, 4)), []
    tracemalloc.start()
    for _ in range(2):
        run(loader, epochs=300)
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 10_000


def test_a_short_evaluation_and_an_additive_mask_are_sound(torch, data, sets):
    with torch.no_grad():
        assert codes(run(watch(data.DataLoader(sets.Rows(), 10)), steps=2)) == []
    assert codes(run(watch([{"mask": np.triu(np.full((4, 4), -np.inf), 1)}]))) == []
    with pytest.raises(TypeError, match="Pass the loader"):
        watch(sets.Rows())


def test_text_with_two_axes_is_compared_between_epochs():
    words = np.array([[f"w{n}", "x"] for n in range(40)], object)
    report = run(watch([{"words": part} for part in np.split(words, 4)]), steps=2)
    assert codes(report) == ["unread-rows"]


def test_a_detection_loader_gets_its_report(data):
    torch = needs("torch")
    rows = [(torch.rand(3, 8 + n % 3, 8), {"boxes": torch.rand(n % 4, 4)}) for n in range(40)]
    loader = data.DataLoader(rows, 4, True, collate_fn=lambda b: tuple(zip(*b, strict=True)))
    assert codes(run(watch(loader))) == []
    assert codes(run(watch(loader), before=lambda _: torch.manual_seed(0))) == ["same-order"]


def test_a_loop_inside_tf_function_is_refused_but_a_compiled_step_works(tf):
    watched = watch(tf.data.Dataset.range(8).batch(2))
    for batches in (watched, iter(watched), watch(iter(watched.unwatched()))):
        with pytest.raises(TypeError, match="compile only the step"):
            tf.function(lambda batches=batches: iter(batches) and None)()
    step = tf.function(tf.reduce_sum)
    assert sum(int(step(batch)) for batch in watched) == 28


def test_a_hugging_face_stream_needs_set_epoch(data):
    rows = needs("datasets").Dataset.from_dict({"x": X[:, 0]}).to_iterable_dataset(4)
    shuffled = rows.shuffle(seed=1, buffer_size=50).with_format("torch")
    assert "same-order" not in codes(check(data.DataLoader(shuffled, 32)))
    assert shuffled.epoch == 0
    report = run(watch(data.DataLoader(shuffled, 32)))
    assert "dataset.set_epoch" in the("same-order", report).help
    assert codes(run(watch(data.DataLoader(shuffled, 32)), before=shuffled.set_epoch)) == []
    mixed = needs("datasets").interleave_datasets([rows.shuffle(seed=n) for n in (1, 2)])
    assert codes(run(watch(data.DataLoader(mixed.with_format("torch"), 32)))) == ["same-order"]
    for unshuffled in (rows.with_format("torch"), shuffled.take(100)):
        assert codes(run(watch(data.DataLoader(unshuffled, 32)))) == []
