import copy
import os
import pickle
import tempfile

import numpy as np
import pandas as pd
import pytest
from support.tools import needs

import nbfeed
from nbfeed import Feed
from nbfeed.sources import memmaps

VALUES = np.arange(120_000, dtype=np.float32).reshape(20_000, 6)
SMALL = 5_000
VIEWS = {
    "whole": lambda a: a,
    "slice": lambda a: a[7_000:][11:],
    "backwards": lambda a: a[::-3, ::-1],
    "column": lambda a: np.asarray(a)[:, 2],
    "transposed": lambda a: a.T,
    "other dtype": lambda a: a.reshape(-1)[5:].view(np.int32),
    "windows": lambda a: np.lib.stride_tricks.sliding_window_view(a[:, 1], 4),
    "fields": lambda a: a.reshape(-1).view([("a", "f4"), ("b", "f4", 2)]),
    "bytes": lambda a: a.reshape(-1).view("S8"),
    "frame": lambda a: pd.DataFrame(a, copy=False),
    "cells": lambda a: {"cells": [a[:9_000, 0], a[9_000:, 1]]},
}


def mapped(mode="r", values=VALUES):
    np.save("a.npy", values)
    return np.load("a.npy", mmap_mode=mode)


def whole(x):
    return Feed(x, batch_size=10**6, shuffle=False).batch(0)


@pytest.fixture(params=["Linux", "elsewhere"])
def any_system(request, monkeypatch):
    if request.param == "elsewhere":
        monkeypatch.setattr(memmaps._References, "_mappings", [])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("view", VIEWS)
def test_a_view_of_a_memmap_is_pickled_as_a_reference(any_system, view, order):
    if order == "F" and view in ("other dtype", "fields", "bytes"):
        array = mapped(values=np.asfortranarray(VALUES.T)).T  # these need contiguous rows
    else:
        array = mapped(values=np.asarray(VALUES, order=order))
    feed = Feed(VIEWS[view](array))
    for _ in range(2):
        pickled = pickle.dumps(feed)
        assert len(pickled) < SMALL
        feed = pickle.loads(pickled)
        np.testing.assert_equal(*(as_lists(whole(x)) for x in (feed, VIEWS[view](VALUES))))


def as_lists(batch):
    return (
        {k: list(v) if v.dtype == object else v for k, v in batch.items()}
        if isinstance(batch, dict)
        else batch
    )


def test_a_shuffled_feed_that_has_been_used_is_small_too():
    array = mapped("r+")
    array[3] = -1
    feed = Feed(array, array[:, 0], shuffle=True)
    first = feed.batch(0)
    pickled = pickle.dumps(feed)
    assert len(pickled) < SMALL
    np.testing.assert_equal(pickle.loads(pickled).batch(0), first)
    assert whole(pickle.loads(pickled))[1][3] == -1
    np.testing.assert_equal(feed.batch(0), first)


def test_edits_to_a_copy_on_write_memmap_are_kept():
    array = mapped("c")
    array[5] = -1
    np.testing.assert_equal(whole(pickle.loads(pickle.dumps(Feed(array)))), np.array(array))


@pytest.mark.parametrize("successor", [None, VALUES + 1, VALUES[:5]])
def test_values_whose_file_is_gone_are_copied(any_system, successor):
    feed = Feed(mapped())
    os.remove("a.npy")
    if successor is not None:
        np.save("a.npy", successor)
    np.testing.assert_equal(whole(pickle.loads(pickle.dumps(feed))), VALUES)


def test_values_in_a_file_with_no_name_are_copied():
    with tempfile.TemporaryFile() as file:
        array = np.memmap(file, VALUES.dtype, "w+", shape=VALUES.shape)
        array[:] = VALUES
        pickled = pickle.dumps(Feed(array))
    np.testing.assert_equal(whole(pickle.loads(pickled)), VALUES)


@pytest.mark.parametrize("successor", [None, VALUES + 1, VALUES[:5]])
def test_a_file_that_changes_after_pickling_is_refused(successor):
    pickled = pickle.dumps(Feed(mapped()))
    os.remove("a.npy")
    if successor is not None:
        np.save("a.npy", successor)
    with pytest.raises(OSError, match=r"a\.npy (has changed|is not there).*pickle it again"):
        pickle.loads(pickled)


def test_copies_need_no_file():
    input_fn = nbfeed.numpy_input_fn(mapped(), shuffle=False)
    copies = [copy.copy(input_fn)(), copy.deepcopy(input_fn)(), copy.deepcopy(input_fn())]
    os.remove("a.npy")
    for feed in copies:
        np.testing.assert_equal(whole(feed), VALUES)


def test_a_numpy_input_function_is_small_to_pickle():
    array = mapped()
    input_fn = nbfeed.numpy_input_fn({"a": array[9:]}, array[9:, 0], shuffle=True, seed=3)
    pickled = pickle.dumps(input_fn)
    assert len(pickled) < SMALL
    np.testing.assert_equal(list(pickle.loads(pickled)()), list(input_fn()))


def test_a_pandas_input_function_pickles_and_still_draws_a_seed_for_each_call():
    frame = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})
    input_fn = pickle.loads(pickle.dumps(nbfeed.pandas_input_fn(frame, [0, 1], shuffle=True)))
    x, y = whole(input_fn())
    assert (x["a"].tolist(), x["b"].tolist(), y.tolist()) == ([1, 2], ["x", "y"], [0, 1])
    assert len({input_fn().seed for _ in range(3)}) > 1


def test_spawned_torch_workers_read_a_memmap_and_go_on_to_the_next_epoch():
    torch = needs("torch")
    feed = nbfeed.numpy_input_fn(mapped()[100::2], batch_size=4_000, shuffle=True, seed=0)()
    loader = torch.utils.data.DataLoader(
        feed.to_torch(), None, num_workers=2, multiprocessing_context="spawn"
    )
    for epoch in range(2):
        expected = [VALUES[100::2][feed.epoch(epoch).rows(k)] for k in range(3)]
        np.testing.assert_equal([batch.numpy() for batch in loader], expected)
