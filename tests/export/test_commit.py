"""A commit that fails changes nothing, and one that would replace another's files asks first."""

import errno
import io
import os
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from nbfeed import read_tfrecord, write_tfrecord

pytestmark = pytest.mark.filterwarnings("error")

OLD, NEW = {"n": np.arange(12, dtype=np.int8)}, {"n": np.arange(100, 112)}
SHARD = "t-00000-of-00002.tfrecord"


def contents():
    return {path.name: path.is_file() and path.read_bytes() for path in Path().iterdir()}


def fail_renames(patch, fails):
    calls, rename = count(), os.replace

    def replace(source, target):
        if fails(next(calls)):
            raise PermissionError(errno.EACCES, "Access is denied", str(source), None, str(target))
        rename(source, target)

    patch.setattr(os, "replace", replace)


def fail_each_rename(monkeypatch, name, shards):
    """Until the export goes through. Returns how many renames it has."""
    before = contents()
    for number in count():
        with monkeypatch.context() as patch:
            fail_renames(patch, number.__eq__)
            try:
                write_tfrecord(name, NEW, shards=shards, overwrite=True)
                break
            except PermissionError as error:
                message = str(error)
        assert f"Cannot write '{name}'" in message
        assert "Close any program" in message
        assert contents() == before
    return number


@pytest.fixture(params=["links", "no links"])
def any_disk(request, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "no links":
        monkeypatch.setattr(os, "link", refuse)


@pytest.fixture
def ignoring_case(monkeypatch):
    """As on macOS, where a file that is replaced keeps its spelling."""

    def on_disk(path):
        if isinstance(path, str | Path) and os.path.abspath(Path(path).parent) == os.getcwd():
            return next((n for n in os.listdir() if n.lower() == Path(path).name.lower()), path)
        return path

    def patch(module, name, paths):
        real = getattr(module, name)

        def call(*args, **options):
            actual = args[:paths] if options.get("dir_fd") else map(on_disk, args[:paths])
            return real(*actual, *args[paths:], **options)

        monkeypatch.setattr(module, name, call)

    for name, paths in {"stat": 1, "lstat": 1, "unlink": 1, "replace": 2, "link": 2}.items():
        patch(os, name, paths)
    patch(io, "open", 1)


@pytest.mark.usefixtures("any_disk")
@pytest.mark.parametrize("has_schema", [True, False])
@pytest.mark.parametrize(("before", "after"), [(3, 3), (3, 2), (None, 2), (2, None), (None, None)])
def test_a_failure_at_any_rename_puts_the_earlier_export_back(
    monkeypatch, before, after, has_schema
):
    write_tfrecord("t.tfrecord", OLD, shards=before)
    if not has_schema:
        os.remove("_t_tfrecord.nbfeed.json")
    assert fail_each_rename(monkeypatch, "t.tfrecord", after) > (after or 1)
    assert read_tfrecord("t.tfrecord").n.tolist() == NEW["n"].tolist()
    assert len(os.listdir()) == (after or 1) + 1


def test_a_first_export_that_fails_at_any_rename_leaves_nothing(monkeypatch):
    assert fail_each_rename(monkeypatch, "t", 3) == 4


def test_files_that_cannot_be_put_back_are_kept_and_named(monkeypatch):
    first = write_tfrecord("t", OLD, shards=2).paths[0]
    earlier = first.read_bytes()
    with monkeypatch.context() as patch:
        fail_renames(patch, lambda number: number > 0)
        with pytest.raises(PermissionError, match=r"earlier ones are in .*\.nbfeed-"):
            write_tfrecord("t", NEW, shards=2, overwrite=True)
    write_tfrecord("t", NEW, shards=2, overwrite=True)
    assert [path.read_bytes() for path in Path().glob(f".nbfeed-*/**/{first}")] == [earlier]


def assert_asks_and_then_replaces(monkeypatch, shards):
    before = contents()
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write_tfrecord("t.tfrecord", NEW, shards=shards, progress=lambda *_: pytest.fail("late"))
    assert contents() == before
    fail_each_rename(monkeypatch, "t.tfrecord", shards)
    data = [f"t-{n:05}-of-{shards:05}.tfrecord" for n in range(shards or 0)] or ["t.tfrecord"]
    assert set(os.listdir()) == {"_t_tfrecord.nbfeed.json", *data}
    assert read_tfrecord("t.tfrecord").n.tolist() == NEW["n"].tolist()


def test_an_export_that_is_named_like_a_shard_is_replaced_only_with_leave(monkeypatch):
    write_tfrecord(SHARD, OLD)
    assert_asks_and_then_replaces(monkeypatch, 2)


def test_a_shard_s_name_that_is_taken_during_the_export_is_not_overwritten():
    def rival(*_):
        if not os.path.exists(SHARD):
            write_tfrecord(SHARD, OLD)

    with pytest.raises(FileExistsError):
        write_tfrecord("t.tfrecord", NEW, shards=2, progress=rival)
    assert read_tfrecord(SHARD).n.tolist() == OLD["n"].tolist()


@pytest.mark.usefixtures("ignoring_case")
@pytest.mark.parametrize(("before", "after"), [(2, 2), (3, 2), (None, 2), (2, None), (None, None)])
def test_where_the_disk_ignores_case_another_spelling_is_the_same_export(
    monkeypatch, before, after
):
    write_tfrecord("T.tfrecord", OLD, shards=before)
    assert_asks_and_then_replaces(monkeypatch, after)


def test_where_the_disk_heeds_case_another_spelling_is_another_export():
    write_tfrecord("T", OLD, shards=2)
    if os.path.exists("t-00000-of-00002"):
        pytest.skip("this disk ignores case")
    write_tfrecord("t", NEW, shards=2)
    write_tfrecord("t", NEW, shards=3, overwrite=True)
    assert read_tfrecord("T").n.tolist() == OLD["n"].tolist()
