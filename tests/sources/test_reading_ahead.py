"""Iteration over files: ahead on threads, in any order, and in a DataLoader's workers."""

import os
import signal
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.tools import needs, refusal, run_python, wait_until

from nbfeed import Feed, open_tfrecord, write_tfrecord
from nbfeed.records.reading.data_set import DataSet
from nbfeed.records.reading.fetch import Fetcher
from nbfeed.runtime.threads import in_order
from nbfeed.sources.inputs import as_source

ROWS = 16_000
STORAGE = {"plain": ("t", None), "compressed": ("t.gz", None), "cached": ("t.gz", "cache")}


@pytest.fixture(params=list(STORAGE))
def records(request):
    """About 16 blocks."""
    path, cache = STORAGE[request.param]
    write_tfrecord(path, {"n": np.arange(ROWS), "v": np.ones((ROWS, 1000), "f4")}, shards=2)
    return open_tfrecord(path, cache=cache)


def numbers(batches):
    return np.concatenate([batch["n"] for batch in batches]).tolist()


def scanned(source, rows):
    return np.concatenate([t.data[0].batch(slice(0, t.rows)) for t in source.scan(rows)]).tolist()


def our_threads():
    return [item for item in threading.enumerate() if item.name.startswith("nbfeed_")]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.slow
def test_a_few_blocks_are_decoded_while_the_loop_is_busy(records, shuffle, monkeypatch):
    decoded, restore = [], DataSet._restore

    def noting(self, block, contents):
        decoded.append((block.rows, threading.current_thread()))
        return restore(self, block, contents)

    monkeypatch.setattr(DataSet, "_restore", noting)
    batches = iter(Feed(records, batch_size=1, shuffle=shuffle))
    next(batches)
    wait_until(lambda: len(decoded) > 1)
    time.sleep(0.2)
    assert sum(rows for rows, _ in decoded) < ROWS / 2
    assert threading.main_thread() not in {thread for _, thread in decoded}


@pytest.mark.parametrize("shuffle", [False, True])
def test_threads_end_when_the_loop_is_left_or_interrupted(records, shuffle):
    feed, before = Feed(records, shuffle=shuffle, num_epochs=None), our_threads()
    for _ in feed:
        assert our_threads() != before
        break
    assert our_threads() == before
    # The tracebacks stay alive, as they do in a notebook.
    with pytest.raises(ZeroDivisionError) as failed:
        list(feed.map(lambda _: 1 / 0))
    assert our_threads() == before, failed
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt) as interrupted:
            sum(1 for _ in feed)
    finally:
        signal.signal(signal.SIGINT, previous)
    wait_until(lambda: our_threads() == before, 5)
    assert interrupted.traceback
    assert sorted(numbers(feed.epoch(0))) == list(range(ROWS))


def test_an_iterator_that_is_left_open_neither_holds_up_the_exit_nor_hangs_a_child():
    write_tfrecord("t", {"v": np.ones((ROWS, 1000), "f4")})
    done = run_python("""
        import os, nbfeed
        feed = nbfeed.Feed("t", shuffle=True)
        next(batches := iter(feed))
        if not os.fork():
            print(sum(1 for _ in feed))
            try:
                list(batches)
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert done.stdout.startswith("125\nThis iterator was started before the process forked")


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_data_loader_workers_give_the_batches_of_the_feed(records, context):
    data = needs("torch.utils.data")
    feed = Feed(records, batch_size=500, shuffle=True, seed=0)
    next(unfinished := iter(feed))  # whose threads are at work as the workers start
    loader = data.DataLoader(feed.to_torch(), None, num_workers=2, multiprocessing_context=context)
    assert numbers(loader) == numbers(Feed({"n": range(ROWS)}, shuffle=True, seed=0))
    unfinished.close()


@pytest.mark.slow
def test_any_rows_are_scanned_in_any_order(records, codec):
    random, source = np.random.default_rng(0), as_source(records)
    for rows in (random.integers(0, ROWS, 3000), np.arange(ROWS)[::-7], np.array([5, 5, 6, 5])):
        assert scanned(source, rows) == rows.tolist()


def too_large_to_hold():
    records = open_tfrecord("t.gz")
    records._data.options = replace(records._data.options, max_held_bytes=0)
    return records


def test_a_buffer_on_a_large_export_starts_without_reading_the_other_files():
    x = {"n": np.arange(ROWS), "v": np.random.default_rng(0).random((ROWS, 1000), "f4")}
    paths = write_tfrecord("t.gz", x, shards=4).paths
    options = {"shuffle": True, "shuffle_buffer": 100, "seed": 0}
    whole = Feed(too_large_to_hold(), **options)
    for feed in (whole, whole.shard(3, 1), whole.skip(70)):
        assert numbers(feed) == np.concatenate([feed.rows(k) for k in range(len(feed))]).tolist()
    for shard in {0, 1, 2, 3} - {whole.rows(0)[0] // 4000}:
        with paths[shard].open("r+b") as file:
            file.seek(1 << 20)
            file.write(b"damage")
    batches = iter(Feed(too_large_to_hold(), **options))
    assert next(batches)["n"].tolist() == whole.rows(0).tolist()
    refusal("bad-checksum", list, batches)


def test_a_stream_stops_where_a_file_has_fewer_rows_than_its_schema_file_lists():
    write_tfrecord("t.gz", {"v": np.random.default_rng(0).random((ROWS, 50), "f4")}, shards=2)
    (described,) = Path().glob("*.json")
    described.write_text(described.read_text().replace('"rows": 8000', '"rows": 8001'))
    tables = as_source(too_large_to_hold()).scan(np.array([7999, 8000, 8001]))
    assert next(tables).rows == 1
    refusal("stale-schema", next, tables)


@pytest.mark.parametrize("max_held_bytes", [0, 1 << 30])
def test_compressed_files_stream_in_any_order_of_files(max_held_bytes, monkeypatch):
    write_tfrecord("t.gz", {"n": np.arange(ROWS), "v": np.ones((ROWS, 1000), "f4")}, shards=4)
    records, inflated, inflate = open_tfrecord("t.gz"), [], Fetcher._inflate
    records._data.options = replace(records._data.options, max_held_bytes=max_held_bytes)
    records._data._fetcher._max_held_bytes = max_held_bytes
    assert len(records) == ROWS  # which makes the index

    def noting(self, index, span, streams):
        inflated.append(span)
        assert len(self._blocks) <= 2
        return inflate(self, index, span, streams)

    monkeypatch.setattr(Fetcher, "_inflate", noting)
    rows = np.arange(ROWS).reshape(4, -1)[[2, 0, 3, 1], ::3].ravel()
    assert scanned(as_source(records), rows) == rows.tolist()
    assert len(inflated) == len(set(inflated)) > 8


@pytest.mark.parametrize("prefetches", [False, True])
def test_results_come_in_order_and_an_error_in_its_turn(prefetches):
    def items():
        yield from range(500)
        raise KeyError

    results = []
    with pytest.raises(KeyError):
        results.extend(in_order(lambda n: n or None, items(), prefetches))
    assert results == [None, *range(1, 500)]
