"""An export appears whole or not at all, and touches nothing that is not its own."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support.tools import codes, refusal, run_python, wait_until

import nbfeed
from nbfeed import read_tfrecord, write_tfrecord

OLD, NEW = {"n": np.arange(0, 12)}, {"n": np.arange(100, 112)}


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(("before", "after"), [(None, None), (None, 2), (2, None), (4, 2), (2, 2)])
def test_overwriting_needs_leave_and_replaces_the_whole_export(before, after):
    write_tfrecord("train.tfrecord", OLD, shards=before)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write_tfrecord("train.tfrecord", NEW, shards=after)
    result = write_tfrecord("train.tfrecord", NEW, shards=after, overwrite=True)
    assert set(os.listdir()) == {"_train_tfrecord.nbfeed.json", *map(str, result.paths)}
    assert read_tfrecord("train.tfrecord").n.tolist() == NEW["n"].tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("other", "shards"),
    [
        ("train_extra.tfrecord", 3),
        ("train_tfrecord", 3),
        ("train.tfrecord.gz", 3),
        ("train-00000-of-00007.tfrecord", None),
    ],
)
def test_exports_with_similar_names_leave_each_other_alone(other, shards):
    write_tfrecord(other, {"m": np.arange(3, dtype=np.int8)}, shards=shards)
    theirs = contents()
    write_tfrecord("train.tfrecord", OLD, shards=3)
    write_tfrecord("train.tfrecord", {"n": np.arange(2, dtype=np.uint8)}, shards=2, overwrite=True)
    assert theirs.items() <= contents().items()
    assert read_tfrecord(other).dtypes.to_dict() == {"m": np.int8}
    assert read_tfrecord("train.tfrecord").dtypes.to_dict() == {"n": np.uint8}


def test_a_private_file_stays_private():
    write_tfrecord("t", OLD)
    os.chmod("t", 0o600)
    write_tfrecord("t", NEW, overwrite=True)
    assert os.stat("t").st_mode & 0o777 == 0o600


@pytest.mark.parametrize("shards", [None, 3])
@pytest.mark.parametrize(
    ("trouble", "ending"),
    [
        ("progress = lambda *_: os.kill(os.getpid(), signal.SIGKILL)", ""),
        ("progress = lambda *_: os.kill(os.getpid(), signal.SIGINT)", "KeyboardInterrupt"),
        (
            "resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))",
            "Cannot write 't': File too large",
        ),
    ],
    ids=["kill", "interrupt", "full disk"],
)
@pytest.mark.slow
def test_a_failed_overwrite_leaves_the_earlier_export_whole(trouble, ending, shards):
    write_tfrecord("t", OLD, shards=shards)
    before = contents()
    done = run_python(
        f"""
        import os, resource, signal, numpy, nbfeed
        signal.signal(signal.SIGINT, signal.default_int_handler)
        write, progress = nbfeed.write_tfrecord, None
        {trouble}
        x = numpy.arange(900_000)
        write("t", x, shards={shards}, overwrite=True, progress=progress)
        """,
        check=False,
    )
    assert done.returncode != 0
    assert ending in done.stderr
    assert contents() == before
    assert len(os.listdir()) == len(before) + (done.returncode == -signal.SIGKILL)
    assert read_tfrecord("t").n.tolist() == OLD["n"].tolist()
    write_tfrecord("t", NEW, shards=shards, overwrite=True)
    assert len(os.listdir()) == len(before)


class Killed(BaseException):
    pass


def stop_at(monkeypatch, number, error):
    calls = iter(range(99))

    def guarded(real):
        def call(*args, **options):
            if not options and next(calls) == number:
                raise error
            return real(*args, **options)

        return call

    monkeypatch.setattr(os, "replace", guarded(os.replace))
    monkeypatch.setattr(os, "unlink", guarded(os.unlink))


@pytest.mark.filterwarnings("ignore::nbfeed.DataWarning")
@pytest.mark.parametrize("has_schema", [True, False])
@pytest.mark.parametrize(("before", "after"), [(3, 3), (3, 2), (None, 2), (2, None), (None, None)])
@pytest.mark.parametrize("step", range(6))
@pytest.mark.slow
def test_a_stop_between_renames_leaves_no_mixture_that_reads(
    monkeypatch, step, before, after, has_schema
):
    write_tfrecord("t.tfrecord", OLD, shards=before)
    if not has_schema:
        os.remove("_t_tfrecord.nbfeed.json")
    with monkeypatch.context() as patch, suppress(Killed):
        stop_at(patch, step, Killed)
        write_tfrecord("t.tfrecord", NEW, shards=after, overwrite=True)
    for path in ("t.tfrecord", ".", "t*"):
        if (report := nbfeed.open_tfrecord(path).verify()).ok:
            assert read_tfrecord(path).n.tolist() in (OLD["n"].tolist(), NEW["n"].tolist())
        else:
            assert step > 0
            assert codes(report, "error") == ["mixed-export"]
            refusal("mixed-export", read_tfrecord, path)


def test_a_real_kill_between_renames_reads_as_mixed():
    write_tfrecord("t", OLD, shards=2)
    run_python(
        """
        import os, numpy, nbfeed
        rename = os.replace
        os.replace = lambda *paths: (rename(*paths), os.kill(os.getpid(), 9))
        nbfeed.write_tfrecord("t", {"n": numpy.arange(100, 112)}, shards=2, overwrite=True)
        """,
        check=False,
    )
    assert codes(nbfeed.open_tfrecord("t").verify()) == ["mixed-export"]


@pytest.mark.filterwarnings("error")
def test_an_interrupt_between_renames_completes_the_export(monkeypatch):
    write_tfrecord("t", OLD, shards=3)
    stop_at(monkeypatch, 1, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        write_tfrecord("t", NEW, shards=3, overwrite=True)
    assert read_tfrecord("t").n.tolist() == NEW["n"].tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.skipif(not os.path.exists("/proc/locks"), reason="it asks Linux who waits for a lock")
def test_two_writers_to_one_path_leave_one_writer_s_export(monkeypatch):
    code = "import nbfeed; nbfeed.write_tfrecord('t', {'n': [2] * 50}, shards=5, overwrite=True)"
    rename, rivals = os.replace, []

    def let_a_rival_in(*paths):
        rename(*paths)
        if not rivals:
            rivals.append(rival := subprocess.Popen([sys.executable, "-c", code]))
            waits = re.compile(rf"-> FLOCK .* {rival.pid} ")
            wait_until(
                lambda: rival.poll() is not None or waits.search(Path("/proc/locks").read_text())
            )

    monkeypatch.setattr(os, "replace", let_a_rival_in)
    write_tfrecord("t", {"n": [1] * 50}, shards=5, overwrite=True)
    assert rivals[0].wait(120) == 0
    assert read_tfrecord("t").n.tolist() == [2] * 50
    assert len(os.listdir()) == 6


def test_the_slower_of_two_writers_does_not_overwrite_without_leave():
    def rival(*_):
        if not os.path.exists("t"):
            write_tfrecord("t", OLD)

    with pytest.raises(FileExistsError):
        write_tfrecord("t", NEW, progress=rival)
    assert read_tfrecord("t").n.tolist() == OLD["n"].tolist()
