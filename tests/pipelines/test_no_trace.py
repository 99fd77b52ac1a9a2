"""A check changes nothing, ends its workers, takes a bounded time, and shows the user's errors."""

import inspect
import itertools
import multiprocessing
import os
import random
import signal
import sqlite3
import threading
import time

import numpy as np
import pytest
from support.tools import codes, needs, the

import nbfeed
from nbfeed import check, compare
from nbfeed.pipelines.frameworks import opened


@pytest.fixture
def new_children():
    """The processes that have started during the test, and still run."""
    earlier = set(multiprocessing.active_children())
    return lambda: set(multiprocessing.active_children()) - earlier


def two_epochs(loader):
    return [[x.tolist() for x, _ in loader] for _ in range(2)]


LOOKS = {
    "check": check,
    "inspect": nbfeed.inspect,
    "profile": nbfeed.profile,
    "compare": lambda loader: compare(loader, loader),
    "export": lambda loader: nbfeed.write_tfrecord("a.tfrecord", loader),
}


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}])
def test_training_gets_the_same_batches_after_a_look(
    torch, data, sets, new_children, look, options
):
    def run(look):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        sources = "torch", "numpy", "random", np.random.default_rng(0)
        loader = data.DataLoader(sets.Rows(*map(sets.Noise, sources)), 50, True, **options)
        attributes, running = dict(vars(loader)), new_children()
        look(loader)
        assert vars(loader) == attributes
        assert new_children() <= running
        return two_epochs(loader), random.random(), np.random.random(), torch.rand(1).item()

    assert run(LOOKS[look]) == run(lambda _: None)


def test_persistent_workers_that_are_running_go_on_undisturbed(data, sets):
    def run(look):
        dataset = sets.Rows(sets.Noise(np.random.default_rng(0)))
        loader = data.DataLoader(dataset, 50, num_workers=1, persistent_workers=True)
        first = two_epochs(loader)
        look(loader)
        return first + two_epochs(loader)

    assert run(check) == run(lambda _: None)


def test_a_dataset_s_counters_lists_and_handles_are_put_back(data, sets):
    class Stateful(data.IterableDataset):
        def __init__(self):
            self.order, self.epoch, self.file = list(range(sets.ROWS)), 0, None

        def __iter__(self):
            self.epoch, self.file = self.epoch + 1, object()
            random.shuffle(self.order)
            return iter(sets.X[self.order])

    dataset = Stateful()
    assert check(data.DataLoader(dataset, 16)).findings == ()
    assert vars(dataset) == vars(Stateful())
    sampler = data.DistributedSampler(sets.Rows(), 2, 0)
    check(data.DataLoader(sets.Rows(), 16, sampler=sampler))
    assert sampler.epoch == 0


@pytest.mark.parametrize("adapter", ["to_loader", "to_keras", "to_tf"])
def test_a_feed_s_adapter_is_not_moved_on(tf, torch, adapter):
    feed = nbfeed.Feed(np.float32(range(100)), batch_size=10, shuffle=True, seed=0)
    report = check(getattr(feed, adapter)())
    assert (codes(report, "error", "warning"), report.left_out) == ([], ())
    np.testing.assert_array_equal(next(iter(feed)), feed.epoch(0).batch(0))


def test_the_user_s_code_runs_on_the_caller_s_thread(data):
    class Table(data.Dataset):
        connection = sqlite3.connect(":memory:")

        def __len__(self):
            return 20

        def __getitem__(self, index):
            return self.connection.execute("select ? / 7.0", [index]).fetchone()[0]

    assert check(data.DataLoader(Table(), 4)).ok
    Table.connection.close()


def stuck_at(row, x):
    def wait(value):
        if (value == x[row]).all():
            time.sleep(1000)
        return value

    return wait


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_that_is_stuck(data, sets, new_children, workers):
    loader = data.DataLoader(sets.Rows(stuck_at(100, sets.X)), 10, num_workers=workers)
    report = check(loader, timeout=2)
    fault = the("slow-input", report)
    assert fault.message.startswith("the pipeline did not give batch 10 within 2 s")
    assert workers or "time.sleep(1000)" in fault.message
    assert "all after the first 10 batches" in report.left_out
    assert not new_children()


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("is_feed", [False, True])
def test_a_worker_that_is_ended_while_it_holds_torch_s_lock(data, sets, new_children, is_feed):
    """A worker takes that lock before each batch. This one keeps it after the first."""

    def keep_lock(batch):
        (loop,) = (call.frame for call in inspect.stack(0) if call.function == "_worker_loop")
        loop.f_locals["done_event"]._cond.acquire()
        return np.array(batch)

    def draw_one_batch(pipeline):
        with pipeline.draw(0) as batches:
            return next(batches).rows

    options = {"num_workers": 1, "collate_fn": keep_lock}
    if is_feed:  # its loader hides torch's iterator in a generator
        loader = nbfeed.Feed(sets.X, batch_size=10).to_loader(**options)
    else:
        loader = data.DataLoader(sets.X, 10, **options)
    with opened(loader, timeout=10) as pipeline:
        assert pipeline.watchdog.call(draw_one_batch, pipeline) == 10
    assert not new_children()


def test_a_generator_that_never_starts_is_not_passed():
    def batches():
        while True:
            try:
                time.sleep(1000)
            except Exception:
                continue
        yield

    report = check(batches(), timeout=0.2)
    assert codes(report) == ["slow-input"]
    assert report.left_out == ("all the values, since the data could not be read",)


def test_a_tf_dataset_that_is_stuck(tf):
    released = threading.Event()

    def rows():
        yield np.float32([1, 2])
        released.wait()

    dataset = tf.data.Dataset.from_generator(rows, output_signature=tf.TensorSpec((2,))).batch(1)
    try:
        assert "slow-input" in codes(check(dataset, timeout=2))
    finally:
        released.set()


def test_a_slow_and_endless_pipeline_is_checked_as_far_as_time_allows():
    def batches():
        for number in itertools.count():
            time.sleep(0.02)
            yield {"x": np.float32([number + 0.5, np.inf])}

    report = check(batches(), timeout=0.5)
    assert codes(report) == ["non-finite"]
    assert "which took over 0.5 s (raise timeout for more)" in report.left_out[-1]
    assert report.checked[0].startswith("values of the first ")


def test_ctrl_c_leaves_no_worker_and_no_trace(torch, data, sets, new_children):
    parent = os.getpid()

    def interrupt(x):
        if (x == sets.X[100]).all():
            os.kill(parent, signal.SIGINT)
            time.sleep(1000)
        return x

    state, threads = torch.get_rng_state(), set(threading.enumerate())
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            check(data.DataLoader(sets.Rows(interrupt), 10, num_workers=2))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not new_children()
    assert torch.equal(torch.get_rng_state(), state)
    assert not [t for t in set(threading.enumerate()) - threads if t.name.startswith("nbfeed")]


def load_row(x, bad):
    return x if (x != bad).any() else {}["label"]


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_comes_with_the_user_s_traceback_and_earlier_batches_count(data, sets, workers):
    x = sets.X.copy()
    x[3, 0] = np.inf
    dataset = sets.Rows(lambda row: load_row(row, x[100]), x=x)
    report = check(data.DataLoader(dataset, 10, num_workers=workers))
    first, *frames = the("input-fn-failed", report).message.split("\n")
    assert first == "at batch 10, the pipeline raised KeyError: 'label'"
    assert [line.rpartition(" in ")[2] for line in frames[::2]] == [
        "__getitem__",
        "<lambda>",
        "load_row",
    ]
    assert frames[-1] == '    return x if (x != bad).any() else {}["label"]'
    assert the("non-finite", report).rows == (3,)


def test_an_error_in_a_tf_generator_comes_with_its_traceback(tf):
    def rows():
        yield load_row(np.zeros(2), np.zeros(2))

    dataset = tf.data.Dataset.from_generator(rows, output_signature=tf.TensorSpec((2,)))
    message = the("input-fn-failed", check(dataset)).message
    assert message.startswith("at batch 0, the pipeline raised KeyError: 'label'\n")
    assert "in load_row" in message


def test_a_stateful_loader_keeps_its_loaded_position(sets):
    make = needs("torchdata.stateful_dataloader").StatefulDataLoader
    loader, resumed = make(sets.Rows(), 50), make(sets.Rows(), 50)
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    assert check(resumed).checked[0] == "values of one epoch"
    assert len(list(resumed)) == 3


@pytest.mark.parametrize("timeout", [0, -1, "5"])
def test_a_bad_timeout_is_refused(timeout):
    with pytest.raises(ValueError, match="timeout must be a number of seconds"):
        check([1, 2], timeout=timeout)
