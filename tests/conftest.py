import functools
import inspect
import os
import re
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

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"


_FOLDER_MARKS = {"browser": "browser", "trainers": "framework"}
_FIXTURE_MARKS = {"server": "browser", "store": "store", "tf": "framework"}
_FRAMEWORKS = re.compile(
    r'(needs\("|import )(tensorflow|keras|torch|lightning|accelerate|datasets|dask|distributed)'
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks each test by its folder, its fixtures and the libraries that it asks for."""
    for item in items:
        if mark := _FOLDER_MARKS.get(item.path.parent.name):
            item.add_marker(mark)
        for fixture in set(item.fixturenames) & set(_FIXTURE_MARKS):
            item.add_marker(_FIXTURE_MARKS[fixture])
        fixtures = (f.func for found in item._fixtureinfo.name2fixturedefs.values() for f in found)
        if any(map(_asks_for_a_framework, [item.function, *fixtures])):
            item.add_marker("framework")


@functools.cache
def _asks_for_a_framework(function):
    return _FRAMEWORKS.search(inspect.getsource(function)) is not None


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
