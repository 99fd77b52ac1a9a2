import functools
import gc
import inspect
import os
import re
import sys
from pathlib import Path

import local_store
import pytest
from hypothesis import HealthCheck, settings
from support.lab import jupyter
from support.store import Bucket
from support.tools import needs

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("NBFEED_EXAMPLES", "60")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

TESTS = os.path.dirname(__file__)
CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"


_FOLDER_MARKS = {"browser": "browser", "trainers": "framework"}
_FIXTURE_MARKS = {"server": "browser", "store": "store", "tf": "framework"}
_FRAMEWORKS = "tensorflow|keras|torch|lightning|accelerate|datasets|dask|distributed"
_SOURCE_MARKS = {
    "framework": re.compile(rf'(needs\("|import )({_FRAMEWORKS})'),
    "slow": re.compile(r"sys\.executable"),  # a new Python takes a second to import nbfeed
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks each test by its folder, its fixtures, and what it and its helpers import or start."""
    for item in items:
        marks = {_FOLDER_MARKS.get(item.path.parent.name)}
        marks.update(map(_FIXTURE_MARKS.get, item.fixturenames))
        fixtures = (f.func for defs in item._fixtureinfo.name2fixturedefs.values() for f in defs)
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        keys = frozenset(value for value in parameters if isinstance(value, str))
        for function in (item.function, *fixtures, *filter(_is_test_code, parameters)):
            marks.update(_marks_of(inspect.unwrap(function), keys))
        for mark in marks - {None}:
            item.add_marker(mark)


@functools.cache
def _marks_of(function, keys):
    """The marks for a function and the helpers that it names. Of a dict, only `keys` count."""
    marks, seen, pending = set(), set(), [function]
    while pending:
        value = pending.pop()
        if isinstance(value, str) and re.fullmatch(_FRAMEWORKS, value):
            marks.add("framework")
        elif _is_test_code(value) and value not in seen:
            seen.add(value)
            own_marks, names = _scan_source(value)
            marks |= own_marks
            for named in map(value.__globals__.get, names):
                pending += map(named.get, keys) if isinstance(named, dict) else [named]
    return marks


def _is_test_code(value):
    return inspect.isfunction(value) and value.__code__.co_filename.startswith(TESTS)


@functools.cache
def _scan_source(function):
    """The marks that a function's own source calls for, and the words after its decorators."""
    source = inspect.getsource(function)
    marks = {mark for mark, pattern in _SOURCE_MARKS.items() if pattern.search(source)}
    return marks, set(re.findall(r"\w+", source.partition("def ")[2] or source))


class _Freezer:
    """Hides imported modules from the garbage collector, which would keep scanning them."""

    modules = 0

    def pytest_runtest_setup(self):
        if len(sys.modules) > self.modules + 200:
            gc.collect()
            gc.freeze()
            self.modules = len(sys.modules)


def pytest_configure(config):
    config.pluginmanager.register(_Freezer())


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def no_tensorflow_seed_left():
    """With a global seed, a random map draws the same values in every pass."""
    yield
    if (tensorflow := sys.modules.get("tensorflow")) and hasattr(tensorflow, "random"):
        tensorflow.random.set_seed(None)


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """A small export spends most of its time in `fsync`, whose effect only a power cut shows."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)  # which also raises for a closed descriptor
        yield


@pytest.fixture(scope="session")
def tf():
    return needs("tensorflow")


@pytest.fixture(params=["kernel", "reference"])
def codec(request, monkeypatch):
    if request.param == "kernel":
        needs("nbfeed.records._kernel")
    monkeypatch.setenv("NBFEED_CODEC", request.param)
    return request.param


@pytest.fixture(scope="session")
def corpus():
    """Files written by other projects. They are theirs, so they are kept outside this one."""
    folder = Path(os.environ.get("NBFEED_CORPUS", CORPUS))
    if not folder.is_dir():
        pytest.skip("no corpus of other writers' files; set NBFEED_CORPUS to its folder")
    return folder


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    needs("jupyterlab")
    with jupyter(tmp_path_factory.mktemp("jupyter"), base_url="/under/here/") as running:
        yield running


@pytest.fixture(scope="session")
def store():
    needs("moto.server")
    with local_store.running() as port:
        yield port, local_store.client(port)


@pytest.fixture
def bucket(store, monkeypatch):
    """Any test with an s3:// URL takes this, so that the URL leads nowhere but to 127.0.0.1."""
    made = Bucket(*store)
    for name, value in local_store.environment(made.port).items():
        monkeypatch.setenv(name, value)
    yield made
    made.proxy.shutdown()
    made.proxy.server_close()


@pytest.fixture(params=["pillow", "extra"])
def decoder(request, monkeypatch):
    """Images are decoded by Pillow alone, and then with the `images` extra."""
    if request.param == "pillow":
        monkeypatch.setattr("nbfeed.kinds.images.pixels.accelerator", lambda _: None)
    else:
        needs("simplejpeg"), needs("cv2")


@pytest.fixture
def scanned_rows(monkeypatch):
    """A list that gets the row count of each table that is scanned from TFRecord files."""
    from nbfeed.sources.records import RecordSource

    counts, scan = [], RecordSource.scan

    def counting_scan(source, rows=None):
        for table in scan(source, rows):
            counts.append(table.rows)
            yield table

    monkeypatch.setattr(RecordSource, "scan", counting_scan)
    return counts
