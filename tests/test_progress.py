"""Long passes report (done, total), to a bar, a function or a background job."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.photos import encoded, put
from support.records import write_examples
from support.tools import needs

import nbfeed
from nbfeed.records.reading.load import load
from nbfeed.records.reading.location import Location
from nbfeed.records.reading.scan import Options
from nbfeed.runtime import progress
from nbfeed.runtime.jobs import CancelledError, Job


def folder():
    image = encoded(size=(8, 8))
    for n in range(60):
        put(f"photos/{n}.jpg", image)
    return "photos"


def doubled():
    return nbfeed.Feed(np.arange(300), batch_size=100).map(lambda x: 2 * x)


def foreign():
    write_examples("foreign", [{"n": n} for n in range(50)])
    return "foreign"


def exported(name):
    nbfeed.write_tfrecord(name, {"n": np.arange(50)}, progress=False)
    return name


def partitioned():
    return needs("dask.dataframe").from_pandas(pd.DataFrame({"n": range(50)}), npartitions=5)


def to_dask():
    needs("dask.dataframe")
    return nbfeed.open_tfrecord(foreign()).to_dask()


def stream():
    return pa.table({"a": np.zeros(10**7)}).to_reader(10**6)


def loader():
    return needs("torch").utils.data.DataLoader(np.arange(40.0), 8)


PASSES = {
    "loader": (" rows/s", lambda: nbfeed.check(loader())),
    "loader's tests": (" tests/s", lambda: nbfeed.check(loader())),
    "two loaders": (" rows/s", lambda: nbfeed.compare(loader(), loader())),
    "model": (" model runs/s", lambda: nbfeed.check(np.ones((9, 2)), model=lambda x: x)),
    "check": (" rows/s", lambda: nbfeed.check(folder())),
    "profile": (" rows/s", lambda: nbfeed.profile(stream())),
    "filter": (" rows/s", lambda: doubled().filter(lambda x: x > 9)),
    "types": ("B/s", lambda: nbfeed.Feed(foreign())),
    "read": ("B/s", lambda: nbfeed.read_tfrecord(exported("t"))),
    "count": ("B/s", lambda: len(nbfeed.open_tfrecord(exported("t")))),
    "cache": ("B/s", lambda: len(nbfeed.open_tfrecord(exported("t.gz"), cache="cache"))),
    "dask": (" partitions/s", lambda: nbfeed.check(partitioned())),
    "to_dask": (" partitions/s", to_dask),
}


@pytest.fixture
def screen(monkeypatch, capsys):
    """A function of the seconds after which work is long, which gives one that reads the screen."""

    def start(seconds):
        monkeypatch.setattr(progress, "_LONG_WORK_SECONDS", seconds)
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
        return lambda: capsys.readouterr().err

    return start


@pytest.mark.parametrize("name", PASSES)
@pytest.mark.parametrize(("seconds", "is_shown"), [(0, True), (3600, False)])
def test_a_pass_shows_a_bar_once_it_is_long(name, seconds, is_shown, screen, monkeypatch):
    monkeypatch.setattr("nbfeed.sources.folders.source._BYTES_PER_TABLE", 10_000)
    shown, (unit, run) = screen(seconds), PASSES[name]
    run()
    assert (unit in shown()) == is_shown


@pytest.mark.parametrize("choice", [False, lambda done, total: None])
def test_an_export_with_no_bar_has_none_for_its_input_either(choice, screen):
    shown = screen(0)
    nbfeed.write_tfrecord("copy", foreign(), progress=choice)
    assert shown() == ""


def test_an_epoch_and_work_on_another_thread_draw_no_bar(screen):
    feed, shown = nbfeed.Feed(foreign()), screen(0)
    assert len(list(feed)) == 1
    with ThreadPoolExecutor() as pool:
        assert len(pool.submit(nbfeed.read_tfrecord, "foreign").result()) == 50
    assert shown() == ""


@pytest.fixture
def notebook_bars(monkeypatch):
    """Each bar, with all the counts that it has shown."""
    bars = []

    class Noted(needs("tqdm.notebook").tqdm):
        def update(self, n=1):
            if not any(bar is self for bar, _ in bars):
                bars.append((self, []))
            bars[-1][1].append(self.n + n)
            return super().update(n)

    monkeypatch.setattr("tqdm.auto.tqdm", Noted)
    return bars


def test_a_notebook_keeps_no_bar_of_work_that_has_ended(notebook_bars, screen):
    screen(0)
    nbfeed.check(doubled().map(lambda x: np.zeros((len(x), 10**5), "uint8")))
    assert notebook_bars
    assert all(bar.container.comm is None for bar, _ in notebook_bars)


def test_the_bar_of_a_loader_moves_with_each_batch(notebook_bars, screen):
    screen(0)
    nbfeed.check(loader())
    bar, counts = notebook_bars[0]
    assert (bar.unit, counts) == (" rows", [8, 16, 24, 32, 40])


def test_the_bar_of_a_mapped_feed_moves_with_each_batch(notebook_bars, screen):
    screen(0)
    nbfeed.check(nbfeed.Feed(np.arange(40), batch_size=8).map(lambda x: x + 1))
    bar, counts = notebook_bars[0]
    assert (bar.unit, counts) == (" rows", [8, 16, 24, 32])


def test_the_bar_of_a_read_moves_evenly_to_the_end(notebook_bars, screen):
    screen(0)
    size = nbfeed.write_tfrecord("t", np.ones((10**4, 10**3), "float32"), progress=False).bytes
    nbfeed.read_tfrecord("t")
    ((_, counts),) = notebook_bars
    assert counts[-1] == size
    assert 0 < np.diff(counts).min() <= np.diff(counts).max() < size / 4


def test_the_bar_of_a_cache_adds_up_the_bytes_of_all_files(notebook_bars, screen):
    size = nbfeed.write_tfrecord("t.gz", np.arange(3000), shards=3, progress=False).bytes
    screen(0)
    assert len(nbfeed.open_tfrecord("t.gz", cache="cache")) == 3000
    counts = notebook_bars[0][1]
    assert (len(counts), counts[-1]) == (3, size)


def test_a_read_reports_its_records_and_an_estimate_of_the_total():
    paths = nbfeed.write_tfrecord("t", np.ones(400, "int64"), shards=4).paths
    calls = []
    load(Location(paths), Options(progress=lambda *call: calls.append(call)), keep=False)
    assert calls == [(100, 400), (200, 400), (300, 400), (400, 400)]


def test_a_job_shows_the_progress_of_an_export():
    def work(job):
        report = job.reporter("Writing", "{} of {}".format)
        return nbfeed.write_tfrecord("t", np.arange(50), progress=report)

    job = Job(work)
    assert job.wait().rows == 50
    assert job.progress == ("Writing: 50 of 50", 1)


def test_a_cancelled_job_stops_at_its_next_report(tmp_path):
    job = Job(lambda job: nbfeed.write_tfrecord("t", [1], progress=job.reporter("Writing")))
    job.cancel()
    with pytest.raises(CancelledError):
        job.wait()
    assert not (tmp_path / "t").exists()
