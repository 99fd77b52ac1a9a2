"""`to_loader` and `to_torch` in a plain loop: workers, copies, resuming and random maps."""

import copy
import pickle
import random
import time
from functools import partial
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.row_feeds import epochs, flat, in_turn, numbered, rows_of
from support.tools import needs, run_python

import nbfeed
from nbfeed import Feed
from nbfeed.records.reading.scan import Options
from nbfeed.sources.reader import Records

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:'set_vital'")

WORKERS = {
    "alone": {},
    "workers": {"num_workers": 2},
    "persistent": {"num_workers": 2, "persistent_workers": True},
}


def iterable_loader(feed, **options):
    return needs("torch").utils.data.DataLoader(feed.to_torch(), batch_size=None, **options)


def stateful_iterable(feed, **options):
    loader = needs("torchdata.stateful_dataloader").StatefulDataLoader
    return loader(feed.to_torch(), batch_size=None, **options)


def stateful_of_parts(feed, **options):
    loader, parts = needs("torchdata.stateful_dataloader").StatefulDataLoader, feed.to_loader()
    own = {"batch_sampler": parts.batch_sampler, "collate_fn": parts.collate_fn}
    return loader(parts.dataset, **own, **options)


def own_loader(feed, **options):
    needs("torch")
    return feed.to_loader(**options)


@pytest.fixture(params=[own_loader, iterable_loader])
def adapt(request):
    return request.param


@pytest.mark.parametrize("workers", WORKERS)
def test_each_pass_is_the_next_epoch_of_the_feed_that_made_the_loader(adapt, workers):
    feed, expected = numbered(), epochs(numbered(), 7)
    loader = adapt(feed, **WORKERS[workers])
    assert len(loader) == 13
    assert rows_of(loader) == expected[0]
    assert rows_of(islice(loader, 2)) == expected[1][:2]
    assert rows_of(loader) == expected[2]
    assert feed.rows(0).tolist() == expected[2][0]
    assert rows_of(feed) == expected[3]
    assert rows_of(adapt(feed, **WORKERS[workers])) == expected[4]
    assert rows_of(loader) == expected[5]


@pytest.mark.parametrize("workers", WORKERS)
def test_a_look_at_the_first_batch_of_a_loader_does_not_count(workers):
    loader = own_loader(numbered(), **WORKERS[workers])
    next(iter(loader))
    assert rows_of(loader) == epochs(numbered())[0]


def start_late(worker):
    time.sleep(1.5 * worker)


def test_a_worker_that_starts_late_agrees_on_the_epoch(adapt):
    loader = adapt(numbered(), num_workers=2, worker_init_fn=start_late)
    look = iter(loader)
    next(look)
    first, second = rows_of(loader), rows_of(loader)
    assert [first, second] in (epochs(numbered())[:2], epochs(numbered())[1:])


@pytest.mark.parametrize("workers", WORKERS)
def test_seeding_torch_before_each_epoch_does_not_freeze_the_order(adapt, workers):
    loader = adapt(numbered(), **WORKERS[workers])
    for expected in epochs(numbered()):
        needs("torch").manual_seed(0)
        assert rows_of(loader) == expected


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_loader_goes_on_from_the_same_epoch_by_itself(adapt, copier):
    loader, expected = adapt(numbered(), num_workers=2), epochs(numbered())
    rows_of(loader)
    copied = copier(loader)
    assert [rows_of(copied), rows_of(copied), rows_of(loader)] == [*expected[1:], expected[1]]


def test_checking_a_loader_moves_nothing(adapt):
    loader = adapt(numbered())
    assert nbfeed.check(loader).ok
    assert rows_of(loader) == epochs(numbered())[0]


def draw(x, rng):
    others = [np.random.random(), random.random(), needs("torch").rand(1).item()]
    return {"own": rng.random(1), "global": np.array(others)}


@pytest.mark.parametrize("workers", WORKERS)
def test_random_maps_agree_with_the_feed_and_never_repeat(adapt, workers):
    feed = numbered(48).map(draw)
    loader, batches = adapt(feed, **WORKERS[workers]), []
    for _ in range(3):
        if workers != "alone":
            needs("torch").manual_seed(0)
        batches += loader
    expected = [np.float32(batch["own"]) for n in range(3) for batch in feed.epoch(n)]
    assert [batch["own"].numpy() for batch in batches] == expected
    assert len({value for batch in batches for value in batch["global"].tolist()}) == 3 * 18


def note_rows(path, x):
    with open(path, "a") as file:
        file.writelines(f"{row}\n" for row in x["row"])
    return x


@pytest.mark.parametrize("make", [own_loader, stateful_iterable, stateful_of_parts])
@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("stop", [1, 6, 13])
def test_a_resumed_loader_reads_only_the_rest_of_the_epoch(make, workers, stop, tmp_path):
    stopped = make(numbered(seed=None), **WORKERS[workers])
    rows_of(stopped)
    batches = iter(stopped)
    rows_of(islice(batches, stop))
    state = pickle.loads(pickle.dumps(stopped.state_dict()))
    rest, following = rows_of(batches), rows_of(stopped)

    log = tmp_path / "rows"
    resumed = make(numbered(seed=None).map(partial(note_rows, log)), **WORKERS[workers])
    resumed.load_state_dict(state)
    log.write_text("")
    assert rows_of(resumed) == rest
    assert sorted(map(int, log.read_text().split())) == sorted(flat(rest))
    assert rows_of(resumed) == following


@pytest.mark.parametrize("make", [own_loader, stateful_iterable, stateful_of_parts])
@pytest.mark.parametrize("workers", WORKERS)
def test_a_state_from_between_epochs_resumes_with_the_next(make, workers):
    stopped, resumed = (make(numbered(), **WORKERS[workers]) for _ in range(2))
    rows_of(stopped)
    resumed.load_state_dict(stopped.state_dict())
    assert [rows_of(resumed), rows_of(resumed)] == epochs(numbered())[1:]


@pytest.mark.parametrize(
    ("other", "told"),
    [({"rows": 99}, "rows=100"), ({"batch_size": 4}, "batch_size=8"), ({"seed": 6}, "seed=5")],
)
def test_a_state_that_does_not_fit_the_feed_is_refused(other, told):
    stopped, resumed = own_loader(numbered()), own_loader(numbered(**other))
    rows_of(islice(stopped, 3))
    resumed.load_state_dict(stopped.state_dict())
    with pytest.raises(ValueError, match=told):
        rows_of(resumed)
    with pytest.raises(ValueError, match="not saved from a feed's loader"):
        resumed.load_state_dict({"step": 3})


def test_a_state_of_a_skipped_feed_is_refused_by_the_whole_one():
    stopped, resumed = own_loader(numbered().epoch(2).skip(2)), own_loader(numbered())
    rows_of(islice(stopped, 3))
    resumed.load_state_dict(stopped.state_dict())
    with pytest.raises(ValueError, match="skip=2"):
        rows_of(resumed)


def rank_loader(feed, ranks, rank, workers):
    """As Lightning builds it."""
    loader = own_loader(feed, num_workers=workers)
    wrapper = needs("lightning.fabric.utilities.distributed").DistributedSamplerWrapper
    sampler = wrapper(loader.sampler, num_replicas=ranks, rank=rank)
    return needs("lightning.pytorch.utilities.data")._update_dataloader(loader, sampler)


@settings(max_examples=40)
@given(
    rows=st.integers(8, 60),
    batch_size=st.integers(2, 9),
    ranks=st.integers(1, 4),
    workers=st.sampled_from([0, 0, 1, 2]),
    limit=st.sampled_from([None, None, 2, 3]),
    stop=st.integers(1, 30),
)
def test_any_run_gives_each_row_once_and_resumes(rows, batch_size, ranks, workers, limit, stop):
    feed = partial(numbered, rows, batch_size=batch_size)
    taken = []
    for rank in range(ranks):
        loader, states, batches = rank_loader(feed(), ranks, rank, workers), [], []
        for epoch in range(2):
            loader.set_epoch(epoch)
            batches.append([])
            for batch in islice(loader, limit):
                batches[-1].append(batch["row"].tolist())
                states.append((epoch, len(batches[-1]), loader.state_dict()))
        taken.append(batches)
        epoch, step, state = states[stop % len(states)]
        resumed = rank_loader(feed(), ranks, rank, workers)
        resumed.load_state_dict(state)
        assert rows_of(resumed)[: len(batches[epoch]) - step] == batches[epoch][step:]
    for epoch, expected in enumerate(epochs(feed(), 2)):
        dealt = in_turn(*(batches[epoch] for batches in taken))
        assert flat(dealt) == flat(expected)[: len(flat(dealt)) if limit else None]
        assert {len(batch) for batch in dealt} <= set(range(1, batch_size + 1))


def test_ranks_with_too_few_rows_repeat_the_first_ones_to_stay_in_step():
    feed = partial(numbered, 5, batch_size=1)
    dealt = in_turn(*(rows_of(rank_loader(feed(), 2, rank, 0)) for rank in range(2)))
    (expected,) = epochs(feed(), 1)
    assert dealt == [*expected, expected[0]]


def files_images_and_lists():
    colours = np.arange(24, dtype=np.uint8)
    pixels = [np.full((4 + row % 3, 5, 3), row) for row in colours]
    x = {"row": colours, "t": [[1] * (row % 4) for row in range(24)], "image": pixels}
    nbfeed.write_tfrecord("t.tfr", x, shards=3, encodings={"image": "png"})
    return Feed("t.tfr", batch_size=5, shuffle=True).decode_images((4, 4)).pad({"t": 0})


@pytest.mark.parametrize("make", [own_loader, stateful_iterable])
def test_spawned_workers_feed_files_images_and_lists_and_resume(make):
    feed = files_images_and_lists()
    loader = make(feed, num_workers=2, multiprocessing_context="spawn", persistent_workers=True)
    assert rows_of(loader) == epochs(feed)[0]
    assert rows_of(islice(loader, 2)) == epochs(feed)[1][:2]
    resumed = make(Feed(feed), num_workers=2, multiprocessing_context="spawn")
    resumed.load_state_dict(loader.state_dict())
    for batch, expected in zip(resumed, feed.epoch(1).skip(2), strict=True):
        np.testing.assert_equal({key: tensor.numpy() for key, tensor in batch.items()}, expected)


@pytest.mark.parametrize("workers", WORKERS)
def test_compressed_files_that_can_only_be_read_forwards_are_streamed(workers):
    nbfeed.write_tfrecord("t.tfr.gz", {"row": np.arange(400)}, shards=3)
    records = Records("t.tfr.gz", Options(max_held_bytes=10), None)
    feed = Feed(records, batch_size=4, shuffle=True, shuffle_buffer=9)
    loader = own_loader(feed, **WORKERS[workers])
    assert [rows_of(loader) for _ in range(3)] == epochs(feed)


def test_options_that_choose_rows_are_refused_and_a_collate_function_gets_the_batch():
    with pytest.raises(TypeError, match="pass batch_size to Feed"):
        own_loader(numbered(), batch_size=4)
    loader = own_loader(numbered(shuffle=False), collate_fn=lambda batch: batch["row"])
    assert next(iter(loader)).tolist() == list(range(8))
    with pytest.raises(ValueError, match="batch them again"):
        next(iter(needs("torch").utils.data.DataLoader(numbered().to_torch())))


@pytest.mark.parametrize("change", [{"seed": 1}, {"shuffle": False}, {"shuffle_buffer": 10}])
def test_a_mid_epoch_state_is_refused_for_other_rows_or_another_shuffle(change):
    def loader(seed=0, **options):
        whole = nbfeed.Feed(np.arange(100), batch_size=8, shuffle=True, seed=0)
        return nbfeed.Feed(whole.split([0.8, 0.2], seed=seed)[0], **options).to_loader()

    batches = iter(first := loader())
    next(batches)
    for resumed in (same := loader(), other := loader(**change)):
        resumed.load_state_dict(first.state_dict())
    assert [b.tolist() for b in same] == [b.tolist() for b in batches]
    with pytest.raises(ValueError, match="other rows, or another kind of shuffle"):
        list(other)


def test_a_half_used_loader_is_silent_at_exit():
    code = """
        import nbfeed
        def step(): return next(batches)  # which keeps the globals until the very end
        batches = iter(nbfeed.Feed(list(range(100)), batch_size=8).to_loader())
        next(batches)
    """
    assert "Exception ignored" not in run_python(code).stderr
