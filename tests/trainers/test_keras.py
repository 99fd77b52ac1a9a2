"""The rows that Keras' training step receives, on both back ends."""

import copy
import json
import os
import pickle
from pathlib import Path

import pytest
from support.row_feeds import chunks, epochs, flat, in_turn, numbered, rows_of
from support.tools import needs, run_python


@pytest.fixture(scope="module", params=["tensorflow", "torch"])
def runs(request):
    needs(request.param)
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"KERAS_BACKEND": request.param, "PYTHONPATH": path}
    code = "import json, support.under_keras as keras; print(json.dumps(keras.all_runs()))"
    return json.loads(run_python(code, env=environment).stdout.splitlines()[-1])


@pytest.mark.parametrize("name", ["alone", "threads", "processes", "new adapters", "to_tf"])
def test_each_epoch_has_the_feed_s_batches(runs, name):
    assert runs[name] == flat(epochs(numbered(30)))


def test_a_fit_that_is_stopped_early_is_followed_by_the_next_epoch(runs):
    first, second, _ = epochs(numbered(30))
    assert runs["stopped"] == first[:2] + second


def test_workers_under_a_step_limit_serve_nothing_from_the_epoch_before(runs):
    assert runs["limited threads"] == flat(batches[:2] for batches in epochs(numbered(30)))


def test_a_skipped_tf_dataset_has_whole_epochs_after_its_first(runs):
    assert runs["skipped to_tf"] == flat(epochs(numbered(30)))[3:]


def test_an_unused_feed_starts_at_the_initial_epoch_of_fit(runs):
    assert runs["initial epoch"] == flat(epochs(numbered(30))[1:])


def test_a_tf_dataset_of_one_batch_has_a_new_order_in_each_epoch(runs):
    orders = flat(epochs(numbered(8), 4))
    assert runs["one batch"] in (orders[:3], orders[1:])  # Keras on torch builds on a whole pass


def test_worker_processes_never_repeat_their_draws(runs):
    assert len(set(flat(runs["draws"]))) == len(flat(runs["draws"])) == 90


@pytest.mark.parametrize("workers", ["1", "2"])
def test_under_a_distribution_each_row_comes_once_in_each_epoch(runs, workers):
    dealt = chunks(in_turn(*runs[f"distributed {workers}"]))
    assert [sorted(flat(batches)) for batches in dealt] == [list(range(100))] * 3
    assert len({frozenset(map(frozenset, batches)) for batches in dealt}) == 3


def test_what_would_lose_or_repeat_rows_is_refused(runs):
    replica, skipped, unseeded = runs["refusals"]
    assert "fit shuffles the batches" in skipped
    assert "is a replica, and keras.distribution" in replica
    assert "Pass a seed" in unseeded


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_on_from_the_same_epoch(tf, copier):
    dataset = numbered().to_keras()
    assert rows_of(dataset) == epochs(numbered())[0]
    assert rows_of(copier(dataset)) == rows_of(dataset) == epochs(numbered())[1]


def test_a_hand_written_loop_moves_on_at_on_epoch_end(tf):
    dataset = numbered().to_keras()
    for expected in epochs(numbered()):
        assert rows_of(dataset[k] for k in range(len(dataset))) == expected
        dataset.on_epoch_end()


def test_a_look_at_a_tf_dataset_does_not_count(tf):
    feed = numbered()
    dataset = feed.to_tf()
    next(iter(dataset)), list(dataset.take(1))
    assert rows_of(dataset.as_numpy_iterator()) == epochs(feed)[0]
    assert rows_of(feed.to_tf().as_numpy_iterator()) == epochs(feed)[1]
