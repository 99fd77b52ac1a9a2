import shutil

import pytest
from support.lab import Lab, chromium
from support.tools import missing, needs


@pytest.fixture(scope="module")
def browser():
    needs("playwright")
    if shutil.which("chromium") is None:
        missing("chromium")
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def open_lab(browser, server):
    yield (lab := Lab(browser, server))
    lab.close_all()


@pytest.fixture
def lab(open_lab):
    yield open_lab
    open_lab.page.keyboard.press("Escape")
    open_lab.tidy()
